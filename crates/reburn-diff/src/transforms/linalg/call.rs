//! One call of a function of matrices: its checks, and its marker.

use burn::prelude::*;
use reburn_graph::Linalg;

use crate::compat::raw::{Raw, Spec};
use crate::trace::marker::Kind;
use crate::trace::region::{self, Hand};
use crate::transforms::call::transform;
use crate::transforms::{operands, tensors};
use crate::{Error, constant};

/// The `N` results of a function of one or two operands.
pub(super) fn apply<const D: usize, const N: usize>(
    name: &'static str,
    function: Linalg,
    args: Vec<Tensor<D>>,
) -> Result<[Tensor<D>; N], Error> {
    let specs = results(function, &Spec::all(&operands(&args)))
        .map_err(|reason| Error::Mismatch(format!("{name}: {reason}")))?;
    let results: Vec<Tensor<D>> = transform(
        name,
        || tensors(&args),
        || {
            mark(function, operands(&constant(&args)), specs)
                .into_iter()
                .map(Tensor::from_dispatch)
                .collect()
        },
    )?;
    Ok(std::array::from_fn(|i| results[i].clone()))
}

fn mark(function: Linalg, args: Vec<Raw>, results: Vec<Spec>) -> Vec<Raw> {
    let inputs: Vec<_> = region::tracked(args).collect();
    let outputs: Vec<_> = region::handed(results, Hand::Live).collect();
    region::mark(Kind::Linalg(function), &inputs, &outputs)
}

/// The shapes of the results, or what is wrong with the operands.
fn results(function: Linalg, args: &[Spec]) -> Result<Vec<Spec>, String> {
    let (a, b) = (&args[0], &args[args.len() - 1]);
    let (Some((a_batch, &[m, n])), Some((b_batch, &sides))) =
        (a.shape.split_last_chunk(), b.shape.split_last_chunk())
    else {
        return Err(format!(
            "it needs a matrix, but was given {a}; add an axis with `unsqueeze_dim`"
        ));
    };
    if !a.dtype.is_float() || !b.dtype.is_float() {
        return Err("it takes no quantised tensor; call `dequantize` first".into());
    }
    if m != n && !matches!(function, Linalg::Lu | Linalg::Qr | Linalg::Svd | Linalg::Lstsq) {
        return Err(format!(
            "it needs a square matrix, but was given {a}; `lstsq`, `qr`, `svd` and `lu` take any shape"
        ));
    }
    let both = format!("the matrix is {a} and the right side {b}");
    if a.dtype != b.dtype {
        return Err(format!("{both}; `cast` them to one element type"));
    }
    if sides[0] != m {
        return Err(format!("{both}; give the right side {m} rows, and a column for each system"));
    }
    let common =
        |(&a, &b): (&usize, &usize)| if a == 1 { Some(b) } else { (a == b || b == 1).then_some(a) };
    let Some(batch) = a_batch.iter().zip(b_batch).map(common).collect::<Option<Vec<_>>>() else {
        return Err(format!(
            "{both}; on each earlier axis, give them the same length, or one of them length one"
        ));
    };
    let spec =
        |sides: &[usize; 2]| Spec { shape: [&batch[..], sides].concat().into(), dtype: a.dtype };
    Ok(function.sides([m, n], sides).iter().map(spec).collect())
}

//! Derivatives against finite differences.

use burn::prelude::*;
use burn::tensor::DType;

use super::call::transform;
use super::linear::Linearized;
use super::tensors;
use crate::tree::arithmetic::no_variables;
use crate::{Error, Settings, Statistics, Tape, Tree, constant, trace, tree};

const NAME: &str = "check_grads";

/// Checks the derivatives of `f` at `x`, up to `order`, in every mix of forward and reverse mode.
///
/// Each is compared along fixed pseudo-random directions with central differences of the order
/// below it. They must agree to 1e-5, relative to their size, in f64, and to 2e-2 in f32; so use
/// f64 where you can. `f` must be smooth near `x`, and draw no random numbers.
///
/// # Errors
///
/// [`Error::Check`] names the first derivative that disagrees. Others are the transforms' own.
///
/// ```
/// # use burn::{prelude::*, tensor::DType};
/// use reburn_diff::{check_grads, custom_jvp};
///
/// let x = Tensor::<1>::from_data([0.5, 2.0], (&Device::flex(), DType::F64));
/// check_grads(|x| custom_jvp(|x| x.exp(), |_, y, dx| y * dx, &x), &x, 2)?;
/// assert!(check_grads(|x| custom_jvp(|x| x.exp(), |x, _, dx| x * dx, &x), &x, 1).is_err());
/// # Ok::<(), reburn_diff::Error>(())
/// ```
pub fn check_grads<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl Fn(X) -> Y,
    x: &X,
    order: usize,
) -> Result<(), Error> {
    if trace::is_active() {
        return Err(Error::Unsupported(format!(
            "{NAME}: it reads values; call it outside any transform"
        )));
    }
    if order == 0 {
        return Err(Error::Mismatch(format!("{NAME}: order 0 checks nothing; give at least 1")));
    }
    if tree::describe(x).is_empty() {
        return Err(no_variables(NAME));
    }
    quietly(|| {
        let point = transform(NAME, || tensors(x), || tree::flatten(&constant(x)))?;
        check(
            &|point| tree::flatten(&constant(&f(tree::unflatten(&constant(x), point)))),
            &point,
            order,
            "f",
        )
    })
}

type Function<'a> = &'a dyn Fn(Tensor<1>) -> Tensor<1>;

fn check(f: Function<'_>, x: &Tensor<1>, order: usize, label: &str) -> Result<(), Error> {
    if order == 0 {
        return Ok(());
    }
    let (step, tolerance) = if x.dtype() == DType::F64 { (1e-6, 1e-5) } else { (2e-3, 2e-2) };
    let run = |f: Function<'_>, at: &dyn Fn(Tensor<1>) -> Tensor<1>| {
        transform(NAME, || tensors(x), || f(at(constant(x))))
    };
    let read = |y: Tensor<1>| y.into_data().iter::<f64>().collect::<Vec<_>>();
    let v = direction(x, 2 * order as u32);
    let (y, [after, before]) =
        (run(f, &|x| x)?, [step, -step].map(|step| run(f, &|x| x + constant(&v) * step)));
    let w = direction(&y, 2 * order as u32 + 1);
    let differences: Vec<_> =
        read(after?).iter().zip(read(before?)).map(|(a, b)| (a - b) / (2.0 * step)).collect();

    let forward = |x: Tensor<1>| Linearized::new(NAME, f, &x).jvp(&v).1;
    let reverse = |x: Tensor<1>| Linearized::new(NAME, f, &x).vjp(&w).1;
    let dot =
        |a: &[f64], b: &Tensor<1>| a.iter().zip(read(b.clone())).map(|(a, b)| a * b).sum::<f64>();
    let (pushed, pulled) = (read(run(&forward, &|x| x)?), read(run(&reverse, &|x| x)?));
    let size = differences.iter().fold(1.0, |size: f64, x| size.max(x.abs()));
    let forward_pairs = pushed.iter().zip(&differences).map(|(&got, &wanted)| ("jvp", got, wanted));
    for (mode, got, wanted) in
        forward_pairs.chain([("vjp", dot(&pulled, &v), dot(&differences, &w))])
    {
        let agrees = (got - wanted).abs() <= tolerance * size.max(wanted.abs());
        if !agrees {
            return Err(Error::Check(format!(
                "{NAME}: {mode}({label}) gives {got:e} where central differences give {wanted:e}; \
                 check its custom rules, and that it has no kink near this point"
            )));
        }
    }
    check(&forward, x, order - 1, &format!("jvp({label})"))?;
    check(&reverse, x, order - 1, &format!("vjp({label})"))
}

/// Runs transforms that leave no trace on burn's tape or in the caller's module.
pub(super) fn quietly<R>(body: impl FnOnce() -> R) -> R {
    Settings::current().with_tape(Tape::Off).with_statistics(Statistics::Discard).scope(body)
}

/// A vector like `like`, uniform in ±1, that depends on `seed` alone and leaves the device's be.
pub(super) fn direction(like: &Tensor<1>, seed: u32) -> Tensor<1> {
    let uniform =
        |i| f64::from(reburn_graph::scalar::mix(seed, i as u32)) / f64::from(1_u32 << 31) - 1.0;
    let data = TensorData::new((0..like.dims()[0]).map(uniform).collect(), like.shape());
    Tensor::from_data(data, (&like.device().without_autodiff(), like.dtype()))
}

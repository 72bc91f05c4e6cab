//! What closures use in place of the burn calls that cannot be traced.

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;

use super::{operands, refill, specs};
use crate::compat::raw;
use crate::trace;
use crate::trace::marker::Kind;
use crate::trace::region::{self, Hand};
use crate::tree::Tree;
use crate::tree::flat::{Flat, Methods, Rebuild};

/// Brings a tensor or module from outside into a closure that is being traced.
///
/// It becomes an input of the program, so new values need no new program, and it is not
/// differentiated. If burn's tape tracks it, the transform's result is tracked too. Outside any
/// transform, and for a traced tree, this is a clone.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{constant, grad};
///
/// let device = Device::flex();
/// let weights = Tensor::<1>::from_floats([2.0, 5.0], &device);
/// let gradient = grad(|x| x.dot(constant(&weights)), &Tensor::zeros([2], &device));
/// assert_eq!(gradient.into_data(), weights.into_data());
/// ```
pub fn constant<X: Tree<K>, K>(x: &X) -> X {
    let rebuild = if trace::is_active() { trace::STAGE } else { Rebuild::Traced };
    Methods::new().build(x, Flat::of(x), rebuild)
}

/// `x`, with every derivative through it zero.
///
/// Outside a transform it takes `x` off burn's tape. Unlike `detach`, that leaves no parameter
/// requiring a gradient, so a loop that updates a model with [`tree::zip`](crate::tree::zip) keeps
/// no history.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{grad, stop_gradient};
///
/// let x = Tensor::<1>::from_floats([3.0], &Device::flex());
/// assert_eq!(grad(|x| x.clone() * stop_gradient(x), &x).into_scalar::<f32>(), 3.0);
/// ```
pub fn stop_gradient<X: Tree<K>, K>(x: X) -> X {
    if !trace::is_active() {
        let off_tape =
            |tensor: raw::Raw| raw::in_context(raw::plain(tensor.clone()), tensor.autodiff);
        return refill(&x, &mut operands(&x).into_iter().map(off_tape));
    }
    let x = constant(&x);
    let inputs: Vec<_> = region::ignored(operands(&x)).collect();
    let outputs: Vec<_> = region::handed(specs(&x), Hand::Inert).collect();
    refill(&x, &mut region::mark(Kind::StopGradient, &inputs, &outputs).into_iter())
}

/// A row for each index, with a one at that index. Unlike burn's, it reads no value, so it can be
/// traced. An index out of range is the enclosing transform's error.
///
/// ```
/// # use burn::prelude::*;
/// let labels = Tensor::<1, Int>::from_ints([1, 0], &Device::flex());
/// let rows = reburn_diff::one_hot(labels, 2);
/// assert_eq!(rows.into_data(), TensorData::from([[0.0_f32, 1.0], [1.0, 0.0]]));
/// ```
pub fn one_hot(indices: Tensor<1, Int>, classes: usize) -> Tensor<2> {
    let ([len], device) = (indices.dims(), indices.device());
    let ones = Tensor::ones([len, 1], &device);
    Tensor::zeros([len, classes], &device).scatter(
        1,
        indices.unsqueeze_dim(1),
        ones,
        IndexingUpdateOp::Add,
    )
}

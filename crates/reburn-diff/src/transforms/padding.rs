//! Batches with rows of padding.

use burn::prelude::*;

use super::call::transform;
use super::{operands, record, refill, tensors};
use crate::error::or_panic;
use crate::trace::marker::Kind;
use crate::trace::region::{self, Purpose};
use crate::{Error, Tree, constant};

/// `f(x)`, in which batch norm measures only the rows of its input where `real` is true.
///
/// So those rows get the outputs, derivatives and running statistics that they would without the
/// others, and batches of many sizes can share one program. At least one row must be real. The
/// outputs of the other rows mean nothing, so leave them out of the loss.
///
/// Only burn's `BatchNorm` and `batch_norm_train` are changed. Any other code that mixes rows still
/// sees them all.
///
/// ```
/// # use burn::{nn::BatchNormConfig, prelude::*};
/// use reburn_diff::ignoring_padding;
///
/// let device = Device::flex().autodiff();
/// let batch = Tensor::<2>::from_floats([[1.0], [5.0], [900.0]], &device);
/// let real = Tensor::<1, Bool>::from_bool([true, true, false], &device);
/// let norm = BatchNormConfig::new(1).init(&device);
/// let normed = ignoring_padding(|(norm, x)| norm.forward(x), &(norm, batch), &real);
/// assert!((normed.narrow(0, 1, 1).into_scalar::<f32>() - 1.0).abs() < 1e-5);
/// ```
///
/// # Panics
///
/// Where [`try_ignoring_padding`] returns an error.
#[track_caller]
pub fn ignoring_padding<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
    real: &Tensor<1, Bool>,
) -> Y {
    or_panic(try_ignoring_padding(f, x, real))
}

/// [`ignoring_padding`], with a refusal as an error. If a batch norm's input has another number of
/// rows than `real`, the outermost transform returns that error.
pub fn try_ignoring_padding<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
    real: &Tensor<1, Bool>,
) -> Result<Y, Error> {
    transform(
        "ignoring_padding",
        || [tensors(x), tensors(real)].concat(),
        || {
            let (x, real) = (constant(x), constant(real));
            let body = record(Purpose::Call, &x, |x| {
                let real: Vec<_> = region::ignored(operands(&real)).collect();
                region::mark(Kind::Padding, &real, &[]);
                f(x)
            });
            let (kind, specs) = (Kind::Call(body.id), body.specs.clone());
            refill(&body.result, &mut body.apply(kind, operands(&x), specs, Vec::new()))
        },
    )
}

//! Gradients and Jacobian products.

use burn::prelude::*;

use super::call::transform;
use super::linear::{Linearized, variables};
use super::{operands, scalar, tensors};
use crate::error::or_panic;
use crate::trace::region;
use crate::{Error, Tree, constant};

/// The gradient of a scalar function, as a tree like `x`.
///
/// In a module's gradient, frozen and unused parameters hold zeros, and tied ones each hold the
/// sum. [`optimizer_step`](crate::optimizer_step) hands it to burn's optimizers.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::grad;
///
/// let x = Tensor::<1>::from_floats([2.0], &Device::flex());
/// let second = grad(|x| grad(|x| x.powi_scalar(4), &x), &x);
/// assert_eq!(second.into_scalar::<f32>(), 48.0);
/// ```
///
/// # Panics
///
/// Where [`try_grad`] returns an error.
#[track_caller]
pub fn grad<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X) -> X {
    or_panic(try_grad(f, x))
}

/// [`grad`], with a refusal as an error.
pub fn try_grad<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X) -> Result<X, Error> {
    transform("grad", || tensors(x), || gradient("grad", f, x).1)
}

/// A scalar function's value and its gradient, from one forward pass.
///
/// ```
/// # use burn::{nn::LinearConfig, prelude::*};
/// use reburn_diff::{constant, value_and_grad};
///
/// let device = Device::flex().autodiff();
/// let model = LinearConfig::new(2, 1).init(&device);
/// let batch = Tensor::<2>::ones([4, 2], &device);
/// let (loss, gradient) = value_and_grad(|model| model.forward(constant(&batch)).mean(), &model);
/// assert!(!loss.is_tracked());
/// assert_eq!(gradient.weight.val().into_data(), TensorData::from([[1.0_f32], [1.0]]));
/// ```
///
/// # Panics
///
/// Where [`try_value_and_grad`] returns an error.
#[track_caller]
pub fn value_and_grad<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X) -> (Tensor<1>, X) {
    or_panic(try_value_and_grad(f, x))
}

/// [`value_and_grad`], with a refusal as an error.
pub fn try_value_and_grad<X: Tree<K>, K>(
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
) -> Result<(Tensor<1>, X), Error> {
    transform("value_and_grad", || tensors(x), || gradient("value_and_grad", f, x))
}

/// [`value_and_grad`] for a function that also returns a tree which is not differentiated.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::value_and_grad_with_aux;
///
/// let x = Tensor::<1>::from_floats([1.0, 3.0], &Device::flex());
/// let ((_, squares), slope) = value_and_grad_with_aux(|x| (x.clone().sum(), x.square()), &x);
/// assert_eq!(squares.into_data(), TensorData::from([1.0_f32, 9.0]));
/// assert_eq!(slope.into_data(), TensorData::from([1.0_f32, 1.0]));
/// ```
///
/// # Panics
///
/// Where [`try_value_and_grad_with_aux`] returns an error.
#[track_caller]
pub fn value_and_grad_with_aux<X: Tree<KX>, A: Tree<KA>, KX, KA>(
    f: impl FnOnce(X) -> (Tensor<1>, A),
    x: &X,
) -> ((Tensor<1>, A), X) {
    or_panic(try_value_and_grad_with_aux(f, x))
}

/// [`value_and_grad_with_aux`], with a refusal as an error.
pub fn try_value_and_grad_with_aux<X: Tree<KX>, A: Tree<KA>, KX, KA>(
    f: impl FnOnce(X) -> (Tensor<1>, A),
    x: &X,
) -> Result<((Tensor<1>, A), X), Error> {
    const NAME: &str = "value_and_grad_with_aux";
    transform(NAME, || tensors(x), || gradient_with_aux(NAME, f, x))
}

/// Forward mode: `f(x)`, and the Jacobian times `v`.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 3.0], &Device::flex());
/// let (_, slopes) = reburn_diff::jvp(|x| x.square(), &x, &x.ones_like());
/// assert_eq!(slopes.into_data(), TensorData::from([2.0_f32, 6.0]));
/// ```
///
/// # Panics
///
/// Where [`try_jvp`] returns an error.
#[track_caller]
pub fn jvp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(f: impl FnOnce(X) -> Y, x: &X, v: &X) -> (Y, Y) {
    or_panic(try_jvp(f, x, v))
}

/// [`jvp`], with a refusal as an error.
pub fn try_jvp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
    v: &X,
) -> Result<(Y, Y), Error> {
    transform("jvp", || tensors(x), || Linearized::new("jvp", f, x).jvp(v))
}

/// Reverse mode: `f(x)`, and the transposed Jacobian times `w`.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 3.0], &Device::flex());
/// let (_, pulled) = reburn_diff::vjp(|x| x.cumsum(0), &x, &x.ones_like());
/// assert_eq!(pulled.into_data(), TensorData::from([2.0_f32, 1.0]));
/// ```
///
/// # Panics
///
/// Where [`try_vjp`] returns an error.
#[track_caller]
pub fn vjp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(f: impl FnOnce(X) -> Y, x: &X, w: &Y) -> (Y, X) {
    or_panic(try_vjp(f, x, w))
}

/// [`vjp`], with a refusal as an error.
pub fn try_vjp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
    w: &Y,
) -> Result<(Y, X), Error> {
    transform("vjp", || tensors(x), || Linearized::new("vjp", f, x).vjp(w))
}

/// [`value_and_grad`] inside a trace, under another transform's name.
pub(super) fn gradient<X: Tree<K>, K>(
    name: &str,
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
) -> (Tensor<1>, X) {
    let ((loss, ()), gradient) = gradient_with_aux(name, |x| (f(x), ()), x);
    (loss, gradient)
}

fn gradient_with_aux<X: Tree<KX>, A: Tree<KA>, KX, KA>(
    name: &str,
    f: impl FnOnce(X) -> (Tensor<1>, A),
    x: &X,
) -> ((Tensor<1>, A), X) {
    let results = |x| {
        let (loss, aux) = constant(&f(x));
        let loss = scalar(name, loss);
        let results =
            region::tracked(operands(&loss)).chain(region::auxiliary(operands(&aux))).collect();
        ((loss, aux), results)
    };
    let function = Linearized::with_results(name, results, variables(name, x));
    function.pull_back(vec![(0, function.body.result.0.ones_like().into_dispatch())])
}

//! Functions that bring their own reverse mode.

use super::call::transform;
use super::custom::apply;
use super::{record, refill, require_alike, returned, specs, tensors};
use crate::error::or_panic;
use crate::trace::marker::Kind;
use crate::trace::region::{Purpose, Recorded};
use crate::tree::flat::Flat;
use crate::{Error, Tree, callback, constant};

/// `f(x)`, differentiated by `pullback` instead of through `f`.
///
/// `pullback(x, y, w)` gives the cotangent of `x` from that of `y = f(x)`. Higher orders differentiate it, with
/// `y` again following the rule. Forward mode transposes it, so there it must be linear in `w`, and be made of
/// operations that have a reverse mode. With a [`callback`] in it, only one order of reverse mode exists.
///
/// `f` may not capture anything that is being differentiated: pass that in `x`. Running statistics that the
/// closures update are discarded. [`check_grads`](crate::check_grads) tests a rule.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{custom_vjp, grad};
///
/// // The identity, with its gradient clipped.
/// let clip = |x: Tensor<1>| custom_vjp(|x| x, |_, _, w: Tensor<1>| w.clamp(-1.0, 1.0), &x);
/// let x = Tensor::<1>::from_floats([0.25, 3.0], &Device::flex());
/// let slopes = grad(|x| clip(x).square().sum(), &x);
/// assert_eq!(slopes.into_data(), TensorData::from([0.5_f32, 1.0]));
/// ```
///
/// # Panics
///
/// Where [`try_custom_vjp`] returns an error.
#[track_caller]
pub fn custom_vjp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    pullback: impl FnOnce(X, Y, Y) -> X,
    x: &X,
) -> Y {
    or_panic(try_custom_vjp(f, pullback, x))
}

/// [`custom_vjp`], with a refusal as an error.
pub fn try_custom_vjp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    pullback: impl FnOnce(X, Y, Y) -> X,
    x: &X,
) -> Result<Y, Error> {
    const NAME: &str = "custom_vjp";
    transform(
        NAME,
        || tensors(x),
        || {
            let x = constant(x);
            refuse_ties(NAME, &x);
            let body = record(Purpose::Opaque, &x, f);
            refuse_ties(NAME, &body.result);
            let parameters = [specs(&x), body.specs.clone(), body.specs.clone()].concat();
            let rule = Recorded::record(Purpose::Call, parameters, |parameters| {
                let (next, y) = (&mut parameters.into_iter(), &body.result);
                returned(pullback(refill(&x, next), refill(y, next), refill(y, next)))
            });
            require_alike(NAME, ["the pullback's result", "the argument"], &rule.specs, &specs(&x));
            apply(
                Kind::Adjoint { body: body.id, pullback: rule.id, linear: false },
                &x,
                &body.result,
            )
        },
    )
}

/// A [`callback`] that is linear in `x`, and has derivatives of every order in it, in both modes.
///
/// `map(fixed, x)` gives a tree like `like`, and `transpose(fixed, w)` is its transpose. There is no derivative
/// with respect to `fixed`, which may be `()`.
///
/// In the rule of [`custom_jvp`](crate::custom_jvp), this brings in another library's tangent and adjoint
/// solvers, with the point as `fixed`.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{callback, custom_jvp, grad, linear_callback};
///
/// // A cube and its slope, both computed on the host.
/// let value = |t: &Tensor<1>| t.clone().into_scalar::<f32>();
/// let cube = move |x: Tensor<1>| x.full_like(value(&x).powi(3));
/// let slope = move |x: Tensor<1>, v: Tensor<1>| v * (3.0 * value(&x).powi(2));
/// let f = |x| {
///     let rule = |x, y, dx| linear_callback(slope, slope, &x, &dx, &y);
///     custom_jvp(|x| callback(cube, &x, &x), rule, &x)
/// };
/// assert_eq!(grad(f, &Tensor::from_floats([2.0], &Device::flex())).into_scalar::<f32>(), 12.0);
/// ```
///
/// # Panics
///
/// Where [`try_linear_callback`] returns an error.
#[track_caller]
pub fn linear_callback<
    P: Tree<KP> + 'static,
    X: Tree<KX> + 'static,
    Y: Tree<KY> + 'static,
    KP,
    KX,
    KY,
>(
    map: impl Fn(P, X) -> Y + 'static,
    transpose: impl Fn(P, Y) -> X + 'static,
    fixed: &P,
    x: &X,
    like: &Y,
) -> Y {
    or_panic(try_linear_callback(map, transpose, fixed, x, like))
}

/// [`linear_callback`], with a refusal as an error.
pub fn try_linear_callback<
    P: Tree<KP> + 'static,
    X: Tree<KX> + 'static,
    Y: Tree<KY> + 'static,
    KP,
    KX,
    KY,
>(
    map: impl Fn(P, X) -> Y + 'static,
    transpose: impl Fn(P, Y) -> X + 'static,
    fixed: &P,
    x: &X,
    like: &Y,
) -> Result<Y, Error> {
    const NAME: &str = "linear_callback";
    transform(
        NAME,
        || tensors(x),
        || {
            let (fixed, x, like) = (constant(fixed), constant(x), constant(like));
            refuse_ties(NAME, &x);
            refuse_ties(NAME, &like);
            let body = record(Purpose::Opaque, &x, |x| {
                callback(move |(fixed, x): (P, X)| map(fixed, x), &(constant(&fixed), x), &like)
            });
            let pullback = record(Purpose::Opaque, &like, |w| {
                callback(move |(fixed, w): (P, Y)| transpose(fixed, w), &(constant(&fixed), w), &x)
            });
            apply(Kind::Adjoint { body: body.id, pullback: pullback.id, linear: true }, &x, &like)
        },
    )
}

/// A cotangent of tied parameters could be each one's share or their sum, and either guess may be wrong.
fn refuse_ties<X: Tree<K>, K>(name: &str, tree: &X) {
    if Flat::of(tree).0.iter().any(|leaf| leaf.tie.is_some()) {
        Error::Unsupported(format!(
            "{name}: a tree has tied parameters, whose cotangents could count twice; pass `tree::leaves` of it, \
             and rebuild it with `tree::with_leaves`"
        ))
        .raise();
    }
}

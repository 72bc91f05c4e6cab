//! Functions that bring their own derivatives, and functions that run on the host.

use burn::backend::TensorMetadata;

use super::call::transform;
use super::linear::Linearized;
use super::{operands, record, refill, refill_apart, require_alike, returned, specs, tensors};
use crate::compat::capture;
use crate::compat::raw::{self, Raw, Spec};
use crate::error::or_panic;
use crate::trace::marker::Kind;
use crate::trace::region::{self, Hand, Purpose, Recorded};
use crate::tree::flat::{Flat, Methods, Rebuild, check_alike};
use crate::{Error, Tree, constant, trace};

/// `f(x)`, differentiated by `rule` instead of through `f`.
///
/// `rule(x, y, dx)` gives the tangent of `y = f(x)`, and must be linear in `dx`. Reverse mode is
/// derived from it, and higher orders differentiate it, with `y` again following the rule. To
/// compute it on the host, use [`linear_callback`](crate::linear_callback).
///
/// `f` may not capture anything that is being differentiated: pass that in `x`. Running statistics
/// that the closures update are discarded. [`check_grads`](crate::check_grads) tests a rule.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{custom_jvp, grad};
///
/// // The straight-through estimator: round, but differentiate as the identity.
/// let round = |x: Tensor<1>| custom_jvp(|x| x.round(), |_, _, dx| dx, &x);
/// let x = Tensor::<1>::from_floats([2.8], &Device::flex());
/// assert_eq!(grad(|x| round(x).square(), &x).into_scalar::<f32>(), 6.0);
/// ```
///
/// # Panics
///
/// Where [`try_custom_jvp`] returns an error.
#[track_caller]
pub fn custom_jvp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    rule: impl FnOnce(X, Y, X) -> Y,
    x: &X,
) -> Y {
    or_panic(try_custom_jvp(f, rule, x))
}

/// [`custom_jvp`], with a refusal as an error.
pub fn try_custom_jvp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    rule: impl FnOnce(X, Y, X) -> Y,
    x: &X,
) -> Result<Y, Error> {
    const NAME: &str = "custom_jvp";
    transform(
        NAME,
        || tensors(x),
        || {
            let x = constant(x);
            let body = record(Purpose::Opaque, &x, f);
            let rule = Recorded::record(
                Purpose::Call,
                [specs(&x), body.specs.clone(), specs(&x)].concat(),
                |parameters| {
                    let next = &mut parameters.into_iter();
                    returned(rule(refill(&x, next), refill(&body.result, next), refill(&x, next)))
                },
            );
            require_alike(NAME, ["the rule's result", "the function's"], &rule.specs, &body.specs);
            apply(Kind::CustomRule { body: body.id, rule: rule.id }, &x, &body.result)
        },
    )
}

/// The `x` for which the linear map `apply` gives `b`, differentiated implicitly: in both modes, to
/// any order, and through whatever `apply` captures.
///
/// `solve(map, rhs)` finds it, and is never differentiated, so it may use
/// [`while_loop`](crate::while_loop) and [`callback`]. Reverse mode gives it the transposed map.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{grad, linear_solve};
///
/// // x = 8 / a, by a solver that knows the map to be diagonal.
/// let f = |a: Tensor<1>| {
///     let b = a.full_like(8.0);
///     linear_solve(|x| a * x, |map, rhs| rhs.clone() / map(rhs.ones_like()), &b)
/// };
/// assert_eq!(grad(f, &Tensor::from_floats([2.0], &Device::flex())).into_scalar::<f32>(), -2.0);
/// ```
///
/// # Panics
///
/// Where [`try_linear_solve`] returns an error.
#[track_caller]
pub fn linear_solve<B: Tree<K>, K>(
    apply: impl FnOnce(B) -> B,
    solve: impl Fn(&dyn Fn(B) -> B, B) -> B,
    b: &B,
) -> B {
    or_panic(try_linear_solve(apply, solve, b))
}

/// [`linear_solve`], with a refusal as an error.
pub fn try_linear_solve<B: Tree<K>, K>(
    apply: impl FnOnce(B) -> B,
    solve: impl Fn(&dyn Fn(B) -> B, B) -> B,
    b: &B,
) -> Result<B, Error> {
    const NAME: &str = "linear_solve";
    transform(
        NAME,
        || tensors(b),
        || {
            let b = constant(b);
            let map =
                Linearized::with_results(NAME, |x| returned(apply(x)), crate::tree::zeros_like(&b));
            require_alike(
                NAME,
                ["the map's result", "the right-hand side"],
                &map.body.specs,
                &specs(&b),
            );
            // A solution repeats each tied parameter. In the transposed system that would count twice.
            let systems: [System<'_, B>; 2] =
                [(&|x| map.call(&x), |flat| flat), (&|x| map.vjp(&x).1, Flat::with_zeros_for_tied)];
            let [solver, transposed] = systems.map(|(map, finish)| {
                let solver = Recorded::record(Purpose::Opaque, specs(&b), |parameters| {
                    let x = constant(&solve(map, refill(&b, &mut parameters.into_iter())));
                    ((), region::tracked(finish(Flat::of(&x)).operands()).collect())
                });
                require_alike(
                    NAME,
                    ["the solution", "the right-hand side"],
                    &solver.specs,
                    &specs(&b),
                );
                solver.id
            });
            let x = self::apply(Kind::LinearSolve([map.body.id, solver, transposed]), &b, &b);
            Flat::of(&x).map_variables(|x| x).into_tree(&x)
        },
    )
}

/// A linear map, and what becomes of the leaves of its solution.
type System<'a, B> = (&'a dyn Fn(B) -> B, fn(Flat) -> Flat);

/// Runs ordinary code on real tensors in the middle of a program. Its result has the structure,
/// shapes and types of `like`.
///
/// `f` may read values and use transforms itself. It is bound afresh on each call, so what it
/// captures is never stale. It counts as pure: it is dropped if its result is unused, and may run
/// again where reverse mode recomputes. Under [`vmap`](crate::vmap) it runs once for each row.
///
/// It has no derivative. Give it one with [`custom_jvp`] or [`custom_vjp`](crate::custom_vjp), or pass
/// it [`stop_gradient`](crate::stop_gradient) of its argument.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{callback, custom_jvp, grad};
///
/// let on_host = |x: Tensor<1>| x.full_like(x.clone().into_scalar::<f32>().cbrt());
/// let root = |x| custom_jvp(|x| callback(on_host, &x, &x), |_, y, dx| dx / (y.square() * 3.0), &x);
/// let x = Tensor::<1>::from_floats([8.0], &Device::flex());
/// assert_eq!(grad(root, &x).into_scalar::<f32>(), 1.0 / 12.0);
/// ```
///
/// # Panics
///
/// Where [`try_callback`] returns an error.
#[track_caller]
pub fn callback<X: Tree<KX> + 'static, Y: Tree<KY> + 'static, KX, KY>(
    f: impl Fn(X) -> Y + 'static,
    x: &X,
    like: &Y,
) -> Y {
    or_panic(try_callback(f, x, like))
}

/// [`callback`], with a refusal as an error.
pub fn try_callback<X: Tree<KX> + 'static, Y: Tree<KY> + 'static, KX, KY>(
    f: impl Fn(X) -> Y + 'static,
    x: &X,
    like: &Y,
) -> Result<Y, Error> {
    try_callback_checked(move |x| Ok::<_, std::convert::Infallible>(f(x)), x, like)
}

/// [`callback`] for a function that can fail. Its error stops the program, and becomes the
/// [`Error::Callback`] of the outermost transform.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::try_callback_checked;
///
/// let x = Tensor::<1>::zeros([1], &Device::flex());
/// let refused = try_callback_checked(|_| Err::<Tensor<1>, _>("no luck"), &x, &x);
/// assert_eq!(refused.unwrap_err().to_string(), "no luck");
/// ```
///
/// # Panics
///
/// Where [`try_callback_checked`] returns an error.
#[track_caller]
pub fn callback_checked<
    X: Tree<KX> + 'static,
    Y: Tree<KY> + 'static,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
    KX,
    KY,
>(
    f: impl Fn(X) -> Result<Y, E> + 'static,
    x: &X,
    like: &Y,
) -> Y {
    or_panic(try_callback_checked(f, x, like))
}

/// [`callback_checked`], with a refusal as an error.
pub fn try_callback_checked<
    X: Tree<KX> + 'static,
    Y: Tree<KY> + 'static,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
    KX,
    KY,
>(
    f: impl Fn(X) -> Result<Y, E> + 'static,
    x: &X,
    like: &Y,
) -> Result<Y, Error> {
    const NAME: &str = "callback";
    transform(
        NAME,
        || tensors(x),
        || {
            let (x, like) = (constant(x), constant(like));
            let (argument, result) = (Methods::<X>::new(), Methods::<Y>::new());
            trace::statistics::read();
            let (mut pattern, wanted) = (Flat::of(&x), specs(&like));
            let inputs: Vec<_> = region::tracked(pattern.tensors()).collect();
            let (template, context) =
                (argument.build(&x, pattern.clone(), trace::TEMPLATE), trace::context());
            pattern.0.iter_mut().for_each(|leaf| leaf.tensor = capture::blank(leaf.tensor.dtype()));

            let outputs: Vec<_> = region::handed(wanted.clone(), Hand::Live).collect();
            let slot = trace::bind(Box::new(move |tensors: Vec<Raw>| {
                let mut flat = pattern.clone();
                for (leaf, tensor) in flat.0.iter_mut().zip(tensors) {
                    // A module keeps its mode. Other tensors are plain, so that work on them fills no tape.
                    let tensor = raw::plain(tensor);
                    leaf.tensor =
                        if leaf.id.is_some() { raw::in_context(tensor, context) } else { tensor };
                }
                let y = f(argument.build(&template, flat, Rebuild::Real))
                    .map_err(|error| Error::Callback(error.into()))?;
                let y = result.flatten(&y).operands();
                check_alike(NAME, ["the function's result", "`like`"], &Spec::all(&y), &wanted)?;
                Ok(y.into_iter().map(raw::plain).collect())
            }));
            refill_apart(
                &like,
                &mut region::mark(Kind::Callback(slot), &inputs, &outputs).into_iter(),
            )
        },
    )
}

pub(super) fn apply<X: Tree<KX>, Y: Tree<KY>, KX, KY>(kind: Kind, x: &X, like: &Y) -> Y {
    let inputs: Vec<_> = region::tracked(operands(x)).collect();
    let outputs: Vec<_> = region::handed(specs(like), Hand::Live).collect();
    refill(like, &mut region::mark(kind, &inputs, &outputs).into_iter())
}

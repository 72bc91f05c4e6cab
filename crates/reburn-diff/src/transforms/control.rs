//! Branches, loops and checkpoints. Each closure is recorded once, however often it runs.

use burn::prelude::*;

use super::call::transform;
use super::vmap::stacks;
use super::{
    operands, record, refill, refill_apart, require_interchangeable, require_scalar, returned,
    specs, tensors,
};
use crate::compat::raw::{Raw, Spec};
use crate::error::or_panic;
use crate::trace::marker::Kind;
use crate::trace::region::{self, Hand, Purpose, handed, tracked};
use crate::trace::statistics::Carried;
use crate::tree::rows::Tensors;
use crate::{Error, Rows, Stack, Tree, constant};

/// `if_true(x)` if the one-element `predicate` holds, and otherwise `if_false(x)`.
///
/// Only the chosen branch runs. Under [`vmap`](crate::vmap), a branch that any row takes runs for all
/// rows together, but sees only the values of those that take it. So it may index, loop or divide in
/// ways that the others could not.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{cond, grad};
///
/// let f = |x: Tensor<1>| cond(&x.clone().greater_elem(0.0), |x| x.sqrt(), |x| -x, &x);
/// assert_eq!(grad(f, &Tensor::from_floats([-4.0], &Device::flex())).into_scalar::<f32>(), -1.0);
/// ```
///
/// # Panics
///
/// Where [`try_cond`] returns an error.
#[track_caller]
pub fn cond<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    predicate: &Tensor<1, Bool>,
    if_true: impl FnOnce(X) -> Y,
    if_false: impl FnOnce(X) -> Y,
    x: &X,
) -> Y {
    or_panic(try_cond(predicate, if_true, if_false, x))
}

/// [`cond`], with a refusal as an error.
pub fn try_cond<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    predicate: &Tensor<1, Bool>,
    if_true: impl FnOnce(X) -> Y,
    if_false: impl FnOnce(X) -> Y,
    x: &X,
) -> Result<Y, Error> {
    const NAME: &str = "cond";
    transform(
        NAME,
        || [tensors(predicate), tensors(x)].concat(),
        || record_cond(NAME, predicate, if_true, if_false, x),
    )
}

/// [`cond`] inside a trace, under any transform's name.
pub(super) fn record_cond<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    name: &'static str,
    predicate: &Tensor<1, Bool>,
    if_true: impl FnOnce(X) -> Y,
    if_false: impl FnOnce(X) -> Y,
    x: &X,
) -> Y {
    let (predicate, x) = (constant(predicate), constant(x));
    require_predicate(name, &predicate);
    let (mut cells, mut results) = (Carried::new(), Vec::new());
    let (before, parameters) = (cells.before.clone(), live(&x));
    let branches: [Box<dyn FnOnce(X) -> Y + '_>; 2] = [Box::new(if_true), Box::new(if_false)];
    let bodies = branches.map(|branch| {
        region::body(Purpose::Call, &parameters, |parameters| {
            let x = refill(&x, &mut parameters.into_iter());
            let ((result, outputs), after) = cells.through(name, &before, || returned(branch(x)));
            results.push(result);
            outputs.into_iter().chain(region::statistics(after)).collect()
        })
    });
    require_interchangeable(
        name,
        ["the second branch's result", "the first's"],
        &results[1],
        &results[0],
    );

    let inputs: Vec<_> = tracked([operands(&predicate), operands(&x)].concat()).collect();
    let outputs: Vec<_> = live(&results[0]).into_iter().chain(cells.handed()).collect();
    let mut outputs = region::mark(Kind::Cond(bodies), &inputs, &outputs).into_iter();
    let result = refill_apart(&results[0], &mut outputs);
    cells.finish(outputs);
    result
}

/// A loop over the rows of `xs` that hands a carry from step to step. Returns the last carry and
/// each step's output, stacked. See [`Rows`] and [`Stack`] for the types; `()` serves for no output.
///
/// Reverse mode keeps each step's carry and recomputes the rest. So a scan of scans, each of √n
/// steps, keeps only √n carries.
///
/// ```
/// # use burn::prelude::*;
/// let device = Device::flex();
/// let terms = Tensor::<1>::from_floats([1.0, 2.0, 3.0], &device);
/// let step = |sum: Tensor<1>, term| (sum.clone() + term, sum);
/// let (total, before) = reburn_diff::scan(step, &Tensor::zeros([1], &device), &terms);
/// assert_eq!(total.into_scalar::<f32>(), 6.0);
/// assert_eq!(before.into_data(), TensorData::from([[0.0_f32], [1.0], [3.0]]));
/// ```
///
/// # Panics
///
/// Where [`try_scan`] returns an error.
#[track_caller]
pub fn scan<C: Tree<K>, XS: Rows, Y: Stack, K>(
    f: impl FnOnce(C, XS::Row) -> (C, Y),
    init: &C,
    xs: &XS,
) -> (C, Y::Stacked) {
    or_panic(try_scan(f, init, xs))
}

/// [`scan`], with a refusal as an error.
pub fn try_scan<C: Tree<K>, XS: Rows, Y: Stack, K>(
    f: impl FnOnce(C, XS::Row) -> (C, Y),
    init: &C,
    xs: &XS,
) -> Result<(C, Y::Stacked), Error> {
    const NAME: &str = "scan";
    transform(NAME, || [tensors(init), tensors(xs)].concat(), || record_scan(NAME, f, init, xs))
}

/// [`scan`] inside a trace, under any transform's name.
pub(super) fn record_scan<C: Tree<K>, XS: Rows, Y: Stack, K>(
    name: &'static str,
    f: impl FnOnce(C, XS::Row) -> (C, Y),
    init: &C,
    xs: &XS,
) -> (C, Y::Stacked) {
    let (init, xs) = (constant(init), constant(xs));
    let ((stacks, len), mut cells, mut output) = (stacks(name, &xs), Carried::new(), None);
    let carried: Vec<_> = live(&init).into_iter().chain(cells.handed()).collect();
    let rows = handed(stacks.iter().map(|stack| Spec::of(stack).row()), Hand::Live);
    let parameters: Vec<_> = carried.iter().cloned().chain(rows).collect();
    let body = region::body(Purpose::Loop, &parameters, |mut parameters| {
        let row = xs.row(&mut Tensors(&mut parameters.split_off(carried.len()).into_iter()));
        let (carry, start) = split_carry(&init, parameters);
        let ((carry, y), end) = cells.through(name, &start, || constant(&f(carry, row)));
        require_carry(name, &carry, &init);
        let ys = tracked(operands(output.insert(y)));
        tracked(operands(&carry)).chain(region::statistics(end)).chain(ys).collect()
    });

    let y = output.expect("a body that ended has run");
    let kind = Kind::Scan { body, carry: carried.len() };
    let inputs = tracked(operands(&init))
        .chain(region::statistics(cells.before.clone()))
        .chain(tracked(stacks));
    let stacked = handed(specs(&y).into_iter().map(|spec| spec.stacked(len)), Hand::Live);
    let outputs: Vec<_> = carried.iter().cloned().chain(stacked).collect();
    let mut outputs = region::mark(kind, &inputs.collect::<Vec<_>>(), &outputs);
    let ys = y.stacked(&mut Tensors(&mut outputs.split_off(carried.len()).into_iter()));
    let (carry, end) = split_carry(&init, outputs);
    cells.finish(end.into_iter());
    (carry, ys)
}

/// Applies `body` for as long as `condition` gives true, as a tensor of one element.
///
/// Forward mode passes through it. Reverse mode is refused: use
/// [`while_loop_bounded`](crate::while_loop_bounded), or give the loop a rule with
/// [`custom_jvp`](crate::custom_jvp). Under [`vmap`](crate::vmap), rows run together until the last is done.
///
/// ```
/// # use burn::prelude::*;
/// let one = Tensor::<1>::ones([1], &Device::flex());
/// let power = reburn_diff::while_loop(|x| x.lower_elem(100.0), |x| x * 2.0, &one);
/// assert_eq!(power.into_scalar::<f32>(), 128.0);
/// ```
///
/// # Panics
///
/// Where [`try_while_loop`] returns an error.
#[track_caller]
pub fn while_loop<C: Tree<K>, K>(
    condition: impl FnOnce(C) -> Tensor<1, Bool>,
    body: impl FnOnce(C) -> C,
    init: &C,
) -> C {
    or_panic(try_while_loop(condition, body, init))
}

/// [`while_loop`], with a refusal as an error.
pub fn try_while_loop<C: Tree<K>, K>(
    condition: impl FnOnce(C) -> Tensor<1, Bool>,
    body: impl FnOnce(C) -> C,
    init: &C,
) -> Result<C, Error> {
    const NAME: &str = "while_loop";
    transform(
        NAME,
        || tensors(init),
        || {
            let (init, mut cells) = (constant(init), Carried::new());
            let carried: Vec<_> = live(&init).into_iter().chain(cells.handed()).collect();
            let condition = region::body(Purpose::Loop, &carried, |parameters| {
                let (carry, start) = split_carry(&init, parameters);
                let (predicate, _) = cells.through(NAME, &start, || constant(&condition(carry)));
                require_predicate(NAME, &predicate);
                tracked(operands(&predicate)).collect()
            });
            let body = region::body(Purpose::Loop, &carried, |parameters| {
                let (carry, start) = split_carry(&init, parameters);
                let (carry, end) = cells.through(NAME, &start, || constant(&body(carry)));
                require_carry(NAME, &carry, &init);
                tracked(operands(&carry)).chain(region::statistics(end)).collect()
            });

            let inputs: Vec<_> =
                tracked(operands(&init)).chain(region::statistics(cells.before.clone())).collect();
            let (carry, end) = split_carry(
                &init,
                region::mark(Kind::While { condition, body }, &inputs, &carried),
            );
            cells.finish(end.into_iter());
            carry
        },
    )
}

/// `f(x)`, except that reverse mode recomputes `f` instead of keeping its intermediate values.
/// Random operations draw the same numbers both times.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{checkpoint, grad};
///
/// let x = Tensor::<1>::zeros([1], &Device::flex());
/// let slope = grad(|x| checkpoint(|x| x.sin().exp(), &x), &x);
/// assert_eq!(slope.into_scalar::<f32>(), 1.0);
/// ```
///
/// # Panics
///
/// Where [`try_checkpoint`] returns an error.
#[track_caller]
pub fn checkpoint<X: Tree<KX>, Y: Tree<KY>, KX, KY>(f: impl FnOnce(X) -> Y, x: &X) -> Y {
    or_panic(try_checkpoint(f, x))
}

/// [`checkpoint`], with a refusal as an error.
pub fn try_checkpoint<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
) -> Result<Y, Error> {
    transform(
        "checkpoint",
        || tensors(x),
        || {
            let x = constant(x);
            let body = record(Purpose::Call, &x, f);
            refill(
                &body.result,
                &mut body.apply(
                    Kind::Checkpoint(body.id),
                    operands(&x),
                    body.specs.clone(),
                    Vec::new(),
                ),
            )
        },
    )
}

fn live<X: Tree<K>, K>(x: &X) -> Vec<(Spec, Hand)> {
    handed(specs(x), Hand::Live).collect()
}

/// A carry like `init`, and the running statistics that follow it.
fn split_carry<C: Tree<K>, K>(init: &C, tensors: Vec<Raw>) -> (C, Vec<Raw>) {
    let mut tensors = tensors.into_iter();
    (refill_apart(init, &mut tensors), tensors.collect())
}

pub(super) fn require_carry<C: Tree<K>, K>(name: &str, carry: &C, init: &C) {
    require_interchangeable(name, ["the next carry", "the initial one"], carry, init);
}

pub(super) fn require_predicate(name: &str, predicate: &Tensor<1, Bool>) {
    require_scalar(name, "the predicate", predicate.dims(), "reduce it with `any` or `all`");
}

//! The public transforms. Each is a body for [`transform`](call::transform), which stages
//! its arguments and records markers around its closures.

pub(crate) mod adjoint;
pub(crate) mod basic;
pub(crate) mod bounded;
mod calibrate;
mod call;
pub(crate) mod check;
pub(crate) mod compile;
pub(crate) mod control;
pub(crate) mod curvature;
pub(crate) mod custom;
pub(crate) mod derivative;
pub(crate) mod jacobian;
pub(crate) mod lanczos;
pub mod linalg;
mod linear;
pub(crate) mod linearize;
pub(crate) mod optim;
pub(crate) mod padding;
pub(crate) mod sparse;
pub(crate) mod vmap;
#[cfg(test)]
mod walkthrough;

pub use calibrate::calibrate;

use crate::compat::raw::{Raw, Spec};
use crate::trace::marker::Flow;
use crate::trace::region::{self, Purpose, Recorded};
use crate::tree::Tree;
use crate::tree::flat::{Flat, Methods, check_alike};
use crate::{Error, constant};

fn tensors<X: Tree<K>, K>(x: &X) -> Vec<Raw> {
    Flat::of(x).tensors()
}

fn operands<X: Tree<K>, K>(x: &X) -> Vec<Raw> {
    Flat::of(x).operands()
}

fn specs<X: Tree<K>, K>(x: &X) -> Vec<Spec> {
    Spec::all(&operands(x))
}

/// A tree like `like`, with the next of `tensors` for each operand.
fn refill<X: Tree<K>, K>(like: &X, tensors: &mut dyn Iterator<Item = Raw>) -> X {
    Flat::of(like).with_operands(tensors).into_tree(like)
}

/// [`refill`] for tensors that need not be tied as those of `like` are, such as a later carry's.
fn refill_apart<X: Tree<K>, K>(like: &X, tensors: &mut dyn Iterator<Item = Raw>) -> X {
    Flat::of(like).untied(|_| false).with_operands(tensors).into_tree(like)
}

/// A closure's result as a body's.
fn returned<Y: Tree<K>, K>(result: Y) -> (Y, Vec<(Raw, Flow)>) {
    let result = constant(&result);
    let results = region::tracked(operands(&result)).collect();
    (result, results)
}

/// Records `f` on a stand-in for the traced tree `x`.
fn record<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    purpose: Purpose,
    x: &X,
    f: impl FnOnce(X) -> Y,
) -> Recorded<Y> {
    Recorded::record(purpose, specs(x), |parameters| {
        returned(f(refill(x, &mut parameters.into_iter())))
    })
}

/// Refuses tensors that differ from the wanted ones in number, shape or type.
fn require_alike(name: &str, what: [&str; 2], given: &[Spec], wanted: &[Spec]) {
    check_alike(name, what, given, wanted).unwrap_or_else(|error| error.raise());
}

/// Refuses trees that differ in anything but their tensors' values, since only those can depend on
/// a branch or a step.
fn require_interchangeable<X: Tree<K>, K>(name: &str, what: [&str; 2], given: &X, wanted: &X) {
    require_alike(name, what, &specs(given), &specs(wanted));
    let [given, wanted] = [given, wanted].map(|tree| Flat::with_structure(tree, Methods::new()).1);
    if given.text() != wanted.text() {
        let [this, that] = what;
        Error::Mismatch(format!(
            "{name}: {this} differs from {that} in a plain number, a flag or a module's \
             configuration; keep whatever changes in a tensor"
        ))
        .raise();
    }
}

/// Refuses a tensor that does not hold exactly one element.
fn require_scalar(name: &str, what: &str, [len]: [usize; 1], remedy: &str) {
    if len != 1 {
        Error::Mismatch(format!("{name}: {what} has {len} elements, but must have one; {remedy}"))
            .raise();
    }
}

fn scalar(name: &str, loss: burn::Tensor<1>) -> burn::Tensor<1> {
    let remedy = "reduce it with `sum` or `mean`, or use `jacobian` or `vjp`";
    require_scalar(name, "the closure's result", loss.dims(), remedy);
    loss
}

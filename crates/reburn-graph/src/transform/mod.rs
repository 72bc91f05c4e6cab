//! Transforms: each appends a changed copy of one graph to another.

mod activity;
mod adjoint;
mod batch;
mod chosen;
mod forward;
mod jacobian;
mod laplacian;
mod linear;
mod reverse;
mod split;
mod tame;
mod together;
mod woven;

use std::sync::Arc;

pub(crate) use activity::active_outputs;
pub use jacobian::Mode;
pub(crate) use jacobian::product;
pub use split::{Group, Pullback, Source, Split};

use crate::{Graph, Type, Value, passes};

/// Cotangents as plain numbers. `None` is zero.
pub(crate) type Terms = Vec<Option<Value>>;

/// Why a derivative does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotDifferentiable {
    /// Reverse mode met a loop of unknown length.
    #[error(
        "reverse mode cannot pass through `while_loop`, whose length is not known beforehand; \
         use `while_loop_bounded`, `scan`, forward mode, or a rule of your own with `custom_jvp`"
    )]
    While,
    /// A tangent reached a host callback.
    #[error(
        "`callback` has no derivative; give it one with `custom_jvp`, or pass its argument through \
         `stop_gradient`"
    )]
    Callback,
    /// A tangent reached a value that a function with a custom rule captured.
    #[error(
        "the function given to `custom_jvp` or `custom_vjp` captures a value that is being \
         differentiated, which its rule cannot see; pass that value in the argument, or through \
         `stop_gradient`"
    )]
    Captured,
    /// Forward mode met a pullback that has no transpose.
    #[error(
        "forward mode transposes the pullback given to `custom_vjp`, which has no reverse mode \
         itself; use reverse mode, or `custom_jvp` with a `linear_callback`"
    )]
    Pullback,
    /// A tangent reached what a linear callback is not linear in.
    #[error(
        "`linear_callback` has no derivative in its fixed operand, as a second derivative of a rule \
         needs; give it one with `custom_jvp`, or pass that operand through `stop_gradient`"
    )]
    Fixed,
    /// burn's own backward pass would have to differentiate what it has no call for, on its way through a loop.
    #[error(
        "burn's backward pass cannot pass through both `while_loop` and `linear_solve`, `linalg`, a \
         Fourier transform or `custom_vjp`; use `while_loop_bounded` or `scan` for the loop, or \
         keep the result off the tape with `Tape::Off`"
    )]
    SolveOnTape,
}

type Result<T> = std::result::Result<T, NotDifferentiable>;

/// A tidied graph from inputs of these types to whatever `body` returns.
fn try_build<E>(
    types: &[Type],
    body: impl FnOnce(&mut Graph, Vec<Value>) -> std::result::Result<Vec<Value>, E>,
) -> std::result::Result<Arc<Graph>, E> {
    let mut graph = Graph::new();
    let inputs = graph.inputs_of(types);
    let outputs = body(&mut graph, inputs)?;
    Ok(Arc::new(passes::tidy(&graph.finish(outputs))))
}

/// [`try_build`] for a body that cannot fail.
fn build(types: &[Type], body: impl FnOnce(&mut Graph, Vec<Value>) -> Vec<Value>) -> Arc<Graph> {
    let Ok(graph) = try_build::<std::convert::Infallible>(types, |g, inputs| Ok(body(g, inputs)));
    graph
}

fn present<T>(values: &[Option<T>]) -> Vec<bool> {
    values.iter().map(Option::is_some).collect()
}

/// The items that a mask keeps.
pub(crate) fn pick<T: Clone>(items: &[T], mask: &[bool]) -> Vec<T> {
    items.iter().zip(mask).filter(|(_, keep)| **keep).map(|(item, _)| item.clone()).collect()
}

/// The inverse of [`pick`].
fn spread<T>(values: impl IntoIterator<Item = T>, mask: &[bool]) -> Vec<Option<T>> {
    let mut values = values.into_iter();
    mask.iter().map(|&kept| if kept { values.next() } else { None }).collect()
}

/// The entries that a mask keeps, with zeros like `likes` for those that are absent.
fn instantiate(
    g: &mut Graph,
    values: &[Option<Value>],
    likes: &[Value],
    mask: &[bool],
) -> Vec<Value> {
    let kept = pick(values, mask).into_iter().zip(pick(likes, mask));
    kept.map(|(value, like)| g.or_zeros(value, like)).collect()
}

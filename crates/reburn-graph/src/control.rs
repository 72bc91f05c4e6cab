//! Operations that hold graphs of their own. A body sees nothing but its inputs.

use std::sync::Arc;

use crate::{Graph, Node, Op};

/// Control flow, and calls with special derivatives.
///
/// Engines never meet `CustomRule`, `Adjoint` or `LinearSolve`: lowering replaces them by their bodies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    /// Runs the body on the operands as one unit. Reverse mode recomputes it instead of keeping
    /// its intermediate values, so it must not be inlined.
    Checkpoint(Arc<Graph>),
    /// `(predicate, operands..)`: runs the first graph on the operands if the one-element
    /// predicate holds, and otherwise the second.
    Cond([Arc<Graph>; 2]),
    /// A loop of known length.
    Scan(Scan),
    /// A loop that runs while a condition holds.
    While(While),
    /// Runs the host function in this slot.
    Callback(usize),
    /// A function with a derivative rule of its own.
    CustomRule(CustomRule),
    /// A function with a reverse mode of its own.
    Adjoint(Adjoint),
    /// The solution of a linear system, differentiated implicitly.
    LinearSolve(LinearSolve),
}

/// `(shared.., carry.., xs..) -> (carry.., ys..)`. The body has the same signature, but takes one
/// row along the first axis of each of `xs`, and gives one row of each of `ys`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    /// One step.
    pub body: Arc<Graph>,
    /// How many operands every step sees unchanged.
    pub shared: usize,
    /// How many operands one step hands to the next.
    pub carry: usize,
    /// The number of steps, which may be zero.
    pub length: usize,
    /// Whether rows are visited from last to first. Row `i` of `ys` still belongs to row `i` of `xs`.
    pub reverse: bool,
}

/// `(shared.., carry..) -> carry..`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct While {
    /// `(shared.., carry..) -> predicate`, of one element.
    pub condition: Arc<Graph>,
    /// `(shared.., carry..) -> carry..`.
    pub body: Arc<Graph>,
    /// How many operands every step sees unchanged.
    pub shared: usize,
}

/// `(shared.., x..) -> y..`, where `shared` must not be differentiated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomRule {
    /// `(shared.., x..) -> y..`. It is never differentiated.
    pub body: Arc<Graph>,
    /// `(shared.., x.., y.., dx..) -> dy..`, linear in `dx`. `y` comes from this very operation,
    /// which is how the rule nests without recursion.
    pub rule: Arc<Graph>,
    /// How many operands the bodies captured.
    pub shared: usize,
}

/// `(shared.., x..) -> y..`, where `shared` must not be differentiated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Adjoint {
    /// `(shared.., x..) -> y..`. It is never differentiated.
    pub body: Arc<Graph>,
    /// `(shared.., x.., y.., w..) ->` the cotangents of `x`, or if `linear` from `(shared.., w..)`.
    pub pullback: Arc<Graph>,
    /// How many operands the bodies captured.
    pub shared: usize,
    /// Whether the body is linear in `x`. Then each graph is the other's pullback, and neither is differentiated.
    pub linear: bool,
}

/// `(shared.., b..) -> x..` such that `apply(x) = b`. All three graphs have that signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinearSolve {
    /// The linear map.
    pub apply: Arc<Graph>,
    /// Its inverse. It is never differentiated.
    pub solve: Arc<Graph>,
    /// The inverse of its transpose. It is never differentiated.
    pub solve_transposed: Arc<Graph>,
    /// How many operands the bodies captured.
    pub shared: usize,
}

impl Control {
    /// The graphs that this operation holds.
    pub fn bodies(&self) -> Vec<&Arc<Graph>> {
        match self {
            Self::Checkpoint(body) | Self::Scan(Scan { body, .. }) => vec![body],
            Self::Cond([yes, no]) => vec![yes, no],
            Self::While(op) => vec![&op.condition, &op.body],
            Self::Callback(_) => vec![],
            Self::CustomRule(op) => vec![&op.body, &op.rule],
            Self::Adjoint(op) => vec![&op.body, &op.pullback],
            Self::LinearSolve(op) => vec![&op.apply, &op.solve, &op.solve_transposed],
        }
    }

    /// Whether it runs a host function, itself or in a body at any depth.
    pub fn calls_back(&self) -> bool {
        let inside = |node: &Node| matches!(&node.op, Op::Control(inner) if inner.calls_back());
        matches!(self, Self::Callback(_))
            || self.bodies().into_iter().any(|body| body.operations().any(inside))
    }

    /// The same operation with each graph rewritten.
    pub fn map_bodies(&self, mut rewrite: impl FnMut(&Graph) -> Graph) -> Self {
        let mut control = self.clone();
        let bodies = match &mut control {
            Self::Checkpoint(body) | Self::Scan(Scan { body, .. }) => vec![body],
            Self::Cond([yes, no]) => vec![yes, no],
            Self::While(op) => vec![&mut op.condition, &mut op.body],
            Self::Callback(_) => vec![],
            Self::CustomRule(op) => vec![&mut op.body, &mut op.rule],
            Self::Adjoint(op) => vec![&mut op.body, &mut op.pullback],
            Self::LinearSolve(op) => vec![&mut op.apply, &mut op.solve, &mut op.solve_transposed],
        };
        for body in bodies {
            *body = Arc::new(rewrite(body));
        }
        control
    }
}

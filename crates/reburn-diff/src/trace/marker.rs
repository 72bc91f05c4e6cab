//! The operations of our own that a trace records among burn's.

use std::sync::Arc;

use reburn_graph::{Colouring, Linalg, Mode};

/// A recorded closure, by the order in which closures ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BodyId(pub usize);

/// What a marker does. Unless it says otherwise, its inputs are a body's arguments and its outputs
/// the body's results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// Its outputs are the program's next inputs.
    Input,
    /// Its inputs are the program's outputs. Whatever is recorded after it is burn's backward pass.
    Output,
    /// Opens a body. Its outputs are the body's parameters.
    Begin,
    /// Closes the innermost body. Its inputs are the body's results.
    End,
    /// Its outputs are its inputs.
    Identity,
    StopGradient,
    Call(BodyId),
    /// `(x.., v..) -> (results.., the tangent of each result..)`. `variables` gives, for each `x`
    /// that is differentiated, the first `x` that is the same variable.
    Jvp {
        body: BodyId,
        variables: Vec<Option<usize>>,
    },
    /// `(x.., w..) -> (results.., the cotangent of each x..)`, with a `w` for each `seeded` result.
    Vjp {
        body: BodyId,
        variables: Vec<Option<usize>>,
        seeded: Vec<usize>,
    },
    /// `x -> (the Jacobian of the first result, the other results..)`.
    Jacobian {
        body: BodyId,
        mode: Mode,
    },
    /// `x -> (the entries of that Jacobian, the other results..)`.
    SparseJacobian {
        body: BodyId,
        colouring: Arc<Colouring>,
    },
    /// `x -> (the Laplacian of the first result, the other results..)`.
    Laplacian(BodyId),
    /// The first `stacked` results are stacked, and the others averaged.
    Vmap {
        body: BodyId,
        stacked: usize,
        chunk: usize,
    },
    /// `(carry.., xs..) -> (carry.., ys..)`.
    Scan {
        body: BodyId,
        carry: usize,
    },
    While {
        condition: BodyId,
        body: BodyId,
    },
    /// `(predicate, x..)`.
    Cond([BodyId; 2]),
    Checkpoint(BodyId),
    CustomRule {
        body: BodyId,
        rule: BodyId,
    },
    Adjoint {
        body: BodyId,
        pullback: BodyId,
        linear: bool,
    },
    /// The map, its solver and its transpose's solver.
    LinearSolve([BodyId; 3]),
    Callback(usize),
    /// `operands.. -> results..`.
    Linalg(Linalg),
    /// Its input says which rows of a batch are real, for the rest of the innermost body.
    Padding,
    /// `(x, real) -> mean` or `(x, real, mean) -> variance`, of each channel's real rows.
    Moment,
}

impl Kind {
    /// Whether its derivative is whatever the user says.
    pub fn is_rule(&self) -> bool {
        matches!(self, Self::CustomRule { .. } | Self::Adjoint { .. })
    }

    /// Roughly the memory of its tables.
    pub fn bytes(&self) -> usize {
        if let Self::SparseJacobian { colouring, .. } = self { colouring.bytes() } else { 0 }
    }
}

/// How a marker takes an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Flow {
    /// A derivative flows back through it, on burn's tape as in the graph.
    Tracked,
    /// burn's tape doesn't follow it, so neither does a derivative.
    Stopped,
    /// No derivative is wanted.
    Ignored,
    /// A derivative flows back through it in the graph, though burn's tape has lost it.
    Untaped,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Marker {
    pub kind: Kind,
    /// One for each input.
    pub flows: Vec<Flow>,
}

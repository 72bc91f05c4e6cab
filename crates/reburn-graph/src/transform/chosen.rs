//! Cotangents that know which of their elements were chosen.
//!
//! Forward mode drops a tangent that a selection passes over, however large it has grown. Reverse
//! mode meets the selection first, and would multiply its zeros by those same slopes: 0·∞. So a
//! cotangent takes the selection's mask along, and the mask is applied again after any factor that
//! may not be finite. Zeros that no selection made get no such help.
//!
//! Applying a mask is itself a selection, so the next order treats it in the same way. Masks are
//! appended whether or not they will be needed, and pruning drops the others.

use super::tame::Estimates;
use crate::rules::transpose::{self, Route};
use crate::{Axes, Binary, DType, Graph, Node, Op, Reduction, Unary, Value};

/// The cotangent of one value.
#[derive(Clone, Copy)]
pub(super) struct Cotangent {
    value: Value,
    /// `None` if every element counts.
    pub chosen: Option<Chosen>,
    /// Whether elements that were not chosen may hold NaN in place of zero.
    spoilt: bool,
}

/// The elements from which some path to the outputs is chosen by every selection on it.
#[derive(Clone, Copy)]
pub(super) struct Chosen {
    pub mask: Value,
    pub distrust: Distrust,
}

/// The factors after which a mask is applied again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Distrust {
    /// Those that are not [tame](super::tame). It is for a maximum or minimum in a network, which
    /// never passes over a NaN, and it makes a ReLU after a norm cost nothing.
    Wild,
    /// All but finite constants.
    All,
}

impl Distrust {
    /// For the selections in the derivative of `result = op(..)`.
    pub fn of(g: &Graph, estimates: &mut Estimates, op: &Op, result: Value) -> Self {
        let is_extreme = matches!(
            op,
            Op::Binary(Binary::Max | Binary::Min) | Op::Reduce(Reduction::Max | Reduction::Min, _)
        );
        if is_extreme && estimates.of(g, result).follows_product { Self::Wild } else { Self::All }
    }
}

impl Cotangent {
    /// A cotangent that is zero wherever it was not chosen.
    pub fn new(value: Value, chosen: Option<Chosen>) -> Self {
        Self { value, chosen, spoilt: false }
    }

    /// A cotangent whose elements all count.
    pub fn whole(value: Value) -> Self {
        Self::new(value, None)
    }

    /// The numbers, with zeros wherever they were not chosen.
    pub fn settled(self, g: &mut Graph) -> Value {
        let Some(chosen) = self.chosen.filter(|_| self.spoilt) else { return self.value };
        let (zero, (flags, holds)) = (g.fill_like(0.0, self.value), peeled(g, chosen.mask));
        let (yes, no) = if holds { (self.value, zero) } else { (zero, self.value) };
        g.select(flags, yes, no)
    }

    /// Adds this term to a sum, where `None` is zero.
    pub fn add_to(self, g: &mut Graph, sum: &mut Option<Self>) {
        let Some(other) = sum.replace(self) else { return };
        let both = other.chosen.zip(self.chosen);
        let chosen = both.and_then(|(a, b)| {
            Some(Chosen { mask: either(g, a.mask, b.mask)?, distrust: a.distrust.max(b.distrust) })
        });
        *sum = Some(if both.is_some_and(|(a, b)| same(g, a.mask, b.mask)) {
            let spoilt = other.spoilt || self.spoilt;
            Self { value: g.add(other.value, self.value), chosen, spoilt }
        } else {
            let (a, b) = (other.settled(g), self.settled(g));
            Self::new(g.add(a, b), chosen)
        });
    }

    /// The cotangent of an operand of a linear node, given this one of a result. `distrust` is
    /// for the node's own mask, if it is a selection.
    pub fn transposed(
        self,
        g: &mut Graph,
        estimates: &mut Estimates,
        (node, route): (&Node, Route),
        distrust: Distrust,
    ) -> Self {
        let which = route.operand;
        let pull = |g: &mut Graph, x| transpose::cotangent(g, &node.op, &node.args, route, x);
        match (&node.op, self.chosen) {
            (Op::Select, before) => {
                let flags = node.args[0];
                let side = if which == 1 { flags } else { g.unary(Unary::Not, flags) };
                let distrust = before.map_or(distrust, |before| before.distrust.max(distrust));
                let (value, mask) = match before {
                    Some(Chosen { mask, .. }) if same(g, mask, side) => (self.value, mask),
                    Some(Chosen { mask, .. }) => {
                        (pull(g, self.value), g.binary(Binary::And, mask, side))
                    }
                    None => (pull(g, self.value), side),
                };
                Self { value, chosen: Some(Chosen { mask, distrust }), ..self }
            }
            (_, None) => Self::whole(pull(g, self.value)),
            (&Op::Binary(op @ (Binary::Mul | Binary::Div)), Some(chosen)) => {
                let factor = node.args[1 - which];
                let keeps_zero = match g.as_fill(factor).map(|x| x.to_f64()) {
                    Some(x) => if op == Binary::Mul { 0.0 * x } else { 0.0 / x }.is_finite(),
                    None if chosen.distrust == Distrust::All => false,
                    None if op == Binary::Mul => estimates.of(g, factor).is_tame,
                    None => estimates.of(g, factor).is_tame_divisor(),
                };
                Self { value: pull(g, self.value), spoilt: self.spoilt || !keeps_zero, ..self }
            }
            (op, _) if op.is_elementwise() => Self { value: pull(g, self.value), ..self },
            (op, Some(chosen)) => {
                let mask = match op {
                    // An element that was repeated counts if any of its copies does.
                    Op::Broadcast => {
                        let shape = g.shape(node.args[0]);
                        let axes: Axes = (0..shape.len()).filter(|&i| shape[i] == 1).collect();
                        Some(g.reduce(Reduction::Max, chosen.mask, &axes))
                    }
                    Op::Reshape | Op::Permute(_) | Op::Flip(_) | Op::Reduce(..) => {
                        Some(pull(g, chosen.mask))
                    }
                    Op::Slice(_) | Op::Pad(_) | Op::Concat { .. } => Some(pull(g, chosen.mask)),
                    // Many slices that `vectorize` has made one gather choose as they did apart.
                    Op::Gather { .. } | Op::Scatter { .. } if is_table(g, node.args[1]) => {
                        let ones = g.cast(chosen.mask, DType::F32);
                        let counts = pull(g, ones);
                        Some(g.cast(counts, DType::Bool))
                    }
                    _ => None,
                };
                let value = self.settled(g);
                Self::new(pull(g, value), mask.map(|mask| Chosen { mask, ..chosen }))
            }
        }
    }
}

/// `a ∨ b`, or `None` if that plainly holds everywhere. The two sides of a selection often meet
/// again, and then its mask has done its work.
fn either(g: &mut Graph, a: Value, b: Value) -> Option<Value> {
    let opposite = |a, b| {
        let ((a, a_holds), (b, b_holds)) = (peeled(g, a), peeled(g, b));
        a == b && a_holds != b_holds
    };
    let [terms_a, terms_b] = [a, b].map(|mask| {
        let node = g.producer(mask);
        (node.op == Op::Binary(Binary::And)).then(|| (node.args[0], node.args[1]))
    });
    match (terms_a, terms_b) {
        _ if opposite(a, b) => None,
        _ if same(g, a, b) => Some(a),
        (_, Some((outer, _))) if same(g, outer, a) => Some(a),
        (Some((outer, _)), _) if same(g, outer, b) => Some(b),
        (Some((outer, a)), Some((other, b))) if same(g, outer, other) && opposite(a, b) => {
            Some(outer)
        }
        _ => Some(g.binary(Binary::Or, a, b)),
    }
}

/// Whether `x` is a constant, in any shape.
fn is_table(g: &Graph, x: Value) -> bool {
    let node = g.producer(x);
    match node.op {
        Op::Reshape | Op::Broadcast => is_table(g, node.args[0]),
        ref op => matches!(op, Op::Constant(_)),
    }
}

fn same(g: &Graph, a: Value, b: Value) -> bool {
    peeled(g, a) == peeled(g, b)
}

/// The flags under a mask's negations, and what they are where the mask holds.
fn peeled(g: &Graph, mut mask: Value) -> (Value, bool) {
    let mut holds = true;
    while g.producer(mask).op == Op::Unary(Unary::Not) {
        (mask, holds) = (g.producer(mask).args[0], !holds);
    }
    (mask, holds)
}

//! The transpose of each primitive that a jvp applies to tangents.

use crate::{Axes, Binary, Contraction, Graph, Op, Reduction, Unary, Value};

/// The way back from one result of a linear node to one of its operands.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub result: usize,
    pub operand: usize,
    /// If the node is a join, where that operand begins.
    pub start: usize,
}

/// One result's term in the cotangent of an operand that `op(args)` is linear in, given that result's
/// cotangent `ct`.
pub(crate) fn cotangent(g: &mut Graph, op: &Op, args: &[Value], route: Route, ct: Value) -> Value {
    let Route { result, operand: which, start } = route;
    let ty = g.ty(args[which]).clone();
    match (op, which) {
        (Op::Binary(Binary::Add), _) | (Op::Binary(Binary::Sub), 0) => ct,
        (Op::Unary(Unary::Neg), _) | (Op::Binary(Binary::Sub), _) => g.neg(ct),
        (Op::Binary(Binary::Mul), _) => g.mul(ct, args[1 - which]),
        (Op::Binary(Binary::Div), 0) => g.div(ct, args[1]),
        (Op::Select, 1) => g.keep(args[0], ct),
        (Op::Select, 2) => {
            let zero = g.fill_like(0.0, ct);
            g.select(args[0], zero, ct)
        }
        (Op::Cast, _) => g.cast(ct, ty.dtype),
        (Op::Reshape, _) => g.reshape(ct, &ty.shape),
        (Op::Flip(axes), _) => g.flip(ct, axes),
        (Op::Permute(axes), _) => {
            let mut inverse = axes.clone();
            axes.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
            g.permute(ct, &inverse)
        }
        (Op::Broadcast, _) => {
            let axes: Axes = (0..ty.rank()).filter(|&axis| ty.shape[axis] == 1).collect();
            g.sum(ct, &axes)
        }
        (Op::Reduce(Reduction::Sum, _), _) => g.broadcast(ct, &ty.shape),
        (Op::Slice(spans), _) => g.pad(ct, spans, &ty.shape),
        (Op::Pad(spans), _) => g.slice(ct, spans, &ty.shape),
        (&Op::Concat { axis }, _) => g.narrow(ct, axis, start..start + ty.shape[axis]),
        (Op::Unfold(windows), _) => g.push(Op::Fold(windows.clone()), &[ct], ty),
        (Op::Fold(windows), _) => g.push(Op::Unfold(windows.clone()), &[ct], ty),
        (&Op::CumSum { axis }, _) => {
            let reversed = g.flip(ct, &[axis]);
            let sums = g.cum_sum(reversed, axis);
            g.flip(sums, &[axis])
        }
        (Op::Contract(c), 0) => g.contract(ct, args[1], Contraction::new(&c.out, &c.rhs, &c.lhs)),
        (Op::Contract(c), _) => g.contract(args[0], ct, Contraction::new(&c.lhs, &c.out, &c.rhs)),
        (Op::Numeric(op), _) => op.cotangent(g, args, which, ct),
        (&Op::Gather { axis }, 0) => g.scatter(Reduction::Sum, ct, args[1], axis, &ty.shape),
        (&Op::Scatter { axis, reduction: Reduction::Sum }, 0) => g.gather(ct, args[1], axis),
        _ => unreachable!(
            "a jvp rule applied `{op}` to a tangent, as operand {which} of result {result}"
        ),
    }
}

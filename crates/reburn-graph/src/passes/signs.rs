//! Moves negations down to an addition or a constant factor, where they cost nothing.
//!
//! Reverse mode leaves one behind each subtraction and division.

use smallvec::SmallVec;

use super::algebra::NEG;
use super::simplify::Simplifier;
use crate::{Binary, Graph, Node, Op, Reduction, Type, Value};

/// Whether negating one operand negates the result, with the same rounding. Matrix products are
/// left out, since an engine can add them up in place but not subtract them.
fn passes_sign(op: &Op) -> bool {
    use Binary::{Div, Mul};
    matches!(op, Op::Binary(Mul | Div) | Op::Reduce(Reduction::Sum, _) | Op::Reshape)
}

/// For each value, whether all its readers among `nodes` could take its negation without another operation.
pub(super) fn free_signs(graph: &Graph, nodes: &[&Node]) -> Vec<bool> {
    let mut free = vec![true; graph.value_count()];
    graph.outputs().iter().for_each(|output| free[output.index()] = false);
    for node in nodes.iter().rev() {
        let absorbs = match node.op {
            Op::Binary(Binary::Add | Binary::Sub) => true,
            Op::Binary(Binary::Mul | Binary::Div) if graph.as_fill(node.args[1]).is_some() => true,
            _ => passes_sign(&node.op) && free[node.result().index()],
        };
        node.args.iter().for_each(|arg| free[arg.index()] &= absorbs);
        // -a - b has no shorter form.
        if node.op == Op::Binary(Binary::Sub) {
            free[node.args[0].index()] = false;
        }
    }
    free
}

impl Simplifier {
    /// [`emit`](Self::emit), with the negations of the operands moved to the result if they can be.
    pub fn emit_sign_last(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let inner: SmallVec<[_; 3]> = args.iter().map(|&arg| self.under(&NEG, arg)).collect();
        let negations = inner.iter().flatten().count();
        if negations == 0 || !ty.dtype.is_float() || !passes_sign(&op) {
            return self.emit(op, args, ty);
        }
        let args: SmallVec<[_; 3]> =
            inner.iter().zip(args).map(|(inner, &arg)| inner.unwrap_or(arg)).collect();
        let unsigned = self.emit(op, &args, ty.clone());
        if negations == 1 { self.emit(NEG, &[unsigned], ty) } else { unsigned }
    }
}

//! The degree of values in the poles that they are computed from.

use reburn_numeric::Kernel;

use crate::graph::Table;
use crate::numeric::Numeric;
use crate::{Binary, Control, Graph, Node, Op, Reduction, Unary};

/// Each degree takes two more derivatives of the program. Two serves a third derivative of the values.
pub(super) const MAX_DEGREE: usize = 2;

/// Whether a primitive is linear in this operand, or else a sum with it as a term.
pub(super) fn is_polynomial_in(graph: &Graph, node: &Node, operand: usize) -> bool {
    match &node.op {
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) | Op::Unary(Unary::Neg) => true,
        Op::Binary(Binary::Div) => operand == 0,
        Op::Cast => graph.dtype(node.result()).is_float(),
        Op::Select | Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Flip(_) => true,
        Op::Slice(_) | Op::Pad(_) | Op::Concat { .. } | Op::Unfold(_) | Op::Fold(_) => true,
        Op::Reduce(reduction, _) | Op::Scatter { reduction, .. } => *reduction == Reduction::Sum,
        Op::CumSum { .. } | Op::Contract(_) | Op::Gather { .. } => true,
        Op::Numeric(op) => op.is_linear_in(operand),
        _ => false,
    }
}

/// The degrees of a node's results, given its operands', unless it is no polynomial in those.
pub(super) fn degrees(graph: &Graph, node: &Node, args: &[usize]) -> Option<Vec<usize>> {
    use Numeric::{Cofactors, Exp};
    let degree = match &node.op {
        _ if args.iter().all(|&degree| degree == 0) => 0,
        Op::Control(control) => return of_control(control, args),
        _ if (0..args.len()).any(|i| args[i] > 0 && !is_polynomial_in(graph, node, i)) => {
            return None;
        }
        Op::Binary(Binary::Mul)
        | Op::Contract(_)
        | Op::Numeric(Numeric::Kernel(Kernel::Product(_)) | Cofactors | Exp) => args.iter().sum(),
        _ => args.iter().copied().max()?,
    };
    Some(vec![degree.min(MAX_DEGREE + 1); node.results().len()])
}

fn of_control(control: &Control, args: &[usize]) -> Option<Vec<usize>> {
    match control {
        Control::Checkpoint(body) => of_body(body, args),
        Control::Cond([yes, no]) => {
            let both = of_body(yes, &args[1..])?.into_iter().zip(of_body(no, &args[1..])?);
            Some(both.map(|(yes, no)| yes.max(no)).collect())
        }
        Control::Scan(scan) => of_loop(&scan.body, args.to_vec(), scan.shared, scan.carry),
        Control::While(op) => {
            let carry = of_loop(&op.body, args.to_vec(), op.shared, args.len() - op.shared)?;
            of_body(&op.condition, &[&args[..op.shared], &carry].concat()).map(|_| carry)
        }
        _ => None,
    }
}

fn of_loop(body: &Graph, mut args: Vec<usize>, shared: usize, carry: usize) -> Option<Vec<usize>> {
    loop {
        let (mut results, mut settled) = (of_body(body, &args)?, true);
        for (before, after) in args[shared..shared + carry].iter_mut().zip(&mut results) {
            settled &= *after <= *before;
            *after = (*after).max(*before);
            *before = *after;
        }
        if settled {
            return Some(results);
        }
    }
}

fn of_body(body: &Graph, args: &[usize]) -> Option<Vec<usize>> {
    let mut table = Table::with_inputs(body, args.iter().copied());
    for node in body.operations() {
        let results = degrees(body, node, &table.all(&node.args))?;
        table.set_results(node, results);
    }
    Some(table.all(body.outputs()))
}

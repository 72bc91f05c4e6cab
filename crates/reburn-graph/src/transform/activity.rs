//! Which values can have a tangent, given which inputs have one.

use crate::graph::Table;
use crate::rules::jvp::is_differentiable;
use crate::{Control, Graph, Node, Op};

/// For each value, whether it varies with the marked inputs.
pub(super) fn activity(graph: &Graph, inputs: &[bool]) -> Table<bool> {
    let mut active = Table::with_inputs(graph, inputs.iter().copied());
    for node in graph.operations() {
        let results = active_results(graph, node, &active.all(&node.args));
        active.set_results(node, results);
    }
    active
}

/// For each output, whether it varies with the marked inputs.
pub(crate) fn active_outputs(graph: &Graph, inputs: &[bool]) -> Vec<bool> {
    activity(graph, inputs).all(graph.outputs())
}

/// For each result of a node, whether it varies with the marked operands.
pub(super) fn active_results(graph: &Graph, node: &Node, args: &[bool]) -> Vec<bool> {
    let any = args.contains(&true) && is_differentiable(&node.op);
    match &node.op {
        Op::Composite(_) => args[node.operands().len()..].to_vec(),
        Op::Control(Control::Checkpoint(body)) if any => active_outputs(body, args),
        Op::Control(Control::Cond([yes, no])) if any => {
            let (yes, no) = (active_outputs(yes, &args[1..]), active_outputs(no, &args[1..]));
            yes.into_iter().zip(no).map(|(yes, no)| yes || no).collect()
        }
        Op::Control(Control::Scan(scan)) if any => {
            loop_activity(&scan.body, args, scan.shared, scan.carry).1
        }
        Op::Control(Control::While(op)) if any => {
            loop_activity(&op.body, args, op.shared, args.len() - op.shared).1
        }
        _ => node.results().map(|value| any && graph.dtype(value).is_float()).collect(),
    }
}

/// The active inputs and outputs of a loop's body. A carry that is active at any step counts as
/// active at all of them.
pub(super) fn loop_activity(
    body: &Graph,
    args: &[bool],
    shared: usize,
    carry: usize,
) -> (Vec<bool>, Vec<bool>) {
    let mut inputs = args.to_vec();
    loop {
        let mut outputs = active_outputs(body, &inputs);
        let mut settled = true;
        for (before, after) in inputs[shared..shared + carry].iter_mut().zip(&mut outputs) {
            settled &= *before || !*after;
            *after |= *before;
            *before = *after;
        }
        if settled {
            return (inputs, outputs);
        }
    }
}

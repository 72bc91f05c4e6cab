//! Dead-code elimination, also of what loops and branches take, carry and return.

use std::sync::Arc;

use crate::graph::Table;
use crate::transform::pick;
use crate::{Control, Graph, Op, Scan, Value};

/// Drops what no output depends on. The inputs all stay.
pub fn prune(graph: &Graph) -> Graph {
    restrict(graph, &vec![true; graph.inputs().len()], &vec![true; graph.outputs().len()])
}

/// [`prune`] that copies nothing, unless a loop or a branch has to be narrowed.
pub(super) fn pruned(mut graph: Graph) -> Graph {
    let Some(live) = live_values(&graph) else { return prune(&graph) };
    graph.retain(&live);
    graph
}

/// Which values the outputs depend on, unless one is a control operation's.
pub(super) fn live_values(graph: &Graph) -> Option<Vec<bool>> {
    let mut live = vec![false; graph.value_count()];
    graph.outputs().iter().for_each(|output| live[output.index()] = true);
    for node in graph.operations().rev() {
        if node.results().any(|result| live[result.index()]) {
            if matches!(node.op, Op::Control(_)) {
                return None;
            }
            node.args.iter().for_each(|arg| live[arg.index()] = true);
        }
    }
    Some(live)
}

/// The operands and results of a control operation that have to stay.
struct Needs {
    args: Vec<bool>,
    results: Vec<bool>,
}

/// Which values the marked outputs depend on, and the needs of each live control operation, last
/// one first.
fn liveness(graph: &Graph, outputs: &[bool]) -> (Vec<bool>, Vec<Needs>) {
    let (mut live, mut controls) = (vec![false; graph.value_count()], Vec::new());
    pick(graph.outputs(), outputs).into_iter().for_each(|output| live[output.index()] = true);
    for node in graph.operations().rev() {
        if !node.results().any(|result| live[result.index()]) {
            continue;
        }
        if let Op::Control(control) = &node.op {
            let results = node.results().map(|result| live[result.index()]).collect();
            let needs = needs(control, node.args.len(), results);
            pick(&node.args, &needs.args).into_iter().for_each(|arg| live[arg.index()] = true);
            controls.push(needs);
        } else {
            node.args.iter().for_each(|arg| live[arg.index()] = true);
        }
    }
    (live, controls)
}

fn used_inputs(graph: &Graph, outputs: &[bool]) -> Vec<bool> {
    let (live, _) = liveness(graph, outputs);
    graph.inputs().iter().map(|input| live[input.index()]).collect()
}

fn needs(control: &Control, arg_count: usize, mut results: Vec<bool>) -> Needs {
    let args = match control {
        Control::Checkpoint(body) => used_inputs(body, &results),
        Control::Cond([yes, no]) => {
            let either = used_inputs(yes, &results).into_iter().zip(used_inputs(no, &results));
            [true].into_iter().chain(either.map(|(yes, no)| yes || no)).collect()
        }
        // A carry stays if anything reads it, in this step or the next.
        Control::Scan(scan) => loop {
            let mut args = used_inputs(&scan.body, &results);
            let mut settled = true;
            for (read, kept) in args[scan.shared..][..scan.carry].iter_mut().zip(&mut results) {
                settled &= *kept || !*read;
                *kept |= *read;
                *read = *kept;
            }
            if settled {
                break args;
            }
        },
        Control::While(_)
        | Control::Callback(_)
        | Control::CustomRule(_)
        | Control::Adjoint(_)
        | Control::LinearSolve(_) => {
            results.fill(true);
            vec![true; arg_count]
        }
    };
    Needs { args, results }
}

/// The graph with only the marked inputs and outputs.
fn restrict(graph: &Graph, inputs: &[bool], outputs: &[bool]) -> Graph {
    let (live, mut controls) = liveness(graph, outputs);
    let mut out = Graph::new();
    out.reserve(live.iter().filter(|&&live| live).count());
    let mut values = Table::<Value>::with_inputs(graph, []);
    for input in pick(graph.inputs(), inputs) {
        values.set(input, out.input(graph.ty(input).clone()));
    }
    for node in graph.operations().filter(|node| node.results().any(|v| live[v.index()])) {
        let Op::Control(control) = &node.op else {
            let args = values.operands(node);
            values.set_results(node, out.copy_node(graph, node, &args).results());
            continue;
        };
        let needs = controls.pop().expect("liveness lists each live control operation");
        let results = pick(&node.results().collect::<Vec<_>>(), &needs.results);
        let args = values.all(&pick(&node.args, &needs.args));
        let copies = out.control(narrowed(control, &needs), &args, graph.types(&results));
        results.into_iter().zip(copies).for_each(|(result, copy)| values.set(result, copy));
    }
    out.finish(values.all(&pick(graph.outputs(), outputs)))
}

fn narrowed(control: &Control, Needs { args, results }: &Needs) -> Control {
    let count = |mask: &[bool]| mask.iter().filter(|&&kept| kept).count();
    match control {
        Control::Checkpoint(_) => control.map_bodies(|body| restrict(body, args, results)),
        Control::Cond(_) => control.map_bodies(|body| restrict(body, &args[1..], results)),
        Control::Scan(scan) => Control::Scan(Scan {
            body: Arc::new(restrict(&scan.body, args, results)),
            shared: count(&args[..scan.shared]),
            carry: count(&results[..scan.carry]),
            ..*scan
        }),
        Control::While(_)
        | Control::Callback(_)
        | Control::CustomRule(_)
        | Control::Adjoint(_)
        | Control::LinearSolve(_) => control.map_bodies(prune),
    }
}

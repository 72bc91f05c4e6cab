//! Removes the nodes that exist only for derivatives.

use crate::graph::Table;
use crate::transform::active_outputs;
use crate::{Control, CustomRule, Graph, Node, NotDifferentiable, Op, Value};

/// What becomes of the names of composites.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Names {
    Kept,
    Dropped,
}

/// Whether [`lower`] could find anything to replace.
pub(super) fn is_needed(graph: &Graph) -> bool {
    let is_special = |op: &Op| matches!(op, Op::StopGradient | Op::Composite(_) | Op::Control(_));
    graph.operations().any(|node| is_special(&node.op))
}

/// Replaces `StopGradient` by its operand, and custom rules and solves by their bodies.
pub(super) fn lower(graph: &Graph, names: Names) -> Graph {
    let inner = |body: &Graph| lower(body, names);
    rewrite(graph, &inner, &|g, node, args| match &node.op {
        Op::StopGradient => Some(args.to_vec()),
        Op::Composite(_) if names == Names::Dropped => Some(args[node.operands().len()..].to_vec()),
        Op::Control(Control::CustomRule(op)) => Some(g.inline(&inner(&op.body), args)),
        Op::Control(Control::Adjoint(op)) => Some(g.inline(&inner(&op.body), args)),
        Op::Control(Control::LinearSolve(op)) => Some(g.inline(&inner(&op.solve), args)),
        _ => None,
    })
}

/// The graph for an engine that runs it on burn's tape, with the marked inputs tracked. That is for
/// a `While`, which reverse mode cannot pass.
/// `StopGradient` stays, and custom rules become operations whose ordinary derivative is the rule's.
/// Every composite is left to its decomposition, whose backward pass burn gets right.
pub fn lower_for_tape(graph: &Graph, tracked: &[bool]) -> Result<Graph, NotDifferentiable> {
    let graph = super::tidy(graph);
    // Forward mode refuses what has no derivative at all.
    let mut scratch = Graph::new();
    let args = scratch.inputs_of(&graph.types(graph.inputs()));
    let tangents: Vec<_> = args.iter().zip(tracked).map(|(&x, &is)| is.then_some(x)).collect();
    let (_, slopes) = scratch.jvp(&graph, &args, &tangents)?;
    let mut solves = false;
    super::prune(&scratch.finish(slopes.into_iter().flatten())).walk(&mut |_, node| {
        solves |= matches!(node.op, Op::Numeric(_) | Op::Control(Control::LinearSolve(_)));
    });
    graph.walk(&mut |_, node| solves |= matches!(node.op, Op::Control(Control::Adjoint(_))));
    if solves {
        return Err(NotDifferentiable::SolveOnTape);
    }

    let mut lowered = Graph::new();
    let args = lowered.inputs_of(&graph.types(graph.inputs()));
    let mut outputs = lowered.inline(&with_surrogates(&graph), &args);
    for (output, active) in outputs.iter_mut().zip(active_outputs(&graph, tracked)) {
        *output = if active { *output } else { lowered.stop_gradient(*output) };
    }
    Ok(super::tune(super::tidy(&lowered.finish(outputs))))
}

fn with_surrogates(graph: &Graph) -> Graph {
    rewrite(graph, &with_surrogates, &|g, node, args| match &node.op {
        Op::Composite(_) => Some(args[node.operands().len()..].to_vec()),
        Op::Control(Control::CustomRule(op)) => Some(surrogate(g, op, args)),
        Op::Control(Control::LinearSolve(op)) => {
            Some(g.inline(&lower(&op.solve, Names::Dropped), args))
        }
        _ => None,
    })
}

/// y + rule(x, y, x - x), where only the first x of the difference is tracked.
fn surrogate(g: &mut Graph, op: &CustomRule, args: &[Value]) -> Vec<Value> {
    let stopped: Vec<_> = args.iter().map(|&arg| g.stop_gradient(arg)).collect();
    let ys = g.inline(&lower(&op.body, Names::Dropped), &stopped);
    let step =
        |(&x, &fixed): (&Value, &Value)| if g.dtype(x).is_float() { g.sub(x, fixed) } else { x };
    let steps: Vec<_> = args.iter().zip(&stopped).skip(op.shared).map(step).collect();
    let dys = g.inline(&with_surrogates(&op.rule), &[&stopped[..], &ys, &steps].concat());
    ys.into_iter()
        .zip(dys)
        .map(|(y, dy)| if g.dtype(y).is_float() { g.add(y, dy) } else { y })
        .collect()
}

type Replace<'a> = &'a dyn Fn(&mut Graph, &Node, &[Value]) -> Option<Vec<Value>>;

/// Copies a graph, except for the nodes that `replace` emits differently. `bodies` rewrites the
/// bodies of the others.
pub fn rewrite(graph: &Graph, bodies: &dyn Fn(&Graph) -> Graph, replace: Replace<'_>) -> Graph {
    let mut out = Graph::new();
    out.reserve(graph.nodes().len());
    let mut values = Table::with_inputs(graph, out.inputs_of(&graph.types(graph.inputs())));
    for node in graph.operations() {
        let args = values.operands(node);
        match (replace(&mut out, node, &args), &node.op) {
            (Some(results), _) => values.set_results(node, results),
            (None, Op::Control(control)) => {
                let types = node.results().map(|v| graph.ty(v).clone()).collect();
                values.set_results(node, out.control(control.map_bodies(bodies), &args, types));
            }
            (None, _) => values.set_results(node, out.copy_node(graph, node, &args).results()),
        }
    }
    out.finish(values.all(graph.outputs()))
}

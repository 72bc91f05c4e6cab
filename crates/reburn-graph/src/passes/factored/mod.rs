//! Leaves out a large array that is a product of small ones, if only sums of it are needed.
//!
//! A layer's gradient for one example is `xᵀ dy`. Its squared norm is `⟨x xᵀ, dy dyᵀ⟩`, and a weighted
//! sum over the examples is one product, with the weights in either factor. So clipping needs no
//! example's gradient. An embedding's is a scatter, which is a product with rows of an identity matrix.
//!
//! Rounding differs, and one kind of non-finite result may become another. Where the terms of a product
//! cancel, the error of its squared norm follows their squares, and not its own. Each factor is squared
//! by itself, so that square must be in range.

mod form;
mod network;

use rustc_hash::FxHashMap;

use self::form::Form;
use crate::graph::Table;
use crate::{Graph, Node, Op, Reduction, Value};

/// The multiply-adds that take as long as one element's way to or from memory.
const ELEMENT: usize = 16;

/// The same function, if leaving out some array makes it cheaper. It needs tidying.
pub(super) fn leave_out(graph: &Graph) -> Option<Graph> {
    is_needed(graph).then(|| rewrite(graph))
}

fn is_needed(graph: &Graph) -> bool {
    let in_bodies = |node: &Node| match &node.op {
        Op::Control(control) => control.bodies().into_iter().any(|body| is_needed(body)),
        _ => false,
    };
    !choose(graph).is_empty() || graph.operations().any(in_bodies)
}

fn rewrite(graph: &Graph) -> Graph {
    let (chosen, mut out) = (choose(graph), Graph::new());
    let mut values = Table::with_inputs(graph, out.inputs_of(&graph.types(graph.inputs())));
    for node in graph.operations() {
        let args = values.operands(node);
        if let Op::Control(control) = &node.op {
            let types = node.results().map(|value| graph.ty(value).clone()).collect();
            values.set_results(node, out.control(control.map_bodies(rewrite), &args, types));
        } else if let Some(form) = node.args.first().and_then(|x| chosen.get(x))
            && is_sum(node)
        {
            let sum = network::sum(&mut out, (graph, node), form, &mut |_, x| values.get(x));
            values.set(node.result(), sum.expect("a sum is tried before it is chosen"));
        } else {
            values.set_results(node, out.copy_node(graph, node, &args).results());
        }
    }
    out.finish(values.all(graph.outputs()))
}

fn is_sum(node: &Node) -> bool {
    matches!(node.op, Op::Reduce(Reduction::Sum, _))
}

/// Values that are computed from one another. Nothing is saved unless they are all left out.
#[derive(Default)]
struct Family<'g> {
    /// The nodes that make them, and the sums that read them.
    nodes: Vec<&'g Node>,
    /// Whether something else reads one.
    is_needed: bool,
}

/// The values to leave out, each with its form.
fn choose(graph: &Graph) -> FxHashMap<Value, Form> {
    let mut forms = FxHashMap::<Value, Form>::default();
    let (mut families, mut places) = (Vec::<Family>::new(), FxHashMap::<Value, usize>::default());
    for node in graph.operations() {
        let read: Vec<_> = node.args.iter().filter_map(|arg| places.get(arg).copied()).collect();
        let next = if read.is_empty() { None } else { Form::after(graph, node, &forms) };
        if let Some(form) = next {
            let (first, last) = (read[0], read[read.len() - 1]);
            if first != last {
                let Family { nodes, is_needed } = std::mem::take(&mut families[last]);
                places.extend(nodes.iter().filter(|x| !is_sum(x)).map(|x| (x.result(), first)));
                families[first].nodes.extend(nodes);
                families[first].is_needed |= is_needed;
            }
            families[first].nodes.push(node);
            places.insert(node.result(), first);
            forms.insert(node.result(), form);
        } else if is_sum(node) {
            read.iter().for_each(|&place| families[place].nodes.push(node));
        } else {
            read.iter().for_each(|&place| families[place].is_needed = true);
            if let Some(form) = Form::of_product(graph, node) {
                places.insert(node.result(), families.len());
                families.push(Family { nodes: vec![node], is_needed: false });
                forms.insert(node.result(), form);
            }
        }
    }
    for &place in graph.outputs().iter().filter_map(|output| places.get(output)) {
        families[place].is_needed = true;
    }
    let gains: Vec<_> = families.iter().map(|family| family.gains(graph, &forms)).collect();
    forms.retain(|value, _| gains[places[value]]);
    forms
}

impl Family<'_> {
    /// Whether its sums cost less from the factors.
    fn gains(&self, graph: &Graph, forms: &FxHashMap<Value, Form>) -> bool {
        let mut trial = Graph::new();
        let try_sum = |&node: &&Node| {
            let input = &mut |g: &mut Graph, x| g.input(graph.ty(x).clone());
            !is_sum(node)
                || network::sum(&mut trial, (graph, node), &forms[&node.args[0]], input).is_some()
        };
        !self.is_needed
            && self.nodes.iter().all(try_sum)
            && cost(&trial, trial.operations()) < cost(graph, self.nodes.iter().copied())
    }
}

/// In multiply-adds.
fn cost<'g>(graph: &Graph, nodes: impl Iterator<Item = &'g Node>) -> usize {
    let of = |node: &Node| {
        let results = graph.ty(node.result()).count();
        let terms = match &node.op {
            Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Fill(_) => return 0,
            Op::Contract(labels) => {
                labels.summed(graph.shape(node.args[0])).fold(results, usize::saturating_mul)
            }
            _ => node.args.first().map_or(0, |&x| graph.ty(x).count()),
        };
        terms.saturating_add(results.saturating_mul(ELEMENT))
    };
    nodes.map(of).fold(0, usize::saturating_add)
}

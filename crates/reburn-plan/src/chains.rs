//! Leaves out a large matrix that is the product of two thin ones, if it is only multiplied again.
//!
//! `x (W + s A B)` is `x W + s (x A) B`, and `(xᵀ dy) Bᵀ` is `xᵀ (dy Bᵀ)`. Both come from a
//! low-rank adapter, whose merged weights and their gradient then never exist. So it is with a
//! matrix for each row of a `vmap`. The sums are taken in another order,
//! so rounding differs, and one kind of non-finite result may become another.

use std::cmp::Reverse;

use reburn_graph::{Axes, Binary, Contraction, Graph, Node, Op, Scalar, Table, Value, tidy};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Hardware, cost};

/// The order of a sum is changed only if that is this many times as cheap, by the estimates.
const GAIN: f64 = 2.0;
/// Or if it is at most this many times as dear, and spares a matrix that is too large for the cache.
/// Merged weights would otherwise wait for the backward pass, as a second copy of the model.
const LOSS: f64 = 1.05;

/// The nodes that read a value. A result of the graph has `None` among them.
type Readers<'g> = SmallVec<[Option<&'g Node>; 2]>;

/// A matrix that is `base + scale · product`.
#[derive(Clone, Copy)]
struct Factored<'g> {
    product: &'g Node,
    /// The axes of its rows and columns. Any others run over both factors.
    axes: [usize; 2],
    scale: Option<Scalar>,
    base: Option<Value>,
}

/// The same function with less work, if it has such a matrix.
pub fn regroup(old: &Graph, hardware: &Hardware) -> Option<Graph> {
    let chosen = choose(old, hardware);
    if chosen.is_empty() {
        return None;
    }
    let mut new = Graph::new();
    new.reserve(old.nodes().len() + 4 * chosen.len());
    let mut copies = Table::with_inputs(old, new.inputs_of(&old.types(old.inputs())));
    for node in old.operations() {
        if let Some(&(matrix, side)) = node.results().next().and_then(|value| chosen.get(&value)) {
            let result = matrix.apply(&mut new, node, side, &mut |_, value| copies.get(value));
            copies.set(node.result(), result);
        } else {
            let args = copies.operands(node);
            copies.set_results(node, new.copy_node(old, node, &args).results());
        }
    }
    Some(tidy(&new.finish(copies.all(old.outputs()))))
}

/// For each product that is to be regrouped, the matrix to leave out and which operand it is.
fn choose<'g>(graph: &'g Graph, hardware: &Hardware) -> FxHashMap<Value, (Factored<'g>, usize)> {
    let mut chosen = FxHashMap::default();
    let products = graph.operations().filter_map(|node| Some((node, matrix_axes(graph, node)?)));
    let mut products = products.peekable();
    if products.peek().is_none() {
        return chosen;
    }
    let mut readers = vec![Readers::new(); graph.value_count()];
    graph.outputs().iter().for_each(|output| readers[output.index()].push(None));
    for node in graph.operations() {
        node.args.iter().for_each(|arg| readers[arg.index()].push(Some(node)));
    }
    for (product, axes) in products {
        if chosen.contains_key(&product.result()) {
            continue;
        }
        let (matrix, steps) = Factored::follow(graph, product, axes, &readers);
        let value = steps[steps.len() - 1].result();
        let side = |reader: &Option<&'g Node>| {
            let reader = (*reader)?;
            let side = reader.args.iter().position(|&arg| arg == value)?;
            matrix.summed_axis(reader, side)?;
            let free = reader.args[1 - side] != value && !chosen.contains_key(&reader.result());
            free.then_some((reader, side))
        };
        let Some(uses) = readers[value.index()].iter().map(side).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let mut trial = Graph::new();
        for &(reader, side) in &uses {
            matrix
                .apply(&mut trial, reader, side, &mut |g, value| g.input(graph.ty(value).clone()));
        }
        let time = |graph: &Graph, node: &Node| cost::alone(graph, node, hardware);
        let reading: f64 = uses.iter().map(|(reader, _)| time(graph, reader)).sum();
        let before = steps.iter().map(|step| time(graph, step)).sum::<f64>() + reading;
        let after: f64 = trial.operations().map(|node| time(&trial, node)).sum();
        // The products with the base are the same either way.
        let common = if matrix.base.is_some() { reading } else { 0.0 };
        let spares = hardware.fetch(graph.ty(value).bytes()) > 0 && after < LOSS * before;
        if spares || GAIN * (after - common) < before - common {
            chosen.extend(uses.iter().map(|&(reader, side)| (reader.result(), (matrix, side))));
        }
    }
    chosen
}

/// If the node gives float matrices, with one axis from each operand alone, those two axes.
fn matrix_axes(graph: &Graph, node: &Node) -> Option<[usize; 2]> {
    let Op::Contract(labels) = &node.op else { return None };
    let Contraction { lhs, rhs, out } = &**labels;
    let only_axis_outside = |other: &Axes| {
        let mut axes = (0..out.len()).filter(|&axis| !other.contains(&out[axis]));
        axes.next().filter(|_| axes.next().is_none())
    };
    let axes = [only_axis_outside(rhs)?, only_axis_outside(lhs)?];
    graph.dtype(node.result()).is_float().then_some(axes)
}

impl<'g> Factored<'g> {
    /// What a product becomes on its way to its readers, and the nodes that make it.
    fn follow(
        graph: &Graph,
        product: &'g Node,
        axes: [usize; 2],
        readers: &[Readers<'g>],
    ) -> (Self, Vec<&'g Node>) {
        let (mut matrix, mut steps) =
            (Self { product, axes, scale: None, base: None }, vec![product]);
        let mut value = product.result();
        while let [Some(step)] = readers[value.index()][..] {
            let other = || step.args[usize::from(step.args[0] == value)];
            match (&step.op, matrix.scale, matrix.base) {
                (Op::Binary(Binary::Mul), None, None) if graph.as_fill(other()).is_some() => {
                    matrix.scale = graph.as_fill(other());
                }
                (Op::Binary(Binary::Add), _, None) => matrix.base = Some(other()),
                _ => break,
            }
            steps.push(step);
            value = step.result();
        }
        (matrix, steps)
    }

    /// If the node is a product that sums the rows or the columns of this matrix at `side`, and keeps
    /// the others as an axis of that operand alone, the axis that it sums.
    fn summed_axis(&self, node: &Node, side: usize) -> Option<usize> {
        let Op::Contract(labels) = &node.op else { return None };
        let (own, other) = ([&labels.lhs, &labels.rhs][side], [&labels.rhs, &labels.lhs][side]);
        let [rows, columns] = self.axes;
        let fits = |&(summed, kept): &(usize, usize)| {
            !labels.out.contains(&own[summed]) && !other.contains(&own[kept])
        };
        [(rows, columns), (columns, rows)].into_iter().find(fits).map(|(summed, _)| summed)
    }

    /// Appends the product `reader`, which has this matrix at `side`, one factor at a time. `copy`
    /// gives the new graph's value for one of the old.
    fn apply(
        &self,
        g: &mut Graph,
        reader: &Node,
        side: usize,
        copy: &mut dyn FnMut(&mut Graph, Value) -> Value,
    ) -> Value {
        let (Op::Contract(outer), Op::Contract(inner), Some(axis)) =
            (&reader.op, &self.product.op, self.summed_axis(reader, side))
        else {
            unreachable!("only products are chosen");
        };
        let (own, other) = ([&outer.lhs, &outer.rhs][side], [&outer.rhs, &outer.lhs][side]);
        // The factors' axes take the reader's labels, and new ones where they are summed.
        let rename = |label: &usize| {
            let axis = inner.out.iter().position(|kept| kept == label);
            axis.map_or(outer.fresh_label() + label, |axis| own[axis])
        };
        let mut factors = [(0, &inner.lhs), (1, &inner.rhs)].map(|(index, labels)| {
            (copy(g, self.product.args[index]), labels.iter().map(rename).collect::<Axes>())
        });
        factors.sort_by_key(|(_, labels)| !labels.contains(&own[axis]));
        let [(near, near_labels), (far, far_labels)] = factors;
        let x = copy(g, reader.args[1 - side]);
        let (mut thin, between) = sum_over(g, own[axis], [(x, other), (near, &near_labels)]);
        if let Some(scale) = self.scale {
            thin = g.binary_scalar(Binary::Mul, thin, scale);
        }
        let result = g.contract(thin, far, Contraction::new(&between, &far_labels, &outer.out));
        self.base.map_or(result, |base| {
            let base = copy(g, base);
            let dense = g.contract(x, base, Contraction::new(other, own, &outer.out));
            g.add(dense, result)
        })
    }
}

/// The product of two values, summed over one label, and its labels. It has one spelling, so that the
/// forward pass and the backward pass share it.
fn sum_over(g: &mut Graph, summed: usize, mut operands: [(Value, &Axes); 2]) -> (Value, Axes) {
    operands.sort_by_key(|&(value, _)| (Reverse(g.ty(value).count()), value.index()));
    let [(a, lhs), (b, rhs)] = operands;
    let all = [&lhs[..], rhs].concat();
    let others = rhs.iter().filter(|label| !lhs.contains(label));
    let out: Axes = lhs.iter().chain(others).copied().filter(|&label| label != summed).collect();
    let [lhs, rhs, numbered] = [lhs, rhs, &out].map(|labels| -> Axes {
        labels.iter().filter_map(|label| all.iter().position(|other| other == label)).collect()
    });
    (g.contract(a, b, Contraction { lhs, rhs, out: numbered }), out)
}

//! A function and its derivative products, as one program for the point and one for each product.

use std::ops::Range;

use reburn_graph::{Graph, Op, Type, Value};

use super::MAX_RANK;

/// Which part of a recording a program computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Whole,
    /// From the inputs to the function's results, and then all that the products need of the point.
    Point,
    /// From the inputs, and then the point's outputs, to the results of this product.
    Product(usize),
}

/// A product's place among a program's inputs and outputs.
#[derive(Clone, Debug)]
pub(crate) struct Product {
    pub direction: Range<usize>,
    pub results: Range<usize>,
}

/// One stage of a graph whose outputs are the function's results, and then those of one or more products.
pub(crate) fn stage(graph: &Graph, products: &[Product], stage: Stage) -> Graph {
    let first = products[0].results.start;
    let stored = [&graph.outputs()[..first], &residuals(graph, products)].concat();
    let storage = |&x: &Value| {
        let ty = graph.ty(x);
        if ty.rank() > MAX_RANK && !stored[..first].contains(&x) {
            Type::new(ty.dtype, [ty.count()])
        } else {
            ty.clone()
        }
    };
    let types: Vec<_> = stored.iter().map(storage).collect();

    let (mut g, mut given) = (Graph::new(), vec![None; graph.value_count()]);
    for &input in graph.inputs() {
        given[input.index()] = Some(g.input(graph.ty(input).clone()));
    }
    let mut outputs = &stored[..];
    if let Stage::Product(index) = stage {
        for (&x, input) in stored.iter().zip(g.inputs_of(&types)) {
            given[x.index()] = Some(g.reshape(input, graph.shape(x)));
        }
        outputs = &graph.outputs()[products[index].results.clone()];
    }
    let (part, reads) = graph.between(|x| given[x.index()].is_some(), outputs);
    let args: Vec<_> = reads.iter().filter_map(|x| given[x.index()]).collect();
    let mut outputs = g.inline(&part, &args);
    if stage == Stage::Point {
        outputs.iter_mut().zip(&types).for_each(|(x, ty)| *x = g.reshape(*x, &ty.shape));
    }
    reburn_graph::prune(&g.finish(outputs))
}

/// What the products read that no direction changes. A view is made again from what it shows.
fn residuals(graph: &Graph, products: &[Product]) -> Vec<Value> {
    let (mut varies, mut is_read) =
        (vec![false; graph.value_count()], vec![false; graph.value_count()]);
    for Product { direction, results } in products {
        graph.inputs()[direction.clone()].iter().for_each(|x| varies[x.index()] = true);
        graph.outputs()[results.clone()].iter().for_each(|x| is_read[x.index()] = true);
    }
    for node in graph.operations() {
        let any = node.args.iter().any(|x| varies[x.index()]);
        node.results().for_each(|y| varies[y.index()] = any);
    }
    let mut stored = Vec::new();
    for node in graph.operations().rev() {
        use Op::{Broadcast, Flip, Permute, Reshape, Slice, Unfold};
        let read: Vec<_> = node.results().filter(|y| is_read[y.index()]).collect();
        let is_view =
            matches!(node.op, Reshape | Permute(_) | Broadcast | Flip(_) | Slice(_) | Unfold(_));
        if read.iter().any(|y| is_view || node.args.is_empty() || varies[y.index()]) {
            node.args.iter().for_each(|x| is_read[x.index()] = true);
        } else {
            stored.extend(read);
        }
    }
    stored
}

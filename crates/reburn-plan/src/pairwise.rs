//! Never stores a matrix of all pairs, such as attention's scores or the distances between points.
//!
//! Such a matrix is far larger than the two lists that it comes from, and than the sums that are
//! taken of it. Each stretch of the graph that reads it becomes a checkpoint, which builds it anew
//! from the lists. Inside, the two lists are separate inputs with separate axes, so tiles can cut
//! along one of them. Derivatives of any order are served alike, as nothing here knows of them.

use std::sync::Arc;

use reburn_graph::{Control, Graph, Node, Op, Value, prune};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Hardware, cost};

/// A matrix of pairs has at least this many times the elements of its sources, and of each sum.
const SWELLING: usize = 4;
/// One such matrix has at least this many times the bytes of a core's cache. A stack of smaller ones
/// is better cut along the stack.
const LEAST: usize = 3;
/// It counts as at most this many times as long as it is wide. A narrow one is a list of features.
const ELONGATION: usize = 16;
/// A stretch ends where other work takes this many cycles for each element of the matrix.
const INTERRUPTION: f64 = 0.5;
/// What is built again takes at most this share of the time that the matrices took before.
const SURCHARGE: f64 = 0.6;

/// The same function with such checkpoints, in its bodies too, if it has a matrix of pairs.
pub fn enclose(old: &Graph, hardware: &Hardware) -> Option<Graph> {
    let least = LEAST.saturating_mul(hardware.cache_bytes);
    let mut any = false;
    old.walk(&mut |graph, node| any = any || is_seed(graph, node, least));
    any.then(|| prune(&rewrite(old, least)))
}

/// Whether the node makes a matrix of pairs from smaller values.
fn is_seed(graph: &Graph, node: &Node, least: usize) -> bool {
    let ([a, b], Some(result)) = (&node.args[..], node.results().next()) else { return false };
    let ty = graph.ty(result);
    if ty.bytes() < least {
        return false;
    }
    // For each axis of the result, whether each operand varies along it.
    let varies = |axis: usize| match &node.op {
        Op::Contract(labels) => {
            [&labels.lhs, &labels.rhs].map(|own| own.contains(&labels.out[axis]))
        }
        op if op.is_elementwise() => {
            [a, b].map(|&arg| source(graph, arg).is_some_and(|x| graph.shape(x)[axis] > 1))
        }
        _ => [true; 2],
    };
    let side = |own| {
        (0..ty.rank()).filter(|&axis| varies(axis) == own).map(|axis| ty.shape[axis]).product()
    };
    let (rows, columns): (usize, usize) = (side([true, false]), side([false, true]));
    let sources = stored(graph, *a).saturating_add(stored(graph, *b));
    let (long, short) = (rows.max(columns), rows.min(columns));
    let long = long.min(short.saturating_mul(ELONGATION));
    long * short * ty.dtype.size() >= least && sources <= ty.count() / SWELLING
}

/// The value that a broadcast repeats, or the value itself. A constant has none.
fn source(graph: &Graph, value: Value) -> Option<Value> {
    let node = graph.producer(value);
    match node.op {
        Op::Fill(_) => None,
        Op::Broadcast => Some(node.args[0]),
        _ => Some(value),
    }
}

fn stored(graph: &Graph, value: Value) -> usize {
    source(graph, value).map_or(0, |value| graph.ty(value).count())
}

/// Whether a value is an input or a view of one, such as a mask, which is in memory anyway.
fn is_given(graph: &Graph, mut value: Value) -> bool {
    loop {
        match graph.producer(value) {
            node if cost::is_view(node) && !node.args.is_empty() => value = node.args[0],
            node => return matches!(node.op, Op::Input | Op::Constant(_)),
        }
    }
}

/// For each value, whether it is a matrix of pairs that only small results are taken from.
fn find(graph: &Graph, least: usize) -> Vec<bool> {
    let (mut pairs, mut whole) = (vec![false; graph.value_count()], graph.outputs().to_vec());
    let mut readers = FxHashMap::<Value, Vec<Value>>::default();
    for node in graph.operations() {
        let matrices = node.args.iter().filter(|arg| pairs[arg.index()]);
        let is_pairs = match matrices.map(|&arg| graph.ty(arg).count() / SWELLING).max() {
            None => is_seed(graph, node, least),
            Some(small) => {
                let is_light = |&x: &Value| {
                    pairs[x.index()] || stored(graph, x) <= small || is_given(graph, x)
                };
                let is_sum = node.results().all(|value| graph.ty(value).count() <= small);
                let keeps = node.op.is_elementwise() || cost::is_view(node);
                if matches!(node.op, Op::Control(_))
                    || !(is_sum || keeps)
                    || !node.args.iter().all(is_light)
                {
                    whole.extend(&node.args);
                    continue;
                }
                !is_sum
            }
        };
        if is_pairs {
            pairs[node.result().index()] = true;
            node.args.iter().for_each(|&arg| readers.entry(arg).or_default().push(node.result()));
        }
    }
    // What is needed whole is stored. Then so is all that is linked to it, which would save little.
    while let Some(value) = whole.pop() {
        if std::mem::take(&mut pairs[value.index()]) {
            whole.extend(
                graph.producer(value).args.iter().chain(readers.get(&value).into_iter().flatten()),
            );
        }
    }
    pairs
}

/// The operations that are no matrices of pairs, in stretches. Those that are marked read one.
///
/// A list that comes from a stretch needs all its rows, so a matrix of it, or a product with it,
/// starts another.
fn stretches<'g>(graph: &'g Graph, pairs: &[bool]) -> Vec<(bool, Vec<&'g Node>)> {
    let (mut stretches, mut others) = (Vec::<(bool, Vec<_>)>::new(), Vec::<&Node>::new());
    // How many stretches had begun when a value was computed, or the lists of a matrix were.
    let (mut since, mut needed) = (vec![0; pairs.len()], vec![false; pairs.len()]);
    for node in graph.operations() {
        let matrices = || node.args.iter().filter(|arg| pairs[arg.index()]);
        let of_matrices = matrices().map(|arg| since[arg.index()]).max();
        let of_all = node.args.iter().map(|arg| since[arg.index()]).max().unwrap_or(0);
        if node.results().any(|value| pairs[value.index()]) {
            since[node.result().index()] = of_matrices.unwrap_or(of_all);
            continue;
        }
        let Some(&matrix) = matrices().next() else {
            node.results().for_each(|value| since[value.index()] = of_all);
            others.push(node);
            continue;
        };
        let pause: f64 = others.iter().map(|other| cost::cycles(graph, other) as f64).sum();
        let goes_on = pause < INTERRUPTION * graph.ty(matrix).count() as f64
            && of_all < stretches.len()
            && !others.iter().any(|other| matches!(other.op, Op::Control(_)));
        mark_ancestors(graph, node, &mut needed);
        let count = stretches.len();
        match &mut stretches[..] {
            [.., (_, before), (_, stretch)] if goes_on => {
                // Work that mixes rows with columns would stop the tiles, so little comes inside.
                for other in
                    others.extract_if(.., |other| other.results().any(|x| needed[x.index()]))
                {
                    let is_inside = other.results().any(|value| since[value.index()] == count);
                    if is_inside { &mut *stretch } else { &mut *before }.push(other);
                }
                stretch.push(node);
            }
            _ => stretches.extend([(false, std::mem::take(&mut others)), (true, vec![node])]),
        }
        node.results().for_each(|value| since[value.index()] = stretches.len());
    }
    stretches.push((false, others));
    stretches
}

/// Marks the values that a node depends on, without visiting any twice.
fn mark_ancestors(graph: &Graph, node: &Node, marks: &mut [bool]) {
    let mut open = node.args.to_vec();
    while let Some(value) = open.pop() {
        if !std::mem::replace(&mut marks[value.index()], true) {
            open.extend(&graph.producer(value).args);
        }
    }
}

fn rewrite(old: &Graph, least: usize) -> Graph {
    let pairs = find(old, least);
    let enclosed = copy(old, &pairs, least);
    if !pairs.contains(&true) {
        return enclosed;
    }
    let time = |graph: &Graph, is_counted: &dyn Fn(&Node) -> bool| -> f64 {
        graph
            .operations()
            .filter(|node| is_counted(node))
            .map(|node| cost::cycles(graph, node) as f64)
            .sum()
    };
    let has_pairs = |node: &Node| {
        node.args.iter().copied().chain(node.results()).any(|value| pairs[value.index()])
    };
    let kept = copy(old, &vec![false; pairs.len()], least);
    let extra = time(&enclosed, &|_| true) - time(&kept, &|_| true);
    if extra <= SURCHARGE * time(old, &has_pairs) { enclosed } else { kept }
}

/// The graph with a checkpoint for each stretch that reads these matrices.
fn copy(old: &Graph, pairs: &[bool], least: usize) -> Graph {
    let (mut new, mut copies) = (Graph::new(), FxHashMap::default());
    copies.extend(old.inputs().iter().map(|&input| (input, new.input(old.ty(input).clone()))));
    let mut append = |op: Op, operands: &[Value], results: &[Value]| {
        let args: Vec<_> = operands.iter().map(|arg| copies[arg]).collect();
        let node = new.push_node(op, &args, old.types(results));
        copies.extend(results.iter().copied().zip(node.results()));
    };
    for (reads_pairs, nodes) in stretches(old, pairs) {
        if reads_pairs {
            let (body, operands, results) = body(old, pairs, &nodes);
            append(Op::Control(Control::Checkpoint(Arc::new(body))), &operands, &results);
            continue;
        }
        for node in nodes {
            let op = match &node.op {
                Op::Control(control) => {
                    Op::Control(control.map_bodies(|body| rewrite(body, least)))
                }
                op => op.clone(),
            };
            append(op, &node.args, &Vec::from_iter(node.results()));
        }
    }
    new.finish(old.outputs().iter().map(|output| copies[output]))
}

/// The graph of a stretch and of the matrices that it reads, with its operands and its results.
/// Each use of an operand is an input of its own, so that a list which is paired with itself has
/// two axes.
fn body(old: &Graph, pairs: &[bool], stretch: &[&Node]) -> (Graph, Vec<Value>, Vec<Value>) {
    let results: Vec<_> = stretch.iter().flat_map(|node| node.results()).collect();
    let mut nodes = stretch.to_vec();
    let (mut inside, mut next) = (FxHashSet::from_iter(results.iter().copied()), 0);
    while let Some(&node) = nodes.get(next) {
        for &arg in &node.args {
            let producer = old.producer(arg);
            // A broadcast stays one only if it is seen to be.
            let joins = pairs[arg.index()] || matches!(producer.op, Op::Broadcast | Op::Fill(_));
            nodes.extend((joins && inside.insert(arg)).then_some(producer));
        }
        next += 1;
    }
    nodes.sort_by_key(|&node| std::ptr::from_ref(node));
    let args = nodes.iter().flat_map(|node| &node.args);
    let operands: Vec<_> = args.copied().filter(|arg| !inside.contains(arg)).collect();
    let (mut body, mut copies) = (Graph::new(), FxHashMap::default());
    let mut inputs = body.inputs_of(&old.types(&operands)).into_iter();
    for node in nodes {
        let copy = |arg| copies.get(arg).copied().or_else(|| inputs.next());
        let args: Vec<_> = node.args.iter().filter_map(copy).collect();
        copies.extend(node.results().zip(body.copy_node(old, node, &args).results()));
    }
    (body.finish(results.iter().map(|result| copies[result])), operands, results)
}

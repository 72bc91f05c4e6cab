//! Reverse mode in two programs, for a caller that learns the cotangents later.
//!
//! The *forward* program gives the results, and after them the *residuals*. A *pullback* reads
//! those, recomputes what else it needs of the forward pass, and gives the inputs' cotangents.

use rustc_hash::FxHashMap;

use super::Result;
use super::activity::activity;
use super::chosen::Cotangent;
use super::reverse::ForwardPass;
use super::tame::Estimates;
use crate::numeric::needs_whole_program;
use crate::{Graph, Op, Type, Value, prune};

/// A function whose derivative can be taken after it has run, for any choice of its results.
#[derive(Debug)]
pub struct Split {
    function: Graph,
    wanted: Vec<bool>,
    /// What [`Graph::vjp`] appends before it looks at a cotangent. The inputs are the function's,
    /// then a cotangent for each result. The outputs are the results, then the residuals.
    common: Graph,
    /// The values of `common` that a pullback is given, and their places among its outputs.
    kept: FxHashMap<Value, usize>,
    max_rank: usize,
}

/// Results whose derivatives share some work, and the inputs that they vary with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// Their positions, in order.
    pub results: Vec<usize>,
    /// Their positions, in order.
    pub inputs: Vec<usize>,
}

/// Where an input of a pullback comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The forward program's input at this position.
    Input(usize),
    /// Its output at this position.
    Output(usize),
    /// The cotangent of the result at this position.
    Cotangent(usize),
}

/// The backward pass for the cotangents of some results.
#[derive(Clone, Debug)]
pub struct Pullback {
    /// From `sources` to the cotangents of `inputs`.
    pub graph: Graph,
    /// One for each input of the graph.
    pub sources: Vec<Source>,
    /// The function's inputs whose cotangents are not known to be zero, in order.
    pub inputs: Vec<usize>,
}

/// A backward pass alone, and the values of [`Split::common`] that are its inputs.
struct Tail {
    graph: Graph,
    reads: Vec<Value>,
    inputs: Vec<usize>,
}

impl Split {
    /// Prepares the derivative of a [tidy](crate::tidy) graph with respect to the inputs that `wanted`
    /// marks. Also gives each group of results, with the pullback of them all. A result that is an input
    /// is in no group.
    ///
    /// `keep` is given the forward pass and those of its values that the backward pass reads, and
    /// chooses the values to store. A residual of more than `max_rank` axes is flattened.
    pub fn new(
        function: &Graph,
        wanted: &[bool],
        max_rank: usize,
        keep: impl FnOnce(&Graph, &[Value]) -> Vec<Value>,
    ) -> Result<(Self, Vec<(Group, Pullback)>)> {
        let (function, wanted) = (function.clone(), wanted.to_vec());
        let groups = groups(&function, &wanted);
        let choices = groups.iter().map(|group| &group.results[..]);
        let (common, tails) = derive(&function, &wanted, choices)?;
        let mut split = Self { function, wanted, common, kept: FxHashMap::default(), max_rank };
        let reads: Vec<_> = tails.iter().flat_map(|tail| tail.reads.iter().copied()).collect();
        let mut outputs = split.common.outputs().to_vec();
        let results: FxHashMap<_, _> = outputs.iter().copied().zip(0..).collect();
        let whole = tails.iter().any(|tail| needs_whole_program(&split.function, &tail.graph));
        for value in if whole { Vec::new() } else { keep(&split.common, &reads) } {
            let place = results.get(&value).copied().unwrap_or_else(|| {
                outputs.push(value);
                outputs.len() - 1
            });
            split.kept.insert(value, place);
        }
        split.common = split.common.finish(outputs);
        let pullbacks: Vec<_> = tails.into_iter().map(|tail| split.complete(tail)).collect();
        Ok((split, groups.into_iter().zip(pullbacks).collect()))
    }

    /// From the function's inputs to its results, then the residuals.
    pub fn forward(&self) -> Graph {
        let (function, mut g) = (&self.function, Graph::new());
        let mut args = g.inputs_of(&function.types(function.inputs()));
        args.extend(function.outputs().iter().map(|&y| g.fill(0.0, function.ty(y).clone())));
        let outputs = g.inline(&self.common, &args).into_iter().enumerate();
        let outputs: Vec<_> = outputs.map(|(i, y)| g.reshape(y, &self.stored(i).shape)).collect();
        g.finish(outputs)
    }

    /// The pullback of some of a group's results. The others have no cotangent, not even zeros,
    /// so their slopes need not be finite.
    pub fn pullback(&self, results: &[usize]) -> Result<Pullback> {
        let (common, mut tails) = derive(&self.function, &self.wanted, [results])?;
        debug_assert!(common.nodes() == self.common.nodes(), "the forward passes differ");
        Ok(self.complete(tails.remove(0)))
    }

    /// For each result, the position of the wanted input that it is, if it is one.
    pub fn unchanged(&self) -> Vec<Option<usize>> {
        let input = |y| self.function.inputs().binary_search(y).ok().filter(|&i| self.wanted[i]);
        self.function.outputs().iter().map(input).collect()
    }

    /// The outputs of the forward program that a pullback may read, in no order.
    pub fn kept(&self) -> impl Iterator<Item = usize> {
        self.kept.values().copied()
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.function.bytes() + self.common.bytes()
    }

    /// The type of an output of the forward program.
    fn stored(&self, place: usize) -> Type {
        let ty = self.common.ty(self.common.outputs()[place]);
        let is_flat = place >= self.function.outputs().len() && ty.rank() > self.max_rank;
        if is_flat { Type::new(ty.dtype, [ty.count()]) } else { ty.clone() }
    }

    /// Puts before a tail the work that gives its inputs from what was kept.
    fn complete(&self, Tail { graph: tail, reads, inputs }: Tail) -> Pullback {
        let (head, given) = self.common.between(|x| self.kept.contains_key(&x), &reads);
        let (mut g, count) = (Graph::new(), self.wanted.len());
        let receive = |&value: &Value| {
            let (source, ty) = match (value.index(), self.kept.get(&value)) {
                (_, Some(&place)) => (Source::Output(place), self.stored(place)),
                (i, None) if i < count => (Source::Input(i), self.common.ty(value).clone()),
                (i, None) => (Source::Cotangent(i - count), self.common.ty(value).clone()),
            };
            let input = g.input(ty);
            (source, g.reshape(input, self.common.shape(value)))
        };
        let (sources, args): (Vec<_>, Vec<_>) = given.iter().map(receive).unzip();
        let reads = g.inline(&head, &args);
        let terms = g.inline(&tail, &reads);
        Pullback { graph: g.finish(terms), sources, inputs }
    }
}

/// [`Split::common`] of a tidy function, and the backward pass for each choice of its results.
fn derive<'a>(
    function: &Graph,
    wanted: &[bool],
    choices: impl IntoIterator<Item = &'a [usize]>,
) -> Result<(Graph, Vec<Tail>)> {
    let mut g = Graph::new();
    let args = g.inputs_of(&function.types(function.inputs()));
    let cotangents = g.inputs_of(&function.types(function.outputs()));
    let mut estimates = Estimates::new(&g);
    let forward = ForwardPass::new(&mut g, function, &args, wanted);
    let common = g.clone().finish(forward.outputs());
    let tail = |results: &[usize]| {
        let seed = |&i: &usize| (function.outputs()[i], Cotangent::whole(cotangents[i]));
        let sums = forward.pull_back(&mut g, &mut estimates, results.iter().map(seed))?;
        let (inputs, terms): (Vec<_>, Vec<_>) =
            sums.into_iter().map(|(input, sum)| (input.index(), sum.settled(&mut g))).unzip();
        let (graph, given) = g.between(|x| x.index() < common.value_count(), &terms);
        // Only pruning sees which operands a loop or a branch reads.
        let graph = prune(&graph);
        let (graph, used) = graph.between(|_| false, graph.outputs());
        Ok(Tail { graph, reads: used.iter().map(|input| given[input.index()]).collect(), inputs })
    };
    let tails = choices.into_iter().map(tail).collect::<Result<_>>()?;
    Ok((common, tails))
}

/// The groups of a tidy graph's results, in the order of their first ones.
fn groups(graph: &Graph, wanted: &[bool]) -> Vec<Group> {
    fn root(parents: &mut [usize], mut result: usize) -> usize {
        while parents[result] != result {
            parents[result] = parents[parents[result]];
            result = parents[result];
        }
        result
    }
    let (active, count) = (activity(graph, wanted), graph.outputs().len());
    let is_input = |value| matches!(graph.producer(value).op, Op::Input);
    // For each value that a derivative passes through, a result that it comes from.
    let mut reached = vec![None; graph.value_count()];
    let (mut parents, mut ends) = ((0..count).collect::<Vec<_>>(), Vec::new());
    let mut join = |first: usize, other: usize| {
        let (first, other) = (root(&mut parents, first), root(&mut parents, other));
        parents[first.max(other)] = first.min(other);
    };
    let varies = |&i: &usize| active.get(graph.outputs()[i]) && !is_input(graph.outputs()[i]);
    for result in (0..count).filter(varies) {
        join(*reached[graph.outputs()[result].index()].get_or_insert(result), result);
    }
    for node in graph.operations().rev() {
        let mut results = node.results().filter_map(|value| reached[value.index()]);
        let Some(result) = results.next() else { continue };
        results.for_each(|other| join(result, other));
        for &arg in node.args.iter().filter(|&&arg| active.get(arg)) {
            match is_input(arg) {
                true => ends.push((arg.index(), result)),
                false => join(*reached[arg.index()].get_or_insert(result), result),
            }
        }
    }

    let mut groups = vec![Group::default(); count];
    (0..count).filter(varies).for_each(|i| groups[root(&mut parents, i)].results.push(i));
    ends.sort_unstable();
    ends.into_iter().for_each(|(input, i)| groups[root(&mut parents, i)].inputs.push(input));
    groups.retain(|group| !group.results.is_empty());
    groups.iter_mut().for_each(|group| group.inputs.dedup());
    groups
}

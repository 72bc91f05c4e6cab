//! What a region computes, moves and holds, over all its rows.

use reburn_graph::{Binary, Graph, Node, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{Class, Classed};
use super::roles::Role;
use super::search::{Member, imports};
use crate::cost::{self, is_view};
use crate::schedule::Lifetimes;

/// The most terms of a sum under a fold that are followed, which keeps planning linear.
const MOST_TERMS: usize = 32;

/// Each figure counts a loop's body once for each trip, unless it says otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub operations: f64,
    /// The cycles of arithmetic.
    pub work: f64,
    /// The part of that in operations that would get threads by themselves.
    pub large: f64,
    /// The bytes of the values that have rows.
    pub rows: f64,
    /// The same, with a loop's body counted once.
    pub distinct: f64,
    /// The most of those that are needed at once.
    pub held: f64,
    /// Those that are used outside.
    pub leaving: f64,
    /// The bytes of the rows that were computed before the region. All must be in memory at its start.
    pub entering: f64,
    /// The bytes of the values that are summed over the rows.
    pub sums: f64,
    /// The bytes of the operands without rows.
    pub weights: f64,
    /// The same, once for each reader. Every tile reads this much.
    pub reread: f64,
}

impl Load {
    pub fn of<'a>(at: Classed<'a>, members: &[Member<'a>], class: Class, grain: usize) -> Self {
        let nodes: Vec<_> = members.iter().map(|member| member.node).collect();
        let mut load = Self::default();
        load.held = load.add(at, &nodes, class, grain, 1.0);
        let exported = members.iter().flat_map(|member| &member.exported);
        let by_rows = exported.filter(|(_, role)| matches!(role, Role::Rows(_)));
        load.leaving = by_rows.map(|&(value, _)| at.graph.ty(value).bytes() as f64).sum();
        let is_computed = |arg: Value| {
            let producer = at.graph.producer(arg);
            producer.op != Op::Input && !is_view(producer)
        };
        let computed =
            imports(members).into_iter().filter(|&arg| at.has(arg, class) && is_computed(arg));
        load.entering = computed.map(|arg| at.graph.ty(arg).bytes() as f64).sum();
        load
    }

    /// The same region with so many times the rows.
    pub fn scaled(mut self, by: f64) -> Self {
        let Self { work, large, rows, distinct, held, leaving, entering, .. } = &mut self;
        [work, large, rows, distinct, held, leaving, entering].into_iter().for_each(|x| *x *= by);
        self
    }

    /// Counts nodes that run so many times, and gives the most bytes of rows that they hold at once.
    fn add<'a>(
        &mut self,
        at: Classed<'a>,
        nodes: &[&'a Node],
        class: Class,
        grain: usize,
        times: f64,
    ) -> f64 {
        let graph = at.graph;
        let folded = folded_products(graph, nodes);
        let bytes = |value: Value| {
            let holder = folded.get(&value).copied().unwrap_or(value);
            graph.ty(holder).bytes() as f64
        };
        // A view keeps the value behind it.
        let mut behind = FxHashMap::<Value, Value>::default();
        for node in nodes.iter().filter(|node| is_view(node) && !node.args.is_empty()) {
            behind
                .insert(node.result(), behind.get(&node.args[0]).copied().unwrap_or(node.args[0]));
        }
        let stored = |value: &Value| behind.get(value).unwrap_or(value).index();
        let uses = |node: &&Node, visit: &mut dyn FnMut(usize)| {
            node.args.iter().map(stored).for_each(visit)
        };
        let lifetimes = Lifetimes::of(nodes, [], |_, _| true, uses);

        let (mut live, mut seen) = (FxHashMap::default(), FxHashSet::default());
        let (mut now, mut most) = (0.0, 0.0_f64);
        for (step, &node) in nodes.iter().enumerate() {
            let mut inside = 0.0_f64;
            if let Some(bodies) = at.bodies(node) {
                for body in bodies {
                    let (nodes, trips) =
                        (Vec::from_iter(body.graph.operations()), cost::trips(node));
                    inside = inside.max(self.add(body, &nodes, class, grain, times * trips as f64));
                }
            } else if !is_view(node) {
                let (with, without): (Vec<_>, Vec<_>) =
                    node.args.iter().partition(|&&arg| at.has(arg, class));
                for arg in without.into_iter().filter(|_| !with.is_empty()) {
                    let bytes = cost::stored_bytes(graph, arg) as f64;
                    self.reread += times * bytes;
                    self.weights += if seen.insert(arg) { bytes } else { 0.0 };
                }
                let cycles = cost::cycles(graph, node);
                self.operations += times;
                self.work += times * cycles as f64;
                self.large += if cycles / 2 >= grain { times * cycles as f64 } else { 0.0 };
                let sums = node.results().filter(|&value| !at.has(value, class));
                self.sums += times * sums.map(bytes).sum::<f64>();
            }
            for value in node.results().filter(|&value| !is_view(node) && at.has(value, class)) {
                self.rows += times * bytes(value);
                self.distinct += bytes(value);
                if lifetimes.is_used(value.index()) {
                    live.insert(value.index(), bytes(value));
                    now += bytes(value);
                }
            }
            most = most.max(now + inside);
            let ending = node.args.iter().map(stored).filter(|&arg| lifetimes.ends_at(arg, step));
            now -= ending.filter_map(|arg| live.remove(&arg)).sum::<f64>();
        }
        most
    }
}

/// The products and sums of products that a fold takes, each with that fold's result. They add
/// straight into it, so their windows are never written.
fn folded_products(graph: &Graph, nodes: &[&Node]) -> FxHashMap<Value, Value> {
    let mut folded = FxHashMap::default();
    for fold in nodes.iter().filter(|node| matches!(node.op, Op::Fold(_))) {
        let (mut terms, mut next) = (vec![fold.args[0]], 0);
        while let Some(node) = terms.get(next).map(|&term| graph.producer(term)) {
            match node.op {
                Op::Binary(Binary::Add) if terms.len() < MOST_TERMS => terms.extend(&node.args),
                Op::Contract(_) => {}
                _ => terms.clear(),
            }
            next += 1;
        }
        folded.extend(terms.into_iter().map(|term| (term, fold.result())));
    }
    folded
}

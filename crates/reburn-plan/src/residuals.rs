//! Which values of a forward pass to store for a backward pass that runs later.
//!
//! Each value that the backward pass reads is either stored, at the price of its bytes, or
//! recomputed, at the price of its arithmetic and of having its operands. The cheapest choice is a
//! minimum cut: demand flows from the reads towards the inputs, and drains at each operation.

use std::collections::VecDeque;

use reburn_graph::{Graph, Node, Op, Value};

use crate::cost;

/// The cycles that a stored byte is taken to cost. It goes to fresh pages and comes back from
/// beyond the cache, and meanwhile it takes memory.
const PER_BYTE: usize = 1;
/// The cycles to allocate an array, and to free it.
const ALLOCATION: usize = 200;
/// Each round follows demand at least one operation further back. So many reach past any chain
/// that is worth recomputing, and keep the time linear.
const ROUNDS: usize = 64;
/// More than any cut costs.
const UNLIMITED: u64 = u64::MAX / 2;

/// Whether an engine runs a chain of cheap operations in one pass over memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fusion {
    /// It does, so recomputing costs only arithmetic.
    Fused,
    /// Each operation is a call that writes its result.
    Separate,
}

/// The values to store, in order, so that `reads` follow from them and the inputs. The graph's
/// results are there anyway. Loops, branches and callbacks are never run again.
pub fn residuals(graph: &Graph, reads: &[Value], fusion: Fusion) -> Vec<Value> {
    let count = graph.value_count();
    // A value is its index, and an operation comes after all values, by its first result.
    let vertex = |node: &Node| count + node.results().next().map_or(0, Value::index);
    let (start, end) = (2 * count, 2 * count + 1);
    let mut network = Network::new(2 * count + 2);
    let (mut is_read, mut is_result) = (vec![false; count], vec![false; count]);
    graph.outputs().iter().for_each(|value| is_result[value.index()] = true);
    for value in reads {
        if !std::mem::replace(&mut is_read[value.index()], true) {
            network.connect(start, value.index(), UNLIMITED);
        }
    }
    let mut is_behind = is_read.clone();
    for node in graph.operations().rev() {
        if !node.results().any(|value| is_behind[value.index()]) {
            continue;
        }
        for value in node.results() {
            let is_there = is_result[value.index()] && node.op != Op::Broadcast;
            let bytes = graph.ty(value).bytes().saturating_mul(PER_BYTE);
            let price = if is_there { 0 } else { bytes.saturating_add(ALLOCATION) };
            // Among equals, a view is worse: it has to be copied.
            let price = capacity(price) + u64::from(cost::is_view(node));
            network.connect(value.index(), vertex(node), price);
        }
        network.connect(vertex(node), end, recomputing(graph, node, fusion));
        for arg in node.args.iter().filter(|_| !matches!(node.op, Op::Control(_))) {
            is_behind[arg.index()] = true;
            network.connect(vertex(node), arg.index(), UNLIMITED);
        }
    }

    let levels = network.saturate(start, end);
    let mut stored = Vec::new();
    for node in graph.operations().rev() {
        let mut read = node.results().filter(|value| is_read[value.index()]).peekable();
        if levels[vertex(node)].is_none() || matches!(node.op, Op::Control(_)) {
            stored.extend(read);
        } else if read.peek().is_some() {
            node.args.iter().for_each(|arg| is_read[arg.index()] = true);
        }
    }
    stored.sort_unstable();
    stored
}

fn recomputing(graph: &Graph, node: &Node, fusion: Fusion) -> u64 {
    let written = node.results().map(|value| graph.ty(value).bytes()).max().unwrap_or(0);
    let arithmetic = || cost::cycles(graph, node).saturating_add(cost::DISPATCH);
    match (&node.op, fusion) {
        (Op::Control(_), _) => UNLIMITED,
        // A name costs nothing, but an engine can only take its kernel if the name is what is stored.
        (Op::Composite(_), _) => 1,
        _ if cost::is_view(node) => 0,
        (_, Fusion::Fused) => capacity(arithmetic()),
        // The call allocates and writes what it would have stored, and reads about as much.
        (_, Fusion::Separate) => {
            capacity(arithmetic()) + 2 * capacity(written.saturating_add(ALLOCATION))
        }
    }
}

/// Cycles, bounded so that sums of them stay below [`UNLIMITED`].
fn capacity(cycles: usize) -> u64 {
    (cycles as u64).min(1 << 40)
}

/// A flow network. Edges come in pairs, so the opposite of `e` is `e ^ 1`.
struct Network {
    /// Each vertex's last edge.
    last: Vec<Option<u32>>,
    edges: Vec<Edge>,
}

struct Edge {
    to: usize,
    room: u64,
    /// The edge before it from the same vertex.
    next: Option<u32>,
}

impl Network {
    fn new(vertices: usize) -> Self {
        Self { last: vec![None; vertices], edges: Vec::new() }
    }

    fn connect(&mut self, from: usize, to: usize, capacity: u64) {
        for (from, to, room) in [(from, to, capacity), (to, from, 0)] {
            let next = self.last[from].replace(self.edges.len() as u32);
            self.edges.push(Edge { to, room, next });
        }
    }

    /// Sends all that fits, by Dinic's algorithm. Returns the [`levels`](Self::levels) after that.
    fn saturate(&mut self, start: usize, end: usize) -> Vec<Option<u32>> {
        let mut levels = self.levels(start, end);
        for _ in 0..ROUNDS {
            if levels[end].is_none() {
                break;
            }
            self.block(start, end, &levels);
            levels = self.levels(start, end);
        }
        levels
    }

    /// Each vertex's distance from the start, along edges with room that don't leave the end.
    fn levels(&self, start: usize, end: usize) -> Vec<Option<u32>> {
        let (mut levels, mut queue) = (vec![None; self.last.len()], VecDeque::from([(start, 0)]));
        levels[start] = Some(0);
        while let Some((vertex, level)) = queue.pop_front() {
            let mut next = self.last[vertex].filter(|_| vertex != end);
            while let Some(edge) = next.map(|edge| &self.edges[edge as usize]) {
                if edge.room > 0 && levels[edge.to].is_none() {
                    levels[edge.to] = Some(level + 1);
                    queue.push_back((edge.to, level + 1));
                }
                next = edge.next;
            }
        }
        levels
    }

    /// Fills an edge on every path that climbs the levels one by one, and ends from any of them.
    fn block(&mut self, start: usize, end: usize, levels: &[Option<u32>]) {
        let (mut untried, mut path) = (self.last.clone(), Vec::<usize>::new());
        loop {
            let vertex = path.last().map_or(start, |&edge| self.edges[edge].to);
            if vertex == end {
                let flow = path.iter().map(|&edge| self.edges[edge].room).min().unwrap_or(0);
                for &edge in &path {
                    self.edges[edge].room -= flow;
                    self.edges[edge ^ 1].room += flow;
                }
                path.truncate(path.iter().take_while(|&&edge| self.edges[edge].room > 0).count());
                continue;
            }
            let Some(index) = untried[vertex] else {
                let Some(edge) = path.pop() else { return };
                untried[self.edges[edge ^ 1].to] = self.edges[edge].next;
                continue;
            };
            let edge = &self.edges[index as usize];
            let climbs = edge.to == end || levels[edge.to] == levels[vertex].map(|level| level + 1);
            if edge.room > 0 && climbs {
                path.push(index as usize);
            } else {
                untried[vertex] = edge.next;
            }
        }
    }
}

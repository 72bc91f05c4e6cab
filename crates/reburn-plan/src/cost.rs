//! Estimates of time, in cycles: arithmetic, and the bytes that have to come from beyond a core's
//! own cache. They need only rank the planner's choices.

use reburn_graph::{Control, Graph, Node, Numeric, Op, Value};

use crate::Hardware;
use crate::ir::{Block, Buffer, Buffers, Func, Home, Instr, Map, Other};
use crate::winograd::POINTS;

/// The cycles that it takes to start one operation on one tile.
pub const DISPATCH: usize = 60;

/// Up to this many times a core's cache still fits in the one that all cores share.
pub const SHARED_CACHE: f64 = 32.0;

/// The multiply-adds of a matrix kernel in one cycle: two vectors of eight, less the edges.
const TERMS_PER_CYCLE: usize = 14;
/// The elements that a cheap operation gets through in one cycle: two loads and a store bound it.
const ELEMENTS_PER_CYCLE: usize = 4;
/// The cycles for each element that is found through an index of its own.
const INDEXING: usize = 2;
/// What one core reads or writes beyond its cache in one cycle, which is about 10 GB/s.
const BYTES_PER_CYCLE: usize = 4;

/// Whether the node becomes strides, and so costs nothing.
pub fn is_view(node: &Node) -> bool {
    use Op::{Broadcast, Constant, Fill, Flip, Permute, Reshape, Slice, StopGradient, Unfold};
    matches!(node.op, Reshape | Permute(_) | Broadcast | Flip(_) | Slice(_) | Unfold(_))
        || matches!(node.op, Fill(_) | Constant(_) | StopGradient)
}

/// The cycles that a node takes while all that it touches is in cache.
pub fn cycles(graph: &Graph, node: &Node) -> usize {
    if is_view(node) {
        return 0;
    } else if let Op::Control(control) = &node.op {
        let each = control.bodies().into_iter().map(|body| {
            body.operations().map(|node| cycles(body, node)).fold(0, usize::saturating_add)
        });
        return each.max().unwrap_or(0).saturating_mul(trips(node));
    }
    let results = node.results().map(|value| graph.ty(value).count()).max().unwrap_or(0);
    let read = node.args.first().map_or(0, |&arg| graph.ty(arg).count());
    match &node.op {
        Op::Contract(labels) => {
            labels.summed(graph.shape(node.args[0])).fold(results, usize::saturating_mul)
                / TERMS_PER_CYCLE
        }
        Op::Numeric(Numeric::Kernel(kernel)) => {
            let last = node.args.last().and_then(|&last| graph.shape(last).split_last_chunk());
            last.map_or(0, |(batch, &sides)| {
                kernel.cycles(sides).saturating_mul(batch.iter().product())
            })
        }
        // Most are polynomials, of about as many instructions as a vector has elements.
        Op::Unary(_) => results,
        // Repeated indices pick whole rows, which move in vectors.
        Op::Gather { .. } | Op::Scatter { .. }
            if graph.producer(node.args[1]).op == Op::Broadcast =>
        {
            graph.ty(node.args[1]).count() / ELEMENTS_PER_CYCLE
        }
        Op::Gather { .. } | Op::Scatter { .. } | Op::ArgExtreme(..) | Op::Sort { .. } => {
            results.max(read).saturating_mul(INDEXING)
        }
        _ => results.max(read) / ELEMENTS_PER_CYCLE,
    }
}

/// How often a node runs a body, as far as is known.
pub fn trips(node: &Node) -> usize {
    if let Op::Control(Control::Scan(scan)) = &node.op { scan.length } else { 1 }
}

/// The cycles that an instruction takes while all that it touches is in cache.
pub fn instruction(instr: &Instr, buffers: &Buffers) -> f64 {
    let block = |block: &Block| block.iter().map(|instr| instruction(instr, buffers)).sum::<f64>();
    let map = |map: &Map| {
        let rate = if matches!(map.func, Func::Unary(_)) { 1 } else { ELEMENTS_PER_CYCLE };
        map.out.count() as f64 / rate as f64
    };
    let other = match instr {
        Instr::Map(one) => return map(one),
        Instr::Loop(group) => return group.maps.iter().map(map).sum(),
        Instr::Other(other) => &**other,
    };
    match other {
        Other::Product { c, .. } => c.count() as f64 / TERMS_PER_CYCLE as f64,
        Other::Winograd(step) => {
            let moving = TRANSPOSING * step.out.stored_count() as f64;
            step.multiplications() as f64 / TERMS_PER_CYCLE as f64 + moving
        }
        Other::Transpose { to, .. } => TRANSPOSING * to.count() as f64,
        Other::Tiles { count, body, rest, .. } => *count as f64 * block(body) + block(rest),
        Other::Repeat { trips, condition: None, body, .. } => *trips as f64 * block(body),
        Other::Repeat { body, .. } => TRIPS * block(body),
        Other::Cond { branches, .. } => branches.iter().map(block).fold(0.0, f64::max),
        _ => {
            let mut most = 0;
            instr.accesses(&mut |buffer| {
                let Buffer { count, home, .. } = &buffers[buffer];
                most = most.max(if matches!(home, Home::Cursor) { 0 } else { *count });
            });
            INDEXING as f64 * most as f64
        }
    }
}

/// The cycles that a node takes by itself: its start, its arithmetic and its bytes.
pub fn alone(graph: &Graph, node: &Node, hardware: &Hardware) -> f64 {
    if is_view(node) {
        return 0.0;
    }
    let values = node.args.iter().copied().chain(node.results());
    let fetched: f64 = values.map(|value| hardware.fetch(stored_bytes(graph, value)) as f64).sum();
    DISPATCH as f64 + cycles(graph, node) as f64 + fetched
}

/// The bytes behind a value. A broadcast or a window repeats those of its operand.
pub fn stored_bytes(graph: &Graph, value: Value) -> usize {
    let node = graph.producer(value);
    match node.op {
        Op::Fill(_) => 0,
        Op::Broadcast | Op::Unfold(_) => graph.ty(node.args[0]).bytes(),
        _ => graph.ty(value).bytes(),
    }
}

/// The cycles to move so many bytes into or out of a core's cache.
pub fn moving(bytes: f64) -> f64 {
    bytes / BYTES_PER_CYCLE as f64
}

impl Hardware {
    /// The estimated cycles that one pass over an array spends on memory: none if it fits in cache.
    pub fn fetch(&self, bytes: usize) -> usize {
        if bytes > self.cache_bytes { bytes / BYTES_PER_CYCLE } else { 0 }
    }
}

/// The sizes of a matrix product, in elements.
#[derive(Clone, Copy)]
pub struct Product {
    /// The multiplications.
    pub terms: usize,
    pub results: usize,
    /// The elements in a vector.
    pub lanes: usize,
}

impl Product {
    /// The cycles until a multiply-add's sum can take the next.
    const LATENCY: f64 = 4.0;
    /// The sums that keep two multipliers busy for that long.
    const IN_FLIGHT: usize = 8;
    /// The most rows, and the most vectors, whose sums a kernel keeps in registers.
    const REGISTERS: (usize, usize) = (6, 3);
    /// The cycles to clear and store one vector of sums.
    const STORE: f64 = 1.5;
    /// The same for part of a vector, which needs a mask.
    const MASKED_STORE: f64 = 6.0;
    /// The cycles that a loop takes for one vector: it multiplies in one pass and adds in another.
    const LOOP_VECTOR: f64 = 3.0;
    /// The cycles that a loop takes to begin a run, and to add up the lanes at its end.
    const LOOP_RUN: f64 = 12.0;

    /// By a kernel that runs vectors along `width` elements of one factor, for `rows` of the other.
    pub fn by_kernel(self, rows: usize, width: usize) -> f64 {
        let vectors = width.div_ceil(self.lanes);
        let sums = rows.min(Self::REGISTERS.0) * vectors.min(Self::REGISTERS.1);
        let per_term = Self::LATENCY / sums.min(Self::IN_FLIGHT) as f64;
        let per_result = if width < self.lanes { Self::MASKED_STORE } else { Self::STORE };
        let cycles = self.terms as f64 * per_term + self.results as f64 * per_result;
        cycles * vectors as f64 / width as f64
    }

    /// By an elementwise loop whose innermost axis has this length.
    pub fn by_loop(self, inner: usize) -> f64 {
        self.terms as f64 * (Self::LOOP_VECTOR / self.lanes as f64 + Self::LOOP_RUN / inner as f64)
    }
}

/// The sizes of a convolution by 3×3 filters.
#[derive(Clone, Copy)]
pub struct Convolution {
    pub filters: usize,
    /// The images that share a filter.
    pub rows: usize,
    /// The height and the width of the features.
    pub sides: [usize; 2],
    /// The inputs and the outputs.
    pub channels: [usize; 2],
}

impl Convolution {
    /// The cycles to take one vector of a square's channels to the sixteen points, or back.
    const SQUARE: f64 = 32.0;
    /// The same for a vector of a filter, with the fetching of what it has grown to.
    const FILTER: f64 = 128.0;

    /// As plain products, which skip the padding along two sides of the features.
    pub fn direct(self, lanes: usize) -> f64 {
        let taps: f64 = self.sides.iter().map(|&side| 3.0 * side as f64 - 2.0).product();
        self.filters as f64 * self.rows as f64 * taps * self.vectors(lanes) / 2.0
    }

    /// As sixteen products for each square.
    pub fn by_points(self, lanes: usize) -> f64 {
        let squares: f64 = self.sides.iter().map(|side| side.div_ceil(2) as f64).product();
        let moved: usize = self.channels.iter().map(|width| width.div_ceil(lanes)).sum();
        let each = POINTS as f64 * self.vectors(lanes) / 2.0 + Self::SQUARE * moved as f64;
        self.filters as f64
            * (self.rows as f64 * squares * each + Self::FILTER * self.vectors(lanes))
    }

    /// The vectors in one tap of a filter.
    fn vectors(self, lanes: usize) -> f64 {
        self.channels[0] as f64 * self.channels[1].div_ceil(lanes) as f64
    }
}

/// The cycles to transpose an element in cache, in squares of eight.
const TRANSPOSING: f64 = 0.4;
/// The same for overlapping windows, whose runs are too short for vectors.
const UNFOLDING: f64 = 3.0;
/// The trips that a loop is taken to have, among which a copy ahead of it is shared.
const TRIPS: f64 = 40.0;

/// The cycles for each element of a result that is not laid out like the last of its shape. The two
/// will probably meet, and then one is transposed.
pub const CLASH: f64 = 0.3;
/// The same for a first result that is not in row-major order. It only settles ties.
pub const UNUSUAL: f64 = 0.01;

/// A copy of so many elements into another order. `fetch` is the cycles of one pass over them, of
/// which a copy adds two. What stays the same in a loop is copied only once, ahead of it.
pub fn copy(count: usize, fetch: usize, windows: bool, invariant: bool) -> f64 {
    let per_element = if windows { UNFOLDING } else { TRANSPOSING };
    let cycles = per_element * count as f64 + 2.0 * fetch as f64;
    if invariant && !windows { cycles / TRIPS } else { cycles }
}

/// With this many rows a kernel packs its other factor anyway, and the order that it reads that in
/// makes no difference that could be measured.
const MANY_ROWS: usize = 96;

/// What it adds to a product with so many rows that the kernel transposes the other factor's
/// elements as it packs them. They stay in the first-level cache, so that is half a copy's work.
pub fn pack_across(count: usize, rows: usize) -> f64 {
    if rows < MANY_ROWS { TRANSPOSING / 2.0 * count as f64 } else { 0.0 }
}

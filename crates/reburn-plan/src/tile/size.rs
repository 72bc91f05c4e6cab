//! Whether a region gains from tiles, and how many rows one has.
//!
//! A tile keeps its own values in cache, and pays for that by reading again all that has no rows,
//! such as weights. So a small network gets small tiles, and a wide one large tiles or none.

use reburn_graph::{Graph, Value};
use rustc_hash::FxHashSet;

use super::Member;
use crate::cost::{self, DISPATCH, is_view};
use crate::{Hardware, part};

/// Fusion and reuse leave about one in this many of a tile's values in memory at once.
const REUSE: f64 = 6.0;
/// A tile's arithmetic is at least this many times what it costs to have one more tile.
const PAYBACK: f64 = 12.0;
/// The rows must have this many times the bytes of what tiles don't keep in cache: the sums, of
/// which each thread has its own, and the rows that leave the region.
const MAJORITY: f64 = 4.0;
/// Rows of up to this many times a core's cache still fit in the one that all cores share.
const SHARED_CACHE: f64 = 32.0;
/// The bytes of a sum that a tile adds its share to in one cycle: a load and a store of a vector.
const SUMMED_PER_CYCLE: f64 = 16.0;

/// A multiple of this many rows is whole vectors, whichever axis they run along.
const ALIGNED: usize = 16;
/// What a tile of any other size is taken to cost, for the part of a vector that ends each run.
const RAGGED: f64 = 1.05;
/// What a last, shorter tile is taken to cost, since it is compiled separately.
const WITH_REST: f64 = 1.01;
/// Above this many rows, only aligned sizes are tried.
const FINE: usize = 512;
/// The most sizes that are tried, which keeps planning independent of the arrays.
const TRIES: usize = 4096;

/// What a region computes and moves, over all its rows.
#[derive(Default)]
struct Load {
    operations: usize,
    /// The cycles of arithmetic.
    work: f64,
    /// The part of that in operations that would get threads by themselves.
    large: f64,
    /// The bytes of the values that have rows.
    rows: f64,
    /// The part of those that is used outside.
    leaving: f64,
    /// The bytes of the values that are summed over the rows.
    sums: f64,
    /// The bytes of the operands without rows.
    weights: f64,
    /// The same, once for each reader. Every tile reads this much.
    reread: f64,
}

impl Load {
    fn of(graph: &Graph, members: &[Member], imports: &[(Value, usize)], grain: usize) -> Self {
        let results = members.iter().flat_map(|member| member.node.results());
        let own: FxHashSet<_> = results.chain(imports.iter().map(|import| import.0)).collect();
        let (mut load, mut seen) = (Self::default(), FxHashSet::default());
        let bytes = |value: Value| graph.ty(value).bytes() as f64;
        for Member { node, axis, exported } in members {
            if axis.is_some() {
                load.leaving += exported.iter().copied().map(bytes).sum::<f64>();
            }
            if is_view(node) {
                continue;
            }
            for &arg in node.args.iter().filter(|arg| !own.contains(arg)) {
                let bytes = cost::stored_bytes(graph, arg) as f64;
                load.reread += bytes;
                load.weights += if seen.insert(arg) { bytes } else { 0.0 };
            }
            *if axis.is_some() { &mut load.rows } else { &mut load.sums } +=
                node.results().map(bytes).sum::<f64>();
            let cycles = cost::cycles(graph, node);
            load.operations += 1;
            load.work += cycles as f64;
            load.large += if cycles / 2 >= grain { cycles as f64 } else { 0.0 };
        }
        load
    }
}

/// The rows in a tile and the number of threads, unless the region is better run whole.
pub fn choose(
    graph: &Graph,
    members: &[Member],
    imports: &[(Value, usize)],
    len: usize,
    hardware: &Hardware,
) -> Option<(usize, usize)> {
    let Load { operations, work, large, rows, leaving, sums, weights, reread } =
        Load::of(graph, members, imports, hardware.grain);
    let lanes = hardware.threads_for(work as usize).min(len);
    if work < 2.0 * hardware.grain as f64 || MAJORITY * leaving.max(sums * lanes as f64) > rows {
        return None;
    }
    let (cache, most) = (hardware.cache_bytes as f64, len.div_ceil(lanes));
    let (row_work, row_bytes) = (work / len as f64, rows / len as f64);
    let paying = |overhead: f64| PAYBACK * overhead / row_work;

    let mut overhead = (operations * DISPATCH.min(hardware.grain)) as f64 + sums / SUMMED_PER_CYCLE;
    let mut ideal = (REUSE * cache / row_bytes).max(paying(overhead)).max(1.0);
    // Such a tile saves a write and a read of its own values. If it fetches more than that in
    // weights, it is they that decide its size.
    let by_weights = weights > cache && reread > 2.0 * ideal.min(most as f64) * row_bytes;
    if by_weights {
        // Each thread would wait for all the weights, and for longer than it computes.
        if cost::moving(reread) > most as f64 * row_work {
            return None;
        }
        overhead += cost::moving(reread);
        ideal = ideal.max(paying(overhead));
    }
    // Large operations use threads by themselves, and share out the weights as they do. So then
    // the cache is the only gain, and it takes many rows and more than one tile for each thread.
    if large > work / 2.0 && (rows < SHARED_CACHE * cache || (by_weights && ideal > most as f64)) {
        return None;
    }
    let tile =
        evenest((ideal as usize).min(most), len, lanes, |rows| rows as f64 * row_work + overhead)?;
    (tile < len).then_some((tile, lanes))
}

/// The size from half of `ideal` up to it with which the last thread ends soonest. `time` is the
/// cycles of a tile of so many rows.
fn evenest(ideal: usize, len: usize, lanes: usize, time: impl Fn(usize) -> f64) -> Option<usize> {
    let makespan = |tile: usize| {
        let tiles = |lane| part(len / tile, lanes, lane).len() as f64 * time(tile);
        let (rest, compiling) =
            if len.is_multiple_of(tile) { (0.0, 1.0) } else { (time(len % tile), WITH_REST) };
        let ragged = if tile < ALIGNED || tile.is_multiple_of(ALIGNED) { 1.0 } else { RAGGED };
        tiles(0).max(tiles(lanes - 1) + rest) * ragged * compiling
    };
    let step = if ideal > FINE { ALIGNED } else { 1 };
    let near = ((ideal / 2).next_multiple_of(step).max(1)..=ideal).step_by(step).take(TRIES);
    near.min_by(|&a, &b| makespan(a).total_cmp(&makespan(b)))
}

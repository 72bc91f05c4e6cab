//! Whether a region gains from tiles, and how many rows one has.

use reburn_graph::Graph;

use super::Member;
use crate::cost::{DISPATCH, cycles, is_view};
use crate::{Hardware, part};

/// The rows in a tile and the number of threads, unless the region is better run whole.
pub fn choose(
    graph: &Graph,
    members: &[Member],
    len: usize,
    hardware: &Hardware,
) -> Option<(usize, usize)> {
    let computed = || members.iter().filter(|member| !is_view(member.node));
    let bytes = |member: &Member| {
        member.node.results().map(|value| graph.ty(value).bytes() as f64).sum::<f64>()
    };
    let work = computed().map(|member| cycles(graph, member.node) as f64).sum::<f64>();
    let rows: f64 = computed().filter(|member| member.axis.is_some()).map(bytes).sum();
    let sums: f64 = computed().filter(|member| member.axis.is_none()).map(bytes).sum();
    let leaving: f64 = members
        .iter()
        .filter(|m| m.axis.is_some())
        .flat_map(|m| &m.exported)
        .map(|&value| graph.ty(value).bytes() as f64)
        .sum();
    let lanes = hardware.threads_for(work as usize).min(len);
    let grain = hardware.grain as f64;
    // Large sums are dearer to repeat for each thread than the rows are to keep, and rows that
    // leave the region are not kept in cache by tiling it.
    if work < 2.0 * grain || 4.0 * sums * lanes as f64 > rows || 4.0 * leaving > rows {
        return None;
    }
    // Large operations use threads by themselves, so then the cache is the only gain.
    let large =
        computed().map(|member| cycles(graph, member.node) as f64).filter(|&own| own > 2.0 * grain);
    if large.sum::<f64>() > work / 2.0 && rows < 64.0 * grain {
        return None;
    }
    // Fusion and reuse leave about a sixth of a tile's values in memory at once.
    let cached = 12.0 * grain / (rows / len as f64);
    let overhead = (computed().count() * DISPATCH.min(hardware.grain)) as f64 + sums / 16.0;
    let per_row = work / len as f64;
    let ideal = (cached.max(12.0 * overhead / per_row) as usize).clamp(1, len.div_ceil(lanes));
    let makespan = |tile: usize| {
        let tiles =
            |lane| part(len / tile, lanes, lane).len() as f64 * (tile as f64 * per_row + overhead);
        // A last, shorter tile is compiled separately, which counts against it.
        let rest =
            (len % tile) as f64 * per_row + if len.is_multiple_of(tile) { 0.0 } else { overhead };
        let ragged = if tile < 16 || tile.is_multiple_of(16) { 1.0 } else { 1.05 };
        tiles(0).max(tiles(lanes - 1) + rest) * ragged * if rest > 0.0 { 1.01 } else { 1.0 }
    };
    let step = if ideal > 512 { 16 } else { 1 };
    let near = ((ideal / 2).next_multiple_of(step).max(1)..=ideal).step_by(step).take(4096);
    let tile = near.min_by(|&a, &b| makespan(a).total_cmp(&makespan(b)))?;
    (tile < len).then_some((tile, lanes))
}

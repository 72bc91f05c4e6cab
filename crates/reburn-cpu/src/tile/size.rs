//! Whether a region gains from tiles, and how many rows one has.

use reburn_graph::{Graph, Node, Op};

use super::Member;
use crate::Options;
use crate::threads::part;

/// The cycles that it takes to start one operation on one tile.
const DISPATCH: usize = 60;

/// Whether the node becomes strides, and so costs nothing.
pub fn is_view(node: &Node) -> bool {
    use Op::{Broadcast, Constant, Fill, Flip, Permute, Reshape, Slice, StopGradient, Unfold};
    matches!(node.op, Reshape | Permute(_) | Broadcast | Flip(_) | Slice(_) | Unfold(_))
        || matches!(node.op, Fill(_) | Constant(_) | StopGradient)
}

/// A rough count of the cycles that a node takes.
pub fn cycles(graph: &Graph, node: &Node) -> usize {
    if is_view(node) || matches!(node.op, Op::Control(_)) {
        return 0;
    }
    let results = graph.ty(node.result()).count();
    let read = node.args.first().map_or(0, |&arg| graph.ty(arg).count());
    match &node.op {
        Op::Contract(labels) => {
            let axes = labels.lhs.iter().zip(graph.shape(node.args[0]));
            let summed = axes.filter(|(label, _)| !labels.out.contains(label));
            summed.fold(results, |count, (_, &len)| count.saturating_mul(len)) / 14
        }
        Op::Unary(_) => results,
        Op::Gather { .. } | Op::Scatter { .. } | Op::ArgExtreme(..) | Op::ArgSort { .. } => {
            results.max(read).saturating_mul(2)
        }
        _ => results.max(read) / 4,
    }
}

/// The rows in a tile and the number of threads, unless the region is better run whole.
pub fn choose(
    graph: &Graph,
    members: &[Member],
    len: usize,
    options: &Options,
) -> Option<(usize, usize)> {
    let computed = || members.iter().filter(|member| !is_view(member.node));
    let bytes = |member: &Member| graph.ty(member.node.result()).bytes() as f64;
    let work = computed().map(|member| cycles(graph, member.node) as f64).sum::<f64>();
    let rows: f64 = computed().filter(|member| member.axis.is_some()).map(bytes).sum();
    let sums: f64 = computed().filter(|member| member.axis.is_none()).map(bytes).sum();
    let leaving: f64 = members.iter().filter(|m| m.exported && m.axis.is_some()).map(bytes).sum();
    let lanes = options.threads_for(work as usize).min(len);
    let grain = options.grain as f64;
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
    let overhead = (computed().count() * DISPATCH.min(options.grain)) as f64 + sums / 16.0;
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

//! A few long sums would leave a card idle. So each is cut into parts, which a second sum adds up.

use reburn_graph::{Axes, Contraction, DType, Graph, Node, Op, Scalar, Shape, Value, scalar};

use crate::kernel::{BUSY, Tile};
use crate::plan::{Method, Sum, summed_axes};
use crate::shader::GROUP;

/// The workgroups that fill a card.
const GROUPS: usize = BUSY / GROUP;
/// The least terms in a part, for a thread of a product or a scatter. Fewer are not worth a launch.
const RUN: usize = 256;
/// The same for a reduction, whose terms a whole workgroup shares out.
const SHARED_RUN: usize = 16 * GROUP;
/// Fewer parts than this save less than the second sum costs.
const LEAST: usize = 4;

/// The same result as the node's, from parts, if that is better.
pub fn split(g: &mut Graph, old: &Graph, node: &Node, args: &[Value]) -> Option<Value> {
    let sum = Sum::of(old, node).filter(|_| !matches!(node.op, Op::Fold(_)))?;
    let ty = old.ty(node.result());
    let wanted = match &sum.method {
        Method::Inline => return None,
        Method::Teams => (GROUPS / ty.count()).min(sum.terms / SHARED_RUN),
        Method::Tiles(sides) => (GROUPS / Tile::USUAL.groups(sides.counts())).min(sum.terms / RUN),
        Method::Ranges => {
            // The parts take no more memory than the updates do.
            (old.ty(node.args[0]).count() / ty.count()).min(sum.terms / RUN).min(BUSY)
        }
    };
    let widened = ty.dtype.for_sums();
    // A scatter by ranges keeps its sums in memory, where halves would round at each step.
    if wanted < LEAST && (sum.method != Method::Ranges || widened == ty.dtype) {
        return None;
    }
    let wanted = wanted.max(1);
    let parts = (wanted.div_ceil(2)..=wanted).rev().find(|parts| sum.terms.is_multiple_of(*parts));
    let (parts, axes) = (parts.unwrap_or(wanted), summed_axes(old, node));
    let (x, identity) = (g.cast(args[0], widened), scalar::identity(sum.reduction, widened));
    let partial = match &node.op {
        Op::Contract(labels) => {
            let (part, run) = (labels.fresh_label(), labels.fresh_label() + 1);
            let summed = || axes.iter().map(|&axis| labels.lhs[axis]);
            let y = g.cast(args[1], widened);
            let [(a, lhs), (b, rhs)] = [(x, &labels.lhs), (y, &labels.rhs)].map(|(x, own)| {
                let axes = summed().filter_map(|label| own.iter().position(|&own| own == label));
                let kept = own.iter().copied().filter(|label| labels.out.contains(label));
                let own: Axes = [part, run].into_iter().chain(kept).collect();
                (in_parts(g, x, &Axes::from_iter(axes), parts, 0, identity), own)
            });
            let out = [part].into_iter().chain(labels.out.iter().copied()).collect();
            g.contract(a, b, Contraction { lhs, rhs, out })
        }
        &Op::Scatter { axis, reduction } => {
            let at = (0..axis).filter(|earlier| !axes.contains(earlier)).count();
            let updates = in_parts(g, x, &axes, parts, at, identity);
            let indices = in_parts(g, args[1], &axes, parts, at, Scalar::Int(0));
            let shape = g.ty(updates).with_len(1 + at, ty.shape[axis]).shape;
            g.scatter(reduction, updates, indices, 1 + at, &shape)
        }
        _ => {
            let terms = in_parts(g, x, &axes, parts, 0, identity);
            g.reduce(sum.reduction, terms, &[1])
        }
    };
    let total = g.reduce(sum.reduction, partial, &[0]);
    let total = g.reshape(total, &ty.shape);
    Some(g.cast(total, ty.dtype))
}

/// `x` with `axes` joined and cut into equal runs, the last filled up. The first axis counts the runs,
/// and the one along a run comes after `at` of the others.
fn in_parts(
    g: &mut Graph,
    x: Value,
    axes: &[usize],
    parts: usize,
    at: usize,
    filler: Scalar,
) -> Value {
    let shape = g.ty(x).shape.clone();
    let others: Axes = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let lens: Shape = others.iter().map(|&axis| shape[axis]).collect();
    let terms = axes.iter().map(|&axis| shape[axis]).product::<usize>();
    let (run, sorted) = (terms.div_ceil(parts), g.permute(x, &[axes, &others].concat()));
    let joined = g.reshape(sorted, &[&[terms], &lens[..]].concat());
    let mut padded = g.pad_axis(joined, 0, 0, parts * run - terms);
    if padded != joined && filler.to_f64() != 0.0 {
        let own = g.fill(true, g.ty(joined).with_dtype(DType::Bool));
        let (own, filler) =
            (g.pad_axis(own, 0, 0, parts * run - terms), g.fill_like(filler, padded));
        padded = g.select(own, padded, filler);
    }
    let cut = g.reshape(padded, &[&[parts, run], &lens[..]].concat());
    g.move_axis(cut, 1, 1 + at)
}

//! The sum of many pads as joins of what they hold, and that of many scatters as one scatter.

use std::ops::Range;

use crate::{Binary, DType, Graph, Op, Reduction, Shape, Span, Type, Value};

/// Each level copies the region once more, so tiles that no few cuts can part are added as pads.
const MAX_DEPTH: usize = 32;

/// The sum of two terms. That of two masks holds where either does.
pub(super) fn add(g: &mut Graph, a: Value, b: Value) -> Value {
    g.binary(if g.dtype(a) == DType::Bool { Binary::Or } else { Binary::Add }, a, b)
}

/// Fewer values with the same sum as these pads and scatters, which are of one type.
pub(super) fn merge(g: &mut Graph, pieces: Vec<Value>) -> Vec<Value> {
    let mut pieces: Vec<_> = pieces.into_iter().map(|piece| (Kind::of(g, piece), piece)).collect();
    pieces.sort();
    let merged = pieces.chunk_by(|a, b| a.0 == b.0).map(|alike| {
        let values: Vec<_> = alike.iter().map(|piece| piece.1).collect();
        match &alike[0].0 {
            _ if values.len() == 1 => values[0],
            Kind::Pad { steps } => pads(g, &values, steps),
            &Kind::Scatter { axis, .. } => scatters(g, &values, axis),
        }
    });
    merged.collect()
}

/// What pieces must share to be merged.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Pad {
        steps: Shape,
    },
    /// `across` is the shape of the updates, but for the axis.
    Scatter {
        axis: usize,
        across: Shape,
        indices: u8,
    },
}

impl Kind {
    fn of(g: &Graph, piece: Value) -> Self {
        let node = g.producer(piece);
        match node.op {
            Op::Pad(ref spans) => Self::Pad { steps: spans.iter().map(|span| span.step).collect() },
            Op::Scatter { axis, .. } => {
                let Type { dtype, shape } = g.ty(node.args[1]).with_len(axis, 0);
                Self::Scatter { axis, across: shape, indices: dtype as u8 }
            }
            _ => unreachable!("a piece is a pad or a scatter"),
        }
    }
}

fn scatters(g: &mut Graph, pieces: &[Value], axis: usize) -> Value {
    let [updates, indices] =
        [0, 1].map(|arg| pieces.iter().map(|&x| g.producer(x).args[arg]).collect::<Vec<_>>());
    // Indices that repeat along an axis still do, so that whole rows move at once.
    let source = |g: &mut Graph, x: Value| match g.producer(x).op {
        Op::Broadcast => g.producer(x).args[0],
        Op::Fill(index) => g.fill(index, Type::new(g.dtype(x), vec![1; g.ty(x).rank()])),
        _ => x,
    };
    let sources: Vec<_> = indices.iter().map(|&x| source(g, x)).collect();
    let widest = |axis| sources.iter().map(|&x| g.shape(x)[axis]).max().unwrap_or(1);
    let mut shape: Shape = (0..g.ty(sources[0]).rank()).map(widest).collect();
    let spread = |(&source, &full): (&Value, &Value)| {
        shape[axis] = g.shape(full)[axis];
        g.broadcast(source, &shape)
    };
    let indices: Vec<_> = sources.iter().zip(&indices).map(spread).collect();
    let [updates, indices] = [updates, indices].map(|parts| g.concat(&parts, axis));
    let indices = g.broadcast(indices, &g.ty(updates).shape.clone());
    g.scatter(Reduction::Sum, updates, indices, axis, &g.ty(pieces[0]).shape.clone())
}

/// An axis with a step is seen as rows of that many elements. A piece then fills part of a column.
fn pads(g: &mut Graph, pieces: &[Value], steps: &[usize]) -> Value {
    let split = |each: &dyn Fn(usize) -> [Range<usize>; 2]| -> Region {
        let axes = steps.iter().enumerate();
        axes.flat_map(|(axis, &step)| each(axis).into_iter().take(step.min(2))).collect()
    };
    let tile = |&piece: &Value| {
        let node = g.producer(piece);
        let (Op::Pad(spans), part) = (&node.op, node.args[0]) else { unreachable!("not a pad") };
        let region = split(&|axis| {
            let Span { start, step } = spans[axis];
            [start / step..start / step + g.shape(part)[axis], start % step..start % step + 1]
        });
        Tile { value: g.reshape(part, &lens(&region)), region }
    };
    let tiles = pieces.iter().map(tile).collect();
    let whole = g.ty(pieces[0]).shape.clone();
    let region = split(&|axis| [0..whole[axis].div_ceil(steps[axis]), 0..steps[axis]]);
    let sum = lay(g, tiles, &region, 0);
    let rounded = whole.iter().zip(steps).map(|(len, &step)| len.next_multiple_of(step));
    let sum = g.reshape(sum, &rounded.collect::<Shape>());
    g.slice(sum, &vec![Span::ALL; whole.len()], &whole)
}

/// A range of each axis.
type Region = Vec<Range<usize>>;

fn lens(region: &Region) -> Shape {
    region.iter().map(Range::len).collect()
}

/// A value, and where in the whole array it belongs.
struct Tile {
    value: Value,
    region: Region,
}

impl Tile {
    fn padded(&self, g: &mut Graph, region: &Region) -> Value {
        let starts = self.region.iter().zip(region).map(|(own, outer)| own.start - outer.start);
        let spans: Vec<_> = starts.map(|start| Span { start, step: 1 }).collect();
        g.pad(self.value, &spans, &lens(region))
    }
}

/// The sum of tiles that lie within a region.
fn lay(g: &mut Graph, tiles: Vec<Tile>, region: &Region, depth: usize) -> Value {
    let hull = |axis: usize| {
        let ranges = tiles.iter().map(|tile| tile.region[axis].clone());
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).expect("there is a tile")
    };
    let hull: Region = (0..region.len()).map(hull).collect();
    Tile { value: fill_hull(g, tiles, &hull, depth + 1), region: hull }.padded(g, region)
}

/// Joins the groups that a cut can part. If all hang together, adds two sparser halves.
fn fill_hull(g: &mut Graph, mut tiles: Vec<Tile>, hull: &Region, depth: usize) -> Value {
    let varies = |&axis: &usize| tiles.iter().any(|tile| tile.region[axis] != hull[axis]);
    let axes: Vec<_> = (0..hull.len()).filter(varies).collect();
    let Some(&last) = axes.last().filter(|_| depth < MAX_DEPTH) else {
        let terms: Vec<_> = tiles.iter().map(|tile| tile.padded(g, hull)).collect();
        return terms.into_iter().reduce(|a, b| add(g, a, b)).expect("there is a tile");
    };
    for axis in axes {
        let mut groups = groups(tiles, axis);
        if groups.len() > 1 {
            return join(g, groups, hull, axis, depth);
        }
        tiles = groups.remove(0).1;
    }
    let [a, b] = halves(tiles, last, hull[last].len()).map(|half| lay(g, half, hull, depth));
    add(g, a, b)
}

/// Tiles that overlap along an axis, directly or not, and the range that they cover.
type Group = (Range<usize>, Vec<Tile>);

/// The groups, and the tiles of each, in order along the axis.
fn groups(mut tiles: Vec<Tile>, axis: usize) -> Vec<Group> {
    tiles.sort_by_key(|tile| (tile.region[axis].start, tile.region[axis].end));
    let mut groups = Vec::<Group>::new();
    for tile in tiles {
        let own = tile.region[axis].clone();
        match groups.last_mut() {
            Some((range, members)) if own.start < range.end => {
                range.end = range.end.max(own.end);
                members.push(tile);
            }
            _ => groups.push((own, vec![tile])),
        }
    }
    groups
}

fn join(g: &mut Graph, groups: Vec<Group>, hull: &Region, axis: usize, depth: usize) -> Value {
    let (mut parts, mut band, mut end) = (Vec::new(), hull.clone(), hull[axis].start);
    for (range, tiles) in groups {
        let gap = range.start - end;
        (end, band[axis]) = (range.end, range);
        let part = lay(g, tiles, &band, depth);
        parts.extend((gap > 0).then(|| g.fill(0.0, g.ty(part).with_len(axis, gap))));
        parts.push(part);
    }
    g.concat(&parts, axis)
}

/// The long tiles and the short ones, or else those of every other range. The tiles are in order
/// along the axis, of which they cover `len` in more than one range.
fn halves(tiles: Vec<Tile>, axis: usize, len: usize) -> [Vec<Tile>; 2] {
    let is_long = |tile: &Tile| tile.region[axis].len() > len / 2;
    let mixed = tiles.iter().any(|tile| is_long(tile) != is_long(&tiles[0]));
    let (mut halves, mut side, mut previous) = ([Vec::new(), Vec::new()], false, 0..0);
    for tile in tiles {
        side = if mixed { is_long(&tile) } else { side ^ (tile.region[axis] != previous) };
        previous = tile.region[axis].clone();
        halves[usize::from(side)].push(tile);
    }
    halves
}

//! Matrix products, a tile of the result for each workgroup.
//!
//! The group fetches a strip of each factor into shared memory, and each thread multiplies them into
//! a small block of registers. A factor is any expression, so a convolution reads its windows in place,
//! with shared weights or with each task's own. What follows the product is done before it is stored.

use reburn_graph::{Binary, Node, Op, Value};

use super::Job;
use super::element::{Emitter, VECTOR};
use super::index::{Index, Inside, Point};
use crate::plan::{Sides, Sum};
use crate::shader::{GROUP, Memory, Val};

/// The rows and columns of a tile, and of a thread's block.
#[derive(Clone, Copy)]
pub struct Tile {
    size: [usize; 2],
    block: [usize; 2],
}

const TILES: [Tile; 7] = [
    Tile { size: [64, 64], block: [4, 4] },
    Tile { size: [128, 32], block: [4, 4] },
    Tile { size: [32, 128], block: [4, 4] },
    Tile { size: [128, 16], block: [4, 2] },
    Tile { size: [16, 128], block: [2, 4] },
    Tile { size: [32, 32], block: [2, 2] },
    Tile { size: [16, 16], block: [1, 1] },
];
/// The terms in a strip. With the widest tile in f32, two strips fit the 16 KiB that WebGPU guarantees.
const STRIP: usize = 16;
/// A middling card runs this many workgroups at once, so fewer take no less time.
const AT_ONCE: usize = 32;
/// The instructions that it takes to find, fetch and share one element of a factor.
const FETCH: usize = 20;

impl Tile {
    /// The one that shares the most.
    pub const LARGE: Self = TILES[0];

    /// The quickest for so many matrices, rows and columns, whose strips hold at most `room` elements.
    pub fn for_product(counts: [usize; 3], room: usize) -> Self {
        let time = |tile: &Self| {
            let ([rows, columns], [height, width]) = (tile.size, tile.block);
            let step = GROUP * (height * width + (height + width) / 2) + FETCH * (rows + columns);
            tile.groups(counts).max(AT_ONCE) * step
        };
        let fitting = TILES.into_iter().filter(|tile| tile.shared_len() <= room);
        fitting.min_by_key(time).unwrap_or(TILES[TILES.len() - 1])
    }

    pub fn groups(self, [batch, rows, columns]: [usize; 3]) -> usize {
        batch * rows.div_ceil(self.size[0]) * columns.div_ceil(self.size[1])
    }

    /// The distance between a strip's terms. The excess spreads writes over the banks of memory.
    fn pitch(self, side: usize) -> usize {
        self.size[side] + VECTOR
    }

    fn shared_len(self) -> usize {
        STRIP * (self.pitch(0) + self.pitch(1))
    }
}

pub struct Tiles<'a> {
    sides: &'a Sides,
    tile: Tile,
}

/// The tile of one workgroup.
struct Origin<'b> {
    matrix: Index<'b>,
    /// Its first row and its first column.
    corner: [Val<'b>; 2],
}

impl<'a> Tiles<'a> {
    pub fn new(emitter: &Emitter, sides: &'a Sides) -> Self {
        let size = emitter.arithmetic(emitter.task.sums[0]).register.size();
        let room = emitter.context.gpu.limits.shared_bytes / emitter.context.sharers / size;
        Self { sides, tile: Tile::for_product(sides.counts(), room) }
    }

    fn len(&self, side: usize) -> usize {
        self.sides.counts()[1 + side]
    }

    /// The point of the result in a matrix, a row and a column.
    fn point<'b>(&self, emitter: &mut Emitter<'b>, at: [&Index<'b>; 3]) -> Point<'b> {
        let Sides { shape, batch, rows, columns } = self.sides;
        let mut point = vec![Index::default(); shape.len()];
        for (axes, at) in [batch, rows, columns].into_iter().zip(at) {
            let own = emitter.indexer.point(at, &self.sides.lens(axes));
            axes.iter().zip(own).for_each(|(&axis, i)| point[axis] = i);
        }
        point
    }

    /// An element of the factor that has the rows (side zero) or the columns.
    fn factor<'b>(
        &self,
        emitter: &mut Emitter<'b>,
        (node, sum): (&Node, &Sum),
        side: usize,
        [matrix, line, term]: [&Index<'b>; 3],
    ) -> Val<'b> {
        let Op::Contract(labels) = &node.op else { unreachable!("only products have tiles") };
        let (zero, label) = (Index::default(), labels.out[self.sides.columns[0]]);
        let place = usize::from(labels.lhs.contains(&label) == (side == 0));
        let at = if side == 0 { [matrix, line, &zero] } else { [matrix, &zero, line] };
        let (point, inner) = (self.point(emitter, at), emitter.indexer.point(term, &sum.inner));
        emitter.factor(node, labels, place, &point, &inner)
    }

    /// Copies one factor's strip into shared memory, neighbouring threads reading neighbouring elements.
    fn fetch<'b>(
        &self,
        emitter: &mut Emitter<'b>,
        product: (&Node, &Sum),
        side: usize,
        (origin, first_term): (&Origin<'b>, Val<'b>),
        (shared, start): (Memory, usize),
    ) {
        let (s, lens) = (emitter.builder, [self.len(side), product.1.terms]);
        let along_terms = emitter.prefers_second(lens, |probe, [line, term]| {
            self.factor(probe, product, side, [&Index::default(), &line, &term]);
        });
        // Axis zero is the rows or the columns, and axis one the terms.
        let (fast, slow) = (usize::from(along_terms), usize::from(!along_terms));
        let (extent, corner) = ([self.tile.size[side], STRIP], [origin.corner[side], first_term]);
        let each = extent[0] * STRIP / GROUP;
        let mut runs = [1; 2];
        runs[fast] = if each >= VECTOR && lens[fast].is_multiple_of(VECTOR) { VECTOR } else { 1 };
        emitter.in_vectors = runs[fast] > 1;
        let across = extent[fast] / runs[fast];
        let lasts = [0, 1].map(|axis| s.word((lens[axis] / runs[axis]) as i64 - 1));
        for pass in 0..each / runs[fast] {
            let mut local = [s.thread() % across; 2];
            local[slow] = s.thread() / across + pass * GROUP / across;
            let own = [0, 1].map(|axis| corner[axis] / runs[axis] + local[axis]);
            // A row or a column past the end is never stored, but a term there has to be zero.
            let exists = Inside((!lens[1].is_multiple_of(STRIP)).then(|| own[1].at_most(lasts[1])));
            for lane in 0..runs[fast] {
                let lanes = [0, 1].map(|axis| if axis == fast { lane } else { 0 });
                let [line, term] = [0, 1].map(|axis| {
                    let run = Index::of(
                        own[axis].binary(Binary::Min, lasts[axis]),
                        lens[axis] / runs[axis],
                    );
                    run.affine(runs[axis] as i64, lanes[axis] as i64)
                });
                let element = self.factor(emitter, product, side, [&origin.matrix, &line, &term]);
                let [line, term] = [0, 1].map(|axis| local[axis] * runs[axis] + lanes[axis]);
                let at = term * self.tile.pitch(side) + line + start;
                s.store(shared, at, &[exists.pick(element, || element.like(0.0))]);
            }
        }
    }

    /// A thread's block of one product, by rows. `first` is where the block starts in the tile.
    fn multiply<'b>(
        &self,
        emitter: &mut Emitter<'b>,
        value: Value,
        origin: &Origin<'b>,
        first: [Val<'b>; 2],
    ) -> Vec<Val<'b>> {
        let (s, tile, arithmetic) = (emitter.builder, self.tile, emitter.arithmetic(value));
        let (node, sum) = emitter.sum(value);
        let shared = s.shared(arithmetic.register, tile.shared_len());
        let starts = [0, STRIP * tile.pitch(0)];
        let totals: Vec<_> =
            (0..tile.block[0] * tile.block[1]).map(|_| s.variable(arithmetic.zero())).collect();
        s.repeat([s.count(0), s.word(sum.terms as i64), s.count(STRIP)], |first_term| {
            for side in [0, 1] {
                self.fetch(
                    emitter,
                    (node, &sum),
                    side,
                    (origin, first_term),
                    (shared, starts[side]),
                );
            }
            s.barrier();
            s.times(s.count(STRIP), |term| {
                let [rows, columns] = [0, 1].map(|side| {
                    let at = term * tile.pitch(side) + (first[side] + starts[side]);
                    Vec::from_iter((0..tile.block[side]).map(|i| s.load(shared, at + i)))
                });
                let pairs = rows.iter().flat_map(|&a| columns.iter().map(move |&b| (a, b)));
                for (total, (a, b)) in totals.iter().zip(pairs) {
                    total.set(arithmetic.add_product(total.get(), a, b));
                }
            });
            s.barrier();
        });
        totals.into_iter().map(|total| total.get()).collect()
    }
}

impl Job for Tiles<'_> {
    fn groups(&self) -> usize {
        self.tile.groups(self.sides.counts())
    }

    fn emit<'b>(&self, emitter: &mut Emitter<'b>, group: Val<'b>) {
        let (s, Tile { size, block: [height, width] }) = (emitter.builder, self.tile);
        let grid = [0, 1].map(|side| self.len(side).div_ceil(size[side]));
        let shape = [self.sides.counts()[0], grid[0], grid[1]];
        let place = emitter.indexer.point(&Index::of(group, self.groups()), &shape);
        let corner = [0, 1].map(|side| emitter.indexer.register(&place[1 + side]) * size[side]);
        let origin = Origin { matrix: place[0].clone(), corner };
        let across = size[1] / width;
        let first = [s.thread() / across * height, s.thread() % across * width];
        let blocks =
            emitter.task.sums.iter().map(|&sum| self.multiply(emitter, sum, &origin, first));
        let blocks: Vec<_> = blocks.collect();

        let run = if width == VECTOR && self.len(1).is_multiple_of(VECTOR) { VECTOR } else { 1 };
        emitter.in_vectors = run > 1;
        // A loop picks each run of the block in turn, so that what follows is in the shader only once.
        let runs = [height, width / run];
        s.times(s.count(runs[0] * runs[1]), |turn| {
            let row = corner[0] + first[0] + turn / runs[1];
            let column = (corner[1] + first[1]) / run + turn % runs[1];
            let [rows, columns] = [self.len(0), self.len(1) / run];
            s.when(row.below(s.word(rows as i64)) & column.below(s.word(columns as i64)), || {
                let finished = (0..run).map(|lane| {
                    let column = Index::of(column, columns).affine(run as i64, lane as i64);
                    let point =
                        self.point(emitter, [&origin.matrix, &Index::of(row, rows), &column]);
                    let pick = |block: &Vec<Val<'b>>| {
                        let own = block.iter().skip(lane).step_by(run).enumerate().skip(1);
                        own.fold(block[lane], |picked, (i, &x)| picked.unless(turn.equals(i), x))
                    };
                    let position = Index::flat(&point, &self.sides.shape);
                    let elements =
                        emitter.finish(&position, &Vec::from_iter(blocks.iter().map(pick)));
                    (position, elements)
                });
                let finished: Vec<_> = finished.collect();
                emitter.write(&finished);
            });
        });
    }
}

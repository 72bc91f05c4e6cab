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

const TILES: [Tile; 9] = [
    Tile::USUAL,
    Tile { size: [128, 128], block: [8, 8] },
    Tile { size: [128, 64], block: [8, 4] },
    Tile { size: [128, 32], block: [4, 4] },
    Tile { size: [32, 128], block: [4, 4] },
    Tile { size: [128, 16], block: [4, 2] },
    Tile { size: [16, 128], block: [2, 4] },
    Tile { size: [32, 32], block: [2, 2] },
    Tile { size: [16, 16], block: [1, 1] },
];
/// The terms in a strip. With the usual tile in f32, two strips fit the 16 KiB that WebGPU guarantees.
const STRIP: usize = 16;
/// In a sum of this many terms or more, the zeros that fill up the last strip are a fifth at most.
const SHORT: usize = 4 * STRIP;
/// The instructions that it takes to find, fetch and share one element of a factor.
const FETCH: usize = 20;
/// The same in loads, as measured on Mesa's software Vulkan, which runs so many threads together.
const SOFTWARE_FETCH: usize = 3;
const LANES: usize = 8;
/// The loads that take as long as compiling one total of a block there, shared among a hundred calls.
const COMPILING: usize = 5000;

impl Tile {
    /// The one that products of middling size get.
    pub const USUAL: Self = Self { size: [64, 64], block: [4, 4] };

    /// The quickest for a task's products, which have so many matrices, rows and columns.
    fn for_products(emitter: &Emitter, counts: [usize; 3]) -> Self {
        let (limits, sums) = (emitter.context.gpu.limits, &emitter.task.sums);
        let size = emitter.arithmetic(sums[0]).register.size();
        let room = limits.shared_bytes / emitter.context.sharers / size;
        let fits = |tile: &Self| {
            // The tasks of a launch share an array of vectors and one of single elements.
            tile.shared_len(VECTOR) * VECTOR <= room * 2 / 3
                && tile.shared_len(1) <= room / 3
                && tile.block[0] * tile.block[1] * sums.len() <= limits.totals
        };
        let quickest = if limits.is_software {
            let time = |tile: &Self| tile.time_in_software(counts, emitter.task.terms);
            Self::for_software().filter(fits).min_by_key(time)
        } else {
            let time =
                |tile: &Self| tile.groups(counts).max(limits.at_once) * tile.step_on_a_card();
            TILES.into_iter().filter(fits).min_by_key(time)
        };
        quickest.unwrap_or(TILES[TILES.len() - 1])
    }

    /// The instructions that a workgroup takes for one term.
    fn step_on_a_card(self) -> usize {
        let ([rows, columns], [height, width]) = (self.size, self.block);
        GROUP * (height * width + (height + width) / 2) + FETCH * (rows + columns)
    }

    /// Software loads elements one by one, and that is nearly all its time. So a few threads with large
    /// blocks, which load less for each product, are quicker than many with small ones.
    fn for_software() -> impl Iterator<Item = Self> {
        const SIDES: [usize; 4] = [16, 32, 64, 128];
        let sizes = SIDES.into_iter().flat_map(|rows| SIDES.map(|columns| [rows, columns]));
        let tiles = sizes.flat_map(|size| [4, 8, 16].map(|side| Self { size, block: [side; 2] }));
        tiles.filter(|tile| (LANES..=GROUP).contains(&tile.workers()))
    }

    /// In loads. The threads that sit out still step through their block once in each strip.
    fn time_in_software(self, counts: [usize; 3], terms: usize) -> usize {
        let ([rows, columns], [height, width]) = (self.size, self.block);
        let step =
            self.workers() * (height + width) + SOFTWARE_FETCH * (rows + columns) + height * width;
        (self.groups(counts) * step).saturating_mul(terms) + COMPILING * height * width
    }

    /// The threads that have a block. Any others only fetch.
    fn workers(self) -> usize {
        self.size[0] / self.block[0] * (self.size[1] / self.block[1])
    }

    /// The turns of a loop over a block: `count`, or none for a thread without one.
    fn turns(self, count: Val) -> Val {
        match self.workers() {
            GROUP => count,
            workers => count.only_if(count.builder.thread().below(workers), 0),
        }
    }

    pub fn groups(self, [batch, rows, columns]: [usize; 3]) -> usize {
        batch * rows.div_ceil(self.size[0]) * columns.div_ceil(self.size[1])
    }

    /// The rows or columns that lie in one vector of a strip: several, if each thread has several to fetch.
    fn width(self, side: usize) -> usize {
        if self.size[side] * STRIP >= VECTOR * GROUP { VECTOR } else { 1 }
    }

    /// The rows or columns of a thread that are neighbours, and the distance from one such run to the
    /// next. Runs are no longer than a vector, so that neighbouring threads read neighbouring vectors.
    fn runs(self, side: usize) -> (usize, usize) {
        let run = self.block[side].min(VECTOR);
        (run, self.size[side] / self.block[side] * run)
    }

    /// The distance between a strip's terms, in vectors. The excess spreads writes over the banks of memory.
    fn pitch(self, side: usize) -> usize {
        (self.size[side] + VECTOR) / self.width(side)
    }

    /// The length of the strips whose vectors have this width.
    fn shared_len(self, width: usize) -> usize {
        let sides = [0, 1].into_iter().filter(|&side| self.width(side) == width);
        sides.map(|side| STRIP * self.pitch(side)).sum()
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
        Self { sides, tile: Tile::for_products(emitter, sides.counts()) }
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
        let (width, is_even) =
            (self.tile.width(side), lens[0].is_multiple_of(self.tile.width(side)));
        emitter.in_vectors = width > 1 && is_even && !along_terms;
        // Axis zero is the vectors of rows or columns, and axis one the terms.
        let (fast, slow) = (usize::from(along_terms), usize::from(!along_terms));
        let extent = [self.tile.size[side] / width, STRIP];
        let step = if is_even { width } else { 1 };
        let lasts = [lens[0] / step, lens[1]].map(|len| s.word(len as i64 - 1));
        for pass in 0..extent[0] * STRIP / GROUP {
            let mut local = [s.thread() % extent[fast]; 2];
            local[slow] = s.thread() / extent[fast] + pass * GROUP / extent[fast];
            let (vector, term) = (origin.corner[side] / width + local[0], first_term + local[1]);
            // A row or a column past the end is never stored, but a term there is zero if it is added.
            let is_filled = !lens[1].is_multiple_of(STRIP) && !stops_short(lens[1]);
            let exists = Inside(is_filled.then(|| term.at_most(lasts[1])));
            let term = Index::of(term.binary(Binary::Min, lasts[1]), lens[1]);
            let lanes = (0..width).map(|lane| {
                let (own, rest) = if is_even { (vector, lane) } else { (vector * width + lane, 0) };
                let own = Index::of(own.binary(Binary::Min, lasts[0]), lens[0] / step);
                let line = own.affine(step as i64, rest as i64);
                let element = self.factor(emitter, product, side, [&origin.matrix, &line, &term]);
                exists.pick(element, || element.like(0.0))
            });
            let lanes: Vec<_> = lanes.collect();
            s.store(shared, local[1] * self.tile.pitch(side) + local[0] + start, &lanes);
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
        let widths = [0, 1].map(|side| tile.width(side));
        let shared =
            widths.map(|width| s.shared(arithmetic.register, width, tile.shared_len(width)));
        let starts = [0, if widths[0] == widths[1] { STRIP * tile.pitch(0) } else { 0 }];
        let totals: Vec<_> =
            (0..tile.block[0] * tile.block[1]).map(|_| s.variable(arithmetic.zero())).collect();
        s.repeat([s.count(0), s.word(sum.terms as i64), s.count(STRIP)], |first_term| {
            for side in [0, 1] {
                self.fetch(
                    emitter,
                    (node, &sum),
                    side,
                    (origin, first_term),
                    (shared[side], starts[side]),
                );
            }
            s.barrier();
            let terms = match stops_short(sum.terms) {
                true => (s.word(sum.terms as i64) - first_term).binary(Binary::Min, s.count(STRIP)),
                false => s.count(STRIP),
            };
            s.times(tile.turns(terms), |term| {
                let [rows, columns] = [0, 1].map(|side| {
                    let at = term * tile.pitch(side) + (first[side] / widths[side] + starts[side]);
                    let (width, (run, apart)) = (widths[side], tile.runs(side));
                    let loads = (0..tile.block[side]).step_by(width).flat_map(|i| {
                        let loaded = s.load(shared[side], at + (i / run * apart + i % run) / width);
                        (0..width)
                            .map(move |lane| if width == 1 { loaded } else { loaded.lane(lane) })
                    });
                    Vec::from_iter(loads)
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

/// Whether the last strip of so many terms is multiplied only as far as they go. A fixed count unrolls,
/// but in a short sum the zeros that fill it up would be much of the work.
fn stops_short(terms: usize) -> bool {
    terms < SHORT && !terms.is_multiple_of(STRIP)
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
        let [(tall, down), (wide, along)] = [0, 1].map(|side| self.tile.runs(side));
        let first = [s.thread() / across * tall, s.thread() % across * wide];
        let blocks =
            emitter.task.sums.iter().map(|&sum| self.multiply(emitter, sum, &origin, first));
        let blocks: Vec<_> = blocks.collect();

        let run = if wide == VECTOR && self.len(1).is_multiple_of(VECTOR) { VECTOR } else { 1 };
        emitter.in_vectors = run > 1;
        // A loop picks each run of the block in turn, so that what follows is in the shader only once.
        let runs = [height, width / run];
        s.times(self.tile.turns(s.count(runs[0] * runs[1])), |turn| {
            let (i, j) = (turn / runs[1], turn % runs[1] * run);
            let row = corner[0] + first[0] + i / tall * down + i % tall;
            let column = (corner[1] + first[1] + j / wide * along + j % wide) / run;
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

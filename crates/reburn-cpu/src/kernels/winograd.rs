//! The steps of a [`Winograd`](reburn_plan::winograd::Winograd) convolution.
//!
//! Only a few squares are at the points at a time. They stay on the stack and in cache, from the
//! image through the sixteen products to the result.

use std::mem::MaybeUninit;
use std::ops::Range;

use reburn_plan::ir::Elem;
use reburn_plan::view::Nest;
use reburn_plan::winograd::{BLOCK_BYTES, PANEL_VECTORS, POINTS, Step};
use reburn_plan::{LINE, part};

use super::matrix::{Table, multiply, prefetch};
use super::packing::GROUP;
use super::simd::{Isa, Vector, with_vector};
use super::squares::{Features, Filter, Grid, Pixels, Points, collect, spread};
use crate::Level;
use crate::command::{Address, Line, Slots};
use crate::threads::share_ranges;

/// The most bytes of a pixel's channels that are summed in registers at a time.
pub const DEPTH_BYTES: usize = 512;
/// The room at each point for the pixels of a job's squares. All sixteen take half a second-level cache.
pub const PIXEL_BYTES: usize = 15 << 10;
/// The same for one panel of their products.
pub const PRODUCT_BYTES: usize = 4 << 10;
/// The squares that a filter's gradient sums in registers at a time.
pub const SUMMED: usize = 32;

/// One step, cut into jobs for each filter.
pub struct Convolution {
    /// The image, the filter and the features. For [`Step::Spread`], the filter twice and then its result.
    pub starts: [Address; 3],
    /// The leading axes that the filter has, and the others.
    pub filters: Nest<3>,
    pub rows: Nest<3>,
    /// The image, the filter and the features. A step leaves unread those that it lacks, and that
    /// of a spread filter.
    pub grids: [Grid; 3],
    pub origin: [isize; 2],
    /// The numbers of inputs and outputs.
    pub channels: [usize; 2],
    /// From one input of a filter that is not spread to the next.
    pub input_stride: isize,
    /// How many inputs and outputs are taken at a time, in whole vectors. The outputs are one
    /// panel, except in [`Step::Filter`]. [`Step::Spread`] takes all the inputs.
    pub block: [usize; 2],
    /// The rows and the terms of the product at one point.
    pub tables: [Table; 2],
    pub jobs: usize,
    /// Whether the image and the features are too large to be in cache, and so are fetched ahead.
    pub distant: bool,
    pub add: bool,
    pub kernel: Kernel,
    pub threads: usize,
}

/// Does one job of the filter whose three arrays start at these pointers.
pub type Kernel = unsafe fn(&Convolution, [*mut u8; 3], usize);

pub fn kernel(level: Level, elem: Elem, step: Step) -> Kernel {
    fn pick<V: Vector>(step: Step) -> Kernel {
        match step {
            Step::Spread => spread_panel::<V>,
            Step::Features { .. } => features::<V>,
            Step::Filter { .. } => filter_block::<V>,
        }
    }
    with_vector!(level, elem, pick(step))
}

impl Convolution {
    pub unsafe fn run(&self, slots: Slots) {
        let each = |indices: Range<usize>| {
            for index in indices {
                let offsets = self.filters.at(index / self.jobs);
                // SAFETY: the caller's contract. No two jobs write one element.
                unsafe {
                    let start = |i: usize| slots.get::<u8>(self.starts[i]).offset(offsets[i]);
                    (self.kernel)(self, [start(0), start(1), start(2)], index % self.jobs);
                }
            }
        };
        share_ranges(self.threads, self.filters.count() * self.jobs, &each);
    }

    /// The squares of one filter, through all its rows.
    pub fn squares(&self) -> usize {
        self.rows.count() * self.grids[2].lens.iter().map(|len| len.div_ceil(2)).product::<usize>()
    }

    /// The squares from this one on.
    #[inline(always)]
    fn walk(&self, first: usize) -> Walk<'_> {
        let [down, across] = self.grids[2].lens.map(|len| len.div_ceil(2));
        let corner = [first / across % down, first % across].map(|index| 2 * index as isize);
        let row = first / (down * across);
        Walk { of: self, row, offsets: self.rows.at(row), corner }
    }

    /// Part `index` of the inputs or the outputs.
    #[inline(always)]
    fn channels(&self, side: usize, index: usize) -> Range<usize> {
        index * self.block[side]..self.channels[side].min((index + 1) * self.block[side])
    }
}

/// A square, and the way to the next.
#[derive(Clone)]
struct Walk<'a> {
    of: &'a Convolution,
    row: usize,
    offsets: [isize; 3],
    /// Its first feature.
    corner: [isize; 2],
}

impl Walk<'_> {
    #[inline(always)]
    fn advance(&mut self) {
        for side in [1, 0] {
            self.corner[side] += 2;
            if self.corner[side] < self.of.grids[2].lens[side] as isize {
                return;
            }
            self.corner[side] = 0;
        }
        self.row += 1;
        self.offsets = self.of.rows.at(self.row);
    }

    /// Asks the cache for some channels of the next `count` squares' own pixels (0) or features (2).
    #[inline(always)]
    fn fetch<T>(&mut self, count: usize, array: usize, start: *mut T, channels: Range<usize>) {
        let [down, across] = self.of.grids[array].strides;
        // The pixels above and to the left came with earlier squares.
        let shift = if array == 0 { self.of.origin.map(|origin| origin + 2) } else { [0; 2] };
        for _ in 0..count {
            let corner = (self.corner[0] + shift[0]) * down + (self.corner[1] + shift[1]) * across;
            let first = self.offsets[array] + corner + channels.start as isize;
            for offset in [0, across, down, down + across] {
                prefetch(start, first + offset, channels.len());
            }
            self.advance();
        }
    }

    #[inline(always)]
    fn pixels<T>(&self, image: *mut T, outside: *mut T) -> [[*mut T; 4]; 4] {
        let corner = [self.corner[0] + self.of.origin[0], self.corner[1] + self.of.origin[1]];
        self.of.grids[0].runs(image.wrapping_offset(self.offsets[0]), corner, outside)
    }

    #[inline(always)]
    fn features<T>(&self, features: *mut T, outside: *mut T) -> [[*mut T; 2]; 2] {
        self.of.grids[2].runs(features.wrapping_offset(self.offsets[2]), self.corner, outside)
    }
}

/// Room for so many lines at each point. One more keeps the sixteen in different sets of the cache.
type Room<const LINES: usize> = MaybeUninit<[([Line; LINES], Line); POINTS]>;

#[inline(always)]
fn points<T, const LINES: usize>(room: &mut Room<LINES>) -> Points<T> {
    Points { start: room.as_mut_ptr().cast(), pitch: (LINES + 1) * LINE / size_of::<T>() }
}

const ZEROS: [Line; DEPTH_BYTES / LINE] = [Line([0; LINE]); DEPTH_BYTES / LINE];

unsafe fn spread_panel<V: Vector>(of: &Convolution, [filter, _, out]: [*mut u8; 3], panel: usize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract.
        move || unsafe {
            let (width, inputs) = (PANEL_VECTORS * V::LANES, of.channels[0]);
            let (outputs, pitch) = (of.channels(1, panel), inputs * width);
            let out = Points { start: out.cast::<V::Elem>().add(panel * POINTS * pitch), pitch };
            if outputs.len() < width {
                out.start.write_bytes(0, POINTS * pitch);
            }
            for input in 0..inputs {
                let start = filter.cast::<V::Elem>().offset(input as isize * of.input_stride);
                let taps = of.grids[1].runs(start.add(outputs.start), [0, 0], start);
                spread::<V, Filter, 3>(&taps, out.skip(input * width), outputs.len());
            }
        },
    );
}

unsafe fn features<V: Vector>(of: &Convolution, [image, filter, out]: [*mut u8; 3], job: usize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract, and a job has so few squares that they fit the rooms.
        move || unsafe {
            let [image, filter, out] = [image, filter, out].map(<*mut u8>::cast::<V::Elem>);
            let mut pixels = Room::<{ PIXEL_BYTES / LINE }>::uninit();
            let mut products = Room::<{ PRODUCT_BYTES / LINE }>::uninit();
            let (pixels, products) = (points(&mut pixels), points(&mut products));
            // A square that overhangs the features writes to `spare`.
            let (mut zeros, mut spare) = (ZEROS, ZEROS);
            let (zeros, spare) = (zeros.as_mut_ptr().cast(), spare.as_mut_ptr().cast());

            let groups = part(of.squares().div_ceil(GROUP), of.jobs, job);
            let squares = groups.start * GROUP..of.squares().min(groups.end * GROUP);
            let ([depth, width], [rows, terms]) = (of.block, &of.tables);
            for chunk in 0..of.channels[0].div_ceil(depth) {
                let (inputs, mut walk) = (of.channels(0, chunk), of.walk(squares.start));
                for square in 0..squares.len() {
                    let runs = walk.pixels(image.add(inputs.start), zeros);
                    spread::<V, Pixels, 4>(&runs, pixels.skip(square * depth), inputs.len());
                    walk.advance();
                }
                let (rows, terms) = (&rows[..squares.len()], &terms[..inputs.len()]);
                for panel in 0..of.channels[1].div_ceil(width) {
                    let (outputs, pitch) = (of.channels(1, panel), of.channels[0] * width);
                    let start = filter.add(panel * POINTS * pitch + inputs.start * width);
                    let (weights, vectors) =
                        (Points { start, pitch }, outputs.len().div_ceil(V::LANES));
                    // This panel's features arrive meanwhile, and its share of the next job's pixels.
                    let (mut these, mut next) = (of.walk(squares.start), of.walk(squares.end));
                    let share = part(inputs.len(), of.channels[1].div_ceil(width), panel);
                    let share = inputs.start + share.start..inputs.start + share.end;
                    for point in 0..POINTS {
                        if of.distant {
                            let count = part(squares.len(), POINTS, point).len();
                            these.fetch(count, 2, out, outputs.clone());
                            next.fetch(count, 0, image, share.clone());
                        }
                        let arrays = [pixels.at(point), weights.at(point), products.at(point)];
                        multiply::<V>(arrays, [rows, terms], vectors, false);
                    }
                    let (add, mut walk) = (of.add || chunk > 0, of.walk(squares.start));
                    for square in 0..squares.len() {
                        let runs = walk.features(out.add(outputs.start), spare);
                        let own = products.skip(square * width);
                        collect::<V, Features, 2>(own, &runs, outputs.len(), add);
                        walk.advance();
                    }
                }
            }
        },
    );
}

unsafe fn filter_block<V: Vector>(of: &Convolution, arrays: [*mut u8; 3], job: usize) {
    const INPUTS: usize = BLOCK_BYTES[0];
    const OUTPUTS: usize = BLOCK_BYTES[1];
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract, and a block is so small that it fits the rooms.
        move || unsafe {
            let [image, out, features] = arrays.map(<*mut u8>::cast::<V::Elem>);
            let mut pixels = Room::<{ SUMMED * INPUTS / LINE }>::uninit();
            let mut seen = Room::<{ SUMMED * OUTPUTS / LINE }>::uninit();
            let mut sums = Room::<{ INPUTS / size_of::<f32>() * OUTPUTS / LINE }>::uninit();
            let (pixels, seen, sums) = (points(&mut pixels), points(&mut seen), points(&mut sums));
            let mut zeros = ZEROS;
            let zeros = zeros.as_mut_ptr().cast();

            let ([height, width], [rows, terms]) = (of.block, &of.tables);
            let across = of.channels[1].div_ceil(width);
            let (inputs, outputs) = (of.channels(0, job / across), of.channels(1, job % across));
            let (squares, vectors) = (of.squares(), outputs.len().div_ceil(V::LANES));
            let (rounds, mut walk) = (squares.div_ceil(SUMMED), of.walk(0));
            for round in 0..rounds {
                let count = part(squares, rounds, round).len();
                for square in 0..count {
                    let runs = walk.pixels(image.add(inputs.start), zeros);
                    spread::<V, Pixels, 4>(&runs, pixels.skip(square * height), inputs.len());
                    let runs = walk.features(features.add(outputs.start), zeros);
                    spread::<V, Features, 2>(&runs, seen.skip(square * width), outputs.len());
                    walk.advance();
                }
                let mut next = [walk.clone(), walk.clone()];
                for point in 0..POINTS {
                    if of.distant {
                        next[0].fetch(SUMMED / POINTS, 0, image, inputs.clone());
                        next[1].fetch(SUMMED / POINTS, 2, features, outputs.clone());
                    }
                    let arrays = [pixels.at(point), seen.at(point), sums.at(point)];
                    let tables = [&rows[..inputs.len()], &terms[..count]];
                    multiply::<V>(arrays, tables, vectors, round > 0);
                }
            }
            for (row, input) in inputs.enumerate() {
                let start = out.offset(input as isize * of.input_stride).add(outputs.start);
                let taps = of.grids[1].runs(start, [0, 0], start);
                collect::<V, Filter, 3>(sums.skip(row * width), &taps, outputs.len(), of.add);
            }
        },
    );
}

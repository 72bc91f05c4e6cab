//! Matrix products on tables of offsets.
//!
//! The rows and the sum may walk memory in any pattern. So a convolution reads its windows where
//! they are, and its transpose adds into them: no patch matrix is ever written.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use reburn_plan::LINE;
use reburn_plan::ir::Elem;
use reburn_plan::view::Nest;

use super::packing::{self, Panel};
use super::simd::{Isa, Vector, with_vector};
use crate::Level;
use crate::command::{Address, Line, Slots};
use crate::threads::{share, share_ranges};

/// The room for a packed panel of `b`, which is on the stack.
pub const PANEL_BYTES: usize = 32 << 10;

/// The part of `a` that a band of pieces shares, which should stay in the second-level cache. If it
/// is packed, it is on the stack too.
pub const BAND_BYTES: usize = 256 << 10;

/// The room for a packed band, whose last group of rows may be short and still takes a whole place.
pub const BAND_ROOM: usize = BAND_BYTES + (16 << 10);

/// Pairs of offsets in elements.
pub type Table = Arc<[[isize; 2]]>;

/// `c[row, j] = Σ a[row, term] b[term, j]` for each position of `batch`, with `j` contiguous in `c`.
pub struct Product {
    /// `a`, `b` and `c`.
    pub starts: [Address; 3],
    pub batch: Nest<3>,
    /// Offsets in `a` and `c`.
    pub rows: Table,
    /// Offsets in `a` and `b`.
    pub terms: Table,
    /// From one column of `b` to the next. Unless it is one, panels are packed.
    pub column_stride: isize,
    /// If panels of `b` are packed first, offsets in `a` and in the panel.
    pub packed: Option<Table>,
    /// If bands of `a` are packed as well, offsets in the band and in `c`. Those of `packed` are then
    /// in the band too.
    pub packed_rows: Option<Table>,
    /// Whether such a band holds [groups](packing::groups) of rows, and not one row after another.
    pub grouped: bool,
    /// The elements from one term of a packed panel to the next.
    pub pitch: usize,
    /// Whether the next band is fetched ahead, which takes as much cache again.
    pub distant_rows: bool,
    /// How many terms are summed in registers at a time.
    pub depth: usize,
    /// The pieces of `c`, in bands that share their rows.
    pub pieces: Box<[Piece]>,
    pub pieces_per_band: usize,
    /// Whether each thread takes one range of columns. It must if rows of `c` may overlap, and it
    /// then reads the longest runs of `b`.
    pub by_columns: bool,
    /// Whether `b` and `c` are too large to be in cache, and so are fetched ahead.
    pub distant: bool,
    /// Whether to add to `c`.
    pub add: bool,
    pub kernel: Kernel,
    pub threads: usize,
}

/// Some rows of one panel of columns.
pub struct Piece {
    pub first_row: usize,
    pub first_column: usize,
    pub width: usize,
    /// Two heights of register tile, each with the number of such tiles.
    pub tiles: [(usize, usize); 2],
}

impl Piece {
    pub fn rows(&self) -> Range<usize> {
        let count: usize = self.tiles.iter().map(|(height, tiles)| height * tiles).sum();
        self.first_row..self.first_row + count
    }
}

/// Computes these pieces, counted through the whole batch.
pub type Kernel = unsafe fn(&Product, Slots, Range<usize>);

/// The kernel, with room for a band of `a` if it `packs_rows`.
pub fn kernel(level: Level, elem: Elem, packs_rows: bool) -> Kernel {
    fn pick<V: Vector>(packs_rows: bool) -> Kernel {
        if packs_rows { pieces::<V, { BAND_ROOM / LINE }> } else { pieces::<V, 0> }
    }
    with_vector!(level, elem, pick(packs_rows))
}

/// The most vectors across a register tile.
pub fn max_vectors(level: Level) -> usize {
    if matches!(level, Level::Avx512 | Level::Neon) { 4 } else { 3 }
}

/// The most rows in a register tile of so many vectors.
pub fn max_rows(level: Level, vectors: usize) -> usize {
    if vectors == 3 && max_vectors(level) == 3 { 4 } else { 6 }
}

impl Product {
    pub unsafe fn run(&self, slots: Slots) {
        let pieces = self.batch.count() * self.pieces.len();
        // SAFETY: the caller's contract. With threads, no two pieces write one element.
        let part = |range| unsafe { (self.kernel)(self, slots, range) };
        if self.threads == 1 {
            part(0..pieces);
        } else if self.by_columns {
            share(self.threads, self.threads, &|thread| {
                let own = reburn_plan::part(self.pieces_per_band, self.threads, thread);
                (0..pieces)
                    .step_by(self.pieces_per_band)
                    .for_each(|band| part(band + own.start..band + own.end));
            });
        } else {
            share_ranges(self.threads, pieces, &part);
        }
    }
}

/// A column of register tiles.
struct Column<'a, T> {
    a: *const T,
    b: *const T,
    c: *mut T,
    rows: &'a [[isize; 2]],
    terms: &'a [[isize; 2]],
    width: usize,
    /// Where the last vector starts in `b`. In `c` it steps back to end with the panel.
    last: usize,
    add: bool,
}

unsafe fn pieces<V: Vector, const BAND_LINES: usize>(
    product: &Product,
    slots: Slots,
    range: Range<usize>,
) {
    let mut room = MaybeUninit::<[Line; BAND_LINES]>::uninit();
    let packed_band = product.packed_rows.as_ref().filter(|_| BAND_LINES > 0);
    let mut panel = MaybeUninit::<[Line; PANEL_BYTES / size_of::<Line>()]>::uninit();
    let panel = panel.as_mut_ptr().cast::<V::Elem>();
    let stride = product.column_stride;
    let (count, per_band) = (product.pieces.len(), product.pieces_per_band);
    let (mut position, mut first) =
        if range.start == 0 { (0, 0) } else { (range.start / count, range.start % count) };
    let mut left = range.len();
    while left > 0 {
        let end = if count == per_band { count } else { (first / per_band + 1) * per_band };
        let band = &product.pieces[first..end.min(first + left)];
        let offsets = product.batch.at(position);
        // SAFETY: the caller's contract, and `depth` is such that a panel and a band fit their room.
        unsafe {
            let [a, b, c] =
                [0, 1, 2].map(|i| slots.get::<V::Elem>(product.starts[i]).offset(offsets[i]));
            let mut done = 0;
            while done < product.terms.len() {
                let span = done..product.terms.len().min(done + product.depth);
                let (terms, own) = (&product.terms[span.clone()], band[0].rows());
                let later =
                    &product.terms[span.end..product.terms.len().min(span.end + span.len())];
                // Where the band starts within a term, and the terms of it that are still to be fetched.
                let top = a.wrapping_offset(product.rows[own.start][0]);
                let mut wanted = if product.distant_rows { later } else { &[] };
                let (mut a, mut rows) = (a, &product.rows);
                if let Some(packed) = packed_band {
                    let room = room.as_mut_ptr().cast();
                    let pack = if product.grouped { packing::groups } else { packing::rows };
                    pack(a, [&rows[own.clone()], terms, &packed[own.clone()]], room);
                    (a, rows) = (room, packed);
                }
                let columns = |piece: &Piece| b.offset(piece.first_column as isize * stride);
                for (index, piece) in band.iter().enumerate() {
                    let (width, vectors) = (piece.width, piece.width.div_ceil(V::LANES));
                    let mut column = Column {
                        a,
                        b: columns(piece),
                        c: c.add(piece.first_column),
                        rows: &[],
                        terms,
                        width,
                        last: width.saturating_sub(V::LANES),
                        add: product.add || done > 0,
                    };
                    if let Some(packed) = &product.packed {
                        let own =
                            Panel { b: column.b, terms, width, room: panel, pitch: product.pitch };
                        match stride {
                            1 => packing::columns::<V>(own),
                            _ => packing::transposed::<V>(own, stride),
                        }
                        column = Column {
                            b: panel,
                            terms: &packed[span.clone()],
                            last: (vectors - 1) * V::LANES,
                            ..column
                        };
                    }
                    let (mut row, tiles) =
                        (piece.first_row, piece.tiles.iter().filter(|(_, tiles)| *tiles > 0));
                    if !product.distant {
                        for &(height, count) in tiles {
                            column.rows = &rows[row..row + height * count];
                            tile_kernel::<V>(height, vectors)(&column);
                            row += height * count;
                        }
                        continue;
                    }
                    // Each tile asks for its share of the next panel, which arrives as it computes.
                    let (next, terms) =
                        band.get(index + 1).map_or((&band[0], later), |next| (next, terms));
                    let count = piece.tiles[0].1 + piece.tiles[1].1;
                    let lines =
                        if stride == 1 || terms.is_empty() { terms.len() } else { next.width };
                    let (share, mut asked) = (lines.div_ceil(count), 0);
                    let rows_share = wanted.len().div_ceil(count * (band.len() - index));
                    for height in
                        tiles.flat_map(|&(height, count)| std::iter::repeat_n(height, count))
                    {
                        column.rows = &rows[row..row + height];
                        column.rows.iter().for_each(|at| prefetch(column.c, at[1], width));
                        for line in asked..lines.min(asked + share) {
                            if stride == 1 {
                                prefetch(columns(next), terms[line][1], next.width);
                            } else {
                                let offset = terms[0][1] + line as isize * stride;
                                prefetch(columns(next), offset, terms.len());
                            }
                        }
                        let now;
                        (now, wanted) = wanted.split_at(rows_share.min(wanted.len()));
                        now.iter().for_each(|at| prefetch(top, at[0], own.len()));
                        tile_kernel::<V>(height, vectors)(&column);
                        (row, asked) = (row + height, asked + share);
                    }
                }
                done = span.end;
            }
        }
        (first, left) = (first + band.len(), left - band.len());
        if first == count {
            (position, first) = (position + 1, 0);
        }
    }
}

/// `c = a · b` for arrays that are in cache and that end with whole vectors, by the tables of a [`Product`].
#[inline(always)]
pub(super) unsafe fn multiply<V: Vector>(
    [a, b, c]: [*mut V::Elem; 3],
    [rows, terms]: [&[[isize; 2]]; 2],
    vectors: usize,
    add: bool,
) {
    let count = rows.len().div_ceil(packing::GROUP);
    let (short, tall) = (rows.len() / count, rows.len() % count);
    let (upper, lower) = rows.split_at(tall * (short + 1));
    for first in (0..vectors).step_by(2) {
        let (vectors, skipped) = ((vectors - first).min(2), first * V::LANES);
        let (width, last) = (vectors * V::LANES, (vectors - 1) * V::LANES);
        for (height, rows) in [(short + 1, upper), (short, lower)] {
            if !rows.is_empty() {
                // SAFETY: the caller's contract.
                unsafe {
                    let (b, c) = (b.add(skipped), c.add(skipped));
                    tile_kernel::<V>(height, vectors)(&Column {
                        a,
                        b,
                        c,
                        rows,
                        terms,
                        width,
                        last,
                        add,
                    });
                }
            }
        }
    }
}

/// Asks the cache for `len` elements from an offset on.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn prefetch<T>(start: *const T, offset: isize, len: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        let (row, mut byte) = (start.wrapping_offset(offset).cast::<i8>(), 0);
        while byte < len * size_of::<T>() {
            // SAFETY: a prefetch reads nothing, and every x86-64 processor has it.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(row.wrapping_add(byte + size_of::<Line>() - 1)) };
            byte += size_of::<Line>();
        }
    }
}

#[inline(always)]
fn tile_kernel<V: Vector>(height: usize, vectors: usize) -> unsafe fn(&Column<V::Elem>) {
    macro_rules! heights {
        ($vectors:literal: $($height:literal)* | $most:literal) => {
            match height {
                $($height => tiles::<V, $height, $vectors>,)*
                _ => tiles::<V, $most, $vectors>,
            }
        };
    }
    match vectors {
        1 => heights!(1: 1 2 3 4 5 | 6),
        2 => heights!(2: 1 2 3 4 5 | 6),
        _ if const { <V::Isa as pulp::Simd>::REGISTER_COUNT < 32 } => heights!(3: 1 2 3 | 4),
        3 => heights!(3: 1 2 3 4 5 | 6),
        _ => heights!(4: 1 2 3 4 5 | 6),
    }
}

/// Runs the body for each number below a small constant, unrolled at any optimisation level.
macro_rules! unrolled {
    ($index:ident < $count:ident, $body:block) => {
        unrolled!($index < $count, $body, 0 1 2 3 4 5)
    };
    ($index:ident < $count:ident, $body:block, $($value:literal)*) => {{
        $(if const { $value < $count } {
            let $index = const { if $value < $count { $value } else { 0 } };
            $body
        })*
    }};
}

unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize>(column: &Column<V::Elem>) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. A panel narrower than a vector is packed into whole ones.
        move || unsafe {
            let &Column { a, b, c, terms, width, last, add, .. } = column;
            let narrow = VECTORS == 1 && width < V::LANES;
            let start = |j: usize, last: usize| if j + 1 == VECTORS { last } else { j * V::LANES };
            for rows in column.rows.as_chunks::<ROWS>().0 {
                let mut sums = [[V::of(0.0); VECTORS]; ROWS];
                let mut lefts = [a; ROWS];
                unrolled!(i < ROWS, { lefts[i] = a.offset(rows[i][0]) });
                for &[left, right] in terms {
                    let mut vectors = [V::of(0.0); VECTORS];
                    unrolled!(j < VECTORS, {
                        vectors[j] = V::load(b.add(start(j, last)).offset(right))
                    });
                    unrolled!(i < ROWS, {
                        let factor = V::splat(*lefts[i].offset(left));
                        unrolled!(j < VECTORS, {
                            sums[i][j] = factor.mul_add(vectors[j], sums[i][j])
                        });
                        // Four rows of three use all sixteen registers. Without this empty barrier
                        // LLVM loads the next factor early, and spills a sum to make room.
                        #[cfg(all(target_arch = "x86_64", not(miri)))]
                        if const { V::Isa::AVX && VECTORS == 3 } {
                            std::arch::asm!("", options(nostack, preserves_flags));
                        }
                    });
                }
                unrolled!(i < ROWS, {
                    let (to, mut row) = (c.offset(rows[i][1]), sums[i]);
                    if narrow {
                        if add { row[0] + V::load_part(to, width) } else { row[0] }
                            .store_part(to, width);
                    } else {
                        // The last two vectors may overlap, so all are read before any is written.
                        let last = width - V::LANES;
                        if add {
                            unrolled!(j < VECTORS, {
                                row[j] = row[j] + V::load(to.add(start(j, last)))
                            });
                        }
                        unrolled!(j < VECTORS, { row[j].store(to.add(start(j, last))) });
                    }
                });
            }
        },
    );
}

//! Cuts a matrix product into pieces that suit the registers and the caches.

use reburn_plan::ir::Write;
use reburn_plan::view::{Dim, Dims, Nest, View, offsets};
use reburn_plan::{LINE, part};

use super::Emitter;
use super::commands::nest_bytes;
use crate::Level;
use crate::command::Command;
use crate::kernels::dots;
use crate::kernels::matrix::{self, BAND_BYTES, BAND_ROOM, PANEL_BYTES, Piece, Product, Table};
use crate::kernels::packing::GROUP;
use crate::threads::JOBS_PER_THREAD;

/// The rows of a band: enough to pay for packing a panel, and few enough that `c` stays in cache.
const BAND_ROWS: (usize, usize) = (48, 960);
/// A band that is cut only to occupy a thread has this many rows, which is two register tiles.
const THREAD_ROWS: usize = 12;

/// The first-level cache, and the page that each of its ways spans.
const FIRST_CACHE: usize = 32 << 10;
const PAGE: usize = 4 << 10;
/// A row of this many bytes is long enough for the prefetcher to follow, and to pay for packing `a`.
const LONG_ROW: usize = PAGE / 2;
/// Neighbouring rows of `a` are packed in groups if their terms lie this far apart, so that the
/// processor's habit of fetching lines in pairs is wasted.
const GROUPING_GAP: usize = 2 * LINE;
/// That pays once a row of `c` has this many bytes: four narrow panels then share the copy.
const GROUPING_ROW: usize = 256;
/// What a panel may take of that cache, which it shares with `a`.
const PANEL_SHARE: usize = 20 << 10;
/// The rows beyond which packing pays: one register tile if the panel overflows the places that it
/// has in the cache several times over, and otherwise four.
const PACKING_ROWS: (usize, usize) = (6, 24);
/// Factors that are in the second-level cache are read from there as fast as they are multiplied, if
/// their terms lie at most this many bytes apart. Up to this many rows, packing them is a loss.
const NEAR: (usize, usize) = (4 * LINE, 64);
/// With fewer terms, a register tile ends before what it prefetched has come.
const PREFETCH_DEPTH: usize = 64;

/// With up to this many rows, memory and not arithmetic bounds a product with a large `b`.
const STREAM_ROWS: usize = 8;
/// Such a `b` is read along its rows, so many at once: as many as the first-level cache has ways,
/// and the processor's prefetcher follows them all.
const STREAMS: usize = 8;

/// The two walks whose offsets a table pairs. The second may be longer.
pub type Pattern = [Dims; 2];

impl Emitter<'_> {
    pub(super) fn product(&mut self, views: [&View; 3], write: Write) -> Command {
        let ([_, b, c], level) = (views, self.options.level());
        let (elem, last) = (self.elem(c), c.dims.len() - 1);
        let axes = |of_b: Option<bool>, of_c: bool| {
            let has = move |&axis: &usize| {
                of_b.is_none_or(|of_b| of_b == (b.dims[axis].stride != 0))
                    && of_c == (c.dims[axis].stride != 0)
            };
            Nest::of(views, (0..last).filter(has))
        };
        let (batch, rows, terms) =
            (axes(Some(true), true), axes(Some(false), true), axes(None, false));
        let (height, width, lanes) = (rows.count(), c.dims[last].len, level.bytes() / elem.size());

        let column_stride = if width > 1 { b.dims[last].stride } else { 1 };

        // Panels of two vectors take least cache, so wider ones must save a twentieth of the tiles.
        let (vectors, most) = (width.div_ceil(lanes), matrix::max_vectors(level));
        let tiles = |panels: usize| {
            let panels = (0..panels).map(|panel| part(vectors, panels, panel).len());
            panels.map(|vectors| height.div_ceil(matrix::max_rows(level, vectors))).sum::<usize>()
        };
        let (narrow, wide) = ((vectors / 2).max(1), vectors.div_ceil(most));
        let panels = if 20 * tiles(wide) < 19 * tiles(narrow) { wide } else { narrow };
        let widest = vectors.div_ceil(panels);
        // Within their share, AVX-512's wide panels are so shallow that the extra passes over a
        // wide `c` cost more than crowding the cache does.
        let room = if level == Level::Avx512 && panels > 2 { PANEL_BYTES } else { PANEL_SHARE };
        let hardware = self.options.hardware();
        let [fetch_a, fetch_b, fetch_c] =
            [height * terms.count(), terms.count() * width, height * width]
                .map(|count| hardware.fetch(count * elem.size()));
        // A deep panel takes a line or two from each of many pages, which no prefetcher foresees.
        let streams = column_stride == 1
            && fetch_b > 0
            && height <= STREAM_ROWS
            && width * elem.size() >= LONG_ROW;
        let deepest = if streams { STREAMS } else { room / (widest * level.bytes()) };
        let depth = terms.count().div_ceil(terms.count().div_ceil(deepest));
        let band_rows = (BAND_BYTES / (depth * elem.size())).clamp(BAND_ROWS.0, BAND_ROWS.1);

        // Two vectors are multiplied in a cycle, while memory is read.
        let fetching = batch.count() * (fetch_a + fetch_b + fetch_c);
        let threads = hardware.threads_for((c.count() / (2 * lanes)).max(fetching));
        let by_columns = write == Write::Overlap || (streams && batch.count() == 1);
        let threads = if by_columns { threads.min(panels) } else { threads };
        let for_threads =
            (2 * threads - 1).div_ceil(batch.count() * panels).min(height.div_ceil(THREAD_ROWS));
        let bands = height.div_ceil(band_rows).max(for_threads);

        let pieces = pieces(level, lanes, [height, width], [bands, panels]);
        // A panel whose terms lie far apart fills few sets of the cache, so it is worth packing
        // if many rows use it. A narrow one must be, to be read in whole vectors.
        let spread = |nest: &Nest<3>, view: usize| {
            nest.0.last().map_or(0, |(_, strides)| strides[view].unsigned_abs()) * elem.size()
        };
        let gap = spread(&terms, 1);
        let places = FIRST_CACHE >> gap.trailing_zeros().clamp(LINE.ilog2(), PAGE.ilog2());
        let crowded = gap > widest * level.bytes() && (depth > places / 2 || gap > PAGE / 2);
        let paying = if depth > 4 * places { PACKING_ROWS.0 } else { PACKING_ROWS.1 };
        let near = fetch_a + fetch_b == 0 && gap <= NEAR.0 && height <= NEAR.1;
        let packs = width < lanes || column_stride != 1 || (crowded && height > paying && !near);
        // So do rows or terms of `a` that lie a page apart. Each job packs its own band, so it needs
        // many columns: a whole band if there are plenty, and otherwise a thread's share of one.
        let apart = |nest: &Nest<3>| spread(nest, 0) >= PAGE;
        let plenty = batch.count() * bands >= JOBS_PER_THREAD * threads;
        let columns = if plenty { width } else { width / threads };
        // Rows that are neighbours are read a few bytes to the line, however near the terms lie.
        let grouped = spread(&rows, 0) == elem.size() && spread(&terms, 0) >= GROUPING_GAP;
        let pays = if grouped {
            columns * elem.size() >= GROUPING_ROW
        } else {
            (apart(&rows) || apart(&terms)) && columns * elem.size() >= LONG_ROW
        };
        let band_bytes = height.div_ceil(bands).next_multiple_of(GROUP) * depth * elem.size();
        let packs_rows = packs && pays && band_bytes <= BAND_ROOM;
        let (group, pitch) = (if grouped { GROUP } else { 1 }, widest * lanes);
        let packed = packs.then(|| {
            let spans = Dim::new(terms.count().div_ceil(depth), 0);
            let dense = |stride: usize| Dims::from_iter([spans, Dim::new(depth, stride as isize)]);
            self.table([if packs_rows { dense(group) } else { terms.dims(0) }, dense(pitch)])
        });
        let packed_rows = packs_rows.then(|| {
            let places = (0..bands).flat_map(|band| 0..part(height, bands, band).len());
            let places = places.map(|row| (row / group * group * depth + row % group) as isize);
            let table: Table = places.zip(offsets(&rows.dims(2))).map(Into::into).collect();
            self.code.bytes += size_of_val(&*table) + 2 * size_of::<usize>();
            table
        });
        let kernel = match terms.0[..] {
            [(len, [1, 1, _])] if width == 1 && len >= lanes => dots::kernel(level, elem),
            _ => matrix::kernel(level, elem, packs_rows),
        };
        let extra = size_of_val(&*pieces) + nest_bytes(c);
        let product = Product {
            starts: views.map(|view| self.address(view)),
            batch,
            rows: self.table([rows.dims(0), rows.dims(2)]),
            terms: self.table([terms.dims(0), terms.dims(1)]),
            column_stride,
            packed,
            packed_rows,
            grouped,
            pitch,
            distant_rows: grouped && fetch_a > 0 && band_bytes <= BAND_BYTES / 2,
            depth,
            pieces,
            pieces_per_band: panels,
            by_columns: by_columns || (packs_rows && !plenty),
            distant: depth >= PREFETCH_DEPTH
                && terms.count().max(height) * width * elem.size() >= FIRST_CACHE,
            add: write != Write::Set,
            kernel,
            threads,
        };
        Command::Product(self.boxed(product, extra))
    }

    pub(super) fn table(&mut self, pattern: Pattern) -> Table {
        let build = |[first, second]: &Pattern| {
            let table: Table =
                offsets(first).into_iter().zip(offsets(second)).map(Into::into).collect();
            self.code.bytes += size_of_val(&*table) + 2 * size_of::<usize>();
            table
        };
        self.offsets.entry(pattern).or_insert_with_key(build).clone()
    }
}

/// A result of this height and width, cut evenly into so many bands and panels.
fn pieces(
    level: Level,
    lanes: usize,
    [height, width]: [usize; 2],
    [bands, panels]: [usize; 2],
) -> Box<[Piece]> {
    let mut pieces = Vec::with_capacity(bands * panels);
    for band in (0..bands).map(|band| part(height, bands, band)) {
        for panel in (0..panels).map(|panel| part(width.div_ceil(lanes), panels, panel)) {
            let tiles = band.len().div_ceil(matrix::max_rows(level, panel.len()));
            let (short, tall) = (band.len() / tiles, band.len() % tiles);
            pieces.push(Piece {
                first_row: band.start,
                first_column: panel.start * lanes,
                width: width.min(panel.end * lanes) - panel.start * lanes,
                tiles: [(short + 1, tall), (short, tiles - tall)],
            });
        }
    }
    pieces.into()
}

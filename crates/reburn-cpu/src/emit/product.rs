//! Cuts a matrix product into pieces that suit the registers and the caches.

use reburn_plan::ir::Write;
use reburn_plan::part;
use reburn_plan::view::{Dims, Nest, View, offsets};

use super::Emitter;
use super::steps::nest_bytes;
use crate::Level;
use crate::kernels::matrix::{self, PANEL_BYTES, Piece, Product, Table};
use crate::step::Step;

/// The part of `a` that a band of pieces shares, which should stay in the second-level cache.
const BAND_BYTES: usize = 256 << 10;

/// The two walks whose offsets a table pairs. The second may be longer.
pub type Pattern = [Dims; 2];

impl Emitter<'_> {
    pub(super) fn product(&mut self, views: [&View; 3], write: Write) -> Step {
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

        // Panels of two vectors take least cache, so wider ones must fill the registers better.
        let (vectors, most) = (width.div_ceil(lanes), matrix::max_vectors(level));
        let tiles = |panels: usize| {
            let panels = (0..panels).map(|panel| part(vectors, panels, panel).len());
            panels.map(|vectors| height.div_ceil(matrix::max_rows(level, vectors))).sum::<usize>()
        };
        let (narrow, wide) = ((vectors / 2).max(1), vectors.div_ceil(most));
        let panels = if 20 * tiles(wide) < 19 * tiles(narrow) { wide } else { narrow };
        let widest = vectors.div_ceil(panels);
        // A panel shares the first-level cache with `a`. But AVX-512's wide panels are then so
        // shallow that the extra passes over a wide `c` cost more than crowding the cache does.
        let room = if level == Level::Avx512 && panels > 2 { PANEL_BYTES } else { 20 << 10 };
        let depth = terms.count().div_ceil(terms.count().div_ceil(room / (widest * level.bytes())));
        let band_rows = (BAND_BYTES / (depth * elem.size())).clamp(48, 960);
        let overlaps = write == Write::Overlap;
        let threads = self.options.hardware().threads_for(c.count() / (2 * lanes));
        let threads = if overlaps { threads.min(panels) } else { threads };
        let for_threads =
            (2 * threads - 1).div_ceil(batch.count() * panels).min(height.div_ceil(12));
        let bands = height.div_ceil(band_rows).max(for_threads);

        let mut pieces = Vec::with_capacity(bands * panels);
        for band in (0..bands).map(|band| part(height, bands, band)) {
            for panel in (0..panels).map(|panel| part(vectors, panels, panel)) {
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
        // A panel whose terms lie far apart fills few sets of the cache, so it is worth packing
        // if many rows use it. A narrow one must be, to be read in whole vectors.
        let spread =
            terms.0.last().map_or(0, |(_, strides)| strides[1].unsigned_abs()) * elem.size();
        let places = (32 << 10) >> spread.trailing_zeros().clamp(6, 12);
        let crowded = spread > widest * level.bytes() && (depth > places / 2 || spread > 2048);
        let packed = (width < lanes
            || (crowded && height > if depth > 4 * places { 6 } else { 24 }))
        .then(|| {
            let panel = [(terms.count().div_ceil(depth), 0), (depth, (widest * lanes) as isize)];
            self.table([
                terms.dims(0),
                panel
                    .into_iter()
                    .map(|(len, stride)| reburn_plan::view::Dim::new(len, stride))
                    .collect(),
            ])
        });
        let product = Product {
            starts: views.map(|view| self.address(view)),
            batch,
            rows: self.table([rows.dims(0), rows.dims(2)]),
            terms: self.table([terms.dims(0), terms.dims(1)]),
            packed,
            depth,
            pieces: pieces.into(),
            pieces_per_band: panels,
            overlaps,
            distant: depth >= 64 && terms.count().max(height) * width * elem.size() >= 32 << 10,
            add: write != Write::Set,
            kernel: matrix::kernel(level, elem),
            threads,
        };
        let extra = size_of_val(&*product.pieces) + nest_bytes(c);
        Step::Product(self.boxed(product, extra))
    }

    fn table(&mut self, pattern: Pattern) -> Table {
        let build = |[first, second]: &Pattern| {
            let table: Table =
                offsets(first).into_iter().zip(offsets(second)).map(Into::into).collect();
            self.code.bytes += size_of_val(&*table) + 2 * size_of::<usize>();
            table
        };
        self.offsets.entry(pattern).or_insert_with_key(build).clone()
    }
}

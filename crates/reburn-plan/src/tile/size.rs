//! Whether a region gains from tiles, and how many rows one has.
//!
//! A tile keeps its own values in cache, and pays for that by reading again all that has no rows,
//! such as weights. So a small network gets small tiles, and a wide one large tiles or none.
//! Tiles also bound memory, which decides where there is a budget or much to save.

use super::load::Load;
use crate::cost::{self, DISPATCH, SHARED_CACHE};
use crate::{Hardware, part};

/// Fusion and reuse leave about one in this many of a tile's values in memory at once.
const REUSE: f64 = 6.0;
/// A tile's arithmetic is at least this many times what it costs to have one more tile.
const PAYBACK: f64 = 12.0;
/// The rows must have this many times the bytes of what tiles don't keep in cache: the sums, of
/// which each thread has its own, and the rows that enter or leave the region.
pub const MAJORITY: f64 = 4.0;
/// A region that holds more than this many times a core's cache is cut for memory's sake. That is
/// about 80 MB, where a call's working memory begins to outweigh the rest of a process.
const ROOMY: f64 = 256.0;
/// Threads that each take their own tiles are busy for at least this share of the time.
const BUSY: f64 = 0.7;
/// The bytes of a sum that a tile adds its share to in one cycle: a load and a store of a vector.
const SUMMED_PER_CYCLE: f64 = 16.0;

/// A multiple of this many rows is whole vectors, whichever axis they run along.
const ALIGNED: usize = 16;
/// What a tile of any other size is taken to cost, for the part of a vector that ends each run.
const RAGGED: f64 = 1.05;
/// What a last, shorter tile is taken to cost, since it is compiled separately.
const WITH_REST: f64 = 1.01;
/// Above this many rows, only aligned sizes are tried.
const FINE: usize = 512;
/// The most sizes that are tried, which keeps planning independent of the arrays.
const TRIES: usize = 4096;

/// How a region is cut.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// The rows in a tile.
    pub tile: usize,
    /// The threads that take tiles. If it is one, each operation shares out its own work.
    pub lanes: usize,
    /// Whether a tile holds so much that its own regions are worth a look.
    pub nested: bool,
}

/// How a region is cut, whatever its rows.
#[derive(Clone, Copy, Debug)]
pub enum Fit {
    /// As one tile.
    Whole,
    /// By its load, which was found for `len` rows, where it gave this size.
    Tiles { load: Load, len: usize, majority: f64, size: Size },
}

impl Fit {
    /// `None` if the region is better run whole.
    pub fn of(
        load: Load,
        len: usize,
        hardware: &Hardware,
        room: f64,
        majority: f64,
    ) -> Option<Self> {
        let size = choose(&load, len, hardware, room, majority)?;
        Some(Self::Tiles { load, len, majority, size })
    }

    /// The size for so many rows, which are about as many as it was found for.
    pub fn size_for(self, rows: usize, hardware: &Hardware, room: f64) -> Size {
        match self {
            Self::Whole => Size { tile: rows, lanes: 1, nested: false },
            Self::Tiles { len, size, .. } if len == rows => size,
            Self::Tiles { load, len, majority, size } => {
                choose(&load.scaled(rows as f64 / len as f64), rows, hardware, room, majority)
                    .or((size.tile < rows).then_some(size))
                    .unwrap_or_else(|| Self::Whole.size_for(rows, hardware, room))
            }
        }
    }
}

/// How to cut a region of `len` rows, unless it is better run whole. Where they can, the tiles that
/// are in progress hold no more than `room` bytes together.
fn choose(load: &Load, len: usize, hardware: &Hardware, room: f64, majority: f64) -> Option<Size> {
    let (threads, row) = (hardware.threads_for(load.work as usize), load.held / len as f64);
    let has_cache = hardware.cache_bytes > 0;
    let mut chosen = has_cache.then(|| fastest(load, len, hardware, majority)).flatten();
    let at_once = chosen.map_or(len, |(tile, lanes)| tile * lanes);
    if at_once as f64 * row > room && load.leaving < load.held {
        let rows = (room / row) as usize;
        let each_its_own = rows >= threads && load.sums * threads as f64 <= room;
        let lanes = if each_its_own { threads } else { 1 };
        chosen = Some(((rows / lanes).max(1), lanes));
    }
    let (tile, lanes) = chosen.filter(|&(tile, _)| tile < len)?;
    let nested = (tile * lanes) as f64 * row > room.min(ROOMY * hardware.cache_bytes as f64);
    Some(Size { tile, lanes, nested })
}

/// The rows in a tile and the number of threads, where memory is not short.
fn fastest(load: &Load, len: usize, hardware: &Hardware, majority: f64) -> Option<(usize, usize)> {
    let Load { operations, work, large, rows, distinct, held, sums, weights, reread, .. } = *load;
    let threads = hardware.threads_for(work as usize);
    let (lanes, crossing) = (threads.min(len), load.entering + load.leaving);
    if work < 2.0 * hardware.grain as f64 || majority * crossing.max(sums * lanes as f64) > rows {
        return None;
    }
    let (cache, most) = (hardware.cache_bytes as f64, len.div_ceil(lanes));
    let (row_work, row_bytes) = (work / len as f64, rows / len as f64);
    let paying = |overhead: f64| PAYBACK * overhead / row_work;

    let mut overhead = operations * DISPATCH.min(hardware.grain) as f64 + sums / SUMMED_PER_CYCLE;
    let fitting = REUSE * cache * len as f64 / distinct;
    let mut ideal = fitting.max(paying(overhead)).max(1.0);
    // Such a tile saves a write and a read of its own values, if they fit. If it fetches more than
    // that in weights, it is they that decide its size.
    let saved = 2.0 * fitting.min(ideal).min(most as f64) * row_bytes;
    let by_weights = weights > cache && reread > saved;
    if by_weights {
        // Each thread would wait for all the weights, and for longer than it computes.
        if cost::moving(reread) > most as f64 * row_work {
            return None;
        }
        overhead += cost::moving(reread);
        ideal = ideal.max(paying(overhead));
    }
    let even = |ideal: f64, lanes: usize| {
        let ideal = (ideal as usize).min(len.div_ceil(lanes));
        Some((evenest(ideal, len, lanes, |rows| rows as f64 * row_work + overhead)?, lanes))
    };
    // Large operations use threads by themselves, and share out the weights as they do. So then
    // the cache is the only gain, and it takes many rows and more than one tile for each thread.
    // Failing that, tiles that run one after another still save memory.
    if large > work / 2.0 {
        let idle = (len as f64) < BUSY * (threads * most) as f64;
        let one_each = ideal >= most as f64;
        if held > ROOMY * cache && (idle || one_each) {
            return even(ideal, 1).filter(|&(tile, _)| tile <= len.div_ceil(2));
        } else if rows < SHARED_CACHE * cache || idle || (by_weights && ideal > most as f64) {
            return None;
        }
    }
    even(ideal, lanes)
}

/// The size from half of `ideal` up to it with which the last thread ends soonest. `time` is the
/// cycles of a tile of so many rows.
fn evenest(ideal: usize, len: usize, lanes: usize, time: impl Fn(usize) -> f64) -> Option<usize> {
    let makespan = |tile: usize| {
        let tiles = |lane| part(len / tile, lanes, lane).len() as f64 * time(tile);
        let (rest, compiling) =
            if len.is_multiple_of(tile) { (0.0, 1.0) } else { (time(len % tile), WITH_REST) };
        let ragged = if tile < ALIGNED || tile.is_multiple_of(ALIGNED) { 1.0 } else { RAGGED };
        tiles(0).max(tiles(lanes - 1) + rest) * ragged * compiling
    };
    let step = if ideal > FINE { ALIGNED } else { 1 };
    let near = ((ideal / 2).next_multiple_of(step).max(1)..=ideal).step_by(step).take(TRIES);
    near.min_by(|&a, &b| makespan(a).total_cmp(&makespan(b)))
}

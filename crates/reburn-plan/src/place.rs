//! Gives each buffer a place in the arena, from its first write to its last read.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use crate::fuse::is_local;
use crate::ir::{Block, BufferId, Buffers, Home, Instr, Other, Scratch};
use crate::schedule::Lifetimes;

/// The bytes of a cache line, on which every buffer starts.
pub const LINE: usize = 64;

/// Where a buffer starts, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the arena itself.
    Arena(usize),
    /// In the [`Scratch`] of whichever thread runs the tile.
    Scratch(usize),
}

/// The place of each buffer that needs one, and the bytes of the arena, saturating.
pub fn place(block: &mut Block, buffers: &Buffers, reads: &[u32]) -> (Vec<Option<Place>>, usize) {
    let mut placer = Placer { buffers, reads, places: vec![None; buffers.len()] };
    let mut space = Space::default();
    placer.block(block, 0, &mut space, Place::Arena);
    (placer.places, space.peak)
}

struct Placer<'a> {
    buffers: &'a Buffers,
    reads: &'a [u32],
    places: Vec<Option<Place>>,
}

impl Placer<'_> {
    fn block(
        &mut self,
        block: &mut Block,
        depth: usize,
        space: &mut Space,
        at: fn(usize) -> Place,
    ) {
        let buffers = self.buffers;
        let uses = |instr: &Instr, visit: &mut dyn FnMut(usize)| {
            instr.accesses(&mut |buffer| {
                if matches!(buffers[buffer].home, Home::Arena) && buffers[buffer].depth == depth {
                    visit(buffer.index());
                }
            });
        };
        let (lifetimes, mut released) =
            (Lifetimes::of(block, [], |_, _| true, uses), FxHashSet::default());
        for (index, instr) in block.iter_mut().enumerate() {
            let mut take = |buffer: BufferId| {
                if lifetimes.is_used(buffer.index()) {
                    let place = &mut self.places[buffer.index()];
                    place.get_or_insert_with(|| at(space.take(room(buffers, buffer))));
                }
            };
            if let Instr::Loop(group) = instr {
                let written = group.maps.iter().map(|map| map.out.buffer);
                written
                    .filter(|&out| !is_local(out, &group.maps, buffers, self.reads))
                    .for_each(take);
            } else {
                // Inner blocks may be the first to write a buffer that outlives them.
                instr.accesses(&mut take);
                self.inner_blocks(instr, depth + 1, space, at);
            }
            instr.accesses(&mut |buffer| {
                if lifetimes.ends_at(buffer.index(), index)
                    && let Some(Place::Arena(start) | Place::Scratch(start)) =
                        self.places[buffer.index()]
                    && released.insert(buffer)
                {
                    space.release(start, room(buffers, buffer));
                }
            });
        }
    }

    fn inner_blocks(
        &mut self,
        instr: &mut Instr,
        depth: usize,
        space: &mut Space,
        at: fn(usize) -> Place,
    ) {
        if let Instr::Other(other) = instr
            && let Other::Tiles { lanes: lanes @ 2.., scratch, body, rest, .. } = &mut **other
        {
            let mut own = Space::default();
            for block in [body, rest] {
                self.block(block, depth, &mut own, Place::Scratch);
            }
            let bytes = own.peak.max(LINE);
            let all = bytes.saturating_mul(*lanes);
            *scratch = Scratch { start: space.take(all), bytes };
            space.release(scratch.start, all);
        } else {
            instr.blocks_mut().for_each(|block| self.block(block, depth, space, at));
        }
    }
}

/// The bytes that a buffer takes: whole lines, and at least one.
fn room(buffers: &Buffers, buffer: BufferId) -> usize {
    buffers[buffer].bytes().div_ceil(LINE).max(1).saturating_mul(LINE)
}

/// Hands out the smallest gap that fits, or else the end. Positions and lengths count bytes.
#[derive(Default)]
struct Space {
    /// The length of the gap at each start.
    gaps: BTreeMap<usize, usize>,
    /// The same gaps as `(length, start)`.
    by_length: BTreeSet<(usize, usize)>,
    /// Where the last live buffer ends.
    end: usize,
    /// The furthest that `end` has been.
    peak: usize,
}

impl Space {
    fn take(&mut self, len: usize) -> usize {
        let Some(&(room, start)) = self.by_length.range((len, 0)..).next() else {
            let start = self.end;
            self.end = start.saturating_add(len);
            self.peak = self.peak.max(self.end);
            return start;
        };
        self.close(start, room);
        if room > len {
            self.open(start + len, room - len);
        }
        start
    }

    fn release(&mut self, mut start: usize, len: usize) {
        // Once the end has saturated, positions mean nothing, and the plan can never run.
        if self.peak == usize::MAX {
            return;
        }
        let mut end = start + len;
        if let Some(&after) = self.gaps.get(&end) {
            self.close(end, after);
            end += after;
        }
        if let Some((&before, &room)) = self.gaps.range(..start).next_back()
            && before + room == start
        {
            self.close(before, room);
            start = before;
        }
        if end == self.end { self.end = start } else { self.open(start, end - start) }
    }

    fn open(&mut self, start: usize, len: usize) {
        self.gaps.insert(start, len);
        self.by_length.insert((len, start));
    }

    fn close(&mut self, start: usize, len: usize) {
        self.gaps.remove(&start);
        self.by_length.remove(&(len, start));
    }
}

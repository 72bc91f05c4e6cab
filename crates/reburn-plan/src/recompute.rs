//! Computes a value again, in place of keeping it through a long wait.
//!
//! A value waits from its write to its first read, and from each read to the next. It is dropped
//! for a long wait if little work rebuilds it from values that are in memory at the wait's end
//! anyway. So a backward pass keeps an activation's argument, and not its slope and its result too.
//!
//! Values are judged in the order that they are written, so the price of one includes that of its
//! dropped operands. Along a chain it grows until a value is kept, which is then a checkpoint.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::Hardware;
use crate::budget::Thrift;
use crate::cost::{self, SHARED_CACHE};
use crate::fuse::is_live;
use crate::ir::{Block, Buffer, BufferId, Buffers, Home, Instr};

/// The share of a block's time that may go to saving memory unasked.
const ALLOWANCE: f64 = 0.04;
/// The most cycles for a byte, even so. It covers an activation and its slope, and no large product.
const DEAREST: f64 = 2.0;
/// A wait is long only if it takes this many times what a value may cost. The stretch after a
/// checkpoint is then rebuilt once, since its backward pass takes two or three times its price.
const PATIENCE: f64 = 4.0;
/// A value is kept longer for the sake of one that is this many times its size, such as a mean.
const SLIGHT: usize = 16;
/// So is one that was needed until this share of the wait was left.
const LATE: f64 = 0.125;
/// A value this many times smaller than a core's cache takes less room than an instruction to rebuild it.
const TINY: f64 = 512.0;

/// Rewrites a block and those inside it, and says whether anything changed. `reads` is out of date then.
pub fn recompute(
    block: &mut Block,
    buffers: &mut Buffers,
    reads: &[u32],
    hardware: &Hardware,
    thrift: Thrift,
) -> bool {
    let floor = thrift.room.min(SHARED_CACHE * hardware.cache_bytes as f64);
    let least = hardware.cache_bytes as f64 / TINY;
    let arena = buffers.iter().filter(|buffer| matches!(buffer.home, Home::Arena));
    let sizes = arena.map(|buffer| buffer.bytes() as f64);
    sizes.filter(|&bytes| bytes >= least || thrift.room.is_finite()).sum::<f64>() > floor
        && Rewriter { buffers, reads, floor, thrift }.block(block, 0)
}

struct Rewriter<'a> {
    buffers: &'a mut Buffers,
    reads: &'a [u32],
    /// A block that holds no more than this many bytes is left alone.
    floor: f64,
    thrift: Thrift,
}

/// When a buffer of one block is written and read, by the places of the instructions.
#[derive(Default)]
struct Life {
    bytes: usize,
    writers: SmallVec<[usize; 2]>,
    /// Whether a writer does more than write it, and so cannot run again.
    fixed: bool,
    /// Its last write, and each read.
    times: SmallVec<[usize; 4]>,
    /// The ends of the waits that it is dropped for.
    dropped: Vec<usize>,
}

/// The lives of a block's own buffers.
struct Timeline {
    lives: FxHashMap<BufferId, Life>,
    /// The cycles before each instruction, and before the end.
    cycles: Vec<f64>,
    /// The same for the bytes that have been written.
    written: Vec<f64>,
    /// The cycles that one byte is worth.
    rate: f64,
    /// The bytes that are written during a long wait, at least.
    long: f64,
}

impl Rewriter<'_> {
    fn block(&mut self, block: &mut Block, depth: usize) -> bool {
        block.retain(|instr| is_live(instr, self.buffers, self.reads));
        let mut changed = false;
        for inner in block.iter_mut().flat_map(Instr::blocks_mut) {
            changed |= self.block(inner, depth + 1);
        }
        let Some(mut timeline) = self.timeline(block, depth) else { return changed };
        let due = timeline.choose(block);
        if !due.is_empty() {
            *block = self.rebuild(std::mem::take(block), &timeline, &due);
        }
        changed || !due.is_empty()
    }

    /// The block's timeline, if it holds enough to matter.
    fn timeline(&self, block: &Block, depth: usize) -> Option<Timeline> {
        let buffers = &*self.buffers;
        let is_own =
            |id: BufferId| matches!(buffers[id].home, Home::Arena) && buffers[id].depth == depth;
        // Most of a program's blocks are small tiles, which this spares a closer look.
        let mut most = 0.0;
        for instr in block {
            instr.writes(&mut |id| {
                most += if is_own(id) { buffers[id].bytes() as f64 } else { 0.0 }
            });
        }
        if most <= self.floor {
            return None;
        }
        let (mut lives, mut cycles) = (FxHashMap::<BufferId, Life>::default(), vec![0.0]);
        lives.reserve(block.len());
        for (time, instr) in block.iter().enumerate() {
            cycles.push(cycles[time] + cost::instruction(instr, buffers));
            instr.writes(&mut |buffer| {
                if is_own(buffer) {
                    let life = lives.entry(buffer).or_default();
                    life.writers.push(time);
                    life.fixed |= instr.result() != Some(buffer);
                    (life.bytes, life.times) = (buffers[buffer].bytes(), smallvec![time]);
                }
            });
            instr.accesses(&mut |buffer| {
                if let Some(life) = lives.get_mut(&buffer).filter(|life| life.last() < time) {
                    life.times.push(time);
                }
            });
        }
        let (mut born, mut freed) = (vec![0.0; block.len()], vec![0.0; block.len()]);
        for life in lives.values() {
            born[life.writers[0]] += life.bytes as f64;
            freed[life.last()] += life.bytes as f64;
        }
        let (mut written, mut held, mut peak) = (vec![0.0], 0.0, 0.0_f64);
        for time in 0..block.len() {
            written.push(written[time] + born[time]);
            peak = peak.max(held + born[time]);
            held += born[time] - freed[time];
        }
        // Storing a byte and fetching it again is the least that keeping it costs.
        let unasked = (ALLOWANCE * cycles[block.len()] / peak).clamp(cost::moving(2.0), DEAREST);
        let (rate, long) = (unasked.max(self.thrift.rate), peak * self.thrift.wait);
        (peak > self.floor).then_some(Timeline { lives, cycles, written, rate, long })
    }

    /// The block, with the writers of what is `due` repeated before the instruction that needs it.
    fn rebuild(
        &mut self,
        old: Block,
        timeline: &Timeline,
        due: &FxHashMap<usize, Vec<Vec<BufferId>>>,
    ) -> Block {
        // The latest copy of each buffer, and when it was made.
        let mut copies = FxHashMap::<BufferId, (BufferId, usize)>::default();
        let renamed = |mut instr: Instr, copies: &FxHashMap<BufferId, (BufferId, usize)>| {
            instr.views_mut(&mut |view| {
                view.buffer = copies.get(&view.buffer).map_or(view.buffer, |copy| copy.0)
            });
            instr
        };
        let wanted = due.values().flatten().flatten().flat_map(|id| &timeline.lives[id].writers);
        let writers: FxHashMap<_, _> = wanted.map(|&at| (at, old[at].clone())).collect();
        let mut block = Block::with_capacity(old.len() + writers.len());
        for (time, instr) in old.into_iter().enumerate() {
            for &buffer in due.get(&time).into_iter().flatten().flatten() {
                let life = &timeline.lives[&buffer];
                if copies.get(&buffer).is_some_and(|copy| !timeline.is_long(life, copy.1, time)) {
                    continue;
                }
                let Buffer { elem, count, depth, .. } = self.buffers[buffer];
                let copy = self.buffers.push(Buffer { elem, count, depth, home: Home::Arena });
                copies.insert(buffer, (copy, time));
                block.extend(life.writers.iter().map(|at| renamed(writers[at].clone(), &copies)));
            }
            block.push(renamed(instr, &copies));
        }
        block
    }
}

impl Life {
    fn last(&self) -> usize {
        self.times[self.times.len() - 1]
    }
}

impl Timeline {
    fn is_long(&self, life: &Life, from: usize, to: usize) -> bool {
        let between = |totals: &[f64]| totals[to] - totals[(from + 1).min(to)];
        between(&self.written) >= self.long.max(life.bytes as f64)
            && between(&self.cycles) >= PATIENCE * self.rate * life.bytes as f64
    }

    /// For each instruction, the recipes of the dropped values that it reads.
    fn choose(&mut self, block: &Block) -> FxHashMap<usize, Vec<Vec<BufferId>>> {
        let mut order: Vec<_> = self
            .lives
            .iter()
            .filter(|(_, life)| !life.fixed)
            .map(|(&id, life)| (life.times[0], id))
            .collect();
        order.sort_by_key(|&(time, _)| time);
        let mut due = FxHashMap::<_, Vec<_>>::default();
        for (_, buffer) in order {
            let (life, mut dropped) = (&self.lives[&buffer], Vec::new());
            for wait in life.times.windows(2).filter(|wait| self.is_long(life, wait[0], wait[1])) {
                if let Some(recipe) = self.recipe(block, buffer, wait[0], wait[1]) {
                    due.entry(wait[1]).or_default().push(recipe);
                    dropped.push(wait[1]);
                }
            }
            self.lives.entry(buffer).or_default().dropped = dropped;
        }
        due
    }

    /// The buffers to write again, in order, so as to have `wanted` at the end of a wait, if that is cheap.
    fn recipe(
        &self,
        block: &Block,
        wanted: BufferId,
        from: usize,
        to: usize,
    ) -> Option<Vec<BufferId>> {
        let bytes = self.lives[&wanted].bytes;
        let late = self.written[to] - LATE * (self.written[to] - self.written[from]);
        let is_at_hand =
            |life: &Life| match life.times.get(life.times.partition_point(|&time| time < to)) {
                _ if life.bytes <= bytes / SLIGHT && life.dropped.is_empty() => true,
                Some(next) => !life.dropped.contains(next),
                None => self.written[life.last()] >= late,
            };
        let (mut recipe, mut seen) = (vec![wanted], FxHashSet::from_iter([wanted]));
        let (mut price, mut next) = (0.0, 0);
        while let Some(buffer) = recipe.get(next) {
            let life = self.lives.get(buffer).filter(|life| !life.fixed)?;
            price +=
                life.writers.iter().map(|&at| self.cycles[at + 1] - self.cycles[at]).sum::<f64>();
            if price > self.rate * bytes as f64 {
                return None;
            }
            for &writer in &life.writers {
                block[writer].operands(&mut |operand| {
                    let is_missing = self.lives.get(&operand).is_some_and(|life| !is_at_hand(life));
                    recipe.extend((is_missing && seen.insert(operand)).then_some(operand));
                });
            }
            next += 1;
        }
        recipe.sort_by_key(|buffer| self.lives[buffer].times[0]);
        Some(recipe)
    }
}

//! Fused loops: a short program over registers that each hold one block of elements.
//!
//! Intermediate values stay in the first-level cache, and each dispatch is paid once for a block.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};

use reburn_plan::ir::Func;
use reburn_plan::part;
use smallvec::SmallVec;

use super::partial::Partial;
use super::runs::Runs;
use crate::command::{Address, Line, Slots};
use crate::threads::{share, share_ranges};

/// The room for a loop's registers, which is on the stack.
pub const SCRATCH_BYTES: usize = 24 << 10;

/// The most instructions in one loop, which bounds its registers.
pub const MAX_MAPS: usize = 128;

/// Operands below this number are streams, and the others are registers.
pub const FIRST_REGISTER: u16 = 5 * MAX_MAPS as u16;

/// The operand that is no address, but the number of the loop's elements before the block.
pub const POSITION: u16 = 2 * FIRST_REGISTER;

/// Where each operand is for the current block.
pub type Operands = *const *mut u8;

/// Applies an operation to so many elements.
pub type Kernel = unsafe fn(&Operation, Operands, usize);

pub struct Operation {
    pub kernel: Kernel,
    /// The result, and then the arguments.
    pub operands: [u16; 5],
    pub func: Func,
    /// For a move between a register and memory, where the block's elements are.
    pub runs: Option<Box<Runs>>,
}

impl Operation {
    /// The address of the result (0) or of an argument (1 to 4).
    #[inline(always)]
    pub unsafe fn operand<T>(&self, operands: Operands, index: usize) -> *mut T {
        // SAFETY: the loop has set the entry of each operand that an operation names.
        unsafe { *operands.add(usize::from(self.operands[index])) }.cast()
    }
}

/// A place in memory that moves with the loop. Distances are in bytes.
pub struct Stream {
    pub start: Address,
    /// From one block to the next within a sweep.
    pub step: isize,
    /// For each outer axis, from one sweep to the next.
    pub strides: SmallVec<[isize; 2]>,
}

/// For each position of the outer axes, a sweep through `sweep` elements, `block` at a time.
pub struct Fused {
    pub outer: SmallVec<[usize; 2]>,
    pub sweep: usize,
    pub block: usize,
    pub streams: Box<[Stream]>,
    pub registers: usize,
    pub register_bytes: usize,
    pub operations: Box<[Operation]>,
    /// How many of the first operations load what stays the same for a whole sweep.
    pub prologue: usize,
    pub threads: usize,
    /// The reductions that more than one of the threads add to.
    pub partials: Box<[Partial]>,
    /// The lines that one thread's copies of those take.
    pub partial_lines: usize,
}

impl Fused {
    pub unsafe fn run(&self, slots: Slots) {
        let blocks = if self.sweep == self.block { 1 } else { self.sweep.div_ceil(self.block) };
        let total = blocks * self.outer.iter().product::<usize>();
        // SAFETY: the caller's contract. With threads, no two blocks write one element.
        let part = |range| unsafe { self.run_blocks(slots, blocks, range, None) };
        if self.threads == 1 {
            part(0..total);
        } else if self.partials.is_empty() {
            share_ranges(self.threads, total, &part);
        } else {
            // SAFETY: the caller's contract.
            unsafe { self.run_with_copies(slots, blocks, total) }
        }
    }

    unsafe fn run_with_copies(&self, slots: Slots, per_sweep: usize, total: usize) {
        let mut room = Vec::<Line>::with_capacity((self.threads - 1) * self.partial_lines);
        let room = AtomicPtr::new(room.as_mut_ptr());
        let copies = |lane: usize| {
            let lines = lane.checked_sub(1)? * self.partial_lines;
            Some(room.load(Ordering::Relaxed).wrapping_add(lines).cast::<u8>())
        };
        // SAFETY: the caller's contract. Each lane has its own blocks and copies, which it clears.
        unsafe {
            share(self.threads, self.threads, &|lane| {
                if let Some(copies) = copies(lane) {
                    self.partials.iter().for_each(|partial| partial.clear(copies));
                }
                self.run_blocks(slots, per_sweep, part(total, self.threads, lane), copies(lane));
            });
            for copies in (0..self.threads).filter_map(copies) {
                self.partials.iter().for_each(|partial| partial.collect(slots, copies));
            }
        }
    }

    #[inline(never)]
    unsafe fn run_blocks(
        &self,
        slots: Slots,
        per_sweep: usize,
        range: Range<usize>,
        copies: Option<*mut u8>,
    ) {
        let mut scratch = MaybeUninit::<[Line; SCRATCH_BYTES / size_of::<Line>()]>::uninit();
        let mut table = MaybeUninit::<[*mut u8; POSITION as usize + 1]>::uninit();
        let (scratch, table) =
            (scratch.as_mut_ptr().cast::<u8>(), table.as_mut_ptr().cast::<*mut u8>());
        let (mut sweep, mut block) = if range.start == 0 {
            (0, 0)
        } else {
            (range.start / per_sweep, range.start % per_sweep)
        };
        let mut left = range.len();
        // SAFETY: `emit` fits the registers in the scratch space, and the operands in the table.
        // The rest is the caller's contract.
        unsafe {
            for register in 0..self.registers {
                *table.add(usize::from(FIRST_REGISTER) + register) =
                    scratch.add(register * self.register_bytes);
            }
            while left > 0 {
                for (index, stream) in self.streams.iter().enumerate() {
                    *table.add(index) =
                        slots.get::<u8>(stream.start).wrapping_offset(block as isize * stream.step);
                }
                let mut position = sweep;
                for (axis, &len) in self.outer.iter().enumerate().rev() {
                    for (index, stream) in self.streams.iter().enumerate() {
                        let distance = (position % len) as isize * stream.strides[axis];
                        *table.add(index) = (*table.add(index)).wrapping_offset(distance);
                    }
                    position /= len;
                }
                if let Some(copies) = copies {
                    for partial in &self.partials {
                        let stream = table.add(partial.stream.into());
                        *stream = partial.moved(slots, *stream, copies);
                    }
                }
                let mut operations = &self.operations[..];
                loop {
                    let first = sweep * self.sweep + block * self.block;
                    *table.add(POSITION.into()) = std::ptr::without_provenance_mut(first);
                    let len = self.block.min(self.sweep - block * self.block);
                    for operation in operations {
                        (operation.kernel)(operation, table, len);
                    }
                    (block, left) = (block + 1, left - 1);
                    if block == per_sweep || left == 0 {
                        break;
                    }
                    operations = &self.operations[self.prologue..];
                    for (index, stream) in self.streams.iter().enumerate() {
                        *table.add(index) = (*table.add(index)).wrapping_offset(stream.step);
                    }
                }
                (sweep, block) = (sweep + 1, 0);
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let runs = self.operations.iter().flat_map(|operation| &operation.runs);
        let tables = |runs: &Runs| size_of_val(&*runs.starts) + size_of_val(&*runs.indices);
        let spilled = if self.outer.spilled() { 2 * size_of_val(&self.outer[..]) } else { 0 };
        size_of_val(&*self.streams)
            + (self.streams.len() + 1) * spilled
            + size_of_val(&*self.operations)
            + size_of_val(&*self.partials)
            + runs.map(|runs| size_of::<Runs>() + tables(runs)).sum::<usize>()
    }
}

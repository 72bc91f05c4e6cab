//! Factorisations and Fourier transforms, which `reburn-numeric` computes.

use std::ops::Range;
use std::sync::OnceLock;

use reburn_graph::RunError;
use reburn_numeric::{Kernel, Layout, Operand, OutOfMemory, run_f32, run_f64};
use reburn_plan::ir::Elem;
use smallvec::SmallVec;

use crate::command::{Address, Slots};
use crate::threads::share_ranges;

/// A kernel on `count` dense matrices in each operand and result.
pub struct Numeric {
    pub kernel: Kernel,
    pub elem: Elem,
    pub count: usize,
    pub args: SmallVec<[(Address, Layout); 2]>,
    /// Each with the elements of one matrix.
    pub results: SmallVec<[(Address, usize); 3]>,
    pub threads: usize,
}

type Run<T> = fn(Kernel, &[Operand<'_, T>], &mut [&mut [T]], usize) -> Result<(), OutOfMemory>;

impl Numeric {
    /// Threads share out the matrices if there are enough, and otherwise work on each together.
    pub unsafe fn run(&self, slots: Slots) -> Result<(), RunError> {
        // SAFETY: the caller's contract. Ranges don't overlap.
        let some = |range, threads| unsafe {
            if self.elem == Elem::F64 {
                self.run_some(run_f64, slots, range, threads)
            } else {
                self.run_some(run_f32, slots, range, threads)
            }
        };
        if self.threads == 1 || self.count < self.threads {
            return Ok(some(0..self.count, self.threads)?);
        }
        let failure = OnceLock::new();
        share_ranges(self.threads, self.count, &|range| {
            if let Err(error) = some(range, 1) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), |error| Err(error.into()))
    }

    unsafe fn run_some<T>(
        &self,
        run: Run<T>,
        slots: Slots,
        range: Range<usize>,
        threads: usize,
    ) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's contract. A result shares its buffer with nothing, and zero bytes are a float.
        unsafe {
            let part = |address, len: usize| {
                (slots.get::<T>(address).add(range.start * len), range.len() * len)
            };
            let operand = |&(address, layout): &(Address, Layout)| {
                let (start, len) = part(address, layout.shape[0] * layout.shape[1]);
                (layout, std::slice::from_raw_parts(start, len))
            };
            let result = |&(address, len): &(Address, usize)| {
                let (start, len) = part(address, len);
                start.write_bytes(0, len);
                std::slice::from_raw_parts_mut(start, len)
            };
            let operands: SmallVec<[_; 2]> = self.args.iter().map(operand).collect();
            let mut results: SmallVec<[_; 3]> = self.results.iter().map(result).collect();
            run(self.kernel, &operands, &mut results, threads)
        }
    }
}

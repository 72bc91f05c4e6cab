//! Gathers and scatters that are no part of a loop. They check each index as they follow it.

use reburn_graph::{Reduction, RunError};
use reburn_plan::ir::Elem;
use reburn_plan::view::{Dim, Nest};

use super::runs::{Max, Min, Reducer, Sum};
use super::simd::Number;
use crate::command::{Address, Slots};

fn within(index: i64, len: usize) -> Result<isize, RunError> {
    match usize::try_from(index) {
        Ok(inside) if inside < len => Ok(index as isize),
        _ => Err(RunError::IndexOutOfRange { index, len }),
    }
}

/// The indices of a later loop's [`rows`](super::rows).
pub struct Check {
    pub start: Address,
    /// The length of the axis that they index.
    pub len: usize,
    pub outer: Nest<1>,
    pub inner: (usize, [isize; 1]),
}

impl Check {
    pub unsafe fn run(&self, slots: Slots) -> Result<(), RunError> {
        let (count, [stride]) = self.inner;
        for [start] in (0..self.outer.count()).map(|position| self.outer.at(position)) {
            for at in (0..count as isize).map(|i| start + i * stride) {
                // SAFETY: the caller's contract.
                within(unsafe { *slots.get::<i64>(self.start).offset(at) }, self.len)?;
            }
        }
        Ok(())
    }
}

pub struct Index {
    pub scatter: Option<Reduction>,
    pub elem: Elem,
    /// The table, the indices and the values.
    pub starts: [Address; 3],
    /// The axis of the table that is indexed.
    pub axis: Dim,
    pub outer: Nest<3>,
    pub inner: (usize, [isize; 3]),
}

impl Index {
    pub unsafe fn run(&self, slots: Slots) -> Result<(), RunError> {
        // SAFETY: the caller's contract.
        unsafe {
            match (self.scatter, self.elem) {
                (None, Elem::Bool) => self.each::<u8>(slots, |table, value| *value = *table),
                (None, Elem::F16 | Elem::BF16) => {
                    self.each::<u16>(slots, |table, value| *value = *table)
                }
                (None, Elem::F32) => self.each::<u32>(slots, |table, value| *value = *table),
                (None, _) => self.each::<u64>(slots, |table, value| *value = *table),
                (Some(reduction), Elem::F32) => self.scatter::<f32>(slots, reduction),
                (Some(reduction), Elem::F64) => self.scatter::<f64>(slots, reduction),
                (Some(reduction), _) => self.scatter::<i64>(slots, reduction),
            }
        }
    }

    unsafe fn scatter<T: Number>(
        &self,
        slots: Slots,
        reduction: Reduction,
    ) -> Result<(), RunError> {
        // SAFETY: the caller's contract.
        unsafe {
            match reduction {
                Reduction::Sum => self.each::<T>(slots, |to, x| *to = Sum::scalars(*to, *x)),
                Reduction::Max => self.each::<T>(slots, |to, x| *to = Max::scalars(*to, *x)),
                Reduction::Min => self.each::<T>(slots, |to, x| *to = Min::scalars(*to, *x)),
            }
        }
    }

    /// Visits each element of the table that an index names, with the value beside that index.
    unsafe fn each<T>(&self, slots: Slots, visit: impl Fn(*mut T, *mut T)) -> Result<(), RunError> {
        let (len, [table_stride, index_stride, value_stride]) = self.inner;
        let checked = |index| within(index, self.axis.len).map(|index| index * self.axis.stride);
        for [table, indices, values] in
            (0..self.outer.count()).map(|position| self.outer.at(position))
        {
            // SAFETY: the caller's contract, and the table is reached through checked indices only.
            unsafe {
                let table = slots.get::<T>(self.starts[0]).wrapping_offset(table);
                let indices = slots.get::<i64>(self.starts[1]).offset(indices);
                let values = slots.get::<T>(self.starts[2]).offset(values);
                if (table_stride, index_stride, value_stride) == (1, 0, 1) {
                    let row = table.offset(checked(*indices)?);
                    (0..len).for_each(|i| visit(row.add(i), values.add(i)));
                    continue;
                }
                for i in 0..len as isize {
                    let place = checked(*indices.offset(i * index_stride))? + i * table_stride;
                    visit(table.offset(place), values.offset(i * value_stride));
                }
            }
        }
        Ok(())
    }
}

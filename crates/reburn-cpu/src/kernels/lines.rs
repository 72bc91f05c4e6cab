//! Operations on each line along one axis.

use std::cmp::Ordering;
use std::ops::Range;

use reburn_graph::Extreme;
use reburn_plan::ir::{Elem, LineOp};
use reburn_plan::view::{Dim, Nest};

use super::extremes;
use super::simd::Number;
use crate::command::{Address, Slots};
use crate::threads::share_ranges;

pub struct Lines {
    pub op: LineOp,
    pub elem: Elem,
    pub x: Address,
    pub out: Address,
    pub outer: Nest<2>,
    /// The innermost axis across the lines, and its strides in `x` and `out`.
    pub across: (usize, [isize; 2]),
    /// A line of `x`, and its stride in `out`.
    pub line: (Dim, isize),
    /// Finds the part of a long line that holds its extreme.
    pub search: Option<extremes::Kernel>,
    pub threads: usize,
}

impl Lines {
    pub unsafe fn run(&self, slots: Slots) {
        // SAFETY: the caller's contract, and no two lines write one element.
        let part = |range| unsafe {
            match self.elem {
                Elem::F32 => self.run_as::<f32>(slots, range),
                Elem::F64 => self.run_as::<f64>(slots, range),
                _ => self.run_as::<i64>(slots, range),
            }
        };
        let lines = self.outer.count() * self.across.0;
        if self.threads == 1 { part(0..lines) } else { share_ranges(self.threads, lines, &part) }
    }

    unsafe fn run_as<T: Number>(&self, slots: Slots, lines: Range<usize>) {
        let ((line, step), (count, strides)) = (self.line, self.across);
        let mut ranked = Vec::new();
        for position in lines.start / count..lines.end.div_ceil(count) {
            let ([x, out], first) = (self.outer.at(position), position * count);
            for i in
                lines.start.saturating_sub(first) as isize..count.min(lines.end - first) as isize
            {
                let (x, out) = (x + i * strides[0], out + i * strides[1]);
                // SAFETY: the caller's contract.
                unsafe {
                    let x = slots.get::<T>(self.x).offset(x);
                    let part = self.search.map_or(0..line.len, |search| search(x.cast(), line.len));
                    let elements = (part.start as isize..part.end as isize)
                        .map(|k| (k, *x.offset(k * line.stride)));
                    let position = |k: isize| slots.get::<i64>(self.out).offset(out + k * step);
                    match self.op {
                        LineOp::ArgExtreme(extreme) => {
                            *position(0) = first_extreme(elements, extreme) as i64
                        }
                        LineOp::ArgSort { descending } => {
                            ranked.clear();
                            ranked.extend(elements);
                            ranked.sort_by(|a, b| {
                                if descending { order(b.1, a.1) } else { order(a.1, b.1) }
                            });
                            (0..)
                                .zip(&ranked)
                                .for_each(|(k, element)| *position(k) = element.0 as i64);
                        }
                        LineOp::CumSum => {
                            let mut total = None::<T::Wide>;
                            for (k, element) in elements {
                                let sum = total
                                    .map_or(element.widen(), |total| total.plus(element.widen()));
                                *slots.get::<T>(self.out).offset(out + k * step) = T::narrow(sum);
                                total = Some(sum);
                            }
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn first_extreme<T: Number>(elements: impl Iterator<Item = (isize, T)>, extreme: Extreme) -> isize {
    let better = |best: (isize, T), next: (isize, T)| {
        let beyond = if extreme == Extreme::Max { next.1 > best.1 } else { next.1 < best.1 };
        std::hint::select_unpredictable(beyond | (next.1.is_nan() & !best.1.is_nan()), next, best)
    };
    elements.reduce(better).map_or(0, |best| best.0)
}

/// The usual order, with NaN last.
fn order<T: Number>(a: T, b: T) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

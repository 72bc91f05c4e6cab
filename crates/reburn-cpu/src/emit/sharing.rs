//! How many threads a loop gets.

use reburn_plan::LINE;
use reburn_plan::ir::{Func, Map, Write};

use super::Emitter;
use super::blocking::Blocking;
use crate::kernels::partial::Partial;

/// A thread gets a copy of a reduction's result only if it has this many terms for each element.
const TERMS_PER_COPY: usize = 4;
/// The elements that a cheap operation gets through in a cycle, and the cheap operations that a
/// function of one operand is worth.
const RATE: usize = 6;

/// See [`Fused`](crate::kernels::fused::Fused).
pub struct Sharing {
    pub threads: usize,
    pub partials: Box<[Partial]>,
    pub partial_lines: usize,
}

impl Emitter<'_> {
    /// `combined` has the maps that add to what is in memory, and their streams.
    pub(super) fn sharing(
        &mut self,
        maps: &[Map],
        blocking: &Blocking,
        combined: &[(&Map, u16)],
    ) -> Sharing {
        let alone = || Sharing { threads: 1, partials: Box::default(), partial_lines: 0 };
        let (count, hardware) = (maps[0].out.count(), self.options.hardware());
        let weight = |map: &Map| if matches!(map.func, Func::Unary(_)) { RATE } else { 1 };
        let work = count.saturating_mul(1 + maps.iter().map(weight).sum::<usize>()) / RATE;
        let threads = hardware.threads_for(work);
        if threads == 1 {
            return alone();
        }
        let (mut partials, mut lines) = (Vec::new(), 0);
        for &(map, stream) in combined {
            let Write::Reduce(reduction) = map.write else { return alone() };
            if blocking.dims(&map.out)[..=blocking.axis].iter().all(|dim| dim.stride != 0) {
                continue;
            }
            // A cursor counts as endless, so what is copied is always a buffer of its own.
            let buffer = &self.plan.buffers()[map.out.buffer];
            let is_small = buffer.count <= count / (threads * TERMS_PER_COPY)
                && hardware.fetch(buffer.bytes()) == 0;
            if !(is_small && buffer.elem.is_float()) {
                return alone();
            }
            let (start, elem, offset) = (self.start(map.out.buffer), buffer.elem, lines * LINE);
            partials.push(Partial { stream, start, count: buffer.count, elem, reduction, offset });
            lines += buffer.bytes().div_ceil(LINE);
        }
        Sharing { threads, partials: partials.into(), partial_lines: lines }
    }
}

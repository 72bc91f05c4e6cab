//! Turns a group of elementwise instructions into a program over registers.

use reburn_graph::Reduction;
use reburn_plan::ir::{Elem, Func, Home, Loop, Map, Write};
use reburn_plan::view::{Dim, Dims, View, collapse, offsets};
use smallvec::SmallVec;

use super::Emitter;
use crate::command::Line;
use crate::kernels::elementwise;
use crate::kernels::fused::{FIRST_REGISTER, Fused, MAX_MAPS, Operation, SCRATCH_BYTES, Stream};
use crate::kernels::runs::{self, Move, Runs};

/// The size of a register, unless there are too many for that.
const REGISTER_BYTES: usize = 2048;

impl Emitter<'_> {
    pub(super) fn fused(&mut self, group: &Loop) -> Fused {
        assert!(group.maps.len() <= MAX_MAPS, "the plan was made for other hardware");
        let views = group.maps.iter().flat_map(|map| map.args.iter().chain([&map.out]));
        let widest = views.map(|view| self.elem(view).size()).max().unwrap_or(1);
        let (maps, mut limit) = (self.paired(&group.maps), REGISTER_BYTES / widest);
        loop {
            let mut writer = Writer::new(self, &maps, Blocking::new(&group.breaks, limit));
            (0..maps.len()).for_each(|index| writer.map(index));
            let fused = writer.finish(widest);
            if fused.registers * fused.register_bytes <= SCRATCH_BYTES {
                self.code.bytes += fused.heap_bytes();
                return fused;
            }
            limit /= 2;
        }
    }
}

/// A nest of loops, in which a block is a chunk of one axis with all the axes inside it.
struct Blocking {
    lens: SmallVec<[usize; 6]>,
    /// The axis that is cut into chunks.
    axis: usize,
    chunk: usize,
    /// The elements in the axes inside it.
    inner: usize,
}

impl Blocking {
    fn new(breaks: &[usize], limit: usize) -> Self {
        let inside = |index: usize| if index == 0 { 1 } else { breaks[index - 1] };
        let lens = (0..breaks.len()).rev().map(|index| breaks[index] / inside(index)).collect();
        let index = breaks.iter().position(|&count| count > limit).unwrap_or(breaks.len() - 1);
        let (inner, len) = (inside(index), breaks[index] / inside(index));
        // Chunks are even, and whole cache lines if they can be.
        let most = limit / inner;
        let even = len.div_ceil(len.div_ceil(most));
        let lines = 16 >> inner.trailing_zeros().min(4);
        let rounded = [even.next_multiple_of(lines), most / lines * lines];
        let chunk = rounded.into_iter().find(|&chunk| (1..=most).contains(&chunk)).unwrap_or(even);
        Self {
            lens,
            axis: breaks.len() - 1 - index,
            chunk: if len <= most { len } else { chunk },
            inner,
        }
    }

    fn block(&self) -> usize {
        self.chunk * self.inner
    }

    fn dims(&self, view: &View) -> Dims {
        view.reshaped(&self.lens).expect("the nest has a break wherever a view does").dims
    }

    /// A block's walk through a view.
    fn walk(&self, view: &View) -> Dims {
        let mut dims = self.dims(view);
        dims[self.axis].len = self.chunk;
        collapse(dims[self.axis..].iter().copied())
    }

    fn is_contiguous(&self, view: &View) -> bool {
        matches!(self.walk(view)[..], [] | [Dim { stride: 1, .. }])
    }
}

struct Writer<'a, 'e> {
    emitter: &'a mut Emitter<'e>,
    maps: &'a [Map],
    blocking: Blocking,
    streams: Vec<Stream>,
    prologue: Vec<Operation>,
    body: Vec<Operation>,
    /// The operand that holds each view's block, and whether it can be used again afterwards.
    held: Vec<(&'a View, u16, bool)>,
    /// The copies whose argument was computed straight into their result.
    skipped: Vec<usize>,
    registers: u16,
    free: Vec<u16>,
}

impl<'a, 'e> Writer<'a, 'e> {
    fn new(emitter: &'a mut Emitter<'e>, maps: &'a [Map], blocking: Blocking) -> Self {
        let (streams, prologue, body, held, skipped, free) = Default::default();
        Self { emitter, maps, blocking, streams, prologue, body, held, skipped, registers: 0, free }
    }

    fn map(&mut self, index: usize) {
        let map = &self.maps[index];
        if !self.skipped.contains(&index) {
            let mut operands = [0; 5];
            map.args
                .iter()
                .zip(&mut operands[1..])
                .for_each(|(arg, operand)| *operand = self.read(arg));
            self.compute(index, operands);
        }
        let later = || self.maps[index + 1..].iter().flat_map(|map| &map.args);
        self.held.retain(|&(view, operand, reusable)| {
            let done = reusable && later().all(|arg| arg.buffer != view.buffer || arg != view);
            self.free.extend(done.then_some(operand));
            !done
        });
    }

    fn compute(&mut self, index: usize, mut operands: [u16; 5]) {
        let (map, emitter) = (&self.maps[index], &*self.emitter);
        let (out, elem) = (&map.out, emitter.elem(&map.out));
        let is_local = |map: &Map| emitter.plan.is_local(map.out.buffer, self.maps);
        let local = is_local(map);
        let is_plain = |map: &Map| map.write == Write::Set && self.blocking.is_contiguous(&map.out);
        let target = if local {
            let copies =
                |other: &Map| other.func == Func::Copy && other.args[0] == *out && is_plain(other);
            let copy = self.maps.iter().position(|other| copies(other) && !is_local(other));
            self.skipped.extend(copy);
            copy.map(|copy| &self.maps[copy].out)
        } else {
            is_plain(map).then_some(out)
        };
        let moved = !local && target.is_none();
        if !(moved && map.func == Func::Copy) {
            operands[0] = match target {
                Some(target) => self.stream(target),
                None => self.register(),
            };
            let from = self.emitter.elem(&map.args[map.args.len() - 1]);
            let kernel = elementwise::kernel(self.emitter.options.level(), map.func, from, elem);
            self.body.push(Operation { kernel, operands, func: map.func, runs: None });
            self.held.push((out, operands[0], target.is_none()));
            operands[1] = operands[0];
        }
        if moved {
            let kind = match map.write {
                Write::Set => Move::Store,
                Write::Reduce(reduction) => Move::Combine(reduction),
                Write::Overlap => Move::Combine(Reduction::Sum),
            };
            let operands = [self.stream(out), operands[1]];
            self.body.push(self.transfer(kind, out, elem, operands));
        }
    }

    /// The operand that holds a view's block.
    fn read(&mut self, view: &'a View) -> u16 {
        if let Some(&(_, operand, _)) =
            self.held.iter().find(|held| held.0.buffer == view.buffer && held.0 == view)
        {
            return operand;
        }
        let (operand, reusable) = if let Home::Scalar(scalar) =
            self.emitter.plan.buffers()[view.buffer].home
        {
            let start = self.emitter.splat(view.buffer, scalar, self.blocking.block());
            self.streams.push(Stream {
                start,
                step: 0,
                strides: SmallVec::from_elem(0, self.blocking.axis),
            });
            (self.streams.len() as u16 - 1, false)
        } else if self.blocking.is_contiguous(view) {
            (self.stream(view), false)
        } else {
            let stream = self.stream(view);
            let Blocking { lens, axis, chunk, .. } = &self.blocking;
            let fixed = self.streams[usize::from(stream)].step == 0 && *chunk < lens[*axis];
            let register = if fixed { self.new_register() } else { self.register() };
            let load = self.transfer(Move::Load, view, self.emitter.elem(view), [register, stream]);
            if fixed { &mut self.prologue } else { &mut self.body }.push(load);
            (register, !fixed)
        };
        self.held.push((view, operand, reusable));
        operand
    }

    fn transfer(&self, kind: Move, view: &View, elem: Elem, [to, from]: [u16; 2]) -> Operation {
        let mut walk = self.blocking.walk(view);
        let run = walk.pop().unwrap_or(Dim::UNIT);
        let runs = Runs { starts: offsets(&walk).into(), run };
        let level = self.emitter.options.level();
        let level =
            if runs.starts.len() > 1 { level.for_rows(run.len * elem.size()) } else { level };
        let kernel = runs::kernel(level, kind, elem, &runs);
        Operation {
            kernel,
            operands: [to, from, 0, 0, 0],
            func: Func::Copy,
            runs: Some(Box::new(runs)),
        }
    }

    fn stream(&mut self, view: &View) -> u16 {
        let (dims, size) = (self.blocking.dims(view), self.emitter.elem(view).size() as isize);
        let Blocking { axis, chunk, .. } = self.blocking;
        self.streams.push(Stream {
            start: self.emitter.address(view),
            step: dims[axis].stride * chunk as isize * size,
            strides: dims[..axis].iter().map(|dim| dim.stride * size).collect(),
        });
        self.streams.len() as u16 - 1
    }

    fn register(&mut self) -> u16 {
        self.free.pop().unwrap_or_else(|| self.new_register())
    }

    fn new_register(&mut self) -> u16 {
        self.registers += 1;
        FIRST_REGISTER + self.registers - 1
    }

    fn finish(mut self, widest: usize) -> Fused {
        let Blocking { lens, axis, inner, .. } = &self.blocking;
        let apart = |map: &Map| match map.write {
            Write::Set => true,
            Write::Reduce(_) => {
                self.blocking.dims(&map.out)[..=*axis].iter().all(|dim| dim.stride != 0)
            }
            Write::Overlap => false,
        };
        let weight = |map: &Map| if matches!(map.func, Func::Unary(_)) { 6 } else { 1 };
        let work = self.maps[0]
            .out
            .count()
            .saturating_mul(1 + self.maps.iter().map(weight).sum::<usize>())
            / 6;
        let threads = if self.maps.iter().all(apart) {
            self.emitter.options.hardware().threads_for(work)
        } else {
            1
        };
        let prologue = self.prologue.len();
        self.prologue.append(&mut self.body);
        Fused {
            outer: lens[..*axis].into(),
            sweep: lens[*axis] * inner,
            block: self.blocking.block(),
            streams: self.streams.into(),
            registers: self.registers.into(),
            register_bytes: (self.blocking.block() * widest).next_multiple_of(size_of::<Line>()),
            operations: self.prologue.into(),
            prologue,
            threads,
        }
    }
}

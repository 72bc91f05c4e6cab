//! Turns a group of elementwise instructions into a program over registers.

use reburn_graph::Reduction;
use reburn_plan::ir::{Elem, Func, Home, Loop, Map, Write};
use reburn_plan::view::{Dim, Nest, View, offsets};
use smallvec::SmallVec;

use super::Emitter;
use super::blocking::Blocking;
use super::sharing::Sharing;
use crate::command::Line;
use crate::kernels::elementwise::{self, Arguments};
use crate::kernels::fused::{
    FIRST_REGISTER, Fused, MAX_MAPS, Operation, POSITION, SCRATCH_BYTES, Stream,
};
use crate::kernels::runs::{self, Move, Runs};
use crate::kernels::{long_sums, rows};

/// The size of a register, unless there are too many for that.
const REGISTER_BYTES: usize = 2048;

impl Emitter<'_> {
    pub(super) fn fused(&mut self, group: &Loop) -> Fused {
        assert!(group.maps.len() <= MAX_MAPS, "the plan was made for other hardware");
        let views = group.maps.iter().flat_map(|map| {
            let indices = usize::from(matches!(map.func, Func::Gather(_) | Func::Scatter(_)));
            map.args[indices..].iter().chain((map.write == Write::Set).then_some(&map.out))
        });
        // Indices and long sums are never in a register, and are wider than the floats that are.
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
    /// The maps that add to what is in memory, each with the stream that it does so through.
    combined: Vec<(&'a Map, u16)>,
    registers: u16,
    free: Vec<u16>,
}

impl<'a, 'e> Writer<'a, 'e> {
    fn new(emitter: &'a mut Emitter<'e>, maps: &'a [Map], blocking: Blocking) -> Self {
        let (streams, prologue, body, held, skipped, combined, registers, free) =
            Default::default();
        Self {
            emitter,
            maps,
            blocking,
            streams,
            prologue,
            body,
            held,
            skipped,
            combined,
            registers,
            free,
        }
    }

    fn map(&mut self, index: usize) {
        let (maps, map) = (self.maps, &self.maps[index]);
        if let Func::Scatter(_) = map.func {
            let (values, table) = (self.read(&map.args[1]), self.stream(&map.out));
            self.combined.push((map, table));
            self.rows(map, &map.out, [table, values]);
        } else if !self.skipped.contains(&index) {
            self.compute(map);
        }
        // Only what this map touched can have met its last reader.
        let reads = |map: &Map, view: &View| {
            map.args.iter().any(|arg| arg.buffer == view.buffer && arg == view)
        };
        self.held.retain(|&(view, operand, reusable)| {
            let touched = view.buffer == map.out.buffer || reads(map, view);
            let done = reusable && touched && !maps[index + 1..].iter().any(|map| reads(map, view));
            self.free.extend(done.then_some(operand));
            !done
        });
    }

    /// The operands of a map's arguments, after a place for its result, and which are scalars.
    fn arguments(&mut self, map: &'a Map) -> ([u16; 5], Arguments) {
        let (mut operands, mut uniform) = ([0; 5], 0);
        for (index, arg) in map.args.iter().enumerate() {
            let is_uniform = self.emitter.elem(arg).is_float() && self.blocking.is_uniform(arg);
            uniform |= Arguments::from(is_uniform) << index;
        }
        let scalars = elementwise::as_scalars(map.func, uniform);
        match map.func {
            Func::Iota => operands[1] = POSITION,
            Func::Gather(_) => operands[1] = self.stream(&map.args[1]),
            _ => {
                for (index, arg) in map.args.iter().enumerate() {
                    let is_scalar = scalars >> index & 1 == 1;
                    operands[1 + index] = if is_scalar { self.stream(arg) } else { self.read(arg) };
                }
            }
        }
        (operands, scalars)
    }

    fn compute(&mut self, map: &'a Map) {
        let ((mut operands, scalars), emitter) = (self.arguments(map), &*self.emitter);
        let (out, from) = (&map.out, emitter.elem(map.args.last().unwrap_or(&map.out)));
        let elem = if map.write == Write::Set { emitter.elem(out) } else { from };
        let is_local = |map: &Map| emitter.is_local(map.out.buffer);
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
            if let Func::Gather(_) = map.func {
                self.rows(map, &map.args[1], [operands[0], operands[1]]);
            } else {
                let level = self.emitter.options.level();
                let kernel = elementwise::kernel(level, map.func, [from, elem], scalars);
                self.body.push(Operation { kernel, operands, func: map.func, runs: None });
            }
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
            self.combined.extend((map.write != Write::Set).then_some((map, operands[0])));
            self.body.push(self.transfer(kind, out, elem, operands));
        }
    }

    /// A gather or a scatter, of which one side is `table` and the other a block.
    fn rows(&mut self, map: &Map, table: &View, [to, from]: [u16; 2]) {
        let parts = [table, &map.args[0]].map(|view| self.blocking.part(view));
        let mut nest = Nest::of(parts.each_ref(), 0..parts[0].dims.len());
        let run = Dim::new(nest.pop().0, 1);
        let [starts, indices] =
            [0, 1].map(|side| (0..nest.count()).map(|row| nest.at(row)[side]).collect());
        let (level, elem) = (self.emitter.options.level(), self.emitter.elem(table));
        let operands = [to, self.stream(&map.args[0]), from, 0, 0];
        let runs = Some(Box::new(Runs { starts, run, indices }));
        let kernel = rows::kernel(level, map.func, elem);
        self.body.push(Operation { kernel, operands, func: map.func, runs });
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

    /// A move between a block of `elem` and the view.
    fn transfer(&self, kind: Move, view: &View, elem: Elem, [to, from]: [u16; 2]) -> Operation {
        let mut walk = self.blocking.walk(view);
        let run = walk.pop().unwrap_or(Dim::UNIT);
        let runs = Runs { starts: offsets(&walk).into(), run, indices: Box::default() };
        let level = self.emitter.options.level();
        let level =
            if runs.starts.len() > 1 { level.for_rows(run.len * elem.size()) } else { level };
        let kernel = match elem == self.emitter.elem(view) {
            true => runs::kernel(level, kind, elem, &runs),
            false => long_sums::kernel(level),
        };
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
        let Sharing { threads, partials, partial_lines } =
            self.emitter.sharing(self.maps, &self.blocking, &self.combined);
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
            partials,
            partial_lines,
        }
    }
}

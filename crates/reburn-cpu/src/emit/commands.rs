//! The commands of the instructions that are not fused.

use reburn_graph::Type;
use reburn_plan::ir::{self, Block, LineOp, Other, Scratch};
use reburn_plan::view::{Nest, View};

use super::Emitter;
use crate::command::{self, Address, Callback, Carry, Command, Cursor, Repeat, Tiles};
use crate::kernels::extremes;
use crate::kernels::index::{Check, Index};
use crate::kernels::lines::Lines;
use crate::kernels::transpose::{self, Transpose};

/// An upper bound of the heap that a nest of this view's axes holds.
pub fn nest_bytes(view: &View) -> usize {
    64 * view.dims.len()
}

impl Emitter<'_> {
    pub(super) fn other(&mut self, other: &Other) -> Command {
        match other {
            Other::Product { a, b, c, write } => self.product([a, b, c], *write),
            Other::Winograd(step) => self.winograd(step),
            Other::Check { indices, len } => {
                let mut outer = Nest::of([indices], 0..indices.dims.len());
                let (start, inner) = (self.address(indices), outer.pop());
                let check = Check { start, len: *len, outer, inner };
                Command::Check(self.boxed(check, nest_bytes(indices)))
            }
            Other::Transpose { from, to } => {
                let rank = from.dims.len();
                let copy = Transpose {
                    from: self.address(from),
                    to: self.address(to),
                    outer: Nest::of([from, to], 0..rank - 2),
                    lens: [from.dims[rank - 2].len, from.dims[rank - 1].len],
                    from_stride: from.dims[rank - 2].stride,
                    to_stride: to.dims[rank - 1].stride,
                    kernel: transpose::kernel(self.options.level(), self.elem(to)),
                    threads: self.options.hardware().threads_for(to.count()),
                };
                Command::Transpose(self.boxed(copy, nest_bytes(to)))
            }
            Other::Lines { op, x, out } => {
                let last = x.dims.len() - 1;
                let mut outer = Nest::of([x, out], 0..last);
                let (line, elem) = (x.dims[last], self.elem(x));
                let is_long = elem.is_float() && line.stride == 1 && line.len >= extremes::STRETCH;
                let search = match *op {
                    LineOp::ArgExtreme(extreme) if is_long => {
                        Some(extremes::kernel(self.options.level(), elem, extreme))
                    }
                    _ => None,
                };
                let work = if search.is_some() { x.count() / 4 } else { x.count() };
                let lines = Lines {
                    op: *op,
                    elem,
                    search,
                    threads: self.options.hardware().threads_for(work),
                    x: self.address(x),
                    out: self.address(out),
                    across: outer.pop(),
                    outer,
                    line: (line, out.dims[last].stride),
                };
                Command::Lines(self.boxed(lines, nest_bytes(x)))
            }
            Other::Index { table, axis, indices, values, scatter } => {
                let views = [table, indices, values];
                let mut outer = Nest::of(views, 0..values.dims.len());
                let (elem, starts) = (self.elem(values), views.map(|view| self.address(view)));
                let index = Index {
                    scatter: *scatter,
                    elem,
                    starts,
                    axis: *axis,
                    inner: outer.pop(),
                    outer,
                };
                Command::Index(self.boxed(index, nest_bytes(values)))
            }
            Other::Numeric { kernel, args, results } => self.numeric(*kernel, args, results),
            Other::Callback { slot, args, results } => {
                let each = size_of::<(Address, Type)>();
                let extra =
                    args.iter().chain(results).map(|(view, _)| each + nest_bytes(view)).sum();
                let callback = Callback {
                    slot: *slot,
                    args: args.iter().map(|(view, ty)| (self.address(view), ty.clone())).collect(),
                    types: results.iter().map(|(_, ty)| ty.clone()).collect(),
                    results: results.iter().map(|(view, _)| self.address(view)).collect(),
                };
                Command::Callback(self.boxed(callback, extra))
            }
            Other::Cond { predicate, branches } => Command::Cond(
                self.address(predicate),
                branches.each_ref().map(|block| self.block(block)),
            ),
            Other::Repeat { trips, condition, cursors, carries, body } => {
                let repeat = Repeat {
                    trips: *trips,
                    cursors: self.cursors(cursors),
                    carries: carries.iter().map(|carry| self.carry(carry)).collect(),
                    condition: condition
                        .as_ref()
                        .map(|(test, holds)| (self.block(test), self.address(holds))),
                    body: self.block(body),
                };
                Command::Repeat(self.boxed(repeat, carries.len() * size_of::<Carry>()))
            }
            Other::Tiles { count, lanes, scratch, cursors, body, rest } => {
                self.tiles(*count, *lanes, *scratch, cursors, [body, rest])
            }
        }
    }

    fn tiles(
        &mut self,
        count: usize,
        lanes: usize,
        scratch: Scratch,
        cursors: &[ir::Cursor],
        blocks: [&Block; 2],
    ) -> Command {
        let (cursors, options) = (self.cursors(cursors), self.options);
        self.options = if lanes > 1 { options.with_threads(1) } else { options };
        let [body, rest] = blocks.map(|block| self.block(block));
        self.options = options;
        let start = Address { slot: command::ARENA, offset: scratch.start as isize };
        let lane_step = scratch.bytes as isize;
        let arena =
            (lanes > 1).then_some(Cursor { slot: command::LANE_ARENA, start, step: 0, lane_step });
        Command::Tiles(
            self.boxed(
                Tiles { count, lanes, cursors, arena, slots: self.code.slots, body, rest },
                0,
            ),
        )
    }

    fn cursors(&mut self, cursors: &[ir::Cursor]) -> Box<[Cursor]> {
        self.code.bytes += cursors.len() * size_of::<Cursor>();
        let cursor = |ir::Cursor { buffer, base, step, lane_step }: &ir::Cursor| {
            let size = self.elem(base).size() as isize;
            let (slot, start) = (self.start(*buffer).slot, self.address(base));
            Cursor { slot, start, step: step * size, lane_step: lane_step * size }
        };
        cursors.iter().map(cursor).collect()
    }

    fn carry(&mut self, carry: &ir::Carry) -> Carry {
        let home = &self.plan.buffers()[carry.homes[0]];
        Carry {
            bytes: home.count * home.elem.size(),
            homes: carry.homes.map(|buffer| self.start(buffer)),
            slots: carry.cursors.map(|buffer| self.start(buffer).slot),
        }
    }
}

//! From instructions to steps: addresses, kernels and threads.

mod arena;
mod loops;
mod pairs;
mod product;
mod steps;

use std::sync::Arc;

use reburn_graph::{Array, Scalar};
use rustc_hash::FxHashMap;

use self::arena::Arena;
use crate::Options;
use crate::fuse::{self, Group};
use crate::ir::{Block, BufferId, Buffers, Elem, Home, Instr};
use crate::kernels::matrix::Table;
use crate::step::{self, Address, Line, Step, Steps};
use crate::view::View;

/// What a program runs.
#[derive(Default)]
pub struct Code {
    pub steps: Steps,
    pub constants: Vec<Line>,
    /// The graph's constant arrays, in the order of their slots.
    pub tables: Vec<Arc<Array>>,
    pub slots: usize,
    pub arena_lines: usize,
    /// An upper bound of the heap that all this holds.
    pub bytes: usize,
}

/// The code of a program with so many inputs and outputs.
pub fn emit(
    block: &Block,
    buffers: &Buffers,
    [inputs, outputs]: [usize; 2],
    options: &Options,
) -> Code {
    let mut emitter = Emitter {
        options: *options,
        buffers,
        reads: vec![0; buffers.len()],
        addresses: vec![None; buffers.len()],
        arena: (step::ARENA, Arena::default()),
        depth: 0,
        splats: FxHashMap::default(),
        offsets: FxHashMap::default(),
        code: Code { slots: step::FIRST_FREE + inputs + outputs, ..Code::default() },
    };
    fuse::count_reads(block, buffers, &mut emitter.reads);
    for (address, buffer) in emitter.addresses.iter_mut().zip(buffers.iter()) {
        let code = &mut emitter.code;
        let slot = match &buffer.home {
            Home::Input(index) => step::FIRST_FREE + index,
            Home::Output(index) => step::FIRST_FREE + inputs + index,
            Home::Table(array) => {
                code.bytes += step::stored_bytes(&array.ty) + 2 * size_of::<Array>();
                code.tables.push(array.clone());
                code.slots += 1;
                code.slots - 1
            }
            Home::Arena | Home::Scalar(_) | Home::Cursor => continue,
        };
        *address = Some(Address { slot, offset: 0 });
    }
    let steps = emitter.block(block);
    let mut code = Code { steps, arena_lines: emitter.arena.1.peak, ..emitter.code };
    code.constants.shrink_to_fit();
    code.bytes += size_of_val(&code.constants[..]);
    code
}

struct Emitter<'a> {
    options: Options,
    buffers: &'a Buffers,
    reads: Vec<u32>,
    addresses: Vec<Option<Address>>,
    /// The arena that new buffers go to, and its slot.
    arena: (usize, Arena),
    depth: usize,
    /// Runs of one scalar, by their length in lines.
    splats: FxHashMap<(BufferId, usize), Address>,
    offsets: FxHashMap<product::Pattern, Table>,
    code: Code,
}

impl Emitter<'_> {
    fn block(&mut self, block: &Block) -> Steps {
        let groups = fuse::fuse(block, self.buffers, &self.reads);
        let mut last_use = FxHashMap::default();
        for (index, group) in groups.iter().enumerate() {
            group.accesses(&mut |buffer| {
                if matches!(self.buffers[buffer].home, Home::Arena)
                    && self.buffers[buffer].depth == self.depth
                {
                    last_use.insert(buffer, index);
                }
            });
        }
        let mut steps = Vec::with_capacity(groups.len());
        for (index, group) in groups.iter().enumerate() {
            steps.push(match group {
                Group::Loop(group) => Step::Fused(self.fused(group)),
                Group::Single(instr @ Instr::Other(other)) => {
                    // Nested blocks may be the first to write a buffer that outlives them.
                    instr.accesses(&mut |buffer| {
                        _ = last_use.contains_key(&buffer).then(|| self.start(buffer))
                    });
                    self.other(other)
                }
                Group::Single(Instr::Map(_)) => unreachable!("a map is always in a loop"),
            });
            group.accesses(&mut |buffer| {
                if last_use.get(&buffer) == Some(&index)
                    && let Some(address) = self.addresses[buffer.index()].take()
                {
                    self.arena
                        .1
                        .release(address.offset as usize / size_of::<Line>(), self.lines(buffer));
                }
            });
        }
        self.code.bytes += size_of_val(&steps[..]);
        steps.into()
    }

    fn nested(&mut self, block: &Block) -> Steps {
        self.depth += 1;
        let steps = self.block(block);
        self.depth -= 1;
        steps
    }

    fn elem(&self, view: &View) -> Elem {
        self.buffers[view.buffer].elem
    }

    fn lines(&self, buffer: BufferId) -> usize {
        let buffer = &self.buffers[buffer];
        buffer.count.saturating_mul(buffer.elem.size()).div_ceil(size_of::<Line>()).max(1)
    }

    fn address(&mut self, view: &View) -> Address {
        let Address { slot, offset } = self.start(view.buffer);
        Address { slot, offset: offset + view.offset * self.elem(view).size() as isize }
    }

    /// Where a buffer starts. It gets its place when this is first asked.
    fn start(&mut self, buffer: BufferId) -> Address {
        if let Some(address) = self.addresses[buffer.index()] {
            return address;
        }
        let address = match self.buffers[buffer].home {
            Home::Scalar(scalar) => self.splat(buffer, scalar, 1),
            Home::Cursor => {
                self.code.slots += 1;
                Address { slot: self.code.slots - 1, offset: 0 }
            }
            _ => self.take(self.lines(buffer)),
        };
        *self.addresses[buffer.index()].insert(address)
    }

    fn take(&mut self, lines: usize) -> Address {
        let offset = self.arena.1.take(lines).wrapping_mul(size_of::<Line>());
        Address { slot: self.arena.0, offset: offset as isize }
    }

    /// A run of `len` or more copies of a buffer's scalar.
    fn splat(&mut self, buffer: BufferId, scalar: Scalar, len: usize) -> Address {
        let elem = self.buffers[buffer].elem;
        let lines = (len * elem.size()).div_ceil(size_of::<Line>()).next_power_of_two();
        *self.splats.entry((buffer, lines)).or_insert_with(|| {
            let line = Line(match elem {
                Elem::F32 => bytemuck::cast([scalar.to_f64() as f32; 16]),
                Elem::F64 => bytemuck::cast([scalar.to_f64(); 8]),
                Elem::Int => bytemuck::cast([scalar.to_i64(); 8]),
                Elem::Bool => [scalar.to_bool().into(); 64],
            });
            let offset = size_of_val(&self.code.constants[..]) as isize;
            self.code.constants.extend(std::iter::repeat_n(line, lines));
            Address { slot: step::CONSTANTS, offset }
        })
    }

    /// Boxes part of a step, which holds `extra` bytes of heap besides.
    fn boxed<T>(&mut self, part: T, extra: usize) -> Box<T> {
        self.code.bytes += size_of::<T>() + extra;
        Box::new(part)
    }
}

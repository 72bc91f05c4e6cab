//! From a plan to commands: addresses, kernels and threads.

mod blocking;
mod commands;
mod loops;
mod numeric;
mod pairs;
mod product;
mod sharing;
mod winograd;

use std::sync::Arc;

use half::{bf16, f16};
use reburn_graph::{Array, Scalar};
use reburn_plan::ir::{Block, BufferId, Elem, Home, Instr};
use reburn_plan::view::View;
use reburn_plan::{Place, Plan};
use rustc_hash::FxHashMap;

use crate::Options;
use crate::command::{self, Address, Command, Commands, Line};
use crate::kernels::matrix::Table;

/// What a program runs.
#[derive(Default)]
pub struct Code {
    pub commands: Commands,
    pub constants: Vec<Line>,
    /// The graph's constant arrays, in the order of their slots.
    pub tables: Vec<Arc<Array>>,
    pub slots: usize,
    /// An upper bound of the heap that all this holds.
    pub bytes: usize,
}

/// The code that carries out a plan.
pub fn emit(plan: &Plan, options: &Options) -> Code {
    let (inputs, outputs) = (plan.inputs().len(), plan.outputs().len());
    let address = |place: &Option<Place>| match (*place)? {
        Place::Arena(start) => Some(Address { slot: command::ARENA, offset: start as isize }),
        Place::Scratch(start) => {
            Some(Address { slot: command::LANE_ARENA, offset: start as isize })
        }
    };
    let mut emitter = Emitter {
        plan,
        options: *options,
        addresses: plan.places().iter().map(address).collect(),
        splats: FxHashMap::default(),
        offsets: FxHashMap::default(),
        code: Code { slots: command::FIRST_FREE + inputs + outputs, ..Code::default() },
    };
    for (address, buffer) in emitter.addresses.iter_mut().zip(plan.buffers().iter()) {
        let code = &mut emitter.code;
        let slot = match &buffer.home {
            Home::Input(index) => command::FIRST_FREE + index,
            Home::Output(index) => command::FIRST_FREE + inputs + index,
            Home::Table(array) => {
                code.bytes += array.bytes() + size_of::<Array>();
                code.tables.push(array.clone());
                code.slots += 1;
                code.slots - 1
            }
            Home::Arena | Home::Scalar(_) | Home::Cursor | Home::Zeros(_) => continue,
        };
        *address = Some(Address { slot, offset: 0 });
    }
    let commands = emitter.block(plan.block());
    let mut code = Code { commands, ..emitter.code };
    code.constants.shrink_to_fit();
    code.bytes += size_of_val(&code.constants[..]);
    code
}

struct Emitter<'a> {
    plan: &'a Plan,
    options: Options,
    addresses: Vec<Option<Address>>,
    /// Runs of one scalar, by their length in lines.
    splats: FxHashMap<(BufferId, usize), Address>,
    offsets: FxHashMap<product::Pattern, Table>,
    code: Code,
}

impl Emitter<'_> {
    fn block(&mut self, block: &Block) -> Commands {
        let command = |instr: &Instr| match instr {
            Instr::Loop(group) => Command::Fused(self.fused(group)),
            Instr::Other(other) => self.other(other),
            Instr::Map(_) => unreachable!("a map is always in a loop"),
        };
        let commands: Commands = block.iter().map(command).collect();
        self.code.bytes += size_of_val(&*commands);
        commands
    }

    fn elem(&self, view: &View) -> Elem {
        self.plan.buffers()[view.buffer].elem
    }

    /// Whether a buffer never reaches memory, since only the loop that writes it reads it.
    fn is_local(&self, buffer: BufferId) -> bool {
        matches!(self.plan.buffers()[buffer].home, Home::Arena)
            && self.plan.places()[buffer.index()].is_none()
    }

    fn address(&mut self, view: &View) -> Address {
        let Address { slot, offset } = self.start(view.buffer);
        Address { slot, offset: offset + view.offset * self.elem(view).size() as isize }
    }

    /// Where a buffer starts. A scalar or a cursor gets its address when this is first asked.
    fn start(&mut self, buffer: BufferId) -> Address {
        if let Some(address) = self.addresses[buffer.index()] {
            return address;
        }
        let address = match self.plan.buffers()[buffer].home {
            Home::Scalar(scalar) => self.splat(buffer, scalar, 1),
            Home::Cursor => {
                self.code.slots += 1;
                Address { slot: self.code.slots - 1, offset: 0 }
            }
            _ => unreachable!("the plan places each buffer that reaches memory"),
        };
        *self.addresses[buffer.index()].insert(address)
    }

    /// A run of `len` or more copies of a buffer's scalar.
    fn splat(&mut self, buffer: BufferId, scalar: Scalar, len: usize) -> Address {
        let elem = self.plan.buffers()[buffer].elem;
        let lines = (len * elem.size()).div_ceil(size_of::<Line>()).next_power_of_two();
        *self.splats.entry((buffer, lines)).or_insert_with(|| {
            let line = Line(match elem {
                Elem::F16 => bytemuck::cast([f16::from_f64(scalar.to_f64()); 32]),
                Elem::BF16 => bytemuck::cast([bf16::from_f64(scalar.to_f64()); 32]),
                Elem::F32 => bytemuck::cast([scalar.to_f64() as f32; 16]),
                Elem::F64 => bytemuck::cast([scalar.to_f64(); 8]),
                Elem::Int => bytemuck::cast([scalar.to_i64(); 8]),
                Elem::Bool => [scalar.to_bool().into(); 64],
            });
            let offset = size_of_val(&self.code.constants[..]) as isize;
            self.code.constants.extend(std::iter::repeat_n(line, lines));
            Address { slot: command::CONSTANTS, offset }
        })
    }

    /// Boxes part of a command, which holds `extra` bytes of heap besides.
    fn boxed<T>(&mut self, part: T, extra: usize) -> Box<T> {
        self.code.bytes += size_of::<T>() + extra;
        Box::new(part)
    }
}

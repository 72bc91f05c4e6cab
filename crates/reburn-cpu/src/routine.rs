//! A compiled graph.

use std::mem::MaybeUninit;

use half::{bf16, f16};
use reburn_graph::{Array, Data, Graph, Host, RunError, Type};
use reburn_plan::ir::{Elem, Home};
use reburn_plan::{Plan, Unsupported};
use smallvec::SmallVec;

use crate::Options;
use crate::command::{self, Line, Slots, Unfilled};
use crate::emit::{Code, emit};
use crate::pool::Loan;

/// The elements of an argument, dense and in row-major order.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// `F16`.
    F16(&'a [f16]),
    /// `BF16`.
    BF16(&'a [bf16]),
    /// `F32`.
    F32(&'a [f32]),
    /// `F64`.
    F64(&'a [f64]),
    /// Any integer type, widened.
    Int(&'a [i64]),
    /// `Bool`.
    Bool(&'a [bool]),
}

impl<'a> From<&'a Data> for Input<'a> {
    fn from(data: &'a Data) -> Self {
        match data {
            Data::F16(data) => Self::F16(data),
            Data::BF16(data) => Self::BF16(data),
            Data::F32(data) => Self::F32(data),
            Data::F64(data) => Self::F64(data),
            Data::Int(data) => Self::Int(data),
            Data::Bool(data) => Self::Bool(data),
        }
    }
}

impl Input<'_> {
    fn parts(self) -> (Elem, usize, *const u8) {
        match self {
            Self::F16(data) => (Elem::F16, data.len(), data.as_ptr().cast()),
            Self::BF16(data) => (Elem::BF16, data.len(), data.as_ptr().cast()),
            Self::F32(data) => (Elem::F32, data.len(), data.as_ptr().cast()),
            Self::F64(data) => (Elem::F64, data.len(), data.as_ptr().cast()),
            Self::Int(data) => (Elem::Int, data.len(), data.as_ptr().cast()),
            Self::Bool(data) => (Elem::Bool, data.len(), data.as_ptr().cast()),
        }
    }

    /// The address of the elements, if they are those of an array of this type.
    pub(crate) fn start_if(self, ty: &Type) -> Option<*const u8> {
        let (elem, len, start) = self.parts();
        (elem == Elem::of(ty.dtype) && len == ty.count()).then_some(start)
    }
}

/// An arena up to this size is on the stack. Such a call takes about a microsecond, in which
/// threads would queue for the pool's lock.
const STACK_BYTES: usize = 8 << 10;

/// A graph, compiled for this processor. Any number of threads may run it at once, and a callback
/// may run it again.
pub struct Routine {
    code: Code,
    inputs: Vec<Type>,
    outputs: Vec<Type>,
    /// Which outputs are zeros, and written by no command.
    zeros: Vec<bool>,
    arena_bytes: usize,
}

impl Routine {
    /// Compiles a graph, in time linear in its size.
    ///
    /// # Errors
    ///
    /// If it holds `U64` values.
    ///
    /// # Panics
    ///
    /// As for [`Plan::new`].
    pub fn compile(graph: &Graph) -> Result<Self, Unsupported> {
        Self::compile_with(graph, &Options::default())
    }

    /// [`Routine::compile`] for a given instruction set or number of threads.
    ///
    /// # Errors
    ///
    /// As for [`Routine::compile`].
    pub fn compile_with(graph: &Graph, options: &Options) -> Result<Self, Unsupported> {
        Ok(Self::new(&Plan::new(graph, &options.hardware())?, options))
    }

    /// Picks the kernels for a plan that was made for [`Options::hardware`]. Their tables grow
    /// with the arrays, so look at [`Plan::footprint`] first.
    ///
    /// # Panics
    ///
    /// If the arena is too large for an `isize` to count its bytes, or a loop is longer than
    /// this engine's.
    pub fn new(plan: &Plan, options: &Options) -> Self {
        assert!(
            isize::try_from(plan.arena_bytes()).is_ok(),
            "no address space has room for the arena"
        );
        let (inputs, outputs) = (plan.inputs().to_vec(), plan.outputs().to_vec());
        let mut zeros = vec![false; outputs.len()];
        for buffer in plan.buffers().iter() {
            if let Home::Zeros(index) = buffer.home {
                zeros[index] = true;
            }
        }
        Self { code: emit(plan, options), inputs, outputs, zeros, arena_bytes: plan.arena_bytes() }
    }

    /// Runs the program. It borrows its arena from the [`pool`](crate::pool), and allocates little
    /// but its outputs.
    ///
    /// # Errors
    ///
    /// If an index is out of range, a callback fails, or there is no memory for the arena or a result.
    ///
    /// # Panics
    ///
    /// If the inputs are not of the graph's types and sizes.
    pub fn run(&self, inputs: &[Input], host: &mut dyn Host) -> Result<Vec<Array>, RunError> {
        let (given, wanted) = (inputs.len(), self.inputs.len());
        assert!(given == wanted, "the program takes {wanted} inputs, but was given {given}");
        let mut stack = MaybeUninit::<[Line; STACK_BYTES / size_of::<Line>()]>::uninit();
        let mut loan =
            (self.arena_bytes > STACK_BYTES).then(|| Loan::new(self.arena_bytes)).transpose()?;
        let arena = loan.as_mut().map_or(stack.as_mut_ptr().cast(), Loan::start);
        let mut outputs = Vec::with_capacity(self.outputs.len());
        for (ty, &zeroed) in self.outputs.iter().zip(&self.zeros) {
            outputs.push(Unfilled::allocate(ty, zeroed)?);
        }

        let constants = self.code.constants.as_ptr().cast_mut().cast();
        let mut table = SmallVec::<[*mut u8; 128]>::new();
        table.extend([arena, std::ptr::null_mut(), constants]);
        let tables = self.code.tables.iter().map(|array| (Input::from(&array.data), &array.ty));
        let start = |(input, ty): (Input, &Type)| {
            let ((elem, len, _), start) = (input.parts(), input.start_if(ty));
            start
                .unwrap_or_else(|| {
                    panic!("the program takes a {ty}, but was given {len} {elem:?} elements")
                })
                .cast_mut()
        };
        table.extend(inputs.iter().copied().zip(&self.inputs).map(start));
        table.extend(outputs.iter_mut().map(Unfilled::start));
        table.extend(tables.map(start));
        table.resize(self.code.slots, std::ptr::null_mut());

        // SAFETY: each slot points at the buffer that the commands were emitted for, whose type and
        // size were just checked. This call alone has the arena and the outputs, and commands write
        // nowhere else.
        let result = unsafe { command::run(&self.code.commands, Slots(table.as_mut_ptr()), host) };
        // SAFETY: commands that ran to the end have written every element of every output but the zeros.
        result.map(|()| outputs.into_iter().map(|output| unsafe { output.filled() }).collect())
    }

    /// An upper bound of the memory that the program itself holds. It has no arena of its own.
    pub fn bytes(&self) -> usize {
        let types = self.inputs.iter().chain(&self.outputs);
        let types: usize = types.map(|ty| size_of::<Type>() + 2 * size_of_val(&ty.shape[..])).sum();
        size_of::<Self>() + types + self.zeros.len() + self.code.bytes
    }

    /// The bytes of the arena that a call needs, each thread's scratch included.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }
}

impl std::fmt::Debug for Routine {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = f.debug_struct("Routine");
        fields.field("inputs", &self.inputs).field("outputs", &self.outputs);
        fields.field("arena_bytes", &self.arena_bytes).finish_non_exhaustive()
    }
}

//! A compiled graph.

use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use reburn_graph::{Array, DType, Data, Graph, Host, RunError, Type};
use smallvec::SmallVec;

use crate::Options;
use crate::banded::follow_identities;
use crate::emit::{Code, emit};
use crate::ir::Elem;
use crate::lower::lower;
use crate::step::{self, Line, Slots, Unfilled};

/// The elements of an argument, dense and in row-major order.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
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

/// A graph holds an element type that this engine lacks: `F16`, `BF16` or `U64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the compiled engine has no {dtype:?} arithmetic; use the burn engine, or another element type"
)]
#[non_exhaustive]
pub struct Unsupported {
    /// The first such type.
    pub dtype: DType,
}

type Arena = Box<[MaybeUninit<Line>]>;

/// Idle arenas are kept up to this many bytes or this number, whichever is less, but at least one.
const IDLE: (usize, usize) = (4 << 20, 8);

/// A graph, compiled for this processor. Any number of threads may run it at once, and a callback
/// may run it again.
pub struct Program {
    code: Code,
    inputs: Vec<Type>,
    outputs: Vec<Type>,
    /// The arenas that no call is using.
    idle: Mutex<Vec<Arena>>,
}

impl Program {
    /// Compiles a graph, in time linear in its size.
    ///
    /// # Errors
    ///
    /// If it holds `F16`, `BF16` or `U64` values.
    ///
    /// # Panics
    ///
    /// If the graph is ill-typed.
    pub fn compile(graph: &Graph) -> Result<Self, Unsupported> {
        Self::compile_with(graph, &Options::default())
    }

    /// [`Program::compile`] for a given instruction set or number of threads.
    ///
    /// # Errors
    ///
    /// As for [`Program::compile`].
    pub fn compile_with(graph: &Graph, options: &Options) -> Result<Self, Unsupported> {
        // Kernels trust the types for their bounds, and release builds don't check them earlier.
        if let Err(reason) = graph.verify() {
            panic!("the compiled engine was given an {reason}");
        }
        let mut lacking = None;
        graph.walk(&mut |graph, node| {
            let mut dtypes = node.results().map(|value| graph.dtype(value));
            lacking = lacking
                .or(dtypes.find(|dtype| matches!(dtype, DType::F16 | DType::BF16 | DType::U64)));
        });
        if let Some(dtype) = lacking {
            return Err(Unsupported { dtype });
        }
        let (inputs, outputs) = (graph.types(graph.inputs()), graph.types(graph.outputs()));
        let (block, buffers) = lower(follow_identities(graph).as_ref().unwrap_or(graph), options);
        let code = emit(&block, &buffers, [inputs.len(), outputs.len()], options);
        Ok(Self { code, inputs, outputs, idle: Mutex::default() })
    }

    /// Runs the program. After the first call it allocates little but its outputs.
    ///
    /// # Errors
    ///
    /// If an index is out of range, or a callback fails.
    ///
    /// # Panics
    ///
    /// If the inputs are not of the graph's types and sizes.
    pub fn run(&self, inputs: &[Input], host: &mut dyn Host) -> Result<Vec<Array>, RunError> {
        let (given, wanted) = (inputs.len(), self.inputs.len());
        assert!(given == wanted, "the program takes {wanted} inputs, but was given {given}");
        let idle = self.idle().pop();
        let mut arena = idle.unwrap_or_else(|| Box::new_uninit_slice(self.code.arena_lines));
        let mut outputs: Vec<_> = self.outputs.iter().map(Unfilled::new).collect();

        let constants = self.code.constants.as_ptr().cast_mut().cast();
        let mut table = SmallVec::<[*mut u8; 128]>::new();
        table.extend([arena.as_mut_ptr().cast(), std::ptr::null_mut(), constants]);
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

        // SAFETY: each slot points at the buffer that the steps were emitted for, whose type and
        // size were just checked. This call alone has the arena and the outputs, and steps write
        // nowhere else.
        let result = unsafe { step::run(&self.code.steps, Slots(table.as_mut_ptr()), host) };
        let mut idle = self.idle();
        if idle.len() < self.most_idle() {
            idle.push(arena);
        }
        // SAFETY: steps that ran to the end have written every element of every output.
        result.map(|()| outputs.into_iter().map(|output| unsafe { output.filled() }).collect())
    }

    /// An upper bound of the memory that the program retains between calls, arenas included.
    pub fn bytes(&self) -> usize {
        let types = self.inputs.iter().chain(&self.outputs);
        let types: usize = types.map(|ty| size_of::<Type>() + 2 * size_of_val(&ty.shape[..])).sum();
        let fixed = size_of::<Self>() + IDLE.1 * size_of::<Arena>() + types + self.code.bytes;
        fixed.saturating_add(self.most_idle() * self.arena_bytes())
    }

    fn arena_bytes(&self) -> usize {
        self.code.arena_lines.saturating_mul(size_of::<Line>())
    }

    fn most_idle(&self) -> usize {
        (IDLE.0 / self.arena_bytes().max(1)).clamp(1, IDLE.1)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Arena>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = f.debug_struct("Program");
        fields.field("inputs", &self.inputs).field("outputs", &self.outputs);
        fields.field("arena_bytes", &self.arena_bytes()).finish_non_exhaustive()
    }
}

//! A kernel as data. It names no size, stride or scalar: those are *words* that each launch passes.
//! So a new shape finds its kernels compiled, and CubeCL's cache of them, which never evicts, stays small.

mod builder;
mod cube;
mod value;

use reburn_graph::{Binary, Compare, DType, Scalar, Unary};
use smallvec::SmallVec;

pub use self::builder::{Builder, Patch, bits};
pub use self::cube::Kernel;
pub use self::value::{Val, Var};

/// The threads of a workgroup: the most that WebGPU guarantees.
pub const GROUP: usize = 256;

/// A value that one thread holds. It is set once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);

/// An array that a kernel can index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// One of the shader's bindings.
    Global(usize),
    /// The workgroup's own array of this type, in vectors of this width.
    Shared(DType, usize),
}

/// What a kernel does with a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    Update,
}

/// A buffer, as an array of vectors of `width` elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub dtype: DType,
    pub width: usize,
    pub access: Access,
}

/// One instruction of the device. `Unary`, `Binary` and `Compare` promise no more than shaders do;
/// `kernel::arithmetic` builds the graph's meaning from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Expr {
    Constant(Scalar),
    Word(usize),
    /// The thread's place in its workgroup.
    Thread,
    /// The workgroup's place in its launch.
    Group,
    Unary(Unary, Reg),
    Binary(Binary, [Reg; 2]),
    Compare(Compare, [Reg; 2]),
    /// The upper half of a product.
    MulHigh([Reg; 2]),
    Fma([Reg; 3]),
    Select([Reg; 3]),
    Cast(Reg),
    /// The same bits as another type.
    Bits(Reg),
    Load(Memory, Reg),
    Lane(Reg, usize),
    /// What a variable holds.
    Get(Reg),
}

#[derive(Debug, Hash)]
enum Statement {
    Let(Reg, DType, Expr),
    Variable(Reg, DType),
    Set(Reg, Reg),
    Store(Memory, Reg, SmallVec<[Reg; 4]>),
    If(Reg, Vec<Statement>),
    /// The counter, and its start, end and step.
    For(Reg, [Reg; 3], Vec<Statement>),
    Barrier,
}

/// The program of one launch.
#[derive(Debug, Default, Hash)]
pub struct Shader {
    pub bindings: Vec<Binding>,
    /// Each shared array, with its length.
    shared: Vec<(Memory, usize)>,
    words: usize,
    registers: usize,
    body: Vec<Statement>,
}

impl Shader {
    /// What an array holds, and what the kernel does with it.
    fn binding(&self, memory: Memory) -> Binding {
        match memory {
            Memory::Global(binding) => self.bindings[binding],
            Memory::Shared(dtype, width) => Binding { dtype, width, access: Access::Update },
        }
    }
}

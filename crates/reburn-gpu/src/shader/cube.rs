//! Hands a shader to CubeCL, as operations of its IR, from which it writes WGSL, SPIR-V, MSL, PTX or HIP.

use std::sync::Arc;

use cubecl::hash::StableHasher;
use cubecl::ir::dialect::{bitwise, branch, cmp, general, math, memory, vector};
use cubecl::ir::prelude::{TypeHandle, Value};
use cubecl::ir::types::{ArrayType, VectorType};
use cubecl::ir::{ConstantValue, ElemType, FloatKind, IntKind, OpInserter, Scope, UIntKind};
use cubecl::prelude::{
    AddressType, BufferArg, BufferIOAttr, CUBE_COUNT_X, CUBE_POS_X, CUBE_POS_Y, Client, CubeCount,
    CubeDim, CubeKernel, ExecutionMode, KernelBuilder, KernelDefinition, KernelId, KernelLauncher,
    KernelMetadata, KernelSettings, ReadValue, UNIT_POS_X, cast_value, if_expand,
    reinterpret_value, sync_cube,
};
use cubecl::server::Handle;
use reburn_graph::{Binary, Compare, DType, Scalar, Unary};

use super::{Access, Binding, Expr, GROUP, Memory, Reg, Shader, Statement};

/// A shader, under the name by which CubeCL finds it compiled.
#[derive(Clone)]
pub struct Kernel {
    shader: Arc<Shader>,
    name: u128,
}

impl Kernel {
    pub fn new(shader: Shader) -> Self {
        Self { name: StableHasher::hash_one(&shader), shader: Arc::new(shader) }
    }

    /// Queues a grid of workgroups, with a buffer for each binding.
    ///
    /// # Safety
    ///
    /// Nothing checks bounds, so the words must keep each index within its buffer.
    #[allow(unsafe_code)]
    pub unsafe fn launch<'a>(
        &self,
        client: &Client,
        [x, y]: [u32; 2],
        buffers: impl Iterator<Item = &'a Handle>,
        words: &[u32],
    ) {
        let mut launcher = KernelLauncher::new(settings());
        for (handle, binding) in buffers.zip(&self.shader.bindings) {
            launcher.declare_io(match binding.access {
                Access::Read => BufferIOAttr::ReadOnly,
                Access::Write | Access::Update => BufferIOAttr::ReadWrite,
            });
            let size = binding.dtype.size() * binding.width;
            let len = handle.size_in_used() as usize / size;
            // SAFETY: the length is the handle's own.
            let buffer = unsafe { BufferArg::from_raw_parts(handle.clone(), len) };
            launcher.register_buffer(buffer, size);
        }
        launcher.register_scalar_raw(bytemuck::cast_slice(words), element(DType::U32));
        launcher.launch(CubeCount::Static(x, y, 1), self.clone(), client);
    }
}

fn settings() -> KernelSettings {
    let threads = CubeDim::new_1d(GROUP as u32).into();
    KernelSettings::new(threads, ExecutionMode::Unchecked, AddressType::U32)
}

impl KernelMetadata for Kernel {
    fn id(&self) -> KernelId {
        let KernelSettings { cube_dim, execution_mode, address_type, .. } = settings();
        let id = KernelId::new::<Self>().info(self.name);
        id.cube_dim(cube_dim).mode(execution_mode).address_type(address_type)
    }

    fn address_type(&self) -> ElemType {
        element(DType::U32)
    }
}

impl CubeKernel for Kernel {
    fn define(&self) -> KernelDefinition {
        let shader = &*self.shader;
        let name = self.id().entrypoint_name("reburn");
        let mut builder = KernelBuilder::new(settings().kernel_name(name));
        let global = |binding: &Binding| builder.buffer(item(&builder.scope, binding));
        let globals = shader.bindings.iter().map(global).collect();
        (0..shader.words).for_each(|_| _ = builder.scalar(element(DType::U32)));
        let scope = &builder.scope;
        let shared = |&(memory, len): &(Memory, usize)| {
            let binding = shader.binding(memory);
            let array = ArrayType::get(scope.ctx(), item(scope, &binding), len).to_handle();
            // Aligned, so that neighbouring reads can become one.
            (memory, scope.create_shared(array, Some(4 * binding.dtype.size())))
        };
        let shared = shader.shared.iter().map(shared).collect();
        let registers = vec![None; shader.registers];
        Translation { shader, globals, shared, registers }.block(scope, &shader.body);
        builder.build()
    }
}

struct Translation<'a> {
    shader: &'a Shader,
    globals: Vec<Value>,
    shared: Vec<(Memory, Value)>,
    registers: Vec<Option<(Value, DType)>>,
}

/// Appends an operation with one result.
macro_rules! emit {
    ($scope:expr, $op:ty $(, $arg:expr)*) => {
        $scope.register_with_result(&<$op>::new($scope.ctx_mut() $(, $arg)*))
    };
}

impl Translation<'_> {
    fn typed(&self, reg: Reg) -> (Value, DType) {
        self.registers[reg.0 as usize].expect("a register is set before it is read")
    }

    fn get(&self, reg: Reg) -> Value {
        self.typed(reg).0
    }

    fn set(&mut self, reg: Reg, value: Value, dtype: DType) {
        self.registers[reg.0 as usize] = Some((value, dtype));
    }

    fn block(&mut self, scope: &Scope, statements: &[Statement]) {
        let write = |to, value| scope.register(&memory::StoreOp::new(scope.ctx_mut(), to, value));
        for statement in statements {
            match *statement {
                Statement::Let(reg, dtype, expr) => {
                    self.set(reg, self.expression(scope, dtype, expr), dtype);
                }
                Statement::Variable(reg, dtype) => {
                    self.set(reg, scope.create_local_mut(ty(scope, dtype), None), dtype);
                }
                Statement::Set(variable, value) => write(self.get(variable), self.get(value)),
                Statement::Store(memory, index, ref lanes) => {
                    let lanes: Vec<_> = lanes.iter().map(|&lane| self.get(lane)).collect();
                    let value = if let [only] = lanes[..] {
                        only
                    } else {
                        let item = item(scope, &self.shader.binding(memory));
                        emit!(scope, vector::CompositeConstructOp, item, lanes)
                    };
                    write(self.pointer(scope, memory, index), value);
                }
                Statement::If(condition, ref body) => {
                    if_expand(scope, self.get(condition).into(), |inner| self.block(inner, body));
                }
                Statement::For(counter, range, ref body) => {
                    let [start, end, step] = range.map(|reg| self.get(reg));
                    let op = branch::RangeLoopOp::new(scope.ctx_mut(), start, end, step);
                    self.set(counter, op.iter_var(scope.ctx()), DType::U32);
                    let inner =
                        scope.child(OpInserter::new_at_block_end(op.loop_body(scope.ctx())));
                    self.block(&inner, body);
                    inner.terminate_yield();
                    scope.register(&op);
                }
                Statement::Barrier => sync_cube::expand(scope),
            }
        }
    }

    fn pointer(&self, scope: &Scope, memory: Memory, index: Reg) -> Value {
        let array = match memory {
            Memory::Global(binding) => self.globals[binding],
            Memory::Shared(..) => {
                self.shared.iter().find(|(own, _)| *own == memory).expect("it was declared").1
            }
        };
        let index = cast_value(scope, self.get(index), ElemType::Index.to_type(scope.ctx()));
        let op = memory::IndexOp::maybe_checked(scope.ctx_mut(), array, index, false);
        scope.register_with_result(&op)
    }

    fn expression(&self, scope: &Scope, dtype: DType, expr: Expr) -> Value {
        let get = |reg| self.get(reg);
        match expr {
            Expr::Constant(scalar) => {
                let value = match scalar {
                    Scalar::Float(x) => ConstantValue::Float(x),
                    Scalar::Int(x) if is_signed(dtype) => ConstantValue::Int(x),
                    Scalar::Int(x) => ConstantValue::UInt(x.cast_unsigned()),
                    Scalar::Bool(x) => ConstantValue::Bool(x),
                };
                element(dtype).constant(value).value(scope)
            }
            Expr::Word(word) => {
                let ty = ty(scope, dtype);
                emit!(scope, general::ReadScalarOp, ty, word)
            }
            Expr::Thread => UNIT_POS_X::expand(scope).read_value(scope),
            Expr::Group => {
                let [x, y, width] = [CUBE_POS_X::expand, CUBE_POS_Y::expand, CUBE_COUNT_X::expand]
                    .map(|builtin| builtin(scope).read_value(scope));
                let row = emit!(scope, math::IMulOp, y, width);
                emit!(scope, math::IAddOp, row, x)
            }
            Expr::Unary(op, x) => unary(scope, op, dtype, get(x)),
            Expr::Binary(op, regs) => binary(scope, op, dtype, regs.map(get)),
            Expr::Compare(op, regs) => compare(scope, op, self.typed(regs[0]).1, regs.map(get)),
            Expr::MulHigh([a, b]) => emit!(scope, math::UMulHiOp, get(a), get(b)),
            Expr::Fma([a, b, c]) => emit!(scope, math::FmaOp, get(a), get(b), get(c)),
            Expr::Select([c, a, b]) => emit!(scope, general::SelectOp, get(c), get(a), get(b)),
            Expr::Cast(x) => cast_value(scope, get(x), ty(scope, dtype)),
            Expr::Bits(x) => reinterpret_value(scope, get(x), ty(scope, dtype)),
            Expr::Load(memory, index) => {
                let pointer = self.pointer(scope, memory, index);
                emit!(scope, memory::LoadOp, pointer)
            }
            Expr::Lane(vector, lane) => scope.extract_field(get(vector), lane),
            Expr::Get(variable) => emit!(scope, memory::LoadOp, get(variable)),
        }
    }
}

fn unary(scope: &Scope, op: Unary, dtype: DType, x: Value) -> Value {
    match op {
        Unary::Not if dtype == DType::Bool => emit!(scope, general::BoolNotOp, x),
        Unary::Not => emit!(scope, bitwise::BitwiseNotOp, x),
        Unary::Neg => emit!(scope, math::FNegOp, x),
        Unary::Abs => emit!(scope, math::FAbsOp, x),
        Unary::Sqrt => emit!(scope, math::SqrtOp, x),
        Unary::Exp => emit!(scope, math::ExpOp, x),
        Unary::Erf => emit!(scope, math::ErfOp, x),
        Unary::Floor => emit!(scope, math::FloorOp, x),
        Unary::Ceil => emit!(scope, math::CeilOp, x),
        Unary::Round => emit!(scope, math::RoundOp, x),
        Unary::Trunc => emit!(scope, math::TruncOp, x),
        _ => unreachable!("`{op:?}` is built from other instructions"),
    }
}

fn binary(scope: &Scope, op: Binary, dtype: DType, [a, b]: [Value; 2]) -> Value {
    let (float, boolean) = (dtype.is_float(), dtype == DType::Bool);
    match op {
        Binary::Add if float => emit!(scope, math::FAddOp, a, b),
        Binary::Sub if float => emit!(scope, math::FSubOp, a, b),
        Binary::Mul if float => emit!(scope, math::FMulOp, a, b),
        Binary::Div if float => emit!(scope, math::FDivOp, a, b),
        Binary::Add => emit!(scope, math::IAddOp, a, b),
        Binary::Sub => emit!(scope, math::ISubOp, a, b),
        Binary::Mul => emit!(scope, math::IMulOp, a, b),
        Binary::Div if is_signed(dtype) => emit!(scope, math::SDivOp, a, b),
        Binary::Div => emit!(scope, math::UDivOp, a, b),
        Binary::Rem if dtype == DType::U32 => emit!(scope, math::URemOp, a, b),
        Binary::Min if dtype == DType::U32 => emit!(scope, cmp::UMinOp, a, b),
        Binary::And if boolean => emit!(scope, general::BoolAndOp, a, b),
        Binary::Or if boolean => emit!(scope, general::BoolOrOp, a, b),
        Binary::Xor if boolean => emit!(scope, cmp::BoolNotEqualOp, a, b),
        Binary::And => emit!(scope, bitwise::BitwiseAndOp, a, b),
        Binary::Or => emit!(scope, bitwise::BitwiseOrOp, a, b),
        Binary::Xor => emit!(scope, bitwise::BitwiseXorOp, a, b),
        Binary::Shl => emit!(scope, bitwise::ShiftLeftOp, a, b),
        Binary::Shr => emit!(scope, bitwise::ShiftRightOp, a, b),
        _ => unreachable!("`{op:?}` of {dtype:?} is built from other instructions"),
    }
}

fn compare(scope: &Scope, op: Compare, dtype: DType, [a, b]: [Value; 2]) -> Value {
    match op {
        Compare::Eq if dtype.is_float() => emit!(scope, cmp::FEqualOp, a, b),
        Compare::Lt if dtype.is_float() => emit!(scope, cmp::FLessThanOp, a, b),
        Compare::Le if dtype.is_float() => emit!(scope, cmp::FLessThanOrEqualOp, a, b),
        Compare::Eq => emit!(scope, cmp::IEqualOp, a, b),
        Compare::Lt if is_signed(dtype) => emit!(scope, cmp::SLessThanOp, a, b),
        Compare::Le if is_signed(dtype) => emit!(scope, cmp::SLessThanOrEqualOp, a, b),
        Compare::Lt => emit!(scope, cmp::ULessThanOp, a, b),
        Compare::Le => emit!(scope, cmp::ULessThanOrEqualOp, a, b),
        Compare::Ne => unreachable!("shaders differ in whether NaN is unequal"),
    }
}

fn is_signed(dtype: DType) -> bool {
    element(dtype).is_signed_int()
}

fn element(dtype: DType) -> ElemType {
    match dtype {
        DType::Bool => ElemType::Bool,
        DType::I8 => ElemType::Int(IntKind::I8),
        DType::I16 => ElemType::Int(IntKind::I16),
        DType::I32 => ElemType::Int(IntKind::I32),
        DType::I64 => ElemType::Int(IntKind::I64),
        DType::U8 => ElemType::UInt(UIntKind::U8),
        DType::U16 => ElemType::UInt(UIntKind::U16),
        DType::U32 => ElemType::UInt(UIntKind::U32),
        DType::U64 => ElemType::UInt(UIntKind::U64),
        DType::F16 => ElemType::Float(FloatKind::F16),
        DType::BF16 => ElemType::Float(FloatKind::BF16),
        DType::F32 => ElemType::Float(FloatKind::F32),
        DType::F64 => ElemType::Float(FloatKind::F64),
    }
}

fn ty(scope: &Scope, dtype: DType) -> TypeHandle {
    element(dtype).to_type(scope.ctx())
}

/// What one index of a binding reaches.
fn item(scope: &Scope, binding: &Binding) -> TypeHandle {
    match (ty(scope, binding.dtype), binding.width) {
        (element, 1) => element,
        (element, width) => VectorType::get(scope.ctx(), element, width).to_handle(),
    }
}

//! Lowers burn's operations to primitives.
//!
//! Derivatives of every order come from these lowerings, so each is stable and keeps burn's choice
//! at kinks and ties. The matches in [`table`] are exhaustive: a new operation fails to compile.
//! A lowering that does more with a length than copy it says so, through [`reburn_graph::rely`].

mod activation;
mod conv;
mod index;
mod integer;
mod layer;
mod layout;
mod math;
mod outline;
mod pieces;
mod pool;
mod positions;
mod random;
mod reduce;
mod resample;
mod shapes;
mod signal;
mod table;

use burn_ir::{FloatOperationIr, NumericOperationIr, OperationIr, ScalarIr, TensorIr};
use reburn_graph::{DType, Graph, Scalar, Shape, Type, Value};

pub(crate) use self::layer::moment;
pub(crate) use self::outline::Outline;
pub(crate) use self::pieces::{Assignment, Pieces};
pub(crate) use self::positions::is_widened;
use crate::compat::convert;

/// Why an operation was not lowered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// It has no lowering. This is what burn calls it.
    Unsupported(String),
    /// Its operands don't fit. This names it, them and the remedy.
    Mismatch(String),
}

/// Whether [`operation`] needs a key.
pub(crate) fn is_random(op: &OperationIr) -> bool {
    matches!(
        op,
        OperationIr::Float(_, FloatOperationIr::Random(_))
            | OperationIr::NumericFloat(_, NumericOperationIr::IntRandom(_))
            | OperationIr::NumericInt(_, NumericOperationIr::IntRandom(_))
    )
}

/// Appends the primitives of `op`, and gives a value for each of its outputs.
///
/// A random operation takes a `U32` key of shape `[2]`.
pub(crate) fn operation(
    g: &mut Graph,
    op: &OperationIr,
    operand: &dyn Fn(&TensorIr) -> Value,
    key: Option<Value>,
) -> Result<Vec<Value>, Refusal> {
    if is_quantised(op) {
        return refuse("Quantize");
    }
    let mismatch = |reason: &str| Refusal::Mismatch(format!("{}: {reason}", shapes::describe(op)));
    shapes::check(op).map_err(|reason| mismatch(&reason))?;
    let lowered = g.try_append(|g| {
        let widened = positions::widened_operands(g, op, operand);
        let wide: Vec<_> = widened.iter().map(|&x| (x.id, g.cast(operand(x), INDEX))).collect();
        let operand =
            |x: &TensorIr| wide.iter().find(|(id, _)| *id == x.id).map_or(operand(x), |x| x.1);
        let results = table::lower(g, op, &operand, key)?;
        let conform = |(value, tensor): (Value, &TensorIr)| {
            let value = integer::convert(g, value, positions::dtype(op, tensor, &widened));
            g.reshape(value, &tensor.shape)
        };
        Ok(results.into_iter().zip(op.outputs()).map(conform).collect())
    });
    lowered.ok_or_else(|| mismatch("these do not fit each other; check their shapes and types"))?
}

/// The value that stands for each of burn's tensors.
type Operands<'a> = &'a dyn Fn(&TensorIr) -> Value;

/// The type of the indices that lowerings make for themselves. Every device has it.
const INDEX: DType = DType::I32;

fn is_quantised(op: &OperationIr) -> bool {
    op.inputs().chain(op.outputs()).any(|tensor| convert::dtype(tensor.dtype).is_none())
}

fn refuse<T>(name: &str) -> Result<T, Refusal> {
    Err(Refusal::Unsupported(name.to_owned()))
}

fn type_of(tensor: &TensorIr) -> Type {
    let dtype = convert::dtype(tensor.dtype).expect("quantised tensors are refused first");
    Type::new(dtype, &tensor.shape[..])
}

fn scalar(scalar: ScalarIr) -> Scalar {
    match scalar {
        ScalarIr::Float(x) => Scalar::Float(x),
        ScalarIr::Int(x) => Scalar::Int(x),
        ScalarIr::UInt(x) => Scalar::Int(x.cast_signed()),
        ScalarIr::Bool(x) => Scalar::Bool(x),
    }
}

/// The shape of `rank` axes that has `len` elements along `axis` only.
fn line(rank: usize, axis: usize, len: usize) -> Shape {
    (0..rank).map(|other| if other == axis { len } else { 1 }).collect()
}

/// A vector, laid along one axis of `rank`.
fn along(g: &mut Graph, vector: Value, rank: usize, axis: usize) -> Value {
    let len = g.ty(vector).count();
    g.reshape(vector, &line(rank, axis, len))
}

/// `x` with axes of length one in front, up to `rank`.
fn with_rank(g: &mut Graph, x: Value, rank: usize) -> Value {
    let mut shape = g.ty(x).shape.clone();
    shape.insert_many(0, std::iter::repeat_n(1, rank.saturating_sub(shape.len())));
    g.reshape(x, &shape)
}

/// `x` in a type that can hold a long sum of its elements.
fn widened(g: &mut Graph, x: Value) -> Value {
    g.cast(x, g.dtype(x).for_sums())
}

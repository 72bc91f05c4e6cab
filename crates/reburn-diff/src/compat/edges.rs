//! Which inputs of an operation have an edge on burn's tape, and what its backward pass records there.

use burn_ir::OperationIr::{self, BaseFloat, NumericFloat};
use burn_ir::{
    ActivationOperationIr as Activation, BaseOperationIr as Base, FloatOperationIr as Float,
    ModuleOperationIr, NumericOperationIr as Numeric, TensorId, TensorIr,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Whether its inputs' gradients don't depend on its own, so that it has no edge.
pub(crate) fn sends_only_zeros(operation: &OperationIr) -> bool {
    use Float::{Ceil, Floor, Round, Trunc};
    matches!(operation, OperationIr::Float(_, Ceil(_) | Floor(_) | Round(_) | Trunc(_)))
}

/// The inputs that the edge of the first stands for. A training batch norm is one node, whose own
/// backward pass covers the mean and the variance.
pub(crate) fn covered_inputs(operation: &OperationIr) -> &'static [usize] {
    match operation {
        OperationIr::Module(ModuleOperationIr::BatchNorm(_)) => &[3, 4],
        _ => &[],
    }
}

/// burn asks for an extreme's position whenever its input is tracked. So without the position, the
/// input was detached, as it is in softmax.
pub(crate) fn shows_detach(operation: &OperationIr) -> bool {
    use Numeric::{MaxDim, MinDim};
    matches!(operation, OperationIr::NumericFloat(_, MaxDim(_) | MinDim(_)))
}

/// Whether `sent` could be how burn makes the gradient of the input at `position`. `numbers` turns
/// the ids in `sent` into those of `operation`.
///
/// This only ever rules an input out. An operation that isn't listed could send anything that reads
/// no tensor but its own, so a missing line costs a refusal and never a wrong derivative.
pub(crate) fn could_send(
    operation: &OperationIr,
    position: usize,
    sent: &[OperationIr],
    numbers: &FxHashMap<TensorId, TensorId>,
) -> bool {
    let inputs = sent.iter().flat_map(OperationIr::inputs);
    let read: SmallVec<_> = inputs.filter_map(|input| numbers.get(&input.id).copied()).collect();
    if !read.iter().all(|&id| operation.nodes().iter().any(|own| own.id == id)) {
        return false;
    }
    // The last step is a sum over the axes that the input was broadcast along, if there are any.
    let sent = match sent.split_last() {
        Some((NumericFloat(_, Numeric::SumDim(_) | Numeric::SumDims(_)), rest))
            if operation.inputs().count() > 1 =>
        {
            rest
        }
        _ => sent,
    };
    let edge = Evidence { position, sent, read };
    match operation {
        NumericFloat(_, operation) => edge.of_arithmetic(operation),
        BaseFloat(operation) => edge.of_layout(operation),
        OperationIr::Float(_, operation) => !edge.read.is_empty() && edge.of_function(operation),
        OperationIr::Activation(operation) => edge.of_activation(operation),
        _ => true,
    }
}

struct Evidence<'a> {
    position: usize,
    sent: &'a [OperationIr],
    /// The tensors of the forward pass that `sent` reads.
    read: SmallVec<[TensorId; 4]>,
}

impl Evidence<'_> {
    fn reads(&self, tensor: &TensorIr) -> bool {
        self.read.contains(&tensor.id)
    }

    fn reads_other_side(&self, lhs: &TensorIr, rhs: &TensorIr) -> bool {
        self.reads(if self.position == 0 { rhs } else { lhs })
    }

    fn of_arithmetic(&self, operation: &Numeric) -> bool {
        use Numeric::*;
        let (sent, is_first) = (self.sent, self.position == 0);
        match operation {
            Add(_) | AddScalar(_) | SubScalar(_) | RemScalar(_) => sent.is_empty(),
            Sub(_) if is_first => sent.is_empty(),
            Sub(_) | Neg(_) => matches!(sent, [NumericFloat(_, Neg(_))]),
            MulScalar(op) => matches!(sent, [NumericFloat(_, MulScalar(by))] if by.rhs == op.rhs),
            DivScalar(op) => {
                let rounded = f64::from(1.0 / op.rhs.elem::<f32>());
                matches!(sent, [NumericFloat(_, MulScalar(by))] if by.rhs.elem::<f64>() == rounded)
            }
            Sign(_) => {
                matches!(sent, [NumericFloat(_, MulScalar(by))] if by.rhs.elem::<f64>() == 0.0)
            }
            Mul(op) => {
                matches!(sent, [NumericFloat(_, Mul(_))]) && self.reads_other_side(&op.lhs, &op.rhs)
            }
            Div(op) if is_first => {
                matches!(sent, [OperationIr::Float(_, Float::Recip(_)), _]) && self.reads(&op.rhs)
            }
            Div(op) => matches!(sent, [NumericFloat(_, Neg(_)), _, ..]) && self.reads(&op.lhs),
            Abs(_) => matches!(sent, [NumericFloat(_, Sign(_)), _]),
            Sum(_) | SumDim(_) | Mean(_) | MeanDim(_) => {
                matches!(sent, [BaseFloat(Base::Ones(_)), ..])
            }
            CumSum(_) => matches!(sent, [BaseFloat(Base::Flip(_)), _, _]),
            MaxDimWithIndices(_) | MinDimWithIndices(_) | SortWithIndices(_) => {
                !self.read.is_empty()
            }
            _ => true,
        }
    }

    fn of_layout(&self, operation: &Base) -> bool {
        use Base::*;
        let (sent, is_first) = (self.sent, self.position == 0);
        match operation {
            MaskWhere(op) => {
                let [BaseFloat(Zeros(zeros)), BaseFloat(MaskWhere(back))] = sent else {
                    return false;
                };
                self.reads(&op.mask) && is_first == (back.value.id == zeros.out.id)
            }
            SliceAssign(op) if !is_first => {
                matches!(sent, [BaseFloat(Slice(back))] if back.ranges == op.ranges)
            }
            SliceAssign(op) => {
                let [BaseFloat(Zeros(zeros)), BaseFloat(SliceAssign(back))] = sent else {
                    return false;
                };
                back.ranges == op.ranges && back.value.id == zeros.out.id
            }
            Slice(op) => {
                let [BaseFloat(Zeros(zeros)), BaseFloat(SliceAssign(back))] = sent else {
                    return false;
                };
                back.ranges == op.ranges && back.tensor.id == zeros.out.id
            }
            Cat(op) => {
                let [BaseFloat(Slice(back))] = sent else { return false };
                let before = op.tensors[..self.position].iter().map(|part| part.shape[op.dim]);
                back.ranges
                    .get(op.dim)
                    .is_some_and(|range| range.start as usize == before.sum::<usize>())
            }
            Flip(op) => matches!(sent, [BaseFloat(Flip(back))] if back.axes == op.axes),
            SwapDims(_) => matches!(sent, [BaseFloat(SwapDims(_))]),
            Permute(_) => matches!(sent, [BaseFloat(Permute(_))]),
            Reshape(_) | Expand(_) => matches!(sent, [.., BaseFloat(Reshape(_))]),
            MaskFill(_) | Gather(_) | Select(_) => !self.read.is_empty(),
            _ => true,
        }
    }

    /// These are not linear, so each reads a value. Functions of one value differ in their slopes.
    fn of_function(&self, operation: &Float) -> bool {
        use Float::*;
        let first = match self.sent {
            [OperationIr::Float(_, first), ..] => Some(first),
            [OperationIr::Activation(_), ..] | [NumericFloat(_, Numeric::Sign(_)), ..] => {
                return false;
            }
            _ => None,
        };
        match (operation, first) {
            (Matmul(op), _) => {
                let [BaseFloat(Base::SwapDims(other)), OperationIr::Float(_, Matmul(back))] =
                    self.sent
                else {
                    return false;
                };
                let side = if self.position == 0 { &back.rhs } else { &back.lhs };
                side.id == other.out.id && self.reads_other_side(&op.lhs, &op.rhs)
            }
            (Exp(_), Some(Exp(_)))
            | (Sin(_), Some(Cos(_)))
            | (Cos(_), Some(Sin(_)))
            | (Tan(_), Some(Tan(_)))
            | (Sinh(_), Some(Cosh(_)))
            | (Cosh(_), Some(Sinh(_)))
            | (Tanh(_), Some(Tanh(_)))
            | (Log(_), Some(Recip(_))) => true,
            (Exp(_) | Sin(_) | Cos(_) | Tan(_) | Sinh(_) | Cosh(_) | Tanh(_) | Log(_), _)
            | (_, Some(Exp(_) | Sin(_) | Cos(_) | Tan(_) | Sinh(_) | Cosh(_) | Tanh(_))) => false,
            _ => true,
        }
    }

    fn of_activation(&self, operation: &Activation) -> bool {
        use Activation::*;
        let last = match self.sent.last() {
            Some(OperationIr::Activation(last)) => Some(last),
            _ => None,
        };
        match operation {
            Relu(_) => matches!(last, Some(ReluBackward(_))),
            Gelu(_) => matches!(last, Some(GeluBackward(_))),
            Sigmoid(_) => matches!(last, Some(SigmoidBackward(_))),
            LogSigmoid(_) => matches!(last, Some(LogSigmoidBackward(_))),
            _ => true,
        }
    }
}

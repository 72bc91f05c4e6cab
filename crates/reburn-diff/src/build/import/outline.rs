//! A recording without its lengths and scalars, which is all that a new shape changes in most.

use burn::tensor::Slice;
use burn_ir::{BaseOperationIr as Base, IrVisitorMut, OperationIr, ScalarIr, TensorIr};
use reburn_graph::{Numbering, Substitution};

use super::layout::Region;
use super::{is_quantised, shapes};
use crate::trace::recording::Recording;

/// A recording with places among its numbers in their stead.
#[derive(PartialEq)]
pub(crate) struct Outline {
    recording: Recording,
    /// The places of the lengths that an import works out in other ways than by adding.
    implied: Vec<usize>,
}

impl Outline {
    /// With its numbers. `None` if an operation would be refused for its types.
    pub fn of(recording: &Recording) -> Option<(Self, Numbering)> {
        let is_sound = |op| !is_quantised(op) && shapes::check(op).is_ok();
        recording.operations.iter().all(is_sound).then_some(())?;
        let (mut recording, mut outliner) = (recording.clone(), Outliner::default());
        recording.operations.iter_mut().for_each(|operation| outliner.operation(operation));
        recording.literals.iter_mut().for_each(|literal| outliner.visit_tensor_mut(literal));
        Some((Self { recording, implied: outliner.implied }, outliner.numbering))
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.recording.bytes() + self.implied.capacity() * size_of::<usize>()
    }
}

#[derive(Default)]
struct Outliner {
    numbering: Numbering,
    implied: Vec<usize>,
}

impl Outliner {
    fn operation(&mut self, operation: &mut OperationIr) {
        if let OperationIr::BaseFloat(op) | OperationIr::BaseInt(op) | OperationIr::BaseBool(op) =
            operation
        {
            match op {
                Base::Slice(op) => self.slices(&op.tensor, &mut op.ranges),
                Base::SliceAssign(op) => self.slices(&op.tensor, &mut op.ranges),
                Base::RepeatDim(op) => op.times = self.numbering.length(op.times),
                _ => {}
            }
        }
        if let OperationIr::Custom(op) = operation {
            // Its scalars are settings, such as an axis.
            op.inputs.iter_mut().chain(&mut op.outputs).for_each(|x| self.visit_tensor_mut(x));
        } else {
            operation.visit_mut(self);
        }
    }

    /// A bound may count from the end, or lie outside. So what they select stands for the bounds.
    fn slices(&mut self, whole: &TensorIr, slices: &mut [Slice]) {
        let Region { spans, shape, .. } = Region::new(&whole.shape, slices);
        spans.iter().map(|span| span.start).chain(shape).for_each(|len| self.imply(len));
        slices.iter_mut().for_each(|slice| (slice.start, slice.end) = (0, None));
    }

    fn imply(&mut self, len: usize) {
        self.implied.push(self.numbering.length(len));
    }
}

impl IrVisitorMut for Outliner {
    /// Reshapes and means multiply lengths.
    fn visit_tensor_mut(&mut self, tensor: &mut TensorIr) {
        let mut count = 1_usize;
        for (axis, len) in tensor.shape.iter_mut().enumerate() {
            count = count.saturating_mul(*len);
            *len = self.numbering.length(*len);
            if axis > 0 {
                self.imply(count);
            }
        }
    }

    fn visit_scalar_mut(&mut self, scalar: &mut ScalarIr) {
        match scalar {
            ScalarIr::Float(x) => *x = self.numbering.scalar((*x).into()).to_f64(),
            ScalarIr::Int(x) => *x = self.numbering.scalar((*x).into()).to_i64(),
            ScalarIr::UInt(_) | ScalarIr::Bool(_) => {}
        }
    }
}

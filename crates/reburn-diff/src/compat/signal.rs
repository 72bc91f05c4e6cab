//! How `burn-signal` records its Fourier transforms: as custom operations.

use burn_ir::{BaseOperationIr, CustomOpIr, OperationIr, ScalarIr};

/// A transform along an axis, with the length of its signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fourier {
    /// `signal -> (real, imaginary)`.
    Forward { axis: usize, len: usize },
    /// `(real, imaginary) -> signal`.
    Inverse { axis: usize, len: usize },
}

/// The transform that a custom operation is, if it is one.
pub(crate) fn fourier(op: &CustomOpIr) -> Option<Fourier> {
    let &[ScalarIr::UInt(axis), ScalarIr::Bool(has_len), ScalarIr::UInt(len)] = &op.scalars[..]
    else {
        return None;
    };
    let axis = axis as usize;
    match op.id.as_str() {
        "signal::rfft" => Some(Fourier::Forward {
            axis,
            len: if has_len { len as usize } else { op.inputs[0].shape[axis] },
        }),
        "signal::irfft" => Some(Fourier::Inverse { axis, len: op.outputs[0].shape[axis] }),
        _ => None,
    }
}

/// On an autodiff device a spectrum's two parts are joined, and then sliced apart. The joined tensor is
/// one node on the tape, whose one edge goes to the signal. This tells whether `join` is that step.
pub(crate) fn joins_spectrum(transform: &OperationIr, join: &OperationIr) -> bool {
    let (OperationIr::Custom(transform), OperationIr::BaseFloat(BaseOperationIr::Cat(join))) =
        (transform, join)
    else {
        return false;
    };
    matches!(fourier(transform), Some(Fourier::Forward { .. }))
        && join.tensors.iter().map(|part| part.id).eq(transform.outputs.iter().map(|part| part.id))
}

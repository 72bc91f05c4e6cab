//! Other crates' operations, of which `burn-signal`'s Fourier transforms are known.

use burn_ir::CustomOpIr;
use reburn_graph::{Graph, Value};

use super::{Operands, Refusal, refuse};
use crate::compat::signal::{Fourier, fourier};

pub(super) fn custom(g: &mut Graph, op: &CustomOpIr, v: Operands) -> Result<Vec<Value>, Refusal> {
    match (fourier(op), &op.inputs[..]) {
        (Some(Fourier::Forward { axis, len }), [signal]) => Ok(g.rfft(v(signal), axis, len).into()),
        (Some(Fourier::Inverse { axis, len }), [re, im]) => {
            if len > 0 && (&re.shape, re.dtype) == (&im.shape, im.dtype) {
                return Ok(vec![g.irfft([v(re), v(im)], axis, len)]);
            }
            let [re, im] = [re, im].map(|part| g.ty(v(part)).to_string());
            Err(Refusal::Mismatch(format!(
                "`irfft` along axis {axis} of the parts {re} and {im}: give them one shape and type, and give \
                 `n` if there is only one bin"
            )))
        }
        _ => refuse(&op.id),
    }
}

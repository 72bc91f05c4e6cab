//! burn reports misuse of a traced tensor by panicking. This says what happened, and what to do.

use std::any::Any;
use std::panic::resume_unwind;

use crate::Error;

/// The error behind a panic in a closure. Any other panic goes on unwinding.
pub(super) fn explain(name: &str, payload: Box<dyn Any + Send>) -> Error {
    let payload = match payload.downcast::<Error>() {
        Ok(error) => return *error,
        Err(payload) => payload,
    };
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or_default();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let mixes_devices = says(&["not on the same device"]) && text.contains("Capture");

    if says(&["has no concrete value"]) {
        Error::ReadsValue(format!(
            "{name}: the closure reads the value of a traced tensor, as `into_scalar`, `to_data`, \
             `Tensor::one_hot` and printing do, but it has none yet; return it as an auxiliary \
             output, branch with `cond` or `mask_where`, use reburn's `one_hot`, or read it in a \
             `callback`"
        ))
    } else if says(&["capture scope is already complete", "must run inside CaptureDevice"])
        || (mixes_devices && text.matches("Capture(").count() > 1)
    {
        Error::escaped(name)
    } else if mixes_devices || says(&["on the wrong backend"]) {
        outside_tensor(name)
    } else if says(&[
        "to a capture device",
        "from a capture device",
        "Capture tensors do not support",
    ]) {
        Error::Unsupported(format!(
            "{name}: `to_device`, `fork`, `valid`, `train`, `inner`, `without_autodiff` and \
             `backward` don't work on traced tensors; call them before the transform, bring tensors \
             in with `constant`, and cut derivatives with `stop_gradient`"
        ))
    } else if says(&["non leaf tensor into a tracked", "require_grad requires autodiff"]) {
        Error::Detach(format!(
            "{name}: the closure calls `require_grad` or `Param::from_tensor` on a traced tensor; a \
             transform needs neither. Put computed weights into a module with `Param::map` or \
             `tree::with_leaves`, and cut derivatives with `stop_gradient`"
        ))
    } else {
        resume_unwind(payload)
    }
}

pub(super) fn outside_tensor(name: &str) -> Error {
    Error::OutsideTensor(format!(
        "{name}: the closure uses a tensor or module from outside the transform; pass it as an \
         argument, or bring it in with `constant(&t)`, and make new tensors on `x.device()`"
    ))
}

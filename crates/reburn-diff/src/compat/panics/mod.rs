//! burn reports misuse of a traced tensor by panicking. This says what happened, and what to do.

mod origin;

use std::any::Any;
use std::panic::resume_unwind;

use self::origin::Origin;
pub(crate) use self::origin::watch;
use crate::Error;

/// How burn's checks of tensors begin. Some of them panic in their caller's name.
const CHECK_HEADING: &str = "=== Tensor Operation Error ===";

const USE_A_CALLBACK: &str = "compute it outside the transform, or run it in a `callback` and give \
                              that a derivative with `custom_jvp` or `custom_vjp`";

/// The error behind a panic of burn's in a closure. The closure's own panics go on unwinding.
pub(crate) fn explain(name: &str, payload: Box<dyn Any + Send>) -> Error {
    let payload = match payload.downcast::<Error>() {
        Ok(error) => return *error,
        Err(payload) => payload,
    };
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or_default();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let origin = Origin::of(text);
    let mixes_devices = says(&["not on the same device"]) && text.contains("Capture");

    if says(&["linalg::svd: gradients", "SVD fallback failed"])
        || origin.as_ref().is_some_and(|origin| origin.file == "burn-linalg/ops.rs")
    {
        Error::Unsupported(format!(
            "{name}: `linalg::svd` cannot be traced, since burn computes it on the host and has no \
             derivative for it; use `reburn::diff::linalg::svd`"
        ))
    } else if origin.as_ref().is_some_and(|origin| origin.file == "burn-linalg/functions/lu.rs")
        && says(&["has no concrete value"])
    {
        Error::Unsupported(format!(
            "{name}: burn's `linalg::lu` reads its pivots, so neither it nor `linalg::det` of a large \
             matrix can be traced; use `lu` or `det` of `reburn::diff::linalg`"
        ))
    } else if says(&["has no concrete value"]) {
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
        Error::outside_tensor(name)
    } else if says(&[
        "to a capture device",
        "from a capture device",
        "Capture tensors do not support",
        "Cannot move this autodiff tensor",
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
    } else if let Some(check) = text.strip_prefix(CHECK_HEADING) {
        Error::Mismatch(format!("{name}: burn refuses the operands. {}", one_line(check)))
    } else if let Some(origin) = origin {
        refusal(name, &one_line(text), &origin)
    } else {
        resume_unwind(payload)
    }
}

/// Any other panic that burn raised. Many say little, so this adds what they mean.
fn refusal(name: &str, text: &str, origin: &Origin) -> Error {
    const LACKS: [&str; 5] =
        ["not implemented", "not supported", "not yet", "unsupported", "Can't differentiate"];
    let text = text.trim_start_matches("called `Result::unwrap()` on an `Err` value: ");
    let (operation, file) = (origin.operation(), &origin.file);
    let what = operation.as_ref().map_or("an operation".into(), |name| format!("`{name}`"));
    let said = format!("{name}: burn refuses {what} with \"{text}\" in {file}");
    if LACKS.iter().any(|phrase| text.contains(phrase)) {
        return Error::Unsupported(format!("{said}; {USE_A_CALLBACK}"));
    }
    let remedy = match text {
        _ if text.starts_with("DTypeMismatch") => "`cast` its operands to one element type",
        _ if text.starts_with("IncompatibleShapes") => {
            "give the right factor as many rows as the left one has columns"
        }
        _ if text.starts_with("IncompatibleDims")
            && operation.is_some_and(|name| name.starts_with("attention")) =>
        {
            "under a derivative, give the keys and values one head or one for each query head, and \
             give a mask or bias the scores' shape"
        }
        _ if text.starts_with("IncompatibleDims") => {
            "give its operands, a bias or mask included, the same length on that axis"
        }
        _ if file.ends_with("/conv.rs") && text.starts_with("attempt to") => {
            "its window does not fit, so change the kernel, stride, padding or input size"
        }
        _ => "check its shapes, types and settings",
    };
    Error::Mismatch(format!("{said}; {remedy}"))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

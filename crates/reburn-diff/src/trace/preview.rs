//! The trace so far, for a transform that must see a closure's graph to know its result's shape.

use std::collections::BTreeMap;

use burn::backend::TensorMetadata;
use burn_ir::OperationIr;
use reburn_graph::Array;
use rustc_hash::FxHashSet;

use super::recording::Recording;
use super::with;
use crate::Error;
use crate::compat::{convert, peek, raw};

/// A recording that has no outputs yet. A `detach` doesn't show in it, and every layer whose flag is
/// on trains, so it has all the dependences that the finished one will have, and maybe more.
pub(crate) struct Preview {
    pub recording: Recording,
    /// For each input, its elements if they are part of the function: those of a literal, and the
    /// integers and booleans that are no arguments of the outermost transform.
    pub fixed: Vec<Option<Array>>,
}

impl Preview {
    pub fn take(name: &str) -> Result<Self, Error> {
        let operations = with(|trace| trace.scope.as_ref().and_then(peek::operations));
        let mut operations = operations.ok_or_else(|| {
            Error::Unsupported(format!(
                "{name}: quantised tensors cannot be traced; call `dequantize` first"
            ))
        })?;
        operations.retain(|operation| !matches!(operation, OperationIr::Init(_)));
        let (anchor, markers, inputs, arguments) = with(|trace| {
            (trace.anchor.clone(), trace.markers.clone(), trace.inputs.clone(), trace.arguments)
        });

        let mut seen: FxHashSet<_> =
            operations.iter().flat_map(OperationIr::outputs).map(|tensor| tensor.id).collect();
        let unmade =
            operations.iter().flat_map(OperationIr::inputs).filter(|it| seen.insert(it.id));
        let values: Option<BTreeMap<_, _>> =
            unmade.map(|tensor| Some((tensor.id, peek::literal(&anchor, tensor)?))).collect();
        let values = values.ok_or_else(|| Error::escaped(name))?;
        let (recording, literals) = Recording::unfinished(operations, markers, values);

        let inputs = inputs.into_iter().enumerate().map(|(i, input)| {
            (i >= arguments && !input.dtype().is_float())
                .then(|| convert::to_array(raw::plain(input)))
        });
        let fixed = inputs.chain(literals.into_iter().map(convert::data_to_array)).collect();
        Ok(Self { recording, fixed })
    }
}

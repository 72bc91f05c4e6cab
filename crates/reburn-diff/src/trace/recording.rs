//! What a trace recorded, in a form that is equal whenever the program is.

use burn::backend::capture::CapturedGraph;
use burn::tensor::TensorData;
use burn_ir::{IrVisitorMut, OperationIr, TensorId, TensorIr, TensorStatus};
use rustc_hash::FxHashMap;

use super::capture::MARKER;
use super::marker::Marker;
use super::tape::{Pass, stopped_tensors};
use crate::Error;

/// burn's operations and our markers, with tensors numbered from zero.
#[derive(Debug, PartialEq, Hash)]
pub(crate) struct Recording {
    pub operations: Vec<OperationIr>,
    /// One for each of our custom operations, in order.
    pub markers: Vec<Marker>,
    /// For each tensor, whether its derivative is stopped.
    pub stopped: Vec<bool>,
    /// The tensors that were made from data in the closure. They are inputs, after the markers'.
    pub literals: Vec<TensorIr>,
}

impl Recording {
    /// The recording up to its last marker, and the data of its literals.
    pub(super) fn new(
        name: &str,
        captured: CapturedGraph,
        mut markers: Vec<Marker>,
        pass: Option<Pass>,
    ) -> Result<(Self, Vec<TensorData>), Error> {
        let CapturedGraph { graph, mut values } = captured;
        let mut operations = graph.operations;
        let end = operations.iter().rposition(is_marker).map_or(0, |last| last + 1);
        let findings = pass.map(|pass| pass.findings(&operations[end..]));
        operations.truncate(end);
        operations.retain(|operation| !matches!(operation, OperationIr::Init(_)));
        operations.shrink_to_fit();

        let mut numbering =
            Numbering { ids: FxHashMap::default(), values: &mut values, literals: Vec::new() };
        operations.iter_mut().for_each(|operation| operation.visit_mut(&mut numbering));
        let Numbering { ids, literals, .. } = numbering;
        let (literals, data) = literals.into_iter().unzip();

        let mut findings = findings.ok_or_else(|| {
            Error::Unsupported(format!(
                "{name}: burn's own backward pass panicked on an operation in the closure, so a \
                 `detach` there could not be ruled out; wrap that operation in `custom_jvp`, or its \
                 input in `stop_gradient`"
            ))
        })?;
        findings.sources.iter_mut().for_each(|(id, _)| *id = ids[id]);
        let stopped = stopped_tensors(&operations, &mut markers, ids.len(), &findings).ok_or_else(|| {
            Error::Detach(format!(
                "{name}: the closure calls `detach`, `require_grad`, `set_require_grad` or the like \
                 on a traced tensor. burn's recording doesn't say where, so the derivative would be \
                 wrong; call `stop_gradient` in its place"
            ))
        })?;
        Ok((Self { operations, markers, stopped, literals }, data))
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.operations[..]) + size_of_val(&self.markers[..]) + self.stopped.len()
    }
}

/// Each operation, with its marker if it is ours.
pub(crate) fn with_markers<'a>(
    operations: &'a [OperationIr],
    markers: &'a [Marker],
) -> impl Iterator<Item = (&'a OperationIr, Option<&'a Marker>)> {
    let mut markers = markers.iter();
    operations
        .iter()
        .map(move |operation| (operation, is_marker(operation).then(|| markers.next()).flatten()))
}

pub(super) fn is_marker(operation: &OperationIr) -> bool {
    matches!(operation, OperationIr::Custom(custom) if custom.id == MARKER)
}

struct Numbering<'a> {
    ids: FxHashMap<TensorId, TensorId>,
    values: &'a mut std::collections::BTreeMap<TensorId, TensorData>,
    literals: Vec<(TensorIr, TensorData)>,
}

impl IrVisitorMut for Numbering<'_> {
    fn visit_tensor_mut(&mut self, tensor: &mut TensorIr) {
        let (old, next) = (tensor.id, TensorId::new(self.ids.len() as u64));
        tensor.id = *self.ids.entry(old).or_insert(next);
        tensor.status = TensorStatus::ReadOnly;
        if tensor.id == next {
            self.literals.extend(self.values.remove(&old).map(|data| (tensor.clone(), data)));
        }
    }
}

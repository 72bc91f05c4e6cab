//! What a trace recorded, in a form that is equal whenever the program is.

use burn::backend::capture::CapturedGraph;
use burn::tensor::TensorData;
use burn_ir::{CustomOpIr, IrVisitorMut, OperationIr, TensorId, TensorIr, TensorStatus};
use rustc_hash::FxHashMap;

use super::cuts::{Cut, Search, Unplaced};
use super::marker::{Flow, Kind, Marker};
use super::modes::Modes;
use super::padding::mask_statistics;
use crate::Error;
use crate::compat::capture::MARKER;
use crate::compat::tape::Pass;

/// burn's operations and our markers, with tensors numbered from zero.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Recording {
    pub operations: Vec<OperationIr>,
    /// One for each of our custom operations, in order.
    pub markers: Vec<Marker>,
    /// How many tensors there are.
    pub tensors: usize,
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
        modes: &Modes,
    ) -> Result<(Self, Vec<TensorData>), Error> {
        let pass = pass.ok_or_else(|| {
            Error::Unsupported(format!(
                "{name}: burn's own backward pass panicked on an operation in the closure, so a \
                 `detach` there could not be ruled out; wrap that operation in `custom_jvp`, or its \
                 input in `stop_gradient`"
            ))
        })?;
        let CapturedGraph { graph, mut values } = captured;
        let mut operations = graph.operations;
        operations.retain(|operation| !matches!(operation, OperationIr::Init(_)));
        let end = operations.iter().rposition(is_marker).map_or(0, |last| last + 1);
        let (forward, backward) = operations.split_at_mut(end);

        let mut numbering =
            Numbering { ids: FxHashMap::default(), values: &mut values, literals: Vec::new() };
        forward.iter_mut().for_each(|operation| operation.visit_mut(&mut numbering));
        let Numbering { ids, literals, .. } = numbering;
        let (literals, data): (Vec<_>, _) = literals.into_iter().unzip();

        let cuts = Search::new([forward, backward], &ids, &pass.paths(backward))
            .run(&mut markers)
            .map_err(|Unplaced(at)| unplaced(name, &forward[at]))?;
        modes.correct(name, forward, &markers, ids.len(), &literals)?;
        mask_statistics(forward, &mut markers)?;
        operations.truncate(end);
        let mut recording = Self { operations, markers, tensors: ids.len(), literals };
        recording.stop(&cuts);
        recording.operations.shrink_to_fit();
        Ok((recording, data))
    }

    /// The operations of a trace that is still open, as they are, and the data of their literals.
    pub(super) fn unfinished(
        mut operations: Vec<OperationIr>,
        markers: Vec<Marker>,
        mut values: std::collections::BTreeMap<TensorId, TensorData>,
    ) -> (Self, Vec<TensorData>) {
        let mut numbering =
            Numbering { ids: FxHashMap::default(), values: &mut values, literals: Vec::new() };
        operations.iter_mut().for_each(|operation| operation.visit_mut(&mut numbering));
        let (literals, data) = numbering.literals.into_iter().unzip();
        (Self { operations, markers, tensors: numbering.ids.len(), literals }, data)
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        let tables: usize = self.markers.iter().map(|marker| marker.kind.bytes()).sum();
        size_of_val(&self.operations[..]) + size_of_val(&self.markers[..]) + tables
    }

    /// Records a `stop_gradient` at each cut, as if the closure had called it there.
    fn stop(&mut self, cuts: &[Cut]) {
        if cuts.is_empty() {
            return;
        }
        let operations = Vec::with_capacity(self.operations.len() + cuts.len());
        let operations = std::mem::replace(&mut self.operations, operations);
        let mut markers = std::mem::take(&mut self.markers).into_iter();
        let mut cuts = cuts.iter().peekable();
        for (at, mut operation) in operations.into_iter().enumerate() {
            while let Some(cut) = cuts.next_if(|cut| cut.operation == at) {
                let stopped = TensorId::new(self.tensors as u64);
                let input = rename_input(&mut operation, cut.input, stopped);
                let output = TensorIr { id: stopped, ..input.clone() };
                self.operations.push(OperationIr::Custom(CustomOpIr::new(
                    MARKER,
                    &[input],
                    &[output],
                )));
                self.markers.push(Marker { kind: Kind::StopGradient, flows: vec![Flow::Ignored] });
                self.tensors += 1;
            }
            self.markers.extend(is_marker(&operation).then(|| markers.next()).flatten());
            self.operations.push(operation);
        }
    }
}

fn unplaced(name: &str, operation: &OperationIr) -> Error {
    let shape =
        operation.outputs().chain(operation.inputs()).next().map(|tensor| &tensor.shape[..]);
    Error::Detach(format!(
        "{name}: the closure calls `detach`, `set_require_grad` or the like on one side of an \
         operation that gives the shape {:?}. burn's tape doesn't show on which, so the derivative \
         could be wrong; call `stop_gradient` in its place",
        shape.unwrap_or_default()
    ))
}

/// Gives one input of an operation another id, though others may be the same tensor. Returns it as
/// it was.
fn rename_input(operation: &mut OperationIr, position: usize, id: TensorId) -> TensorIr {
    struct Rename {
        ids: [TensorId; 2],
        earlier: usize,
    }
    impl IrVisitorMut for Rename {
        fn visit_tensor_mut(&mut self, tensor: &mut TensorIr) {
            if tensor.id == self.ids[0] {
                tensor.id = self.ids[usize::from(self.earlier == 0)];
                self.earlier = self.earlier.wrapping_sub(1);
            }
        }
    }
    let old = operation.inputs().nth(position).expect("a cut is at an input").clone();
    let earlier = operation.inputs().take(position).filter(|input| input.id == old.id).count();
    operation.visit_mut(&mut Rename { ids: [old.id, id], earlier });
    debug_assert!(operation.inputs().nth(position).is_some_and(|input| input.id == id));
    old
}

/// A tensor's place among those of its recording.
pub(crate) fn number(tensor: &TensorIr) -> usize {
    tensor.id.value() as usize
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

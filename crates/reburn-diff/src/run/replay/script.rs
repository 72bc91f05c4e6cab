//! A flat list of burn calls, and the loop that runs it.

use burn::backend::DispatchTensor;
use reburn_graph::RunError;
use reburn_plan::Footprint;
use reburn_plan::schedule::Lifetimes;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Host;
use super::bounds::{Bounds, Check};
use super::control::Nested;

/// The place of a tensor while a script runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Slot(pub usize);

/// The operands of one call.
pub(super) type Args = SmallVec<[DispatchTensor; 3]>;

/// What a line does.
pub(super) enum Action {
    /// One burn call. `computes` is false if it only changes how a buffer is read.
    Call {
        call: Box<dyn Fn(Args) -> DispatchTensor + Send + Sync>,
        computes: bool,
    },
    Check(Check),
    Nested(Box<Nested>),
}

pub(super) struct Line {
    pub action: Action,
    /// Each operand, and whether this is its last use.
    pub args: SmallVec<[(Slot, bool); 3]>,
    /// Where each result goes, unless nothing reads it.
    pub results: SmallVec<[Option<Slot>; 1]>,
}

pub(super) struct Script {
    inputs: Vec<Option<Slot>>,
    lines: Vec<Line>,
    outputs: Vec<(Slot, bool)>,
    slots: usize,
    pub footprint: Footprint,
}

/// The state that one run shares with the bodies that it enters.
pub(super) struct Run<'a, 'host> {
    pub host: &'a mut Host<'host>,
    pub bounds: Bounds,
}

impl Line {
    /// Drops the calls that nothing reads, and marks each operand's last use.
    pub fn prune(lines: &mut Vec<Self>, outputs: &[Slot]) {
        let is_needed = |line: &Self, later: &Lifetimes| {
            !matches!(line.action, Action::Call { .. })
                || line.results.iter().flatten().any(|slot| later.is_used(slot.0))
        };
        let reads = |line: &Self, visit: &mut dyn FnMut(usize)| {
            line.args.iter().for_each(|(slot, _)| visit(slot.0));
        };
        let lifetimes = Lifetimes::of(lines, outputs.iter().map(|slot| slot.0), is_needed, reads);
        let (mut indices, mut ended) = (0.., FxHashSet::default());
        lines.retain_mut(|line| {
            let Some(index) = indices.next().filter(|&index| lifetimes.is_needed(index)) else {
                return false;
            };
            for (slot, last) in line.args.iter_mut().rev() {
                *last = lifetimes.ends_at(slot.0, index) && ended.insert(*slot);
            }
            true
        });
    }
}

impl Script {
    /// Packs the slots of [pruned](Line::prune) lines, each of which is free after its last use.
    pub fn new(
        inputs: &[Slot],
        mut lines: Vec<Line>,
        outputs: &[Slot],
        slots: usize,
        footprint: Footprint,
    ) -> Self {
        let mut places = Places { places: vec![None; slots], free: Vec::new(), count: 0 };
        let outputs = outputs.iter().rev().map(|&slot| {
            let last = places.places[slot.0].is_none();
            (places.read(slot), last)
        });
        let mut outputs: Vec<_> = outputs.collect();
        outputs.reverse();
        for line in lines.iter_mut().rev() {
            line.results
                .iter_mut()
                .for_each(|slot| *slot = slot.and_then(|slot| places.write(slot)));
            line.args.iter_mut().for_each(|(slot, _)| *slot = places.read(*slot));
        }
        lines.shrink_to_fit();
        let inputs = inputs.iter().map(|&slot| places.write(slot)).collect();
        Self { inputs, lines, outputs, slots: places.count, footprint }
    }

    pub fn run(
        &self,
        inputs: Vec<DispatchTensor>,
        run: &mut Run,
    ) -> Result<Vec<DispatchTensor>, RunError> {
        let mut frame = Frame(vec![None; self.slots]);
        frame.store(&self.inputs, inputs);
        for line in &self.lines {
            let mut args = frame.load(&line.args);
            match &line.action {
                Action::Call { call, .. } => frame.store(&line.results, [call(args)]),
                Action::Check(check) => run.bounds.check(args.remove(0), *check)?,
                Action::Nested(nested) => {
                    frame.store(&line.results, nested.run(args.into_vec(), run)?)
                }
            }
        }
        Ok(frame.load(&self.outputs).into_vec())
    }

    pub fn operations(&self) -> usize {
        let count = |line: &Line| match &line.action {
            Action::Call { computes, .. } => usize::from(*computes),
            Action::Check(_) => 0,
            Action::Nested(nested) => nested.operations(),
        };
        self.lines.iter().map(count).fold(0, usize::saturating_add)
    }

    pub fn bytes(&self) -> usize {
        let held = |line: &Line| match &line.action {
            Action::Call { call, .. } => size_of_val(&**call),
            Action::Check(_) => 0,
            Action::Nested(nested) => nested.bodies().iter().map(Self::bytes).sum(),
        };
        self.lines.iter().map(|line| size_of::<Line>() + held(line)).sum()
    }
}

/// Gives each planned slot a place in the frame, walking a script backwards.
struct Places {
    places: Vec<Option<Slot>>,
    free: Vec<Slot>,
    count: usize,
}

impl Places {
    fn read(&mut self, slot: Slot) -> Slot {
        *self.places[slot.0].get_or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.count += 1;
                Slot(self.count - 1)
            })
        })
    }

    fn write(&mut self, slot: Slot) -> Option<Slot> {
        self.places[slot.0].take().inspect(|&place| self.free.push(place))
    }
}

struct Frame(Vec<Option<DispatchTensor>>);

impl Frame {
    /// A tensor is moved out at its last use, so that burn can write over it.
    fn load(&mut self, args: &[(Slot, bool)]) -> Args {
        let load = |&(slot, last): &(Slot, bool)| {
            let tensor = if last { self.0[slot.0].take() } else { self.0[slot.0].clone() };
            tensor.expect("a slot is written before it is read")
        };
        args.iter().map(load).collect()
    }

    fn store(&mut self, slots: &[Option<Slot>], tensors: impl IntoIterator<Item = DispatchTensor>) {
        for (slot, tensor) in slots.iter().zip(tensors) {
            if let Some(slot) = slot {
                self.0[slot.0] = Some(tensor);
            }
        }
    }
}

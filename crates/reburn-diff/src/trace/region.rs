//! Recording a closure as a body, and applying a transform to bodies.

use super::marker::{BodyId, Flow, Kind};
use super::{Context, statistics, with};
use crate::compat::capture::{self, Handle};
use crate::compat::raw::{Raw, Spec};

/// How deep the trace is, and in what.
#[derive(Clone, Copy, Default)]
pub(super) struct Nesting {
    bodies: usize,
    pub derivatives: usize,
    pub loops: usize,
    /// Whether derivatives flow through running statistics here.
    pub calibrating: bool,
}

/// What a body is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is called, once or for each row.
    Call,
    /// It is differentiated with respect to its parameters.
    Derivative,
    /// Its results come round again as its parameters.
    Loop,
    /// It is never differentiated with respect to its parameters.
    Opaque,
    /// It computes running statistics that derivatives flow through.
    Calibration,
}

/// How a marker's output is handed to the closure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hand {
    /// Tracked, if anything is being differentiated.
    Live,
    /// Untracked.
    Inert,
    /// On the plain capture device, where running statistics must be.
    Statistic,
}

pub(crate) fn tracked(tensors: Vec<Raw>) -> impl Iterator<Item = (Raw, Flow)> {
    tensors.into_iter().map(|tensor| (tensor, Flow::Tracked))
}

pub(crate) fn ignored(tensors: Vec<Raw>) -> impl Iterator<Item = (Raw, Flow)> {
    tensors.into_iter().map(|tensor| (tensor, Flow::Ignored))
}

/// Running statistics as a marker's inputs.
pub(crate) fn statistics(tensors: Vec<Raw>) -> impl Iterator<Item = (Raw, Flow)> {
    let flow = if with(|trace| trace.nesting.calibrating) { Flow::Untaped } else { Flow::Ignored };
    tensors.into_iter().map(move |tensor| (tensor, flow))
}

/// Outputs of these shapes, all handed over in one way.
pub(crate) fn handed(
    specs: impl IntoIterator<Item = Spec>,
    hand: Hand,
) -> impl Iterator<Item = (Spec, Hand)> {
    specs.into_iter().map(move |spec| (spec, hand))
}

/// Results of the innermost derivative that only an outer one can differentiate.
pub(crate) fn auxiliary(tensors: Vec<Raw>) -> impl Iterator<Item = (Raw, Flow)> {
    let outer = with(|trace| trace.nesting.derivatives > 1 || trace.might_go_on_tape());
    tensors
        .into_iter()
        .map(move |tensor| (tensor, if outer { Flow::Tracked } else { Flow::Ignored }))
}

/// Records a marker and returns its outputs.
pub(crate) fn mark(kind: Kind, inputs: &[(Raw, Flow)], outputs: &[(Spec, Hand)]) -> Vec<Raw> {
    let specs: Vec<_> = outputs.iter().map(|(spec, _)| spec.clone()).collect();
    let tensors = with(|trace| {
        let handles = trace.mark(kind, inputs, &specs)?;
        let (differentiating, autodiff) =
            (trace.differentiating(), trace.context != Context::Disabled);
        let hand = |(handle, (_, hand)): (Handle, &(Spec, Hand))| match hand {
            Hand::Live => trace.mint(handle, differentiating, autodiff),
            Hand::Inert => trace.mint(handle, false, autodiff),
            Hand::Statistic => capture::plain(handle),
        };
        Ok(handles.into_iter().zip(outputs).map(hand).collect())
    });
    tensors.unwrap_or_else(|error: crate::Error| error.raise())
}

/// Records `run` as a body with these parameters.
pub(crate) fn body(
    purpose: Purpose,
    parameters: &[(Spec, Hand)],
    run: impl FnOnce(Vec<Raw>) -> Vec<(Raw, Flow)>,
) -> BodyId {
    let (outer, parameters) = begin(purpose, parameters);
    mark(Kind::End, &run(parameters), &[]);
    with(|trace| {
        trace.nesting = outer;
        trace.bodies += 1;
        BodyId(trace.bodies - 1)
    })
}

fn begin(purpose: Purpose, parameters: &[(Spec, Hand)]) -> (Nesting, Vec<Raw>) {
    let outer = with(|trace| {
        let outer = trace.nesting;
        trace.nesting.bodies += 1;
        trace.nesting.derivatives += usize::from(purpose == Purpose::Derivative);
        trace.nesting.loops += usize::from(purpose == Purpose::Loop);
        trace.nesting.calibrating |= purpose == Purpose::Calibration;
        outer
    });
    (outer, mark(Kind::Begin, &[], parameters))
}

/// Closes the bodies that a failed closure left open.
pub(super) fn unwind_to(outer: Nesting) {
    for _ in outer.bodies..with(|trace| trace.nesting.bodies) {
        mark(Kind::End, &[], &[]);
        with(|trace| trace.bodies += 1);
    }
    with(|trace| trace.nesting = outer);
}

/// A recorded closure that returned a `Y`.
pub(crate) struct Recorded<Y> {
    pub id: BodyId,
    /// Its tensors belong to the body, so it serves only as the pattern of a result.
    pub result: Y,
    /// The shapes of the body's results, before the running statistics that follow them.
    pub specs: Vec<Spec>,
    pub changes: statistics::Changes,
}

impl<Y> Recorded<Y> {
    /// Records `run`, which returns a value and those of its tensors that are the body's results.
    /// The running statistics that it changed follow them, and are left as they were.
    pub fn record(
        purpose: Purpose,
        parameters: Vec<Spec>,
        run: impl FnOnce(Vec<Raw>) -> (Y, Vec<(Raw, Flow)>),
    ) -> Self {
        let hand = if purpose == Purpose::Opaque { Hand::Inert } else { Hand::Live };
        let (before, mut recorded) = (statistics::read(), None);
        let id = body(purpose, &handed(parameters, hand).collect::<Vec<_>>(), |parameters| {
            let (result, mut results) = run(parameters);
            let specs = results.iter().map(|(tensor, _)| Spec::of(tensor)).collect();
            let (changes, values) = statistics::Changes::take(&before);
            results.extend(statistics(values));
            recorded = Some((result, specs, changes));
            results
        });
        let (result, specs, changes) = recorded.expect("a body that ended has run");
        Self { id, result, specs, changes }
    }

    /// Applies a transform whose outputs are `before`, the changed statistics, then `after`.
    /// Returns them without the statistics, which it stores.
    pub fn apply(
        &self,
        kind: Kind,
        inputs: Vec<Raw>,
        before: Vec<Spec>,
        after: Vec<(Spec, Hand)>,
    ) -> std::vec::IntoIter<Raw> {
        let first = before.len();
        let changed = handed(self.changes.specs.clone(), Hand::Statistic);
        let outputs: Vec<_> = handed(before, Hand::Live).chain(changed).chain(after).collect();
        let mut outputs = mark(kind, &tracked(inputs).collect::<Vec<_>>(), &outputs);
        self.changes.store(outputs.drain(first..first + self.changes.specs.len()).collect());
        outputs.into_iter()
    }
}

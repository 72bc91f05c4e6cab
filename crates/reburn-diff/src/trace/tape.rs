//! Finds `detach` and its kin, which leave no mark in the recording.
//!
//! They do remove edges from burn's tape. So a trace keeps a tape, ends with a backward pass over
//! it, and counts how often a gradient arrives at a node that already has one. That is the number
//! of independent cycles among the paths from outputs to inputs. Removing an edge from those paths
//! either lowers it or cuts an input off altogether. An input that is cut off is honoured as
//! `stop_gradient`, and a count other than the recording implies is refused.
//!
//! The backward pass is also the only thing that frees a tape.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::{DistributedRegistration, GradID, Gradients};
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::FloatTensor;
use burn::backend::{AutodiffBackend, Capture, TensorMetadata, TensorPrimitive};
use burn::tensor::container::TensorContainer;
use burn_ir::{
    FloatOperationIr, ModuleOperationIr, NumericOperationIr, OperationIr, TensorId, TensorIr,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::capture::{Handle, Taped};
use super::marker::{Flow, Marker};
use super::recording::{is_marker, with_markers};

/// burn's tape of one trace.
pub(super) struct Tape {
    anchor: Handle,
    /// The one leaf. Everything tracked descends from it, so one backward pass frees it all.
    root: FloatTensor<Taped>,
    /// A node that depends on every tensor that a derivative flows back through.
    head: FloatTensor<Taped>,
    pass: Observer,
}

/// The gradients of the backward pass, by the ids that its recorded operations have for them.
#[derive(Debug, Default)]
pub(super) struct Pass {
    seeds: FxHashSet<TensorId>,
    /// Those made by adding to a gradient that a node already had.
    sums: FxHashSet<TensorId>,
    latest: FxHashMap<NodeId, TensorId>,
    /// How many gradients were held at the last arrival.
    kept: usize,
    sources: Vec<(TensorId, NodeId)>,
}

/// What the backward pass showed.
pub(super) struct Findings {
    /// Each tracked output of a marker, and whether a gradient arrived there.
    pub sources: Vec<(TensorId, bool)>,
    cycles: usize,
    /// Whether the closure made a leaf of its own, with `require_grad`.
    foreign_leaf: bool,
}

impl Pass {
    /// A gradient counts only if it depends on a seed. `floor` and x⁰ send back zeros that don't.
    pub fn findings(self, operations: &[OperationIr]) -> Findings {
        let (mut live, mut cycles) = (self.seeds, 0);
        for operation in operations {
            let live_inputs = operation.inputs().filter(|input| live.contains(&input.id)).count();
            for output in operation.outputs().filter(|_| live_inputs > 0) {
                live.insert(output.id);
                cycles += usize::from(live_inputs == 2 && self.sums.contains(&output.id));
            }
        }
        let reached = |node| self.latest.get(node).is_some_and(|gradient| live.contains(gradient));
        let sources = self.sources.iter().map(|(id, node)| (*id, reached(node))).collect();
        Findings { sources, cycles, foreign_leaf: self.kept > 1 }
    }
}

impl Tape {
    pub fn new(anchor: &Handle) -> Self {
        let root = Taped::from_inner(anchor.clone()).require_grad();
        let head = node(Source, [root.node()], (), anchor.clone());
        Self { anchor: anchor.clone(), root, head, pass: Observer::default() }
    }

    /// A tracked tensor. It is not a leaf, because burn's `detach` leaves a leaf tracked.
    pub fn source(&mut self, handle: Handle) -> FloatTensor<Taped> {
        let (id, taped) = (handle.id(), node(Source, [self.root.node()], (), handle));
        self.pass.lock().sources.push((id, taped.id()));
        taped
    }

    /// Has the backward pass start from this tensor too.
    pub fn sink(&mut self, taped: &FloatTensor<Taped>) {
        let parents = [self.head.node(), taped.node()];
        self.head = node(
            Sink,
            parents,
            (taped.primitive().clone(), self.pass.clone()),
            self.anchor.clone(),
        );
    }

    /// Runs the backward pass. `None` means that burn has none for some operation.
    pub fn finish(self) -> Option<Pass> {
        // burn recurses over the branches that its backward pass doesn't consume.
        const SHALLOW: u64 = 2_000;
        const STACK_PER_TENSOR: u64 = 1 << 10;
        use burn_router::RouterClient;
        let tensors = self.anchor.client.create_empty_handle().value() - self.anchor.id().value();
        let run = move || catch_unwind(AssertUnwindSafe(|| self.backward())).ok();
        if tensors < SHALLOW {
            return run();
        }
        let stack = ((tensors + SHALLOW) * STACK_PER_TENSOR).min(1 << 30) as usize;
        let thread = std::thread::Builder::new().stack_size(stack).spawn(run);
        thread.expect("a thread for burn's backward pass starts").join().ok()?
    }

    fn backward(self) -> Pass {
        let Self { anchor, root, head, pass } = self;
        let start = node(Start, [head.node()], (anchor.clone(), pass.clone()), anchor.clone());
        drop((root, head));
        let mut grads = Taped::backward(start);
        // Only leaves keep their gradients, and ours got none.
        grads.register::<Capture>(NodeId::new(), anchor);
        std::mem::take(&mut pass.lock())
    }
}

fn node<B: Backward<Capture, N>, const N: usize>(
    backward: B,
    parents: [NodeGuard; N],
    state: B::State,
    output: Handle,
) -> FloatTensor<Taped> {
    match backward.prepare::<NoCheckpointing>(parents).compute_bound().stateful() {
        OpsKind::Tracked(prepared) => prepared.finish(state, output),
        OpsKind::UnTracked(prepared) => prepared.finish(output),
    }
}

#[derive(Debug)]
struct Source;

impl Backward<Capture, 1> for Source {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        grads.consume::<Capture>(&ops.node);
    }
}

#[derive(Debug)]
struct Sink;

impl Backward<Capture, 2> for Sink {
    /// The sunk tensor.
    type State = (Handle, Observer);

    fn backward(self, ops: Ops<Self::State, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (sunk, pass) = ops.state;
        let seed = Capture::float_empty(sunk.shape(), &sunk.device(), sunk.dtype().into());
        pass.lock().seeds.insert(seed.id());
        let gradients = [grads.consume::<Capture>(&ops.node), seed];
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            parent
                .into_iter()
                .for_each(|parent| grads.register::<Capture>(parent.id, gradient.clone()));
        }
    }
}

/// The first step of the backward pass. It swaps in gradients that report each arrival.
#[derive(Debug)]
struct Start;

impl Backward<Capture, 1> for Start {
    type State = (Handle, Observer);

    fn backward(self, ops: Ops<Self::State, 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (anchor, pass) = ops.state;
        *grads = Gradients::new_distributed::<Capture>(ops.node.clone(), anchor, Box::new(pass));
        burn::backend::autodiff::ops::unary::<Capture, _>(
            ops.parents,
            ops.node,
            grads,
            |gradient| gradient,
        );
    }
}

#[derive(Clone, Debug, Default)]
struct Observer(Arc<Mutex<Pass>>);

impl Observer {
    fn lock(&self) -> std::sync::MutexGuard<'_, Pass> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DistributedRegistration for Observer {
    fn on_register(&mut self, node: &NodeId, container: &mut TensorContainer<GradID>) {
        let gradient = container.get::<TensorPrimitive<Capture>>(&node.value);
        let (id, mut pass) =
            (gradient.expect("a gradient has just arrived").tensor().id(), self.lock());
        if pass.latest.insert(*node, id).is_some() {
            pass.sums.insert(id);
        }
        pass.kept = container.len();
    }
}

/// The tensors whose derivative is to be stopped, or `None` if the tape was cut anywhere else.
/// The ids of `operations` and `findings` are dense and below `count`.
pub(super) fn stopped_tensors(
    operations: &[OperationIr],
    markers: &mut [Marker],
    count: usize,
    findings: &Findings,
) -> Option<Vec<bool>> {
    let at = |tensor: &TensorIr| tensor.id.value() as usize;
    let (mut tracked, mut stopped) = (vec![false; count], vec![false; count]);
    for &(id, reached) in &findings.sources {
        (tracked[id.value() as usize], stopped[id.value() as usize]) = (reached, !reached);
    }
    for (operation, _) in with_markers(operations, markers).filter(|(_, marker)| marker.is_none()) {
        if edges(operation).any(|input| tracked[at(input)]) {
            let places = if shows_detach(operation) { &mut stopped } else { &mut tracked };
            operation.outputs().for_each(|output| places[at(output)] = output.dtype.is_float());
        }
    }

    // Stopping what has no derivative anyway would only keep equal subexpressions apart.
    for (operation, marker) in
        operations.iter().filter(|operation| is_marker(operation)).zip(&mut *markers)
    {
        for (input, flow) in operation.inputs().zip(&mut marker.flows) {
            if *flow == Flow::Stopped && !tracked[at(input)] {
                *flow = Flow::Ignored;
            }
        }
    }

    let (mut arrivals, mut untaped) = (vec![0_usize; count], vec![false; count]);
    let ordered: Vec<_> = with_markers(operations, markers).collect();
    for (operation, marker) in ordered.into_iter().rev() {
        if let Some(marker) = marker {
            for (input, flow) in operation.inputs().zip(&marker.flows) {
                arrivals[at(input)] += usize::from(*flow == Flow::Tracked && tracked[at(input)]);
                untaped[at(input)] |= *flow == Flow::Untaped;
            }
            operation.outputs().for_each(|output| stopped[at(output)] &= !untaped[at(output)]);
            continue;
        }
        if operation.outputs().any(|output| arrivals[at(output)] > 0) {
            edges(operation)
                .for_each(|input| arrivals[at(input)] += usize::from(tracked[at(input)]));
        }
        if operation.outputs().any(|output| untaped[at(output)]) {
            operation.inputs().for_each(|input| untaped[at(input)] = true);
        }
    }
    let cycles: usize = arrivals.iter().map(|count| count.saturating_sub(1)).sum();
    (cycles == findings.cycles && !findings.foreign_leaf).then_some(stopped)
}

/// The inputs to which burn sends a gradient that depends on the result's.
fn edges(operation: &OperationIr) -> Box<dyn Iterator<Item = &TensorIr> + '_> {
    use FloatOperationIr::{Ceil, Floor, Round, Trunc};
    match operation {
        OperationIr::Float(_, Ceil(_) | Floor(_) | Round(_) | Trunc(_)) => {
            Box::new(std::iter::empty())
        }
        // In training it is one node, whose own backward pass covers the mean and variance.
        OperationIr::Module(ModuleOperationIr::BatchNorm(norm)) => {
            Box::new([&norm.x, &norm.gamma, &norm.beta].into_iter())
        }
        _ => Box::new(operation.inputs()),
    }
}

/// burn asks for an extreme's position whenever its input is tracked. So without the position, the
/// input was detached, as it is in softmax.
fn shows_detach(operation: &OperationIr) -> bool {
    use NumericOperationIr::{MaxDim, MinDim};
    matches!(operation, OperationIr::NumericFloat(_, MaxDim(_) | MinDim(_)))
}

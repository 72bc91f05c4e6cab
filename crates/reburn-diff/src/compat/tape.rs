//! burn's tape of a trace, which is the only witness of `detach` and its kin.
//!
//! They leave no mark in the recording, but they remove edges from the tape. So a trace keeps a
//! tape, and ends with a backward pass that is watched: each gradient that arrives at a node is
//! swapped for a fresh token. The operations recorded from one token to the next arrival are then
//! one edge. `trace::cuts` compares those edges with the recording's.
//!
//! The backward pass is also the only thing that frees a tape.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::{DistributedRegistration, GradID, Gradients};
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{AutodiffBackend, Capture, TensorPrimitive};
use burn::tensor::container::TensorContainer;
use burn_ir::{OperationIr, TensorId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::capture::{self, Handle, Taped};

/// burn's tape of one trace.
pub(crate) struct Witness {
    anchor: Handle,
    /// The one leaf. Everything tracked descends from it, so one backward pass frees it all.
    root: FloatTensor<Taped>,
    /// A node that depends on every tensor that a derivative flows back through.
    head: FloatTensor<Taped>,
    pass: Observer,
}

/// What was seen of the tape and of its backward pass.
#[derive(Debug, Default)]
pub(crate) struct Pass {
    /// The tracked outputs of markers.
    sources: Vec<(NodeId, TensorId)>,
    /// The tracked inputs of markers, in order.
    sinks: Vec<NodeId>,
    /// The node of our own that the next arrival is for, if it is for one.
    ours: Option<NodeId>,
    arrivals: Vec<Arrival>,
}

/// A gradient's arrival at a node.
#[derive(Debug)]
struct Arrival {
    node: NodeId,
    /// What the node held then: the gradient, or its sum with the node's earlier token.
    held: TensorId,
    token: TensorId,
}

/// The part of the tape that lies on a path from a sink to a source.
pub(crate) struct Paths {
    pub nodes: Vec<Node>,
    /// Every tracked output of a marker, whether or not a path ends there.
    pub sources: Vec<TensorId>,
    /// For each tracked input of a marker, its node, unless no path starts there.
    pub sinks: Vec<Option<usize>>,
}

/// A tracked tensor. burn doesn't say which one, unless it is a source.
pub(crate) struct Node {
    pub source: Option<TensorId>,
    /// The backward operation that made a token for it, in its shape.
    pub token: usize,
    /// In the order of its operation's inputs.
    pub edges: SmallVec<[Edge; 2]>,
}

/// A node's dependence on an earlier one.
pub(crate) struct Edge {
    pub parent: usize,
    /// The backward operations that made the parent's gradient.
    pub operations: Range<usize>,
}

impl Pass {
    /// `operations` are those of the backward pass.
    ///
    /// A gradient that doesn't depend on a token makes no edge, so `floor` and x⁰ have none. Nor
    /// does a path count that ends at a leaf of the closure's own, made with `require_grad`.
    pub fn paths(self, operations: &[OperationIr]) -> Paths {
        let sources: FxHashMap<_, _> = self.sources.into_iter().collect();
        let (mut nodes, mut places) = (Vec::<Node>::new(), FxHashMap::default());
        // The node whose token each gradient depends on, and nodes in the order that they sent one.
        let (mut senders, mut order) = (FxHashMap::<TensorId, usize>::default(), Vec::new());
        let (mut arrivals, mut start) = (self.arrivals.iter().peekable(), 0);
        for (at, operation) in operations.iter().enumerate() {
            let made = |arrival: &&Arrival| capture::is_token(operation, arrival.token);
            let Some(arrival) = arrivals.next_if(made) else {
                if let Some(&sender) = operation.inputs().find_map(|input| senders.get(&input.id)) {
                    senders.extend(operation.outputs().map(|output| (output.id, sender)));
                }
                continue;
            };
            let parent = *places.entry(arrival.node).or_insert(nodes.len());
            let (gradient, end) = if parent == nodes.len() {
                let source = sources.get(&arrival.node).copied();
                nodes.push(Node { source, token: at, edges: SmallVec::new() });
                (arrival.held, at)
            } else {
                let newest = operations[at - 1].inputs().next().expect("burn adds gradients");
                (newest.id, at - 1)
            };
            if let Some(&sender) = senders.get(&gradient) {
                order.extend(nodes[sender].edges.is_empty().then_some(sender));
                nodes[sender].edges.push(Edge { parent, operations: start..end });
            }
            senders.insert(arrival.token, parent);
            start = at + 1;
        }

        let mut reaches: Vec<_> = nodes.iter().map(|node| node.source.is_some()).collect();
        for node in order.into_iter().rev() {
            nodes[node].edges.retain(|edge| reaches[edge.parent]);
            reaches[node] |= !nodes[node].edges.is_empty();
        }
        let place = |sink| places.get(sink).copied().filter(|&node| reaches[node]);
        let sinks = self.sinks.iter().map(place).collect();
        Paths { nodes, sources: sources.into_values().collect(), sinks }
    }
}

impl Witness {
    pub fn new(anchor: &Handle) -> Self {
        let root = Taped::from_inner(anchor.clone()).require_grad();
        let head = node(Source, [root.node()], (), anchor.clone());
        Self { anchor: anchor.clone(), root, head, pass: Observer::default() }
    }

    /// A tracked tensor. It is not a leaf, because burn's `detach` leaves a leaf tracked.
    pub fn source(&mut self, handle: Handle) -> FloatTensor<Taped> {
        let (id, taped) = (handle.id(), node(Source, [self.root.node()], (), handle));
        self.pass.lock().sources.push((taped.id(), id));
        taped
    }

    /// Has the backward pass start from this tensor too.
    pub fn sink(&mut self, taped: &FloatTensor<Taped>) {
        self.pass.lock().sinks.push(taped.id());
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
        let start = node(Start, [head.node()], (anchor.clone(), pass.clone()), anchor);
        drop((root, head));
        Taped::backward(start);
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
        let [Some(head), Some(parent)] = ops.parents else { unreachable!("a sink is tracked") };
        let gradient = grads.consume::<Capture>(&ops.node);
        pass.lock().ours = Some(head.id);
        grads.register::<Capture>(head.id, gradient);
        grads.register::<Capture>(parent.id, sunk);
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
        let mut pass = self.lock();
        if pass.ours.take() == Some(*node) {
            return;
        }
        let held = container.remove::<TensorPrimitive<Capture>>(&node.value);
        let held = held.expect("a gradient has just arrived").tensor();
        let token = capture::token(&held);
        pass.arrivals.push(Arrival { node: *node, held: held.id(), token: token.id() });
        container.register(node.value, TensorPrimitive::<Capture>::Float(token));
    }
}

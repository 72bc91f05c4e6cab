//! One node on burn's tape, with any number of inputs and outputs.
//!
//! A step of burn's has one output and a fixed number of inputs. So the inputs are joined in a chain
//! of links, and each output hangs off the last link. burn runs deeper steps first: every output
//! that the loss uses hands in its cotangent, and then the last link runs the pullback.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, NodeGuard, Ops};
use burn::backend::tensor::FloatTensor;
use burn::backend::{
    Autodiff, AutodiffBackend, Backend, BackendTensor, DispatchAutodiffContext as Context,
    DispatchKindConversion as Converts, TensorMetadata,
};

use super::raw::{Raw, Spec};

/// From the outputs' cotangents to the inputs', as plain tensors. `None` is zero.
pub(crate) type Pullback = Box<dyn FnOnce(Vec<Option<Raw>>) -> Vec<Option<Raw>> + Send>;

/// Makes plain `outputs` depend on tracked `inputs`. Both are floats, and there is at least one of each.
pub(crate) type Attach = fn(inputs: Vec<Raw>, outputs: Vec<Raw>, Pullback) -> Vec<Raw>;

/// The parents of a link: the link before it, and inputs. burn takes a global lock for each step.
const PARENTS: usize = 8;

/// What stands for a backend whose feature is off. It matches no real tensor.
#[allow(dead_code, reason = "each is hidden if its feature is on")]
mod absent {
    use burn::backend::Capture;
    pub type Cube = Capture;
    pub type Flex = Capture;
    pub type LibTorch = Capture;
    pub type NdArray = Capture;
    pub type Remote = Capture;
}

/// The way onto the tape for the backend of a plain tensor.
///
/// burn names a backend only if its feature is on, which any crate can switch on. The inner import
/// hides the outer one for just those names that burn has.
#[allow(deprecated, unused_imports)]
pub(crate) fn attacher(plain: &Raw) -> Option<Attach> {
    use absent::*;
    {
        use burn::backend::*;
        // With no backend all five are one function, which only this type makes into pointers.
        let each: [fn(&Raw) -> Option<Attach>; 5] =
            [of::<Flex>, of::<Cube>, of::<NdArray>, of::<LibTorch>, of::<Remote>];
        each.into_iter().find_map(|of| of(plain))
    }
}

fn of<B: Backend>(plain: &Raw) -> Option<Attach>
where
    Raw: Converts<B> + Converts<Autodiff<B>>,
{
    <Raw as Converts<B>>::try_into_backend(plain.clone()).is_ok().then_some(attach::<B> as Attach)
}

fn attach<B: Backend>(inputs: Vec<Raw>, outputs: Vec<Raw>, pullback: Pullback) -> Vec<Raw>
where
    Raw: Converts<B> + Converts<Autodiff<B>>,
{
    // A node that is never recomputed is the same under either strategy of checkpointing.
    let (context, unchecked) = (inputs[0].autodiff, Context::Enabled(Default::default()));
    let shared = Arc::new(Mutex::new(Shared {
        tensors: vec![None; outputs.len()],
        pullback: Some(pullback),
        inputs: Spec::all(&inputs),
        device: unwrap::<B>(outputs[0].clone()).device(),
    }));
    let port = |first| Port::<B> { shared: shared.clone(), first };
    let inputs = inputs.into_iter().map(|input| Raw { autodiff: unchecked, ..input });
    let inputs: Vec<_> = inputs.map(unwrap::<Autodiff<B>>).collect();

    let nothing = Autodiff::<B>::from_inner(inputs[0].primitive().clone());
    let mut chain = nothing.clone();
    for (first, inputs) in (0..).step_by(PARENTS - 1).zip(inputs.chunks(PARENTS - 1)) {
        let parent = |i: usize| if i == 0 { &chain } else { inputs.get(i - 1).unwrap_or(&nothing) };
        let parents: [_; PARENTS] = std::array::from_fn(|i| parent(i).node());
        chain = step(port(first), parents, nothing.primitive().clone());
    }
    let hang = |(i, output)| {
        let output = step(port(i), [chain.node()], unwrap::<B>(output));
        Raw { autodiff: context, ..wrap::<Autodiff<B>>(output) }
    };
    outputs.into_iter().enumerate().map(hang).collect()
}

fn step<B: Backend, const N: usize>(
    backward: impl Backward<B, N, State = ()>,
    parents: [NodeGuard; N],
    value: FloatTensor<B>,
) -> FloatTensor<Autodiff<B>> {
    backward.prepare::<NoCheckpointing>(parents).compute_bound().stateless(value)
}

fn unwrap<B: Backend>(raw: Raw) -> FloatTensor<B>
where
    Raw: Converts<B>,
{
    <Raw as Converts<B>>::try_into_backend(raw).expect("a call has one backend").float()
}

fn wrap<B: Backend>(tensor: FloatTensor<B>) -> Raw
where
    Raw: Converts<B>,
{
    <Raw as Converts<B>>::from_backend(BackendTensor::Float(tensor))
}

/// What the steps of one node share. It holds no tracked tensor, so burn can free an abandoned node.
struct Shared<B: Backend> {
    /// The outputs' cotangents until `pullback` has run, and then the inputs'.
    tensors: Vec<Option<Raw>>,
    pullback: Option<Pullback>,
    inputs: Vec<Spec>,
    device: B::Device,
}

/// The step of an output, or of the link whose inputs start at this position.
struct Port<B: Backend> {
    shared: Arc<Mutex<Shared<B>>>,
    first: usize,
}

impl<B: Backend> Port<B> {
    fn lock(&self) -> MutexGuard<'_, Shared<B>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<B: Backend> fmt::Debug for Port<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").field("first", &self.first).finish_non_exhaustive()
    }
}

impl<B: Backend> Backward<B, 1> for Port<B>
where
    Raw: Converts<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        self.lock().tensors[self.first] = Some(wrap::<B>(grads.consume::<B>(&ops.node)));
    }
}

/// No gradient flows along the chain itself.
impl<B: Backend> Backward<B, PARENTS> for Port<B>
where
    Raw: Converts<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), PARENTS>, grads: &mut Gradients, _: &mut Checkpointer) {
        let mut shared = self.lock();
        if let Some(pullback) = shared.pullback.take() {
            shared.tensors = pullback(std::mem::take(&mut shared.tensors));
        }
        for (i, parent) in (self.first..).zip(ops.parents.iter().skip(1).flatten()) {
            let Spec { shape, dtype } = shared.inputs[i].clone();
            let gradient = match shared.tensors[i].take().map(unwrap::<B>) {
                Some(gradient) if gradient.dtype() == dtype => gradient,
                Some(gradient) => B::float_cast(gradient, dtype.into()),
                // An earlier step panics without a gradient, and other devices wait for one.
                None if parent.order == 0 && parent.distributed_params.is_none() => continue,
                None => B::float_zeros(shape, &shared.device, dtype.into()),
            };
            grads.register::<B>(parent.id, gradient);
        }
    }
}

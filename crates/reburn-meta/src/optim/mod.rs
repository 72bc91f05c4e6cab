//! Differentiable optimizers, as pure steps that chain.
//!
//! An [`Optimizer`] turns gradients into updates, which are added to the parameters. It holds no
//! state: [`init`](Optimizer::init) makes one, and [`update`](Optimizer::update) returns the next.
//! Both are ordinary tensor code, so they run inside any transform and can be differentiated with
//! respect to the gradients, the parameters and every [`Hyper`].
//!
//! Each function here returns a link, and [`then`](Optimizer::then) joins links. A chain ends with
//! [`sgd`], which scales by the rate and turns the direction downhill; [`adam`] and the other
//! named optimizers are such chains.
//!
//! For parameters in f16 or bf16, a chain computes and keeps its state in f32.
//!
//! ```
//! use burn::prelude::*;
//! use reburn_diff::{constant, grad};
//! use reburn_meta::optim::{clip_by_norm, momentum, sgd};
//!
//! let device = Device::flex();
//! let start = Tensor::<1>::from_floats([1.0], &device);
//!
//! // How does the outer loss (w - 5)²/2 after one step on (w - 3)² depend on the rate?
//! let outer_loss = |rate: Tensor<1>| {
//!     let optimizer = clip_by_norm(10.0).then(momentum(0.9)).then(sgd(rate));
//!     let w = constant(&start);
//!     let slope = grad(|w: Tensor<1>| (w - 3.0).square(), &w);
//!     let (w, _state) = optimizer.step(&w, &slope, optimizer.init(&w));
//!     (w - 5.0).square() / 2.0
//! };
//! let slope = grad(outer_loss, &Tensor::<1>::from_floats([0.25], &device));
//! assert_eq!(slope.into_scalar::<f32>(), -12.0);
//! ```

mod adam;
mod basic;
mod hyper;
mod rms;
pub mod schedule;

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::Tree;
use reburn_diff::tree::LeafInfo;

pub use adam::{
    Moments, adam, adamax, adamw, radam, scale_by_adam, scale_by_adamax, scale_by_radam,
};
pub use basic::{clip_by_norm, clip_by_value, momentum, nesterov, sgd, weight_decay};
pub use hyper::Hyper;
pub use rms::{
    adadelta, adagrad, rmsprop, scale_by_adadelta, scale_by_adagrad, scale_by_centered_rms,
    scale_by_rms,
};

use crate::leaves::{self, Leaves, Selection};
use crate::precision::{wide_leaves, with_narrowed};

/// A chain of gradient transformations. See the [module](self).
#[derive(Clone)]
pub struct Optimizer {
    links: Vec<Arc<dyn Transformation>>,
    /// Whether it comes to rest where the loss's gradient isn't zero.
    pub(crate) decays_weights: bool,
}

/// What an [`Optimizer`] remembers between steps. It is a tree, so `scan` can carry it.
#[derive(Clone, Debug, Tree)]
pub struct State {
    pub(crate) count: Tensor<1, Int>,
    slots: Vec<Vec<Tensor<1>>>,
}

/// One link of a chain. Implement it for an update rule of your own, and wrap that with
/// [`Optimizer::new`].
///
/// Gradients and updates are flat tensors, one for each of [`Step::params`] and of its type.
pub trait Transformation: Send + Sync + 'static {
    /// The state before the first step. By default there is none.
    fn init(&self, _step: &Step) -> Vec<Tensor<1>> {
        Vec::new()
    }

    /// Transforms the previous link's updates. Returns the new updates, and a new state with the
    /// shapes of the old one.
    fn update(
        &self,
        updates: Vec<Tensor<1>>,
        state: Vec<Tensor<1>>,
        step: &Step,
    ) -> (Vec<Tensor<1>>, Vec<Tensor<1>>);
}

/// What a [`Transformation`] or a [`Hyper`] can know about the step being taken.
pub struct Step<'a> {
    pub(crate) params: &'a [Tensor<1>],
    pub(crate) selection: &'a Selection,
    pub(crate) count: Tensor<1, Int>,
}

impl fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("params", &self.params.len()).finish_non_exhaustive()
    }
}

impl Step<'_> {
    /// The parameters being optimised, each flattened, and in f32 if it is in half precision.
    pub fn params(&self) -> &[Tensor<1>] {
        self.params
    }

    /// The path and true shape of one of [`params`](Self::params).
    pub fn info(&self, leaf: usize) -> &LeafInfo {
        self.selection.info(leaf)
    }

    /// How many steps came before this one, in the float type of one of
    /// [`params`](Self::params).
    pub fn count(&self, leaf: usize) -> Tensor<1> {
        leaves::to_float(self.count.clone(), &self.params[leaf])
    }
}

impl Optimizer {
    /// A chain of one link.
    pub fn new(transformation: impl Transformation) -> Self {
        Self { links: vec![Arc::new(transformation)], decays_weights: false }
    }

    /// This chain, with its updates passed on to `next`.
    #[must_use]
    pub fn then(mut self, next: Self) -> Self {
        self.links.extend(next.links);
        self.decays_weights |= next.decays_weights;
        self
    }

    /// The state before the first step.
    ///
    /// # Panics
    ///
    /// If `params` has no trainable tensor, or a [`Hyper`] doesn't fit them.
    #[track_caller]
    pub fn init<X: Tree<K>, K>(&self, params: &X) -> State {
        self.init_leaves(&wide_leaves(params), &Selection::all(params))
    }

    /// What to add to `params`, and the next state.
    ///
    /// # Panics
    ///
    /// If `grads` doesn't fit `params`, or `state` is another optimizer's.
    #[track_caller]
    pub fn update<X: Tree<K>, K>(&self, params: &X, grads: &X, state: State) -> (X, State) {
        let (leaves, selection) = (wide_leaves(params), Selection::all(params));
        let (updates, state) = self.update_leaves(&leaves, wide_leaves(grads), state, &selection);
        (with_narrowed(grads, &updates), state)
    }

    /// `params` after an [`update`](Self::update), and the next state.
    ///
    /// # Panics
    ///
    /// As [`update`](Self::update) does.
    #[track_caller]
    pub fn step<X: Tree<K>, K>(&self, params: &X, grads: &X, state: State) -> (X, State) {
        let (leaves, selection) = (wide_leaves(params), Selection::all(params));
        let shapes = |all: &Selection| all.infos().map(|info| info.shape.clone()).collect();
        let [expected, given]: [Vec<_>; 2] = [&selection, &Selection::all(grads)].map(shapes);
        assert!(
            expected == given,
            "Optimizer::step: the parameters have shapes {expected:?}, but the gradients {given:?}"
        );
        let (updates, state) = self.update_leaves(&leaves, wide_leaves(grads), state, &selection);
        (with_narrowed(params, &leaves::add(&leaves, &updates)), state)
    }

    /// Like [`update_leaves`](Self::update_leaves), this takes wide leaves.
    #[track_caller]
    pub(crate) fn init_leaves(&self, params: &[Tensor<1>], selection: &Selection) -> State {
        let first = params.first().expect(
            "Optimizer::init: there is nothing to optimise; give it a float tensor, or a module \
             with a parameter that isn't frozen",
        );
        let step = Step { params, selection, count: Tensor::zeros([1], &first.device()) };
        let slots = self.links.iter().map(|link| link.init(&step)).collect();
        State { count: step.count, slots }
    }

    #[track_caller]
    pub(crate) fn update_leaves(
        &self,
        params: &[Tensor<1>],
        mut updates: Leaves,
        State { count, slots }: State,
        selection: &Selection,
    ) -> (Leaves, State) {
        let (expected, given) = (leaves::sizes(params), leaves::sizes(&updates));
        assert!(
            expected == given,
            "Optimizer::update: the parameters have sizes {expected:?}, but the gradients {given:?}"
        );
        assert!(slots.len() == self.links.len(), "{FOREIGN_STATE}");
        let step = Step { params, selection, count };
        let mut next = Vec::with_capacity(slots.len());
        for (link, state) in self.links.iter().zip(slots) {
            let (transformed, state) = link.update(updates, state, &step);
            updates = transformed;
            next.push(state);
        }
        (updates, State { count: step.count + 1, slots: next })
    }
}

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer").field("links", &self.links.len()).finish()
    }
}

const FOREIGN_STATE: &str = "Optimizer::update: the state was made by another optimizer, or for \
                             other parameters; make it with this optimizer's init";

/// One parameter tensor at one step, as an elementwise rule sees it.
struct Leaf<'a> {
    step: &'a Step<'a>,
    index: usize,
}

impl Leaf<'_> {
    fn param(&self) -> Tensor<1> {
        self.step.params[self.index].clone()
    }

    fn zeros(&self) -> Tensor<1> {
        self.param().zeros_like()
    }

    fn get(&self, hyper: &Hyper) -> Tensor<1> {
        hyper.value(self.step, self.index)
    }
}

/// A link that treats each tensor alone, and keeps `N` tensors of state for it.
fn elementwise<const N: usize>(
    init: impl Fn(&Leaf) -> [Tensor<1>; N] + Send + Sync + 'static,
    update: impl Fn(Tensor<1>, [Tensor<1>; N], &Leaf) -> (Tensor<1>, [Tensor<1>; N])
    + Send
    + Sync
    + 'static,
) -> Optimizer {
    struct Elementwise<const N: usize, I, U>(I, U);

    impl<const N: usize, I, U> Transformation for Elementwise<N, I, U>
    where
        I: Fn(&Leaf) -> [Tensor<1>; N] + Send + Sync + 'static,
        U: Fn(Tensor<1>, [Tensor<1>; N], &Leaf) -> (Tensor<1>, [Tensor<1>; N]),
        U: Send + Sync + 'static,
    {
        fn init(&self, step: &Step) -> Leaves {
            (0..step.params.len()).flat_map(|index| self.0(&Leaf { step, index })).collect()
        }

        fn update(&self, updates: Leaves, state: Leaves, step: &Step) -> (Leaves, Leaves) {
            assert!(state.len() == N * updates.len(), "{FOREIGN_STATE}");
            let mut next = Vec::with_capacity(state.len());
            let updates = updates.into_iter().enumerate().map(|(index, update)| {
                let slots = std::array::from_fn(|slot| state[N * index + slot].clone());
                let (update, slots) = self.1(update, slots, &Leaf { step, index });
                next.extend(slots);
                update
            });
            (updates.collect(), next)
        }
    }

    Optimizer::new(Elementwise::<N, _, _>(init, update))
}

/// A link without state that treats each tensor alone.
fn stateless(update: impl Fn(Tensor<1>, &Leaf) -> Tensor<1> + Send + Sync + 'static) -> Optimizer {
    elementwise(|_| [], move |gradient, [], leaf| (update(gradient, leaf), []))
}

/// One step of an exponential moving average.
fn average(old: Tensor<1>, new: Tensor<1>, decay: &Tensor<1>) -> Tensor<1> {
    old * decay.clone() + new * (-decay.clone() + 1.0)
}

/// The root of a second moment, with slope zero at zero.
///
/// A moment is zero only where every gradient so far was, and there it enters the update times a
/// zero, so the true derivative is finite. The plain root's infinite slope would make it NaN.
fn root(moment: Tensor<1>) -> Tensor<1> {
    let zero = moment.clone().equal_elem(0.0);
    moment.mask_fill(zero.clone(), 1.0).sqrt().mask_fill(zero, 0.0)
}

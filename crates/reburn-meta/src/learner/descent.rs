//! The inner loop on flat leaves, in each mode.

use burn::prelude::*;
use reburn_diff::{grad, stop_gradient, tree};

use super::{LearnerConfig, MetaGradient};
use crate::leaves::{self, Leaves, Selection, add, cast_like};
use crate::optim::State;
use crate::precision::{narrowed, widened};
use crate::repeat::{repeat, repeat_checkpointed, repeat_observed};

/// A function of all the model's leaves, and of the number of steps taken.
pub(crate) type AtStep<'a, T> = &'a dyn Fn(Leaves, &Tensor<1, Int>) -> T;

/// One run of an inner loop.
pub(crate) struct Descent<'a> {
    pub config: &'a LearnerConfig,
    pub selection: &'a Selection,
    /// All the model's leaves before the first step.
    pub start: &'a [Tensor<1>],
    pub loss: AtStep<'a, Tensor<1>>,
}

/// The adapted leaves (or in first-order steps their change), the optimizer's state, and the sum
/// of the scores so far. All are wide, so that steps too small for a half type still add up.
type Carry = (Leaves, State, Option<Tensor<1>>);

impl Descent<'_> {
    /// All the leaves after the last step, and the sum of `score` after each step.
    pub fn run(
        &self,
        mode: MetaGradient,
        score: Option<AtStep<Tensor<1>>>,
    ) -> (Leaves, Option<Tensor<1>>) {
        let (steps, device) = (self.config.steps, self.start[0].device());
        let step = |carry| self.exact_step(carry, score);
        let (adapted, _, total) = match mode {
            MetaGradient::Exact => repeat(steps, &device, self.begin(score), &step),
            MetaGradient::Checkpointed => {
                repeat_checkpointed(steps, &device, self.begin(score), &step)
            }
            MetaGradient::FirstOrder => self.first_order(steps, score, false),
            MetaGradient::Implicit(_) => self.first_order(steps, score, true),
            MetaGradient::Truncated(last) => {
                let last = last.min(steps);
                repeat(last, &device, self.first_order(steps - last, score, true), &step)
            }
        };
        (self.model_leaves(&adapted), total)
    }

    /// What `observe` sees before each step and after the last.
    pub fn watch(&self, observe: AtStep<Tensor<2>>) -> Tensor<3> {
        let observe = |(adapted, state, _): &Carry| self.at(observe, adapted.clone(), &state.count);
        let (step, device) = (|carry| self.exact_step(carry, None), self.start[0].device());
        repeat_observed(self.config.steps, &device, self.begin(None), &step, &observe)
    }

    /// The gradient of the loss and of the proximal term, at wide leaves.
    pub fn gradient(&self, adapted: &Leaves, count: &Tensor<1, Int>) -> Leaves {
        let gradient = grad(|adapted| self.at(self.loss, adapted, count), adapted);
        let strength = self.config.proximal;
        if strength == 0.0 {
            return gradient;
        }
        add(&gradient, &leaves::zip(adapted, &self.wide_start(), |w, start| (w - start) * strength))
    }

    fn wide_start(&self) -> Leaves {
        widened(&self.selection.pick(self.start))
    }

    /// All the model's leaves, in the model's own types.
    fn model_leaves(&self, adapted: &[Tensor<1>]) -> Leaves {
        self.selection.merge(self.start, narrowed(adapted, &self.selection.pick(self.start)))
    }

    fn at<T>(&self, f: AtStep<T>, adapted: Leaves, count: &Tensor<1, Int>) -> T {
        f(self.model_leaves(&adapted), count)
    }

    fn begin(&self, score: Option<AtStep<Tensor<1>>>) -> Carry {
        let adapted = self.wide_start();
        let state = self.config.optimizer.init_leaves(&adapted, self.selection);
        let total = score.map(|_| leaves::scalar(0.0, &adapted[0]));
        (adapted, state, total)
    }

    fn scored(
        &self,
        total: Option<Tensor<1>>,
        score: Option<AtStep<Tensor<1>>>,
        adapted: impl FnOnce() -> Leaves,
        state: &State,
    ) -> Option<Tensor<1>> {
        let total = total?;
        Some(cast_like(self.at(score?, adapted(), &state.count), &total) + total)
    }

    fn exact_step(
        &self,
        (adapted, state, total): Carry,
        score: Option<AtStep<Tensor<1>>>,
    ) -> Carry {
        let gradient = self.gradient(&adapted, &state.count);
        let (updates, state) =
            self.config.optimizer.update_leaves(&adapted, gradient, state, self.selection);
        let adapted = add(&adapted, &updates);
        let total = self.scored(total, score, || adapted.clone(), &state);
        (adapted, state, total)
    }

    /// Steps whose gradients count as constants; with `cut`, their hyperparameters do too.
    ///
    /// The loop carries the change from the start. That depends on nothing being differentiated,
    /// bar learned hyperparameters, so reverse mode keeps no history of it.
    fn first_order(&self, steps: usize, score: Option<AtStep<Tensor<1>>>, cut: bool) -> Carry {
        let (start, state, total) = self.begin(score);
        let step = |(change, state, total): Carry| {
            let adapted = stop_gradient(add(&start, &change));
            let gradient = stop_gradient(self.gradient(&adapted, &state.count));
            let next =
                self.config.optimizer.update_leaves(&adapted, gradient, state, self.selection);
            let (updates, state) = if cut { stop_gradient(next) } else { next };
            let change = add(&change, &updates);
            let total = self.scored(total, score, || add(&start, &change), &state);
            (change, state, total)
        };
        let carry = (tree::zeros_like(&start), state, total);
        let (change, state, total) = repeat(steps, &start[0].device(), carry, &step);
        (add(&start, &change), state, total)
    }
}

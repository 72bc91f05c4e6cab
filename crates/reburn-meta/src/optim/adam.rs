//! Adam and its relatives.

use burn::prelude::*;

use super::hyper::Range;
use super::{Hyper, Leaf, Optimizer, average, elementwise, root, sgd, weight_decay};

/// The hyperparameters of Adam, Adamax and RAdam.
///
/// ```
/// use reburn_meta::optim::{Moments, scale_by_adam, sgd};
///
/// let adam = scale_by_adam(Moments::new().with_beta_1(0.5).with_epsilon(1e-5)).then(sgd(0.01));
/// ```
#[derive(Clone, Debug)]
pub struct Moments {
    beta_1: Hyper,
    beta_2: Hyper,
    epsilon: Hyper,
    epsilon_root: Hyper,
}

impl Default for Moments {
    fn default() -> Self {
        Self {
            beta_1: 0.9.into(),
            beta_2: 0.999.into(),
            epsilon: 1e-8.into(),
            epsilon_root: 0.0.into(),
        }
    }
}

impl Moments {
    /// The defaults of the Adam paper, Optax and TorchOpt.
    pub fn new() -> Self {
        Self::default()
    }

    /// The decay of the first moment. Default: 0.9.
    #[must_use]
    #[track_caller]
    pub fn with_beta_1(self, beta_1: impl Into<Hyper>) -> Self {
        Self { beta_1: Hyper::checked(beta_1, "beta_1", Range::Decay), ..self }
    }

    /// The decay of the second moment. Default: 0.999.
    #[must_use]
    #[track_caller]
    pub fn with_beta_2(self, beta_2: impl Into<Hyper>) -> Self {
        Self { beta_2: Hyper::checked(beta_2, "beta_2", Range::Decay), ..self }
    }

    /// What is added to the root of the second moment. Default: 1e-8, where burn's Adam has 1e-5.
    #[must_use]
    #[track_caller]
    pub fn with_epsilon(self, epsilon: impl Into<Hyper>) -> Self {
        Self { epsilon: Hyper::checked(epsilon, "epsilon", Range::NotNegative), ..self }
    }

    /// What is added under the root. Default: 0.
    ///
    /// Meta-gradients are finite without it, but as large as `rate / epsilon` where an inner
    /// gradient passes through zero. A value such as 1e-8 smooths that. Adamax takes no root.
    #[must_use]
    #[track_caller]
    pub fn with_epsilon_root(self, epsilon: impl Into<Hyper>) -> Self {
        Self { epsilon_root: Hyper::checked(epsilon, "epsilon_root", Range::NotNegative), ..self }
    }

    /// `m̂ / (√(v̂ + ε_root) + ε)`.
    fn normalize(&self, first: Tensor<1>, second: Tensor<1>, leaf: &Leaf) -> Tensor<1> {
        first / (root(second + leaf.get(&self.epsilon_root)) + leaf.get(&self.epsilon))
    }

    /// A link that tracks both moments, and combines their unbiased values. `combine` also gets
    /// `1 - β₂ᵗ`.
    fn track(self, combine: fn(&Self, [Tensor<1>; 3], &Leaf) -> Tensor<1>) -> Optimizer {
        let betas = (self.beta_1.clone(), self.beta_2.clone());
        elementwise(
            move |leaf| {
                let mass = |beta| leaf.get(beta).zeros_like();
                [leaf.zeros(), leaf.zeros(), mass(&betas.0), mass(&betas.1)]
            },
            move |gradient, [first, second, mass_1, mass_2], leaf| {
                let (beta_1, beta_2) = (leaf.get(&self.beta_1), leaf.get(&self.beta_2));
                let first = average(first, gradient.clone(), &beta_1);
                let second = average(second, gradient.square(), &beta_2);
                let (mass_1, mass_2) = (grow(mass_1, &beta_1), grow(mass_2, &beta_2));
                let (mean, square) =
                    (first.clone() / mass_1.clone(), second.clone() / mass_2.clone());
                let update = combine(&self, [mean, square, mass_2.clone()], leaf);
                (update, [first, second, mass_1, mass_2])
            },
        )
    }
}

/// Advances the bias correction `1 - βᵗ`. As a moving average of ones it suffers no cancellation,
/// and stays right when β changes from step to step.
fn grow(mass: Tensor<1>, beta: &Tensor<1>) -> Tensor<1> {
    average(mass, beta.ones_like(), beta)
}

/// Divides the mean gradient by its root mean square (Kingma and Ba, 2015):
/// `m̂ / (√(v̂ + ε_root) + ε)`.
pub fn scale_by_adam(moments: Moments) -> Optimizer {
    moments.track(|moments, [first, second, _], leaf| moments.normalize(first, second, leaf))
}

/// Adam with its variance rectified (Liu and others, 2020). While the second moment rests on
/// fewer than five effective samples, it passes on the mean gradient alone.
pub fn scale_by_radam(moments: Moments) -> Optimizer {
    moments.track(|moments, [first, second, mass], leaf| {
        let limit = (-leaf.get(&moments.beta_2) + 1.0).recip() * 2.0 - 1.0;
        let steps = leaf.step.count(leaf.index) + 1.0;
        let samples = limit.clone() - steps * 2.0 * (-mass.clone() + 1.0) / mass;
        let early = samples.clone().lower_elem(5.0);
        // The branch not taken must stay finite, or its derivative poisons the other's.
        let spread = |rho: Tensor<1>| {
            let rho = rho.mask_fill(early.clone(), 5.0);
            (rho.clone() - 4.0) * (rho.clone() - 2.0) / rho
        };
        let rectifier = (spread(samples) / spread(limit)).sqrt();
        let rectified = moments.normalize(first.clone(), second, leaf) * rectifier;
        rectified.mask_where(early.expand(first.dims()), first)
    })
}

/// Divides the mean gradient by a decaying maximum (Kingma and Ba, 2015):
/// `u ← max(β₂ u, |g| + ε)`, passing on `m̂ / u`.
pub fn scale_by_adamax(moments: Moments) -> Optimizer {
    let beta_1 = moments.beta_1.clone();
    elementwise(
        move |leaf| [leaf.zeros(), leaf.zeros(), leaf.get(&beta_1).zeros_like()],
        move |gradient, [first, peak, mass], leaf| {
            let beta_1 = leaf.get(&moments.beta_1);
            let (first, mass) = (average(first, gradient.clone(), &beta_1), grow(mass, &beta_1));
            let size = gradient.abs() + leaf.get(&moments.epsilon);
            let peak = size.max_pair(peak * leaf.get(&moments.beta_2));
            (first.clone() / mass.clone() / peak.clone(), [first, peak, mass])
        },
    )
}

/// Adam with the default [`Moments`].
#[track_caller]
pub fn adam(rate: impl Into<Hyper>) -> Optimizer {
    scale_by_adam(Moments::new()).then(sgd(rate))
}

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
#[track_caller]
pub fn adamw(rate: impl Into<Hyper>, decay: impl Into<Hyper>) -> Optimizer {
    scale_by_adam(Moments::new()).then(weight_decay(decay)).then(sgd(rate))
}

/// Adamax with the default [`Moments`].
#[track_caller]
pub fn adamax(rate: impl Into<Hyper>) -> Optimizer {
    scale_by_adamax(Moments::new()).then(sgd(rate))
}

/// RAdam with the default [`Moments`].
#[track_caller]
pub fn radam(rate: impl Into<Hyper>) -> Optimizer {
    scale_by_radam(Moments::new()).then(sgd(rate))
}

//! Gradients of functions that have none, from their values alone.

use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use burn::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use reburn_diff::{Tree, callback, constant, custom_jvp, stop_gradient, tree};

use crate::leaves;
use crate::precision::flatten_wide;

/// How one sample `z ~ N(0, I)` estimates the gradient of `E[f(x + σ z)]`. All are unbiased.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Estimator {
    /// `f(x + σ z) z / σ`: one call a sample, and the most variance.
    Naive,
    /// `(f(x + σ z) - f(x)) z / σ`: one call a sample, and one more.
    Forward,
    /// `(f(x + σ z) - f(x - σ z)) z / 2σ`: two calls a sample.
    Antithetic,
}

/// Estimates gradients by Gaussian smoothing, as evolution strategies do.
///
/// The function runs on real tensors and returns a number, so it may count, sort or simulate.
/// Noise comes from a seeded stream that moves on with each estimate, and that clones share.
///
/// ```
/// use burn::prelude::*;
/// use reburn_meta::{Estimator, ZeroOrder};
///
/// let staircase = |x: Tensor<1>| x.floor().sum().into_scalar::<f64>();
/// let x = Tensor::<1>::from_floats([0.5], &Device::flex());
/// let slope = ZeroOrder::new(Estimator::Antithetic, 1.0, 2000).gradient(staircase, &x);
/// assert!((slope.into_scalar::<f64>() - 1.0).abs() < 0.1);
/// ```
#[derive(Clone, Debug)]
pub struct ZeroOrder {
    estimator: Estimator,
    sigma: f64,
    samples: usize,
    noise: Arc<Mutex<Pcg64>>,
}

impl ZeroOrder {
    /// Averages `samples` perturbations of standard deviation `sigma`.
    ///
    /// # Panics
    ///
    /// Unless both are positive.
    #[track_caller]
    pub fn new(estimator: Estimator, sigma: f64, samples: usize) -> Self {
        assert!(
            sigma > 0.0 && sigma.is_finite() && samples > 0,
            "ZeroOrder::new: sigma is {sigma} and there are {samples} samples; both must be above 0"
        );
        Self { estimator, sigma, samples, noise: stream(0) }
    }

    /// Starts the noise from a seed. Default: 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { noise: stream(seed), ..self }
    }

    /// An estimate of the gradient of `f` at a tree of real tensors.
    pub fn gradient<X: Tree<K>, K>(&self, f: impl Fn(X) -> f64, x: &X) -> X {
        let x = &stop_gradient(constant(x));
        let centre = flatten_wide(x);
        let at = |offset: Tensor<1>| f(tree::unflatten(x, centre.clone() + offset));
        let baseline = match self.estimator {
            Estimator::Forward => at(centre.zeros_like()),
            Estimator::Naive | Estimator::Antithetic => 0.0,
        };
        // A stream of its own, so that `f` may use this estimator too.
        let mut noise =
            Pcg64::from_rng(&mut *self.noise.lock().unwrap_or_else(PoisonError::into_inner));
        let mut sum = vec![0.0; centre.dims()[0]];
        for _ in 0..self.samples {
            let z: Vec<f64> = sum.iter().map(|_| noise.sample(StandardNormal)).collect();
            let offset = leaves::write(z.clone(), &centre) * self.sigma;
            let rise = match self.estimator {
                Estimator::Naive | Estimator::Forward => at(offset) - baseline,
                Estimator::Antithetic => (at(offset.clone()) - at(-offset)) / 2.0,
            };
            let weight = rise / (self.sigma * self.samples as f64);
            sum.iter_mut().zip(z).for_each(|(sum, z)| *sum += weight * z);
        }
        tree::unflatten(&tree::zeros_like(x), leaves::write(sum, &centre))
    }

    /// `f(x)` as a traceable scalar, whose first derivative is the estimate. So a function with no
    /// derivative can be the last stage of one that has, such as the outer loss of a learner.
    /// Asking for a second derivative is an error.
    pub fn call<X: Tree<K> + 'static, K>(
        &self,
        f: impl Fn(X) -> f64 + 'static,
        x: &X,
    ) -> Tensor<1> {
        let (f, estimator) = (Rc::new(f), self.clone());
        let slope_of = Rc::clone(&f);
        let value = |x: X| {
            let value = move |x: X| {
                let like = tree::flatten(&x);
                leaves::scalar(f(x), &like)
            };
            callback(value, &x, &leaves::scalar(0.0, &tree::flatten(&x)))
        };
        let rule = |x: X, _: Tensor<1>, dx: X| {
            let estimate = move |x: X| estimator.gradient(&*slope_of, &x);
            tree::dot(&callback(estimate, &x, &x), &dx)
        };
        custom_jvp(value, rule, x)
    }
}

fn stream(seed: u64) -> Arc<Mutex<Pcg64>> {
    Arc::new(Mutex::new(Pcg64::seed_from_u64(seed)))
}

//! The inner optimizer of iMAML (Rajeswaran and others, 2019).

use burn::prelude::*;
use reburn_diff::tree;

use crate::leaves::{self, Leaves};
use crate::optim::{Step, Transformation};

/// Gradient descent whose rate is at most `rate`, and at most the inverse of the curvature that the
/// last step met, `‖Δw‖ / ‖Δg‖`.
///
/// An implicit meta-gradient doesn't see the inner loop, so nothing keeps training from sharpening
/// the loss until a fixed rate diverges. For the same reason any optimizer may find the minimum.
pub(super) struct CautiousDescent {
    pub rate: f64,
}

/// The state is the last gradient, then the squared length of the last step.
impl Transformation for CautiousDescent {
    fn init(&self, step: &Step) -> Leaves {
        let zeros = step.params().iter().map(Tensor::zeros_like);
        zeros.chain([leaves::scalar(0.0, &step.params()[0])]).collect()
    }

    fn update(&self, mut gradients: Leaves, state: Leaves, _: &Step) -> (Leaves, Leaves) {
        let (moved, previous) = state.split_last().expect("the state ends with a length");
        let change = leaves::zip(&gradients, previous, |now, before| now - before);
        let inverse_curvature = (moved.clone() / tree::dot(&change, &change)).sqrt();
        let unknown = moved.clone().equal_elem(0.0);
        let rate = inverse_curvature.mask_fill(unknown, self.rate).clamp_max(self.rate);

        let descend = |g: &Tensor<1>| g.clone() * -leaves::cast_like(rate.clone(), g);
        let updates: Leaves = gradients.iter().map(descend).collect();
        gradients.push(tree::dot(&updates, &updates));
        (updates, gradients)
    }
}

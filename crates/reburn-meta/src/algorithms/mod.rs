//! The algorithms, each a short composition of a learner, an optimizer and an objective.

mod cautious;
mod closed_form;
mod config;
mod maml;
mod maml_plus_plus;
mod masked;
mod meta_curvature;
mod meta_sgd;
mod method;
mod proto_maml;
mod protonet;
mod r2d2;
mod reptile;

use burn::prelude::*;

pub use config::AlgorithmConfig;
pub(crate) use masked::{MaskedAlgorithm, Unpadded};
pub use method::Method;

use crate::{Error, MetaModel, Task};

/// A meta-learning algorithm, written for one task. [`MetaLearner`](crate::MetaLearner) traces
/// it, maps it over a meta-batch and differentiates it. [Padded](crate::Tasks::padded) tasks reach it
/// without their padding.
///
/// [`AlgorithmConfig`] makes the built-in ones. This one is MAML with Adam in the inner loop:
///
/// ```
/// use burn::nn::Linear;
/// use burn::prelude::*;
/// use reburn_meta::{Algorithm, Learner, LearnerConfig, MetaLearner, MetaModel, Objective, Task};
///
/// type Points = Tensor<2>;
/// struct AdamMaml(Learner<Linear, (Points, Points)>);
///
/// fn error(model: &Linear, (x, y): &(Points, Points)) -> Tensor<1> {
///     (model.forward(x.clone()) - y.clone()).square().mean()
/// }
///
/// impl Algorithm<Linear, Points, Points> for AdamMaml {
///     fn name(&self) -> &str {
///         "adam-maml"
///     }
///
///     fn loss(&self, meta: &MetaModel<Linear>, task: &Task<Points, Points>) -> Tensor<1> {
///         error(&self.0.unroll(&meta.model, &task.support), &task.query)
///     }
///
///     fn predict(
///         &self,
///         meta: &MetaModel<Linear>,
///         support: &(Points, Points),
///         inputs: Points,
///         steps: usize,
///     ) -> Tensor<3> {
///         self.0.with_steps(steps).trajectory(&meta.model, support, |m| m.forward(inputs.clone()))
///     }
/// }
///
/// let inner = LearnerConfig::new(reburn_meta::optim::adam(0.01), 3).init(error)?;
/// let objective = Objective::regression(|model: &Linear, x| model.forward(x));
/// let learner = MetaLearner::new(AdamMaml(inner), objective);
/// # Ok::<(), reburn_meta::Error>(())
/// ```
pub trait Algorithm<M: Module, X, Y>: Send + Sync + 'static {
    /// The name that logs and checkpoints record.
    fn name(&self) -> &str;

    /// The names and values of the settings that give a trained model its meaning, such as an
    /// inner rate. A checkpoint made with other values is refused. By default there are none.
    fn recorded_settings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The first values of [`MetaModel::learned`]. By default there are none. Unlike the other
    /// methods, this gets a real model.
    ///
    /// # Errors
    ///
    /// If the algorithm can't work with the model.
    fn init(&self, _model: &M) -> Result<Vec<Tensor<1>>, Error> {
        Ok(Vec::new())
    }

    /// A scalar whose gradient with respect to `meta` is one task's meta-gradient.
    fn loss(&self, meta: &MetaModel<M>, task: &Task<X, Y>) -> Tensor<1>;

    /// The outputs for `inputs` after 0, 1, .. `steps` steps on the support set, of shape
    /// `[steps + 1, examples, outputs]`.
    fn predict(&self, meta: &MetaModel<M>, support: &(X, Y), inputs: X, steps: usize) -> Tensor<3>;

    /// The model after `steps` steps on the support set, if the algorithm adapts one. By default
    /// it doesn't.
    fn adapt(&self, _meta: &MetaModel<M>, _support: &(X, Y), _steps: usize) -> Option<M> {
        None
    }
}

//! Choosing and setting up a built-in algorithm.

use burn::module::ParamGroup;
use reburn_diff::tree;

use super::Method;
use super::cautious::Cautious;
use super::closed_form::{ClosedForm, Head};
use super::maml::{LastLayer, Maml, Plain, Variant, last_layer};
use super::maml_plus_plus::MamlPlusPlus;
use super::meta_curvature::MetaCurvature;
use super::meta_sgd::MetaSgd;
use super::proto_maml::ProtoMaml;
use super::protonet::ProtoNet;
use super::r2d2::{LOGIT_SCALE, R2d2};
use super::reptile::Reptile;
use crate::error::ensure;
use crate::leaves::Selection;
use crate::objective::Set;
use crate::optim::sgd;
use crate::origin::{Bearing, Setting};
use crate::{
    Error, ExampleTree, LearnerConfig, MetaGradient, MetaLearner, Network, Normalization, Objective,
};

/// The settings of a built-in algorithm. See [`MetaLearner`] for an example.
#[derive(Clone, Debug)]
pub struct AlgorithmConfig {
    pub(crate) method: Method,
    rate: f64,
    steps: usize,
    group: Option<ParamGroup>,
    pub(crate) normalization: Normalization,
    meta_gradient: MetaGradient,
    proximal: f64,
    minibatches: usize,
    ridge: f64,
    cautious: bool,
}

impl AlgorithmConfig {
    /// A method whose inner loop is gradient descent at `rate`. ProtoNet and R2D2 have none, and
    /// ignore it.
    pub fn new(method: Method, rate: f64) -> Self {
        Self {
            method,
            rate,
            steps: method.default_steps(),
            group: None,
            normalization: Normalization::default(),
            meta_gradient: method.default_meta_gradient(),
            proximal: if method == Method::ImplicitMaml { IMAML_PULL / rate } else { 0.0 },
            minibatches: 1,
            ridge: 1.0,
            cautious: false,
        }
    }

    /// Inner steps in training. Default: 10 for Reptile; 5 for ANIL, MAML++ and iMAML; else 1.
    #[must_use]
    pub fn with_steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// What the inner loop adapts. Default: all parameters, or for ANIL the last layer.
    #[must_use]
    pub fn with_group(self, group: ParamGroup) -> Self {
        Self { group: Some(group), ..self }
    }

    /// Where batch norm gets its statistics for queries. Default: from the queries.
    #[must_use]
    pub fn with_normalization(self, normalization: Normalization) -> Self {
        Self { normalization, ..self }
    }

    /// How the inner loop is differentiated. Default: exactly, but for first-order MAML, and for
    /// iMAML, which takes five steps of [`truncated_cg`](crate::LinearSolver::truncated_cg).
    #[must_use]
    pub fn with_meta_gradient(self, meta_gradient: MetaGradient) -> Self {
        Self { meta_gradient, ..self }
    }

    /// Adds `strength / 2 · ‖w - start‖²` to the inner loss. Default: `0.1 / rate` for iMAML, so
    /// that each step undoes a tenth of the way from the start; else 0.
    #[must_use]
    pub fn with_proximal(self, strength: f64) -> Self {
        Self { proximal: strength, ..self }
    }

    /// Has Reptile deal the support set into `count` minibatches, and take each training step on the
    /// next one. Example `i` goes to minibatch `i % count`, so a set that is grouped by class gives
    /// balanced ones, and a set of fewer examples gives a minibatch for each. Adapting a trained model
    /// always uses the whole set. Default: 1.
    ///
    /// Reptile learns from how the gradients of different steps agree. If all steps see the same
    /// examples, it mostly learns to memorise them. A round of minibatches is unrolled, so
    /// compiling takes longer as there are more.
    #[must_use]
    pub fn with_minibatches(self, count: usize) -> Self {
        Self { minibatches: count, ..self }
    }

    /// R2D2's penalty on the squares of its head's weights and biases, at the start of training.
    /// Default: 1.
    #[must_use]
    pub fn with_ridge(self, penalty: f64) -> Self {
        Self { ridge: penalty, ..self }
    }

    /// At test time, shortens each step beyond those of training if the loss is too sharp for it: its
    /// rate is at most the inverse of the curvature that the step before it met. Default: off.
    ///
    /// Training for a few steps rewards a loss so sharp that those steps go far, often past the point
    /// where more would be stable. Training itself is the same either way, so this may be switched on
    /// for a model that is already trained.
    #[must_use]
    pub fn with_cautious_steps(self, cautious: bool) -> Self {
        Self { cautious, ..self }
    }

    /// Sets the algorithm up for a problem.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, would leave something without a meta-gradient, or the objective
    /// is not of a kind that the method can build a head for.
    pub fn init<M: Network, X: ExampleTree, Y: ExampleTree>(
        &self,
        objective: Objective<M, X, Y>,
    ) -> Result<MetaLearner<M, X, Y>, Error> {
        let Self { method, rate, steps, normalization, minibatches, .. } = *self;
        if minibatches != 1 {
            ensure!(
                method == Method::Reptile && self.proximal == 0.0,
                Config,
                "{method}: {minibatches} minibatches need reptile without a proximal term; use 1"
            );
            ensure!(
                (1..=steps).contains(&minibatches),
                Config,
                "{method}: there are {minibatches} minibatches; use from 1 to {steps}, the number \
                 of inner steps"
            );
        }
        let variant: Box<dyn Variant<M, X, Y>> = match method {
            Method::Anil if self.group.is_none() => Box::new(LastLayer),
            Method::Maml | Method::FirstOrderMaml | Method::Anil | Method::ImplicitMaml => {
                Box::new(Plain)
            }
            Method::Reptile => Box::new(Reptile { steps, minibatches }),
            Method::MetaSgd => Box::new(MetaSgd { rate }),
            Method::MamlPlusPlus => Box::new(MamlPlusPlus { rate, steps }),
            Method::MetaCurvature => Box::new(MetaCurvature { rate }),
            Method::ProtoNet | Method::R2d2 | Method::ProtoMaml => {
                return self.with_head(objective);
            }
        };
        let inner = objective.clone();
        let learner = self.inner_loop()?.init(move |model: &M, support: &Set<X, Y>| {
            inner.score(inner.outputs(model, support, &support.inputs), support)
        })?;
        // The inner loop of an implicit meta-gradient is cautious throughout.
        let cautious = self.cautious && !matches!(self.meta_gradient, MetaGradient::Implicit(_));
        let name = method.name();
        let algorithm =
            Maml { name, learner, objective: objective.clone(), normalization, variant, cautious };
        Ok(MetaLearner::masked(algorithm, objective).built_from(self))
    }

    fn inner_loop(&self) -> Result<LearnerConfig, Error> {
        self.validate()?;
        let optimizer = match self.meta_gradient {
            MetaGradient::Implicit(_) => Cautious::descent(self.rate),
            _ => sgd(self.rate),
        };
        let config = LearnerConfig::new(optimizer, self.steps)
            .with_meta_gradient(self.meta_gradient)
            .with_group(self.group.clone().unwrap_or_else(ParamGroup::all))
            .with_proximal(self.proximal);
        config.validate().map(|()| config)
    }

    /// A method that builds its head from the support set.
    fn with_head<M: Network, X: ExampleTree, Y: ExampleTree>(
        &self,
        objective: Objective<M, X, Y>,
    ) -> Result<MetaLearner<M, X, Y>, Error> {
        let Self { method, normalization, ridge, cautious, .. } = *self;
        let (classifies, objective) = (objective.classes.is_some(), objective.with_any_ways());
        if method == Method::R2d2 {
            ensure!(
                classifies || objective.values.is_some(),
                Config,
                "r2d2 fits a head to labels or to values, so it needs a classification or regression \
                 objective; give one of those your loss with `with_loss`"
            );
            ensure!(
                ridge.is_finite() && ridge > 0.0,
                Config,
                "r2d2: the ridge penalty is {ridge}; it must be finite and above 0"
            );
            let scale = if classifies { LOGIT_SCALE } else { 1.0 };
            return Ok(self.closed_form(R2d2 { ridge, scale }, objective));
        }
        ensure!(
            classifies,
            Config,
            "{method} compares classes, so it needs a classification objective; give that your loss \
             with `with_loss`, or for regression choose another algorithm"
        );
        if method == Method::ProtoNet {
            return Ok(self.closed_form(ProtoNet, objective));
        }
        ensure!(
            !matches!(self.meta_gradient, MetaGradient::Implicit(_)),
            Config,
            "{method} has no implicit meta-gradient; choose another"
        );
        let config = self.inner_loop()?;
        let algorithm = ProtoMaml { config, objective: objective.clone(), normalization, cautious };
        Ok(MetaLearner::masked(algorithm, objective).built_from(self))
    }

    fn closed_form<M: Network, X: ExampleTree, Y: ExampleTree>(
        &self,
        head: impl Head,
        objective: Objective<M, X, Y>,
    ) -> MetaLearner<M, X, Y> {
        let (name, normalization) = (self.method.name(), self.normalization);
        let algorithm = ClosedForm { name, objective: objective.clone(), normalization, head };
        MetaLearner::masked(algorithm, objective).built_from(self)
    }

    /// The settings that the method makes use of.
    pub(crate) fn settings_for(&self, model: &impl Network) -> Vec<Setting> {
        let normalization = match self.normalization {
            Normalization::Transductive => "transductive",
            Normalization::SupportOnly => "support-only",
        };
        let normalization = Setting::new("normalization", normalization, Bearing::Predictions);
        match self.method {
            Method::ProtoNet => return vec![normalization],
            Method::R2d2 => {
                return vec![
                    Setting::new("ridge penalty", self.ridge, Bearing::Learned),
                    normalization,
                ];
            }
            _ => {}
        }
        let (meta_gradient, descent) = match self.meta_gradient {
            // These two are one derivative, in more memory or less.
            MetaGradient::Exact | MetaGradient::Checkpointed => ("exact".into(), "plain"),
            MetaGradient::FirstOrder => ("first-order".into(), "plain"),
            MetaGradient::Truncated(last) => (format!("truncated to {last} steps"), "plain"),
            MetaGradient::Implicit(solver) => {
                (format!("implicit by {}", solver.description()), "capped by curvature")
            }
        };
        // At test time the caller says how many steps to take, but MAML++ has a row for each.
        let steps =
            if self.method == Method::MamlPlusPlus { Bearing::Learned } else { Bearing::Training };
        vec![
            Setting::new("inner rate", self.rate, Bearing::Learned),
            Setting::new("inner steps", self.steps, steps),
            Setting::new("adapted parameters", self.adapted_paths(model), Bearing::Learned),
            normalization,
            Setting::new("proximal strength", self.proximal, Bearing::Predictions),
            Setting::new("inner descent", descent, Bearing::Predictions),
            Setting::new("meta-gradient", meta_gradient, Bearing::Training),
            Setting::new("minibatches", self.minibatches, Bearing::Training),
        ]
    }

    /// Paths, unlike a group's ids, are the same in every process.
    fn adapted_paths(&self, model: &impl Network) -> String {
        let group = self.group.clone().unwrap_or_else(|| match self.method {
            Method::Anil => last_layer(model),
            _ => ParamGroup::all(),
        });
        let adapted = Selection::of_group(tree::describe(model), &group);
        let infos = adapted.iter().flat_map(Selection::infos);
        format!("[{}]", infos.map(|info| info.path.as_str()).collect::<Vec<_>>().join(", "))
    }

    fn validate(&self) -> Result<(), Error> {
        let Self { method, rate, .. } = *self;
        ensure!(
            rate.is_finite() && rate > 0.0,
            Config,
            "{method}: the inner rate is {rate}; it must be finite and above 0"
        );
        ensure!(self.steps > 0, Config, "{method}: there are 0 inner steps; take at least one");
        if let MetaGradient::Implicit(_) = self.meta_gradient {
            ensure!(
                !matches!(method, Method::MetaSgd | Method::MamlPlusPlus | Method::MetaCurvature),
                Config,
                "{method} learns its inner optimizer, on which an implicit meta-gradient doesn't \
                 depend; choose another meta-gradient"
            );
            ensure!(
                self.proximal > 0.0,
                Config,
                "{method}: without a proximal term a minimum doesn't depend on the start, so its \
                 implicit meta-gradient is zero; call with_proximal"
            );
        }
        Ok(())
    }
}

/// iMAML's default proximal strength times its rate. Tied to the rate, it suits any scale of loss.
const IMAML_PULL: f64 = 0.1;

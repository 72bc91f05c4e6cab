//! Choosing and setting up a built-in algorithm.

use std::fmt;
use std::str::FromStr;

use burn::module::ParamGroup;
use reburn_diff::tree;

use super::implicit_maml::CautiousDescent;
use super::maml::{LastLayer, Maml, Plain, Variant, last_layer};
use super::maml_plus_plus::MamlPlusPlus;
use super::meta_curvature::MetaCurvature;
use super::meta_sgd::MetaSgd;
use super::protonet::ProtoNet;
use super::reptile::Reptile;
use crate::error::ensure;
use crate::leaves::Selection;
use crate::optim::{Optimizer, sgd};
use crate::origin::{Bearing, Setting};
use crate::{
    Error, Examples, LearnerConfig, LinearSolver, MetaGradient, MetaLearner, Network,
    Normalization, Objective,
};

/// A built-in algorithm. It prints as, and parses from, its [`name`](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Learns a start from which gradient steps do well (Finn, Abbeel and Levine, 2017).
    Maml,
    /// MAML without second derivatives.
    FirstOrderMaml,
    /// Moves the start towards the adapted weights (Nichol, Achiam and Schulman, 2018).
    Reptile,
    /// MAML that adapts only a head (Raghu and others, 2020): the config's group, or else the layer
    /// that holds the model's last parameter.
    Anil,
    /// MAML with a rate for each element (Li and others, 2017). It learns one tensor of multipliers
    /// for each adapted tensor.
    MetaSgd,
    /// MAML with a loss after every step, step `k` weighing `k` (Antoniou, Edwards and Storkey,
    /// 2019). It learns `[steps, layers]` multipliers of the rate, then `[steps + 1, channels]`
    /// offsets for each batch-norm scale and shift.
    MamlPlusPlus,
    /// MAML with a preconditioner (Park and Oliva, 2019). It learns a square matrix for each mode
    /// of each adapted tensor, and a diagonal for a vector.
    MetaCurvature,
    /// MAML with a proximal term, differentiated implicitly (Rajeswaran and others, 2019). Its
    /// inner loop lowers the rate wherever the loss is too sharp for it.
    ImplicitMaml,
    /// Classifies by the nearest class mean in an embedding (Snell, Swersky and Zemel, 2017). It
    /// has no inner loop.
    ProtoNet,
}

impl Method {
    /// Every method.
    pub const ALL: &'static [Self] = &[
        Self::Maml,
        Self::FirstOrderMaml,
        Self::Reptile,
        Self::Anil,
        Self::MetaSgd,
        Self::MamlPlusPlus,
        Self::MetaCurvature,
        Self::ImplicitMaml,
        Self::ProtoNet,
    ];

    /// A short name, such as `maml` or `meta-sgd`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Maml => "maml",
            Self::FirstOrderMaml => "fomaml",
            Self::Reptile => "reptile",
            Self::Anil => "anil",
            Self::MetaSgd => "meta-sgd",
            Self::MamlPlusPlus => "maml++",
            Self::MetaCurvature => "meta-curvature",
            Self::ImplicitMaml => "imaml",
            Self::ProtoNet => "protonet",
        }
    }

    fn default_steps(self) -> usize {
        match self {
            Self::Maml | Self::FirstOrderMaml | Self::MetaSgd | Self::MetaCurvature => 1,
            Self::Anil | Self::MamlPlusPlus | Self::ImplicitMaml => 5,
            Self::Reptile => 10,
            Self::ProtoNet => 0,
        }
    }

    fn default_meta_gradient(self) -> MetaGradient {
        match self {
            Self::FirstOrderMaml => MetaGradient::FirstOrder,
            Self::ImplicitMaml => {
                MetaGradient::Implicit(LinearSolver::truncated_cg().with_fixed_steps(5))
            }
            _ => MetaGradient::Exact,
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|method| method.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|method| method.name()).collect();
            Error::Config(format!(
                "there is no algorithm `{name}`; choose from {}",
                names.join(", ")
            ))
        })
    }
}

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
}

impl AlgorithmConfig {
    /// A method whose inner loop is gradient descent at `rate`.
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
    /// iMAML, which takes five steps of [`LinearSolver::truncated_cg`].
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

    /// Sets the algorithm up for a problem.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, would leave something without a meta-gradient, or asks a
    /// prototypical network for regression.
    pub fn init<M: Network, X: Examples, Y: Examples>(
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
            Method::ProtoNet => return self.protonet(objective),
        };
        self.validate()?;
        let inner = objective.clone();
        let optimizer = match self.meta_gradient {
            MetaGradient::Implicit(_) => Optimizer::new(CautiousDescent { rate }),
            _ => sgd(rate),
        };
        let learner = LearnerConfig::new(optimizer, steps)
            .with_meta_gradient(self.meta_gradient)
            .with_group(self.group.clone().unwrap_or_else(ParamGroup::all))
            .with_proximal(self.proximal)
            .init(move |model: &M, (inputs, targets): &(X, Y)| {
                inner.loss(inner.forward(model, inputs.clone()), targets.clone())
            })?;
        let name = method.name();
        let algorithm =
            Maml { name, learner, objective: objective.clone(), normalization, variant };
        Ok(MetaLearner::new(algorithm, objective).built_from(self))
    }

    fn protonet<M: Network, X: Examples, Y: Examples>(
        &self,
        objective: Objective<M, X, Y>,
    ) -> Result<MetaLearner<M, X, Y>, Error> {
        let Some(classes) = &objective.classes else {
            return Err(Error::Config(
                "protonet compares classes, so it needs a classification objective; for \
                 regression, choose another algorithm"
                    .into(),
            ));
        };
        let (ways, labels, normalization) = (classes.ways, classes.labels, self.normalization);
        let algorithm = ProtoNet { objective: objective.clone(), normalization, ways, labels };
        Ok(MetaLearner::new(algorithm, objective).built_from(self))
    }

    /// The settings that the method makes use of.
    pub(crate) fn settings_for(&self, model: &impl Network) -> Vec<Setting> {
        let normalization = match self.normalization {
            Normalization::Transductive => "transductive",
            Normalization::SupportOnly => "support-only",
        };
        let normalization = Setting::new("normalization", normalization, Bearing::Predictions);
        if self.method == Method::ProtoNet {
            return vec![normalization];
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

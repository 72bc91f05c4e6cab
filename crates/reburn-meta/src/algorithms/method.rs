//! The built-in algorithms, by name.

use std::fmt;
use std::str::FromStr;

use crate::{Error, LinearSolver, MetaGradient};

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
    /// Fits a head to the embeddings by ridge regression, in closed form (Bertinetto and others, 2019),
    /// for classes or for a regression. It learns two logarithms: of a multiplier for the penalty, and
    /// of one for the outputs.
    R2d2,
    /// MAML on the embedding and on a linear head that starts as the task's prototypical network
    /// (Triantafillou and others, 2020).
    ProtoMaml,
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
        Self::R2d2,
        Self::ProtoMaml,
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
            Self::R2d2 => "r2d2",
            Self::ProtoMaml => "proto-maml",
        }
    }

    /// Whether its head comes from the support set, and is no part of the model.
    pub(crate) fn builds_head(self) -> bool {
        matches!(self, Self::ProtoNet | Self::R2d2 | Self::ProtoMaml)
    }

    pub(super) fn default_steps(self) -> usize {
        match self {
            Self::Maml
            | Self::FirstOrderMaml
            | Self::MetaSgd
            | Self::MetaCurvature
            | Self::ProtoMaml => 1,
            Self::Anil | Self::MamlPlusPlus | Self::ImplicitMaml => 5,
            Self::Reptile => 10,
            Self::ProtoNet | Self::R2d2 => 0,
        }
    }

    pub(super) fn default_meta_gradient(self) -> MetaGradient {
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

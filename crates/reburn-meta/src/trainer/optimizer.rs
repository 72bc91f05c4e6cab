//! The choice of the outer optimizer.

use std::fmt;
use std::sync::Arc;

use burn::grad_clipping::GradientClipping;
use burn::module::ParamGroup;
use burn::optim::*;
use burn::prelude::*;
use reburn_diff::tree::{self, LeafInfo};
use serde_json::Value;

use super::restore::{Restorable, Restore, Restorer};
use crate::error::ensure;
use crate::origin::{Bearing, Setting};
use crate::precision::wide_leaves;
use crate::{Error, MetaModel, Network, mode};

/// The name of the setting that says which optimizer a run has.
pub(super) const OPTIMIZER: &str = "optimizer";

/// Settings with one of these in their name give a stored state none of its meaning, so a run may
/// be resumed with others.
const FREE: [&str; 3] = ["epsilon", "weight_decay", "clip"];

/// The optimizer of a [`Trainer`](super::Trainer)'s outer loop.
///
/// The config of each of burn's optimizers converts into one, with its weight decay and clipping.
/// It takes the config, and not the result of `init`, because that hides both its settings and its
/// state, and a checkpoint needs them.
///
/// ```
/// use burn::module::ParamGroup;
/// use burn::optim::{AdamWConfig, MuonConfig, SgdConfig};
/// use reburn_meta::{OuterOptimizer, TrainerConfig};
///
/// let plain = TrainerConfig::new(100).with_optimizer(SgdConfig::new());
///
/// let matrices = ParamGroup::from_predicate("weight");
/// let both = OuterOptimizer::from(AdamWConfig::new()).with_group(matrices, MuonConfig::new());
/// let mixed = TrainerConfig::new(100).with_optimizer(both);
/// ```
#[derive(Clone)]
pub struct OuterOptimizer {
    /// A parameter follows the last rule that has it. The first has them all.
    rules: Vec<Rule>,
}

#[derive(Clone)]
struct Rule {
    name: String,
    settings: Vec<(String, String)>,
    /// It has the model's parameters that are in all of these.
    groups: Vec<ParamGroup>,
    takes: Takes,
    optimizer: Arc<dyn DynOptimizer>,
    clipping: Option<GradientClipping>,
    restore: Option<Restorer>,
}

/// What an optimizer has to see at once.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Elements,
    Tensors,
    Matrices,
}

impl OuterOptimizer {
    /// An optimizer of your own. A checkpoint made under another name is refused, so put in it the
    /// settings that give the state its meaning.
    ///
    /// burn can restore its state only in the device's default float type, so resuming is an error
    /// for weights of another, such as f64.
    pub fn new(name: impl Into<String>, optimizer: impl Optimizer) -> Self {
        Self { rules: vec![Rule::new(name.into(), Arc::new(optimizer))] }
    }

    /// Gives a group of the model's parameters another optimizer. A later group wins. What the
    /// algorithm learns besides the model is in no group.
    #[must_use]
    pub fn with_group(mut self, group: ParamGroup, optimizer: impl Into<Self>) -> Self {
        for mut rule in optimizer.into().rules {
            rule.groups.push(group.clone());
            self.rules.push(rule);
        }
        self
    }

    /// Whether it treats every element alike, whichever tensor holds it.
    pub(super) fn is_elementwise(&self) -> bool {
        matches!(&self.rules[..], [only] if only.takes == Takes::Elements)
    }

    /// Fails unless each rule has parameters, of a kind that it takes.
    pub(super) fn check<M: Network>(&self, meta: &MetaModel<M>) -> Result<(), Error> {
        for (Rule { name, groups, takes, .. }, leaves) in self.shares(meta) {
            ensure!(
                groups.is_empty() || !leaves.is_empty(),
                Config,
                "{name}'s group is left with none of the model's trainable parameters, which are {:?}",
                paths(&tree::describe(&meta.model))
            );
            let others: Vec<_> = leaves.into_iter().filter(|leaf| leaf.shape.len() != 2).collect();
            ensure!(
                *takes != Takes::Matrices || others.is_empty(),
                Config,
                "{name} steps only matrices, which {:?} are not; give it a group of matrices with \
                 `OuterOptimizer::with_group`",
                paths(&others)
            );
        }
        Ok(())
    }

    /// Says why not, if a stored state wouldn't come back exactly.
    pub(super) fn check_restorable<M: Network>(&self, meta: &MetaModel<M>) -> Result<(), String> {
        let (meta, default) = (mode::plain(meta), meta.device().settings().float_dtype.into());
        for (owner, leaf) in self.owners(&meta).into_iter().zip(wide_leaves(&meta)) {
            let (Rule { name, restore, .. }, dtype) = (&self.rules[owner], leaf.dtype());
            if restore.is_none() && dtype != default {
                return Err(format!(
                    "holds {name}'s state in {dtype:?}, which burn would load as {default:?}. Make \
                     {dtype:?} the device's default with `Device::configure`"
                ));
            }
        }
        Ok(())
    }

    /// The settings that say what a stored state means.
    pub(super) fn settings<M: Network>(&self, meta: &MetaModel<M>) -> Vec<Setting> {
        let (mut settings, mut parts) = (Vec::new(), Vec::new());
        for (index, (rule, leaves)) in self.shares(meta).enumerate() {
            let Rule { name, .. } = rule;
            let (part, place) = match index {
                0 => (name.clone(), String::new()),
                _ => (format!("{name} for {:?}", paths(&leaves)), format!(" in group {index}")),
            };
            parts.push(part);
            settings.extend(rule.settings.iter().map(|(field, value)| {
                Setting::new(format!("{name}'s {field}{place}"), value, Bearing::Training)
            }));
        }
        settings.push(Setting::new(OPTIMIZER, parts.join(" with "), Bearing::Training));
        settings
    }

    /// burn's optimizer for the meta-model's own tensors.
    pub(super) fn for_tensors<M: Network>(&self, meta: &MetaModel<M>) -> ModuleOptimizer {
        self.shares(meta).fold(blank(), |optimizer, (rule, leaves)| {
            // By paths, since a resumed run has the ids of the first.
            let group = match rule.groups[..] {
                [] => ParamGroup::all(),
                _ => ParamGroup::from_paths(paths(&leaves)),
            };
            optimizer.with_group(group, rule.on(&meta.device()), rule.clipping.clone())
        })
    }

    /// burn's optimizer for packs of tensors, and the clipping that each tensor needs first. It
    /// must be [element-wise](Self::is_elementwise).
    pub(super) fn for_packs(&self, device: &Device) -> (ModuleOptimizer, Option<GradientClipping>) {
        let rule = &self.rules[0];
        (blank().with_group(ParamGroup::all(), rule.on(device), None), rule.clipping.clone())
    }

    /// The position of the rule of each of the meta-model's leaves.
    fn owners<M: Network>(&self, meta: &MetaModel<M>) -> Vec<usize> {
        let owner = |leaf: &LeafInfo| {
            let has =
                |group: &ParamGroup| group.matches(&leaf.id.unwrap_or_default(), Some(&leaf.path));
            self.rules.iter().rposition(|rule| rule.groups.iter().all(has)).unwrap_or(0)
        };
        // The model's leaves come first.
        let mut owners: Vec<_> = tree::describe(&meta.model).iter().map(owner).collect();
        owners.resize(tree::describe(meta).len(), 0);
        owners
    }

    /// Each rule, with the meta-model's leaves that follow it.
    fn shares<M: Network>(
        &self,
        meta: &MetaModel<M>,
    ) -> impl Iterator<Item = (&Rule, Vec<LeafInfo>)> {
        let mut shares = vec![Vec::new(); self.rules.len()];
        for (owner, leaf) in self.owners(meta).into_iter().zip(tree::describe(meta)) {
            shares[owner].push(leaf);
        }
        self.rules.iter().zip(shares)
    }
}

impl Rule {
    fn new(name: String, optimizer: Arc<dyn DynOptimizer>) -> Self {
        let (settings, groups) = (Vec::new(), Vec::new());
        Self {
            name,
            settings,
            groups,
            takes: Takes::Tensors,
            optimizer,
            clipping: None,
            restore: None,
        }
    }

    fn on(&self, device: &Device) -> Restorable {
        let device = device.clone().without_autodiff();
        Restorable { optimizer: Arc::clone(&self.optimizer), restore: self.restore, device }
    }
}

macro_rules! from_configs {
    ($($config:ty => $optimizer:ident takes $takes:ident,)*) => {$(
        impl From<$config> for OuterOptimizer {
            // A program then compiles only the optimizers that it uses.
            #[inline]
            fn from(config: $config) -> Self {
                let rule = Rule {
                    settings: fields(&config),
                    takes: Takes::$takes,
                    clipping: config.init().grad_clipping().cloned(),
                    restore: Some($optimizer::restore),
                    ..Rule::new(stringify!($optimizer).into(), Arc::new(config.build()))
                };
                Self { rules: vec![rule] }
            }
        }
    )*};
}

from_configs! {
    AdamConfig => Adam takes Elements,
    AdamWConfig => AdamW takes Elements,
    AdaGradConfig => AdaGrad takes Elements,
    AdanConfig => Adan takes Elements,
    LionConfig => Lion takes Elements,
    RmsPropConfig => RmsProp takes Elements,
    SgdConfig => Sgd takes Elements,
    AdafactorConfig => Adafactor takes Tensors,
    LambConfig => Lamb takes Tensors,
    MuonConfig => Muon takes Matrices,
}

/// The names and values of a config's fields, which burn keeps private, less the [`FREE`] ones.
fn fields(config: &impl Config) -> Vec<(String, String)> {
    fn add(prefix: &str, config: &Value, fields: &mut Vec<(String, String)>) {
        let all = config.as_object().into_iter().flatten();
        for (field, value) in all.filter(|(field, _)| !FREE.iter().any(|it| field.contains(it))) {
            let text = match value {
                Value::Null => "off".into(),
                Value::Object(_) => "on".into(),
                _ => value.as_f64().map_or(value.to_string(), |number| number.to_string()),
            };
            fields.push((format!("{prefix}{field}"), text));
            add(&format!("{prefix}{field}."), value, fields);
        }
    }
    // By way of text, in which an f32 has no more digits than it needs.
    let config = serde_json::to_string(config).and_then(|text| text.parse());
    let mut fields = Vec::new();
    add("", &config.expect("a config is plain data"), &mut fields);
    fields
}

fn paths(leaves: &[LeafInfo]) -> Vec<&str> {
    leaves.iter().map(|leaf| leaf.path.as_str()).collect()
}

/// Something to add groups to. A group of all parameters then hides its own optimizer.
fn blank() -> ModuleOptimizer {
    SgdConfig::new().init()
}

impl fmt::Debug for OuterOptimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.rules.iter().map(|rule| &rule.name).collect();
        f.debug_tuple("OuterOptimizer").field(&names).finish()
    }
}

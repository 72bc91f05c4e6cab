//! The settings that a meta-model's values were learned under, and mean nothing without.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The name of the setting that every learner has.
pub(crate) const ALGORITHM: &str = "algorithm";

/// What depends on a setting. Each use of a meta-model needs agreement up to one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bearing {
    /// How to read [`MetaModel::learned`](crate::MetaModel::learned).
    Learned,
    /// The predictions that the model was trained to make.
    Predictions,
    /// Only how training goes on.
    Training,
}

/// One setting. Checkpoints store its name and its value, so neither may change its wording.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    name: Cow<'static, str>,
    value: String,
    bearing: Bearing,
}

impl Setting {
    pub fn new(name: impl Into<Cow<'static, str>>, value: impl ToString, bearing: Bearing) -> Self {
        Self { name: name.into(), value: value.to_string(), bearing }
    }
}

/// Settings by name, as a checkpoint stores them.
pub(crate) type Stored = BTreeMap<String, String>;

/// A learner's settings for one model.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin(Arc<Vec<Setting>>);

impl Origin {
    pub fn with(mut self, settings: impl IntoIterator<Item = Setting>) -> Self {
        Arc::make_mut(&mut self.0).extend(settings);
        self
    }

    pub fn stored(&self) -> Stored {
        self.0.iter().map(|setting| (setting.name.to_string(), setting.value.clone())).collect()
    }

    /// Names each setting up to a bearing that had another value in `stored`. One that wasn't
    /// recorded can't be judged.
    pub fn differences(&self, stored: &Stored, up_to: Bearing) -> Option<String> {
        let difference = |Setting { name, value, bearing }: &Setting| {
            let then = stored.get(&**name).filter(|then| *then != value && *bearing <= up_to)?;
            Some(format!("{name} {then}, not {value}"))
        };
        let differences: Vec<_> = self.0.iter().filter_map(difference).collect();
        (!differences.is_empty()).then(|| differences.join("; "))
    }
}

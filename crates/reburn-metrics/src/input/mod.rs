//! What metrics take.
//!
//! These types are rarely named: `update` converts a tuple into the one that its metric needs.
//!
//! | Input | Made from |
//! |---|---|
//! | [`Values`] | `values`, `(values, weights)` |
//! | [`Paired`] | `(predictions, targets)`, `(predictions, targets, weights)` |
//! | [`Grouped`] | `(predictions, labels, groups)`, `(predictions, labels, groups, weights)` |
//! | [`Labelled`] | `(predictions, labels)`, `(predictions, labels, weights)` |
//! | [`Ranked`] | `(scores, relevance, queries)` |
//! | [`Ratings`] | `counts`, `scores` |
//! | [`Texts`] | `(predictions, references)` |
//!
//! A weight says how many times its row counts. Weights are one number for the whole batch, one for
//! each sample (the first axis), or one for each row.

pub(crate) mod column;
mod divisible;
mod grouped;
mod place;
mod ratings;

pub use self::column::{Column, Floats, Labels};
pub use self::ratings::Ratings;
pub use crate::graph::Operands;

pub use self::{divisible::Divisible, grouped::Grouped};

use crate::Result;
use crate::custom::Batch;
use crate::error::ensure;

/// What `update` takes: one of this module's types, one that some metrics have for themselves, such as
/// [`Detections`](crate::detection::Detections), or [one of your own](crate::custom#an-input-of-your-own).
///
/// It may hold tracked tensors. A metric keeps only the [`Batch`] that is made from it, whose
/// columns are off the tape.
pub trait Input: Clone + Send + Sync + 'static {
    /// The input as rows, which a statistic gets unless it has a `stage` of its own. Unless a type says
    /// otherwise, it has one row for each element, and one column for each argument but the weights.
    fn elementwise(&self) -> Result<Batch>;
}

/// Numbers to aggregate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Values {
    /// The numbers, in any shape.
    pub values: Column,
    /// How many times each counts.
    pub weights: Option<Column>,
}

impl<V: Floats> From<V> for Values {
    fn from(values: V) -> Self {
        Self { values: values.into(), weights: None }
    }
}

impl<V: Floats, W: Floats> From<(V, W)> for Values {
    fn from((values, weights): (V, W)) -> Self {
        Self { values: values.into(), weights: Some(weights.into()) }
    }
}

impl Input for Values {
    fn elementwise(&self) -> Result<Batch> {
        let shape = if self.values.shape().is_empty() { &[1] } else { self.values.shape() };
        Batch::new(shape, [("values", self.values.clone())], self.weights.clone())
    }
}

macro_rules! supervised {
    ($(#[$doc:meta])* $name:ident, $predictions:path, $targets:path) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $name {
            /// What the model says.
            pub predictions: Column,
            /// What is true.
            pub targets: Column,
            /// How many times each sample or row counts.
            pub weights: Option<Column>,
        }

        impl<P: $predictions, T: $targets> From<(P, T)> for $name {
            fn from((predictions, targets): (P, T)) -> Self {
                Self { predictions: predictions.into(), targets: targets.into(), weights: None }
            }
        }

        impl<P: $predictions, T: $targets, W: Floats> From<(P, T, W)> for $name {
            fn from((predictions, targets, weights): (P, T, W)) -> Self {
                Self { weights: Some(weights.into()), ..(predictions, targets).into() }
            }
        }

        impl $name {
            /// Both arguments whole, cut into rows along the `leading` axes.
            pub(crate) fn batch(&self, leading: &[usize]) -> Result<Batch> {
                same_shape(self.predictions.shape(), self.targets.shape())?;
                let columns =
                    [("predictions", self.predictions.clone()), ("targets", self.targets.clone())];
                Batch::new(leading, columns, self.weights.clone())
            }
        }

        impl Input for $name {
            fn elementwise(&self) -> Result<Batch> {
                self.batch(self.targets.shape())
            }
        }
    };
}

supervised! {
    /// Real-valued predictions and targets.
    Paired, Floats, Floats
}

supervised! {
    /// Predictions of any kind, and the true labels. Labels may be floats, if they are whole numbers.
    Labelled, Into<Column>, Into<Column>
}

pub(crate) fn same_shape(predictions: &[usize], targets: &[usize]) -> Result<()> {
    ensure!(
        predictions == targets,
        Shape,
        "predictions have shape {predictions:?} and targets {targets:?}; give them the same shape"
    );
    Ok(())
}

/// Scored documents, each with its relevance and the query that it answers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranked {
    /// The model's scores. Higher comes first.
    pub scores: Column,
    /// Zero for an irrelevant document, and a positive grade for a relevant one.
    pub relevance: Column,
    /// Each document's query. One query's documents may arrive in several batches.
    pub queries: Column,
}

impl<S: Floats, R: Into<Column>, Q: Labels> From<(S, R, Q)> for Ranked {
    fn from((scores, relevance, queries): (S, R, Q)) -> Self {
        Self { scores: scores.into(), relevance: relevance.into(), queries: queries.into() }
    }
}

impl Input for Ranked {
    fn elementwise(&self) -> Result<Batch> {
        let Self { scores, relevance, queries } = self.clone();
        let (s, r, q) = (self.scores.shape(), self.relevance.shape(), self.queries.shape());
        ensure!(
            s == r && s == q,
            Shape,
            "scores have shape {s:?}, relevance {r:?} and queries {q:?}; give them the same shape"
        );
        Batch::new(
            s,
            [("scores", scores), ("relevance grades", relevance), ("queries", queries)],
            None,
        )
    }
}

/// Predicted sentences and their references.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Texts {
    /// What the model wrote.
    pub predictions: Vec<String>,
    /// For each prediction, the sentences that would be right.
    pub references: Vec<Vec<String>>,
}

impl Texts {
    /// Predictions that have several references each, as BLEU allows.
    pub fn from_references(
        predictions: impl IntoIterator<Item: AsRef<str>>,
        references: impl IntoIterator<Item: IntoIterator<Item: AsRef<str>>>,
    ) -> Self {
        fn owned(texts: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
            texts.into_iter().map(|text| text.as_ref().to_owned()).collect()
        }
        let references = references.into_iter().map(owned).collect();
        Self { predictions: owned(predictions), references }
    }

    /// One row for each prediction, holding the numbers that `count` makes of it.
    pub fn batch(&self, count: impl Fn(&str, &[String]) -> Vec<f64>) -> Result<Batch> {
        self.check()?;
        let rows = self.predictions.iter().zip(&self.references);
        let counts: Vec<f64> =
            rows.flat_map(|(text, references)| count(text, references)).collect();
        Batch::new(&[self.predictions.len()], [("counts", counts.into())], None)
    }

    /// Fails unless each prediction has references.
    pub(crate) fn check(&self) -> Result<()> {
        let (predictions, references) = (self.predictions.len(), self.references.len());
        ensure!(
            predictions == references,
            Shape,
            "there are {predictions} predictions and references for {references}; give each its own"
        );
        let bare = self.references.iter().position(Vec::is_empty);
        ensure!(
            bare.is_none(),
            Shape,
            "prediction {} has no reference; give it one",
            bare.unwrap_or(0)
        );
        Ok(())
    }
}

impl<P, R> From<(P, R)> for Texts
where
    P: IntoIterator<Item: AsRef<str>>,
    R: IntoIterator<Item: AsRef<str>>,
{
    fn from((predictions, references): (P, R)) -> Self {
        Self::from_references(predictions, references.into_iter().map(|reference| [reference]))
    }
}

impl Input for Texts {
    /// Text has no numbers of its own, so a row holds 1 if the prediction equals a reference, or 0.
    fn elementwise(&self) -> Result<Batch> {
        self.batch(|text, references| vec![references.iter().any(|other| other == text).into()])
    }
}

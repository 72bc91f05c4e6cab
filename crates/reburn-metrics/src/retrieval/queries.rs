//! From documents to a value for each query, and from those to one value.

use serde::Serialize;

use super::documents::{Document, Documents, by_query, sorted};
use crate::custom::Measure;
use crate::error::ensure;
use crate::math::{mean, quantile};
use crate::state::List;
use crate::{Convention, Result};

/// How the queries' values become one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum OverQueries {
    /// Their mean.
    #[default]
    Mean,
    /// The middle one, or the mean of the middle two, of which TorchMetrics takes the lower.
    Median,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

impl OverQueries {
    fn is_mean(&self) -> bool {
        *self == Self::Mean
    }
}

/// Each query's id and value, by ascending id. A retrieval metric's `per_query` makes it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PerQuery<M> {
    #[serde(rename = "per_query")]
    pub(super) per_query: M,
}

impl<M: Retrieval> Measure for PerQuery<M> {
    const NAME: &str = M::NAME;
    type Statistic = Documents;
    type Value = Vec<(i64, Option<f64>)>;

    fn check(&self) -> Result<()> {
        self.per_query.check()
    }

    fn statistic(&self) -> Documents {
        self.per_query.statistic()
    }

    fn value(&self, documents: &List) -> Self::Value {
        self.per_query.values(documents)
    }
}

/// The settings that all retrieval metrics have.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Settings {
    #[serde(rename = "top_k")]
    pub(super) top_k: Option<usize>,
    #[serde(flatten)]
    pub(super) documents: Documents,
    #[serde(rename = "aggregation", skip_serializing_if = "OverQueries::is_mean")]
    pub(super) aggregation: OverQueries,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    pub(super) convention: Convention,
    #[serde(rename = "fill")]
    pub(super) fill: Option<f64>,
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.top_k != Some(0), Config, "k is 0; give at least 1");
        Ok(())
    }

    /// One value from those of the queries that have one, which are filled already.
    pub(super) fn aggregate(&self, values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
        let value = match self.aggregation {
            OverQueries::Mean => mean(values, None),
            OverQueries::Min => values.flatten().min_by(f64::total_cmp),
            OverQueries::Max => values.flatten().max_by(f64::total_cmp),
            OverQueries::Median => {
                let mut values: Vec<f64> = values.flatten().collect();
                values.sort_unstable_by(f64::total_cmp);
                if self.convention.is_torchmetrics() && values.len().is_multiple_of(2) {
                    values.pop();
                }
                quantile(&values, 0.5)
            }
        };
        value.or(self.convention.fill(self.fill, 0.0))
    }
}

/// A metric that has a value for each query.
pub trait Retrieval: Measure<Statistic = Documents> {
    /// What TorchMetrics puts for a query without a value.
    const THEIR_FILL: f64 = 0.0;

    fn settings(&self) -> &Settings;

    fn of(&self, query: &Query) -> Option<f64>;

    fn values(&self, documents: &List) -> Vec<(i64, Option<f64>)> {
        let Settings { top_k, convention, fill, .. } = *self.settings();
        let value = |documents: &[Document]| {
            let query = Query { documents, k: top_k.unwrap_or(documents.len()), convention };
            (documents[0].query as i64, self.of(&query).or(convention.fill(fill, Self::THEIR_FILL)))
        };
        by_query(&sorted(documents)).map(value).collect()
    }

    fn overall(&self, documents: &List) -> Option<f64> {
        self.settings().aggregate(self.values(documents).into_iter().map(|(_, value)| value))
    }
}

/// One query's documents, best-scored first.
pub struct Query<'a> {
    pub(super) documents: &'a [Document],
    pub(super) k: usize,
    pub(super) convention: Convention,
}

impl Query<'_> {
    /// The documents within `k`.
    pub(super) fn top(&self) -> &[Document] {
        &self.documents[..self.k.min(self.documents.len())]
    }

    /// The ranks from 1 of the relevant documents within `k`. TorchMetrics finds none by a score up
    /// to 0.
    pub(super) fn hits(&self) -> impl Iterator<Item = f64> {
        let found = |document: &Document| {
            document.is_relevant() && (document.score > 0.0 || !self.convention.is_torchmetrics())
        };
        self.top()
            .iter()
            .enumerate()
            .filter_map(move |(at, document)| found(document).then_some(at as f64 + 1.0))
    }

    /// How many documents are relevant, unless none is.
    pub(super) fn relevant(&self) -> Option<usize> {
        Some(relevant_among(self.documents)).filter(|&count| count > 0)
    }
}

pub(super) fn relevant_among(documents: &[Document]) -> usize {
    documents.iter().filter(|document| document.is_relevant()).count()
}

/// The builder methods for a metric's `settings`, but for `k`.
macro_rules! with_settings {
    ($($field:ident).+) => {
        /// Leaves out the documents whose relevance is this, such as padding.
        #[must_use]
        pub fn with_ignore_index(mut self, relevance: i64) -> Self {
            self.$($field).+.documents.ignore_index = Some(relevance);
            self
        }

        /// Sets how the queries' values become one.
        #[must_use]
        pub fn with_aggregation(mut self, aggregation: $crate::retrieval::OverQueries) -> Self {
            self.$($field).+.aggregation = aggregation;
            self
        }

        /// Puts `value` for each query that has none, and for a result without queries.
        #[must_use]
        pub fn with_fill(mut self, value: f64) -> Self {
            self.$($field).+.fill = Some(value);
            self
        }

        $crate::options::with_nan!($($field).+.documents.nan);
        $crate::options::with_convention!($($field).+.convention);
    };
}

macro_rules! with_top_k {
    ($($field:ident).+) => {
        /// Looks only at each query's `k` best-scored documents.
        #[must_use]
        pub fn with_top_k(mut self, k: usize) -> Self {
            self.$($field).+.top_k = Some(k);
            self
        }
    };
}

macro_rules! per_query {
    () => {
        /// Reports each query's id and value, in place of their mean.
        #[must_use]
        pub fn per_query(self) -> $crate::retrieval::PerQuery<Self> {
            $crate::retrieval::PerQuery { per_query: self }
        }
    };
}

pub(super) use {per_query, with_settings, with_top_k};

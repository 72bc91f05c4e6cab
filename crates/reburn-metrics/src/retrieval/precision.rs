//! The share of the best-scored documents that are relevant.

use serde::Serialize;

use super::documents::Documents;
use super::queries::{
    Query, Retrieval, Settings, per_query, relevant_among, with_settings, with_top_k,
};
use crate::Result;
use crate::custom::Measure;
use crate::state::List;

/// The share of the `k` places that hold a relevant document, even if there are fewer documents.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
/// assert_eq!(RetrievalPrecision::new().with_top_k(2).evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalPrecision {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "adaptive", skip_serializing_if = "std::ops::Not::not")]
    adaptive: bool,
}

impl RetrievalPrecision {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lowers `k` to the number of documents, for a query that has fewer.
    #[must_use]
    pub fn adaptive(self) -> Self {
        Self { adaptive: true, ..self }
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalPrecision {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        let places = if self.adaptive { query.top().len() } else { query.k };
        query.relevant().map(|_| query.hits().count() as f64 / places as f64)
    }
}

impl Measure for RetrievalPrecision {
    const NAME: &str = "RetrievalPrecision";
    type Statistic = Documents;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Documents {
        self.settings.documents
    }

    fn value(&self, documents: &List) -> Option<f64> {
        self.overall(documents)
    }
}

/// The precision within as many places as the query has relevant documents.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
/// assert_eq!(RetrievalRPrecision::new().evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalRPrecision {
    #[serde(flatten)]
    settings: Settings,
}

impl RetrievalRPrecision {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalRPrecision {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        query.relevant().map(|r| relevant_among(&query.documents[..r]) as f64 / r as f64)
    }
}

impl Measure for RetrievalRPrecision {
    const NAME: &str = "RetrievalRPrecision";
    type Statistic = Documents;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Documents {
        self.settings.documents
    }

    fn value(&self, documents: &List) -> Option<f64> {
        self.overall(documents)
    }
}

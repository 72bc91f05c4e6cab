//! How much of what is relevant is found.

use serde::Serialize;

use super::documents::Documents;
use super::queries::{
    Query, Retrieval, Settings, per_query, relevant_among, with_settings, with_top_k,
};
use crate::Result;
use crate::custom::Measure;
use crate::state::List;

/// The share of the relevant documents that are within `k`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
/// assert_eq!(RetrievalRecall::new().with_top_k(1).evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalRecall {
    #[serde(flatten)]
    settings: Settings,
}

impl RetrievalRecall {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalRecall {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        query.relevant().map(|relevant| query.hits().count() as f64 / relevant as f64)
    }
}

impl Measure for RetrievalRecall {
    const NAME: &str = "RetrievalRecall";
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

/// The share of queries with a relevant document within `k`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([0.9, 0.1, 0.8, 0.3], [1, 0, 0, 1], [7, 7, 8, 8]);
/// let hit_rate = RetrievalHitRate::new().with_top_k(1);
/// assert_eq!(hit_rate.evaluate(batch), Ok(Some(0.5)));
/// assert_eq!(hit_rate.per_query().evaluate(batch), Ok(vec![(7, Some(1.0)), (8, Some(0.0))]));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalHitRate {
    #[serde(flatten)]
    settings: Settings,
}

impl RetrievalHitRate {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalHitRate {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        query.relevant().map(|_| (relevant_among(query.top()) > 0).into())
    }
}

impl Measure for RetrievalHitRate {
    const NAME: &str = "RetrievalHitRate";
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

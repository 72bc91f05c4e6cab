//! Metrics of the ranks at which relevant documents appear.

use serde::Serialize;

use super::documents::Documents;
use super::queries::{Query, Retrieval, Settings, per_query, with_settings, with_top_k};
use crate::Result;
use crate::custom::Measure;
use crate::math::mean;
use crate::state::List;

/// The mean reciprocal rank of the first relevant document, which is 0 if it is beyond `k`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([0.9, 0.1, 0.8, 0.3], [1, 0, 0, 1], [7, 7, 8, 8]);
/// assert_eq!(RetrievalMrr::new().evaluate(batch), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalMrr {
    #[serde(flatten)]
    settings: Settings,
}

impl RetrievalMrr {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalMrr {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        query.relevant().map(|_| query.hits().next().map_or(0.0, f64::recip))
    }
}

impl Measure for RetrievalMrr {
    const NAME: &str = "RetrievalMrr";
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

/// The mean average precision: the precision at each relevant document within `k`, averaged
/// over those documents, and 0 if there is none.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([4.0, 3.0, 2.0, 1.0], [1, 0, 0, 1], [0; 4]);
/// assert_eq!(RetrievalMap::new().evaluate(batch), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalMap {
    #[serde(flatten)]
    settings: Settings,
}

impl RetrievalMap {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalMap {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        let precisions = query.hits().zip(1..).map(|(rank, found)| Some(f64::from(found) / rank));
        query.relevant().map(|_| mean(precisions, None).unwrap_or(0.0))
    }
}

impl Measure for RetrievalMap {
    const NAME: &str = "RetrievalMap";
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

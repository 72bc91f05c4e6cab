//! How much of what is irrelevant is returned.

use serde::Serialize;

use super::documents::Documents;
use super::queries::{
    Query, Retrieval, Settings, per_query, relevant_among, with_settings, with_top_k,
};
use crate::Result;
use crate::custom::Measure;
use crate::math::ratio;
use crate::state::List;

/// The share of the irrelevant documents that are within `k`. Lower is better.
///
/// Here it is a query without an irrelevant document that is undefined.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 2.0, 1.0], [0, 1, 0], [0; 3]);
/// assert_eq!(RetrievalFallOut::new().with_top_k(2).evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalFallOut {
    #[serde(flatten)]
    settings: Settings,
}

impl RetrievalFallOut {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalFallOut {
    const THEIR_FILL: f64 = 1.0;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        let [within, all] =
            [query.top(), query.documents].map(|some| (some.len() - relevant_among(some)) as f64);
        ratio(within, all)
    }
}

impl Measure for RetrievalFallOut {
    const NAME: &str = "RetrievalFallOut";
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

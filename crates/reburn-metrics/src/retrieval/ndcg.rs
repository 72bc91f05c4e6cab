//! Discounted cumulative gain.

use serde::Serialize;

use super::documents::Documents;
use super::queries::{Query, Retrieval, Settings, per_query, with_settings, with_top_k};
use crate::Result;
use crate::custom::Measure;
use crate::math::ratio;
use crate::state::List;

/// The normalised discounted cumulative gain. A document's gain is its relevance.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([0.9, 0.1], [1, 4], [0, 0]);
/// assert_eq!(RetrievalNdcg::new().with_top_k(1).evaluate(batch), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalNdcg {
    #[serde(flatten)]
    settings: Settings,
}

impl RetrievalNdcg {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalNdcg {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        let mut ideal: Vec<_> = query.documents.iter().map(|document| document.grade).collect();
        ideal.sort_unstable_by(|a, b| b.total_cmp(a));
        ratio(discounted(gains(query), query.k), discounted(ideal.into_iter(), query.k))
    }
}

impl Measure for RetrievalNdcg {
    const NAME: &str = "RetrievalNdcg";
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

/// Each document's gain. TorchMetrics, like scikit-learn, shares it among those that tie.
fn gains(query: &Query) -> impl Iterator<Item = f64> {
    let shared = query.convention.is_torchmetrics();
    query.documents.chunk_by(move |a, b| shared && a.score == b.score).flat_map(|tie| {
        let total: f64 = tie.iter().map(|document| document.grade).sum();
        std::iter::repeat_n(total / tie.len() as f64, tie.len())
    })
}

fn discounted(gains: impl Iterator<Item = f64>, k: usize) -> f64 {
    gains.take(k).enumerate().map(|(at, gain)| gain / (at as f64 + 2.0).log2()).sum()
}

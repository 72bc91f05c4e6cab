//! The area under each query's ROC curve.

use serde::Serialize;

use super::documents::{Document, Documents};
use super::queries::{
    Query, Retrieval, Settings, per_query, relevant_among, with_settings, with_top_k,
};
use crate::Result;
use crate::custom::Measure;
use crate::error::ensure;
use crate::math::ratio;
use crate::state::List;

/// The chance that a relevant document within `k` outscores an irrelevant one there, with a tie as
/// half. A query that lacks either kind there is undefined.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
/// assert_eq!(RetrievalAuroc::new().evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalAuroc {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "max_fpr")]
    max_fpr: Option<f64>,
}

impl RetrievalAuroc {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the area up to this false positive rate, scaled as McClish does: chance gives 0.5, and
    /// a perfect ranking 1.
    #[must_use]
    pub fn with_max_fpr(self, rate: f64) -> Self {
        Self { max_fpr: Some(rate), ..self }
    }

    with_top_k!(settings);
    with_settings!(settings);
    per_query!();
}

impl Retrieval for RetrievalAuroc {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, query: &Query) -> Option<f64> {
        query.relevant()?;
        area(query.top(), self.max_fpr.unwrap_or(1.0)).or(query.convention.fill(None, 0.0))
    }
}

impl Measure for RetrievalAuroc {
    const NAME: &str = "RetrievalAuroc";
    type Statistic = Documents;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let rate = self.max_fpr.unwrap_or(1.0);
        ensure!(
            rate > 0.0 && rate <= 1.0,
            Config,
            "the greatest false positive rate is {rate}; give one above 0, up to 1"
        );
        self.settings.check()
    }

    fn statistic(&self) -> Documents {
        self.settings.documents
    }

    fn value(&self, documents: &List) -> Option<f64> {
        self.overall(documents)
    }
}

fn area(documents: &[Document], limit: f64) -> Option<f64> {
    let kinds = |some: &[Document]| {
        [relevant_among(some), some.len() - relevant_among(some)].map(|count| count as f64)
    };
    let [relevant, irrelevant] = kinds(documents);
    // The curve is walked in documents, and each tie is one straight stretch of it.
    let (mut area, mut height, mut room) = (0.0, 0.0, limit * irrelevant);
    for [rise, run] in documents.chunk_by(|a, b| a.score == b.score).map(kinds) {
        let width = run.min(room);
        if width > 0.0 {
            area += width * (height + rise * (width / run) / 2.0);
        }
        (height, room) = (height + rise, room - width);
    }
    let (area, chance) = (ratio(area, relevant * irrelevant)?, limit * limit / 2.0);
    Some((1.0 + (area - chance) / (limit - chance)) / 2.0)
}

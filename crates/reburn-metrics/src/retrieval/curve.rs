//! Precision and recall at each number of documents returned.

use serde::Serialize;

use super::documents::{Document, Documents, by_query, sorted};
use super::queries::{Settings, relevant_among, with_settings, with_top_k};
use crate::custom::Measure;
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::state::List;
use crate::{Report, Reportable, Result, Scalar};

/// The precision and the recall within each `k` from 1, up to the top `k` or else to the most documents
/// that a query has. It is empty if no query has a value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
/// let curve = RetrievalPrecisionRecallCurve::new().evaluate(batch)?;
/// assert_eq!((curve[1].k, curve[1].precision, curve[1].recall), (2, 0.5, 0.5));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RetrievalPrecisionRecallCurve {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "adaptive")]
    adaptive: bool,
}

impl RetrievalPrecisionRecallCurve {
    /// The metric over all of each query's documents.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lowers each `k` to the number of documents, for a query that has fewer.
    #[must_use]
    pub fn adaptive(mut self) -> Self {
        self.adaptive = true;
        self
    }

    with_top_k!(settings);
    with_settings!(settings);
}

impl Measure for RetrievalPrecisionRecallCurve {
    const NAME: &str = "RetrievalPrecisionRecallCurve";
    type Statistic = Documents;
    type Value = Vec<CutOff>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Documents {
        self.settings.documents
    }

    fn value(&self, documents: &List) -> Vec<CutOff> {
        let documents = sorted(documents);
        // Each query with how many of its documents are relevant, and how many of those are within k.
        let mut queries: Vec<(&[Document], usize, usize)> =
            by_query(&documents).map(|query| (query, relevant_among(query), 0)).collect();
        let Some(longest) = queries.iter().map(|query| query.0.len()).max() else {
            return Vec::new();
        };
        let fill = self.settings.convention.fill(self.settings.fill, 0.0);
        let cut_off = |k: usize| {
            for (query, _, found) in &mut queries {
                *found += usize::from(query.get(k - 1).is_some_and(Document::is_relevant));
            }
            let share = |whole: &dyn Fn(usize, usize) -> usize| {
                self.settings.aggregate(queries.iter().map(|&(query, relevant, found)| {
                    (relevant > 0)
                        .then(|| found as f64 / whole(query.len(), relevant) as f64)
                        .or(fill)
                }))
            };
            let precision =
                share(&|documents, _| if self.adaptive { k.min(documents) } else { k })?;
            Some(CutOff { k, precision, recall: share(&|_, relevant| relevant)? })
        };
        (1..=self.settings.top_k.unwrap_or(longest)).map_while(cut_off).collect()
    }

    fn value_footprint(&self) -> Footprint {
        Footprint::each::<(), CutOff>(self.settings.top_k.unwrap_or(0), "cut-offs")
    }
}

/// A point of a [`RetrievalPrecisionRecallCurve`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CutOff {
    /// How many documents each query returns.
    pub k: usize,
    /// The share of those that are relevant.
    pub precision: f64,
    /// The share of the relevant documents that are among those.
    pub recall: f64,
}

/// The recall at the greatest `k` whose precision is high enough. It is undefined if no `k` is.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
/// let best = RetrievalRecallAtFixedPrecision::new(0.9).evaluate(batch)?.unwrap();
/// assert_eq!((best.recall, best.k), (0.5, 1));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RetrievalRecallAtFixedPrecision {
    #[serde(flatten)]
    curve: RetrievalPrecisionRecallCurve,
    #[serde(rename = "min_precision")]
    min_precision: f64,
}

impl RetrievalRecallAtFixedPrecision {
    /// The metric for a least precision from 0 to 1.
    pub fn new(min_precision: f64) -> Self {
        Self { curve: RetrievalPrecisionRecallCurve::new(), min_precision }
    }

    /// Lowers each `k` to the number of documents, for a query that has fewer.
    #[must_use]
    pub fn adaptive(mut self) -> Self {
        self.curve.adaptive = true;
        self
    }

    with_top_k!(curve.settings);
    with_settings!(curve.settings);
}

impl Measure for RetrievalRecallAtFixedPrecision {
    const NAME: &str = "RetrievalRecallAtFixedPrecision";
    type Statistic = Documents;
    type Value = Option<RecallAtK>;

    fn check(&self) -> Result<()> {
        let least = self.min_precision;
        ensure!(
            (0.0..=1.0).contains(&least),
            Config,
            "the least precision is {least}; give one from 0 to 1"
        );
        self.curve.check()
    }

    fn statistic(&self) -> Documents {
        self.curve.statistic()
    }

    fn value(&self, documents: &List) -> Option<RecallAtK> {
        let curve = self.curve.value(documents);
        // A mean of precisions that is exactly the least one may round to just below it.
        let best = curve
            .iter()
            .rfind(|point| point.precision >= self.min_precision * (1.0 - 4.0 * f64::EPSILON));
        let best = best.map(|&CutOff { k, recall, .. }| RecallAtK { recall, k });
        if self.curve.settings.convention.is_torchmetrics()
            && best.is_none_or(|best| best.recall == 0.0)
        {
            return curve.last().map(|last| RecallAtK { recall: 0.0, k: last.k });
        }
        best
    }

    fn value_footprint(&self) -> Footprint {
        self.curve.value_footprint()
    }
}

/// The value of [`RetrievalRecallAtFixedPrecision`]. Its scalar is the recall.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RecallAtK {
    /// The recall within `k`.
    pub recall: f64,
    /// How many documents each query returns.
    pub k: usize,
}

impl Scalar for Option<RecallAtK> {
    fn scalar(&self) -> Option<f64> {
        self.map(|best| best.recall)
    }
}

impl Reportable for Option<RecallAtK> {
    fn report(&self, name: &str, report: &mut Report) {
        self.scalar().report(name, report);
        self.map(|best| best.k as f64).report(&format!("{name}/k"), report);
    }
}

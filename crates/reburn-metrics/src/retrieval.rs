//! Metrics for ranking documents by their relevance to a query.
//!
//! All take [`Ranked`] input: `(scores, relevance, queries)` of one shape. They keep every document,
//! since a query's documents may arrive in any batch, and average over queries.
//!
//! A query without a relevant document is undefined: it is left out, unless there is a fill value.
//! Among documents of equal score the less relevant rank first, so a tie never earns anything and
//! the order of arrival doesn't matter.

use serde::Serialize;

use crate::custom::{Measure, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::Ranked;
use crate::math::{mean, ratio};
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::List;
use crate::{Convention, NanPolicy, Result};

macro_rules! retrieval {
    ($($(#[$doc:meta])* $name:ident as $stored:literal: |$query:ident| $value:expr;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Serialize)]
        pub struct $name {
            #[serde(rename = "top_k")]
            top_k: Option<usize>,
            #[serde(rename = "nan")]
            nan: NanPolicy,
            #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
            convention: Convention,
            #[serde(rename = "fill")]
            fill: Option<f64>,
        }

        impl $name {
            /// The metric over all of each query's documents.
            pub fn new() -> Self {
                Self::default()
            }

            /// Looks only at each query's `k` best-scored documents.
            #[must_use]
            pub fn with_top_k(self, k: usize) -> Self {
                Self { top_k: Some(k), ..self }
            }

            /// Reports each query's id and value, in place of their mean.
            #[must_use]
            pub fn per_query(self) -> PerQuery<Self> {
                PerQuery { per_query: self }
            }

            with_nan!(nan);
            with_convention!(convention);
            with_fill!();
        }

        impl sealed::Retrieval for $name {
            fn values(&self, documents: &List) -> Vec<(i64, Option<f64>)> {
                let fill = self.convention.fill(self.fill, 0.0);
                each_query(documents, self.top_k, self.convention, fill, |$query| $value)
            }
        }

        impl Measure for $name {
            const NAME: &str = $stored;
            type Statistic = sealed::Documents;
            type Value = Option<f64>;

            fn check(&self) -> Result<()> {
                ensure!(self.top_k != Some(0), Config, "k is 0; give at least 1");
                Ok(())
            }

            fn statistic(&self) -> sealed::Documents {
                sealed::Documents(self.nan)
            }

            fn value(&self, documents: &List) -> Option<f64> {
                let queries = sealed::Retrieval::values(self, documents);
                mean(queries.into_iter().map(|(_, value)| value), self.convention.fill(self.fill, 0.0))
            }
        }
    )+};
}

retrieval! {
    /// The mean reciprocal rank of the first relevant document, which is 0 if it is beyond `k`.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([0.9, 0.1, 0.8, 0.3], [1, 0, 0, 1], [7, 7, 8, 8]);
    /// assert_eq!(RetrievalMrr::new().evaluate(batch), Ok(Some(0.75)));
    /// ```
    RetrievalMrr as "RetrievalMrr": |query| query.hits().next().map_or(0.0, f64::recip);

    /// The mean average precision: the precision at each relevant document within `k`, averaged
    /// over those documents, and 0 if there is none.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([4.0, 3.0, 2.0, 1.0], [1, 0, 0, 1], [0; 4]);
    /// assert_eq!(RetrievalMap::new().evaluate(batch), Ok(Some(0.75)));
    /// ```
    RetrievalMap as "RetrievalMap": |query| {
        let precisions = query.hits().zip(1..).map(|(rank, found)| Some(f64::from(found) / rank));
        mean(precisions, None).unwrap_or(0.0)
    };

    /// The normalised discounted cumulative gain. A document's gain is its relevance.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([0.9, 0.1], [1, 4], [0, 0]);
    /// assert_eq!(RetrievalNdcg::new().with_top_k(1).evaluate(batch), Ok(Some(0.25)));
    /// ```
    RetrievalNdcg as "RetrievalNdcg": |query| {
        let mut ideal: Vec<_> = query.documents.iter().map(|&[_, _, grade]| grade).collect();
        ideal.sort_unstable_by(|a, b| b.total_cmp(a));
        ratio(query.discounted(query.gains()), query.discounted(ideal.into_iter())).unwrap_or(0.0)
    };

    /// The share of the `k` places that hold a relevant document, even if there are fewer documents.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
    /// assert_eq!(RetrievalPrecision::new().with_top_k(2).evaluate(batch), Ok(Some(0.5)));
    /// ```
    RetrievalPrecision as "RetrievalPrecision": |query| query.hits().count() as f64 / query.k as f64;

    /// The share of the relevant documents that are within `k`.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([3.0, 2.0, 1.0], [1, 0, 1], [0; 3]);
    /// assert_eq!(RetrievalRecall::new().with_top_k(1).evaluate(batch), Ok(Some(0.5)));
    /// ```
    RetrievalRecall as "RetrievalRecall": |query| query.hits().count() as f64 / query.relevant() as f64;

    /// The share of queries with a relevant document within `k`.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([0.9, 0.1, 0.8, 0.3], [1, 0, 0, 1], [7, 7, 8, 8]);
    /// let hit_rate = RetrievalHitRate::new().with_top_k(1);
    /// assert_eq!(hit_rate.evaluate(batch), Ok(Some(0.5)));
    /// assert_eq!(hit_rate.per_query().evaluate(batch), Ok(vec![(7, Some(1.0)), (8, Some(0.0))]));
    /// ```
    RetrievalHitRate as "RetrievalHitRate": |query| query.top().any(|(_, [_, _, grade])| grade > 0.0).into();
}

/// Each query's id and value, by ascending id. A retrieval metric's `per_query` makes it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PerQuery<M> {
    #[serde(rename = "per_query")]
    per_query: M,
}

impl<M: sealed::Retrieval> Measure for PerQuery<M> {
    const NAME: &str = M::NAME;
    type Statistic = sealed::Documents;
    type Value = Vec<(i64, Option<f64>)>;

    fn check(&self) -> Result<()> {
        self.per_query.check()
    }

    fn statistic(&self) -> sealed::Documents {
        self.per_query.statistic()
    }

    fn value(&self, documents: &List) -> Self::Value {
        self.per_query.values(documents)
    }
}

/// One query's documents, best-scored first, each as its query, score and grade.
struct Query<'a> {
    documents: &'a [[f64; 3]],
    k: usize,
    convention: Convention,
}

impl Query<'_> {
    /// The documents within `k`, each with its rank from 1.
    fn top(&self) -> impl Iterator<Item = (f64, [f64; 3])> {
        let ranks = (1_u64..).map(|rank| rank as f64);
        ranks.zip(self.documents.iter().copied().take(self.k))
    }

    /// The ranks of the relevant documents within `k`. TorchMetrics finds none by a score up to 0.
    fn hits(&self) -> impl Iterator<Item = f64> {
        let found = |score: f64| score > 0.0 || !self.convention.is_torchmetrics();
        let hit = move |(rank, [_, score, grade]): (f64, [f64; 3])| {
            (grade > 0.0 && found(score)).then_some(rank)
        };
        self.top().filter_map(hit)
    }

    fn relevant(&self) -> usize {
        self.documents.iter().filter(|&&[_, _, grade]| grade > 0.0).count()
    }

    /// Each document's gain. TorchMetrics, like scikit-learn, shares it among those that tie.
    fn gains(&self) -> impl Iterator<Item = f64> {
        let shared = self.convention.is_torchmetrics();
        self.documents.chunk_by(move |a, b| shared && a[1] == b[1]).flat_map(|tie| {
            let total: f64 = tie.iter().map(|&[_, _, grade]| grade).sum();
            std::iter::repeat_n(total / tie.len() as f64, tie.len())
        })
    }

    fn discounted(&self, gains: impl Iterator<Item = f64>) -> f64 {
        self.top().zip(gains).map(|((rank, _), gain)| gain / (rank + 1.0).log2()).sum()
    }
}

fn each_query(
    documents: &List,
    top_k: Option<usize>,
    convention: Convention,
    fill: Option<f64>,
    value: fn(&Query) -> f64,
) -> Vec<(i64, Option<f64>)> {
    let mut documents: Vec<[f64; 3]> = documents.as_chunks().0.to_vec();
    documents.sort_unstable_by(|[query, score, grade], other| {
        query.total_cmp(&other[0]).then(other[1].total_cmp(score)).then(grade.total_cmp(&other[2]))
    });
    let evaluate = |documents: &[[f64; 3]]| {
        let query = Query { documents, k: top_k.unwrap_or(documents.len()), convention };
        let value = (query.relevant() > 0).then(|| value(&query));
        (documents[0][0] as i64, value.or(fill))
    };
    documents.chunk_by(|a, b| a[0] == b[0]).map(evaluate).collect()
}

mod sealed {
    use super::{List, Measure, NanPolicy};

    pub trait Retrieval: Measure<Statistic = Documents> {
        fn values(&self, documents: &List) -> Vec<(i64, Option<f64>)>;
    }

    /// Every document's query, score and relevance.
    #[derive(Clone, PartialEq)]
    pub struct Documents(pub(super) NanPolicy);
}

impl Statistic for sealed::Documents {
    type Input = Ranked;
    type State = List;

    const INDEPENDENT_ROWS: bool = false;

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)?;
        let remedy = "a grade must be finite and not negative";
        screen.require(1, |grade| (0.0..f64::INFINITY).contains(&grade), remedy)?;
        screen.require_ids(2)
    }

    fn fold(&self, documents: &mut List, rows: &Rows) {
        // Adding zero turns -0 into 0, which sorts beside its equals.
        rows.iter()
            .for_each(|row| documents.extend(&[2, 0, 1].map(|column| row.value(column) + 0.0)));
    }
}

//! Metrics for ranking documents by their relevance to a query.
//!
//! All take [`Ranked`](crate::input::Ranked) input: `(scores, relevance, queries)` of one shape. They
//! keep every document, since a query's documents may arrive in any batch, and average
//! over queries.
//!
//! A query without a relevant document is undefined: it is left out, unless there is a fill value.
//! Among documents of equal score the less relevant rank first, so a tie never earns anything and
//! the order of arrival doesn't matter.

mod auroc;
mod curve;
mod documents;
mod fall_out;
mod ndcg;
mod precision;
mod queries;
mod ranks;
mod recall;

pub use auroc::RetrievalAuroc;
pub use curve::{
    CutOff, RecallAtK, RetrievalPrecisionRecallCurve, RetrievalRecallAtFixedPrecision,
};
pub use fall_out::RetrievalFallOut;
pub use ndcg::RetrievalNdcg;
pub use precision::{RetrievalPrecision, RetrievalRPrecision};
pub use queries::{OverQueries, PerQuery};
pub use ranks::{RetrievalMap, RetrievalMrr};
pub use recall::{RetrievalHitRate, RetrievalRecall};

//! The metrics of `retrieval.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    macro_rules! each {
            ($($name:literal: $metric:ident,)+) => {$(
                let metric = $metric::new().with_convention(table.convention);
                table.add($name, metric);
                table.add(concat!($name, " at 3"), metric.with_top_k(3));
                table.add(concat!($name, " at 9, filled"), metric.with_top_k(9).with_fill(0.0));
            )+};
        }
    each! {
        "mrr": RetrievalMrr,
        "map": RetrievalMap,
        "ndcg": RetrievalNdcg,
        "precision": RetrievalPrecision,
        "recall": RetrievalRecall,
        "hit rate": RetrievalHitRate,
    }
}

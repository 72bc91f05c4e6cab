//! The metrics of `retrieval.json`.

use reburn_metrics::prelude::*;

use crate::Table;
use crate::subject::{Flatten, Numbers};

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

    let convention = table.convention;
    macro_rules! padded {
        ($($name:expr => $metric:expr,)+) => {$(
            let metric = $metric.with_ignore_index(-100).with_convention(convention);
            table.add(&format!("padded {}", $name), metric);
        )+};
    }
    padded! {
        "map, min" => RetrievalMap::new().with_aggregation(OverQueries::Min),
        "map, max" => RetrievalMap::new().with_aggregation(OverQueries::Max),
        "map, median" => RetrievalMap::new().with_aggregation(OverQueries::Median),
        "precision" => RetrievalPrecision::new().with_top_k(6).adaptive(),
        "r-precision" => RetrievalRPrecision::new(),
        "fall-out" => RetrievalFallOut::new().with_top_k(3),
        "auroc" => RetrievalAuroc::new(),
        "auroc at 3" => RetrievalAuroc::new().with_top_k(3),
        "auroc to 0.4" => RetrievalAuroc::new().with_max_fpr(0.4),
        "curve" => RetrievalPrecisionRecallCurve::new(),
        "curve at 9" => RetrievalPrecisionRecallCurve::new().with_top_k(9).adaptive(),
        "recall at 0.45" => RetrievalRecallAtFixedPrecision::new(0.45),
        "recall at 1" => RetrievalRecallAtFixedPrecision::new(1.0),
    }
}

impl Flatten for CutOff {
    fn flatten(self) -> Numbers {
        vec![self.precision, self.recall, self.k as f64].flatten()
    }
}

impl Flatten for RecallAtK {
    fn flatten(self) -> Numbers {
        vec![self.recall, self.k as f64].flatten()
    }
}

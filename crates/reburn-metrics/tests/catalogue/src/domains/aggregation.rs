//! The metrics of `aggregation.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    table.loss("mean", Mean::new());
    table.loss("sum", Sum::new());
    table.loss("min", Min::new());
    table.loss("max", Max::new());
    table.loss("variance", Variance::new());
    table.loss("population variance", Variance::new().with_correction(0));
    table.add("cat", Cat::new()).ordered();
    table.add("quantile 0.3", Quantile::new(0.3));
    table.add("interval", MeanInterval::new());
}

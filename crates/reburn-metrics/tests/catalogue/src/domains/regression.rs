//! The metrics of `regression.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    let (outputs, convention) = (table.data.classes, table.convention);
    macro_rules! each {
            ($($method:ident $name:literal: $metric:ident,)+) => {$(
                let metric = $metric::new().with_outputs(outputs).with_convention(convention);
                table.$method($name, metric);
                table.add(concat!($name, " each"), metric.per_output());
            )+};
        }
    each! {
        loss "mse": Mse,
        loss "rmse": Rmse,
        loss "mae": Mae,
        loss "msle": Msle,
        loss "mape": Mape,
        loss "r2": R2,
        loss "explained variance": ExplainedVariance,
        loss "pearson": Pearson,
        add "spearman": Spearman,
        add "kendall": Kendall,
    }
    table.loss("smape", Smape::new().with_convention(convention));
    table.loss("log cosh", LogCosh::new());
    table.loss("concordance", Concordance::new().with_convention(convention).with_outputs(outputs));
    table.loss(
        "r2 by variance",
        R2::new().with_convention(convention).with_outputs(outputs).variance_weighted(),
    );

    table.loss("cosine", CosineSimilarity::new().with_convention(convention));
    table.loss("kl", KlDivergence::new(Predictions::Probabilities));
    table.loss("kl of logits", KlDivergence::new(Predictions::Logits));
    table.loss("pooled rmse", Rmse::new());
}

//! The metrics of `regression.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    let (outputs, convention) = (table.data.classes, table.convention);
    macro_rules! each {
        ($($method:ident $name:expr => $metric:expr,)+) => {$(
            let metric = $metric.with_outputs(outputs).with_convention(convention);
            table.$method($name, metric);
            table.add(&format!("{} each", $name), metric.per_output());
        )+};
    }
    each! {
        loss "mse" => Mse::new(),
        loss "rmse" => Rmse::new(),
        loss "mae" => Mae::new(),
        loss "msle" => Msle::new(),
        loss "mape" => Mape::new(),
        loss "wmape" => Wmape::new(),
        loss "minkowski" => Minkowski::new(2.5),
        loss "r2" => R2::new(),
        loss "r2 adjusted" => R2::new().adjusted(3),
        loss "rse" => RelativeSquaredError::new(),
        loss "rse root" => RelativeSquaredError::new().root(),
        loss "explained variance" => ExplainedVariance::new(),
        loss "pearson" => Pearson::new(),
        add "spearman" => Spearman::new(),
        add "kendall" => Kendall::new(),
    }
    for (name, scale) in [
        ("nrmse mean", TargetScale::Mean),
        ("nrmse range", TargetScale::Range),
        ("nrmse std", TargetScale::StandardDeviation),
        ("nrmse l2", TargetScale::L2),
    ] {
        each! { loss name => Nrmse::new().with_scale(scale), }
    }
    for power in [-1.0, 0.0, 1.0, 1.5, 2.0, 3.0] {
        each! { loss &format!("tweedie {power}") => TweedieDeviance::new(power), }
    }
    for (name, variant) in [("kendall a", Tau::A), ("kendall b", Tau::B), ("kendall c", Tau::C)] {
        let kendall =
            Kendall::new().with_variant(variant).with_outputs(outputs).with_convention(convention);
        table.add(name, kendall);
        table.add(&format!("{name} two-sided"), kendall.p_values(Alternative::TwoSided));
        table.add(&format!("{name} less"), kendall.p_values(Alternative::Less));
        table.add(&format!("{name} greater"), kendall.p_values(Alternative::Greater));
    }
    let csi = CriticalSuccessIndex::new(2.5).with_convention(convention);
    table.add("csi", csi);
    table.add("csi each", csi.with_steps(1, outputs).per_step());
    table.loss("crps", Crps::new());
    table.loss("js", JensenShannon::new(Predictions::Probabilities));
    table.loss("js of logits", JensenShannon::new(Predictions::Logits));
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

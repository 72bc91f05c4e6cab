//! The metrics of `classification.json`.

use reburn_metrics::prelude::*;

use crate::Table;

const AVERAGES: [(&str, Average); 3] =
    [("micro", Average::Micro), ("macro", Average::Macro), ("weighted", Average::Weighted)];

pub fn task(table: &Table) -> Task {
    let form = match table.data.form.as_str() {
        "logits" => Predictions::Logits,
        "probabilities" => Predictions::Probabilities,
        _ => Predictions::Labels,
    };
    let mut task = match table.data.kind.as_str() {
        "binary" => Task::binary(form),
        "multiclass" => Task::multiclass(table.data.classes, form),
        _ => Task::multilabel(table.data.classes, form),
    };
    let padding = table.data.arrays[1].values.contains(&-100.0).then_some(-100);
    if let Some(index) = table.data.ignore_index.or(padding) {
        task = task.with_ignore_index(index);
    }
    task.with_convention(table.convention)
}

pub fn list(table: &mut Table) {
    let task = task(table);
    macro_rules! averaged {
            ($($name:literal: $definition:expr,)+) => {$(
                for (average, value) in AVERAGES {
                    table.add(&format!("{} {average}", $name), $definition.with_average(value));
                }
                table.add(concat!($name, " each"), $definition.per_class());
            )+};
        }
    averaged! {
        "accuracy": Accuracy::new(task),
        "hamming": HammingDistance::new(task),
        "precision": Precision::new(task),
        "recall": Recall::new(task),
        "specificity": Specificity::new(task),
        "f1": F1::new(task),
        "f2": FBeta::new(task, 2.0),
        "jaccard": Jaccard::new(task),
        "auroc": Auroc::new(task),
        "ap": AveragePrecision::new(task),
    }
    table.add("top 2", Accuracy::new(task).with_top_k(2));
    table.add("top 2 macro", Accuracy::new(task).with_top_k(2).with_average(Average::Macro));
    table.add("f1 above 0.3", F1::new(task.with_threshold(0.3)));
    table.add("f1 above 0.7", F1::new(task.with_threshold(0.7)));
    table.add("exact match", ExactMatch::new(task));
    table.add("mcc", Mcc::new(task));
    table.add("kappa", CohenKappa::new(task));
    table.add("kappa linear", CohenKappa::new(task).with_penalty(Penalty::Linear));
    table.add("kappa quadratic", CohenKappa::new(task).with_penalty(Penalty::Quadratic));
    table.add("confusion", ConfusionMatrix::new(task));
    table.add("confusion each", ConfusionMatrix::new(task).per_class());
    table.add("auroc binned", Auroc::new(task).with_thresholds(9));
    table.add("ap binned", AveragePrecision::new(task).with_thresholds(9));
    table.add("auroc at tenths", Auroc::new(task).with_thresholds(11));
    table.add("ap at tenths", AveragePrecision::new(task).with_thresholds(11));
    table.add("roc", Roc::new(task));
    table.add("roc each", Roc::new(task).per_class());
    table.add("pr", PrecisionRecallCurve::new(task));
    table.add("reliability", Reliability::new(task).with_bins(5));
    let calibration = CalibrationError::new(task).with_bins(5);
    table.add("calibration l1", calibration).reduced_on_device();
    table.add("calibration l2", calibration.with_norm(Norm::L2)).reduced_on_device();
    table.add("calibration max", calibration.with_norm(Norm::Max)).reduced_on_device();
    table.loss("log loss", LogLoss::new(task)).reduced_on_device();
    table
        .loss("clipped log loss", LogLoss::new(task).with_clip(f32::EPSILON.into()))
        .reduced_on_device();
    table.loss("brier", Brier::new(task)).reduced_on_device();
    table.loss("hinge", Hinge::new(task)).reduced_on_device();
    table.loss("squared hinge", Hinge::new(task).squared()).reduced_on_device();
}

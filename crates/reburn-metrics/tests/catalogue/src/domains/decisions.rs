//! The metrics of `decisions.json`.

use reburn_metrics::input::Grouped;
use reburn_metrics::prelude::*;

use super::classification::task;
use crate::Table;
use crate::fixtures::Dataset;
use crate::subject::{Feed, Flatten, Numbers, On, column};

const LISTED: [f64; 3] = [0.7, 0.2, 0.3];

pub fn list(table: &mut Table) {
    let task = task(table);
    macro_rules! ratios {
        ($($name:literal: $metric:ident,)+) => {$(
            let metric = $metric::new(task).with_average(Average::Macro);
            table.add(concat!($name, " top 2"), metric.with_top_k(2));
            table.add(concat!($name, " per sample"), metric.per_sample()).ordered();
        )+};
    }
    ratios! {
        "accuracy": Accuracy,
        "hamming": HammingDistance,
        "precision": Precision,
        "npv": NegativePredictiveValue,
        "recall": Recall,
        "specificity": Specificity,
        "f1": F1,
    }
    table.add("npv macro", NegativePredictiveValue::new(task));
    table.add("npv each", NegativePredictiveValue::new(task).per_class());
    table.add("accuracy micro per sample", Accuracy::new(task).per_sample()).ordered();
    table.add("f1 each per sample", F1::new(task).per_class().per_sample()).ordered();
    table.add("exact match per sample", ExactMatch::new(task).per_sample()).ordered();

    macro_rules! points {
        ($($name:literal: $metric:ident,)+) => {$(
            let metric = $metric::new(task, 0.6);
            table.add($name, metric.per_class());
            table.add(concat!($name, " at tenths"), metric.with_thresholds(11));
        )+};
    }
    points! {
        "recall at precision": RecallAtFixedPrecision,
        "precision at recall": PrecisionAtFixedRecall,
        "sensitivity at specificity": SensitivityAtSpecificity,
        "specificity at sensitivity": SpecificityAtSensitivity,
    }
    table.add("partial auroc", Auroc::new(task).with_max_fpr(0.3));
    table.add("log auc", LogAuc::new(task).with_fpr_range(0.05, 0.6));
    table.add("eer", EqualErrorRate::new(task));
    table.add("eer each", EqualErrorRate::new(task).per_class());
    table.add("eer listed", EqualErrorRate::new(task).at_thresholds(LISTED).per_class());
    table.add("auroc listed", Auroc::new(task).at_thresholds(LISTED));
    table.add("ap listed", AveragePrecision::new(task).at_thresholds(LISTED));

    table.loss("one vs all", OneVsAllHinge::new(task));
    table.loss("squared one vs all", OneVsAllHinge::new(task).squared());
    table.add("one vs all each", OneVsAllHinge::new(task).per_class());

    table.add("coverage", CoverageError::new(task));
    table.add("ranking precision", RankingAveragePrecision::new(task));
    table.add("ranking loss", RankingLoss::new(task));

    table.add("group rates", GroupRates::new(task, 3));
    table.add("demographic parity", DemographicParity::new(task, 3));
    table.add("equal opportunity", EqualOpportunity::new(task, 3));
}

impl Feed for Grouped {
    fn feed(data: &Dataset, on: On) -> Self {
        let [predictions, targets, groups] = [0, 1, 2].map(|at| column(&data.arrays[at], on));
        (predictions, targets, groups).into()
    }
}

impl Flatten for OperatingPoint {
    fn flatten(self) -> Numbers {
        vec![Some(self.value), self.threshold]
    }
}

impl Flatten for OutcomeRates {
    fn flatten(self) -> Numbers {
        let Self { true_positives, false_positives, true_negatives, false_negatives, .. } = self;
        [true_positives, false_positives, true_negatives, false_negatives].map(Some).to_vec()
    }
}

//! The metrics that the scenarios run.

use std::collections::BTreeMap;

use anyhow::Result;
use reburn::metrics::prelude::*;
use reburn_metrics_catalogue::all_cases;

use super::outputs::{CLASSES, Outputs};
use super::subject::{Catalogued, Subject, metric};

/// Every metric that the tests know, on its smallest fixture, and then [`every_input`]. One that can
/// keep either lists or counts is here in both forms.
pub fn every_metric() -> Result<Vec<Box<dyn Subject>>> {
    let mut cases: Vec<_> = all_cases().collect();
    cases
        .sort_by_key(|case| case.data.arrays.iter().map(|array| array.values.len()).sum::<usize>());
    let mut metrics = BTreeMap::new();
    for case in cases {
        let subject = Catalogued { metric: case.metric, data: case.data };
        metrics.entry((subject.name(), subject.metric.grows())).or_insert(subject);
    }
    let metrics = metrics.into_values().map(|metric| Box::new(metric) as Box<dyn Subject>);
    Ok(metrics.chain(every_input()?).collect())
}

/// Metrics that take a model's tracked outputs: each way to make an input, to reduce it on its
/// device and to keep it, and the wrappers. A tensor leaves the tape before any metric's code sees it.
pub fn every_input() -> Result<Vec<Box<dyn Subject>>> {
    let multiclass = Task::multiclass(CLASSES, Predictions::Logits);
    let binary = Task::binary(Predictions::Probabilities);
    let multilabel = Task::multilabel(CLASSES, Predictions::Logits);
    [
        metric(Mean::new(), Outputs::values),
        metric(Cat::new(), Outputs::values),
        metric(Accuracy::new(multiclass), Outputs::multiclass),
        metric(ConfusionMatrix::new(multiclass), Outputs::multiclass),
        metric(AveragePrecision::new(multiclass), Outputs::multiclass),
        metric(CalibrationError::new(multiclass), Outputs::multiclass),
        metric(LogLoss::new(multiclass), Outputs::multiclass),
        metric(Hinge::new(multiclass), Outputs::multiclass),
        metric(Dice::new(multiclass), Outputs::multiclass),
        metric(Accuracy::new(multiclass).with_top_k(2), Outputs::multiclass),
        metric(Auroc::new(multiclass).with_thresholds(10), Outputs::multiclass),
        metric(Perplexity::new(CLASSES, Predictions::Logits), Outputs::multiclass),
        metric(Recall::new(binary), Outputs::binary),
        metric(Auroc::new(binary), Outputs::binary),
        metric(Brier::new(binary), Outputs::binary),
        metric(FBeta::new(binary, 2.0), Outputs::weighted),
        metric(PrecisionRecallCurve::new(binary), Outputs::weighted),
        metric(HammingDistance::new(multilabel), Outputs::multilabel),
        metric(Mse::new(), Outputs::pairs),
        metric(R2::new(), Outputs::pairs),
        metric(Spearman::new(), Outputs::pairs),
        metric(CosineSimilarity::new(), Outputs::pairs),
        metric(KlDivergence::new(Predictions::Logits), Outputs::pairs),
        metric(RetrievalMrr::new(), Outputs::ranked),
        metric(DemographicParity::new(binary, CLASSES), Outputs::ranked),
        metric(MeanAveragePrecision::new(CLASSES), Outputs::detections),
        metric(AdjustedRand::new(), Outputs::clusters),
        metric(Psnr::new(1.0), Outputs::images),
        metric(Ssim::new(1.0).with_window(3, 1.0), Outputs::images),
        metric(Bleu::new(), Outputs::texts),
        metric(
            Recall::new(multiclass).per_class().with_names(["a", "b", "c"]),
            Outputs::multiclass,
        ),
        metric((Accuracy::new(multiclass), Roc::new(multiclass)), Outputs::multiclass),
        metric(Collection::new().with("mae", Mae::new()).with("r2", R2::new()), Outputs::pairs),
        metric(Bootstrap::new(Mean::new()).with_resamples(2), Outputs::values),
        metric(
            Bootstrap::new(Formula::of(Mae::new()) / Rmse::new()).with_resamples(2),
            Outputs::pairs,
        ),
        metric(Mapped::new("itself", Mae::new(), Ok), Outputs::pairs),
        metric(Collection::multitask(["loss", "fit"], (Mean::new(), Mae::new())), |outputs| {
            (outputs.values(), outputs.pairs())
        }),
        metric(Accuracy::new(multiclass).per_sample(), Outputs::multiclass),
        metric(
            MultiOutput::new(Accuracy::new(Task::binary(Predictions::Logits)), CLASSES),
            Outputs::multilabel,
        ),
        Ok(Box::new(Window::new(Mean::new(), 2)?)),
        Ok(Box::new(Best::new(Mean::new(), Goal::Maximize)?)),
    ]
    .into_iter()
    .collect()
}

/// The wrappers that have an `update` of their own.
macro_rules! subjects {
    ($($wrapper:ident),+) => {$(
        impl Subject for $wrapper<Mean> {
            fn name(&self) -> String {
                stringify!($wrapper).into()
            }

            fn update(&mut self, outputs: &Outputs) -> Result<()> {
                Ok($wrapper::update(self, outputs.values())?)
            }

            fn compute(&self) -> Result<String> {
                Ok(format!("{:?}", $wrapper::compute(self)?))
            }

            fn reset(&mut self) {
                $wrapper::reset(self);
            }

            fn copy(&self) -> Box<dyn Subject> {
                Box::new(self.clone())
            }
        }
    )+};
}

subjects!(Window, Best);

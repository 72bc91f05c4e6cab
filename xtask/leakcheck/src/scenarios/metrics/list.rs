//! Every metric. To add one, add a line.

use anyhow::Result;
use reburn::metrics::prelude::*;

use super::outputs::{CLASSES, Outputs};
use super::subject::{Subject, metric};

pub fn every_metric() -> Result<Vec<Box<dyn Subject>>> {
    let multiclass = Task::multiclass(CLASSES, Predictions::Logits);
    let binary = Task::binary(Predictions::Probabilities);
    let multilabel = Task::multilabel(CLASSES, Predictions::Logits);
    [
        metric(Mean::new(), Outputs::values),
        metric(Sum::new(), Outputs::values),
        metric(Min::new(), Outputs::values),
        metric(Max::new(), Outputs::values),
        metric(Variance::new(), Outputs::values),
        metric(MeanInterval::new(), Outputs::values),
        metric(Cat::new(), Outputs::values),
        metric(Quantile::new(0.5), Outputs::values),
        metric(Accuracy::new(multiclass), Outputs::multiclass),
        metric(Precision::new(multiclass), Outputs::multiclass),
        metric(F1::new(multiclass), Outputs::multiclass),
        metric(Jaccard::new(multiclass), Outputs::multiclass),
        metric(ConfusionMatrix::new(multiclass), Outputs::multiclass),
        metric(Mcc::new(multiclass), Outputs::multiclass),
        metric(CohenKappa::new(multiclass), Outputs::multiclass),
        metric(AveragePrecision::new(multiclass), Outputs::multiclass),
        metric(CalibrationError::new(multiclass), Outputs::multiclass),
        metric(LogLoss::new(multiclass), Outputs::multiclass),
        metric(Hinge::new(multiclass), Outputs::multiclass),
        metric(Dice::new(multiclass), Outputs::multiclass),
        metric(MeanIou::new(multiclass), Outputs::multiclass),
        metric(Accuracy::new(multiclass).with_top_k(2), Outputs::multiclass),
        metric(Auroc::new(multiclass).with_thresholds(10), Outputs::multiclass),
        metric(Perplexity::new(CLASSES, Predictions::Logits), Outputs::multiclass),
        metric(Recall::new(binary), Outputs::binary),
        metric(Specificity::new(binary), Outputs::binary),
        metric(Auroc::new(binary), Outputs::binary),
        metric(Roc::new(binary), Outputs::binary),
        metric(Reliability::new(binary), Outputs::binary),
        metric(Brier::new(binary), Outputs::binary),
        metric(FBeta::new(binary, 2.0), Outputs::weighted),
        metric(PrecisionRecallCurve::new(binary), Outputs::weighted),
        metric(HammingDistance::new(multilabel), Outputs::multilabel),
        metric(ExactMatch::new(multilabel), Outputs::multilabel),
        metric(Mse::new(), Outputs::pairs),
        metric(Rmse::new(), Outputs::pairs),
        metric(Mae::new(), Outputs::pairs),
        metric(Msle::new(), Outputs::pairs),
        metric(Mape::new(), Outputs::pairs),
        metric(Smape::new(), Outputs::pairs),
        metric(LogCosh::new(), Outputs::pairs),
        metric(R2::new(), Outputs::pairs),
        metric(ExplainedVariance::new(), Outputs::pairs),
        metric(Pearson::new(), Outputs::pairs),
        metric(Spearman::new(), Outputs::pairs),
        metric(Kendall::new(), Outputs::pairs),
        metric(Concordance::new(), Outputs::pairs),
        metric(CosineSimilarity::new(), Outputs::pairs),
        metric(KlDivergence::new(Predictions::Logits), Outputs::pairs),
        metric(RetrievalMrr::new(), Outputs::ranked),
        metric(RetrievalMap::new(), Outputs::ranked),
        metric(RetrievalNdcg::new(), Outputs::ranked),
        metric(RetrievalPrecision::new(), Outputs::ranked),
        metric(RetrievalRecall::new(), Outputs::ranked),
        metric(RetrievalHitRate::new(), Outputs::ranked),
        metric(AdjustedRand::new(), Outputs::clusters),
        metric(NormalizedMutualInfo::new(), Outputs::clusters),
        metric(Psnr::new(1.0), Outputs::images),
        metric(Ssim::new(1.0).with_window(3, 1.0), Outputs::images),
        metric(WordErrorRate::new(), Outputs::texts),
        metric(CharErrorRate::new(), Outputs::texts),
        metric(Bleu::new(), Outputs::texts),
        metric(
            Recall::new(multiclass).per_class().with_names(["a", "b", "c"]),
            Outputs::multiclass,
        ),
        metric((Accuracy::new(multiclass), Roc::new(multiclass)), Outputs::multiclass),
        metric(Collection::new().with("mae", Mae::new()).with("r2", R2::new()), Outputs::pairs),
        metric(Bootstrap::new(Mean::new()).with_resamples(2), Outputs::values),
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

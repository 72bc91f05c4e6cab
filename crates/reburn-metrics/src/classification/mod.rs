//! Metrics for binary, multiclass and multilabel classifiers.
//!
//! Each is built from a [`Task`], and takes [`Labelled`](crate::input::Labelled) input:
//! `(predictions, targets)` or `(predictions, targets, weights)`.

mod agreement;
mod calibration;
mod confusion;
mod counts;
mod curves;
pub(crate) mod loss;
mod ranking;
mod ratios;
pub(crate) mod summary;
pub(crate) mod task;

pub use agreement::{CohenKappa, ExactMatch, Mcc, Penalty};
pub use calibration::{CalibrationError, Norm, Reliability, ReliabilityBin};
pub use confusion::{Confusion, ConfusionMatrix, Normalize};
pub use counts::Average;
pub use curves::{Auroc, AveragePrecision, Curve, CurvePoint, PrecisionRecallCurve, Roc};
pub use loss::{Brier, Hinge, LogLoss};
pub use ratios::{Accuracy, F1, FBeta, HammingDistance, Jaccard, Precision, Recall, Specificity};
pub use task::{Predictions, Task};

//! Metrics for binary, multiclass and multilabel classifiers.
//!
//! Each is built from a [`Task`], and takes [`Labelled`](crate::input::Labelled) input:
//! `(predictions, targets)` or `(predictions, targets, weights)`. Those of fairness take each
//! sample's [group](crate::input::Grouped) too.

mod accuracy;
mod agreement;
mod auroc;
mod average_precision;
mod brier;
mod calibration;
mod confusion;
mod counts;
mod curves;
mod equal_error;
mod f_score;
mod fairness;
mod fixed_precision;
mod fixed_specificity;
mod hinge;
mod jaccard;
mod label_ranking;
mod log_auc;
mod log_loss;
pub(crate) mod loss;
mod one_vs_all;
mod operating_point;
mod precision;
mod ranking;
mod ratios;
mod recall;
mod softmax;
pub(crate) mod summary;
mod sweep;
pub(crate) mod task;

pub use accuracy::{Accuracy, HammingDistance};
pub use agreement::{CohenKappa, ExactMatch, Mcc, Penalty};
pub use auroc::Auroc;
pub use average_precision::AveragePrecision;
pub use brier::Brier;
pub use calibration::{CalibrationError, Norm, Reliability, ReliabilityBin};
pub use confusion::{Confusion, ConfusionMatrix, Normalize};
pub use counts::Average;
pub use curves::{Curve, CurvePoint, PrecisionRecallCurve, Roc};
pub use equal_error::EqualErrorRate;
pub use f_score::{F1, FBeta};
pub use fairness::{DemographicParity, EqualOpportunity, GroupRates, OutcomeRates};
pub use fixed_precision::{PrecisionAtFixedRecall, RecallAtFixedPrecision};
pub use fixed_specificity::{SensitivityAtSpecificity, SpecificityAtSensitivity};
pub use hinge::Hinge;
pub use jaccard::Jaccard;
pub use label_ranking::{CoverageError, RankingAveragePrecision, RankingLoss};
pub use log_auc::LogAuc;
pub use log_loss::LogLoss;
pub use one_vs_all::OneVsAllHinge;
pub use operating_point::OperatingPoint;
pub use precision::{NegativePredictiveValue, Precision};
pub use recall::{Recall, Specificity};
pub use sweep::AtThresholds;
pub use task::{Predictions, Task};

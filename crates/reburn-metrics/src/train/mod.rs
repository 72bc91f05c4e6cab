//! Any scalar metric as a metric of burn's `Learner`.

mod log_file;

use std::io::{self, Write};
use std::sync::Arc;

use burn::tensor::{ExecutionError, TensorReadError};
use burn_train::metric::{
    Adaptor, MetricAttributes, MetricMetadata, MetricName, Numeric, NumericAttributes,
    NumericEntry, SerializedEntry,
};
use burn_train::{ClassificationOutput, MultiLabelClassificationOutput, RegressionOutput};

use self::log_file::Claim;
use crate::input::{Labelled, Paired, Values};
use crate::{Definition, Error, Goal, Metric, Result, Scalar};

/// Shows a metric in a `Learner`, and lets checkpointing and early stopping use it.
///
/// An epoch's value comes from all its batches together, and is not a mean of theirs. An undefined
/// one is logged as NaN. A batch that the metric refuses is reported as the `Learner` reports any
/// metric's error.
///
/// It warns once, on standard error and in the `Learner`'s log, of what burn lets pass:
///
/// - Its first epoch is undefined or has diverged. burn never takes such an epoch for the best, so
///   a checkpointing strategy that follows the metric saves nothing until one has a value.
/// - Another `TrainMetric` of the split logs to the same file, as `top 1` and `top_1` do.
///
/// burn's classification and regression outputs feed it as they are, and give an aggregation their
/// loss. For an output of your own, implement `Adaptor` for the metric's [input](crate::input).
///
/// ```
/// use reburn_metrics::{prelude::*, train::TrainMetric};
///
/// let auroc = Auroc::new(Task::multiclass(10, Predictions::Logits));
/// let metric = TrainMetric::new("AUROC", auroc, Goal::Maximize)?;
/// // SupervisedTraining::new(..).metric_valid_numeric(metric)
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TrainMetric<D: Definition> {
    name: MetricName,
    goal: Goal,
    epoch: Metric<D>,
    batch_value: Option<f64>,
    epoch_value: Option<f64>,
    /// Held from an epoch's first batch to its end.
    claim: Option<Claim>,
    /// Until the first epoch ends, or a refused batch has given the better explanation.
    may_warn: bool,
}

impl<D: Definition<Output: Scalar>> TrainMetric<D> {
    /// Wraps a definition under a name that no other metric of its split has.
    ///
    /// # Errors
    ///
    /// If the definition's settings are wrong, or the name cannot be a file's on this system, as
    /// `val/AUROC` cannot. burn logs each metric to a file of its name.
    pub fn new(name: impl Into<String>, definition: D, goal: Goal) -> Result<Self> {
        let (name, epoch) = (Arc::new(name.into()), definition.init()?);
        log_file::check_name(&name)?;
        Ok(Self {
            name,
            goal,
            epoch,
            batch_value: None,
            epoch_value: None,
            claim: None,
            may_warn: true,
        })
    }

    fn claim_file(&mut self) {
        let (claim, rival) = Claim::new(&self.name);
        self.claim = Some(claim);
        if let Some(rival) = rival.filter(|_| self.may_warn) {
            self.warn(&format!(
                "logs to the same file as {rival:?}, so summaries, checkpointing and early \
                 stopping will read one for the other; rename one of them"
            ));
        }
    }

    fn warn_unless_ranked(&self) {
        let worst = if self.goal == Goal::Maximize { f64::NEG_INFINITY } else { f64::INFINITY };
        let fault = match self.epoch_value {
            None if self.claim.is_none() => "undefined (it was given no batch)".into(),
            None => "undefined (0/0, as when a class never occurs)".into(),
            Some(value) if value.is_nan() || value == worst => value.to_string(),
            Some(_) => return,
        };
        self.warn(&format!(
            "is {fault} over its first epoch. Until an epoch has a value, checkpointing by this \
             metric saves no checkpoint and early stopping sees no progress; check the split's \
             data, or follow another metric"
        ));
    }

    /// The `Learner`'s dashboard may hide standard error, and its log may be switched off.
    fn warn(&self, fault: &str) {
        let warning = format!("TrainMetric {:?} {fault}", self.name);
        log::warn!("{warning}");
        _ = writeln!(io::stderr(), "warning: {warning}");
    }

    fn entry(&self, logged: Option<NumericEntry>) -> SerializedEntry {
        let absent = || SerializedEntry::NOT_AVAILABLE.to_owned();
        let [epoch, batch] = [self.epoch_value, self.batch_value]
            .map(|value| value.map_or_else(absent, |value| format!("{value:.4}")));
        let serialized = logged.map_or_else(absent, |entry| entry.serialize());
        SerializedEntry::new(format!("epoch {epoch} - batch {batch}"), serialized)
    }
}

impl<D: Definition<Output: Scalar>> burn_train::metric::Metric for TrainMetric<D> {
    type Input = D::Input;

    fn name(&self) -> MetricName {
        self.name.clone()
    }

    fn attributes(&self) -> MetricAttributes {
        NumericAttributes { unit: None, higher_is_better: self.goal == Goal::Maximize }.into()
    }

    fn update(
        &mut self,
        item: &D::Input,
        _: &MetricMetadata,
    ) -> Result<SerializedEntry, TensorReadError> {
        if self.claim.is_none() {
            self.claim_file();
        }
        // The `Learner` calls this on a thread of its own, so waiting for the device stalls nothing.
        let value = self.epoch.forward(item.clone());
        self.may_warn &= value.is_ok();
        self.batch_value = value.map_err(refusal)?.scalar();
        // Reading a state that grows after every batch would make an epoch's cost quadratic.
        if !self.epoch.grows() {
            self.epoch_value = self.epoch.compute().map_err(refusal)?.scalar();
        }
        Ok(self.entry(self.value()))
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        self.epoch_value = self.epoch.compute().map_err(refusal)?.scalar();
        if std::mem::take(&mut self.may_warn) {
            self.warn_unless_ranked();
        }
        Ok(self.entry(Some(self.final_value())))
    }

    fn clear(&mut self) {
        self.epoch.reset();
        (self.batch_value, self.epoch_value, self.claim) = (None, None, None);
    }
}

impl<D: Definition> Numeric for TrainMetric<D> {
    fn value(&self) -> Option<NumericEntry> {
        self.batch_value.map(NumericEntry::Value)
    }

    fn running_value(&self) -> Option<NumericEntry> {
        self.epoch_value.map(NumericEntry::Value)
    }

    fn final_value(&self) -> NumericEntry {
        NumericEntry::Final(self.epoch_value.unwrap_or(f64::NAN))
    }
}

/// The one error of burn's metrics that can carry a message.
fn refusal(error: Error) -> TensorReadError {
    ExecutionError::WithContext { reason: error.to_string() }.into()
}

macro_rules! adaptors {
    ($($output:ty => $input:ty;)+) => {$(
        impl Adaptor<$input> for $output {
            fn adapt(&self) -> $input {
                (&self.output, &self.targets).into()
            }
        }

        /// The loss, with the batch's samples shared evenly among its elements as their weights.
        impl Adaptor<Values> for $output {
            fn adapt(&self) -> Values {
                (&self.loss, self.output.dims()[0] as f64 / self.loss.dims()[0] as f64).into()
            }
        }
    )+};
}

adaptors! {
    ClassificationOutput => Labelled;
    MultiLabelClassificationOutput => Labelled;
    RegressionOutput => Paired;
}

//! Any scalar metric as a metric of burn's `Learner`.

use std::sync::Arc;

use burn::tensor::{ExecutionError, TensorReadError};
use burn_train::metric::{
    Adaptor, MetricAttributes, MetricMetadata, MetricName, Numeric, NumericAttributes,
    NumericEntry, SerializedEntry,
};
use burn_train::{ClassificationOutput, MultiLabelClassificationOutput, RegressionOutput};

use crate::input::{Labelled, Paired, Values};
use crate::{Definition, Error, Goal, Metric, Result, Scalar};

/// Shows a metric in a `Learner`, and lets checkpointing and early stopping use it.
///
/// An epoch's value comes from all its batches together, and is not a mean of theirs. An undefined
/// one is logged as NaN. A batch that the metric refuses is reported as the `Learner` reports any
/// metric's error.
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
}

impl<D: Definition<Output: Scalar>> TrainMetric<D> {
    /// Wraps a definition under a name that no other metric of the `Learner` has.
    pub fn new(name: impl Into<String>, definition: D, goal: Goal) -> Result<Self> {
        let (name, epoch) = (Arc::new(name.into()), definition.init()?);
        Ok(Self { name, goal, epoch, batch_value: None, epoch_value: None })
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
        // The `Learner` calls this on a thread of its own, so waiting for the device stalls nothing.
        self.batch_value = self.epoch.forward(item.clone()).map_err(refusal)?.scalar();
        // Reading a state that grows after every batch would make an epoch's cost quadratic.
        if !self.epoch.grows() {
            self.epoch_value = self.epoch.compute().map_err(refusal)?.scalar();
        }
        Ok(self.entry(self.value()))
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        self.epoch_value = self.epoch.compute().map_err(refusal)?.scalar();
        Ok(self.entry(Some(self.final_value())))
    }

    fn clear(&mut self) {
        self.epoch.reset();
        (self.batch_value, self.epoch_value) = (None, None);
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

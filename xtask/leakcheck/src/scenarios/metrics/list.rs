//! Every metric. To add one, add a line.

use anyhow::Result;
use reburn::metrics::prelude::*;

use super::outputs::{CLASSES, Outputs};
use super::subject::{Subject, metric};

pub fn every_metric() -> Result<Vec<Box<dyn Subject>>> {
    let multiclass = Task::multiclass(CLASSES, Predictions::Logits);
    let binary = Task::binary(Predictions::Probabilities);
    [
        metric(Mean::new(), Outputs::values),
        metric(Accuracy::new(multiclass), Outputs::multiclass),
        metric(Auroc::new(binary), Outputs::binary),
    ]
    .into_iter()
    .collect()
}

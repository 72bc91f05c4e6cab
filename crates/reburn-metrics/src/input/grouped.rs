//! Decisions about samples that belong to groups.

use super::{Column, Floats, Input, Labelled};
use crate::Result;
use crate::custom::Batch;
use crate::error::ensure;

/// Predictions and labels, with the group that each sample belongs to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grouped {
    /// The predictions, the labels and any weights.
    pub labelled: Labelled,
    /// The index of each sample's group, in the shape of the labels.
    pub groups: Column,
}

impl<P: Into<Column>, T: Into<Column>, G: Into<Column>> From<(P, T, G)> for Grouped {
    fn from((predictions, targets, groups): (P, T, G)) -> Self {
        Self { labelled: (predictions, targets).into(), groups: groups.into() }
    }
}

impl<P: Into<Column>, T: Into<Column>, G: Into<Column>, W: Floats> From<(P, T, G, W)> for Grouped {
    fn from((predictions, targets, groups, weights): (P, T, G, W)) -> Self {
        Self { labelled: (predictions, targets, weights).into(), groups: groups.into() }
    }
}

impl Grouped {
    /// Adds the groups to a batch that has a row for each label.
    pub(crate) fn extend(&self, batch: Batch) -> Result<Batch> {
        let (groups, targets) = (self.groups.shape(), self.labelled.targets.shape());
        ensure!(
            groups == targets,
            Shape,
            "groups have shape {groups:?} and targets {targets:?}; give them the same shape"
        );
        Ok(batch.with_column("groups", self.groups.clone()))
    }
}

impl Input for Grouped {
    fn elementwise(&self) -> Result<Batch> {
        self.extend(self.labelled.elementwise()?)
    }
}

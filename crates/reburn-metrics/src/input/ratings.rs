//! The input of a metric of agreement among raters.

use super::{Column, Input};
use crate::Result;
use crate::custom::Batch;

/// What several raters made of each subject, with the subjects along the first axis.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ratings {
    /// Counts or scores, as the metric declares.
    pub ratings: Column,
}

impl<C: Into<Column>> From<C> for Ratings {
    fn from(ratings: C) -> Self {
        Self { ratings: ratings.into() }
    }
}

impl Input for Ratings {
    /// One row for each subject.
    fn elementwise(&self) -> Result<Batch> {
        let subjects = self.ratings.shape().get(..1).unwrap_or_default();
        Batch::new(subjects, [("ratings", self.ratings.clone())], None)
    }
}

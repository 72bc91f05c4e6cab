//! Collections whose members each take an input of their own.

use std::sync::Arc;

use super::Mapped;
use crate::custom::Batch;
use crate::input::Input;
use crate::{Collection, Definition, Error, ErrorKind, Reportable, Result};

/// The input of [`Collection::multitask`], made from a tuple with each task's batch.
#[derive(Clone, Debug)]
pub struct Multitask<T>(pub T);

impl<T: Clone + Send + Sync + 'static> Input for Multitask<T> {
    fn elementwise(&self) -> Result<Batch> {
        let message = "several tasks' batches make no one table; give the statistic a `stage`";
        Err(Error::new(ErrorKind::Config, message))
    }
}

impl<T: Clone + Send + Sync + 'static> Collection<Multitask<T>> {
    /// Names two to six tasks, and gives each a metric or a collection. An update takes a tuple with
    /// each task's batch, and if one is refused none is added.
    ///
    /// ```
    /// use reburn_metrics::prelude::*;
    ///
    /// let accuracy = Accuracy::new(Task::multiclass(3, Predictions::Labels));
    /// let errors = Collection::new().with("mae", Mae::new()).with("mse", Mse::new());
    /// let mut metrics = Collection::multitask(["species", "weight"], (accuracy, errors)).init()?;
    /// metrics.update((([0, 2], [0, 1]), ([3.0], [5.0])))?;
    /// let report = format!("{:.1}", metrics.compute()?);
    /// assert_eq!(report, "species 0.5, weight/mae 2.0, weight/mse 4.0");
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    pub fn multitask<const N: usize>(names: [&str; N], tasks: impl Tasks<N, Inputs = T>) -> Self {
        tasks.collect(names)
    }
}

/// A tuple of `N` definitions.
pub trait Tasks<const N: usize> {
    type Inputs;

    fn collect(self, names: [&str; N]) -> Collection<Multitask<Self::Inputs>>;
}

macro_rules! tuples {
    ($($count:literal: $($task:ident $batch:ident $index:tt),+;)+) => {$(
        impl<$($task: Definition<Output: Reportable>),+> Tasks<$count> for ($($task),+) {
            type Inputs = ($($task::Input),+);

            fn collect(self, names: [&str; $count]) -> Collection<Multitask<Self::Inputs>> {
                Collection::new()$(.with(names[$index], {
                    let own = |all: &Multitask<Self::Inputs>| Ok(all.0.$index.clone());
                    Mapped::routed(names[$index].to_owned(), self.$index, Arc::new(own))
                }))+
            }
        }

        impl<$($task, $batch: Into<$task>),+> From<($($batch),+)> for Multitask<($($task),+)> {
            fn from(batches: ($($batch),+)) -> Self {
                Self(($(batches.$index.into()),+))
            }
        }
    )+};
}

tuples! {
    2: A P 0, B Q 1;
    3: A P 0, B Q 1, C R 2;
    4: A P 0, B Q 1, C R 2, D S 3;
    5: A P 0, B Q 1, C R 2, D S 3, E T 4;
    6: A P 0, B Q 1, C R 2, D S 3, E T 4, F U 5;
}

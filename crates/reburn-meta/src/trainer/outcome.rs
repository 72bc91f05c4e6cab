//! What a run tells its caller.

use super::{Best, LogEntry};
use crate::{MetaModel, Network};

/// What the callback of [`Trainer::fit_with`](super::Trainer::fit_with) sees after a step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress<'a, M: Network> {
    /// How many steps have been taken.
    pub step: usize,
    /// The meta-model after them.
    pub meta: &'a MetaModel<M>,
    /// What this step added to the log, if anything.
    pub entry: Option<&'a LogEntry>,
}

/// The result of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained<M: Network> {
    /// The meta-model after the last step, on the device that it started on.
    pub meta: MetaModel<M>,
    /// How many steps the checkpoint had taken, if the run was resumed from one.
    pub resumed_from: Option<usize>,
    /// The whole log, from before any resumption too.
    pub history: Vec<LogEntry>,
    /// How many steps have been taken, before any resumption too.
    pub steps: usize,
    /// Why those are fewer than were asked for, if they are.
    pub stopped: Option<Stop>,
    /// The meta-model of the best validation, or the first of several. There is none until a
    /// validation has a finite value.
    pub best: Option<Best<M>>,
}

/// Why a run ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The callback asked for it.
    Callback,
    /// Validation stopped improving; see
    /// [`TrainerConfig::with_patience`](super::TrainerConfig::with_patience).
    Patience,
}

//! All that a run needs in order to go on.

use reburn_diff::__devices::is_host;

use super::TrainerConfig;
use super::best::{Best, Contest, Standing};
use super::log::Journal;
use super::update::Updater;
use crate::leaves::Leaves;
use crate::meta_learner::Guard;
use crate::model::distinct_ids;
use crate::{Error, MetaModel, Network, PendingLoss};

/// The most steps whose losses wait on the device. This keeps memory flat, however seldom a run logs.
const UNREAD: usize = 1024;

pub(super) struct Run<M: Network> {
    /// It has the parameter ids that the caller gave it, which a `ParamGroup` may name.
    pub meta: MetaModel<M>,
    pub updater: Updater,
    pub contest: Contest<M>,
    pub journal: Journal,
    /// The losses of the steps after the journal's last.
    unread: Vec<PendingLoss>,
}

impl<M: Network> Run<M> {
    pub fn new(config: &TrainerConfig, meta: MetaModel<M>) -> Self {
        // On the host an operation costs next to nothing, and packing would only add copies.
        let is_packed = config.optimizer.is_elementwise() && !is_host(&meta.device());
        let updater = Updater::new(config, &meta, distinct_ids(&meta), Leaves::new(), is_packed);
        let contest = Contest::new(None, Standing::default());
        Self { meta, updater, contest, journal: Journal::default(), unread: Vec::new() }
    }

    /// How many steps have been taken.
    pub fn steps(&self) -> usize {
        self.journal.step + self.unread.len()
    }

    pub fn step(
        &mut self,
        rate: f64,
        (loss, gradient, guard): (PendingLoss, MetaModel<M>, Guard),
    ) -> Result<(), Error> {
        self.meta = self.updater.step(rate, &self.meta, gradient, &guard);
        self.unread.push(loss);
        if self.unread.len() < UNREAD { Ok(()) } else { self.catch_up() }
    }

    /// Waits for the device, and brings the journal up to date. Fails if a step wasn't finite.
    pub fn catch_up(&mut self) -> Result<(), Error> {
        let losses = PendingLoss::read_all(std::mem::take(&mut self.unread), self.journal.step)?;
        losses.into_iter().for_each(|loss| self.journal.record(loss));
        Ok(())
    }

    pub fn best(&self) -> Option<Best<M>> {
        let (step, meta) = self.contest.winner((self.steps(), &self.meta))?;
        let entry = self.journal.history.iter().rfind(|entry| entry.step == step)?;
        Some(Best { meta: meta.clone(), entry: entry.clone() })
    }
}

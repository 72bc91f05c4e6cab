//! A metric's states, and the batches that are still on their way to them.

use std::collections::VecDeque;

use super::batch::{Batch, Rows};
use super::reader::{self, Receipt};
use super::states::States;
use crate::input::Column;
use crate::{Error, Result};

/// How far a device may fall behind, in batches and in values, before `update` waits for it.
/// Without a limit, a device that is slower than the loop that feeds it would fill its memory.
const MAX_BATCHES: usize = 256;
const MAX_VALUES: usize = 1 << 26;

pub(crate) struct Stream<I> {
    states: States<I>,
    queue: VecDeque<Queued>,
    /// The first fault found in a batch after its `update` had returned.
    failure: Option<Error>,
    updates: u64,
}

#[derive(Clone)]
enum Queued {
    InFlight {
        receipt: Receipt,
        update: u64,
        values: usize,
    },
    /// A batch from the host, which keeps its place behind earlier ones from a device.
    Screened(Vec<Rows>),
}

impl<I: 'static> Stream<I> {
    pub(crate) fn new(states: States<I>) -> Self {
        Self { states, queue: VecDeque::new(), failure: None, updates: 0 }
    }

    /// The statistics, without the batches in flight.
    pub(crate) fn layout(&self) -> &States<I> {
        &self.states
    }

    pub(crate) fn reset(&mut self) {
        (self.queue, self.failure, self.updates) = (VecDeque::new(), None, 0);
        self.states.reset();
    }

    pub(crate) fn update(&mut self, input: &I) -> Result<()> {
        let batches = self.states.stage(input)?;
        let away = batches.iter().flat_map(Batch::columns).filter(|column| column.away().is_some());
        let queued = match away.map(Column::len).sum() {
            0 => Queued::Screened(self.states.screen(batches)?),
            values => {
                Queued::InFlight { receipt: Receipt::order(batches)?, update: self.updates, values }
            }
        };
        self.queue.push_back(queued);
        self.updates += 1;
        while self.queue.front().is_some_and(Queued::is_ready) || self.is_backed_up() {
            self.fold_oldest();
        }
        Ok(())
    }

    /// Adds the batch, waiting for its device, and returns states that have seen it alone.
    pub(crate) fn forward(&mut self, input: &I) -> Result<States<I>> {
        self.states.footprint().check(1, 1)?;
        let tables = screened(&self.states, input)?;
        self.drain();
        self.states.fold(&tables);
        self.updates += 1;
        let mut alone = self.states.emptied();
        alone.fold(&tables);
        Ok(alone)
    }

    /// The states with every batch in them, or the fault that was found in one.
    pub(crate) fn settle(&mut self) -> Result<&mut States<I>> {
        self.drain();
        self.failure.clone().map_or(Ok(&mut self.states), Err)
    }

    pub(crate) fn take_failure(&mut self) -> Option<Error> {
        self.drain();
        self.failure.take()
    }

    fn drain(&mut self) {
        while !self.queue.is_empty() {
            self.fold_oldest();
        }
    }

    fn is_backed_up(&self) -> bool {
        let values = || self.queue.iter().map(Queued::values).sum::<usize>();
        self.queue.len() > MAX_BATCHES || (self.queue.len() > 2 && values() > MAX_VALUES)
    }

    fn fold_oldest(&mut self) {
        let tables = match self.queue.pop_front() {
            None => return,
            Some(Queued::Screened(tables)) => Ok(tables),
            Some(Queued::InFlight { receipt, update, .. }) => {
                let place = || format!("update {update} (counting from 0) was left out");
                let tables = receipt.collect().and_then(|batches| self.states.screen(batches));
                tables.map_err(|error| error.within(place()))
            }
        };
        match tables {
            Ok(tables) => self.states.fold(&tables),
            Err(error) => drop(self.failure.get_or_insert(error)),
        }
    }
}

/// Takes an input all the way to checked rows, waiting for its device.
pub(crate) fn screened<I: 'static>(states: &States<I>, input: &I) -> Result<Vec<Rows>> {
    let mut batches = states.stage(input)?;
    reader::fetch(&mut batches)?;
    states.screen(batches)
}

impl Queued {
    fn is_ready(&self) -> bool {
        match self {
            Self::InFlight { receipt, .. } => receipt.has_arrived(),
            Self::Screened(_) => true,
        }
    }

    fn values(&self) -> usize {
        match self {
            Self::InFlight { values, .. } => *values,
            Self::Screened(_) => 0,
        }
    }
}

impl<I: 'static> Clone for Stream<I> {
    fn clone(&self) -> Self {
        let (states, queue) = (self.states.clone(), self.queue.clone());
        Self { states, queue, failure: self.failure.clone(), updates: self.updates }
    }
}

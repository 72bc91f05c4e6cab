//! A metric's states, and the batches that are still on their way to them.

use std::collections::VecDeque;

use super::batch::{Batch, Rows};
use super::reader;
use super::shelf::{Parcel, Shelf, Staged};
use super::states::States;
use crate::{Error, Result};

/// How far a device may fall behind, in batches and in values, before `update` waits for it.
/// Without a limit, a device that is slower than the loop that feeds it would fill its memory.
const MAX_BATCHES: usize = 256;
const MAX_VALUES: usize = 1 << 26;

pub(crate) struct Stream<I> {
    states: States<I>,
    queue: VecDeque<Queued>,
    /// The latest updates, which come after all in the queue.
    shelf: Shelf,
    /// The first fault found in a batch after its `update` had returned.
    failure: Option<Error>,
    updates: u64,
}

#[derive(Clone)]
enum Queued {
    InFlight {
        parcel: Parcel,
        first: u64,
    },
    /// A batch from the host, which keeps its place behind earlier ones from a device.
    Screened(Vec<Rows>),
}

impl<I: 'static> Stream<I> {
    pub(crate) fn new(states: States<I>) -> Self {
        Self { states, queue: VecDeque::new(), shelf: Shelf::new(), failure: None, updates: 0 }
    }

    /// The statistics, without the batches in flight.
    pub(crate) fn layout(&self) -> &States<I> {
        &self.states
    }

    pub(crate) fn reset(&mut self) {
        (self.queue, self.failure, self.updates) = (VecDeque::new(), None, 0);
        self.shelf = Shelf::new();
        self.states.reset();
    }

    pub(crate) fn update(&mut self, input: &I) -> Result<()> {
        let batches = self.states.stage(input)?;
        if batches.iter().flat_map(Batch::columns).all(|column| column.away().is_none()) {
            let tables = self.states.screen(batches)?;
            self.ship();
            self.queue.push_back(Queued::Screened(tables));
        } else {
            let staged = Staged::new(batches);
            if !self.shelf.takes(&staged) {
                self.ship();
            }
            // A first batch may stay the only one, as in a `Window`, and is not worth a shelf.
            match staged.share().filter(|_| self.updates > 0) {
                Some(share) => self.shelf.put(staged, share),
                None => self
                    .queue
                    .push_back(Queued::InFlight { parcel: staged.ship(), first: self.updates }),
            }
        }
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

    fn ship(&mut self) {
        let first = self.updates - self.shelf.len() as u64;
        self.queue.extend(self.shelf.ship().map(|parcel| Queued::InFlight { parcel, first }));
    }

    fn drain(&mut self) {
        self.ship();
        while !self.queue.is_empty() {
            self.fold_oldest();
        }
    }

    fn is_backed_up(&self) -> bool {
        let total = |of: fn(&Queued) -> usize| self.queue.iter().map(of).sum::<usize>();
        self.queue.len() > 2
            && (total(Queued::updates) > MAX_BATCHES || total(Queued::values) > MAX_VALUES)
    }

    fn fold_oldest(&mut self) {
        let (parcel, first) = match self.queue.pop_front() {
            None => return,
            Some(Queued::Screened(tables)) => return self.states.fold(&tables),
            Some(Queued::InFlight { parcel, first }) => (parcel, first),
        };
        let (mut update, last) = (first, first + parcel.len() as u64 - 1);
        let opened = parcel.open(|batches| {
            match self.states.screen(batches) {
                Ok(tables) => self.states.fold(&tables),
                Err(error) => drop(self.failure.get_or_insert(left_out(update, update, error))),
            }
            update += 1;
        });
        if let Err(error) = opened {
            self.failure.get_or_insert(left_out(first, last, error));
        }
    }
}

fn left_out(first: u64, last: u64, error: Error) -> Error {
    match first == last {
        true => error.within(format_args!("update {first} (counting from 0) was left out")),
        false => {
            error.within(format_args!("updates {first} to {last} (counting from 0) were left out"))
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
            Self::InFlight { parcel, .. } => parcel.has_arrived(),
            Self::Screened(_) => true,
        }
    }

    fn updates(&self) -> usize {
        match self {
            Self::InFlight { parcel, .. } => parcel.len(),
            Self::Screened(_) => 1,
        }
    }

    fn values(&self) -> usize {
        match self {
            Self::InFlight { parcel, .. } => parcel.values(),
            Self::Screened(_) => 0,
        }
    }
}

impl<I: 'static> Clone for Stream<I> {
    fn clone(&self) -> Self {
        let (states, queue, shelf) = (self.states.clone(), self.queue.clone(), self.shelf.clone());
        Self { states, queue, shelf, failure: self.failure.clone(), updates: self.updates }
    }
}

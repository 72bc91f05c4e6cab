//! The states of a definition that a wrapper keeps apart, and feeds in its own way.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::vec::IntoIter;

use super::batch::{Batch, Rows};
use super::memory::Footprint;
use super::records::{Draw, record_units};
use super::states::{Slot, States};
use crate::error::ensure;
use crate::state::List;
use crate::state::sealed::{Stored, Words};
use crate::{Error, Result};

/// How a wrapper finds its states again. Functions can't be compared, so it has a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(u64);

impl Ticket {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Makes the wrapped definition's input.
pub(crate) type Route<I, J> = Arc<dyn Fn(&I) -> Result<J> + Send + Sync>;

pub(crate) struct Nested<I, J> {
    pub(crate) ticket: Ticket,
    /// Where errors say that they happened.
    pub(crate) place: Arc<str>,
    pub(crate) route: Route<I, J>,
    pub(crate) states: States<J>,
    /// If there is a list, the tables are recorded in it for a bootstrap, and the states stay empty.
    pub(crate) records: Option<List>,
}

impl<I: 'static> States<I> {
    /// Plans a wrapper's parts. A clone adds its own, or else two definitions that are described
    /// alike could differ in their states, and be merged wrongly.
    pub(crate) fn nest<J: 'static>(&mut self, parts: Vec<Nested<I, J>>) {
        parts.into_iter().for_each(|part| self.push(part));
    }

    /// A wrapper's parts, and then the equal ones of its clones.
    pub(crate) fn nested<J: 'static>(&self, ticket: Ticket) -> impl Iterator<Item = &Nested<I, J>> {
        self.all::<Nested<I, J>>().filter(move |part| part.ticket == ticket)
    }
}

impl<I: 'static, J: 'static> Nested<I, J> {
    fn with(&self, states: States<J>, records: Option<List>) -> Box<dyn Slot<I>> {
        let (place, route) = (self.place.clone(), self.route.clone());
        Box::new(Self { ticket: self.ticket, place, route, states, records })
    }

    fn within(&self) -> impl Fn(Error) -> Error {
        |error| error.within(&self.place)
    }
}

impl<I: 'static, J: 'static> Slot<I> for Nested<I, J> {
    fn tables(&self) -> usize {
        self.states.len()
    }

    fn draws(&self) -> Vec<Draw> {
        self.states.draws()
    }

    fn stage(&self, input: &I, batches: &mut Vec<Batch>) -> Result<()> {
        let own = (self.route)(input).and_then(|input| self.states.stage(&input));
        let own = own.map_err(self.within())?;
        let samples: Vec<_> = own.iter().map(|batch| batch.samples).collect();
        ensure!(
            self.records.is_none() || samples.windows(2).all(|pair| pair[0] == pair[1]),
            Shape,
            "the members see {samples:?} samples, and a bootstrap draws the same ones for all; give \
             each as many, or a `Bootstrap` of its own"
        );
        batches.extend(own);
        Ok(())
    }

    fn screen(&self, batches: &mut IntoIter<Batch>, tables: &mut Vec<Rows>) -> Result<()> {
        let own = batches.take(self.tables()).collect();
        tables.extend(self.states.screen(own).map_err(self.within())?);
        Ok(())
    }

    fn fold(&mut self, tables: &[Rows]) {
        match &mut self.records {
            Some(records) => record_units(tables, &self.states.draws(), records),
            None => self.states.fold(tables),
        }
    }

    fn merge(&mut self, other: &dyn Slot<I>) {
        let other: &Self = (other as &dyn Any).downcast_ref().expect("the definitions are equal");
        match (&mut self.records, &other.records) {
            (Some(records), Some(others)) => records.merge(others),
            _ => self.states.merge(&other.states),
        }
    }

    fn write(&self, words: &mut Vec<u64>) {
        match &self.records {
            Some(records) => records.write(words),
            None => self.states.write(words),
        }
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        match &mut self.records {
            Some(records) => records.read(words),
            None => self.states.fill(words),
        }
    }

    fn grows(&self) -> bool {
        self.records.is_some() || self.states.grows()
    }

    fn footprint(&self) -> Footprint {
        self.states.footprint().clone()
    }

    fn reset(&mut self) {
        self.records.iter_mut().for_each(|records| *records = List::default());
        self.states.reset();
    }

    fn emptied(&self) -> Box<dyn Slot<I>> {
        self.with(self.states.emptied(), self.records.as_ref().map(|_| List::default()))
    }

    fn cloned(&self) -> Box<dyn Slot<I>> {
        self.with(self.states.clone(), self.records.clone())
    }
}

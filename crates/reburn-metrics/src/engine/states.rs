//! The distinct statistics of a metric, each with its state.

use std::any::Any;

use super::batch::{Batch, Rows};
use super::screen::Screen;
use crate::Result;
use crate::custom::Statistic;
use crate::state::sealed::{Stored, Words};

/// The statistics that a definition reads. One that another covers is kept only once.
pub struct States<I> {
    slots: Vec<Box<dyn Slot<I>>>,
}

impl<I: 'static> States<I> {
    pub(crate) fn new() -> Self {
        Self { slots: Vec::new() }
    }

    pub(crate) fn require<S: Statistic<Input = I>>(&mut self, statistic: S) {
        if self.find(&statistic).is_none() {
            let covered = |kept: &Kept<S>| statistic.covers(&kept.statistic);
            self.slots.retain(|slot| !downcast(slot.as_ref()).is_some_and(covered));
            self.slots.push(Box::new(Kept { state: statistic.empty(), statistic }));
        }
    }

    pub(crate) fn get<S: Statistic<Input = I>>(&self, statistic: &S) -> &S::State {
        &self.find(statistic).expect("a statistic must equal itself, so it can't hold NaN").state
    }

    fn find<S: Statistic<Input = I>>(&self, statistic: &S) -> Option<&Kept<S>> {
        let mut kept = self.slots.iter().filter_map(|slot| downcast::<S>(slot.as_ref()));
        kept.find(|kept| kept.statistic.covers(statistic))
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn grows(&self) -> bool {
        self.slots.iter().any(|slot| slot.grows())
    }

    /// The same statistics, having seen nothing.
    pub(crate) fn emptied(&self) -> Self {
        Self { slots: self.slots.iter().map(|slot| slot.emptied()).collect() }
    }

    pub(crate) fn stage(&self, input: &I) -> Result<Vec<Batch>> {
        self.slots.iter().map(|slot| slot.stage(input)).collect()
    }

    pub(crate) fn screen(&self, batches: Vec<Batch>) -> Result<Vec<Rows>> {
        let screen = |(slot, batch): (&dyn Slot<I>, Batch)| {
            let mut screen = Screen::new(batch.read()?);
            slot.screen(&mut screen)?;
            screen.finish()
        };
        self.slots.iter().map(Box::as_ref).zip(batches).map(screen).collect()
    }

    pub(crate) fn fold(&mut self, tables: &[Rows]) {
        self.slots.iter_mut().zip(tables).for_each(|(slot, rows)| slot.fold(rows));
    }

    /// `other` must come from an equal definition.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.slots
            .iter_mut()
            .zip(&other.slots)
            .for_each(|(slot, other)| slot.merge(other.as_ref()));
    }

    pub(crate) fn write(&self, words: &mut Vec<u64>) {
        self.slots.iter().for_each(|slot| slot.write(words));
    }

    /// The same statistics with the states that `write` wrote, unless the words don't fit.
    pub(crate) fn read(&self, words: &mut Words) -> Option<Self> {
        let mut states = self.emptied();
        states.slots.iter_mut().try_for_each(|slot| slot.read(words))?;
        Some(states)
    }
}

impl<I: 'static> Clone for States<I> {
    fn clone(&self) -> Self {
        Self { slots: self.slots.iter().map(|slot| slot.cloned()).collect() }
    }
}

#[derive(Clone)]
struct Kept<S: Statistic> {
    statistic: S,
    state: S::State,
}

/// [`Kept`] without its type, so that the code above is compiled once for each kind of input.
trait Slot<I>: Any + Send + Sync {
    fn stage(&self, input: &I) -> Result<Batch>;
    fn screen(&self, screen: &mut Screen) -> Result<()>;
    fn fold(&mut self, rows: &Rows);
    fn merge(&mut self, other: &dyn Slot<I>);
    fn write(&self, words: &mut Vec<u64>);
    fn read(&mut self, words: &mut Words) -> Option<()>;
    fn grows(&self) -> bool;
    fn emptied(&self) -> Box<dyn Slot<I>>;
    fn cloned(&self) -> Box<dyn Slot<I>>;
}

fn downcast<S: Statistic>(slot: &dyn Slot<S::Input>) -> Option<&Kept<S>> {
    (slot as &dyn Any).downcast_ref()
}

impl<S: Statistic> Slot<S::Input> for Kept<S> {
    fn stage(&self, input: &S::Input) -> Result<Batch> {
        self.statistic.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.statistic.screen(screen)
    }

    fn fold(&mut self, rows: &Rows) {
        self.statistic.fold(&mut self.state, rows);
    }

    fn merge(&mut self, other: &dyn Slot<S::Input>) {
        let other = downcast::<S>(other).expect("metrics of one name keep the same statistics");
        self.state.merge(&other.state);
    }

    fn write(&self, words: &mut Vec<u64>) {
        self.state.write(words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        self.state.read(words)
    }

    fn grows(&self) -> bool {
        self.statistic.grows()
    }

    fn emptied(&self) -> Box<dyn Slot<S::Input>> {
        Box::new(Self { statistic: self.statistic.clone(), state: self.statistic.empty() })
    }

    fn cloned(&self) -> Box<dyn Slot<S::Input>> {
        Box::new(self.clone())
    }
}

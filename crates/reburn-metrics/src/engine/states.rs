//! The distinct statistics of a metric, each with its state.

use std::any::Any;

use super::batch::{Batch, Rows};
use super::memory::Footprint;
use super::screen::Screen;
use crate::custom::Statistic;
use crate::state::sealed::{Stored, Words};
use crate::{Definition, Result};

/// The statistics that a definition reads. One that another covers is kept only once.
pub struct States<I> {
    slots: Vec<Box<dyn AnyKept<I>>>,
    footprint: Footprint,
}

impl<I: 'static> States<I> {
    /// Checks a definition's settings and their total memory, and only then makes its states.
    pub(crate) fn of(definition: &impl Definition<Input = I>) -> Result<Self> {
        let mut planned = Self { slots: Vec::new(), footprint: Footprint::default() };
        definition.plan(&mut planned)?;
        let states = planned.slots.iter().map(|slot| slot.footprint());
        planned.footprint = states.fold(planned.footprint, Footprint::and);
        planned.footprint.check(0, 1)?;
        planned.reset();
        Ok(planned)
    }

    /// Plans a statistic, and the reading of one value from it.
    pub(crate) fn require<S: Statistic<Input = I>>(&mut self, statistic: S, value: Footprint) {
        self.footprint = std::mem::take(&mut self.footprint).and(value);
        if self.find(&statistic).is_none() {
            let covered = |kept: &Kept<S>| statistic.covers(&kept.statistic);
            self.slots.retain(|slot| !downcast(slot.as_ref()).is_some_and(covered));
            self.slots.push(Box::new(Kept { state: Default::default(), statistic }));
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

    pub(crate) fn footprint(&self) -> &Footprint {
        &self.footprint
    }

    pub(crate) fn reset(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.reset());
    }

    /// The same statistics, having seen nothing.
    pub(crate) fn emptied(&self) -> Self {
        let slots = self.slots.iter().map(|slot| slot.emptied()).collect();
        Self { slots, footprint: self.footprint.clone() }
    }

    pub(crate) fn stage(&self, input: &I) -> Result<Vec<Batch>> {
        self.slots.iter().map(|slot| slot.stage(input)).collect()
    }

    pub(crate) fn screen(&self, batches: Vec<Batch>) -> Result<Vec<Rows>> {
        let screen = |(slot, batch): (&dyn AnyKept<I>, Batch)| {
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
        let slots = self.slots.iter().map(|slot| slot.cloned()).collect();
        Self { slots, footprint: self.footprint.clone() }
    }
}

#[derive(Clone)]
struct Kept<S: Statistic> {
    statistic: S,
    state: S::State,
}

/// [`Kept`] without its type, so that the code above is compiled once for each kind of input.
trait AnyKept<I>: Any + Send + Sync {
    fn stage(&self, input: &I) -> Result<Batch>;
    fn screen(&self, screen: &mut Screen) -> Result<()>;
    fn fold(&mut self, rows: &Rows);
    fn merge(&mut self, other: &dyn AnyKept<I>);
    fn write(&self, words: &mut Vec<u64>);
    fn read(&mut self, words: &mut Words) -> Option<()>;
    fn grows(&self) -> bool;
    fn footprint(&self) -> Footprint;
    fn reset(&mut self);
    fn emptied(&self) -> Box<dyn AnyKept<I>>;
    fn cloned(&self) -> Box<dyn AnyKept<I>>;
}

fn downcast<S: Statistic>(slot: &dyn AnyKept<S::Input>) -> Option<&Kept<S>> {
    (slot as &dyn Any).downcast_ref()
}

impl<S: Statistic> AnyKept<S::Input> for Kept<S> {
    fn stage(&self, input: &S::Input) -> Result<Batch> {
        self.statistic.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.statistic.screen(screen)
    }

    fn fold(&mut self, rows: &Rows) {
        self.statistic.fold(&mut self.state, rows);
    }

    fn merge(&mut self, other: &dyn AnyKept<S::Input>) {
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

    fn footprint(&self) -> Footprint {
        self.statistic.state_footprint()
    }

    fn reset(&mut self) {
        // Freed first, since there may be no room for two.
        self.state = Default::default();
        self.state = self.statistic.empty();
    }

    fn emptied(&self) -> Box<dyn AnyKept<S::Input>> {
        Box::new(Self { statistic: self.statistic.clone(), state: self.statistic.empty() })
    }

    fn cloned(&self) -> Box<dyn AnyKept<S::Input>> {
        Box::new(self.clone())
    }
}

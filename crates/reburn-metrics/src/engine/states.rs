//! The distinct statistics of a metric, each with its state.

use std::any::Any;
use std::vec::IntoIter;

use super::batch::{Batch, Rows};
use super::memory::Footprint;
use super::records::Draw;
use super::screen::Screen;
use crate::custom::Statistic;
use crate::state::sealed::{Stored, Words};
use crate::{Definition, Result};

/// The statistics that a definition reads. One that another covers is kept only once.
pub struct States<I> {
    slots: Vec<Box<dyn Slot<I>>>,
    footprint: Footprint,
}

impl<I: 'static> States<I> {
    /// Checks a definition's settings and their total memory, and only then makes its states.
    pub(crate) fn of(definition: &impl Definition<Input = I>) -> Result<Self> {
        let mut planned = Self::planned(definition)?;
        planned.footprint.check(0, 1)?;
        planned.reset();
        Ok(planned)
    }

    /// A definition's statistics, whose states are made by the first reset.
    pub(crate) fn planned(definition: &impl Definition<Input = I>) -> Result<Self> {
        let mut planned = Self { slots: Vec::new(), footprint: Footprint::default() };
        definition.plan(&mut planned)?;
        let states = planned.slots.iter().map(|slot| slot.footprint());
        planned.footprint = states.fold(planned.footprint, Footprint::and);
        Ok(planned)
    }

    pub(super) fn push(&mut self, slot: impl Slot<I>) {
        self.slots.push(Box::new(slot));
    }

    /// The slots of one type.
    pub(super) fn all<S: Slot<I>>(&self) -> impl Iterator<Item = &S> {
        self.slots.iter().filter_map(|slot| (slot.as_ref() as &dyn Any).downcast_ref())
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
        self.all::<Kept<S>>().find(|kept| kept.statistic.covers(statistic))
    }

    /// The number of statistics, each of which stages one table.
    pub(crate) fn len(&self) -> usize {
        self.slots.iter().map(|slot| slot.tables()).sum()
    }

    /// How a bootstrap may draw from each table.
    pub(crate) fn draws(&self) -> Vec<Draw> {
        self.slots.iter().flat_map(|slot| slot.draws()).collect()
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
        let mut batches = Vec::new();
        self.slots.iter().try_for_each(|slot| slot.stage(input, &mut batches))?;
        Ok(batches)
    }

    pub(crate) fn screen(&self, batches: Vec<Batch>) -> Result<Vec<Rows>> {
        let (mut batches, mut tables) = (batches.into_iter(), Vec::new());
        self.slots.iter().try_for_each(|slot| slot.screen(&mut batches, &mut tables))?;
        Ok(tables)
    }

    pub(crate) fn fold(&mut self, mut tables: &[Rows]) {
        for slot in &mut self.slots {
            let own;
            (own, tables) = tables.split_at(slot.tables());
            slot.fold(own);
        }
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
        states.fill(words).map(|()| states)
    }

    /// Reads the words into states that have seen nothing.
    pub(super) fn fill(&mut self, words: &mut Words) -> Option<()> {
        self.slots.iter_mut().try_for_each(|slot| slot.read(words))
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

/// One statistic, or those of a wrapped definition, without their types. So the code above is
/// compiled once for each kind of input.
pub(super) trait Slot<I>: Any + Send + Sync {
    /// How many tables `stage` adds, `screen` moves and `fold` is given.
    fn tables(&self) -> usize;
    fn draws(&self) -> Vec<Draw>;
    fn stage(&self, input: &I, batches: &mut Vec<Batch>) -> Result<()>;
    fn screen(&self, batches: &mut IntoIter<Batch>, tables: &mut Vec<Rows>) -> Result<()>;
    fn fold(&mut self, tables: &[Rows]);
    fn merge(&mut self, other: &dyn Slot<I>);
    fn write(&self, words: &mut Vec<u64>);
    fn read(&mut self, words: &mut Words) -> Option<()>;
    fn grows(&self) -> bool;
    fn footprint(&self) -> Footprint;
    fn reset(&mut self);
    fn emptied(&self) -> Box<dyn Slot<I>>;
    fn cloned(&self) -> Box<dyn Slot<I>>;
}

fn downcast<S: Statistic>(slot: &dyn Slot<S::Input>) -> Option<&Kept<S>> {
    (slot as &dyn Any).downcast_ref()
}

impl<S: Statistic> Slot<S::Input> for Kept<S> {
    fn tables(&self) -> usize {
        1
    }

    fn draws(&self) -> Vec<Draw> {
        vec![Draw::of::<S>()]
    }

    fn stage(&self, input: &S::Input, batches: &mut Vec<Batch>) -> Result<()> {
        batches.push(self.statistic.stage(input)?);
        Ok(())
    }

    fn screen(&self, batches: &mut IntoIter<Batch>, tables: &mut Vec<Rows>) -> Result<()> {
        let mut screen = Screen::new(batches.next().expect("it was staged").read()?);
        self.statistic.screen(&mut screen)?;
        tables.push(screen.finish()?);
        Ok(())
    }

    fn fold(&mut self, tables: &[Rows]) {
        self.statistic.fold(&mut self.state, &tables[0]);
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

    fn footprint(&self) -> Footprint {
        self.statistic.state_footprint()
    }

    fn reset(&mut self) {
        // Freed first, since there may be no room for two.
        self.state = Default::default();
        self.state = self.statistic.empty();
    }

    fn emptied(&self) -> Box<dyn Slot<S::Input>> {
        Box::new(Self { statistic: self.statistic.clone(), state: self.statistic.empty() })
    }

    fn cloned(&self) -> Box<dyn Slot<S::Input>> {
        Box::new(self.clone())
    }
}

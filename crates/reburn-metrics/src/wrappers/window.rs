//! A metric over the latest batches.

use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::engine::memory::SMALL;
use crate::error::ensure;
use crate::state::read_len;
use crate::{Definition, Error, Metric, Result, Saved};

/// A metric over the last few updates only, as for a running loss.
///
/// The batches in the window are pooled: this is not a mean of their values.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut loss = Window::new(Mean::new(), 2)?;
/// for value in [100.0, 1.0, 3.0] {
///     loss.update(value)?;
/// }
/// assert_eq!(loss.compute()?, Some(2.0));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Window<D: Definition> {
    empty: Metric<D>,
    batches: VecDeque<Metric<D>>,
    size: usize,
}

impl<D: Definition> Window<D> {
    /// A window of `size` updates, each of which keeps a state of its own.
    ///
    /// If a state takes a megabyte or more, the full window must fit in memory. Smaller ones are
    /// taken to grow with the data, so that `size` can stand for "no limit".
    pub fn new(definition: D, size: usize) -> Result<Self> {
        ensure!(size > 0, Config, "Window::new: the size is 0; give at least 1");
        let empty = definition.init()?;
        let footprint = empty.footprint();
        if footprint.state >= SMALL {
            // One more state holds the batch that arrives, or the pooled ones.
            let place = |error: Error| error.within(format_args!("Window::new: {size} updates"));
            footprint.check(1, size.saturating_add(1)).map_err(place)?;
        }
        Ok(Self { empty, batches: VecDeque::new(), size })
    }

    /// Adds a batch as [`Metric::update`] does, and drops the oldest if the window is full.
    pub fn update(&mut self, input: impl Into<D::Input>) -> Result<()> {
        self.add(|batch| batch.update(input))
    }

    /// Adds a batch, and returns the value of that batch alone.
    pub fn forward(&mut self, input: impl Into<D::Input>) -> Result<D::Output> {
        self.add(|batch| batch.forward(input))
    }

    /// The value of the batches in the window.
    pub fn compute(&self) -> Result<D::Output> {
        let mut pooled = self.empty.clone();
        self.batches.iter().try_for_each(|batch| pooled.absorb(batch, "compute"))?;
        pooled.compute()
    }

    /// Empties the window.
    pub fn reset(&mut self) {
        self.batches = VecDeque::new();
    }

    /// The state of every batch in the window.
    pub fn save(&self) -> Result<Saved> {
        let room = self.empty.footprint().check_copies(self.batches.len());
        room.map_err(|error| error.within("Window::save"))?;
        let mut words = vec![self.batches.len() as u64];
        self.batches.iter().try_for_each(|batch| batch.write(&mut words))?;
        Ok(Saved::new(&self.describe()?, words))
    }

    /// Replaces the state by one that a window configured alike has saved.
    pub fn load(&mut self, saved: &Saved) -> Result<()> {
        let within = |error: Error| error.within("Window::load");
        let footprint = self.empty.footprint();
        footprint
            .check_copies((saved.bytes() / footprint.state.max(1.0)) as usize)
            .map_err(within)?;
        let batches = saved.open(&self.describe()?, |words| {
            let len = read_len(words).filter(|&len| len <= self.size)?;
            (0..len).map(|_| self.empty.read(words)).collect()
        });
        self.batches = batches.map_err(within)?;
        Ok(())
    }

    fn add<T>(&mut self, update: impl FnOnce(&mut Metric<D>) -> Result<T>) -> Result<T> {
        let mut batch = self.empty.clone();
        let outcome = update(&mut batch)?;
        if self.batches.len() == self.size {
            self.batches.pop_front();
        }
        self.batches.push_back(batch);
        Ok(outcome)
    }

    fn describe(&self) -> Result<Value> {
        Ok(
            json!({ "metric": "Window", "size": self.size, "of": self.empty.definition().describe()? }),
        )
    }
}

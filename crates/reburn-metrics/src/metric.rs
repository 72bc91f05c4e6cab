//! The accumulator that every definition starts.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::engine::memory::Footprint;
use crate::engine::states::States;
use crate::engine::stream::Stream;
use crate::saved::check_same;
use crate::state::sealed::Words;
use crate::{Definition, Error, Result, Saved};

/// A metric that accumulates batches. [`Definition::init`] makes one.
///
/// Its state is plain numbers on the host, so it holds no graph, and takes batches from any
/// device. A clone is an independent snapshot. An operation that fails changes nothing.
///
/// ```
/// use reburn_metrics::prelude::*;
///
/// let mut mean = Mean::new().init()?;
/// assert_eq!(mean.compute()?, None);
///
/// mean.update([1.0, 2.0])?;
/// assert_eq!(mean.forward([6.0])?, Some(6.0)); // this batch alone
/// assert_eq!(mean.compute()?, Some(3.0)); // all so far
///
/// let mut shard = Mean::new().init()?;
/// shard.update([7.0])?;
/// mean.merge(&shard)?;
/// assert_eq!(mean.compute()?, Some(4.0));
///
/// mean.reset();
/// assert_eq!(mean.compute()?, None);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
pub struct Metric<D: Definition> {
    definition: D,
    // Locked so that `compute` can fold in the batches in flight through a shared reference.
    stream: Mutex<Stream<D::Input>>,
}

impl<D: Definition> Metric<D> {
    /// Adds a batch. See [`input`](crate::input) for what converts into one.
    ///
    /// Tensors on a GPU stay there, until [`compute`](Self::compute) or until 256 batches or 2²³
    /// values have come together. Then a thread reads them, as it does the first batch and one of
    /// over 2²⁰ values, so this waits only for a device that is far behind. Shapes are checked at
    /// once. A batch that turns out to hold a bad value is left out, and `compute` reports it.
    pub fn update(&mut self, input: impl Into<D::Input>) -> Result<()> {
        self.stream().update(&input.into()).map_err(self.within("update"))
    }

    /// Adds a batch, and returns the value of that batch alone. This waits for the device.
    pub fn forward(&mut self, input: impl Into<D::Input>) -> Result<D::Output> {
        let alone = self.stream().forward(&input.into()).map_err(self.within("forward"))?;
        Ok(self.definition.read(&alone))
    }

    /// The value of all batches since the last reset. This waits for the device.
    ///
    /// # Errors
    ///
    /// If a batch from a GPU held a bad value. The error stays until [`reset`](Self::reset),
    /// [`load`](Self::load) or [`take_error`](Self::take_error).
    pub fn compute(&self) -> Result<D::Output> {
        let mut stream = self.stream();
        Ok(self.definition.read(stream.settle().map_err(self.within("compute"))?))
    }

    /// Takes the error that `compute` would report, so that the good batches can be read.
    pub fn take_error(&mut self) -> Option<Error> {
        self.stream().take_failure().map(self.within("update"))
    }

    /// Forgets all batches, and frees the memory that they took.
    pub fn reset(&mut self) {
        self.stream().reset();
    }

    /// Adds all that `other` has seen. The two must be configured alike.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let alike = || check_same(&self.definition.describe()?, &other.definition.describe()?);
        alike().map_err(self.within("merge"))?;
        self.absorb(other, "merge")
    }

    /// The state, in a versioned form that serde can store.
    pub fn save(&self) -> Result<Saved> {
        let save = || {
            let mut words = Vec::new();
            self.write(&mut words)?;
            Ok(Saved::new(&self.definition.describe()?, words))
        };
        save().map_err(self.within("save"))
    }

    /// Replaces the state by one that a metric configured alike has saved.
    pub fn load(&mut self, saved: &Saved) -> Result<()> {
        let load = || {
            self.footprint().check_copies(1)?;
            saved.open(&self.definition.describe()?, |words| self.read(words))
        };
        *self = load().map_err(self.within("load"))?;
        Ok(())
    }

    /// What this metric measures.
    pub fn definition(&self) -> &D {
        &self.definition
    }

    /// How many distinct statistics each update computes. Members of a collection may share one.
    pub fn statistic_count(&self) -> usize {
        self.stream().layout().len()
    }

    /// Whether the state grows with the data, as it does for exact curves, ranks and quantiles.
    pub fn grows(&self) -> bool {
        self.stream().layout().grows()
    }

    pub(crate) fn new(definition: D) -> Result<Self> {
        let within = |error: Error| error.within(format_args!("{}::init", definition.name()));
        let states = States::of(&definition).map_err(within)?;
        Ok(Self { definition, stream: Mutex::new(Stream::new(states)) })
    }

    /// Merges a metric that is known to be configured alike.
    pub(crate) fn absorb(&mut self, other: &Self, operation: &'static str) -> Result<()> {
        let merge = || {
            self.stream().settle()?.merge(other.stream().settle()?);
            Ok(())
        };
        merge().map_err(self.within(operation))
    }

    /// The memory that the settings ask for.
    pub(crate) fn footprint(&self) -> Footprint {
        self.stream().layout().footprint().clone()
    }

    pub(crate) fn write(&self, words: &mut Vec<u64>) -> Result<()> {
        self.footprint().check_copies(1)?;
        self.stream().settle().map(|states| states.write(words))
    }

    /// A metric like this one, with the state that `write` wrote.
    pub(crate) fn read(&self, words: &mut Words) -> Option<Self> {
        Some(self.with_stream(Stream::new(self.stream().layout().read(words)?)))
    }

    fn with_stream(&self, stream: Stream<D::Input>) -> Self {
        Self { definition: self.definition.clone(), stream: Mutex::new(stream) }
    }

    fn stream(&self) -> MutexGuard<'_, Stream<D::Input>> {
        self.stream.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn within(&self, operation: &'static str) -> impl Fn(Error) -> Error {
        move |error| error.within(format_args!("{}::{operation}", self.definition.name()))
    }
}

impl<D: Definition> Clone for Metric<D> {
    fn clone(&self) -> Self {
        self.with_stream(self.stream().clone())
    }
}

impl<D: Definition + fmt::Debug> fmt::Debug for Metric<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metric").field("definition", &self.definition).finish_non_exhaustive()
    }
}

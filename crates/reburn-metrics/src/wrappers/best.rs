//! A metric's history over epochs.

use std::fmt;

use serde_json::{Value, json};

use crate::error::ensure;
use crate::state::read_len;
use crate::state::sealed::{StoredKey, Words};
use crate::{Definition, Error, Goal, Metric, Report, Result, Saved, Scalar};

/// How a saved history spells an undefined epoch, and one that is NaN. Both are NaNs' bits.
const UNDEFINED: u64 = 0x7ff8_0000_0000_0000;
const DIVERGED: u64 = 0xfff8_0000_0000_0000;

/// Tracks a metric from epoch to epoch, and knows the best so far.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut loss = Best::new(Mean::new(), Goal::Minimize)?;
/// for value in [3.0, 1.0, 2.0] {
///     loss.update(value)?;
///     loss.end_epoch()?;
/// }
/// assert_eq!(loss.best(), Some((1, 1.0)));
/// assert_eq!(loss.epochs_since_best(), Some(1));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone)]
pub struct Best<D: Definition> {
    epoch: Metric<D>,
    goal: Goal,
    judge: Judge<D::Output>,
    history: Vec<Option<f64>>,
    reports: Vec<Report>,
}

/// How an epoch's value gives the number that it is judged by.
enum Judge<V> {
    Scalar(fn(&V) -> Option<f64>),
    /// The name of an entry, and the value as a report.
    Entry(String, fn(&V) -> &Report),
}

impl<V> Clone for Judge<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Scalar(number) => Self::Scalar(*number),
            Self::Entry(name, report) => Self::Entry(name.clone(), *report),
        }
    }
}

impl<D: Definition<Output: Scalar>> Best<D> {
    /// Starts the first epoch.
    pub fn new(definition: D, goal: Goal) -> Result<Self> {
        Self::start(definition, goal, Judge::Scalar(Scalar::scalar))
    }
}

impl<D: Definition<Output = Report>> Best<D> {
    /// Tracks a collection, whose epochs are judged by one entry of their reports.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let metrics = Collection::new().with("mean", Mean::new()).with("worst", Max::new());
    /// let mut losses = Best::by("mean", metrics, Goal::Minimize)?;
    /// for epoch in [[3.0, 3.0], [0.0, 4.0]] {
    ///     losses.update(epoch)?;
    ///     losses.end_epoch()?;
    /// }
    /// assert_eq!(losses.best(), Some((1, 2.0)));
    /// assert_eq!(losses.reports()[1]["worst"], Some(4.0));
    /// assert_eq!(losses.best_of("worst", Goal::Minimize)?, Some((0, 3.0)));
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    pub fn by(entry: impl Into<String>, definition: D, goal: Goal) -> Result<Self> {
        let entry = entry.into();
        let best = Self::start(definition, goal, Judge::Entry(entry.clone(), |report| report))?;
        // A state that grows may gain entries with its data, so there a wrong name shows later.
        if !best.epoch.grows() {
            entry_of(&best.compute()?, &entry).map_err(|error| error.within("Best::by"))?;
        }
        Ok(best)
    }

    /// The report of each finished epoch.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }

    /// [`best`](Self::best) by any entry. It fails if epochs have finished, and none has the entry.
    pub fn best_of(&self, entry: &str, goal: Goal) -> Result<Option<(usize, f64)>> {
        let values = || self.reports.iter().map(|report| report.get(entry));
        if let Some(last) = self.reports.last().filter(|_| values().all(|value| value.is_none())) {
            entry_of(last, entry).map_err(|error| error.within("Best::best_of"))?;
        }
        Ok(best(values().map(Option::flatten), goal))
    }
}

impl<D: Definition> Best<D> {
    fn start(definition: D, goal: Goal, judge: Judge<D::Output>) -> Result<Self> {
        let epoch = definition.init()?;
        Ok(Self { epoch, goal, judge, history: Vec::new(), reports: Vec::new() })
    }

    /// Adds a batch to the current epoch, as [`Metric::update`] does.
    pub fn update(&mut self, input: impl Into<D::Input>) -> Result<()> {
        self.epoch.update(input)
    }

    /// The value of the current epoch so far.
    pub fn compute(&self) -> Result<D::Output> {
        self.epoch.compute()
    }

    /// The current epoch's metric, for its other methods, such as `forward` and `merge`.
    pub fn current_mut(&mut self) -> &mut Metric<D> {
        &mut self.epoch
    }

    /// Records the current epoch's value, returns it, and starts the next epoch.
    pub fn end_epoch(&mut self) -> Result<D::Output> {
        let value = self.epoch.compute()?;
        match &self.judge {
            Judge::Scalar(number) => self.history.push(number(&value)),
            Judge::Entry(name, report) => {
                let number = entry_of(report(&value), name);
                self.history.push(number.map_err(|error| error.within("Best::end_epoch"))?);
                self.reports.push(report(&value).clone());
            }
        }
        self.epoch.reset();
        Ok(value)
    }

    /// The best finished epoch, counting from 0, and its value. Of equal ones it is the first.
    /// An epoch that is undefined or NaN is never the best.
    pub fn best(&self) -> Option<(usize, f64)> {
        best(self.history.iter().copied(), self.goal)
    }

    /// How many epochs have finished since the best: 0 says to save the model, many to stop.
    pub fn epochs_since_best(&self) -> Option<usize> {
        self.best().map(|(epoch, _)| self.history.len() - 1 - epoch)
    }

    /// The value of each finished epoch.
    pub fn history(&self) -> &[Option<f64>] {
        &self.history
    }

    /// Forgets the history and the current epoch.
    pub fn reset(&mut self) {
        (self.history, self.reports) = (Vec::new(), Vec::new());
        self.epoch.reset();
    }

    /// The history and the current epoch's state.
    pub fn save(&self) -> Result<Saved> {
        let mut words = vec![self.history.len() as u64];
        words.extend(self.history.iter().copied().map(word));
        for Report { entries } in &self.reports {
            words.push(entries.len() as u64);
            for (name, value) in entries {
                StoredKey::write(name, &mut words);
                words.push(word(*value));
            }
        }
        self.epoch.write(&mut words)?;
        Ok(Saved::new(&self.describe()?, words))
    }

    /// Replaces both by what a tracker configured alike has saved.
    pub fn load(&mut self, saved: &Saved) -> Result<()> {
        let within = |error: Error| error.within("Best::load");
        self.epoch.footprint().check_copies(1).map_err(within)?;
        let state = saved.open(&self.describe()?, |words| {
            let len = read_len(words)?;
            let history = words.take(len).map(number).collect();
            let reported = if matches!(self.judge, Judge::Entry(..)) { len } else { 0 };
            let reports = (0..reported).map(|_| read_report(words)).collect::<Option<_>>()?;
            Some((history, reports, self.epoch.read(words)?))
        });
        (self.history, self.reports, self.epoch) = state.map_err(within)?;
        Ok(())
    }

    fn describe(&self) -> Result<Value> {
        let of = self.epoch.definition().describe()?;
        let mut description = json!({ "metric": "Best", "goal": self.goal, "of": of });
        if let Judge::Entry(name, _) = &self.judge {
            description["by"] = name.as_str().into();
        }
        Ok(description)
    }
}

impl<D: Definition + fmt::Debug> fmt::Debug for Best<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut best = f.debug_struct("Best");
        best.field("epoch", &self.epoch).field("goal", &self.goal);
        best.field("history", &self.history).finish_non_exhaustive()
    }
}

fn best(values: impl Iterator<Item = Option<f64>>, goal: Goal) -> Option<(usize, f64)> {
    let epochs = values.map(|value| value.unwrap_or(f64::NAN)).enumerate();
    epochs.filter(|(_, value)| !value.is_nan()).reduce(|best, next| {
        let better = match goal {
            Goal::Maximize => next.1 > best.1,
            Goal::Minimize => next.1 < best.1,
        };
        if better { next } else { best }
    })
}

fn entry_of(report: &Report, name: &str) -> Result<Option<f64>> {
    let (entry, names) = (report.get(name), || report.iter().map(|it| it.0).collect::<Vec<_>>());
    ensure!(entry.is_some(), Config, "there is no entry {name:?}; give one of {:?}", names());
    Ok(entry.flatten())
}

fn word(value: Option<f64>) -> u64 {
    value.map_or(UNDEFINED, |value| if value.is_nan() { DIVERGED } else { value.to_bits() })
}

fn number(&word: &u64) -> Option<f64> {
    (word != UNDEFINED).then(|| f64::from_bits(word))
}

fn read_report(words: &mut Words) -> Option<Report> {
    let len = read_len(words)?;
    let entry = |_| Some((<String as StoredKey>::read(words)?, number(words.next()?)));
    Some(Report { entries: (0..len).map(entry).collect::<Option<_>>()? })
}

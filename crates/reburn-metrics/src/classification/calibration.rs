//! Whether a classifier's probabilities come true as often as they claim.

use serde::{Deserialize, Serialize};

use super::summary::Summary;
use super::task::{Task, Unit};
use crate::Result;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::Labelled;
use crate::math::weighted_mean;
use crate::options::with_fill;
use crate::state::Totals;

/// The gap between confidence and frequency, over the bins of [`Reliability`].
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let ece = CalibrationError::new(Task::binary(Predictions::Probabilities));
/// assert_eq!(ece.evaluate(([0.75, 0.75], [1, 0])), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CalibrationError {
    #[serde(flatten)]
    reliability: Reliability,
    #[serde(rename = "norm")]
    norm: Norm,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

/// How [`CalibrationError`] combines the gaps of its bins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Norm {
    /// Their weighted mean: the expected calibration error.
    L1,
    /// Their weighted root mean square.
    L2,
    /// The largest.
    Max,
}

impl CalibrationError {
    /// The expected calibration error over 15 bins.
    pub fn new(task: Task) -> Self {
        Self { reliability: Reliability::new(task), norm: Norm::L1, fill: None }
    }

    /// Sets the number of bins.
    #[must_use]
    pub fn with_bins(self, bins: usize) -> Self {
        Self { reliability: self.reliability.with_bins(bins), ..self }
    }

    /// Sets how the bins are combined.
    #[must_use]
    pub fn with_norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    with_fill!();
}

impl Measure for CalibrationError {
    const NAME: &str = "CalibrationError";
    type Statistic = Reliability;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.reliability.check()
    }

    fn statistic(&self) -> Reliability {
        self.reliability
    }

    fn value(&self, state: &StateOf<Self>) -> Option<f64> {
        let bins = self.reliability.value(state).into_iter();
        let gaps = bins.map(|bin| ((bin.confidence - bin.frequency).abs(), bin.weight));
        let error = match self.norm {
            Norm::L1 => weighted_mean(gaps.map(|(gap, w)| (Some(gap), w)), None),
            Norm::L2 => {
                weighted_mean(gaps.map(|(gap, w)| (Some(gap * gap), w)), None).map(f64::sqrt)
            }
            Norm::Max => gaps.map(|(gap, _)| gap).reduce(f64::max),
        };
        error.or(self.fill)
    }
}

/// The data of a reliability diagram: the bins that hold samples, of equal width, in ascending order.
///
/// A binary or multilabel task bins the probability of each label, against how often it is present.
/// A multiclass task bins the best class's probability, against how often it is right.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let reliability = Reliability::new(Task::binary(Predictions::Probabilities)).with_bins(2);
/// let bins = reliability.evaluate(([0.5, 1.0], [0, 1]))?;
/// assert_eq!((bins[0].low, bins[0].confidence, bins[0].frequency), (0.5, 0.75, 0.5));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Reliability {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "bins")]
    bins: usize,
}

/// One bin of [`Reliability`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReliabilityBin {
    /// The lower edge, which belongs to the bin.
    pub low: f64,
    /// The upper edge, which belongs to the next bin, if there is one.
    pub high: f64,
    /// The mean predicted probability.
    pub confidence: f64,
    /// How often the prediction came true.
    pub frequency: f64,
    /// The total weight of the samples.
    pub weight: f64,
}

impl Reliability {
    /// The diagram with 15 bins.
    pub fn new(task: Task) -> Self {
        Self { task, bins: 15 }
    }

    /// Sets the number of bins.
    #[must_use]
    pub fn with_bins(self, bins: usize) -> Self {
        Self { bins, ..self }
    }

    fn edge(&self, bin: usize) -> f64 {
        self.task.edge(bin.min(self.bins), self.bins)
    }

    /// TorchMetrics gives probability 1 a bin of its own.
    fn last_bin(&self) -> usize {
        self.bins - usize::from(!self.task.convention.is_torchmetrics())
    }
}

impl Measure for Reliability {
    const NAME: &str = "Reliability";
    type Statistic = Self;
    type Value = Vec<ReliabilityBin>;

    fn check(&self) -> Result<()> {
        ensure!(self.bins > 0, Config, "there are 0 bins; give at least 1");
        self.task.check_scores()
    }

    fn statistic(&self) -> Self {
        *self
    }

    fn value(&self, state: &StateOf<Self>) -> Vec<ReliabilityBin> {
        let bin = |(bin, (confidence, outcome)): (usize, &(Totals, Totals))| {
            let (low, high, weight) = (self.edge(bin), self.edge(bin + 1), outcome.weight());
            let (confidence, frequency) = (confidence.mean()?, outcome.mean()?);
            Some(ReliabilityBin { low, high, confidence, frequency, weight })
        };
        state.iter().enumerate().filter_map(bin).collect()
    }
}

impl Statistic for Reliability {
    type Input = Labelled;
    type State = Vec<(Totals, Totals)>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<(Totals, Totals), ()>(self.bins, "bins")
    }

    fn empty(&self) -> Self::State {
        vec![Default::default(); self.last_bin() + 1]
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.task.stage(input, Some(Summary::Confidence), Unit::Position)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.task.screen(screen, Some(Summary::Confidence))
    }

    fn fold(&self, state: &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            for (_, value, target) in self.task.entries(row) {
                let (confidence, outcome) = if self.task.is_multiclass() {
                    (value, f64::from(row.value(2) == target))
                } else {
                    (self.task.probability(value), target)
                };
                let single = self.task.convention.is_torchmetrics();
                let confidence = if single { f64::from(confidence as f32) } else { confidence };
                // Rounding can put the product on either side of an edge, so the nearest edge decides.
                let nearest = (confidence * self.bins as f64).round() as usize;
                let bin = nearest - usize::from(confidence < self.edge(nearest));
                let (confidences, outcomes) = &mut state[bin.min(self.last_bin())];
                confidences.add(confidence, row.weight());
                outcomes.add(outcome, row.weight());
            }
        }
    }
}

//! The generalized Dice score.

use burn::prelude::*;
use serde::Serialize;

use super::areas::{Areas, Regions, partial_quotients};
use crate::classification::Task;
use crate::custom::{Batch, Breakdown, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::graph::{Operands, quotient};
use crate::input::Labelled;
use crate::options::{per_class, with_fill};
use crate::state::Partial;
use crate::{Differentiable, Result};

/// How [`GeneralizedDice`] weighs a class by its true area in an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum AreaWeights {
    /// 1 / area², as Sudre et al. propose. TorchMetrics calls it `square`.
    #[default]
    InverseSquare,
    /// 1 / area. TorchMetrics calls it `simple`.
    Inverse,
    /// 1. TorchMetrics calls it `linear`.
    Equal,
}

/// The generalized Dice score of Sudre et al., averaged over images. It adds up an image's classes with
/// weights that make up for their sizes. One that is absent weighs as much as the smallest present.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let dice = GeneralizedDice::new(Task::multiclass(2, Predictions::Labels));
/// let missed_speck = ([[0, 0, 0]], [[0, 0, 1]]);
/// assert_eq!(dice.evaluate(missed_speck), Ok(Some(4.0 / 9.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct GeneralizedDice {
    #[serde(flatten)]
    scores: WeightedOverlaps,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl GeneralizedDice {
    /// The score with the weights 1 / area². Values for each class are the means of its Dice scores.
    pub fn new(task: Task) -> Self {
        let (regions, weights) = (Regions::new(task), AreaWeights::default());
        Self { scores: WeightedOverlaps { regions, weights, background: true }, fill: None }
    }

    /// Sets how a class is weighed.
    #[must_use]
    pub fn with_weights(mut self, weights: AreaWeights) -> Self {
        self.scores.weights = weights;
        self
    }

    /// Leaves class 0 out. Its pixels still count against the other classes.
    #[must_use]
    pub fn without_background(mut self) -> Self {
        self.scores.background = false;
        self
    }

    /// Counts a pixel towards each class by its probability. `on_graph` needs this, and one less its
    /// value is the generalized Dice loss.
    #[must_use]
    pub fn soft(mut self) -> Self {
        self.scores.regions.soft = true;
        self
    }

    with_fill!();
    per_class!();

    fn read(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.scores.regions.task.convention.fill(self.fill, 0.0))
    }
}

impl Measure for GeneralizedDice {
    const NAME: &str = "GeneralizedDice";
    type Statistic = WeightedOverlaps;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.scores.regions.check(self.scores.background)
    }

    fn statistic(&self) -> WeightedOverlaps {
        self.scores
    }

    fn value(&self, (images, _): &StateOf<Self>) -> Option<f64> {
        self.read(images)
    }
}

impl Breakdown for GeneralizedDice {
    fn parts(&self) -> usize {
        self.scores.regions.task.classes
    }

    fn values(&self, (_, classes): &StateOf<Self>) -> Vec<Option<f64>> {
        classes.iter().map(|class| self.read(class)).collect()
    }
}

impl Differentiable for GeneralizedDice {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.check()?;
        let WeightedOverlaps { regions, background, .. } = self.scores;
        let (Areas { shared, both, actual }, weights) = regions.on_graph(operands)?;
        let (counted, absent) =
            (regions.counted(background, &both), actual.clone().equal_scalar(0));
        let inverse = actual.mask_fill(absent.clone(), 1).recip();
        let present =
            (0..self.scores.power()).fold(inverse.ones_like(), |it, _| it * inverse.clone());
        let present = present.mask_fill(absent.clone(), 0) * counted.clone();
        let mut greatest = present.clone().max_dim(1);
        greatest = greatest.clone().mask_fill(greatest.equal_scalar(0), 1);
        let stand_in = greatest.expand(present.dims()) * f64::from(self.scores.weighs_absent());
        let classes = present.mask_where(absent, stand_in) * counted;
        let [shared, both] = [shared, both].map(|areas| (areas * classes.clone()).sum_dim(1));
        let (scores, defined) = partial_quotients(shared * 2.0, both);
        let defined =
            if regions.task.convention.is_torchmetrics() { defined.ones_like() } else { defined };
        Ok(quotient(weights.sum(scores), weights.sum(defined)).reshape([1]))
    }
}

/// The total of the images' generalized scores, and that of each class's Dice scores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WeightedOverlaps {
    #[serde(flatten)]
    regions: Regions,
    #[serde(rename = "weights")]
    weights: AreaWeights,
    #[serde(rename = "background")]
    background: bool,
}

impl WeightedOverlaps {
    fn power(&self) -> i32 {
        match self.weights {
            AreaWeights::InverseSquare => 2,
            AreaWeights::Inverse => 1,
            AreaWeights::Equal => 0,
        }
    }

    /// Given one image at a time, TorchMetrics puts 0 for an infinite weight.
    fn weighs_absent(&self) -> bool {
        self.power() == 0 || !self.regions.task.convention.is_torchmetrics()
    }

    fn score(&self, classes: &[Areas]) -> Option<f64> {
        let counted =
            classes.iter().enumerate().filter(|it| self.regions.counts(it.0, self.background));
        let weight = |areas: &Areas| (areas.actual > 0.0).then(|| areas.actual.powi(-self.power()));
        let greatest = counted.clone().filter_map(|(_, areas)| weight(areas)).reduce(f64::max);
        let stand_in = greatest.unwrap_or(1.0) * f64::from(self.weighs_absent());
        Areas::sum(counted.map(|(_, areas)| (*areas, weight(areas).unwrap_or(stand_in)))).dice()
    }
}

impl Statistic for WeightedOverlaps {
    type Input = Labelled;
    type State = (Partial, Vec<Partial>);

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Partial, Option<f64>>(self.regions.task.classes, "classes")
    }

    fn empty(&self) -> Self::State {
        (Partial::default(), vec![Partial::default(); self.regions.task.classes])
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.regions.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.regions.screen(screen)
    }

    fn fold(&self, (images, classes): &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            let areas = self.regions.areas(row);
            images.add(self.score(&areas), row.weight());
            classes
                .iter_mut()
                .zip(areas)
                .for_each(|(class, areas)| class.add(areas.dice(), row.weight()));
        }
    }
}

//! The Hausdorff distance between the outlines of regions.

use serde::Serialize;

use super::areas::Regions;
use super::nearest::{Point, Tree};
use crate::Result;
use crate::classification::Task;
use crate::custom::{Batch, Breakdown, Measure, Row, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::Labelled;
use crate::math::quantile;
use crate::options::{per_class, with_fill};
use crate::state::Partial;
use crate::state::sealed::Stored;

/// How the steps along the axes make the distance between two pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum PixelDistance {
    /// The root of the sum of their squares.
    #[default]
    Euclidean,
    /// The longest.
    Chessboard,
    /// Their sum.
    Taxicab,
}

/// How far a pixel of the predicted or the true outline can be from the other outline, averaged over
/// every class in every image. Images have up to three axes.
///
/// An outline is a region's pixels that have a side outside it. The distance is infinite if one region
/// is empty. If both are, the class is left out of that image unless there is a fill value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let hausdorff = HausdorffDistance::new(Task::binary(Predictions::Labels));
/// let line = ([[1, 1, 0, 0, 1]], [[1, 1, 0, 0, 0]]);
/// assert_eq!(hausdorff.evaluate(line), Ok(Some(3.0)));
/// assert_eq!(hausdorff.with_spacing([0.5]).evaluate(line), Ok(Some(1.5)));
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct HausdorffDistance {
    #[serde(flatten)]
    outlines: Outlines,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl HausdorffDistance {
    /// The Euclidean distance in pixels, both ways, for all classes.
    pub fn new(task: Task) -> Self {
        let outlines = Outlines {
            regions: Regions::new(task),
            background: true,
            distance: PixelDistance::Euclidean,
            spacing: None,
            directed: false,
            quantile: 1.0,
        };
        Self { outlines, fill: None }
    }

    /// Leaves class 0 out, as TorchMetrics does by default.
    #[must_use]
    pub fn without_background(mut self) -> Self {
        self.outlines.background = false;
        self
    }

    /// Sets how distance is measured.
    #[must_use]
    pub fn with_distance(mut self, distance: PixelDistance) -> Self {
        self.outlines.distance = distance;
        self
    }

    /// Sets a pixel's size along each axis.
    #[must_use]
    pub fn with_spacing(mut self, spacing: impl IntoIterator<Item = f64>) -> Self {
        self.outlines.spacing = Some(spacing.into_iter().collect());
        self
    }

    /// Measures only from the predicted outline to the true one.
    #[must_use]
    pub fn directed(mut self) -> Self {
        self.outlines.directed = true;
        self
    }

    /// Takes a quantile of each way's distances in place of the greatest. HD95 has 0.95.
    #[must_use]
    pub fn with_quantile(mut self, quantile: f64) -> Self {
        self.outlines.quantile = quantile;
        self
    }

    with_fill!();
    per_class!();
}

impl Measure for HausdorffDistance {
    const NAME: &str = "HausdorffDistance";
    type Statistic = Outlines;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let Outlines { regions, background, spacing, quantile, .. } = &self.outlines;
        let spacing = spacing.as_deref().unwrap_or_default();
        ensure!(
            spacing.iter().all(|size| *size > 0.0 && size.is_finite()),
            Config,
            "the spacing is {spacing:?}; give a positive size for each axis"
        );
        ensure!(
            (0.0..=1.0).contains(quantile),
            Config,
            "the quantile is {quantile}; give one from 0 to 1"
        );
        regions.check(*background)
    }

    fn statistic(&self) -> Outlines {
        self.outlines.clone()
    }

    fn value(&self, classes: &StateOf<Self>) -> Option<f64> {
        let mut all = Partial::default();
        classes.iter().for_each(|class| all.merge(class));
        all.mean(self.fill)
    }
}

impl Breakdown for HausdorffDistance {
    fn parts(&self) -> usize {
        self.outlines.regions.task.classes
    }

    fn values(&self, classes: &StateOf<Self>) -> Vec<Option<f64>> {
        classes.iter().map(|class| class.mean(self.fill)).collect()
    }
}

/// The total of each class's distances. A class that is left out has none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outlines {
    #[serde(flatten)]
    regions: Regions,
    #[serde(rename = "background")]
    background: bool,
    #[serde(rename = "distance")]
    distance: PixelDistance,
    #[serde(rename = "spacing")]
    spacing: Option<Vec<f64>>,
    #[serde(rename = "directed")]
    directed: bool,
    #[serde(rename = "quantile")]
    quantile: f64,
}

impl Outlines {
    /// Each class's outline in the predictions (column 0) or the targets (column 1).
    fn outlines(&self, image: Row, column: usize) -> Vec<Vec<Point>> {
        let (task, sides) = (&self.regions.task, image.list(0));
        let cut = if column == 0 { task.cut() } else { 0.5 };
        let class = |(at, (&value, &target)): (usize, (&f64, &f64))| match task.is_multiclass() {
            _ if task.ignores(target) => None,
            true => Some(value as usize),
            false => (value > cut).then_some(at % task.classes),
        };
        let classes: Vec<_> =
            image.values(column).iter().zip(image.values(1)).enumerate().map(class).collect();
        let mut outlines = vec![Vec::new(); task.classes];
        for (at, &own) in classes.iter().enumerate() {
            let Some(class) = own.filter(|&class| self.regions.counts(class, self.background))
            else {
                continue;
            };
            let (mut stride, mut point, mut inside) = (classes.len(), [0.0; 3], true);
            for (axis, side) in sides.iter().map(|&side| side as usize).enumerate() {
                stride /= side;
                let place = at / stride % side;
                point[axis] = place as f64 * self.spacing.as_ref().map_or(1.0, |sizes| sizes[axis]);
                inside = inside
                    && (1..side - 1).contains(&place)
                    && [classes[at - stride], classes[at + stride]] == [own; 2];
            }
            if !inside {
                outlines[class].push(point);
            }
        }
        outlines
    }

    fn one_way(&self, from: &[Point], to: &[Point]) -> Option<f64> {
        let length = |[a, b, c]: Point| match self.distance {
            PixelDistance::Euclidean => (a * a + b * b + c * c).sqrt(),
            PixelDistance::Chessboard => a.max(b).max(c),
            PixelDistance::Taxicab => a + b + c,
        };
        let tree = Tree::new(to);
        let mut distances: Vec<_> =
            from.iter().map(|&point| tree.nearest(point, &length)).collect();
        distances.sort_unstable_by(f64::total_cmp);
        quantile(&distances, self.quantile).or((!to.is_empty()).then_some(f64::INFINITY))
    }
}

impl Statistic for Outlines {
    type Input = Labelled;
    type State = Vec<Partial>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Partial, Option<f64>>(self.regions.task.classes, "classes")
    }

    fn empty(&self) -> Vec<Partial> {
        vec![Partial::default(); self.regions.task.classes]
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        let axes =
            self.regions.task.layout(input.predictions.shape(), input.targets.shape())?.leading;
        ensure!(
            (2..=4).contains(&axes.len()),
            Shape,
            "the targets have shape {:?}; give images along the first axis, each with 1 to 3 sides",
            input.targets.shape()
        );
        let (images, sides) = (axes[0], &axes[1..]);
        let spaced = self.spacing.as_ref().map_or(sides.len(), Vec::len);
        ensure!(
            spaced == sides.len(),
            Shape,
            "the images have the sides {sides:?}, and the spacing has {spaced} sizes; give one for each"
        );
        let all = sides.iter().map(|&side| side as f64).collect::<Vec<_>>().repeat(images);
        self.regions.stage(input)?.with_lists("sides", all, vec![sides.len(); images])
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.regions.screen(screen)
    }

    fn fold(&self, classes: &mut Vec<Partial>, rows: &Rows) {
        for image in rows.iter() {
            let [predicted, actual] = [0, 1].map(|column| self.outlines(image, column));
            for class in
                (0..classes.len()).filter(|&class| self.regions.counts(class, self.background))
            {
                let (x, y) = (&predicted[class], &actual[class]);
                let back = if self.directed { None } else { self.one_way(y, x) };
                let distance = self.one_way(x, y).map(|there| there.max(back.unwrap_or(0.0)));
                classes[class].add(distance, image.weight());
            }
        }
    }
}

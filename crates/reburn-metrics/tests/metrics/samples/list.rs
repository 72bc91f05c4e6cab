//! What each sample was made from: the catalogue's cases, and what they leave out.

use std::any::Any;
use std::f64::consts::LN_2;

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::custom::{Measure, Rows, StateOf, Statistic};
use reburn_metrics::input::Values;
use reburn_metrics::prelude::*;
use reburn_metrics::state::{Extremes, List, Moments, Tally, Totals};
use reburn_metrics::{Result, Saved};
use reburn_metrics_catalogue::subject::{Feed, Flatten, Numbers, Subject};
use reburn_metrics_catalogue::{Case, all_cases};
use reburn_test_support::flex;

use crate::custom::Vocabulary;

/// A metric that has seen nothing, a batch for it, and that batch's value.
pub struct Sample {
    pub name: String,
    pub empty: Box<dyn Subject>,
    pub feed: Update,
    pub expected: Numbers,
    pub tolerance: f64,
    /// The catalogue's domain, or `None` for a sample from this file.
    pub domain: Option<&'static str>,
}

type Update = Box<dyn Fn(&mut dyn Subject) -> Result<()>>;

pub fn samples() -> Vec<Sample> {
    let of_case = |case: Case| Sample {
        tolerance: case.tolerance(false),
        name: case.name,
        empty: case.metric,
        feed: Box::new(move |metric| metric.update(case.data, (&flex(), DType::F32))),
        expected: case.expected.clone(),
        domain: Some(case.data.domain),
    };
    all_cases().map(of_case).chain(options()).chain(compositions()).collect()
}

/// NaN stands for an undefined value.
fn sample<D: Definition<Input: Feed, Output: Flatten>>(
    name: &str,
    definition: D,
    batch: impl Into<D::Input>,
    expected: &[f64],
) -> Sample {
    let batch = batch.into();
    Sample {
        name: name.to_owned(),
        empty: Box::new(definition.init().unwrap()),
        feed: Box::new(move |metric| {
            (metric as &mut dyn Any).downcast_mut::<Metric<D>>().unwrap().update(batch.clone())
        }),
        expected: expected.iter().map(|&value| (!value.is_nan()).then_some(value)).collect(),
        tolerance: 1e-11,
        domain: None,
    }
}

const NAN: f64 = f64::NAN;
const SKIP: NanPolicy = NanPolicy::Skip;

/// Every setting that no peer's value covers, away from its default.
fn options() -> Vec<Sample> {
    let labels = Task::multiclass(3, Predictions::Labels);
    let scores = Task::binary(Predictions::Probabilities);
    let logits = Task::binary(Predictions::Logits);
    let last = Task::multiclass(2, Predictions::Logits).with_classes_last().with_nan(SKIP);
    let numbers = [1.0, NAN, 3.0];
    let decisions = ([0, 0, 1], [0, 0, 0]);
    let ranked = ([0.75, 0.25], [1, 0]);
    let image = Tensor::<4>::zeros([1, 1, 3, 3], &flex());
    vec![
        sample("set mean", Mean::new().with_nan(SKIP).with_fill(0.5), numbers, &[2.0]),
        sample("set variance", Variance::new().with_nan(SKIP).with_fill(0.5), numbers, &[2.0]),
        sample("set quantile", Quantile::new(0.5).with_nan(SKIP).with_fill(0.5), numbers, &[2.0]),
        sample("set cat", Cat::new().with_nan(SKIP), numbers, &[1.0, 3.0]),
        // Student's quartile for one degree of freedom is 1, and so is this standard error.
        sample(
            "set interval",
            MeanInterval::new().with_level(0.5).with_nan(SKIP),
            numbers,
            &[2.0, 1.0, 3.0],
        ),
        sample("infinite sum", Sum::new(), [1.0, f64::INFINITY], &[f64::INFINITY]),
        sample("classes last", Accuracy::new(last), ([[0.0, 1.0], [NAN, 0.0]], [1, 1]), &[1.0]),
        sample("set recall", Recall::new(labels).with_fill(1.0), decisions, &[5.0 / 6.0]),
        sample("set mcc", Mcc::new(labels).with_fill(0.5), decisions, &[0.5]),
        sample("set kappa", CohenKappa::new(labels).with_fill(0.5), decisions, &[0.0]),
        sample("set match", ExactMatch::new(labels).with_fill(0.5), decisions, &[2.0 / 3.0]),
        sample(
            "set dice",
            Dice::new(labels).without_background().with_fill(1.0),
            ([[1]], [[1]]),
            &[1.0],
        ),
        sample("set auroc", Auroc::new(scores).with_fill(0.5), ([0.25], [1]), &[0.5]),
        sample("set calibration", CalibrationError::new(scores).with_fill(0.5), ranked, &[0.25]),
        sample(
            "binned roc",
            Roc::new(scores).with_thresholds(3),
            ranked,
            &[0.0, 0.0, NAN, 0.0, 1.0, 0.5, 1.0, 1.0, 0.0],
        ),
        sample(
            "binned pr each",
            PrecisionRecallCurve::new(scores).with_thresholds(3).per_class(),
            ranked,
            &[0.0, 1.0, NAN, 1.0, 1.0, 0.5, 1.0, 0.5, 0.0],
        ),
        sample(
            "squared hinge",
            Hinge::new(logits).squared().with_fill(0.5),
            ([2.0, 0.5], [1, 0]),
            &[1.125],
        ),
        sample("set mse", Mse::new().with_nan(SKIP).with_fill(0.5), (numbers, [0.0; 3]), &[5.0]),
        sample(
            "explained by variance",
            ExplainedVariance::new().with_outputs(2).variance_weighted(),
            ([[0.0, 0.0], [0.0, 4.0]], [[0.0, 0.0], [2.0, 4.0]]),
            &[0.8],
        ),
        sample(
            "undefined cosine",
            CosineSimilarity::new().with_nan(SKIP).with_fill(0.5),
            ([[2.0, 0.0], [0.0, 0.0]], [[1.0, 0.0]; 2]),
            &[0.75],
        ),
        sample(
            "set kl",
            KlDivergence::new(Predictions::Probabilities).with_nan(SKIP).with_fill(0.5),
            ([1.0, 0.0], [0.5, 0.5]),
            &[LN_2],
        ),
        sample(
            "set psnr",
            Psnr::new(10.0).with_nan(SKIP).with_fill(0.5),
            (image.clone() + 1.0, &image),
            &[20.0],
        ),
        sample(
            "set ssim",
            Ssim::new(1.0).with_window(3, 1.0).with_nan(SKIP).with_fill(0.5),
            (&image, &image),
            &[1.0],
        ),
        sample(
            "set perplexity",
            Perplexity::new(2, Predictions::Probabilities).with_nan(SKIP).with_fill(0.5),
            ([[0.25, 0.75]], [0]),
            &[4.0],
        ),
        sample("set rand", AdjustedRand::new().with_fill(0.5), ([1, 1], [2, 2]), &[0.5]),
        sample("set bleu", Bleu::new().with_fill(0.5), (["tide"], ["tide"]), &[0.5]),
    ]
}

/// Wrappers, and members that share a state, whose order in the saved words must stay.
fn compositions() -> Vec<Sample> {
    let task = Task::multiclass(2, Predictions::Logits);
    let batch = ([[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]], [0, 1, 1]);
    let (accuracy, auroc, matrix) =
        (Accuracy::new(task), Auroc::new(task), ConfusionMatrix::new(task));
    let named = Recall::new(task).per_class().with_names(["cat", "dog"]);
    let collection = Collection::new().with("auroc", auroc).with("recall", named.clone());
    let nested = Collection::new().with("inner", collection.clone()).with("accuracy", accuracy);
    let texts = (["naïve", "low mudflats"], ["naïve", "other"]);
    let third = 2.0 / 3.0;
    vec![
        sample("named", named, batch, &[1.0, 0.5]),
        sample("matrix last", (accuracy, auroc, matrix), batch, &[third, 0.5, 1.0, 0.0, 1.0, 1.0]),
        sample("matrix first", (matrix, auroc, accuracy), batch, &[1.0, 0.0, 1.0, 1.0, 0.5, third]),
        sample("collection", collection, batch, &[0.5, 1.0, 0.5]),
        sample("nested collection", nested, batch, &[0.5, 1.0, 0.5, third]),
        sample(
            "per query",
            RetrievalMrr::new().with_nan(SKIP).per_query(),
            ([0.9, 0.1, 0.8, 0.3], [1, 0, 0, 1], [7, 7, 8, 8]),
            &[7.0, 1.0, 8.0, 0.5],
        ),
        // A quarter of the resamples hold only the first row, and a quarter only the second.
        sample(
            "bootstrap of wide rows",
            Bootstrap::new(Mae::new().with_outputs(2)).with_resamples(200).with_seed(7),
            ([[1.0, 3.0], [5.0, 7.0]], [[0.0; 2]; 2], [3.0, 1.0]),
            &[3.0, 2.0, 6.0],
        ),
        sample(
            "bootstrap of summaries",
            Bootstrap::new(CalibrationError::new(Task::multiclass(2, Predictions::Probabilities)))
                .with_level(0.9),
            ([[0.75, 0.25], [0.5, 0.5]], [0, 0]),
            &[0.375, 0.25, 0.5],
        ),
        sample("formula", (1.0 - Formula::of(accuracy)).abs() * auroc, batch, &[1.0 / 6.0]),
        sample(
            "mapped",
            Mapped::targets_above(7.0, Recall::new(Task::binary(Predictions::Logits))),
            ([1.0, -1.0, 1.0], [8.0, 9.0, 7.0]),
            &[0.5],
        ),
        sample(
            "multi-output",
            MultiOutput::new(Mean::new(), 2),
            [[1.0, 2.0], [3.0, 6.0]],
            &[2.0, 4.0],
        ),
        sample(
            "bootstrap of a collection",
            Bootstrap::new(Collection::new().with("mean", Mean::new()).with("sum", Sum::new())),
            [1.0, 3.0],
            &[2.0, 1.0, 3.0, 4.0, 2.0, 6.0],
        ),
        sample(
            "bootstrap of queries",
            Bootstrap::new(RetrievalMrr::new()),
            ([0.9, 0.1, 0.8, 0.3], [1, 0, 0, 1], [7, 7, 8, 8]),
            &[0.75, 0.5, 1.0],
        ),
        sample("custom", EveryState, [1.0, 3.0], &[4.0, 1.0, 3.0, 2.0, 1.0, 3.0]),
        sample("map and set", Vocabulary, texts, &[4.0]),
        sample("bootstrap of texts", Bootstrap::new(Vocabulary), texts, &[4.0, 2.0, 4.0]),
    ]
}

/// The names of the tests' own metrics.
pub const CUSTOM: [&str; 2] = [EveryState::NAME, Vocabulary::NAME];

/// A user's metric that keeps each type of state that `Vocabulary` lacks.
#[derive(Clone, PartialEq, serde::Serialize)]
struct EveryState;

impl Statistic for EveryState {
    type Input = Values;
    type State = (Vec<Totals>, (Moments, Extremes), Tally, List);

    fn empty(&self) -> Self::State {
        (vec![Totals::default()], Default::default(), Tally::new(1), List::default())
    }

    fn fold(&self, (totals, (moments, extremes), tally, list): &mut Self::State, rows: &Rows) {
        for &value in rows.column(0) {
            totals[0].add(value, 1.0);
            moments.add(value, 1.0);
            extremes.add(value);
            tally.add(0, 1.0);
            list.push(value);
        }
    }
}

impl Measure for EveryState {
    const NAME: &str = "EveryState";
    type Statistic = Self;
    type Value = Numbers;

    fn statistic(&self) -> Self {
        Self
    }

    fn value(&self, (totals, (moments, extremes), tally, list): &StateOf<Self>) -> Numbers {
        let listed = tally.iter().chain(list.iter()).copied().map(Some);
        [totals[0].sum(), moments.variance(0.0), extremes.max()].into_iter().chain(listed).collect()
    }
}

/// The samples of the wrappers that aren't a `Metric`.
pub const TRACKERS: [&str; 4] = ["window", "window of scores", "best", "best accuracy"];

pub fn window() -> Window<Collection<Values>> {
    Window::new(Collection::new().with("mean", Mean::new()).with("max", Max::new()), 2).unwrap()
}

pub fn window_of_scores() -> Window<Auroc> {
    Window::new(Auroc::new(Task::binary(Predictions::Logits)), 2).unwrap()
}

pub fn best() -> Best<Bootstrap<Mean>> {
    Best::new(Bootstrap::new(Mean::new()).with_resamples(2), Goal::Minimize).unwrap()
}

pub fn best_accuracy() -> Best<Accuracy> {
    Best::new(Accuracy::new(Task::binary(Predictions::Labels)), Goal::Maximize).unwrap()
}

pub fn trackers() -> [(&'static str, Saved); 4] {
    let (mut window, mut scores) = (window(), window_of_scores());
    [1.0, 2.0, 3.0].into_iter().for_each(|value| window.update(value).unwrap());
    for pair in [[1.0, 2.0], [3.0, 4.0]] {
        scores.update((pair, [0, 1])).unwrap();
    }
    let (mut best, mut accuracy) = (best(), best_accuracy());
    for value in [2.0, 3.0] {
        best.end_epoch().unwrap();
        best.update(value).unwrap();
    }
    accuracy.update(([1, 1], [1, 0])).unwrap();
    accuracy.end_epoch().unwrap();
    accuracy.update(([1], [1])).unwrap();
    let saved = [window.save(), scores.save(), best.save(), accuracy.save()];
    std::array::from_fn(|at| (TRACKERS[at], saved[at].clone().unwrap()))
}

//! Metrics that are a ratio of one class's hits and misses.

use serde::Serialize;

use super::counts::{Average, Cell, Counts};
use super::task::{Predictions, Task};
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::error::ensure;
use crate::math::ratio;
use crate::options::{per_class, with_fill};

/// Each entry gives the default average, any further setting with its default, the statistic, the
/// check of the settings, and the numerator and denominator for one class. A metric may also depart
/// from the [`Rules`] that the others share.
macro_rules! ratios {
    ($(
        $(#[$doc:meta])*
        $name:ident as $stored:literal ($(#[$argument_key:meta] $argument:ident: $argument_type:ty)?) by $average:ident
        $(with #[$setting_key:meta] $setting:ident: $setting_type:ty = $default:expr)?,
        |$this:ident, $cell:ident| $fraction:expr
        $(, counts $counts:expr)? $(, check $check:expr)? $(, rule $rule:ident = $departure:expr)?;
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Serialize)]
        pub struct $name {
            #[serde(rename = "task")]
            task: Task,
            $(#[$argument_key] $argument: $argument_type,)?
            $(#[$setting_key] $setting: $setting_type,)?
            #[serde(rename = "average")]
            average: Average,
            #[serde(rename = "fill")]
            fill: Option<f64>,
        }

        impl $name {
            #[doc = concat!("The metric for `task`, with [`Average::", stringify!($average), "`].")]
            pub fn new(task: Task $(, $argument: $argument_type)?) -> Self {
                Self { task, $($argument,)? $($setting: $default,)? average: Average::$average, fill: None }
            }

            with_average!();
            with_fill!();
            per_class!();

            fn rules(&self) -> Rules {
                Rules { $($rule: $departure,)? ..Rules::SHARED }
            }

            fn of(&self, $cell: &Cell) -> Option<f64> {
                let $this = self;
                let (numerator, denominator) = $fraction;
                ratio(numerator, denominator)
            }
        }

        impl Measure for $name {
            const NAME: &str = $stored;
            type Statistic = Counts;
            type Value = Option<f64>;

            fn check(&self) -> Result<()> {
                $($check(self)?;)?
                self.task.check()
            }

            fn statistic(&self) -> Counts {
                Counts::new(self.task)$(.with_top_k($counts(self)))?
            }

            fn value(&self, state: &StateOf<Self>) -> Option<f64> {
                let fill = self.task.convention.fill(self.fill, self.rules().undefined);
                averaged(&self.statistic(), state, self.average, fill, self.rules(), &|cell| self.of(cell))
            }
        }

        impl Breakdown for $name {
            fn parts(&self) -> usize {
                self.task.classes
            }

            fn values(&self, state: &StateOf<Self>) -> Vec<Option<f64>> {
                let fill = self.task.convention.fill(self.fill, self.rules().undefined);
                Counts::cells(&self.task, state).iter().map(|cell| self.of(cell).or(fill)).collect()
            }
        }
    )+};
}

macro_rules! with_average {
    () => {
        /// Sets how classes or labels are averaged. A binary task has only its positive class.
        #[must_use]
        pub fn with_average(self, average: Average) -> Self {
            Self { average, ..self }
        }
    };
}
pub(super) use with_average;

ratios! {
    /// The share of decisions that are right.
    ///
    /// A multiclass class's accuracy is its recall, so the macro average is the balanced accuracy.
    /// For a multilabel task each label is a decision; see also [`ExactMatch`](super::ExactMatch).
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let accuracy = Accuracy::new(Task::multiclass(3, Predictions::Logits));
    /// let batch = ([[3.0, 2.0, 1.0], [1.0, 2.0, 3.0]], [0, 1]);
    /// assert_eq!(accuracy.evaluate(batch), Ok(Some(0.5)));
    /// assert_eq!(accuracy.with_top_k(2).evaluate(batch), Ok(Some(1.0)));
    /// ```
    Accuracy as "Accuracy" () by Micro with #[serde(rename = "top_k")] top_k: usize = 1,
    |m, c| if m.task.is_multiclass() { (c.tp, c.actual()) } else { (c.tp + c.tn, c.total()) },
    counts |m: &Accuracy| m.top_k, check Accuracy::check_top_k;

    /// The Hamming distance: the share of decisions that are wrong, or one less the [`Accuracy`].
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let hamming = HammingDistance::new(Task::multilabel(2, Predictions::Labels));
    /// assert_eq!(hamming.evaluate(([[1, 0], [1, 1]], [[1, 0], [0, 1]])), Ok(Some(0.25)));
    /// ```
    HammingDistance as "HammingDistance" () by Micro,
    |m, c| if m.task.is_multiclass() { (c.fn_, c.actual()) } else { (c.fp + c.fn_, c.total()) },
    rule undefined = 1.0;

    /// The share of positive decisions that are right: TP / (TP + FP).
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let precision = Precision::new(Task::binary(Predictions::Probabilities));
    /// assert_eq!(precision.evaluate(([0.9, 0.8], [1, 0])), Ok(Some(0.5)));
    /// assert_eq!(precision.evaluate(([0.1, 0.2], [1, 0])), Ok(None));
    /// assert_eq!(precision.with_fill(0.0).evaluate(([0.1, 0.2], [1, 0])), Ok(Some(0.0)));
    /// ```
    Precision as "Precision" () by Macro, |_m, c| (c.tp, c.predicted());

    /// The share of positives that are found: TP / (TP + FN).
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let recall = Recall::new(Task::multiclass(3, Predictions::Labels));
    /// let batch = ([0, 1, 1], [0, 0, 1]);
    /// assert_eq!(recall.evaluate(batch), Ok(Some(0.75)));
    /// assert_eq!(recall.per_class().evaluate(batch), Ok(vec![Some(0.5), Some(1.0), None]));
    /// ```
    Recall as "Recall" () by Macro, |_m, c| (c.tp, c.actual());

    /// The share of negatives that are found: TN / (TN + FP).
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let specificity = Specificity::new(Task::binary(Predictions::Labels));
    /// assert_eq!(specificity.evaluate(([1, 0, 1], [0, 0, 1])), Ok(Some(0.5)));
    /// ```
    Specificity as "Specificity" () by Macro, |_m, c| (c.tn, c.tn + c.fp);

    /// The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN).
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let f1 = F1::new(Task::binary(Predictions::Labels));
    /// assert_eq!(f1.evaluate(([1, 1, 0], [1, 0, 1])), Ok(Some(0.5)));
    /// ```
    F1 as "F1" () by Macro, |_m, c| (2.0 * c.tp, c.actual() + c.predicted());

    /// [`F1`] with recall counting `beta` times as much as precision.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let f2 = FBeta::new(Task::binary(Predictions::Labels), 2.0);
    /// assert_eq!(f2.evaluate(([1, 1], [1, 0])), Ok(Some(5.0 / 6.0)));
    /// ```
    FBeta as "FBeta" (#[serde(rename = "beta")] beta: f64) by Macro,
    |m, c| ((1.0 + m.beta * m.beta) * c.tp, m.beta * m.beta * c.actual() + c.predicted()),
    check FBeta::check_beta;

    /// Intersection over union: TP / (TP + FP + FN).
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let jaccard = Jaccard::new(Task::binary(Predictions::Labels));
    /// assert_eq!(jaccard.evaluate(([1, 1, 0], [1, 0, 0])), Ok(Some(0.5)));
    /// ```
    Jaccard as "Jaccard" () by Macro, |_m, c| (c.tp, c.actual() + c.fp), rule counts_ignored = false;
}

impl Accuracy {
    /// Counts a sample as right if its target is among the `k` best of its multiclass scores.
    #[must_use]
    pub fn with_top_k(self, k: usize) -> Self {
        Self { top_k: k, ..self }
    }

    fn check_top_k(&self) -> Result<()> {
        let (k, task) = (self.top_k, &self.task);
        let ranks = task.is_multiclass() && task.predictions != Predictions::Labels;
        ensure!(
            k == 1 || ranks,
            Config,
            "top-{k} accuracy needs multiclass logits or probabilities"
        );
        ensure!(
            k == 1 || (1..=task.classes).contains(&k),
            Config,
            "k is {k}; give one from 1 to the task's {} classes",
            task.classes
        );
        Ok(())
    }
}

impl FBeta {
    fn check_beta(&self) -> Result<()> {
        let beta = self.beta;
        ensure!(beta > 0.0 && beta.is_finite(), Config, "beta is {beta}; give a positive number");
        Ok(())
    }
}

/// What TorchMetrics does, where that differs among these metrics.
#[derive(Clone, Copy)]
struct Rules {
    /// Its value for 0/0.
    undefined: f64,
    /// Whether an ignored class that is predicted counts in the averages.
    counts_ignored: bool,
}

impl Rules {
    const SHARED: Self = Self { undefined: 0.0, counts_ignored: true };
}

fn averaged(
    Counts { task, top_k, .. }: &Counts,
    state: &<Counts as crate::custom::Statistic>::State,
    average: Average,
    fill: Option<f64>,
    rules: Rules,
    of: &dyn Fn(&Cell) -> Option<f64>,
) -> Option<f64> {
    let (mut cells, theirs) = (Counts::cells(task, state), task.convention.is_torchmetrics());
    let left_out = |class: usize| {
        task.is_multiclass() && task.ignores(class as f64) && !(theirs && rules.counts_ignored)
    };
    if theirs && let Some(class) = (0..cells.len()).find(|&class| left_out(class)) {
        // It leaves the micro average too.
        cells[class] = Cell::default();
    }
    let occurs = |&(class, cell): &(usize, &Cell)| {
        let predicted = cell.fp > 0.0 && !(theirs && *top_k > 1);
        !task.is_multiclass() || ((cell.actual() > 0.0 || predicted) && !left_out(class))
    };
    let classes =
        cells.iter().enumerate().filter(occurs).map(|(_, cell)| (of(cell), cell.actual()));
    average.apply(task, || of(&Cell::pool(&cells)), classes, fill)
}

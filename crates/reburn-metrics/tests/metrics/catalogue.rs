//! Which metric each name in the fixtures stands for.

use std::collections::BTreeMap;
use std::rc::Rc;

use reburn_metrics::prelude::*;

use crate::fixtures::{CONVENTIONS, DATASETS, Dataset, Datasets};
use crate::subject::{Feed, Flatten, Graph, Numbers, Subject, Targets};

/// A metric that has seen nothing, some data, and what a peer library computes for them.
pub struct Case {
    pub name: String,
    pub data: &'static Dataset,
    pub metric: Box<dyn Subject>,
    pub graph: Option<Graph>,
    pub expected: &'static Numbers,
    /// Whether the expected value has only the precision of f32.
    pub coarse: bool,
}

/// One case for each expected value in `reference.json`.
pub fn cases() -> Vec<Case> {
    cases_of(&DATASETS, Convention::Standard)
}

/// The same for `conventions.json`.
pub fn conventional_cases() -> Vec<Case> {
    cases_of(&CONVENTIONS, Convention::TorchMetrics)
}

fn cases_of(datasets: &'static Datasets, convention: Convention) -> Vec<Case> {
    let mut cases = Vec::new();
    for (dataset, data) in datasets {
        let mut table = Table { data, convention, entries: BTreeMap::new() };
        match data.family.as_str() {
            "classification" => table.classification(),
            "regression" => table.regression(),
            "retrieval" => table.retrieval(),
            _ => table.others(),
        }
        for (key, expected) in &data.expected {
            let name = format!("{dataset}: {key}");
            let (metric, graph) = table.entries.remove(key).expect(&name);
            let coarse = data.coarse.contains(key);
            cases.push(Case { name, data, metric, graph, expected, coarse });
        }
    }
    cases
}

struct Table {
    data: &'static Dataset,
    convention: Convention,
    entries: BTreeMap<String, (Box<dyn Subject>, Option<Graph>)>,
}

const AVERAGES: [(&str, Average); 3] =
    [("micro", Average::Micro), ("macro", Average::Macro), ("weighted", Average::Weighted)];

impl Table {
    fn add(&mut self, name: &str, definition: impl Definition<Input: Feed, Output: Flatten>) {
        if self.data.expected.contains_key(name) {
            self.entries.insert(name.to_owned(), (Box::new(definition.init().unwrap()), None));
        }
    }

    fn loss<D>(&mut self, name: &str, definition: D)
    where
        D: Differentiable<Input: Feed, Output: Flatten, Targets: Targets<D>>,
    {
        self.add(name, definition.clone());
        if let Some((_, graph)) = self.entries.get_mut(name) {
            *graph = Some(Rc::new(move |flat, data| D::Targets::call(&definition, flat, data)));
        }
    }

    fn classification(&mut self) {
        let form = match self.data.form.as_str() {
            "logits" => Predictions::Logits,
            "probabilities" => Predictions::Probabilities,
            _ => Predictions::Labels,
        };
        let mut task = match self.data.kind.as_str() {
            "binary" => Task::binary(form),
            "multiclass" => Task::multiclass(self.data.classes, form),
            _ => Task::multilabel(self.data.classes, form),
        };
        let padding = self.data.arrays[1].values.contains(&-100.0).then_some(-100);
        if let Some(index) = self.data.ignore_index.or(padding) {
            task = task.with_ignore_index(index);
        }
        let task = task.with_convention(self.convention);
        macro_rules! averaged {
            ($($name:literal: $definition:expr,)+) => {$(
                for (average, value) in AVERAGES {
                    self.add(&format!("{} {average}", $name), $definition.with_average(value));
                }
                self.add(concat!($name, " each"), $definition.per_class());
            )+};
        }
        averaged! {
            "accuracy": Accuracy::new(task),
            "hamming": HammingDistance::new(task),
            "precision": Precision::new(task),
            "recall": Recall::new(task),
            "specificity": Specificity::new(task),
            "f1": F1::new(task),
            "f2": FBeta::new(task, 2.0),
            "jaccard": Jaccard::new(task),
            "auroc": Auroc::new(task),
            "ap": AveragePrecision::new(task),
        }
        self.add("top 2", Accuracy::new(task).with_top_k(2));
        self.add("top 2 macro", Accuracy::new(task).with_top_k(2).with_average(Average::Macro));
        self.add("f1 above 0.3", F1::new(task.with_threshold(0.3)));
        self.add("f1 above 0.7", F1::new(task.with_threshold(0.7)));
        self.add("exact match", ExactMatch::new(task));
        self.add("mcc", Mcc::new(task));
        self.add("kappa", CohenKappa::new(task));
        self.add("kappa linear", CohenKappa::new(task).with_penalty(Penalty::Linear));
        self.add("kappa quadratic", CohenKappa::new(task).with_penalty(Penalty::Quadratic));
        self.add("confusion", ConfusionMatrix::new(task));
        self.add("confusion each", ConfusionMatrix::new(task).per_class());
        self.add("auroc binned", Auroc::new(task).with_thresholds(9));
        self.add("ap binned", AveragePrecision::new(task).with_thresholds(9));
        self.add("auroc at tenths", Auroc::new(task).with_thresholds(11));
        self.add("ap at tenths", AveragePrecision::new(task).with_thresholds(11));
        self.add("roc", Roc::new(task));
        self.add("roc each", Roc::new(task).per_class());
        self.add("pr", PrecisionRecallCurve::new(task));
        self.add("reliability", Reliability::new(task).with_bins(5));
        let calibration = CalibrationError::new(task).with_bins(5);
        self.add("calibration l1", calibration);
        self.add("calibration l2", calibration.with_norm(Norm::L2));
        self.add("calibration max", calibration.with_norm(Norm::Max));
        self.loss("log loss", LogLoss::new(task));
        self.loss("clipped log loss", LogLoss::new(task).with_clip(f32::EPSILON.into()));
        self.loss("brier", Brier::new(task));
        self.loss("hinge", Hinge::new(task));
        self.loss("squared hinge", Hinge::new(task).squared());
    }

    fn regression(&mut self) {
        let (outputs, convention) = (self.data.classes, self.convention);
        macro_rules! each {
            ($($method:ident $name:literal: $metric:ident,)+) => {$(
                let metric = $metric::new().with_outputs(outputs).with_convention(convention);
                self.$method($name, metric);
                self.add(concat!($name, " each"), metric.per_output());
            )+};
        }
        each! {
            loss "mse": Mse,
            loss "rmse": Rmse,
            loss "mae": Mae,
            loss "msle": Msle,
            loss "mape": Mape,
            loss "r2": R2,
            loss "explained variance": ExplainedVariance,
            loss "pearson": Pearson,
            add "spearman": Spearman,
            add "kendall": Kendall,
        }
        self.loss("smape", Smape::new().with_convention(convention));
        self.loss("log cosh", LogCosh::new());
        self.loss(
            "concordance",
            Concordance::new().with_convention(convention).with_outputs(outputs),
        );
        self.loss(
            "r2 by variance",
            R2::new().with_convention(convention).with_outputs(outputs).variance_weighted(),
        );
    }

    fn retrieval(&mut self) {
        macro_rules! each {
            ($($name:literal: $metric:ident,)+) => {$(
                let metric = $metric::new().with_convention(self.convention);
                self.add($name, metric);
                self.add(concat!($name, " at 3"), metric.with_top_k(3));
                self.add(concat!($name, " at 9, filled"), metric.with_top_k(9).with_fill(0.0));
            )+};
        }
        each! {
            "mrr": RetrievalMrr,
            "map": RetrievalMap,
            "ndcg": RetrievalNdcg,
            "precision": RetrievalPrecision,
            "recall": RetrievalRecall,
            "hit rate": RetrievalHitRate,
        }
    }

    fn others(&mut self) {
        let convention = self.convention;
        self.loss("mean", Mean::new());
        self.loss("sum", Sum::new());
        self.loss("min", Min::new());
        self.loss("max", Max::new());
        self.loss("variance", Variance::new());
        self.loss("population variance", Variance::new().with_correction(0));
        self.add("cat", Cat::new());
        self.add("quantile 0.3", Quantile::new(0.3));
        self.add("interval", MeanInterval::new());

        self.loss("cosine", CosineSimilarity::new().with_convention(convention));
        self.loss("kl", KlDivergence::new(Predictions::Probabilities));
        self.loss("kl of logits", KlDivergence::new(Predictions::Logits));
        self.loss("pooled rmse", Rmse::new());

        self.add("rand", AdjustedRand::new());
        self.add("nmi", NormalizedMutualInfo::new());
        self.add("rand, filled with 1", AdjustedRand::new().with_fill(1.0));
        self.add("nmi, filled with 0", NormalizedMutualInfo::new().with_fill(0.0));

        self.loss("psnr", Psnr::new(2.0));
        self.loss("psnr imagewise", Psnr::new(2.0).imagewise());
        self.loss("ssim", Ssim::new(2.0).with_convention(convention));
        self.loss("ssim 5", Ssim::new(2.0).with_convention(convention).with_window(5, 0.6));
        let task = Task::multiclass(3, Predictions::Logits).with_convention(convention);
        self.add("dice", Dice::new(task));
        self.add("dice imagewise each", Dice::new(task).imagewise().per_class());
        self.add("dice each", Dice::new(task).per_class());
        self.add("dice foreground", Dice::new(task).without_background());
        self.add("iou", MeanIou::new(task));
        self.add("iou foreground", MeanIou::new(task).without_background());
        self.add("iou imagewise", MeanIou::new(task).imagewise());

        self.loss("perplexity", Perplexity::new(6, Predictions::Logits).with_ignore_index(-100));
        self.add("wer", WordErrorRate::new());
        self.add("cer", CharErrorRate::new());
        self.add("bleu", Bleu::new().with_convention(convention));
        self.add("bleu smoothed", Bleu::new().with_convention(convention).smoothed());
        self.add(
            "bleu 3 smoothed",
            Bleu::new().with_convention(convention).with_order(3).smoothed(),
        );
    }
}

impl Case {
    /// Whether `actual` is the expected value. `single` says that f32 arithmetic went into it.
    pub fn check(&self, actual: &Numbers, single: bool, how: &str) -> Result<(), String> {
        compare(actual, self.expected, self.tolerance(single))
            .map_err(|fault| format!("{how}: {fault}"))
    }

    pub fn tolerance(&self, single: bool) -> f64 {
        if single || self.coarse { 2e-6 } else { 1e-11 }
    }
}

/// Whether the same numbers are defined, and each is within `tolerance * (1 + |expected|)`.
pub fn compare(actual: &Numbers, expected: &Numbers, tolerance: f64) -> Result<(), String> {
    let close = |pair: (&Option<f64>, &Option<f64>)| match pair {
        (Some(a), Some(e)) if e.is_finite() => (a - e).abs() <= tolerance * (1.0 + e.abs()),
        (a, e) => a == e,
    };
    if actual.len() == expected.len() && actual.iter().zip(expected).all(close) {
        return Ok(());
    }
    Err(format!("got {actual:?}, expected {expected:?}"))
}

/// Runs the check on every case, and reports all that fail.
pub fn check_all(check: impl Fn(&Case) -> Result<(), Box<dyn std::error::Error>>) {
    check_each(&cases(), check);
}

pub fn check_each(cases: &[Case], check: impl Fn(&Case) -> Result<(), Box<dyn std::error::Error>>) {
    let failure = |case: &Case| check(case).err().map(|error| format!("{}: {error}", case.name));
    let failures: Vec<_> = cases.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures.join("\n"));
}

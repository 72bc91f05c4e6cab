//! Learns a weight for each training example, so that wrong labels stop mattering.
//!
//! The inner problem fits a logistic regression to weighted, partly mislabelled examples. The outer
//! one lowers that fit's loss on a few clean examples. The fit is a minimum, so its derivative with
//! respect to all the weights takes one linear solve, however long the fitting took.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use burn::module::Param;
use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::activation::{log_softmax, sigmoid};
use clap::Parser;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use reburn::diff::{Tree, compile, one_hot, tree, value_and_grad};
use reburn::meta::optim::{State, adam, nesterov, sgd};
use reburn::meta::{LearnerConfig, LinearSolver, MetaGradient};
use reburn::metrics::prelude::*;
use reburn_examples::{CommonArgs, exit_code, progress_bar, say, values};
use serde_json::json;

const CLASSES: usize = 4;
const FEATURES: usize = 20;
const TRAINING: usize = 400;
const VALIDATION: usize = 100;
const TEST: usize = 4000;
/// Makes the inner minimum unique.
const RIDGE: f64 = 0.01;

/// Learns per-example weights on noisy labels by implicit differentiation
#[derive(Parser)]
struct Args {
    /// The share of training labels that are changed to the next class
    #[arg(long, default_value_t = 0.4)]
    noise: f64,
    #[command(flatten)]
    common: CommonArgs<100>,
}

#[derive(Clone, Tree)]
struct Examples {
    inputs: Tensor<2>,
    labels: Tensor<1, Int>,
}

impl Examples {
    /// Points around a centre for each class. Also tells which labels are wrong.
    fn draw(count: usize, noise: f64, rng: &mut Pcg64, device: &Device) -> (Self, Vec<bool>) {
        let wrong: Vec<bool> = (0..count).map(|_| rng.random_bool(noise)).collect();
        let labels = (0..count).map(|row| ((row + usize::from(wrong[row])) % CLASSES) as i32);
        let inputs = (0..count * FEATURES).map(|index| {
            let is_centre = index % FEATURES == index / FEATURES % CLASSES;
            rng.sample::<f32, _>(StandardNormal) + if is_centre { 2.5 } else { 0.0 }
        });
        let inputs =
            Tensor::from_data(TensorData::new(inputs.collect(), [count, FEATURES]), device);
        let labels = Tensor::from_data(TensorData::new(labels.collect(), [count]), device);
        (Self { inputs, labels }, wrong)
    }

    /// Each example's cross-entropy.
    fn losses(&self, model: &Linear) -> Tensor<1> {
        let scores = log_softmax(model.forward(self.inputs.clone()), 1);
        -(scores * one_hot(self.labels.clone(), CLASSES)).sum_dim(1).squeeze_dim(1)
    }

    fn accuracy(&self, model: &Linear) -> Result<Option<f64>> {
        let accuracy = Accuracy::new(Task::multiclass(CLASSES, Predictions::Logits));
        Ok(accuracy.evaluate((model.forward(self.inputs.clone()), self.labels.clone()))?)
    }
}

fn weighted_loss(model: &Linear, (examples, weights): &(Examples, Tensor<1>)) -> Tensor<1> {
    let fit = (examples.losses(model) * weights.clone()).sum() / weights.clone().sum();
    fit + tree::dot(model, model) * (RIDGE / 2.0)
}

fn run(Args { noise, common }: &Args, device: &Device) -> Result<()> {
    ensure!((0.0..=1.0).contains(noise), "--noise is {noise}; give a share between 0 and 1");
    let started = Instant::now();
    let mut rng = Pcg64::seed_from_u64(common.seed);
    let (training, wrong) = Examples::draw(TRAINING, *noise, &mut rng, device);
    let [validation, test] =
        [VALIDATION, TEST].map(|count| Examples::draw(count, 0.0, &mut rng, device).0);

    let learner = LearnerConfig::new(nesterov(0.9).then(sgd(0.5)), 150)
        .with_meta_gradient(MetaGradient::Implicit(LinearSolver::cg()))
        .init(weighted_loss)?;
    let blank = Linear {
        weight: Param::from_tensor(Tensor::zeros([FEATURES, CLASSES], device)),
        bias: Some(Param::from_tensor(Tensor::zeros([CLASSES], device))),
    };

    // Each weight is the sigmoid of a score. One outer step, its optimizer included, is one program.
    type Problem = (Linear, Examples, Examples);
    let (inner, optimizer) = (learner.clone(), adam(0.1));
    let mut scores = Tensor::<1>::zeros([TRAINING], device);
    let mut state = optimizer.init(&scores);
    let outer_step = compile(move |(scores, state, problem): (Tensor<1>, State, Problem)| {
        let (blank, training, validation) = problem;
        let validation_loss =
            |scores| validation.losses(&inner.unroll(&blank, &(training, sigmoid(scores)))).mean();
        let (loss, slope) = value_and_grad(validation_loss, &scores);
        (loss, optimizer.step(&scores, &slope, state))
    });
    let problem = (blank.clone(), training.clone(), validation);
    let bar = progress_bar(common.steps);
    for _ in 0..common.steps {
        let loss;
        (loss, (scores, state)) = outer_step.try_call(&(scores, state, problem.clone()))?;
        bar.set_message(format!("validation loss {:.4}", loss.into_scalar::<f64>()));
        bar.inc(1);
    }
    drop(bar);

    let weights = sigmoid(scores);
    let accuracy =
        |weights| test.accuracy(&learner.try_adapt(&blank, &(training.clone(), weights))?);
    let (uniform, learned) = (accuracy(weights.ones_like())?, accuracy(weights.clone())?);
    let weights = values(weights);
    let mean_weight = |of_wrong: bool| {
        let chosen = weights.iter().zip(&wrong).filter(|(_, wrong)| **wrong == of_wrong);
        Mean::new().evaluate(chosen.map(|(weight, _)| *weight).collect::<Vec<_>>())
    };
    let (on_right, on_wrong) = (mean_weight(false)?, mean_weight(true)?);

    let show = |value: Option<f64>| value.map_or("none".to_owned(), |value| format!("{value:.3}"));
    say!("Accuracy on {TEST} held-out examples")?;
    say!("  uniform weights  {}\n  learned weights  {}", show(uniform), show(learned))?;
    say!("Mean learned weight")?;
    say!("  right labels     {}\n  wrong labels     {}", show(on_right), show(on_wrong))?;
    let results = json!({
        "accuracy": learned, "uniform_accuracy": uniform,
        "right_label_weight": on_right, "wrong_label_weight": on_wrong,
    });
    common.report(started.elapsed().as_secs_f64(), results)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}

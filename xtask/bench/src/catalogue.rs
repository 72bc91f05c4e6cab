//! Every workload, with its sizes.

use anyhow::{Context, Result};
use burn::prelude::*;
use clap::ValueEnum;
use serde::Serialize;

use crate::workloads::maml::{self, Convnet, Sinusoids};
use crate::workloads::{
    Draws, Workload, constrained, curvature, gaussian, gpt, images, physics, pinn, vectors,
};
use crate::{metrics, sentences, vision};

/// A group of workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Suite {
    /// Small derivatives that the peers compute too
    Derivatives,
    /// Metrics, beside TorchMetrics or their reference tools
    Metrics,
    /// Models and programs of real size, which the peers compute too
    Scale,
    /// Other widths, odd sizes and other layers
    Variants,
    /// Sizes a factor of ten apart
    Scaling,
}

impl Suite {
    /// Those that the scripts in `peers` time too.
    pub const WITH_PEERS: [Self; 3] = [Self::Derivatives, Self::Metrics, Self::Scale];
}

pub struct Entry {
    pub name: &'static str,
    pub about: &'static str,
    pub suite: Suite,
    pub build: Build,
    /// The multiply-adds of its matrix products and convolutions, padding included, or zero if
    /// they are not counted.
    multiplications: usize,
    /// A smaller one that is checked in its place. Among millions of units, some always lie so near
    /// a kink that rounding parts the engines.
    pub checked_as: Option<fn(Draws) -> Box<dyn Workload>>,
    /// The same by burn's own `.backward()`.
    pub in_plain_burn: Option<fn(Draws) -> Box<dyn Workload>>,
    /// Whether the host reads what the device computes, so that counting can't skip the arithmetic.
    pub reads_back: bool,
}

pub enum Build {
    Derivative(fn(Draws) -> Box<dyn Workload>),
    Metric(fn(&Device) -> Box<dyn FnMut()>),
}

const SINE: Sinusoids = Sinusoids { width: 40, tasks: 25, points: 10, rate: 0.01 };
const CONV: Convnet = Convnet { channels: 64, tasks: 32, side: 28, pooled: false, rate: 0.4 };
const GPT: gpt::Sizes =
    gpt::Sizes { words: 4096, places: 128, width: 256, layers: 4, rows: 4, length: 128 };
const DISTILGPT2: gpt::Sizes =
    gpt::Sizes { words: 50_257, places: 1024, width: 768, layers: 6, ..GPT };

const fn entry(
    suite: Suite,
    name: &'static str,
    about: &'static str,
    build: fn(Draws) -> Box<dyn Workload>,
) -> Entry {
    Entry {
        name,
        about,
        suite,
        build: Build::Derivative(build),
        multiplications: 0,
        checked_as: None,
        in_plain_burn: None,
        reads_back: false,
    }
}

const fn metric(
    name: &'static str,
    about: &'static str,
    build: fn(&Device) -> Box<dyn FnMut()>,
) -> Entry {
    Entry {
        name,
        about,
        suite: Suite::Metrics,
        build: Build::Metric(build),
        multiplications: 0,
        checked_as: None,
        in_plain_burn: None,
        reads_back: true,
    }
}

impl Entry {
    /// Two operations for each multiply-add, if those are counted.
    pub fn flops(&self) -> Option<usize> {
        (self.multiplications > 0).then_some(2 * self.multiplications)
    }

    const fn checked_as(self, smaller: fn(Draws) -> Box<dyn Workload>) -> Self {
        Self { checked_as: Some(smaller), ..self }
    }

    const fn beside_plain_burn(self, plain: fn(Draws) -> Box<dyn Workload>) -> Self {
        Self { in_plain_burn: Some(plain), ..self }
    }

    const fn reading_back(self) -> Self {
        Self { reads_back: true, ..self }
    }

    /// Counts so many products with the first layer's weights, and with each later layer's. The
    /// first has fewer, as its input needs no derivative.
    const fn counting(self, rows: usize, first: (usize, usize), later: (usize, usize)) -> Self {
        Self { multiplications: rows * (first.0 * first.1 + later.0 * later.1), ..self }
    }
}

pub const ALL: &[Entry] = {
    use Suite::{Derivatives, Scale, Scaling, Variants};
    &[
        entry(Derivatives, "hessian-rosenbrock", "the Hessian in 100 unknowns, in f64", |d| {
            curvature::rosenbrock(100, d)
        }),
        entry(Derivatives, "maml-sine", "a meta-gradient through 5 steps, on 25 tasks", |d| {
            maml::sine(SINE, d)
        })
        .counting(25 * 10, (22, 40), (48, 40 * 40 + 40)),
        entry(Derivatives, "maml-conv", "a convnet's meta-gradient, on 32 tasks", |d| {
            maml::conv(CONV, d)
        })
        .counting(
            32 * 5,
            (6, 14 * 14 * 9 * 64),
            (12, (7 * 7 + 4 * 4 + 2 * 2) * 9 * 64 * 64 + 64 * 5),
        ),
        entry(Derivatives, "pinn-burgers", "a residual's gradient at 10,000 points", |d| {
            pinn::burgers(8, 20, 10_000, d)
        })
        .counting(10_000, (6, 2 * 20), (12, 7 * 20 * 20 + 20)),
        entry(Derivatives, "hvp-mlp", "a Hessian product of a 784-512-512-10 network", |d| {
            curvature::mlp(&[784, 512, 512, 10], 128, d)
        })
        .counting(128, (3, 784 * 512), (8, 512 * 512 + 512 * 10)),
        entry(Derivatives, "grad-conv", "the gradient of two plain convolutions", |d| {
            images::compiled_pair(32, 16, d)
        })
        .counting(16 * 32 * 32, (2, 9 * 32 * 32), (3, 9 * 32 * 32))
        .checked_as(|d| images::compiled_pair(8, 2, d))
        .beside_plain_burn(|d| images::plain_pair(32, 16, d)),
        metric("metrics-multiclass", "three metrics over 200 batches", metrics::multiclass),
        metric("metrics-auroc", "the exact AUROC of a million scores", metrics::auroc),
        metric("metrics-perplexity", "perplexity over 50,000 classes", metrics::perplexity),
        metric("metrics-coco", "COCO's mAP of 5,000 images with 100 detections", vision::coco),
        metric("metrics-ssim", "SSIM and MS-SSIM of 16 images of 512 by 512", vision::similarity),
        metric("metrics-text", "chrF and ROUGE-L of 3,000 pairs of sentences", sentences::both),
        metric("metrics-chrf", "chrF alone", sentences::chrf),
        metric("metrics-rouge", "ROUGE-L alone", sentences::rouge),
        entry(Scale, "hvp-gpt", "a Hessian product of a GPT, on 8 by 128 tokens", |d| {
            gpt::hessian_product(gpt::Sizes { rows: 8, ..GPT }, d)
        }),
        entry(Scale, "maml-gpt", "its meta-gradient through a scan of 8 steps", |d| {
            gpt::maml(GPT, 8, false, d)
        }),
        entry(Scale, "private-gpt", "the sum of its clipped gradients on 32 rows", |d| {
            gpt::private(gpt::Sizes { rows: 32, length: 32, ..GPT }, d)
        }),
        entry(Scale, "lora-distilgpt2", "the gradient of adapters of rank 8", |d| {
            gpt::lora(DISTILGPT2, d)
        }),
        entry(Scale, "maml-resnet", "a ResNet-12's meta-gradient through 3 steps", |d| {
            images::maml_resnet(32, 84, d)
        })
        .checked_as(|d| images::maml_resnet(4, 16, d)),
        entry(Scale, "penalty-conv", "a tracked gradient penalty, and its backward pass", |d| {
            images::tracked_penalty(64, 64, d)
        })
        .checked_as(|d| images::tracked_penalty(16, 4, d)),
        entry(Scale, "forces-gnn", "the gradient of a loss on 500 atoms' forces", |d| {
            physics::forces(500, d)
        }),
        entry(Scale, "forces-varying", "the same with 400 to 599 atoms", |d| {
            physics::varying_forces(400, 200, d)
        }),
        entry(
            Scale,
            "laplacian-mlp",
            "a network's Laplacian in 100 unknowns, at 128 points",
            |d| physics::laplacians(&[100, 256, 256, 256, 1], 128, d),
        ),
        entry(
            Scale,
            "gp-likelihood",
            "the gradient of a Gaussian process's likelihood, at 1,000 points",
            |d| gaussian::likelihood(1000, 8, d),
        )
        .reading_back(),
        entry(
            Scale,
            "nlp-lagrangian",
            "a gradient, Hessian and Jacobian in 500 scalars, sparse",
            |d| constrained::sparse(100, d),
        ),
        entry(Scale, "nlp-lagrangian-dense", "the same as whole matrices", |d| {
            constrained::dense(100, d)
        }),
        entry(Scale, "constrained-solve", "one fit of the example, in 300 unknowns", |d| {
            constrained::solve(60, d)
        })
        .reading_back(),
        entry(Scale, "rk4-short", "the gradient of 100 Runge-Kutta steps on 1,000 values", |d| {
            vectors::runge_kutta(1000, d)
        }),
        entry(Scale, "rk4-long", "the same on 100,000", |d| vectors::runge_kutta(100_000, d)),
        entry(Scale, "log-sum-exp", "its gradient on a million values", |d| {
            vectors::log_sum_exp(1_000_000, d)
        }),
        entry(Variants, "maml-gpt-checkpoint", "each step in a checkpoint", |d| {
            gpt::maml(GPT, 8, true, d)
        }),
        entry(Variants, "hvp-gpt-reverse", "reverse over reverse", |d| {
            gpt::reverse_hessian_product(gpt::Sizes { rows: 8, ..GPT }, d)
        }),
        entry(Variants, "hvp-gpt-long", "one row of 2,048 tokens", |d| {
            gpt::hessian_product(gpt::Sizes { places: 2048, rows: 1, length: 2048, ..GPT }, d)
        }),
        entry(Variants, "penalty-conv-compiled", "as one compiled function", |d| {
            images::compiled_penalty(64, 64, d)
        })
        .checked_as(|d| images::compiled_penalty(16, 4, d)),
        entry(Variants, "maml-sine-wide", "128 units", |d| {
            maml::sine(Sinusoids { width: 128, ..SINE }, d)
        }),
        entry(Variants, "maml-sine-odd", "37 units, 23 tasks of 7 points", |d| {
            maml::sine(Sinusoids { width: 37, tasks: 23, points: 7, ..SINE }, d)
        }),
        entry(Variants, "maml-conv-odd", "27 channels, 7 tasks of 31 by 31 images", |d| {
            maml::conv(Convnet { channels: 27, tasks: 7, side: 31, ..CONV }, d)
        }),
        entry(Variants, "maml-conv-pool", "32 channels, 4 tasks, max-pooling for strides", |d| {
            maml::conv(Convnet { channels: 32, tasks: 4, pooled: true, ..CONV }, d)
        }),
        entry(Variants, "pinn-burgers-wide", "4 layers of 65 units, 2,003 points", |d| {
            pinn::burgers(4, 65, 2003, d)
        }),
        entry(Variants, "hvp-mlp-odd", "301-257-129-7, 37 rows", |d| {
            curvature::mlp(&[301, 257, 129, 7], 37, d)
        }),
        entry(Variants, "hvp-lstm", "64 units, 32 sequences of 20 steps", curvature::lstm),
        entry(
            Variants,
            "hvp-transformer",
            "2 layers of width 64, 16 sequences of 32 tokens",
            curvature::transformer,
        ),
        entry(Scaling, "maml-sine-250", "250 tasks", |d| {
            maml::sine(Sinusoids { tasks: 250, ..SINE }, d)
        }),
        entry(Scaling, "maml-sine-2500", "2,500 tasks", |d| {
            maml::sine(Sinusoids { tasks: 2500, ..SINE }, d)
        }),
        entry(Scaling, "maml-conv-4", "4 tasks", |d| maml::conv(Convnet { tasks: 4, ..CONV }, d)),
        entry(Scaling, "maml-conv-40", "40 tasks", |d| {
            maml::conv(Convnet { tasks: 40, ..CONV }, d)
        }),
        entry(Scaling, "pinn-burgers-10000", "10,000 points", |d| pinn::burgers(8, 20, 10_000, d)),
        entry(Scaling, "pinn-burgers-100000", "100,000 points", |d| {
            pinn::burgers(8, 20, 100_000, d)
        }),
        entry(Scaling, "nlp-lagrangian-500", "500 unknowns", |d| constrained::sparse(100, d)),
        entry(Scaling, "nlp-lagrangian-5000", "5,000 unknowns", |d| constrained::sparse(1000, d)),
        entry(Scaling, "hvp-chain-1000", "1,000 unrolled steps", |d| curvature::chain(1000, d)),
        entry(Scaling, "hvp-chain-10000", "10,000 unrolled steps", |d| curvature::chain(10_000, d)),
    ]
};

/// The workloads that are named, or without names those of the suites.
pub fn select(names: &[String], suites: &[Suite]) -> Result<Vec<&'static Entry>> {
    if names.is_empty() {
        return Ok(ALL.iter().filter(|entry| suites.contains(&entry.suite)).collect());
    }
    let find = |name: &String| {
        let entry = ALL.iter().find(|entry| entry.name == name);
        entry.with_context(|| format!("there is no workload `{name}`; --list names them all"))
    };
    names.iter().map(find).collect()
}

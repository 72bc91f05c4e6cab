//! The metric scenarios, and the faulty metrics that are their controls.

mod list;
mod outputs;
mod subject;

use std::{iter, mem};

use anyhow::{Result, ensure};
use burn::prelude::*;
use reburn_examples::Backend;

use self::outputs::{Model, Outputs};
use self::subject::Subject;
use crate::probe::Probe;

/// The batches in an epoch. On a GPU the first is read at once, and the second waits there.
const EPOCH: usize = 2;
/// The metrics that share a loop on a GPU.
const TOGETHER: usize = 16;

pub fn detach(probe: &mut Probe) -> Result<()> {
    for subject in subjects(probe, list::every_input()?) {
        stays_off_the_tape(probe, &*subject)?;
        keeps_no_graph(probe, &*subject)?;
    }
    Ok(())
}

pub fn reset(probe: &mut Probe) -> Result<()> {
    let subjects = subjects(probe, list::every_metric()?);
    subjects.iter().try_for_each(|subject| frees_its_state(probe, &**subject))
}

pub fn kept_graph(probe: &mut Probe) -> Result<()> {
    keeps_no_graph(probe, &KeepsGraphs::default())
}

pub fn kept_list(probe: &mut Probe) -> Result<()> {
    frees_its_state(probe, &LosesItsList::default())
}

/// Each metric alone, so that a leak has a name. Samples are slow on a GPU, so there a few share.
fn subjects(probe: &Probe, metrics: Vec<Box<dyn Subject>>) -> Vec<Box<dyn Subject>> {
    // A hurried run takes no more than seven, however the catalogue grows.
    let stride = if probe.job.is_hurried() { metrics.len().div_ceil(7).max(16) } else { 1 };
    let mut metrics = metrics.into_iter().step_by(stride).peekable();
    if probe.job.backend != Backend::Wgpu {
        return metrics.collect();
    }
    let group = || {
        metrics.peek()?;
        Some(Box::new(Vec::from_iter(metrics.by_ref().take(TOGETHER))) as Box<dyn Subject>)
    };
    iter::from_fn(group).collect()
}

/// No backward pass runs in this loop, so anything that the metric put on the tape would stay.
fn stays_off_the_tape(probe: &mut Probe, subject: &dyn Subject) -> Result<()> {
    let mut metric = subject.copy();
    let outputs = Model::new(&probe.autodiff(), 4).forward();
    probe.repeat(&format!("{}, with no backward pass", subject.name()), 200, || {
        metric.update(&outputs)?;
        metric.forward(&outputs)?;
        metric.empty_lists();
        Ok(())
    })
}

fn keeps_no_graph(probe: &mut Probe, subject: &dyn Subject) -> Result<()> {
    let mut metric = subject.copy();
    let model = Model::new(&probe.autodiff(), 4);
    probe.repeat(&format!("{}, in training", subject.name()), 100, || {
        let outputs = model.forward();
        metric.forward(&outputs)?;
        ensure!(model.is_reached_by(outputs.loss.backward()), "the loss lost its graph");
        metric.empty_lists();
        Ok(())
    })?;

    // Lists and logged results may grow, so a loop can't tell what they hold. This graph is far
    // larger than any of them, and it is freed by the model's next backward pass unless something holds it.
    let wide = Model::new(&probe.autodiff(), 1 << 12);
    probe.leaves_nothing(&format!("{}, and a kept result", subject.name()), |probe| {
        let mut metric = subject.copy();
        let swept = || {
            wide.forward().loss.backward();
            probe.memory()
        };
        let before = swept()?;
        let outputs = wide.forward();
        metric.update(&outputs)?;
        let _logged = metric.forward(&outputs)?;
        drop(outputs);
        let held = swept()? - before;
        Ok(if held < wide.graph_bytes() / 2 { 0 } else { held })
    })
}

fn frees_its_state(probe: &mut Probe, subject: &dyn Subject) -> Result<()> {
    let outputs = Model::new(&probe.autodiff(), 4).forward();
    let epoch = |metric: &mut dyn Subject| {
        (0..EPOCH).try_for_each(|_| metric.update(&outputs))?;
        metric.compute()
    };

    let mut metric = subject.copy();
    let epochs = probe.heavy_iterations(100);
    probe.repeat_exactly(&format!("{}, over epochs", subject.name()), epochs, || {
        let value = epoch(&mut *metric)?;
        let snapshot = metric.copy();
        metric.reset();
        ensure!(snapshot.compute()? == value, "the reset changed an earlier snapshot");
        Ok(())
    })?;

    // A list that is emptied but keeps its capacity is flat over epochs, and only this sees it.
    probe.leaves_nothing(&format!("{}, after reset", subject.name()), |probe| {
        let mut metric = subject.copy();
        let baseline = probe.memory()?;
        epoch(&mut *metric)?;
        metric.reset();
        Ok(probe.memory()? - baseline)
    })?;
    probe.leaves_nothing(&format!("{}, after drop", subject.name()), |probe| {
        let baseline = probe.memory()?;
        epoch(&mut *subject.copy())?;
        Ok(probe.memory()? - baseline)
    })
}

/// A metric whose state is the tracked tensors themselves.
#[derive(Clone, Default)]
struct KeepsGraphs(Vec<Tensor<1>>);

impl Subject for KeepsGraphs {
    fn name(&self) -> String {
        "a list of losses".into()
    }

    fn update(&mut self, outputs: &Outputs) -> Result<()> {
        self.0.push(outputs.loss.clone());
        Ok(())
    }

    fn compute(&self) -> Result<String> {
        Ok(self.0.len().to_string())
    }

    fn reset(&mut self) {
        self.0 = Vec::new();
    }

    fn copy(&self) -> Box<dyn Subject> {
        Box::new(self.clone())
    }
}

/// A metric whose list is replaced at each reset, and never freed.
#[derive(Default)]
struct LosesItsList(mem::ManuallyDrop<Vec<Tensor<1>>>);

impl Subject for LosesItsList {
    fn name(&self) -> String {
        "a list of scores".into()
    }

    fn update(&mut self, outputs: &Outputs) -> Result<()> {
        self.0.push(outputs.scores.clone().without_autodiff() * 100.0);
        Ok(())
    }

    fn compute(&self) -> Result<String> {
        Ok(self.0.len().to_string())
    }

    fn reset(&mut self) {
        *self = Self::default();
    }

    fn copy(&self) -> Box<dyn Subject> {
        Box::new(Self(self.0.clone()))
    }
}

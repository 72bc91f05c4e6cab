//! One face for metrics of every type, so that the scenarios are compiled once.

use std::any::Any;
use std::fmt::Debug;

use anyhow::Result;
use burn::tensor::DType;
use reburn::metrics::{Definition, Metric};
use reburn_metrics_catalogue::fixtures::Dataset;

use super::outputs::Outputs;

/// A metric that knows which of the model's outputs it takes.
pub trait Subject {
    fn name(&self) -> String;

    fn update(&mut self, outputs: &Outputs) -> Result<()>;

    /// Updates, and returns the batch's own result, as a training loop would log it.
    fn forward(&mut self, outputs: &Outputs) -> Result<Box<dyn Any>> {
        self.update(outputs)?;
        Ok(Box::new(self.compute()?))
    }

    /// The result so far, as text.
    fn compute(&self) -> Result<String>;

    fn reset(&mut self);

    fn copy(&self) -> Box<dyn Subject>;

    /// Resets the metric if its state is meant to grow within an epoch.
    fn empty_lists(&mut self) {}
}

/// A metric, and the input that `pick` makes for it. `pick` must only clone tensors: an operation
/// on a tracked one would put the scenario's own node on the tape.
pub fn metric<D, I>(definition: D, pick: fn(&Outputs) -> I) -> Result<Box<dyn Subject>>
where
    D: Definition<Output: Debug>,
    I: Into<D::Input> + 'static,
{
    Ok(Box::new(Fed { metric: definition.init()?, pick }))
}

struct Fed<D: Definition, I> {
    metric: Metric<D>,
    pick: fn(&Outputs) -> I,
}

impl<D: Definition<Output: Debug>, I: Into<D::Input> + 'static> Subject for Fed<D, I> {
    fn name(&self) -> String {
        self.metric.definition().name()
    }

    fn update(&mut self, outputs: &Outputs) -> Result<()> {
        Ok(self.metric.update((self.pick)(outputs))?)
    }

    fn forward(&mut self, outputs: &Outputs) -> Result<Box<dyn Any>> {
        Ok(Box::new(self.metric.forward((self.pick)(outputs))?))
    }

    fn compute(&self) -> Result<String> {
        Ok(format!("{:?}", self.metric.compute()?))
    }

    fn reset(&mut self) {
        self.metric.reset();
    }

    fn copy(&self) -> Box<dyn Subject> {
        Box::new(Self { metric: self.metric.clone(), pick: self.pick })
    }

    fn empty_lists(&mut self) {
        if self.metric.grows() {
            self.metric.reset();
        }
    }
}

/// A metric from the tests' catalogue. It takes its fixture, on the device of the model's outputs.
pub struct Catalogued {
    pub metric: Box<dyn reburn_metrics_catalogue::subject::Subject>,
    pub data: &'static Dataset,
}

impl Subject for Catalogued {
    fn name(&self) -> String {
        self.metric.name()
    }

    fn update(&mut self, outputs: &Outputs) -> Result<()> {
        let device = outputs.loss.device().without_autodiff();
        Ok(self.metric.update(self.data, (&device, DType::F32))?)
    }

    fn compute(&self) -> Result<String> {
        Ok(format!("{:?}", self.metric.compute()?))
    }

    fn reset(&mut self) {
        self.metric.reset();
    }

    fn copy(&self) -> Box<dyn Subject> {
        Box::new(Self { metric: self.metric.snapshot(), data: self.data })
    }
}

impl Subject for Vec<Box<dyn Subject>> {
    fn name(&self) -> String {
        Vec::from_iter(self.iter().map(|metric| metric.name())).join(" + ")
    }

    fn update(&mut self, outputs: &Outputs) -> Result<()> {
        self.iter_mut().try_for_each(|metric| metric.update(outputs))
    }

    fn forward(&mut self, outputs: &Outputs) -> Result<Box<dyn Any>> {
        let results = self.iter_mut().map(|metric| metric.forward(outputs));
        Ok(Box::new(results.collect::<Result<Vec<_>>>()?))
    }

    fn compute(&self) -> Result<String> {
        self.iter().map(|metric| metric.compute()).collect()
    }

    fn reset(&mut self) {
        self.iter_mut().for_each(|metric| metric.reset());
    }

    fn copy(&self) -> Box<dyn Subject> {
        Box::new(self.iter().map(|metric| metric.copy()).collect::<Vec<_>>())
    }

    fn empty_lists(&mut self) {
        self.iter_mut().for_each(|metric| metric.empty_lists());
    }
}

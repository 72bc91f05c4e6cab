//! A function that has run at one point, and kept what its derivative products need.

use std::sync::Arc;

use super::cache::{self, Claim};
use super::executable::{Executable, Indices, Placement, draw_seed};
use super::results::Held;
use crate::build::stages::{self, Product, Stage};
use crate::build::{self, Backward, Built};
use crate::compat::raw::{self, Raw};
use crate::trace::{Callback, Traced};
use crate::{Error, Settings};

pub(crate) struct Products {
    name: &'static str,
    programs: Vec<(Product, Arc<Executable>, Option<Claim>)>,
    /// The program's inputs, and then the outputs of its first stage.
    kept: Vec<Held>,
    callbacks: Vec<Callback>,
}

impl Products {
    /// Runs the first stage. Also gives the function's results.
    pub fn new(
        name: &'static str,
        settings: Settings,
        traced: Traced,
        products: Vec<Product>,
    ) -> Result<(Self, Vec<Raw>), Error> {
        let Traced { recording, device, mut inputs, callbacks, .. } = traced;
        let Settings { engine, limits, .. } = settings;
        let mut whole = None;
        let mut program = |stage| {
            let placement = Placement {
                device: device.clone(),
                engine,
                tracked: None,
                zeros: Vec::new(),
                limits,
                stage,
            };
            cache::executable(recording.clone(), placement, |recording, placement, precedents| {
                let Built { graph, draws, .. } = match &mut whole {
                    Some(built) => built,
                    none => {
                        none.insert(build::graph(name, recording, &placement.facts(), precedents)?)
                    }
                };
                let graph = stages::stage(graph, &products, stage);
                let built = Built { graph, draws: *draws, backward: Backward::None };
                Executable::new(name, built, placement, &mut precedents.tilings)
            })
        };
        let point = program(Stage::Point)?;
        let programs = products.iter().enumerate().map(|(index, product)| {
            let executable = program(Stage::Product(index))?;
            Ok((product.clone(), executable.clone(), Claim::new(&executable)))
        });
        let programs = programs.collect::<Result<_, Error>>()?;

        inputs.extend(point.draws.then(|| draw_seed(&device)));
        let mut kept: Vec<_> = inputs.into_iter().map(|x| Held::Tensor(raw::plain(x))).collect();
        let (count, call) = (products[0].results.start, |slot: usize, args| callbacks[slot](args));
        let outputs = point.compute(name, kept.clone(), count, &call, Indices::Checked)?;
        let results = outputs[..count].iter().map(|y| y.clone().into_tensor(&device)).collect();
        kept.extend(outputs);
        Ok((Self { name, programs, kept, callbacks }, results))
    }

    /// The results of one product, along a direction of the recorded shapes and types.
    pub fn run(&self, index: usize, direction: Vec<Raw>) -> Result<Vec<Raw>, Error> {
        let ((product, program, _), mut inputs) = (&self.programs[index], self.kept.clone());
        let device = &program.placement.device;
        for (input, x) in inputs[product.direction.clone()].iter_mut().zip(direction) {
            let x = raw::plain(x);
            let other = raw::device(&x);
            if other != *device {
                return Err(Error::Device(format!(
                    "{}: the point is on {device:?} and the direction on {other:?}; move it with `to_device`",
                    self.name
                )));
            }
            *input = Held::Tensor(x);
        }
        let call = |slot: usize, args| self.callbacks[slot](args);
        let outputs = program.compute(self.name, inputs, usize::MAX, &call, Indices::Unchecked)?;
        Ok(outputs.into_iter().map(|y| y.into_tensor(device)).collect())
    }
}

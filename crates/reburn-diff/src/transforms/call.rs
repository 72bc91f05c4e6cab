//! One call of an outermost transform: trace, build unless the cache has the program, and run.

use std::sync::Arc;

use burn::backend::DispatchAutodiffContext as Context;

use crate::build::stages::Stage;
use crate::compat::raw::{self, Raw};
use crate::run::cache;
use crate::run::executable::{Executable, Indices, Placement, is_zeros};
use crate::trace::statistics::{Update, write_back};
use crate::trace::{self, Callback, Traced};
use crate::tree::Tree;
use crate::tree::flat::{Flat, Methods, Rebuild};
use crate::{Error, Settings, build};

/// Runs `body`, which brings its own arguments in with `constant`: as part of the open trace, or
/// else as a program of its own on the device of `arguments`.
pub(crate) fn transform<Y: Tree<K>, K>(
    name: &'static str,
    arguments: impl FnOnce() -> Vec<Raw>,
    body: impl FnOnce() -> Y,
) -> Result<Y, Error> {
    if trace::is_active() {
        return trace::nested(name, body);
    }
    let (settings, methods) = (Settings::current(), Methods::new());
    let (traced, template) = trace::record(name, settings, &arguments(), methods, body)?;
    let (mut prepared, bindings) = Prepared::new(name, settings, traced)?;
    prepared.module_context = prepared.tensor_context;
    Ok(methods.build(&template, prepared.run_once(bindings, Indices::Checked)?, Rebuild::Real))
}

/// A program, and how its outputs become a result.
pub(crate) struct Prepared {
    name: &'static str,
    pub executable: Arc<Executable>,
    _claim: Option<cache::Claim>,
    result: Flat,
    tensor_context: Context,
    /// A module that a compiled step returns must still train when it is passed in again.
    module_context: Context,
}

/// What one trace bound its program to.
pub(crate) struct Bindings {
    pub inputs: Vec<Raw>,
    pub updates: Vec<Update>,
    pub callbacks: Vec<Callback>,
}

impl Prepared {
    pub fn new(
        name: &'static str,
        settings: Settings,
        traced: Traced,
    ) -> Result<(Self, Bindings), Error> {
        let Traced {
            recording,
            device,
            context,
            on_tape,
            for_optimizer,
            inputs,
            result,
            updates,
            callbacks,
        } = traced;
        let tracked = on_tape.then(|| inputs.iter().map(raw::is_tracked).collect());
        let zeros = (0..inputs.len()).filter(|&i| is_zeros(&inputs[i])).collect();
        let placement = Placement {
            device,
            engine: settings.engine,
            tracked,
            zeros,
            limits: settings.limits,
            stage: Stage::Whole,
        };
        let executable =
            cache::executable(recording, placement, |recording, placement, precedents| {
                let built = build::graph(name, recording, &placement.facts(), precedents)?;
                Executable::new(name, built, placement, &mut precedents.tilings)
            })?;
        let tensor_context = if for_optimizer { Context::Disabled } else { context };
        let _claim = cache::Claim::new(&executable);
        let prepared =
            Self { name, executable, _claim, result, tensor_context, module_context: context };
        Ok((prepared, Bindings { inputs, updates, callbacks }))
    }

    /// The result's leaves, and the running statistics that changed.
    pub fn run(
        &self,
        inputs: Vec<Raw>,
        callbacks: Vec<Callback>,
        indices: Indices,
    ) -> Result<(Flat, Vec<Raw>), Error> {
        let mut outputs = self.executable.run(self.name, inputs, callbacks, indices)?.into_iter();
        let mut result = self.result.clone();
        for (leaf, output) in result.0.iter_mut().zip(&mut outputs) {
            let context = if leaf.id.is_some() { self.module_context } else { self.tensor_context };
            leaf.tensor = raw::in_context(output, context);
        }
        Ok((result, outputs.map(raw::plain).collect()))
    }

    /// Runs on what the trace itself saw, and writes running statistics back.
    pub fn run_once(&self, bindings: Bindings, indices: Indices) -> Result<Flat, Error> {
        let Bindings { inputs, updates, callbacks } = bindings;
        let contexts: Vec<_> = updates.iter().map(|update| inputs[update.input].autodiff).collect();
        let (result, statistics) = self.run(inputs, callbacks, indices)?;
        let values = statistics.into_iter().zip(contexts);
        write_back(&updates, values.map(|(value, context)| raw::in_context(value, context)));
        Ok(result)
    }
}

//! A graph, readied for one engine.

use burn::backend::TensorMetadata;
use burn::prelude::*;
use burn::tensor::{DType, Distribution};
use reburn_cpu::Options;
use reburn_graph::{Array, Graph, Host, Kernels, RunError, Type};
use reburn_plan::{Footprint, Plan};

use crate::build::{Built, SEED_WORDS};
use crate::compat::raw::{self, Raw};
use crate::compat::{backends, convert};
use crate::run::limits::{self, Guard};
use crate::run::replay::Replay;
use crate::settings::Limits;
use crate::trace::Callback;
use crate::{Engine, Error};

/// All that a program depends on, besides its recording.
#[derive(Debug, PartialEq)]
pub(crate) struct Placement {
    pub device: Device,
    pub engine: Engine,
    /// If the results go on burn's tape, which inputs are tracked.
    pub tracked: Option<Vec<bool>>,
    pub limits: Limits,
}

impl Placement {
    /// The composites that the chosen engine takes whole. If the compiled engine then declines the
    /// graph, burn's runs their decompositions.
    pub fn kernels(&self) -> Kernels<'static> {
        if self.engine.resolve(&self.device) == Engine::Burn {
            &Replay::has_kernel
        } else {
            &|_, _| false
        }
    }
}

pub(super) enum Runner {
    Compiled(reburn_cpu::Routine),
    Burn(Replay),
}

/// Whether a device other than the host is waited for, to report a bad index into floats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Indices {
    Checked,
    Unchecked,
}

pub(crate) struct Executable {
    pub placement: Placement,
    pub(super) graph: Graph,
    pub(super) runner: Runner,
    pub(super) footprint: Footprint,
    draws: bool,
}

impl Executable {
    pub fn new(
        name: &'static str,
        Built { graph, draws }: Built,
        placement: Placement,
    ) -> Result<Self, Error> {
        let (runner, footprint) = runner(name, &graph, &placement)?;
        Ok(Self { placement, graph, runner, footprint, draws })
    }

    /// An upper bound of the memory that it holds, which is no arena.
    pub fn bytes(&self) -> usize {
        let graph = self.graph.size() * (size_of::<reburn_graph::Node>() + size_of::<Type>());
        match &self.runner {
            Runner::Compiled(program) => graph + program.bytes(),
            Runner::Burn(replay) => graph + replay.bytes(),
        }
    }

    /// The working memory that a call borrows.
    pub fn arena_bytes(&self) -> usize {
        if let Runner::Compiled(program) = &self.runner { program.arena_bytes() } else { 0 }
    }

    pub fn run(
        &self,
        name: &str,
        inputs: Vec<Raw>,
        callbacks: &[Callback],
        indices: Indices,
    ) -> Result<Vec<Raw>, Error> {
        let device = &self.placement.device;
        let on_tape = |i: usize| self.placement.tracked.as_ref().is_some_and(|tracked| tracked[i]);
        let prepare = |(i, input)| if on_tape(i) { input } else { raw::plain(input) };
        let mut inputs: Vec<_> = inputs.into_iter().enumerate().map(prepare).collect();
        inputs.extend(self.draws.then(|| draw_seed(device)));

        let mut host = Callbacks { callbacks, device, failure: None };
        let outputs = match &self.runner {
            Runner::Compiled(program) => run_compiled(program, &inputs, &mut host),
            Runner::Burn(replay) => {
                let on_host = if backends::is_host(device) { self.footprint.total } else { 0 };
                limits::probe(on_host).and_then(|()| {
                    replay.run(inputs, indices == Indices::Checked, &mut |slot, args, _| {
                        host.run(slot, args)
                    })
                })
            }
        };
        outputs.map_err(|error| {
            if let RunError::OutOfMemory { bytes } = error {
                return limits::out_of_memory(name, bytes);
            }
            host.failure.unwrap_or_else(|| {
                Error::IndexOutOfRange(format!(
                    "{name}: {error}; check the labels, token ids and indices given to `gather`, \
                     `select`, `scatter`, embeddings and losses"
                ))
            })
        })
    }
}

/// Each stage that can be dear is judged before it starts, so a refusal is quick.
fn runner(name: &str, graph: &Graph, placement: &Placement) -> Result<(Runner, Footprint), Error> {
    let Placement { device, engine, tracked, limits } = placement;
    let guard = Guard { name, graph, device, limits: *limits };
    guard.check_graph()?;
    let refuse = |why: String| {
        Err(Error::Device(format!("{name}: the compiled engine {why}; use `Engine::Burn`")))
    };
    if engine.resolve(device) == Engine::Compiled {
        if !backends::is_host(device) {
            return refuse(format!("runs on flex and ndarray, not on {device:?}"));
        }
        let options = Options::default();
        match tracked.is_none().then(|| Plan::new(graph, &options.hardware())) {
            Some(Ok(plan)) => {
                let footprint = plan.footprint();
                guard.check(footprint)?;
                return Ok((
                    Runner::Compiled(reburn_cpu::Routine::new(&plan, &options)),
                    footprint,
                ));
            }
            Some(Err(reason)) if *engine == Engine::Compiled => {
                return refuse(format!("declines: {reason}"));
            }
            _ => {}
        }
    }
    let tables = Replay::tables(graph);
    guard.check(tables)?;
    limits::probe(tables.total).map_err(|_| limits::out_of_memory(name, tables.total))?;
    let replay = Replay::new(graph.clone(), device);
    let footprint = replay.footprint();
    guard.check(footprint)?;
    Ok((Runner::Burn(replay), footprint))
}

/// A host engine cannot see a device's seed, so each call draws its key from the device.
fn draw_seed(device: &Device) -> Raw {
    let words = Tensor::<1, Int>::random(
        [SEED_WORDS],
        Distribution::Uniform(0.0, 65_536.0),
        (device, DType::I32),
    );
    words.into_dispatch()
}

fn run_compiled(
    program: &reburn_cpu::Routine,
    inputs: &[Raw],
    host: &mut Callbacks<'_>,
) -> Result<Vec<Raw>, RunError> {
    let mut copies = Vec::with_capacity(inputs.len());
    for input in inputs {
        copies.push(backends::borrow(input).is_none().then(|| copy(input)).transpose()?);
    }
    let views = inputs.iter().zip(&copies).filter_map(|(input, copy)| match copy {
        Some(copy) => Some(backends::view(copy)),
        None => backends::borrow(input),
    });
    let outputs = program.run(&views.collect::<Vec<_>>(), host)?;
    Ok(outputs.into_iter().map(|array| convert::from_array(array, host.device)).collect())
}

/// An input that is a view, such as a broadcast, can be far larger once it is written out.
fn copy(input: &Raw) -> Result<Array, RunError> {
    limits::probe(input.shape().num_elements().saturating_mul(input.dtype().size()))?;
    Ok(convert::to_array(input.clone()))
}

struct Callbacks<'a> {
    callbacks: &'a [Callback],
    device: &'a Device,
    failure: Option<Error>,
}

impl Callbacks<'_> {
    fn run(&mut self, slot: usize, args: Vec<Raw>) -> Result<Vec<Raw>, RunError> {
        self.callbacks[slot](args).map_err(|error| {
            self.failure = Some(error);
            RunError::Callback
        })
    }
}

impl Host for Callbacks<'_> {
    fn call(&mut self, slot: usize, args: Vec<Array>, _: &[Type]) -> Result<Vec<Array>, RunError> {
        let args = args.into_iter().map(|array| convert::from_array(array, self.device)).collect();
        Ok(self.run(slot, args)?.into_iter().map(convert::to_array).collect())
    }
}

//! A graph, readied for one engine.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use burn::backend::{DeviceOps, TensorMetadata};
use burn::prelude::*;
use burn::tensor::{DType, Distribution};
use reburn_cpu::{Input, Options};
use reburn_graph::{Array, Graph, Host, Kernels, RunError, Type};
use reburn_plan::{Footprint, Fusion, Plan, Tilings};

use crate::build::stages::Stage;
use crate::build::{Backward, Built, Facts, SEED_WORDS};
use crate::compat::raw::{self, Raw};
use crate::compat::{backends, convert};
use crate::run::backward::Pullbacks;
use crate::run::gpu;
use crate::run::limits::{self, Guard};
use crate::run::replay::Replay;
use crate::run::results::{Held, Results};
use crate::settings::Limits;
use crate::trace::Callback;
use crate::{Engine, Error};

impl Engine {
    /// The engine that `Auto` stands for on this device. The others stand for themselves.
    #[doc(hidden)]
    pub fn resolve(self, device: &Device) -> Self {
        match self {
            Self::Auto if backends::is_host(device) => Self::Compiled,
            Self::Auto if gpu::buffer_bytes(device).is_some() => Self::Compiled,
            Self::Auto => Self::Burn,
            chosen => chosen,
        }
    }
}

/// All that a program depends on, besides its recording.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Placement {
    pub device: Device,
    pub engine: Engine,
    /// If the results go on burn's tape, which inputs are tracked.
    pub tracked: Option<Vec<bool>>,
    /// The inputs that are [zeros](is_zeros).
    pub zeros: Vec<usize>,
    pub limits: Limits,
    pub stage: Stage,
}

impl Hash for Placement {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { device, engine, tracked, zeros, limits, stage } = self;
        (device.as_dispatch().id(), engine, tracked, zeros, limits, stage).hash(state);
    }
}

/// Whether a program is made for this input holding only zeros, which it then need not read.
pub(crate) fn is_zeros(input: &Raw) -> bool {
    /// Writing out fewer takes under a microsecond, which is not worth another program.
    const MIN_ZEROS: usize = 1024;
    backends::is_repeated_zero(input) && input.shape().num_elements() >= MIN_ZEROS
}

impl Placement {
    /// What building a graph needs to know.
    pub fn facts(&self) -> Facts<'_> {
        let is_compiled = self.engine.resolve(&self.device) == Engine::Compiled;
        Facts {
            tracked: self.tracked.as_deref(),
            zeros: &self.zeros,
            kernels: self.kernels(),
            fusion: if is_compiled { Fusion::Fused } else { Fusion::Separate },
            hardware: (is_compiled && backends::is_host(&self.device))
                .then(|| Options::default().hardware()),
        }
    }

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
    Gpu(Box<gpu::Routine>),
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
    results: Results,
    pub(super) draws: bool,
    pub(super) pullbacks: Option<Arc<Pullbacks>>,
    /// Whether burn's engine runs it on tracked tensors.
    on_tape: bool,
}

/// Runs the host function in a slot.
pub(super) type Call<'a> = &'a dyn Fn(usize, Vec<Raw>) -> Result<Vec<Raw>, Error>;

impl Executable {
    pub fn new(
        name: &'static str,
        Built { graph, draws, backward }: Built,
        placement: Placement,
        tilings: &mut Tilings,
    ) -> Result<Self, Error> {
        let on_tape = matches!(backward, Backward::Burn);
        let (results, part) = match on_tape {
            true => (Results::all(&graph), None),
            false => Results::new(&graph, &placement.device),
        };
        let (runner, footprint) =
            runner(name, part.as_ref().unwrap_or(&graph), &placement, on_tape, tilings)?;
        let pullbacks = match backward {
            Backward::Split(derivative) => {
                let inputs = graph.inputs().len();
                Some(Arc::new(Pullbacks::new(name, *derivative, inputs, &placement, tilings)?))
            }
            Backward::None | Backward::Burn => None,
        };
        Ok(Self { placement, graph, runner, footprint, results, draws, pullbacks, on_tape })
    }

    /// An upper bound of the memory that it holds, which is no arena.
    pub fn bytes(&self) -> usize {
        let code = match &self.runner {
            Runner::Compiled(program) => program.bytes(),
            Runner::Gpu(routine) => routine.bytes(),
            Runner::Burn(replay) => replay.bytes(),
        };
        let pullbacks = self.pullbacks.as_ref().map_or(0, |pullbacks| pullbacks.bytes());
        self.graph.bytes() + code + self.results.bytes() + pullbacks
    }

    /// The working memory that a call borrows, or its backward pass.
    pub fn arena_bytes(&self) -> usize {
        let own =
            if let Runner::Compiled(program) = &self.runner { program.arena_bytes() } else { 0 };
        let pullbacks = self.pullbacks.iter().flat_map(|pullbacks| pullbacks.programs());
        pullbacks.map(Self::arena_bytes).fold(own, usize::max)
    }

    /// The results, which are on the tape if the placement says so.
    pub fn run(
        &self,
        name: &str,
        mut inputs: Vec<Raw>,
        callbacks: Vec<Callback>,
        indices: Indices,
    ) -> Result<Vec<Raw>, Error> {
        let device = &self.placement.device;
        inputs.extend(self.draws.then(|| draw_seed(device)));
        let tracked = self.pullbacks.as_ref().map(|pullbacks| (pullbacks, inputs.clone()));
        let prepare = |input| match self.on_tape && raw::is_tracked(&input) {
            true => Held::Tensor(input),
            false => Held::Tensor(raw::plain(input)),
        };
        let inputs = inputs.into_iter().map(prepare).collect();
        let tensors = tracked.as_ref().map_or(usize::MAX, |(pullbacks, _)| pullbacks.results());
        let call = |slot: usize, args| callbacks[slot](args);
        let outputs = self.compute(name, inputs, tensors, &call, indices)?;
        match tracked {
            Some((pullbacks, inputs)) => pullbacks.attach(inputs, outputs, callbacks),
            None => Ok(outputs.into_iter().map(|output| output.into_tensor(device)).collect()),
        }
    }

    /// The graph's outputs, of which the first `tensors` are tensors.
    pub(super) fn compute(
        &self,
        name: &str,
        inputs: Vec<Held>,
        tensors: usize,
        call: Call<'_>,
        indices: Indices,
    ) -> Result<Vec<Held>, Error> {
        let (device, read) = (&self.placement.device, self.results.read(&inputs));
        let mut host = Callbacks { call, device, failure: None };
        let outputs = match &self.runner {
            Runner::Compiled(program) => run_compiled(program, read, &mut host),
            Runner::Gpu(routine) => {
                let inputs = read.map(|input| input.clone().into_tensor(device)).collect();
                let mut host =
                    |slot, args| Ok(host.run(slot, args)?.into_iter().map(raw::plain).collect());
                let outputs = gpu::run(
                    name,
                    routine,
                    (inputs, device),
                    indices == Indices::Checked,
                    &mut host,
                )?;
                outputs.map(|outputs| outputs.into_iter().map(Held::Tensor).collect())
            }
            Runner::Burn(replay) => {
                let on_host = if backends::is_host(device) { self.footprint.total } else { 0 };
                let outputs = limits::probe(on_host).and_then(|()| {
                    let inputs = read.map(|input| input.clone().into_tensor(device)).collect();
                    replay.run(inputs, indices == Indices::Checked, &mut |slot, args, _| {
                        host.run(slot, args)
                    })
                });
                outputs.map(|outputs| outputs.into_iter().map(Held::Tensor).collect())
            }
        };
        let outputs = outputs.map_err(|error| {
            if let RunError::OutOfMemory { bytes } = error {
                return limits::out_of_memory(name, bytes);
            }
            host.failure.unwrap_or_else(|| {
                Error::IndexOutOfRange(format!(
                    "{name}: {error}; check the labels, token ids and indices given to `gather`, \
                     `select`, `scatter`, embeddings and losses"
                ))
            })
        })?;
        Ok(self.results.assemble(&inputs, outputs, tensors, device))
    }
}

/// Each stage that can be dear is judged before it starts, so a refusal is quick.
fn runner(
    name: &str,
    graph: &Graph,
    placement: &Placement,
    on_tape: bool,
    tilings: &mut Tilings,
) -> Result<(Runner, Footprint), Error> {
    let Placement { device, engine, limits, .. } = placement;
    let guard = Guard { name, graph, device, limits: *limits };
    guard.check_graph()?;
    if engine.resolve(device) == Engine::Compiled && !on_tape {
        let (options, budget) = (Options::default(), limits.plan_budget());
        let declined = if backends::is_host(device) {
            match Plan::within(graph, &options.hardware(), budget, tilings) {
                Ok(plan) => {
                    guard.check_program(plan.footprint())?;
                    let routine = reburn_cpu::Routine::new(&plan, &options);
                    return Ok((Runner::Compiled(routine), plan.footprint()));
                }
                Err(reason) => reason.to_string(),
            }
        } else {
            match gpu::plan(graph, device, budget) {
                Some(Ok(routine)) => {
                    let footprint = routine.footprint();
                    guard.check_program(footprint)?;
                    return Ok((Runner::Gpu(Box::new(routine)), footprint));
                }
                Some(Err(reason)) => reason,
                None => format!(
                    "it runs on flex, on ndarray, and on a GPU if reburn has that backend's \
                     feature, but not on {device:?}"
                ),
            }
        };
        if *engine == Engine::Compiled {
            return Err(Error::Device(format!(
                "{name}: the compiled engine declines: {declined}; use `Engine::Burn`"
            )));
        }
    }
    let tables = Replay::tables(graph);
    guard.check(tables)?;
    limits::probe(tables.total).map_err(|_| limits::out_of_memory(name, tables.total))?;
    let replay = Replay::new(graph.clone(), device);
    let footprint = replay.footprint();
    guard.check_program(footprint)?;
    Ok((Runner::Burn(replay), footprint))
}

/// A host engine cannot see a device's seed, so each call draws its key from the device.
pub(super) fn draw_seed(device: &Device) -> Raw {
    let words = Tensor::<1, Int>::random(
        [SEED_WORDS],
        Distribution::Uniform(0.0, 65_536.0),
        (device, DType::I32),
    );
    words.into_dispatch()
}

fn run_compiled<'a>(
    program: &reburn_cpu::Routine,
    inputs: impl Iterator<Item = &'a Held>,
    host: &mut Callbacks<'_>,
) -> Result<Vec<Held>, RunError> {
    let (mut views, mut copies) = (Vec::new(), Vec::new());
    for input in inputs {
        views.push(match input {
            Held::Array(array) => Some(Input::from(&array.data)),
            Held::Tensor(tensor) => backends::borrow(tensor),
        });
        if let (Held::Tensor(tensor), Some(None)) = (input, views.last()) {
            copies.push(copy(tensor)?);
        }
    }
    let mut copies = copies.iter().map(|copy| Input::from(&copy.data));
    let views: Vec<_> =
        views.into_iter().filter_map(|view| view.or_else(|| copies.next())).collect();
    Ok(program.run(&views, host)?.into_iter().map(|array| Held::Array(array.into())).collect())
}

/// An input that is a view, such as a broadcast, can be far larger once it is written out.
fn copy(input: &Raw) -> Result<Array, RunError> {
    limits::probe(input.shape().num_elements().saturating_mul(input.dtype().size()))?;
    Ok(convert::to_array(input.clone()))
}

struct Callbacks<'a> {
    call: Call<'a>,
    device: &'a Device,
    failure: Option<Error>,
}

impl Callbacks<'_> {
    fn run(&mut self, slot: usize, args: Vec<Raw>) -> Result<Vec<Raw>, RunError> {
        (self.call)(slot, args).map_err(|error| {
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

//! A linked graph, readied for one engine.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use burn::prelude::*;
use burn::tensor::{DType, Distribution};
use reburn_graph::{Array, Graph, Host, Op, RunError, Type, lower_for_tape, optimize};

use crate::link::{Linked, SEED_WORDS, link};
use crate::raw::{self, Raw};
use crate::replay::Replay;
use crate::trace::Callback;
use crate::trace::recording::Recording;
use crate::{Engine, Error, adapter, convert};

/// All that a program depends on, besides its recording.
#[derive(Debug, PartialEq)]
pub(crate) struct Placement {
    pub device: Device,
    pub engine: Engine,
    /// If the results go on burn's tape, which inputs are tracked.
    pub tracked: Option<Vec<bool>>,
    pub size_limit: u64,
}

enum Runner {
    Compiled(reburn_cpu::Program),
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
    graph: Graph,
    runner: Runner,
    draws: bool,
}

impl Executable {
    pub fn new(
        name: &'static str,
        recording: &Recording,
        placement: Placement,
    ) -> Result<Self, Error> {
        let Linked { graph, draws } = link(name, recording)?;
        let graph = match &placement.tracked {
            None => optimize(&graph),
            Some(tracked) => {
                lower_for_tape(&graph, &[tracked, &[false][..usize::from(draws)]].concat())
                    .map_err(|reason| Error::NotDifferentiable(format!("{name}: {reason}")))?
            }
        };
        check_size(name, &graph, placement.size_limit)?;
        let runner = runner(name, &graph, &placement)?;
        Ok(Self { placement, graph, runner, draws })
    }

    /// An upper bound of the memory that it holds.
    pub fn bytes(&self) -> usize {
        let graph = self.graph.size() * (size_of::<reburn_graph::Node>() + size_of::<Type>());
        match &self.runner {
            Runner::Compiled(program) => graph + program.bytes(),
            Runner::Burn(replay) => graph + replay.bytes(),
        }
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
                replay.run(inputs, indices == Indices::Checked, &mut |slot, args, _| {
                    host.run(slot, args)
                })
            }
        };
        outputs.map_err(|error| {
            host.failure.unwrap_or_else(|| {
                Error::IndexOutOfRange(format!(
                    "{name}: {error}; check the labels, token ids and indices given to `gather`, \
                     `select`, `scatter`, embeddings and losses"
                ))
            })
        })
    }
}

fn runner(name: &str, graph: &Graph, placement: &Placement) -> Result<Runner, Error> {
    let Placement { device, engine, tracked, .. } = placement;
    let refuse = |why: String| {
        Err(Error::Device(format!("{name}: the compiled engine {why}; use `Engine::Burn`")))
    };
    if engine.resolve(device) == Engine::Compiled {
        if !adapter::is_host(device) {
            return refuse(format!("runs on flex and ndarray, not on {device:?}"));
        }
        match tracked.is_none().then(|| reburn_cpu::Program::compile(graph)) {
            Some(Ok(program)) => return Ok(Runner::Compiled(program)),
            Some(Err(reason)) if *engine == Engine::Compiled => {
                return refuse(format!("declines: {reason}"));
            }
            _ => {}
        }
    }
    Ok(Runner::Burn(Replay::new(graph.clone(), device)))
}

/// Refuses a program with an array past the limit. A repeated value costs nothing until it is output.
fn check_size(name: &str, graph: &Graph, limit: u64) -> Result<(), Error> {
    let mut types = graph.types(graph.outputs());
    graph.walk(&mut |graph, node| {
        if !matches!(node.op, Op::Input | Op::Fill(_) | Op::Broadcast) {
            types.extend(
                node.results()
                    .map(|value| graph.ty(value))
                    .filter(|ty| ty.bytes() as u64 > limit)
                    .cloned(),
            );
        }
    });
    let Some(ty) = types.into_iter().find(|ty| ty.bytes() as u64 > limit) else { return Ok(()) };
    let gib = |bytes: u64| bytes as f64 / f64::from(1 << 30);
    Err(Error::TooLarge(format!(
        "{name}: an array {ty} would take {} bytes ({:.1} GiB), and the limit is {limit} bytes \
         ({:.1} GiB); take products with `hvp`, `jvp` or `vjp` instead of a whole matrix, use \
         `vmap_chunked`, or raise the limit with `Settings::with_size_limit`",
        ty.bytes(),
        gib(ty.bytes() as u64),
        gib(limit),
    )))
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
    program: &reburn_cpu::Program,
    inputs: &[Raw],
    host: &mut Callbacks<'_>,
) -> Result<Vec<Raw>, RunError> {
    let copy =
        |input: &Raw| adapter::borrow(input).is_none().then(|| convert::to_array(input.clone()));
    let copies: Vec<_> = inputs.iter().map(copy).collect();
    let views = inputs.iter().zip(&copies).filter_map(|(input, copy)| match copy {
        Some(copy) => Some(adapter::view(copy)),
        None => adapter::borrow(input),
    });
    let outputs = program.run(&views.collect::<Vec<_>>(), host)?;
    Ok(outputs.into_iter().map(|array| convert::from_array(array, host.device)).collect())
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

/// What a compiled function runs for one signature. It prints as text, one line for each operation.
///
/// See [`Compiled::program`](crate::Compiled::program).
#[derive(Clone)]
pub struct Program {
    pub(crate) executable: Arc<Executable>,
    /// The paths of the arguments' tensors.
    pub(crate) names: Vec<String>,
}

impl Program {
    /// The program in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        self.executable.graph.to_dot(&self.names)
    }

    /// The number of nodes, with each loop's body counted once.
    #[allow(clippy::len_without_is_empty, reason = "a program always has an input")]
    pub fn len(&self) -> usize {
        self.executable.graph.size()
    }

    /// An upper bound of the memory that the program keeps between calls.
    pub fn bytes(&self) -> usize {
        self.executable.bytes()
    }

    /// The engine that runs it: [`Engine::Compiled`] or [`Engine::Burn`].
    pub fn engine(&self) -> Engine {
        match self.executable.runner {
            Runner::Compiled(_) => Engine::Compiled,
            Runner::Burn(_) => Engine::Burn,
        }
    }

    /// How many of burn's operations one call makes, if burn's engine runs it.
    pub fn burn_operations(&self) -> Option<usize> {
        if let Runner::Burn(replay) = &self.executable.runner {
            Some(replay.operations())
        } else {
            None
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.executable.graph.to_text(&self.names))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("len", &self.len())
            .field("engine", &self.engine())
            .finish_non_exhaustive()
    }
}

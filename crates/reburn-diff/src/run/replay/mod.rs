//! The burn engine: runs a graph with burn's own operations, on any device.
//!
//! A graph is planned once into a flat list of burn calls. Fills, broadcasts and reshapes stay
//! symbolic while planning, so most of them never become a call. Only calls whose backward pass
//! burn gets right are used, so burn can differentiate a script that has a `while` loop.

mod bounds;
mod contract;
mod control;
mod elementwise;
mod footprint;
mod index;
mod integer;
mod kernel;
mod layout;
mod numeric;
mod plan;
mod reduce;
mod script;
mod target;
pub(super) mod tensor;
mod window;

use burn::backend::DispatchTensor;
use burn::tensor::Device;
use reburn_graph::{Graph, RunError, Type};

use self::bounds::Bounds;
use self::plan::{Boundary, Planner};
use self::script::{Run, Script};
use self::target::Target;

/// Runs the host function in a slot, which gives tensors of these types.
type Host<'a> =
    dyn FnMut(usize, Vec<DispatchTensor>, &[Type]) -> Result<Vec<DispatchTensor>, RunError> + 'a;

/// A graph, planned for one device.
pub(crate) struct Replay {
    script: Script,
    target: Target,
    constant_bytes: usize,
}

impl Replay {
    /// Plans `graph`, which holds no custom rule or linear solve, and uploads its constants.
    pub fn new(graph: Graph, device: &Device) -> Self {
        let target = Target::new(device);
        let mut constants = target::Constants::default();
        let script = Planner::script(&graph, Boundary::Exact, &target, &mut constants);
        Self { script, target, constant_bytes: constants.bytes() }
    }

    /// The memory that this plan holds, on the host and the device.
    pub fn bytes(&self) -> usize {
        self.script.bytes() + self.constant_bytes
    }

    /// The burn calls that compute, in one run. A `while` loop counts as one pass.
    pub fn operations(&self) -> usize {
        self.script.operations()
    }

    /// Runs the graph. A value of rank zero has shape `[1]`.
    ///
    /// An index out of range is an error on a CPU device. Elsewhere it is one if `check_indices`
    /// is set or the data are not floats, at the price of one read at the end; otherwise it gives NaN.
    pub fn run(
        &self,
        inputs: Vec<DispatchTensor>,
        check_indices: bool,
        host: &mut Host,
    ) -> Result<Vec<DispatchTensor>, RunError> {
        let inputs = inputs.into_iter().map(|input| self.target.admit(input)).collect();
        let mut run = Run { host, bounds: Bounds::new(&self.target, check_indices) };
        let outputs = self.script.run(inputs, &mut run)?;
        run.bounds.finish().map(|()| outputs)
    }
}

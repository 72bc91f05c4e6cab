//! The compiled engine on a GPU.

use burn::backend::{DispatchDevice, DispatchKindConversion as Converts};
use burn::tensor::Device;
use reburn_gpu::{Buffers, Cube, CubeDevice, CubeTensor, Gpu};
pub(super) use reburn_gpu::{Routine, captured_bytes, clear_captures, limit_captures};
use reburn_graph::{Graph, RunError};

use crate::Error;
use crate::compat::convert;
use crate::compat::raw::Raw;

fn cube(device: &Device) -> Option<&CubeDevice> {
    #[allow(unreachable_patterns, reason = "burn may have no other backend")]
    match device.as_dispatch() {
        DispatchDevice::Cube(device) => Some(device),
        _ => None,
    }
}

fn gpu(device: &Device) -> Option<Gpu> {
    Gpu::new(cube(device)?, |dtype| convert::burn_dtype(dtype, device))
}

/// The size of the largest buffer, if the device is one that the engine runs on.
pub(crate) fn buffer_bytes(device: &Device) -> Option<usize> {
    Some(gpu(device)?.limits.buffer_bytes)
}

/// The routine for a graph, or why it has none. `None` on another device.
pub(super) fn plan(
    graph: &Graph,
    device: &Device,
    budget: usize,
) -> Option<Result<Routine, String>> {
    Some(Routine::new(graph, &gpu(device)?, budget).map_err(|reason| reason.to_string()))
}

/// The outer error is the device's own.
pub(super) fn run(
    name: &str,
    routine: &Routine,
    (inputs, device): (Vec<Raw>, &Device),
    check_indices: bool,
    host: &mut dyn FnMut(usize, Vec<Raw>) -> Result<Vec<Raw>, RunError>,
) -> Result<Result<Vec<Raw>, RunError>, Error> {
    let cube = cube(device).expect("the routine was planned for this device");
    let open = |tensors: Vec<Raw>| {
        let own =
            |raw| <Raw as Converts<Cube>>::try_into_backend(raw).expect("a call has one backend");
        Cube::open(tensors.into_iter().map(own).collect(), cube)
    };
    let close = |buffers: Vec<CubeTensor>| -> Vec<Raw> {
        Cube::close(buffers, cube).into_iter().map(<Raw as Converts<Cube>>::from_backend).collect()
    };
    match routine
        .run(open(inputs), check_indices, &mut |slot, args| host(slot, close(args)).map(open))
    {
        Ok(results) => Ok(Ok(close(results))),
        Err(reburn_gpu::Error::Run(error)) => Ok(Err(error)),
        Err(reburn_gpu::Error::Device(error)) => Err(Error::Device(format!(
            "{name}: {device:?} could not run a call that takes {} bytes: {error}. If memory is \
             short, free some or set `Settings::with_memory_budget`; if a kernel was refused, use \
             `Engine::Burn`",
            routine.footprint().total
        ))),
    }
}

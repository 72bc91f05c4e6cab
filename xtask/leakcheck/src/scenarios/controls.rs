//! Loops that leak on purpose, to show that the check can fail.

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;

use anyhow::Result;
use burn::nn::LinearConfig;
use burn::prelude::*;
use reburn_examples::Backend;

use crate::probe::Probe;

/// The smallest cycle there is: two counts and a pointer.
pub fn rc_cycle(probe: &mut Probe) -> Result<()> {
    struct Node(Cell<Option<Rc<Node>>>);

    // Long enough for so small a leak to rise above the wandering of a GPU's runtime.
    let iterations = if probe.job.backend == Backend::Wgpu { 8000 } else { 1000 };
    probe.repeat_exactly("a node that owns itself", iterations, || {
        let node = black_box(Rc::new(Node(Cell::new(None))));
        node.0.set(Some(node.clone()));
        Ok(())
    })
}

/// burn frees its tape only in a backward pass, so it keeps the graphs of outputs that are dropped.
pub fn no_backward(probe: &mut Probe) -> Result<()> {
    let device = probe.autodiff();
    let layer = LinearConfig::new(256, 4).init(&device);
    probe.repeat("a linear layer", 200, || {
        drop(layer.forward(Tensor::<2>::ones([16, 256], &device)));
        Ok(())
    })
}

pub fn device_buffers(probe: &mut Probe) -> Result<()> {
    let device = probe.device.clone();
    let mut kept = Vec::new();
    probe.repeat("a list of tensors", 200, || {
        kept.push(Tensor::<1>::ones([1024], &device));
        Ok(())
    })
}

//! Changing shapes under the cache's limit in bytes. A cache that is too large is flat too, so this
//! asserts what is kept.

use anyhow::{Result, ensure};
use burn::prelude::*;
use reburn::diff::{Engine, cache, compile, grad};
use reburn_examples::Backend;

use crate::probe::Probe;

/// More shapes than a compiled function remembers.
const SHAPES: usize = 40;

/// Room for the code of a compiled function's 32 programs, which it keeps whatever the cache does.
const CODE: usize = 1 << 20;

/// The same on a GPU, where only their constants are in the memory that is read.
const CONSTANTS: usize = 1 << 15;

/// Running sums along both axes make every engine build the whole square.
fn slope(x: Tensor<1>) -> Tensor<1> {
    let square = |x: Tensor<1>| x.clone().unsqueeze_dim::<2>(0) * x.unsqueeze_dim(1);
    grad(|x| square(x).cumsum(0).cumsum(1).square().sum(), &x)
}

pub fn byte_limit(probe: &mut Probe) -> Result<()> {
    let (device, compiled) = (probe.device.clone(), compile(slope));
    let program = |side| compiled.program(&Tensor::ones([side], &device));
    let (side, room) =
        if probe.job.backend == Backend::Wgpu { (100, CONSTANTS) } else { (600, CODE) };
    // An arena then takes more than that room. The burn engine has none, and is slow at that size.
    let least = if program(2).engine() == Engine::Compiled { side } else { 10 };
    let sides = least..least + SHAPES;
    // Room for the largest program with its arena, but not for two.
    let limit = program(sides.end).bytes() * 3 / 2;
    cache::set_limits(usize::MAX, limit);
    // What the backend sets up on first use is not the cache's.
    slope(Tensor::ones([sides.end], &device));

    let calls: [(&str, &dyn Fn(Tensor<1>) -> Tensor<1>); 2] =
        [("grad", &slope), ("compile", &|x| compiled.call(&x))];
    for (name, call) in calls {
        cache::clear();
        let before = probe.memory()?;
        let kept = || anyhow::Ok((probe.memory()? - before).max(0) as usize);
        for side in sides.clone() {
            call(Tensor::ones([side], &device));
            let (kept, told) = (kept()?, cache::usage().bytes);
            ensure!(told <= limit, "{name}: the cache holds {told} bytes, past its {limit}");
            ensure!(kept <= limit + room, "{name}: {kept} bytes are kept, past {limit}");
        }
        cache::clear();
        ensure!(kept()? <= room, "{name}: {} bytes are left after `clear`", kept()?);

        let mut sides = sides.clone().step_by(SHAPES / 2).cycle();
        probe.repeat(name, 200, || {
            call(Tensor::ones([sides.next().expect("a cycle has no end")], &device));
            Ok(())
        })?;
    }
    Ok(())
}

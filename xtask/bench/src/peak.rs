//! The best rate at which this machine multiplies matrices.

use anyhow::Result;
use burn::prelude::*;
use reburn::diff::compile;
use reburn_examples::EngineChoice;

use crate::timing::{Effort, calls};

const SIDE: usize = 1024;

/// `f32` operations per second in the fastest call, by the backend's kernel or the compiled engine's.
pub fn flops(device: &Device, effort: Effort) -> Result<f64> {
    let half = Effort { seconds: effort.seconds / 2.0, ..effort };
    let pair = (Tensor::<2>::ones([SIDE, SIDE], device), Tensor::<2>::ones([SIDE, SIDE], device));
    let product = |(a, b): (Tensor<2>, Tensor<2>)| a.matmul(b);
    let compiled = compile(product).with_settings(EngineChoice::Compiled.settings());
    let mut times = calls(device, half, &mut || drop(product(pair.clone())))?;
    times.extend(calls(device, half, &mut || drop(compiled.call(&pair)))?);
    Ok(2.0 * SIDE.pow(3) as f64 / times.into_iter().fold(f64::INFINITY, f64::min))
}

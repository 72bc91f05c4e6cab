//! The GPU engine against the plain interpreter, on wgpu.

#[path = "../../../reburn-cpu/tests/engine/agreement.rs"]
mod agreement;
mod functions;
#[path = "../../../reburn-cpu/tests/engine/generator.rs"]
#[allow(dead_code, reason = "the CPU's tests use more of it")]
mod generator;
mod large;
mod random;
mod running;

use burn::backend::DispatchDevice;
use burn::tensor::DType as Stored;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_gpu::{Error, Gpu, Routine};
use reburn_graph::{Array, DType, Graph, Type, interpret_with};

use crate::agreement::agrees;
use crate::generator::Reverser;

/// The default adapter, with the types that WGSL lacks held in 32 bits.
fn gpu() -> Option<Gpu> {
    gpu_without(None)
}

/// The same, as if the adapter lacked a type.
fn gpu_without(lacking: Option<Stored>) -> Option<Gpu> {
    let device = reburn_test_support::wgpu()?;
    let DispatchDevice::Cube(cube) = device.as_dispatch() else { unreachable!("wgpu is CubeCL's") };
    let has = |dtype| device.supports_dtype(dtype) && lacking != Some(dtype);
    let or = |wanted, other| if has(wanted) { wanted } else { other };
    Gpu::new(cube, |dtype| match dtype {
        DType::Bool => device.settings().bool_dtype.into(),
        DType::F64 => or(Stored::F64, Stored::F32),
        DType::F16 => or(Stored::F16, Stored::F32),
        DType::I64 => or(Stored::I64, Stored::I32),
        DType::U32 | DType::U64 => Stored::U32,
        DType::F32 | DType::BF16 => Stored::F32,
        _ => Stored::I32,
    })
}

/// Runs a routine on arrays. Its callbacks return their arguments in reverse order.
fn run(routine: &Routine, graph: &Graph, args: &[Array], check: bool) -> Result<Vec<Array>, Error> {
    let gpu = routine.gpu();
    let args = args.iter().map(|arg| gpu.upload(arg)).collect();
    let results = routine.run(args, check, &mut |_, args| Ok(args.into_iter().rev().collect()))?;
    let results = results.into_iter().zip(graph.outputs());
    results.map(|(result, &output)| gpu.download(result, graph.ty(output))).collect()
}

/// Checks a routine against `expected`, within the four roundings that the CPU's engine is given.
#[track_caller]
fn compare(what: &str, routine: &Routine, graph: &Graph, args: &[Array], expected: &[Array]) {
    let got =
        run(routine, graph, args, true).unwrap_or_else(|error| panic!("{what}: {error}\n{graph}"));
    assert_eq!(got.len(), expected.len(), "{what}");
    for (output, (got, expected)) in got.iter().zip(expected).enumerate() {
        for (at, (a, b)) in got.scalars().zip(expected.scalars()).enumerate() {
            let agrees = agrees(a, b, got.ty.dtype, 4.0);
            assert!(
                agrees,
                "{what}: output {output}[{at}] is {a:?}, not {b:?}\n{graph}\n{routine}"
            );
        }
    }
}

/// Plans a graph, and checks it against the interpreter.
#[track_caller]
fn check(what: &str, graph: &Graph, args: &[Array], gpu: &Gpu) -> Routine {
    let routine = Routine::new(graph, gpu, usize::MAX).unwrap();
    compare(what, &routine, graph, args, &interpret_with(graph, args, &mut Reverser).unwrap());
    routine
}

/// Small whole numbers for each input, whose sums are exact in any order. Integers are below `bound`.
fn whole_numbers(graph: &Graph, bound: i64) -> Vec<Array> {
    let mut rng = Pcg64::seed_from_u64(graph.size() as u64);
    let mut draw = |ty: Type| {
        let range = if ty.dtype.is_float() { -2..3 } else { 0..bound };
        Array::from_scalars(
            ty.clone(),
            (0..ty.count()).map(|_| rng.random_range(range.clone()).into()),
        )
    };
    graph.types(graph.inputs()).into_iter().map(&mut draw).collect()
}

//! The CPU engine's random programs. Each compiles kernels of its own, so there are fewer seeds here.

use reburn_gpu::{Gpu, Limits, Routine};
use reburn_graph::{Array, Batch, Graph, interpret_with, optimize};

use crate::generator::{Reverser, half_program, program};
use crate::{check, compare, gpu};

/// The seeds to try: `0..60`, or the range in `REBURN_SEEDS`.
fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("REBURN_SEEDS").unwrap_or("0..60".into());
    let (start, end) = range.split_once("..").expect("REBURN_SEEDS is a range, such as 0..1000");
    start.parse().unwrap()..end.parse().unwrap()
}

/// The same device with the fewest bindings that WebGPU allows, and grids of two axes.
fn cramped(gpu: &Gpu) -> Gpu {
    let mut gpu = gpu.clone();
    gpu.limits = Limits { bindings: 6, groups: 3, ..gpu.limits };
    gpu
}

#[test]
fn programs_match_the_interpreter() {
    let Some(gpu) = gpu() else { return };
    for seed in seeds() {
        let ((graph, args), what) = (program(seed), format!("seed {seed}"));
        match seed % 3 {
            0 => check(&what, &graph, &args, &gpu),
            1 => check(&what, &optimize(&graph), &args, &gpu),
            _ => check(&what, &graph, &args, &cramped(&gpu)),
        };
    }
}

#[test]
fn half_programs_match_the_interpreter() {
    let Some(gpu) = gpu() else { return };
    for seed in seeds().step_by(6) {
        let (graph, args) = half_program(seed + (1 << 33));
        check(&format!("seed {seed}"), &graph, &args, &gpu);
    }
}

/// With no memory to spare, rows go through in the smallest tiles.
#[test]
fn tiled_programs_match_the_interpreter() {
    let Some(gpu) = gpu() else { return };
    for seed in seeds().step_by(5) {
        let ((body, mut args), rows) = (program(seed + (1 << 32)), 2 + seed as usize % 4);
        let mut graph = Graph::new();
        let operand = |arg: &mut Array| {
            let (ty, count) = (arg.ty.stacked(rows), arg.ty.count());
            let rotated = (0..ty.count()).map(|i| arg.get((i + i / count) % count));
            *arg = Array::from_scalars(ty.clone(), rotated);
            Batch::Rows(graph.input(ty))
        };
        let operands: Vec<_> = args.iter_mut().map(operand).collect();
        let results = graph.batch(&body, &operands, rows);
        let outputs = [graph.sum(results[0], &[0]), results[1]];
        let graph = graph.finish(outputs);
        let expected = interpret_with(&graph, &args, &mut Reverser).unwrap();
        compare(
            &format!("seed {seed}"),
            &Routine::new(&graph, &gpu, 0).unwrap(),
            &graph,
            &args,
            &expected,
        );
    }
}

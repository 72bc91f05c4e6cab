//! Random programs give the interpreter's results, however they are optimised and compiled.

use reburn_cpu::{Level, Options};
use reburn_graph::{Array, Batch, DType, Graph, Scalar, interpret_with, optimize};

use crate::generator::{Reverser, program};
use crate::run;

/// The seeds to try: 300, or as many as `REBURN_SEEDS` says.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("REBURN_SEEDS").map_or(300, |count| count.parse().unwrap())
}

fn agree(got: Scalar, expected: Scalar, dtype: DType) -> bool {
    let (Scalar::Float(got), Scalar::Float(expected)) = (got, expected) else {
        return got == expected;
    };
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let close = expected.is_finite() && (got - expected).abs() <= 4.0 * epsilon * expected.abs();
    got == expected || close || (got.is_nan() && expected.is_nan())
}

fn check(seed: u64, graph: &Graph, args: &[Array]) {
    let expected = interpret_with(graph, args, &mut Reverser).unwrap();
    let compare = |got: Vec<Array>, how: &str| {
        assert!(got.iter().map(|x| &x.ty).eq(expected.iter().map(|x| &x.ty)), "seed {seed}, {how}");
        for (output, (got, expected)) in got.iter().zip(&expected).enumerate() {
            for (at, (a, b)) in got.scalars().zip(expected.scalars()).enumerate() {
                let same = agree(a, b, got.ty.dtype);
                assert!(
                    same,
                    "seed {seed}, {how}: output {output}[{at}] is {a:?}, not {b:?}\n{graph}"
                );
            }
        }
    };
    let optimised = optimize(graph);
    compare(interpret_with(&optimised, args, &mut Reverser).unwrap(), "optimised");
    for level in Level::available() {
        let plain = Options::default().with_level(level);
        // A small grain brings tiles and threads to arrays that the interpreter can afford.
        let fine = |grain, threads| plain.with_grain(grain).with_threads(threads);
        for (graph, options) in [
            (graph, plain),
            (graph, fine(20, 3)),
            (&optimised, fine(300, 2)),
            (&optimised, fine(3, 1)),
        ] {
            compare(run(graph, args, &options, &mut Reverser).unwrap(), &format!("{options:?}"));
        }
    }
}

#[test]
fn programs_match_the_interpreter() {
    for seed in seeds() {
        let (graph, args) = program(seed);
        check(seed, &graph, &args);
    }
}

/// An axis that runs through a whole program, and a sum over it, are what tiles are made for.
#[test]
fn batched_programs_match_the_interpreter() {
    for seed in seeds().step_by(3).map(|seed| seed + (1 << 32)) {
        let ((body, mut args), rows) = (program(seed), 2 + seed as usize % 5);
        let mut graph = Graph::new();
        let mut operands = Vec::new();
        for (index, arg) in args.iter_mut().enumerate() {
            operands.push(if index % 2 == 1 {
                Batch::Shared(graph.input(arg.ty.clone()))
            } else {
                let (ty, count) = (arg.ty.stacked(rows), arg.ty.count());
                *arg = Array::from_scalars(
                    ty.clone(),
                    (0..ty.count()).map(|i| arg.get((i + i / count) % count)),
                );
                Batch::Rows(graph.input(ty))
            });
        }
        let mut outputs = graph.batch(&body, &operands, rows);
        outputs[0] = graph.sum(outputs[0], &[0]);
        check(seed, &graph.finish(outputs), &args);
    }
}

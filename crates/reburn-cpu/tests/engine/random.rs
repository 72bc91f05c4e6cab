//! Random programs give the interpreter's results, however they are optimised and compiled.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_cpu::{Level, Options, Routine};
use reburn_graph::{
    Array, Batch, Binary, Compare, Contraction, DType, Graph, Type, Window, interpret_with,
    optimize,
};
use reburn_plan::{Plan, Tilings};

use crate::agreement::agrees;
use crate::generator::{Reverser, half_program, program};
use crate::{inputs, run};

/// The seeds to try: `0..300`, or the range in `REBURN_SEEDS`.
fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("REBURN_SEEDS").unwrap_or("0..300".into());
    let (start, end) = range.split_once("..").expect("REBURN_SEEDS is a range, such as 0..1000");
    start.parse().unwrap()..end.parse().unwrap()
}

fn check(seed: u64, graph: &Graph, args: &[Array]) {
    println!("seed {seed}");
    let expected = interpret_with(graph, args, &mut Reverser).unwrap();
    let compare = |got: Vec<Array>, how: &str| {
        assert!(got.iter().map(|x| &x.ty).eq(expected.iter().map(|x| &x.ty)), "seed {seed}, {how}");
        for (output, (got, expected)) in got.iter().zip(&expected).enumerate() {
            for (at, (a, b)) in got.scalars().zip(expected.scalars()).enumerate() {
                let same = agrees(a, b, got.ty.dtype, 4.0);
                assert!(
                    same,
                    "seed {seed}, {how}: output {output}[{at}] is {a:?}, not {b:?}\n{graph}"
                );
            }
        }
    };
    let optimised = optimize(graph);
    compare(interpret_with(&optimised, args, &mut Reverser).unwrap(), "optimised");
    let options = Options::default().with_grain(5).with_threads(2);
    let leanest = Plan::within(graph, &options.hardware(), 0, &mut Tilings::default()).unwrap();
    assert_eq!(leanest.verify(), Ok(()));
    compare(Routine::new(&leanest, &options).run(&inputs(args), &mut Reverser).unwrap(), "leanest");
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

#[test]
fn half_programs_match_the_interpreter() {
    for seed in seeds().step_by(3) {
        let (graph, args) = half_program(seed);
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

/// Enough channels to skip the padding, under two convolutions and a ReLU, with their gradients.
#[test]
fn convolutions_match_the_interpreter() {
    for seed in seeds().step_by(20) {
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut pick = |range| rng.random_range::<usize, std::ops::Range<usize>>(range);
        let (image, outputs) = ([pick(1..3), pick(16..19), pick(1..6), pick(2..5)], pick(15..18));
        let windows = [2, 3].map(|axis| Window {
            axis,
            size: pick(1..4),
            stride: pick(1..3),
            dilation: pick(1..3),
            padding: pick(0..3),
        });
        let counts = windows.map(|window| image[window.axis] / window.stride + pick(1..3));
        let filter = [outputs, image[1], windows[0].size, windows[1].size];

        let mut body = Graph::new();
        let [x, first, second] =
            [image, filter, filter].map(|shape| body.input(Type::new(DType::F32, shape)));
        // This product leaves the channels innermost, as an earlier layer would.
        let mix = body.input(Type::new(DType::F32, [image[1], image[1]]));
        let x = body.contract(x, mix, Contraction::new(&[0, 1, 2, 3], &[1, 4], &[0, 4, 2, 3]));
        let zero = body.fill_like(0.0, x);
        let x = body.binary(Binary::Max, zero, x);
        let patches = body.unfold(x, &windows, &counts);
        let labels = Contraction::new(&[0, 1, 2, 3, 4, 5], &[6, 1, 4, 5], &[0, 6, 2, 3]);
        let features = [first, second].map(|filter| body.contract(patches, filter, labels.clone()));
        let body = body.finish(features);

        let mut graph = Graph::new();
        let inputs = graph.inputs_of(&body.types(body.inputs()));
        let seeds: Vec<_> = graph.inputs_of(&body.types(&features)).into_iter().map(Some).collect();
        let (features, gradients) =
            graph.vjp(&body, &inputs, &[true, true, false, false], &seeds).unwrap();
        let whole = |ty: Type| {
            Array::from_floats(ty.clone(), (0..ty.count()).map(|_| pick(0..5) as f64 - 2.0))
        };
        let args: Vec<_> = graph.types(graph.inputs()).into_iter().map(whole).collect();
        check(seed, &graph.finish(gradients.into_iter().flatten().chain([features[0]])), &args);
    }
}

/// Slices, pads and elementwise operations on an identity matrix, with an infinite factor.
#[test]
fn banded_matrices_match_the_interpreter() {
    for seed in seeds().step_by(5) {
        let (mut rng, mut g) = (Pcg64::seed_from_u64(seed), Graph::new());
        let (rows, columns) = (rng.random_range(16..20), rng.random_range(16..20));
        let factors = (0..columns)
            .map(|j| if j == 5 { f64::INFINITY } else { f64::from(rng.random_range(-2..3)) });
        let factors = Array::from_floats(Type::new(DType::F64, [1, columns]), factors);
        let row = g.input(factors.ty.clone());
        let [i, j] = [0, 1].map(|axis| g.iota(axis, Type::new(DType::I32, [rows, columns])));
        let mask = g.compare(Compare::Eq, i, j);
        let mut values = vec![g.cast(mask, DType::F64)];
        for _ in 0..rng.random_range(1..12) {
            let (x, other) = (values[values.len() - 1], values[rng.random_range(0..values.len())]);
            values.push(match rng.random_range(0..7) {
                0 => g.mul(x, row),
                1 => g.offset(x, 1.0),
                2 => g.binary(Binary::Max, x, other),
                3 => {
                    let total = g.sum(other, &[rng.random_range(0..2)]);
                    g.sub(x, total)
                }
                _ => {
                    let [start, before] = [(); 2].map(|()| rng.random_range(0..3));
                    let part = g.narrow(x, 1, start..start + columns - 2);
                    let shifted = g.pad_axis(part, 1, before, 2 - before);
                    g.sub(shifted, other)
                }
            });
        }
        let last = values[values.len() - 1];
        let transposed = g.permute(last, &[1, 0]);
        let outputs = [transposed, g.neg(transposed), g.compare(Compare::Lt, last, row)];
        check(seed, &g.finish(outputs), &[factors]);
    }
}

/// A matrix of small whole numbers, whose sums are exact in any order.
pub fn whole_numbers(ty: Type, rng: &mut Pcg64) -> Array {
    Array::from_floats(ty.clone(), (0..ty.count()).map(|_| f64::from(rng.random_range(-2..3))))
}

/// Weights with a low-rank change, in each layout, with the gradients of all but the weights.
#[test]
fn low_rank_products_match_the_interpreter() {
    for seed in seeds().step_by(10) {
        let (mut rng, mut body) = (Pcg64::seed_from_u64(seed), Graph::new());
        // The axes: two of the batch, the inputs, the rank and the outputs.
        let lens = [1..3, 1..3, 60..70, 1..3, 60..70].map(|range| rng.random_range(range));
        let mut order = |labels: &[usize]| {
            let mut labels = labels.to_vec();
            labels.shuffle(&mut rng);
            labels
        };
        let [x, w, a, b, y] =
            [&[0, 1, 2][..], &[2, 4], &[2, 3], &[3, 4], &[0, 1, 4]].map(&mut order);
        let values = [&x, &w, &a, &b].map(|labels| {
            let shape: Vec<_> = labels.iter().map(|&label| lens[label]).collect();
            body.input(Type::new(DType::F32, shape))
        });
        let mut matrix = body.contract(values[2], values[3], Contraction::new(&a, &b, &w));
        if rng.random_bool(0.7) {
            matrix = body.scale(matrix, 0.25);
        }
        if rng.random_bool(0.7) {
            matrix = body.add(values[1], matrix);
        }
        let result = body.contract(values[0], matrix, Contraction::new(&x, &w, &y));
        let (body, mut g) = (body.finish([result]), Graph::new());

        let inputs = g.inputs_of(&body.types(&values));
        let cotangent = g.input(body.ty(result).clone());
        let (results, gradients) =
            g.vjp(&body, &inputs, &[true, false, true, true], &[Some(cotangent)]).unwrap();
        let gradients = gradients.into_iter().zip(inputs).map(|(d, x)| g.or_zeros(d, x));
        let outputs: Vec<_> = gradients.chain(results).collect();
        let types = g.types(g.inputs()).into_iter();
        let args: Vec<_> = types.map(|ty| whole_numbers(ty, &mut rng)).collect();
        check(seed, &g.finish(outputs), &args);
    }
}

/// A few rows times long ones, which are read a few at a time.
#[test]
fn thin_products_match_the_interpreter() {
    for seed in seeds().step_by(30) {
        let (mut rng, mut g) = (Pcg64::seed_from_u64(seed), Graph::new());
        let [batch, rows, terms, width] =
            [1..3, 1..10, 7..20, 512..540].map(|range| rng.random_range(range));
        let types =
            [[batch, rows, terms], [batch, terms, width]].map(|own| Type::new(DType::F32, own));
        let [a, b] = types.clone().map(|ty| g.input(ty));
        let c = g.contract(a, b, Contraction::new(&[0, 1, 2], &[0, 2, 3], &[0, 1, 3]));
        check(seed, &g.finish([c]), &types.map(|ty| whole_numbers(ty, &mut rng)));
    }
}

/// Two sums of a vector along the rows of a matrix, of which the second adds into the first.
#[test]
fn dot_products_match_the_interpreter() {
    for seed in seeds().step_by(15) {
        let (mut rng, mut g) = (Pcg64::seed_from_u64(seed), Graph::new());
        let [batch, rows, terms] = [1..3, 16..40, 16..50].map(|range| rng.random_range(range));
        let dtype = if rng.random_bool(0.5) { DType::F32 } else { DType::F64 };
        let products = [(); 2].map(|()| {
            let matrix = g.input(Type::new(dtype, [batch, rows, terms]));
            let vector = g.input(Type::new(dtype, [batch, terms]));
            g.contract(matrix, vector, Contraction::new(&[0, 1, 2], &[0, 2], &[0, 1]))
        });
        let sum = g.add(products[0], products[1]);
        let types = g.types(g.inputs()).into_iter();
        let args: Vec<_> = types.map(|ty| whole_numbers(ty, &mut rng)).collect();
        check(seed, &g.finish([sum]), &args);
    }
}

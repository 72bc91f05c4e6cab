//! Convolutions by 3×3 filters, which take four ninths of the multiplications.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_cpu::{Level, Options};
use reburn_graph::{
    Array, Batch, Convolution, DType, Graph, Name, NoHost, Type, interpret, optimize,
};
use reburn_plan::Plan;
use reburn_plan::ir::{Block, Instr, Other};

use crate::random::whole_numbers;
use crate::run;

/// `(image, filter) -> features`.
fn layer(dtype: DType, image: [usize; 4], outputs: usize, padding: [(usize, usize); 2]) -> Graph {
    let mut g = Graph::new();
    let args = [image, [outputs, image[1], 3, 3]].map(|shape| g.input(Type::new(dtype, shape)));
    let [stride, dilation] = [[1; 2]; 2].map(|ones| ones[..].into());
    let op = Convolution { stride, padding: padding[..].into(), dilation, groups: 1 };
    let features = g.composite(Name::Convolution(op), &args);
    g.finish(features)
}

/// `(inputs.., cotangent) -> (result, the inputs' cotangents..)`.
fn with_gradients(body: &Graph) -> Graph {
    let mut g = Graph::new();
    let inputs = g.inputs_of(&body.types(body.inputs()));
    let seed = g.input(body.ty(body.outputs()[0]).clone());
    let (results, gradients) =
        g.vjp(body, &inputs, &vec![true; inputs.len()], &[Some(seed)]).unwrap();
    optimize(&g.finish(results.into_iter().chain(gradients.into_iter().flatten())))
}

/// Options that choose alike on every processor.
fn portable() -> Options {
    Options::default().with_level(Level::Portable).with_threads(1)
}

/// The multiplications in plain products, and those in Winograd's.
fn multiplications(graph: &Graph, options: &Options) -> [usize; 2] {
    fn count(block: &Block, times: usize, counts: &mut [usize; 2]) {
        for instr in block {
            let Instr::Other(other) = instr else { continue };
            match &**other {
                Other::Product { c, .. } => counts[0] += times * c.count(),
                Other::Winograd(step) => counts[1] += times * step.multiplications(),
                Other::Tiles { count: tiles, body, rest, .. } => {
                    count(body, times * tiles, counts);
                    count(rest, times, counts);
                }
                _ => {}
            }
        }
    }
    let mut counts = [0; 2];
    count(Plan::new(graph, &options.hardware()).unwrap().block(), 1, &mut counts);
    counts
}

/// Sums and halves of small whole numbers are exact, so any wrong pixel shows.
fn check(graph: &Graph, rng: &mut Pcg64) {
    let types = graph.types(graph.inputs()).into_iter();
    let args: Vec<_> = types.map(|ty| whole_numbers(ty, rng)).collect();
    let floats = |arrays: Vec<Array>| -> Vec<f64> {
        arrays.iter().flat_map(Array::scalars).map(|x| x.to_f64()).collect()
    };
    let expected = floats(interpret(graph, &args).unwrap());
    for level in Level::available() {
        let plain = Options::default().with_level(level).with_threads(1);
        // A small grain brings threads, tiles and fetching ahead to these small arrays.
        for options in [plain, plain.with_grain(2000).with_threads(3)] {
            let got = floats(run(graph, &args, &options, &mut NoHost).unwrap());
            assert!(got == expected, "{options:?}\n{graph}");
        }
    }
}

#[test]
fn a_layer_and_both_its_gradients_take_four_ninths_of_the_multiplications() {
    let graph = with_gradients(&layer(DType::F32, [16, 64, 32, 32], 128, [(1, 1); 2]));
    let plain = 3 * 16 * 64 * 32 * 32 * 128 * 9;
    for threads in [1, 2, 8] {
        let options = Options::default().with_threads(threads);
        assert_eq!(multiplications(&graph, &options), [0, plain * 4 / 9]);
    }
}

#[test]
fn few_channels_and_tiny_images_keep_plain_products() {
    for image in [[16, 3, 32, 32], [16, 64, 3, 3], [1, 64, 4, 4]] {
        let graph = with_gradients(&layer(DType::F32, image, 64, [(1, 1); 2]));
        assert_eq!(multiplications(&graph, &portable())[1], 0, "{image:?}");
    }
}

#[test]
fn layers_match_the_interpreter() {
    // Inputs past one block, outputs past one block, and neither; odd and even sides; each padding.
    for (dtype, image, outputs, padding) in [
        (DType::F32, [1, 131, 12, 12], 16, [(1, 1), (1, 1)]),
        (DType::F64, [1, 17, 14, 13], 37, [(0, 0), (3, 1)]),
        (DType::F32, [3, 21, 6, 9], 27, [(2, 0), (1, 2)]),
    ] {
        let graph = with_gradients(&layer(dtype, image, outputs, padding));
        assert_eq!(multiplications(&graph, &portable())[0], 0, "{image:?}");
        check(&graph, &mut Pcg64::seed_from_u64(0));
    }
}

/// A second derivative adds convolutions to each other, here with a filter for each task.
#[test]
fn second_derivatives_of_tasks_match_the_interpreter() {
    let first = with_gradients(&layer(DType::F32, [1, 16, 12, 12], 16, [(1, 1); 2]));
    for shares_filter in [false, true] {
        let (mut g, tasks) = (Graph::new(), 2);
        let types = first.types(first.inputs());
        let operand = |(index, ty): (usize, &Type)| match shares_filter && index % 3 == 1 {
            true => Batch::Shared(g.input(ty.clone())),
            false => Batch::Rows(g.input(ty.stacked(tasks))),
        };
        let operands: Vec<_> = types.iter().chain(&types).enumerate().map(operand).collect();
        let mut second = Graph::new();
        let [values, tangents] = [(); 2].map(|()| second.inputs_of(&types));
        let tangents: Vec<_> = tangents.into_iter().map(Some).collect();
        let (_, slopes) = second.jvp(&first, &values, &tangents).unwrap();
        let outputs = g.batch(&second.finish(slopes.into_iter().flatten()), &operands, tasks);
        let graph = optimize(&g.finish(outputs));
        assert_eq!(multiplications(&graph, &portable())[0], 0);
        check(&graph, &mut Pcg64::seed_from_u64(0));
    }
}

#[test]
fn a_nan_reaches_its_own_windows_and_no_others() {
    let (side, options) = (12, portable());
    let graph = optimize(&layer(DType::F32, [1, 16, side, side], 16, [(1, 1); 2]));
    assert_eq!(multiplications(&graph, &options)[0], 0);
    let types = graph.types(graph.inputs());
    for [row, column] in [[0, 0], [4, 5], [5, 4], [11, 6]] {
        let pixel = |at: usize| if at == row * side + column { f64::NAN } else { 1.0 };
        let args = [
            Array::from_floats(types[0].clone(), (0..types[0].count()).map(pixel)),
            Array::from_floats(types[1].clone(), vec![1.0; types[1].count()]),
        ];
        let features = run(&graph, &args, &options, &mut NoHost).unwrap().remove(0);
        for (at, feature) in features.scalars().enumerate() {
            let sees = (at / side % side).abs_diff(row) <= 1 && (at % side).abs_diff(column) <= 1;
            assert_eq!(feature.to_f64().is_nan(), sees, "pixel {row}, {column}; feature {at}");
        }
    }
}

/// A plain sum of n random terms is off by about √n / 4 roundings of its size, which is 4 here.
#[test]
fn rounding_is_no_worse_than_a_plain_sum() {
    let mut rng = Pcg64::seed_from_u64(0);
    let [single, double] = [DType::F32, DType::F64]
        .map(|dtype| with_gradients(&layer(dtype, [2, 32, 12, 12], 32, [(1, 1); 2])));
    let draw = |ty: Type| {
        let values = (0..ty.count()).map(|_| f64::from(rng.random_range(-1.0_f32..1.0)));
        Array::from_floats(ty.clone(), values)
    };
    let args: Vec<_> = single.types(single.inputs()).into_iter().map(draw).collect();
    let widen = |x: &Array| Array::from_scalars(x.ty.with_dtype(DType::F64), x.scalars());
    let expected = interpret(&double, &args.iter().map(widen).collect::<Vec<_>>()).unwrap();
    let options = portable();
    assert_eq!(multiplications(&single, &options)[0], 0);
    for (got, expected) in run(&single, &args, &options, &mut NoHost).unwrap().iter().zip(&expected)
    {
        let pairs = got.scalars().zip(expected.scalars());
        let error: f64 = pairs.map(|(a, b)| (a.to_f64() - b.to_f64()).powi(2)).sum();
        let size: f64 = expected.scalars().map(|x| x.to_f64().powi(2)).sum();
        assert!((error / size).sqrt() < 4.0 * f64::from(f32::EPSILON), "{}", (error / size).sqrt());
    }
}

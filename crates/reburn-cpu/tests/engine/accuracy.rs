//! The error bounds of the vectorised functions, at each level that this processor has.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_cpu::{Level, Options};
use reburn_graph::{
    Array, Binary, DType, Extreme, Graph, NoHost, Op, Reduction, Type, Unary, interpret,
};

use crate::run;

/// The most units in the last place between a result and the standard library's `f64` one.
const BOUNDS: [(Unary, f64); 9] = [
    (Unary::Erf, 4.0),
    (Unary::Sin, 4.0),
    (Unary::Cos, 4.0),
    (Unary::Exp, 2.0),
    (Unary::Log, 2.0),
    (Unary::Log1p, 2.0),
    (Unary::Tanh, 4.0),
    (Unary::Sigmoid, 4.0),
    (Unary::Softplus, 4.0),
];

const SPECIAL: [f64; 9] =
    [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0, 1e30, -1e30];

/// Special values, random bit patterns, and even draws from ranges of several sizes.
fn samples(dtype: DType) -> Array {
    let (mut rng, mut values) = (Pcg64::seed_from_u64(7), SPECIAL.to_vec());
    // Rounded multiples of a right angle are where reducing an angle cancels most.
    values.extend((1..5000).map(|n| f64::from(n) * std::f64::consts::FRAC_PI_2));
    for _ in 0..8000 {
        values.push(if dtype == DType::F32 {
            f32::from_bits(rng.random()).into()
        } else {
            f64::from_bits(rng.random())
        });
        values.extend(
            [0.01, 1.0, 4.0, 25.0, 110.0, 750.0, 9e3, 2e6]
                .map(|size| rng.random_range(-size..size)),
        );
    }
    Array::from_floats(Type::new(dtype, [values.len()]), values)
}

/// How many representable values apart two are. NaN and infinity must match exactly.
fn ulps(got: f64, expected: f64, dtype: DType) -> f64 {
    if !(got.is_finite() && expected.is_finite()) {
        return if got == expected || (got.is_nan() && expected.is_nan()) {
            0.0
        } else {
            f64::INFINITY
        };
    }
    let size = expected.abs();
    let ulp = if dtype == DType::F32 { f64::from((size as f32).next_up()) } else { size.next_up() }
        - size;
    (got - expected).abs() / ulp
}

/// Checks the first result of a graph at each level.
fn assert_within(bound: f64, graph: &Graph, args: &[Array], skip: impl Fn(f64) -> bool) {
    let expected = interpret(graph, args).unwrap().remove(0);
    for level in Level::available() {
        let got =
            run(graph, args, &Options::default().with_level(level), &mut NoHost).unwrap().remove(0);
        for ((a, b), x) in
            got.to_floats().into_iter().zip(expected.to_floats()).zip(args[0].to_floats())
        {
            let error = ulps(a, b, got.ty.dtype);
            assert!(
                error <= bound || skip(x),
                "{level:?} at {x:e}: {a:e} is {error} ulp from {b:e}\n{graph}"
            );
        }
    }
}

#[test]
fn functions_keep_their_bounds() {
    for x in [DType::F32, DType::F64].map(samples) {
        for (op, bound) in BOUNDS {
            let mut graph = Graph::new();
            let input = graph.input(x.ty.clone());
            let result = graph.unary(op, input);
            // There the reference overflows, and loses a subnormal result that the engine keeps.
            let skip = |x: f64| op == Unary::Sigmoid && (-746.0..-708.0).contains(&x);
            assert_within(bound, &graph.finish([result]), std::slice::from_ref(&x), skip);
        }
    }
}

#[test]
fn extremes_and_signs_keep_nan() {
    for dtype in [DType::F32, DType::F64] {
        let ty = Type::new(dtype, [81, 19]);
        // Each row holds a pair of special values among ordinary ones.
        let element = |i: usize| match (i / 19, i % 19) {
            (row, column) if column == row % 19 => SPECIAL[row / 9],
            (row, column) if column == (row + 7) % 19 => SPECIAL[row % 9],
            (_, column) => column as f64 - 9.0,
        };
        let args = [0, 7].map(|shift| {
            Array::from_floats(
                ty.clone(),
                (0..ty.count()).map(|i| element((i + shift) % ty.count())),
            )
        });
        let mut cases = vec![(Op::Unary(Unary::Sign), 1, ty.clone())];
        cases.extend([Binary::Max, Binary::Min].map(|op| (Op::Binary(op), 2, ty.clone())));
        for (reduction, axis) in
            [(Reduction::Max, 0), (Reduction::Max, 1), (Reduction::Min, 0), (Reduction::Min, 1)]
        {
            cases.push((Op::Reduce(reduction, [axis][..].into()), 1, ty.with_len(axis, 1)));
        }
        let positions = ty.with_dtype(DType::I64);
        cases.push((Op::ArgExtreme(Extreme::Min, 1), 1, positions.with_len(1, 1)));
        for descending in [false, true] {
            let mut graph = Graph::new();
            let inputs = graph.inputs_of(&[ty.clone(), ty.clone()]);
            for result in graph.sort(inputs[0], 1, descending, DType::I64) {
                assert_within(0.0, &graph.clone().finish([result]), &args, |_| false);
            }
        }
        for (op, arity, result) in cases {
            let mut graph = Graph::new();
            let inputs = graph.inputs_of(&[ty.clone(), ty.clone()]);
            let result = graph.push(op, &inputs[..arity], result);
            assert_within(0.0, &graph.finish([result]), &args, |_| false);
        }
    }
}

#[test]
fn the_first_extreme_of_a_short_line_may_be_nan() {
    let ty = Type::new(DType::F32, [729, 3]);
    let triples = (0..729).flat_map(|i| [i / 81, i / 9 % 9, i % 9].map(|digit| SPECIAL[digit]));
    let args = [Array::from_floats(ty.clone(), triples)];
    for extreme in [Extreme::Max, Extreme::Min] {
        let mut graph = Graph::new();
        let x = graph.input(ty.clone());
        let found = graph.arg_extreme(extreme, x, 1, DType::I32);
        assert_within(0.0, &graph.finish([found]), &args, |_| false);
    }
}

#[test]
fn a_long_sum_does_not_drift() {
    let ty = Type::new(DType::F32, [1 << 22]);
    let mut graph = Graph::new();
    let x = graph.input(ty.clone());
    let total = graph.sum(x, &[0]);
    let tenths = Array { ty, data: reburn_graph::Data::F32(vec![0.1; 1 << 22]) };
    let total = run(&graph.finish([total]), &[tenths], &Options::default(), &mut NoHost).unwrap();
    assert!(
        ulps(total[0].to_floats()[0], f64::from(0.1_f32) * 4_194_304.0, DType::F32) <= 16.0,
        "{total:?}"
    );
}

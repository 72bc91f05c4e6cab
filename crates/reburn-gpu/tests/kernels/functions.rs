//! Each function of floats, over its whole range and at its special values.

use reburn_gpu::Routine;
use reburn_graph::{Array, Binary, Compare, DType, Graph, Type, Unary, interpret};

use crate::agreement::agrees;
use crate::{gpu, run};

const SPECIAL: [f64; 12] = {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    [0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, infinity, -infinity, nan]
};

/// The special values, even steps through zero, and a few in each decade.
fn points() -> Vec<f64> {
    let steps = (-400..400).map(|i| f64::from(i) * 0.0237);
    let decades = (-120..120).map(|i| 10_f64.powf(f64::from(i) * 0.247));
    SPECIAL.into_iter().chain(steps).chain(decades.flat_map(|x| [x, -x])).collect()
}

/// Checks each output within the roundings that `bound` gives for the output, the arguments and the answer.
fn check(graph: &Graph, args: &[Array], bound: impl Fn(usize, &[f64], f64) -> f64) {
    let Some(gpu) = gpu() else { return };
    let got = run(&Routine::new(graph, &gpu, usize::MAX).unwrap(), graph, args, true).unwrap();
    let mut wrong = Vec::new();
    for (output, (got, expected)) in got.iter().zip(interpret(graph, args).unwrap()).enumerate() {
        for (at, (a, b)) in got.scalars().zip(expected.scalars()).enumerate() {
            let point: Vec<_> = args.iter().map(|arg| arg.get(at).to_f64()).collect();
            // Devices may flush what is too small to be normal.
            let least = if got.ty.dtype == DType::F32 {
                f32::MIN_POSITIVE.into()
            } else {
                f64::MIN_POSITIVE
            };
            let is_flushed = a.to_f64().abs() < least && b.to_f64().abs() < least;
            if !is_flushed && !agrees(a, b, got.ty.dtype, bound(output, &point, b.to_f64())) {
                let op = &graph.producer(graph.outputs()[output]).op;
                wrong.push(format!("{op} of {point:?} in {:?} is {a:?}, not {b:?}", got.ty.dtype));
            }
        }
    }
    let some: Vec<_> = wrong.iter().step_by(wrong.len() / 40 + 1).collect();
    assert!(wrong.is_empty(), "{} are wrong, such as {some:#?}", wrong.len());
}

#[test]
fn functions_of_one_float_are_within_a_few_roundings() {
    use Unary::*;
    let ops = [
        Exp, Sigmoid, Softplus, Sinh, Cosh, Sin, Cos, Tan, Neg, Abs, Sign, Recip, Sqrt, Log, Log1p,
        Tanh, Erf, Asin, Acos, Atan, Asinh, Acosh, Atanh, Floor, Ceil, Round, Trunc,
    ];
    for dtype in [DType::F32, DType::F64] {
        let (mut g, points) = (Graph::new(), points());
        let x = g.input(Type::new(dtype, [points.len()]));
        let (args, outputs) =
            ([Array::from_floats(g.ty(x).clone(), points)], ops.map(|op| g.unary(op, x)));
        check(&g.finish(outputs), &args, |output, point, _| match ops[output] {
            // The bound that Vulkan gives its exponential.
            Exp | Sigmoid | Softplus | Sinh | Cosh => 4.0 + 2.0 * point[0].abs().min(1e3),
            // So large an angle is reduced only as exactly as it is known.
            Sin | Cos | Tan if point[0].abs() > 5e4 => f64::INFINITY,
            _ => 4.0,
        });
    }
}

#[test]
fn functions_of_two_floats_are_right_at_all_special_pairs() {
    use Binary::{Add, Atan2, Div, Max, Min, Mul, Pow, Rem, Sub};
    for dtype in [DType::F32, DType::F64] {
        let (mut g, len) = (Graph::new(), SPECIAL.len());
        let ty = Type::new(dtype, [len * len]);
        let [a, b] = [0; 2].map(|_| g.input(ty.clone()));
        let mut outputs =
            Vec::from([Pow, Add, Sub, Mul, Div, Rem, Atan2, Max, Min].map(|op| g.binary(op, a, b)));
        for op in [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le] {
            outputs.extend([g.compare(op, a, b), g.compare(op, a, a)]);
        }
        outputs.extend(
            [0.0, 2.0, 3.0, -1.0, -2.0, 0.3, -0.7].map(|power| g.binary_scalar(Pow, a, power)),
        );
        // No compiler may take these for zero.
        outputs.extend([g.sub(a, a), g.scale(a, 0.0)]);
        let size = g.unary(Unary::Abs, a);
        outputs.extend([0.5, -0.5, 1.5].map(|power| g.binary_scalar(Pow, size, power)));
        let args = [1, len].map(|step| {
            Array::from_floats(ty.clone(), (0..len * len).map(|i| SPECIAL[i / step % len]))
        });
        // A power is the exponential of its own logarithm.
        check(&g.finish(outputs), &args, |_, _, answer| {
            4.0 + 2.0 * answer.abs().ln().abs().min(1e3)
        });
    }
}

//! Sparse Jacobians and vectorised programs, against the interpreter on seeded random programs.

mod programs;
mod scalars;
mod sparse;

use reburn_graph::{Array, DType, Graph, Type, Value, interpret, tidy};

fn floats(shape: &[usize]) -> Type {
    Type::new(DType::F64, shape)
}

/// A function of one vector.
fn function(len: usize, f: impl FnOnce(&mut Graph, Value) -> Value) -> Graph {
    let mut g = Graph::new();
    let x = g.input(floats(&[len]));
    let y = f(&mut g, x);
    tidy(&g.finish([y]))
}

/// The gradient of the sum of the first result, in the first input.
fn gradient(body: &Graph) -> Graph {
    let mut g = Graph::new();
    let args = g.inputs_of(&body.types(body.inputs()));
    let (mut wanted, mut seeds) = (vec![false; args.len()], vec![None; body.outputs().len()]);
    (wanted[0], seeds[0]) = (true, Some(g.fill(1.0, body.ty(body.outputs()[0]).clone())));
    let slope = g.vjp(body, &args, &wanted, &seeds).unwrap().1[0];
    let slope = g.or_zeros(slope, args[0]);
    tidy(&g.finish([slope]))
}

/// The columns of the Jacobian of the first result in the first input, from one plain product each.
fn columns(body: &Graph, args: &[Array]) -> Vec<Vec<f64>> {
    let mut g = Graph::new();
    let (inputs, mut tangents) = (g.inputs_of(&body.types(body.inputs())), vec![None; args.len()]);
    tangents[0] = Some(g.input(args[0].ty.clone()));
    let (ys, dys) = g.jvp(body, &inputs, &tangents).unwrap();
    let product = g.or_zeros(dys[0], ys[0]);
    let (g, len) = (tidy(&g.finish([product])), args[0].ty.count());
    let unit = |j| Array::from_floats(args[0].ty.clone(), (0..len).map(|i| f64::from(i == j)));
    (0..len).map(|j| interpret(&g, &[args, &[unit(j)]].concat()).unwrap()[0].to_floats()).collect()
}

/// Equal up to the order of sums. A NaN matches only another.
#[track_caller]
fn assert_same(got: &[f64], expected: &[f64], context: &dyn std::fmt::Display) {
    let scale = expected.iter().filter(|x| x.is_finite()).fold(1.0, |most, x| x.abs().max(most));
    let agree = |(a, b): (&f64, &f64)| {
        a == b || (a - b).abs() <= 1e-11 * scale || (a.is_nan() && b.is_nan())
    };
    let same = got.len() == expected.len() && got.iter().zip(expected).all(agree);
    assert!(same, "{got:?} is not {expected:?}\n{context}");
}

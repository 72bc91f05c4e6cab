//! Linear algebra and Fourier transforms on the compiled engine, against their definitions, finite
//! differences, and other programs for the same functions.

mod derivatives;
mod singular;
mod values;

use reburn_cpu::{Input, Options, Routine};
use reburn_graph::{Array, DType, Graph, Linalg, NoHost, Type, Value, optimize, tidy};
use reburn_plan::Plan;

/// Distinct values in ±1.
fn wavy(shape: &[usize], phase: f64) -> Array {
    let ty = Type::new(DType::F64, shape);
    let elements = (0..ty.count()).map(|i| (phase + 1.7 * (i * i) as f64 + 0.3 * i as f64).sin());
    Array::from_floats(ty, elements)
}

fn array(shape: &[usize], elements: &[f64]) -> Array {
    Array::from_floats(Type::new(DType::F64, shape), elements.iter().copied())
}

fn diagonal([m, n]: [usize; 2], elements: &[f64]) -> Array {
    let element = |at: usize| if at / n == at % n { elements[at / n] } else { 0.0 };
    Array::from_floats(Type::new(DType::F64, [m, n]), (0..m * n).map(element))
}

/// A matrix with these singular values, or if `symmetric` these eigenvalues, and no special vectors.
fn with_spectrum([m, n]: [usize; 2], values: &[f64], symmetric: bool) -> Array {
    let middle = diagonal([m, n], values);
    let elements = at(&middle, |g, middle| {
        let [u, v] = [(m, 1.0), (n, if symmetric { 1.0 } else { 2.0 })].map(|(len, phase)| {
            let square = g.constant(wavy(&[len, len], phase));
            g.linalg(Linalg::Qr, &[square])[0]
        });
        let (left, right) = (g.matmul(u, middle), transposed(g, v));
        vec![g.matmul(left, right)]
    });
    array(&[m, n], &elements)
}

fn transposed(g: &mut Graph, x: Value) -> Value {
    let rank = g.ty(x).rank();
    g.move_axis(x, rank - 1, rank - 2)
}

/// A graph from one array to the elements of all that `body` returns.
fn function(ty: &Type, body: impl FnOnce(&mut Graph, Value) -> Vec<Value>) -> Graph {
    let mut g = Graph::new();
    let x = g.input(ty.clone());
    let results = body(&mut g, x);
    let flat: Vec<_> = results.into_iter().map(|y| g.reshape(y, &[g.ty(y).count()])).collect();
    let joined = g.concat(&flat, 0);
    tidy(&g.finish([joined]))
}

fn run_with(f: &Graph, x: &Array, options: &Options) -> Vec<f64> {
    let plan = Plan::new(&optimize(f), &options.hardware()).unwrap();
    assert_eq!(plan.verify(), Ok(()));
    Routine::new(&plan, options).run(&[Input::from(&x.data)], &mut NoHost).unwrap()[0].to_floats()
}

fn run(f: &Graph, x: &Array) -> Vec<f64> {
    run_with(f, x, &Options::default())
}

fn at(x: &Array, body: impl FnOnce(&mut Graph, Value) -> Vec<Value>) -> Vec<f64> {
    run(&function(&x.ty, body), x)
}

fn direction(g: &mut Graph, like: &Type, phase: f64) -> Value {
    let direction = g.constant(wavy(&like.shape, phase));
    g.cast(direction, like.dtype)
}

/// The Jacobian times [`wavy`] values, or with `reverse` its transpose.
fn derivative(f: &Graph, reverse: bool, phase: f64) -> Graph {
    function(f.ty(f.inputs()[0]), |g, x| {
        if reverse {
            let w = direction(g, f.ty(f.outputs()[0]), phase);
            let slope = g.vjp(f, &[x], &[true], &[Some(w)]).unwrap().1[0];
            vec![g.or_zeros(slope, x)]
        } else {
            let v = direction(g, f.ty(f.inputs()[0]), phase);
            let (y, slope) = g.jvp(f, &[x], &[Some(v)]).unwrap();
            vec![g.or_zeros(slope[0], y[0])]
        }
    })
}

#[track_caller]
fn assert_close(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    let scale = expected.iter().fold(1.0, |largest: f64, x| largest.max(x.abs()));
    let close = |(a, e): (&f64, &f64)| a == e || (a - e).abs() <= tolerance * scale;
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(close),
        "{what}: {actual:?}, expected {expected:?}"
    );
}

/// Two functions agree at each point, and so do their derivatives up to `order`, in every mix of modes.
#[track_caller]
fn assert_same(what: &str, pair: &[Graph; 2], points: &[Array], order: usize, tolerance: f64) {
    let routines = pair.each_ref().map(|f| Routine::compile(&optimize(f)).unwrap());
    for (index, x) in points.iter().enumerate() {
        let [actual, expected] = routines.each_ref().map(|routine| {
            routine.run(&[Input::from(&x.data)], &mut NoHost).unwrap()[0].to_floats()
        });
        assert_close(&format!("{what}, at point {index}"), &actual, &expected, tolerance);
    }
    for (mode, reverse) in [("jvp", false), ("vjp", true)].into_iter().filter(|_| order > 0) {
        let pair = pair.each_ref().map(|f| derivative(f, reverse, order as f64));
        assert_same(&format!("{mode} of {what}"), &pair, points, order - 1, tolerance);
    }
}

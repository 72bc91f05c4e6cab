//! The matrix exponential, by scaling and squaring a Padé approximant (Higham, 2005).

use std::f64::consts::LOG2_E;
use std::sync::Arc;

use crate::{Binary, Compare, Control, DType, Graph, Reduction, Type, Unary, Value, While};

/// The approximant's degree, and the norm up to which it is used. The value would be accurate to 5.37 in
/// f64 and 3.92 in f32; derivatives need some room.
fn approximant(dtype: DType) -> (usize, f64) {
    if dtype == DType::F64 { (13, 4.0) } else { (7, 2.0) }
}

/// The exponentials of matrices of this type. Each is squared as often as its own norm asks.
pub(super) fn exp(ty: &Type) -> Graph {
    let mut g = Graph::new();
    let a = g.input(ty.clone());
    let (degree, radius) = approximant(ty.dtype);
    let squarings = squarings(&mut g, a, radius);
    let half = g.fill_like(0.5, squarings);
    let scale = g.binary(Binary::Pow, half, squarings);
    let scaled = g.mul(a, scale);
    let start = [pade(&mut g, scaled, degree), squarings];

    let types = g.types(&start);
    let [condition, body] = [false, true].map(|is_body| {
        let mut g = Graph::new();
        let carry = g.inputs_of(&types);
        let (power, left) = (carry[0], carry[1]);
        let goes_on = g.is(left, Compare::Ne, 0.0);
        let results = if is_body {
            let (square, fewer) = (g.matmul(power, power), g.offset(left, -1.0));
            vec![g.select(goes_on, square, power), g.keep(goes_on, fewer)]
        } else {
            vec![g.any(goes_on)]
        };
        Arc::new(g.finish(results))
    });
    let end = g.control(Control::While(While { condition, body, shared: 0 }), &start, types);
    g.finish([end[0]])
}

/// How often a matrix must be halved for its 1-norm to be within the radius: never, if it isn't finite.
fn squarings(g: &mut Graph, a: Value, radius: f64) -> Value {
    let sizes = g.unary(Unary::Abs, a);
    let sums = g.column_sums(sizes);
    let norm = g.reduce(Reduction::Max, sums, &g.matrix_axes(sums));
    let excess = g.scale(norm, radius.recip());
    let excess = g.binary_scalar(Binary::Max, excess, 1.0);
    let log = g.unary(Unary::Log, excess);
    let log = g.scale(log, LOG2_E);
    let count = g.unary(Unary::Ceil, log);
    let is_finite = g.is(count, Compare::Lt, f64::INFINITY);
    g.keep(is_finite, count)
}

/// p(a) / p(-a), for an odd degree.
fn pade(g: &mut Graph, a: Value, degree: usize) -> Value {
    let next = |c: f64, j: usize| c * (degree - j) as f64 / ((2 * degree - j) * (j + 1)) as f64;
    let (square, mut power) = (g.matmul(a, a), g.identity(g.sides(a), a));
    let mut coefficient = next(1.0, 0);
    let (mut even, mut odd) = (power, g.scale(power, coefficient));
    for j in (2..degree).step_by(2) {
        power = if j == 2 { square } else { g.matmul(power, square) };
        for (sum, j) in [(&mut even, j), (&mut odd, j + 1)] {
            coefficient = next(coefficient, j - 1);
            let term = g.scale(power, coefficient);
            *sum = g.add(*sum, term);
        }
    }
    let odd = g.matmul(a, odd);
    let (numerator, denominator) = (g.add(even, odd), g.sub(even, odd));
    g.solve(denominator, numerator)
}

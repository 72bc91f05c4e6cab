//! The determinant's derivatives of every order, at every rank.
//!
//! The usual formulas divide by singular values that later cancel. But a derivative of order `m` has no
//! need to divide by the `m` smallest: they go into a corner whose determinant is written out as a
//! polynomial. The others are divided by, and multiplied in again; if one is zero, so is the derivative.

use reburn_numeric::Kernel;

use super::Numeric;
use super::expand::differentiated;
use crate::{Batch, Compare, Graph, Type, Unary, Value, tidy};

/// Up to this size the polynomial is as accurate as elimination, and fuses with what is around it.
pub(super) const SMALL: usize = 3;

impl Graph {
    /// Laplace's expansion, with each minor of the first rows computed once.
    pub(super) fn polynomial_det(&mut self, a: Value) -> Value {
        let ([n, _], one) = (self.sides(a), self.fill(1.0, self.single([1, 1], a)));
        // By the set of their columns.
        let mut minors = vec![self.with_batch(one, &self.common_batch(&[a]))];
        for set in 1..1_usize << n {
            let row = set.count_ones() as usize - 1;
            let mut minor = None;
            // The signs alternate, and the last column's is positive.
            for column in (0..n).filter(|column| set >> column & 1 == 1) {
                let element = self.block(a, row..row + 1, column..column + 1);
                let term = self.mul(element, minors[set ^ 1 << column]);
                minor = Some(minor.map_or(term, |earlier| self.sub(term, earlier)));
            }
            minors.extend(minor);
        }
        minors[(1 << n) - 1]
    }
}

/// [`Numeric::Cofactors`], one earlier axis at a time, so that a shared matrix is factored once.
pub(super) fn cofactors(types: &[Type]) -> Graph {
    let mut g = Graph::new();
    let args = g.inputs_of(types);
    let last = &types[types.len() - 1];
    if last.rank() == 2 {
        let result = of_one(&mut g, args[0], &args[1..]);
        return g.finish([result]);
    }
    let len = last.shape[0];
    let stand = |&x: &Value| {
        if g.shape(x)[0] == len { Batch::Rows(x) } else { Batch::Shared(g.remove_axis(x, 0)) }
    };
    let args: Vec<_> = args.iter().map(stand).collect();
    let rows: Vec<_> = types.iter().map(Type::row).collect();
    let results = g.batch(&cofactors(&rows), &args, len);
    g.finish(results)
}

fn of_one(g: &mut Graph, a: Value, directions: &[Value]) -> Value {
    let [n, _] = g.sides(a);
    let zeros = g.fill_like(0.0, a);
    let Some(large) = n.checked_sub(directions.len() + 1) else { return zeros };
    let svd = g.numeric(Kernel::Svd, &[a]);
    let (values, u, vt) = (svd[0], svd[1], svd[2]);
    let rotation = g.matmul(u, vt);
    let mut factor = g.numeric(Numeric::LogDet, &[rotation])[0];

    // In units of the last large value, every number that is multiplied lies between zero and one.
    let (mut head, mut tail) = (g.block(values, 0..1, 0..large), g.block(values, 0..1, large..n));
    if large > 0 {
        let (product, unit) = (g.row_product(head), g.block(values, 0..1, large - 1..large));
        [head, tail] = [(unit, head), (tail, unit)].map(|(x, divisor)| {
            let vanishes = g.is(divisor, Compare::Eq, 0.0);
            let divisor = g.mask_fill(divisor, vanishes, 1.0);
            g.div(x, divisor)
        });
        factor = g.mul(factor, product);
    }
    let mut args = vec![zeros, g.transposed(head), tail];
    let mut body = gradient(&g.types(&args));
    for &direction in directions {
        let turned = g.inner(u, direction);
        args.push(g.outer(turned, vt));
        body = differentiated(&body);
    }
    let inside = g.inline(&body, &args)[0];
    let inside = g.mul(inside, factor);
    let left = g.matmul(u, inside);
    g.matmul(left, vt)
}

/// The gradient in `x` of det(diag(1 / head, tail) + x) · ∏ head, from `(x, head, tail)`.
fn gradient(types: &[Type]) -> Graph {
    let mut g = Graph::new();
    let args = g.inputs_of(types);
    let (x, head, tail) = (args[0], args[1], args[2]);
    let ([n, _], [large, _]) = (g.sides(x), g.sides(head));
    let (ones, corner) = (g.identity([n - large; 2], x), g.block(x, large..n, large..n));
    let diagonal = g.mul(ones, tail);
    let corner = g.add(corner, diagonal);
    let det = if large == 0 {
        g.polynomial_det(corner)
    } else {
        let top = g.block(x, 0..large, 0..n);
        let top = g.mul(top, head);
        let [lead, right] = [0..large, large..n].map(|columns| g.block(top, 0..large, columns));
        let ones = g.identity([large; 2], x);
        let lead = g.add(lead, ones);
        let (left, solved) = (g.block(x, large..n, 0..large), g.solve(lead, right));
        let schur = g.minus_product(corner, left, solved);
        let log = g.numeric(Numeric::LogDet, &[lead])[1];
        let (first, second) = (g.unary(Unary::Exp, log), g.polynomial_det(schur));
        g.mul(first, second)
    };
    let body = g.finish([det]);

    let mut g = Graph::new();
    let args = g.inputs_of(types);
    let one = g.fill(1.0, body.ty(det).clone());
    let pulled = g.vjp(&body, &args, &[true, false, false], &[Some(one)]);
    let slope = pulled.expect("it has no loop or callback").1[0];
    tidy(&g.finish(slope))
}

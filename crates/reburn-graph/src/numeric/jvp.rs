//! The derivative of each kind along tangents, of which there is at least one.

use reburn_numeric::{Kernel, Part};
use smallvec::smallvec;

use super::matrix::Band;
use super::{Numeric, Pole};
use crate::rules::add;
use crate::{Binary, Graph, Results, Value};

impl Numeric {
    pub(crate) fn tangents(
        self,
        g: &mut Graph,
        args: &[Value],
        ys: &[Value],
        tangents: &[Option<Value>],
    ) -> Results<Option<Value>> {
        // Each operand that it is linear in gives one term.
        let mut sum = None;
        let moved = tangents.iter().enumerate().filter_map(|(i, tangent)| Some((i, (*tangent)?)));
        let (a, y) = (args[0], ys[0]);
        if let Self::Solve { .. } | Self::Kernel(Kernel::SolveTriangular { .. }) = self {
            return smallvec![solve(g, self, a, y, tangents)];
        }
        for (i, tangent) in moved.filter(|&(i, _)| self.is_linear_in(i)) {
            let mut args = args.to_vec();
            args[i] = tangent;
            let term = g.numeric(self, &args)[0];
            sum = add(g, sum, Some(term));
        }
        let Some(da) = tangents[0].filter(|_| !self.is_linear_in(0)) else { return smallvec![sum] };
        let term = match self {
            Self::Kernel(Kernel::Cholesky) => cholesky(g, y, da),
            Self::Kernel(Kernel::Lu) => return smallvec![Some(lu(g, y, ys[1], da)), None, None],
            Self::Kernel(Kernel::Qr) => return qr(g, y, ys[1], da).map(Some).into(),
            Self::Kernel(Kernel::Eigh) => return eigh(g, y, ys[1], da).map(Some).into(),
            Self::Kernel(Kernel::Svd) => return svd(g, ys, da).into_iter().map(Some).collect(),
            Self::Kernel(Kernel::Eigenvalues | Kernel::SingularValues) => {
                unreachable!("no transform follows the choice of `{self}`")
            }
            Self::Kernel(_) | Self::Solve { .. } => unreachable!("`{self}` has had its terms"),
            Self::Det => {
                let cofactors = g.numeric(Self::Cofactors, &[a])[0];
                g.dot(da, cofactors)
            }
            Self::LogDet => {
                let inverse = g.inverse(a);
                let slope = g.transposed(inverse);
                return smallvec![None, Some(g.dot(da, slope))];
            }
            Self::Cofactors | Self::Exp => g.numeric(self, &[args, &[da]].concat())[0],
            Self::PseudoInverse => pseudo_inverse(g, a, y, da),
            Self::Pole(pole) => {
                let (square, change) = (g.mul(y, y), pole.spread(g, da));
                let slope = g.neg(square);
                g.mul(change, slope)
            }
            Self::Regular => g.numeric(self, &[da])[0],
        };
        smallvec![add(g, sum, Some(term))]
    }
}

/// A dx = db - dA x.
fn solve(
    g: &mut Graph,
    op: Numeric,
    a: Value,
    x: Value,
    tangents: &[Option<Value>],
) -> Option<Value> {
    let drift = tangents[0].map(|da| {
        let read = match op {
            Numeric::Kernel(Kernel::SolveTriangular { lower, unit }) => {
                let bands =
                    if lower { [Band::Lower, Band::Below] } else { [Band::Upper, Band::Above] };
                g.band(bands[usize::from(unit)], da)
            }
            Numeric::Solve { transposed: true } => g.transposed(da),
            _ => da,
        };
        let drift = g.matmul(read, x);
        g.neg(drift)
    });
    add(g, tangents[1], drift).map(|side| g.numeric(op, &[a, side])[0])
}

/// dR = Φ(R⁻ᵀ dA R⁻¹) R, where Φ takes the upper triangle and halves the diagonal (Murray, 2016).
fn cholesky(g: &mut Graph, r: Value, da: Value) -> Value {
    let (da, l) = (g.half(Binary::Add, da), g.transposed(r));
    let left = g.divide(Band::Lower, l, da);
    // The result is symmetric, so it needn't be transposed back.
    let right = g.transposed(left);
    let both = g.divide(Band::Lower, l, right);
    let (diagonal, ones) =
        (g.mask(Band::Diagonal, g.sides(r), r), g.fill(1.0, g.single(g.sides(r), r)));
    let weights = g.mask_fill(ones, diagonal, 0.5);
    let halved = g.mul(both, weights);
    g.numeric(Kernel::Product([Part::Upper; 3]), &[halved, r])[0]
}

/// With X = L⁻¹ P dA U⁻¹ on the leading square, dL = L X below the diagonal, and dU = X U on and above.
fn lu(g: &mut Graph, factors: Value, rows: Value, da: Value) -> Value {
    let ([m, n], axes) = (g.sides(factors), g.matrix_axes(factors));
    let (k, indices) = (m.min(n), g.row_indices(rows, n));
    let da = g.gather(da, indices, axes[0]);
    let [square, leading] = [factors, da].map(|x| g.block(x, 0..k, 0..k));
    let [l, u] = g.unpacked(square);
    let x = g.divide(Band::Below, square, leading);
    let x = g.divide_right(x, square);
    let (below, upper) = (g.band(Band::Below, x), g.band(Band::Upper, x));
    let (dl, du) = (g.matmul(l, below), g.matmul(upper, u));
    let both = g.add(dl, du);
    if m > n {
        let [rest, moved] = [factors, da].map(|x| g.block(x, k..m, 0..k));
        let side = g.minus_product(moved, rest, du);
        let rest = g.divide_right(side, square);
        g.concat(&[both, rest], axes[0])
    } else if n > m {
        let [rest, moved] = [factors, da].map(|x| g.block(x, 0..k, k..n));
        let side = g.minus_product(moved, dl, rest);
        let rest = g.divide(Band::Below, square, side);
        g.concat(&[both, rest], axes[1])
    } else {
        both
    }
}

/// Ω = Qᵀ dQ is antisymmetric, and below the diagonal it is Qᵀ dA R⁻¹, on the leading columns.
fn qr(g: &mut Graph, q: Value, r: Value, da: Value) -> [Value; 2] {
    let [m, k] = g.sides(q);
    let (leading, square) = (g.block(da, 0..m, 0..k), g.block(r, 0..k, 0..k));
    let scaled = g.divide_right(leading, square);
    let x = g.inner(q, scaled);
    let below = g.band(Band::Below, x);
    let above = g.transposed(below);
    let omega = g.sub(below, above);
    let (upper, turned) = (g.sub(x, omega), g.inner(q, da));
    let dr = g.minus_product(turned, omega, r);
    [g.minus_product(scaled, q, upper), g.band(Band::Upper, dr)]
}

/// With P = Vᵀ dA V, dλ is its diagonal, and Vᵀ dV is Pᵢⱼ / (λⱼ - λᵢ).
fn eigh(g: &mut Graph, values: Value, v: Value, da: Value) -> [Value; 2] {
    let da = g.numeric(Numeric::Regular, &[da])[0];
    let da = g.half(Binary::Add, da);
    let moved = g.matmul(da, v);
    let (along, p) = (g.mul(moved, v), g.inner(v, moved));
    let omega = Pole::Gaps.divide(g, p, values);
    [g.column_sums(along), g.matmul(v, omega)]
}

/// With P = Uᵀ dA V, ds is its diagonal. Its symmetric part turns U and V alike, and the other part turns
/// them apart. The longer vectors also leave their span.
fn svd(g: &mut Graph, factors: &[Value], da: Value) -> [Value; 3] {
    let ([m, n], values, u, v) = (g.sides(da), factors[0], factors[1], g.transposed(factors[2]));
    let da = g.numeric(Numeric::Regular, &[da])[0];
    let moved = g.matmul(da, v);
    let (along, p) = (g.mul(moved, u), g.inner(u, moved));
    let [alike, apart] =
        [(Binary::Add, Pole::Gaps), (Binary::Sub, Pole::Sums)].map(|(op, pole)| {
            let part = g.half(op, p);
            pole.divide(g, part, values)
        });
    let (left, right) = (g.add(alike, apart), g.sub(alike, apart));
    let (mut du, mut dv) = (g.matmul(u, left), g.matmul(v, right));
    let leave = |g: &mut Graph, inside, moved, vectors, p| {
        let outside = g.minus_product(moved, vectors, p);
        let outside = Pole::Values.divide(g, outside, values);
        g.add(inside, outside)
    };
    if m > n {
        du = leave(g, du, moved, u, p);
    } else if n > m {
        let (moved, p) = (g.inner(da, u), g.transposed(p));
        dv = leave(g, dv, moved, v, p);
    }
    [g.column_sums(along), du, g.transposed(dv)]
}

/// dP = -P dA P + P Pᵀ dAᵀ (I - A P) + (I - P A) dAᵀ Pᵀ P (Golub and Pereyra, 1973), in an order that
/// forms no square on the longer side.
fn pseudo_inverse(g: &mut Graph, a: Value, p: Value, da: Value) -> Value {
    let [m, n] = g.sides(a);
    if n > m {
        let [a, p, da] = [a, p, da].map(|x| g.transposed(x));
        let mirrored = pseudo_inverse(g, a, p, da);
        return g.transposed(mirrored);
    }
    let (turned, gram, kept) = (g.matmul(p, da), g.outer(p, p), g.matmul(p, a));
    let (mirrored, overlap) = (g.transposed(da), g.inner(da, a));
    let residual = g.minus_product(mirrored, overlap, p);
    let outside = g.matmul(gram, residual);
    let back = g.transposed(turned);
    let null = g.minus_product(back, kept, back);
    let factor = g.sub(turned, null);
    g.minus_product(outside, factor, p)
}

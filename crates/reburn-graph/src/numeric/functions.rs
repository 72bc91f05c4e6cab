//! The functions that users call, as primitives.

use reburn_numeric::Kernel;

use super::matrix::Band;
use super::{Numeric, determinant};
use crate::{Compare, DType, Graph, Value, rely};

/// A function of float matrices, whose earlier axes broadcast. `k` is the shorter side of `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linalg {
    /// `a -> l`.
    Cholesky,
    /// `(a, b) -> x`.
    SolveTriangular {
        /// Which triangle of `a` is read.
        lower: bool,
        /// Whether its diagonal counts as ones.
        unit: bool,
    },
    /// `(a, b) -> x`.
    Solve,
    /// `a -> a⁻¹`.
    Inverse,
    /// `a -> det a`.
    Det,
    /// `a -> (sign, logarithm)`.
    SlogDet,
    /// `a -> (p, l, u)`.
    Lu,
    /// `a -> (q, r)`.
    Qr,
    /// `a -> (values, vectors)`.
    Eigh,
    /// `a -> (u, values, vᵀ)`.
    Svd,
    /// `(a, b) -> a⁺ b`.
    Lstsq,
    /// `a -> exp a`.
    Expm,
}

impl Linalg {
    /// The rows and columns of the results, given those of the first and the last operand.
    pub fn sides(self, [m, n]: [usize; 2], [_, columns]: [usize; 2]) -> Vec<[usize; 2]> {
        let k = m.min(n);
        match self {
            Self::Cholesky | Self::Inverse | Self::Expm => vec![[n, n]],
            Self::SolveTriangular { .. } | Self::Solve | Self::Lstsq => vec![[n, columns]],
            Self::Det => vec![[1, 1]],
            Self::SlogDet => vec![[1, 1]; 2],
            Self::Lu => vec![[m, m], [m, k], [k, n]],
            Self::Qr => vec![[m, k], [k, n]],
            Self::Eigh => vec![[1, n], [n, n]],
            Self::Svd => vec![[m, k], [1, k], [k, n]],
        }
    }
}

impl Graph {
    /// Appends a function of matrices. Half precision is computed in f32.
    ///
    /// # Panics
    ///
    /// If their shapes don't suit it.
    pub fn linalg(&mut self, function: Linalg, args: &[Value]) -> Vec<Value> {
        rely::on_lengths(args.iter().flat_map(|&x| self.sides(x)));
        let dtype = self.dtype(args[0]);
        let args: Vec<_> = args.iter().map(|&x| self.widened(x)).collect();
        let a = args[0];
        let results = match function {
            Linalg::Cholesky => {
                let upper = self.numeric(Kernel::Cholesky, &args)[0];
                vec![self.transposed(upper)]
            }
            Linalg::SolveTriangular { lower, unit } => {
                self.numeric(Kernel::SolveTriangular { lower, unit }, &args).into_vec()
            }
            Linalg::Solve => vec![self.solve(a, args[1])],
            Linalg::Inverse => vec![self.inverse(a)],
            Linalg::Det if self.sides(a)[0] <= determinant::SMALL => vec![self.polynomial_det(a)],
            Linalg::Det => self.numeric(Numeric::Det, &args).into_vec(),
            Linalg::SlogDet if self.sides(a)[0] == 0 => {
                let one = self.polynomial_det(a);
                vec![one, self.fill_like(0.0, one)]
            }
            Linalg::SlogDet => self.numeric(Numeric::LogDet, &args).into_vec(),
            Linalg::Lu => self.plu(a).into(),
            Linalg::Qr => self.numeric(Kernel::Qr, &args).into_vec(),
            Linalg::Eigh => self.numeric(Kernel::Eigh, &args).into_vec(),
            Linalg::Svd => {
                let factors = self.numeric(Kernel::Svd, &args);
                vec![factors[1], factors[0], factors[2]]
            }
            Linalg::Lstsq => {
                let inverse = self.numeric(Numeric::PseudoInverse, &[a])[0];
                vec![self.matmul(inverse, args[1])]
            }
            Linalg::Expm => self.numeric(Numeric::Exp, &args).into_vec(),
        };
        results.into_iter().map(|result| self.cast(result, dtype)).collect()
    }

    pub(super) fn solve(&mut self, a: Value, b: Value) -> Value {
        self.numeric(Numeric::Solve { transposed: false }, &[a, b])[0]
    }

    pub(super) fn inverse(&mut self, a: Value) -> Value {
        let identity = self.identity(self.sides(a), a);
        self.solve(a, identity)
    }

    /// `t⁻¹ b`, for the elements of `t` in a band. Without the diagonal, that counts as ones.
    pub(super) fn divide(&mut self, band: Band, t: Value, b: Value) -> Value {
        let lower = matches!(band, Band::Below | Band::Lower);
        let unit = matches!(band, Band::Below | Band::Above);
        self.numeric(Kernel::SolveTriangular { lower, unit }, &[t, b])[0]
    }

    /// `b u⁻¹`, for the upper triangle of `u`.
    pub(super) fn divide_right(&mut self, b: Value, u: Value) -> Value {
        let [b, lower] = [b, u].map(|x| self.transposed(x));
        let x = self.divide(Band::Lower, lower, b);
        self.transposed(x)
    }

    /// The rows that [`Kernel::Lu`] gives, as indices for a matrix with so many columns.
    pub(super) fn row_indices(&mut self, rows: Value, columns: usize) -> Value {
        let indices = self.cast(rows, DType::I32);
        let shape = self.ty(indices).with_len(self.matrix_axes(rows)[1], columns).shape;
        self.broadcast(indices, &shape)
    }

    /// The two factors that [`Kernel::Lu`] keeps in one matrix.
    pub(super) fn unpacked(&mut self, factors: Value) -> [Value; 2] {
        let [m, n] = self.sides(factors);
        let k = m.min(n);
        let (left, top) = (self.block(factors, 0..m, 0..k), self.block(factors, 0..k, 0..n));
        let (below, ones) = (self.band(Band::Below, left), self.identity([m, k], factors));
        [self.add(below, ones), self.band(Band::Upper, top)]
    }

    fn plu(&mut self, a: Value) -> [Value; 3] {
        let ([m, n], factors) = (self.sides(a), self.numeric(Kernel::Lu, &[a]));
        let [l, u] = self.unpacked(factors[0]);
        let sources =
            if n == 0 { self.positions(0, [m, m], a) } else { self.row_indices(factors[1], m) };
        let (sources, rows) = (self.transposed(sources), self.positions(0, [m, m], a));
        let p = self.compare(Compare::Eq, rows, sources);
        let p = self.cast(p, self.dtype(a));
        [self.with_batch(p, &self.common_batch(&[a])), l, u]
    }
}

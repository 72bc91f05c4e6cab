//! What there is to compute, with its shapes and its cost.

/// A function from matrices to matrices, all of one float type. `k` is the shorter side of `a`.
///
/// A factorisation of a matrix that is not finite, or one that fails, is NaN throughout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// `a -> r`, upper triangular, with `rᵀ r = (a + aᵀ) / 2`. It fails unless that is positive definite.
    Cholesky,
    /// `(t, b) -> x` with `t x = b`. It reads one triangle of `t`.
    SolveTriangular {
        /// Which triangle.
        lower: bool,
        /// Whether the diagonal counts as ones.
        unit: bool,
    },
    /// `(a, b) -> a b` for square matrices, given the parts of `a` and `b` to read and of the result
    /// to compute. All else counts as zero.
    Product([Part; 3]),
    /// `a -> (factors, rows, sign)`, by partial pivoting. The unit lower and the upper factor share
    /// one matrix, and row `i` of their product is row `rows[i]` of `a`. `rows` is a column, and
    /// `sign` that permutation's. A singular matrix has a zero pivot.
    Lu,
    /// `a -> (q, r)`, with `k` orthonormal columns, and no negative number on the diagonal of `r`.
    Qr,
    /// `a -> (values, vectors)` of `(a + aᵀ) / 2`: a rising row, and a column for each, whose largest
    /// element is positive.
    Eigh,
    /// The values of [`Eigh`](Self::Eigh) alone.
    Eigenvalues,
    /// `a -> (values, u, vᵀ)`: a falling row of `k`, and as many vectors. The largest element of each
    /// column of `u` is positive.
    Svd,
    /// The values of [`Svd`](Self::Svd) alone.
    SingularValues,
    /// The discrete Fourier transform of a row of `n` numbers: `n / 2 + 1` pairs of a real and an
    /// imaginary part.
    Fourier,
    /// The transpose of [`Fourier`](Self::Fourier) on rows of this length.
    FourierTransposed(usize),
}

/// Some elements of a square matrix. A triangle includes the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Part {
    Whole,
    Lower,
    Upper,
}

impl Part {
    /// The same elements, in the transposed matrix.
    #[must_use]
    pub fn transposed(self) -> Self {
        match self {
            Self::Whole => Self::Whole,
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }
}

impl Kernel {
    /// The shapes of the results, unless it doesn't take operands of these shapes.
    pub fn results(self, operands: &[[usize; 2]]) -> Option<Vec<[usize; 2]>> {
        let &[m, n] = operands.first()?;
        let (k, bins) = (m.min(n), |len: usize| 2 * (len / 2 + 1));
        Some(match (self, &operands[1..]) {
            (Self::Cholesky, []) if m == n => vec![[n, n]],
            (Self::SolveTriangular { .. }, &[b]) if m == n && b[0] == n => vec![b],
            (Self::Product(_), &[b]) if m == n && b == [n, n] => vec![b],
            (Self::Lu, []) => vec![[m, n], [m, 1], [1, 1]],
            (Self::Qr, []) => vec![[m, k], [k, n]],
            (Self::Eigh, []) if m == n => vec![[1, n], [n, n]],
            (Self::Eigenvalues, []) if m == n => vec![[1, n]],
            (Self::Svd, []) => vec![[1, k], [m, k], [k, n]],
            (Self::SingularValues, []) => vec![[1, k]],
            (Self::Fourier, []) if m == 1 => vec![[1, bins(n)]],
            (Self::FourierTransposed(len), []) if [m, n] == [1, bins(len)] => vec![[1, len]],
            _ => return None,
        })
    }

    /// Roughly the cycles for one matrix, given the shape of the last operand.
    pub fn cycles(self, [m, n]: [usize; 2]) -> usize {
        /// The multiply-adds that a blocked factorisation gets through in a cycle.
        const TERMS_PER_CYCLE: usize = 8;
        /// What even the smallest matrix takes.
        const START: usize = 100;
        let (elements, k) = (m.saturating_mul(n), m.min(n));
        let terms_per_element = match self {
            Self::Cholesky => k / 6,
            Self::Product(_) | Self::Lu => k / 3,
            Self::SolveTriangular { .. } => m / 2,
            Self::Qr | Self::Eigenvalues | Self::SingularValues => k.saturating_mul(4),
            Self::Eigh | Self::Svd => k.saturating_mul(16),
            Self::Fourier | Self::FourierTransposed(_) => 2 * n.max(1).ilog2() as usize,
        };
        elements.saturating_mul(1 + terms_per_element / TERMS_PER_CYCLE).saturating_add(START)
    }
}

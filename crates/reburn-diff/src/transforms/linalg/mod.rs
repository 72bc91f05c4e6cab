//! Dense linear algebra, with derivatives of any order in both modes.
//!
//! These functions work inside and outside transforms, and on every backend. The factorisations are
//! [faer](https://docs.rs/faer)'s, so a GPU sends its matrices through the host.
//!
//! ```
//! # use burn::prelude::*;
//! use reburn_diff::{grad, linalg};
//!
//! // The gradient of a determinant is the matrix of cofactors, at a singular matrix too.
//! let a = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 6.0]], &Device::flex());
//! let cofactors = grad(|a| linalg::det(a).sum(), &a);
//! assert_eq!(cofactors.into_data(), TensorData::from([[6.0_f32, -3.0], [-2.0, 1.0]]));
//! ```
//!
//! # Shapes
//!
//! The last two axes hold a matrix, and earlier ones a batch. Between two operands, an earlier axis of
//! length one is shared. Results keep the rank, as burn's reductions do: a determinant has the shape
//! `[.., 1, 1]`, and a spectrum is a row, `[.., 1, k]`, which scales the columns that it multiplies. `k` is
//! the shorter side of the matrix. Empty matrices are allowed, and half precision is computed in f32.
//!
//! # Failures
//!
//! Wrong shapes are an [`Error::Mismatch`], with which a function panics, and which its `try_` twin returns.
//! Values never raise an error. A matrix that holds NaN or an infinity has NaN for its factors, and so has
//! one that is not definite in [`cholesky`]. The other matrices of its batch are not affected.
//!
//! # Repeated values
//!
//! Where eigenvalues or singular values repeat, their vectors have no derivative. But a smooth function
//! that doesn't depend on the choice of vectors has, and gets it: three orders for a symmetric function of
//! the values, and two for one such as `V f(Λ) Vᵀ`. Higher orders are NaN there. The function must be whole
//! within one outermost transform, and if [`eigh`] or [`svd`] is called in the body of a
//! [`checkpoint`](crate::checkpoint), a loop or a branch, within that body. The first derivative of a function
//! of the values needs neither.
//!
//! A derivative that doesn't exist, such as a vector's or the largest value's second, leaves out the terms that
//! would divide by the zero gap.

mod call;
mod norm;

use burn::prelude::*;
use reburn_graph::Linalg;

use self::call::apply;
pub use self::norm::norm;
use crate::Error;
use crate::error::or_panic;

/// The elements that [`solve_triangular`] reads. The others have no derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and all below it.
    Lower,
    /// The diagonal and all above it.
    Upper,
    /// All below the diagonal, which counts as ones.
    UnitLower,
    /// All above the diagonal, which counts as ones.
    UnitUpper,
}

/// Defines a function, and its twin that returns a refusal.
macro_rules! functions {
    ($($(#[$doc:meta])* fn $name:ident / $twin:ident($($arg:ident: $ty:ty),+) -> $result:ty $body:block)+) => {$(
        $(#[$doc])*
        ///
        /// # Panics
        ///
        #[doc = concat!("Where [`", stringify!($twin), "`] returns an error.")]
        #[track_caller]
        pub fn $name<const D: usize>($($arg: $ty),+) -> $result {
            or_panic($twin($($arg),+))
        }

        #[doc = concat!("[`", stringify!($name), "`], with a refusal as an error.")]
        pub fn $twin<const D: usize>($($arg: $ty),+) -> Result<$result, Error> $body
    )+};
}

functions! {
    /// The lower triangular `l` with `l lᵀ = (a + aᵀ) / 2`. It is NaN unless that is positive definite.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[4.0, 2.0], [2.0, 10.0]], &Device::flex());
    /// assert_eq!(linalg::cholesky(a.clone()).into_data(), TensorData::from([[2.0_f32, 0.0], [1.0, 3.0]]));
    /// assert!(linalg::cholesky(-a).contains_nan().into_scalar::<bool>());
    /// ```
    fn cholesky / try_cholesky(a: Tensor<D>) -> Tensor<D> {
        apply("cholesky", Linalg::Cholesky, vec![a]).map(|[l]| l)
    }

    /// The `x` with `a x = b`, for a triangle of `a`. Each column of `b` is a right side.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg::{self, Triangle}};
    /// let a = Tensor::<2>::from_floats([[2.0, 9.0], [1.0, 4.0]], &Device::flex());
    /// let b = Tensor::from_floats([[2.0], [9.0]], &a.device());
    /// let x = linalg::solve_triangular(a, b, Triangle::Lower);
    /// assert_eq!(x.into_data(), TensorData::from([[1.0_f32], [2.0]]));
    /// ```
    fn solve_triangular / try_solve_triangular(a: Tensor<D>, b: Tensor<D>, triangle: Triangle) -> Tensor<D> {
        let lower = matches!(triangle, Triangle::Lower | Triangle::UnitLower);
        let unit = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
        apply("solve_triangular", Linalg::SolveTriangular { lower, unit }, vec![a, b]).map(|[x]| x)
    }

    /// The `x` with `a x = b`, by elimination with partial pivoting. Each column of `b` is a right side.
    ///
    /// In one transform, all solves with a matrix share its factors with their derivatives, and under `vmap`
    /// too. A zero pivot gives values that aren't finite; for a matrix that may be singular, use [`lstsq`].
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[0.0, 2.0], [4.0, 0.0]], &Device::flex());
    /// let b = Tensor::from_floats([[2.0], [8.0]], &a.device());
    /// assert_eq!(linalg::solve(a, b).into_data(), TensorData::from([[2.0_f32], [1.0]]));
    /// ```
    fn solve / try_solve(a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
        apply("solve", Linalg::Solve, vec![a, b]).map(|[x]| x)
    }

    /// `a⁻¹`, as by [`solve`], which is faster and more accurate than a product with it.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[1.0, 2.0], [0.0, 2.0]], &Device::flex());
    /// assert_eq!(linalg::inverse(a).into_data(), TensorData::from([[1.0_f32, -1.0], [0.0, 0.5]]));
    /// ```
    fn inverse / try_inverse(a: Tensor<D>) -> Tensor<D> {
        apply("inverse", Linalg::Inverse, vec![a]).map(|[inverse]| inverse)
    }

    /// The determinant. All its derivatives are right at every rank.
    ///
    /// Beyond 3 × 3 they cost a singular value decomposition, and a large matrix's determinant soon overflows.
    /// [`slogdet`] has neither drawback.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &Device::flex());
    /// assert_eq!(linalg::det(a).into_scalar::<f32>(), -2.0);
    /// ```
    fn det / try_det(a: Tensor<D>) -> Tensor<D> {
        apply("det", Linalg::Det, vec![a]).map(|[det]| det)
    }

    /// The determinant's sign, and the logarithm of its size. With a zero pivot they are 0 and -∞, and the
    /// derivatives aren't finite.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let (sign, log) = linalg::slogdet(Tensor::<2>::from_floats([[0.0, 1.0], [1.0, 0.0]], &Device::flex()));
    /// assert_eq!((sign.into_scalar::<f32>(), log.into_scalar::<f32>()), (-1.0, 0.0));
    /// ```
    fn slogdet / try_slogdet(a: Tensor<D>) -> (Tensor<D>, Tensor<D>) {
        apply("slogdet", Linalg::SlogDet, vec![a]).map(Into::into)
    }

    /// `(p, l, u)` with `a = p l u`: a permutation matrix, `k` unit lower triangular columns, and `k` upper
    /// triangular rows. A singular matrix has such factors too, but they have no derivative.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[1.0, 2.0], [4.0, 4.0]], &Device::flex());
    /// let (p, l, u) = linalg::lu(a.clone());
    /// assert_eq!(p.matmul(l).matmul(u).into_data(), a.into_data());
    /// ```
    fn lu / try_lu(a: Tensor<D>) -> (Tensor<D>, Tensor<D>, Tensor<D>) {
        apply("lu", Linalg::Lu, vec![a]).map(Into::into)
    }

    /// `(q, r)` with `a = q r`: `k` orthonormal columns, and `k` upper triangular rows with no negative number
    /// on the diagonal. They have derivatives if the first `k` columns of `a` are independent.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let (q, r) = linalg::qr(Tensor::<2>::from_floats([[3.0], [4.0]], &Device::flex()));
    /// assert_eq!(q.into_data(), TensorData::from([[0.6_f32], [0.8]]));
    /// assert_eq!(r.into_scalar::<f32>(), 5.0);
    /// ```
    fn qr / try_qr(a: Tensor<D>) -> (Tensor<D>, Tensor<D>) {
        apply("qr", Linalg::Qr, vec![a]).map(Into::into)
    }

    /// The eigenvalues of `(a + aᵀ) / 2` as a rising row, and the orthonormal eigenvectors as columns. Each
    /// vector's largest element is positive. Values may [repeat](self#repeated-values).
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[5.0, 4.0], [4.0, 5.0]], &Device::flex());
    /// let (values, vectors) = linalg::eigh(a);
    /// let root = (vectors.clone() * values.sqrt()).matmul(vectors.transpose());
    /// assert!(root.clone().all_close(Tensor::from_floats([[2.0, 1.0], [1.0, 2.0]], &root.device()), None, None));
    /// ```
    fn eigh / try_eigh(a: Tensor<D>) -> (Tensor<D>, Tensor<D>) {
        apply("eigh", Linalg::Eigh, vec![a]).map(Into::into)
    }

    /// `(u, s, vᵀ)` with `a = (u * s) vᵀ`: `k` orthonormal columns, a falling row of singular values, and `k`
    /// orthonormal rows. The largest element of each column of `u` is positive. Values may
    /// [repeat](self#repeated-values), or be zero.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[0.0, 2.0], [-3.0, 0.0]], &Device::flex());
    /// assert_eq!(linalg::svd(a).1.into_data(), TensorData::from([[3.0_f32, 2.0]]));
    /// ```
    fn svd / try_svd(a: Tensor<D>) -> (Tensor<D>, Tensor<D>, Tensor<D>) {
        apply("svd", Linalg::Svd, vec![a]).map(Into::into)
    }

    /// The shortest `x` that minimises `‖a x - b‖`, for a matrix of any shape and rank.
    ///
    /// A singular value counts as zero up to ε · max(rows, columns) times the largest, as in NumPy.
    /// Derivatives hold the rank constant.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let b = Tensor::<2>::from_floats([[1.0], [2.0], [3.0], [6.0]], &Device::flex());
    /// assert_eq!(linalg::lstsq(b.ones_like(), b).into_scalar::<f32>(), 3.0);
    /// ```
    fn lstsq / try_lstsq(a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
        apply("lstsq", Linalg::Lstsq, vec![a, b]).map(|[x]| x)
    }

    /// The matrix exponential, by scaling and squaring as often as each matrix needs.
    ///
    /// ```
    /// # use {burn::prelude::*, reburn_diff::linalg};
    /// let a = Tensor::<2>::from_floats([[0.0, 1.0], [0.0, 0.0]], &Device::flex());
    /// assert_eq!(linalg::expm(a).into_data(), TensorData::from([[1.0_f32, 1.0], [0.0, 1.0]]));
    /// ```
    fn expm / try_expm(a: Tensor<D>) -> Tensor<D> {
        apply("expm", Linalg::Expm, vec![a]).map(|[exp]| exp)
    }
}

//! Newton's method for equality constraints, on the sparse Karush-Kuhn-Tucker system.

use anyhow::Result;
use burn::prelude::*;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::cholesky::{SymbolicCholesky, factorize_symbolic_cholesky};
use faer::sparse::{Argsort, Pair, SparseColMat, SymbolicSparseColMat};
use faer::{Conj, MatMut, Par, Side};
use reburn::diff::{Sparse, Tree, grad, sparse_hessian, sparse_jacobian};

use crate::values;

/// Added to the Hessian's diagonal and taken from that of the zero block, so that LDLᵀ needs no
/// pivoting. It changes the steps by about as much, and the solution not at all.
const SHIFT: f64 = 1e-7;

/// What a step needs to know of the problem, at some unknowns and multipliers.
#[derive(Debug, Tree)]
pub struct Derivatives {
    /// The objective.
    pub cost: Tensor<1>,
    /// The Lagrangian's gradient, and then the constraints. It is zero at a solution.
    pub residual: Tensor<1>,
    /// The Lagrangian's Hessian.
    pub hessian: Sparse,
    /// The constraints' Jacobian.
    pub jacobian: Sparse,
}

impl Derivatives {
    /// Those of the problem: minimise `cost(z)` where `constraints(z)` is zero.
    pub fn at(
        cost: impl Fn(Tensor<1>) -> Tensor<1>,
        constraints: impl Fn(Tensor<1>) -> Tensor<1>,
        z: &Tensor<1>,
        multipliers: &Tensor<1>,
    ) -> Self {
        let lagrangian = |z: Tensor<1>| cost(z.clone()) + constraints(z).dot(multipliers.clone());
        Self {
            cost: cost(z.clone()),
            residual: Tensor::cat(vec![grad(lagrangian, z), constraints(z.clone())], 0),
            hessian: sparse_hessian(lagrangian, z),
            jacobian: sparse_jacobian(&constraints, z),
        }
    }
}

/// The matrix `[[H, Jᵀ], [J, 0]]` of one problem. Its pattern is ordered and analysed once.
pub struct Kkt {
    pattern: SymbolicSparseColMat<usize>,
    order: Argsort<usize>,
    shifts: Vec<f64>,
    analysis: SymbolicCholesky<usize>,
    factors: Vec<f64>,
    scratch: MemBuffer,
}

impl Kkt {
    /// For derivatives with these patterns.
    ///
    /// # Errors
    ///
    /// If faer has no memory for the factors.
    pub fn new(like: &Derivatives) -> Result<Self> {
        let (hessian, jacobian) = (like.hessian.pattern(), like.jacobian.pattern());
        let [constraints, unknowns] = jacobian.shape();
        let size = unknowns + constraints;
        let below = jacobian.entries().map(|[i, j]| [unknowns + i, j]);
        let entries = hessian.entries().chain(below).chain((0..size).map(|i| [i, i]));
        let entries: Vec<_> = entries.map(|[i, j]| Pair::new(i, j)).collect();
        let (pattern, order) = SymbolicSparseColMat::try_new_from_indices(size, size, &entries)?;

        let (ordering, limits) = Default::default();
        let analysis =
            factorize_symbolic_cholesky(pattern.as_ref(), Side::Lower, ordering, limits)?;
        let to_factorize =
            analysis.factorize_numeric_ldlt_scratch::<f64>(Par::Seq, Default::default());
        let scratch =
            MemBuffer::new(to_factorize.or(analysis.solve_in_place_scratch::<f64>(1, Par::Seq)));
        let shifts = (0..size).map(|i| if i < unknowns { SHIFT } else { -SHIFT }).collect();
        Ok(Self {
            pattern,
            order,
            shifts,
            factors: vec![0.0; analysis.len_val()],
            analysis,
            scratch,
        })
    }

    /// Replaces the residual by what to take from the unknowns and multipliers. Returns whether the
    /// matrix could be factorised.
    ///
    /// # Errors
    ///
    /// If faer has no memory for the matrix.
    pub fn solve(&mut self, at: &Derivatives, residual: &mut [f64]) -> Result<bool> {
        let entries =
            [&values(at.hessian.values())[..], &values(at.jacobian.values()), &self.shifts]
                .concat();
        let matrix = SparseColMat::new_from_argsort(self.pattern.clone(), &self.order, &entries)?;
        let stack = MemStack::new(&mut self.scratch);
        let factors = self.analysis.factorize_numeric_ldlt(
            &mut self.factors,
            matrix.as_ref(),
            Side::Lower,
            Default::default(),
            Par::Seq,
            stack,
            Default::default(),
        );
        let Ok(factors) = factors else { return Ok(false) };
        let column = MatMut::from_column_major_slice_mut(residual, self.shifts.len(), 1);
        factors.solve_in_place_with_conj(Conj::No, column, Par::Seq, stack);
        Ok(true)
    }
}

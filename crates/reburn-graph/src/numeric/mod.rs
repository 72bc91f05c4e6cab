//! Linear algebra and Fourier transforms: one family of primitives on the last two axes.
//!
//! Engines see only [`Numeric::Kernel`]. The other kinds have rules that hold where those of their
//! expansions don't, as at a singular matrix, or that cost less. They are expanded after the last transform.

mod determinant;
mod evaluate;
mod expand;
mod exponential;
mod fourier;
mod functions;
mod jvp;
mod matrix;
mod rules;
mod ties;

use std::fmt;

use reburn_numeric::Kernel;

pub use self::functions::Linalg;
pub(crate) use self::ties::{needs_whole_program, take_limits};
use crate::{DType, Graph, Op, Results, Shape, Type, Value};

/// A function of matrices in `F32` or `F64`. Earlier axes count the matrices, and are the same in all
/// operands and results. A row of values, or one number, keeps its two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Numeric {
    /// What `reburn-numeric` computes.
    Kernel(Kernel),
    /// `(a, b) -> x`. All solves with one matrix share its factors.
    Solve {
        /// Whether `aᵀ x = b`, and not `a x = b`.
        transposed: bool,
    },
    /// `a -> det a`.
    Det,
    /// `a -> (sign det a, ln |det a|)`.
    LogDet,
    /// `(a, e..) ->` the gradient of `det a`, differentiated along each `e`. An earlier axis of `a` may
    /// have length one, and is then shared.
    Cofactors,
    /// `(a, e..) ->` the matrix exponential of `a`, differentiated along each `e`.
    Exp,
    /// `a -> a⁺`, differentiated at constant rank.
    PseudoInverse,
    /// `values ->` the reciprocals that the derivatives of a spectrum's vectors have, and zero at a tie.
    Pole(Pole),
    /// The identity. It says that the poles in its operand have cancelled.
    Regular,
}

/// What is inverted, of a row of values `λ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pole {
    /// `λⱼ - λᵢ`. The diagonal of the result is zero.
    Gaps,
    /// `λⱼ + λᵢ`.
    Sums,
    /// `λⱼ`.
    Values,
}

impl Numeric {
    /// The types of its results, unless it doesn't take such operands.
    pub(crate) fn result_types(self, args: &[&Type]) -> Option<Vec<Type>> {
        let last = args.last()?;
        let batch = &last.shape[..last.rank().checked_sub(2)?];
        let fits = |(i, ty): (usize, &&Type)| {
            let shares = i == 0 && self == Self::Cofactors;
            (ty.dtype, ty.rank()) == (last.dtype, last.rank())
                && ty.shape.iter().zip(batch).all(|(own, len)| own == len || (shares && *own == 1))
        };
        if !matches!(last.dtype, DType::F32 | DType::F64) || !args.iter().enumerate().all(fits) {
            return None;
        }
        let shapes: Vec<_> = args.iter().map(|ty| matrix::sides(&ty.shape)).collect();
        let [m, n] = shapes[0];
        let results = match (self, &shapes[1..]) {
            (Self::Kernel(kernel), _) => kernel.results(&shapes)?,
            (Self::Solve { .. }, &[b]) if m == n && b[0] == n => vec![b],
            (Self::Det, []) if m == n => vec![[1, 1]],
            (Self::LogDet, []) if m == n => vec![[1, 1]; 2],
            (Self::Cofactors | Self::Exp, _) if shapes.iter().all(|&x| x == [n, n]) => vec![[n, n]],
            (Self::PseudoInverse, []) => vec![[n, m]],
            (Self::Pole(Pole::Gaps | Pole::Sums), []) if m == 1 => vec![[n, n]],
            (Self::Pole(Pole::Values) | Self::Regular, []) => vec![[m, n]],
            _ => return None,
        };
        Some(results.iter().map(|sides| Type::new(last.dtype, [batch, sides].concat())).collect())
    }
}

impl From<Kernel> for Numeric {
    fn from(kernel: Kernel) -> Self {
        Self::Kernel(kernel)
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = if let Self::Kernel(kernel) = self {
            format!("{kernel:?}")
        } else {
            format!("{self:?}")
        };
        f.write_str(&text.to_lowercase())
    }
}

impl Graph {
    /// Appends a function of matrices, whose earlier axes of length one are shared. An empty operand gives zeros.
    pub(crate) fn numeric(&mut self, op: impl Into<Numeric>, args: &[Value]) -> Results<Value> {
        let op = op.into();
        if matches!(op, Numeric::Solve { .. } | Numeric::Kernel(Kernel::SolveTriangular { .. }))
            && let Some(x) = self.solve_together(op, args[0], args[1])
        {
            return [x].into_iter().collect();
        }
        let batch = self.common_batch(args);
        let spread = |(i, &x): (usize, &Value)| {
            let shares = i == 0 && op == Numeric::Cofactors && args.len() > 1;
            if shares { x } else { self.with_batch(x, &batch) }
        };
        let args: Vec<_> = args.iter().enumerate().map(spread).collect();
        let operands: Vec<_> = args.iter().map(|&x| self.ty(x)).collect();
        let types = op.result_types(&operands);
        let types = types.unwrap_or_else(|| panic!("`{op}` does not take {operands:?}"));
        if operands.iter().any(|ty| ty.count() == 0) {
            return types.into_iter().map(|ty| self.fill(0.0, ty)).collect();
        }
        self.push_node(Op::Numeric(op), &args, types).results().collect()
    }

    /// Where right sides share a matrix, solves for them all as columns of one. `a` may lack first axes.
    fn solve_together(&mut self, op: Numeric, a: Value, b: Value) -> Option<Value> {
        let (own, shape) = (self.ty(a).shape.clone(), self.ty(b).shape.clone());
        let (rank, lacked) = (shape.len(), shape.len() - own.len());
        let is_shared =
            |&axis: &usize| axis < lacked || (own[axis - lacked] == 1 && shape[axis] != 1);
        let (shared, kept): (Vec<_>, Vec<_>) = (0..rank - 2).partition(is_shared);
        if shared.is_empty() {
            return None;
        }
        let order = [&kept[..], &[rank - 2], &shared, &[rank - 1]].concat();
        let columns = shared.iter().map(|&axis| shape[axis]).product::<usize>() * shape[rank - 1];
        let len = |axis: usize| if shared.contains(&axis) { 1 } else { shape[axis] };
        let merged: Shape = (lacked..rank - 1).map(len).chain([columns]).collect();

        let b = self.permute(b, &order);
        let (mut apart, b) = (self.ty(b).shape.clone(), self.reshape(b, &merged));
        let x = self.numeric(op, &[a, b])[0];
        for (len, &axis) in apart.iter_mut().zip(&kept) {
            *len = self.shape(x)[axis - lacked];
        }
        let (x, mut back) = (self.reshape(x, &apart), order.clone());
        order.iter().enumerate().for_each(|(to, &from)| back[from] = to);
        Some(self.permute(x, &back))
    }
}

//! Linear solvers on trees, which need only the product with the matrix.

mod gmres;
mod iterative;
mod minres;

use std::fmt;

use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::{
    Tree, callback_checked, constant, jacobian, linalg, linear_solve, tree, try_checkpoint,
    while_loop,
};

use crate::error::ensure;
use crate::leaves::{cast_like, read, scalar};
use crate::precision::{coarsest, epsilon, flatten_wide, wide};
use crate::repeat::repeat;
use crate::{Error, off_tape};
use iterative::Iterate;

/// A way to solve `A x = b`, where `x` and `b` are trees and `A` is a linear function.
///
/// By default it iterates until the relative residual `‖b - A x‖ / ‖b‖` is within a tolerance,
/// and failing to get there is an error. [`with_fixed_steps`](Self::with_fixed_steps) asks for an
/// approximation instead. With half-precision trees, only `A` is computed in half precision.
///
/// ```
/// use burn::prelude::*;
/// use reburn_diff::constant;
/// use reburn_meta::{LinearSolver, SolveStatus};
///
/// let device = Device::flex();
/// let diagonal = Tensor::<1>::from_floats([2.0, 4.0], &device);
/// let b = Tensor::<1>::from_floats([2.0, 2.0], &device);
///
/// let solution = LinearSolver::cg().solve(|x: Tensor<1>| x * constant(&diagonal), &b)?;
/// assert_eq!((solution.status, solution.steps), (SolveStatus::Converged, 2));
/// assert!(solution.value.all_close(Tensor::from_floats([1.0, 0.5], &device), None, None));
/// # Ok::<(), reburn_meta::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinearSolver {
    method: Method,
    tolerance: Option<f64>,
    limit: Limit,
    damping: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Cg,
    TruncatedCg,
    Minres,
    NormalCg,
    Gmres { restart: usize },
    Neumann { scale: f64 },
    Dense,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    AtMost(usize),
    Exactly(usize),
}

/// How a solve ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SolveStatus {
    /// The residual is within the tolerance.
    Converged,
    /// The solver stopped with a larger residual.
    Unconverged,
    /// The solver divided by zero or overflowed: the matrix is singular, or not of its kind.
    Breakdown,
}

/// The result of [`LinearSolver::solve`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<B> {
    /// `x`.
    pub value: B,
    /// `‖b - A x‖ / ‖b‖`, computed afresh from `x`.
    pub residual: f64,
    /// The number of steps taken.
    pub steps: usize,
    /// Always [`SolveStatus::Converged`], unless the number of steps was fixed.
    pub status: SolveStatus,
}

/// A linear function of flat tensors.
type Operator<'a> = &'a dyn Fn(Tensor<1>) -> Tensor<1>;

impl LinearSolver {
    /// Conjugate gradients, for a symmetric definite matrix such as the Hessian at a minimum.
    pub fn cg() -> Self {
        Self::new(Method::Cg)
    }

    /// Conjugate gradients for a Hessian that may be indefinite, as a network's is short of a
    /// minimum. It stops at the first direction of negative curvature, as Newton-CG does, so use
    /// it with fixed steps.
    pub fn truncated_cg() -> Self {
        Self::new(Method::TruncatedCg)
    }

    /// MINRES, for a symmetric matrix that need not be definite, such as that of a saddle point or
    /// of a constrained minimum.
    pub fn minres() -> Self {
        Self::new(Method::Minres)
    }

    /// Conjugate gradients on `AᵀA x = Aᵀb`, for any invertible matrix. It squares the condition
    /// number, and takes two products a step.
    pub fn normal_cg() -> Self {
        Self::new(Method::NormalCg)
    }

    /// GMRES, for any invertible matrix. One step is a cycle of up to `restart` products, whose
    /// vectors it keeps.
    pub fn gmres(restart: usize) -> Self {
        Self::new(Method::Gmres { restart })
    }

    /// The Neumann series `scale · Σₖ (I - scale · A)ᵏ b`, one term a step. It converges if every
    /// eigenvalue of `scale · A` is within 1 of 1.
    pub fn neumann(scale: f64) -> Self {
        Self::new(Method::Neumann { scale })
    }

    /// Builds the whole matrix, for [`linalg::solve`]. For up to a few thousand unknowns. Right sides
    /// that share it, as the rows of a `vmap` or a Jacobian do, are solved with one factorisation.
    pub fn dense() -> Self {
        Self::new(Method::Dense)
    }

    fn new(method: Method) -> Self {
        Self { method, tolerance: None, limit: Limit::AtMost(1000), damping: 0.0 }
    }

    /// The relative residual that counts as converged. Default: 1e-10 in f64, 1e-4 in f32 and
    /// 1e-2 in half precision, going by the least precise of `b`'s tensors.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Gives up, with an error, after this many steps. Default: 1,000.
    #[must_use]
    pub fn with_max_steps(self, steps: usize) -> Self {
        Self { limit: Limit::AtMost(steps), ..self }
    }

    /// Takes exactly this many steps, and accepts whatever residual is left.
    #[must_use]
    pub fn with_fixed_steps(self, steps: usize) -> Self {
        Self { limit: Limit::Exactly(steps), ..self }
    }

    /// Solves `(A + damping · I) x = b` instead. Default: 0.
    #[must_use]
    pub fn with_damping(self, damping: f64) -> Self {
        Self { damping, ..self }
    }

    /// Solves `apply(x) = b` for real tensors, and reports how it went. `apply` is traced, so it
    /// takes outside tensors through `constant`. Inside a transform, use
    /// [`apply_inverse`](Self::apply_inverse).
    ///
    /// # Errors
    ///
    /// [`Error::Solve`] on a breakdown, or if it doesn't converge and the steps weren't fixed.
    pub fn solve<B: Tree<K>, K>(
        &self,
        apply: impl Fn(B) -> B,
        b: &B,
    ) -> Result<Solution<B>, Error> {
        self.validate()?;
        let solve = |b: B| {
            let apply = self.damped(&apply);
            let flat = |x| flatten_wide(&apply(tree::unflatten(&b, x)));
            let (x, report) = self.run(&flat, flatten_wide(&b), coarsest(&b), true);
            (tree::unflatten(&b, x), report)
        };
        let (value, report) = off_tape(|| try_checkpoint(solve, b))?;
        let report = report.expect("a report was asked for");
        let (residual, steps, status) = self.judge(report, coarsest(&value))?;
        Ok(Solution { value, residual, steps, status })
    }

    /// `A⁻¹ b` as a traceable function. It is differentiated implicitly, in both modes and to any
    /// order, with respect to `b` and to whatever `apply` captures.
    ///
    /// A solve that fails makes the outermost transform fail; converting that error to this
    /// crate's gives [`Error::Solve`]. With fixed steps nothing is checked, and a breakdown gives
    /// values that aren't finite.
    ///
    /// # Panics
    ///
    /// If a setting is out of range.
    #[track_caller]
    pub fn apply_inverse<B: Tree<K>, K>(&self, apply: impl Fn(B) -> B, b: &B) -> B {
        crate::error::or_panic(self.validate());
        let solver = *self;
        let solve = |apply: &dyn Fn(B) -> B, b: B| {
            let (flat, dtype) = (|x| flatten_wide(&apply(tree::unflatten(&b, x))), coarsest(&b));
            let (mut x, report) = solver.run(&flat, flatten_wide(&b), dtype, !solver.is_fixed());
            if let Some(report) = report {
                // Unused callbacks are dropped, so the solution is made to depend on this one.
                let check = move |report: Tensor<1>| {
                    solver.judge(report.clone(), dtype).map(|_| scalar(1.0, &report))
                };
                x = x * callback_checked(check, &report, &scalar(1.0, &report));
            }
            tree::unflatten(&b, x)
        };
        linear_solve(self.damped(&apply), solve, b)
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let (Limit::AtMost(steps) | Limit::Exactly(steps)) = self.limit;
        let (name, damping) = (self.method, self.damping);
        ensure!(steps > 0, Config, "{name} is limited to 0 steps; allow at least one");
        ensure!(damping.is_finite(), Config, "{name} has damping {damping}; it must be finite");
        if let Some(value) = self.tolerance {
            ensure!(value > 0.0, Config, "{name} has tolerance {value}; it must be above 0");
        }
        if let Method::Gmres { restart } = self.method {
            ensure!(restart > 0, Config, "GMRES restarts after 0 products; allow at least one");
        }
        if let Method::Neumann { scale } = self.method {
            let usable = scale.is_finite() && scale != 0.0;
            ensure!(usable, Config, "{name} has scale {scale}; it must be finite and not 0");
        }
        Ok(())
    }

    /// The settings that decide the solution, in words that checkpoints store and that must therefore not change.
    pub(crate) fn description(&self) -> String {
        let method = match self.method {
            Method::Cg => "cg".into(),
            Method::TruncatedCg => "truncated cg".into(),
            Method::Minres => "minres".into(),
            Method::NormalCg => "normal cg".into(),
            Method::Gmres { restart } => format!("gmres({restart})"),
            Method::Neumann { scale } => format!("neumann({scale})"),
            Method::Dense => "dense".into(),
        };
        let steps = match self.limit {
            Limit::AtMost(_) => "to convergence".into(),
            Limit::Exactly(steps) => format!("for {steps} steps"),
        };
        format!("{method} {steps} with damping {}", self.damping)
    }

    fn is_fixed(&self) -> bool {
        matches!(self.limit, Limit::Exactly(_)) && self.method != Method::Dense
    }

    fn tolerance(&self, dtype: DType) -> f64 {
        self.tolerance.unwrap_or(match dtype {
            DType::F64 => 1e-10,
            DType::F16 | DType::BF16 => 1e-2,
            _ => 1e-4,
        })
    }

    fn damped<B: Tree<K>, K>(&self, apply: impl Fn(B) -> B) -> impl Fn(B) -> B {
        let damping = self.damping;
        move |x| {
            if damping == 0.0 {
                return apply(x);
            }
            let shift = |product: Tensor<1>, x| {
                cast_like(wide(product.clone()) + wide(x) * damping, &product)
            };
            tree::zip(&apply(constant(&x)), &x, shift)
        }
    }

    /// The solution, and if asked `[residual, steps]`. `b` is wide, and `apply` computes in `dtype`.
    fn run(
        &self,
        apply: Operator,
        b: Tensor<1>,
        dtype: DType,
        report: bool,
    ) -> (Tensor<1>, Option<Tensor<1>>) {
        // With a right side of norm 1, residuals are relative, and their squares stay in range.
        let peak = or_one(b.clone().abs().max());
        let b = b / peak.clone();
        let length = or_one(norm(&b));
        let b = b / length.clone();

        let (x, steps) = match self.method {
            Method::Dense => {
                let matrix = jacobian(apply, &b.zeros_like());
                (linalg::solve(matrix, b.clone().unsqueeze_dim(1)).squeeze_dim(1), scalar(1.0, &b))
            }
            _ => self.iterate(apply, &b, dtype),
        };
        let report = report.then(|| Tensor::cat(vec![norm(&(b - apply(x.clone()))), steps], 0));
        (x * (length * peak), report)
    }

    fn iterate(&self, apply: Operator, b: &Tensor<1>, dtype: DType) -> (Tensor<1>, Tensor<1>) {
        // The residual that a method tracks drifts from the true one, so it aims lower.
        let target = if self.is_fixed() { epsilon(dtype) } else { self.tolerance(dtype) / 2.0 };
        // Fixed steps go on until the products are all rounding error. Others stop at the target.
        let floor = epsilon(if self.is_fixed() { dtype } else { b.dtype() });
        let step = |iterate| match self.method {
            Method::Cg => iterative::cg(apply, iterate, floor, false),
            Method::TruncatedCg => iterative::cg(apply, iterate, floor, true),
            Method::Minres => minres::step(apply, iterate),
            Method::NormalCg => iterative::normal_cg(apply, iterate, floor),
            Method::Gmres { restart } => gmres::cycle(apply, b, iterate, restart, target),
            Method::Neumann { scale } => iterative::neumann(apply, iterate, scale),
            Method::Dense => unreachable!("elimination doesn't iterate"),
        };
        let start =
            Iterate::start(b, (self.method == Method::Minres).then(|| minres::Lanczos::start(b)));
        match self.limit {
            Limit::Exactly(steps) => {
                (repeat(steps, &b.device(), start, &step).x, scalar(steps as f64, b))
            }
            Limit::AtMost(limit) => {
                type Carry = (Iterate, Tensor<1, Int>);
                let unfinished = |(iterate, steps): Carry| {
                    let far = norm(&iterate.residual).greater_elem(target);
                    far.bool_and(steps.lower_elem(limit.min(i32::MAX as usize) as i64))
                };
                let start: Carry = (start, Tensor::zeros([1], &b.device()));
                let advance = |(iterate, steps): Carry| (step(iterate), steps + 1);
                let (iterate, steps) = while_loop(unfinished, advance, &start);
                (iterate.x, crate::leaves::to_float(steps, b))
            }
        }
    }

    /// Reads a report, and decides whether the caller may have the solution.
    fn judge(&self, report: Tensor<1>, dtype: DType) -> Result<(f64, usize, SolveStatus), Error> {
        let tolerance = self.tolerance(dtype);
        let report = read(report);
        let (residual, steps) = (report[0], report[1] as usize);
        let status = if residual <= tolerance {
            SolveStatus::Converged
        } else if residual.is_finite() {
            SolveStatus::Unconverged
        } else {
            SolveStatus::Breakdown
        };
        if status == SolveStatus::Converged
            || (status == SolveStatus::Unconverged && self.is_fixed())
        {
            return Ok((residual, steps, status));
        }
        Err(Error::Solve { solver: self.method.to_string(), status, residual, tolerance, steps })
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cg => "the conjugate-gradient solver",
            Self::TruncatedCg => "the truncated conjugate-gradient solver",
            Self::Minres => "MINRES",
            Self::NormalCg => "the normal-equation solver",
            Self::Gmres { .. } => "GMRES",
            Self::Neumann { .. } => "the Neumann series",
            Self::Dense => "the dense solver",
        })
    }
}

impl fmt::Display for SolveStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::Unconverged => "did not converge",
            Self::Breakdown => "broke down",
        })
    }
}

fn dot(a: &Tensor<1>, b: &Tensor<1>) -> Tensor<1> {
    (a.clone() * b.clone()).sum()
}

fn norm(a: &Tensor<1>) -> Tensor<1> {
    dot(a, a).sqrt()
}

/// A divisor, with 1 in the place of 0.
fn or_one(divisor: Tensor<1>) -> Tensor<1> {
    divisor.clone().mask_fill(divisor.equal_elem(0.0), 1.0)
}

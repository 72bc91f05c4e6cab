//! Derivatives of a solution, from the equation that it solves.

use burn::prelude::*;
use reburn_diff::{
    Tree, callback, callback_checked, constant, custom_jvp, grad, jvp, stop_gradient, tree,
};

use crate::leaves::{self, Leaves};
use crate::{Error, LinearSolver};

/// Makes a black-box solver differentiable, by the implicit function theorem.
///
/// If `F(x, θ) = 0` defines `x(θ)`, then `∂F/∂x · dx = -∂F/∂θ · dθ`. So derivatives need one
/// linear solve, and nothing of how `x` was found. They work in both modes and to any order.
///
/// Each method takes two functions. The first states the problem, and is traced: whatever it is to
/// be differentiated with respect to must be in `params`. The second, `solve(guess, params)`, runs
/// on real tensors, once for each row under `vmap`. It may read values, loop until it converges, or
/// call another library.
///
/// ```
/// use burn::prelude::*;
/// use reburn_diff::grad;
/// use reburn_meta::{Implicit, LinearSolver};
///
/// let cube_root = |t: Tensor<1>| {
///     Implicit::new(LinearSolver::cg()).root(
///         |x: Tensor<1>, t: Tensor<1>| x.powi_scalar(3) - t,
///         |_guess, t| Tensor::from_floats([t.clone().into_scalar::<f32>().cbrt()], &t.device()),
///         &t.ones_like(),
///         &t,
///     )
/// };
/// let slope = grad(cube_root, &Tensor::<1>::from_floats([8.0], &Device::flex()));
/// assert!((slope.into_scalar::<f32>() - 1.0 / 12.0).abs() < 1e-6);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Implicit {
    solver: LinearSolver,
    tolerance: Option<f64>,
}

impl Implicit {
    /// Differentiates with this linear solver. Conjugate gradients suit a
    /// [`minimizer`](Self::minimizer); other problems need a solver for any matrix.
    pub fn new(solver: LinearSolver) -> Self {
        Self { solver, tolerance: None }
    }

    /// Checks the black box: a solution that leaves any element of `F` larger than this is an
    /// [`Error::NotASolution`]. By default it is trusted.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// The `x` for which `residual(x, params)`, a tree like `x`, is zero.
    pub fn root<X: Tree<KX> + 'static, P: Tree<KP> + 'static, KX, KP>(
        &self,
        residual: impl Fn(X, P) -> X,
        solve: impl Fn(X, P) -> X + 'static,
        guess: &X,
        params: &P,
    ) -> X {
        let frozen = stop_gradient((constant(guess), constant(params)));
        let solution =
            callback(move |(guess, params): (X, P)| solve(guess, params), &frozen, guess);
        let residual = |x: Leaves, params: Leaves| {
            let (x, params) =
                (tree::with_leaves(&solution, x), tree::with_leaves(&frozen.1, params));
            tree::leaves(&residual(x, params))
        };
        let mut x = tree::leaves(&solution);
        if let Some(tolerance) = self.tolerance {
            x = checked(&x, residual(x.clone(), tree::leaves(&frozen.1)), tolerance);
        }
        tree::with_leaves(&solution, attach(x, tree::leaves(params), &residual, self.solver))
    }

    /// The `x` that `map(x, params)` leaves as it is.
    pub fn fixed_point<X: Tree<KX> + 'static, P: Tree<KP> + 'static, KX, KP>(
        &self,
        map: impl Fn(X, P) -> X,
        solve: impl Fn(X, P) -> X + 'static,
        guess: &X,
        params: &P,
    ) -> X {
        let residual =
            |x: X, params| tree::zip(&x, &map(constant(&x), params), |x, image| x - image);
        self.root(residual, solve, guess, params)
    }

    /// The `x` that minimises `objective(x, params)`, without constraints.
    pub fn minimizer<X: Tree<KX> + 'static, P: Tree<KP> + 'static, KX, KP>(
        &self,
        objective: impl Fn(X, P) -> Tensor<1>,
        solve: impl Fn(X, P) -> X + 'static,
        guess: &X,
        params: &P,
    ) -> X {
        self.root(|x: X, params| grad(|x| objective(x, params), &x), solve, guess, params)
    }
}

/// Gives `solution` the derivatives of the root of `residual(·, params)`.
pub(crate) fn attach(
    solution: Leaves,
    params: Leaves,
    residual: &dyn Fn(Leaves, Leaves) -> Leaves,
    solver: LinearSolver,
) -> Leaves {
    type Inputs = (Leaves, Leaves);
    let rule = |(_, params): Inputs, x: Leaves, (_, moved): Inputs| {
        let (_, drift) = jvp(|params| residual(x.clone(), params), &params, &moved);
        let apply = |dx: Leaves| jvp(|x| residual(x, params.clone()), &x, &dx).1;
        tree::map(&solver.apply_inverse(apply, &drift), |dx| -dx)
    };
    custom_jvp(|(solution, _): Inputs| solution, rule, &(stop_gradient(solution), params))
}

/// `x`, made to depend on a check of its residual.
fn checked(x: &[Tensor<1>], residual: Leaves, tolerance: f64) -> Leaves {
    let check = move |residual: Leaves| {
        let one = leaves::scalar(1.0, &residual[0]);
        let sizes = residual.into_iter().flat_map(leaves::read).map(f64::abs);
        // NaN sorts last here, and fails the comparison.
        let residual = sizes.max_by(f64::total_cmp).unwrap_or(0.0);
        if residual <= tolerance {
            Ok(one)
        } else {
            Err(Error::NotASolution { residual, tolerance })
        }
    };
    let one = callback_checked(check, &residual, &leaves::scalar(1.0, &residual[0]));
    x.iter().map(|x| x.clone() * leaves::cast_like(one.clone(), x)).collect()
}

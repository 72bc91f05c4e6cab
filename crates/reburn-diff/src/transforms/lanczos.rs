//! The largest eigenvalues of a Hessian, by the Lanczos iteration.

use burn::prelude::*;

use super::call::transform;
use super::check::{direction, quietly};
use super::curvature::hessian_times;
use super::tensors;
use crate::error::or_panic;
use crate::tree::arithmetic::no_variables;
use crate::{Error, Tree, constant, stop_gradient, trace, tree};

const NAME: &str = "hessian_eigenvalues";

/// Settings for [`hessian_eigenvalues`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LanczosConfig {
    count: usize,
    max_steps: usize,
    tolerance: f64,
    seed: u64,
}

impl LanczosConfig {
    /// Asks for the `count` largest eigenvalues, to a tolerance of 1e-4, within 100 steps.
    pub fn new(count: usize) -> Self {
        Self { count, max_steps: 100, tolerance: 1e-4, seed: 0 }
    }

    /// Bounds the Hessian-vector products. Each keeps one vector as long as the argument.
    #[must_use]
    pub fn with_max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Bounds each residual ‖Hv - λv‖, relative to the largest eigenvalue in magnitude.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Chooses the starting vector.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

/// An eigenvalue of a Hessian, with its vector.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigenpair<X> {
    /// λ.
    pub value: f64,
    /// v, of unit length.
    pub vector: X,
    /// ‖Hv - λv‖, which bounds the distance from λ to a true eigenvalue.
    pub residual: f64,
}

/// The largest eigenvalues of a scalar function's Hessian, largest first.
///
/// It reads values as it goes, so it cannot run inside another transform, and `f` must draw no
/// random numbers. Like any Krylov method it may report a repeated eigenvalue only once. Negate
/// `f` for the smallest ones. Not converging is an error.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{LanczosConfig, hessian_eigenvalues};
///
/// let x = Tensor::<1>::from_floats([1.0, 3.0, 2.0], &Device::flex());
/// let top = hessian_eigenvalues(|x| x.powi_scalar(3).sum(), &x, &LanczosConfig::new(2));
/// assert!((top[0].value - 18.0).abs() < 1e-3 && (top[1].value - 12.0).abs() < 1e-3);
/// ```
///
/// # Panics
///
/// Where [`try_hessian_eigenvalues`] returns an error.
#[track_caller]
pub fn hessian_eigenvalues<X: Tree<K>, K>(
    f: impl Fn(X) -> Tensor<1>,
    x: &X,
    config: &LanczosConfig,
) -> Vec<Eigenpair<X>> {
    or_panic(try_hessian_eigenvalues(f, x, config))
}

/// [`hessian_eigenvalues`], with a refusal as an error.
pub fn try_hessian_eigenvalues<X: Tree<K>, K>(
    f: impl Fn(X) -> Tensor<1>,
    x: &X,
    config: &LanczosConfig,
) -> Result<Vec<Eigenpair<X>>, Error> {
    if trace::is_active() {
        return Err(Error::Unsupported(format!(
            "{NAME}: it reads values; call it outside any transform"
        )));
    }
    let x = &stop_gradient(constant(x));
    if tree::describe(x).is_empty() {
        return Err(no_variables(NAME));
    }
    let product = |v: &Tensor<1>| {
        let product = transform(
            NAME,
            || tensors(x),
            || {
                let x = constant(x);
                tree::flatten(&hessian_times(NAME, &f, &x, &tree::unflatten(&x, constant(v))))
            },
        );
        product.map(Tensor::without_autodiff)
    };
    let plain =
        super::refill(x, &mut super::operands(x).into_iter().map(crate::compat::raw::plain));
    let pairs = quietly(|| lanczos(&product, &tree::flatten(&plain), config))?;
    let shaped = |Eigenpair { value, vector, residual }| Eigenpair {
        value,
        vector: tree::unflatten(&plain, vector),
        residual,
    };
    Ok(pairs.into_iter().map(shaped).collect())
}

type Product<'a> = &'a dyn Fn(&Tensor<1>) -> Result<Tensor<1>, Error>;

fn lanczos(
    product: Product<'_>,
    like: &Tensor<1>,
    config: &LanczosConfig,
) -> Result<Vec<Eigenpair<Tensor<1>>>, Error> {
    let LanczosConfig { count, max_steps, tolerance, seed } = *config;
    let seed = (seed ^ (seed >> 32)) as u32;
    let [len] = like.dims();
    if count == 0 || count > len.min(max_steps) {
        return Err(Error::Mismatch(format!(
            "{NAME}: {count} eigenvalues were asked of {len} variables in {max_steps} steps; ask for \
             at least one, and no more than either"
        )));
    }
    let dot = |a: &Tensor<1>, b: &Tensor<1>| a.clone().dot(b.clone()).into_scalar::<f64>();
    // Twice is enough to keep the basis orthogonal to working precision.
    let orthogonalized = |mut v: Tensor<1>, basis: &[Tensor<1>]| {
        for q in basis.iter().chain(basis) {
            v = v.clone() - q.clone() * v.dot(q.clone());
        }
        let norm = dot(&v, &v).sqrt();
        (v / norm, norm)
    };

    let (mut basis, mut diagonal, mut beside) = (Vec::new(), Vec::new(), Vec::new());
    let (mut next, mut worst) = (None, f64::INFINITY);
    for step in 0..len.min(max_steps) {
        // A basis that spans an invariant subspace goes on from a new vector.
        let q = next.unwrap_or_else(|| {
            orthogonalized(direction(like, seed.wrapping_add(step as u32)), &basis).0
        });
        let image = product(&q)?;
        diagonal.push(dot(&image, &q));
        basis.push(q);
        let (rest, norm) = orthogonalized(image, &basis);
        if !norm.is_finite() {
            return Err(Error::NotConverged(format!(
                "{NAME}: the Hessian-vector product of step {step} is not finite; check the function at this point"
            )));
        }

        let pairs = tridiagonal_eigenpairs(&diagonal, &beside);
        let scale = pairs.iter().map(|(value, _)| value.abs()).fold(0.0, f64::max);
        let residual = |weights: &[f64]| norm * weights[step].abs();
        worst = pairs.iter().take(count).map(|(_, weights)| residual(weights)).fold(0.0, f64::max);
        if pairs.len() >= count && worst <= tolerance * scale {
            let pair = |(value, weights): &(f64, Vec<f64>)| {
                let vector = basis
                    .iter()
                    .zip(weights)
                    .fold(like.zeros_like(), |sum, (q, &w)| sum + q.clone() * w);
                Eigenpair { value: *value, vector, residual: residual(weights) }
            };
            return Ok(pairs[..count].iter().map(pair).collect());
        }
        let broke_down = norm <= tolerance.min(1e-6) * scale;
        beside.push(if broke_down { 0.0 } else { norm });
        next = (!broke_down).then_some(rest);
    }
    Err(Error::NotConverged(format!(
        "{NAME}: the residual is still {worst:e} after {} steps; allow more with `with_max_steps`, or \
         a larger `with_tolerance`",
        basis.len()
    )))
}

/// The eigenpairs of a symmetric tridiagonal matrix, largest first, by implicitly shifted QL.
fn tridiagonal_eigenpairs(diagonal: &[f64], beside: &[f64]) -> Vec<(f64, Vec<f64>)> {
    let n = diagonal.len();
    let (mut d, mut e) = (diagonal.to_vec(), [beside, &[0.0]].concat());
    let mut vectors: Vec<Vec<f64>> =
        (0..n).map(|i| (0..n).map(|j| f64::from(u8::from(i == j))).collect()).collect();
    for first in 0..n {
        loop {
            let is_split = |&i: &usize| e[i].abs() <= f64::EPSILON * (d[i].abs() + d[i + 1].abs());
            let last = (first..n - 1).find(is_split).unwrap_or(n - 1);
            if last == first {
                break;
            }
            // Wilkinson's shift, then rotations that chase its bulge up the block.
            let half_gap = (d[first + 1] - d[first]) / (2.0 * e[first]);
            let mut lead =
                d[last] - d[first] + e[first] / (half_gap + half_gap.hypot(1.0).copysign(half_gap));
            let (mut sin, mut cos, mut moved) = (1.0, 1.0, 0.0);
            for i in (first..last).rev() {
                let (bulge, kept) = (sin * e[i], cos * e[i]);
                e[i + 1] = bulge.hypot(lead);
                (sin, cos) =
                    if e[i + 1] == 0.0 { (0.0, 1.0) } else { (bulge / e[i + 1], lead / e[i + 1]) };
                let lower = d[i + 1] - moved;
                let mixed = (d[i] - lower) * sin + 2.0 * cos * kept;
                moved = sin * mixed;
                (d[i + 1], lead) = (lower + moved, cos * mixed - kept);
                let (upper, below) = vectors.split_at_mut(i + 1);
                for (a, b) in upper[i].iter_mut().zip(&mut below[0]) {
                    (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
                }
            }
            (d[first], e[first], e[last]) = (d[first] - moved, lead, 0.0);
        }
    }
    let mut pairs: Vec<_> = d.into_iter().zip(vectors).collect();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    pairs
}

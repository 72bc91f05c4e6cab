//! Jacobians, and second derivatives with and without the matrix.

use std::f64::consts::PI;

use reburn_diff::*;
use reburn_test_support::{assert_close, flex, values};

use crate::{Vector, assert_is, on_each_engine, vector, wavy};

/// Half the squared differences along a chain with fixed ends: the Hessian is tridiagonal (-1, 2, -1).
fn chain(x: Vector) -> Vector {
    let [n] = x.dims();
    x.clone().square().sum() - (x.clone().slice(1..n) * x.slice(0..n - 1)).sum()
}

#[test]
fn both_modes_give_the_jacobian_of_a_tree() {
    let f = |(a, b): (Vector, Vector)| (a.clone() * b.clone(), b.square());
    let point = (vector(&[2.0, 3.0]), vector(&[5.0]));
    on_each_engine(|| {
        for mode in [Mode::Auto, Mode::Forward, Mode::Reverse] {
            assert_is(
                &jacobian_with(f, &point, mode),
                &[5.0, 0.0, 2.0, 0.0, 5.0, 3.0, 0.0, 0.0, 10.0],
            );
        }
        assert_eq!(jacobian(|x: Vector| x.sum(), &vector(&[1.0; 4])).dims(), [1, 4]);
        assert_is(
            &hessian(|x| f(x).0.sum(), &point),
            &[0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0],
        );
    });
}

#[test]
fn the_laplacian_sums_a_diagonal_that_spans_several_chunks() {
    let x = wavy([70], 0.0, &flex());
    let expected: Vec<_> = values(&x).iter().map(|x| 2.0 - x.sin()).collect();
    let f = |x: Vector| chain(x.clone()) + x.sin().sum();
    on_each_engine(|| {
        assert_is(&hessian_diagonal(f, &x), &expected);
        assert_is(&laplacian(f, &x), &[expected.iter().sum()]);
        assert_is(&grad(|x| laplacian(f, &x), &x), &values(&-x.clone().cos()));
    });
}

#[test]
fn the_laplacian_of_a_tree_goes_under_vmap_and_grad() {
    // A Gaussian exp(-a r²) in three dimensions has the Laplacian (4a²r² - 6a) exp(-a r²).
    let points = vector(&[0.0, 0.0, 0.0, 1.0, 0.0, 1.0]).reshape([2, 3]);
    let laplacians = |a: Vector| {
        let one = |x: Vector| {
            let bell = |parts: [Vector; 2]| (-tree::dot(&parts, &parts) * a).exp();
            laplacian(bell, &[x.clone().slice(0..1), x.slice(1..3)])
        };
        vmap(one, &constant(&points)).reshape([2])
    };
    on_each_engine(|| {
        let (a, tail) = (vector(&[1.0]), (-2f64).exp());
        assert_is(&jvp(laplacians, &a, &a).0, &[-6.0, 2.0 * tail]);
        assert_is(&grad(|a| laplacians(a).sum(), &a), &[-6.0 + 6.0 * tail]);
    });
}

#[test]
fn hutchinson_is_within_five_standard_errors() {
    // 18 off-diagonal entries of -1 give one probe a variance of 36.
    let estimate = values(&hessian_trace(chain, &vector(&[0.0; 10]), 3600))[0];
    assert!((estimate - 20.0).abs() < 5.0 * 0.1, "{estimate}");
    let singles: Vec<_> =
        (0..20).map(|_| values(&hessian_trace(chain, &vector(&[0.0; 10]), 1))[0]).collect();
    assert!(singles.iter().any(|single| *single != singles[0]));
}

#[test]
fn gauss_newton_drops_the_models_curvature_and_nests() {
    // J = diag(2x) and H = diag(eʸ), so the product with ones is 4x²·exp(x²).
    let product =
        |x: Vector| gauss_newton_vp(|x| x.square(), |y| y.exp().sum(), &x, &x.ones_like());
    on_each_engine(|| {
        assert_is(&product(vector(&[1.0, 0.5])), &[4.0 * 1f64.exp(), 0.25f64.exp()]);
        assert_is(&grad(product, &vector(&[1.0])), &[16.0 * 1f64.exp()]);
    });
}

#[test]
fn lanczos_finds_the_spectrum_of_a_chain() {
    let (x, config) = (vector(&[0.0; 30]), LanczosConfig::new(3).with_tolerance(1e-10));
    let pairs = hessian_eigenvalues(chain, &x, &config);
    let exact: Vec<_> = (1..=3).map(|k| 2.0 + 2.0 * (f64::from(k) * PI / 31.0).cos()).collect();
    assert_close(&pairs.iter().map(|pair| pair.value).collect::<Vec<_>>(), &exact, 1e-10);
    for pair in pairs {
        assert_close(
            &values(&hvp(chain, &x, &pair.vector)),
            &values(&(pair.vector * pair.value)),
            1e-8,
        );
    }
    let refusal = try_hessian_eigenvalues(chain, &x, &config.with_max_steps(4)).unwrap_err();
    assert!(matches!(refusal, Error::NotConverged(_)), "{refusal}");
}

#[test]
fn lanczos_goes_on_past_an_invariant_subspace() {
    let pairs =
        hessian_eigenvalues(|x| x.square().sum(), &vector(&[0.0; 5]), &LanczosConfig::new(3));
    assert_close(&pairs.iter().map(|pair| pair.value).collect::<Vec<_>>(), &[2.0; 3], 1e-12);
}

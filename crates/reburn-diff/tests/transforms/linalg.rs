//! `linalg` through its public functions. `reburn-cpu`'s tests hold the rules to finite differences.

use reburn_diff::linalg::{self, Triangle};
use reburn_diff::{
    Error, check_grads, compile, constant, grad, hessian, hvp, laplacian, try_grad, vmap,
};
use reburn_test_support::backends;
use serde_json::Value;

use super::*;

type Matrix = Tensor<2>;

fn matrix<const M: usize, const N: usize>(rows: [[f64; N]; M]) -> Matrix {
    f64_tensor(rows, &flex())
}

fn identity(n: usize, like: &Matrix) -> Matrix {
    Matrix::eye(n, &like.device()).cast(like.dtype())
}

/// As in `fixtures/linalg.py`.
fn results(name: &str, x: Matrix) -> Vector {
    let columns = x.dims()[1] - 2;
    let (a, b) = (x.clone().narrow(1, 0, columns), x.clone().narrow(1, columns, 2));
    let results = match name {
        "cholesky" => vec![linalg::cholesky(identity(4, &x) * 4.0 + x)],
        "inverse" => vec![linalg::inverse(x)],
        "det" => vec![linalg::det(x)],
        "slogdet" => <[_; 2]>::from(linalg::slogdet(x)).into(),
        "eigh" => <[_; 2]>::from(linalg::eigh(x)).into(),
        "expm" => vec![linalg::expm(x)],
        "lu" => <[_; 3]>::from(linalg::lu(x)).into(),
        "svd" => <[_; 3]>::from(linalg::svd(x)).into(),
        "qr" => <[_; 2]>::from(linalg::qr(x)).into(),
        "norm" => vec![linalg::norm(x.clone(), &[1]), linalg::norm(x, &[0, -1])],
        "lstsq" => vec![linalg::lstsq(a, b)],
        "solve" => vec![linalg::solve(a, b)],
        "lower" => vec![linalg::solve_triangular(a, b, Triangle::Lower)],
        "unit upper" => vec![linalg::solve_triangular(a, b, Triangle::UnitUpper)],
        _ => panic!("the fixture has the unknown case {name}"),
    };
    Tensor::cat(results.into_iter().map(|y| y.flatten(0, 1)).collect(), 0)
}

fn loss(name: &str, x: Matrix) -> Vector {
    let flat = results(name, x);
    let positions: Vec<_> = (0..flat.dims()[0]).map(|i| i as f64).collect();
    (Vector::from_data(&positions[..], (&flat.device(), flat.dtype())) + flat).sin().sum()
}

/// Visits each case's name and matrix, with a check of a tensor against one of its fields.
fn each_case(device: &Device, dtype: DType, test: impl Fn(&str, Matrix, &dyn Fn(&str, Vec<f64>))) {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/linalg.json")).unwrap();
    for case in fixture["cases"].as_array().unwrap() {
        let field = |key: &str| serde_json::from_value::<Vec<f64>>(case[key].clone()).unwrap();
        let (name, shape) = (case["name"].as_str().unwrap(), field("shape"));
        let data = TensorData::new(field("x"), [shape[0] as usize, shape[1] as usize]);
        test(name, Matrix::from_data(data, (device, dtype)), &|key, actual| {
            println!("{key} of {name} in {dtype:?} on {device:?}");
            assert_close(&actual, &field(key), if dtype == DType::F64 { 1e-10 } else { 2e-3 });
        });
    }
}

#[test]
fn values_match_scipy_and_derivatives_match_jax_on_both_engines() {
    on_each_engine(|| {
        each_case(&flex(), DType::F64, |name, x, check| {
            check("value", values(&results(name, x.clone())));
            check("gradient", values(&grad(|x| loss(name, x), &x)));
            check("product", values(&hvp(|x| loss(name, x), &x, &x.clone().cos())));
        });
    });
}

#[test]
fn they_match_in_f32_on_every_backend() {
    for (backend, device) in backends() {
        each_case(&device, DType::F32, |name, x, check| {
            // Each new kernel is slow to compile on a software GPU.
            if backend != "wgpu" || ["cholesky", "solve", "eigh"].contains(&name) {
                check("value", values(&results(name, x.clone())));
                check("gradient", values(&grad(|x| loss(name, x), &x)));
            }
        });
    }
}

#[test]
fn burns_backward_pass_goes_through_them() {
    each_case(&flex().autodiff(), DType::F64, |name, x, check| {
        let x = x.require_grad();
        check("gradient", values(&x.grad(&loss(name, x.clone()).backward()).unwrap()));
        let slope =
            (grad(|x| loss(name, x), &x) * x.clone().detach().set_require_grad(false).cos()).sum();
        check("product", values(&x.grad(&slope.backward()).unwrap()));
    });
}

#[test]
fn a_hessian_of_eigenvalues_is_right_at_the_identity() {
    // Σ λ² is the squared norm of the symmetric part, and Σ s² that of the matrix.
    let x = matrix([[1.0, 0.0], [0.0, 1.0]]);
    let of_eigenvalues = |a| linalg::eigh(a).0.square().sum();
    let expected = [2.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 2.0];
    on_each_engine(|| {
        assert_is(&hessian(of_eigenvalues, &x), &expected);
        assert_is(&laplacian(|a| linalg::svd(a).1.square().sum(), &x), &[8.0]);
        assert_is(&grad(|a| linalg::svd(a).1.sum(), &x), &[1.0, 0.0, 0.0, 1.0]);
    });
    // A matrix that the closure makes for itself is no different.
    assert_is(
        &compile(move |x: Matrix| hessian(of_eigenvalues, &(x.ones_like() * 0.0))).call(&x),
        &expected,
    );

    let tracked = x.clone().autodiff().require_grad();
    let penalty = grad(of_eigenvalues, &tracked).narrow(0, 0, 1).sum();
    assert_is(&tracked.grad(&penalty.backward()).unwrap(), &[2.0, 1.0, 1.0, 0.0]);
    // Outside a transform, nothing sees what becomes of the vectors.
    let (spectrum, vectors) = linalg::eigh(tracked.clone());
    let again = (vectors.clone() * spectrum).matmul(vectors.transpose()).sum();
    assert!(values(&tracked.grad(&again.backward()).unwrap()).iter().any(|x| x.is_nan()));
}

#[test]
fn they_nest_with_vmap_and_broadcast() {
    let (a, b) = (wavy([3, 4, 4], 0.1, &flex()), wavy([1, 4, 2], 0.5, &flex()));
    let together = linalg::solve(a.clone(), b.clone());
    assert_is(&a.clone().matmul(together.clone()), &values(&b.clone().expand([3, 4, 2])));
    assert_is(
        &vmap(|a: Matrix| linalg::solve(a, constant(&b).squeeze_dim(0)), &a),
        &values(&together),
    );
    assert_eq!(linalg::det(a.clone()).dims(), [3, 1, 1]);
    check_grads(|(a, b)| linalg::solve(a, b), &(a, b), 2).unwrap();
}

#[test]
fn half_precision_and_empty_matrices_work() {
    let a = matrix([[4.0, 2.0], [2.0, 10.0]]).cast(DType::F16);
    let factor = linalg::cholesky(a.clone());
    assert_eq!((factor.dtype(), values(&factor)), (DType::F16, vec![2.0, 0.0, 1.0, 3.0]));
    assert_is(&grad(|a| linalg::det(a).sum(), &a), &[10.0, -2.0, -2.0, 4.0]);
    on_each_engine(|| {
        let empty = Matrix::zeros([0, 0], &flex());
        assert_is(&linalg::det(empty.clone()), &[1.0]);
        assert_eq!(linalg::eigh(empty).0.dims(), [1, 0]);
    });
    assert_is(&linalg::norm(Matrix::zeros([2, 0], &flex()), &[1]), &[0.0, 0.0]);
}

#[test]
fn a_norm_is_flat_at_zero_and_keeps_its_range() {
    let rows = matrix([[0.0, 0.0], [3e200, 4e200], [3e-200, 4e-200]]);
    assert_is(
        &(linalg::norm(rows.clone(), &[1]) / matrix([[1.0], [1e200], [1e-200]])),
        &[0.0, 5.0, 5.0],
    );
    assert_is(&grad(|x| linalg::norm(x, &[1]).sum(), &rows), &[0.0, 0.0, 0.6, 0.8, 0.6, 0.8]);
    assert_is(&hessian(|x| linalg::norm(x, &[0]), &vector(&[0.0, 0.0])), &[0.0; 4]);
    let odd = values(&linalg::norm(matrix([[f64::INFINITY, 1.0], [0.0, f64::NAN]]), &[1]));
    assert!(odd[0] == f64::INFINITY && odd[1].is_nan(), "{odd:?}");
    let zero = vector(&[0.0, 0.0]).autodiff().require_grad();
    assert_is(&zero.grad(&linalg::norm(zero.clone(), &[0]).backward()).unwrap(), &[0.0; 2]);
}

#[test]
fn wrong_shapes_are_refused_with_a_remedy() {
    let ones = |shape: [usize; 3]| Tensor::<3>::ones(shape, &flex());
    let square = ones([2, 3, 3]);
    let refusals = [
        (linalg::try_cholesky(vector(&[1.0])).err(), ["cholesky", "f64[1]", "unsqueeze_dim"]),
        (linalg::try_eigh(ones([1, 2, 3])).err(), ["eigh", "f32[1, 2, 3]", "square"]),
        (
            linalg::try_solve(square.clone(), ones([2, 2, 3])).err(),
            ["solve", "f32[2, 2, 3]", "3 rows"],
        ),
        (
            linalg::try_lstsq(square.clone(), ones([3, 3, 1])).err(),
            ["lstsq", "f32[3, 3, 1]", "length one"],
        ),
        (
            linalg::try_solve(square.clone(), square.clone().cast(DType::F64)).err(),
            ["solve", "f64", "`cast`"],
        ),
        (
            try_grad(|x| linalg::det(x).sum(), &ones([1, 2, 3])).err(),
            ["det", "f32[1, 2, 3]", "square"],
        ),
        (try_grad(|x| linalg::norm(x, &[2, -1]).sum(), &square).err(), ["norm", "[2, 2]", "once"]),
    ];
    for (refusal, words) in refusals {
        let Some(Error::Mismatch(text)) = refusal else { panic!("{words:?}: {refusal:?}") };
        assert!(words.iter().all(|word| text.contains(word)), "{text}");
    }
}

#[test]
fn refusals_of_burns_own_functions_point_here() {
    let refusals = [
        try_grad(|a| burn_linalg::svd::<2, 1>(a, 5).1.sum(), &Matrix::ones([2, 2], &flex())),
        try_grad(|a| burn_linalg::lu::<2, 1>(a).2.sum(), &Matrix::ones([4, 4], &flex())),
    ];
    for refusal in refusals {
        let Err(Error::Unsupported(text)) = refusal else { panic!("{refusal:?}") };
        assert!(text.contains("reburn::diff::linalg"), "{text}");
    }
}

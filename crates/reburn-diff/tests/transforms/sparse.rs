//! Sparse Jacobians and Hessians, and programs written one scalar at a time, against closed forms.

use burn::prelude::*;
use burn::tensor::Distribution;
use reburn_diff::{
    Error, Sparse, callback, compile, cond, constant, custom_jvp, grad, hessian, jacobian, jvp,
    linalg, scan, sparse_hessian, sparse_jacobian, try_sparse_jacobian, vmap, while_loop,
};
use reburn_test_support::{assert_close, backends, flex, values};

use crate::{Vector, assert_is, on_each_engine, vector, wavy};

fn at(x: &Vector, i: usize) -> Vector {
    x.clone().narrow(0, i, 1)
}

/// The matrix has just these entries, given in any order.
#[track_caller]
fn assert_entries(matrix: &Sparse, expected: impl IntoIterator<Item = ([usize; 2], f64)>) {
    let mut expected: Vec<_> = expected.into_iter().collect();
    expected.sort_by_key(|&([i, j], _)| [j, i]);
    let (places, numbers): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    assert_eq!(matrix.pattern().entries().collect::<Vec<_>>(), places);
    assert_is(&matrix.values(), &numbers);
}

/// Σ wᵢ xᵢ² xᵢ₊₁, one scalar at a time.
fn chain(x: Vector, w: &Vector) -> Vector {
    let terms = (1..x.dims()[0]).map(|i| at(w, i - 1) * at(&x, i - 1).square() * at(&x, i));
    terms.reduce(|sum, term| sum + term).unwrap()
}

fn chain_hessian(x: &[f64], w: &[f64]) -> Vec<([usize; 2], f64)> {
    let term = |i: usize| {
        let across = 2.0 * w[i] * x[i];
        [([i, i], 2.0 * w[i] * x[i + 1]), ([i, i + 1], across), ([i + 1, i], across)]
    };
    (0..x.len() - 1).flat_map(term).collect()
}

#[test]
fn a_hessian_is_the_same_plain_compiled_and_whole() {
    const N: usize = 40;
    let [x, w] = [0.0, 1.0].map(|phase| wavy([N], phase, &flex()));
    let expected = chain_hessian(&values(&x), &values(&w));
    let mut whole = vec![0.0; N * N];
    expected.iter().for_each(|&([i, j], entry)| whole[N * i + j] = entry);
    on_each_engine(|| {
        let plain = sparse_hessian(|x| chain(x, &constant(&w)), &x);
        assert_entries(&plain, expected.clone());
        assert_is(&plain.to_dense(), &whole);
        assert_is(&hessian(|x| chain(x, &constant(&w)), &x), &whole);

        // The pattern is found at zeros, where every entry vanishes, and holds elsewhere.
        let compiled = compile(|(x, w): (Vector, Vector)| sparse_hessian(|x| chain(x, &w), &x));
        compiled.call(&(x.zeros_like(), w.zeros_like()));
        assert_entries(&compiled.call(&(x.clone(), w.clone())), expected.clone());
    });
}

#[test]
fn every_backend_gives_the_entries() {
    let (x, w): (Vec<_>, Vec<_>) = (0..40).map(|i| (f64::from(i % 5), f64::from(i % 3))).unzip();
    let mut whole = vec![0.0; 40 * 40];
    chain_hessian(&x, &w).into_iter().for_each(|([i, j], entry)| whole[40 * i + j] = entry);
    for (_, device) in backends() {
        let [x, w] = [&x, &w].map(|numbers| Vector::from_floats(&numbers[..], &device));
        let f = |x| chain(x, &constant(&w));
        assert_close(&values(&sparse_hessian(f, &x).to_dense()), &whole, 1e-6);
        assert_close(&values(&hessian(f, &x)), &whole, 1e-6);
    }
}

#[test]
fn entries_batch_and_have_derivatives() {
    let (rows, w) = (wavy([3, 12], 0.0, &flex()), wavy([12], 1.0, &flex()));
    let (x, weights) = (rows.clone().narrow(0, 1, 1).reshape([12]), values(&w));
    let entries = |x: Vector| sparse_hessian(|x| chain(x, &constant(&w)), &x);
    // The entries add up to Σ wᵢ (2xᵢ₊₁ + 4xᵢ).
    let slope = |i: usize| {
        (if i < 11 { 4.0 * weights[i] } else { 0.0 })
            + if i > 0 { 2.0 * weights[i - 1] } else { 0.0 }
    };
    let slopes: Vec<_> = (0..12).map(slope).collect();
    on_each_engine(|| {
        let (all, one) = (vmap(entries, &rows), entries(x.clone()));
        assert_eq!(all.pattern(), one.pattern());
        assert_is(&all.values().narrow(0, 1, 1), &values(&one.values()));
        let whole = vmap(|matrix: Sparse| matrix.to_dense(), &all);
        assert_is(&whole.narrow(0, 1, 1), &values(&one.to_dense()));

        assert_is(&grad(|x| entries(x).values().sum(), &x), &slopes);
        assert_is(&jvp(entries, &x, &x.ones_like()).1.values().sum(), &[slopes.iter().sum()]);
        let nested = sparse_jacobian(|x| entries(x).values().sum(), &x);
        assert_entries(&nested, slopes.iter().enumerate().map(|(j, &slope)| ([0, j], slope)));

        let tracked = x.clone().autodiff().require_grad();
        let gradients = entries(tracked.clone()).values().sum().backward();
        assert_is(&tracked.grad(&gradients).unwrap(), &slopes);
    });
}

#[test]
fn fixed_indices_shape_the_pattern_and_arguments_do_not() {
    let x = vector(&[1.0, 2.0, 3.0]);
    let ints = |indices: [i32; 2], device: &Device| Tensor::<1, Int>::from_ints(indices, device);
    let squares = |x: Vector, indices| x.select(0, indices).square();
    // The same closure, with other data, is not given the program of the first.
    for indices in [[2, 0], [1, 1]] {
        let entry = |i: usize| ([i, indices[i] as usize], 2.0 * f64::from(indices[i] + 1));
        let literal = |x: Vector| squares(x.clone(), ints(indices, &x.device()));
        assert_entries(&sparse_jacobian(literal, &x), [0, 1].map(entry));
        let outside = ints(indices, &flex()) - 1;
        let captured = compile(move |x: Vector| {
            let indices = constant(&outside) + 1;
            sparse_jacobian(|x| squares(x, indices), &x)
        });
        assert_entries(&captured.call(&x), [0, 1].map(entry));
    }
    let open =
        compile(move |(x, indices): (Vector, _)| sparse_jacobian(|x| squares(x, indices), &x));
    open.call(&(x.clone(), ints([0, 0], &flex())));
    assert_is(&open.call(&(x, ints([2, 1], &flex()))).values(), &[0.0, 0.0, 0.0, 4.0, 6.0, 0.0]);
}

#[test]
fn patterns_pass_through_control_flow() {
    let x = vector(&[1.0, 2.0, 3.0, 4.0]);
    on_each_engine(|| {
        let pairs = |x: Vector| vmap(|pair: Vector| pair.prod(), &x.reshape([2, 2]));
        let expected = [([0, 0], 2.0), ([0, 1], 1.0), ([1, 2], 4.0), ([1, 3], 3.0)];
        assert_entries(&sparse_jacobian(pairs, &x), expected);

        let delayed = |x: Vector| {
            scan(|last: Vector, x: Vector| (x.clone(), last * x), &at(&x, 0).ones_like(), &x).1
        };
        let below = (1..4).flat_map(|i| [([i, i], i as f64), ([i, i - 1], i as f64 + 1.0)]);
        assert_entries(&sparse_jacobian(delayed, &x), below.chain([([0, 0], 1.0)]));

        let either = |x: Vector| {
            cond(&at(&x, 3).greater_elem(0.0), |x: Vector| at(&x, 1) * 5.0, |x| at(&x, 2), &x)
        };
        assert_entries(&sparse_jacobian(either, &x), [([0, 1], 5.0), ([0, 2], 0.0)]);

        let doubled = |x: Vector| while_loop(|x: Vector| x.sum().lower_elem(30.0), |x| x * 2.0, &x);
        assert_entries(&sparse_jacobian(doubled, &x), (0..4).map(|i| ([i, i], 4.0)));
    });
}

#[test]
fn the_pattern_holds_for_every_draw_and_beside_a_detach() {
    let x = vector(&[1.0, 2.0]);
    let signs = |x: Vector| x.random_like(Distribution::Bernoulli(0.5)) * 2.0 - 1.0;
    let drawn = sparse_jacobian(|x: Vector| signs(x.clone()) * x, &x);
    assert!(drawn.pattern().entries().eq([[0, 0], [1, 1]]));
    assert_is(&drawn.values().abs(), &[1.0, 1.0]);
    let cut = sparse_jacobian(|x: Vector| x.clone() * x.flip([0]).detach(), &x);
    assert_is(&cut.to_dense(), &[2.0, 0.0, 0.0, 1.0]);
}

#[test]
fn a_rule_of_the_users_is_followed_even_if_it_breaks_symmetry() {
    // The slopes of this "gradient" are (x₁, 0).
    let rule = |x: Vector, _, dx: Vector| at(&x, 1) * at(&dx, 0);
    let f = |x: Vector| custom_jvp(|x: Vector| x.sum(), rule, &x);
    assert_entries(&sparse_hessian(f, &vector(&[3.0, 4.0])), [([0, 1], 1.0)]);
}

#[test]
fn the_matrices_of_a_batch_stay_apart() {
    let x = vector(&[2.0, 1.0, 0.0, 4.0, 1.0, 3.0, 2.0, 8.0]);
    let logs = |x: Vector| linalg::slogdet(x.reshape([2, 2, 2])).1;
    // Each row is the transposed inverse of its matrix.
    let slopes = [0.5, 0.0, -0.125, 0.25, 4.0, -1.0, -1.5, 0.5].into_iter().enumerate();
    assert_entries(&sparse_jacobian(logs, &x), slopes.map(|(j, slope)| ([j / 4, j], slope)));
}

#[test]
fn a_linear_function_has_no_entries() {
    on_each_engine(|| {
        let matrix = sparse_hessian(|x: Vector| x.sum() * 3.0, &vector(&[1.0, 2.0]));
        assert_eq!(matrix.pattern().column_starts(), [0, 0, 0]);
        assert_eq!(matrix.values().dims(), [0]);
        assert_is(&matrix.to_dense(), &[0.0; 4]);
    });
}

#[test]
fn refusals_name_the_transform_and_the_remedy() {
    let x = vector(&[1.0, 2.0]);
    let opaque = |x: Vector| callback(|x: Vector| x, &x, &x);
    let error = try_sparse_jacobian(opaque, &x).unwrap_err();
    assert!(
        matches!(&error, Error::NotDifferentiable(why) if why.contains("sparse_jacobian: `callback`"))
    );

    let error =
        try_sparse_jacobian(|x: Vector| x.clone() * x.sum(), &Vector::ones([20_000], &flex()));
    assert!(matches!(error, Err(Error::TooLarge(why)) if why.contains("20000 by 20000")));

    // Two matrices with as many entries in other places are not one type of value.
    let sides = compile(|x: Vector| {
        let [yes, no] = [false, true].map(|flips| {
            move |x: Vector| sparse_jacobian(|x: Vector| if flips { x.flip([0]) } else { x }, &x)
        });
        cond(&at(&x, 0).greater_elem(0.0), yes, no, &x)
    });
    assert!(matches!(sides.try_call(&x), Err(Error::Mismatch(_))));
}

#[test]
fn the_program_of_a_scalar_problem_does_not_grow_with_it() {
    fn gaps(x: Vector) -> Vector {
        let gap = |k: usize| [at(&x, k + 2) - at(&x, k) * at(&x, k + 1).cos(), at(&x, k + 3).exp()];
        Tensor::cat((0..x.dims()[0] - 2).step_by(2).flat_map(gap).collect(), 0)
    }
    let [few, many] = [80, 800].map(|len| {
        let x = wavy([len], 0.0, &flex());
        let energy = |x: Vector| gaps(x).square().sum();
        let sparse = compile(move |x: Vector| {
            (
                gaps(x.clone()),
                grad(energy, &x),
                sparse_hessian(energy, &x),
                sparse_jacobian(gaps, &x),
            )
        });
        let (sparse, whole) = (sparse.program(&x), compile(|x| jacobian(gaps, &x)).program(&x));
        ([sparse.len(), whole.len()], sparse.peak_bytes())
    });
    assert!(many.0 <= few.0 && many.0[0] < 200 && many.1 <= 12 * few.1, "{few:?} grew to {many:?}");
}

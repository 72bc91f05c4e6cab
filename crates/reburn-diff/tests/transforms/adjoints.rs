//! `custom_vjp` and `linear_callback`.

use reburn_diff::{
    Error, callback, check_grads, custom_jvp, custom_vjp, grad, hessian, jvp, linear_callback,
    scan, try_grad, try_hessian, try_jvp, vmap,
};

use super::*;

/// Running sums of a·x on the host, and the transpose of that.
fn sums(a: Vector, x: Vector) -> Vector {
    let total = |sum: &mut f64, term: f64| {
        *sum += term;
        Some(*sum)
    };
    vector(&values(&(a * x)).into_iter().scan(0.0, total).collect::<Vec<_>>())
}

fn sums_transposed(a: Vector, w: Vector) -> Vector {
    sums(w.ones_like(), w.flip([0])).flip([0]) * a
}

/// The running sums of x², where all that computes is on the host.
fn by_rule(x: Vector) -> Vector {
    let rule = |x: Vector, y, dx| linear_callback(sums, sums_transposed, &(x * 2.0), &dx, &y);
    custom_jvp(|x| callback(|x: Vector| sums(x.clone(), x), &x, &x), rule, &x)
}

fn by_adjoint(x: Vector) -> Vector {
    let pullback = |x: Vector, _, w: Vector| {
        callback(|(x, w): (Vector, Vector)| sums_transposed(x * 2.0, w), &(x.clone(), w), &x)
    };
    custom_vjp(|x| callback(|x: Vector| sums(x.clone(), x), &x, &x), pullback, &x)
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &[&str]) {
    let text = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn a_traced_pullback_has_every_order_in_both_modes() {
    type Pair = (Vector, Vector);
    let pullback = |(a, _): Pair, y: Vector, w: Vector| (w.clone() * y.clone() / a, (w * y).sum());
    let f =
        |x: Pair| custom_vjp(|(a, b): Pair| reburn_diff::stop_gradient(a * b.exp()), pullback, &x);
    check_grads(f, &(vector(&[0.5, 2.0]), vector(&[0.3])), 3).unwrap();
    let wrong = |x: Vector| custom_vjp(|x| x.exp(), |x, _, w| w * x, &x);
    assert!(matches!(check_grads(wrong, &vector(&[0.5]), 1), Err(Error::Check(_))));
}

#[test]
fn a_pullback_need_not_be_linear_in_rows_loops_or_on_the_tape() {
    let clip = |x: Vector| custom_vjp(|x| x, |_, _, w: Vector| w.clamp(-1.0, 1.0), &x);
    let rows = vector(&[0.25, 3.0]).reshape([2, 1]);
    on_each_engine(|| {
        assert_is(&grad(|rows| vmap(clip, &rows).square().sum(), &rows), &[0.5, 1.0]);
        let grown =
            |x: Vector, rows: Tensor<2>| scan(|x, row: Vector| (clip(x) * 4.0, row), &x, &rows).0;
        assert_is(&grad(|x| grown(x, reburn_diff::constant(&rows)), &vector(&[1.0])), &[1.0]);
    });
    let x = vector(&[0.25, 3.0]).autodiff().require_grad();
    assert_is(&x.grad(&clip(x.clone()).square().sum().backward()).unwrap(), &[0.5, 1.0]);
}

#[test]
fn another_librarys_derivatives_work_in_reverse_mode() {
    let (x, rows) = (vector(&[1.0, 2.0, 3.0]), vector(&[1.0, 2.0, 3.0, 4.0]).reshape([2, 2]));
    on_each_engine(|| {
        for f in [by_rule, by_adjoint] {
            assert_is(&grad(|x| f(x).sum(), &x), &[6.0, 8.0, 6.0]);
            assert_is(&vmap(|x: Vector| grad(|x| f(x).sum(), &x), &rows), &[4.0, 4.0, 12.0, 8.0]);
            assert_is(&grad(|rows| vmap(f, &rows).sum(), &rows), &[4.0, 4.0, 12.0, 8.0]);
        }
        assert_is(&jvp(by_rule, &x, &x.ones_like()).1, &[2.0, 6.0, 12.0]);
    });
}

#[test]
fn a_linear_callback_has_every_order() {
    // Two sums of three elements.
    let map = |(): (), x: Vector| sums(x.ones_like(), x).narrow(0, 1, 2);
    let transpose = |(): (), w: Vector| {
        sums_transposed(vector(&[1.0; 3]), Tensor::cat(vec![vector(&[0.0]), w], 0))
    };
    let f = |x: Vector| linear_callback(map, transpose, &(), &x, &x.clone().narrow(0, 0, 2));
    let x = vector(&[0.1, 0.2, 0.3]);
    assert_is(
        &hessian(|x| f(x).square().sum(), &x),
        &[4.0, 4.0, 2.0, 4.0, 4.0, 2.0, 2.0, 2.0, 2.0],
    );
    check_grads(|x| f(x).sin(), &x, 3).unwrap();
}

#[test]
fn what_a_rule_cannot_give_is_refused() {
    let x = vector(&[1.0, 2.0]);
    assert_refused(try_jvp(by_adjoint, &x, &x), &["custom_vjp", "reverse mode"]);
    assert_refused(try_hessian(|x| by_rule(x).sum(), &x), &["linear_callback", "fixed"]);
    let captures = |x: Vector| custom_vjp(|y| y * x.clone(), |_, _, w| w, &x).sum();
    assert_refused(try_grad(captures, &x), &["custom_vjp", "captures"]);
    let short = |x: Vector| custom_vjp(|x| x.sum(), |_, _, w| w, &x);
    assert_refused(try_grad(short, &x), &["custom_vjp", "the pullback's result", "[2]"]);
}

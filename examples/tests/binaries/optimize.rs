//! The optimisers around `hessian` and `pinn`, on objectives with hand-written derivatives.

use reburn_examples::optimize::{Iterate, Lbfgs, Objective, newton_step};
use reburn_test_support::assert_close;

fn lbfgs(mut objective: impl Objective, start: &[f64], steps: usize) -> Vec<f64> {
    let mut lbfgs = Lbfgs::new(5);
    let mut at = Iterate::new(&mut objective, start.to_vec()).unwrap();
    for _ in 0..steps {
        let Some(next) = lbfgs.step(&mut objective, &at).unwrap() else { break };
        assert!(next.value < at.value);
        at = next;
    }
    at.x
}

#[test]
fn lbfgs_minimises_rosenbrock_at_any_scale() {
    for scale in [1e-20, 1.0, 1e20] {
        let rosenbrock = |p: &[f64]| {
            let (valley, floor) = (p[1] - p[0] * p[0], 1.0 - p[0]);
            let gradient = [-400.0 * p[0] * valley - 2.0 * floor, 200.0 * valley];
            Ok((
                scale * (100.0 * valley * valley + floor * floor),
                gradient.map(|g| scale * g).into(),
            ))
        };
        assert_close(&lbfgs(rosenbrock, &[-1.2, 1.0], 60), &[1.0, 1.0], 1e-9);
    }
}

#[test]
fn lbfgs_backs_out_of_where_the_objective_is_undefined() {
    let barrier = |x: &[f64]| Ok((100.0 * x[0] - x[0].ln(), vec![100.0 - 1.0 / x[0]]));
    assert_close(&lbfgs(barrier, &[0.3], 40), &[0.01], 1e-8);
}

#[test]
fn declared_noise_lets_lbfgs_see_past_rounding() {
    let mut coarse = |x: &[f64]| {
        let value = 1.0 + x[0] * x[0] + 30.0 * x[1] * x[1];
        Ok(((value * 100.0).round() / 100.0, vec![2.0 * x[0], 60.0 * x[1]]))
    };
    let start = [0.05, 0.005];
    assert_eq!(lbfgs(coarse, &start, 20), start);

    let mut lbfgs = Lbfgs::new(5).with_noise(0.02);
    let mut at = Iterate::new(&mut coarse, start.into()).unwrap();
    for _ in 0..20 {
        at = lbfgs.step(&mut coarse, &at).unwrap().unwrap_or(at);
    }
    assert_close(&at.x, &[0.0, 0.0], 1e-9);
}

#[test]
fn newton_solves_a_quadratic_in_one_step() {
    let hessian = [4.0, 1.0, 2.0, 1.0, 3.0, 0.0, 2.0, 0.0, 5.0];
    let minimum = [1.0, -2.0, 3.0];
    let mut quadratic = |x: &[f64]| {
        let along = |row: &[f64]| (0..3).map(|j| row[j] * (x[j] - minimum[j])).sum::<f64>();
        let gradient: Vec<_> = hessian.chunks(3).map(along).collect();
        Ok((along(&gradient) / 2.0, gradient))
    };
    let start = Iterate::new(&mut quadratic, vec![0.0; 3]).unwrap();
    let next = newton_step(&mut quadratic, &start, &hessian).unwrap().unwrap();
    assert_close(&next.x, &minimum, 1e-14);
}

#[test]
fn newton_leaves_a_maximum_for_a_minimum() {
    let mut cosine = |x: &[f64]| Ok((x[0].cos(), vec![-x[0].sin()]));
    let mut at = Iterate::new(&mut cosine, vec![0.1]).unwrap();
    for _ in 0..20 {
        let Some(next) = newton_step(&mut cosine, &at, &[-at.x[0].cos()]).unwrap() else { break };
        at = next;
    }
    assert_close(&[at.value], &[-1.0], 1e-15);
    assert!(newton_step(&mut cosine, &at, &[f64::NAN]).is_err());
}

//! The edges of the regression metrics that no peer's value covers.

use std::f64::consts::LN_2;

use burn::prelude::*;
use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;
use reburn_test_support::{assert_close, backends, f64_tensor, flex, values};

use crate::edges::assert_value;
use crate::refusals::assert_refused;

const INF: f64 = f64::INFINITY;

fn slope<const D: usize>(x: Tensor<D>, loss: impl Fn(Tensor<D>) -> Tensor<1>) -> Vec<f64> {
    let x = x.require_grad();
    values(&x.grad(&loss(x.clone()).backward()).unwrap())
}

#[test]
fn bad_settings_and_shapes_are_refused() {
    let (config, shape) = (ErrorKind::Config, ErrorKind::Shape);
    assert_refused(Minkowski::new(0.5).init(), config, "p is 0.5");
    assert_refused(Minkowski::new(f64::NAN).init(), config, "p is NaN");
    assert_refused(TweedieDeviance::new(0.5).init(), config, "the power is 0.5");
    assert_refused(JensenShannon::new(Predictions::Labels).init(), config, "not distributions");
    assert_refused(CriticalSuccessIndex::new(f64::NAN).init(), config, "the threshold is NaN");
    let steps = |steps| CriticalSuccessIndex::new(0.0).with_steps(1, steps);
    assert_refused(steps(usize::MAX).init(), config, "steps need");
    assert_refused(steps(3).evaluate(([[1.0; 2]], [[1.0; 2]])), shape, "3 steps along axis 1");
    assert_refused(Crps::new().evaluate(([1.0; 2], [1.0; 2])), shape, "[samples, members]");
}

#[test]
fn a_deviance_keeps_to_its_domain() {
    for (power, prediction, target, wording) in [
        (-1.0, -2.0, 1.0, "positive predictions"),
        (1.0, 0.0, 0.0, "positive predictions"),
        (1.5, 1.0, -1.0, "targets that are not negative"),
        (2.0, 1.0, 0.0, "positive targets"),
        (3.0, 1.0, -1.0, "positive targets"),
    ] {
        let deviance = TweedieDeviance::new(power);
        assert_refused(deviance.evaluate((prediction, target)), ErrorKind::Value, wording);
        let [x, y] = [prediction, target].map(|value| f64_tensor::<1>([value], &flex()));
        assert!(values(&deviance.on_graph((x, y)))[0].is_nan(), "{power}");
    }
    // 2 (−y μ² / 2 + μ³ / 3), since the target's own term is 0.
    assert_value(TweedieDeviance::new(-1.0).evaluate((3.0, -2.0)), 36.0);
}

#[test]
fn no_power_overflows_or_vanishes() {
    for scale in [1e-30, 1e30] {
        let (errors, distance) = ([3.0 * scale, -3.0 * scale, 0.0], Minkowski::new(20.0));
        let expected = [3.0 * 2f64.powf(0.05)];
        assert_close(
            &[distance.evaluate((errors, [0.0; 3])).unwrap().unwrap() / scale],
            &expected,
            1e-14,
        );
        for (_, device) in backends() {
            let x = Tensor::<1>::from_floats(errors, &device);
            let value = values(&distance.on_graph((x.clone(), x.zeros_like())))[0];
            assert_close(&[value / scale], &expected, 1e-6);
        }
    }
}

#[test]
fn slopes_are_finite_at_zeros() {
    let device = flex().autodiff();
    let vector = |values: [f64; 2]| f64_tensor::<1>(values, &device);
    let exact = |x| Minkowski::new(3.0).on_graph((x, vector([1.0, 2.0])));
    assert_eq!(slope(vector([1.0, 2.0]), exact), [0.0, 0.0]);

    // For p = (a, 1 − a, 0) and q = (1, 0, 0), the slope in a is ln(a / (1 + a)) / 2.
    let js = JensenShannon::new(Predictions::Probabilities);
    let q = f64_tensor::<1>([1.0, 0.0, 0.0], &device);
    let gradient =
        slope(f64_tensor::<1>([0.5, 0.5, 0.0], &device), |p| js.on_graph((p, q.clone())));
    assert_close(&[gradient[0] - gradient[1]], &[-3f64.ln() / 2.0], 1e-14);
    assert!(gradient[2].is_finite());

    // e⁻¹⁰⁰ is subnormal in f32.
    let logits = |values: [f32; 2]| Tensor::<1>::from_floats(values, &device);
    let apart = |p| JensenShannon::new(Predictions::Logits).on_graph((p, logits([-100.0, 0.0])));
    assert_close(&values(&apart(logits([0.0, -100.0]))), &[LN_2], 1e-6);
    assert!(slope(logits([0.0, -100.0]), apart).iter().all(|slope| slope.abs() < 1e-30));
}

#[test]
fn a_zero_denominator_is_undefined() {
    let zeros = ([1.0, 2.0], [0.0, 0.0]);
    let errors = (Wmape::new(), Nrmse::new(), RelativeSquaredError::new());
    assert_eq!(errors.evaluate(zeros), Ok((None, None, None)));
    assert_eq!(CriticalSuccessIndex::new(3.0).evaluate(zeros), Ok(None));
    let kendall = Kendall::new().with_variant(Tau::C);
    assert_eq!(
        (kendall, kendall.p_values(Alternative::Less)).evaluate(zeros),
        Ok((None, vec![None]))
    );

    let (adjusted, two) = (R2::new().adjusted(1), ([1.0, 5.0], [0.0, 4.0]));
    assert_eq!(adjusted.evaluate(two), Ok(None));
    let [x, y] = [two.0, two.1].map(|values| f64_tensor::<1>(values, &flex()));
    assert!(values(&adjusted.on_graph((x.clone(), y.clone())))[0].is_nan());
    let theirs = adjusted.with_convention(Convention::TorchMetrics);
    assert_value(theirs.evaluate(two), 0.75);
    assert_close(&values(&theirs.on_graph((x, y))), &[0.75], 1e-15);
}

#[test]
fn an_infinite_prediction_shows() {
    let batch = ([1.0, INF], [0.0, 2.0]);
    let errors = (Wmape::new(), Nrmse::new(), RelativeSquaredError::new(), Minkowski::new(2.0));
    assert_eq!(errors.evaluate(batch), Ok((Some(INF), Some(INF), Some(INF), Some(INF))));
    assert_eq!(R2::new().adjusted(5).with_fill(0.0).evaluate(batch), Ok(Some(-INF)));
    assert_eq!(Crps::new().evaluate(([[-INF, 1.0, INF]], [0.0])), Ok(Some(INF)));
    assert!(!TweedieDeviance::new(1.0).evaluate(batch).unwrap().unwrap().is_finite());
    assert!(
        Minkowski::new(2.0).evaluate(([1.0, INF, 2.0], [0.0, INF, 0.0])).unwrap().unwrap().is_nan()
    );
}

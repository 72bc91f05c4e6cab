use burn::prelude::*;
use reburn::diff::{constant, grad, hessian, vmap};
use reburn_examples::dice;
use reburn_test_support::{assert_close, f64_tensor, flex, values};

use crate::program::{Example, numbers};

/// The expected loss of two episodes of two steps, as a function of a policy's mean and
/// log-deviation, with its gradient and Hessian at (0.25, ln 0.5).
///
/// The point moves by its actions, and earns minus its squared distance from 1. Each estimate is
/// then a polynomial of degree 6 in the four draws, so Gauss-Hermite quadrature at four nodes gives
/// its expectation exactly.
fn expectations(loss: fn(Tensor<2>, Tensor<2>) -> Tensor<1>) -> [Vec<f64>; 3] {
    let root = 6f64.sqrt();
    let rule = [(1.0, root), (1.0, -root), (-1.0, root), (-1.0, -root)]
        .map(|(sign, root): (f64, f64)| (sign * (3.0 + root).sqrt(), (3.0 - root) / 12.0));
    let draws = (0..256).map(|point| [0, 2, 4, 6].map(|shift| rule[point >> shift & 3]));
    let noise: Vec<f64> = draws.clone().flatten().map(|(node, _)| node).collect();
    let weights: Vec<f64> = draws.map(|draws| draws.iter().map(|draw| draw.1).product()).collect();

    let actions: Tensor<3> = f64_tensor(TensorData::new(noise, [256, 2, 2]), &flex()) * 0.5 + 0.25;
    let rewards = (actions.clone().cumsum(2) - 1.0).square().neg();
    let weights: Tensor<2> = f64_tensor(TensorData::new(weights, [256, 1]), &flex());
    let expected = |policy: Tensor<1>| {
        let estimate = |(actions, rewards): (Tensor<2>, Tensor<2>)| {
            let [mean, log_deviation] =
                [0, 1].map(|at| constant(&policy).narrow(0, at, 1).unsqueeze::<2>());
            let noise = (actions - mean) / log_deviation.clone().exp();
            loss(noise.square() * -0.5 - log_deviation, rewards)
        };
        (vmap(estimate, &(actions.clone(), rewards.clone())) * constant(&weights)).sum()
    };
    let policy = f64_tensor([0.25, 0.5f64.ln()], &flex());
    [
        values(&expected(policy.clone())),
        values(&grad(expected, &policy)),
        values(&hessian(expected, &policy)),
    ]
}

#[test]
fn dice_is_unbiased_to_the_second_derivative_and_the_usual_loss_is_not() {
    // Minus the expected return is (m - 1)² + (2m - 1)² + 3 exp(2s).
    let (gradient, curvature) = ([-1.5 - 2.0, 1.5], [10.0, 0.0, 0.0, 3.0]);
    let [value, first, second] = expectations(dice::loss);
    assert_close(&value, &[0.5625 + 0.25 + 0.75], 1e-12);
    assert_close(&first, &gradient, 1e-12);
    assert_close(&second, &curvature, 1e-12);

    let [_, first, second] =
        expectations(|log_p, rewards| (log_p * rewards.sum_dim(1)).sum() / -2.0);
    assert_close(&first, &gradient, 1e-12);
    assert!((second[0] - curvature[0]).abs() > 10.0, "{second:?}");
}

fn navigation() -> Example {
    Example::new(env!("CARGO_BIN_EXE_navigation"), "--width 8 --schedule constant")
}

#[test]
fn training_makes_one_step_worth_more_and_draws_the_paths() {
    let navigation = navigation();
    let flags = "--horizon 20 --tasks 10 --test-tasks 40 --inner-rate 0.03 --learning-rate 0.03";
    let [untrained, trained] = [0, 40]
        .map(|steps| numbers(&navigation.json(&format!("{flags} --steps {steps}"))["returns"]));
    assert_eq!(trained.len(), 4);
    assert!(trained[1] > 0.8 * untrained[1], "{untrained:?} became {trained:?}");
    assert!(trained[1] > 0.7 * trained[0] && trained[3] > trained[1], "{trained:?}");
    navigation.assert_drew("out/navigation-2/paths.svg", "3 steps");
    assert!(navigation.path("out/navigation-2/best.bpk").exists());
}

#[test]
fn a_resumed_run_is_an_unbroken_one_and_the_backends_agree() {
    let navigation = navigation();
    let run = |flags| {
        navigation.json(&format!("--horizon 3 --tasks 2 --episodes 3 --test-tasks 2 {flags}"))
    };
    let unbroken = run("--steps 3");
    run("--steps 1");
    let resumed = run("--steps 3 --resume");
    assert_eq!((&resumed["resumed_from"], &resumed["returns"]), (&1.into(), &unbroken["returns"]));
    let other = run("--steps 3 --backend ndarray --engine burn");
    assert_close(&numbers(&other["returns"]), &numbers(&unbroken["returns"]), 1e-3);
    navigation.assert_refuses("--resume --horizon 4", "horizon=3");
}

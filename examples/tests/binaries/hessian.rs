use reburn_test_support::assert_close;

use crate::program::{Example, number, numbers};

fn hessian() -> Example {
    Example::new(env!("CARGO_BIN_EXE_hessian"), "")
}

#[test]
fn finds_both_minima() {
    let hessian = hessian();
    let run = hessian.json("--dimensions 2");
    let bound = &run["constrained"];
    assert_eq!([&run["converged"], &bound["converged"]], [true, true]);
    assert_close(&numbers(&run["x"]), &[1.0, 1.0], 1e-8);

    // In two dimensions the sphere is the unit circle, which a fine scan can search.
    let rosenbrock = |&[x, y]: &[f64; 2]| 100.0 * (y - x * x).powi(2) + (1.0 - x).powi(2);
    let circle = (0..62_832).map(|i| f64::from(i) * 1e-4).map(|angle| [angle.cos(), angle.sin()]);
    let lowest = circle.min_by(|a, b| rosenbrock(a).total_cmp(&rosenbrock(b))).unwrap();
    assert_close(&numbers(&bound["x"]), &lowest, 1e-4);
    // Stationarity in y: 200·(y − x²) + 2λy = 0.
    let [x, y] = numbers(&bound["x"])[..] else { panic!("x has two elements") };
    assert_close(&[number(&bound["multiplier"])], &[100.0 * (x * x - y) / y], 1e-7);
    hessian.assert_drew("out/hessian/newton.svg", "on the sphere");
}

#[test]
fn running_out_of_steps_is_not_called_convergence() {
    let run = hessian().json("--dimensions 6 --steps 1");
    assert_eq!(run["steps"], 1);
    assert_eq!([&run["converged"], &run["constrained"]["converged"]], [false, false]);
}

#[test]
fn one_dimension_is_refused() {
    hessian().assert_refuses("--dimensions 1", "--dimensions");
}

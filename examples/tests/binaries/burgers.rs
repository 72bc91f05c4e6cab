//! The exact solution that `pinn` is measured against.

use std::f64::consts::PI;

use reburn_examples::burgers::{VISCOSITY, exact, grid, relative_l2};
use reburn_test_support::assert_close;

#[test]
fn the_exact_solution_meets_the_equation_and_its_conditions() {
    for x in [-0.7, -0.004, 0.02, 0.4] {
        assert_close(&[exact([x, 0.0])], &[-(PI * x).sin()], 1e-14);
        for t in [0.1, 0.35, 0.9] {
            assert_close(&[exact([-1.0, t]), exact([1.0, t])], &[0.0, 0.0], 1e-13);
            let h = 1e-5;
            let [left, u, right] = [x - h, x, x + h].map(|x| exact([x, t]));
            let u_t = (exact([x, t + h]) - exact([x, t - h])) / (2.0 * h);
            let (u_x, u_xx) = ((right - left) / (2.0 * h), (right - 2.0 * u + left) / (h * h));
            assert_close(&[u_t + u * u_x], &[VISCOSITY * u_xx], 1e-5);
        }
    }
}

#[test]
#[ignore = "set BURGERS_SHOCK to the path of burgers_shock.mat, from github.com/maziarraissi/PINNs"]
fn the_exact_solution_matches_the_published_one() {
    let file = std::fs::read(std::env::var_os("BURGERS_SHOCK").expect("BURGERS_SHOCK is not set"))
        .unwrap();
    let array = |offset: usize, len: usize| -> Vec<f64> {
        file[offset..].as_chunks().0[..len].iter().copied().map(f64::from_le_bytes).collect()
    };
    let (x, t, published) = (array(184, 256), array(2288, 100), array(3144, 25_600));
    let points: Vec<_> = t.iter().flat_map(|&t| x.iter().flat_map(move |&x| [x, t])).collect();
    assert_close(grid().as_flattened(), &points, 1e-14);

    let ours: Vec<_> = grid().into_iter().map(exact).collect();
    let largest = ours.iter().zip(&published).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    let error = relative_l2(&ours, &published);
    println!("relative L2 difference {error:.1e}, largest difference {largest:.1e}");
    assert!(error < 1e-6);
}

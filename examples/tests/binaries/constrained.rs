use reburn_examples::tracking::{Tracker, arc};
use reburn_test_support::{assert_close, flex};

use crate::program::{Example, number};

fn constrained() -> Example {
    Example::new(env!("CARGO_BIN_EXE_constrained"), "--solves 5 --sightings 15")
}

/// The numbers are printed by `xtask/bench/peers/constrained.py`, with CasADi 3.8.2.
#[test]
fn finds_the_optimum_that_ipopt_finds() {
    let fit = Tracker::new(60, &flex()).unwrap().fit(&arc(60), 10).unwrap();
    assert!(fit.converged, "{:?}", fit.residuals);
    assert_close(&[fit.cost], &[0.464_647_071_934], 1e-9);
    let last = [3.800_608_094, 39.686_693_070, 2.963_614_904, 1.019_016_254, 0.051_076_825];
    assert_close(&fit.unknowns[295..], &last, 1e-7);
}

#[test]
fn every_fit_converges_on_both_engines() {
    let constrained = constrained();
    for flags in ["", "--backend ndarray --engine burn"] {
        let run = constrained.json(flags);
        assert_eq!([&run["solves"], &run["converged"]], [5, 5]);
        assert!(number(&run["worst_residual"]) <= 1e-8 && number(&run["solves_per_second"]) > 0.0);
    }
    constrained.assert_drew("out/constrained/path.svg", "sightings");
}

#[test]
fn running_out_of_steps_is_not_called_convergence() {
    let run = constrained().json("--steps 1");
    assert_eq!(run["converged"], 0);
    assert!(number(&run["worst_residual"]) > 1e-8);
}

#[test]
fn too_few_sightings_and_no_solves_are_refused() {
    let constrained = Example::new(env!("CARGO_BIN_EXE_constrained"), "");
    constrained.assert_refuses("--sightings 2", "--sightings");
    constrained.assert_refuses("--solves 0", "--solves");
}

use crate::program::{Example, number};

#[test]
fn training_lowers_the_loss_and_the_error() {
    let pinn = Example::new(env!("CARGO_BIN_EXE_pinn"), "--layers 2 --width 6");
    let [before, after] = [0, 60].map(|steps| pinn.json(&format!("--points 100 --steps {steps}")));
    assert_eq!(after["steps"], 60);
    for figure in ["loss", "relative_l2"] {
        assert!(number(&after[figure]) < 0.75 * number(&before[figure]), "{before} {after}");
    }
    pinn.assert_drew("out/pinn/burgers.svg", "t = 0.50");
    pinn.assert_refuses("--points 0", "--points");
}

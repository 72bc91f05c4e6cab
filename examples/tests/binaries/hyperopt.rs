use crate::program::{Example, number};

#[test]
fn learned_weights_beat_uniform_ones() {
    let hyperopt = Example::new(env!("CARGO_BIN_EXE_hyperopt"), "");
    let report = hyperopt.json("--steps 12");
    let figure = |name: &str| number(&report[name]);
    assert!(figure("accuracy") > figure("uniform_accuracy") + 0.1, "{report}");
    assert!(figure("wrong_label_weight") < 0.7 * figure("right_label_weight"), "{report}");
    hyperopt.assert_refuses("--noise 1.5", "--noise");
}

//! The flags that every program takes.

use reburn_test_support::assert_close;

use crate::program::{Example, HUGE, numbers};

fn sine() -> Example {
    Example::new(env!("CARGO_BIN_EXE_sine"), "--steps 2 --tasks 2 --test-tasks 2 --test-steps 1")
}

#[test]
fn each_run_names_its_backend_and_engine_and_they_agree() {
    let sine = sine();
    let reference = sine.json("");
    assert_eq!([&reference["backend"], &reference["engine"]], ["flex", "compiled"]);
    for (backend, engine) in [("flex", "burn"), ("ndarray", "compiled"), ("ndarray", "burn")] {
        let run = sine.json(&format!("--backend {backend} --engine {engine}"));
        assert_eq!([&run["backend"], &run["engine"]], [backend, engine]);
        assert_close(&numbers(&run["mse"]), &numbers(&reference["mse"]), 1e-3);
    }
}

#[test]
fn the_seed_fixes_the_result() {
    let sine = sine();
    assert_eq!(sine.json("--seed 5")["mse"], sine.json("--seed 5")["mse"]);
    assert_ne!(sine.json("--seed 5")["mse"], sine.json("--seed 6")["mse"]);
}

#[cfg(not(feature = "wgpu"))]
#[test]
fn a_build_without_wgpu_says_so() {
    sine().assert_refuses("--backend wgpu", "--features wgpu");
}

#[cfg(all(feature = "wgpu", target_os = "linux"))]
#[test]
fn a_machine_without_an_adapter_says_so() {
    let sine = sine();
    let mut command = sine.command("--backend wgpu");
    // Without Vulkan, wgpu falls back on OpenGL, so both have their drivers hidden.
    for drivers in ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"] {
        command.env(drivers, sine.path("no-driver.json"));
    }
    crate::program::assert_refusal(&mut command, "no usable graphics adapter");
}

#[test]
fn sizes_that_cannot_fit_are_refused_by_their_flag() {
    let [plain_sine, pinn, navigation] =
        [env!("CARGO_BIN_EXE_sine"), env!("CARGO_BIN_EXE_pinn"), env!("CARGO_BIN_EXE_navigation")]
            .map(|executable| Example::new(executable, ""));
    plain_sine.assert_refuses_huge(&[
        "--tasks",
        "--test-tasks",
        "--test-steps",
        "--shots",
        "--test-shots",
    ]);
    pinn.assert_refuses_huge(&["--width", "--layers", "--points"]);
    navigation.assert_refuses_huge(&[
        "--tasks",
        "--episodes",
        "--horizon",
        "--width",
        "--test-tasks",
    ]);
    pinn.assert_refuses("--width 1000000", "--width");
    pinn.assert_refuses(&format!("--memory {HUGE} --steps {HUGE}"), "--memory");
    sine().assert_refuses(&format!("--inner-steps {HUGE}"), "would take");
    sine().assert_refuses(&format!("--inner-steps {} --algorithm maml++", u64::MAX), "inner steps");
}

#[test]
fn a_closed_pipe_ends_a_program_quietly() {
    let programs = [
        sine(),
        Example::new(env!("CARGO_BIN_EXE_hessian"), "--dimensions 2 --steps 1"),
        Example::new(env!("CARGO_BIN_EXE_hyperopt"), "--steps 0"),
        Example::new(env!("CARGO_BIN_EXE_pinn"), "--layers 1 --width 2 --points 4 --steps 0"),
    ];
    programs.iter().for_each(|program| program.assert_ends_quietly(""));
}

#[test]
fn an_unusable_output_folder_is_refused_before_any_work() {
    for executable in
        [env!("CARGO_BIN_EXE_sine"), env!("CARGO_BIN_EXE_hessian"), env!("CARGO_BIN_EXE_pinn")]
    {
        let program = Example::new(executable, "");
        std::fs::write(program.path("taken"), "a file").unwrap();
        program.assert_refuses("--out taken", "cannot write to the folder taken");
    }
}

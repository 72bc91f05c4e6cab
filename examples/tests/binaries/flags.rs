//! The flags that every program takes.

use reburn_test_support::assert_close;

use crate::program::{Program, numbers};

fn sine() -> Program {
    Program::new(env!("CARGO_BIN_EXE_sine"), "--steps 2 --tasks 2 --test-tasks 2 --test-steps 1")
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
fn an_unusable_output_folder_is_refused_before_any_work() {
    for executable in
        [env!("CARGO_BIN_EXE_sine"), env!("CARGO_BIN_EXE_hessian"), env!("CARGO_BIN_EXE_pinn")]
    {
        let program = Program::new(executable, "");
        std::fs::write(program.path("taken"), "a file").unwrap();
        program.assert_refuses("--out taken", "cannot write to the folder taken");
    }
}

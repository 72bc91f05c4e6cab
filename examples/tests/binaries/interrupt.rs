//! Ctrl-C, in the programs that have a trainer.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::program::Example;

#[test]
fn ctrl_c_ends_training_with_results_and_a_checkpoint_of_that_very_step() {
    let sine = Example::new(
        env!("CARGO_BIN_EXE_sine"),
        "--tasks 2 --test-tasks 2 --test-steps 1 --schedule constant --checkpoint-every 1000000",
    );
    let mut command = sine.command("--steps 1000000 --out broken --json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The log is made after Ctrl-C is caught.
    while !sine.path("broken/log.jsonl").exists() && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(1));
    }
    let signal = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());

    let output = child.wait_with_output().unwrap();
    let [said, noted] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{noted}");
    let stopped: Value = said.lines().last().unwrap().parse().unwrap();
    let steps = stopped["steps"].as_u64().unwrap();
    assert!(noted.contains(&format!("Stopped after {steps} steps")), "{noted}");

    let more = format!("--steps {}", steps + 3);
    let resumed = sine.json(&format!("{more} --out broken --resume"));
    assert_eq!(resumed["resumed_from"], steps);
    assert_eq!(resumed["mse"], sine.json(&more)["mse"]);
}

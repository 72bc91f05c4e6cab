//! Holds the GPU engine to its budgets of launches and memory. The meter covers a whole process, so
//! the counts come from `bench` itself.

use std::process::Command;

use serde_json::Value;

/// Each workload, and the most kernels that a call may launch.
const LAUNCHES: [(&str, u64); 6] = [
    ("hessian-rosenbrock", 6),
    ("maml-sine", 130),
    ("maml-conv", 260),
    ("pinn-burgers", 120),
    ("hvp-mlp", 35),
    ("grad-conv", 20),
];

#[test]
fn the_gpu_engine_keeps_to_its_launches_and_peaks() {
    if reburn_test_support::wgpu().is_none() {
        return;
    }
    let output = Command::new(env!("CARGO_BIN_EXE_bench"))
        .args(["--count", "--json", "--backend=wgpu", "--engine=compiled"])
        .args(LAUNCHES.map(|(workload, _)| workload))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // A graphics driver may print lines of its own.
    let printed = String::from_utf8_lossy(&output.stdout);
    let rows: Vec<Value> = printed.lines().filter_map(|it| serde_json::from_str(it).ok()).collect();
    let row = |workload: &str, peer: &str| {
        let row = rows.iter().find(|row| row["workload"] == workload && row["peer"] == peer);
        row.unwrap_or_else(|| panic!("{workload} has no row for {peer}:\n{printed}"))
    };

    for (workload, most) in LAUNCHES {
        let launches = row(workload, "reburn")["launches"].as_u64().unwrap();
        assert!((1..=most).contains(&launches), "{workload} has {launches} launches:\n{printed}");
    }
    let peak = |workload, peer| row(workload, peer)["device_peak_mb"].as_f64().unwrap();
    for (workload, most) in [("maml-conv", 80.0), ("grad-conv", 1.1 * peak("grad-conv", "burn"))] {
        let peak = peak(workload, "reburn");
        assert!(0.0 < peak && peak <= most, "{workload} peaks at {peak} MB, and {most} is allowed");
    }
}

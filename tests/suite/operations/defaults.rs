//! Runs a test with other default float types.
//!
//! burn's layers make tensors in their device's default type, which can be set once in a process.
//! So the test starts this binary again, and runs there alone.

use std::process::Command;

use burn::tensor::FloatDType;
use reburn_test_support::{flex, ndarray};

const MARK: &str = "REBURN_TEST_RUNS_ALONE";

/// Runs the calling test's `body` with f64 on both CPU devices.
pub fn in_f64(body: impl FnOnce()) {
    with_flex_in(FloatDType::F64, body);
}

/// Runs the calling test's `body` with `dtype` on flex, and f64 on ndarray.
pub fn with_flex_in(dtype: FloatDType, body: impl FnOnce()) {
    if std::env::var_os(MARK).is_some() {
        flex().configure(dtype).expect("flex is not in use yet");
        ndarray().configure(FloatDType::F64).expect("ndarray is not in use yet");
        return body();
    }
    let thread = std::thread::current();
    let test = thread.name().expect("a test's thread has the test's name");
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", test]).env(MARK, "1").output().unwrap();
    let [out, err] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}{err}");
}

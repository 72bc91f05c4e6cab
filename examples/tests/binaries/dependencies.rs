//! What `cargo run --bin sine` has to build.

use std::process::Command;

/// Whether a package's build includes a crate. As in `cargo run`, each crate has the features that
/// any default member of the workspace asks for.
fn builds(package: &str, dependency: &str) -> bool {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--locked", "--edges=no-dev", "--prefix=none", "--invert", dependency]);
    let output = tree.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let users = String::from_utf8(output.stdout).unwrap();
    users.lines().any(|line| line.split(' ').next() == Some(package))
}

#[test]
fn only_the_programs_that_download_build_tls_or_any_c() {
    for dependency in ["rustls", "cc"] {
        assert!(builds("reburn-omniglot", dependency), "{dependency}");
        assert!(!builds("reburn-examples", dependency), "{dependency}");
    }
}

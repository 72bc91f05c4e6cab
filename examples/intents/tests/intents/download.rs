//! The default model, from a stand-in for the Hub on the loopback interface.

use std::process::Command;

use reburn_intents::DEFAULT_MODEL;

use crate::program::{Example, assert_refusal};
use crate::server::{self, Server, contents};
use crate::tiny::{self, intents};

fn download(intents: &Example, address: &str) -> Command {
    let mut command = intents.command("--data data.csv --steps 0");
    command.env("HF_ENDPOINT", address).env("HF_HOME", intents.path("hub"));
    command.env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
    command
}

#[test]
fn the_default_model_is_downloaded_once_and_kept_only_if_sound() {
    let (intents, files) = (intents(), tiny::files());
    let before = contents(&intents);
    let mut cut_short = files.clone();
    cut_short[2].1.pop();
    for faulty in [&files[..2], &cut_short] {
        let mut command = download(&intents, &Server::new(faulty).address);
        assert_refusal(&mut command, "cannot download model.safetensors");
        assert_eq!(contents(&intents), before);
    }

    let hub = Server::new(&files);
    for _ in 0..2 {
        assert!(download(&intents, &hub.address).output().unwrap().status.success());
    }
    let paths = files.map(|(name, _)| format!("/{DEFAULT_MODEL}/resolve/main/{name}"));
    assert_eq!(Vec::from_iter(hub.requests.try_iter()), paths);
}

#[test]
fn a_killed_download_leaves_nothing() {
    let intents = intents();
    server::assert_a_kill_leaves_nothing(&intents, &tiny::files(), |at| download(&intents, at));
}

#[cfg(target_os = "linux")]
#[test]
fn the_systems_certificates_are_trusted() {
    let intents = intents();
    server::assert_trusts_what_the_system_does(&intents, &tiny::files(), |at| {
        download(&intents, at)
    });
}

//! Runs a program in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use reburn_test_support::svg::assert_legible;
use serde_json::Value;
use tempfile::TempDir;

/// A count of things that no machine has room for.
pub const HUGE: u64 = 1_000_000_000_000;

/// A program with some arguments, and a scratch folder that is its working and home folder.
pub struct Example {
    executable: &'static str,
    arguments: &'static str,
    folder: TempDir,
}

impl Example {
    pub fn new(executable: &'static str, arguments: &'static str) -> Self {
        Self { executable, arguments, folder: TempDir::new().unwrap() }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.executable);
        command.args(self.arguments.split_whitespace()).args(arguments.split_whitespace());
        command.current_dir(self.folder.path()).env("HOME", self.folder.path());
        command.env("XDG_CACHE_HOME", self.path("cache"));
        for proxy in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command
    }

    /// The last line of a run that must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        let output = self.command(arguments).arg("--json").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(
            output.stdout.trim_ascii_end().rsplit(|&b| b == b'\n').next().unwrap(),
        )
        .unwrap()
    }

    #[track_caller]
    pub fn assert_refuses(&self, arguments: &str, words: &str) {
        assert_refusal(&mut self.command(arguments), words);
    }

    /// With nobody reading its output, it says nothing, and has the status that SIGPIPE gives.
    #[track_caller]
    pub fn assert_ends_quietly(&self, arguments: &str) {
        let (_, closed) = std::io::pipe().unwrap();
        let output = self.command(arguments).stdout(closed).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &*message), (Some(141), ""), "{}", self.executable);
    }

    #[track_caller]
    pub fn assert_drew(&self, relative: &str, words: &str) {
        let svg = fs::read_to_string(self.path(relative)).unwrap();
        let texts = assert_legible(&svg);
        assert!(texts.iter().any(|text| text.contains(words)), "{relative} lacks {words:?}");
    }

    /// Each flag is refused by name at a size of many terabytes, and at one that overflows a count.
    #[track_caller]
    pub fn assert_refuses_huge(&self, flags: &[&str]) {
        for flag in flags {
            self.assert_refuses(&format!("{flag} {HUGE}"), flag);
            self.assert_refuses(&format!("{flag} {}", u64::MAX), "more than the memory allows");
        }
        assert!(!self.path("out").exists());
    }
}

/// The command fails with these words, and without a panic.
#[track_caller]
pub fn assert_refusal(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "{command:?} succeeded");
    assert!(message.contains(words) && !message.contains("panicked"), "{command:?}: {message}");
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().map(number).collect()
}

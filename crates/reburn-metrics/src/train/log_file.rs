//! The file that burn logs a metric to, which it names after the metric.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use crate::Result;
use crate::error::ensure;

const ENDING: &str = ".log";
/// The longest name that the usual file systems take, in bytes.
const LONGEST: usize = 255;

thread_local! {
    /// The metrics that are in the middle of an epoch. A `Learner` updates its own on one thread, a
    /// split at a time, so these are the ones that write to one folder.
    static CLAIMS: RefCell<Vec<Weak<str>>> = const { RefCell::new(Vec::new()) };
}

/// A metric's hold on its file, until this is dropped.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    _name: Arc<str>,
}

impl Claim {
    /// Also gives the name of another metric that holds the same file.
    pub fn new(name: &str) -> (Self, Option<Arc<str>>) {
        let name = Arc::from(name);
        let rival = CLAIMS.with_borrow_mut(|claims| {
            claims.retain(|claim| claim.strong_count() > 0);
            let mut others = claims.iter().filter_map(Weak::upgrade);
            let rival = others.find(|other| file_name(other) == file_name(&name));
            claims.push(Arc::downgrade(&name));
            rival
        });
        (Self { _name: name }, rival)
    }
}

/// Refuses a name whose file this system could not make. burn's logging thread would panic at it.
pub(super) fn check_name(name: &str) -> Result<()> {
    let is_reserved = |&c: &char| {
        matches!(c, '/' | '\0') || (cfg!(windows) && (c < ' ' || r#"<>:"\|?*"#.contains(c)))
    };
    let reserved = name.chars().find(is_reserved);
    ensure!(
        reserved.is_none(),
        Config,
        "TrainMetric::new: the name {name:?} holds {:?}, but the Learner logs a metric to a file \
         of its name; leave that out, as the Learner keeps training and validation apart itself",
        reserved.unwrap_or_default()
    );
    ensure!(
        name.len() + ENDING.len() <= LONGEST,
        Config,
        "TrainMetric::new: the name has {} bytes, but the Learner logs a metric to a file of its \
         name; shorten it to {}",
        name.len(),
        LONGEST - ENDING.len()
    );
    ensure!(
        !(cfg!(windows) && is_windows_device(name)),
        Config,
        "TrainMetric::new: the name {name:?} is a device's on Windows, but the Learner logs a \
         metric to a file of its name; choose another"
    );
    Ok(())
}

fn is_windows_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).to_ascii_uppercase();
    matches!(
        stem.as_bytes(),
        b"CON"
            | b"PRN"
            | b"AUX"
            | b"NUL"
            | [b'C', b'O', b'M', b'1'..=b'9']
            | [b'L', b'P', b'T', b'1'..=b'9']
    )
}

/// As burn spells it, and in one case where the system's files have none.
fn file_name(name: &str) -> String {
    let name = name.replace(' ', "_") + ENDING;
    if cfg!(any(windows, target_os = "macos")) { name.to_lowercase() } else { name }
}

//! The output folder.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::log::LogEntry;
use crate::__output::{remove_unfinished, write_atomically};
use crate::Error;

/// A run's folder, which no other trainer can use while this value lives.
pub(super) struct Folder {
    path: PathBuf,
    /// The lock is the system's, so it ends with the process, however that ends.
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::io("create", path))?;
        let lock_path = path.join(".lock");
        let lock = File::create(&lock_path).map_err(Error::io("create", &lock_path))?;
        // Some file systems have no locks, which is no reason not to train on them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::Config(format!(
                "another trainer is writing to {}; stop it, or choose another folder",
                path.display()
            )));
        }
        remove_unfinished(path).map_err(Error::io("tidy", path))?;
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.path.join("checkpoint.bpk")
    }

    pub fn best(&self) -> PathBuf {
        self.path.join("best.bpk")
    }

    /// Writes the whole log, dropping what a killed run logged after its last checkpoint.
    pub fn rewrite_log(&self, history: &[LogEntry]) -> Result<(), Error> {
        replace(&self.log(), history.iter().map(LogEntry::line).collect::<String>().as_bytes())
    }

    pub fn append_to_log(&self, entry: &LogEntry) -> Result<(), Error> {
        let path = self.log();
        let file = File::options().append(true).create(true).open(&path);
        file.and_then(|mut file| file.write_all(entry.line().as_bytes()))
            .map_err(Error::io("write", &path))
    }

    #[cfg(feature = "curves")]
    pub fn draw_curve(&self, title: &str, history: &[LogEntry]) -> Result<(), Error> {
        let path = self.path.join("curve.svg");
        let curve = super::curve::draw(title, history).map_err(std::io::Error::other);
        replace(&path, curve.map_err(Error::io("draw", &path))?.svg().as_bytes())
    }

    fn log(&self) -> PathBuf {
        self.path.join("log.jsonl")
    }
}

/// Replaces a file in one step.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    write_atomically(path, |file| file.write_all(bytes)).map_err(Error::io("write", path))
}

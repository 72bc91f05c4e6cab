//! The stored form of a metric's state.
//!
//! A metric's name, the keys of its settings and the order of its state's words are the format. So
//! each name and key is written out, and never derived from a name in the code. A new setting must
//! be left out, or be null, until it is set: then older states still match.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::ensure;
use crate::state::sealed::Words;
use crate::{Error, ErrorKind, Result};

const VERSION: u32 = 1;

/// A metric's settings and state, for any serde format.
///
/// It restores every bit of the state, and carries a version and a checksum.
///
/// ```
/// use reburn_metrics::{Saved, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("loss.json");
/// let mut loss = Mean::new().init()?;
/// loss.update([1.0, 3.0])?;
/// loss.save()?.write(&path)?;
///
/// let mut resumed = Mean::new().init()?;
/// resumed.load(&Saved::read(&path)?)?;
/// assert_eq!(resumed.compute()?, Some(2.0));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    #[serde(rename = "version")]
    version: u32,
    /// JSON inside a string, since not every serde format can hold a value of unknown shape.
    #[serde(rename = "definition")]
    definition: String,
    /// Lengths, and floats by their bits, since JSON has no infinity.
    #[serde(rename = "state")]
    state: Vec<u64>,
    #[serde(rename = "checksum")]
    checksum: u32,
}

impl Saved {
    /// Writes a JSON file. If that fails, a file that was there stays whole.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let json = serde_json::to_vec(self).expect("numbers and a string always serialise");
        write_file(path.as_ref(), &json)
    }

    /// Reads a file that [`write`](Self::write) made.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            #[serde(rename = "version")]
            version: u32,
        }
        let place = format!("reading {}", path.as_ref().display());
        let json = std::fs::read(path).map_err(|cause| io_error(&place, cause))?;
        let foreign = |cause| {
            Error::new(ErrorKind::Format, format!("{place}: this is not a saved metric: {cause}"))
        };
        let header: Header = serde_json::from_slice(&json).map_err(foreign)?;
        check_version(header.version).map_err(|error| error.within(&place))?;
        serde_json::from_slice(&json).map_err(foreign)
    }

    pub(crate) fn new(definition: &Value, state: Vec<u64>) -> Self {
        let definition = definition.to_string();
        Self { version: VERSION, checksum: checksum(&definition, &state), definition, state }
    }

    /// The size of the state, which is about what it takes once loaded.
    pub(crate) fn bytes(&self) -> f64 {
        size_of_val(self.state.as_slice()) as f64
    }

    /// Lets `read` consume the state, if it is whole and was saved by the `expected` definition.
    pub(crate) fn open<T>(
        &self,
        expected: &Value,
        read: impl FnOnce(&mut Words) -> Option<T>,
    ) -> Result<T> {
        let damaged =
            || Error::new(ErrorKind::Format, "the saved state is damaged; use another copy");
        check_version(self.version)?;
        if checksum(&self.definition, &self.state) != self.checksum {
            return Err(damaged());
        }
        check_same(expected, &serde_json::from_str(&self.definition).map_err(|_| damaged())?)?;
        let mut words = self.state.iter();
        read(&mut words).filter(|_| words.len() == 0).ok_or_else(damaged)
    }
}

fn check_version(version: u32) -> Result<()> {
    ensure!(
        version == VERSION,
        Format,
        "the state has format version {version}, and this release reads version {VERSION}; \
         upgrade reburn-metrics"
    );
    Ok(())
}

fn checksum(definition: &str, state: &[u64]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(definition.as_bytes());
    state.iter().for_each(|word| hasher.update(&word.to_le_bytes()));
    hasher.finalize()
}

/// Names the first setting in which two described definitions differ.
pub(crate) fn check_same(here: &Value, there: &Value) -> Result<()> {
    fn compare(name: &str, here: &Value, there: &Value) -> Result<()> {
        match (here, there) {
            // A missing setting equals an unset one, so releases can add settings.
            (Value::Object(a), Value::Object(b)) => {
                let keys = a.keys().chain(b.keys());
                keys.into_iter().try_for_each(|key| compare(key, &here[key], &there[key]))
            }
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                a.iter().zip(b).try_for_each(|(a, b)| compare(name, a, b))
            }
            _ => {
                ensure!(
                    here == there,
                    Mismatch,
                    "`{name}` is {here} here and {there} on the other side; configure both alike"
                );
                Ok(())
            }
        }
    }
    compare("definition", here, there)
}

/// Writes under a temporary name and then renames, so that the file is never half there.
pub(crate) fn write_file(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        // `File::create_new` honours the umask, where the default would be private to the owner.
        let create = |path: &Path| std::fs::File::create_new(path);
        let mut file =
            tempfile::Builder::new().make_in(folder.unwrap_or(Path::new(".")), create)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| io_error(&format!("writing {}", path.display()), cause))
}

fn io_error(place: &str, cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("{place}: {cause}"))
}

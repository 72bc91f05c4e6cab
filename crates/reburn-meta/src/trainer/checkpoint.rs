//! The checkpoint file.
//!
//! It starts with the model as an ordinary burnpack, which is all that burn reads. After that:
//!
//! ```text
//! learned (burnpack) | Adam's state (burnpack) | manifest (JSON)
//! | the four parts' lengths (u64 each) | CRC-32 of all before it (u32) | version (u32) | "reburnCP"
//! ```
//!
//! Integers are little-endian. Being one file, it is replaced whole by one rename.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use burn::module::ParamId;
use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use burn::store::{ModuleRecord, RecordError};
use burn::tensor::Bytes;
use reburn_diff::optimizer_step;
use serde::{Deserialize, Serialize};

use super::files::replace;
use super::log::Journal;
use crate::model::{ids, with_ids};
use crate::{Error, MetaModel, Network};

const MAGIC: &[u8; 8] = b"reburnCP";
const VERSION: u32 = 1;

/// What makes two runs the same run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub algorithm: String,
    pub label: String,
    pub seed: u64,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    #[serde(flatten)]
    identity: Identity,
    #[serde(flatten)]
    journal: Journal,
}

/// All that a run needs in order to go on.
pub(super) struct Run<M: Network> {
    /// It has the parameter ids that the caller gave it, which a `ParamGroup` may name.
    pub meta: MetaModel<M>,
    /// The ids that the run began with. The optimizer's state and the file go by these.
    first_ids: Vec<ParamId>,
    optimizer: ModuleOptimizer,
    pub journal: Journal,
}

impl<M: Network> Run<M> {
    pub fn new(meta: MetaModel<M>, optimizer: ModuleOptimizer) -> Self {
        Self { first_ids: ids(&meta), meta, optimizer, journal: Journal::default() }
    }

    pub fn step(&mut self, rate: f64, loss: f64, gradient: MetaModel<M>) {
        let [meta, gradient] = [self.meta.clone(), gradient].map(|m| with_ids(m, &self.first_ids));
        let stepped = optimizer_step(&mut self.optimizer, rate, meta, &gradient);
        self.meta = with_ids(stepped, &ids(&self.meta));
        self.journal.record(loss);
    }

    pub fn save(&self, path: &Path, identity: &Identity) -> Result<(), Error> {
        let encode = || -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
            let manifest = Manifest { identity: identity.clone(), journal: self.journal.clone() };
            let MetaModel { model, learned } = with_ids(self.meta.clone(), &self.first_ids);
            Ok(join([
                &model.into_record().into_bytes()?,
                &learned.into_record().into_bytes()?,
                &self.optimizer.into_bytes()?,
                &serde_json::to_vec(&manifest)?,
            ]))
        };
        replace(path, &encode().map_err(std::io::Error::other).map_err(Error::io("write", path))?)
    }

    /// Continues from the checkpoint at `path`, if there is one. Says whether there was.
    pub fn resume(&mut self, path: &Path, identity: &Identity) -> Result<bool, Error> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            result => result.map_err(Error::io("read", path))?,
        };
        let parts = split(&bytes).map_err(refuse(path))?;
        let Manifest { identity: saved, journal } = serde_json::from_slice(parts[3])
            .map_err(|error| refuse(path)(format!("has an unreadable manifest ({error})")))?;
        if saved != *identity {
            return Err(refuse(path)(format!(
                "belongs to another run ({saved}) than this one ({identity}). Give the same \
                 settings, or choose another folder"
            )));
        }
        let stored = restore(&self.meta, parts).map_err(refuse(path))?;
        self.first_ids = ids(&stored);
        self.meta = with_ids(stored, &ids(&self.meta));
        self.optimizer = self.optimizer.clone().from_bytes(owned(parts[2])).map_err(|error| {
            refuse(path)(format!("has an unreadable optimizer state ({error})"))
        })?;
        self.journal = journal;
        Ok(true)
    }
}

impl<M: Network> MetaModel<M> {
    /// This meta-model with the values in a trainer's checkpoint, learned rates included. For the
    /// model alone, burn's `load_file` reads the same file.
    ///
    /// # Errors
    ///
    /// If the file can't be read, is damaged, or holds another kind of model.
    pub fn load_checkpoint(&self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(Error::io("read", path))?;
        let stored = split(&bytes).and_then(|parts| restore(self, parts)).map_err(refuse(path))?;
        Ok(with_ids(stored, &ids(self)))
    }
}

pub(super) fn refuse(path: &Path) -> impl Fn(String) -> Error {
    move |problem| Error::Checkpoint { path: path.to_owned(), problem }
}

fn restore<M: Network>(like: &MetaModel<M>, parts: [&[u8]; 4]) -> Result<MetaModel<M>, String> {
    // `valid` gives the running statistics cells of their own, which loading writes to.
    let MetaModel { model, learned } = like.valid();
    let load = || -> Result<_, RecordError> {
        let model = model.try_load_record(ModuleRecord::from_bytes(owned(parts[0]))?)?;
        let learned = learned.try_load_record(ModuleRecord::from_bytes(owned(parts[1]))?)?;
        Ok(MetaModel { model, learned }.train())
    };
    load().map_err(|error| format!("doesn't fit this model and algorithm ({error})"))
}

fn owned(bytes: &[u8]) -> Bytes {
    Bytes::from_bytes_vec(bytes.to_vec())
}

fn join(parts: [&[u8]; 4]) -> Vec<u8> {
    let mut bytes = parts.concat();
    bytes.extend(parts.iter().flat_map(|part| (part.len() as u64).to_le_bytes()));
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend(MAGIC);
    bytes
}

fn split(bytes: &[u8]) -> Result<[&[u8]; 4], String> {
    let foreign = || {
        "is cut short, or was not written by this trainer. Restore it from a copy, or choose \
         another folder"
            .to_owned()
    };
    let bytes = bytes.strip_suffix(MAGIC).ok_or_else(foreign)?;
    let (bytes, version) = bytes.split_last_chunk().ok_or_else(foreign)?;
    let version = u32::from_le_bytes(*version);
    if version != VERSION {
        return Err(format!(
            "has format version {version}, and this release reads {VERSION}. Upgrade reburn"
        ));
    }
    let (bytes, checksum) = bytes.split_last_chunk().ok_or_else(foreign)?;
    if u32::from_le_bytes(*checksum) != crc32fast::hash(bytes) {
        return Err("is damaged: its checksum is wrong. Restore it from a copy".to_owned());
    }
    let (mut rest, lengths) = bytes.split_last_chunk::<32>().ok_or_else(foreign)?;
    let mut parts: [&[u8]; 4] = [&[]; 4];
    for (part, length) in parts.iter_mut().zip(lengths.as_chunks().0) {
        let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| foreign())?;
        (*part, rest) = rest.split_at_checked(length).ok_or_else(foreign)?;
    }
    Ok(parts)
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, seed {}, label {:?}", self.algorithm, self.seed, self.label)
    }
}

//! The checkpoint file.
//!
//! It starts with the model as an ordinary burnpack, which is all that burn reads. After that:
//!
//! ```text
//! learned (burnpack) | Adam's state (burnpack) | manifest (JSON) | unrounded (burnpack)
//! | the five parts' lengths (u64 each) | CRC-32 of all before it (u32) | version (u32) | "reburnCP"
//! ```
//!
//! Integers are little-endian. Being one file, it is replaced whole by one rename.
//!
//! `unrounded` is the f32 weights behind a model in half precision, and is empty for any other.
//! Version 1 has no such part, and its manifest has no `settings`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use burn::module::{Param, ParamId};
use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use burn::store::ModuleRecord;
use burn::tensor::Bytes;
use serde::{Deserialize, Serialize};

use super::files::replace;
use super::log::Journal;
use crate::leaves::Leaves;
use crate::meta_learner::outer_step;
use crate::mode::{is_on_autodiff, trainable};
use crate::model::{distinct_ids, ids, with_ids};
use crate::origin::{ALGORITHM, Bearing, Stored};
use crate::precision::{is_half, wide, wide_leaves};
use crate::{Error, MetaModel, Network};

const MAGIC: &[u8; 8] = b"reburnCP";
const VERSION: u32 = 2;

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
    #[serde(default)]
    settings: Stored,
    #[serde(flatten)]
    journal: Journal,
}

/// A checkpoint's parts, still encoded.
struct Parts<'a> {
    model: &'a [u8],
    learned: &'a [u8],
    optimizer: &'a [u8],
    manifest: &'a [u8],
    unrounded: &'a [u8],
}

/// All that a run needs in order to go on.
pub(super) struct Run<M: Network> {
    /// It has the parameter ids that the caller gave it, which a `ParamGroup` may name.
    pub meta: MetaModel<M>,
    /// The [`distinct_ids`] that the run began with. The optimizer's state and the file go by these.
    first_ids: Vec<ParamId>,
    optimizer: ModuleOptimizer,
    /// See [`outer_step`].
    unrounded: Leaves,
    pub journal: Journal,
}

impl<M: Network> Run<M> {
    pub fn new(meta: MetaModel<M>, optimizer: ModuleOptimizer) -> Self {
        let (first_ids, unrounded) = (distinct_ids(&meta), Leaves::new());
        Self { meta, first_ids, optimizer, unrounded, journal: Journal::default() }
    }

    pub fn step(&mut self, rate: f64, loss: f64, gradient: MetaModel<M>) {
        let [meta, gradient] = [self.meta.clone(), gradient].map(|m| with_ids(m, &self.first_ids));
        let stepped = outer_step(&mut self.optimizer, rate, &meta, &gradient, &mut self.unrounded);
        self.meta = with_ids(stepped, &ids(&self.meta));
        self.journal.record(loss);
    }

    pub fn save(&self, path: &Path, identity: &Identity) -> Result<(), Error> {
        let encode = || -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
            let MetaModel { model, learned, origin } = with_ids(self.meta.clone(), &self.first_ids);
            let (settings, journal) = (origin.unwrap_or_default().stored(), self.journal.clone());
            let manifest = Manifest { identity: identity.clone(), settings, journal };
            let unrounded = match &self.unrounded[..] {
                [] => owned(&[]),
                leaves => as_params(leaves).into_record().into_bytes()?,
            };
            Ok(join(Parts {
                model: &model.into_record().into_bytes()?,
                learned: &learned.into_record().into_bytes()?,
                optimizer: &self.optimizer.into_bytes()?,
                manifest: &serde_json::to_vec(&manifest)?,
                unrounded: &unrounded,
            }))
        };
        replace(path, &encode().map_err(std::io::Error::other).map_err(Error::io("write", path))?)
    }

    /// Continues from the checkpoint at `path`, if there is one. Says whether there was.
    pub fn resume(&mut self, path: &Path, identity: &Identity) -> Result<bool, Error> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            result => result.map_err(Error::io("read", path))?,
        };
        self.continue_from(&bytes, identity).map_err(refuse(path))?;
        Ok(true)
    }

    fn continue_from(&mut self, bytes: &[u8], identity: &Identity) -> Result<(), String> {
        let parts = split(bytes)?;
        let Manifest { identity: saved, settings, journal } = parts.manifest()?;
        if saved != *identity {
            return Err(format!(
                "belongs to another run ({saved}) than this one ({identity}). Give the same \
                 settings, or choose another folder"
            ));
        }
        let stored = parts.restore(&self.meta, &settings, Bearing::Training)?;
        self.first_ids = distinct_ids(&stored);
        self.meta = with_ids(stored, &ids(&self.meta));
        self.optimizer = (self.optimizer.clone().from_bytes(owned(parts.optimizer)))
            .map_err(|error| format!("has an unreadable optimizer state ({error})"))?;
        if !parts.unrounded.is_empty() {
            let unrounded = load(as_params(&wide_leaves(&self.meta.valid())), parts.unrounded)?;
            self.unrounded = unrounded.iter().map(Param::val).collect();
        }
        self.journal = journal;
        Ok(())
    }
}

impl<M: Network> MetaModel<M> {
    /// This meta-model with the values in a trainer's checkpoint, learned rates included, on the
    /// same device. For the model alone, burn's `load_file` reads the same file.
    ///
    /// # Errors
    ///
    /// If the file can't be read, is damaged, or holds another kind of model. Also if the learner
    /// that made this meta-model would predict otherwise than the one that was trained: it has
    /// another algorithm, inner rate, group, normalization or proximal strength.
    pub fn load_checkpoint(&self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(Error::io("read", path))?;
        let restore = |parts: Parts| {
            let Manifest { identity, mut settings, .. } = parts.manifest()?;
            // This is the one setting that version 1 has.
            settings.entry(ALGORITHM.into()).or_insert(identity.algorithm);
            parts.restore(self, &settings, Bearing::Predictions)
        };
        Ok(with_ids(split(&bytes).and_then(restore).map_err(refuse(path))?, &ids(self)))
    }
}

pub(super) fn refuse(path: &Path) -> impl Fn(String) -> Error {
    move |problem| Error::Checkpoint { path: path.to_owned(), problem }
}

impl Parts<'_> {
    fn manifest(&self) -> Result<Manifest, String> {
        serde_json::from_slice(self.manifest)
            .map_err(|error| format!("has an unreadable manifest ({error})"))
    }

    /// `like` with the stored values, if its settings agree with the stored ones up to a bearing.
    fn restore<M: Network>(
        &self,
        like: &MetaModel<M>,
        settings: &Stored,
        up_to: Bearing,
    ) -> Result<MetaModel<M>, String> {
        // `valid` gives the running statistics cells of their own, which loading writes to.
        let MetaModel { model, learned, origin } = like.valid();
        let model = load(model, self.model)?;
        if let Some(differences) = origin.as_ref().and_then(|now| now.differences(settings, up_to))
        {
            return Err(format!(
                "was trained with other settings ({differences}). Give the same settings, or read \
                 the model alone with burn's `load_file`"
            ));
        }
        // Version 1 has learned values in the model's type, even if that is a half one.
        let widen = |(stored, like): (Param<Tensor<1>>, &Param<Tensor<1>>)| {
            if is_half(like.dtype()) { stored } else { stored.map(wide) }
        };
        let learned = load(learned, self.learned)?.into_iter().zip(&like.learned).map(widen);
        let stored = MetaModel { model, learned: learned.collect(), origin };
        Ok(trainable(&stored, is_on_autodiff(like)))
    }
}

fn load<M: Module>(like: M, bytes: &[u8]) -> Result<M, String> {
    let loaded = ModuleRecord::from_bytes(owned(bytes)).and_then(|it| like.try_load_record(it));
    loaded.map_err(|error| format!("doesn't fit this model and algorithm ({error})"))
}

fn as_params(leaves: &[Tensor<1>]) -> Vec<Param<Tensor<1>>> {
    leaves.iter().cloned().map(Param::from_tensor).collect()
}

fn owned(bytes: &[u8]) -> Bytes {
    Bytes::from_bytes_vec(bytes.to_vec())
}

fn join(Parts { model, learned, optimizer, manifest, unrounded }: Parts) -> Vec<u8> {
    let parts = [model, learned, optimizer, manifest, unrounded];
    let mut bytes = parts.concat();
    bytes.extend(parts.iter().flat_map(|part| (part.len() as u64).to_le_bytes()));
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend(MAGIC);
    bytes
}

fn split(bytes: &[u8]) -> Result<Parts<'_>, String> {
    let foreign = || {
        "is cut short, or was not written by this trainer. Restore it from a copy, or choose \
         another folder"
            .to_owned()
    };
    let bytes = bytes.strip_suffix(MAGIC).ok_or_else(foreign)?;
    let (bytes, version) = bytes.split_last_chunk().ok_or_else(foreign)?;
    let count = match u32::from_le_bytes(*version) {
        1 => 4,
        VERSION => 5,
        version => {
            return Err(format!(
                "has format version {version}, and this release reads 1 to {VERSION}. Upgrade reburn"
            ));
        }
    };
    let (bytes, checksum) = bytes.split_last_chunk().ok_or_else(foreign)?;
    if u32::from_le_bytes(*checksum) != crc32fast::hash(bytes) {
        return Err("is damaged: its checksum is wrong. Restore it from a copy".to_owned());
    }
    let end = bytes.len().checked_sub(count * size_of::<u64>()).ok_or_else(foreign)?;
    let (mut rest, lengths) = bytes.split_at(end);
    let mut parts: [&[u8]; 5] = [&[]; 5];
    for (part, length) in parts.iter_mut().zip(lengths.as_chunks().0) {
        let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| foreign())?;
        (*part, rest) = rest.split_at_checked(length).ok_or_else(foreign)?;
    }
    let [model, learned, optimizer, manifest, unrounded] = parts;
    Ok(Parts { model, learned, optimizer, manifest, unrounded })
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, seed {}, label {:?}", self.algorithm, self.seed, self.label)
    }
}

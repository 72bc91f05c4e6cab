//! The checkpoint file.
//!
//! It starts with the model as an ordinary burnpack, which is all that burn reads. After that:
//!
//! ```text
//! learned (burnpack) | the optimizer's state (burnpack) | manifest (JSON) | unrounded (burnpack) | leader
//! | the six parts' lengths (u64 each) | CRC-32 of all before it (u32) | version (u32) | "reburnCP"
//! ```
//!
//! Integers are little-endian. Being one file, it is replaced whole by one rename.
//!
//! `unrounded` is the f32 weights behind a model in half precision, and is empty for any other.
//! `leader` is a *snapshot* of the model that leads the validations, if there is one: a file of this
//! same format with only a model, its learned values and a manifest, as `best.bpk` is.
//!
//! Version 2 has no `leader`, and its optimizer is Adam. Version 1 has no `unrounded` either, and its
//! manifest has no `settings`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use burn::module::Param;
use burn::optim::OptimizerRecord;
use burn::prelude::*;
use burn::store::ModuleRecord;
use burn::tensor::Bytes;
use reburn_diff::tree;
use serde::{Deserialize, Serialize};

use super::TrainerConfig;
use super::best::{Contest, Standing};
use super::files::replace;
use super::log::Journal;
use super::optimizer::OPTIMIZER;
use super::run::Run;
use super::update::Updater;
use crate::mode::{is_on_autodiff, trainable};
use crate::model::{distinct_ids, ids, with_ids};
use crate::origin::{ALGORITHM, Bearing, Stored};
use crate::precision::{is_half, wide, wide_leaves};
use crate::{Error, MetaModel, Network};

const MAGIC: &[u8; 8] = b"reburnCP";
const VERSION: u32 = 3;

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
    #[serde(default)]
    standing: Standing,
    /// The paths of the tensors in the optimizer's [packs](super::packs), if it has any.
    #[serde(default)]
    packed: Option<Vec<String>>,
}

/// A checkpoint's parts, still encoded.
#[derive(Default)]
struct Parts<'a> {
    model: &'a [u8],
    learned: &'a [u8],
    optimizer: &'a [u8],
    manifest: &'a [u8],
    unrounded: &'a [u8],
    leader: &'a [u8],
}

type Encoded = Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;

impl<M: Network> Run<M> {
    /// Writes the checkpoint of a run that has caught up with its device.
    pub fn save(&self, path: &Path, identity: &Identity) -> Result<(), Error> {
        let encode = || -> Encoded {
            let Contest { leader, standing, .. } = &self.contest;
            let manifest = Manifest {
                standing: *standing,
                packed: self.updater.is_packed().then(|| trained_paths(&self.meta)),
                ..self.manifest(identity, self.journal.clone())
            };
            let unrounded = match &self.updater.unrounded[..] {
                [] => owned(&[]),
                leaves => as_params(leaves).into_record().into_bytes()?,
            };
            let leader = standing.leader.zip(leader.as_ref());
            let leader = leader.map(|leader| self.snapshot(leader, identity)).transpose()?;
            let rest = Parts {
                optimizer: &self.updater.optimizer.into_bytes()?,
                unrounded: &unrounded,
                leader: &leader.unwrap_or_default(),
                ..Parts::default()
            };
            self.encode(&self.meta, &manifest, rest)
        };
        write(path, encode())
    }

    /// Writes a snapshot of the model of a step.
    pub fn save_snapshot(
        &self,
        path: &Path,
        model: (usize, &MetaModel<M>),
        identity: &Identity,
    ) -> Result<(), Error> {
        write(path, self.snapshot(model, identity))
    }

    fn snapshot(&self, (step, meta): (usize, &MetaModel<M>), identity: &Identity) -> Encoded {
        self.encode(meta, &self.manifest(identity, self.journal.up_to(step)), Parts::default())
    }

    fn manifest(&self, identity: &Identity, journal: Journal) -> Manifest {
        let (identity, settings) = (identity.clone(), self.meta.origin.clone().unwrap_or_default());
        let standing = Standing::default();
        Manifest { identity, settings: settings.stored(), journal, standing, packed: None }
    }

    fn encode(&self, meta: &MetaModel<M>, manifest: &Manifest, rest: Parts) -> Encoded {
        let MetaModel { model, learned, .. } = with_ids(meta.clone(), &self.updater.first_ids);
        Ok(join(Parts {
            model: &model.into_record().into_bytes()?,
            learned: &learned.into_record().into_bytes()?,
            manifest: &serde_json::to_vec(manifest)?,
            ..rest
        }))
    }

    /// Continues from the checkpoint at `path`, if there is one. Says whether there was.
    pub fn resume(
        &mut self,
        path: &Path,
        config: &TrainerConfig,
        identity: &Identity,
    ) -> Result<bool, Error> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            result => result.map_err(Error::io("read", path))?,
        };
        self.continue_from(&bytes, config, identity).map_err(refuse(path))?;
        Ok(true)
    }

    fn continue_from(
        &mut self,
        bytes: &[u8],
        config: &TrainerConfig,
        identity: &Identity,
    ) -> Result<(), String> {
        let parts = split(bytes)?;
        let Manifest { identity: saved, mut settings, journal, standing, packed } =
            parts.manifest()?;
        if saved != *identity {
            return Err(format!(
                "belongs to another run ({saved}) than this one ({identity}). Give the same \
                 settings, or choose another folder"
            ));
        }
        if parts.optimizer.is_empty() {
            return Err("holds a best model, without an optimizer's state. Read it with \
                        `load_checkpoint`, and start a new run from that"
                .into());
        }
        settings.entry(OPTIMIZER.into()).or_insert("Adam".into());
        let own_ids = ids(&self.meta);
        let restore = |parts: &Parts| parts.restore(&self.meta, &settings, Bearing::Training);
        let stored = restore(&parts)?;
        let leader = standing.leader.map(|_| restore(&split(parts.leader)?)).transpose()?;

        let first_ids = distinct_ids(&stored);
        self.meta = with_ids(stored, &own_ids);
        let trained = trained_paths(&self.meta);
        if let Some(packed) = packed.as_ref().filter(|packed| **packed != trained) {
            return Err(format!(
                "trained the parameters {packed:?}, not {trained:?}. Freeze the same ones, or read \
                 it with `load_checkpoint` and start a new run from that"
            ));
        }
        let unrounded = match parts.unrounded {
            [] => Vec::new(),
            bytes => load(as_params(&wide_leaves(&self.meta.valid())), bytes)?,
        };
        let unrounded = unrounded.iter().map(Param::val).collect();
        config.optimizer.check_restorable(&self.meta)?;
        self.updater = Updater::new(config, &self.meta, first_ids, unrounded, packed.is_some());
        self.updater.load(parts.optimizer)?;
        self.contest = Contest::new(leader.map(|leader| with_ids(leader, &own_ids)), standing);
        self.journal = journal;
        Ok(())
    }
}

impl Updater {
    fn load(&mut self, bytes: &[u8]) -> Result<(), String> {
        let record = OptimizerRecord::from_bytes(owned(bytes))
            .map_err(|error| format!("has an unreadable optimizer state ({error})"))?;
        let stored = record.len();
        self.optimizer = self.optimizer.clone().load_record(record);
        // burn drops in silence what an optimizer has no place for.
        match self.optimizer.to_record().len() {
            loaded if loaded == stored => Ok(()),
            loaded => Err(format!(
                "has an optimizer state of {stored} tensors, of which this optimizer takes \
                 {loaded}. Give the same optimizer"
            )),
        }
    }
}

fn trained_paths<M: Network>(meta: &MetaModel<M>) -> Vec<String> {
    tree::describe(meta).into_iter().map(|leaf| leaf.path).collect()
}

fn write(path: &Path, encoded: Encoded) -> Result<(), Error> {
    replace(path, &encoded.map_err(std::io::Error::other).map_err(Error::io("write", path))?)
}

impl<M: Network> MetaModel<M> {
    /// This meta-model with the values in a trainer's `checkpoint.bpk` or `best.bpk`, learned rates
    /// included, on the same device. For the model alone, burn's `load_file` reads the same file.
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

fn join(Parts { model, learned, optimizer, manifest, unrounded, leader }: Parts) -> Vec<u8> {
    let parts = [model, learned, optimizer, manifest, unrounded, leader];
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
        2 => 5,
        VERSION => 6,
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
    let mut parts: [&[u8]; 6] = [&[]; 6];
    for (part, length) in parts.iter_mut().zip(lengths.as_chunks().0) {
        let length = usize::try_from(u64::from_le_bytes(*length)).map_err(|_| foreign())?;
        (*part, rest) = rest.split_at_checked(length).ok_or_else(foreign)?;
    }
    // The checksum leaves out the version, on which the number of parts depends.
    if !rest.is_empty() {
        return Err("is damaged: its parts don't fill it. Restore it from a copy".to_owned());
    }
    let [model, learned, optimizer, manifest, unrounded, leader] = parts;
    Ok(Parts { model, learned, optimizer, manifest, unrounded, leader })
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, seed {}, label {:?}", self.algorithm, self.seed, self.label)
    }
}

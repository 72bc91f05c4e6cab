//! A pretrained model's files: where they come from, and what their tensors are called.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use burn::prelude::*;
use burn::tensor::DType;
use burn_store::{
    FloatCastAdapter, KeyRemapper, ModuleAdapter, ModuleSnapshot, PyTorchToBurnAdapter,
    SafetensorsStore,
};
use hf_hub::{HFClientSync, split_id};
use reburn_examples::{cache, note};

use crate::encoder::{Encoder, EncoderConfig};

/// The model that is downloaded, by its name on the Hugging Face Hub.
pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];

/// From the names in `transformers` to the fields of [`Encoder`], applied in this order.
const NAMES: [(&str, &str); 12] = [
    (r"^bert\.", ""),
    (r"^embeddings\.word_embeddings", "words"),
    (r"^embeddings\.position_embeddings", "positions"),
    (r"^embeddings\.token_type_embeddings", "segments"),
    (r"^embeddings\.LayerNorm", "norm"),
    (r"^encoder\.layer", "layers"),
    (r"attention\.self\.", ""),
    (r"attention\.output\.dense", "mix"),
    (r"attention\.output\.LayerNorm", "mixed_norm"),
    (r"intermediate\.dense", "widen"),
    (r"output\.dense", "narrow"),
    (r"output\.LayerNorm", "norm"),
];

/// The three files that a model needs.
pub(crate) struct Files {
    folder: PathBuf,
    /// Those that are not in the folder yet, by name.
    downloaded: BTreeMap<&'static str, Vec<u8>>,
}

impl Files {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let advice = format!(
            "give --model a folder with {}, or leave it out to download {DEFAULT_MODEL}",
            FILES.join(", ")
        );
        ensure!(folder.is_dir(), "there is no folder {}; {advice}", folder.display());
        for name in FILES {
            ensure!(folder.join(name).is_file(), "{} has no {name}; {advice}", folder.display());
        }
        Ok(Self { folder: folder.into(), downloaded: BTreeMap::new() })
    }

    /// Fetches into memory what the user's cache lacks. The Hub's own cache is not used, since a
    /// killed download leaves a part of a file there.
    pub fn download() -> Result<Self> {
        let (owner, model) = split_id(DEFAULT_MODEL);
        let folder = cache::folder(model).context("there is no cache folder; pass --model")?;
        let fetch = |name: &'static str| {
            note!("Downloading {name} of {DEFAULT_MODEL}");
            let bytes = HFClientSync::new().and_then(|hub| {
                hub.model(owner, model).download_file_to_bytes().filename(name).send()
            });
            let bytes = bytes.map_err(|error| anyhow!("{} ({error})", failed_download(name)))?;
            Ok((name, bytes.into()))
        };
        let missing = FILES.into_iter().filter(|name| !folder.join(name).is_file());
        Ok(Self { downloaded: missing.map(fetch).collect::<Result<_>>()?, folder })
    }

    /// Reads a file, and names it in any error of `parse`.
    pub fn load<T>(&self, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        if let Some(bytes) = self.downloaded.get(name) {
            return parse(bytes.clone()).with_context(|| failed_download(name));
        }
        let path = self.folder.join(name);
        let parsed = fs::read(&path).map_err(Into::into).and_then(parse);
        parsed.with_context(|| format!("cannot use {}", path.display()))
    }

    /// Writes what was downloaded, once it has proved to be a model.
    pub fn keep(self) -> Result<()> {
        let store = |(name, bytes): (_, Vec<u8>)| cache::store(&self.folder.join(name), &bytes);
        self.downloaded.into_iter().try_for_each(store)
    }
}

fn failed_download(name: &str) -> String {
    format!(
        "cannot download {name} of {DEFAULT_MODEL}; try again, or give --model a folder with a copy"
    )
}

/// An encoder in f32, from a safetensors file as `transformers` writes it.
pub(crate) fn encoder(config: &EncoderConfig, file: Vec<u8>, device: &Device) -> Result<Encoder> {
    const ADVICE: &str = "copy all of the model's files again, from one model";
    // Half precision is the smallest that a weight comes in.
    ensure!(
        2.0 * config.weights() <= file.len() as f64,
        "its {} bytes are too few for the model in config.json; {ADVICE}",
        file.len()
    );
    let mut store = SafetensorsStore::from_bytes(Some(file))
        .remap(KeyRemapper::from_patterns(NAMES.to_vec())?)
        .with_from_adapter(PyTorchToBurnAdapter.chain(FloatCastAdapter::to(DType::F32)))
        .validate(false)
        .allow_partial(true);
    let mut encoder = config.init(device);
    let loaded = encoder.load_from(&mut store);
    let loaded = loaded.map_err(|error| anyhow!("it is damaged ({error}); {ADVICE}"))?;
    // A pooler or a language model's head may be left over, but not a layer.
    let faults = [
        loaded.errors.first().map(ToString::to_string),
        loaded.missing.first().map(|(name, _)| format!("it lacks {name}")),
        loaded.unused.iter().any(|name| name.starts_with("layers.")).then(|| {
            format!("it has more than the tensors of {} layers", config.num_hidden_layers)
        }),
    ];
    if let Some(fault) = faults.into_iter().flatten().next() {
        bail!("it does not fit config.json ({fault}); {ADVICE}");
    }
    Ok(encoder)
}

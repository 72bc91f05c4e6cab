//! A pretrained model's files: where they come from, and what their tensors are called.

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

use crate::encoder::{Encoder, EncoderConfig};

/// The model that is downloaded, by its name on the Hugging Face Hub.
pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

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

/// The paths of the three files that a model needs.
pub(crate) struct Files {
    pub config: PathBuf,
    pub tokenizer: PathBuf,
    pub weights: PathBuf,
}

impl Files {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let advice = format!(
            "give --model a folder with {}, or leave it out to download {DEFAULT_MODEL}",
            FILES.join(", ")
        );
        ensure!(folder.is_dir(), "there is no folder {}; {advice}", folder.display());
        Self::each(|name| {
            let path = folder.join(name);
            ensure!(path.is_file(), "{} has no {name}; {advice}", folder.display());
            Ok(path)
        })
    }

    /// Those that are in the Hub's cache, and are current, are not fetched again.
    pub fn download() -> Result<Self> {
        let (owner, model) = split_id(DEFAULT_MODEL);
        let repository = HFClientSync::new()?.model(owner, model);
        Self::each(|name| {
            repository.download_file().filename(name).send().map_err(|error| {
                anyhow!(
                    "cannot download {name} of {DEFAULT_MODEL} ({error}); try again, or give \
                     --model a folder with a copy"
                )
            })
        })
    }

    fn each(find: impl Fn(&str) -> Result<PathBuf>) -> Result<Self> {
        let [config, tokenizer, weights] = FILES;
        Ok(Self { config: find(config)?, tokenizer: find(tokenizer)?, weights: find(weights)? })
    }
}

/// Reads a file, and names it in any error of `parse`.
pub(crate) fn load<T>(path: &Path, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
    let parsed = fs::read(path).map_err(Into::into).and_then(parse);
    parsed.with_context(|| format!("cannot use {}", path.display()))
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

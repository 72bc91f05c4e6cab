//! An encoder with its tokenizer.

use std::path::Path;

use anyhow::{Context, Error, Result, bail, ensure};
use burn::prelude::*;
use reburn::diff::{Compiled, Settings, compile, constant};
use tokenizers::Tokenizer;

use crate::encoder::{Encoder, EncoderConfig};
use crate::source::{self, CONFIG, Files, TOKENIZER, WEIGHTS};
use crate::text::excerpt;
use crate::{Adapters, Line, Sentences};

/// The sentences that one call embeds: about a thousand tokens, which pays for reading the weights.
const BATCH: usize = 64;

/// A BERT encoder and its tokenizer. It is never changed, and may be shared between threads.
///
/// It computes with the [`Settings`] that were in force when it was made.
pub struct Pretrained {
    config: EncoderConfig,
    tokenizer: Tokenizer,
    encoder: Encoder,
    embed: Compiled<(Adapters, Sentences), Tensor<2>>,
    fingerprint: u32,
    device: Device,
}

/// A sentence that the model can read, from [`Pretrained::tokenize`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tokens(Vec<u32>);

impl Tokens {
    /// The ids, special tokens included. There is at least one.
    pub fn ids(&self) -> &[u32] {
        &self.0
    }
}

impl Pretrained {
    /// Loads `config.json`, `tokenizer.json` and `model.safetensors` from a folder. With none, it
    /// takes those of [`DEFAULT_MODEL`](crate::DEFAULT_MODEL) from the user's cache, or else from the
    /// Hugging Face Hub.
    ///
    /// # Errors
    ///
    /// If a file is missing or damaged, the files disagree, or the model is no plain BERT.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// let model = reburn_intents::Pretrained::load(None, &burn::tensor::Device::flex())?;
    /// let embeddings = model.embed(&model.adapters(8)?, &[&model.tokenize("Where is my card?")?])?;
    /// assert_eq!(embeddings[0].len(), 384);
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn load(folder: Option<&Path>, device: &Device) -> Result<Self> {
        let files = folder.map_or_else(Files::download, Files::in_folder)?;
        let mut checksum = crc32fast::Hasher::new();
        let config = files.load(CONFIG, |json| EncoderConfig::parse(&json))?;
        let tokenizer = files.load(TOKENIZER, |json| tokenizer(&json, &config))?;
        let encoder = files.load(WEIGHTS, |file| {
            checksum.update(&file);
            source::encoder(&config, file, device)
        })?;
        files.keep()?;
        Ok(Self::new(config, tokenizer, encoder, checksum.finalize(), device))
    }

    /// A model with random weights, from the contents of a `config.json` and a `tokenizer.json`.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load).
    pub fn random(config: &str, tokenizer_json: &str, device: &Device) -> Result<Self> {
        let config = EncoderConfig::parse(config.as_bytes())?;
        let tokenizer = tokenizer(tokenizer_json.as_bytes(), &config)?;
        let encoder = config.init(device);
        Ok(Self::new(config, tokenizer, encoder, 0, device))
    }

    fn new(
        config: EncoderConfig,
        tokenizer: Tokenizer,
        encoder: Encoder,
        fingerprint: u32,
        device: &Device,
    ) -> Self {
        let encoder = encoder.no_grad();
        let forward = traceable(encoder.clone());
        let embed = compile(move |(adapters, sentences): (Adapters, Sentences)| {
            forward(&adapters, sentences)
        });
        let embed = embed.with_settings(Settings::current());
        Self { config, tokenizer, encoder, embed, fingerprint, device: device.clone() }
    }

    /// A checksum of the weights that were loaded.
    pub fn fingerprint(&self) -> u32 {
        self.fingerprint
    }

    /// The most tokens that a sentence may have.
    pub fn limit(&self) -> usize {
        self.config.max_position_embeddings
    }

    /// New adapters, drawn from the device's seed. They leave the embeddings as they are.
    ///
    /// # Errors
    ///
    /// If the rank is zero, or above the model's width.
    pub fn adapters(&self, rank: usize) -> Result<Adapters> {
        let width = self.config.width();
        ensure!(
            (1..=width).contains(&rank),
            "adapters cannot have rank {rank}; choose from 1 to {width}, the model's width"
        );
        Ok(Adapters::new(&self.encoder, self.fingerprint, rank, &self.device))
    }

    /// A sentence's tokens. None is ever cut off.
    ///
    /// # Errors
    ///
    /// If there are more than the [`limit`](Self::limit), or none.
    pub fn tokenize(&self, text: &str) -> Result<Tokens> {
        let limit = self.limit();
        // Each word is a token or more, so counting words spares us tokenizing a whole book.
        if text.split_whitespace().nth(limit).is_none() {
            let encoding = self.tokenizer.encode_fast(text, true).map_err(Error::from_boxed)?;
            let ids = encoding.get_ids();
            ensure!(!ids.is_empty(), "{} has nothing that the model reads", excerpt(text));
            if ids.len() <= limit {
                return Ok(Tokens(ids.to_vec()));
            }
        }
        bail!("{} is longer than the model's limit of {limit} tokens; shorten it", excerpt(text))
    }

    /// The tokens of what was read from a file.
    ///
    /// # Errors
    ///
    /// As [`tokenize`](Self::tokenize), with the file and the line.
    pub fn tokenize_all(&self, lines: &[Line], file: &Path) -> Result<Vec<Tokens>> {
        let tokenize = |Line { number, text }: &Line| {
            self.tokenize(text).with_context(|| format!("{}, line {number}", file.display()))
        };
        lines.iter().map(tokenize).collect()
    }

    /// For each sentence, the mean of its last hidden states, scaled to length 1.
    ///
    /// # Errors
    ///
    /// If the adapters belong to another encoder, an embedding is not finite, or memory runs out.
    pub fn embed(&self, adapters: &Adapters, sentences: &[&Tokens]) -> Result<Vec<Vec<f32>>> {
        ensure!(
            adapters.fingerprint() == self.fingerprint,
            "the adapters were trained on another model; use the one that they were trained on"
        );
        let mut embeddings = Vec::with_capacity(sentences.len());
        for batch in sentences.chunks(BATCH) {
            let embedded = self.embed.try_call(&(adapters.clone(), self.pack(batch)))?;
            let values: Vec<f32> = embedded.into_data().iter().collect();
            ensure!(
                values.iter().all(|value| value.is_finite()),
                "an embedding is not finite: the model's weights are damaged, or a rate is too high"
            );
            embeddings.extend(values.chunks(self.config.width()).map(<[f32]>::to_vec));
        }
        Ok(embeddings)
    }

    /// [`embed`](Self::embed), for use inside a transform.
    pub(crate) fn forward(&self) -> impl Forward + use<> {
        traceable(self.encoder.clone())
    }

    pub(crate) fn pack(&self, sentences: &[&Tokens]) -> Sentences {
        Sentences::pack(sentences, &self.device)
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }
}

/// A function that gives embeddings inside a transform.
pub(crate) trait Forward:
    Fn(&Adapters, Sentences) -> Tensor<2> + Clone + Send + Sync + 'static
{
}

impl<F: Fn(&Adapters, Sentences) -> Tensor<2> + Clone + Send + Sync + 'static> Forward for F {}

/// The encoder is a constant, so no derivative of it is formed, and no call has to look it over.
fn traceable(encoder: Encoder) -> impl Forward {
    move |adapters: &Adapters, sentences: Sentences| constant(&encoder).forward(adapters, sentences)
}

fn tokenizer(json: &[u8], config: &EncoderConfig) -> Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_bytes(json).map_err(Error::from_boxed)?;
    // The file may ask for both.
    tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;
    let largest = tokenizer.get_vocab(true).into_values().max().unwrap_or(0);
    ensure!(
        (largest as usize) < config.vocab_size,
        "it has the id {largest}, but the model knows only {} tokens; use the model's own tokenizer",
        config.vocab_size
    );
    Ok(tokenizer)
}

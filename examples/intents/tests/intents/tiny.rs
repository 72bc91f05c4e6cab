//! The tiny model of `fixtures/tiny.py`, and data for it.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use burn::prelude::*;
use reburn_intents::{Pretrained, Tokens};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::program::{Example, numbers};

pub static FIXTURE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../fixtures/tiny.json")).unwrap());

/// The script's numbers between -1/2 and 1/2.
pub fn noise(seed: usize, count: usize) -> Vec<f32> {
    let number = |k: usize| ((k * k * 7919 + k * 104_729 + seed) % 2003) as f32 / 2003.0 - 0.5;
    (31 * seed..).take(count).map(number).collect()
}

/// The model's safetensors file. `rename` may change a tensor's name.
pub fn weights(rename: impl Fn(&str) -> String) -> Vec<u8> {
    let tensors: Vec<(String, Vec<usize>)> =
        serde_json::from_value(FIXTURE["tensors"].clone()).unwrap();
    let (mut header, mut data) = (Map::new(), Vec::new());
    for (seed, (name, shape)) in tensors.into_iter().enumerate() {
        let (start, mean) = (data.len(), f32::from(name.ends_with("LayerNorm.weight")));
        let values = noise(seed, shape.iter().product());
        data.extend(values.into_iter().flat_map(|value| (value + mean).to_le_bytes()));
        let entry = json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] });
        header.insert(rename(&name), entry);
    }
    let header = serde_json::to_vec(&header).unwrap();
    [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
}

/// The names and contents of the model's files.
pub fn files() -> [(&'static str, Vec<u8>); 3] {
    [
        ("config.json", FIXTURE["config"].to_string().into()),
        ("tokenizer.json", FIXTURE["tokenizer"].to_string().into()),
        ("model.safetensors", weights(str::to_owned)),
    ]
}

pub fn write(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    files().into_iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
}

pub fn model(device: &Device) -> Pretrained {
    let folder = TempDir::new().unwrap();
    write(folder.path());
    Pretrained::load(Some(folder.path()), device).unwrap()
}

/// The fixture's sentences.
pub fn sentences(model: &Pretrained) -> Vec<Tokens> {
    let texts = FIXTURE["sentences"].as_array().unwrap();
    texts.iter().map(|text| model.tokenize(text.as_str().unwrap()).unwrap()).collect()
}

/// A matrix of the fixture's, row by row.
pub fn matrix(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().flat_map(numbers).collect()
}

pub fn flattened(embeddings: Vec<Vec<f32>>) -> Vec<f64> {
    embeddings.into_iter().flatten().map(f64::from).collect()
}

/// Eight intents of six sentences, in which one word tells the intent and two mislead. All are
/// equally long, so a run compiles few programs.
pub fn csv() -> String {
    let others = ["my", "is", "new", "late", "help", "up"];
    let rows = ["card", "lost", "top", "pay", "cash", "fee", "rate", "pin"].map(|word| {
        let row = |n: usize| format!("{} {word} {},{word}\n", others[n], others[(n + 1) % 6]);
        (0..others.len()).map(row).collect::<String>()
    });
    format!("text,category\n{}", rows.concat())
}

/// The program, with the folder `model` and the file `data.csv` beside it.
pub fn intents() -> Example {
    let flags = "--ways 2 --test-queries 2 --test-tasks 8 --rank 2";
    let intents = Example::new(env!("CARGO_BIN_EXE_intents"), flags);
    write(&intents.path("model"));
    fs::write(intents.path("data.csv"), csv()).unwrap();
    intents
}

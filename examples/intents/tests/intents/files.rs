//! Model folders that are incomplete, damaged or of another kind.

use std::fs;

use anyhow::Result;
use reburn_intents::Pretrained;
use reburn_test_support::{assert_close, flex};
use serde_json::json;
use tempfile::TempDir;

use crate::tiny::{self, FIXTURE, flattened, matrix};

/// The tiny model, with one file replaced or removed.
fn load_with(name: &str, content: Option<Vec<u8>>) -> Result<Pretrained> {
    let folder = TempDir::new().unwrap();
    tiny::write(folder.path());
    let path = folder.path().join(name);
    content.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
    Pretrained::load(Some(folder.path()), &flex())
}

#[track_caller]
fn assert_refused(name: &str, content: Option<Vec<u8>>, words: &str) {
    let message = format!("{:#}", load_with(name, content).err().expect(words));
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    for (name, bytes) in tiny::files() {
        assert_refused(name, None, &format!("has no {name}"));
        assert_refused(name, Some(bytes[..bytes.len() - 10].to_vec()), name);
        assert_refused(name, Some(b"version https://git-lfs.github.com/spec/v1".to_vec()), name);
    }
}

#[test]
fn a_config_that_is_not_the_models_is_refused() {
    for (setting, value, words) in [
        ("model_type", json!("roberta"), "model_type is `roberta`"),
        ("hidden_act", json!("relu"), "hidden_act is `relu`"),
        ("position_embedding_type", json!("relative_key"), "is `relative_key`"),
        ("is_decoder", json!(true), "a decoder"),
        ("num_attention_heads", json!(3), "3 heads"),
        ("num_attention_heads", json!(0), "0 heads"),
        ("num_hidden_layers", json!(1), "more than the tensors of 1 layers"),
        ("num_hidden_layers", json!(3), "lacks layers.2"),
        ("num_hidden_layers", json!(u64::MAX), "too few for the model"),
        ("intermediate_size", json!(16), "Shape mismatch"),
        ("vocab_size", json!(25), "has the id 25"),
    ] {
        let mut config = FIXTURE["config"].clone();
        config[setting] = value;
        assert_refused("config.json", Some(config.to_string().into()), words);
    }
}

#[test]
fn older_names_of_tensors_give_the_same_model() {
    let older = |name: &str| {
        format!("bert.{name}")
            .replace("Norm.weight", "Norm.gamma")
            .replace("Norm.bias", "Norm.beta")
    };
    let model = load_with("model.safetensors", Some(tiny::weights(older))).unwrap();
    let sentences = tiny::sentences(&model);
    let embeddings = model.embed(&model.adapters(2).unwrap(), &Vec::from_iter(&sentences));
    assert_close(&flattened(embeddings.unwrap()), &matrix(&FIXTURE["embeddings"]), 1e-5);
}

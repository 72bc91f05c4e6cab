//! The workloads on text: chrF and ROUGE-L of 3,000 pairs of sentences.
//!
//! `peers/sentences.py` makes the same sentences. Each call on either side fails unless it gives the
//! values in `peers/sentences.json`, which are the peers'.

use burn::prelude::*;
use reburn::metrics::Scalar;
use reburn::metrics::input::Texts;
use reburn::metrics::prelude::*;

use crate::knuth::Knuth;

/// `metrics-text`: both of the others.
pub fn both(device: &Device) -> Box<dyn FnMut()> {
    let mut calls = [chrf(device), rouge(device)];
    Box::new(move || calls.iter_mut().for_each(|call| call()))
}

/// `metrics-chrf`.
pub fn chrf(_: &Device) -> Box<dyn FnMut()> {
    checked("chrf", Chrf::new())
}

/// `metrics-rouge`.
pub fn rouge(_: &Device) -> Box<dyn FnMut()> {
    checked("rouge", Rouge::l())
}

fn checked(
    name: &'static str,
    score: impl Definition<Input = Texts, Output: Scalar>,
) -> Box<dyn FnMut()> {
    let peers: serde_json::Value =
        serde_json::from_str(include_str!("../peers/sentences.json")).expect("the file is JSON");
    let expected = peers[name].as_f64().expect("the file has this score");
    let (predictions, references) = corpus();
    Box::new(move || {
        let value =
            score.evaluate((&predictions, &references)).expect("the batch is valid").scalar();
        let agrees = value.is_some_and(|value| (value / expected - 1.0).abs() < 1e-12);
        assert!(agrees, "{name} is {value:?}, and the peer's is {expected}");
    })
}

/// References of 10 to 40 words, and predictions that drop a tenth of them and replace a quarter.
fn corpus() -> (Vec<String>, Vec<String>) {
    let mut draws = Knuth::default();
    let mut spell =
        |_| (0..2 + draws.below(7)).map(|_| char::from(b'a' + draws.below(26) as u8)).collect();
    let words: Vec<String> = (0..1 << OCTAVES).map(&mut spell).collect();
    let sentence = |chosen: &[usize]| {
        let mut text =
            chosen.iter().map(|&word| words[word].as_str()).collect::<Vec<_>>().join(" ") + ".";
        text[..1].make_ascii_uppercase();
        text
    };
    let pair = |_| {
        let reference: Vec<_> = (0..10 + draws.below(31)).map(|_| word(&mut draws)).collect();
        let garble = |&kept: &usize| {
            (draws.below(10) > 0).then(|| if draws.below(4) == 0 { word(&mut draws) } else { kept })
        };
        (sentence(&reference.iter().filter_map(garble).collect::<Vec<_>>()), sentence(&reference))
    };
    (0..3000).map(pair).unzip()
}

/// The vocabulary has two to this power of words.
const OCTAVES: usize = 12;

/// A word, about as often as Zipf's law has it.
fn word(draws: &mut Knuth) -> usize {
    let commonest = 1 << draws.below(OCTAVES + 1);
    draws.below(commonest)
}

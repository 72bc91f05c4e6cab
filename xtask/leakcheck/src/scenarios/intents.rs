//! The `intents` example's classifier, answering on several threads.

use std::sync::mpsc;
use std::thread;

use anyhow::{Result, ensure};
use reburn::meta::Method;
use reburn_intents::{FewShot, Pretrained};
use serde_json::json;

use crate::probe::Probe;

const WORKERS: usize = 3;

/// The words in a request's sentences. They pack into one row of 1, 8 or 32 places, or two of 64.
const LENGTHS: [&[usize]; 4] = [&[1], &[3, 5], &[20], &[40, 7, 33]];

pub fn serving(probe: &mut Probe) -> Result<()> {
    let config = json!({
        "vocab_size": 3, "max_position_embeddings": 64, "type_vocab_size": 1, "hidden_size": 8,
        "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8,
        "layer_norm_eps": 1e-12,
    });
    let tokenizer = json!({
        "pre_tokenizer": { "type": "Whitespace" },
        "model": { "type": "WordLevel", "vocab": { "?": 0, "card": 1, "cash": 2 }, "unk_token": "?" },
    });
    let model = Pretrained::random(&config.to_string(), &tokenizer.to_string(), &probe.device)?;
    let few_shot = FewShot::new(&model, Method::ProtoNet, FewShot::recipe(Method::ProtoNet), 2)?;
    let meta = few_shot.learner().init(model.adapters(2)?)?;
    let (card, cash) = (model.tokenize("card card card")?, model.tokenize("cash cash cash")?);
    let classifier = few_shot.classifier(&meta, &[(&card, 0), (&cash, 1)])?;

    let lengths = if probe.job.is_hurried() { &LENGTHS[1..3] } else { &LENGTHS };
    let answer = |request: usize| -> Result<()> {
        // No two requests have the same words, so a cache of them would grow.
        let tokenize =
            |&words: &usize| model.tokenize(&format!("w{request}{}", " cash".repeat(words - 1)));
        let sentences = lengths[request % lengths.len()].iter().map(tokenize);
        let sentences = sentences.collect::<Result<Vec<_>>>()?;
        let labels = classifier.classify(&Vec::from_iter(&sentences))?;
        ensure!(labels.len() == sentences.len(), "a sentence has no answer");
        Ok(())
    };
    thread::scope(|scope| {
        let (reply, replies) = mpsc::sync_channel(WORKERS);
        let queues = Vec::from_iter((0..WORKERS).map(|_| {
            let ((queue, requests), reply) = (mpsc::sync_channel(1), reply.clone());
            scope
                .spawn(move || requests.iter().try_for_each(|request| reply.send(answer(request))));
            queue
        }));
        let mut requests = 0..;
        probe.repeat("sentences of changing lengths, on three threads", 1000, || {
            queues
                .iter()
                .zip(&mut requests)
                .try_for_each(|(queue, request)| queue.send(request))?;
            replies.iter().take(WORKERS).collect()
        })
    })
}

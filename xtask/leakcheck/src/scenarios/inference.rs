//! A compiled transformer, served from several threads.

use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::prelude::*;
use burn::tensor::Distribution;
use reburn::diff::compile;

use crate::probe::Probe;

const WORKERS: usize = 3;
const WIDTH: usize = 8;

pub fn inference_loop(probe: &mut Probe) -> Result<()> {
    // A model that was never moved off the autodiff device must be as safe as one that was.
    for (name, home) in [("plain", probe.device.clone()), ("autodiff", probe.autodiff())] {
        let encoder = TransformerEncoderConfig::new(WIDTH, 2 * WIDTH, 2, 1).init(&home).valid();
        let compiled = compile(|(encoder, tokens): (TransformerEncoder, Tensor<3>)| {
            let hidden = encoder.forward(TransformerEncoderInput::new(tokens));
            (hidden.clone().mean_dim(1), hidden)
        })
        .with_settings(probe.job.engine.settings());
        let device = probe.device.clone();

        thread::scope(|scope| {
            let workers = [(); WORKERS].map(|()| {
                let (request, requests) = mpsc::sync_channel::<Tensor<3>>(1);
                let (reply, replies) = mpsc::sync_channel(1);
                let (encoder, compiled) = (encoder.clone(), &compiled);
                scope.spawn(move || {
                    for tokens in requests {
                        compiled.call(&(encoder.clone(), tokens));
                        _ = reply.send(());
                    }
                });
                (request, replies)
            });
            probe.repeat(&format!("an encoder from the {name} device"), 1000, || {
                for (request, _) in &workers {
                    request.send(Tensor::random([2, 4, WIDTH], Distribution::Default, &device))?;
                }
                Ok(workers.iter().try_for_each(|(_, replies)| replies.recv())?)
            })
        })?;
    }
    Ok(())
}

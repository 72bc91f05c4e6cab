//! Splitting a meta-batch across devices.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Instant;

use burn::prelude::*;

use super::{Gradient, MetaLearner, weighted_mean};
use crate::mode::plain;
use crate::model::with_clones;
use crate::{Error, ExampleTree, MetaModel, Network, Tasks};

impl<M: Network, X: ExampleTree, Y: ExampleTree> MetaLearner<M, X, Y> {
    pub(super) fn split_gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<Gradient<M>, Error> {
        let (total, parts, started) = (tasks.len(), self.devices.len(), Instant::now());
        let mut shares = Vec::new();
        for (index, device) in self.devices.iter().enumerate() {
            let range = (index * total).div_ceil(parts)..((index + 1) * total).div_ceil(parts);
            if !range.is_empty() {
                let answer = self.start_share(meta, tasks.range(range.clone()), device);
                shares.push((index, range.len(), answer));
            }
        }
        // Adding in the devices' order, not in the order they finish, keeps runs repeatable.
        let answers = shares.into_iter().map(|(index, count, answer)| {
            let lost = |reason| Error::Device {
                index,
                device: format!("{:?}", self.devices[index]),
                reason,
            };
            match answer.recv_timeout(self.timeout.saturating_sub(started.elapsed())) {
                Ok(Ok(Ok(gradient))) => Ok((count, gradient)),
                Ok(Ok(Err(Error::Transform(error)))) => Err(lost(error.to_string())),
                Ok(Ok(Err(error))) => Err(error),
                Ok(Err(panic)) => Err(lost(message(panic))),
                Err(_) => Err(lost(format!("it gave no answer within {:?}", self.timeout))),
            }
        });
        weighted_mean(answers, total)
    }

    /// The thread isn't joined, since a device that stops answering would never let it end.
    fn start_share(
        &self,
        meta: &MetaModel<M>,
        tasks: Tasks<X, Y>,
        device: &Device,
    ) -> Receiver<thread::Result<Result<Gradient<M>, Error>>> {
        let learner = self.clone().with_settings(self.settings());
        let (meta, device) = (plain(meta), device.clone());
        let compute = move || {
            let home = meta.device();
            let meta = moved(&meta, &device);
            let (summary, gradient) = learner.local_gradient(&meta, &tasks.moved_to(&device))?;
            // Devices work lazily; a read brings a failure to light here, within the time limit.
            let summary = Tensor::from_data(summary.to_data(), (&home, summary.dtype()));
            Ok((summary, moved(&gradient, &home)))
        };
        let (sender, receiver) = channel();
        // Nobody listens after a timeout, or after another device has failed.
        thread::spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(compute)))));
        receiver
    }
}

fn moved<M: Network>(meta: &MetaModel<M>, device: &Device) -> MetaModel<M> {
    // `valid` gives the running statistics cells of their own, which moving would write to.
    with_clones(meta.valid().to_device(device), meta)
}

/// burn reports a failed device by panicking.
fn message(panic: Box<dyn std::any::Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked").to_owned()
}

//! Calls that go wrong, and threads that end.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use burn::prelude::*;
use reburn::diff::{Settings, callback_checked, constant, grad, stop_gradient, try_grad};
use reburn_examples::Backend;

use super::perceptron::Perceptron;
use crate::probe::Probe;

pub fn failing_calls(probe: &mut Probe) -> Result<()> {
    // A panic's message still reaches the report, through `join` or an unexpected success.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let result = panic::catch_unwind(AssertUnwindSafe(|| {
        cases(probe, "plain", &probe.device.clone())?;
        cases(probe, "autodiff", &probe.autodiff())
    }));
    panic::set_hook(hook);
    result.unwrap_or_else(|panic| Err(anyhow!("a panic: {:?}", panic.downcast_ref::<String>())))
}

fn cases(probe: &mut Probe, place: &str, device: &Device) -> Result<()> {
    let model = Perceptron::new(4, 1, device);
    let x = Tensor::<2>::ones([2, 1], device);
    let output = |model: Perceptron| model.forward(constant(&x));

    let failing: [(&str, &dyn Fn(Perceptron) -> Tensor<1>); 7] = [
        ("a panic", &|model| panic!("after {:?}", output(model).dims())),
        ("a panic two transforms deep", &|model| {
            let inner = |x| panic!("after {:?}", model.forward(x).dims());
            grad(inner, &constant(&x)).sum()
        }),
        ("reading a traced value", &|model| {
            let loss = output(model).sum();
            loss.clone() * loss.into_scalar::<f32>()
        }),
        ("an outside tensor", &|model| model.forward(x.clone()).sum()),
        ("mismatched shapes", &|model| output(model).matmul(constant(&x)).sum()),
        ("a loss that isn't a scalar", &|model| output(model).reshape([2])),
        ("a callback's error", &|model| {
            let loss = output(model).sum();
            let refuse = |_: Tensor<1>| Err::<Tensor<1>, _>("refused");
            loss.clone() * callback_checked(refuse, &stop_gradient(loss.clone()), &loss)
        }),
    ];
    for (name, f) in failing {
        probe.repeat(&format!("{name}, on the {place} device"), 400, || {
            let result = panic::catch_unwind(AssertUnwindSafe(|| try_grad(f, &model)));
            ensure!(!matches!(result, Ok(Ok(_))), "the call succeeded");
            Ok(())
        })?;
    }

    let settings = Settings::current();
    for (name, panics) in [("a thread for each call", false), ("a thread that dies", true)] {
        // burn opens a GPU stream for each of the first 128 threads that compute, and keeps them.
        if !panics && probe.job.backend == Backend::Wgpu {
            continue;
        }
        probe.repeat(&format!("{name}, on the {place} device"), 400, || {
            let f = |model| {
                let loss = output(model).sum();
                assert!(!panics);
                loss
            };
            // An explicit join waits for the thread's locals to be dropped; a scope's doesn't.
            let work = || settings.scope(|| drop(grad(f, &model)));
            let ended = thread::scope(|scope| scope.spawn(work).join());
            ensure!(ended.is_err() == panics, "the thread's end was unexpected");
            Ok(())
        })?;
    }
    Ok(())
}

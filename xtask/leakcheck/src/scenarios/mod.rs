//! The scenarios that must be flat, and the controls that must not.

mod budget;
mod constrained;
mod controls;
mod derivatives;
mod failures;
mod inference;
mod intents;
mod learners;
mod metrics;
mod perceptron;
mod serving;

use anyhow::Result;

use crate::probe::Probe;

pub struct Scenario {
    pub name: &'static str,
    pub about: &'static str,
    pub kind: Kind,
    pub run: fn(&mut Probe) -> Result<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// No case may leak.
    Flat,
    /// Every case must be flagged.
    Control,
    /// Every case must be flagged for its device memory. It runs only on wgpu.
    DeviceControl,
}

/// A hurried run leaves these out unless they are named. `inner-learner` takes the same step as the
/// first, smaller, and then skips the long adaptations that the second is the control for.
pub const SLOWEST: [&str; 2] = ["sine-steps", "control-kept-history"];

/// These call no transform, so on wgpu, where they are slow, they run for the default engine alone.
pub const ENGINELESS: [&str; 7] = [
    "metric-detach",
    "metric-reset",
    "control-rc-cycle",
    "control-kept-list",
    "control-kept-graph",
    "control-no-backward",
    "control-device-buffers",
];

macro_rules! scenarios {
    ($($kind:ident $name:literal $run:path, $about:literal;)+) => {
        &[$(Scenario { name: $name, about: $about, kind: Kind::$kind, run: $run }),+]
    };
}

pub const SCENARIOS: &[Scenario] = scenarios! {
    Flat "hessian-loop" derivatives::hessian_loop, "A new input and closure for each Hessian";
    Flat "constrained-solves" constrained::solves, "Sparse Newton solves, on changing data";
    Flat "metric-detach" metrics::detach, "Metrics of every form of input, fed tracked outputs";
    Flat "metric-reset" metrics::reset, "Every metric, reset or dropped after each epoch";
    Flat "inner-learner" learners::inner_learner, "Every algorithm, and long adaptations";
    Flat "sine-steps" learners::sine_steps, "MAML on sinusoids, at steps 200 and 2,000";
    Flat "serving" serving::adapted_model, "An adapted model with batch norm, answering queries";
    Flat "inference-loop" inference::inference_loop, "A compiled transformer on several threads";
    Flat "intents-serving" intents::serving, "A text classifier on several threads and lengths";
    Flat "optimizer-step" derivatives::optimizer_loop, "value_and_grad and burn's Adam";
    Flat "changing-shapes" derivatives::changing_shapes, "A new shape on each call";
    Flat "byte-limit" budget::byte_limit, "Changing shapes, within a limit in bytes";
    Flat "failing-calls" failures::failing_calls, "Panics, refusals and short-lived threads";
    Control "control-rc-cycle" controls::rc_cycle, "A small reference cycle";
    Control "control-kept-list" metrics::kept_list, "A metric whose reset doesn't free its list";
    Control "control-kept-graph" metrics::kept_graph, "A metric that keeps tracked tensors";
    Control "control-no-backward" controls::no_backward, "burn's forward pass with no backward pass";
    Control "control-kept-history" learners::kept_history, "An exact meta-gradient's steps";
    DeviceControl "control-device-buffers" controls::device_buffers, "Buffers kept on wgpu";
};

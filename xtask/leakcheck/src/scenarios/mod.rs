//! The scenarios that must be flat, and the controls that must not.

mod controls;
mod metrics;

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

macro_rules! scenarios {
    ($($kind:ident $name:literal $run:path, $about:literal;)+) => {
        &[$(Scenario { name: $name, about: $about, kind: Kind::$kind, run: $run }),+]
    };
}

pub const SCENARIOS: &[Scenario] = scenarios! {
    Flat "metric-detach" metrics::detach, "Every metric, fed tracked outputs";
    Flat "metric-reset" metrics::reset, "Every metric, reset or dropped after each epoch";
    Control "control-rc-cycle" controls::rc_cycle, "A small reference cycle";
    Control "control-kept-list" metrics::kept_list, "A metric whose reset doesn't free its list";
    Control "control-kept-graph" metrics::kept_graph, "A metric that keeps tracked tensors";
    Control "control-no-backward" controls::no_backward, "burn's forward pass with no backward pass";
    DeviceControl "control-device-buffers" controls::device_buffers, "Buffers kept on wgpu";
};

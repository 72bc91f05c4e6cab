//! Restoring burn's Adam exactly.
//!
//! burn loads an optimizer's state onto the default device, in its default float type. That would
//! round an f64 run's moments, and start a GPU for a run that uses none.

use burn::module::ParamGroup;
use burn::optim::{
    Adam, AdamConfig, AdamState, AdaptiveMomentumState, DynOptimizer, DynState, ModuleOptimizer,
    StateSink, StateSource, join_path,
};
use burn::prelude::*;
use burn::tensor::kind::BridgeTensor;

use crate::origin::{Bearing, Setting};
use crate::precision::wide;

/// The settings that say what stored moments are averages of.
pub(super) fn settings(config: &AdamConfig) -> [Setting; 3] {
    // burn keeps the fields private.
    let fields = serde_json::to_value(config).expect("a config is plain data");
    let decay = |field: &str| fields[field].as_f64().expect("a decay is a number") as f32;
    [
        Setting::new("Adam's beta_1", decay("beta_1"), Bearing::Training),
        Setting::new("Adam's beta_2", decay("beta_2"), Bearing::Training),
        Setting::new("Adam's amsgrad", &fields["amsgrad"], Bearing::Training),
    ]
}

/// burn's Adam, whose state loads onto `device` in the type that it was saved in, or in f32 if
/// that was a half type, as it may be in a checkpoint of version 1.
pub(super) fn restorable(config: &AdamConfig, device: &Device) -> ModuleOptimizer {
    let optimizer = config.init();
    let clipping = optimizer.grad_clipping().cloned();
    let adam = Restorable { adam: config.build(), device: device.clone().without_autodiff() };
    optimizer.with_group(ParamGroup::all(), adam, clipping)
}

struct Restorable {
    adam: Adam,
    device: Device,
}

impl Restorable {
    fn state<const D: usize>(&self, prefix: &str, source: &mut StateSource) -> Option<DynState> {
        let prefix = join_path(prefix, "momentum");
        let time = usize::try_from(source.take_scalar(&prefix, "time")?).ok()?;
        let mut tensor = |name| {
            let data = source.take_tensor(&prefix, name)?;
            let dtype = data.dtype();
            Some(wide(Tensor::<D>::from_data(data, (&self.device, dtype))))
        };
        let mut momentum =
            AdaptiveMomentumState::new(time, tensor("moment_1")?, tensor("moment_2")?);
        momentum.max_moment_2 = tensor("max_moment_2");
        Some(DynState::create(AdamState::new(momentum), D))
    }
}

impl DynOptimizer for Restorable {
    fn step_dyn(
        &self,
        rank: usize,
        rate: f64,
        tensor: BridgeTensor,
        gradient: BridgeTensor,
        state: Option<DynState>,
    ) -> (BridgeTensor, Option<DynState>) {
        self.adam.step_dyn(rank, rate, tensor, gradient, state)
    }

    fn to_device_dyn(&self, state: DynState, device: &Device) -> DynState {
        self.adam.to_device_dyn(state, device)
    }

    fn state_flatten(&self, prefix: &str, state: &DynState, sink: &mut StateSink) {
        self.adam.state_flatten(prefix, state, sink);
    }

    fn state_unflatten(
        &self,
        rank: usize,
        prefix: &str,
        source: &mut StateSource,
        _default: &Device,
    ) -> Option<DynState> {
        match rank {
            1 => self.state::<1>(prefix, source),
            2 => self.state::<2>(prefix, source),
            3 => self.state::<3>(prefix, source),
            4 => self.state::<4>(prefix, source),
            5 => self.state::<5>(prefix, source),
            6 => self.state::<6>(prefix, source),
            _ => self.adam.state_unflatten(rank, prefix, source, &self.device),
        }
    }
}

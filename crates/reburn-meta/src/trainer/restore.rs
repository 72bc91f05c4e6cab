//! Restoring the state of burn's optimizers exactly.
//!
//! burn loads an optimizer's state onto the default device, in its default float type. That would
//! round an f64 run's moments, and start a GPU for a run that uses none.

use std::sync::Arc;

use burn::optim::momentum::MomentumState;
use burn::optim::*;
use burn::prelude::*;
use burn::tensor::kind::BridgeTensor;

use crate::precision::wide;

/// An optimizer whose state loads onto `device`.
pub(super) struct Restorable {
    pub optimizer: Arc<dyn DynOptimizer>,
    /// Without one, burn loads the state in the device's default float type.
    pub restore: Option<Restorer>,
    pub device: Device,
}

/// Builds the state of a parameter of some rank.
pub(super) type Restorer = fn(usize, &mut Fields) -> Option<DynState>;

/// The stored state of one parameter, by the paths of its fields.
pub(super) struct Fields<'a> {
    prefix: &'a str,
    source: &'a mut StateSource,
    device: &'a Device,
}

impl Fields<'_> {
    /// In the type that it was saved in, or in f32 if that was a half type, as it may be in a
    /// checkpoint of version 1.
    fn tensor<const D: usize>(&mut self, path: &str) -> Option<Tensor<D>> {
        let data = self.source.take_tensor(self.prefix, path)?;
        let dtype = data.dtype();
        Some(wide(Tensor::from_data(data, (self.device, dtype))))
    }

    fn count(&mut self, path: &str) -> Option<usize> {
        usize::try_from(self.source.take_scalar(self.prefix, path)?).ok()
    }

    fn moments<const D: usize>(&mut self) -> Option<AdaptiveMomentumState<D>> {
        Some(AdaptiveMomentumState {
            time: self.count("momentum.time")?,
            moment_1: self.tensor("momentum.moment_1")?,
            moment_2: self.tensor("momentum.moment_2")?,
            max_moment_2: self.tensor("momentum.max_moment_2"),
        })
    }

    fn velocity<const D: usize>(&mut self) -> Option<MomentumState<D>> {
        self.tensor("momentum.velocity").map(MomentumState::new)
    }
}

/// One of burn's own optimizers, whose state we know how to build.
pub(super) trait Restore: Optimizer {
    fn state<const D: usize>(fields: &mut Fields) -> Option<Self::State<D>>;

    /// Its [`Restorer`], for every rank that burn's optimizers take.
    fn restore(rank: usize, fields: &mut Fields) -> Option<DynState> {
        macro_rules! by_rank {
            ($($rank:literal)*) => {
                match rank {
                    $($rank => Some(DynState::create(Self::state::<$rank>(fields)?, rank)),)*
                    _ => None,
                }
            };
        }
        by_rank!(1 2 3 4 5 6 7 8)
    }
}

macro_rules! states {
    ($($optimizer:ty: |$fields:ident| $state:expr;)*) => {$(
        impl Restore for $optimizer {
            fn state<const D: usize>($fields: &mut Fields) -> Option<Self::State<D>> {
                Some($state)
            }
        }
    )*};
}

states! {
    Adam: |fields| AdamState::new(fields.moments()?);
    AdamW: |fields| AdamWState::new(fields.moments()?);
    Sgd: |fields| SgdState::new(fields.velocity());
    Muon: |fields| MuonState::new(fields.velocity()?);
    Lion: |fields| LionState::new(fields.tensor("momentum")?);
    AdaGrad: |fields| AdaGradState::new(LrDecayState::new(
        fields.count("lr_decay.time")?,
        fields.tensor("lr_decay.sum")?,
    ));
    Adan: |fields| AdanState::new(AdaptiveNesterovMomentumState {
        time: fields.count("momentum.time")?,
        exp_avg: fields.tensor("momentum.exp_avg")?,
        exp_avg_sq: fields.tensor("momentum.exp_avg_sq")?,
        exp_avg_diff: fields.tensor("momentum.exp_avg_diff")?,
        neg_pre_grad: fields.tensor("momentum.neg_pre_grad")?,
    });
    RmsProp: |fields| RmsPropState::new(
        SquareAvgState::new(fields.tensor("square_avg.square_avg")?),
        CenteredState::new(fields.tensor("centered.grad_avg"), fields.tensor("centered.avg")?),
        fields.tensor("momentum.buf").map(RmsPropMomentumState::new),
    );
    Lamb: |fields| LambState {
        time: fields.count("time")?,
        moment_1: fields.tensor("moment_1")?,
        moment_2: fields.tensor("moment_2")?,
    };
    Adafactor: |fields| AdafactorState {
        time: fields.count("time")?,
        second_moment: fields.tensor("second_moment")?,
        column_second_moment: fields.tensor("column_second_moment"),
    };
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
        self.optimizer.step_dyn(rank, rate, tensor, gradient, state)
    }

    fn to_device_dyn(&self, state: DynState, device: &Device) -> DynState {
        self.optimizer.to_device_dyn(state, device)
    }

    fn state_flatten(&self, prefix: &str, state: &DynState, sink: &mut StateSink) {
        self.optimizer.state_flatten(prefix, state, sink);
    }

    fn state_unflatten(
        &self,
        rank: usize,
        prefix: &str,
        source: &mut StateSource,
        _default: &Device,
    ) -> Option<DynState> {
        match self.restore {
            Some(restore) => restore(rank, &mut Fields { prefix, source, device: &self.device }),
            None => self.optimizer.state_unflatten(rank, prefix, source, &self.device),
        }
    }
}

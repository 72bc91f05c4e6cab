//! Training mode and inference mode.
//!
//! burn's batch norm and dropout train when their flag is on and their input is on an autodiff
//! device. But every operation on such a device is kept until a backward pass, which serving never
//! runs. So models stay on their caller's device, and only what goes into a program is lifted.

use burn::module::{Flag, ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;

use reburn_diff::{Model, constant};

use crate::model::{BATCH_NORM, with_clones};

pub(crate) fn is_on_autodiff(module: &impl Module) -> bool {
    module.devices().iter().any(Device::is_autodiff)
}

/// A copy for inference, on a plain device.
pub(crate) fn plain<M: Module>(module: &M) -> M {
    with_clones(module.valid(), module)
}

/// A copy that its owner can go on training, on an autodiff device or on a plain one.
pub(crate) fn trainable<M: Model>(module: &M, autodiff: bool) -> M {
    let copy = if autodiff { module.valid().train() } else { as_configured(module.valid()) };
    // On the tape only clones are tied, and `constant` makes clones of whatever is.
    with_clones(copy, &constant(module))
}

/// A copy on an autodiff device, with the same flags. Unlike `train`, this leaves nothing on the tape.
pub(crate) fn lifted<M: Module>(module: &M) -> M {
    struct Lifter;

    impl ModuleMapper for Lifter {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(Tensor::autodiff)
        }
    }

    // `valid` gives the running statistics cells of their own, which a mapper writes to.
    with_clones(with_flags(module.valid().map(&mut Lifter), &flags(module)), module)
}

/// Switches on every flag that `valid` switched off. A frozen layer's stays off.
pub(crate) fn as_configured<M: Module>(module: M) -> M {
    map_flags(module, |flag, _| flag.train())
}

/// The model for test time: dropout and the like are off, and batch norm is as it was.
pub(crate) fn without_noise<M: Module>(model: M) -> M {
    map_flags(
        model,
        |flag, in_batch_norm| if in_batch_norm { flag } else { flag.with_value(false) },
    )
}

/// Whether each flag is on, in order.
pub(crate) fn flags(module: &impl Module) -> Vec<bool> {
    struct Reader(Vec<bool>);

    impl ModuleVisitor for Reader {
        fn visit_flag(&mut self, flag: &Param<Flag>) {
            self.0.push(flag.is_enabled());
        }
    }

    let mut reader = Reader(Vec::new());
    module.visit(&mut reader);
    reader.0
}

/// A module with the [`flags`] of another of the same structure.
pub(crate) fn with_flags<M: Module>(module: M, flags: &[bool]) -> M {
    let mut flags = flags.iter();
    map_flags(module, |flag, _| {
        flag.map(|flag| flag.with(*flags.next().expect("the modules have the same structure")))
    })
}

/// `change` is also told whether the flag is a batch norm's.
fn map_flags<M: Module>(module: M, change: impl FnMut(Param<Flag>, bool) -> Param<Flag>) -> M {
    struct Mapper<F> {
        change: F,
        in_batch_norm: bool,
    }

    impl<F: FnMut(Param<Flag>, bool) -> Param<Flag>> ModuleMapper for Mapper<F> {
        fn enter_module(&mut self, _field: &str, container: &str) {
            self.in_batch_norm = container == BATCH_NORM;
        }

        fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
            (self.change)(flag, self.in_batch_norm)
        }
    }

    module.map(&mut Mapper { change, in_batch_norm: false })
}

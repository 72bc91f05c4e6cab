//! The meta-model, and what the algorithms need to know about a user's model.

use burn::module::{Flag, ModuleDisplay, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::prelude::*;
use reburn_diff::Model;

/// Any `#[derive(Module)]` type, or a parameter or tensor by itself.
pub trait Network: Model + ModuleDisplay {}

impl<M: Model + ModuleDisplay> Network for M {}

/// All that meta-learning trains. [`MetaLearner::init`](crate::MetaLearner::init) makes one.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct MetaModel<M: Module> {
    /// The weights that each task starts from.
    pub model: M,
    /// What the algorithm learns besides, such as rates; see each [`Method`](crate::Method).
    pub learned: Vec<Param<Tensor<1>>>,
}

impl<M: Module> MetaModel<M> {
    pub(crate) fn learned_values(&self) -> Vec<Tensor<1>> {
        self.learned.iter().map(Param::val).collect()
    }
}

/// How burn names a batch-norm layer to visitors.
const BATCH_NORM: &str = "Struct:BatchNorm";

/// The ids of the tensors in batch-norm layers.
pub(crate) fn batch_norm_ids(module: &impl Module) -> Vec<ParamId> {
    float_ids(module, |container| container == BATCH_NORM)
}

/// The ids of the float tensors that are fields of a wanted kind of container.
fn float_ids(module: &impl Module, wanted: fn(&str) -> bool) -> Vec<ParamId> {
    struct Finder {
        wanted: fn(&str) -> bool,
        inside: bool,
        ids: Vec<ParamId>,
    }

    impl ModuleVisitor for Finder {
        fn enter_module(&mut self, _field: &str, container: &str) {
            self.inside = (self.wanted)(container);
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            if self.inside {
                self.ids.push(param.id);
            }
        }
    }

    let mut finder = Finder { wanted, inside: wanted(""), ids: Vec::new() };
    module.visit(&mut finder);
    finder.ids
}

/// The ids of a module's float tensors, in order.
pub(crate) fn ids(module: &impl Module) -> Vec<ParamId> {
    float_ids(module, |_| true)
}

/// A module with the [`ids`] of another of the same structure.
pub(crate) fn with_ids<M: Module>(module: M, ids: &[ParamId]) -> M {
    struct Renamer<'a>(std::slice::Iter<'a, ParamId>);

    impl ModuleMapper for Renamer<'_> {
        fn map_float<const D: usize>(&mut self, mut param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.id = *self.0.next().expect("the modules have the same structure");
            param
        }
    }

    module.map(&mut Renamer(ids.iter()))
}

/// The model for test time: dropout and the like are off, and batch norm still measures its input.
pub(crate) fn without_noise<M: Module>(model: M) -> M {
    struct Quieter {
        in_batch_norm: bool,
    }

    impl ModuleMapper for Quieter {
        fn enter_module(&mut self, _field: &str, container: &str) {
            self.in_batch_norm = container == BATCH_NORM;
        }

        fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
            if self.in_batch_norm { flag } else { flag.with_value(false) }
        }
    }

    model.map(&mut Quieter { in_batch_norm: false })
}

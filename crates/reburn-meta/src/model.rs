//! The meta-model, and what the algorithms need to know about a user's model.

use std::any::Any;
use std::collections::{HashMap, HashSet};

use burn::module::{ModuleDisplay, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::{Model, constant};

use crate::origin::Origin;
use crate::precision::is_half;

/// Any `#[derive(Module)]` type, or a parameter or tensor by itself.
pub trait Network: Model + ModuleDisplay {}

impl<M: Model + ModuleDisplay> Network for M {}

/// All that meta-learning trains. [`MetaLearner::init`](crate::MetaLearner::init) makes one.
///
/// It remembers that learner's settings, so that what it has learned is never read under others.
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct MetaModel<M: Module> {
    /// The weights that each task starts from.
    pub model: M,
    /// What the algorithm learns besides, such as rates; see each [`Method`](crate::Method).
    pub learned: Vec<Param<Tensor<1>>>,
    /// It is left out of what goes into a program.
    #[module(skip)]
    pub(crate) origin: Option<Origin>,
}

impl<M: Network> MetaModel<M> {
    /// The device of its first tensor.
    pub(crate) fn device(&self) -> Device {
        self.devices().swap_remove(0)
    }
}

impl<M: Module> MetaModel<M> {
    pub(crate) fn learned_values(&self) -> Vec<Tensor<1>> {
        self.learned.iter().map(Param::val).collect()
    }
}

/// How burn names a batch-norm layer to visitors.
pub(crate) const BATCH_NORM: &str = "Struct:BatchNorm";

/// One of a module's float tensors.
struct Field {
    /// As `tree::describe` gives it. Unlike the id, no other field has it.
    path: String,
    id: ParamId,
    in_batch_norm: bool,
    dtype: DType,
}

fn fields(module: &impl Module) -> Vec<Field> {
    #[derive(Default)]
    struct Finder {
        path: Vec<String>,
        in_batch_norm: bool,
        fields: Vec<Field>,
    }

    impl ModuleVisitor for Finder {
        fn enter_module(&mut self, field: &str, container: &str) {
            self.path.push(field.to_owned());
            self.in_batch_norm = container == BATCH_NORM;
        }

        fn exit_module(&mut self, _field: &str, _container: &str) {
            self.path.pop();
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let (path, in_batch_norm) = (self.path.join("."), self.in_batch_norm);
            self.fields.push(Field { path, id: param.id, in_batch_norm, dtype: param.dtype() });
        }
    }

    let mut finder = Finder::default();
    module.visit(&mut finder);
    finder.fields
}

/// The paths of the tensors in batch-norm layers.
pub(crate) fn batch_norm_paths(module: &impl Module) -> Vec<String> {
    fields(module).into_iter().filter(|field| field.in_batch_norm).map(|field| field.path).collect()
}

pub(crate) fn has_half_precision(module: &impl Module) -> bool {
    fields(module).iter().any(|field| is_half(field.dtype))
}

/// The ids of a module's float tensors, in order.
pub(crate) fn ids(module: &impl Module) -> Vec<ParamId> {
    fields(module).iter().map(|field| field.id).collect()
}

/// The [`ids`] that the transforms give a module, and its gradient. Those tell apart parameters
/// that share an id without being tied.
pub(crate) fn distinct_ids(module: &impl Model) -> Vec<ParamId> {
    ids(&constant(module))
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

/// Makes clones again of the parameters that are clones in `original`.
///
/// Any mapper, `valid` included, gives each field a parameter of its own. A tie then shows only in
/// the values, which a transform would have to read from the device on every call.
pub(crate) fn with_clones<M: Module>(copy: M, original: &M) -> M {
    /// An id alone won't do, since a clone keeps its id when it gets other values.
    type Place = (ParamId, usize);
    /// It holds each parameter too. A running statistic is visited as a temporary one, whose
    /// address the next could otherwise take.
    struct Finder(Vec<Place>, Vec<Box<dyn Any>>);
    struct Cloner(std::vec::IntoIter<Place>, HashMap<Place, Box<dyn Any>>);

    impl ModuleVisitor for Finder {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0.push((param.id, std::ptr::from_ref::<Tensor<D>>(param).addr()));
            self.1.push(Box::new(param.clone()));
        }
    }

    impl ModuleMapper for Cloner {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let place = self.0.next().expect("the modules have the same structure");
            let first = self.1.entry(place).or_insert_with(|| Box::new(param.clone()));
            first.downcast_ref().cloned().unwrap_or(param)
        }
    }

    let mut finder = Finder(Vec::new(), Vec::new());
    original.visit(&mut finder);
    if finder.0.iter().collect::<HashSet<_>>().len() == finder.0.len() {
        return copy;
    }
    copy.map(&mut Cloner(finder.0.into_iter(), HashMap::new()))
}

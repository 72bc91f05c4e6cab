//! The meta-model, and what the algorithms need to know about a user's model.

use std::any::Any;
use std::collections::HashSet;

use burn::module::{ModuleDisplay, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::{Model, tree};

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

/// Ties again what is tied in `original`. Loading a module, or moving it to another backend, gives
/// each field a tensor of its own.
///
/// An id alone doesn't make a tie, since a clone keeps its id when it gets other values.
pub(crate) fn retied<M: Model>(copy: M, original: &M) -> M {
    struct Tier<F> {
        fields: std::vec::IntoIter<Field>,
        is_variable: F,
        variables: Vec<(ParamId, Box<dyn Any>)>,
    }

    impl<F: Fn(&str) -> bool> ModuleMapper for Tier<F> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let Field { path, id, .. } =
                self.fields.next().expect("the modules have the same structure");
            if (self.is_variable)(&path) {
                self.variables.push((id, Box::new(param.val())));
                return param;
            }
            let namesakes = self.variables.iter().filter(|(other, _)| *other == id);
            let mut tensors =
                namesakes.filter_map(|(_, tensor)| tensor.downcast_ref::<Tensor<D>>());
            match tensors.find(|tensor| tensor.to_data() == param.to_data()) {
                Some(tensor) => param.map(|_| tensor.clone()),
                None => param,
            }
        }
    }

    let variables: HashSet<_> = tree::describe(original).into_iter().map(|it| it.path).collect();
    let (fields, is_variable) =
        (fields(original).into_iter(), |path: &str| variables.contains(path));
    copy.map(&mut Tier { fields, is_variable, variables: Vec::new() })
}

//! Tensors and burn's modules as trees.
//!
//! burn makes a tensor a module with nothing in it, so one implementation covers both and tells
//! them apart at run time.

use std::any::Any;

use burn::backend::TensorMetadata;
use burn::module::{Flag, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::prelude::*;

use super::flat::{Builder, Leaf, Role, Target, Visitor};
use super::{Model, Tree};
use crate::raw::Raw;
use crate::trace::{capture, stage};

/// The marker of a tree that is one tensor or one module.
pub enum Whole {}

impl<M: Model> Tree<Whole> for M {
    fn visit_tree(&self, visitor: &mut Visitor) {
        if let Some(tensor) = as_tensor(self) {
            let role = if tensor.dtype().is_float() { Role::Variable } else { Role::Fixed };
            return visitor.push(Leaf::new(tensor, role, None));
        }
        assert!(
            !std::any::type_name::<M>().starts_with("burn_tensor::"),
            "reburn takes tensors of rank 1 to 8, not {}",
            std::any::type_name::<M>()
        );
        if let Some(structure) = &mut visitor.structure {
            structure.module(self, !visitor.stacked);
        }
        collect(&|field| visit(self, field), &|| drop(self.valid()), visitor);
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        if as_tensor(self).is_some() {
            let mut tensor = self.clone();
            set_tensor(&mut tensor, builder.tensor());
            return tensor;
        }
        let Outline { count, flags } = Outline::of(self);
        let (first, leaves) = builder.take(count);
        let is_cell = |leaf: &Leaf| leaf.role == Role::Statistic;
        let built = match builder.target {
            Target::Stage => {
                let mut share = |i, leaf: &mut Leaf| builder.share_stand_in(first + i, leaf);
                stage::module(self, leaves.clone(), &flags, &mut share)
            }
            Target::Template => stage::template(self, &leaves, &flags),
            // `valid` gives running statistics cells of their own, and switches every flag off.
            Target::Real if leaves.iter().any(is_cell) => {
                fill(self.valid(), &leaves, |_| true, &flags)
            }
            Target::Real | Target::Traced => {
                fill(self.clone(), &leaves, |leaf| leaf.role != Role::Statistic, &flags)
            }
            Target::WriteStatistics => return fill(self.clone(), &leaves, is_cell, &flags),
        };
        let shares = builder.shares() && builder.target != Target::Stage;
        if !shares && !leaves.iter().any(|leaf| leaf.renamed) {
            return built;
        }
        edit(built, &mut |i, param| {
            leaves[i].id.into_iter().for_each(|id| param.set_id(id));
            if shares && !is_cell(&leaves[i]) {
                builder.share_param(first + i, &leaves[i], param);
            }
        })
    }
}

macro_rules! for_each_tensor_type {
    ($apply:ident) => {
        for_each_tensor_type!($apply, 1 2 3 4 5 6 7 8)
    };
    ($apply:ident, $($rank:literal)*) => {
        $($apply!(Tensor<$rank>); $apply!(Tensor<$rank, Int>); $apply!(Tensor<$rank, Bool>);)*
    };
}

fn as_tensor(value: &dyn Any) -> Option<Raw> {
    macro_rules! attempt {
        ($tensor:ty) => {
            if let Some(tensor) = value.downcast_ref::<$tensor>() {
                return Some(tensor.clone().into_dispatch());
            }
        };
    }
    for_each_tensor_type!(attempt);
    None
}

fn set_tensor(place: &mut dyn Any, raw: Raw) {
    macro_rules! attempt {
        ($tensor:ty) => {
            if let Some(place) = place.downcast_mut::<$tensor>() {
                return *place = Tensor::from_dispatch(raw);
            }
        };
    }
    for_each_tensor_type!(attempt);
}

/// One event of a walk through a module.
pub(crate) enum Field<'a> {
    Enter { name: &'a str, container: &'a str },
    Exit,
    Flag(ParamId, bool),
    Tensor(&'a dyn AnyParam),
}

/// A parameter of any rank and kind.
pub(crate) trait AnyParam {
    fn id(&self) -> ParamId;
    fn tensor(&self) -> Raw;
    fn is_trainable(&self) -> bool;
    /// Where the tensor lies. That is the same for a parameter's clones.
    fn address(&self) -> usize;
    /// A clone, which also keeps anything else from lying at that address.
    fn boxed(&self) -> Box<dyn Any>;
    /// Becomes a clone of a [`boxed`](Self::boxed) parameter of its own type.
    fn assign(&mut self, other: &dyn Any);
    fn set_id(&mut self, id: ParamId);
}

macro_rules! any_param {
    ($kind:ty, |$param:ident| $trainable:expr) => {
        impl<const D: usize> AnyParam for Param<Tensor<D, $kind>> {
            fn id(&self) -> ParamId {
                self.id
            }

            fn tensor(&self) -> Raw {
                self.base().into_dispatch()
            }

            fn is_trainable(&self) -> bool {
                let $param = self;
                $trainable
            }

            fn address(&self) -> usize {
                std::ptr::from_ref::<Tensor<D, $kind>>(self).addr()
            }

            fn boxed(&self) -> Box<dyn Any> {
                Box::new(self.clone())
            }

            fn assign(&mut self, other: &dyn Any) {
                *self = other.downcast_ref().unwrap_or(&*self).clone();
            }

            fn set_id(&mut self, id: ParamId) {
                self.id = id;
            }
        }
    };
}
any_param!(Int, |_param| false);
any_param!(Bool, |_param| false);
// burn keeps whether a parameter is frozen private, but `train` applies it to the tensor.
any_param!(Float, |param| {
    let stand_in = |_| Tensor::from_dispatch(capture::tape_leaf());
    param.base().is_require_grad() || param.clone().map(stand_in).train().base().is_require_grad()
});

type OnField<'a> = &'a mut dyn FnMut(Field<'_>);

/// Walks through a module. This and [`rewrite`] are the only instances of burn's generic walks.
pub(crate) fn visit<M: Module>(module: &M, on_field: OnField<'_>) {
    struct Walk<'a>(OnField<'a>);
    impl ModuleVisitor for Walk<'_> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0(Field::Tensor(param));
        }
        fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
            self.0(Field::Tensor(param));
        }
        fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
            self.0(Field::Tensor(param));
        }
        fn visit_flag(&mut self, flag: &Param<Flag>) {
            self.0(Field::Flag(flag.id, flag.is_enabled()));
        }
        fn enter_module(&mut self, name: &str, container: &str) {
            self.0(Field::Enter { name, container });
        }
        fn exit_module(&mut self, _: &str, _: &str) {
            self.0(Field::Exit);
        }
    }
    module.visit(&mut Walk(on_field));
}

/// Replaces each tensor, given its position, and sets the first flags. Running statistics change
/// in every clone of the module too.
pub(crate) fn map<M: Module>(
    module: M,
    replace: &mut dyn FnMut(usize, Raw) -> Raw,
    flags: &[(ParamId, bool)],
) -> M {
    rewrite(module, replace, &mut |_, _| {}, flags)
}

type Change<'a> = &'a mut dyn FnMut(usize, &mut dyn AnyParam);

/// Changes each float parameter as a whole, given its position.
pub(crate) fn edit<M: Module>(module: M, change: Change<'_>) -> M {
    rewrite(module, &mut |_, tensor| tensor, change, &[])
}

fn rewrite<M: Module>(
    module: M,
    replace: &mut dyn FnMut(usize, Raw) -> Raw,
    change: Change<'_>,
    flags: &[(ParamId, bool)],
) -> M {
    struct Walk<'a> {
        replace: &'a mut dyn FnMut(usize, Raw) -> Raw,
        change: Change<'a>,
        position: usize,
        flags: std::slice::Iter<'a, (ParamId, bool)>,
    }
    impl Walk<'_> {
        fn next(&mut self, tensor: Raw) -> Raw {
            self.position += 1;
            (self.replace)(self.position - 1, tensor)
        }
    }
    impl ModuleMapper for Walk<'_> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let mut param =
                param.map(|tensor| Tensor::from_dispatch(self.next(tensor.into_dispatch())));
            (self.change)(self.position - 1, &mut param);
            param
        }
        fn map_int<const D: usize>(
            &mut self,
            param: Param<Tensor<D, Int>>,
        ) -> Param<Tensor<D, Int>> {
            param.map(|tensor| Tensor::from_dispatch(self.next(tensor.into_dispatch())))
        }
        fn map_bool<const D: usize>(
            &mut self,
            param: Param<Tensor<D, Bool>>,
        ) -> Param<Tensor<D, Bool>> {
            param.map(|tensor| Tensor::from_dispatch(self.next(tensor.into_dispatch())))
        }
        fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
            let Some(&(_, enabled)) = self.flags.next() else { return flag };
            flag.map(|flag| flag.with(enabled))
        }
    }
    module.map(&mut Walk { replace, change, position: 0, flags: flags.iter() })
}

/// [`map`] with the tensors of those leaves that `chosen` accepts.
pub(crate) fn fill<M: Module>(
    module: M,
    leaves: &[Leaf],
    chosen: fn(&Leaf) -> bool,
    flags: &[(ParamId, bool)],
) -> M {
    map(
        module,
        &mut |i, old| if chosen(&leaves[i]) { leaves[i].tensor.clone() } else { old },
        flags,
    )
}

/// How many tensors a module has, and its flags.
pub(crate) struct Outline {
    pub count: usize,
    pub flags: Vec<(ParamId, bool)>,
}

impl Outline {
    pub fn of<M: Module>(module: &M) -> Self {
        let mut outline = Self { count: 0, flags: Vec::new() };
        visit(module, &mut |field| match field {
            Field::Tensor(_) => outline.count += 1,
            Field::Flag(id, enabled) => outline.flags.push((id, enabled)),
            Field::Enter { .. } | Field::Exit => {}
        });
        outline
    }
}

/// Gives `visitor` the leaves of one module.
fn collect(walk: &dyn Fn(OnField<'_>), flush: &dyn Fn(), visitor: &mut Visitor) {
    let first = visitor.leaves.len();
    let (mut addresses, mut untrained) = (Vec::new(), Vec::new());
    walk(&mut |field| match field {
        Field::Enter { name, .. } => visitor.enter(&name),
        Field::Exit => visitor.exit(),
        Field::Flag(_, enabled) => visitor.note(format_args!("{enabled}")),
        Field::Tensor(param) => {
            let tensor = param.tensor();
            let role = if param.is_trainable() { Role::Variable } else { Role::Fixed };
            untrained
                .extend((role == Role::Fixed && tensor.dtype().is_float()).then(|| param.boxed()));
            addresses.push(param.address());
            visitor.push(Leaf::new(tensor, role, Some(param.id())));
        }
    });

    if !untrained.is_empty() {
        // burn holds a real module's latest statistics back until something asks for them.
        if !capture::is_traced(&visitor.leaves[first].tensor) {
            flush();
        }
        // A running statistic shows itself as a parameter, but as a new one on each walk.
        let mut leaves = visitor.leaves[first..].iter_mut().zip(&addresses);
        walk(&mut |field| {
            if let Field::Tensor(param) = field
                && let Some((leaf, &address)) = leaves.next()
                && leaf.role == Role::Fixed
                && address != param.address()
            {
                (leaf.role, leaf.tensor) = (Role::Statistic, param.tensor());
            }
        });
    }
    visitor.ties.find(&mut visitor.leaves, first, &addresses, usize::from(visitor.stacked));
}

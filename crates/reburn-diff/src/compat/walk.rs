//! Walks through a module, with its tensors' ranks and kinds erased.

use std::any::Any;

use burn::module::{Flag, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::prelude::*;

use super::capture;
use super::raw::Raw;

/// The container that a walk names on entering what a parameter is computed from, as LoRA's factors.
pub(crate) const REPARAMETERIZATION: &str = "Reparameterization";

/// Flags, each with its id and whether it is on.
pub(crate) type Flags = [(ParamId, bool)];

/// Whether a type is one of burn's tensors, which are modules with nothing in them.
pub(crate) fn is_tensor<M>() -> bool {
    std::any::type_name::<M>().starts_with("burn_tensor::")
}

macro_rules! for_each_tensor_type {
    ($apply:ident) => {
        for_each_tensor_type!($apply, 1 2 3 4 5 6 7 8)
    };
    ($apply:ident, $($rank:literal)*) => {
        $($apply!(Tensor<$rank>); $apply!(Tensor<$rank, Int>); $apply!(Tensor<$rank, Bool>);)*
    };
}

pub(crate) fn as_tensor(value: &dyn Any) -> Option<Raw> {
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

pub(crate) fn set_tensor(place: &mut dyn Any, raw: Raw) {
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
    param.is_require_grad() || param.clone().map(stand_in).train().is_require_grad()
});

pub(crate) type OnField<'a> = &'a mut dyn FnMut(Field<'_>);

/// Walks through a module. Callers share one instance of burn's generic walk, here and in [`rewrite`].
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
    flags: &Flags,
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
    flags: &Flags,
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

/// How many tensors a module has, and its flags.
pub(crate) struct Outline {
    pub count: usize,
    pub flags: Vec<(ParamId, bool)>,
}

impl Outline {
    pub fn of(walk: impl FnOnce(OnField<'_>)) -> Self {
        let mut outline = Self { count: 0, flags: Vec::new() };
        walk(&mut |field| match field {
            Field::Tensor(_) => outline.count += 1,
            Field::Flag(id, enabled) => outline.flags.push((id, enabled)),
            Field::Enter { .. } | Field::Exit => {}
        });
        outline
    }
}

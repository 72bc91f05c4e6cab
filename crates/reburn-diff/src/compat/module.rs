//! A module of any type. Tracing works on these, so that its code is compiled once.

use std::any::Any;
use std::fmt;

use burn::prelude::*;

use super::hook::Scales;
use super::raw::Raw;
use super::walk::{self, Flags, OnField};

type Replace<'a> = &'a mut dyn FnMut(usize, Raw) -> Raw;

/// Its methods are those of burn's `Module`, and of [`walk`].
pub(crate) struct AnyModule(Box<dyn Erased>);

/// What can be done to a module that gives another.
enum Change<'a> {
    Map(Replace<'a>, &'a Flags),
    Train,
    ToDevice(&'a Device),
    Reparameterize(Scales),
    Materialize,
}

trait Erased: Any + fmt::Debug {
    fn copy(&self) -> AnyModule;
    fn for_inference(&self) -> AnyModule;
    fn change(self: Box<Self>, change: Change<'_>) -> AnyModule;
    fn walk(&self, on_field: OnField<'_>);
    fn all_devices(&self) -> Vec<Device>;
    fn type_name(&self) -> &'static str;
}

impl<M: Module + 'static> Erased for M {
    fn copy(&self) -> AnyModule {
        AnyModule::new(self.clone())
    }

    fn for_inference(&self) -> AnyModule {
        AnyModule::new(self.valid())
    }

    fn change(self: Box<Self>, change: Change<'_>) -> AnyModule {
        AnyModule::new(match change {
            Change::Map(replace, flags) => walk::map(*self, replace, flags),
            Change::Train => M::train(*self),
            Change::ToDevice(device) => M::to_device(*self, device),
            Change::Reparameterize(scales) => M::apply_reparameterization(*self, scales),
            Change::Materialize => M::materialize(*self),
        })
    }

    fn walk(&self, on_field: OnField<'_>) {
        walk::visit(self, on_field);
    }

    fn all_devices(&self) -> Vec<Device> {
        self.devices()
    }

    fn type_name(&self) -> &'static str {
        std::any::type_name::<M>()
    }
}

impl AnyModule {
    pub fn new<M: Module + 'static>(module: M) -> Self {
        Self(Box::new(module))
    }

    pub fn into_typed<M: 'static>(self) -> Option<M> {
        (self.0 as Box<dyn Any>).downcast().ok().map(|module| *module)
    }

    pub fn has_type_of(&self, other: &Self) -> bool {
        (&*self.0 as &dyn Any).type_id() == (&*other.0 as &dyn Any).type_id()
    }

    pub fn type_name(&self) -> &'static str {
        (*self.0).type_name()
    }

    pub fn visit(&self, on_field: OnField<'_>) {
        (*self.0).walk(on_field);
    }

    pub fn map(self, replace: Replace<'_>, flags: &Flags) -> Self {
        self.0.change(Change::Map(replace, flags))
    }

    /// Also gives running statistics cells of their own, after applying their pending updates.
    pub fn valid(&self) -> Self {
        (*self.0).for_inference()
    }

    pub fn train(self) -> Self {
        self.0.change(Change::Train)
    }

    #[allow(clippy::wrong_self_convention, reason = "it has burn's name")]
    pub fn to_device(self, device: &Device) -> Self {
        self.0.change(Change::ToDevice(device))
    }

    pub fn devices(&self) -> Vec<Device> {
        (*self.0).all_devices()
    }

    pub(super) fn reparameterize(self, scales: Scales) -> Self {
        self.0.change(Change::Reparameterize(scales))
    }

    pub fn materialize(self) -> Self {
        self.0.change(Change::Materialize)
    }
}

impl Clone for AnyModule {
    fn clone(&self) -> Self {
        (*self.0).copy()
    }
}

impl fmt::Debug for AnyModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

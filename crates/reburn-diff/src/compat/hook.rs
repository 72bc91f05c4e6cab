//! Has a batch norm call code of ours before it runs. Only a reparameterisation of its scale can.

use burn::module::{Module, Param, ParamId, Reparameterization, Reparameterizer};
use burn::prelude::*;
use rustc_hash::FxHashSet;

use super::module::AnyModule;
use super::walk::{Field, REPARAMETERIZATION};

/// How a walk names a batch norm's scale: its container, and the field.
const SCALE: (&str, &str) = ("Struct:BatchNorm", "gamma");

/// Leaves the scale as it is.
#[derive(Module, Debug)]
pub(crate) struct Hook {
    layer: u64,
    #[module(skip)]
    call: fn(u64),
}

impl Reparameterization for Hook {
    const NAME: &'static str = "reburn_hook";

    fn apply<const D: usize>(&self, scale: Tensor<D>) -> Tensor<D> {
        (self.call)(self.layer);
        scale
    }
}

pub(super) struct Scales {
    ids: FxHashSet<ParamId>,
    call: fn(u64),
}

impl Reparameterizer for Scales {
    type Reparam = Hook;

    fn reparameterize<const D: usize>(
        &mut self,
        _: &str,
        param: Param<Tensor<D>>,
    ) -> (Param<Tensor<D>>, Option<Hook>) {
        let hook = Hook { layer: param.id.val(), call: self.call };
        let is_scale = self.ids.contains(&param.id);
        (param, is_scale.then_some(hook))
    }
}

/// Has each batch norm give `call` a number that only its clones share.
pub(crate) fn attach(module: AnyModule, call: fn(u64)) -> AnyModule {
    let (mut ids, mut is_scale) = (FxHashSet::default(), false);
    module.visit(&mut |field| match field {
        Field::Enter { name, container } => is_scale = (container, name) == SCALE,
        Field::Tensor(param) if is_scale => ids.extend([param.id()]),
        _ => {}
    });
    module.reparameterize(Scales { ids, call })
}

/// burn can only take all reparameterisations off, so a module with others keeps its hooks.
pub(crate) fn remove(module: AnyModule) -> AnyModule {
    let mut has_others = false;
    module.visit(&mut |field| {
        if let Field::Enter { name, container: REPARAMETERIZATION } = field {
            has_others |= name != Hook::NAME;
        }
    });
    if has_others { module } else { module.materialize() }
}

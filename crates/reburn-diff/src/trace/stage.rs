//! Modules on their way into and out of a trace.

use burn::backend::TensorMetadata;
use burn::module::ParamId;

use super::modes::Lineage;
use super::{Context, statistics, with};
use crate::Error;
use crate::compat::module::AnyModule;
use crate::compat::raw::{self, Raw};
use crate::compat::walk::{Flags, Outline};
use crate::compat::{capture, hook, layers};
use crate::tree::flat::{Converter, Leaf, Rebuild, Role, Share};
use crate::tree::model::filling;

/// Makes the stand-in of a real tree, whose tensors become inputs of the program.
pub(crate) const STAGE: Rebuild = Rebuild::Converted(Converter { tensor: super::input, module });

/// Makes a traced tree into one with blanks for tensors. That outlives the trace, and the real
/// result is built from it.
pub(crate) const TEMPLATE: Rebuild = Rebuild::Converted(Converter {
    tensor: |traced| capture::blank(traced.dtype()),
    module: template,
});

fn module(real: AnyModule, mut leaves: Vec<Leaf>, flags: &Flags, share: Share<'_>) -> AnyModule {
    let device = with(|trace| trace.capture.clone());
    let is_traced = match leaves.iter().filter(|leaf| capture::is_traced(&leaf.tensor)).count() {
        _ if leaves.is_empty() => real.devices().contains(&device),
        0 => false,
        all if all == leaves.len() => true,
        _ => Error::outside_tensor(with(|trace| trace.name)).raise(),
    };
    if is_traced {
        return real;
    }

    let derived = leaves.iter().filter(|leaf| leaf.derived).filter_map(|leaf| leaf.id);
    with(|trace| trace.derived.extend(derived));
    let first_input = with(|trace| trace.inputs.len());
    for (i, leaf) in leaves.iter_mut().enumerate() {
        let input = super::input(leaf.tensor.clone());
        leaf.tensor = if leaf.role == Role::Statistic { on_plain_device(&input) } else { input };
        share(i, leaf);
    }
    // `valid` gives running statistics cells of their own, which `copy` and `staged` then share.
    let copy = real.valid();
    let mut staged = copy.clone().map(&mut |i, _| on_plain_device(&leaves[i].tensor), &[]);
    if staged.devices().iter().any(|other| *other != device) {
        // Only `to_device` reaches a bare tensor field. It becomes a literal, and cannot come back.
        staged = staged.to_device(&device);
        let origin = (ids(&leaves), blanked(real.valid()));
        with(|trace| trace.origins.push(origin));
    }

    // What is differentiated is on the autodiff device, where layers train unless their flag is off.
    let trains = with(|trace| {
        let trains = trace.context != Context::Disabled;
        trace.masked.extend(flags.iter().filter(|(_, on)| *on && !trains).map(|(id, _)| *id));
        trains
    });
    let any_is_on = flags.iter().any(|&(_, on)| on);
    let layers = if any_is_on { layers::switched_on(&real) } else { Vec::new() };
    with(|trace| match trains || layers.is_empty() {
        true => trace.modes.layers.extend(layers),
        false => trace.modes.inputs[first_input..].fill(Lineage::MASKED),
    });
    let flags: Vec<_> = flags.iter().map(|&(id, on)| (id, on && trains)).collect();
    let staged = staged.map(&mut filling(&leaves, |_| true), &flags);
    if leaves.iter().all(|leaf| leaf.role != Role::Statistic) {
        return staged;
    }
    statistics::register(real, copy, &leaves, first_input);
    hook::attach(staged, statistics::before_batch_norm)
}

fn template(traced: AnyModule, leaves: Vec<Leaf>, flags: &Flags, _: Share<'_>) -> AnyModule {
    let hollow = blanked(own_cells(traced, &leaves));
    let nowhere = raw::device(&capture::blank(burn::tensor::DType::F32));
    let hollow = if hollow.devices().iter().all(|device| *device == nowhere) {
        hook::remove(hollow)
    } else {
        let ids = ids(&leaves);
        let origin = with(|trace| {
            let is_it =
                |(own, origin): &&(_, AnyModule)| *own == ids && origin.has_type_of(&hollow);
            trace.origins.iter().find(is_it).map(|(_, origin)| origin.clone()).ok_or(trace.name)
        });
        origin.unwrap_or_else(|name| {
            Error::Unsupported(format!(
                "{name}: the closure returns a `{}` with a bare tensor field, which burn gives no \
                 way to fill; return the whole module that was passed in, make the field a `Param`, \
                 or derive `Tree` instead of `Module`",
                hollow.type_name()
            ))
            .raise()
        })
    };
    let unmasked =
        |&(id, on): &(ParamId, bool)| (id, on || with(|trace| trace.masked.contains(&id)));
    hollow.map(&mut |_, blank| blank, &flags.iter().map(unmasked).collect::<Vec<_>>())
}

/// A traced module in inference mode, with cells of its own that nothing follows.
pub(crate) fn for_inference(traced: AnyModule, leaves: &[Leaf]) -> AnyModule {
    let flags = Outline::of(|on_field| traced.visit(on_field)).flags;
    with(|trace| trace.masked.retain(|masked| flags.iter().all(|(id, _)| id != masked)));
    own_cells(traced, leaves).map(&mut filling(leaves, |_| true), &[])
}

/// `valid` works on a traced module only once its parameters have left the autodiff device.
fn own_cells(traced: AnyModule, leaves: &[Leaf]) -> AnyModule {
    let mut blank = |i: usize, old: Raw| match leaves[i].role {
        Role::Statistic => old,
        _ => capture::blank(old.dtype()),
    };
    traced.map(&mut blank, &[]).valid()
}

fn blanked(module: AnyModule) -> AnyModule {
    module.map(&mut |_, old| capture::blank(old.dtype()), &[])
}

fn on_plain_device(traced: &Raw) -> Raw {
    capture::plain(capture::handle(traced).expect("an input is traced").clone())
}

fn ids(leaves: &[Leaf]) -> Vec<ParamId> {
    leaves.iter().filter_map(|leaf| leaf.id).collect()
}

/// Whether one of these is a staged parameter that is [derived](Leaf::derived).
pub(crate) fn any_is_derived(ids: &[ParamId]) -> bool {
    with(|trace| ids.iter().any(|id| trace.derived.contains(id)))
}

/// Whether a module with a bare tensor field has been staged.
pub(crate) fn met_bare_tensor() -> bool {
    with(|trace| !trace.origins.is_empty())
}

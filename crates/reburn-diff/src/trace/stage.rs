//! Modules on their way into and out of a trace.

use burn::backend::TensorMetadata;
use burn::module::ParamId;
use rustc_hash::FxHashSet;

use super::modes::Origin;
use super::{Context, Trace, capture, statistics, with};
use crate::Error;
use crate::raw::{self, Raw};
use crate::tree::Model;
use crate::tree::flat::{Leaf, Role};
use crate::tree::model::{self, Field, Outline, fill, map};

type Flags = [(ParamId, bool)];

/// The stand-in for a real module, whose tensors become inputs of the program.
/// `share` gives the leaf at a position the stand-in of an earlier one that is the same tensor.
pub(crate) fn module<M: Model>(
    real: &M,
    mut leaves: Vec<Leaf>,
    flags: &Flags,
    share: &mut dyn FnMut(usize, &mut Leaf),
) -> M {
    let device = with(|trace| trace.capture.clone());
    let is_traced = match leaves.iter().filter(|leaf| capture::is_traced(&leaf.tensor)).count() {
        _ if leaves.is_empty() => real.devices().contains(&device),
        0 => false,
        all if all == leaves.len() => true,
        _ => super::refuse_outside_tensor(),
    };
    if is_traced {
        return real.clone();
    }

    let first_input = with(|trace| trace.inputs.len());
    for (i, leaf) in leaves.iter_mut().enumerate() {
        let input = super::input(leaf.tensor.clone());
        leaf.tensor = if leaf.role == Role::Statistic { on_plain_device(&input) } else { input };
        share(i, leaf);
    }
    // `valid` gives running statistics cells of their own, which `copy` and `staged` then share.
    let copy = real.valid();
    let mut staged = map(copy.clone(), &mut |i, _| on_plain_device(&leaves[i].tensor), &[]);
    if staged.devices().iter().any(|other| *other != device) {
        // Only `to_device` reaches a bare tensor field. It becomes a literal, and cannot come back.
        staged = staged.to_device(&device);
        let origin = (ids(&leaves), Box::new(blanked(real.valid())) as _);
        with(|trace| trace.origins.push(origin));
    }

    // What is differentiated is on the autodiff device, where layers train unless their flag is off.
    let trains = with(|trace| {
        let trains = trace.context != Context::Disabled;
        trace.masked.extend(flags.iter().filter(|(_, on)| *on && !trains).map(|(id, _)| *id));
        trains
    });
    if flags.iter().any(|&(_, on)| on) {
        note_modes(real, trains, first_input);
    }
    let flags: Vec<_> = flags.iter().map(|&(id, on)| (id, on && trains)).collect();
    let staged = fill(staged, &leaves, |_| true, &flags);
    if leaves.iter().all(|leaf| leaf.role != Role::Statistic) {
        return staged;
    }
    statistics::register(real, copy, &leaves, first_input);
    statistics::with_refresh(staged)
}

/// Tells the trace of a module's layers that are switched on. Its inputs start at `first_input`.
fn note_modes<M: Model>(real: &M, trains: bool, first_input: usize) {
    if !trains {
        return with(|trace| trace.modes.inputs[first_input..].fill(Origin::MASKED));
    }
    let (mut layers, mut layer) = (FxHashSet::default(), String::new());
    model::visit(real, &mut |field| match field {
        Field::Enter { container, .. } => container.clone_into(&mut layer),
        Field::Flag(_, true) => layers.extend([layer.trim_start_matches("Struct:").to_owned()]),
        _ => {}
    });
    let text = if layers.remove("Dropout") { format!("{real:?}") } else { String::new() };
    let rate = |rest: &str| rest.split_once(',')?.0.parse::<f64>().ok();
    with(|Trace { modes, .. }| {
        modes.kept.extend(text.split("Dropout { prob: ").skip(1).filter_map(rate).map(|p| 1.0 - p));
        modes.normalises |= layers.remove("BatchNorm");
        modes.other = modes.other.take().or(layers.into_iter().min());
    });
}

/// A traced module with blanks for tensors, from which the real result is built.
pub(crate) fn template<M: Model>(traced: &M, leaves: &[Leaf], flags: &Flags) -> M {
    let hollow = blanked(own_cells(traced, leaves));
    let nowhere = raw::device(&capture::blank(burn::tensor::DType::F32));
    let hollow = if hollow.devices().iter().all(|device| *device == nowhere) {
        statistics::without_refresh(hollow)
    } else {
        let ids = ids(leaves);
        let origin = with(|trace| {
            let mut origins = trace.origins.iter().filter(|(own, _)| *own == ids);
            origins.find_map(|(_, origin)| origin.downcast_ref::<M>()).cloned().ok_or(trace.name)
        });
        origin.unwrap_or_else(|name| {
            Error::Unsupported(format!(
                "{name}: the closure returns a `{}` with a bare tensor field, which burn gives no \
                 way to fill; return the whole module that was passed in, make the field a `Param`, \
                 or derive `Tree` instead of `Module`",
                std::any::type_name::<M>()
            ))
            .raise()
        })
    };
    let unmasked =
        |&(id, on): &(ParamId, bool)| (id, on || with(|trace| trace.masked.contains(&id)));
    map(hollow, &mut |_, blank| blank, &flags.iter().map(unmasked).collect::<Vec<_>>())
}

/// A traced module in inference mode, with cells of its own that nothing follows.
pub(crate) fn for_inference<M: Model>(traced: &M, leaves: &[Leaf]) -> M {
    let flags = Outline::of(traced).flags;
    with(|trace| trace.masked.retain(|masked| flags.iter().all(|(id, _)| id != masked)));
    fill(own_cells(traced, leaves), leaves, |_| true, &[])
}

/// `valid` works on a traced module only once its parameters have left the autodiff device.
fn own_cells<M: Model>(traced: &M, leaves: &[Leaf]) -> M {
    let mut blank = |i: usize, old: Raw| match leaves[i].role {
        Role::Statistic => old,
        _ => capture::blank(old.dtype()),
    };
    map(traced.clone(), &mut blank, &[]).valid()
}

fn blanked<M: Model>(module: M) -> M {
    map(module, &mut |_, old| capture::blank(old.dtype()), &[])
}

fn on_plain_device(traced: &Raw) -> Raw {
    capture::plain(capture::handle(traced).expect("an input is traced").clone())
}

fn ids(leaves: &[Leaf]) -> Vec<ParamId> {
    leaves.iter().filter_map(|leaf| leaf.id).collect()
}

/// Whether a module with a bare tensor field has been staged.
pub(crate) fn met_bare_tensor() -> bool {
    with(|trace| !trace.origins.is_empty())
}

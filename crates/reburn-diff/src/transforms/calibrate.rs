//! Batch statistics as running statistics.

use super::call::transform;
use super::tensors;
use crate::compat::module::AnyModule;
use crate::compat::raw::{self, Spec};
use crate::error::or_panic;
use crate::trace::marker::{Flow, Kind};
use crate::trace::region::{self, Hand, Purpose};
use crate::trace::{stage, statistics};
use crate::tree::flat::Flat;
use crate::{Model, constant};

/// A copy of `model` in inference mode, whose running statistics are exactly those of the batch
/// that `forward` gives it in training mode. `model` stays as it was.
///
/// Derivatives flow through these statistics. A layer that `forward` doesn't train keeps its own,
/// and so does one whose momentum is zero.
///
/// ```
/// # use burn::{nn::BatchNormConfig, prelude::*};
/// use reburn_diff::{constant, tree};
///
/// let device = Device::flex().autodiff();
/// let batch = Tensor::<2>::from_floats([[1.0], [5.0]], &device);
/// let norm = BatchNormConfig::new(1).init(&device);
/// let fitted = tree::calibrate(&norm, |norm| drop(norm.forward(constant(&batch))));
/// assert!((fitted.running_mean.value().into_scalar::<f32>() - 3.0).abs() < 1e-5);
/// assert_eq!(norm.running_mean.value().into_scalar::<f32>(), 0.0);
/// ```
///
/// # Panics
///
/// If `forward` cannot be traced.
#[track_caller]
pub fn calibrate<M: Model>(model: &M, forward: impl FnOnce(&M)) -> M {
    or_panic(transform(
        "calibrate",
        || tensors(model),
        || {
            let (model, before) = (constant(model), statistics::read());
            let handed: Vec<_> = region::handed(Spec::all(&before), Hand::Statistic).collect();
            let body = region::body(Purpose::Calibration, &handed, |start| {
                statistics::write(&start);
                forward(&model);
                region::statistics(statistics::read()).take(start.len()).collect()
            });

            // An update is new = kept · old + (1 - kept) · batch. Its value at zero and its slope give
            // the batch's statistic, for any momentum but zero.
            let filled = |value: f64| {
                before.iter().map(move |old| {
                    (raw::float(old).full_like(value).into_dispatch(), Flow::Ignored)
                })
            };
            let kind = Kind::Jvp { body, variables: (0..before.len()).map(Some).collect() };
            let outputs = region::mark(
                kind,
                &filled(0.0).chain(filled(1.0)).collect::<Vec<_>>(),
                &[&handed[..], &handed].concat(),
            );
            let fitted = before.iter().enumerate().map(|(i, old)| {
                let (at_zero, kept) =
                    (raw::float(&outputs[i]), raw::float(&outputs[before.len() + i]));
                let untouched = kept.clone().equal_elem(1.0);
                let weight = (kept.neg() + 1.0).mask_fill(untouched.clone(), 1.0);
                let zero = at_zero.zeros_like();
                (at_zero / weight + zero.mask_where(untouched, raw::float(old))).into_dispatch()
            });
            statistics::write(&fitted.collect::<Vec<_>>());
            let copy = stage::for_inference(AnyModule::new(model.clone()), &Flat::of(&model).0);
            statistics::write(&before);
            copy.into_typed().expect("a module keeps its type")
        },
    ))
}

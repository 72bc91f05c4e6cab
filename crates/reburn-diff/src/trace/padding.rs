//! Has batch norm measure only the real rows of a padded batch.
//!
//! burn's layer takes no mask. But it records its mean and its variance just before it uses them, so
//! those two operations can be replaced.

use burn_ir::{CustomOpIr, OperationIr, TensorIr};

use super::marker::{Flow, Kind, Marker};
use super::recording::is_marker;
use crate::Error;
use crate::compat::capture::MARKER;
use crate::compat::layers::measuring_batch_norm;

/// Makes a [`Kind::Moment`] of each batch statistic that follows a [`Kind::Padding`] in its body.
pub(super) fn mask_statistics(
    operations: &mut [OperationIr],
    markers: &mut Vec<Marker>,
) -> Result<(), Error> {
    if markers.iter().all(|marker| marker.kind != Kind::Padding) {
        return Ok(());
    }
    let mut recorded = std::mem::take(markers).into_iter();
    let (mut real, mut outer) = (None::<TensorIr>, Vec::new());
    for at in 0..operations.len() {
        if let Some(marker) = is_marker(&operations[at]).then(|| recorded.next()).flatten() {
            match marker.kind {
                Kind::Begin => outer.push(real.clone()),
                Kind::End => real = outer.pop().flatten(),
                Kind::Padding => real = operations[at].inputs().next().cloned(),
                _ => {}
            }
            markers.push(marker);
        }
        let Some((real, norm)) = real.as_ref().zip(measuring_batch_norm(&operations[..=at])) else {
            continue;
        };
        if norm.x.shape[0] != real.shape[0] {
            return Err(Error::Mismatch(format!(
                "ignoring_padding: a batch norm measures an input of shape {:?}, but the batch has {} \
                 rows; keep the examples on that input's first axis, or don't pad the batch",
                &norm.x.shape[..],
                real.shape[0]
            )));
        }
        let (inputs, variance) =
            ([norm.x.clone(), real.clone(), norm.mean.clone()], norm.variance.clone());
        let flows = [Flow::Untaped, Flow::Ignored, Flow::Untaped];
        for (back, count, output) in [(2, 2, inputs[2].clone()), (1, 3, variance)] {
            operations[at - back] =
                OperationIr::Custom(CustomOpIr::new(MARKER, &inputs[..count], &[output]));
            markers.push(Marker { kind: Kind::Moment, flows: flows[..count].to_vec() });
        }
    }
    Ok(())
}

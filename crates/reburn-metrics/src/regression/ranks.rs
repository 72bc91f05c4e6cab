//! The pairs that rank correlations keep.

use super::summary::Summary;
use crate::state::List;

/// Every prediction, followed by its target.
#[derive(Clone, Copy, PartialEq)]
pub struct Points;

impl Summary for Points {
    type State = List;

    const WEIGHTED: bool = false;

    #[inline]
    fn add(&self, list: &mut List, prediction: f64, target: f64, _: f64) {
        // Adding zero turns -0 into 0, which sorts beside its equals.
        list.extend(&[prediction + 0.0, target + 0.0]);
    }
}

/// The points by prediction, and then by target.
pub(super) fn sorted(list: &List) -> Vec<[f64; 2]> {
    let mut points = list.as_chunks().0.to_vec();
    points.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    points
}

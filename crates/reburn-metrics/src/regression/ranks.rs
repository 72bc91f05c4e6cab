//! Rank correlations.

use super::outputs::{Outputs, regression};
use crate::Result;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::input::Paired;
use crate::math::{pairs, ratio};
use crate::state::{CoMoments, List};

regression! {
    /// Spearman's correlation, with ties sharing their mean rank. It keeps every pair, and takes no
    /// weights.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let rho = Spearman::new().evaluate(([1.0, 10.0, 100.0], [3.0, 2.0, 1.0]))?.unwrap();
    /// assert!((rho + 1.0).abs() < 1e-15);
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    Spearman as "Spearman" (ONE) {}: Points, |m| Points(m.layout),
    |m, list| spearman(sorted(list)).or(m.layout.convention.fill(m.fill, 0.0))
}

regression! {
    /// Kendall's tau-b, which allows for ties. It keeps every pair, and takes no weights.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Kendall::new().evaluate(([1.0, 2.0, 3.0], [1.0, 3.0, 2.0])), Ok(Some(1.0 / 3.0)));
    /// ```
    Kendall as "Kendall" (ONE) {}: Points, |m| Points(m.layout), |_, list| kendall(&sorted(list))
}

/// The points by prediction, and then by target.
fn sorted(list: &List) -> Vec<[f64; 2]> {
    let mut points = list.as_chunks().0.to_vec();
    points.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    points
}

fn spearman(mut points: Vec<[f64; 2]>) -> Option<f64> {
    for axis in 0..2 {
        points.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
        let mut below = 0;
        for tie in points.chunk_by_mut(|a, b| a[axis] == b[axis]) {
            let rank = below as f64 + tie.len() as f64 / 2.0;
            below += tie.len();
            tie.iter_mut().for_each(|point| point[axis] = rank);
        }
    }
    let mut moments = CoMoments::default();
    points.iter().for_each(|&[x, y]| moments.add(x, y, 1.0));
    moments.correlation()
}

/// Knight's method: the discordant pairs are the inversions among the sorted points' targets.
fn kendall(points: &[[f64; 2]]) -> Option<f64> {
    fn tied<T>(sorted: &[T], equal: impl FnMut(&T, &T) -> bool) -> i128 {
        sorted.chunk_by(equal).map(|tie| pairs(tie.len() as u64)).sum()
    }
    let mut targets: Vec<f64> = points.iter().map(|point| point[1]).collect();
    let discordant = sort_counting_inversions(&mut targets, &mut Vec::new());
    let (in_x, in_y) = (tied(points, |a, b| a[0] == b[0]), tied(&targets, f64::eq));
    let all = pairs(points.len() as u64);
    let untied = all - in_x - in_y + tied(points, |a, b| a == b);
    ratio((untied - 2 * discordant) as f64, ((all - in_x) as f64 * (all - in_y) as f64).sqrt())
}

fn sort_counting_inversions(values: &mut [f64], merged: &mut Vec<f64>) -> i128 {
    if values.len() < 2 {
        return 0;
    }
    let (left, right) = values.split_at_mut(values.len() / 2);
    let mut inversions =
        sort_counting_inversions(left, merged) + sort_counting_inversions(right, merged);
    let mut left = &*left;
    merged.clear();
    for &value in &*right {
        let (smaller, larger) = left.split_at(left.iter().take_while(|&&x| x <= value).count());
        merged.extend(smaller.iter().chain([&value]));
        inversions += larger.len() as i128;
        left = larger;
    }
    merged.extend(left);
    values.copy_from_slice(merged);
    inversions
}

/// For each output, every prediction followed by its target.
#[derive(Clone, PartialEq)]
pub struct Points(Outputs);

impl Statistic for Points {
    type Input = Paired;
    type State = Vec<List>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<List, ()>(self.0.count(), "outputs")
    }

    fn empty(&self) -> Vec<List> {
        vec![List::default(); self.0.count()]
    }

    fn stage(&self, input: &Paired) -> Result<Batch> {
        self.0.stage(input)?.unweighted()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0.nan)
    }

    fn fold(&self, lists: &mut Vec<List>, rows: &Rows) {
        for (output, (prediction, target)) in rows.iter().flat_map(|row| row.pairs().enumerate()) {
            // Adding zero turns -0 into 0, which sorts beside its equals.
            lists[output].extend(&[prediction + 0.0, target + 0.0]);
        }
    }
}

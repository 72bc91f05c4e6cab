//! Concordant, discordant and tied pairs of points, in O(n log n).

use crate::math::{pairs, ratio};

pub(super) struct PairCounts {
    pub(super) samples: f64,
    pub(super) all: f64,
    /// The pairs that tie in neither variable.
    pub(super) untied: f64,
    /// The concordant pairs less the discordant.
    pub(super) balance: f64,
    pub(super) ties: [Ties; 2],
}

/// The groups of equal values of one variable.
#[derive(Clone, Copy, Default)]
pub(super) struct Ties {
    pub(super) distinct: f64,
    pub(super) pairs: f64,
    /// Σ t (t − 1) (t − 2) over the groups' sizes.
    triples: f64,
}

impl Ties {
    fn of(sizes: impl Iterator<Item = usize>) -> Self {
        sizes.map(|size| size as f64).fold(Self::default(), |sums, t| Self {
            distinct: sums.distinct + 1.0,
            pairs: sums.pairs + t * (t - 1.0) / 2.0,
            triples: sums.triples + t * (t - 1.0) * (t - 2.0),
        })
    }
}

impl PairCounts {
    /// Knight's method: the discordant pairs are the inversions among the sorted points' targets.
    pub(super) fn of(points: &[[f64; 2]]) -> Self {
        let mut targets: Vec<f64> = points.iter().map(|point| point[1]).collect();
        let discordant = sort_counting_inversions(&mut targets, &mut Vec::new()) as f64;
        let x = Ties::of(points.chunk_by(|a, b| a[0] == b[0]).map(<[_]>::len));
        let y = Ties::of(targets.chunk_by(f64::eq).map(<[_]>::len));
        let both = Ties::of(points.chunk_by(|a, b| a == b).map(<[_]>::len));
        let all = pairs(points.len() as u64) as f64;
        let untied = all - x.pairs - y.pairs + both.pairs;
        Self {
            samples: points.len() as f64,
            all,
            untied,
            balance: untied - 2.0 * discordant,
            ties: [x, y],
        }
    }

    /// The variance of the balance over all shuffles of one variable, in a form that is exactly 0 if
    /// either is constant.
    pub(super) fn variance(&self, heeds_ties: bool) -> f64 {
        let whole = Ties::of([self.samples as usize].into_iter());
        let [x, y] = if heeds_ties { self.ties } else { Default::default() };
        let term = |count: fn(Ties) -> f64| {
            ratio((count(whole) - count(x)) * (count(whole) - count(y)), count(whole))
                .unwrap_or(0.0)
        };
        term(|ties| ties.pairs) + term(|ties| ties.triples) / 9.0
    }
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

//! The linear assignment problem.

use pathfinding::kuhn_munkres::{Weights, kuhn_munkres};

/// The solver takes integers. The largest finite gain becomes this, which keeps more bits than f64.
const FULL_SCALE: f64 = (1_u64 << 62) as f64;
/// An infinite gain, which outweighs 2³⁰ finite ones and still can't overflow their sum.
const BOUNDLESS: i128 = 1 << 93;

/// Pairs rows with columns, each at most once, so that the total gain is greatest. It returns
/// `min(rows, columns)` pairs `(row, column)`, by ascending row.
///
/// A gain of NaN counts as +∞, so that it is chosen and shows in the total.
pub(crate) fn best_assignment(
    rows: usize,
    columns: usize,
    gain: impl Fn(usize, usize) -> f64,
) -> Vec<(usize, usize)> {
    let gains = (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)));
    let sizes = gains.map(|(row, column)| gain(row, column).abs()).filter(|size| size.is_finite());
    let largest = sizes.fold(f64::MIN_POSITIVE, f64::max);
    // The solver wants no more rows than columns.
    let turned = |(a, b)| if rows <= columns { (a, b) } else { (b, a) };
    let fixed = |a, b| {
        let (row, column) = turned((a, b));
        match gain(row, column) {
            f64::NEG_INFINITY => -BOUNDLESS,
            gain if gain.is_finite() => (gain / largest * FULL_SCALE) as i128,
            _ => BOUNDLESS,
        }
    };
    let (_, partners) =
        kuhn_munkres(&Gains { shape: turned((rows, columns)), sign: 1, at: &fixed });
    let mut pairs: Vec<_> = partners.into_iter().enumerate().map(turned).collect();
    pairs.sort_unstable();
    pairs
}

/// A matrix that is never stored, since one of cluster sizes is nearly all zeros.
#[derive(Clone, Copy)]
struct Gains<'a> {
    shape: (usize, usize),
    sign: i128,
    at: &'a dyn Fn(usize, usize) -> i128,
}

impl Weights<i128> for Gains<'_> {
    fn rows(&self) -> usize {
        self.shape.0
    }

    fn columns(&self) -> usize {
        self.shape.1
    }

    fn at(&self, row: usize, column: usize) -> i128 {
        self.sign * (self.at)(row, column)
    }

    fn neg(&self) -> Self {
        Self { sign: -self.sign, ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::best_assignment;

    #[test]
    fn the_greedy_choice_is_not_the_best() {
        let gains = [[0.9, 0.8, -1.0], [0.7, 0.1, 0.2]];
        assert_eq!(best_assignment(2, 3, |row, column| gains[row][column]), [(0, 1), (1, 0)]);
        assert_eq!(best_assignment(3, 2, |row, column| -gains[column][row]), [(1, 1), (2, 0)]);
        assert_eq!(best_assignment(0, 2, |_, _| 1.0), []);
    }

    #[test]
    fn what_is_not_finite_outweighs_the_rest() {
        let first = |corner: f64| {
            let gains = [[corner, 1e300], [1e300, 0.0]];
            best_assignment(2, 2, |row, column| gains[row][column])[0]
        };
        assert_eq!(
            [f64::INFINITY, f64::NAN, f64::NEG_INFINITY].map(first),
            [(0, 0), (0, 0), (0, 1)]
        );
    }
}

//! Levenshtein's distance, exactly or within Tercom's beam.

use std::ops::Range;

use super::ngrams::Token;

/// How far from the diagonal Tercom's successors look.
const BEAM: usize = 25;
/// The cost of a cell outside the beam, which adding to can't overflow.
const UNREACHABLE: u64 = u64::MAX / 2;

/// The last step of the cheapest way to a cell.
#[derive(Clone, Copy)]
pub(super) enum Edit {
    /// Keeps or replaces a token.
    Pair,
    /// Drops a token of the prediction.
    Delete,
    /// Supplies a token of the reference.
    Insert,
}

/// Inserting and deleting cost 1.
#[derive(Clone, Copy)]
pub(super) struct Levenshtein {
    pub(super) substitution: u32,
    /// Whether to search only near the diagonal, which may miss the cheapest way.
    pub(super) beam: bool,
}

impl Levenshtein {
    pub(super) const EXACT: Self = Self { substitution: 1, beam: false };

    pub(super) fn distance(self, prediction: &[Token], reference: &[Token]) -> u64 {
        self.search(prediction, reference, |_, _, _| {})
    }

    /// The edits of one cheapest way, last first.
    pub(super) fn edits(self, prediction: &[Token], reference: &[Token]) -> Vec<Edit> {
        // For each row after the first, where its beam starts and the edits in it.
        let mut rows: Vec<(usize, Vec<Edit>)> = Vec::new();
        self.search(prediction, reference, |row, column, edit| {
            rows.resize_with(row, || (column, Vec::new()));
            rows[row - 1].1.push(edit);
        });
        let (mut row, mut column, mut edits) = (prediction.len(), reference.len(), Vec::new());
        while row + column > 0 {
            let edit =
                rows[..row].last().map_or(Edit::Insert, |(start, edits)| edits[column - start]);
            row -= usize::from(!matches!(edit, Edit::Insert));
            column -= usize::from(!matches!(edit, Edit::Delete));
            edits.push(edit);
        }
        edits
    }

    /// Fills the table in one row of memory. Of equally cheap edits it takes the first in [`Edit`].
    fn search(
        self,
        prediction: &[Token],
        reference: &[Token],
        mut visit: impl FnMut(usize, usize, Edit),
    ) -> u64 {
        let mut costs: Vec<u64> = (0..=reference.len() as u64).collect();
        let mut above = 0..costs.len();
        for (&token, row) in prediction.iter().zip(1..) {
            let columns = self.columns(row, prediction.len(), reference.len());
            let mut diagonal =
                columns.start.checked_sub(1).map_or(UNREACHABLE, |column| costs[column]);
            let mut left = UNREACHABLE;
            for column in columns.clone() {
                let differs = column > 0 && reference[column - 1] != token;
                let mut best =
                    (diagonal + u64::from(differs) * u64::from(self.substitution), Edit::Pair);
                for other in [(costs[column] + 1, Edit::Delete), (left + 1, Edit::Insert)] {
                    best = if other.0 < best.0 { other } else { best };
                }
                (diagonal, left, costs[column]) = (costs[column], best.0, best.0);
                visit(row, column, best.1);
            }
            (above.start..columns.start)
                .chain(columns.end..above.end)
                .for_each(|column| costs[column] = UNREACHABLE);
            above = columns;
        }
        costs[reference.len()]
    }

    fn columns(self, row: usize, rows: usize, columns: usize) -> Range<usize> {
        if !self.beam {
            return 0..columns + 1;
        }
        // A steep diagonal needs a wider beam, for one row to touch the next.
        let slope = columns as f64 / rows as f64;
        let width =
            if slope / 2.0 > BEAM as f64 { (slope / 2.0).ceil() as usize + BEAM } else { BEAM };
        let centre = (row as f64 * slope) as usize;
        centre.saturating_sub(width)..(centre + width).min(columns + 1)
    }
}

pub(super) fn characters(text: &str) -> Vec<Token> {
    text.chars().map(Token::from).collect()
}

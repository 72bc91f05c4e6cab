//! Longest common subsequences, 64 cells of the table at a time (Allison and Dix; Hyyrö).

use super::ngrams::Token;

const BLOCK: usize = u64::BITS as usize;

/// The length of a longest common subsequence. The tokens must be numbered from 0.
pub(super) fn length(reference: &[Token], prediction: &[Token]) -> usize {
    let mut length = 0;
    sweep(reference, prediction, |at, flat| {
        if at + 1 == prediction.len() {
            length += flat.count_zeros() as usize;
        }
    });
    length
}

/// Marks the places in `reference` of the longest common subsequence that `rouge-score` picks.
pub(super) fn mark(reference: &[Token], prediction: &[Token], marks: &mut [bool]) {
    let mut table = Vec::with_capacity(reference.len().div_ceil(BLOCK) * prediction.len());
    sweep(reference, prediction, |_, flat| table.push(flat));
    let (mut rows, mut columns) = (reference.len(), prediction.len());
    while let (Some(row), Some(column)) = (rows.checked_sub(1), columns.checked_sub(1)) {
        if reference[row] == prediction[column] {
            marks[row] = true;
            (rows, columns) = (row, column);
        } else if table[row / BLOCK * prediction.len() + column] >> (row % BLOCK) & 1 == 1 {
            rows = row;
        } else {
            columns = column;
        }
    }
}

/// For each block of the reference, visits each place in the prediction. A set bit says that the
/// reference's token there adds nothing to the subsequence shared with the prediction so far.
fn sweep(reference: &[Token], prediction: &[Token], mut visit: impl FnMut(usize, u64)) {
    let vocabulary = reference.iter().max().map_or(0, |&token| token as usize + 1);
    let (mut places, mut carries) = (vec![0_u64; vocabulary], vec![false; prediction.len()]);
    for block in reference.chunks(BLOCK) {
        block.iter().enumerate().for_each(|(bit, &token)| places[token as usize] |= 1 << bit);
        let mut flat = u64::MAX;
        for (at, (&token, carry)) in prediction.iter().zip(&mut carries).enumerate() {
            let equal = places.get(token as usize).copied().unwrap_or(0);
            let (sum, overflow) = flat.carrying_add(flat & equal, *carry);
            (flat, *carry) = (sum | (flat & !equal), overflow);
            visit(at, flat);
        }
        block.iter().for_each(|&token| places[token as usize] = 0);
    }
}

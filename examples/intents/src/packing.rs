//! Sentences laid end to end, so that the encoder spends next to nothing on padding.
//!
//! Padding each sentence to the longest of a batch would about triple the work, since a few are
//! several times as long as most. So they share rows of one width, attention stays within each, and
//! each counts its own positions. The embeddings are those of the sentences alone.

use std::cmp::Reverse;

use burn::prelude::*;
use reburn::diff::Tree;

use crate::Tokens;

/// The width of a row, if there are tokens to fill one and no sentence is longer. Attention's cost
/// grows with it; a narrower one would seldom hold a batch's longest sentence.
const USUAL_WIDTH: usize = 64;

/// Packed sentences, as a tree with one in each row of its tensors.
///
/// Any selection of them is packed too. Sets that were packed apart claim the same places, and so
/// must not be joined.
#[derive(Tree, Clone, Debug)]
pub struct Sentences {
    /// `[sentences, width]`: the ids, in the columns that the sentence takes.
    ids: Tensor<2, Int>,
    /// `[sentences, width]`: 1 in those columns.
    mask: Tensor<2, Int>,
    /// `[sentences, rows]`: 1 for the row that it lies in.
    row: Tensor<2, Int>,
}

/// The rows that the encoder reads.
pub(crate) struct Rows {
    /// `[rows, width]`
    pub ids: Tensor<2, Int>,
    /// `[rows, width]`: each token's position in its sentence.
    pub positions: Tensor<2, Int>,
    /// `[rows, width, width]`: whether two tokens are of different sentences.
    pub apart: Tensor<3, Bool>,
    /// `[sentences, rows, width]`: 1 at each sentence's tokens.
    pub members: Tensor<3, Int>,
}

impl Sentences {
    /// Puts each sentence, from the longest down, in the first row with room for it. The width is a
    /// power of two, so batches of one size have few shapes, and need few programs.
    pub(crate) fn pack(sentences: &[&Tokens], device: &Device) -> Self {
        let (count, length) = (sentences.len(), |n: usize| sentences[n].ids().len());
        let mut order = Vec::from_iter(0..count);
        order.sort_by_key(|&n| Reverse(length(n)));
        let total: usize = (0..count).map(length).sum();
        let width = length(order[0]).max(total.min(USUAL_WIDTH)).next_power_of_two();

        let (mut ids, mut mask) = (vec![0_i64; count * width], vec![0_i64; count * width]);
        let (mut filled, mut row_of) = (Vec::new(), vec![0; count]);
        for n in order {
            let row =
                filled.iter().position(|used| used + length(n) <= width).unwrap_or_else(|| {
                    filled.push(0);
                    filled.len() - 1
                });
            for (&id, place) in sentences[n].ids().iter().zip(n * width + filled[row]..) {
                (ids[place], mask[place]) = (id.into(), 1);
            }
            (filled[row], row_of[n]) = (filled[row] + length(n), row);
        }
        let rows = filled.len();
        let row = row_of.iter().flat_map(|&own| (0..rows).map(move |row| i64::from(row == own)));
        let tensor = |values: Vec<i64>, columns| {
            Tensor::from_data(TensorData::new(values, [count, columns]), device)
        };
        Self {
            ids: tensor(ids, width),
            mask: tensor(mask, width),
            row: tensor(row.collect(), rows),
        }
    }

    pub(crate) fn rows(self) -> Rows {
        let members = self.row.unsqueeze_dim::<3>(2) * self.mask.clone().unsqueeze_dim(1);
        let place = |values: Tensor<2, Int>| {
            (members.clone() * values.unsqueeze_dim(1)).sum_dim(0).squeeze_dim::<2>(0)
        };
        let (ids, positions) = (place(self.ids), place(self.mask.cumsum(1) - 1));
        // A sentence is known by where it starts. Each empty place starts one of its own.
        let starts = positions.ones_like().cumsum(1) - positions.clone();
        let gaps = starts.clone().unsqueeze_dim::<3>(2) - starts.unsqueeze_dim(1);
        Rows { ids, positions, apart: gaps.not_equal_elem(0), members }
    }
}

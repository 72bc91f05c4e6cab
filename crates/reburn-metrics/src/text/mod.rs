//! Metrics for language models and for generated text.
//!
//! [`Perplexity`] takes scores and token ids. The others take [`Texts`](crate::input::Texts):
//! `(predictions, references)`, two lists of strings. Words are split at white space, and nothing is
//! normalised.

mod bleu;
mod edits;
mod perplexity;

pub use bleu::Bleu;
pub use edits::{CharErrorRate, WordErrorRate};
pub use perplexity::Perplexity;

use crate::custom::Rows;
use crate::state::Tally;

/// Adds each row's counts to the tally.
fn add_counts(tally: &mut Tally, rows: &Rows) {
    for (counter, &count) in rows.iter().flat_map(|row| row.values(0).iter().enumerate()) {
        tally.add(counter, count);
    }
}

//! Metrics for language models and for generated text.
//!
//! [`Perplexity`] takes scores and token ids. The others take [`Texts`](crate::input::Texts):
//! `(predictions, references)`, two lists of strings. Unless a metric says otherwise, words are split
//! at Unicode's white space, and nothing is normalised.
//!
//! Scores are fractions, where `sacrebleu` prints percentages. For the score of one sentence,
//! `evaluate` a batch of one.

mod bleu;
mod bleu_counts;
mod chrf;
mod counts;
mod distance;
mod edit_distance;
mod eed;
mod error_rates;
mod lcs;
mod ngrams;
mod perplexity;
mod porter;
mod rouge;
mod sacre_bleu;
mod shifts;
mod squad;
mod ter;
mod tokenizers;
mod word_info;

pub use bleu::Bleu;
pub use bleu_counts::BleuSmoothing;
pub use chrf::Chrf;
pub use edit_distance::EditDistance;
pub use eed::ExtendedEditDistance;
pub use error_rates::{CharErrorRate, WordErrorRate};
pub use perplexity::Perplexity;
pub use rouge::{Rouge, RougeScore};
pub use sacre_bleu::SacreBleu;
pub use squad::{Squad, SquadScore};
pub use ter::TranslationEditRate;
pub use tokenizers::BleuTokenizer;
pub use word_info::{MatchErrorRate, WordInfoLost, WordInfoPreserved};

//! Error rates from edit distances.

use crate::Result;
use crate::custom::{Batch, Rows, Statistic};
use crate::error::ensure;
use crate::input::Texts;
use crate::math::ratio;
use crate::options::plain_measures;
use crate::state::Tally;

plain_measures! {
    /// The words to insert, delete or replace, for each word of the references.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = (["the cat sat", "hello"], ["the cat sat down", "hallo"]);
    /// assert_eq!(WordErrorRate::new().evaluate(batch), Ok(Some(0.4)));
    /// ```
    WordErrorRate as "WordErrorRate": Edits = Edits::Words, rate;

    /// The characters to insert, delete or replace, for each character of the references. A
    /// character is a Unicode scalar value, spaces included.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(CharErrorRate::new().evaluate((["cafe"], ["café"])), Ok(Some(0.25)));
    /// ```
    CharErrorRate as "CharErrorRate": Edits = Edits::Characters, rate;
}

fn rate(counts: &Tally) -> Option<f64> {
    ratio(counts[0], counts[1])
}

/// The total edit distance, and the total length of the references.
#[derive(Clone, PartialEq)]
pub enum Edits {
    Words,
    Characters,
}

impl Statistic for Edits {
    type Input = Texts;
    type State = Tally;

    fn empty(&self) -> Tally {
        Tally::new(2)
    }

    fn stage(&self, input: &Texts) -> Result<Batch> {
        fn count<T: PartialEq>([prediction, reference]: [Vec<T>; 2]) -> Vec<f64> {
            vec![
                strsim::generic_levenshtein(&prediction, &reference) as f64,
                reference.len() as f64,
            ]
        }
        for (row, references) in input.references.iter().map(Vec::len).enumerate() {
            ensure!(
                references == 1,
                Shape,
                "prediction {row} has {references} references; give it one"
            );
        }
        input.batch(|prediction, references| {
            let texts = [prediction, &references[0]];
            match self {
                Self::Words => count(texts.map(|text| text.split_whitespace().collect())),
                Self::Characters => count(texts.map(|text| text.chars().collect())),
            }
        })
    }

    fn fold(&self, counts: &mut Tally, rows: &Rows) {
        super::add_counts(counts, rows);
    }
}

//! Words and n-grams as small integers, so that nothing is compared or hashed as text twice.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// A word's number among those of one prediction and its references, or a character's code.
pub(super) type Token = u32;

/// Numbers the words of several texts from 0, equal words alike.
pub(super) fn numbered<W: Hash + Eq>(
    texts: impl IntoIterator<Item: IntoIterator<Item = W>>,
) -> Vec<Vec<Token>> {
    // Room for two sentences, which saves growing in the commonest case.
    let mut numbers = FxHashMap::with_capacity_and_hasher(64, Default::default());
    let mut number = |word| {
        let next = numbers.len() as Token;
        *numbers.entry(word).or_insert(next)
    };
    texts.into_iter().map(|words| words.into_iter().map(&mut number).collect()).collect()
}

/// [`numbered`] for words between white space.
pub(super) fn words(texts: &[impl AsRef<str>]) -> Vec<Vec<Token>> {
    numbered(texts.iter().map(|text| text.as_ref().split_whitespace()))
}

/// Stands for every n-gram that the prediction lacks.
const FOREIGN: u32 = u32::MAX;

/// The n-grams of one order in several texts, of which the first is the prediction.
///
/// An n-gram is its first n − 1 tokens' number and one more token, which fit in one word at any order.
pub(super) struct Ngrams<'a> {
    texts: &'a [Vec<Token>],
    order: usize,
    /// For each text, the number of the n-gram that starts at each place.
    numbers: Vec<Vec<u32>>,
    table: FxHashMap<u64, u32>,
    /// How often the prediction has each of its n-grams.
    predicted: Vec<u32>,
}

impl<'a> Ngrams<'a> {
    /// The n-grams of order 0, which [`lengthen`](Self::lengthen) makes into unigrams.
    pub(super) fn new(texts: &'a [Vec<Token>]) -> Self {
        Self {
            texts,
            order: 0,
            numbers: texts.iter().map(|text| vec![0; text.len()]).collect(),
            table: FxHashMap::with_capacity_and_hasher(texts[0].len(), Default::default()),
            predicted: Vec::with_capacity(texts[0].len()),
        }
    }

    pub(super) fn of_order(texts: &'a [Vec<Token>], order: usize) -> Self {
        let mut ngrams = Self::new(texts);
        let longest = texts.iter().map(Vec::len).max().unwrap_or(0);
        (0..order.min(longest + 1)).for_each(|_| ngrams.lengthen());
        ngrams
    }

    /// Goes on to the next order.
    pub(super) fn lengthen(&mut self) {
        self.table.clear();
        self.predicted.clear();
        for (at, (numbers, text)) in self.numbers.iter_mut().zip(self.texts).enumerate() {
            let lasts = text.get(self.order..).unwrap_or_default();
            numbers.truncate(lasts.len());
            for (number, &last) in numbers.iter_mut().zip(lasts) {
                let key = u64::from(*number) << 32 | u64::from(last);
                if at == 0 {
                    *number = *self.table.entry(key).or_insert_with(|| {
                        self.predicted.push(0);
                        self.predicted.len() as u32 - 1
                    });
                    self.predicted[*number as usize] += 1;
                } else if *number != FOREIGN {
                    *number = self.table.get(&key).copied().unwrap_or(FOREIGN);
                }
            }
        }
        self.order += 1;
    }

    /// How many n-grams a text has.
    pub(super) fn count(&self, text: usize) -> f64 {
        self.numbers[text].len() as f64
    }

    /// The prediction's n-grams that are found, each at most as often as one of these texts has it.
    pub(super) fn matches(&self, texts: Range<usize>) -> f64 {
        let mut most = vec![0; self.predicted.len()];
        for numbers in &self.numbers[texts] {
            let mut counts = vec![0_u32; self.predicted.len()];
            for &number in numbers.iter().filter(|&&number| number != FOREIGN) {
                counts[number as usize] += 1;
            }
            most.iter_mut().zip(counts).for_each(|(most, count)| *most = count.max(*most));
        }
        most.iter()
            .zip(&self.predicted)
            .map(|(most, predicted)| most.min(predicted))
            .sum::<u32>()
            .into()
    }

    /// The matches with one reference, the prediction's n-grams, and that reference's.
    pub(super) fn overlap(&self, reference: usize) -> [f64; 3] {
        [self.matches(reference..reference + 1), self.count(0), self.count(reference)]
    }
}

//! Tercom's greedy search for phrases to move (Snover et al., 2006), with the limits of `sacrebleu`.

use std::cmp::Reverse;
use std::ops::Range;

use super::distance::{Edit, Levenshtein};
use super::ngrams::Token;

const SEARCH: Levenshtein = Levenshtein { substitution: 1, beam: true };
/// How far apart a phrase may lie in the two texts.
const FARTHEST: usize = 50;
/// The search ends once it has tried this many moves, over all its rounds.
const MOST_TRIES: usize = 1000;

/// The moves of up to `longest` words, and then the edits of single words, that give the reference.
pub(super) fn edits(prediction: &[Token], reference: &[Token], longest: usize) -> u64 {
    let (mut words, mut moves, mut tries) = (prediction.to_vec(), 0, 0);
    loop {
        let distance = SEARCH.distance(&words, reference);
        match best_move(&words, reference, longest, &mut tries) {
            Some((after, moved)) if after < distance => (words, moves) = (moved, moves + 1),
            _ => return moves + distance,
        }
    }
}

/// The least distance after one move, and the words then. `None` if the tries run out.
fn best_move(
    words: &[Token],
    reference: &[Token],
    longest: usize,
    tries: &mut usize,
) -> Option<(u64, Vec<Token>)> {
    let alignment = Alignment::of(words, reference);
    let mut best = None;
    for start in 0..words.len() {
        for there in start.saturating_sub(FARTHEST)..reference.len().min(start + FARTHEST + 1) {
            let common = words[start..].iter().zip(&reference[there..]).take_while(|(a, b)| a == b);
            for length in 1..=common.take(longest).count() {
                for to in alignment.destinations(start..start + length, there) {
                    let distance = SEARCH.distance(&moved(words, start, length, to), reference);
                    let rank = (distance, Reverse(length), start, to);
                    best = Some(best.map_or(rank, |best| rank.min(best)));
                    *tries += 1;
                }
                if *tries >= MOST_TRIES {
                    return None;
                }
            }
        }
    }
    best.map(|(distance, Reverse(length), start, to)| (distance, moved(words, start, length, to)))
}

/// The words with a phrase put before place `to`. If that is within the phrase or just after it, the
/// phrase starts there instead.
fn moved(words: &[Token], start: usize, length: usize, to: usize) -> Vec<Token> {
    let mut words = words.to_vec();
    if to < start {
        words[to..start + length].rotate_right(length);
    } else {
        let end = if to > start + length { to } else { words.len().min(to + length) };
        words[start..end].rotate_left(length);
    }
    words
}

struct Alignment {
    /// How many predicted words go with each beginning of the reference, from the empty one.
    consumed: Vec<usize>,
    predicted_right: Vec<bool>,
    referenced_right: Vec<bool>,
}

impl Alignment {
    fn of(words: &[Token], reference: &[Token]) -> Self {
        let (mut consumed, mut predicted_right, mut referenced_right) =
            (vec![0], Vec::new(), Vec::new());
        for edit in SEARCH.edits(words, reference).into_iter().rev() {
            let right = matches!(edit, Edit::Pair)
                && words[predicted_right.len()] == reference[referenced_right.len()];
            if !matches!(edit, Edit::Insert) {
                predicted_right.push(right);
            }
            if !matches!(edit, Edit::Delete) {
                referenced_right.push(right);
                consumed.push(predicted_right.len());
            }
        }
        Self { consumed, predicted_right, referenced_right }
    }

    /// Where to try a phrase that the reference has `there`. Nowhere, if it is right already in
    /// either text, or is aligned with that place.
    fn destinations(&self, phrase: Range<usize>, there: usize) -> Vec<usize> {
        let wanted = there..there + phrase.len();
        let settled = !self.predicted_right[phrase.clone()].contains(&false)
            || !self.referenced_right[wanted.clone()].contains(&false)
            || (phrase.start + 1..=phrase.end).contains(&self.consumed[there + 1]);
        let mut places =
            if settled { Vec::new() } else { self.consumed[there..=wanted.end].to_vec() };
        places.dedup();
        places
    }
}

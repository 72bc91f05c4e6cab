//! Groups the elements of a seed into colours, so that one product serves a whole colour.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{MAX_POSITIONS, Pattern};
use crate::Mode;

/// A star colouring searches among neighbours of neighbours. Up to so many, that is always cheap.
const FEW_NEIGHBOURS: usize = 32;

/// A Jacobian's pattern, and how to read its entries off a few products.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Colouring {
    pattern: Arc<Pattern>,
    mode: Mode,
    /// One for each element of a seed.
    colours: Vec<usize>,
    count: usize,
    /// For each entry, its position in the stack of products.
    places: Vec<usize>,
}

impl Colouring {
    /// The entries that can be other than zero.
    pub fn pattern(&self) -> &Arc<Pattern> {
        &self.pattern
    }

    /// The mode of the products.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The number of products.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        let lists = [self.pattern.starts(), self.pattern.rows(), &self.colours, &self.places];
        lists.into_iter().map(size_of_val).sum()
    }

    pub(super) fn colours(&self) -> &[usize] {
        &self.colours
    }

    pub(super) fn places(&self) -> &[usize] {
        &self.places
    }

    /// Each element of a seed gets the first colour that none of its readers has met. `reads` has
    /// a column for each element of a product, with the elements of the seed that it depends on.
    pub(super) fn greedy(reads: Pattern, mode: Mode) -> Option<Self> {
        const BITS: usize = u64::BITS as usize;
        let (readers, [seeds, results]) = (reads.transposed(), reads.shape());
        fits(reads.widest(), results)?;
        let mut met = vec![SmallVec::<[u64; 2]>::new(); results];
        let mut colour = |seed: usize| {
            let readers = readers.column(seed);
            let taken =
                |word| readers.iter().fold(0, |all, &i| all | met[i].get(word).unwrap_or(&0));
            let free = |word| Some((word, taken(word))).filter(|(_, bits)| *bits != u64::MAX);
            let (word, bits) = (0..seeds).find_map(free).expect("there is a colour for each");
            for &i in readers {
                let len = met[i].len().max(word + 1);
                met[i].resize(len, 0);
                met[i][word] |= 1 << bits.trailing_ones();
            }
            word * BITS + bits.trailing_ones() as usize
        };
        let colours = (0..seeds).map(&mut colour).collect();
        match mode {
            Mode::Forward => Self::new(readers, mode, colours, |[i, j], _| [j, i]),
            Mode::Reverse => Self::new(reads, mode, colours, |entry, _| entry),
        }
    }

    /// A star colouring of a symmetric pattern, of the restricted kind: neighbours differ, and two
    /// that share a neighbour differ too unless that has a lower colour. So a row meets each colour
    /// below its own once at most, and an entry is read from its end with the higher colour.
    pub(super) fn star(pattern: Pattern) -> Option<Self> {
        let [len, _] = pattern.shape();
        let mut order: Vec<_> = (0..len).collect();
        order.sort_by_key(|&v| Reverse(pattern.column(v).len()));
        // Searching through a dense row would take quadratic time. There are few of them, so each
        // gets one of the lowest colours to itself, and then constrains nothing.
        let dense = FEW_NEIGHBOURS.max(pattern.rows().len().isqrt() * 3 / 4);
        let hubs = order.partition_point(|&v| pattern.column(v).len() > dense);
        let mut colours = vec![None; len];
        order[..hubs].iter().enumerate().for_each(|(colour, &v)| colours[v] = Some(colour));

        let mut barred_for = vec![None; len];
        for &v in &order[hubs..] {
            for &w in pattern.column(v).iter().filter(|&&w| w != v) {
                let middle = colours[w];
                if middle.is_some_and(|colour| colour < hubs) {
                    continue;
                }
                let ends = pattern.column(w).iter().filter_map(|&x| colours[x]);
                let lower = ends.filter(|&end| middle.is_none_or(|middle| end < middle));
                lower.chain(middle).for_each(|colour| barred_for[colour] = Some(v));
            }
            colours[v] = (hubs..len).find(|&colour| barred_for[colour] != Some(v));
        }
        let colours =
            colours.into_iter().collect::<Option<_>>().expect("there is a colour for each");
        let ends = |[i, j]: [usize; 2], of: &[usize]| if of[i] < of[j] { [i, j] } else { [j, i] };
        Self::new(pattern, Mode::Forward, colours, ends)
    }

    /// `ends` says which end of an entry is seeded, and which is read.
    fn new(
        pattern: Pattern,
        mode: Mode,
        colours: Vec<usize>,
        ends: fn([usize; 2], &[usize]) -> [usize; 2],
    ) -> Option<Self> {
        let count = colours.iter().max().map_or(0, |last| last + 1);
        let results = pattern.shape()[usize::from(mode == Mode::Reverse)];
        fits(count, results)?;
        let ends = pattern.entries().map(|entry| ends(entry, &colours));
        let places = ends.map(|[seeded, read]| colours[seeded] * results + read).collect();
        Some(Self { pattern: Arc::new(pattern), mode, colours, count, places })
    }
}

fn fits(colours: usize, results: usize) -> Option<()> {
    (colours.saturating_mul(results) <= MAX_POSITIONS).then_some(())
}

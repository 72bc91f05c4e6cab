//! What a [`Statistic`](crate::custom::Statistic) can keep between updates.
//!
//! Each type here merges and saves itself. So do tuples and vectors of them, a `BTreeMap` from a
//! [`Key`] to any of them, and a `BTreeSet` of keys. Numbers are f64 on the host, whatever the device
//! can do, and counts are exact up to 2⁵³. A reading is `None` for want of data only: one that has
//! diverged is infinite or NaN.
//!
//! ```
//! use reburn_metrics::state::Moments;
//!
//! let mut moments = Moments::default();
//! [1e12 + 1.0, 1e12 + 3.0].into_iter().for_each(|x| moments.add(x, 1.0));
//! assert_eq!(moments.variance(0.0), Some(1.0));
//! ```

mod covariance;
mod keyed;
mod moments;
mod powers;
mod sums;
mod tables;

pub use keyed::Key;
pub use moments::Moments;
pub use sums::{Extremes, Totals};
pub use tables::{List, Tally};
pub(crate) use {
    covariance::Covariance, moments::CoMoments, powers::PowerSum, sums::Partial, tables::PairTally,
};

use sealed::{Stored, Words};

/// A mergeable summary of batches. The trait is sealed, so that no state can hold a tensor.
pub trait State: Stored + Clone + Default + Send + Sync + 'static {}

impl<S: Stored + Clone + Default + Send + Sync + 'static> State for S {}

pub(crate) mod sealed {
    /// The part of a saved state that is still to be read.
    pub type Words<'a> = std::slice::Iter<'a, u64>;

    /// The order of the words that `write` makes is the stored format: don't change it.
    pub trait Stored {
        const GROWS: bool = false;

        /// Both states must come from equal statistics.
        fn merge(&mut self, other: &Self);

        fn write(&self, words: &mut Vec<u64>);

        /// Fills an empty state, or returns `None` if the words don't fit it.
        fn read(&mut self, words: &mut Words) -> Option<()>;
    }

    /// A key's words, which are part of the stored format too.
    pub trait StoredKey: Sized {
        fn write(&self, words: &mut Vec<u64>);

        fn read(words: &mut Words) -> Option<Self>;
    }
}

fn write_floats(values: &[f64], words: &mut Vec<u64>) {
    words.extend(values.iter().map(|value| value.to_bits()));
}

fn read_floats<'a>(values: impl IntoIterator<Item = &'a mut f64>, words: &mut Words) -> Option<()> {
    values.into_iter().try_for_each(|value| words.next().map(|&word| *value = f64::from_bits(word)))
}

/// Reads a number of items, each of which takes at least one of the remaining words.
pub(crate) fn read_len(words: &mut Words) -> Option<usize> {
    usize::try_from(*words.next()?).ok().filter(|&len| len <= words.len())
}

/// Merges item by item. Where one vector is shorter, its missing items count as empty.
impl<S: State> Stored for Vec<S> {
    const GROWS: bool = S::GROWS;

    fn merge(&mut self, other: &Self) {
        self.iter_mut().zip(other).for_each(|(state, other)| state.merge(other));
        self.extend_from_slice(other.get(self.len()..).unwrap_or_default());
    }

    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.len() as u64);
        self.iter().for_each(|state| state.write(words));
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        let len = read_len(words).filter(|&len| len >= self.len())?;
        self.resize_with(len, S::default);
        self.iter_mut().try_for_each(|state| state.read(words))
    }
}

macro_rules! tuples {
    ($(($($member:ident $index:tt),+))+) => {$(
        impl<$($member: State),+> Stored for ($($member),+) {
            const GROWS: bool = $($member::GROWS)||+;

            fn merge(&mut self, other: &Self) {
                $(self.$index.merge(&other.$index);)+
            }

            fn write(&self, words: &mut Vec<u64>) {
                $(self.$index.write(words);)+
            }

            fn read(&mut self, words: &mut Words) -> Option<()> {
                $(self.$index.read(words)?;)+
                Some(())
            }
        }
    )+};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
}

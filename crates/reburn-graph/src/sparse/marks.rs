//! What is known of each element of a value.

use std::rc::Rc;

use super::sets::{Set, Sets};
use crate::positions::{Strides, strides, walk};
use crate::{Array, Shape};

/// A set for each element. One set for all is what makes dense layers cheap to pass.
#[derive(Clone)]
pub(super) enum Marks {
    Same(Set),
    Each(Rc<[Set]>),
}

impl Marks {
    pub fn new(sets: Vec<Set>) -> Self {
        let first = sets.first().copied().unwrap_or(Set::ZERO);
        if sets.iter().all(|&set| set == first) {
            Self::Same(first)
        } else {
            Self::Each(sets.into())
        }
    }

    /// Those of an array that depends on nothing.
    pub fn of(array: &Array) -> Self {
        Self::new(
            array.scalars().map(|x| if x.to_bool() { Set::EMPTY } else { Set::ZERO }).collect(),
        )
    }

    pub fn at(&self, position: usize) -> Set {
        match self {
            Self::Same(set) => *set,
            Self::Each(sets) => sets[position],
        }
    }

    pub fn is_same(&self) -> bool {
        matches!(self, Self::Same(_))
    }

    /// Whether some elements are known to be zero, and others are not.
    pub fn has_holes(&self) -> bool {
        matches!(self, Self::Each(sets) if sets.contains(&Set::ZERO))
    }

    /// The marks at these positions.
    pub fn picked(&self, positions: impl FnOnce() -> Vec<usize>) -> Self {
        match self {
            Self::Same(_) => self.clone(),
            Self::Each(sets) => Self::new(positions().into_iter().map(|at| sets[at]).collect()),
        }
    }

    /// Repeated along the axes of length one.
    pub fn spread(&self, from: &[usize], to: &[usize]) -> Self {
        self.picked(|| walk(to, &strides(from), 0))
    }

    /// A function of the marks at each of `count` positions.
    pub fn zip<const N: usize>(
        all: [&Self; N],
        count: usize,
        mut f: impl FnMut([Set; N]) -> Option<Set>,
    ) -> Option<Self> {
        if all.iter().all(|marks| marks.is_same()) {
            return f(all.map(|marks| marks.at(0))).map(Self::Same);
        }
        (0..count).map(|at| f(all.map(|marks| marks.at(at)))).collect::<Option<_>>().map(Self::new)
    }

    /// The unions along the axes that have length one in `to`.
    pub fn merged(&self, sets: &mut Sets, from: &[usize], to: &[usize]) -> Option<Self> {
        let Self::Each(each) = self else { return Some(self.clone()) };
        let along: Shape =
            from.iter().zip(to).map(|(&n, &kept)| if kept == 1 { n } else { 1 }).collect();
        let strides: Strides = strides(from);
        let (offsets, mut terms) = (walk(&along, &strides, 0), Vec::new());
        let union = |start: usize| {
            terms.clear();
            terms.extend(offsets.iter().map(|offset| each[start + offset]));
            sets.union_of(&mut terms)
        };
        walk(to, &strides, 0).into_iter().map(union).collect::<Option<_>>().map(Self::new)
    }

    /// The union of all.
    pub fn total(&self, sets: &mut Sets) -> Option<Set> {
        match self {
            Self::Same(set) => Some(*set),
            Self::Each(each) => sets.union_of(&mut each.to_vec()),
        }
    }
}

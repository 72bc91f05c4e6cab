//! What the building of a graph relies on, of lengths and scalars that may differ another time.
//!
//! A [`Template`](crate::Template) follows a length that is copied, added to another or compared with
//! one for equality, and a scalar that is copied or folded. Code that does more with either must say so
//! here, or an instance may be wrong: whatever loops over a length, divides it, makes a table from it or
//! compares it for order. These tests need no word: for the lengths 0 and 1, for a scalar's sign, for the
//! scalars that passes know, and for whether an `i32` holds an integer.

use std::cell::RefCell;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::constant::Folding;
use crate::{Graph, Scalar, Shape, Substitution};

/// What a graph's builder takes for the element of a fill.
///
/// A [`Scalar`] must be a constant, a length, or a copy of one from the source or the graph. A plain
/// number may have been computed from anything, so it is relied on. A template would otherwise take any
/// scalar that happened to equal it for its source.
pub trait Element: Into<Scalar> {
    /// The element, for a graph that is being built.
    fn into_fill(self) -> Scalar {
        let scalar = self.into();
        on_scalar(scalar);
        scalar
    }
}

impl Element for f64 {}
impl Element for i64 {}
impl Element for bool {}
impl Element for Scalar {
    fn into_fill(self) -> Scalar {
        self
    }
}

/// What is being built holds for these lengths alone.
pub fn on_lengths(lens: impl IntoIterator<Item = usize>) {
    note(|assumptions| lens.into_iter().for_each(|len| _ = assumptions.length(len)));
}

/// What is being built holds for this scalar alone.
pub fn on_scalar(scalar: Scalar) {
    note(|assumptions| _ = assumptions.scalar(scalar));
}

/// What is being built holds for any lengths of which the first is no greater.
pub fn on_order(lens: [usize; 2]) {
    debug_assert!(lens.is_sorted());
    note(|assumptions| assumptions.add(Assumption::Order(lens)));
}

/// Whether an array of this shape has at most `limit` elements. What is being built holds for any
/// shape with the same answer.
pub fn is_at_most(shape: &[usize], limit: usize) -> bool {
    let holds = has_at_most(shape, limit);
    note(|assumptions| assumptions.add(Assumption::AtMost { shape: shape.into(), limit, holds }));
    holds
}

/// What is being built holds for the lengths and scalars of this graph alone.
pub(crate) fn on_all_of(graph: &Graph) {
    note(|assumptions| _ = graph.substituted(assumptions));
}

pub(crate) fn on_folding(folding: Folding, operands: &[Scalar], result: Scalar) {
    note(|assumptions| {
        assumptions.add(Assumption::Folded { folding, operands: operands.into(), result })
    });
}

pub(crate) fn has_at_most(shape: &[usize], limit: usize) -> bool {
    shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len)) <= limit
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Assumption {
    Length(usize),
    Scalar(Scalar),
    Order([usize; 2]),
    AtMost { shape: Shape, limit: usize, holds: bool },
    Folded { folding: Folding, operands: SmallVec<[Scalar; 3]>, result: Scalar },
}

impl Assumption {
    pub fn substituted(&self, by: &mut impl Substitution) -> Self {
        let mut assumption = self.clone();
        match &mut assumption {
            Self::Length(len) => *len = by.length(*len),
            Self::Scalar(scalar) => *scalar = by.scalar(*scalar),
            Self::Order(lens) => *lens = lens.map(|len| by.length(len)),
            Self::AtMost { shape, .. } => shape.iter_mut().for_each(|len| *len = by.length(*len)),
            Self::Folded { folding, operands, result } => {
                if let Folding::Sum(lens) = folding {
                    lens.iter_mut().for_each(|len| *len = by.length(*len));
                }
                operands.iter_mut().chain([result]).for_each(|x| *x = by.scalar(*x));
            }
        }
        assumption
    }
}

/// All that the building of one graph relied on, in order.
#[derive(Debug, Default)]
pub struct Assumptions {
    pub(crate) list: Vec<Assumption>,
    seen: FxHashSet<Assumption>,
}

thread_local! {
    static ASSUMPTIONS: RefCell<Option<Assumptions>> = const { RefCell::new(None) };
}

impl Assumptions {
    /// What `build` gives, and what it relies on. It must keep to this thread.
    pub fn of<T>(build: impl FnOnce() -> T) -> (T, Self) {
        struct Restore(Option<Assumptions>);
        impl Drop for Restore {
            fn drop(&mut self) {
                ASSUMPTIONS.set(self.0.take());
            }
        }
        let _restore = Restore(ASSUMPTIONS.replace(Some(Self::default())));
        (build(), ASSUMPTIONS.take().expect("an inner call puts them back"))
    }

    fn add(&mut self, assumption: Assumption) {
        if !self.seen.contains(&assumption) {
            self.seen.insert(assumption.clone());
            self.list.push(assumption);
        }
    }
}

/// Leaves each number as it is, and relies on it.
impl Substitution for Assumptions {
    fn length(&mut self, len: usize) -> usize {
        self.add(Assumption::Length(len));
        len
    }

    fn scalar(&mut self, scalar: Scalar) -> Scalar {
        self.add(Assumption::Scalar(scalar));
        scalar
    }
}

fn note(add: impl FnOnce(&mut Assumptions)) {
    ASSUMPTIONS.with_borrow_mut(|assumptions| assumptions.as_mut().map(add));
}

//! `F16` and `BF16`, which are only stored. An operation widens its operands to `F32`, and rounds
//! its result. Both are elementwise, so they join the loops around them, and what waits is narrow.
//!
//! A value of a half type may be held in `F32`, as windows are. It is rounded all the same.

use reburn_graph::{Binary, Op, Reduction};

use super::Lowering;
use crate::ir::{Elem, Func, Home, Write};
use crate::view::{Dim, View};

/// Whether the operation takes half floats as they are stored.
fn only_moves(op: &Op) -> bool {
    use Op::{Broadcast, Cast, Concat, Flip, Gather, Pad, Permute, Reshape, Slice, StopGradient};
    matches!(op, Reshape | Permute(_) | Broadcast | Flip(_) | Slice(_) | Pad(_) | Concat { .. })
        || matches!(op, Gather { .. } | Cast | StopGradient)
}

/// What becomes of an operation's result, if its type is a half one.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    /// It holds only its operands' elements.
    Needless,
    Plain,
    /// It is a sum, and if only a longer one reads it, that takes it unrounded.
    Sum,
}

impl Lowering<'_> {
    /// Readies the half floats among an operation's operands.
    pub(super) fn widen_operands(&mut self, op: &Op, args: &mut [View]) -> Rounding {
        if only_moves(op) || !args.iter().any(|arg| self.elem(arg).is_half()) {
            return if only_moves(op) { Rounding::Needless } else { Rounding::Plain };
        }
        let sums = matches!(op, Op::Reduce(Reduction::Sum, _) | Op::Fold(_))
            || (*op == Op::Binary(Binary::Add)
                && args.iter().all(|arg| self.unrounded.contains_key(&arg.buffer)));
        for arg in args {
            *arg = if sums { self.term(arg) } else { self.widened(arg) };
        }
        match op {
            Op::Unfold(_) => Rounding::Needless,
            _ if sums || matches!(op, Op::Contract(_) | Op::Scatter { .. }) => Rounding::Sum,
            _ => Rounding::Plain,
        }
    }

    /// An operation's result, for a value whose elements are `elem`.
    pub(super) fn rounded(&mut self, x: View, elem: Elem, rounding: Rounding) -> View {
        if !elem.is_half() || rounding == Rounding::Needless {
            return x;
        }
        let Some(count) = self.own_count(&x).filter(|_| rounding == Rounding::Sum) else {
            return self.cast(x, elem);
        };
        // The two are laid out alike, so any view of one is a view of the other.
        let narrow = self.alloc_rows(elem, &[count]);
        let wide = View { offset: 0, ..x.with_dims([Dim::new(count, 1)]) };
        self.push_map(Func::Cast, vec![wide], &narrow, Write::Set, &[0]);
        self.unrounded.insert(narrow.buffer, x.buffer);
        View { buffer: narrow.buffer, ..x }
    }

    /// The size of a view's buffer, if this block computes that in `F32`.
    fn own_count(&self, x: &View) -> Option<usize> {
        let buffer = &self.buffers[x.buffer];
        let is_own = matches!(buffer.home, Home::Arena) && !self.is_invariant(x);
        (is_own && buffer.elem == Elem::F32).then_some(buffer.count)
    }

    /// The view as a term of a sum.
    pub(super) fn term(&mut self, x: &View) -> View {
        match self.unrounded.get(&x.buffer).filter(|_| !self.is_invariant(x)) {
            Some(&buffer) => View { buffer, ..x.clone() },
            None => self.widened(x),
        }
    }

    /// Each reader widens for itself, or the wide copy would wait in place of the narrow one. Only
    /// what is small and stays the same in a loop is widened ahead of it.
    fn widened(&mut self, x: &View) -> View {
        if !self.elem(x).is_half() {
            return x.clone();
        }
        let bytes = x.stored_count().saturating_mul(Elem::F32.size());
        let is_small = self.hardware.fetch(bytes) == 0;
        let depth = if is_small { self.buffers[x.buffer].depth } else { self.depth() };
        self.at_depth(depth, |outer| outer.cast(x.clone(), Elem::F32))
    }
}

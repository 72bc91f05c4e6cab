//! Products and scatters that are only added up write straight into their sum.

use reburn_graph::Reduction;

use super::Lowering;
use crate::ir::{BufferId, Instr, Other, Write};
use crate::view::View;

/// The most instructions that are redirected for one addition, which keeps lowering linear.
const MOST_WRITERS: usize = 64;

impl Lowering<'_> {
    /// Notes that the block's instructions from `first` on hold all that writes `out`.
    pub(super) fn note_writers(&mut self, first: usize, out: &View) {
        let block = &self.scopes[self.depth()].block;
        let writers: Vec<_> =
            (first..block.len()).filter(|&at| block[at].result() == Some(out.buffer)).collect();
        if writers.iter().all(|&at| matches!(block[at], Instr::Other(_))) {
            self.writers.insert(out.buffer, writers);
        }
    }

    /// The products that write this view's buffer, if it is all of one that nothing else reads.
    fn writers_of(&self, x: &View) -> Option<&Vec<usize>> {
        let writers = self.writers.get(&x.buffer).filter(|_| !self.is_invariant(x))?;
        self.buffers.is_whole(&x.permuted(&x.order())).then_some(writers)
    }

    /// The sum of two products that are laid out alike, in the buffer of the earlier one.
    pub(super) fn add_products(&mut self, a: &View, b: &View) -> Option<View> {
        let (of_a, of_b) = (self.writers_of(a)?, self.writers_of(b)?);
        let (sum, term, count) =
            if of_a[0] < of_b[0] { (a, b, of_b.len()) } else { (b, a, of_a.len()) };
        if a.dims != b.dims || count > MOST_WRITERS {
            return None;
        }
        let moved = self.redirect(term.buffer, sum.buffer);
        self.writers.get_mut(&sum.buffer)?.extend(moved);
        self.merge_products(sum, term);
        Some(sum.clone())
    }

    /// Has the products behind `x` add into `total`, a buffer of its own, if they can.
    pub(super) fn accumulate_products(&mut self, x: &View, total: &View) -> bool {
        let can = self.writers_of(x).is_some() && x.dims == total.dims;
        if can {
            self.redirect(x.buffer, total.buffer);
        }
        can
    }

    fn redirect(&mut self, from: BufferId, to: BufferId) -> Vec<usize> {
        let (writers, depth) = (self.writers.remove(&from).unwrap_or_default(), self.depth());
        for &at in &writers {
            match &mut self.scopes[depth].block[at] {
                Instr::Map(scatter) => scatter.out.buffer = to,
                Instr::Other(other) => match &mut **other {
                    Other::Product { c, write, .. } => {
                        (c.buffer, *write) = (to, Write::Reduce(Reduction::Sum));
                    }
                    Other::Winograd(step) => {
                        (step.out.buffer, step.write) = (to, Write::Reduce(Reduction::Sum));
                    }
                    Other::Index { table, .. } => table.buffer = to,
                    other => unreachable!("{other:?} cannot add to a sum"),
                },
                Instr::Loop(_) => unreachable!("fusion follows lowering"),
            }
        }
        writers
    }
}

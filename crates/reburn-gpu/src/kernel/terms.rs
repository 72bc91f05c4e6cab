//! The terms of each kind of sum.

use reburn_graph::{Contraction, Node, Op, Value};

use super::element::Emitter;
use super::index::{Index, Inside, Point};
use crate::plan::{Sum, summed_axes};
use crate::shader::{Builder, Val};

/// Elements further apart than this come from different sectors of memory, however far that is.
const APART: u64 = 8;

impl<'b> Emitter<'b> {
    /// `total` with one more term of the element at `point`. The terms are numbered by rows.
    pub fn add_term(
        &mut self,
        node: &Node,
        sum: &Sum,
        point: &[Index<'b>],
        term: &Index<'b>,
        total: Val<'b>,
    ) -> Val<'b> {
        let (arithmetic, x) = (self.arithmetic(node.result()), node.args[0]);
        let inner = self.indexer.point(term, &sum.inner);
        let term = match &node.op {
            Op::Contract(labels) => {
                let [a, b] = [0, 1].map(|place| self.factor(node, labels, place, point, &inner));
                return arithmetic.add_product(total, a, b);
            }
            Op::Fold(windows) => {
                let (mut at, mut inside) = (point.to_vec(), Inside::default());
                for (window, step) in windows.iter().zip(inner) {
                    let (indexer, count) = (&mut self.indexer, self.graph.shape(x)[window.axis]);
                    let padded = at[window.axis].affine(1, window.padding as i64);
                    let offset = if window.dilation == 1 {
                        let (last, phase) = indexer.divide(&padded, window.stride);
                        at[window.axis] =
                            indexer.confine(&last.plus(&step, -1), count, &mut inside);
                        let offset = phase.plus(&step, window.stride as i64);
                        indexer.confine(&offset, window.size, &mut inside)
                    } else {
                        let start = padded.plus(&step, -(window.dilation as i64));
                        at[window.axis] = indexer.among(&start, window.stride, count, &mut inside);
                        step
                    };
                    at.push(offset);
                }
                inside.pick(self.element(x, &at), || arithmetic.zero())
            }
            &Op::Scatter { axis, .. } => {
                let source = self.with_summed(node, point, inner);
                let len = self.graph.shape(node.result())[axis];
                let (target, inside) = self.position(node, &source, len);
                let is_own = target.equals(self.indexer.register(&point[axis]));
                let update = self.indexed(x, &source, inside);
                update.only_if(is_own, arithmetic.identity(sum.reduction))
            }
            _ => self.element(x, &self.with_summed(node, point, inner)),
        };
        arithmetic.combine(sum.reduction, total, term)
    }

    /// The point of a reduction's or a scatter's operand for one term of a result.
    pub fn with_summed(&self, node: &Node, point: &[Index<'b>], inner: Point<'b>) -> Point<'b> {
        let mut at = point.to_vec();
        summed_axes(self.graph, node).into_iter().zip(inner).for_each(|(axis, i)| at[axis] = i);
        at
    }

    /// The element of a product's operand at `place`, for a point of the result and one of the sum.
    pub fn factor(
        &mut self,
        node: &Node,
        labels: &Contraction,
        place: usize,
        point: &[Index<'b>],
        inner: &[Index<'b>],
    ) -> Val<'b> {
        let summed = labels.lhs.iter().filter(|label| !labels.out.contains(label));
        let known = labels.out.iter().zip(point).chain(summed.zip(inner));
        let along = |label: &usize| {
            let found = known.clone().find(|(other, _)| *other == label);
            found.expect("a label is the result's, or is summed").1.clone()
        };
        let at: Point = [&labels.lhs, &labels.rhs][place].iter().map(along).collect();
        self.element(node.args[place], &at)
    }

    /// Whether memory is read more nearly in order along the second of two axes than along the first.
    /// `read` is tried at constant positions, in a shader that is thrown away.
    pub fn prefers_second(
        &self,
        lens: [usize; 2],
        read: impl for<'p> Fn(&mut Emitter<'p>, [Index<'p>; 2]),
    ) -> bool {
        let places = |at: [usize; 2]| {
            let builder = Builder::new();
            let mut probe = Emitter::new(&builder, self.context, self.task);
            read(&mut probe, at.map(Index::constant));
            probe.loads
        };
        // Off the edges, where windows are cut short, and off the ends of rows.
        let starts =
            [5, 9].map(|sixteenths| lens.map(|len| len.saturating_sub(2) * sixteenths / 16));
        let [first, second] = [0, 1].map(|axis| {
            let spread = |start: [usize; 2]| {
                let mut next = start;
                next[axis] = (next[axis] + 1).min(lens[axis] - 1);
                let pairs = places(start).into_iter().zip(places(next));
                pairs.map(|(a, b)| a.abs_diff(b).min(APART)).sum::<u64>()
            };
            starts.map(spread).into_iter().min()
        });
        second < first || lens[0] == 1
    }

    /// The operation behind a sum, and its description.
    pub fn sum(&self, value: Value) -> (&'b Node, Sum) {
        (self.graph.producer(value), Sum::behind(self.graph, value))
    }
}

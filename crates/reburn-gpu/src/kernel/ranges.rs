//! Large scatters, without atomics: a thread owns a range of one line's targets, and goes through that
//! line's updates in order. So the same call gives the same bits.

use reburn_graph::{Binary, Op, Shape};

use super::element::Emitter;
use super::index::Index;
use super::{BUSY, Job};
use crate::shader::{Access, Binding, GROUP, Val};

/// Each range reads all the indices of its line, so all ranges together read about this many at most.
const READS: usize = 1 << 27;

pub struct Ranges {
    axis: usize,
    /// The result's shape, with the number of ranges in place of the axis's length.
    threads: Shape,
    width: usize,
}

impl Ranges {
    pub fn new(emitter: &Emitter) -> Self {
        let (node, sum) = emitter.sum(emitter.task.sums[0]);
        let Op::Scatter { axis, .. } = node.op else { unreachable!("only scatters have ranges") };
        let ty = emitter.graph.ty(node.result());
        let (len, lines) = (ty.shape[axis], ty.count() / ty.shape[axis]);
        let width = len.div_ceil((BUSY / lines).min(READS / lines / sum.terms).clamp(1, len));
        Self { axis, threads: ty.with_len(axis, len.div_ceil(width)).shape, width }
    }

    fn count(&self) -> usize {
        self.threads.iter().product()
    }
}

impl Job for Ranges {
    fn groups(&self) -> usize {
        self.count().div_ceil(GROUP)
    }

    fn emit<'b>(&self, emitter: &mut Emitter<'b>, group: Val<'b>) {
        let (s, value) = (emitter.builder, emitter.task.sums[0]);
        let ((node, sum), arithmetic) = (emitter.sum(value), emitter.arithmetic(value));
        let (slot, layout) = emitter.context.layout(value);
        let (len, own) = (emitter.graph.shape(value)[self.axis], group * GROUP + s.thread());
        s.when(own.below(s.word(self.count() as i64)), || {
            let point = emitter.indexer.point(&Index::of(own, self.count()), &self.threads);
            let width = s.word(self.width as i64);
            let start = emitter.indexer.register(&point[self.axis]) * width;
            let reach = |emitter: &mut Emitter<'b>, target: Val<'b>| {
                let mut at = point.clone();
                at[self.axis] = Index::of(target, len);
                let binding = Binding { dtype: layout.dtype, width: 1, access: Access::Update };
                emitter.reach(slot, binding, &emitter.address(value, &layout, &at))
            };
            let end = (start + width).binary(Binary::Min, s.word(len as i64));
            let identity = arithmetic.for_memory(arithmetic.identity(sum.reduction), layout.dtype);
            s.repeat([start, end, s.count(1)], |target| {
                let (memory, at) = reach(emitter, target);
                s.store(memory, at, &[identity]);
            });
            s.times(s.word(sum.terms as i64), |term| {
                let inner = emitter.indexer.point(&Index::of(term, sum.terms), &sum.inner);
                let source = emitter.with_summed(node, &point, inner);
                let (target, inside) = emitter.position(node, &source, len);
                s.when((target - start).below(width), || {
                    let update = emitter.indexed(node.args[0], &source, inside);
                    let (memory, at) = reach(emitter, target);
                    let total = arithmetic.loaded(s.load(memory, at));
                    let total =
                        arithmetic.narrowed(arithmetic.combine(sum.reduction, total, update));
                    s.store(memory, at, &[arithmetic.for_memory(total, layout.dtype)]);
                });
            });
        });
    }
}

//! The memory that burn allocates for a plan.
//!
//! A call allocates its result, unless it can write over an operand that dies there. A view shares
//! its source's buffer, but a reshape of scattered elements copies them. The scratch of burn's own
//! kernels is not seen, so the estimate errs low, and refuses nothing that would have run.

use reburn_graph::{Graph, Node, Op, Window};
use reburn_plan::Footprint;
use rustc_hash::FxHashSet;

use super::Replay;
use super::control::Nested;
use super::plan::{Form, Lazy, Planner, View};
use super::script::{Action, Slot};

/// What the call that fills a slot does with memory.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    /// The bytes of each.
    size: usize,
    in_place: bool,
}

impl Replay {
    /// What one run allocates.
    pub fn footprint(&self) -> Footprint {
        self.script.footprint
    }

    /// The largest table of positions that planning the graph builds on the host.
    pub fn tables(graph: &Graph) -> Footprint {
        let mut largest = 0;
        graph.walk(&mut |graph, node| {
            let entries = |windows: &[Window], unfolded: &[usize]| -> usize {
                windows.iter().map(|window| unfolded[window.axis] * window.size).product()
            };
            let count = match &node.op {
                Op::Iota { axis } => graph.shape(node.result())[*axis],
                Op::Unfold(windows) => entries(windows, graph.shape(node.result())),
                Op::Fold(windows) => entries(windows, graph.shape(node.args[0])),
                _ => 0,
            };
            largest = largest.max(count * size_of::<i64>());
        });
        Footprint { total: largest, largest }
    }
}

impl Planner<'_> {
    /// Describes the slots that were made for a node, or for the graph's outputs.
    pub(super) fn note_elements(&mut self, graph: &Graph, node: Option<&Node>, results: &[Lazy]) {
        let values = node.map_or(graph.outputs(), |node| &node.args);
        let dtypes = values.iter().map(|&value| graph.dtype(value));
        let dtypes = dtypes.chain(results.iter().map(|result| result.ty.dtype));
        // Of a node's temporaries, the large ones are floats if it has any.
        let widest = dtypes.max_by_key(|dtype| (dtype.is_float(), dtype.size()));
        let size = widest.map_or(0, |dtype| dtype.size());
        let in_place = node.is_some_and(|node| {
            node.op.is_elementwise() || matches!(node.op, Op::Pad(_) | Op::Scatter { .. })
        });
        let first = self.elements.len();
        self.elements.resize(self.slots.len(), Elements { size, in_place });
        for result in results {
            if let Form::Stored { slot, .. } = result.form
                && slot.0 >= first
            {
                self.elements[slot.0].size = result.ty.dtype.size();
            }
        }
    }

    /// Walks the pruned lines as a run would.
    pub(super) fn footprint(&self, outputs: &[Slot]) -> Footprint {
        let reshapes = self.views.iter().filter(|((_, view), _)| matches!(view, View::Reshape(_)));
        let reshapes: FxHashSet<_> = reshapes.map(|(_, &slot)| slot).collect();
        let mut heap = Heap::new(self.slots.len());
        let read = self.lines.iter().flat_map(|line| &line.args).map(|(slot, _)| slot);
        read.chain(outputs).for_each(|slot| heap.readers[slot.0] += 1);
        for line in &self.lines {
            let args = || line.args.iter().map(|&(slot, _)| slot);
            let mut results = line.results.iter().flatten().copied();
            match (&line.action, args().next()) {
                // A constant is part of the script.
                (Action::Check(_), _) | (Action::Call { computes: false, .. }, None) => {}
                (Action::Call { computes: false, .. }, Some(source)) => {
                    let view = results.next().expect("a call has a result");
                    let is_reshape = reshapes.contains(&view);
                    if is_reshape && heap.scattered[source.0] && self.regroups(source, view) {
                        heap.allocate(view, self.bytes(view));
                    } else {
                        heap.share(source, view);
                        heap.scattered[view.0] = !is_reshape || heap.scattered[source.0];
                    }
                }
                (Action::Call { .. }, _) => {
                    let result = results.next().expect("a call has a result");
                    let bytes = self.bytes(result);
                    let dying = args().find(|&arg| heap.is_last_use(arg, bytes));
                    match dying.filter(|_| self.elements[result.0].in_place) {
                        Some(arg) => heap.share(arg, result),
                        None => heap.allocate(result, bytes),
                    }
                }
                (Action::Nested(nested), _) => {
                    let sizes: Vec<_> = results.map(|slot| (slot, self.bytes(slot))).collect();
                    for body in nested.bodies() {
                        heap.visit(body.footprint);
                    }
                    sizes.iter().for_each(|&(slot, bytes)| heap.allocate(slot, bytes));
                    if let Nested::Scan(scan) = &**nested {
                        // A stack's rows live until they are joined.
                        let rows = sizes[scan.carry..].iter().map(|size| size.1).max().unwrap_or(0);
                        heap.visit(Footprint { total: rows, largest: rows });
                    }
                }
            }
            args().for_each(|arg| heap.read(arg));
        }
        heap.peak
    }

    fn bytes(&self, slot: Slot) -> usize {
        self.shape(slot).into_iter().fold(self.elements[slot.0].size, usize::saturating_mul)
    }

    /// Whether a reshape does more than add and remove axes of length one.
    fn regroups(&self, from: Slot, to: Slot) -> bool {
        let long = |slot| self.shape(slot).into_iter().filter(|&len| len != 1);
        !long(from).eq(long(to))
    }
}

/// The buffers of a run. Each is named by the slot that it was allocated for.
struct Heap {
    /// The reads of each slot that are still to come.
    readers: Vec<usize>,
    /// Each slot's buffer. Inputs and constants have none.
    buffers: Vec<Option<usize>>,
    /// Whether a slot's elements are out of row-major order.
    scattered: Vec<bool>,
    /// Each buffer's bytes, and the slots that hold it.
    held: Vec<(usize, usize)>,
    live: usize,
    peak: Footprint,
}

impl Heap {
    fn new(slots: usize) -> Self {
        Self {
            readers: vec![0; slots],
            buffers: vec![None; slots],
            scattered: vec![false; slots],
            held: vec![(0, 0); slots],
            live: 0,
            peak: Footprint::default(),
        }
    }

    /// Notes memory that comes and goes beside what is live.
    fn visit(&mut self, Footprint { total, largest }: Footprint) {
        self.peak.total = self.peak.total.max(self.live.saturating_add(total));
        self.peak.largest = self.peak.largest.max(largest);
    }

    fn allocate(&mut self, slot: Slot, bytes: usize) {
        self.visit(Footprint { total: bytes, largest: bytes });
        if self.readers[slot.0] > 0 {
            (self.buffers[slot.0], self.held[slot.0]) = (Some(slot.0), (bytes, 1));
            self.live = self.live.saturating_add(bytes);
        }
    }

    fn share(&mut self, source: Slot, slot: Slot) {
        self.buffers[slot.0] = self.buffers[source.0];
        self.buffers[slot.0].inspect(|&buffer| self.held[buffer].1 += 1);
    }

    /// Whether the next read of the slot frees a buffer of this size.
    fn is_last_use(&self, slot: Slot, bytes: usize) -> bool {
        self.readers[slot.0] == 1
            && self.buffers[slot.0].is_some_and(|buffer| self.held[buffer] == (bytes, 1))
    }

    fn read(&mut self, slot: Slot) {
        self.readers[slot.0] -= 1;
        if let (0, Some(buffer)) = (self.readers[slot.0], self.buffers[slot.0]) {
            let (bytes, holders) = &mut self.held[buffer];
            *holders -= 1;
            if *holders == 0 {
                self.live = self.live.saturating_sub(*bytes);
            }
        }
    }
}

//! Where each value that reaches memory is kept, and for how long.

use std::ops::Range;

use reburn_graph::{Graph, Op, Value};
use reburn_plan::Footprint;
use reburn_plan::schedule::Lifetimes;

use super::tasks::Task;
use crate::Gpu;

/// A larger value has a buffer of its own for just as long as it lives, so it leaves no gap in the
/// arena. Asking for that buffer takes less time than filling it.
const LARGE: usize = 1 << 20;
/// Values start at multiples of this, which suits any vector and a card's lines of cache.
pub const ALIGNMENT: usize = 128;

/// A buffer of a call, and a place in it.
#[derive(Clone, Copy, Debug)]
pub struct Home {
    pub slot: usize,
    pub byte: usize,
}

/// The slots of a call's buffers: its arguments, its tables and its results, then the arena and the
/// report of bad indices, and then each large value.
pub struct Places {
    pub homes: Vec<Option<Home>>,
    pub tables: Vec<Value>,
    pub results: Range<usize>,
    /// The size of each slot's buffer. What the call is given counts as nothing.
    pub bytes: Vec<usize>,
    /// For each launch, the slots that no later one needs.
    pub endings: Vec<Vec<usize>>,
    pub footprint: Footprint,
}

impl Places {
    pub fn arena(&self) -> usize {
        self.results.end
    }

    pub fn report(&self) -> usize {
        self.results.end + 1
    }

    pub fn of(graph: &Graph, launches: &[Vec<Task>], gpu: &Gpu) -> Self {
        let constants = graph.operations().filter(|node| matches!(node.op, Op::Constant(_)));
        let tables: Vec<_> = constants.map(|node| node.result()).collect();
        let size = |value: Value| gpu.bytes(graph.ty(value));
        let (mut homes, mut bytes) = (vec![None; graph.value_count()], Vec::new());
        let given = graph.inputs().iter().chain(&tables).map(|value| (value, 0));
        for (value, size) in given.chain(graph.outputs().iter().map(|value| (value, size(*value))))
        {
            homes[value.index()] = Some(Home { slot: bytes.len(), byte: 0 });
            bytes.push(size);
        }
        let arena = bytes.len();
        let results = arena - graph.outputs().len()..arena;
        bytes.extend([0, 0]);

        let reads = |tasks: &Vec<Task>, visit: &mut dyn FnMut(usize)| {
            tasks.iter().flat_map(|task| &task.reads).for_each(|value| visit(value.index()));
        };
        let outputs = graph.outputs().iter().map(|value| value.index());
        let lifetimes = Lifetimes::of(launches, outputs, |_, _| true, reads);
        let (mut gaps, mut endings) = (Gaps::new(gpu.limits.buffer_bytes), Vec::new());
        let (mut held, mut footprint) = (0_usize, Footprint::default());
        for (at, tasks) in launches.iter().enumerate() {
            for &value in tasks.iter().flat_map(|task| &task.writes) {
                let home = homes[value.index()].get_or_insert_with(|| {
                    match (size(value) <= LARGE).then(|| gaps.take(size(value))).flatten() {
                        Some(byte) => Home { slot: arena, byte },
                        None => {
                            bytes.push(size(value));
                            Home { slot: bytes.len() - 1, byte: 0 }
                        }
                    }
                });
                held = held.saturating_add(bytes[home.slot]);
                footprint.largest = footprint.largest.max(size(value));
            }
            footprint.total = footprint.total.max(held);
            let mut ended: Vec<_> = tasks.iter().flat_map(|task| task.reads.clone()).collect();
            ended.retain(|value| lifetimes.ends_at(value.index(), at));
            ended.sort_unstable();
            ended.dedup();
            let mut slots = Vec::new();
            for value in ended {
                let Home { slot, byte } = homes[value.index()].expect("what is read has a home");
                if slot == arena {
                    gaps.give_back(byte, size(value));
                } else {
                    held -= bytes[slot].min(held);
                    slots.push(slot);
                }
            }
            endings.push(slots);
        }
        bytes[arena] = gaps.used;
        footprint.total = footprint.total.saturating_add(gaps.used);
        Self { homes, tables, results, bytes, endings, footprint }
    }
}

/// The free parts of an arena, in order.
struct Gaps {
    free: Vec<Range<usize>>,
    used: usize,
}

impl Gaps {
    fn new(limit: usize) -> Self {
        Self { free: vec![0..limit], used: 0 }
    }

    fn take(&mut self, bytes: usize) -> Option<usize> {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        let gap =
            self.free.iter_mut().filter(|gap| gap.len() >= bytes).min_by_key(|gap| gap.len())?;
        gap.start += bytes;
        self.used = self.used.max(gap.start);
        Some(gap.start - bytes)
    }

    fn give_back(&mut self, start: usize, bytes: usize) {
        let at = self.free.partition_point(|gap| gap.start <= start);
        self.free.insert(at, start..start + bytes.next_multiple_of(ALIGNMENT));
        self.free.retain(|gap| !gap.is_empty());
        self.free.dedup_by(|later, earlier| {
            let touches = earlier.end == later.start;
            if touches {
                earlier.end = later.end;
            }
            touches
        });
    }
}

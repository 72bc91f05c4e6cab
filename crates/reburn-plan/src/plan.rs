//! All that is decided about a graph before kernels are picked.

use std::borrow::Cow;

use reburn_graph::{Axes, DType, Graph, Type};

use crate::banded::follow_identities;
use crate::budget::Thrift;
use crate::chains::regroup;
use crate::fuse::{count_reads, fuse, is_local};
use crate::ir::{Block, Buffer, BufferId, Buffers, Home, Map};
use crate::lower::lower;
use crate::pairwise::enclose;
use crate::place::{Place, place};
use crate::recompute::recompute;
use crate::{Footprint, Hardware, Tilings, uncountable};

/// A graph holds an element type that plans lack: `U64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the compiled engine has no {dtype:?} arithmetic; use the burn engine, or another element type"
)]
#[non_exhaustive]
pub struct Unsupported {
    /// The first such type.
    pub dtype: DType,
}

/// A graph's instructions in the order that they run, and a place for each value. Its size doesn't
/// depend on that of the arrays, so it can tell of a graph that it would never fit.
#[derive(Debug)]
pub struct Plan {
    pub(crate) block: Block,
    pub(crate) buffers: Buffers,
    /// How often each buffer is read.
    pub(crate) reads: Vec<u32>,
    pub(crate) places: Vec<Option<Place>>,
    pub(crate) arena_bytes: usize,
    pub(crate) inputs: Vec<Type>,
    pub(crate) outputs: Vec<Type>,
    pub(crate) orders: Vec<Option<Axes>>,
}

impl Plan {
    /// Plans a graph, in time linear in its size.
    ///
    /// # Errors
    ///
    /// If it holds `U64` values.
    ///
    /// # Panics
    ///
    /// If the graph is ill-typed, or has an [`uncountable`] operation.
    pub fn new(graph: &Graph, hardware: &Hardware) -> Result<Self, Unsupported> {
        Self::within(graph, hardware, usize::MAX, &mut Tilings::default())
    }

    /// The graph after the planner's own passes.
    pub(crate) fn prepare<'g>(
        graph: &'g Graph,
        hardware: &Hardware,
    ) -> Result<Cow<'g, Graph>, Unsupported> {
        // Kernels trust the types for their bounds, and release builds don't check them earlier.
        if let Err(reason) = graph.verify() {
            panic!("the planner was given an {reason}");
        }
        if let Some(ty) = uncountable(graph) {
            panic!("the operation that gives a {ty} reaches more elements than can be counted");
        }
        let mut lacking = None;
        graph.walk(&mut |graph, node| {
            let mut dtypes = node.results().map(|value| graph.dtype(value));
            lacking = lacking.or(dtypes.find(|&dtype| dtype == DType::U64));
        });
        if let Some(dtype) = lacking {
            return Err(Unsupported { dtype });
        }
        let mut graph = Cow::Borrowed(graph);
        graph = follow_identities(&graph).map_or(graph, Cow::Owned);
        graph = regroup(&graph, hardware).map_or(graph, Cow::Owned);
        // No pass may follow this one: it would merge what is computed twice.
        Ok(enclose(&graph, hardware).map_or(graph, Cow::Owned))
    }

    pub(crate) fn of_prepared(
        graph: &Graph,
        hardware: &Hardware,
        thrift: Thrift,
        tilings: &mut Tilings,
    ) -> Self {
        let (inputs, outputs) = (graph.types(graph.inputs()), graph.types(graph.outputs()));
        let (mut block, mut buffers, orders) = lower(graph, hardware, thrift.room, tilings);
        let count = |block: &Block, buffers: &Buffers| {
            let mut reads = vec![0; buffers.len()];
            count_reads(block, buffers, &mut reads);
            reads
        };
        let mut reads = count(&block, &buffers);
        for thrift in thrift.rounds() {
            if recompute(&mut block, &mut buffers, &reads, hardware, thrift) {
                reads = count(&block, &buffers);
            }
        }
        let mut block = fuse(block, &buffers, &reads, hardware.loop_len);
        let (places, arena_bytes) = place(&mut block, &buffers, &reads);
        let plan = Self { block, buffers, reads, places, arena_bytes, inputs, outputs, orders };
        if cfg!(debug_assertions)
            && let Err(fault) = plan.verify()
        {
            panic!("the plan is unsound: {fault}");
        }
        plan
    }

    /// The instructions, in the order that they run. None of them is a bare map.
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// What the instructions work on.
    pub fn buffers(&self) -> &Buffers {
        &self.buffers
    }

    /// For each buffer, its place if it is in the arena and ever reaches memory.
    pub fn places(&self) -> &[Option<Place>] {
        &self.places
    }

    /// The size of the arena, each thread's scratch included, saturating.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }

    /// The types of the arguments.
    pub fn inputs(&self) -> &[Type] {
        &self.inputs
    }

    /// The types of the results.
    pub fn outputs(&self) -> &[Type] {
        &self.outputs
    }

    /// For each result that is copied into row-major order, the order of axes that it is computed
    /// in, outermost first. Permuted to that, it would need no copy.
    pub fn output_orders(&self) -> &[Option<Axes>] {
        &self.orders
    }

    /// Whether a buffer is no result, and is read once.
    pub fn is_private(&self, buffer: BufferId) -> bool {
        self.reads[buffer.index()] == 1 && matches!(self.buffers[buffer].home, Home::Arena)
    }

    /// Whether only these instructions of one loop read a buffer, which then has no place.
    pub fn is_local(&self, buffer: BufferId, maps: &[Map]) -> bool {
        is_local(buffer, maps, &self.buffers, &self.reads)
    }

    /// The arena and the results.
    pub fn footprint(&self) -> Footprint {
        let results = self
            .buffers
            .iter()
            .filter(|buffer| matches!(buffer.home, Home::Output(_) | Home::Zeros(_)));
        let results: Vec<_> = results.map(Buffer::bytes).collect();
        let placed = self.buffers.iter().zip(&self.places).filter(|(_, place)| place.is_some());
        Footprint {
            total: results.iter().fold(self.arena_bytes, |sum, &bytes| sum.saturating_add(bytes)),
            largest: placed.map(|(buffer, _)| buffer.bytes()).chain(results).max().unwrap_or(0),
        }
    }
}

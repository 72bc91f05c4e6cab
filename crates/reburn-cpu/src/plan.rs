//! All that is decided about a graph before kernels are picked.

use reburn_graph::{DType, Graph, Node, Op, Type};

use crate::Options;
use crate::banded::follow_identities;
use crate::fuse::{count_reads, fuse};
use crate::ir::{Block, Buffer, Buffers, Home};
use crate::lower::lower;
use crate::place::{Place, place};

/// The most elements that one operation may reach. Sizes in bytes, strides, and the sums of a few
/// of those then fit an `isize`.
const MOST_ELEMENTS: usize = isize::MAX as usize / 16;

/// A graph holds an element type that this engine lacks: `F16`, `BF16` or `U64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the compiled engine has no {dtype:?} arithmetic; use the burn engine, or another element type"
)]
#[non_exhaustive]
pub struct Unsupported {
    /// The first such type.
    pub dtype: DType,
}

/// The memory that one call allocates, in bytes. Each figure saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The most that is in use at once, results included.
    pub total: usize,
    /// The largest single array.
    pub largest: usize,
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
    pub(crate) options: Options,
}

impl Plan {
    /// Plans a graph, in time linear in its size.
    ///
    /// # Errors
    ///
    /// If it holds `F16`, `BF16` or `U64` values.
    ///
    /// # Panics
    ///
    /// If the graph is ill-typed, or has an [`uncountable`] operation.
    pub fn new(graph: &Graph, options: &Options) -> Result<Self, Unsupported> {
        // Kernels trust the types for their bounds, and release builds don't check them earlier.
        if let Err(reason) = graph.verify() {
            panic!("the compiled engine was given an {reason}");
        }
        if let Some(ty) = uncountable(graph) {
            panic!("the operation that gives a {ty} reaches more elements than can be counted");
        }
        let mut lacking = None;
        graph.walk(&mut |graph, node| {
            let mut dtypes = node.results().map(|value| graph.dtype(value));
            lacking = lacking
                .or(dtypes.find(|dtype| matches!(dtype, DType::F16 | DType::BF16 | DType::U64)));
        });
        if let Some(dtype) = lacking {
            return Err(Unsupported { dtype });
        }
        let (inputs, outputs) = (graph.types(graph.inputs()), graph.types(graph.outputs()));
        let (block, buffers) = lower(follow_identities(graph).as_ref().unwrap_or(graph), options);
        let mut reads = vec![0; buffers.len()];
        count_reads(&block, &buffers, &mut reads);
        let mut block = fuse(block, &buffers, &reads);
        let (places, arena_bytes) = place(&mut block, &buffers, &reads);
        let plan =
            Self { block, buffers, reads, places, arena_bytes, inputs, outputs, options: *options };
        if cfg!(debug_assertions)
            && let Err(fault) = plan.verify()
        {
            panic!("the plan is unsound: {fault}");
        }
        Ok(plan)
    }

    /// The arena and the results.
    pub fn footprint(&self) -> Footprint {
        let results = self.buffers.iter().filter(|buffer| matches!(buffer.home, Home::Output(_)));
        let results: Vec<_> = results.map(Buffer::bytes).collect();
        let placed = self.buffers.iter().zip(&self.places).filter(|(_, place)| place.is_some());
        Footprint {
            total: results.iter().fold(self.arena_bytes, |sum, &bytes| sum.saturating_add(bytes)),
            largest: placed.map(|(buffer, _)| buffer.bytes()).chain(results).max().unwrap_or(0),
        }
    }
}

/// The result of the first operation that reaches so many elements that arithmetic on its sizes
/// could overflow. In a graph without one, that arithmetic needs no further checks.
pub fn uncountable(graph: &Graph) -> Option<Type> {
    let mut found = None;
    graph.walk(&mut |graph, node| {
        for ty in node.results().map(|value| graph.ty(value)) {
            if found.is_none() && reach(graph, node, ty).is_none_or(|count| count > MOST_ELEMENTS) {
                found = Some(ty.clone());
            }
        }
    });
    found
}

/// The elements of a result, or more: all the terms of a product, or windows with their padding.
/// An empty axis counts as one, since the other axes still have strides.
fn reach(graph: &Graph, node: &Node, ty: &Type) -> Option<usize> {
    let times = |count: usize, &len: &usize| count.checked_mul(len.max(1));
    let count = ty.shape.iter().try_fold(1, times)?;
    match &node.op {
        Op::Contract(labels) => {
            let axes = labels.lhs.iter().zip(graph.shape(node.args[0]));
            let summed = axes.filter(|(label, _)| !labels.out.contains(label));
            summed.map(|(_, len)| len).try_fold(count, times)
        }
        Op::Unfold(windows) | Op::Fold(windows) => {
            let mut sides = [graph.ty(node.args[0]), ty];
            sides.sort_by_key(|side| side.rank());
            let (mut padded, unfolded) = (sides[0].shape.clone(), &sides[1].shape);
            for window in windows {
                let starts = unfolded[window.axis].saturating_sub(1).checked_mul(window.stride)?;
                let width = window.size.saturating_sub(1).checked_mul(window.dilation)?;
                let end = padded[window.axis].checked_add(window.padding)?;
                padded[window.axis] = starts.checked_add(width)?.checked_add(1)?.max(end);
            }
            Some(padded.iter().try_fold(1, times)?.max(count))
        }
        _ => Some(count),
    }
}

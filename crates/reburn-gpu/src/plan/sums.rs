//! The operations that combine many terms into each element, and how threads share out that work.
//! Maxima and minima count as sums here.

use reburn_graph::{Axes, Contraction, Graph, Node, Op, Reduction, Shape, Value, Window};

/// So few terms are written out one after another, wherever their sum is needed.
const FEW: usize = 4;
/// A product with a shorter side has too little to share within a workgroup.
const TILED_SIDE: usize = 8;
/// With fewer multiplications a product takes less time than its launch, by any method.
const TILED_WORK: usize = 1 << 20;
/// Each element of a scatter may look at all updates of its line, while all do so this seldom.
const SEARCHING_WORK: usize = 1 << 22;

/// Who adds up what.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// Whoever needs an element.
    Inline,
    /// One thread or a team of them for each element.
    Teams,
    /// A workgroup for each tile of a matrix product.
    Tiles(Box<Sides>),
    /// A thread for each range of a scatter's targets, which goes through the updates in order.
    Ranges,
}

/// The axes of a product's result, by their part in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sides {
    pub shape: Shape,
    /// Those that both factors have.
    pub batch: Axes,
    pub rows: Axes,
    /// Those of the factor that has the last axis.
    pub columns: Axes,
}

impl Sides {
    /// `None` if the last axis is one of the batch.
    pub fn of(labels: &Contraction, shape: &[usize]) -> Option<Self> {
        let owners =
            |axis: usize| [&labels.lhs, &labels.rhs].map(|own| own.contains(&labels.out[axis]));
        let long = || (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let [left, right] = owners(long().next_back()?);
        let with = |own: [bool; 2]| long().filter(|&axis| owners(axis) == own).collect();
        (left != right).then(|| Self {
            shape: shape.into(),
            batch: with([true; 2]),
            rows: with([right, left]),
            columns: with([left, right]),
        })
    }

    pub fn lens(&self, axes: &[usize]) -> Shape {
        axes.iter().map(|&axis| self.shape[axis]).collect()
    }

    /// The number of matrices, and their rows and columns.
    pub fn counts(&self) -> [usize; 3] {
        [&self.batch, &self.rows, &self.columns].map(|axes| self.lens(axes).iter().product())
    }
}

#[derive(Clone, Debug)]
pub struct Sum {
    pub reduction: Reduction,
    /// The axes that its terms run along.
    pub inner: Shape,
    pub terms: usize,
    pub method: Method,
}

impl Sum {
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let lens =
            |axes: &[usize]| axes.iter().map(|&axis| graph.shape(node.args[0])[axis]).collect();
        let (reduction, inner): (_, Shape) = match &node.op {
            Op::Reduce(reduction, _) | Op::Scatter { reduction, .. } => {
                (*reduction, lens(&summed_axes(graph, node)))
            }
            Op::Contract(_) => (Reduction::Sum, lens(&summed_axes(graph, node))),
            Op::Fold(windows) => (Reduction::Sum, windows.iter().map(overlap).collect()),
            _ => return None,
        };
        let (ty, terms) = (graph.ty(node.result()), inner.iter().product::<usize>());
        let work = ty.count().saturating_mul(terms);
        let method = match &node.op {
            _ if terms <= FEW => Method::Inline,
            Op::Contract(labels) if ty.dtype.is_float() && work >= TILED_WORK => {
                let is_wide = |sides: &Sides| {
                    sides.counts()[1..].iter().chain([&terms]).all(|&side| side >= TILED_SIDE)
                };
                Sides::of(labels, &ty.shape)
                    .filter(is_wide)
                    .map(Box::new)
                    .map_or(Method::Teams, Method::Tiles)
            }
            Op::Scatter { axis, .. } if work > SEARCHING_WORK && ty.shape[*axis] > 2 * FEW => {
                Method::Ranges
            }
            _ => Method::Teams,
        };
        Some(Self { reduction, inner, terms, method })
    }

    /// The sum that gives a value which is known to be one.
    pub fn behind(graph: &Graph, value: Value) -> Self {
        Self::of(graph, graph.producer(value)).expect("the value is a sum")
    }
}

/// The axes of the first operand that a reduction, a product or a scatter sums over.
pub fn summed_axes(graph: &Graph, node: &Node) -> Axes {
    let (from, to) = (graph.shape(node.args[0]), graph.shape(node.result()));
    let is_summed = |&axis: &usize| match &node.op {
        Op::Contract(labels) => !labels.out.contains(&labels.lhs[axis]),
        Op::Scatter { axis: line, .. } if *line == axis => true,
        _ => from[axis] != to[axis],
    };
    (0..from.len()).filter(is_summed).collect()
}

/// How many windows may hold one element.
fn overlap(window: &Window) -> usize {
    if window.dilation == 1 { window.size.div_ceil(window.stride) } else { window.size }
}

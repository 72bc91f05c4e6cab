//! Derivatives where eigenvalues or singular values repeat.
//!
//! The vectors' derivatives divide by the gaps between values. In a function that doesn't depend on which
//! vectors were chosen those poles cancel, and leave divided differences such as (f′(λᵢ) - f′(λⱼ)) / (λᵢ - λⱼ).
//! At a tie, their limit needs one more derivative of whatever the program does with the values. So it is
//! taken here, once the program is whole.
//!
//! Move the values apart, to λ + t·u, and write s for the 1/t in each tied pole. What follows is a polynomial
//! in s, and its limit is its term in t⁰: Σⱼ ∂ₜʲ∂ₛʲ / j!². The limit is taken where the poles must have
//! cancelled: at a result, a [`Numeric::Regular`], or an operation that is no polynomial. The terms after
//! the first are in a branch that runs only if there is a tie.

mod degree;
mod series;

use reburn_numeric::Kernel;
use rustc_hash::{FxHashMap, FxHashSet};

use self::degree::{MAX_DEGREE, degrees, is_polynomial_in};
use self::series::Series;
use super::matrix::{Band, epsilon};
use super::{Numeric, Pole};
use crate::graph::Table;
use crate::{Binary, Compare, Graph, Node, Op, Reduction, Unary, Value};

impl Pole {
    /// `x` over what this inverts.
    pub(super) fn divide(self, g: &mut Graph, x: Value, values: Value) -> Value {
        let reciprocals = g.numeric(Numeric::Pole(self), &[values])[0];
        g.mul(x, reciprocals)
    }

    /// What this inverts, which is linear in the values.
    pub(super) fn spread(self, g: &mut Graph, values: Value) -> Value {
        let column = g.transposed(values);
        match self {
            Self::Gaps => g.sub(values, column),
            Self::Sums => g.add(values, column),
            Self::Values => values,
        }
    }

    /// The reciprocals with zeros at the ties, and where those are.
    ///
    /// A divided difference loses ε / gap to rounding, and its limit is off by the gap. The bounds lie
    /// between those errors, and nearer the first, since vectors by themselves need their poles.
    pub(super) fn apart_from_ties(self, g: &mut Graph, values: Value) -> (Value, Value) {
        let (epsilon, sizes) = (epsilon(g.dtype(values)), g.unary(Unary::Abs, values));
        let largest = g.reduce(Reduction::Max, sizes, &g.matrix_axes(sizes));
        let mut bound = g.scale(largest, epsilon.powf(5.0 / 6.0));
        if self == Self::Gaps {
            let column = g.transposed(sizes);
            let larger = g.binary(Binary::Max, sizes, column);
            let relative = g.scale(larger, epsilon.powf(2.0 / 3.0));
            bound = g.binary(Binary::Max, bound, relative);
        }
        let divisors = self.spread(g, values);
        let distances = g.unary(Unary::Abs, divisors);
        let mut ties = g.compare(Compare::Le, distances, bound);
        let reciprocals = g.reciprocal_unless(ties, divisors);
        if self == Self::Gaps {
            let diagonal = g.mask(Band::Diagonal, g.sides(ties), ties);
            let elsewhere = g.unary(Unary::Not, diagonal);
            ties = g.binary(Binary::And, ties, elsewhere);
        }
        (reciprocals, ties)
    }
}

/// The graph without its poles, those of its bodies apart.
pub(crate) fn take_limits(graph: &Graph) -> Graph {
    let inverted: FxHashSet<_> =
        graph.operations().filter(|node| is_pole(node)).map(|node| node.args[0]).collect();
    if inverted.is_empty() {
        return graph.clone();
    }
    let mut out = Limits::default();
    let mut values =
        Table::with_inputs(graph, out.series.g.inputs_of(&graph.types(graph.inputs())));
    for node in graph.operations() {
        let results = out.node(graph, node, values.all(&node.args));
        if node.results().next().is_some_and(|first| inverted.contains(&first))
            && is_spectrum(&node.op)
        {
            out.series.move_apart(results[0]);
        }
        out.series.keep(&results);
        values.set_results(node, results);
    }
    let outputs: Vec<_> = values.all(graph.outputs()).into_iter().map(|x| out.limit(x)).collect();
    out.series.g.finish(outputs)
}

/// Whether a backward pass has limits to take, and so must compute the function again. If a spectrum is
/// itself a result, that wouldn't help.
pub(crate) fn needs_whole_program(function: &Graph, backward: &Graph) -> bool {
    let source = |x| {
        Some(function.producer(x)).filter(|node| node.op == Op::Cast).map_or(x, |cast| cast.args[0])
    };
    backward.operations().any(is_pole)
        && !function.outputs().iter().any(|&y| is_spectrum(&function.producer(source(y)).op))
}

fn is_pole(node: &Node) -> bool {
    matches!(node.op, Op::Numeric(Numeric::Pole(_)))
}

fn is_spectrum(op: &Op) -> bool {
    matches!(op, Op::Numeric(Numeric::Kernel(Kernel::Eigh | Kernel::Svd)))
}

#[derive(Default)]
struct Limits {
    series: Series,
    /// The degree in s of each value that has one.
    degrees: FxHashMap<Value, usize>,
    limits: FxHashMap<Value, Value>,
    /// Whether any pole so far has a tie.
    any_tie: Option<Value>,
}

impl Limits {
    fn degree(&self, x: Value) -> usize {
        self.degrees.get(&x).copied().unwrap_or(0)
    }

    fn node(&mut self, source: &Graph, node: &Node, mut args: Vec<Value>) -> Vec<Value> {
        let of =
            |this: &Self, args: &[Value]| args.iter().map(|&x| this.degree(x)).collect::<Vec<_>>();
        let of_results = degrees(source, node, &of(self, &args)).unwrap_or_else(|| {
            for (i, arg) in args.iter_mut().enumerate() {
                *arg = if is_polynomial_in(source, node, i) { *arg } else { self.limit(*arg) };
            }
            degrees(source, node, &of(self, &args))
                .expect("the operands that it can't take are limits")
        });
        match node.op {
            Op::Numeric(Numeric::Pole(pole)) => return vec![self.pole(pole, args[0])],
            Op::Numeric(Numeric::Regular) => return vec![self.series.fixed_copy(args[0])],
            _ => {}
        }
        let results: Vec<_> = self.series.g.copy_node(source, node, &args).results().collect();
        // The poles of one spectrum cancel whatever another does, so it needn't follow.
        if is_spectrum(&node.op) {
            results.iter().for_each(|&result| self.series.fix(result));
        }
        self.degrees
            .extend(results.iter().copied().zip(of_results).filter(|&(_, degree)| degree > 0));
        results
    }

    fn pole(&mut self, pole: Pole, values: Value) -> Value {
        let (reciprocals, ties) = pole.apart_from_ties(&mut self.series.g, values);
        let (speeds, g) = (self.series.speeds(values), &mut self.series.g);
        // What was done with values from outside this graph is not known.
        let Some(speeds) = speeds else { return g.mask_fill(reciprocals, ties, f64::NAN) };
        let any = g.any(ties);
        self.any_tie = Some(self.any_tie.map_or(any, |before| g.binary(Binary::Or, before, any)));
        let (divisors, apart) = (pole.spread(g, speeds), g.unary(Unary::Not, ties));
        let residues = g.reciprocal_unless(apart, divisors);
        let pole = self.series.pole(reciprocals, residues);
        self.degrees.insert(pole, 1);
        pole
    }

    fn limit(&mut self, x: Value) -> Value {
        let (degree @ 1.., Some(any_tie)) = (self.degree(x), self.any_tie) else { return x };
        *self.limits.entry(x).or_insert_with(|| {
            self.series.limit(x, (degree <= MAX_DEGREE).then_some(degree), any_tie)
        })
    }
}

//! One graph for many shapes.
//!
//! Tracing sees numbers, not symbols: a closure may do anything with `dims()`. So formulas are found
//! afterwards, from graphs that were built for several shapes and differ in their numbers alone.
//!
//! - A length of the graph is an affine function of the *given* ones, those of its source. That holds for
//!   every length that was copied or added up, and the given ones include the products.
//! - A scalar is constant, given, a length, or folded from those. Folding is done again, to the same bits.
//! - All else that the building [relied on](crate::rely) is checked for the new numbers.
//!
//! Building would then take the same steps, so the instance is the graph that it would give. As a last
//! guard, a template is not used until it has foretold a graph that was then built, and never again
//! once it has been wrong.

mod hull;
mod numbers;

use rustc_hash::FxHashSet;

use self::hull::Hull;
use self::numbers::place;
pub use self::numbers::{Numbering, Numbers};
use crate::constant::Folding;
use crate::rely::{Assumption, Assumptions, has_at_most};
use crate::{Graph, Scalar, Substitution};

/// The magnitudes that passes and rules know: zero, one, and the exponents that become products.
const KNOWN: [f64; 5] = [0.0, 1.0, 2.0, 3.0, 4.0];

/// A graph that was built, as an outline and its numbers.
#[derive(Debug)]
pub struct Example {
    graph: Graph,
    assumptions: Vec<Assumption>,
    given: Numbers,
    /// The given numbers, and then the others.
    numbers: Numbers,
}

impl Example {
    /// `given` has met the numbers of what the graph was built from.
    pub fn new(given: &Numbering, graph: &Graph, assumptions: &Assumptions) -> Self {
        let mut all = given.clone();
        let assumptions =
            assumptions.list.iter().map(|assumption| assumption.substituted(&mut all)).collect();
        let graph = graph.substituted(&mut all);
        Self { graph, assumptions, given: given.numbers().clone(), numbers: all.numbers().clone() }
    }
}

/// What the graphs of one outline have in common, if their sources have one outline too.
///
/// ```
/// use reburn_graph::rely::Assumptions;
/// use reburn_graph::{DType, Example, Graph, Numbering, Substitution, Template, Type};
///
/// let build = |len| {
///     let mut g = Graph::new();
///     let x = g.input(Type::new(DType::F32, [len]));
///     let twice = g.concat(&[x, x], 0);
///     g.finish([twice])
/// };
/// let given = |len| {
///     let mut given = Numbering::default();
///     given.length(len);
///     given
/// };
/// let example = |len| {
///     let (graph, assumptions) = Assumptions::of(|| build(len));
///     Example::new(&given(len), &graph, &assumptions)
/// };
/// let mut template = Template::new(example(10));
/// assert!(template.learn(&example(13)) && template.learn(&example(17)));
/// assert_eq!(template.instance(given(500).numbers()), Some(build(500)));
/// ```
#[derive(Debug)]
pub struct Template {
    /// The first, with the `numbers` of the latest that it was fitted to.
    example: Example,
    hull: Hull,
    scalars: Vec<Course>,
    /// The given numbers that it was fitted to. To foretell their graphs proves nothing.
    fitted: Vec<Numbers>,
    trust: Trust,
}

/// What one scalar has done so far.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Course {
    varies: bool,
    /// The place of the length that it has always equalled.
    length: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trust {
    Untried,
    Confirmed,
    Refuted,
}

impl Template {
    /// It has no instance until it has [learnt](Self::learn) from two more examples at least.
    pub fn new(example: Example) -> Self {
        let Numbers { lengths, scalars } = &example.numbers;
        let course = |&scalar: &Scalar| Course {
            varies: false,
            length: lengths.iter().position(|&len| like(scalar, len) == scalar),
        };
        let (hull, scalars) = (Hull::of(lengths), scalars.iter().map(course).collect());
        Self { hull, scalars, fitted: vec![example.given.clone()], example, trust: Trust::Untried }
    }

    /// Takes in another graph of the same source. Returns whether that has this outline.
    pub fn learn(&mut self, other: &Example) -> bool {
        let own = &self.example;
        let is_alike = own.assumptions == other.assumptions
            && own.graph == other.graph
            && own.assumptions.iter().all(|assumption| self.holds(assumption, &other.numbers));
        match self.numbers(&other.given) {
            _ if self.trust == Trust::Refuted => {}
            Some(numbers) if !is_alike || numbers != other.numbers => self.trust = Trust::Refuted,
            Some(_) if !self.fitted.contains(&other.given) => self.trust = Trust::Confirmed,
            None if is_alike
                && self.hull.contradicts(&other.numbers.lengths, &other.given.lengths) =>
            {
                self.trust = Trust::Refuted;
            }
            None if is_alike => self.fit(other),
            Some(_) | None => {}
        }
        is_alike
    }

    /// The graph that would be built from these numbers, if that is known.
    pub fn instance(&self, given: &Numbers) -> Option<Graph> {
        let numbers = (self.trust == Trust::Confirmed).then(|| self.numbers(given))??;
        Some(self.example.graph.substituted(&mut &numbers)).filter(|graph| graph.verify().is_ok())
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        let Example { graph, assumptions, given, numbers } = &self.example;
        let lists: usize = self.fitted.iter().chain([given, numbers]).map(Numbers::bytes).sum();
        let tables =
            size_of_val(&assumptions[..]) + size_of_val(&self.scalars[..]) + self.hull.bytes();
        graph.bytes() + tables + lists
    }

    fn fit(&mut self, other: &Example) {
        let (old, new) = (&self.example.numbers, &other.numbers);
        let mut is_news = self.hull.extend(&new.lengths, other.given.lengths.len());
        for (course, (&old, &scalar)) in
            self.scalars.iter_mut().zip(old.scalars.iter().zip(&new.scalars))
        {
            let length = course.length.filter(|&at| like(scalar, new.lengths[at]) == scalar);
            let next = Course { varies: course.varies || old != scalar, length };
            is_news |= std::mem::replace(course, next) != next;
        }
        if is_news {
            self.fitted.push(other.given.clone());
            self.trust = Trust::Untried;
        }
        self.example.numbers = new.clone();
    }

    /// All the numbers that go with the given ones, if building would treat them like the example's.
    fn numbers(&self, given: &Numbers) -> Option<Numbers> {
        let lengths = self.hull.complete(&given.lengths)?;
        let numbers = Numbers { scalars: self.scalars(&given.scalars, &lengths)?, lengths };
        let Example { numbers: old, assumptions, .. } = &self.example;
        let is_like_length = |(&a, &b): (&usize, &usize)| a == b || a.min(b) > 1;
        let is_like_scalar = |(&a, &b): (&Scalar, &Scalar)| {
            a == b || (is_plain(a) && is_plain(b) && (a.to_f64() < 0.0) == (b.to_f64() < 0.0))
        };
        let is_alike = old.lengths.iter().zip(&numbers.lengths).all(is_like_length)
            && old.scalars.iter().zip(&numbers.scalars).all(is_like_scalar)
            && FxHashSet::from_iter(&numbers.lengths).len() == numbers.lengths.len()
            && FxHashSet::from_iter(&numbers.scalars).len() == numbers.scalars.len()
            && assumptions.iter().all(|assumption| self.holds(assumption, &numbers));
        is_alike.then_some(numbers)
    }

    /// `None` if one has no source, or two that disagree.
    fn scalars(&self, given: &[Scalar], lengths: &[usize]) -> Option<Vec<Scalar>> {
        let start = |(course, &old): (&Course, &Scalar)| match course.varies {
            true => course.length.map(|at| like(old, lengths[at])),
            false => Some(old),
        };
        let old = &self.example.numbers.scalars;
        let mut scalars: Vec<_> = self.scalars.iter().zip(old).map(start).collect();
        let agree = |known: &mut Option<Scalar>, x| (*known.get_or_insert(x) == x).then_some(());
        scalars.iter_mut().zip(given).try_for_each(|(known, &x)| agree(known, x))?;
        for assumption in &self.example.assumptions {
            let Assumption::Folded { folding, operands, result } = assumption else { continue };
            let operands: Vec<_> =
                operands.iter().map(|&x| scalars[place(x)]).collect::<Option<_>>()?;
            let folded = match folding {
                Folding::Sum(places) => {
                    Folding::Sum(places.iter().map(|&at| lengths[at]).collect()).result(&operands)
                }
                folding => folding.result(&operands),
            };
            agree(&mut scalars[place(*result)], folded)?;
        }
        scalars.into_iter().collect()
    }

    /// Whether one of the example's assumptions is true of other numbers.
    fn holds(&self, assumption: &Assumption, mut numbers: &Numbers) -> bool {
        let mut old = &self.example.numbers;
        match *assumption {
            Assumption::Length(at) => numbers.length(at) == old.length(at),
            Assumption::Scalar(at) => numbers.scalar(at) == old.scalar(at),
            Assumption::Order(places) => places.map(|at| numbers.length(at)).is_sorted(),
            Assumption::AtMost { ref shape, limit, holds } => {
                let shape: Vec<_> = shape.iter().map(|&at| numbers.length(at)).collect();
                has_at_most(&shape, limit) == holds
            }
            Assumption::Folded { .. } => true,
        }
    }
}

/// Whether it is treated like any other of its sign.
fn is_plain(scalar: Scalar) -> bool {
    let is_wide = matches!(scalar, Scalar::Int(x) if i32::try_from(x).is_err());
    scalar.to_f64().is_finite() && !KNOWN.contains(&scalar.to_f64().abs()) && !is_wide
}

/// A length as a scalar of the same kind as another.
fn like(other: Scalar, len: usize) -> Scalar {
    match other {
        Scalar::Float(_) => Scalar::Float(len as f64),
        Scalar::Int(_) | Scalar::Bool(_) => Scalar::Int(len as i64),
    }
}

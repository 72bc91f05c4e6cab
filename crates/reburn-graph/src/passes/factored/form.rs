//! A value as a sum of products of smaller ones.
//!
//! Axes of length one have no label. The value's others are labelled from zero in their order, and a
//! product is summed over any later label.

use rustc_hash::FxHashMap;

use crate::{Axes, Binary, DType, Graph, Node, Op, Reduction, Shape, Unary, Value};

/// A smaller array stays in cache, where it costs less than more products would.
const MIN_ELEMENTS: usize = 1 << 16;
/// A square has a term for each pair of these.
const MAX_TERMS: usize = 8;

#[derive(Clone)]
pub(super) struct Form {
    pub terms: Vec<Term>,
    /// Whether it is the square of another form. No sum of it may then round to below zero.
    pub is_square: bool,
}

#[derive(Clone)]
pub(super) struct Term {
    pub coefficient: f64,
    pub factors: Vec<Factor>,
}

#[derive(Clone)]
pub(super) struct Factor {
    pub value: Value,
    pub labels: Axes,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Times,
    Over,
    /// The value holds positions along one more axis. The factor is one there, and zero elsewhere.
    OneHot {
        label: usize,
        len: usize,
    },
}

/// The lengths of the axes that have labels.
pub(super) fn labelled(shape: &[usize]) -> Shape {
    shape.iter().copied().filter(|&len| len != 1).collect()
}

/// The label of one of a value's own axes.
pub(super) fn label(shape: &[usize], axis: usize) -> usize {
    labelled(&shape[..axis]).len()
}

impl Form {
    /// The form of a product or a scatter that is larger than its operands.
    pub fn of_product(graph: &Graph, node: &Node) -> Option<Self> {
        let ty = graph.ty(node.results().next()?);
        if ty.count() < MIN_ELEMENTS || !matches!(ty.dtype, DType::F32 | DType::F64) {
            return None;
        }
        let shape = &ty.shape[..];
        let factors = match &node.op {
            Op::Contract(labels) => {
                let renamed = |old: usize| match labels.out.iter().position(|&out| out == old) {
                    Some(axis) => label(shape, axis),
                    None => shape.len() + old,
                };
                let factor = |(&x, own): (&Value, &Axes)| {
                    Factor::new(graph, x, Role::Times, |axis| renamed(own[axis]))
                };
                node.args.iter().zip([&labels.lhs, &labels.rhs]).map(factor).collect()
            }
            &Op::Scatter { axis, reduction: Reduction::Sum } if shape[axis] > 1 => {
                let is_summed = |other: usize| other == axis || shape[other] == 1;
                let renamed = |at| if is_summed(at) { shape.len() + at } else { label(shape, at) };
                let indices = unrepeated(graph, node.args[1]).unwrap_or(node.args[1]);
                let one_hot = Role::OneHot { label: label(shape, axis), len: shape[axis] };
                vec![
                    Factor::new(graph, node.args[0], Role::Times, renamed),
                    Factor::new(graph, indices, one_hot, renamed),
                ]
            }
            _ => return None,
        };
        let sizes = || factors.iter().map(|factor| graph.ty(factor.value).count());
        (sizes().all(|size| size > 0) && sizes().fold(0, usize::saturating_add) < ty.count())
            .then(|| Self { terms: vec![Term { coefficient: 1.0, factors }], is_square: false })
    }

    /// The form of the result of a node that reads a value with one.
    pub fn after(graph: &Graph, node: &Node, forms: &FxHashMap<Value, Self>) -> Option<Self> {
        let (x, y) = (node.args[0], node.results().next()?);
        let plain = |x: Value| forms.get(&x).filter(|form| !form.is_square);
        let terms = match (&node.op, &node.args[..]) {
            (Op::Reshape, _) if labelled(graph.shape(x)) == labelled(graph.shape(y)) => {
                return forms.get(&x).cloned();
            }
            (Op::Permute(axes), _) => {
                let (shape, mut form) = (graph.shape(x), forms[&x].clone());
                let moved = axes.iter().filter(|&&axis| shape[axis] != 1);
                let order: Axes = moved.map(|&axis| label(shape, axis)).collect();
                let renamed = |old| order.iter().position(|&own| own == old).unwrap_or(old);
                form.terms.iter_mut().for_each(|term| term.rename(renamed));
                return Some(form);
            }
            (Op::Binary(Binary::Mul), &[a, b]) if a == b => {
                let terms = plain(a)?.squared(labelled(graph.shape(a)).len());
                return Some(Self { terms, is_square: true });
            }
            (Op::Unary(Unary::Neg), _) => plain(x)?.times(&Term::number(-1.0)),
            (Op::Binary(Binary::Mul), &[a, b]) => match plain(a) {
                Some(form) => form.times(&Term::repeated(graph, b, Role::Times)?),
                None => plain(b)?.times(&Term::repeated(graph, a, Role::Times)?),
            },
            (Op::Binary(Binary::Div), &[a, b]) => {
                plain(a)?.times(&Term::repeated(graph, b, Role::Over)?)
            }
            // A difference is often small, as a residual or a deviation from a mean is. Its square
            // would be lost in the rounding of its terms' squares.
            (Op::Binary(Binary::Add), &[a, b]) => {
                let terms = [&plain(a)?.terms[..], &plain(b)?.terms].concat();
                let has = |sign: f64| terms.iter().any(|term| term.coefficient * sign > 0.0);
                (!has(1.0) || !has(-1.0)).then_some(terms)?
            }
            _ => return None,
        };
        (terms.len() <= MAX_TERMS).then_some(Self { terms, is_square: false })
    }

    /// A weight that isn't finite spoils the zeros around a scatter's updates too, so those are a term.
    fn times(&self, weight: &Term) -> Vec<Term> {
        let mut factors = self.terms.iter().flat_map(|term| &term.factors);
        let has_zeros = factors.any(|factor| matches!(factor.role, Role::OneHot { .. }));
        let zeros = (has_zeros && !weight.factors.is_empty()).then(|| Term::number(0.0));
        self.terms.iter().chain(&zeros).map(|term| term.times(weight)).collect()
    }

    /// The terms of its square, for a value with so many labels. Each term meets itself, so none's NaN is lost.
    fn squared(&self, own: usize) -> Vec<Term> {
        let labels = self.terms.iter().flat_map(|term| &term.factors).flat_map(|x| &x.labels);
        let unused = labels.max().map_or(0, |last| last + 1);
        let mut terms = Vec::new();
        for (i, term) in self.terms.iter().enumerate() {
            let mut other = term.clone();
            other.rename(|label| if label < own { label } else { label + unused });
            terms.push(term.times(&other));
            let both = self.terms[..i].iter().map(|earlier| earlier.times(&other));
            let both = both.filter(|product| product.coefficient != 0.0);
            terms.extend(both.map(|product| product.times(&Term::number(2.0))));
        }
        terms
    }
}

impl Term {
    fn number(coefficient: f64) -> Self {
        Self { coefficient, factors: Vec::new() }
    }

    /// A value that repeats a smaller one, or its reciprocal. Numbers are multiplied up, so they must be
    /// far from the ends of the range.
    fn repeated(graph: &Graph, x: Value, role: Role) -> Option<Self> {
        if let Some(number) = graph.as_fill(x).map(|number| number.to_f64()) {
            let coefficient = if role == Role::Over { number.recip() } else { number };
            return (number.powi(4) as f32).is_normal().then(|| Self::number(coefficient));
        }
        let factor =
            Factor::new(graph, unrepeated(graph, x)?, role, |at| label(graph.shape(x), at));
        Some(Self { coefficient: 1.0, factors: vec![factor] })
    }

    /// For terms that share no summed label.
    fn times(&self, other: &Self) -> Self {
        let factors = [&self.factors[..], &other.factors].concat();
        Self { coefficient: self.coefficient * other.coefficient, factors }
    }

    fn rename(&mut self, renamed: impl Fn(usize) -> usize) {
        for factor in &mut self.factors {
            factor.labels.iter_mut().for_each(|label| *label = renamed(*label));
            if let Role::OneHot { label, .. } = &mut factor.role {
                *label = renamed(*label);
            }
        }
    }
}

impl Factor {
    fn new(graph: &Graph, value: Value, role: Role, label: impl Fn(usize) -> usize) -> Self {
        let shape = graph.shape(value);
        let labels = (0..shape.len()).filter(|&axis| shape[axis] != 1).map(label).collect();
        Self { value, labels, role }
    }
}

fn unrepeated(graph: &Graph, x: Value) -> Option<Value> {
    let node = graph.producer(x);
    (node.op == Op::Broadcast).then(|| node.args[0])
}

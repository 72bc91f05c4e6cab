//! A sum of a form, from its factors: the cheapest pair is multiplied first.

use super::ELEMENT;
use super::form::{Form, Role, Term, label, labelled};
use crate::{Axes, Compare, Contraction, DType, Graph, Node, Reduction, Shape, Type, Unary, Value};

/// Gives the new graph's value for one of the old.
type Fetch<'a> = &'a mut dyn FnMut(&mut Graph, Value) -> Value;

/// Appends what `node` gives, a sum of a value of this form, unless a scatter's zeros would have to be written.
pub(super) fn sum(
    g: &mut Graph,
    (source, node): (&Graph, &Node),
    form: &Form,
    fetch: Fetch<'_>,
) -> Option<Value> {
    let (whole, ty) = (source.shape(node.args[0]), source.ty(node.result()));
    let kept = (0..whole.len()).filter(|&axis| ty.shape[axis] != 1);
    let kept = kept.map(|axis| label(whole, axis)).collect();
    let sum = Sum { lens: labelled(whole), kept, dtype: ty.dtype };
    let mut total = None;
    for term in &form.terms {
        let term = sum.of(g, term, fetch)?.aligned(g, &sum.kept);
        total = crate::rules::add(g, total, Some(term));
    }
    let total = if form.is_square { g.unary(Unary::Abs, total?) } else { total? };
    let total = g.broadcast(total, &labelled(&ty.shape));
    Some(g.reshape(total, &ty.shape))
}

/// A value with a label for each axis.
#[derive(Clone)]
struct Operand {
    value: Value,
    labels: Axes,
}

/// A factor that is one at these positions along an axis.
struct OneHot {
    indices: Operand,
    label: usize,
    len: usize,
}

struct Sum {
    /// For each of the form's own labels.
    lens: Shape,
    /// Those that are not summed over.
    kept: Axes,
    dtype: DType,
}

impl Sum {
    /// The result lacks the labels that it is the same along.
    fn of(&self, g: &mut Graph, term: &Term, fetch: Fetch<'_>) -> Option<Operand> {
        let (mut dense, mut sparse) = (Vec::new(), Vec::new());
        for factor in &term.factors {
            let value = fetch(g, factor.value);
            let value = g.reshape(value, &labelled(g.shape(value)));
            let value =
                if factor.role == Role::Over { g.unary(Unary::Recip, value) } else { value };
            let operand = Operand { value, labels: factor.labels.clone() };
            match factor.role {
                Role::Times | Role::Over => dense.push(operand),
                Role::OneHot { label, len } => sparse.push(OneHot { indices: operand, label, len }),
            }
        }
        let is_repeated = |label: &usize| {
            !self.kept.contains(label)
                && sparse.iter().all(|hot| hot.label != *label)
                && term.factors.iter().all(|factor| !factor.labels.contains(label))
        };
        let repeats = (0..self.lens.len()).filter(is_repeated).map(|label| self.lens[label] as f64);
        let coefficient = term.coefficient * repeats.product::<f64>();

        let mut scattered = None;
        while let Some(hot) = sparse.pop() {
            let holds = |&i: &usize| dense[i].labels.contains(&hot.label);
            let holders: Axes = (0..dense.len()).filter(holds).collect();
            let twin = sparse.iter().position(|other| other.label == hot.label);
            match (self.kept.contains(&hot.label), &holders[..], twin) {
                _ if sparse.iter().any(|other| other.label != hot.label) => return None,
                (true, [], None) => scattered = Some(hot),
                (false, &[i], None) => dense[i] = hot.gather(g, &dense[i]),
                (false, [], Some(i)) => dense.push(hot.meet(g, &sparse.remove(i), self.dtype)),
                _ => return None,
            }
        }
        let indexed = scattered.iter().flat_map(|hot| &hot.indices.labels);
        let wanted: Axes = self.kept.iter().chain(indexed).copied().collect();
        if dense.is_empty() {
            dense.push(Operand {
                value: g.fill(1.0, Type::new(self.dtype, [])),
                labels: Axes::new(),
            });
        }
        let mut product = multiply(g, dense, &wanted);
        if coefficient != 1.0 {
            product.value = g.scale(product.value, coefficient);
        }
        Some(match scattered {
            Some(hot) => hot.scatter(g, &product, &self.kept),
            None => product,
        })
    }
}

/// The product of one or more operands, summed over the labels that are not wanted.
fn multiply(g: &mut Graph, mut operands: Vec<Operand>, wanted: &[usize]) -> Operand {
    // The labels of some operands that the result or another operand has, in order.
    let left = |operands: &[Operand], some: [usize; 2]| -> Axes {
        let others = || (0..operands.len()).filter(|i| !some.contains(i));
        let mut labels = union(&operands[some[0]].labels, &operands[some[1]].labels);
        labels.retain(|x| wanted.contains(x) || others().any(|i| operands[i].labels.contains(x)));
        labels
    };
    for i in 0..operands.len() {
        let (left, Operand { value, labels }) = (left(&operands, [i; 2]), &operands[i]);
        let axes: Axes = (0..labels.len()).filter(|&axis| !left.contains(&labels[axis])).collect();
        let labels = labels.iter().copied().filter(|label| left.contains(label)).collect();
        let sum = g.sum(*value, &axes);
        operands[i] = Operand::squeezed(g, sum, labels);
    }
    loop {
        let cost = |&[i, j]: &[usize; 2]| {
            let (a, b) = (&operands[i], &operands[j]);
            let lens = |labels: Axes| labels.into_iter().map(|x| a.len(g, x).max(b.len(g, x)));
            let [terms, results] = [union(&a.labels, &b.labels), left(&operands, [i, j])]
                .map(|labels| lens(labels).fold(1, usize::saturating_mul));
            terms.saturating_add(results.saturating_mul(ELEMENT))
        };
        let pairs = (0..operands.len()).flat_map(|j| (0..j).map(move |i| [i, j]));
        let Some([i, j]) = pairs.min_by_key(cost) else { return operands.remove(0) };
        let (out, b) = (left(&operands, [i, j]), operands.remove(j));
        operands[i] = operands[i].times(g, &b, out);
    }
}

fn union(a: &[usize], b: &[usize]) -> Axes {
    let mut labels: Axes = a.iter().chain(b).copied().collect();
    labels.sort_unstable();
    labels.dedup();
    labels
}

impl Operand {
    /// `value` without its axes of length one, where the others have these labels.
    fn squeezed(g: &mut Graph, value: Value, labels: Axes) -> Self {
        Self { value: g.reshape(value, &labelled(g.shape(value))), labels }
    }

    /// The same, given a label for every axis.
    fn without_units(g: &mut Graph, value: Value, labels: &[usize]) -> Self {
        let long = labels.iter().zip(g.shape(value)).filter(|(_, len)| **len != 1);
        let labels = long.map(|(&label, _)| label).collect();
        Self::squeezed(g, value, labels)
    }

    fn axis(&self, label: usize) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// One for a label that it lacks.
    fn len(&self, g: &Graph, label: usize) -> usize {
        self.axis(label).map_or(1, |axis| g.shape(self.value)[axis])
    }

    /// The value with an axis for each of these labels, which include its own.
    fn aligned(&self, g: &mut Graph, labels: &[usize]) -> Value {
        let axes: Axes = labels.iter().filter_map(|&label| self.axis(label)).collect();
        let shape: Shape = labels.iter().map(|&label| self.len(g, label)).collect();
        let value = g.permute(self.value, &axes);
        g.reshape(value, &shape)
    }

    fn times(&self, g: &mut Graph, other: &Self, out: Axes) -> Self {
        let all = union(&self.labels, &other.labels);
        // A plain factor fuses with its neighbours.
        if let Some(large) = [self, other].into_iter().find(|x| x.labels.len() == all.len())
            && out == all
        {
            let [a, b] = [self, other].map(|x| x.aligned(g, &large.labels));
            return Self { value: g.mul(a, b), labels: large.labels.clone() };
        }
        let [lhs, rhs, numbered] = [&self.labels, &other.labels, &out].map(|labels| -> Axes {
            labels.iter().map(|label| all.partition_point(|other| other < label)).collect()
        });
        let value = g.contract(self.value, other.value, Contraction { lhs, rhs, out: numbered });
        Self { value, labels: out }
    }
}

impl OneHot {
    /// Its product with an operand, summed over its axis.
    fn gather(&self, g: &mut Graph, x: &Operand) -> Operand {
        let labels = union(&x.labels, &self.indices.labels);
        let axis = labels.partition_point(|&label| label < self.label);
        let mut shape: Shape =
            labels.iter().map(|&label| x.len(g, label).max(self.indices.len(g, label))).collect();
        shape[axis] = 1;
        let (x, indices) = (x.aligned(g, &labels), self.indices.aligned(g, &labels));
        let indices = g.broadcast(indices, &shape);
        let picked = g.gather(x, indices, axis);
        Operand::without_units(g, picked, &labels)
    }

    /// The same with another one. An index out of range is still an error.
    fn meet(&self, g: &mut Graph, other: &Self, dtype: DType) -> Operand {
        let positions = g.iota(0, Type::new(DType::I32, [self.len]));
        let positions = Operand { value: positions, labels: Axes::from_slice(&[self.label]) };
        let labels = union(&self.indices.labels, &other.indices.labels);
        let [a, b] = [self, other].map(|hot| hot.gather(g, &positions).aligned(g, &labels));
        let same = g.compare(Compare::Eq, a, b);
        Operand { value: g.cast(same, dtype), labels }
    }

    /// Its product with an operand that lacks its axis, summed over the labels that are not kept.
    fn scatter(&self, g: &mut Graph, x: &Operand, kept: &[usize]) -> Operand {
        let summed = self.indices.labels.iter().filter(|label| !kept.contains(label));
        let labels: Axes = summed.chain(kept).copied().collect();
        let aligned = [x, &self.indices].map(|x| x.aligned(g, &labels));
        let ([updates, indices], first) = (g.align(aligned), labels.len() - kept.len());
        let axis = first + kept.partition_point(|&label| label < self.label);
        let mut shape = g.ty(updates).with_len(axis, self.len).shape;
        shape[..first].fill(1);
        let sums = g.scatter(Reduction::Sum, updates, indices, axis, &shape);
        Operand::without_units(g, sums, &labels)
    }
}

//! The transpose of the nodes that a jvp rule appended.

use rustc_hash::FxHashMap;

use super::chosen::{Cotangent, Distrust};
use super::tame::Estimates;
use crate::rules::transpose::Route;
use crate::{Graph, Op, Value};

/// The cotangent of each of `tangents`, given those of some values that are linear in them. Only the
/// nodes from `first` on read the tangents.
pub(super) fn transpose(
    g: &mut Graph,
    estimates: &mut Estimates,
    first: usize,
    tangents: &[Option<Value>],
    seeds: impl IntoIterator<Item = (Value, Cotangent)>,
    distrust: Distrust,
) -> Vec<Option<Cotangent>> {
    let mut linear: FxHashMap<_, Option<Cotangent>> =
        tangents.iter().flatten().map(|&tangent| (tangent, None)).collect();
    let mut nodes = Vec::new();
    for node in &g.nodes()[first..] {
        if node.args.iter().any(|arg| linear.contains_key(arg)) {
            linear.extend(node.results().map(|result| (result, None)));
            nodes.push(node.clone());
        }
    }
    for (value, ct) in seeds {
        ct.add_to(g, linear.entry(value).or_default());
    }
    for node in nodes.iter().rev() {
        for (result, value) in node.results().enumerate() {
            let Some(ct) = linear[&value] else { continue };
            if let Some(&defined) = node.definitions().get(result) {
                ct.add_to(g, linear.entry(defined).or_default());
                continue;
            }
            let mut start = 0;
            for (operand, arg) in node.args.iter().enumerate() {
                if let Some(sum) = linear.get_mut(arg) {
                    let route = Route { result, operand, start };
                    ct.transposed(g, estimates, (node, route), distrust).add_to(g, sum);
                }
                if let Op::Concat { axis } = node.op {
                    start += g.shape(*arg)[axis];
                }
            }
        }
    }
    tangents.iter().map(|&tangent| linear[&tangent?]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Array, Convolution, DType, Name, Type, interpret};

    /// `(y, 2y)`, where `y` is two windows of `dx` times a weight of `(1, 10)`.
    #[test]
    fn a_rule_may_apply_a_composite_to_a_tangent_and_give_several_results() {
        let line = |elements: &[f64]| {
            Array::from_floats(Type::new(DType::F64, [1, 1, elements.len()]), elements.to_vec())
        };
        let mut g = Graph::new();
        let [dx, weight, a, b] = [&[0.0; 3][..], &[1.0, 10.0], &[1.0, 2.0], &[100.0, 0.0]]
            .map(|elements| g.constant(line(elements)));
        let (first, mut estimates) = (g.nodes().len(), Estimates::new(&g));
        let ([stride, dilation], padding) =
            ([[1]; 2].map(|one| one[..].into()), [(0, 0)][..].into());
        let op = Convolution { stride, padding, dilation, groups: 1 };
        let y = g.composite(Name::Convolution(op), &[dx, weight])[0];
        let seeds = [(y, a), (g.scale(y, 2.0), b)].map(|(y, ct)| (y, Cotangent::whole(ct)));
        let terms = transpose(&mut g, &mut estimates, first, &[Some(dx)], seeds, Distrust::All);
        let output = terms[0].unwrap().settled(&mut g);
        assert_eq!(interpret(&g.finish([output]), &[]).unwrap(), [line(&[201.0, 2012.0, 20.0])]);
    }
}

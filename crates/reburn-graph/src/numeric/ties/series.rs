//! Derivatives in t and s of the values of a growing graph, each made when it is first asked for.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::rules::{add, jvp};
use crate::{Control, Graph, Node, Op, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variable {
    T,
    S,
}

/// The `order`th derivative in t of the part of `of` that has no pole.
#[derive(Clone, Copy)]
struct Limit {
    of: Value,
    degree: usize,
    order: usize,
}

#[derive(Default)]
pub(super) struct Series {
    pub g: Graph,
    /// `None` is zero.
    slopes: FxHashMap<(Variable, Value), Option<Value>>,
    limits: FxHashMap<Value, Limit>,
    /// What the program computes whether or not there is a tie.
    kept: FxHashSet<Value>,
    speeds: FxHashMap<Value, Value>,
}

impl Series {
    pub fn keep(&mut self, values: &[Value]) {
        self.kept.extend(values);
    }

    /// Has a value depend on neither variable.
    pub fn fix(&mut self, x: Value) {
        self.slopes.extend([Variable::T, Variable::S].map(|variable| ((variable, x), None)));
    }

    pub fn fixed_copy(&mut self, x: Value) -> Value {
        let copy = self.copy(x);
        self.fix(copy);
        copy
    }

    /// Has a row of values move with t at speeds that all differ, and are all positive.
    pub fn move_apart(&mut self, values: Value) {
        let g = &mut self.g;
        let places = g.iota(g.matrix_axes(values)[1], g.ty(values).clone());
        let speeds = g.offset(places, 1.0);
        self.slopes.insert((Variable::T, values), Some(speeds));
        self.speeds.insert(values, speeds);
    }

    pub fn speeds(&self, values: Value) -> Option<Value> {
        self.speeds.get(&values).copied()
    }

    /// `regular + s · residues`.
    pub fn pole(&mut self, regular: Value, residues: Value) -> Value {
        let pole = self.copy(regular);
        self.slopes.insert((Variable::S, pole), Some(residues));
        pole
    }

    /// `x`, or if there is a tie its limit. That is NaN without a degree.
    pub fn limit(&mut self, x: Value, degree: Option<usize>, any_tie: Value) -> Value {
        let limit = degree.map(|degree| Limit { of: x, degree, order: 0 });
        let tied = limit.map(|limit| self.sum(limit).unwrap_or(x));
        let tied = tied.unwrap_or_else(|| self.g.fill_like(f64::NAN, x));
        let (branches, args) = self.outline([tied, x]);
        let types = self.g.types(&[x]);
        let result =
            self.g.control(Control::Cond(branches), &[&[any_tie], &args[..]].concat(), types)[0];
        self.keep(&[result]);
        match limit {
            Some(limit) => self.name(result, limit),
            None => self.fix(result),
        }
        result
    }

    /// The same elements as another value, which passes will drop.
    fn copy(&mut self, x: Value) -> Value {
        self.g.push(Op::Reshape, &[x], self.g.ty(x).clone())
    }

    fn name(&mut self, x: Value, limit: Limit) {
        self.slopes.insert((Variable::S, x), None);
        self.limits.insert(x, limit);
    }

    /// Σⱼ m! / (j! (m + j)!) · ∂ₜᵐ⁺ʲ∂ₛʲ x, for the order m.
    fn sum(&mut self, Limit { of, degree, order }: Limit) -> Option<Value> {
        let (mut sum, mut coefficient, mut weight) = (None, Some(of), 1.0);
        for j in 0..=degree {
            if j > 0 {
                coefficient = coefficient.and_then(|x| self.slope(Variable::S, x));
                weight /= (j * (order + j)) as f64;
            }
            let term = coefficient
                .and_then(|x| (0..order + j).try_fold(x, |x, _| self.slope(Variable::T, x)));
            let term = term.map(|term| self.g.scale(term, weight));
            sum = add(&mut self.g, sum, term);
        }
        sum
    }

    fn slope(&mut self, variable: Variable, x: Value) -> Option<Value> {
        let mut open = vec![x];
        while let Some(&value) = open.last() {
            if self.slopes.contains_key(&(variable, value)) {
                open.pop();
            } else if let Some(&limit) = self.limits.get(&value) {
                let next = Limit { order: limit.order + 1, ..limit };
                let slope = self.sum(next).map(|slope| self.copy(slope));
                slope.inspect(|&slope| self.name(slope, next));
                self.slopes.insert((variable, value), slope);
            } else {
                let (node, before) = (self.g.producer(value).clone(), open.len());
                open.extend(
                    node.args.iter().filter(|&&arg| !self.slopes.contains_key(&(variable, arg))),
                );
                if open.len() == before {
                    let tangents: Vec<_> =
                        node.args.iter().map(|&arg| self.slopes[&(variable, arg)]).collect();
                    let slopes = self.tangents(&node, &tangents);
                    self.slopes.extend(node.results().map(|result| (variable, result)).zip(slopes));
                }
            }
        }
        self.slopes[&(variable, x)]
    }

    /// They are NaN if the node has no derivative.
    fn tangents(&mut self, node: &Node, tangents: &[Option<Value>]) -> Vec<Option<Value>> {
        let (g, results): (_, Vec<_>) = (&mut self.g, node.results().collect());
        if tangents.iter().all(Option::is_none) {
            return vec![None; results.len()];
        }
        if !matches!(node.op, Op::Control(_) | Op::Kernel(_)) {
            return jvp::tangents(g, &node.op, &node.args, &results, tangents).into_vec();
        }
        let mut body = Graph::new();
        let args = body.inputs_of(&g.types(&node.args));
        let outputs = body.copy_node(g, node, &args).results();
        let (body, mut has_rules) = (body.finish(outputs), true);
        body.walk(&mut |_, node| has_rules &= !matches!(node.op, Op::Kernel(_)));
        let slopes = has_rules.then(|| g.jvp(&body, &node.args, tangents).ok()).flatten();
        let unknown = |&y: &Value| g.dtype(y).is_float().then(|| g.fill_like(f64::NAN, y));
        slopes.map_or_else(|| results.iter().map(unknown).collect(), |(_, slopes)| slopes)
    }

    /// For each value, a graph that computes it from what the program has anyway. Also their operands.
    fn outline(&self, results: [Value; 2]) -> ([Arc<Graph>; 2], Vec<Value>) {
        let g = &self.g;
        let (mut reached, mut open) = (BTreeSet::new(), results.to_vec());
        let is_given = |x: Value| {
            let node = g.producer(x);
            node.op == Op::Input || (self.kept.contains(&x) && !node.args.is_empty())
        };
        while let Some(x) = open.pop() {
            if reached.insert(x) && !is_given(x) {
                open.extend(&g.producer(x).args);
            }
        }
        let (args, made): (Vec<_>, Vec<_>) = reached.into_iter().partition(|&x| is_given(x));
        let mut body = Graph::new();
        let mut copies: FxHashMap<_, _> =
            args.iter().copied().zip(body.inputs_of(&g.types(&args))).collect();
        for x in made {
            if !copies.contains_key(&x) {
                let node = g.producer(x);
                let operands: Vec<_> = node.args.iter().map(|arg| copies[arg]).collect();
                copies.extend(node.results().zip(body.copy_node(g, node, &operands).results()));
            }
        }
        (results.map(|x| Arc::new(body.clone().finish([copies[&x]]))), args)
    }
}

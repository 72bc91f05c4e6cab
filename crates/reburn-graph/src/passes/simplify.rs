//! One forward sweep that folds constants, applies local rewrites and merges equal nodes.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::signs::free_signs;
use crate::constant::Folding;
use crate::graph::Table;
use crate::{
    Array, Binary, Graph, Node, Op, Reduction, Results, Scalar, Type, Value, evaluate, rely,
};

/// Constants of at most this many elements are computed here instead of on every run.
const FOLD_LIMIT: usize = 64;

pub(super) fn simplify(graph: &Graph) -> Graph {
    simplify_live(graph, &vec![true; graph.value_count()])
}

/// Leaves out the nodes that have no `live` result.
pub(super) fn simplify_live(graph: &Graph, live: &[bool]) -> Graph {
    let is_live = |node: &&Node| node.results().any(|result| live[result.index()]);
    let nodes: Vec<_> = graph.operations().filter(is_live).collect();
    let mut out = Simplifier::default();
    out.graph.reserve(graph.inputs().len() + nodes.len());
    out.seen.reserve(nodes.len());
    let mut values = Table::with_inputs(graph, out.graph.inputs_of(&graph.types(graph.inputs())));
    let mut controls = FxHashMap::default();
    let free_signs = free_signs(graph, &nodes);
    for node in nodes {
        let args = values.operands(node);
        if let Op::Control(control) = &node.op {
            let types: Vec<_> = node.results().map(|v| graph.ty(v).clone()).collect();
            let results =
                controls.entry((control, args, types)).or_insert_with_key(|(_, args, types)| {
                    out.graph.control(control.map_bodies(simplify), args, types.clone())
                });
            values.set_results(node, results.iter().copied());
        } else if node.results().len() > 1 || matches!(node.op, Op::Composite(_)) {
            values.set_results(node, out.emit_several(&node.op, &args, &graph.result_types(node)));
        } else {
            let result = node.result();
            let emit = if free_signs[result.index()] {
                Simplifier::emit_sign_last
            } else {
                Simplifier::emit
            };
            values.set(result, emit(&mut out, node.op.clone(), &args, graph.ty(result).clone()));
        }
    }
    out.graph.finish(values.all(graph.outputs()))
}

/// A graph under construction whose nodes are all simplified and distinct.
#[derive(Default)]
pub(super) struct Simplifier {
    pub graph: Graph,
    /// Where each part of a join ends, for the joins that are sliced.
    pub ends: FxHashMap<Value, Vec<usize>>,
    /// Each node with one result by its hash, or by the next free one. Whole nodes as keys would
    /// be twenty times the size.
    seen: FxHashMap<u64, Value>,
    seen_several: FxHashMap<(Op, Vec<Value>, Vec<Type>), Results<Value>>,
}

impl Simplifier {
    /// A value equal to `op(args)`.
    pub fn emit(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let simpler = self.fold(&op, args, &ty);
        let simpler = simpler.or_else(|| self.algebra(&op, args, &ty));
        if let Some(value) = simpler.or_else(|| self.layout(&op, args, &ty)) {
            return value;
        }
        let mut args = SmallVec::<[_; 3]>::from_slice(args);
        if matches!(op, Op::Binary(Binary::Add | Binary::Mul)) {
            args.sort_by_key(|&arg| (self.graph.as_fill(arg).is_some(), arg));
        }
        let mut hash = FxBuildHasher.hash_one((&op, &args, &ty));
        loop {
            let value = match self.seen.entry(hash) {
                Entry::Vacant(entry) => return *entry.insert(self.graph.push(op, &args, ty)),
                Entry::Occupied(entry) => *entry.get(),
            };
            let node = self.graph.producer(value);
            if node.args == args && node.op == op && *self.graph.ty(value) == ty {
                return value;
            }
            hash = hash.wrapping_add(1);
        }
    }

    /// Values equal to the results of `op(args)`, which no local rewrite looks into.
    fn emit_several(&mut self, op: &Op, args: &[Value], types: &[&Type]) -> Results<Value> {
        if matches!(op, Op::Composite(_)) {
            // A name would hide that its values are known, or are repetitions of a smaller product.
            let defined = &args[args.len() - types.len()..];
            let is_plain = |&x: &Value| {
                matches!(self.graph.producer(x).op, Op::Fill(_) | Op::Constant(_) | Op::Broadcast)
            };
            if defined.iter().all(is_plain) {
                return defined.into();
            }
        } else if types.iter().all(|ty| ty.count() == 0) {
            return types.iter().map(|ty| self.fill(Scalar::Int(0), ty)).collect();
        } else if let Some(constants) = self.fold_constants(op, args, types) {
            return constants;
        }
        let key = (op.clone(), args.to_vec(), types.iter().map(|&ty| ty.clone()).collect());
        let push = |(op, args, types): &(Op, Vec<_>, Vec<_>)| {
            self.graph.push_node(op.clone(), args, types.iter().cloned()).results().collect()
        };
        self.seen_several.entry(key).or_insert_with_key(push).clone()
    }

    pub fn fill(&mut self, scalar: Scalar, ty: &Type) -> Value {
        self.emit(Op::Fill(Folding::Convert(ty.dtype).fold(&[scalar])), &[], ty.clone())
    }

    /// `op` on one operand, with a result of this shape.
    pub fn shaped(&mut self, op: Op, x: Value, shape: &[usize]) -> Value {
        self.emit(op, &[x], Type::new(self.graph.dtype(x), shape))
    }

    /// The operand of the node that makes `x`, if that node is `op`.
    pub fn under(&self, op: &Op, x: Value) -> Option<Value> {
        let node = self.graph.producer(x);
        (node.op == *op).then(|| node.args[0])
    }

    fn fold(&mut self, op: &Op, args: &[Value], ty: &Type) -> Option<Value> {
        if args.is_empty() {
            let is_single = matches!(*op, Op::Iota { axis } if ty.shape[axis] == 1);
            return is_single.then(|| self.fill(Scalar::Int(0), ty));
        }
        if ty.count() == 0 {
            return Some(self.fill(Scalar::Int(0), ty));
        }
        if let Some(scalar) = self.fold_fills(op, args, ty) {
            return Some(self.fill(scalar, ty));
        }
        // A broadcast costs nothing, and says more to an engine than a table does.
        if *op == Op::Broadcast {
            return None;
        }
        self.fold_constants(op, args, &[ty]).map(|constants| constants[0])
    }

    /// The results of `op`, if they and its operands are small constants.
    fn fold_constants(
        &mut self,
        op: &Op,
        args: &[Value],
        types: &[&Type],
    ) -> Option<Results<Value>> {
        // The limits at a spectrum's ties need its nodes.
        if matches!(op, Op::Numeric(_)) {
            return None;
        }
        // Positions are as cheap to count as to read, and a table of them would fit one length only.
        let g = &self.graph;
        let is_known = |&arg: &Value| matches!(g.producer(arg).op, Op::Fill(_) | Op::Constant(_));
        let all = || args.iter().map(|&arg| g.ty(arg)).chain(types.iter().copied());
        if !args.iter().all(is_known) || !all().all(|ty| rely::is_at_most(&ty.shape, FOLD_LIMIT)) {
            return None;
        }
        rely::on_lengths(all().flat_map(|ty| ty.shape.iter().copied()));
        args.iter().filter_map(|&arg| g.as_fill(arg)).for_each(rely::on_scalar);
        if let Op::Slice(spans) | Op::Pad(spans) = op {
            rely::on_lengths(spans.iter().map(|span| span.start));
        }
        let array = |&arg: &Value| evaluate(&g.producer(arg).op, &[], &[g.ty(arg)]).ok()?.pop();
        let arrays: Vec<_> = args.iter().map(array).collect::<Option<_>>()?;
        // A bad index is left for the run to report.
        let results = evaluate(op, &arrays.iter().collect::<Vec<_>>(), types).ok()?;
        let constant = |(array, &ty): (Array, &&Type)| {
            let first = array.scalars().next().unwrap_or(Scalar::Int(0));
            if array.scalars().all(|x| x == first) {
                self.fill(first, ty)
            } else {
                self.emit(Op::Constant(array.into()), &[], ty.clone())
            }
        };
        Some(results.into_iter().zip(types).map(constant).collect())
    }

    /// The element that `op` gives everywhere, when its operands each hold one everywhere.
    fn fold_fills(&self, op: &Op, args: &[Value], ty: &Type) -> Option<Scalar> {
        let g = &self.graph;
        let fills: SmallVec<[_; 3]> =
            args.iter().map(|&arg| g.as_fill(arg)).collect::<Option<_>>()?;
        match op {
            _ if op.is_elementwise() => {
                let from = args.iter().map(|&arg| g.dtype(arg)).collect();
                Some(Folding::Elementwise(op.clone(), from, ty.dtype).fold(&fills))
            }
            Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Flip(_) | Op::Slice(_) => {
                Some(fills[0])
            }
            Op::Concat { .. } => fills.iter().all(|&fill| fill == fills[0]).then_some(fills[0]),
            Op::Pad(_) | Op::Unfold(_) | Op::Fold(_) => (!fills[0].to_bool()).then_some(fills[0]),
            Op::Reduce(Reduction::Sum, axes) if ty.dtype.is_float() => {
                let lens = axes.iter().map(|&axis| g.shape(args[0])[axis]).collect();
                Some(Folding::Sum(lens).fold(&fills))
            }
            _ => None,
        }
    }
}

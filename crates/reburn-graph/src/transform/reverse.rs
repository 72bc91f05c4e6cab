//! Reverse mode: the forward pass, then the transpose of each node's jvp, last node first.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::activity::{activity, loop_activity};
use super::forward::check_captures;
use super::{NotDifferentiable, Result, instantiate, pick, present, spread, try_build};
use crate::graph::Table;
use crate::{Control, Graph, LinearSolve, Op, Scan, Value, rules};

/// Cotangents. `None` is zero.
type Cotangents = Vec<Option<Value>>;

impl Graph {
    /// Appends `body` on `args`, and pulls `cotangents` of its outputs back to the inputs that
    /// `wanted` marks. Returns the outputs, and a cotangent for each input.
    pub fn vjp(
        &mut self,
        body: &Graph,
        args: &[Value],
        wanted: &[bool],
        cotangents: &[Option<Value>],
    ) -> Result<(Vec<Value>, Cotangents)> {
        let active = activity(body, wanted);
        let mut values = Table::with_inputs(body, args.iter().copied());
        let mut histories = Vec::new();
        for node in body.operations() {
            let args = values.all(&node.args);
            if let Op::Control(Control::Scan(scan)) = &node.op {
                let (results, history) = self.scan_with_history(scan, &args);
                values.set_results(node, results);
                histories.push(history);
            } else {
                values.set_results(node, self.copy_node(body, node, &args).results());
            }
        }

        let mut sums: Cotangents = vec![None; body.value_count()];
        let accumulate =
            |g: &mut Self, sums: &mut Cotangents, values: &[Value], terms: &[Option<Value>]| {
                for (&value, &term) in
                    values.iter().zip(terms).filter(|(value, _)| active.get(**value))
                {
                    sums[value.index()] = rules::add(g, sums[value.index()], term);
                }
            };
        accumulate(self, &mut sums, body.outputs(), cotangents);
        for node in body.operations().rev() {
            let history = matches!(node.op, Op::Control(Control::Scan(_))).then(|| histories.pop());
            let cotangents: Cotangents = node.results().map(|value| sums[value.index()]).collect();
            if cotangents.iter().all(Option::is_none) {
                continue;
            }
            let step = Step {
                args: values.all(&node.args),
                wanted: active.all(&node.args),
                results: node.results().map(|value| values.get(value)).collect(),
                cotangents,
            };
            let terms = match &node.op {
                Op::Control(control) => step.control(self, control, history.flatten())?,
                op => step.primitive(self, op),
            };
            accumulate(self, &mut sums, &node.args, &terms);
        }
        let inputs = body.inputs().iter().map(|input| sums[input.index()]).collect();
        Ok((values.all(body.outputs()), inputs))
    }

    /// A scan's results, and the carry that each step began with. Pruning drops unused ones.
    fn scan_with_history(&mut self, scan: &Scan, args: &[Value]) -> (Vec<Value>, Vec<Value>) {
        let carry = &scan.body.inputs()[scan.shared..scan.shared + scan.carry];
        let body = Graph::clone(&scan.body).finish([scan.body.outputs(), carry].concat());
        let mut results = self.scan(Scan { body: Arc::new(body), ..*scan }, args);
        let history = results.split_off(scan.body.outputs().len());
        (results, history)
    }

    /// Appends a scan, working out the types of its results.
    pub fn scan(&mut self, scan: Scan, args: &[Value]) -> Vec<Value> {
        let mut types = scan.body.types(scan.body.outputs());
        types[scan.carry..].iter_mut().for_each(|ty| *ty = ty.stacked(scan.length));
        self.control(Control::Scan(scan), args, types)
    }
}

/// One node of the backward pass.
struct Step {
    args: Vec<Value>,
    wanted: Vec<bool>,
    results: Vec<Value>,
    cotangents: Cotangents,
}

impl Step {
    /// Emits the node's jvp on stand-in tangents, then transposes the nodes that depend on them.
    /// Those nodes are dead afterwards, and the next pruning drops them.
    fn primitive(&self, g: &mut Graph, op: &Op) -> Cotangents {
        let first = g.nodes().len();
        let stand_in = |(&arg, &wanted): (&Value, &bool)| wanted.then(|| g.fill_like(0.0, arg));
        let tangents: Cotangents = self.args.iter().zip(&self.wanted).map(stand_in).collect();
        let Some(output) = rules::jvp::tangent(g, op, &self.args, self.results[0], &tangents)
        else {
            return vec![None; self.args.len()];
        };

        let mut linear: FxHashMap<_, Option<Value>> =
            tangents.iter().flatten().map(|&tangent| (tangent, None)).collect();
        let mut nodes = Vec::new();
        for node in &g.nodes()[first..] {
            if node.args.iter().any(|arg| linear.contains_key(arg)) {
                linear.insert(node.result(), None);
                nodes.push(node.clone());
            }
        }
        linear.insert(output, self.cotangents[0]);
        for node in nodes.iter().rev() {
            let Some(ct) = linear[&node.result()] else { continue };
            for (which, arg) in node.args.iter().enumerate() {
                if let Some(sum) = linear.get_mut(arg) {
                    let term = rules::transpose::cotangent(g, &node.op, &node.args, which, ct);
                    *sum = rules::add(g, *sum, Some(term));
                }
            }
        }
        tangents.into_iter().map(|tangent| linear[&tangent?]).collect()
    }

    fn control(
        &self,
        g: &mut Graph,
        control: &Control,
        history: Option<Vec<Value>>,
    ) -> Result<Cotangents> {
        let (args, wanted) = (&self.args, &self.wanted);
        let recomputed = match control {
            Control::Checkpoint(body) => Control::Checkpoint(self.pullback(body, wanted)?),
            Control::Cond([yes, no]) => {
                Control::Cond([self.pullback(yes, &wanted[1..])?, self.pullback(no, &wanted[1..])?])
            }
            Control::Scan(scan) => {
                return self.scan(g, scan, &history.expect("a scan keeps its history"));
            }
            Control::While(_) => return Err(NotDifferentiable::While),
            Control::Callback(_) => return Err(NotDifferentiable::Callback),
            // The rule is linear in the tangents, so its vjp at zero is its transpose.
            Control::CustomRule(op) => {
                check_captures(op, wanted)?;
                let zeros: Vec<_> =
                    args[op.shared..].iter().map(|&x| g.fill_like(0.0, x)).collect();
                let fixed = args.len() + self.results.len();
                let wanted = [&vec![false; fixed], &wanted[op.shared..]].concat();
                let rule_args = [&args[..], &self.results, &zeros].concat();
                let (_, terms) = g.vjp(&op.rule, &rule_args, &wanted, &self.cotangents)?;
                return Ok([&vec![None; op.shared], &terms[fixed..]].concat());
            }
            Control::LinearSolve(op) => return self.solve(g, op),
        };
        let operands: Vec<_> =
            args.iter().chain(self.cotangents.iter().flatten()).copied().collect();
        let types = g.types(&pick(args, wanted));
        Ok(spread(g.control(recomputed, &operands, types), wanted))
    }

    /// `(inputs.., the cotangents that are present..) -> the wanted cotangents`.
    fn pullback(&self, body: &Graph, wanted: &[bool]) -> Result<Arc<Graph>> {
        let given = present(&self.cotangents);
        let types = body.types(&[body.inputs(), &pick(body.outputs(), &given)].concat());
        try_build(&types, |g, mut args| {
            let cotangents = spread(args.split_off(wanted.len()), &given);
            let (_, terms) = g.vjp(body, &args, wanted, &cotangents)?;
            Ok(instantiate(g, &terms, &args, wanted))
        })
    }

    /// A scan the other way. Each step recomputes itself from the carry that it began with, and
    /// hands on the carry's cotangent and the running sum of the shared operands'.
    fn scan(&self, g: &mut Graph, scan: &Scan, history: &[Value]) -> Result<Cotangents> {
        let Scan { shared, carry, .. } = *scan;
        let fixed = shared + carry;
        let (active, _) = loop_activity(&scan.body, &self.wanted, shared, carry);
        let (of_carry, of_ys) = self.cotangents.split_at(carry);
        let initial = [&vec![None; shared], of_carry].concat();
        let initial = instantiate(g, &initial, &self.args, &active[..fixed]);
        let given: Vec<_> = of_ys.iter().flatten().copied().collect();
        let rows = [history, &self.args[fixed..], &given].concat();

        let mut types = g.types(&[&self.args[..shared], &initial].concat());
        types.extend(rows.iter().map(|&row| g.ty(row).row()));
        let body = try_build(&types, |g, mut args| {
            let of_ys = spread(args.split_off(args.len() - given.len()), &present(of_ys));
            let carried = spread(args.drain(shared..shared + initial.len()), &active[..fixed]);
            let cotangents = [&carried[shared..], &of_ys].concat();
            let (_, mut terms) = g.vjp(&scan.body, &args, &active, &cotangents)?;
            for (term, &sum) in terms.iter_mut().zip(&carried[..shared]) {
                *term = rules::add(g, sum, *term);
            }
            Ok(instantiate(g, &terms, &args, &active))
        })?;
        let backward = Scan { body, carry: initial.len(), reverse: !scan.reverse, ..*scan };
        Ok(spread(g.scan(backward, &[&self.args[..shared], &initial, &rows].concat()), &active))
    }

    /// With Aᵀu = ct, the cotangent of b is u, and that of A is -u xᵀ.
    fn solve(&self, g: &mut Graph, op: &LinearSolve) -> Result<Cotangents> {
        let (shared, xs) = (&self.args[..op.shared], &self.results);
        let all = vec![true; xs.len()];
        let of_vector = [vec![false; op.shared], all.clone()].concat();
        let types = g.types(&self.args);
        let apply = try_build(&types, |g, mut args| {
            let cotangents: Cotangents = args[op.shared..].iter().copied().map(Some).collect();
            args[op.shared..].iter_mut().for_each(|x| *x = g.fill_like(0.0, *x));
            let (_, terms) = g.vjp(&op.apply, &args, &of_vector, &cotangents)?;
            Ok(instantiate(g, &terms, &args, &of_vector))
        })?;
        let (solve, solve_transposed) = (op.solve_transposed.clone(), op.solve.clone());
        let transposed = LinearSolve { apply, solve, solve_transposed, shared: op.shared };

        let rhs = instantiate(g, &self.cotangents, xs, &all);
        let us = g.control(Control::LinearSolve(transposed), &[shared, &rhs].concat(), g.types(xs));
        let negated: Cotangents = us.iter().map(|&u| Some(g.neg(u))).collect();
        let of_map = [&self.wanted[..op.shared], &vec![false; xs.len()]].concat();
        let (_, mut terms) = g.vjp(&op.apply, &[shared, xs].concat(), &of_map, &negated)?;
        terms.splice(op.shared.., us.into_iter().map(Some));
        Ok(terms)
    }
}

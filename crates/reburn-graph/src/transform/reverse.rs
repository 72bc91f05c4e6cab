//! Reverse mode: the forward pass, then the transpose of each node's jvp, last node first.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::activity::{activity, loop_activity};
use super::chosen::{Chosen, Cotangent, Distrust};
use super::forward::check_captures;
use super::tame::Estimates;
use super::{
    NotDifferentiable, Result, Terms, instantiate, linear, pick, present, spread, try_build,
};
use crate::graph::Table;
use crate::{Composite, Control, DType, Graph, LinearSolve, Name, Node, Op, Scan, Value, rules};

/// Cotangents. `None` is zero.
type Cotangents = Vec<Option<Cotangent>>;

/// The cotangents of a body's values, but for those that are zero.
type Sums = BTreeMap<Value, Cotangent>;

impl Graph {
    /// Appends `body` on `args`, and pulls `cotangents` of its outputs back to the inputs that
    /// `wanted` marks. Returns the outputs, and a cotangent for each input.
    pub fn vjp(
        &mut self,
        body: &Graph,
        args: &[Value],
        wanted: &[bool],
        cotangents: &[Option<Value>],
    ) -> Result<(Vec<Value>, Terms)> {
        let mut estimates = Estimates::new(self);
        let (outputs, inputs) =
            self.pull_back(&mut estimates, body, args, wanted, &whole(cotangents))?;
        Ok((outputs, settled(self, &inputs)))
    }

    /// [`Graph::vjp`] for cotangents that know what was chosen.
    fn pull_back(
        &mut self,
        estimates: &mut Estimates,
        body: &Graph,
        args: &[Value],
        wanted: &[bool],
        cotangents: &[Option<Cotangent>],
    ) -> Result<(Vec<Value>, Cotangents)> {
        let forward = ForwardPass::new(self, body, args, wanted);
        let seeds = body.outputs().iter().zip(cotangents).filter_map(|(&y, &ct)| Some((y, ct?)));
        let sums = forward.pull_back(self, estimates, seeds)?;
        let inputs = body.inputs().iter().map(|input| sums.get(input).copied()).collect();
        Ok((forward.outputs(), inputs))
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

/// A body that has been appended to a graph, for any number of backward passes to follow.
pub(super) struct ForwardPass<'a> {
    body: &'a Graph,
    active: Table<bool>,
    values: Table<Value>,
    /// By each scan's last result.
    histories: FxHashMap<Option<Value>, Vec<Value>>,
}

impl<'a> ForwardPass<'a> {
    /// Appends `body` on `args`, for derivatives in the inputs that `wanted` marks.
    pub fn new(g: &mut Graph, body: &'a Graph, args: &[Value], wanted: &[bool]) -> Self {
        let mut values = Table::with_inputs(body, args.iter().copied());
        let mut histories = FxHashMap::default();
        g.reserve(body.nodes().len());
        for node in body.operations() {
            let args = values.operands(node);
            if let Op::Control(Control::Scan(scan)) = &node.op {
                let (results, history) = g.scan_with_history(scan, &args);
                values.set_results(node, results);
                histories.insert(node.results().last(), history);
            } else {
                values.set_results(node, g.copy_node(body, node, &args).results());
            }
        }
        Self { body, active: activity(body, wanted), values, histories }
    }

    pub fn outputs(&self) -> Vec<Value> {
        self.values.all(self.body.outputs())
    }

    /// Appends the backward pass from the cotangents of some of the body's values, and gives those that
    /// reach its inputs. It visits only the nodes between them.
    pub fn pull_back(
        &self,
        g: &mut Graph,
        estimates: &mut Estimates,
        seeds: impl Iterator<Item = (Value, Cotangent)>,
    ) -> Result<Sums> {
        let (mut sums, mut inputs) = (Sums::new(), Sums::new());
        self.accumulate(g, &mut sums, seeds);
        while let Some(last) = sums.last_entry() {
            let node = self.body.producer(*last.key());
            if matches!(node.op, Op::Input) {
                inputs.extend([last.remove_entry()]);
                continue;
            }
            let pullback = Pullback {
                args: self.values.all(&node.args),
                wanted: self.active.all(&node.args),
                results: node.results().map(|value| self.values.get(value)).collect(),
                cotangents: node.results().map(|value| sums.remove(&value)).collect(),
            };
            let terms = match &node.op {
                Op::Control(control) => {
                    let history = self.histories.get(&node.results().last());
                    pullback.control(g, estimates, control, history)?
                }
                Op::Composite(op) if let Some(terms) = self.by_rule(g, node, op, &pullback) => {
                    terms
                }
                op => pullback.primitive(g, estimates, op),
            };
            let terms = node.args.iter().zip(terms).filter_map(|(&x, term)| Some((x, term?)));
            self.accumulate(g, &mut sums, terms);
        }
        Ok(inputs)
    }

    /// The terms of a composite that has a rule. A rule knows nothing of what was chosen, so no mask
    /// may come to it, and no factor may stand between it and the body's inputs.
    fn by_rule(
        &self,
        g: &mut Graph,
        node: &Node,
        op: &Composite,
        at: &Pullback,
    ) -> Option<Cotangents> {
        let Name::Gradient(_) = op.name else { return None };
        let is_input = |mut x: Value| loop {
            let node = self.body.producer(x);
            match node.op {
                Op::Reshape | Op::Permute(_) | Op::Slice(_) | Op::Cast => x = node.args[0],
                _ => break node.op == Op::Input,
            }
        };
        let count = node.operands().len();
        let is_direct = node.operands().iter().all(|&x| !self.active.get(x) || is_input(x));
        if !is_direct || at.cotangents.iter().flatten().any(|ct| ct.chosen.is_some()) {
            return None;
        }
        let cotangents = settled(g, &at.cotangents);
        let terms =
            op.forward_over_reverse(g, &at.args[..count], &at.wanted[..count], &cotangents)?;
        Some(whole(&terms))
    }

    fn accumulate(
        &self,
        g: &mut Graph,
        sums: &mut Sums,
        terms: impl Iterator<Item = (Value, Cotangent)>,
    ) {
        for (value, term) in terms.filter(|&(value, _)| self.active.get(value)) {
            let mut sum = sums.get(&value).copied();
            term.add_to(g, &mut sum);
            sums.extend(sum.map(|sum| (value, sum)));
        }
    }
}

/// One node of the backward pass.
struct Pullback {
    args: Vec<Value>,
    wanted: Vec<bool>,
    results: Vec<Value>,
    cotangents: Cotangents,
}

impl Pullback {
    /// Emits the node's jvp on stand-in tangents, then transposes the nodes that depend on them.
    /// Those nodes are dead afterwards, and the next pruning drops them.
    fn primitive(&self, g: &mut Graph, estimates: &mut Estimates, op: &Op) -> Cotangents {
        let distrust = Distrust::of(g, estimates, op, self.results[0]);
        let first = g.nodes().len();
        let stand_in = |(&arg, &wanted): (&Value, &bool)| wanted.then(|| g.fill_like(0.0, arg));
        let tangents: Terms = self.args.iter().zip(&self.wanted).map(stand_in).collect();
        let outputs = rules::jvp::tangents(g, op, &self.args, &self.results, &tangents);
        let seeds = outputs.into_iter().zip(&self.cotangents).filter_map(|(dy, &ct)| dy.zip(ct));
        linear::transpose(g, estimates, first, &tangents, seeds, distrust)
    }

    fn control(
        &self,
        g: &mut Graph,
        estimates: &mut Estimates,
        control: &Control,
        history: Option<&Vec<Value>>,
    ) -> Result<Cotangents> {
        let (args, wanted) = (&self.args, &self.wanted);
        match control {
            Control::Checkpoint(body) => {
                self.recompute(g, [body], |[body]| Control::Checkpoint(body))
            }
            Control::Cond([yes, no]) => self.recompute(g, [yes, no], Control::Cond),
            Control::Scan(scan) => {
                Ok(whole(&self.scan(g, scan, history.expect("a scan keeps its history"))?))
            }
            Control::While(_) => Err(NotDifferentiable::While),
            Control::Callback(_) => Err(NotDifferentiable::Callback),
            // The rule is linear in the tangents, so its vjp at zero is its transpose.
            Control::CustomRule(op) => {
                check_captures(op, wanted)?;
                let zeros: Vec<_> =
                    args[op.shared..].iter().map(|&x| g.fill_like(0.0, x)).collect();
                let fixed = args.len() + self.results.len();
                let wanted = [&vec![false; fixed], &wanted[op.shared..]].concat();
                let rule_args = [&args[..], &self.results, &zeros].concat();
                let (_, terms) =
                    g.pull_back(estimates, &op.rule, &rule_args, &wanted, &self.cotangents)?;
                Ok([&vec![None; op.shared], &terms[fixed..]].concat())
            }
            Control::Adjoint(op) => {
                let cotangents = settled(g, &self.cotangents);
                Ok(whole(&op.cotangents(g, args, &self.results, wanted, &cotangents)?))
            }
            Control::LinearSolve(op) => Ok(whole(&self.solve(g, op)?)),
        }
    }

    /// The same kind of operation, on the pullbacks of its bodies. Each is `(inputs.., the
    /// cotangents that are present.., their masks..) -> (the wanted cotangents.., their masks..)`.
    fn recompute<const N: usize>(
        &self,
        g: &mut Graph,
        bodies: [&Arc<Graph>; N],
        control: impl FnOnce([Arc<Graph>; N]) -> Control,
    ) -> Result<Cotangents> {
        let mut operands = self.args.clone();
        operands.extend(settled(g, &self.cotangents).into_iter().flatten());
        operands.extend(self.cotangents.iter().filter_map(|&ct| Some(ct?.chosen?.mask)));
        // A predicate is an operand, but no input of the bodies.
        let skipped = self.args.len() - bodies[0].inputs().len();
        let (types, wanted) = (g.types(&operands[skipped..]), &self.wanted[skipped..]);
        let mut results = g.types(&pick(&self.args, &self.wanted));
        let count = results.len();
        results.extend(results.clone().iter().map(|ty| ty.with_dtype(DType::Bool)));

        let (mut pullbacks, mut branches) = (bodies.map(Arc::clone), Vec::new());
        for body in &mut pullbacks {
            *body = try_build(&types, |g, mut args| {
                let cotangents = self.cotangents_from(args.split_off(wanted.len()));
                let mut estimates = Estimates::new(g);
                let (_, terms) = g.pull_back(&mut estimates, body, &args, wanted, &cotangents)?;
                let numbers = settled(g, &terms);
                let mut outputs = instantiate(g, &numbers, &args, wanted);
                let terms = pick(&terms, wanted);
                for (term, ty) in terms.iter().zip(&results[count..]) {
                    let mask = term.and_then(|term| term.chosen).map(|chosen| chosen.mask);
                    outputs.push(mask.unwrap_or_else(|| g.fill(term.is_some(), ty.clone())));
                }
                branches.push(terms);
                Ok(outputs)
            })?;
        }
        let results = g.control(control(pullbacks), &operands, results);
        let mut cotangents = (0..count).map(|i| {
            // A branch that ignores an operand chooses none of it.
            let distrust = branches.iter().filter_map(|terms| match terms[i] {
                Some(term) => term.chosen.map(|chosen| chosen.distrust),
                None => Some(Distrust::All),
            });
            let chosen =
                distrust.max().map(|distrust| Chosen { mask: results[count + i], distrust });
            let is_read = branches.iter().any(|terms| terms[i].is_some());
            is_read.then(|| Cotangent::new(results[i], chosen))
        });
        Ok(self.wanted.iter().map(|&wanted| wanted.then(|| cotangents.next())??).collect())
    }

    /// This step's cotangents as a body sees them: their numbers, then the masks that they have.
    fn cotangents_from(&self, mut numbers: Vec<Value>) -> Cotangents {
        let given = self.cotangents.iter().flatten();
        let mut masks = numbers.split_off(given.clone().count()).into_iter();
        let inner = given.zip(numbers).map(|(outer, value)| {
            let chosen = outer.chosen.and_then(|old| Some(Chosen { mask: masks.next()?, ..old }));
            Cotangent::new(value, chosen)
        });
        spread(inner, &present(&self.cotangents))
    }

    /// A scan the other way. Each step recomputes itself from the carry that it began with, and
    /// hands on the carry's cotangent and the running sum of the shared operands'.
    fn scan(&self, g: &mut Graph, scan: &Scan, history: &[Value]) -> Result<Terms> {
        let Scan { shared, carry, .. } = *scan;
        let fixed = shared + carry;
        let (active, _) = loop_activity(&scan.body, &self.wanted, shared, carry);
        let cotangents = settled(g, &self.cotangents);
        let (of_carry, of_ys) = cotangents.split_at(carry);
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
    fn solve(&self, g: &mut Graph, op: &LinearSolve) -> Result<Terms> {
        let (shared, xs) = (&self.args[..op.shared], &self.results);
        let all = vec![true; xs.len()];
        let of_vector = [vec![false; op.shared], all.clone()].concat();
        let types = g.types(&self.args);
        let apply = try_build(&types, |g, mut args| {
            let cotangents: Terms = args[op.shared..].iter().copied().map(Some).collect();
            args[op.shared..].iter_mut().for_each(|x| *x = g.fill_like(0.0, *x));
            let (_, terms) = g.vjp(&op.apply, &args, &of_vector, &cotangents)?;
            Ok(instantiate(g, &terms, &args, &of_vector))
        })?;
        let (solve, solve_transposed) = (op.solve_transposed.clone(), op.solve.clone());
        let transposed = LinearSolve { apply, solve, solve_transposed, shared: op.shared };

        let cotangents = settled(g, &self.cotangents);
        let rhs = instantiate(g, &cotangents, xs, &all);
        let us = g.control(Control::LinearSolve(transposed), &[shared, &rhs].concat(), g.types(xs));
        let negated: Terms = us.iter().map(|&u| Some(g.neg(u))).collect();
        let of_map = [&self.wanted[..op.shared], &vec![false; xs.len()]].concat();
        let (_, mut terms) = g.vjp(&op.apply, &[shared, xs].concat(), &of_map, &negated)?;
        terms.splice(op.shared.., us.into_iter().map(Some));
        Ok(terms)
    }
}

fn whole(terms: &[Option<Value>]) -> Cotangents {
    terms.iter().map(|term| term.map(Cotangent::whole)).collect()
}

fn settled(g: &mut Graph, cotangents: &[Option<Cotangent>]) -> Terms {
    cotangents.iter().map(|ct| ct.map(|ct| ct.settled(g))).collect()
}

//! Forward mode.

use std::sync::Arc;

use super::activity::active_results;
use super::{NotDifferentiable, Result, active_outputs, instantiate, present, try_build, woven};
use crate::graph::Table;
use crate::{Control, CustomRule, Graph, LinearSolve, Node, Op, Type, Value, rules};

/// Values, and the tangent of each.
type Duals = (Vec<Value>, Vec<Option<Value>>);

impl Graph {
    /// Appends `body` on `args`, and its derivative along `tangents`. `None` is a zero tangent.
    pub fn jvp(
        &mut self,
        body: &Graph,
        args: &[Value],
        tangents: &[Option<Value>],
    ) -> Result<Duals> {
        let mut values = Table::with_inputs(body, args.iter().copied());
        let mut slopes = Table::with_inputs(body, tangents.iter().copied());
        for node in body.operations() {
            let (args, tangents) = (values.all(&node.args), slopes.all(&node.args));
            let (results, tangents) = self.jvp_node(body, node, &args, &tangents)?;
            values.set_results(node, results);
            slopes.set_results(node, tangents);
        }
        Ok((values.all(body.outputs()), slopes.all(body.outputs())))
    }

    pub(super) fn jvp_node(
        &mut self,
        source: &Graph,
        node: &Node,
        args: &[Value],
        tangents: &[Option<Value>],
    ) -> Result<Duals> {
        let Op::Control(control) = &node.op else {
            let ys: Vec<_> = self.copy_node(source, node, args).results().collect();
            let dys = rules::jvp::tangents(self, &node.op, args, &ys, tangents);
            return Ok((ys, dys.into_vec()));
        };
        let mut inputs = present(tangents);
        let outputs = active_results(source, node, &inputs);
        let copy = |g: &mut Self| g.copy_node(source, node, args).results().collect::<Vec<_>>();
        if !outputs.contains(&true) {
            return Ok((copy(self), vec![None; outputs.len()]));
        }
        let body = |body: &Graph, inputs: &[bool]| woven_body(body, inputs, &outputs);
        if let Some(woven) = woven::control(control, &mut inputs, &outputs, 1, body)? {
            let args = weave(self, args, tangents, &inputs);
            let types = node.results().map(|value| source.ty(value).clone()).collect();
            return Ok(unweave(self.control(woven, &args, woven_types(types, &outputs)), &outputs));
        }
        match control {
            Control::CustomRule(op) => {
                check_captures(op, &inputs)?;
                let ys = copy(self);
                let (xs, dxs) = (&args[op.shared..], &tangents[op.shared..]);
                let dxs = instantiate(self, dxs, xs, &vec![true; xs.len()]);
                let dys = self.inline(&op.rule, &[args, &ys, &dxs].concat());
                Ok((
                    ys,
                    dys.into_iter().zip(outputs).map(|(dy, live)| live.then_some(dy)).collect(),
                ))
            }
            Control::Adjoint(op) => {
                let ys = copy(self);
                op.tangents(self, args, &ys, tangents).map(|dys| (ys, dys))
            }
            Control::LinearSolve(op) => {
                let xs = copy(self);
                let dxs = self.jvp_solve(op, &args[..op.shared], &xs, tangents)?;
                Ok((xs, dxs.into_iter().map(Some).collect()))
            }
            Control::Callback(_) => Err(NotDifferentiable::Callback),
            Control::Checkpoint(_) | Control::Cond(_) | Control::Scan(_) | Control::While(_) => {
                unreachable!("`{}` is woven", node.op)
            }
        }
    }

    /// A x = b gives A dx = db - dA x.
    fn jvp_solve(
        &mut self,
        op: &LinearSolve,
        shared: &[Value],
        xs: &[Value],
        tangents: &[Option<Value>],
    ) -> Result<Vec<Value>> {
        let (of_map, dbs) = tangents.split_at(op.shared);
        let of_map = [of_map, &vec![None; xs.len()]].concat();
        let (_, drifts) = self.jvp(&op.apply, &[shared, xs].concat(), &of_map)?;
        let mut args = shared.to_vec();
        for ((&db, drift), &x) in dbs.iter().zip(drifts).zip(xs) {
            let drift = drift.map(|drift| self.neg(drift));
            let rhs = rules::add(self, db, drift);
            args.push(self.or_zeros(rhs, x));
        }
        Ok(self.control(Control::LinearSolve(op.clone()), &args, self.types(xs)))
    }
}

/// A custom rule gives no derivative for what its function captured.
pub(super) fn check_captures(op: &CustomRule, active: &[bool]) -> Result<()> {
    let captured: Vec<_> = active.iter().enumerate().map(|(i, &a)| a && i < op.shared).collect();
    if active_outputs(&op.body, &captured).contains(&true) {
        return Err(NotDifferentiable::Captured);
    }
    Ok(())
}

fn woven_body(body: &Graph, inputs: &[bool], outputs: &[bool]) -> Result<Arc<Graph>> {
    try_build(&woven_types(body.types(body.inputs()), inputs), |g, woven| {
        let (args, tangents) = unweave(woven, inputs);
        let (results, tangents) = g.jvp(body, &args, &tangents)?;
        Ok(weave(g, &results, &tangents, outputs))
    })
}

fn woven_types(types: Vec<Type>, active: &[bool]) -> Vec<Type> {
    types.into_iter().zip(active).flat_map(|(ty, &a)| vec![ty; 1 + usize::from(a)]).collect()
}

fn weave(
    g: &mut Graph,
    values: &[Value],
    tangents: &[Option<Value>],
    active: &[bool],
) -> Vec<Value> {
    let mut woven = Vec::new();
    for ((&value, &tangent), &active) in values.iter().zip(tangents).zip(active) {
        woven.push(value);
        woven.extend(active.then(|| g.or_zeros(tangent, value)));
    }
    woven
}

fn unweave(woven: Vec<Value>, active: &[bool]) -> Duals {
    let mut woven = woven.into_iter();
    let mut next = || woven.next().expect("a woven list is as long as its mask says");
    active.iter().map(|&active| (next(), active.then(&mut next))).unzip()
}

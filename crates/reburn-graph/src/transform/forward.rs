//! Forward mode.

use std::sync::Arc;

use super::activity::{active_results, loop_activity};
use super::{NotDifferentiable, Result, active_outputs, build, instantiate, present, try_build};
use crate::graph::Table;
use crate::{Control, CustomRule, Graph, LinearSolve, Node, Op, Scan, Type, Value, While, rules};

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

    fn jvp_node(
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
        let woven = match control {
            Control::Checkpoint(body) => Control::Checkpoint(woven_body(body, &inputs, &outputs)?),
            Control::Cond([yes, no]) => Control::Cond([
                woven_body(yes, &inputs[1..], &outputs)?,
                woven_body(no, &inputs[1..], &outputs)?,
            ]),
            Control::Scan(scan) => {
                inputs = loop_activity(&scan.body, &inputs, scan.shared, scan.carry).0;
                Control::Scan(Scan {
                    body: woven_body(&scan.body, &inputs, &outputs)?,
                    shared: woven_len(&inputs[..scan.shared]),
                    carry: woven_len(&outputs[..scan.carry]),
                    ..*scan
                })
            }
            Control::While(op) => {
                inputs = loop_activity(&op.body, &inputs, op.shared, outputs.len()).0;
                let types = woven_types(self.types(args), &inputs);
                Control::While(While {
                    condition: build(&types, |g, woven| {
                        g.inline(&op.condition, &unweave(woven, &inputs).0)
                    }),
                    body: woven_body(&op.body, &inputs, &outputs)?,
                    shared: woven_len(&inputs[..op.shared]),
                })
            }
            Control::Callback(_) => return Err(NotDifferentiable::Callback),
            Control::CustomRule(op) => {
                check_captures(op, &inputs)?;
                let ys = copy(self);
                let (xs, dxs) = (&args[op.shared..], &tangents[op.shared..]);
                let dxs = instantiate(self, dxs, xs, &vec![true; xs.len()]);
                let dys = self.inline(&op.rule, &[args, &ys, &dxs].concat());
                return Ok((
                    ys,
                    dys.into_iter().zip(outputs).map(|(dy, live)| live.then_some(dy)).collect(),
                ));
            }
            Control::LinearSolve(op) => {
                let xs = copy(self);
                let dxs = self.jvp_solve(op, &args[..op.shared], &xs, tangents)?;
                return Ok((xs, dxs.into_iter().map(Some).collect()));
            }
        };
        let args = weave(self, args, tangents, &inputs);
        let types = woven_types(node.results().map(|v| source.ty(v).clone()).collect(), &outputs);
        Ok(unweave(self.control(woven, &args, types), &outputs))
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

// A woven list puts each active value's tangent right after it. That keeps a loop's shared,
// carried and scanned operands together.

fn woven_body(body: &Graph, inputs: &[bool], outputs: &[bool]) -> Result<Arc<Graph>> {
    try_build(&woven_types(body.types(body.inputs()), inputs), |g, woven| {
        let (args, tangents) = unweave(woven, inputs);
        let (results, tangents) = g.jvp(body, &args, &tangents)?;
        Ok(weave(g, &results, &tangents, outputs))
    })
}

fn woven_len(active: &[bool]) -> usize {
    active.iter().map(|&active| 1 + usize::from(active)).sum()
}

fn woven_types(types: Vec<Type>, active: &[bool]) -> Vec<Type> {
    types.into_iter().zip(active).flat_map(|(ty, &a)| vec![ty; woven_len(&[a])]).collect()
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

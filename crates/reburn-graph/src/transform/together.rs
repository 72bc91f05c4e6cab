//! Branches and loops under `vmap`, where rows go different ways and still run together.
//!
//! A body runs for all rows or for none. A row that wouldn't run it *stands in* for one that does: it takes
//! that row's operands, and its results are dropped. So a body never sees operands that it wouldn't see row
//! by row, on which an index could be out of range, a slope infinite or a loop endless.

use std::sync::Arc;

use super::build;
use crate::{Batch, Binary, Control, DType, Extreme, Graph, Type, Unary, Value, While};

/// The results of a branch whose predicate, the first operand, has `len` rows.
pub(super) fn cond(
    g: &mut Graph,
    [yes, no]: &[Arc<Graph>; 2],
    args: &[Batch],
    len: usize,
) -> Vec<Value> {
    let holds = g.reshape(args[0].value(), &[len]);
    let fails = g.unary(Unary::Not, holds);
    let (yes, no) = (branch(g, yes, holds, &args[1..]), branch(g, no, fails, &args[1..]));
    choose(g, holds, &yes, &no)
}

/// The results of a loop whose carry has `len` rows. It runs until the last row is done.
pub(super) fn while_loop(g: &mut Graph, op: &While, args: &[Batch], len: usize) -> Vec<Value> {
    let goes_on = |g: &mut Graph, args: &[Batch]| {
        let predicates = g.batch(&op.condition, args, len)[0];
        g.reshape(predicates, &[len])
    };
    let mut operands: Vec<_> = args.iter().map(|arg| arg.value()).collect();
    operands.push(goes_on(g, args));
    let (types, last) = (g.types(&operands), args.len());
    let condition = build(&types, |g, inputs| vec![g.any(inputs[last])]);
    let body = build(&types, |g, inputs| {
        let runs = inputs[last];
        let mut args = stand_in(g, runs, &inputs[..last], args);
        let next = g.batch(&op.body, &args, len);
        args.splice(op.shared.., next.iter().copied().map(Batch::Rows));
        let (again, mut carry) = (goes_on(g, &args), choose(g, runs, &next, &inputs[op.shared..]));
        carry.push(g.binary(Binary::And, runs, again));
        carry
    });
    let control = Control::While(While { condition, body, shared: op.shared });
    let mut results = g.control(control, &operands, types[op.shared..].to_vec());
    results.pop();
    results
}

/// A body's results for the rows that run it. The other rows may hold anything.
fn branch(g: &mut Graph, body: &Graph, runs: Value, args: &[Batch]) -> Vec<Value> {
    let len = g.shape(runs)[0];
    if body.operations().next().is_none() {
        return g.batch(body, args, len);
    }
    let operands: Vec<_> = [runs].into_iter().chain(args.iter().map(|arg| arg.value())).collect();
    let (types, any) = (g.types(&operands), g.any(runs));
    let results: Vec<_> = body.outputs().iter().map(|&y| body.ty(y).stacked(len)).collect();
    let run = build(&types, |g, inputs| {
        let args = stand_in(g, inputs[0], &inputs[1..], args);
        g.batch(body, &args, len)
    });
    let skip = build(&types, |g, _| results.iter().map(|ty| g.fill(0.0, ty.clone())).collect());
    g.control(Control::Cond([run, skip]), &[&[any], &operands[..]].concat(), results)
}

/// `values`, which have rows where `like` has, with the first row that runs in place of those that don't.
fn stand_in(g: &mut Graph, runs: Value, values: &[Value], like: &[Batch]) -> Vec<Batch> {
    let flags = g.cast(runs, DType::I32);
    let first = g.arg_extreme(Extreme::Max, flags, 0, DType::I32);
    let replace = |(&x, like): (&Value, &Batch)| {
        if !like.has_rows() {
            return Batch::Shared(x);
        }
        let (ty, fixed) = (g.ty(x).clone(), g.stop_gradient(x));
        let index = along_rows(g, first, &ty);
        let index = g.broadcast(index, &ty.with_len(0, 1).shape);
        let row = g.gather(fixed, index, 0);
        Batch::Rows(choose(g, runs, &[x], &[row])[0])
    };
    values.iter().zip(like).map(replace).collect()
}

/// The rows of each of `yes` where the mask holds, and elsewhere those of its partner.
fn choose(g: &mut Graph, mask: Value, yes: &[Value], no: &[Value]) -> Vec<Value> {
    let select = |(&yes, &no): (&Value, &Value)| {
        let mask = along_rows(g, mask, &g.ty(yes).clone());
        g.select(mask, yes, no)
    };
    yes.iter().zip(no).map(select).collect()
}

/// A vector along the first axis, in the rank of a type.
fn along_rows(g: &mut Graph, vector: Value, like: &Type) -> Value {
    let mut shape = vec![1; like.rank()];
    shape[0] = g.shape(vector)[0];
    g.reshape(vector, &shape)
}

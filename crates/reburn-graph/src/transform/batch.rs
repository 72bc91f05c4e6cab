//! `vmap`.

use std::sync::Arc;

use super::{build, together};
use crate::graph::Table;
use crate::{
    Adjoint, Batch, Control, CustomRule, Graph, LinearSolve, Node, Op, Scan, Value, rely, rules,
};

impl Graph {
    /// Appends `body` for `len` rows at once, and returns each output with its rows.
    pub fn batch(&mut self, body: &Graph, args: &[Batch], len: usize) -> Vec<Value> {
        let values = self.batch_all(body, args, len);
        values.all(body.outputs()).into_iter().map(|output| output.rows(self, len)).collect()
    }

    /// [`Graph::batch`], giving how each value of `body` stands.
    pub(super) fn batch_all(&mut self, body: &Graph, args: &[Batch], len: usize) -> Table<Batch> {
        let mut values = Table::with_inputs(body, args.iter().copied());
        for node in body.operations() {
            let args = values.all(&node.args);
            if !args.iter().any(|arg| arg.has_rows()) {
                let args: Vec<_> = args.into_iter().map(Batch::value).collect();
                values.set_results(
                    node,
                    self.copy_node(body, node, &args).results().map(Batch::Shared),
                );
            } else if let Op::Control(control) = &node.op {
                let results = self.batch_control(body, node, control, args, len);
                values.set_results(node, results.into_iter().map(Batch::Rows));
            } else {
                let rows = rules::batch::rows(self, &node.op, &args, &body.result_types(node), len);
                values.set_results(node, rows.into_iter().map(Batch::Rows));
            }
        }
        values
    }

    /// [`Graph::batch`] for at most `chunk` rows at a time, which bounds the memory in use.
    pub fn batch_in_chunks(
        &mut self,
        body: &Graph,
        args: &[Batch],
        len: usize,
        chunk: usize,
    ) -> Vec<Value> {
        if rely::is_at_most(&[len], chunk) {
            return self.batch(body, args, len);
        }
        rely::on_lengths([len]);
        let (count, whole) = (len / chunk, len - len % chunk);
        let part = |g: &mut Self, rows: std::ops::Range<usize>, lead: &[usize]| -> Vec<Batch> {
            let cut = |&arg: &Batch| match arg {
                Batch::Shared(_) => arg,
                Batch::Rows(x) => {
                    let (shape, x) =
                        ([lead, &g.shape(x)[1..]].concat(), g.narrow(x, 0, rows.clone()));
                    Batch::Rows(g.reshape(x, &shape))
                }
            };
            args.iter().map(cut).collect()
        };
        let chunks = part(self, 0..whole, &[count, chunk]);
        let mut outputs = self.row_by_row(&batched(body, &has_rows(args), chunk), &chunks, count);
        for output in &mut outputs {
            *output = self.reshape(*output, &[&[whole], &self.shape(*output)[2..]].concat());
        }
        if whole < len {
            let rest = part(self, whole..len, &[len - whole]);
            for (output, rest) in outputs.iter_mut().zip(self.batch(body, &rest, len - whole)) {
                *output = self.concat(&[*output, rest], 0);
            }
        }
        outputs
    }

    /// Runs `body` on one row after another.
    fn row_by_row(&mut self, body: &Graph, args: &[Batch], len: usize) -> Vec<Value> {
        let mut order: Vec<_> = (0..args.len()).collect();
        order.sort_by_key(|&i| args[i].has_rows());
        let types: Vec<_> = order.iter().map(|&i| body.ty(body.inputs()[i]).clone()).collect();
        let step = build(&types, |g, sorted| {
            let mut inputs = sorted.clone();
            order.iter().zip(sorted).for_each(|(&i, input)| inputs[i] = input);
            g.inline(body, &inputs)
        });
        let shared = args.iter().filter(|arg| !arg.has_rows()).count();
        let args: Vec<_> = order.iter().map(|&i| args[i].value()).collect();
        self.scan(Scan { body: step, shared, carry: 0, length: len, reverse: false }, &args)
    }

    /// Every result has rows, and so has whatever a loop carries.
    fn batch_control(
        &mut self,
        source: &Graph,
        node: &Node,
        control: &Control,
        mut args: Vec<Batch>,
        len: usize,
    ) -> Vec<Value> {
        let results = node.results().len();
        let give_rows = |g: &mut Self, args: &mut [Batch], range: std::ops::Range<usize>| {
            args[range].iter_mut().for_each(|arg| *arg = Batch::Rows(arg.rows(g, len)));
            has_rows(args)
        };
        let control = match control {
            Control::Checkpoint(body) => Control::Checkpoint(batched(body, &has_rows(&args), len)),
            Control::Cond(branches) if !args[0].has_rows() => Control::Cond(
                branches.each_ref().map(|body| batched(body, &has_rows(&args[1..]), len)),
            ),
            Control::Scan(scan) => {
                let fixed = scan.shared + scan.carry;
                let rows = give_rows(self, &mut args, scan.shared..fixed);
                let mut args: Vec<_> = args.into_iter().map(Batch::value).collect();
                for i in (fixed..args.len()).filter(|&i| rows[i]) {
                    args[i] = self.move_axis(args[i], 0, 1);
                }
                let mut results =
                    self.scan(Scan { body: batched(&scan.body, &rows, len), ..*scan }, &args);
                results[scan.carry..].iter_mut().for_each(|ys| *ys = self.move_axis(*ys, 1, 0));
                return results;
            }
            Control::CustomRule(op) => {
                let rows = has_rows(&args);
                let of_rule = [&rows[..], &vec![true; results], &rows[op.shared..]].concat();
                let (body, rule) =
                    (batched(&op.body, &rows, len), batched(&op.rule, &of_rule, len));
                Control::CustomRule(CustomRule { body, rule, shared: op.shared })
            }
            Control::Adjoint(op) => {
                let count = args.len();
                let rows = give_rows(self, &mut args, op.shared..count);
                let mut of_pullback = rows[..op.shared].to_vec();
                of_pullback.resize(op.pullback.inputs().len(), true);
                let (body, pullback) =
                    (batched(&op.body, &rows, len), batched(&op.pullback, &of_pullback, len));
                Control::Adjoint(Adjoint { body, pullback, ..*op })
            }
            Control::LinearSolve(op) => {
                let rows = give_rows(self, &mut args, op.shared..op.shared + results);
                let [apply, solve, solve_transposed] = [&op.apply, &op.solve, &op.solve_transposed]
                    .map(|body| batched(body, &rows, len));
                Control::LinearSolve(LinearSolve {
                    apply,
                    solve,
                    solve_transposed,
                    shared: op.shared,
                })
            }
            Control::Cond(branches) if len > 1 && !control.calls_back() => {
                return together::cond(self, branches, &args, len);
            }
            Control::While(op) if len > 1 && !control.calls_back() => {
                give_rows(self, &mut args, op.shared..op.shared + results);
                return together::while_loop(self, op, &args, len);
            }
            // A host sees one row at a time, and only the rows that call it.
            Control::Cond(_) | Control::While(_) | Control::Callback(_) => {
                let body = build(&source.types(&node.args), |g, args| {
                    g.copy_node(source, node, &args).results().collect()
                });
                return self.row_by_row(&body, &args, len);
            }
        };
        let args: Vec<_> = args.into_iter().map(Batch::value).collect();
        self.control(control, &args, node.results().map(|v| source.ty(v).stacked(len)).collect())
    }
}

fn has_rows(args: &[Batch]) -> Vec<bool> {
    args.iter().map(|arg| arg.has_rows()).collect()
}

/// `body` with rows in the marked inputs and in every output.
fn batched(body: &Graph, rows: &[bool], len: usize) -> Arc<Graph> {
    let types = body.types(body.inputs()).into_iter().zip(rows);
    let types: Vec<_> = types.map(|(ty, &rows)| if rows { ty.stacked(len) } else { ty }).collect();
    build(&types, |g, inputs| {
        let stand = |(x, &rows)| if rows { Batch::Rows(x) } else { Batch::Shared(x) };
        let args: Vec<_> = inputs.into_iter().zip(rows).map(stand).collect();
        g.batch(body, &args, len)
    })
}

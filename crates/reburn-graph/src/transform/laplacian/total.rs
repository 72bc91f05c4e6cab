//! The sum of a second derivative over the directions, taken as early as it can be.
//!
//! What is linear in a row is then done once: `Σ dx·(dx·s)·t` becomes `(Σ dx·dx)·s·t`. Factors keep
//! their order, and a quotient stays inside the sum, where it may be what keeps a term in range.

use rustc_hash::FxHashMap;

use crate::graph::Table;
use crate::{Batch, Binary, Contraction, Graph, Node, Op, Reduction, Unary, Value};

/// Appends the sum of each output of `body` over `len` rows.
pub(super) fn over_rows(g: &mut Graph, body: &Graph, args: &[Batch], len: usize) -> Vec<Value> {
    let values = g.batch_all(body, args, len);
    let cores = Table::with_inputs(body, body.inputs().iter().copied());
    let mut totals = Totals { g, body, len, values, cores, known: FxHashMap::default() };
    for node in body.operations() {
        let cores: Vec<_> = totals.linear_in(node).iter().map(|&x| totals.cores.get(x)).collect();
        let is_multiple = match node.op {
            Op::Binary(Binary::Add | Binary::Sub) => cores.len() == 2 && cores[0] == cores[1],
            Op::Binary(Binary::Mul) | Op::Unary(Unary::Neg) => cores.len() == 1,
            _ => false,
        };
        totals
            .cores
            .set_results(node, node.results().map(|x| if is_multiple { cores[0] } else { x }));
    }
    body.outputs().iter().map(|&output| totals.of(output, None)).collect()
}

struct Totals<'a> {
    g: &'a mut Graph,
    body: &'a Graph,
    len: usize,
    values: Table<Batch>,
    /// What each value is a multiple of, by factors that all rows share.
    cores: Table<Value>,
    known: FxHashMap<(Value, Option<Value>), Value>,
}

impl Totals<'_> {
    /// The sum of `x`, or of its product with another value that has rows.
    fn of(&mut self, x: Value, times: Option<Value>) -> Value {
        if let Some(&total) = self.known.get(&(x, times)) {
            return total;
        }
        let total = match times {
            None => self.alone(x),
            Some(y) if self.cores.get(x) != x => self.outside(x, Some(y)),
            Some(y) if self.cores.get(y) != y => self.outside(y, Some(x)),
            Some(y) => {
                let terms = self.g.mul(self.values.get(x).value(), self.values.get(y).value());
                self.plain(terms)
            }
        };
        self.known.insert((x, times), total);
        total
    }

    fn alone(&mut self, x: Value) -> Value {
        let rows = match self.values.get(x) {
            Batch::Shared(x) => return self.g.scale(x, self.len as f64),
            Batch::Rows(rows) => rows,
        };
        let node = self.body.producer(x);
        match &node.op {
            _ if !self.linear_in(node).is_empty() => self.outside(x, None),
            Op::Binary(Binary::Mul) => self.of(node.args[0], Some(node.args[1])),
            Op::Contract(labels) => {
                let (label, mut labels) = (labels.fresh_label(), Contraction::clone(labels));
                labels.lhs.insert(0, label);
                labels.rhs.insert(0, label);
                let [a, b] = [0, 1].map(|i| self.values.get(node.args[i]).value());
                self.g.contract(a, b, labels)
            }
            _ => self.plain(rows),
        }
    }

    /// [`of`](Self::of), by the linear node that makes `x` on the sums of its operands.
    fn outside(&mut self, x: Value, times: Option<Value>) -> Value {
        let node = self.body.producer(x);
        let linear = self.linear_in(node);
        let operand = |&arg: &Value| {
            if linear.contains(&arg) { self.of(arg, times) } else { self.values.get(arg).value() }
        };
        let args: Vec<_> = node.args.iter().map(operand).collect();
        self.g.copy_node(self.body, node, &args).result()
    }

    fn plain(&mut self, rows: Value) -> Value {
        let sum = self.g.sum(rows, &[0]);
        self.g.remove_axis(sum, 0)
    }

    /// The operands that a node is linear in, if all rows share its others.
    fn linear_in<'n>(&self, node: &'n Node) -> &'n [Value] {
        let is_shared = |i: usize| !self.values.get(node.args[i]).has_rows();
        match node.op {
            Op::Binary(Binary::Add | Binary::Sub) | Op::Unary(Unary::Neg) => &node.args,
            Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Reduce(Reduction::Sum, _) => {
                &node.args
            }
            Op::Binary(Binary::Mul | Binary::Div) | Op::Contract(_) if is_shared(1) => {
                &node.args[..1]
            }
            Op::Binary(Binary::Mul) | Op::Contract(_) | Op::Select if is_shared(0) => {
                &node.args[1..]
            }
            _ => &[],
        }
    }
}

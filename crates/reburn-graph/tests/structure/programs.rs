//! Random functions of a vector, with every kind of primitive and of control flow.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_graph::{
    Array, Batch, Binary, Compare, Control, DType, Graph, Reduction, Scalar, Scan, Span, Type,
    Unary, Value, While, Window, tidy,
};

use crate::floats;

/// Every value on the way is a matrix of this shape, so that any two can meet.
const ROWS: usize = 4;
const COLUMNS: usize = 3;
const SHAPE: [usize; 2] = [ROWS, COLUMNS];
pub const LEN: usize = ROWS * COLUMNS;

pub struct Maker {
    rng: Pcg64,
    /// Whether there may be a loop that reverse mode cannot pass.
    pub loops_freely: bool,
}

impl Maker {
    pub fn new(seed: u64) -> Self {
        Self { rng: Pcg64::seed_from_u64(seed), loops_freely: false }
    }

    pub fn pick(&mut self, below: usize) -> usize {
        self.rng.random_range(0..below)
    }

    pub fn array(&mut self, ty: &Type) -> Array {
        Array::from_floats(ty.clone(), (0..ty.count()).map(|_| self.rng.random_range(-1.5..1.5)))
    }

    /// A function of a vector, and of a matrix that is not differentiated.
    pub fn program(&mut self) -> Graph {
        let mut g = Graph::new();
        let (x, data) = (g.input(floats(&[LEN])), g.input(floats(&SHAPE)));
        let x = g.reshape(x, &SHAPE);
        let y = self.stretch(&mut g, vec![data, x], 5, 2);
        let y = g.reshape(y, &[LEN]);
        tidy(&g.finish([y]))
    }

    fn stretch(
        &mut self,
        g: &mut Graph,
        mut values: Vec<Value>,
        most: usize,
        depth: usize,
    ) -> Value {
        for _ in 0..=self.pick(most) {
            let operands = [values[values.len() - 1], values[self.pick(values.len())]];
            let is_control = depth > 0 && self.pick(5) == 0;
            values.push(if is_control {
                self.control(g, operands, depth)
            } else {
                self.step(g, operands)
            });
        }
        values[values.len() - 1]
    }

    fn table(&mut self, g: &mut Graph, ty: Type, below: usize) -> Value {
        let elements: Vec<_> =
            (0..ty.count()).map(|_| Scalar::Int(self.pick(below) as i64)).collect();
        g.constant(Array::from_scalars(ty, elements))
    }

    /// Along an axis: fixed, or else depending on the values.
    fn indices(&mut self, g: &mut Graph, like: Value, axis: usize) -> Value {
        if self.pick(4) == 0 {
            return g.sort(like, axis, false, DType::I32)[1];
        }
        let shape = SHAPE.map(|len| [1, len][self.pick(2)]);
        let indices = self.table(g, Type::new(DType::I32, shape), SHAPE[axis]);
        g.broadcast(indices, &SHAPE)
    }

    fn step(&mut self, g: &mut Graph, [a, b]: [Value; 2]) -> Value {
        let axis = self.pick(2);
        let made = match self.pick(18) {
            0 | 1 => g.unary([Unary::Sin, Unary::Tanh, Unary::Cos, Unary::Neg][self.pick(4)], a),
            2..=4 => g.binary([Binary::Mul, Binary::Sub, Binary::Max][self.pick(3)], a, b),
            5 => {
                let divisor = g.unary(Unary::Cosh, b);
                g.div(a, divisor)
            }
            6 => {
                let fixed = self.table(g, Type::new(DType::Bool, SHAPE), 2);
                let mask = [fixed, g.compare(Compare::Lt, a, b)][self.pick(2)];
                g.select(mask, a, b)
            }
            7 => {
                let [from, to] = [0; 2].map(|_| {
                    [Span { start: self.pick(2), step: 2 }, Span { start: self.pick(2), step: 1 }]
                });
                let part = g.slice(a, &from, &[2, 2]);
                g.pad(part, &to, &SHAPE)
            }
            8 => {
                let parts = [g.narrow(a, axis, 1..SHAPE[axis]), g.narrow(b, axis, 0..1)];
                g.concat(&parts, axis)
            }
            9 => g.flip(a, &[axis]),
            10 => g.permute(a, &[1, 0]),
            11 => {
                let line = g.reduce([Reduction::Sum, Reduction::Max][self.pick(2)], a, &[axis]);
                g.mul(line, b)
            }
            12 => [g.cum_sum(a, axis), g.sort(a, axis, true, DType::I32)[0]][self.pick(2)],
            13 => {
                let indices = self.indices(g, b, axis);
                g.gather(a, indices, axis)
            }
            14 => {
                let indices = self.indices(g, b, axis);
                g.scatter(Reduction::Sum, a, indices, axis, &SHAPE)
            }
            15 => {
                let square = [self.table(g, floats(&[COLUMNS; 2]), 2), g.narrow(b, 0, 0..COLUMNS)];
                g.matmul(a, square[self.pick(2)])
            }
            16 => {
                let window = [Window { axis, size: 2, stride: 2, dilation: 1, padding: 1 }];
                let windows = g.unfold(a, &window, &[2]);
                let flipped = g.flip(windows, &[2]);
                g.fold(flipped, &window, &SHAPE)
            }
            _ => {
                let stopped = g.stop_gradient(b);
                g.mul(a, stopped)
            }
        };
        g.reshape(made, &SHAPE)
    }

    fn body(&mut self, depth: usize) -> Arc<Graph> {
        let mut g = Graph::new();
        let args = g.inputs_of(&[floats(&SHAPE), floats(&SHAPE)]);
        let y = self.stretch(&mut g, args, 2, depth - 1);
        Arc::new(g.finish([y]))
    }

    fn control(&mut self, g: &mut Graph, [a, b]: [Value; 2], depth: usize) -> Value {
        let types = vec![floats(&SHAPE)];
        let made = match self.pick(4 + usize::from(self.loops_freely)) {
            0 => g.control(Control::Checkpoint(self.body(depth)), &[b, a], types)[0],
            1 => {
                let corners = [a, b].map(|x| g.slice(x, &[Span::ALL; 2], &[1, 1]));
                let fixed = self.table(g, Type::new(DType::Bool, [1, 1]), 2);
                let predicate =
                    [fixed, g.compare(Compare::Lt, corners[0], corners[1])][self.pick(2)];
                g.control(
                    Control::Cond([0; 2].map(|_| self.body(depth))),
                    &[predicate, b, a],
                    types,
                )[0]
            }
            2 => {
                // Each row is the product of a carry and a row of `a`, picked by the step's indices.
                let mut step = Graph::new();
                let [carry, row] = [0; 2].map(|_| step.input(floats(&[COLUMNS])));
                let indices = step.input(Type::new(DType::I32, [COLUMNS]));
                let picked = step.gather(row, indices, 0);
                let outputs =
                    [[picked, step.add(carry, picked)][self.pick(2)], step.mul(carry, row)];
                let (body, reverse) = (Arc::new(step.finish(outputs)), self.pick(2) == 0);
                let (first, indices) = (g.narrow(b, 0, 0..1), self.indices(g, b, 1));
                let args = [g.remove_axis(first, 0), a, indices];
                g.scan(Scan { body, shared: 0, carry: 1, length: ROWS, reverse }, &args)[1]
            }
            3 => {
                let rows = g.concat(&[a, b], 0);
                let rows = g.reshape(rows, &[2, ROWS, COLUMNS]);
                let both = g.batch(&self.body(depth), &[Batch::Shared(b), Batch::Rows(rows)], 2)[0];
                g.sum(both, &[0])
            }
            _ => self.while_loop(g, [a, b], depth),
        };
        g.reshape(made, &SHAPE)
    }

    /// From none to three steps, as `b` decides.
    fn while_loop(&mut self, g: &mut Graph, [a, b]: [Value; 2], depth: usize) -> Value {
        let types = [floats(&SHAPE), floats(&SHAPE), floats(&[1, 1])];
        let (mut condition, mut body) = (Graph::new(), Graph::new());
        let left = condition.inputs_of(&types)[2];
        let end = condition.fill_like(-0.5, left);
        let goes_on = condition.compare(Compare::Lt, end, left);
        let args = body.inputs_of(&types);
        let next = [body.inline(&self.body(depth), &args[..2])[0], body.offset(args[2], -0.5)];
        let (condition, body) = (condition.finish([goes_on]).into(), body.finish(next).into());
        let corner = g.slice(b, &[Span::ALL; 2], &[1, 1]);
        let args = [b, a, g.unary(Unary::Sin, corner)];
        g.control(Control::While(While { condition, body, shared: 1 }), &args, types[1..].into())[0]
    }
}

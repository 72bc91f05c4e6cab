//! Random programs over every primitive.
//!
//! Values that feed other nodes are whole numbers small enough for every order of summation to be
//! exact, so a comparison or a sort can't magnify a rounding. Inexact functions only make outputs.

use std::sync::Arc;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_graph::{
    Array, Binary, Compare, Contraction, Control, DType, Extreme, Graph, Host, Op, Reduction,
    RunError, Scalar, Scan, Span, Type, Unary, Value, While, Window,
};

const LENS: [usize; 14] = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 20, 33, 70];
const REDUCTIONS: [Reduction; 5] =
    [Reduction::Sum, Reduction::Sum, Reduction::Sum, Reduction::Max, Reduction::Min];
const MOST_ELEMENTS: usize = 3000;

/// A host whose functions return their arguments in reverse order.
pub struct Reverser;

impl Host for Reverser {
    fn call(&mut self, _: usize, args: Vec<Array>, _: &[Type]) -> Result<Vec<Array>, RunError> {
        Ok(args.into_iter().rev().collect())
    }
}

/// A program and its arguments.
pub fn program(seed: u64) -> (Graph, Vec<Array>) {
    let mut rng = Pcg64::seed_from_u64(seed);
    let float = if rng.random_bool(0.7) { DType::F32 } else { DType::F64 };
    program_from(rng, float)
}

/// The same in `F16`, which holds whole numbers exactly up to 2,048.
pub fn half_program(seed: u64) -> (Graph, Vec<Array>) {
    program_from(Pcg64::seed_from_u64(seed), DType::F16)
}

fn program_from(rng: Pcg64, float: DType) -> (Graph, Vec<Array>) {
    let mut builder = Builder::new(rng, float, 0);
    let shape = builder.shape(1..=4, MOST_ELEMENTS);
    let first = builder.fresh(&Type::new(float, shape));
    builder.pool.push(first);
    let steps = builder.rng.random_range(3..25);
    builder.grow(steps);
    let mut outputs = builder.pool.split_off(builder.pool.len().saturating_sub(2));
    outputs.extend(builder.pool.iter().filter(|_| builder.rng.random_bool(0.1)));
    let inexact = builder.inexact(outputs[0]);
    outputs.push(inexact);
    (builder.g.finish(outputs), builder.args)
}

struct Builder {
    g: Graph,
    rng: Pcg64,
    float: DType,
    /// How many bodies enclose this graph.
    depth: usize,
    args: Vec<Array>,
    pool: Vec<Value>,
}

impl Builder {
    fn new(rng: Pcg64, float: DType, depth: usize) -> Self {
        Self { g: Graph::new(), rng, float, depth, args: Vec::new(), pool: Vec::new() }
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    fn len(&mut self, most: usize) -> usize {
        let lens: Vec<_> = LENS.into_iter().filter(|&len| len <= most.max(1)).collect();
        if self.rng.random_bool(0.01) { 0 } else { self.one_of(&lens) }
    }

    fn shape(&mut self, ranks: std::ops::RangeInclusive<usize>, most: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.rng.random_range(ranks) {
            shape.push(self.len(most / shape.iter().product::<usize>().max(1)));
        }
        shape
    }

    fn shuffled(&mut self, len: usize) -> Vec<usize> {
        let mut axes: Vec<_> = (0..len).collect();
        axes.shuffle(&mut self.rng);
        axes
    }

    fn some_axes(&mut self, x: Value) -> Vec<usize> {
        (0..self.g.ty(x).rank()).filter(|_| self.rng.random_bool(0.4)).collect()
    }

    /// An argument or a constant with elements in this range.
    fn data(&mut self, ty: &Type, range: std::ops::Range<i64>) -> Value {
        let elements = (0..ty.count()).map(|_| Scalar::Int(self.rng.random_range(range.clone())));
        let array = Array::from_scalars(ty.clone(), elements);
        if self.depth > 0 || self.rng.random_bool(0.1) {
            return self.g.constant(array);
        }
        self.args.push(array);
        self.g.input(ty.clone())
    }

    /// A new value of this type: a scalar, a count, or data that may be permuted or repeated.
    fn fresh(&mut self, ty: &Type) -> Value {
        let value = match self.rng.random_range(0..10) {
            0 => self.g.fill(self.rng.random_range(-3..4_i64), ty.clone()),
            1 if ty.rank() > 0 => self.g.iota(self.rng.random_range(0..ty.rank()), ty.clone()),
            2..5 => {
                let once = |&len: &usize| if self.rng.random_bool(0.5) { 1 } else { len };
                let small = Type::new(ty.dtype, ty.shape.iter().map(once).collect::<Vec<_>>());
                let small = self.data(&small, -3..4);
                self.g.broadcast(small, &ty.shape)
            }
            5 | 6 => {
                let (axes, mut stored) = (self.shuffled(ty.rank()), ty.clone());
                axes.iter().zip(&ty.shape).for_each(|(&axis, &len)| stored.shape[axis] = len);
                let stored = self.data(&stored, -3..4);
                self.g.permute(stored, &axes)
            }
            _ => self.data(ty, -3..4),
        };
        if matches!(self.g.producer(value).op, Op::Input) { value } else { self.tamed_iota(value) }
    }

    fn tamed_iota(&mut self, x: Value) -> Value {
        let node = self.g.producer(x);
        let source = node.args.first().map_or(node, |&arg| self.g.producer(arg));
        if matches!(source.op, Op::Iota { .. }) { self.tamed(x) } else { x }
    }

    /// A value of this type, by preference one that exists.
    fn like(&mut self, ty: &Type) -> Value {
        let same: Vec<_> = self.pool.iter().copied().filter(|&x| self.g.ty(x) == ty).collect();
        if same.is_empty() || self.rng.random_bool(0.3) {
            self.fresh(ty)
        } else {
            self.one_of(&same)
        }
    }

    /// Floats clamped to a few units, infinities included.
    fn tamed(&mut self, x: Value) -> Value {
        if !self.g.dtype(x).is_float() {
            return x;
        }
        let x = self.g.binary_scalar(Binary::Max, x, -1e6);
        let x = self.g.binary_scalar(Binary::Min, x, 1e6);
        let x = self.g.binary_scalar(Binary::Rem, x, 7.0);
        self.g.offset(x, -3.0)
    }

    fn grow(&mut self, steps: usize) {
        for _ in 0..steps {
            let recent =
                self.pool.len().saturating_sub(if self.rng.random_bool(0.8) { 1 } else { 6 });
            let x = self.pool[self.rng.random_range(recent..self.pool.len())];
            let ranked = self.g.ty(x).rank() > 0;
            let result = match self.rng.random_range(0..20) {
                0..5 => self.elementwise(x),
                5..8 => self.product(x),
                8..10 if ranked => self.windows(x),
                10..13 if ranked => self.along_axis(x),
                13 if self.depth < 2 => self.control(x),
                14 | 15 => {
                    let (reduction, axes) = (self.one_of(&REDUCTIONS), self.some_axes(x));
                    let reduced = self.g.reduce(reduction, x, &axes);
                    let shape = self.g.shape(x).to_vec();
                    let result =
                        if self.rng.random() { self.g.broadcast(reduced, &shape) } else { reduced };
                    self.tamed(result)
                }
                _ => self.movement(x),
            };
            if self.g.ty(result).count() <= 4 * MOST_ELEMENTS && self.g.ty(result).rank() <= 6 {
                self.pool.push(result);
            }
        }
    }

    fn elementwise(&mut self, x: Value) -> Value {
        use Binary::{Add, And, Div, Max, Min, Mix, Mul, Or, Pow, Rem, Shl, Shr, Sub, Xor};
        let (ty, float) = (self.g.ty(x).clone(), self.g.dtype(x).is_float());
        let other = self.like(&ty);
        match self.rng.random_range(0..6) {
            0 => {
                let ops = [Unary::Neg, Unary::Abs, Unary::Sign, Unary::Not];
                let usable = if float {
                    0..3
                } else if ty.dtype == DType::Bool {
                    3..4
                } else {
                    0..4
                };
                let op = self.one_of(&ops[usable]);
                self.g.unary(op, x)
            }
            1 => {
                use DType::{Bool, F32, F64, I8, I16, I32, I64, U8, U16, U32};
                let dtype = self.one_of(&[Bool, I8, I16, I32, I64, U8, U16, U32, F32, F64]);
                let dtype = if float && self.rng.random() { dtype } else { self.float };
                let cast = self.g.cast(x, dtype);
                self.tamed(cast)
            }
            2 => {
                let op = self.one_of(&[Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le]);
                let (mask, third) = (self.g.compare(op, x, other), self.like(&ty));
                match self.rng.random_range(0..5) {
                    0 => mask,
                    1 => self.g.cast(mask, self.float),
                    2 => {
                        let mask = self.g.unary(Unary::Not, mask);
                        self.g.select(mask, x, third)
                    }
                    _ => self.g.select(mask, third, x),
                }
            }
            _ if float => {
                let ops = [self.one_of(&[Add, Sub, Mul, Max, Min]), self.one_of(&[Add, Sub, Mul])];
                let first = self.g.binary(ops[0], x, other);
                let term = match self.rng.random_range(0..4) {
                    0 => self.g.mul(other, other),
                    1 => first,
                    _ => x,
                };
                let mut terms = [first, term];
                terms.shuffle(&mut self.rng);
                let second = self.g.binary(ops[1], terms[0], terms[1]);
                let second = if self.rng.random() { self.g.neg(second) } else { second };
                self.tamed(second)
            }
            _ => {
                let op = self
                    .one_of(&[Add, Sub, Mul, Div, Rem, Pow, Max, Min, And, Or, Xor, Shl, Shr, Mix]);
                self.g.binary(if op == Mix && ty.dtype != DType::U32 { Xor } else { op }, x, other)
            }
        }
    }

    fn inexact(&mut self, x: Value) -> Value {
        use Unary::{
            Acos, Acosh, Asin, Asinh, Atan, Atanh, Ceil, Cos, Cosh, Erf, Exp, Floor, Log, Log1p,
            Recip, Round, Sigmoid, Sin, Sinh, Softplus, Sqrt, Tan, Tanh, Trunc,
        };
        let x = self.g.cast(x, self.float);
        let (x, other) = (self.tamed(x), self.like(&self.g.ty(x).clone()));
        let x = self.g.scale(x, 0.5);
        if self.rng.random_bool(0.2) {
            let op = self.one_of(&[Binary::Div, Binary::Rem, Binary::Pow, Binary::Atan2]);
            let other = self.g.offset(other, 0.5);
            return self.g.binary(op, x, other);
        }
        let op = self.one_of(&[
            Recip, Sqrt, Exp, Log, Log1p, Tanh, Sigmoid, Softplus, Erf, Sin, Cos, Tan, Sinh, Cosh,
            Asin, Acos, Atan, Asinh, Acosh, Atanh, Floor, Ceil, Round, Trunc,
        ]);
        let x = self.g.offset(x, 0.5);
        self.g.unary(op, x)
    }

    fn movement(&mut self, x: Value) -> Value {
        let mut shape = self.g.shape(x).to_vec();
        let room = MOST_ELEMENTS / self.g.ty(x).count().max(1);
        let mut spans = vec![Span::ALL; shape.len()];
        match self.rng.random_range(0..7) {
            0 | 1 => {
                let axes = self.shuffled(shape.len());
                self.g.permute(x, &axes)
            }
            2 => {
                let axes = self.some_axes(x);
                self.g.flip(x, &axes)
            }
            3 if shape.len() > 1 => {
                let axis = self.rng.random_range(1..shape.len());
                let inner = shape.remove(axis);
                let outer = shape[axis - 1];
                shape[axis - 1] *= inner;
                if self.rng.random() {
                    shape.splice(axis - 1..axis, [inner, outer]);
                }
                self.g.reshape(x, &shape)
            }
            4 => {
                let filled = !shape.contains(&0);
                for axis in self.some_axes(x).into_iter().filter(|_| filled) {
                    let (start, step) =
                        (self.rng.random_range(0..shape[axis]) / 2, self.one_of(&[1, 1, 2, 3]));
                    spans[axis] = Span { start, step };
                    shape[axis] =
                        (shape[axis] - start).div_ceil(step) - self.rng.random_range(0..10) / 9;
                }
                self.g.push(Op::Slice(spans.into()), &[x], Type::new(self.g.dtype(x), shape))
            }
            5 => {
                for axis in self.some_axes(x) {
                    spans[axis] = Span {
                        start: self.rng.random_range(0..3),
                        step: self.one_of(&[1, 1, 1, 2]),
                    };
                    shape[axis] =
                        spans[axis].start + shape[axis] * spans[axis].step + self.one_of(&[0, 2]);
                }
                self.g.pad(x, &spans, &shape)
            }
            _ => {
                let axis = self.rng.random_range(0..=shape.len());
                let x = self.g.insert_axis(x, axis);
                shape.insert(axis, self.len(room));
                self.g.broadcast(x, &shape)
            }
        }
    }

    /// A product that sums some of the axes of `x`, and shares others with a second factor.
    fn product(&mut self, x: Value) -> Value {
        let mut lens = self.g.shape(x).to_vec();
        let (lhs, mut rhs, mut out) = ((0..lens.len()).collect::<Vec<_>>(), Vec::new(), Vec::new());
        for &label in &lhs {
            let role = self.rng.random_range(0..5);
            rhs.extend((role < 3).then_some(label));
            out.extend((role > 1).then_some(label));
        }
        for len in self.shape(0..=2, 40_000 / self.g.ty(x).count().max(1)) {
            rhs.push(lens.len());
            out.push(lens.len());
            lens.push(len);
        }
        rhs.shuffle(&mut self.rng);
        if self.rng.random() {
            out.shuffle(&mut self.rng);
        }
        let other = self.like(&Type::new(
            self.g.dtype(x),
            rhs.iter().map(|&label| lens[label]).collect::<Vec<_>>(),
        ));
        let mut product = if self.rng.random() {
            self.g.contract(x, other, Contraction::new(&lhs, &rhs, &out))
        } else {
            self.g.contract(other, x, Contraction::new(&rhs, &lhs, &out))
        };
        let first = product;
        while self.rng.random_bool(0.35) {
            let other = self.like(&self.g.ty(other).clone());
            let term = self.g.contract(x, other, Contraction::new(&lhs, &rhs, &out));
            let term = self.one_of(&[term, term, term, first]);
            product = if self.rng.random() {
                self.g.add(product, term)
            } else {
                self.g.add(term, product)
            };
        }
        self.tamed(product)
    }

    /// Windows of `x`, or a fold of them, perhaps through a convolution and its transpose.
    fn windows(&mut self, x: Value) -> Value {
        let shape = self.g.shape(x).to_vec();
        let (mut windows, mut counts) = (Vec::new(), Vec::new());
        let axes = self.shuffled(shape.len());
        let (sliding, others) = axes.split_at(self.rng.random_range(1..=shape.len().min(2)));
        for &axis in sliding {
            let [size, stride, dilation] = [3, 3, 2].map(|most| self.rng.random_range(1..=most));
            windows.push(Window {
                axis,
                size,
                stride,
                dilation,
                padding: self.rng.random_range(0..3),
            });
            counts.push((shape[axis] / stride + self.rng.random_range(0..3)).saturating_sub(1));
        }
        let mut patches = self.g.unfold(x, &windows, &counts);
        let (ty, kind) = (self.g.ty(patches).clone(), self.rng.random_range(0..5));
        if let (Some(&channel), 2.., ..=8000) = (others.first(), kind, ty.count()) {
            let all: Vec<_> = (0..ty.rank()).collect();
            let filter = [&[ty.rank(), channel], &all[shape.len()..]].concat();
            let mut features = all[..shape.len()].to_vec();
            features[channel] = ty.rank();
            let lens = [&[self.len(9), shape[channel]], &ty.shape[shape.len()..]].concat();
            let weights = [(); 2].map(|()| self.fresh(&Type::new(ty.dtype, &lens)));
            let convolved =
                self.g.contract(patches, weights[0], Contraction::new(&all, &filter, &features));
            let convolved = self.tamed(convolved);
            let back = weights
                .map(|w| self.g.contract(convolved, w, Contraction::new(&features, &filter, &all)));
            let term = self.one_of(&[back[1], patches]);
            patches = if kind == 2 { back[0] } else { self.g.add(back[0], term) };
        }
        if kind == 0 {
            return patches;
        }
        let folded = self.g.fold(patches, &windows, &shape);
        self.tamed(folded)
    }

    fn along_axis(&mut self, x: Value) -> Value {
        let ty = self.g.ty(x).clone();
        let (axis, index) =
            (self.rng.random_range(0..ty.rank()), self.one_of(&[DType::I32, DType::I64]));
        let len = self.len(9).max(1);
        let indices = |builder: &mut Self, shape: &[usize], limit: usize| {
            let once = |&len: &usize| if builder.rng.random_bool(0.3) { 1 } else { len };
            let stored = Type::new(index, shape.iter().map(once).collect::<Vec<_>>());
            let stored = builder.data(&stored, 0..limit as i64);
            builder.g.broadcast(stored, shape)
        };
        let result = match self.rng.random_range(0..7) {
            0 => {
                let extreme = self.one_of(&[Extreme::Max, Extreme::Min]);
                let found = self.g.arg_extreme(extreme, x, axis, index);
                let (places, other) = (self.g.iota(axis, ty.with_dtype(index)), self.like(&ty));
                let mask = self.g.compare(Compare::Eq, places, found);
                let picked = self.g.select(mask, x, other);
                self.one_of(&[found, picked])
            }
            1 if ty.shape[axis] < 40 => {
                let [values, positions] = self.g.sort(x, axis, self.rng.random(), index);
                let numbers = self.g.cast(positions, ty.dtype);
                let both = self.g.concat(&[values, numbers], axis);
                self.one_of(&[values, positions, both])
            }
            2 if ty.shape[axis] < 40 => self.g.cum_sum(x, axis),
            3 if ty.shape[axis] > 0 => {
                let widen = |&own: &usize| if own == 1 { len } else { own };
                let mut shape: Vec<_> = ty.shape.iter().map(widen).collect();
                shape[axis] = len;
                let indices = indices(self, &shape, ty.shape[axis]);
                return self.g.gather(x, indices, axis);
            }
            4 => {
                let (indices, mut shape) = (indices(self, &ty.shape, len), ty.shape.to_vec());
                self.some_axes(x).into_iter().for_each(|axis| shape[axis] = 1);
                shape[axis] = len;
                let reduction = self.one_of(&REDUCTIONS);
                self.g.scatter(reduction, x, indices, axis, &shape)
            }
            _ => {
                let mut parts = [x, self.like(&ty.with_len(axis, len)), self.like(&ty)];
                parts.shuffle(&mut self.rng);
                return self.g.concat(&parts[..self.rng.random_range(2..4)], axis);
            }
        };
        let result = if self.rng.random() { self.g.cast(result, self.float) } else { result };
        self.tamed(result)
    }

    /// A body with these inputs, whose results `finish` picks.
    fn body(
        &mut self,
        inputs: &[Type],
        finish: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Arc<Graph> {
        let mut inner =
            Self::new(Pcg64::seed_from_u64(self.rng.random()), self.float, self.depth + 1);
        let inputs = inner.g.inputs_of(inputs);
        inner.pool.extend(&inputs);
        inner.grow(self.rng.random_range(0..5));
        let outputs = finish(&mut inner, &inputs);
        Arc::new(inner.g.finish(outputs))
    }

    fn control(&mut self, x: Value) -> Value {
        let ty = self.g.ty(x).clone();
        let (other, pair) = (self.like(&ty), [ty.clone(), ty.clone()]);
        let any_two =
            |inner: &mut Self, _: &[Value]| pair.iter().map(|ty| inner.like(ty)).collect();
        let results = match self.rng.random_range(0..6) {
            0 => self.g.control(Control::Callback(0), &[x, other], pair.to_vec()),
            1 => {
                let body = self.body(&pair, any_two);
                self.g.control(Control::Checkpoint(body), &[x, other], pair.to_vec())
            }
            2 => {
                let predicate = self.data(&Type::new(DType::Bool, [1]), 0..2);
                let branches = [(); 2].map(|()| self.body(&pair, any_two));
                self.g.control(Control::Cond(branches), &[predicate, x, other], pair.to_vec())
            }
            3 => {
                let counter = Type::new(DType::I64, [0; 0]);
                let types = [ty.clone(), ty.clone(), counter.clone()];
                let condition = self.body(&types, |inner, inputs| {
                    let zero = inner.g.fill_like(0_i64, inputs[2]);
                    vec![inner.g.compare(Compare::Lt, zero, inputs[2])]
                });
                let body = self.body(&types, |inner, inputs| {
                    vec![inner.like(&ty), inner.g.binary_scalar(Binary::Sub, inputs[2], 1_i64)]
                });
                let (trips, op) = (self.data(&counter, 0..4), While { condition, body, shared: 1 });
                self.g.control(Control::While(op), &[other, x, trips], types[1..].to_vec())
            }
            _ => {
                let length = self.rng.random_range(0..4);
                let rows = self.fresh(&ty.stacked(length));
                let body = self.body(&[pair.clone(), pair.clone()].concat(), |inner, inputs| {
                    vec![inner.like(&ty), inputs[1], *inner.pool.last().unwrap()]
                });
                let scan = Scan { body, shared: 1, carry: 2, length, reverse: self.rng.random() };
                self.g.scan(scan, &[other, x, other, rows])
            }
        };
        self.one_of(&results)
    }
}

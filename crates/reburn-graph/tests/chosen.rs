//! A value that was not chosen contributes nothing: wherever forward mode is finite, reverse mode
//! equals it.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_graph::{
    Array, Binary, Compare, Contraction, Control, CustomRule, DType, Graph, Mode, Op, Reduction,
    Type, Unary, Value, interpret, optimize, tidy,
};

fn floats(shape: &[usize]) -> Type {
    Type::new(DType::F64, shape)
}

/// A graph of one vector and some data, whose output is what `body` gives, as a vector.
fn function(len: usize, data: &[Type], body: impl FnOnce(&mut Graph, &[Value]) -> Value) -> Graph {
    let mut g = Graph::new();
    let inputs = g.inputs_of(&[&[floats(&[len])], data].concat());
    let y = body(&mut g, &inputs);
    let y = g.reshape(y, &[g.ty(y).count()]);
    tidy(&g.finish([y]))
}

/// The gradient of the sum of a function's output. Forward mode takes one element at a time.
fn gradient(f: &Graph, mode: Mode) -> Graph {
    let types = f.types(f.inputs());
    let total = function(types[0].count(), &types[1..], |g, args| {
        let y = g.inline(f, args)[0];
        g.sum(y, &[0])
    });
    function(types[0].count(), &types[1..], |g, args| g.jacobian(&total, args, mode).unwrap())
}

fn run(f: &Graph, args: &[&[f64]]) -> Vec<f64> {
    let arrays = f.types(f.inputs()).into_iter().zip(args);
    let arrays: Vec<_> = arrays.map(|(ty, x)| Array::from_floats(ty, x.iter().copied())).collect();
    interpret(f, &arrays).unwrap().iter().flat_map(Array::to_floats).collect()
}

fn slope(x: &[f64], body: impl FnOnce(&mut Graph, Value) -> Value) -> Vec<f64> {
    let f = function(x.len(), &[], |g, args| body(g, args[0]));
    run(&gradient(&f, Mode::Reverse), &[x])
}

fn relu(g: &mut Graph, x: Value) -> Value {
    let zero = g.fill_like(0.0, x);
    g.binary(Binary::Max, zero, x)
}

/// Draws programs on arrays of [`SHAPE`], and on their rows and columns.
struct Generator {
    rng: Pcg64,
    /// Whether the variables pass through a matrix product first.
    product: bool,
}

const SHAPE: [usize; 2] = [2, 2];

impl Generator {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *items.choose(&mut self.rng).unwrap()
    }

    /// Recent values are likelier, which makes chains.
    fn operand(&mut self, pool: &[Value]) -> Value {
        let recent = if self.rng.random_bool(0.6) { 2 } else { pool.len() };
        self.pick(&pool[pool.len() - recent..])
    }

    fn program(&mut self) -> Graph {
        function(4, &[floats(&SHAPE)], |g, args| {
            let mut x = g.reshape(args[0], &SHAPE);
            if self.product {
                let identity = g.constant(Array::from_floats(floats(&SHAPE), [1., 0., 0., 1.]));
                x = g.contract(x, identity, Contraction::new(&[0, 1], &[1, 2], &[0, 2]));
            }
            let mut pool = vec![args[1], g.narrow(x, 0, 0..1), g.narrow(x, 1, 1..2), x];
            for _ in 0..self.rng.random_range(2..9) {
                let value = if self.rng.random_bool(0.25) {
                    self.choice(g, &pool)
                } else {
                    self.step(g, &pool)
                };
                pool.push(value);
            }
            let y = self.choice(g, &pool);
            g.mul(y, x)
        })
    }

    fn step(&mut self, g: &mut Graph, pool: &[Value]) -> Value {
        use Binary::{Add, Atan2, Div, Mul, Pow, Sub};
        use Unary::{Abs, Acosh, Asin, Atanh, Exp, Log, Log1p, Neg, Recip, Sigmoid, Sqrt, Tanh};
        let (a, b) = (self.operand(pool), self.operand(pool));
        match self.rng.random_range(0..16) {
            0..4 => g.unary(self.pick(&[Sqrt, Log, Recip, Log1p, Asin, Atanh, Acosh]), a),
            4..6 => g.unary(self.pick(&[Neg, Abs, Tanh, Sigmoid]), a),
            6..10 => g.binary(self.pick(&[Add, Sub, Mul, Mul, Div, Div, Pow, Atan2]), a, b),
            10 => g.binary_scalar(Pow, a, self.pick(&[-0.5, 1.5, 2.0, 2.5])),
            // It overflows outright or not at all, since the modes multiply in different orders.
            11 => {
                let (fixed, step) = (g.stop_gradient(a), self.pick(&[0.0, 1000.0]));
                let (sign, small) = (g.unary(Unary::Sign, fixed), g.unary(Tanh, a));
                let (side, offset) = (relu(g, sign), g.fill_like(step, a));
                let jump = g.mul(side, offset);
                let exponent = g.add(small, jump);
                g.unary(Exp, exponent)
            }
            12 => g.permute(a, &[1, 0]),
            13 => g.flip(a, &[self.pick(&[0, 1])]),
            14 => g.sum(a, &[self.pick(&[0, 1])]),
            _ => {
                let mut body = Graph::new();
                let inner = body.inputs_of(&g.types(&[a, b]));
                let y = if self.rng.random() {
                    self.step(&mut body, &inner)
                } else {
                    self.choice(&mut body, &inner)
                };
                let types = body.types(&[y]);
                g.control(Control::Checkpoint(Arc::new(body.finish([y]))), &[a, b], types)[0]
            }
        }
    }

    fn choice(&mut self, g: &mut Graph, pool: &[Value]) -> Value {
        let (a, b) = (pool[pool.len() - 1], self.operand(pool));
        let (tested, bound) = (self.pick(pool), self.pick(&[-0.75, 0.25, 0.75, 1.25]));
        let bound = g.fill_like(bound, tested);
        let mask = g.compare(self.pick(&[Compare::Lt, Compare::Le]), tested, bound);
        let (extreme, constant) = (self.pick(&[Binary::Max, Binary::Min]), g.fill_like(0.5, a));
        match self.rng.random_range(0..8) {
            0 => g.select(mask, a, b),
            1 => g.select(mask, b, a),
            2 => g.select(mask, constant, a),
            3 => g.select(mask, a, constant),
            4 => g.binary(extreme, a, b),
            5 => relu(g, a),
            6 => g.reduce(self.pick(&[Reduction::Max, Reduction::Min]), a, &[self.pick(&[0, 1])]),
            _ => {
                let capped = g.binary_scalar(Binary::Min, a, 1.75);
                g.binary_scalar(Binary::Max, capped, 0.25)
            }
        }
    }

    /// Poles and the ends of domains are likely.
    fn point(&mut self, special: &[f64]) -> [f64; 4] {
        [0; 4].map(|_| match self.rng.random_range(0..10) {
            0..2 => self.pick(special),
            _ => self.pick(&[-2.0, -1.0, 0.5, 0.5, 0.875, 1.0, 1.5, 3.0]),
        })
    }
}

fn has_value_that_is_not_finite(f: &Graph, args: &[&[f64]]) -> bool {
    let everything = f.clone().finish(f.operations().flat_map(|node| node.results()));
    run(&everything, args).iter().any(|x| !x.is_finite())
}

/// Checks the law in every mix of modes, and counts for each order the points at which it said
/// something that needs masks: forward mode was finite although some value in it was not.
fn check_law(seeds: std::ops::Range<u64>, product: bool) -> [usize; 3] {
    let mut telling = [0; 3];
    for seed in seeds {
        let mut generator = Generator { rng: Pcg64::seed_from_u64(seed), product };
        let f = generator.program();
        let hostile = [0.0, 0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let data = if product { &[0.0][..] } else { &hostile };
        let points = [0; 4].map(|_| [generator.point(&[0.0]), generator.point(data)]);
        let needs_masks = points.map(|[x, data]| has_value_that_is_not_finite(&f, &[&x, &data]));
        // The first of each order is forward mode throughout.
        let mut mixes = vec![f.clone()];
        for count in &mut telling {
            let both = |f| [Mode::Forward, Mode::Reverse].map(|mode| gradient(f, mode));
            mixes = mixes.iter().flat_map(both).collect();
            for ([x, data], needs_masks) in points.iter().zip(needs_masks) {
                let expected = run(&mixes[0], &[x, data]);
                if !expected.iter().all(|x| x.is_finite()) {
                    continue;
                }
                *count += usize::from(needs_masks);
                let scale = expected.iter().fold(1.0, |scale, x| x.abs().max(scale));
                for (mix, graph) in mixes.iter().enumerate().skip(1) {
                    let got = run(graph, &[x, data]);
                    assert!(
                        got.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-7 * scale),
                        "seed {seed}, mix {mix} of {}, at {x:?} and {data:?}: {got:?} is not \
                         {expected:?}\n{f}",
                        mixes.len(),
                    );
                }
            }
        }
    }
    telling
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("REBURN_PROGRAMS").map_or(120, |count| count.parse().unwrap())
}

#[test]
fn reverse_mode_equals_forward_mode_wherever_that_is_finite() {
    let telling = check_law(seeds(), false);
    assert!(telling.iter().all(|&count| count >= 50), "{telling:?}");
}

#[test]
fn the_law_holds_after_a_product_for_finite_arguments() {
    let telling = check_law(seeds(), true);
    assert!(telling.iter().all(|&count| count >= 30), "{telling:?}");
}

#[test]
fn the_laplacian_and_its_gradient_obey_the_law() {
    let mut telling = 0;
    for seed in seeds() {
        let mut generator = Generator { rng: Pcg64::seed_from_u64(seed), product: false };
        let (f, data) = (generator.program(), [floats(&SHAPE)]);
        let laplacians = function(4, &data, |g, args| g.laplacian(&f, args).unwrap());
        let slope = gradient(&f, Mode::Forward);
        let diagonal = function(4, &data, |g, args| {
            let hessian = g.jacobian(&slope, args, Mode::Forward).unwrap();
            let positions = g.iota(0, Type::new(DType::I32, [4, 1]));
            g.gather(hessian, positions, 1)
        });
        let slopes = [gradient(&laplacians, Mode::Reverse), gradient(&diagonal, Mode::Forward)];
        for _ in 0..4 {
            let (x, data) = (generator.point(&[0.0]), generator.point(&[0.0, f64::NAN]));
            let [got, expected] =
                [[&laplacians, &slopes[0]], [&diagonal, &slopes[1]]].map(|pair| {
                    let [terms, slopes] = pair.map(|graph| run(graph, &[&x, &data]));
                    [vec![terms.iter().sum()], slopes].concat()
                });
            if expected.iter().all(|x| x.is_finite()) {
                telling += usize::from(has_value_that_is_not_finite(&f, &[&x, &data]));
                let scale = expected.iter().fold(1.0, |scale, x| x.abs().max(scale));
                let close = got.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-7 * scale);
                assert!(close, "seed {seed} at {x:?}, {data:?}: {got:?} is not {expected:?}\n{f}");
            }
        }
    }
    assert!(telling >= 50, "{telling}");
}

#[test]
fn a_zero_that_no_selection_made_does_not_beat_infinity() {
    let squared_root = |g: &mut Graph, x| {
        let root = g.unary(Unary::Sqrt, x);
        g.mul(root, root)
    };
    assert!(slope(&[0.0], squared_root)[0].is_nan());
    let chosen = slope(&[0.0, 4.0], |g, x| {
        let y = squared_root(g, x);
        g.binary_scalar(Binary::Min, y, 1.0)
    });
    assert!(chosen[0].is_nan() && chosen[1] == 0.0, "{chosen:?}");
}

#[test]
fn a_nan_that_a_clamp_keeps_has_no_finite_slope() {
    for extreme in [Binary::Max, Binary::Min] {
        let slopes = slope(&[-1.0], |g, x| {
            let root = g.unary(Unary::Sqrt, x);
            g.binary_scalar(extreme, root, 1.0)
        });
        assert!(slopes[0].is_nan());
    }
}

#[test]
fn a_mask_passes_through_a_custom_rule_and_a_branch() {
    let root = function(2, &[], |g, args| g.unary(Unary::Sqrt, args[0]));
    let rule = function(2, &[floats(&[2]), floats(&[2])], |g, args| {
        let twice = g.scale(args[1], 2.0);
        g.div(args[2], twice)
    });
    let (body, rule) = (Arc::new(root), Arc::new(rule));
    let custom = Control::CustomRule(CustomRule { body: body.clone(), rule, shared: 0 });
    for control in [custom, Control::Cond([body.clone(), body])] {
        let got = slope(&[0.0, 16.0], |g, x| {
            let (mut args, types) = (vec![g.unary(Unary::Sqrt, x)], g.types(&[x]));
            if matches!(control, Control::Cond(_)) {
                args.insert(0, g.fill(true, Type::new(DType::Bool, [1])));
            }
            let y = g.control(control, &args, types)[0];
            g.binary_scalar(Binary::Max, y, 1.0)
        });
        assert_eq!(got, [0.0, 1.0 / 32.0]);
    }
}

/// A layer of `activation(norm(x·w))`, and the number of selections and of operations on masks in
/// its derivatives of orders one and two.
fn masking_in_layer(activation: fn(&mut Graph, Value) -> Value) -> [(usize, usize); 2] {
    let mut f = function(9, &[floats(&[4, 3])], |g, args| {
        let weights = g.reshape(args[0], &[3, 3]);
        let labels = Contraction::new(&[0, 1], &[1, 2], &[0, 2]);
        let x = g.contract(args[1], weights, labels.clone());
        let mean = g.mean(x, &[0]);
        let centred = g.sub(x, mean);
        let squares = g.mul(centred, centred);
        let variance = g.mean(squares, &[0]);
        let padded = g.offset(variance, 1e-5);
        let (deviation, gamma) = (g.unary(Unary::Sqrt, padded), g.narrow(weights, 0, 0..1));
        let normal = g.div(centred, deviation);
        let scaled = g.mul(normal, gamma);
        let hidden = activation(g, scaled);
        g.contract(hidden, weights, labels)
    });
    [0; 2].map(|_| {
        f = optimize(&gradient(&f, Mode::Reverse));
        let on_mask = |arg: &Value| f.dtype(*arg) == DType::Bool;
        let (selections, others): (Vec<_>, Vec<_>) = f
            .operations()
            .filter(|node| node.args.iter().any(on_mask))
            .filter(|node| !matches!(node.op, Op::Reshape | Op::Broadcast))
            .partition(|node| node.op == Op::Select);
        (selections.len(), others.len())
    })
}

#[test]
fn a_rectifier_after_a_norm_applies_its_mask_once_a_pass() {
    // Order two keeps the first backward pass, transposes it, and goes back through the layer.
    assert_eq!(masking_in_layer(relu), [(1, 0), (3, 0)]);
    // Each pass has two sides, and the layer itself is a selection.
    let leaky = |g: &mut Graph, x| {
        let (zero, scaled) = (g.fill_like(0.0, x), g.scale(x, 0.1));
        let negative = g.compare(Compare::Lt, x, zero);
        g.select(negative, scaled, x)
    };
    assert_eq!(masking_in_layer(leaky), [(3, 0), (6, 0)]);
}

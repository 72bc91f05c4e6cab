//! The forward Laplacian equals the trace of the Hessian, for less work.

mod building;
mod counts;

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_graph::{
    Array, Batch, Binary, Compare, Contraction, Control, CustomRule, DType, Graph, LinearSolve,
    Mode, Op, Reduction, Scan, Type, Unary, Value, While, Window, interpret, optimize,
};

use building::{build, floats};

const SHAPE: [usize; 2] = [2, 3];

fn derived(f: &Graph, derive: impl FnOnce(&mut Graph, &[Value]) -> Value) -> Graph {
    build(&f.types(f.inputs()), |g, args| vec![derive(g, args)])
}

fn laplacian(f: &Graph) -> Graph {
    derived(f, |g, args| g.laplacian(f, args).unwrap())
}

fn gradient(f: &Graph, mode: Mode) -> Graph {
    derived(f, |g, args| {
        let row = g.jacobian(f, args, mode).unwrap();
        g.remove_axis(row, 0)
    })
}

fn trace_of_hessian(f: &Graph) -> Graph {
    let slope = gradient(f, Mode::Forward);
    derived(f, |g, args| {
        let hessian = g.jacobian(&slope, args, Mode::Forward).unwrap();
        let positions = g.iota(0, Type::new(DType::I32, [g.shape(hessian)[0], 1]));
        let diagonal = g.gather(hessian, positions, 1);
        total(g, diagonal)
    })
}

fn total(g: &mut Graph, x: Value) -> Value {
    let sum = g.sum(x, &(0..g.ty(x).rank()).collect::<Vec<_>>());
    g.reshape(sum, &[1])
}

fn run(f: &Graph, x: &[f64]) -> Vec<f64> {
    let x = Array::from_floats(floats(&[x.len()]), x.iter().copied());
    interpret(&optimize(f), &[x]).unwrap()[0].to_floats()
}

/// Draws functions of arrays of [`SHAPE`] that stay finite.
struct Generator {
    rng: Pcg64,
    has_while: bool,
}

impl Generator {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *items.choose(&mut self.rng).unwrap()
    }

    fn table(&mut self, g: &mut Graph, ty: Type, below: f64) -> Value {
        let elements: Vec<_> = (0..ty.count()).map(|_| self.rng.random_range(0.0..below)).collect();
        let table = g.constant(Array::from_floats(floats(&ty.shape), elements));
        g.cast(table, ty.dtype)
    }

    fn chain(&mut self, g: &mut Graph, pool: &[Value], depth: usize) -> Value {
        let mut pool = pool.to_vec();
        for _ in 0..self.rng.random_range(1..7 - 2 * depth) {
            let (a, b) = (pool[pool.len() - 1], self.pick(&pool));
            pool.push(match self.rng.random_range(0..4) {
                0 if depth < 2 => self.control(g, [a, b], depth + 1),
                1 => self.mix(g, a, b),
                _ => self.elementwise(g, a, b),
            });
        }
        pool[pool.len() - 1]
    }

    fn elementwise(&mut self, g: &mut Graph, a: Value, b: Value) -> Value {
        use Binary::*;
        use Unary::*;
        let (small, share) = (g.unary(Sin, a), g.unary(Sigmoid, b));
        let above_one = g.offset(share, 1.5);
        match self.rng.random_range(0..7) {
            0 => g.unary(self.pick(&[Neg, Abs, Tanh, Sigmoid, Softplus, Erf, Cos, Atan, Asinh]), a),
            1 => g.unary(self.pick(&[Exp, Tan, Sinh, Cosh, Floor]), small),
            2 => g.unary(self.pick(&[Recip, Sqrt, Log, Log1p, Acosh]), above_one),
            3 => {
                let inside = g.scale(small, 0.5);
                g.unary(self.pick(&[Asin, Acos, Atanh]), inside)
            }
            4 => g.binary(self.pick(&[Add, Sub, Mul, Mul, Max, Min]), a, b),
            5 => g.binary(self.pick(&[Div, Rem, Atan2]), a, above_one),
            _ if self.rng.random() => g.binary_scalar(Pow, above_one, 2.5),
            _ => g.binary(Pow, above_one, small),
        }
    }

    fn mix(&mut self, g: &mut Graph, a: Value, b: Value) -> Value {
        let (axis, product) = (self.pick(&[0, 1]), Contraction::new(&[0, 1], &[1, 2], &[0, 2]));
        let reduction = self.pick(&[Reduction::Sum, Reduction::Max, Reduction::Min]);
        let indices = self.table(g, Type::new(DType::I32, SHAPE), 2.0);
        let mixed = match self.rng.random_range(0..11) {
            0 => g.reduce(reduction, a, self.pick(&[&[0][..], &[1], &[0, 1]])),
            1 => g.sort(a, axis, false, DType::I32)[0],
            2 => g.cum_sum(a, axis),
            3 => g.gather(a, indices, axis),
            4 => g.scatter(Reduction::Sum, a, indices, axis, &SHAPE),
            5 => {
                let parts = [g.narrow(a, 0, 1..2), g.narrow(b, 0, 0..1)];
                let (first, second) = (g.unary(Unary::Sin, parts[0]), g.mul(parts[0], parts[1]));
                g.concat(&[first, second], 0)
            }
            6 => {
                let gram = g.contract(a, b, Contraction::new(&[0, 1], &[2, 1], &[0, 2]));
                g.contract(gram, a, product)
            }
            7 => {
                let (weights, part) = (self.table(g, floats(&[3, 3]), 1.0), g.narrow(a, 0, 1..2));
                g.contract(self.pick(&[a, part]), weights, product)
            }
            8 => {
                let weights = self.table(g, floats(&[3, 3, 2, 2]), 1.0);
                g.contract(weights, a, Contraction::new(&[3, 1, 2, 0], &[0, 1], &[2, 3]))
            }
            9 => {
                let window = [Window { axis: 1, size: 2, stride: 1, dilation: 1, padding: 0 }];
                let patches = g.unfold(a, &window, &[2]);
                let squares = g.mul(patches, patches);
                g.fold(squares, &window, &SHAPE)
            }
            _ => {
                let fixed = g.stop_gradient(b);
                g.mul(a, fixed)
            }
        };
        let bounded = g.unary(Unary::Atan, mixed);
        g.broadcast(bounded, &SHAPE)
    }

    fn control(&mut self, g: &mut Graph, [a, b]: [Value; 2], depth: usize) -> Value {
        let (ty, kind) = (floats(&SHAPE), self.rng.random_range(0..6));
        let mut body = |inputs: usize, outputs: usize| {
            Arc::new(build(&vec![ty.clone(); inputs], |g, args| {
                (0..outputs).map(|_| self.chain(g, args, depth)).collect()
            }))
        };
        let apply = |op| {
            Arc::new(build(&[ty.clone(), ty.clone()], |g, args| {
                let factor = g.unary(Unary::Cosh, args[0]);
                vec![g.binary(op, args[1], factor)]
            }))
        };
        let (control, args) = match kind {
            0 => (Control::Checkpoint(body(2, 1)), vec![a, b]),
            1 => {
                let [x, y] = [a, b].map(|x| total(g, x));
                (Control::Cond([body(2, 1), body(2, 1)]), vec![g.compare(Compare::Lt, x, y), a, b])
            }
            2 => {
                let rows = [a, b].map(|x| g.insert_axis(x, 0));
                let (rows, start) = (g.concat(&rows, 0), g.fill_like(0.25, a));
                let scan = Scan { body: body(3, 2), shared: 1, carry: 1, length: 2, reverse: true };
                let results = g.scan(scan, &[b, start, rows]);
                let last = g.narrow(results[1], 0, 0..1);
                let last = g.remove_axis(last, 0);
                return g.mul(results[0], last);
            }
            3 => {
                let types = [ty.clone(), ty.clone(), Type::new(DType::I32, [1])];
                let (step, trips) = (body(2, 1), g.fill(2_i64, types[2].clone()));
                let condition = build(&types, |g, args| vec![g.cast(args[2], DType::Bool)]);
                let body = build(&types, |g, args| {
                    let left = g.binary_scalar(Binary::Sub, args[2], 1_i64);
                    vec![g.inline(&step, &args[..2])[0], left]
                });
                self.has_while = true;
                let op = While { condition: condition.into(), body: body.into(), shared: 1 };
                return g.control(Control::While(op), &[b, a, trips], types[1..].to_vec())[0];
            }
            // The rule is not the body's derivative.
            4 => {
                let rule = build(&vec![ty.clone(); 3], |g, args| {
                    let slope = g.binary(Binary::Sub, args[0], args[1]);
                    vec![g.mul(args[2], slope)]
                });
                let op = CustomRule { body: body(1, 1), rule: rule.into(), shared: 0 };
                (Control::CustomRule(op), vec![a])
            }
            _ => {
                let (solve, solve_transposed) = (apply(Binary::Div), apply(Binary::Div));
                let op =
                    LinearSolve { apply: apply(Binary::Mul), solve, solve_transposed, shared: 1 };
                (Control::LinearSolve(op), vec![b, a])
            }
        };
        g.control(control, &args, vec![ty])[0]
    }
}

#[test]
fn it_and_its_gradient_are_those_of_the_hessians_trace() {
    let mut curved = 0;
    for seed in 0..300 {
        let mut generator = Generator { rng: Pcg64::seed_from_u64(seed), has_while: false };
        let f = build(&[floats(&[8])], |g, args| {
            let parts = [2..8, 0..6].map(|range| g.narrow(args[0], 0, range));
            let [a, b] = parts.map(|part| g.reshape(part, &SHAPE));
            let pool = [generator.table(g, floats(&SHAPE), 1.0), b, a];
            let y = generator.chain(g, &pool, 0);
            vec![total(g, y)]
        });
        let x = [0; 8].map(|_| generator.rng.random_range(-1.0..1.0));
        let mut pairs = vec![[laplacian(&f), trace_of_hessian(&f)]];
        if !generator.has_while && seed % 4 == 0 {
            let [ours, theirs] = &pairs[0];
            pairs.push([gradient(ours, Mode::Reverse), gradient(theirs, Mode::Forward)]);
        }
        for pair in pairs {
            let [got, expected] = pair.map(|graph| run(&graph, &x));
            let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * b.abs().max(1.0);
            assert!(got.iter().zip(&expected).all(close), "seed {seed}: {got:?} {expected:?}\n{f}");
            curved += usize::from(expected[0] != 0.0);
        }
    }
    assert!(curved > 250, "{curved}");
}

#[test]
fn a_logarithm_of_a_tiny_value_does_not_overflow() {
    // ln exp(-x²) at 20 passes through 1e-174, whose square is zero.
    let f = build(&[floats(&[1])], |g, args| {
        let square = g.mul(args[0], args[0]);
        let exponent = g.neg(square);
        let tiny = g.unary(Unary::Exp, exponent);
        let sum = g.cum_sum(tiny, 0);
        vec![g.unary(Unary::Log, sum)]
    });
    assert!((run(&laplacian(&f), &[20.0])[0] + 2.0).abs() < 1e-9);
}

#[test]
fn a_network_takes_one_product_for_each_direction_from_its_second_layer_on() {
    let (points, len, width) = (7, 20, 48);
    let shapes = [[len, width], [width, width], [width, width], [width, 1]];
    let types = [&[floats(&[len])][..], &shapes.map(|shape| floats(&shape))].concat();
    let one = laplacian(&build(&types, |g, args| {
        let mut x = g.insert_axis(args[0], 0);
        for &weights in &args[1..4] {
            let y = g.matmul(x, weights);
            x = g.unary(Unary::Tanh, y);
        }
        let y = g.matmul(x, args[4]);
        vec![total(g, y)]
    }));
    let all = optimize(&build(&[&[floats(&[points, len])], &types[1..]].concat(), |g, args| {
        let mut args: Vec<_> = args.iter().copied().map(Batch::Shared).collect();
        args[0] = Batch::Rows(args[0].value());
        g.batch(&one, &args, points)
    }));
    // The first layer has only its value, and the last only its Laplacian.
    let hidden = 2 * (len + 2) * width * width;
    assert_eq!(counts::multiplications(&all), points * (len * width + hidden + width));
    // Each of two layers scales a Jacobian and multiplies it, and then sums its squares.
    let on_jacobians = all.operations().filter(|node| {
        all.ty(node.result()).count() == points * len * width
            && !matches!(node.op, Op::Broadcast | Op::Reshape)
    });
    assert_eq!(on_jacobians.count(), 6, "{all}");
}

#[test]
fn memory_is_linear_in_the_argument() {
    let of = |len: usize, coupled: bool| {
        laplacian(&build(&[floats(&[len])], |g, args| {
            let x = if coupled { g.flip(args[0], &[0]) } else { args[0] };
            let squares = g.mul(x, x);
            vec![total(g, squares)]
        }))
    };
    assert_eq!(run(&of(10_000, false), &[0.5; 10_000]), [20_000.0]);
    assert!(counts::largest(&of(1_000_000, false)) <= 1_000_000);
    assert_eq!(counts::largest(&of(1_000_000, true)), 32_000_000);
    // Two turns, of which the last has a direction too many.
    assert!(counts::largest(&of(2049, true)) < 2049 * 2049);
    assert_eq!(run(&of(2049, true), &[0.5; 2049]), [2049.0 * 2.0]);
}

//! Sums and norms of a large product of small arrays, without that product.

mod counts;

use counts::{largest, multiplications};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_graph::{
    Array, Binary, Contraction, DType, Graph, Reduction, RunError, Scalar, Type, Value, interpret,
    optimize,
};

/// A program with its arguments. They are small whole numbers, so no order of a sum rounds.
struct Case {
    g: Graph,
    args: Vec<Array>,
    rng: Pcg64,
}

impl Case {
    fn new(seed: u64) -> Self {
        Self { g: Graph::new(), args: Vec::new(), rng: Pcg64::seed_from_u64(seed) }
    }

    fn pick(&mut self, below: usize) -> usize {
        self.rng.random_range(0..below)
    }

    fn input(&mut self, dtype: DType, shape: &[usize], choices: &[f64]) -> Value {
        let ty = Type::new(dtype, shape);
        let elements: Vec<_> = (0..ty.count()).map(|_| choices[self.pick(choices.len())]).collect();
        self.args.push(Array::from_floats(ty.clone(), elements));
        self.g.input(ty)
    }

    fn numbers(&mut self, shape: &[usize]) -> Value {
        self.input(DType::F64, shape, &[-2.0, -1.0, 0.0, 1.0, 3.0])
    }

    fn product(&mut self, shape: &[usize]) -> Value {
        let (rank, mut lists) = (shape.len(), [Vec::new(), Vec::new()]);
        let lens = [shape, &[1 + self.pick(2), 1 + self.pick(2)]].concat();
        let mut long = 0;
        for (label, &len) in lens.iter().enumerate() {
            // The two long axes go to a side each.
            let sides = match len {
                _ if label >= rank => 2,
                64.. => std::mem::replace(&mut long, 1),
                _ => self.pick(3),
            };
            for side in (0..2).filter(|&side| sides == 2 || sides == side) {
                let at = self.pick(lists[side].len() + 1);
                lists[side].insert(at, label);
            }
        }
        let [a, b] = lists.each_ref().map(|labels| {
            self.numbers(&labels.iter().map(|&label| lens[label]).collect::<Vec<_>>())
        });
        let out: Vec<_> = (0..rank).collect();
        self.g.contract(a, b, Contraction::new(&lists[0], &lists[1], &out))
    }

    /// Along the first long axis.
    fn scatter(&mut self, shape: &[usize]) -> Value {
        let axis = shape.iter().position(|&len| len >= 64).unwrap();
        let mut own: Vec<_> = shape.iter().map(|&len| len.max(1 + self.pick(2))).collect();
        own[axis] = 1 + self.pick(3);
        let updates = self.numbers(&own);
        let few: Vec<_> = own.iter().map(|&len| if self.pick(2) == 0 { 1 } else { len }).collect();
        let indices = self.input(DType::I64, &few, &[0.0, 5.0, 63.0]);
        let indices = self.g.broadcast(indices, &own);
        self.g.scatter(Reduction::Sum, updates, indices, axis, shape)
    }

    fn source(&mut self, shape: &[usize]) -> Value {
        if self.pick(3) == 0 { self.scatter(shape) } else { self.product(shape) }
    }

    fn step(&mut self, x: Value) -> Value {
        let shape = self.g.shape(x).to_vec();
        let [axis, other] = [(); 2].map(|()| self.pick(shape.len()));
        match self.pick(7) {
            0 => self.g.move_axis(x, axis, other),
            1 => self.g.insert_axis(x, axis),
            2 => self.g.neg(x),
            3 => self.g.scale(x, 0.5),
            4 => {
                let term = self.source(&shape);
                self.g.add(x, term)
            }
            kind => {
                let mut few = vec![1; shape.len()];
                few[axis] = shape[axis];
                let weights = self.input(DType::F64, &few, &[-2.0, 1.0, 4.0]);
                self.g.binary([Binary::Mul, Binary::Div][kind - 5], x, weights)
            }
        }
    }

    fn spoil_an_element(&mut self) {
        let floats: Vec<_> =
            (0..self.args.len()).filter(|&i| self.args[i].ty.dtype.is_float()).collect();
        let which = floats[self.pick(floats.len())];
        let mut elements = self.args[which].to_floats();
        let at = self.pick(elements.len());
        elements[at] = f64::NAN;
        self.args[which] = Array::from_floats(self.args[which].ty.clone(), elements);
    }
}

/// NaN is `None`.
fn results(graph: &Graph, args: &[Array]) -> Vec<Option<f64>> {
    let floats = interpret(graph, args).unwrap().into_iter().flat_map(|x| x.to_floats());
    floats.map(|x| (!x.is_nan()).then_some(x)).collect()
}

const SHAPE: [usize; 3] = [8, 128, 64];
const ELEMENTS: usize = 8 * 128 * 64;

#[test]
fn random_sums_and_norms_keep_their_values_and_their_nans() {
    const SEEDS: u64 = 60;
    let mut left_out = 0;
    for seed in 0..SEEDS {
        let mut case = Case::new(seed);
        let first = case.source([&SHAPE[..], &[128, 1, 2, 64, 4]][seed as usize % 2]);
        let x = (0..case.pick(4)).fold(first, |x, _| case.step(x));
        let mut sum = |_| {
            let shape = case.g.shape(x).to_vec();
            let is_norm = case.pick(2) == 0;
            let is_summed = |&axis: &usize| match shape[axis] {
                64.. if is_norm => case.pick(8) > 0,
                2..64 if !is_norm => true,
                _ => case.pick(2) == 0,
            };
            let axes: Vec<_> = (0..shape.len()).filter(is_summed).collect();
            let terms = if is_norm { case.g.mul(x, x) } else { x };
            case.g.sum(terms, &axes)
        };
        let sums = [0, 1].map(&mut sum);
        if seed % 3 == 0 {
            case.spoil_an_element();
        }
        let graph = case.g.finish(sums);
        let optimized = optimize(&graph);
        left_out += u64::from(largest(&optimized) < ELEMENTS);
        assert!(results(&optimized, &case.args) == results(&graph, &case.args), "{seed}\n{graph}");
    }
    assert!(left_out > SEEDS / 2, "only {left_out} programs were changed");
}

/// The gradients of a tied embedding for rows of `tokens` each, as the sum of a scatter and a product.
fn clipped_sum(case: &mut Case, tokens: usize) -> Value {
    let [rows, words, width] = SHAPE;
    let [x, dx, dy] = [width, width, words].map(|len| case.numbers(&[rows, tokens, len]));
    let ids = case.input(DType::I64, &[rows, tokens, 1], &[0.0, 3.0, 127.0]);
    let g = &mut case.g;
    let ids = g.broadcast(ids, &[rows, tokens, width]);
    let embedding = g.scatter(Reduction::Sum, dx, ids, 1, &SHAPE);
    let head = g.contract(dy, x, Contraction::new(&[0, 3, 1], &[0, 3, 2], &[0, 1, 2]));
    let slopes = g.add(embedding, head);
    let squares = g.mul(slopes, slopes);
    let norms = g.sum(squares, &[1, 2]);
    let clipped = g.div(slopes, norms);
    g.sum(clipped, &[0])
}

#[test]
fn clipping_costs_one_gradient_and_a_product_for_each_pair_of_tokens() {
    let ([rows, words, width], tokens, mut case) = (SHAPE, 4, Case::new(0));
    let sum = clipped_sum(&mut case, tokens);
    let optimized = optimize(&case.g.finish([sum]));
    assert_eq!(largest(&optimized), words * width);
    let pairs = rows * tokens * tokens * (words + 3 * width + 3);
    assert!(multiplications(&optimized) <= tokens * ELEMENTS + pairs, "{optimized}");

    let last = case.args.len() - 1;
    let ids = case.args[last].ty.clone();
    case.args[last] = Array::from_scalars(ids, vec![Scalar::Int(128); rows * tokens]);
    assert!(matches!(interpret(&optimized, &case.args), Err(RunError::IndexOutOfRange { .. })));
}

#[test]
fn long_rows_keep_their_gradients() {
    let mut case = Case::new(0);
    let sum = clipped_sum(&mut case, 200);
    assert_eq!(multiplications(&optimize(&case.g.finish([sum]))), 200 * ELEMENTS);
}

/// From the factors, each would be a difference of numbers near 10¹⁶.
#[test]
fn a_small_difference_of_large_terms_keeps_its_digits() {
    type Difference = fn(&mut Graph, Value, Value) -> Value;
    let differences: [(Difference, f64); 3] = [
        (|g, a, b| g.sub(b, a), 1.0),
        (
            |g, a, b| {
                let [a, b] = [(a, -2.0), (b, 2.0)].map(|(x, factor)| g.scale(x, factor));
                g.add(a, b)
            },
            4.0,
        ),
        (|g, _, b| g.offset(b, -1e8), 1.0),
    ];
    for (difference, each) in differences {
        let mut case = Case::new(0);
        let [a, b] = [1e8, 1e8 + 1.0].map(|element| {
            let column = case.input(DType::F64, &[256, 1], &[element]);
            let row = case.input(DType::F64, &[1, 256], &[1.0]);
            case.g.matmul(column, row)
        });
        let small = difference(&mut case.g, a, b);
        let squares = case.g.mul(small, small);
        let sum = case.g.sum(squares, &[0, 1]);
        assert_eq!(results(&optimize(&case.g.finish([sum])), &case.args), [Some(each * 65536.0)]);
    }
}

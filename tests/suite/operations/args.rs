//! The operands of a case. All of them are cut from one flat tensor, so every case is a function
//! of one vector and the transforms are instantiated once.

use burn::backend::Dispatch;
use burn::backend::ops::FloatTensorOps;
use burn::prelude::*;
use burn::tensor::DType;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::diff::{Model, constant, tree};

/// What the lengths that a case asks for are like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Round {
    /// Two or three.
    Full,
    /// Mostly one.
    Thin,
    /// Two or three, but the one that is asked for at this turn is zero.
    Empty(usize),
    /// Two or three, but the one that is asked for at this turn is `len`.
    Long { turn: usize, len: usize },
}

pub struct Args {
    /// A batch size. In an empty or a long round, it is like the first length.
    pub n: usize,
    round: Round,
    shapes: Pcg64,
    /// The lengths given out so far.
    pub lens: Vec<usize>,
    /// Draws the operands' values on a case's first run. Later runs read them from `flat`.
    draw: Option<Pcg64>,
    pub values: Vec<f64>,
    flat: Tensor<1>,
    taken: usize,
    /// Where tensors from outside a transform live.
    real: Device,
    /// What is done to each operand.
    hook: Option<Box<dyn FnMut(Tensor<1>) -> Tensor<1>>>,
}

impl Args {
    /// The first element of `flat` belongs to no operand, so that it is never empty.
    pub fn new(round: Round, seed: u64, flat: Tensor<1>, real: &Device) -> Self {
        let (shapes, real) = (Pcg64::seed_from_u64(seed), real.clone());
        let n = match round {
            Round::Empty(0) => 0,
            Round::Long { turn: 0, len } => len,
            Round::Thin => 1,
            _ => 2,
        };
        let (lens, values) = (vec![], vec![0.5]);
        Self { n, round, shapes, lens, draw: None, values, flat, taken: 1, real, hook: None }
    }

    pub fn drawing(self, seed: u64) -> Self {
        Self { draw: Some(Pcg64::seed_from_u64(seed)), ..self }
    }

    pub fn through(self, hook: impl FnMut(Tensor<1>) -> Tensor<1> + 'static) -> Self {
        Self { hook: Some(Box::new(hook)), ..self }
    }

    pub fn dtype(&self) -> DType {
        self.flat.dtype()
    }

    /// Where to make new tensors.
    pub fn device(&self) -> Device {
        self.flat.device()
    }

    pub fn len(&mut self) -> usize {
        let len = match self.round {
            Round::Empty(turn) if turn == self.lens.len() => 0,
            Round::Long { turn, len } if turn == self.lens.len() => len,
            Round::Thin if self.shapes.random_bool(0.7) => 1,
            _ => self.shapes.random_range(2..4),
        };
        self.lens.push(len);
        len
    }

    pub fn shape<const D: usize>(&mut self) -> [usize; D] {
        [(); D].map(|()| self.len())
    }

    pub fn between<const D: usize>(&mut self, shape: [usize; D], low: f64, high: f64) -> Tensor<D> {
        self.take(shape, &|rng| rng.random_range(low..high))
    }

    pub fn any<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        self.between(shape, -1.5, 1.5)
    }

    pub fn positive<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        self.between(shape, 0.4, 1.6)
    }

    /// A tensor of a seeded shape.
    pub fn within(&mut self, low: f64, high: f64) -> Tensor<3> {
        let shape = self.shape();
        self.between(shape, low, high)
    }

    pub fn tensor(&mut self) -> Tensor<3> {
        self.within(-1.5, 1.5)
    }

    /// Two tensors that each broadcast along another axis. The second is positive.
    pub fn pair(&mut self) -> (Tensor<3>, Tensor<3>) {
        let [a, b, c] = self.shape();
        (self.any([a, 1, c]), self.positive([1, b, c]))
    }

    /// Integers in `0..len`. They differ between the rows of a `vmap`, and survive a small step.
    pub fn indices<const D: usize>(&mut self, shape: [usize; D], len: usize) -> Tensor<D, Int> {
        self.take(shape, &|rng| rng.random_range(0..len) as f64 + 0.5).int()
    }

    /// Integers in `-4..5`, and in `1..4` with a shape that broadcasts.
    pub fn integers(&mut self) -> (Tensor<3, Int>, Tensor<3, Int>) {
        let [a, b, c] = self.shape();
        (self.indices([a, b, c], 9) - 4, self.indices([a, 1, c], 3) + 1)
    }

    pub fn mask<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D, Bool> {
        self.any(shape).greater_elem(0.0)
    }

    /// Plus and minus ones.
    pub fn signs<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D, Int> {
        self.indices(shape, 2) * 2 - 1
    }

    /// Integers as a case's result.
    pub fn float<const D: usize>(&self, x: Tensor<D, Int>) -> Tensor<D> {
        x.cast(burn::tensor::FloatDType::from(self.dtype()))
    }

    pub fn flags<const D: usize>(&self, x: Tensor<D, Bool>) -> Tensor<D> {
        self.float(x.int())
    }

    /// A module from outside the transform, whose parameters are operands.
    pub fn module<M: Model>(&mut self, init: impl Fn(&Device) -> M) -> M {
        let module = constant(&init(&self.real));
        let shapes = tree::describe(&module).into_iter().map(|leaf| leaf.shape.iter().product());
        let leaves = shapes.map(|count| self.between([count], -0.8, 0.8)).collect();
        tree::with_leaves(&module, leaves)
    }

    fn take<const D: usize>(
        &mut self,
        shape: [usize; D],
        sample: &dyn Fn(&mut Pcg64) -> f64,
    ) -> Tensor<D> {
        match shape.iter().product() {
            // `Tensor::reshape` reads a zero as "keep this axis", and an empty slice is untracked.
            0 => {
                let one = self.flat.clone().slice([0..1]).reshape([1; D]);
                Tensor::from_dispatch(Dispatch::float_expand(one.into_dispatch(), shape.into()))
            }
            count => {
                let elements = self.elements(count, sample);
                self.hook.iter_mut().fold(elements, |x, hook| hook(x)).reshape(shape)
            }
        }
    }

    fn elements(&mut self, count: usize, sample: &dyn Fn(&mut Pcg64) -> f64) -> Tensor<1> {
        let options = (&self.device(), self.dtype());
        self.taken += count;
        match &mut self.draw {
            None => self.flat.clone().slice([self.taken - count..self.taken]),
            Some(rng) => {
                self.values.extend((0..count).map(|_| sample(rng)));
                Tensor::from_data(&self.values[self.taken - count..], options)
            }
        }
    }
}

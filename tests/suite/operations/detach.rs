//! Seeded programs with `detach`, against their twins with `stop_gradient`.
//!
//! Set `REBURN_PROGRAMS=10000` to run more of them.

use burn::prelude::*;
use burn::tensor::activation::{gelu, log_softmax, relu, sigmoid, softmax};
use burn::tensor::{IndexingUpdateOp, module};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::diff::{Error, Settings, Tape, grad, stop_gradient, try_jvp};
use reburn_test_support::{flex, values};

use super::args::Round;
use super::case::{Instance, flat, loss_of, same};
use super::defaults::in_f64;

type Matrix = Tensor<2>;

/// How a program makes its cuts.
#[derive(Clone, Copy)]
enum Cut {
    Detach,
    Stop,
    Never,
}

impl Cut {
    /// Cuts one tensor in three, in any of the ways that burn has.
    fn maybe<const D: usize>(self, rng: &mut Pcg64, x: Tensor<D>) -> Tensor<D>
    where
        Tensor<D>: reburn::diff::Model,
    {
        match (self, rng.random_range(0..12)) {
            (Self::Never, _) | (_, 4..) => x,
            (Self::Stop, _) => stop_gradient(x),
            (Self::Detach, 0) => x.set_require_grad(false),
            (Self::Detach, 1) if x.is_autodiff() => x.detach().require_grad(),
            (Self::Detach, _) => x.detach(),
        }
    }
}

/// Each keeps a 3 by 3 matrix one, and of moderate size.
const UNARY: &[fn(Matrix) -> Matrix] = &[
    Tensor::sin,
    Tensor::cos,
    Tensor::tanh,
    Tensor::erf,
    Tensor::abs,
    Tensor::neg,
    Tensor::round,
    Tensor::floor,
    Tensor::ceil,
    Tensor::trunc,
    Tensor::sign,
    Tensor::transpose,
    relu,
    gelu,
    sigmoid,
    |x| x.tanh().exp(),
    |x| x.powi_scalar(0),
    |x| x.sin().square(),
    |x| x + 0.5,
    |x| x * 0.75,
    |x| x * -0.5,
    |x| x / 4.0,
    |x| x.clamp(-0.45, 0.65),
    |x| x.remainder_scalar(0.77),
    |x| x.flip([0]),
    |x| x.cumsum(1),
    |x| x.sort(1),
    |x| x.reshape([9]).reshape([3, 3]),
    |x| x.sum_dim(0).expand([3, 3]),
    |x| x.mean().expand([3, 3]),
    |x| x.max_dim(1).repeat_dim(1, 3),
    |x| softmax(x, 1),
    |x| log_softmax(x, 0),
];

const BINARY: &[fn(Matrix, Matrix) -> Matrix] = &[
    Tensor::add,
    Tensor::add,
    Tensor::sub,
    Tensor::sub,
    Tensor::mul,
    Tensor::mul,
    Tensor::matmul,
    Tensor::max_pair,
    |a, b| a / (b.square() + 1.0),
    |a, b| a - b.mean_dim(1),
    |a, b| (a.square() + 1.0).powf(b.tanh()),
    |a, b| a.atan2(b.square() + 0.5),
    |a, b| a.clone().mask_where(a.greater_elem(0.1), b),
    |a, b| Tensor::cat(vec![a, b], 0).slice([2..5]),
    |a, b| a.slice_assign([0..1], b.slice([1..2])),
    |a, b| a.clone().scatter(1, a.argsort(1), b, IndexingUpdateOp::Add),
    |a, b| module::linear(a, b, None),
];

/// A few operations that use each other's results in any way, so that paths part and meet.
fn tangle(seed: u64, cut: Cut, x: Tensor<1>) -> Tensor<1> {
    let (mut rng, mut made) = (Pcg64::seed_from_u64(seed), vec![x.reshape([3, 3])]);
    for _ in 0..rng.random_range(3..12) {
        let operand = |rng: &mut Pcg64| {
            let chosen = made[rng.random_range(made.len().saturating_sub(3)..made.len())].clone();
            cut.maybe(rng, chosen)
        };
        let (a, b) = (operand(&mut rng), operand(&mut rng));
        made.push(match rng.random_bool(0.5) {
            true => UNARY[rng.random_range(0..UNARY.len())](a),
            false => BINARY[rng.random_range(0..BINARY.len())](a, b),
        });
    }
    flat(Tensor::cat(made.split_off(made.len() - 2), 0))
}

/// A row of the tables, some of whose operands are cut.
fn row(instance: &Instance, seed: u64, cut: Cut, x: Tensor<1>) -> Tensor<1> {
    let mut rng = Pcg64::seed_from_u64(seed);
    instance.apply_through(x, &flex(), move |operand| cut.maybe(&mut rng, operand))
}

#[derive(Debug, Default)]
struct Tally {
    programs: usize,
    refused: usize,
    /// Those that were honoured, and whose cuts change the derivative.
    changed: usize,
}

impl Tally {
    fn check(&mut self, what: &str, x: &Tensor<1>, f: &dyn Fn(Cut, Tensor<1>) -> Tensor<1>) {
        // The gradient, and its product with the Hessian.
        let derivatives = |cut| {
            let both = try_jvp(|x| grad(|x| loss_of(f(cut, x)), &x), x, &x.clone().cos())?;
            Ok([values(&both.0), values(&both.1)].concat())
        };
        let accepted =
            |cut| derivatives(cut).unwrap_or_else(|error: Error| panic!("{what}: {error}"));
        let (uncut, twin) = (accepted(Cut::Never), accepted(Cut::Stop));
        self.programs += 1;
        match derivatives(Cut::Detach) {
            Err(Error::Detach(_)) => self.refused += 1,
            Err(error) => panic!("{what}: {error}"),
            Ok(honoured) => {
                same(what, &honoured, &twin, 1e-11);
                self.changed += usize::from(twin != uncut);
            }
        }
    }

    /// Refusing everything would be right too, but of no use.
    fn assert_mostly_honoured(&self) {
        eprintln!("{self:?}");
        assert!(50 * self.refused < self.programs && 3 * self.changed > self.programs, "{self:?}");
    }
}

/// The default gives each row of the tables one turn, and takes some seconds.
fn programs() -> usize {
    std::env::var("REBURN_PROGRAMS").map_or(1200, |count| count.parse().unwrap())
}

#[test]
fn tangled_programs_equal_their_twins_or_are_refused() {
    in_f64(|| {
        let mut tally = Tally::default();
        let x =
            Tensor::from_data([0.31, -1.27, 0.83, 1.62, -0.41, 0.07, -0.93, 1.19, 0.56], &flex());
        for seed in 0..programs() as u64 * 3 / 4 {
            tally.check(&format!("seed {seed}"), &x, &|cut, x| tangle(seed, cut, x));
        }
        tally.assert_mostly_honoured();
    });
}

#[test]
fn every_operation_equals_its_twin_or_is_refused() {
    in_f64(|| {
        let (mut tally, cases) = (Tally::default(), super::all_cases());
        for (seed, case) in (0..).zip(cases.iter().cycle().take((programs() / 4).max(cases.len())))
        {
            let instance = case.instance(Round::Full);
            let x = instance.tensor(&instance.points[0], &flex());
            Settings::new().with_tape(Tape::Off).scope(|| {
                let what = format!("`{}` with seed {seed}", case.name);
                tally.check(&what, &x, &|cut, x| row(&instance, seed, cut, x));
            });
        }
        tally.assert_mostly_honoured();
    });
}

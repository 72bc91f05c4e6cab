//! A row of the tables, and the runner that reports every row that fails.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::prelude::*;
use reburn::diff::{Compiled, compile};
use reburn_test_support::{flex, ndarray};

use super::args::{Args, Round};

/// How well burn computes a case in f64.
#[derive(Clone, Copy, PartialEq)]
pub enum Burn {
    Exact,
    /// Its backward pass rounds a scalar divisor to f32.
    RoundsDivisor,
    /// It casts to f32 and back, which a trace records.
    CastsToF32,
    /// Its backward pass is missing or wrong. Central differences are the only reference.
    HasNoGradient,
}

type Function = dyn Fn(&mut Args) -> Tensor<1> + Send + Sync;

/// A function of operands that it asks for itself.
#[derive(Clone)]
pub struct Case {
    pub name: String,
    function: Arc<Function>,
    /// How far burn's own results are a reference.
    pub burn: Burn,
    /// Whether it runs on an autodiff device, where layers train.
    pub training: bool,
}

pub fn case<const D: usize>(name: &str, function: fn(&mut Args) -> Tensor<D>) -> Case {
    case_with(name, function, |args, function| flat(function(args)))
}

/// A case with a setting, for rows that are made in a loop.
pub fn case_with<T: Copy + Send + Sync + 'static>(
    name: &str,
    setting: T,
    function: fn(&mut Args, T) -> Tensor<1>,
) -> Case {
    let function = Arc::new(move |args: &mut Args| function(args, setting));
    Case { name: name.to_owned(), function, burn: Burn::Exact, training: false }
}

pub fn flat<const D: usize>(x: Tensor<D>) -> Tensor<1> {
    flat_raw(x.into_dispatch())
}

pub fn flat_raw(x: DispatchTensor) -> Tensor<1> {
    let count = x.shape().num_elements();
    Tensor::from_dispatch(Dispatch::float_reshape(x, [count].into()))
}

/// Several results as one.
pub fn join<const N: usize>(parts: [Tensor<1>; N]) -> Tensor<1> {
    Tensor::cat(parts.into(), 0)
}

impl Case {
    pub fn where_burn(self, burn: Burn) -> Self {
        Self { burn, ..self }
    }

    pub fn training(self) -> Self {
        Self { training: true, ..self }
    }

    /// The case with shapes of one kind, and two points to evaluate it at.
    pub fn instance(&self, round: Round) -> Instance {
        let seed =
            self.name.bytes().fold(0, |seed: u64, byte| seed.rotate_left(7) ^ u64::from(byte));
        let [first, second] = [1, 2].map(|point| {
            let device = if self.training { reference(round).autodiff() } else { reference(round) };
            let mut args =
                Args::new(round, seed, Tensor::zeros([1], &device), &device).drawing(seed + point);
            (self.function)(&mut args);
            args
        });
        Instance {
            case: self.clone(),
            round,
            seed,
            lens: first.lens,
            points: [first.values, second.values],
        }
    }
}

#[derive(Clone)]
pub struct Instance {
    pub case: Case,
    pub round: Round,
    seed: u64,
    pub lens: Vec<usize>,
    pub points: [Vec<f64>; 2],
}

impl Instance {
    /// The case's results, followed by `x[0]` so that they are never empty or constant.
    pub fn apply(&self, x: Tensor<1>, real: &Device) -> Tensor<1> {
        self.apply_through(x, real, |operand| operand)
    }

    /// [`Instance::apply`], with each operand passed through `hook`.
    pub fn apply_through(
        &self,
        x: Tensor<1>,
        real: &Device,
        hook: impl FnMut(Tensor<1>) -> Tensor<1> + 'static,
    ) -> Tensor<1> {
        let mut args =
            Args::new(self.round, self.seed, x.clone(), &self.device(real)).through(hook);
        join([(self.case.function)(&mut args), x.slice([0..1])])
    }

    /// [`Instance::apply`] as a program. With nothing to differentiate, burn records some layers as
    /// single operations.
    pub fn compiled(&self, real: &Device) -> Compiled<Tensor<1>, Tensor<1>> {
        let (instance, real) = (self.clone(), real.clone());
        compile(move |x| instance.apply(x, &real))
    }

    pub fn loss(&self, x: Tensor<1>, real: &Device) -> Tensor<1> {
        loss_of(self.apply(x, real))
    }

    pub fn tensor(&self, values: &[f64], real: &Device) -> Tensor<1> {
        Tensor::from_data(values, &self.device(real))
    }

    fn device(&self, real: &Device) -> Device {
        if self.case.training { real.clone().autodiff() } else { real.clone() }
    }
}

/// Where burn runs a case by itself. flex's matrix product reads out of bounds on an empty batch.
pub fn reference(round: Round) -> Device {
    if matches!(round, Round::Empty(_)) { ndarray() } else { flex() }
}

/// One number that depends on each result in another way, and has derivatives of every order even
/// if a case is linear.
pub fn loss_of(y: Tensor<1>) -> Tensor<1> {
    let phases: Vec<_> = (0..y.dims()[0]).map(|i| (i % 7) as f64).collect();
    let phases = Tensor::from_data(&phases[..], &y.device());
    (y * 0.5 + phases).sin().sum()
}

/// Checks each case, and then fails with the names of all that failed.
pub fn run(cases: &[Case], check: &dyn Fn(&Case)) {
    let filter = std::env::var("REBURN_CASE").unwrap_or_default();
    let fails = |case: &&Case| {
        let failed = attempt(&|| check(case)).is_none();
        if failed {
            eprintln!("the case above is `{}`", case.name);
        }
        failed
    };
    let chosen = cases.iter().filter(|case| case.name.contains(&filter));
    let failures: Vec<_> = chosen.filter(fails).map(|case| &case.name).collect();
    assert!(failures.is_empty(), "these cases failed: {failures:?}");
}

/// The result of `f`, unless it panics.
pub fn attempt<T>(f: &dyn Fn() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(f)).ok()
}

/// Asserts that each element is within `tolerance * (1 + |expected|)`.
#[track_caller]
pub fn same(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what}: the lengths differ");
    for (i, (a, e)) in actual.iter().zip(expected).enumerate() {
        let close = a == e || (e.is_finite() && (a - e).abs() <= tolerance * (1.0 + e.abs()));
        assert!(close, "{what}: element {i} is {a}, expected {e}");
    }
}

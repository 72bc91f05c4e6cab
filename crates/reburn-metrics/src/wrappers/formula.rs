//! Arithmetic on metrics' values.

use std::sync::Arc;
use std::{fmt, ops};

use serde_json::{Value, json};

use crate::engine::states::States;
use crate::input::Input;
use crate::math::ratio;
use crate::{Definition, Result, Scalar};

/// Arithmetic on the values of metrics that take one input. It is a metric like any other.
///
/// Start one with [`of`](Self::of). The operators `+`, `-`, `*` and `/` then take a number on either
/// side, or any metric of one number on the right. Terms share their statistics as a collection's
/// members do. An undefined term, or a finite one over zero, makes the result undefined.
///
/// ```
/// use reburn_metrics::prelude::*;
///
/// let task = Task::binary(Predictions::Labels);
/// let youden = Formula::of(Recall::new(task)) + Specificity::new(task) - 1.0;
/// assert_eq!(youden.evaluate(([1, 1, 1, 0], [1, 1, 0, 0])), Ok(Some(0.5)));
/// assert_eq!(youden.init()?.statistic_count(), 1);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone)]
pub struct Formula<I>(Node<I>);

#[derive(Clone)]
enum Node<I> {
    Metric(Arc<dyn Term<I>>),
    Number(f64),
    /// An operation's saved name, its function, and its operands.
    Apply(&'static str, Operation, Arc<[Formula<I>; 2]>),
}

type Operation = fn(f64, f64) -> Option<f64>;

impl<I: Input> Formula<I> {
    /// One metric's value.
    pub fn of(definition: impl Definition<Input = I, Output: Scalar>) -> Self {
        Self(Node::Metric(Arc::new(definition)))
    }

    /// The absolute value.
    #[must_use]
    pub fn abs(self) -> Self {
        self.apply("distance", |a, b| Some((a - b).abs()), Self(Node::Number(0.0)))
    }

    /// The value to a power; 0.5 gives its square root.
    #[must_use]
    pub fn powf(self, power: f64) -> Self {
        self.apply("power", |a, b| Some(a.powf(b)), Self(Node::Number(power)))
    }

    fn apply(self, name: &'static str, operation: Operation, other: Self) -> Self {
        Self(Node::Apply(name, operation, Arc::new([self, other])))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $name:literal $operation:expr;)+) => {$(
        impl<I: Input, D: Definition<Input = I, Output: Scalar>> ops::$trait<D> for Formula<I> {
            type Output = Self;

            fn $method(self, other: D) -> Self {
                self.apply($name, $operation, Self::of(other))
            }
        }

        impl<I: Input> ops::$trait<f64> for Formula<I> {
            type Output = Self;

            fn $method(self, number: f64) -> Self {
                self.apply($name, $operation, Self(Node::Number(number)))
            }
        }

        impl<I: Input> ops::$trait<Formula<I>> for f64 {
            type Output = Formula<I>;

            fn $method(self, other: Formula<I>) -> Formula<I> {
                Formula(Node::Number(self)).apply($name, $operation, other)
            }
        }
    )+};
}

operators! {
    Add add "sum" |a, b| Some(a + b);
    Sub sub "difference" |a, b| Some(a - b);
    Mul mul "product" |a, b| Some(a * b);
    Div div "quotient" ratio;
}

impl<I: Input> ops::Neg for Formula<I> {
    type Output = Self;

    fn neg(self) -> Self {
        0.0 - self
    }
}

impl<I: Input> Definition for Formula<I> {
    type Input = I;
    type Output = Option<f64>;

    fn name(&self) -> String {
        "Formula".to_owned()
    }

    fn plan(&self, states: &mut States<I>) -> Result<()> {
        match &self.0 {
            Node::Metric(term) => term.join(states),
            Node::Number(_) => Ok(()),
            Node::Apply(.., operands) => operands.iter().try_for_each(|it| it.plan(states)),
        }
    }

    fn read(&self, states: &States<I>) -> Option<f64> {
        match &self.0 {
            Node::Metric(term) => term.number(states),
            Node::Number(number) => Some(*number),
            Node::Apply(_, operation, operands) => {
                match (operands[0].read(states), operands[1].read(states)) {
                    (Some(a), Some(b)) => operation(a, b),
                    // An undefined term must not hide one that has diverged.
                    (a, b) => a.or(b).filter(|value| !value.is_finite()).map(|_| f64::NAN),
                }
            }
        }
    }

    fn describe(&self) -> Result<Value> {
        match &self.0 {
            Node::Metric(term) => term.description(),
            // As text, since JSON has no infinity.
            Node::Number(number) => Ok(number.to_string().into()),
            Node::Apply(name, _, operands) => {
                let of = [operands[0].describe()?, operands[1].describe()?];
                Ok(json!({ "metric": "Formula", "operation": name, "of": of }))
            }
        }
    }
}

impl<I> fmt::Debug for Formula<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Node::Metric(term) => f.write_str(&term.label()),
            Node::Number(number) => write!(f, "{number}"),
            Node::Apply(name, _, of) => write!(f, "{name}({:?}, {:?})", of[0], of[1]),
        }
    }
}

/// A definition of one number, without its type.
trait Term<I>: Send + Sync {
    fn label(&self) -> String;
    fn join(&self, states: &mut States<I>) -> Result<()>;
    fn number(&self, states: &States<I>) -> Option<f64>;
    fn description(&self) -> Result<Value>;
}

impl<D: Definition<Output: Scalar>> Term<D::Input> for D {
    fn label(&self) -> String {
        self.name()
    }

    fn join(&self, states: &mut States<D::Input>) -> Result<()> {
        self.plan(states).map_err(|error| error.within(self.name()))
    }

    fn number(&self, states: &States<D::Input>) -> Option<f64> {
        self.read(states).scalar()
    }

    fn description(&self) -> Result<Value> {
        self.describe()
    }
}

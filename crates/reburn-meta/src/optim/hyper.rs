//! Hyperparameters: fixed, scheduled or learned.

use std::fmt;
use std::ops::Mul;
use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::{Tree, constant, tree};

use super::Step;
use crate::leaves;

/// A rate, decay, epsilon or limit of an [`Optimizer`](super::Optimizer).
///
/// An `f64` converts to a fixed one, and a one-element `Tensor<1>` to one that can be learned:
/// build the optimizer inside the function being differentiated, from that function's tensors.
/// The product of two is a `Hyper` too, which is how a rate gets a [`schedule`](super::schedule).
///
/// A number is never rounded to half precision. Keep a learned one in f32 for the same reason.
///
/// A "layer" is one trainable tensor, in the order of [`tree::leaves`]. Where a learner adapts
/// only a group, values may be given for the group's tensors or for all of the model's.
#[derive(Clone)]
pub struct Hyper {
    value: Arc<Lookup>,
    fixed: Option<f64>,
}

type Lookup = dyn Fn(&Step, usize) -> Tensor<1> + Send + Sync;

impl Hyper {
    /// One value for each layer.
    pub fn per_layer(values: Tensor<1>) -> Self {
        Self::from_fn(move |step, leaf| pick_layer(constant(&values), step, leaf))
    }

    /// One value for each element of each layer: a tree shaped like the parameters, or its leaves.
    pub fn per_parameter<X: Tree<K>, K>(values: &X) -> Self {
        let values = tree::leaves(values);
        Self::from_fn(move |step, leaf| {
            let value = constant(&values[step.selection.position(leaf, values.len())]);
            let ([given], [size]) = (value.dims(), step.params[leaf].dims());
            assert!(
                given == size,
                "Hyper::per_parameter: {given} values for `{}`, which has {size} elements",
                step.info(leaf).path
            );
            value
        })
    }

    /// One value for each step. Later steps keep the last.
    pub fn per_step(values: Tensor<1>) -> Self {
        Self::from_fn(move |step, _| {
            leaves::row_at(constant(&values).unsqueeze_dim(1), step.count.clone())
        })
    }

    /// One value for each step and layer, of shape `[steps, layers]`. Later steps keep the last row.
    pub fn per_step_and_layer(values: Tensor<2>) -> Self {
        Self::from_fn(move |step, leaf| {
            pick_layer(leaves::row_at(constant(&values), step.count.clone()), step, leaf)
        })
    }

    /// The value for one of [`Step::params`]: one element, or one for each of the parameter's.
    pub fn value(&self, step: &Step, leaf: usize) -> Tensor<1> {
        leaves::cast_like((self.value)(step, leaf), &step.params[leaf])
    }

    pub(super) fn from_fn(
        value: impl Fn(&Step, usize) -> Tensor<1> + Send + Sync + 'static,
    ) -> Self {
        Self { value: Arc::new(value), fixed: None }
    }

    /// Converts, and checks the value if it is a plain number.
    #[track_caller]
    pub(super) fn checked(value: impl Into<Self>, name: &str, range: Range) -> Self {
        let hyper = value.into();
        if let Some(value) = hyper.fixed {
            let (holds, wanted) = match range {
                Range::NotNegative => (value >= 0.0, "finite and at least 0"),
                Range::Positive => (value > 0.0, "finite and above 0"),
                Range::Decay => ((0.0..1.0).contains(&value), "at least 0 and below 1"),
            };
            assert!(holds && value.is_finite(), "{name} is {value}; it must be {wanted}");
        }
        hyper
    }
}

/// The values that make sense for a hyperparameter.
#[derive(Clone, Copy)]
pub(super) enum Range {
    NotNegative,
    Positive,
    Decay,
}

fn pick_layer(values: Tensor<1>, step: &Step, leaf: usize) -> Tensor<1> {
    let position = step.selection.position(leaf, values.dims()[0]);
    values.narrow(0, position, 1)
}

impl From<f64> for Hyper {
    fn from(value: f64) -> Self {
        let lookup = move |step: &Step, leaf: usize| leaves::scalar(value, &step.params[leaf]);
        Self { value: Arc::new(lookup), fixed: Some(value) }
    }
}

impl From<Tensor<1>> for Hyper {
    #[track_caller]
    fn from(value: Tensor<1>) -> Self {
        let [len] = value.dims();
        assert!(
            len == 1,
            "a hyperparameter tensor has {len} elements, not one; say what they are with \
             Hyper::per_layer, Hyper::per_parameter or Hyper::per_step"
        );
        Self::from_fn(move |_, _| constant(&value))
    }
}

impl<H: Into<Hyper>> Mul<H> for Hyper {
    type Output = Self;

    fn mul(self, other: H) -> Self {
        let other = other.into();
        Self::from_fn(move |step, leaf| self.value(step, leaf) * other.value(step, leaf))
    }
}

impl fmt::Debug for Hyper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fixed {
            Some(value) => write!(f, "Hyper({value})"),
            None => f.write_str("Hyper(..)"),
        }
    }
}

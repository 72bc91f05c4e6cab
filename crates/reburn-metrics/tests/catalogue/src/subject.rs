//! Any metric behind one interface, fed from fixtures and read as flat numbers.

use std::any::Any;
use std::rc::Rc;

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::input::{Column, Labelled, Operands, Paired, Ranked, Texts, Values};
use reburn_metrics::prelude::*;
use reburn_metrics::{Result, Saved};

use crate::fixtures::{Array, Dataset, with_rank};

pub type Numbers = Vec<Option<f64>>;
pub type On<'a> = (&'a Device, DType);

pub trait Subject: Any {
    fn update(&mut self, data: &Dataset, on: On) -> Result<()>;
    fn forward(&mut self, data: &Dataset, on: On) -> Result<Numbers>;
    fn evaluate(&self, data: &Dataset, on: On) -> Result<Numbers>;
    fn compute(&self) -> Result<Numbers>;
    fn reset(&mut self);
    fn merge(&mut self, other: &dyn Subject) -> Result<()>;
    fn save(&self) -> Result<Saved>;
    fn load(&mut self, saved: &Saved) -> Result<()>;
    fn snapshot(&self) -> Box<dyn Subject>;
    fn name(&self) -> String;
    fn grows(&self) -> bool;
}

impl<D: Definition<Input: Feed, Output: Flatten>> Subject for Metric<D> {
    fn update(&mut self, data: &Dataset, on: On) -> Result<()> {
        Metric::update(self, D::Input::feed(data, on))
    }

    fn forward(&mut self, data: &Dataset, on: On) -> Result<Numbers> {
        Ok(Metric::forward(self, D::Input::feed(data, on))?.flatten())
    }

    fn evaluate(&self, data: &Dataset, on: On) -> Result<Numbers> {
        Ok(self.definition().evaluate(D::Input::feed(data, on))?.flatten())
    }

    fn compute(&self) -> Result<Numbers> {
        Ok(Metric::compute(self)?.flatten())
    }

    fn reset(&mut self) {
        Metric::reset(self);
    }

    fn merge(&mut self, other: &dyn Subject) -> Result<()> {
        Metric::merge(self, (other as &dyn Any).downcast_ref().unwrap())
    }

    fn save(&self) -> Result<Saved> {
        Metric::save(self)
    }

    fn load(&mut self, saved: &Saved) -> Result<()> {
        Metric::load(self, saved)
    }

    fn snapshot(&self) -> Box<dyn Subject> {
        Box::new(self.clone())
    }

    fn name(&self) -> String {
        self.definition().name()
    }

    fn grows(&self) -> bool {
        Metric::grows(self)
    }
}

/// An input that can be made from a fixture's arrays.
pub trait Feed {
    fn feed(data: &Dataset, on: On) -> Self;
}

/// An array as a tensor. Rank 5 is apart, since `on_graph` is compiled for each pair of ranks.
pub fn column(array: &Array, on: On) -> Column {
    if array.shape.len() == 5 {
        if array.integer { array.labels::<5>(on.0).into() } else { array.floats::<5>(on).into() }
    } else if array.integer {
        with_rank!(array, D => array.labels::<D>(on.0).into())
    } else {
        with_rank!(array, D => array.floats::<D>(on).into())
    }
}

/// Makes a placeholder input, and then puts the arrays into its fields in order.
macro_rules! feeds {
    ($($input:ty: $placeholder:expr, $($field:ident),+ $(; $optional:ident)?.)+) => {$(
        impl Feed for $input {
            fn feed(data: &Dataset, on: On) -> Self {
                let mut columns = data.arrays.iter().map(|array| column(array, on));
                let mut input = Self::from($placeholder);
                $(input.$field = columns.next().unwrap();)+
                $(input.$optional = columns.next();)?
                input
            }
        }
    )+};
}

feeds! {
    Values: 0.0, values; weights.
    Paired: (0.0, 0.0), predictions, targets; weights.
    Labelled: (0.0, [0]), predictions, targets; weights.
    Ranked: (0.0, 0.0, [0]), scores, relevance, queries.
}

impl Feed for Texts {
    fn feed(data: &Dataset, _: On) -> Self {
        Self::from_references(data.texts.iter().map(|t| &t.0), data.texts.iter().map(|t| &t.1))
    }
}

/// A value in the order in which the fixtures list its numbers.
pub trait Flatten {
    fn flatten(self) -> Numbers;
}

macro_rules! flatten {
    ($($type:ty: |$value:ident| $parts:expr;)+) => {$(
        impl Flatten for $type {
            fn flatten(self) -> Numbers {
                let $value = self;
                $parts.into_iter().flat_map(Flatten::flatten).collect()
            }
        }
    )+};
}

flatten! {
    Interval: |interval| [interval.value, interval.low, interval.high];
    Confusion: |confusion| confusion.counts;
    Curve: |curve| curve.points;
    CurvePoint: |point| [Some(point.x), Some(point.y), point.threshold];
    ReliabilityBin: |bin| [bin.confidence, bin.frequency];
    Report: |report| report.iter().map(|entry| entry.1).collect::<Numbers>();
    (String, Option<f64>): |named| [named.1];
    (i64, Option<f64>): |query| [Some(query.0 as f64), query.1];
}

impl<A: Flatten, B: Flatten, C: Flatten> Flatten for (A, B, C) {
    fn flatten(self) -> Numbers {
        [self.0.flatten(), self.1.flatten(), self.2.flatten()].concat()
    }
}

impl Flatten for f64 {
    fn flatten(self) -> Numbers {
        vec![Some(self)]
    }
}

impl<T: Flatten> Flatten for Option<T> {
    fn flatten(self) -> Numbers {
        self.map_or(vec![None], T::flatten)
    }
}

impl<T: Flatten> Flatten for Vec<T> {
    fn flatten(self) -> Numbers {
        self.into_iter().flat_map(T::flatten).collect()
    }
}

/// Computes a metric on the graph, from flat predictions and the rest of a fixture.
pub type Graph = Rc<dyn Fn(Tensor<1>, &Dataset) -> Tensor<1>>;

/// The kinds of targets that `on_graph` takes.
pub trait Targets<D> {
    fn call(definition: &D, flat: Tensor<1>, data: &Dataset) -> Tensor<1>;
}

fn shaped<const D: usize>(flat: Tensor<1>, array: &Array) -> Tensor<D> {
    flat.reshape(Shape::from(array.shape.clone()))
}

impl<D: Differentiable<Targets = ()>> Targets<D> for () {
    fn call(definition: &D, flat: Tensor<1>, data: &Dataset) -> Tensor<1> {
        let on = (&flat.device(), flat.dtype());
        let weights = data.arrays.get(1).map(|weights| weights.floats::<1>(on));
        definition.on_graph(with_rank!(data.arrays[0], R => {
            let values = shaped::<R>(flat, &data.arrays[0]);
            match weights {
                Some(weights) => Operands::from((values, weights)),
                None => Operands::from(values),
            }
        }))
    }
}

macro_rules! supervised {
    ($($kind:ty: |$array:ident, $on:ident, $rank:ident| $targets:expr;)+) => {$(
        impl<D: Differentiable<Targets = $kind>> Targets<D> for $kind {
            fn call(definition: &D, flat: Tensor<1>, data: &Dataset) -> Tensor<1> {
                let ($on, $array) = ((&flat.device(), flat.dtype()), &data.arrays[1]);
                let weights = data.arrays.get(2).map(|weights| weights.floats::<1>($on));
                // Converted apart from the call, so that each metric is compiled for one type.
                let operands = with_rank!(data.arrays[0], P => with_rank!($array, $rank => {
                    let (predictions, targets) = (shaped::<P>(flat, &data.arrays[0]), $targets);
                    match weights {
                        Some(weights) => Operands::from((predictions, targets, weights)),
                        None => Operands::from((predictions, targets)),
                    }
                }));
                definition.on_graph(operands)
            }
        }
    )+};
}

supervised! {
    Float: |array, on, T| array.floats::<T>(on);
    Int: |array, on, T| array.labels::<T>(on.0);
}

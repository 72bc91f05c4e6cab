//! One buffer on a device, into which a column of each of many batches is copied.

use burn::prelude::*;
use burn::tensor::kind::Numeric;

use super::{Column, Data};
use crate::input::place::Place;

/// Copies of columns of one type, end to end. Unlike the columns themselves, they take the same memory
/// however many there are, and keep no larger tensor alive that one of them is a view of.
#[derive(Clone)]
pub(crate) enum Board {
    Float(Typed<Float>),
    Int(Typed<Int>),
}

#[derive(Clone)]
pub(crate) struct Typed<K: Numeric> {
    values: Tensor<1, K>,
    used: usize,
    /// A product of all the columns. CubeCL forgets that a copy failed once the next one
    /// into the same buffer succeeds, but it refuses to read this.
    seal: Tensor<1, K>,
}

const AWAY: &str = "a board gets only tensors of its own kind";

impl Board {
    /// An empty one with room for `count` such columns, on their device.
    pub(crate) fn new(column: &Column, count: usize) -> Self {
        match &column.data {
            Data::Float(tensor, _) => Self::Float(Typed::new(tensor, count)),
            Data::Int(tensor, _) => Self::Int(Typed::new(tensor, count)),
            Data::Numbers(_) | Data::Traced => unreachable!("{AWAY}"),
        }
    }

    /// Whether it has room for `count` more such columns, and their type and device.
    pub(crate) fn takes(&self, column: &Column, count: usize) -> bool {
        match (self, &column.data) {
            (Self::Float(own), Data::Float(tensor, _)) => own.takes(tensor, count),
            (Self::Int(own), Data::Int(tensor, _)) => own.takes(tensor, count),
            _ => false,
        }
    }

    /// Adds a column that it [`takes`](Self::takes). By value, so that the buffer is written in place.
    pub(crate) fn with(self, column: Column) -> Self {
        match (self, column.data) {
            (Self::Float(own), Data::Float(tensor, _)) => Self::Float(own.with(tensor)),
            (Self::Int(own), Data::Int(tensor, _)) => Self::Int(own.with(tensor)),
            _ => unreachable!("{AWAY}"),
        }
    }

    /// Empties it, and gives all that it held as one column, and its seal as another.
    pub(crate) fn clear(&mut self) -> [Column; 2] {
        match self {
            Self::Float(own) => own.clear(Data::Float),
            Self::Int(own) => own.clear(Data::Int),
        }
    }
}

impl<K: Numeric> Typed<K> {
    fn new(like: &Tensor<1, K>, count: usize) -> Self {
        let values = Tensor::empty([like.dims()[0] * count], (&like.device(), like.dtype()));
        Self { values, used: 0, seal: like.zeros_like() }
    }

    fn takes(&self, tensor: &Tensor<1, K>, count: usize) -> bool {
        let Self { values, used, .. } = self;
        used + tensor.dims()[0] * count <= values.dims()[0]
            && (tensor.dtype(), tensor.device()) == (values.dtype(), values.device())
    }

    fn with(self, tensor: Tensor<1, K>) -> Self {
        let used = self.used + tensor.dims()[0];
        // It starts as zeros, so no integer overflows.
        let seal =
            if self.seal.dims() == tensor.dims() { self.seal } else { self.seal.slice([0..1]) };
        let seal = seal * tensor.clone();
        Self { values: self.values.slice_assign([self.used..used], tensor), used, seal }
    }

    fn clear(&mut self, data: fn(Tensor<1, K>, Place) -> Data) -> [Column; 2] {
        let held = self.values.clone().slice([0..std::mem::take(&mut self.used)]);
        // A slice may be a view, and the board is written again while the reader is at work.
        let copy = held.empty_like().slice_assign([0..held.dims()[0]], held);
        let blank = self.seal.zeros_like();
        let seal = std::mem::replace(&mut self.seal, blank).slice([0..1]);
        [copy, seal].map(|it| Column { shape: it.dims().to_vec(), data: data(it, Place::Away) })
    }
}

//! Arithmetic on a tree's flat leaves. Everything that needn't know a model's type works on these.

use burn::module::ParamGroup;
use burn::prelude::*;
use burn::tensor::FloatDType;
use reburn_diff::Tree;
use reburn_diff::tree::{self, LeafInfo};

use crate::Error;
use crate::error::ensure;

/// A tree's trainable tensors, each flattened.
pub(crate) type Leaves = Vec<Tensor<1>>;

/// Which of a tree's leaves are being optimised.
pub(crate) struct Selection {
    infos: Vec<LeafInfo>,
    chosen: Vec<usize>,
}

impl Selection {
    pub fn all<X: Tree<K>, K>(tree: &X) -> Self {
        let infos = tree::describe(tree);
        Self { chosen: (0..infos.len()).collect(), infos }
    }

    /// The leaves of a group, of which there must be one.
    pub fn of_group(infos: Vec<LeafInfo>, group: &ParamGroup) -> Result<Self, Error> {
        // A bare tensor has no id, and a fresh one is in no group of ids.
        let is_in = |info: &LeafInfo| group.matches(&info.id.unwrap_or_default(), Some(&info.path));
        let chosen: Vec<usize> = (0..infos.len()).filter(|&leaf| is_in(&infos[leaf])).collect();
        ensure!(
            !chosen.is_empty(),
            Config,
            "the inner loop has nothing to adapt: its group matches none of the model's trainable \
             parameters, which are {:?}",
            infos.iter().map(|info| &info.path).collect::<Vec<_>>()
        );
        Ok(Self { infos, chosen })
    }

    /// With more leaves after these, all of them chosen.
    pub fn followed_by(mut self, infos: Vec<LeafInfo>) -> Self {
        self.chosen.extend(self.infos.len()..self.infos.len() + infos.len());
        self.infos.extend(infos);
        self
    }

    pub fn info(&self, leaf: usize) -> &LeafInfo {
        &self.infos[self.chosen[leaf]]
    }

    pub fn infos(&self) -> impl ExactSizeIterator<Item = &LeafInfo> {
        self.chosen.iter().map(|&leaf| &self.infos[leaf])
    }

    /// Where a chosen leaf's entry is in a list with one for each chosen leaf, or for each leaf.
    pub fn position(&self, leaf: usize, entries: usize) -> usize {
        let (chosen, all) = (self.chosen.len(), self.infos.len());
        assert!(
            entries == chosen || entries == all,
            "a hyperparameter has values for {entries} layers, but {chosen} of {all} parameter \
             tensors are being optimised; give a value for each of either"
        );
        if entries == chosen { leaf } else { self.chosen[leaf] }
    }

    /// The chosen ones of all the leaves.
    pub fn pick(&self, all: &[Tensor<1>]) -> Leaves {
        self.chosen.iter().map(|&leaf| all[leaf].clone()).collect()
    }

    /// All the leaves, with the chosen ones replaced.
    pub fn merge(&self, all: &[Tensor<1>], chosen: Leaves) -> Leaves {
        let mut all = all.to_vec();
        for (&leaf, value) in self.chosen.iter().zip(chosen) {
            all[leaf] = value;
        }
        all
    }
}

pub(crate) fn zip(
    a: &[Tensor<1>],
    b: &[Tensor<1>],
    f: impl Fn(Tensor<1>, Tensor<1>) -> Tensor<1>,
) -> Leaves {
    a.iter().zip(b).map(|(a, b)| f(a.clone(), b.clone())).collect()
}

pub(crate) fn add(a: &[Tensor<1>], b: &[Tensor<1>]) -> Leaves {
    zip(a, b, |a, b| a + b)
}

pub(crate) fn sizes(leaves: &[Tensor<1>]) -> Vec<usize> {
    leaves.iter().map(|leaf| leaf.dims()[0]).collect()
}

/// A one-element tensor with the device and type of another.
pub(crate) fn scalar(value: f64, like: &Tensor<1>) -> Tensor<1> {
    Tensor::full([1], value, (&like.device(), like.dtype()))
}

pub(crate) fn cast_like<const D: usize, const L: usize>(
    tensor: Tensor<D>,
    like: &Tensor<L>,
) -> Tensor<D> {
    if tensor.dtype() == like.dtype() { tensor } else { tensor.cast(like.dtype()) }
}

/// Converts directly, since `float` rounds to the device's default type, which may be a half one.
pub(crate) fn to_float<const D: usize>(integers: Tensor<D, Int>, like: &Tensor<1>) -> Tensor<D> {
    integers.cast(FloatDType::from(like.dtype()))
}

/// A table's row for a step; the last one if the table is shorter.
pub(crate) fn row_at(table: Tensor<2>, count: Tensor<1, Int>) -> Tensor<1> {
    let [rows, columns] = table.dims();
    assert!(rows > 0, "a table of values for each step needs at least one row");
    table.select(0, count.clamp_max(rows as i64 - 1)).reshape([columns])
}

/// Reads a tensor of any float type.
pub(crate) fn read<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter::<f64>().collect()
}

/// The inverse of [`read`].
pub(crate) fn write(values: Vec<f64>, like: &Tensor<1>) -> Tensor<1> {
    let len = values.len();
    Tensor::from_data(TensorData::new(values, [len]), (&like.device(), like.dtype()))
}

//! A model's tensors end to end in a few vectors.
//!
//! An optimizer takes a dozen operations for each tensor, and on a GPU each is a launch. One that
//! treats all elements alike can step the vectors instead.

use burn::module::{Param, ParamId};
use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use reburn_diff::{optimizer_step, tree};

use crate::leaves::Leaves;
use crate::meta_learner::Guard;

/// The most elements in a pack of several tensors. In f32 that is 16 MiB, which keeps a GPU busy for
/// longer than a launch takes, and is far below any limit on a buffer. Checkpoints depend on it.
const PACK: usize = 1 << 22;

/// Weights in packs.
pub(super) struct Packs {
    /// The lengths of each pack's leaves.
    lengths: Vec<Vec<usize>>,
    weights: Leaves,
}

/// Packs as burn's optimizers take them.
#[derive(Module, Debug)]
struct Vectors {
    packs: Vec<Param<Tensor<1>>>,
}

impl Packs {
    /// Puts together neighbours of one type.
    pub fn new(weights: Leaves) -> Self {
        let mut lengths: Vec<Vec<usize>> = Vec::new();
        for (index, leaf) in weights.iter().enumerate() {
            let [length] = leaf.dims();
            let fits = |pack: &[usize]| {
                pack.iter().sum::<usize>() + length <= PACK
                    && weights[index - 1].dtype() == leaf.dtype()
            };
            match lengths.last_mut() {
                Some(pack) if fits(pack) => pack.push(length),
                _ => lengths.push(vec![length]),
            }
        }
        let empty = Self { lengths, weights: Leaves::new() };
        Self { weights: empty.pack(weights), ..empty }
    }

    /// Packs other leaves as the weights are.
    pub fn pack(&self, leaves: Leaves) -> Leaves {
        let mut leaves = leaves.into_iter();
        let pack = |lengths: &Vec<usize>| match lengths.len() {
            1 => leaves.next().expect("there is a leaf for each length"),
            count => Tensor::cat(leaves.by_ref().take(count).collect(), 0),
        };
        self.lengths.iter().map(pack).collect()
    }

    /// Steps the weights on a packed gradient, and returns them as leaves.
    pub fn step(
        &mut self,
        optimizer: &mut ModuleOptimizer,
        rate: f64,
        gradient: Leaves,
        guard: &Guard,
    ) -> Leaves {
        let gradient = Vectors::new(gradient.into_iter().map(|slope| guard.slope(slope)));
        let start = Vectors::new(self.weights.iter().cloned());
        let new = tree::leaves(&optimizer_step(optimizer, rate, start, &gradient));
        self.weights = guard.weights(&self.weights, new);

        let mut leaves = Leaves::new();
        for (pack, lengths) in self.weights.iter().zip(&self.lengths) {
            let mut end = 0;
            for length in lengths {
                end += length;
                leaves.push(pack.clone().slice(end - length..end));
            }
        }
        leaves
    }
}

impl Vectors {
    /// A pack's id is its position, so that it is the same in every process.
    fn new(packs: impl Iterator<Item = Tensor<1>>) -> Self {
        let numbered = |(pack, position): (Tensor<1>, u64)| {
            let mut param = Param::from_tensor(pack);
            param.id = ParamId::from(position);
            param
        };
        Self { packs: packs.zip(0..).map(numbered).collect() }
    }
}

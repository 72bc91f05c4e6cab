//! Reads and writes the running statistics of a traced module.

use burn::backend::TensorMetadata;

use super::capture;
use super::module::AnyModule;
use super::raw::Raw;
use super::walk::Field;

/// A module that shares its cells with a staged one, and is good for nothing else.
pub(crate) struct Shadow {
    module: AnyModule,
    /// For each of its tensors.
    is_cell: Vec<bool>,
}

impl Shadow {
    pub fn new(clone: AnyModule, is_cell: Vec<bool>) -> Self {
        let mut hollow = |i: usize, old: Raw| {
            if !is_cell[i] && old.dtype().is_float() { capture::tape_leaf() } else { old }
        };
        Self { module: clone.map(&mut hollow, &[]), is_cell }
    }

    pub fn count(&self) -> usize {
        self.is_cell.iter().filter(|&&is| is).count()
    }

    /// The latest values, which must be written again.
    ///
    /// burn holds an update back until `valid` or `train` asks for it. Only `train` can on traced
    /// tensors, and only if every cell is on the autodiff device.
    pub fn take(&self) -> Vec<Raw> {
        let old = self.held();
        self.write(&vec![capture::tape_leaf(); old.len()]);
        self.module.clone().train();
        let latest = |(new, old): (Raw, Raw)| if capture::is_blank(&new) { old } else { new };
        self.held().into_iter().zip(old).map(latest).collect()
    }

    pub fn write(&self, values: &[Raw]) {
        let mut values = values.iter().cloned();
        let mut replace =
            |i: usize, old| if self.is_cell[i] { values.next().unwrap_or(old) } else { old };
        self.module.clone().map(&mut replace, &[]);
    }

    fn held(&self) -> Vec<Raw> {
        let (mut values, mut is_cell) = (Vec::new(), self.is_cell.iter());
        self.module.visit(&mut |field| {
            if let Field::Tensor(param) = field {
                values.extend(is_cell.next().is_some_and(|&is| is).then(|| param.tensor()));
            }
        });
        values
    }
}

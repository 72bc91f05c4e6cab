//! One task's sets inside a program, where some rows and some classes may be padding.

use burn::prelude::*;
use burn::tensor::Slice;
use reburn_diff::{Tree, ignoring_padding, stop_gradient, tree};

use crate::ExampleTree;
use crate::leaves::cast_like;
use crate::precision::wide;

/// Which examples and classes of a task are its own, and not padding. See
/// [`Objective::with_masked_loss`](crate::Objective::with_masked_loss).
///
/// Both tensors hold ones and zeros, in the outputs' type. An example of padding is a copy of a real
/// one, and a class of padding has a finite logit whose probability is zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mask {
    /// One for each row of the outputs.
    pub examples: Tensor<1>,
    /// One for each column of the outputs. In a regression they are all ones.
    pub classes: Tensor<1>,
}

impl Mask {
    /// The mean over the real examples of a value for each example.
    pub fn mean(&self, values: Tensor<1>) -> Tensor<1> {
        let total = wide(values.clone() * cast_like(self.examples.clone(), &values)).sum();
        let count = cast_like(self.examples.clone(), &total).sum();
        cast_like(total / count, &values)
    }

    /// All is real where there is no mask.
    pub(super) fn new(outputs: &Tensor<2>, masks: [Option<&Tensor<1, Bool>>; 2]) -> Self {
        let [examples, classes] = [0, 1].map(|axis| match masks[axis] {
            Some(mask) => cast_like(mask.clone().float(), outputs),
            None => Tensor::ones([outputs.dims()[axis]], (&outputs.device(), outputs.dtype())),
        });
        Self { examples, classes }
    }
}

/// What a model is applied to.
#[derive(Clone, Tree)]
pub(crate) struct Inputs<X> {
    pub examples: X,
    /// Which rows are not padding, if any may be.
    pub real: Option<Tensor<1, Bool>>,
}

/// A support set or a query set.
#[derive(Clone, Tree)]
pub(crate) struct Set<X, Y> {
    pub inputs: Inputs<X>,
    pub targets: Y,
    /// For each column of the logits, whether the task has that class, if tasks vary in their ways.
    pub classes: Option<Tensor<1, Bool>>,
}

impl<X: ExampleTree> Inputs<X> {
    /// `f` of the examples, with the padding left out of batch norm's statistics.
    pub fn through(&self, f: impl FnOnce(X) -> Tensor<2>) -> Tensor<2> {
        match &self.real {
            Some(real) => ignoring_padding(|()| f(self.examples.clone()), &(), real),
            None => f(self.examples.clone()),
        }
    }

    /// A matrix with a row for each example, and zeros for the padding.
    pub fn only_real(&self, rows: Tensor<2>) -> Tensor<2> {
        let Some(real) = &self.real else { return rows };
        let padding = real.clone().bool_not().unsqueeze_dim::<2>(1).expand(rows.dims());
        rows.mask_fill(padding, 0.0)
    }
}

impl<X: ExampleTree, Y: ExampleTree> Set<X, Y> {
    /// The inputs and targets, for code that is never given padding.
    pub fn pair(&self) -> (X, Y) {
        (self.inputs.examples.clone(), self.targets.clone())
    }

    /// The number of rows, padding included.
    pub fn rows(&self) -> usize {
        tree::inspect(&self.pair())[0].shape[0]
    }

    /// Every `step`th row, starting at `first`.
    pub fn every(&self, step: usize, first: usize) -> Self {
        let rows = Slice::new(first as isize, None, step as isize);
        let (inputs, targets) = tree::slice(&(self.inputs.clone(), self.targets.clone()), rows);
        Self { inputs, targets, classes: self.classes.clone() }
    }

    /// A model's own logits, with no chance for the classes that this task lacks.
    pub fn restrict(&self, logits: Tensor<2>) -> Tensor<2> {
        let Some(classes) = &self.classes else { return logits };
        let ([_, columns], [ways]) = (logits.dims(), classes.dims());
        assert!(
            columns >= ways,
            "Objective::classification: the model gives {columns} logits, but a task may have {ways} \
             ways"
        );
        without_classes(logits.narrow(1, 0, ways), classes.clone().bool_not().unsqueeze())
    }
}

/// Logits that give no chance to the `absent` classes, a row of `[1, ways]`.
pub(crate) fn without_classes(logits: Tensor<2>, absent: Tensor<2, Bool>) -> Tensor<2> {
    let shape = logits.dims();
    logits.clone().mask_where(absent.expand(shape), hopeless(&logits).expand(shape))
}

/// For each row, a logit whose probability is zero. It is finite, as 0 · ∞ would be NaN in a loss.
pub(crate) fn hopeless<const D: usize>(logits: &Tensor<D>) -> Tensor<D> {
    /// Enough for `exp` to underflow in every float type.
    const MARGIN: f64 = 1000.0;
    stop_gradient(logits.clone().min_dim(D - 1)) - MARGIN
}

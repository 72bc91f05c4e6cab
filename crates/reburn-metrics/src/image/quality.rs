//! What the metrics of image quality share: a few numbers for each image, computed on its device.

use burn::prelude::*;

use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::screen::mark_diverged;
use crate::error::ensure;
use crate::graph::{Operands, quotient};
use crate::input::{Column, Paired, same_shape};
use crate::math::ratio;
use crate::regression::outputs::Tables;
use crate::state::Partial;
use crate::{Error, ErrorKind, NanPolicy, Result};

/// A metric that scores the parts of a pair of images, such as their windows or their pixels, and
/// averages over all parts of all images. Its one formula serves the state and the graph.
pub trait Comparison: Clone + PartialEq + Send + Sync + 'static {
    fn nan(&self) -> NanPolicy;

    /// The least height and width.
    fn least_side(&self) -> usize {
        1
    }

    /// Takes `[images, channels, height, width]`.
    fn compare(&self, predictions: Tensor<4>, targets: Tensor<4>) -> Parts;
}

/// The scores of parts, with the images along the first axis.
pub struct Parts {
    pub(super) scores: Tensor<4>,
    /// Where a score is 0/0. It must be finite there, unless the input is not.
    pub(super) undefined: Option<Tensor<4, Bool>>,
}

impl From<Tensor<4>> for Parts {
    fn from(scores: Tensor<4>) -> Self {
        Self { scores, undefined: None }
    }
}

impl Parts {
    /// Scores that are undefined where their denominator is zero.
    pub(super) fn quotients(numerators: Tensor<4>, denominators: Tensor<4>) -> Self {
        let undefined = denominators.clone().equal_scalar(0);
        let scores = numerators / denominators.mask_fill(undefined.clone(), 1);
        Self { scores, undefined: Some(undefined) }
    }

    /// Each image's sum of scores, and its numbers of defined and of undefined parts.
    fn totals(self) -> [Tensor<2>; 3] {
        let scores: Tensor<2> = self.scores.flatten(1, 3);
        let parts = scores.dims()[1] as f64;
        let Some(undefined) = self.undefined else {
            let sums = scores.sum_dim(1);
            return [sums.clone(), sums.full_like(parts), sums.zeros_like()];
        };
        // A factor, unlike a mask, lets a NaN through.
        let defined = scores.ones_like().mask_fill(undefined.flatten(1, 3), 0);
        let counts = defined.clone().sum_dim(1);
        [(scores * defined).sum_dim(1), counts.clone(), counts.neg() + parts]
    }
}

/// The total of a [`Comparison`]'s scores.
#[derive(Clone, PartialEq)]
pub struct Compared<C>(pub(super) C);

impl<C: Comparison> Statistic for Compared<C> {
    type Input = Paired;
    type State = Partial;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        let dims = planes(input.targets.shape(), self.0.least_side())?;
        stage(input, self.0.nan(), |x, y| {
            Tensor::cat(self.0.compare(x.reshape(dims), y.reshape(dims)).totals().into(), 1)
        })
    }

    fn screen(&self, batch: &mut Screen) -> Result<()> {
        screen(batch, self.0.nan())
    }

    fn fold(&self, scores: &mut Partial, rows: &Rows) {
        for row in rows.iter() {
            let [sum, defined, undefined] = [0, 1, 2].map(|at| row.values(0)[at]);
            scores.add(ratio(sum, defined), row.weight() * defined);
            scores.add(None, row.weight() * undefined);
        }
    }
}

impl<C: Comparison> Compared<C> {
    pub(super) fn on_graph(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let dims = planes(&operands.predictions.shape, self.0.least_side())?;
        let Tables { predictions, targets, weights } =
            Tables::new(operands, &dims[..1], self.0.nan())?;
        let [sums, counts, _] =
            self.0.compare(predictions.reshape(dims), targets.reshape(dims)).totals();
        Ok(quotient(weights.sum(sums), weights.sum(counts)).reshape([1]))
    }
}

pub(super) fn check_range(data_range: f64) -> Result<()> {
    ensure!(
        data_range > 0.0 && data_range.is_finite(),
        Config,
        "the data range is {data_range}; give the greatest possible value less the least"
    );
    Ok(())
}

/// One row for each image, with its `score` in column 0 and its number of values in column 1.
///
/// `score` takes the two arguments as `[images, values]`, and returns `[images, scores]`.
pub(super) fn stage(
    input: &Paired,
    nan: NanPolicy,
    score: impl FnOnce(Tensor<2>, Tensor<2>) -> Tensor<2>,
) -> Result<Batch> {
    let Paired { predictions, targets, weights } = input;
    same_shape(predictions.shape(), targets.shape())?;
    let dims = images(targets.shape())?;
    let scores =
        reduce(&[predictions, targets], nan, |both| score(both[0].clone(), both[1].clone()))?;
    let sizes = vec![dims[1] as f64; dims[0]].into();
    Batch::new(&dims[..1], [("images", scores), ("sizes", sizes)], weights.clone())
}

/// What `score` makes of some arguments on their device, each as `[images, values]`.
pub(super) fn reduce(
    arguments: &[&Column],
    nan: NanPolicy,
    score: impl FnOnce(&[Tensor<2>]) -> Tensor<2>,
) -> Result<Column> {
    if arguments[0].len() == 0 {
        return Ok(Vec::<f64>::new().into());
    }
    let device = arguments.iter().find_map(|argument| argument.device()).ok_or_else(|| {
        let message = "the images must be tensors with values; inside a trace use `on_graph`";
        Error::new(ErrorKind::Device, message)
    })?;
    let table = |column: &&Column| Ok(column.to_tensor(&device)?.reshape(images(column.shape())?));
    let tables = arguments.iter().map(table).collect::<Result<Vec<_>>>()?;
    let scores = score(&tables);
    // Where every NaN is refused, telling its cause isn't worth another pass over the images.
    let holds_nan = tables.into_iter().filter(|_| nan == NanPolicy::Skip);
    Ok(match holds_nan.map(|table| table.is_nan().any_dim(1)).reduce(|a, b| a | b) {
        Some(holds_nan) => mark_diverged(scores.clone(), holds_nan.expand(scores.dims())).into(),
        None => scores.into(),
    })
}

/// Checks a batch that was staged with the same policy.
pub(super) fn screen(screen: &mut Screen, nan: NanPolicy) -> Result<()> {
    screen.nan(nan)?;
    screen.refuse_diverged()
}

/// The number of images, and of values in each.
pub(super) fn images(shape: &[usize]) -> Result<[usize; 2]> {
    ensure!(
        shape.len() >= 2 && !shape[1..].contains(&0),
        Shape,
        "the input has shape {shape:?}; give [images, ...] with some values in each image"
    );
    Ok([shape[0], shape[1..].iter().product()])
}

/// The shape of images with channels, whose sides must be `least` pixels or more.
pub(super) fn planes(shape: &[usize], least: usize) -> Result<[usize; 4]> {
    ensure!(
        shape.len() == 4 && shape[1] > 0 && shape[2].min(shape[3]) >= least,
        Shape,
        "the input has shape {shape:?}; give [images, channels, height, width] with sides of at \
         least {least}"
    );
    Ok(std::array::from_fn(|axis| shape[axis]))
}

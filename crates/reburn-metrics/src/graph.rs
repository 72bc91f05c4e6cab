//! One-shot values that stay on the graph.
//!
//! Nothing here, nor in any implementation of [`Differentiable`], may read a tensor's values or
//! call `detach`: either would stop the function from being traced.

use burn::prelude::*;
use burn::tensor::kind::Basic;
use burn::tensor::{DType, FloatDType};

use crate::engine::batch::check_weights;
use crate::error::ensure;
use crate::{Definition, Error, NanPolicy, Result};

/// A metric whose value for one batch can be differentiated, and so can serve as a loss.
///
/// The result comes from tensor operations alone. It stays on burn's tape, never waits for the
/// device, and can be traced by reburn's transforms. Since no value is read, none is checked: where
/// [`evaluate`](Definition::evaluate) would be undefined, or refuse a NaN or a label, the result is
/// NaN, whatever the fill value. Only this crate's metrics implement the trait.
///
/// ```
/// use burn::prelude::*;
/// use reburn_metrics::prelude::*;
///
/// let device = Device::flex().autodiff();
/// let x = Tensor::<1>::from_floats([1.0, 3.0], &device).require_grad();
/// let gradients = Variance::new().on_graph(x.clone()).backward();
/// let slope = x.grad(&gradients).unwrap();
/// assert_eq!(slope.try_into_vec_as::<f32>().unwrap(), [-2.0, 2.0]);
/// ```
pub trait Differentiable: Definition {
    /// The kind of the targets: `()` for an aggregation, or else `Float`, or `Int` for labels,
    /// which may also be given as booleans or as floats that are whole numbers.
    type Targets: Targets;

    /// The value of one batch, as a tensor of one element. It takes the tensors that `update` takes.
    ///
    /// # Panics
    ///
    /// If the settings or the shapes are wrong.
    #[track_caller]
    fn on_graph(&self, input: impl Into<Operands<Self::Targets>>) -> Tensor<1> {
        match self.try_on_graph(input) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }

    /// [`on_graph`](Self::on_graph), with an error in place of the panic.
    fn try_on_graph(&self, input: impl Into<Operands<Self::Targets>>) -> Result<Tensor<1>> {
        let build = |operands: Operands<Self::Targets>| {
            let shape = &operands.predictions.shape;
            ensure!(
                !shape.contains(&0),
                Shape,
                "the input has shape {shape:?}; give it some values"
            );
            self.build(operands)
        };
        let within = |error: Error| error.within(format_args!("{}::on_graph", self.name()));
        build(input.into()).map_err(within)
    }

    /// Checks the settings and shapes, and computes the value.
    #[doc(hidden)]
    fn build(&self, operands: Operands<Self::Targets>) -> Result<Tensor<1>>;
}

pub trait Targets {
    type Operand;
}

impl Targets for () {
    type Operand = ();
}

impl Targets for Float {
    type Operand = Operand<Float>;
}

impl Targets for Int {
    type Operand = Operand<Int>;
}

/// A tensor with its rank erased, still on the graph.
pub struct Operand<K: Basic> {
    pub(crate) flat: Tensor<1, K>,
    pub(crate) shape: Vec<usize>,
}

impl<const D: usize, K: Basic> From<Tensor<D, K>> for Operand<K> {
    fn from(tensor: Tensor<D, K>) -> Self {
        Self { shape: tensor.dims().to_vec(), flat: tensor.flatten(0, D - 1) }
    }
}

/// The tensors that [`Differentiable::on_graph`] takes, made from the same tuples as an input.
pub struct Operands<T: Targets> {
    pub(crate) predictions: Operand<Float>,
    pub(crate) targets: T::Operand,
    pub(crate) weights: Option<Operand<Float>>,
}

impl<T: Targets> Operands<T> {
    fn new(mut predictions: Operand<Float>, targets: T::Operand) -> Self {
        // Sums of squares overflow half precision within a few thousand terms.
        if matches!(predictions.flat.dtype(), DType::F16 | DType::BF16) {
            predictions.flat = predictions.flat.cast(DType::F32);
        }
        Self { predictions, targets, weights: None }
    }

    /// The weights of the rows along the `leading` axes.
    pub(crate) fn weights(&self, leading: &[usize]) -> Result<Weights> {
        let Some(Operand { flat, shape }) = &self.weights else { return Ok(Weights(None)) };
        check_weights(shape, leading)?;
        let (given, rows) = (shape.iter().product::<usize>(), leading.iter().product::<usize>());
        let weights = like(flat.clone(), &self.predictions.flat).reshape([given, 1]);
        Ok(Weights(Some(weights.expand([given, rows / given]).reshape([rows, 1]))))
    }
}

impl<const D: usize> From<Tensor<D>> for Operands<()> {
    fn from(values: Tensor<D>) -> Self {
        Self::new(values.into(), ())
    }
}

impl<const D: usize, const W: usize> From<(Tensor<D>, Tensor<W>)> for Operands<()> {
    fn from((values, weights): (Tensor<D>, Tensor<W>)) -> Self {
        Self { weights: Some(weights.into()), ..values.into() }
    }
}

impl<const D: usize, const E: usize, K> From<(Tensor<D>, Tensor<E, K>)> for Operands<K>
where
    K: Basic + Targets<Operand = Operand<K>>,
{
    fn from((predictions, targets): (Tensor<D>, Tensor<E, K>)) -> Self {
        Self::new(predictions.into(), targets.into())
    }
}

impl<const D: usize, const E: usize, const W: usize, K> From<(Tensor<D>, Tensor<E, K>, Tensor<W>)>
    for Operands<K>
where
    K: Basic + Targets<Operand = Operand<K>>,
{
    fn from((predictions, targets, weights): (Tensor<D>, Tensor<E, K>, Tensor<W>)) -> Self {
        Self { weights: Some(weights.into()), ..(predictions, targets).into() }
    }
}

/// What a float label becomes if it is NaN, and if it is any other number but a whole one. Both are
/// out of every task's range.
pub(crate) const MISSING_LABEL: i64 = -(1 << 30);
const BROKEN_LABEL: i64 = MISSING_LABEL - 1;

fn labels<const D: usize>(floats: Tensor<D>) -> Tensor<D, Int> {
    let half = matches!(floats.dtype(), DType::F16 | DType::BF16);
    let floats = if half { floats.cast(DType::F32) } else { floats };
    // A cast of NaN, or of a number out of range, may give any label.
    let fits = floats.clone().abs().lower_scalar(-MISSING_LABEL);
    let tame = floats.clone().mask_fill(!fits, 0.5);
    let labels = tame.clone().int();
    let broken = labels.clone().cast(FloatDType::from(tame.dtype())).not_equal(tame);
    labels.mask_fill(broken, BROKEN_LABEL).mask_fill(floats.is_nan(), MISSING_LABEL)
}

macro_rules! as_labels {
    ($($kind:ident: $convert:expr;)+) => {$(
        impl<const D: usize, const E: usize> From<(Tensor<D>, Tensor<E, $kind>)> for Operands<Int> {
            fn from((predictions, targets): (Tensor<D>, Tensor<E, $kind>)) -> Self {
                Self::new(predictions.into(), $convert(targets).into())
            }
        }

        impl<const D: usize, const E: usize, const W: usize>
            From<(Tensor<D>, Tensor<E, $kind>, Tensor<W>)> for Operands<Int>
        {
            fn from((predictions, targets, weights): (Tensor<D>, Tensor<E, $kind>, Tensor<W>)) -> Self {
                Self { weights: Some(weights.into()), ..(predictions, targets).into() }
            }
        }
    )+};
}

as_labels! {
    Float: labels;
    Bool: Tensor::<E, Bool>::int;
}

/// `tensor` in the float type of `model`.
pub(crate) fn like(tensor: Tensor<1>, model: &Tensor<1>) -> Tensor<1> {
    if tensor.dtype() == model.dtype() { tensor } else { tensor.cast(model.dtype()) }
}

/// The weights of the rows of a `[rows, width]` table, as `[rows, 1]`; `None` if all are 1.
#[derive(Clone)]
pub(crate) struct Weights(pub(crate) Option<Tensor<2>>);

impl Weights {
    /// Gives weight zero to the rows of `table` that the `[rows, 1]` mask marks.
    pub(crate) fn leave_out(&mut self, mask: Tensor<2, Bool>, table: &Tensor<2>) {
        let ones = || Tensor::ones(mask.dims(), (&table.device(), table.dtype()));
        self.0 = Some(self.0.take().unwrap_or_else(ones).mask_fill(mask, 0));
    }

    /// Applies the NaN policy, and puts a harmless value into the rows that don't count. Otherwise
    /// their NaN would survive being multiplied by zero, in the value or in its derivatives.
    pub(crate) fn screen<const N: usize>(
        &mut self,
        tables: [Tensor<2>; N],
        nan: NanPolicy,
    ) -> [Tensor<2>; N] {
        if nan == NanPolicy::Skip {
            for table in self.0.clone().iter().chain(&tables) {
                self.leave_out(table.clone().is_nan().any_dim(1), table);
            }
        }
        tables.map(|table| self.blank(table, 0.5))
    }

    /// Puts `value` into the rows of weight zero.
    pub(crate) fn blank<K: Basic>(&self, table: Tensor<2, K>, value: f64) -> Tensor<2, K> {
        let Some(weights) = &self.0 else { return table };
        let mask = weights.clone().equal_scalar(0).expand(table.dims());
        table.mask_fill(mask, value)
    }

    /// The weighted sum of each column, as `[1, width]`.
    pub(crate) fn sum(&self, table: Tensor<2>) -> Tensor<2> {
        match &self.0 {
            Some(weights) => (table * weights.clone()).sum_dim(0),
            None => table.sum_dim(0),
        }
    }

    /// The weighted mean of each column, as `[1, width]`.
    pub(crate) fn mean(&self, table: Tensor<2>) -> Tensor<2> {
        match &self.0 {
            Some(weights) => quotient(self.sum(table), weights.clone().sum_dim(0)),
            None => table.mean_dim(0),
        }
    }

    /// Each column less its mean.
    pub(crate) fn centre(&self, table: Tensor<2>) -> Tensor<2> {
        // The first mean rounds at the scale of the values; the second removes what that left.
        let rough = table.clone() - self.mean(table);
        rough.clone() - self.mean(rough)
    }
}

/// The logarithm of each row's softmax.
pub(crate) fn log_softmax(logits: Tensor<2>) -> Tensor<2> {
    // The shift cancels at every order, so it needs no `detach`.
    let shifted = logits.clone() - logits.max_dim(1);
    shifted.clone() - shifted.exp().sum_dim(1).log()
}

/// ln(1 + eˣ). Both branches are the whole function, so derivatives of any order are right at 0.
pub(crate) fn softplus(x: Tensor<2>) -> Tensor<2> {
    let negative = x.clone().lower_scalar(0);
    let tail = x.clone().neg().mask_where(negative.clone(), x.clone()).exp().log1p();
    x.mask_fill(negative, 0) + tail
}

/// A power of positive values. On ndarray `powf_scalar` would round the exponent to f32.
pub(crate) fn raised(x: Tensor<2>, exponent: f64) -> Tensor<2> {
    (x.log() * exponent).exp()
}

/// The quotient, or NaN where the denominator is zero, so that undefined isn't taken for infinite,
/// or has overflowed, so that diverged isn't taken for zero.
pub(crate) fn quotient<const D: usize>(numerator: Tensor<D>, denominator: Tensor<D>) -> Tensor<D> {
    let useless = denominator.clone().equal_scalar(0) | denominator.clone().is_inf();
    numerator / denominator.mask_fill(useless, f64::NAN)
}

/// The values with NaN where the mask is set. A factor, unlike a mask, carries it into the gradient.
pub(crate) fn spoil(values: Tensor<2>, mask: Tensor<2, Bool>) -> Tensor<2> {
    values.ones_like().mask_fill(mask, f64::NAN) * values
}

/// The square root, with a slope of 0 at 0, where it would be infinite.
pub(crate) fn root<const D: usize>(squares: Tensor<D>) -> Tensor<D> {
    let zero = squares.clone().equal_scalar(0);
    squares.mask_fill(zero.clone(), 1).sqrt().mask_fill(zero, 0)
}

/// The angle of the point (x, y), which must not be the origin.
pub(crate) fn angle<const D: usize>(y: Tensor<D>, x: Tensor<D>) -> Tensor<D> {
    // A GPU's `atan2` may have only four digits right. Turning the point back by it shows the rest.
    let rough = y.clone().atan2(x.clone());
    let (sin, cos) = (rough.clone().sin(), rough.clone().cos());
    rough + (y.clone() * cos.clone() - x.clone() * sin.clone()) / (x * cos + y * sin)
}

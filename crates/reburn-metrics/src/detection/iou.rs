//! The intersection over union of two boxes, and its generalized, distance and complete forms.

use std::f64::consts::PI;

use burn::prelude::*;
use serde::Serialize;

use super::boxes::{BoxFormat, Rectangle};
use super::detection_iou::DetectionIou;
use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::graph::{Operands, angle, spoil};
use crate::input::{Column, Paired, same_shape};
use crate::math::ratio;
use crate::options::{with_convention, with_fill, with_nan};
use crate::regression::outputs::Tables;
use crate::state::Partial;
use crate::{Convention, Differentiable, NanPolicy, Result};

/// The mean intersection over union of each predicted box with its own target. One less it is a loss.
///
/// A pair of boxes without area has no IoU, and is left out unless there is a fill value. So, in the
/// complete form, is a pair with a box that is a point.
///
/// # Shapes
///
/// Predictions and targets have the shape `[..., 4]`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let apart = ([[0.0, 0.0, 1.0, 1.0]], [[3.0, 0.0, 4.0, 1.0]]);
/// assert_eq!(BoxIou::new().evaluate(apart), Ok(Some(0.0)));
/// assert_eq!(BoxIou::generalized().evaluate(apart), Ok(Some(-0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct BoxIou {
    #[serde(flatten)]
    pub(super) ious: Ious,
    #[serde(rename = "fill")]
    pub(super) fill: Option<f64>,
}

impl BoxIou {
    /// The plain IoU, of boxes that are given by their corners.
    pub fn new() -> Self {
        Self::default()
    }

    /// GIoU: the IoU, less the share of the least box around both that neither covers.
    pub fn generalized() -> Self {
        Self::of(Form::Generalized)
    }

    /// DIoU: the IoU, less the squared distance of the centres over the squared diagonal of the
    /// least box around both.
    pub fn distance() -> Self {
        Self::of(Form::Distance)
    }

    /// CIoU: DIoU, less a term αv for unequal aspect ratios. The gradient is that of the value,
    /// whereas torchvision's holds α constant.
    pub fn complete() -> Self {
        Self::of(Form::Complete)
    }

    /// Says what a box's numbers are.
    #[must_use]
    pub fn with_format(mut self, format: BoxFormat) -> Self {
        self.ious.format = format;
        self
    }

    /// The same for the [`Objects`](super::Objects) of images, whose boxes are not paired.
    #[must_use]
    pub fn over_images(self, classes: usize) -> DetectionIou {
        DetectionIou::new(self, classes)
    }

    with_nan!(ious.nan);
    with_convention!(ious.convention);
    with_fill!();

    fn of(form: Form) -> Self {
        Self { ious: Ious { form, ..Ious::default() }, fill: None }
    }
}

impl Measure for BoxIou {
    const NAME: &str = "BoxIou";
    type Statistic = Ious;
    type Value = Option<f64>;

    fn statistic(&self) -> Ious {
        self.ious
    }

    fn value(&self, ious: &Partial) -> Option<f64> {
        ious.mean(self.fill)
    }
}

impl Differentiable for BoxIou {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let (Ious { form, format, nan, .. }, epsilon) = (self.ious, self.ious.epsilon());
        let leading = leading(&operands.predictions.shape)?.to_vec();
        let Tables { predictions, targets, mut weights } = Tables::new(operands, &leading, nan)?;
        let side = |sizes: &Tensor<2>, axis| sizes.clone().narrow(1, axis, 1);
        let area = |sizes: &Tensor<2>| side(sizes, 0) * side(sizes, 1);

        let boxes = [predictions, targets].map(|boxes| format.corners(boxes));
        let [x, y] = boxes.clone().map(|[low, high]| high - low);
        let both = Tensor::cat(vec![x.clone(), y.clone()], 1);
        let refused = (both.clone().lower_scalar(0) | !both.is_finite()).any_dim(1);
        let mut undefined = (area(&x) + area(&y)).equal_scalar(0);
        if form == Form::Complete {
            let point = |sizes: &Tensor<2>| sizes.clone().equal_scalar(0).all_dim(1);
            undefined = undefined | point(&x) | point(&y);
        }
        weights.leave_out(undefined & !refused.clone(), &x);
        // The pairs that don't count become unit squares, which have no NaN in their derivatives.
        let [[low, high], [other_low, other_high]] =
            boxes.map(|[low, high]| [weights.blank(low, 0.0), weights.blank(high, 1.0)]);

        let (x, y) = (high.clone() - low.clone(), other_high.clone() - other_low.clone());
        let inner =
            high.clone().min_pair(other_high.clone()) - low.clone().max_pair(other_low.clone());
        let hull =
            high.clone().max_pair(other_high.clone()) - low.clone().min_pair(other_low.clone());
        let shared = area(&inner.clamp_min(0));
        let union = area(&x) + area(&y) - shared.clone();
        let iou = shared / union.clone();
        let distance = || {
            let gap = ((low - other_low) + (high - other_high)) / 2.0;
            gap.square().sum_dim(1) / (hull.clone().square().sum_dim(1) + epsilon)
        };
        let values = match form {
            Form::Plain => iou,
            Form::Generalized => iou - (area(&hull) - union) / area(&hull),
            Form::Distance => iou - distance(),
            Form::Complete => {
                let [x, y] = [x, y].map(|sizes| angle(side(&sizes, 0), side(&sizes, 1)));
                let v = (x - y).square() * ASPECT;
                let total = v.clone() - iou.clone() + 1.0 + epsilon;
                let total = total.clone().mask_fill(total.lower_equal_scalar(0), 1);
                iou - distance() - v.square() / total
            }
        };
        Ok(weights.mean(spoil(values, refused)).reshape([1]))
    }
}

/// Brings the squared difference of two angles of up to π/2 into the range from 0 to 1.
const ASPECT: f64 = 4.0 / (PI * PI);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
enum Form {
    #[default]
    #[serde(rename = "Plain")]
    Plain,
    #[serde(rename = "Generalized")]
    Generalized,
    #[serde(rename = "Distance")]
    Distance,
    #[serde(rename = "Complete")]
    Complete,
}

/// The total of the pairs' IoUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Ious {
    #[serde(rename = "form")]
    form: Form,
    #[serde(rename = "format")]
    pub(super) format: BoxFormat,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    pub(super) convention: Convention,
}

impl Ious {
    /// What torchvision adds to the denominators of the penalties.
    fn epsilon(&self) -> f64 {
        if self.convention.is_torchmetrics() { 1e-7 } else { 0.0 }
    }

    pub(super) fn of(&self, x: &Rectangle, y: &Rectangle) -> Option<f64> {
        let (shared, [width, height]) = (x.intersection(y), x.hull(y));
        let union = x.area() + y.area() - shared;
        let iou = ratio(shared, union)?;
        let gap = |axis: usize| ((x.low[axis] - y.low[axis]) + (x.high[axis] - y.high[axis])) / 2.0;
        let distance = || {
            (gap(0).powi(2) + gap(1).powi(2)) / (width.powi(2) + height.powi(2) + self.epsilon())
        };
        Some(match self.form {
            Form::Plain => iou,
            Form::Generalized => iou - (width * height - union) / (width * height),
            Form::Distance => iou - distance(),
            Form::Complete => {
                let angle =
                    |[width, height]: [f64; 2]| (width + height > 0.0).then(|| width.atan2(height));
                let v = ASPECT * (angle(x.size)? - angle(y.size)?).powi(2);
                let total = v - iou + 1.0 + self.epsilon();
                iou - distance() - if total > 0.0 { v * v / total } else { 0.0 }
            }
        })
    }
}

impl Statistic for Ious {
    type Input = Paired;
    type State = Partial;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        same_shape(input.predictions.shape(), input.targets.shape())?;
        // Lists, since only they can be screened whole.
        let counts = std::iter::repeat_n(4, input.targets.len() / 4);
        Batch::new(leading(input.targets.shape())?, [], input.weights.clone())?
            .with_lists("predictions", Column::join([&input.predictions])?, counts.clone())?
            .with_lists("targets", Column::join([&input.targets])?, counts)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        (0..2).try_for_each(|list| self.format.screen(screen, list))
    }

    fn fold(&self, ious: &mut Partial, rows: &Rows) {
        for row in rows.iter() {
            let [x, y] = [0, 1].map(|list| self.format.rectangle(row.list(list)));
            ious.add(self.of(&x, &y), row.weight());
        }
    }
}

fn leading(shape: &[usize]) -> Result<&[usize]> {
    ensure!(shape.last() == Some(&4), Shape, "the boxes have shape {shape:?}; give [..., 4]");
    Ok(&shape[..shape.len() - 1])
}

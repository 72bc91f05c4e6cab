//! Boxes whose sides are parallel to the axes.

use burn::prelude::*;
use serde::Serialize;

use crate::Result;
use crate::custom::Screen;

/// What a box's four numbers are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum BoxFormat {
    /// Left, top, right and bottom.
    #[default]
    Xyxy,
    /// Left, top, width and height, as in COCO's files.
    Xywh,
    /// The centre's x and y, width and height.
    Cxcywh,
}

/// A box, with x before y. Its size is kept as it was given, since the corners would round it.
#[derive(Clone, Copy)]
pub(super) struct Rectangle {
    pub(super) low: [f64; 2],
    pub(super) high: [f64; 2],
    pub(super) size: [f64; 2],
}

impl BoxFormat {
    pub(super) fn rectangle(self, numbers: &[f64]) -> Rectangle {
        let along = |axis: usize| match (self, numbers[axis], numbers[axis + 2]) {
            (Self::Xyxy, low, high) => (low, high, high - low),
            (Self::Xywh, low, size) => (low, low + size, size),
            (Self::Cxcywh, centre, size) => (centre - size / 2.0, centre + size / 2.0, size),
        };
        let (x, y) = (along(0), along(1));
        Rectangle { low: [x.0, y.0], high: [x.1, y.1], size: [x.2, y.2] }
    }

    pub(super) fn rectangles(self, numbers: &[f64]) -> impl Iterator<Item = Rectangle> + Clone {
        numbers.chunks_exact(4).map(move |numbers| self.rectangle(numbers))
    }

    /// The low and the high corners of `[boxes, 4]`, each as `[boxes, 2]`.
    pub(super) fn corners(self, boxes: Tensor<2>) -> [Tensor<2>; 2] {
        let [first, second] = [0, 2].map(|start| boxes.clone().narrow(1, start, 2));
        match self {
            Self::Xyxy => [first, second],
            Self::Xywh => [first.clone(), first + second],
            Self::Cxcywh => [first.clone() - second.clone() / 2.0, first + second / 2.0],
        }
    }

    /// Refuses the batch unless a list holds boxes that are finite and not inside out.
    pub(super) fn screen(self, screen: &Screen, list: usize) -> Result<()> {
        let sound = |rectangle: Rectangle| {
            rectangle.size.iter().all(|&side| side >= 0.0)
                && (rectangle.area() + rectangle.low[0] + rectangle.low[1]).is_finite()
        };
        screen.require_list(
            list,
            |numbers| self.rectangles(numbers).all(sound),
            format_args!(
                "a box must be finite, with no negative width or height; these were read as \
                 {self:?}, so mend them or declare theirs in `with_format`"
            ),
        )
    }
}

impl Rectangle {
    pub(super) fn area(&self) -> f64 {
        self.size[0] * self.size[1]
    }

    /// The area that both cover.
    pub(super) fn intersection(&self, other: &Self) -> f64 {
        let side = |axis: usize| {
            (self.high[axis].min(other.high[axis]) - self.low[axis].max(other.low[axis])).max(0.0)
        };
        side(0) * side(1)
    }

    /// The size of the least box that holds both.
    pub(super) fn hull(&self, other: &Self) -> [f64; 2] {
        [0, 1]
            .map(|axis| self.high[axis].max(other.high[axis]) - self.low[axis].min(other.low[axis]))
    }
}

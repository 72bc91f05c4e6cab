//! Convolutions of any number of axes, as sliding windows and one product.

use burn_ir::{
    Conv1dOptionsIr, Conv2dOptionsIr, Conv3dOptionsIr, ConvTranspose1dOptionsIr,
    ConvTranspose2dOptionsIr, ConvTranspose3dOptionsIr, Unfold4dOpIr,
};
use reburn_graph::{Axes, Contraction, Graph, Shape, Value, Window};

/// The geometry of a convolution from an image to features. A transposed one runs the other way.
///
/// Padding after the axis is not needed: the shape of each result says how many windows there are.
pub(super) struct Conv {
    stride: Axes,
    padding: Axes,
    dilation: Axes,
    groups: usize,
}

macro_rules! from_options {
    ($($options:ty),+ => $before:expr) => {$(
        impl From<&$options> for Conv {
            fn from(options: &$options) -> Self {
                Self {
                    stride: options.stride[..].into(),
                    padding: options.padding.map($before)[..].into(),
                    dilation: options.dilation[..].into(),
                    groups: options.groups,
                }
            }
        }
    )+};
}

from_options!(Conv1dOptionsIr, Conv2dOptionsIr => |(before, _)| before);
from_options!(Conv3dOptionsIr, ConvTranspose1dOptionsIr => |both| both);
from_options!(ConvTranspose2dOptionsIr, ConvTranspose3dOptionsIr => |both| both);

/// The labels of the three arrays that a convolution relates.
struct Labels {
    patches: Axes,
    weight: Axes,
    features: Axes,
}

impl Conv {
    /// Features of `shape`.
    pub fn forward(&self, g: &mut Graph, image: Value, weight: Value, shape: &[usize]) -> Value {
        let windows = self.windows(g.shape(weight));
        let (image, weight) = (self.split(g, image, 1), self.split(g, weight, 0));
        let (patches, labels) = (g.unfold(image, &windows, &shape[2..]), self.labels());
        let product = Contraction::new(&labels.patches, &labels.weight, &labels.features);
        let features = g.contract(patches, weight, product);
        g.reshape(features, shape)
    }

    /// An image of `shape`: the transpose of [`Conv::forward`] in its image.
    pub fn transposed(
        &self,
        g: &mut Graph,
        features: Value,
        weight: Value,
        shape: &[usize],
    ) -> Value {
        let (windows, labels) = (self.windows(g.shape(weight)), self.labels());
        let (features, weight) = (self.split(g, features, 1), self.split(g, weight, 0));
        let product = Contraction::new(&labels.features, &labels.weight, &labels.patches);
        let patches = g.contract(features, weight, product);
        let image = g.fold(patches, &windows, &self.grouped(shape, 1));
        g.reshape(image, shape)
    }

    /// A weight of `shape`: the transpose of [`Conv::forward`] in its weight.
    pub fn weight(&self, g: &mut Graph, image: Value, features: Value, shape: &[usize]) -> Value {
        let (counts, labels) = (Shape::from(&g.shape(features)[2..]), self.labels());
        let (image, features) = (self.split(g, image, 1), self.split(g, features, 1));
        let patches = g.unfold(image, &self.windows(shape), &counts);
        let product = Contraction::new(&labels.patches, &labels.features, &labels.weight);
        g.contract(patches, features, product)
    }

    fn windows(&self, weight: &[usize]) -> Vec<Window> {
        let first = if self.groups == 1 { 2 } else { 3 };
        let window = |(i, &size)| Window {
            axis: first + i,
            size,
            stride: self.stride[i],
            dilation: self.dilation[i],
            padding: self.padding[i],
        };
        weight[2..].iter().enumerate().map(window).collect()
    }

    fn labels(&self) -> Labels {
        let (batch, input, output, rank) = ([0], [2], [3], self.stride.len());
        let group: &[usize] = if self.groups == 1 { &[] } else { &[1] };
        let spatial: Axes = (4..4 + 2 * rank).collect();
        let (places, offsets) = spatial.split_at(rank);
        Labels {
            patches: [&batch, group, &input, places, offsets].concat().into(),
            weight: [group, &output, &input, offsets].concat().into(),
            features: [&batch, group, &output, places].concat().into(),
        }
    }

    /// `shape` with the channels on `axis` split into groups, if there are several.
    fn grouped(&self, shape: &[usize], axis: usize) -> Shape {
        let mut shape = Shape::from(shape);
        if self.groups != 1 {
            shape[axis] /= self.groups;
            shape.insert(axis, self.groups);
        }
        shape
    }

    fn split(&self, g: &mut Graph, x: Value, axis: usize) -> Value {
        g.reshape(x, &self.grouped(g.shape(x), axis))
    }
}

/// Each patch of an image as a column.
pub(super) fn columns(g: &mut Graph, image: Value, op: &Unfold4dOpIr) -> Value {
    let windows = [0, 1].map(|i| Window {
        axis: 2 + i,
        size: op.kernel_size[i],
        stride: op.options.stride[i],
        dilation: op.options.dilation[i],
        padding: op.options.padding[i],
    });
    let counts = windows.map(|window| {
        let (len, extent) = (g.shape(image)[window.axis], window.dilation * (window.size - 1) + 1);
        (len + 2 * window.padding).checked_sub(extent).map_or(0, |room| room / window.stride + 1)
    });
    let patches = g.unfold(image, &windows, &counts);
    g.permute(patches, &[0, 1, 4, 5, 2, 3])
}

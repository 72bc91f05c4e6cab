//! Convolutions of any number of axes, as sliding windows and one product.

use smallvec::SmallVec;

use crate::{Axes, Contraction, Graph, Shape, Value, Window};

/// `(image, weight) -> features`, without a bias.
///
/// The image is `[batch, channels, lengths..]` and the weight `[outputs, channels / groups, sizes..]`.
/// The features are `[batch, outputs, places..]`. If there are several groups they keep an axis of their
/// own after the batch, since passes would not see a merge of the two under the name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// The distance between windows, along each spatial axis.
    pub stride: Axes,
    /// The zeros before and after each spatial axis.
    pub padding: SmallVec<[(usize, usize); 3]>,
    /// The distance between a window's elements, along each spatial axis.
    pub dilation: Axes,
    /// The number of groups of channels that don't see each other.
    pub groups: usize,
}

/// The labels of the three arrays that a convolution relates.
struct Labels {
    patches: Axes,
    weight: Axes,
    features: Axes,
}

impl Convolution {
    pub(super) fn decompose(&self, g: &mut Graph, image: Value, weight: Value) -> Value {
        let windows = self.windows(g.shape(weight));
        let count = |((window, len), (before, after)): ((&Window, &usize), &(usize, usize))| {
            let extent = (window.dilation * window.size + 1).saturating_sub(window.dilation);
            (before + len + after).checked_sub(extent).map_or(0, |room| room / window.stride + 1)
        };
        let axes = windows.iter().zip(&g.shape(image)[2..]).zip(&self.padding);
        let counts: Shape = axes.map(count).collect();
        let (image, weight) = (self.split(g, image, 1), self.split(g, weight, 0));
        let (patches, labels) = (g.unfold(image, &windows, &counts), self.labels());
        let product = Contraction::new(&labels.patches, &labels.weight, &labels.features);
        g.contract(patches, weight, product)
    }

    /// An image of `shape`: the transpose of the convolution in its image.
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

    /// A weight of `shape`: the transpose of the convolution in its weight.
    pub fn weight(&self, g: &mut Graph, image: Value, features: Value, shape: &[usize]) -> Value {
        let (counts, labels) = (Shape::from(&g.shape(features)[2..]), self.labels());
        let (image, features) = (self.split(g, image, 1), self.split(g, features, 1));
        let patches = g.unfold(image, &self.windows(shape), &counts);
        let product = Contraction::new(&labels.patches, &labels.features, &labels.weight);
        g.contract(patches, features, product)
    }

    fn windows(&self, weight: &[usize]) -> Vec<Window> {
        let first = if self.groups == 1 { 2 } else { 3 };
        let window = |(i, &size): (usize, _)| Window {
            axis: first + i,
            size,
            stride: self.stride[i],
            dilation: self.dilation[i],
            padding: self.padding[i].0,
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

//! Convolutions, and the patches that they read.

use burn_ir::{
    Conv1dOptionsIr, Conv2dOptionsIr, Conv3dOptionsIr, ConvTranspose1dOptionsIr,
    ConvTranspose2dOptionsIr, ConvTranspose3dOptionsIr, Unfold4dOpIr,
};
use reburn_graph::{Convolution, Graph, Name, Value, Window, rely};

/// burn's options for a convolution, or for its transpose.
pub(super) trait Options {
    fn convolution(&self) -> Convolution;
}

macro_rules! options {
    ($($options:ty),+ => $ends:expr) => {$(
        impl Options for $options {
            fn convolution(&self) -> Convolution {
                Convolution {
                    stride: self.stride[..].into(),
                    padding: self.padding.map($ends)[..].into(),
                    dilation: self.dilation[..].into(),
                    groups: self.groups,
                }
            }
        }
    )+};
}

options!(Conv1dOptionsIr, Conv2dOptionsIr => |ends| ends);
options!(Conv3dOptionsIr, ConvTranspose1dOptionsIr => |both| (both, both));
options!(ConvTranspose2dOptionsIr, ConvTranspose3dOptionsIr => |both| (both, both));

/// Features of `shape`.
pub(super) fn forward(
    op: &Convolution,
    g: &mut Graph,
    image: Value,
    weight: Value,
    shape: &[usize],
) -> Value {
    let features = g.composite(Name::Convolution(op.clone()), &[image, weight])[0];
    g.reshape(features, shape)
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
        rely::on_lengths([len]);
        (len + 2 * window.padding).checked_sub(extent).map_or(0, |room| room / window.stride + 1)
    });
    let patches = g.unfold(image, &windows, &counts);
    g.permute(patches, &[0, 1, 4, 5, 2, 3])
}

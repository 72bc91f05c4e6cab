//! The composites that burn has kernels for.

use burn::backend::Dispatch as D;
use burn::backend::ops::ModuleOps;
use burn::tensor::ops::ConvOptions;
use reburn_graph::{Composite, Convolution, DType, Name, Shape, Type};

use super::Replay;
use super::plan::{Lazy, Planner};

impl Replay {
    /// Whether burn's own kernel gives the decomposition's answer, with less work.
    pub fn has_kernel(composite: &Composite, operands: &[Type]) -> bool {
        match &composite.name {
            // flex gives zeros for a query that holds NaN.
            Name::Attention(_) => false,
            Name::Gradient(_) => false,
            // A weight for each row would have to become groups, which are slower than one batched
            // product. Backends differ in how they add up half floats.
            Name::Convolution(op) => {
                (1..=3).contains(&op.stride.len())
                    && composite.mapped.iter().all(|rows| !rows[1])
                    && matches!(operands[0].dtype, DType::F32 | DType::F64)
                    && operands.iter().all(|ty| ty.count() > 0)
            }
        }
    }
}

impl Planner<'_> {
    /// A composite that [`Replay::has_kernel`] accepted.
    pub(super) fn kernel(
        &mut self,
        composite: &Composite,
        args: &[Lazy],
        types: &[&Type],
    ) -> Vec<Lazy> {
        match &composite.name {
            Name::Attention(_) | Name::Gradient(_) => {
                unreachable!("the burn engine declines {composite}")
            }
            Name::Convolution(op) => vec![self.convolution(op, &args[0], &args[1], types[0])],
        }
    }

    /// The rows of every `vmap` join the batch.
    fn convolution(&mut self, op: &Convolution, image: &Lazy, weight: &Lazy, ty: &Type) -> Lazy {
        let axes = op.stride.len();
        let (rows, sample) = image.ty.shape.split_at(image.ty.rank() - axes - 1);
        let batch = rows.iter().product();
        let features: Shape =
            [&[batch, weight.ty.shape[0]], &ty.shape[ty.rank() - axes..]].concat().into();
        let args = [
            self.tensor(image, &[&[batch], sample].concat()),
            self.tensor(weight, &weight.ty.shape),
        ];
        let op = op.clone();
        let result = self.call(args, &features, move |[image, weight]| match axes {
            1 => D::conv1d(image, weight, None, options(&op)),
            2 => D::conv2d(image, weight, None, options(&op)),
            _ => D::conv3d(image, weight, None, options(&op)),
        });
        Lazy::dense(result, ty.clone())
    }
}

fn options<const N: usize>(op: &Convolution) -> ConvOptions<N> {
    ConvOptions {
        stride: std::array::from_fn(|axis| op.stride[axis]),
        padding: std::array::from_fn(|axis| op.padding[axis]),
        dilation: std::array::from_fn(|axis| op.dilation[axis]),
        groups: op.groups,
    }
}

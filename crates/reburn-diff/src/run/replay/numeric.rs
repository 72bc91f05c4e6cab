//! Factorisations and Fourier transforms, which go through the host.

use burn::backend::DispatchTensor as Tensor;
use burn::tensor::Device;
use reburn_graph::{Array, Numeric, RunError, Shape, Type};

use super::control::Nested;
use super::plan::{Boundary, Lazy, Planner};
use super::script::Action;
use crate::compat::convert::{from_array, to_array};

pub(super) struct OnHost {
    op: Numeric,
    /// A tensor's own shape may have fewer axes.
    shapes: Vec<Shape>,
    results: Vec<Type>,
    device: Device,
}

impl Planner<'_> {
    pub(super) fn numeric(&mut self, op: Numeric, args: &[Lazy], types: &[&Type]) -> Vec<Lazy> {
        let call = OnHost {
            op,
            shapes: args.iter().map(|arg| arg.ty.shape.clone()).collect(),
            results: types.iter().map(|&ty| ty.clone()).collect(),
            device: self.target.device.clone(),
        };
        let args: Vec<_> = args.iter().map(|arg| self.send(arg, Boundary::Portable)).collect();
        let (slots, results): (Vec<_>, _) =
            types.iter().map(|ty| self.receive(ty, Boundary::Portable)).unzip();
        self.line(Action::Nested(Box::new(Nested::OnHost(call))), &args, &slots);
        results
    }
}

impl OnHost {
    pub fn run(&self, args: Vec<Tensor>) -> Result<Vec<Tensor>, RunError> {
        let shaped = |mut array: Array, shape: Shape| {
            array.ty.shape = shape;
            array
        };
        let read = args.into_iter().map(to_array).zip(self.shapes.iter().cloned());
        let args: Vec<_> = read.map(|(array, shape)| shaped(array, shape)).collect();
        // A device without f64 holds f32 in its place.
        let types: Vec<_> = self.results.iter().map(|ty| ty.with_dtype(args[0].ty.dtype)).collect();
        let results = self.op.evaluate(&Vec::from_iter(&args), &Vec::from_iter(&types))?;
        let write =
            |(array, ty)| from_array(shaped(array, Boundary::Portable.shape(ty)), &self.device);
        Ok(results.into_iter().zip(&types).map(write).collect())
    }
}

//! Dense Jacobians: one derivative product for each row of an identity matrix, or for each
//! colour if the matrix is sparse.

use std::sync::Arc;

use super::{Result, try_build};
use crate::{Batch, Compare, DType, Graph, Type, Value};

/// The direction of differentiation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// One pass for each element of the input.
    Forward,
    /// One pass for each element of the output.
    Reverse,
}

impl Graph {
    /// Appends the Jacobian of `body` at `args`, as a matrix. `body` has one output, a vector, and
    /// is differentiated in its first input, also a vector.
    pub fn jacobian(&mut self, body: &Graph, args: &[Value], mode: Mode) -> Result<Value> {
        let product = product(body, mode)?;
        if let Some(matrix) = self.jacobian_by_colours(&product, args, mode) {
            return Ok(matrix);
        }
        let seed = product.ty(product.inputs()[args.len()]);
        let len = seed.count();
        let [rows, columns] = [0, 1].map(|axis| self.iota(axis, Type::new(DType::I32, [len, len])));
        let diagonal = self.compare(Compare::Eq, rows, columns);
        let identity = Batch::Rows(self.cast(diagonal, seed.dtype));
        let args: Vec<_> = args.iter().copied().map(Batch::Shared).chain([identity]).collect();
        let products = self.batch(&product, &args, len)[0];
        Ok(if mode == Mode::Forward { self.permute(products, &[1, 0]) } else { products })
    }
}

/// `(args.., seed) ->` the Jacobian of `body`, or in reverse mode its transpose, times the seed.
pub(crate) fn product(body: &Graph, mode: Mode) -> Result<Arc<Graph>> {
    let seed = if mode == Mode::Forward { body.inputs()[0] } else { body.outputs()[0] };
    try_build(&body.types(&[body.inputs(), &[seed]].concat()), |g, mut args| {
        let mut seeds = vec![None; args.len() - 1];
        seeds[0] = args.pop();
        let (product, like) = match mode {
            Mode::Forward => g.jvp(body, &args, &seeds).map(|(ys, dys)| (dys[0], ys[0]))?,
            Mode::Reverse => {
                let wanted = super::present(&seeds);
                (g.vjp(body, &args, &wanted, &seeds[..1])?.1[0], args[0])
            }
        };
        Ok(vec![g.or_zeros(product, like)])
    })
}

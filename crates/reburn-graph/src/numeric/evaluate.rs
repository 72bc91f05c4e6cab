//! The family on arrays.

use reburn_numeric::{Kernel, Layout, Operand, OutOfMemory, run_f32, run_f64};

use super::Numeric;
use super::matrix::sides;
use crate::{Array, Data, Results, RunError, Type, interpret};

impl From<OutOfMemory> for RunError {
    fn from(OutOfMemory { bytes }: OutOfMemory) -> Self {
        Self::OutOfMemory { bytes }
    }
}

impl Numeric {
    /// Its results, of these types. At a tie it takes no limit.
    pub fn evaluate(self, args: &[&Array], types: &[&Type]) -> Result<Results<Array>, RunError> {
        let Self::Kernel(kernel) = self else {
            let (operands, args): (Vec<_>, Vec<_>) =
                args.iter().map(|&x| (x.ty.clone(), x.clone())).unzip();
            let body = self.expansion(&operands).expect("only a kernel has no expansion");
            return Ok(interpret(&body, &args)?.into());
        };
        let call = Call { kernel, args, types };
        if let Data::F64(_) = args[0].data {
            call.run(run_f64, |data| if let Data::F64(data) = data { data } else { &[] }, Data::F64)
        } else {
            call.run(run_f32, |data| if let Data::F32(data) = data { data } else { &[] }, Data::F32)
        }
    }
}

struct Call<'a> {
    kernel: Kernel,
    args: &'a [&'a Array],
    types: &'a [&'a Type],
}

type Run<T> = fn(Kernel, &[Operand<'_, T>], &mut [&mut [T]], usize) -> Result<(), OutOfMemory>;

impl Call<'_> {
    fn run<T: Clone + Default>(
        self,
        run: Run<T>,
        elements: fn(&Data) -> &[T],
        data: fn(Vec<T>) -> Data,
    ) -> Result<Results<Array>, RunError> {
        let layout = |x: &Array| Layout { shape: sides(&x.ty.shape), column_major: false };
        let operands: Vec<_> = self.args.iter().map(|x| (layout(x), elements(&x.data))).collect();
        let mut results: Vec<_> =
            self.types.iter().map(|ty| vec![T::default(); ty.count()]).collect();
        let mut slices: Vec<_> = results.iter_mut().map(Vec::as_mut_slice).collect();
        if self.args.iter().all(|x| x.ty.count() > 0) {
            run(self.kernel, &operands, &mut slices, 1)?;
        }
        let array = |(elements, &ty): (_, &&Type)| Array { ty: ty.clone(), data: data(elements) };
        Ok(results.into_iter().zip(self.types).map(array).collect())
    }
}

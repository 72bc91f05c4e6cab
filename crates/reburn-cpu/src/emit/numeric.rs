//! The command of a kernel on whole matrices.

use reburn_numeric::{Kernel, Layout};
use reburn_plan::view::View;

use super::Emitter;
use crate::command::Command;
use crate::kernels::numeric::Numeric;

impl Emitter<'_> {
    pub(super) fn numeric(
        &mut self,
        kernel: Kernel,
        args: &[(View, Layout)],
        results: &[View],
    ) -> Command {
        let (last, Layout { shape, .. }) = &args[args.len() - 1];
        let count = last.count() / (shape[0] * shape[1]);
        let numeric = Numeric {
            kernel,
            elem: self.elem(last),
            count,
            args: args.iter().map(|(view, layout)| (self.address(view), *layout)).collect(),
            results: results
                .iter()
                .map(|view| (self.address(view), view.count() / count))
                .collect(),
            threads: self
                .options
                .hardware()
                .threads_for(kernel.cycles(*shape).saturating_mul(count)),
        };
        Command::Numeric(self.boxed(numeric, 0))
    }
}

//! All that can be read of a tree but its tensors: whatever else a closure could depend on.
//!
//! burn gives no access to a module's plain fields, but every module is `Debug`. That text names its
//! parameters too, so it can be held against a walk through the module. If the two disagree, the
//! module hides something.

use std::fmt::{Arguments, Debug, Write};

use burn::backend::TensorMetadata;
use burn::module::{LoraAdapter, Reparameterization};
use burn_ir::{NumericOperationIr, OperationIr};

use super::Model;
use super::model::{self, Field};
use crate::raw;
use crate::trace::capture::{self, Loan};
use crate::trace::statistics::Refresh;

/// How burn starts to print a parameter or a flag. It ends at the next closing brace.
const PARAM: &str = "Param: ";
/// How burn starts to print a running statistic.
const CELL: &str = "RunningState {";
/// A tensor, whose values are never printed, and the ways in which `Debug` says that there is more.
const OMISSIONS: [&str; 5] = ["BridgeTensor {", "...", ".. }", "..)", "..]"];

/// A description that differs whenever two trees' settings do, if it is complete.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    text: String,
    incomplete: bool,
}

impl Structure {
    /// Whether every field could be read.
    pub fn is_complete(&self) -> bool {
        !self.incomplete
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn note(&mut self, fact: Arguments<'_>) {
        write!(self.text, "{fact}\0").expect("writing to a string succeeds");
    }

    /// Notes a value in which a walk finds so many parameters, flags and running statistics.
    pub(super) fn value(&mut self, value: &dyn Debug, walked: usize) {
        let (text, mut printed) = (format!("{value:?}"), 0);
        let start = self.text.len();
        // Ids and pending updates are left out: the two sides of a branch may differ in them.
        for (i, part) in text.split(CELL).enumerate() {
            let part = if i == 0 { part } else { after_braces(part) };
            for (j, part) in part.split(PARAM).enumerate() {
                let rest = part.split_once('}').filter(|_| j > 0).map_or(part, |(_, rest)| rest);
                self.text.push_str(rest);
                printed += usize::from(j > 0);
            }
            printed += usize::from(i > 0);
        }
        let omits = OMISSIONS.iter().any(|omission| self.text[start..].contains(omission));
        self.incomplete |= omits || printed != walked;
        self.text.push('\0');
    }

    /// Notes a module. Only one whose tensors have their true rank can be run or displayed.
    pub(super) fn module<M: Model>(&mut self, module: &M, has_true_ranks: bool) {
        // `Debug` doesn't show a parameter's reparameterisation, so what is inside one isn't counted.
        let (mut walked, mut depth, mut has_lora) = (0, 0_usize, false);
        model::visit(module, &mut |field| match field {
            Field::Enter { name, container: "Reparameterization" } => {
                depth += 1;
                has_lora |= name == LoraAdapter::NAME;
                self.incomplete |= name != LoraAdapter::NAME && name != Refresh::NAME;
            }
            Field::Enter { .. } => depth += usize::from(depth > 0),
            Field::Exit => depth = depth.saturating_sub(1),
            Field::Flag(..) | Field::Tensor(_) => walked += usize::from(depth == 0),
        });
        self.value(module, walked);
        if has_true_ranks {
            // A `Debug` written by hand can leave a field out without a sign. This may still show it.
            self.note(format_args!("{module}"));
        }
        match has_lora {
            true if has_true_ranks => self.lora_scales(module),
            true => self.incomplete = true,
            false => {}
        }
    }

    /// Nothing prints the scale of a LoRA adapter, but merging it multiplies by that number.
    fn lora_scales<M: Model>(&mut self, module: &M) {
        let mut device = None;
        model::visit(module, &mut |field| {
            if let Field::Tensor(param) = field {
                device.get_or_insert_with(|| param.tensor());
            }
        });
        let Some(real) = device.filter(|tensor| !capture::is_traced(tensor)) else { return };
        let loan = Loan::like(&raw::device(&real).without_autodiff());
        let merged = loan.device.capture_scope(|scope| {
            let mut stand_in = |_, old: raw::Raw| match old.dtype() {
                dtype if dtype.is_float() => capture::empty(&loan.device, old.shape(), dtype),
                _ => old,
            };
            model::map(module.valid(), &mut stand_in, &[]).materialize();
            scope.complete([], [])
        });
        for operation in merged.expect("a lent capture device opens a scope").graph.operations {
            if let OperationIr::NumericFloat(_, NumericOperationIr::MulScalar(scaled)) = operation {
                self.note(format_args!("{:?}", scaled.rhs));
            }
        }
    }
}

/// What follows the braces that are open at the start of `text`.
fn after_braces(text: &str) -> &str {
    let mut depth = 1;
    let closes = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    };
    text.split_once(closes).map_or(text, |(_, rest)| rest)
}

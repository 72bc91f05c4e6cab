//! All that can be read of a tree but its tensors: whatever else a closure could depend on.
//!
//! burn gives no access to a module's plain fields, but every module is `Debug`. That text names its
//! parameters too, so it can be held against a walk through the module. If the two disagree, the
//! module hides something.

use std::fmt::{Arguments, Debug, Write};

use burn::module::{LoraAdapter, Reparameterization};

use super::Model;
use crate::compat::hook::Hook;
use crate::compat::module::AnyModule;
use crate::compat::printing;
use crate::compat::walk::{self, Field, REPARAMETERIZATION};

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
        // Ids and pending updates are left out: the two sides of a branch may differ in them.
        self.incomplete |= printing::settings(value, &mut self.text) != Some(walked);
        self.text.push('\0');
    }

    /// Notes a module. Only one whose tensors have their true rank can be run or displayed.
    pub(super) fn module<M: Model>(&mut self, module: &M, has_true_ranks: bool) {
        // `Debug` doesn't show a parameter's reparameterisation, so what is inside one isn't counted.
        let (mut walked, mut depth, mut tensors, mut bases) = (0, 0_usize, 0, Vec::new());
        walk::visit(module, &mut |field| match field {
            Field::Enter { name, container: REPARAMETERIZATION } => {
                depth += 1;
                bases.extend((name == LoraAdapter::NAME).then(|| tensors - 1));
                self.incomplete |= name != LoraAdapter::NAME && name != Hook::NAME;
            }
            Field::Enter { .. } => depth += usize::from(depth > 0),
            Field::Exit => depth = depth.saturating_sub(1),
            Field::Flag(..) => walked += usize::from(depth == 0),
            Field::Tensor(_) => (walked, tensors) = (walked + usize::from(depth == 0), tensors + 1),
        });
        self.value(module, walked);
        if has_true_ranks {
            // A `Debug` written by hand can leave a field out without a sign. This may still show it.
            self.note(format_args!("{module}"));
        }
        self.incomplete |= !bases.is_empty() && !has_true_ranks;
        if !bases.is_empty() && !self.incomplete {
            let scales = printing::lora_scales(AnyModule::new(module.clone()), &bases);
            scales.iter().for_each(|scale| self.note(format_args!("{:x}", scale.to_bits())));
        }
    }
}

//! Tensors and burn's modules as trees.
//!
//! burn makes a tensor a module with nothing in it, so one implementation covers both and tells
//! them apart at run time.

use burn::backend::TensorMetadata;

use super::flat::{Builder, Leaf, Rebuild, Role, Visitor};
use super::ties::Site;
use super::{Model, Tree};
use crate::compat::capture;
use crate::compat::module::AnyModule;
use crate::compat::raw::Raw;
use crate::compat::walk::{
    Field, OnField, Outline, as_tensor, edit, is_tensor, map, set_tensor, visit,
};

/// The marker of a tree that is one tensor or one module.
pub enum Whole {}

impl<M: Model> Tree<Whole> for M {
    fn visit_tree(&self, visitor: &mut Visitor) {
        if let Some(tensor) = as_tensor(self) {
            let role = if tensor.dtype().is_float() { Role::Variable } else { Role::Fixed };
            return visitor.push(Leaf::new(tensor, role, None));
        }
        assert!(
            !is_tensor::<M>(),
            "reburn takes tensors of rank 1 to 8, not {}",
            std::any::type_name::<M>()
        );
        if let Some(structure) = &mut visitor.structure {
            structure.module(self, !visitor.stacked);
        }
        collect(&|field| visit(self, field), &|| drop(self.valid()), visitor);
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        if as_tensor(self).is_some() {
            let mut tensor = self.clone();
            set_tensor(&mut tensor, builder.tensor());
            return tensor;
        }
        let Outline { count, flags } = Outline::of(|on_field| visit(self, on_field));
        let (first, leaves) = builder.take(count);
        let is_cell = |leaf: &Leaf| leaf.role == Role::Statistic;
        let fill = |module, chosen| map(module, &mut filling(&leaves, chosen), &flags);
        let (built, shares) = match builder.rebuild {
            Rebuild::Converted(converter) => {
                let mut share = |i, leaf: &mut Leaf| builder.share_stand_in(first + i, leaf);
                let module = AnyModule::new(self.clone());
                let module = (converter.module)(module, leaves.clone(), &flags, &mut share);
                (module.into_typed().expect("a module keeps its type"), false)
            }
            // `valid` gives running statistics cells of their own, and switches every flag off.
            Rebuild::Real if leaves.iter().any(is_cell) => {
                (fill(self.valid(), |_| true), builder.shares())
            }
            Rebuild::Real | Rebuild::Traced => {
                (fill(self.clone(), |leaf| leaf.role != Role::Statistic), builder.shares())
            }
            Rebuild::WriteStatistics => return fill(self.clone(), is_cell),
        };
        if !shares && !leaves.iter().any(|leaf| leaf.renamed) {
            return built;
        }
        edit(built, &mut |i, param| {
            leaves[i].id.into_iter().for_each(|id| param.set_id(id));
            if shares && !is_cell(&leaves[i]) {
                builder.share_param(first + i, &leaves[i], param);
            }
        })
    }
}

/// For [`map`]: the tensors of those leaves that `chosen` accepts.
pub(crate) fn filling(leaves: &[Leaf], chosen: fn(&Leaf) -> bool) -> impl FnMut(usize, Raw) -> Raw {
    move |i, old| if chosen(&leaves[i]) { leaves[i].tensor.clone() } else { old }
}

/// Gives `visitor` the leaves of one module.
fn collect(walk: &dyn Fn(OnField<'_>), flush: &dyn Fn(), visitor: &mut Visitor) {
    let first = visitor.leaves.len();
    let (mut sites, mut untrained, mut trains) = (Vec::new(), Vec::new(), false);
    walk(&mut |field| match field {
        Field::Enter { name, .. } => visitor.enter(&name),
        Field::Exit => visitor.exit(),
        Field::Flag(_, enabled) => {
            trains = enabled;
            visitor.note(format_args!("{enabled}"));
        }
        Field::Tensor(param) => {
            let tensor = param.tensor();
            let role = if param.is_trainable() { Role::Variable } else { Role::Fixed };
            untrained
                .extend((role == Role::Fixed && tensor.dtype().is_float()).then(|| param.boxed()));
            sites.push(Site { address: param.address(), trains });
            visitor.push(Leaf::new(tensor, role, Some(param.id())));
        }
    });

    // A running statistic shows itself as a parameter, but as a new one on each walk. This
    // tells whether there are real ones.
    let mut find_statistics = || {
        let (mut leaves, mut is_real) = (visitor.leaves[first..].iter_mut().zip(&sites), false);
        walk(&mut |field| {
            if let Field::Tensor(param) = field
                && let Some((leaf, site)) = leaves.next()
                && leaf.role != Role::Variable
                && site.address != param.address()
            {
                (leaf.role, leaf.tensor) = (Role::Statistic, param.tensor());
                is_real = !capture::is_traced(&leaf.tensor);
            }
        });
        is_real
    };
    // burn holds a real module's latest statistics back until something asks for them.
    if !untrained.is_empty() && find_statistics() {
        flush();
        find_statistics();
    }
    visitor.ties.find(&mut visitor.leaves, first, &sites, usize::from(visitor.stacked));
}

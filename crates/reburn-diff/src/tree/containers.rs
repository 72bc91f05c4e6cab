//! Trees made of trees.

use super::Tree;
use super::flat::{Builder, Visitor};

fn visit_all<'a, T: Tree<K> + 'a, K>(
    items: impl ExactSizeIterator<Item = &'a T>,
    visitor: &mut Visitor,
) {
    visitor.note(format_args!("{}", items.len()));
    items.enumerate().for_each(|(i, item)| visitor.field(i, item));
}

impl<T: Tree<K>, K> Tree<Vec<K>> for Vec<T> {
    fn visit_tree(&self, visitor: &mut Visitor) {
        visit_all(self.iter(), visitor);
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        self.iter().map(|item| item.rebuild_tree(builder)).collect()
    }
}

impl<T: Tree<K>, K, const N: usize> Tree<[K; N]> for [T; N] {
    fn visit_tree(&self, visitor: &mut Visitor) {
        visit_all(self.iter(), visitor);
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        self.each_ref().map(|item| item.rebuild_tree(builder))
    }
}

impl<T: Tree<K>, K> Tree<Option<K>> for Option<T> {
    fn visit_tree(&self, visitor: &mut Visitor) {
        visitor.note(format_args!("{}", self.is_some()));
        self.iter().for_each(|item| item.visit_tree(visitor));
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        self.as_ref().map(|item| item.rebuild_tree(builder))
    }
}

/// Calls `$apply!` for each size of tuple, with a type, a marker and an index for each field.
macro_rules! for_each_tuple {
    ($apply:ident) => {
        $apply!();
        $apply!(A KA 0);
        $apply!(A KA 0, B KB 1);
        $apply!(A KA 0, B KB 1, C KC 2);
        $apply!(A KA 0, B KB 1, C KC 2, D KD 3);
        $apply!(A KA 0, B KB 1, C KC 2, D KD 3, E KE 4);
        $apply!(A KA 0, B KB 1, C KC 2, D KD 3, E KE 4, F KF 5);
        $apply!(A KA 0, B KB 1, C KC 2, D KD 3, E KE 4, F KF 5, G KG 6);
        $apply!(A KA 0, B KB 1, C KC 2, D KD 3, E KE 4, F KF 5, G KG 6, H KH 7);
    };
}
pub(super) use for_each_tuple;

macro_rules! tree {
    ($($T:ident $K:ident $i:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($T: Tree<$K>, $K),*> Tree<($($K,)*)> for ($($T,)*) {
            fn visit_tree(&self, visitor: &mut Visitor) {
                $(visitor.field($i, &self.$i);)*
            }

            fn rebuild_tree(&self, builder: &mut Builder) -> Self {
                ($(self.$i.rebuild_tree(builder),)*)
            }
        }
    };
}
for_each_tuple!(tree);

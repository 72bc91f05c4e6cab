//! The same operations with other lengths and scalars.

use std::sync::Arc;

use crate::{Array, Control, Name, Op, Scalar};

/// What to put in place of each number that a change of shape can reach.
pub trait Substitution {
    /// For the length of an axis or a loop, or for the start of a slice or a pad.
    fn length(&mut self, len: usize) -> usize;

    /// For the element of a fill.
    fn scalar(&mut self, scalar: Scalar) -> Scalar;

    /// For the table of a constant, which stays unless this replaces it.
    fn table(&mut self, _table: &mut Arc<Array>) {}
}

impl Op {
    /// Replaces its own numbers and those of its graphs.
    pub(crate) fn substitute(&mut self, by: &mut impl Substitution) {
        match self {
            Self::Fill(scalar) => *scalar = by.scalar(*scalar),
            Self::Constant(table) => by.table(table),
            Self::Slice(spans) | Self::Pad(spans) => {
                spans.iter_mut().for_each(|span| span.start = by.length(span.start));
            }
            Self::Control(control) => {
                *control = control.map_bodies(|body| body.substituted(by));
                if let Control::Scan(scan) = control {
                    scan.length = by.length(scan.length);
                }
            }
            Self::Composite(composite) | Self::Kernel(composite) => {
                if let Name::Gradient(gradient) = &mut Arc::make_mut(composite).name {
                    gradient.function = Arc::new(gradient.function.substituted(by));
                }
            }
            _ => {}
        }
    }
}

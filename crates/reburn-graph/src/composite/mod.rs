//! Composites: compositions of primitives that keep a name, for engines with a kernel for the whole.
//!
//! The decomposition stands in the graph as ordinary nodes, and an [`Op::Composite`] after it names
//! their results. So it needs no rules of its own, and shares work like any other nodes: a convolution
//! and its derivatives of every order unfold an image once, and fold its cotangent once.
//! Only a [`Gradient`] has a rule, which reverse mode may prefer to its decomposition.

mod attention;
mod convolution;
mod gradient;

use std::sync::Arc;

pub use self::attention::Attention;
pub use self::convolution::Convolution;
pub use self::gradient::Gradient;
use crate::{Batch, Graph, Op, Type, Value};

/// A named function, and how `vmap` has mapped it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Composite {
    /// What one row computes.
    pub name: Name,
    /// For each `vmap`, outermost first, the operands that it gave a first axis. It gave one to
    /// every result.
    pub mapped: Vec<Vec<bool>>,
}

/// The functions that have a name, with their settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Name {
    Attention(Attention),
    Convolution(Convolution),
    Gradient(Gradient),
}

impl Name {
    /// Appends the definition.
    fn decompose(&self, g: &mut Graph, operands: &[Value]) -> Vec<Value> {
        match self {
            Self::Attention(op) => vec![op.decompose(g, operands)],
            Self::Convolution(op) => vec![op.decompose(g, operands[0], operands[1])],
            Self::Gradient(op) => op.decompose(g, operands),
        }
    }
}

impl Composite {
    /// The definition, as a graph of primitives from operands of these types.
    pub fn decomposition(&self, operands: &[Type]) -> Graph {
        under_vmaps(&self.mapped, operands, &|g, operands| self.name.decompose(g, operands))
    }

    /// The same function under one more `vmap`, which gives rows to the marked operands.
    pub(crate) fn with_rows(&self, rows: Vec<bool>) -> Self {
        let mapped = [rows].into_iter().chain(self.mapped.iter().cloned()).collect();
        Self { name: self.name.clone(), mapped }
    }
}

impl Graph {
    /// Appends a decomposition and its name, and returns the results.
    pub fn composite(&mut self, name: Name, operands: &[Value]) -> Vec<Value> {
        let defined = name.decompose(self, operands);
        self.name(name, operands, &defined)
    }

    fn name(&mut self, name: Name, operands: &[Value], defined: &[Value]) -> Vec<Value> {
        let op = Op::Composite(Arc::new(Composite { name, mapped: Vec::new() }));
        self.push_node(op, &[operands, defined].concat(), self.types(defined)).results().collect()
    }
}

/// The graph, from operands of these types, of what `row` appends for one row of each `vmap`.
fn under_vmaps(
    mapped: &[Vec<bool>],
    types: &[Type],
    row: &dyn Fn(&mut Graph, &[Value]) -> Vec<Value>,
) -> Graph {
    let mut g = Graph::new();
    let operands = g.inputs_of(types);
    let results = match mapped.split_first() {
        None => row(&mut g, &operands),
        Some((rows, inner)) => {
            let (mut args, mut of_row, mut len) = (Vec::new(), Vec::new(), 0);
            for ((&x, ty), &has_rows) in operands.iter().zip(types).zip(rows) {
                args.push(if has_rows { Batch::Rows(x) } else { Batch::Shared(x) });
                of_row.push(if has_rows { ty.row() } else { ty.clone() });
                len = if has_rows { ty.shape[0] } else { len };
            }
            g.batch(&under_vmaps(inner, &of_row, row), &args, len)
        }
    };
    g.finish(results)
}

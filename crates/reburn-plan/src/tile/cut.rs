//! The graph of one tile: a region's operations, on fewer rows.

use reburn_graph::{Graph, Node, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::classes::{Class, Classed};

/// So many rows of a class.
#[derive(Clone, Copy)]
pub struct Cut {
    pub class: Class,
    pub rows: usize,
}

impl Cut {
    /// The graph of these nodes, which read nothing but `inputs` and each other.
    pub fn graph<'a>(
        self,
        at: Classed<'a>,
        inputs: &[Value],
        nodes: impl Iterator<Item = &'a Node>,
        outputs: &[Value],
    ) -> Graph {
        let (mut tile, mut copies) = (Graph::new(), FxHashMap::default());
        let count = inputs.len() + nodes.size_hint().1.unwrap_or(0);
        tile.reserve(count);
        copies.reserve(count);
        copies.extend(inputs.iter().map(|&input| (input, tile.input(self.ty(at, input)))));
        for node in nodes {
            let op = match (&node.op, at.bodies(node)) {
                (Op::Control(control), Some(bodies)) => {
                    let mut bodies = bodies.into_iter();
                    Op::Control(control.map_bodies(|body| {
                        let inner = bodies.next().expect("each body has its classes");
                        self.graph(inner, body.inputs(), inner.graph.operations(), body.outputs())
                    }))
                }
                (op, _) => op.clone(),
            };
            let args: SmallVec<[_; 3]> = node.args.iter().map(|arg| copies[arg]).collect();
            let types = node.results().map(|value| self.ty(at, value));
            copies.extend(node.results().zip(tile.push_node(op, &args, types).results()));
        }
        tile.finish(outputs.iter().map(|output| copies[output]))
    }

    fn ty(self, at: Classed<'_>, value: Value) -> Type {
        let mut ty = at.graph.ty(value).clone();
        for axis in at.axes(value, self.class) {
            ty.shape[axis] = ty.shape[axis] / at.rows(self.class) * self.rows;
        }
        ty
    }
}

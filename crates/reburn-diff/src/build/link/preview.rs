//! The graph of one body, while the trace is still open.

use reburn_graph::{Control, Graph, Op, Value};
use rustc_hash::FxHashSet;

use super::{Linker, Symbol};
use crate::Error;
use crate::trace::marker::BodyId;
use crate::trace::preview::Preview;

/// The body with its first result only. It computes for itself what it captures of the fixed inputs.
pub(crate) fn body(name: &'static str, preview: Preview, id: BodyId) -> Result<Graph, Error> {
    let mut linker = Linker::new(name, &preview.recording, Some(preview.fixed))?;
    linker.follow(&preview.recording)?;
    let body = linker.bodies.swap_remove(id.0).graph;
    let result = body.outputs()[0];
    Ok(body.finish([result]))
}

impl Linker {
    /// A copy, in the innermost level, of an outer value that depends on no input.
    pub(super) fn copy_if_fixed(&mut self, slot: Symbol) -> Option<Value> {
        let mut levels = self.levels.iter_mut();
        let (value, graph) = levels.find_map(|level| Some((level.value(slot)?, &level.graph)))?;
        let part = is_fixed(graph, value).then(|| graph.between(|_| false, &[value]).0)?;
        let copy = self.graph().inline(&part, &[])[0];
        self.level().values.insert(slot, copy);
        Some(copy)
    }
}

fn is_fixed(graph: &Graph, value: Value) -> bool {
    let (mut pending, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = pending.pop() {
        let node = graph.producer(value);
        if matches!(node.op, Op::Input | Op::Control(Control::Callback(_))) {
            return false;
        }
        pending.extend(node.args.iter().filter(|&&arg| seen.insert(arg)));
    }
    true
}

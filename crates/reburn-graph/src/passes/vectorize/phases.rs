//! Parts a class that takes turns among several strided slices, such as the x and y of each point.
//! Together they need a gather, and apart none does.

use super::classes::Class;
use super::is_small;
use crate::positions::{is_view, sources};
use crate::{Graph, Value};

/// More parts take more operations than the gather costs.
const MAX_PERIOD: usize = 8;

/// So does a part with fewer members.
const MIN_PART: usize = 16;

/// For each value, the part of its class that it belongs to. `None` if no class has several.
pub(super) fn phases(graph: &Graph, classes: &[Class<'_>]) -> Option<Vec<usize>> {
    let mut phases = None;
    for Class { members, .. } in classes.iter().filter(|class| class.members.len() >= 2 * MIN_PART)
    {
        let starts =
            |k: usize| members.iter().map(|it| start(graph, it.operands[k].value)).collect();
        let columns: Vec<Vec<_>> = (0..members[0].operands.len()).filter_map(starts).collect();
        let is_strided = |&period: &usize| {
            let mut steps = columns.iter().flat_map(|starts| starts.windows(2 * period + 1));
            steps.all(|at| at[0] <= at[period] && at[0] + at[2 * period] == 2 * at[period])
        };
        let period = (1..=MAX_PERIOD.min(members.len() / MIN_PART)).find(is_strided);
        if let Some(period @ 2..) = period {
            let phases = phases.get_or_insert_with(|| vec![0; graph.value_count()]);
            for (i, member) in members.iter().enumerate() {
                phases[member.node.result().index()] = i % period;
            }
        }
    }
    phases
}

/// Its position, if a value is one element of a large array.
fn start(graph: &Graph, mut value: Value) -> Option<usize> {
    let mut at = (graph.ty(value).count() == 1).then_some(0)?;
    while is_small(graph, value) {
        let node = Some(graph.producer(value)).filter(|node| is_view(&node.op))?;
        at = sources(&node.op, graph.shape(node.args[0]), graph.shape(value))[at];
        value = node.args[0];
    }
    Some(at)
}

//! From a straight-line graph to launches. Nothing here touches a device, or grows with the arrays.

mod launches;
mod place;
mod ranges;
mod recipes;
mod sums;
mod tasks;

use std::fmt;

use reburn_graph::{Graph, Op, Value};
use rustc_hash::FxHashMap;

pub use self::place::{ALIGNMENT, Home, Places};
use self::ranges::Ranges;
pub use self::recipes::{is_given, is_read_through};
pub use self::sums::{Method, Sides, Sum, summed_axes};
pub use self::tasks::Task;
use crate::Gpu;

/// A gather or a scatter whose indices may be out of range.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    /// The length of the axis.
    pub len: usize,
    /// Whether a bad index would show anyway, as NaN. Integers have no such value.
    pub shows: bool,
}

impl Check {
    /// What a kernel reports: that there was a bad index, and its lower and upper half.
    pub const WORDS: usize = 3;
}

pub struct Plan {
    pub graph: Graph,
    pub launches: Vec<Vec<Task>>,
    pub places: Places,
    /// For the result of each operation that is checked, its place among the checks.
    pub checked: FxHashMap<Value, usize>,
}

impl Plan {
    /// Plans a graph whose outputs are distinct and computed, and appends its checks.
    pub fn new(graph: Graph, gpu: &Gpu, checks: &mut Vec<Check>) -> Self {
        let (ranges, mut checked) = (Ranges::of(&graph), FxHashMap::default());
        for node in graph.operations() {
            let len = match node.op {
                Op::Gather { axis } => graph.shape(node.args[0])[axis],
                Op::Scatter { axis, .. } => graph.shape(node.result())[axis],
                _ => continue,
            };
            if !ranges.is_within(node.args[1], len) {
                checked.insert(node.result(), checks.len());
                checks.push(Check { len, shows: graph.dtype(node.result()).is_float() });
            }
        }
        // One binding is kept for the report of bad indices.
        let arrays = gpu.limits.bindings - 1;
        let mut recipes = recipes::recipes(&graph, arrays - 1);
        recipes.retain(|(value, _)| graph.ty(*value).count() > 0);
        let launches = launches::launches(&graph, tasks::tasks(&graph, &recipes, arrays), arrays);
        let places = Places::of(&graph, &launches, gpu);
        Self { graph, launches, places, checked }
    }

    /// What the tasks read and write, with each array counted once for each task.
    pub fn bytes_moved(&self) -> usize {
        self.launches
            .iter()
            .flatten()
            .map(|task| self.moved_by(task))
            .fold(0, usize::saturating_add)
    }

    fn moved_by(&self, task: &Task) -> usize {
        let arrays = task.reads.iter().chain(&task.writes);
        arrays.map(|&value| self.graph.ty(value).bytes()).fold(0, usize::saturating_add)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &[Value]| {
            Vec::from_iter(values.iter().map(|value| format!("%{}", value.index()))).join(", ")
        };
        writeln!(f, "{}", self.graph.to_string().trim_end())?;
        for tasks in &self.launches {
            writeln!(f, "launch")?;
            for task in tasks {
                let method = match task.method {
                    Method::Inline => String::new(),
                    Method::Teams => format!(" of {} terms by teams", task.terms),
                    Method::Tiles(_) => format!(" of {} terms by tiles", task.terms),
                    Method::Ranges => format!(" of {} terms by ranges", task.terms),
                };
                let (writes, reads, bytes) =
                    (list(&task.writes), list(&task.reads), self.moved_by(task));
                let count = task.count;
                writeln!(f, "    {writes} from {reads}: {count} elements{method}, {bytes} bytes")?;
            }
        }
        Ok(())
    }
}

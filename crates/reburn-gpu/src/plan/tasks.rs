//! Gathers the values that are set apart into tasks. A task has one thread compute all its values at
//! one position, so what only its own values read never reaches memory.

use reburn_graph::{Graph, Value};
use smallvec::SmallVec;

use super::recipes::{LONG, MOST_SUMS, Recipe};
use super::sums::{Method, Sum};

/// A value joins one of this many latest tasks. In an earlier one it would wait too long for its readers.
const RECENT: usize = 8;

#[derive(Debug)]
pub struct Task {
    /// The elements of each of its values.
    pub count: usize,
    pub method: Method,
    /// The sums that it takes first, and the most terms that one has.
    pub sums: SmallVec<[Value; 2]>,
    pub terms: usize,
    /// What it then computes, in order.
    pub values: Vec<Value>,
    pub reads: Vec<Value>,
    pub writes: Vec<Value>,
    pub cost: usize,
    /// The longest chain of tasks that leads to it.
    level: usize,
}

impl Task {
    /// The terms and the elements that it goes through.
    pub fn work(&self, graph: &Graph) -> usize {
        match self.method {
            Method::Ranges => self.count + graph.ty(graph.producer(self.sums[0]).args[0]).count(),
            _ => self.count.saturating_mul(self.terms * self.sums.len() + 1),
        }
    }
}

/// Tasks, none of which reads and writes more than `most_arrays`.
pub fn tasks(graph: &Graph, recipes: &[(Value, Recipe)], most_arrays: usize) -> Vec<Task> {
    // For each value, its readers outside its own task. The caller is one.
    let mut readers = vec![0; graph.value_count()];
    let leaves = recipes.iter().flat_map(|(_, recipe)| &recipe.leaves).map(|leaf| &leaf.value);
    leaves.chain(graph.outputs()).for_each(|value| readers[value.index()] += 1);
    let (mut tasks, mut owners) = (Vec::<Task>::new(), vec![None::<usize>; graph.value_count()]);

    for (value, recipe) in recipes {
        let sums: SmallVec<[_; 2]> =
            recipe.sums.iter().map(|&sum| Sum::behind(graph, sum)).collect();
        let method = sums.first().map_or(Method::Inline, |sum| sum.method.clone());
        let (count, terms) = (graph.ty(*value).count(), sums.iter().map(|sum| sum.terms).max());
        let owner = |value: Value| owners[value.index()];
        let accepts = |&at: &usize| {
            let (task, leaves) = (&tasks[at], || recipe.leaves.iter());
            let is_in_time = leaves().all(|leaf| match owner(leaf.value) {
                Some(other) if other == at => leaf.aligned,
                other => other.is_none_or(|other| tasks[other].level < task.level),
            });
            let follows = leaves().any(|leaf| owner(leaf.value) == Some(at));
            let is_large = |value| graph.ty(value).count() >= count.saturating_mul(task.terms);
            let shares =
                leaves().any(|leaf| task.reads.contains(&leaf.value) && is_large(leaf.value));
            let gains = match (&method, &task.method) {
                (Method::Inline, Method::Inline) => follows || shares,
                (Method::Inline, Method::Teams | Method::Tiles(_)) => follows,
                (Method::Teams, Method::Teams) => {
                    shares && terms == Some(task.terms) && sums.len() + task.sums.len() <= MOST_SUMS
                }
                _ => false,
            };
            let is_new = |value| owner(value) != Some(at) && !task.reads.contains(&value);
            let reads = task.reads.len() + leaves().filter(|leaf| is_new(leaf.value)).count();
            let is_written = |own: &&Value| {
                readers[own.index()] > usize::from(leaves().any(|leaf| leaf.value == **own))
            };
            let fits = || reads + task.values.iter().filter(is_written).count() < most_arrays;
            task.count == count && is_in_time && gains && task.cost + recipe.cost <= LONG && fits()
        };
        let joined = (tasks.len().saturating_sub(RECENT)..tasks.len()).rev().find(accepts);
        let at = joined.unwrap_or_else(|| {
            let earlier = recipe.leaves.iter().filter_map(|leaf| owner(leaf.value));
            let level = earlier.map(|at| tasks[at].level + 1).max().unwrap_or(0);
            let (sums, values, reads, writes) = Default::default();
            let terms = terms.unwrap_or(1);
            tasks.push(Task { count, method, sums, terms, values, reads, writes, cost: 0, level });
            tasks.len() - 1
        });
        let task = &mut tasks[at];
        for leaf in &recipe.leaves {
            if owner(leaf.value) == Some(at) {
                readers[leaf.value.index()] -= 1;
            } else if !task.reads.contains(&leaf.value) {
                task.reads.push(leaf.value);
            }
        }
        task.sums.extend(recipe.sums.iter().copied());
        task.values.push(*value);
        // A value that costs nothing still lengthens the task.
        task.cost += recipe.cost.max(1);
        owners[value.index()] = Some(at);
    }
    for task in &mut tasks {
        task.writes = task.values.iter().copied().filter(|own| readers[own.index()] > 0).collect();
    }
    tasks
}

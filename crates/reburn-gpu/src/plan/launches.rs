//! Puts tasks in order. Small ones that don't need each other share a launch, each with workgroups of
//! its own.

use std::collections::BTreeSet;

use reburn_graph::Graph;

use super::recipes::LONG;
use super::sums::Method;
use super::tasks::Task;

/// A task with more terms and elements than this keeps a card busy for longer than a launch takes.
const SMALL: usize = 1 << 23;
/// A task moves ahead of at most this many others, since its results then take memory sooner.
const AHEAD: usize = 24;
/// The most tasks in one launch. Each lengthens the shader, which all workgroups have to load.
const COMPANY: usize = 16;
/// The most of them that have tiles, whose code is far the longest, and slow to compile.
const TILED: usize = 2;

/// The tasks of each launch. None reads and writes more than `most_arrays`.
pub fn launches(graph: &Graph, tasks: Vec<Task>, most_arrays: usize) -> Vec<Vec<Task>> {
    let mut writers = vec![None; graph.value_count()];
    for (at, task) in tasks.iter().enumerate() {
        task.writes.iter().for_each(|value| writers[value.index()] = Some(at));
    }
    let (mut waiting, mut followers) = (vec![0_usize; tasks.len()], vec![Vec::new(); tasks.len()]);
    for (at, task) in tasks.iter().enumerate() {
        for writer in task.reads.iter().filter_map(|value| writers[value.index()]) {
            waiting[at] += 1;
            followers[writer].push(at);
        }
    }
    let mut ready: BTreeSet<_> = (0..tasks.len()).filter(|&at| waiting[at] == 0).collect();
    let is_small = |at: usize| tasks[at].work(graph) <= SMALL;
    let is_tiled = |at: &usize| matches!(tasks[*at].method, Method::Tiles(_));
    let needs = |at: usize| (tasks[at].reads.len() + tasks[at].writes.len(), tasks[at].cost);

    let mut order = Vec::new();
    while let Some(first) = ready.pop_first() {
        let (mut chosen, (mut arrays, mut cost)) = (vec![first], needs(first));
        for &at in ready.range(..=first + AHEAD).filter(|&&at| is_small(first) && is_small(at)) {
            let (more, dearer) = needs(at);
            let tiled = chosen.iter().copied().chain([at]).filter(is_tiled).count();
            if chosen.len() < COMPANY
                && tiled <= TILED
                && arrays + more <= most_arrays
                && cost + dearer <= LONG
            {
                (arrays, cost) = (arrays + more, cost + dearer);
                chosen.push(at);
            }
        }
        for &at in &chosen {
            ready.remove(&at);
            for &follower in &followers[at] {
                waiting[follower] -= 1;
                ready.extend((waiting[follower] == 0).then_some(follower));
            }
        }
        order.push(chosen);
    }
    let mut tasks: Vec<_> = tasks.into_iter().map(Some).collect();
    let mut take = |at: usize| tasks[at].take().expect("a task is launched once");
    order.into_iter().map(|chosen| chosen.into_iter().map(&mut take).collect()).collect()
}

//! Finds regions of a graph that can run one tile of rows at a time.
//!
//! The tasks of a `vmap` and the rows of a batch are independent until they are summed. A region
//! is a set of nodes that such an axis runs through. Whatever needs a finished sum, or the whole
//! axis, waits for the region's end. A `scan`, `cond` or checkpoint joins a region if the axis runs
//! through all of its bodies, and a large tile is searched for regions of its own.

mod axes;
mod classes;
mod cut;
mod demand;
mod load;
mod roles;
mod size;

use reburn_graph::{Graph, Node, Op, Results, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use self::axes::Reshapes;
use self::classes::{Class, Classed, Classes};
use self::cut::Cut;
use self::load::Load;
pub use self::roles::{Role, count_readers};
use self::roles::{keeps_shares, through};
pub use self::size::Size;
use crate::{Hardware, Threads, cost};

/// How many different axes are tried on any one node, which keeps planning linear.
const ROUNDS: usize = 3;

/// The share of its work that an axis loses for each one outside it. Tiles of an outer axis are
/// contiguous, so it wins ties.
const INNER: f64 = 0.01;

/// The same for a class that merges axes. It has fewer rows than its longest axes have alone.
const MERGED: f64 = 0.03;

/// A part of a graph's operations.
pub enum Stage<'g> {
    /// They run as they are.
    Whole(Vec<&'g Node>),
    /// They run one tile at a time.
    Tiled(Box<Region>),
}

/// Operations that an axis of independent rows runs through.
pub struct Region {
    /// The graph of a tile, and that of a last and shorter one.
    pub graphs: [Option<Graph>; 2],
    /// For each input of those, the value that it is a tile of.
    pub imports: Vec<(Value, Role)>,
    /// The same for each output.
    pub exports: Vec<(Value, Role)>,
    /// The rows of the whole. An axis may have a multiple of them.
    pub len: usize,
    /// How they are cut.
    pub size: Size,
}

#[derive(Clone)]
struct Member<'g> {
    node: &'g Node,
    results: Results<(Value, Role)>,
    /// Those that are used outside the region.
    exported: Results<(Value, Role)>,
}

impl Member<'_> {
    fn export(&mut self, is_read_outside: impl Fn(&Value) -> bool) {
        self.exported = self.results.clone();
        self.exported.retain(|(value, _)| is_read_outside(value));
    }
}

/// The values that members read and none of them computes, each once.
fn imports(members: &[Member]) -> Vec<Value> {
    let nodes = || members.iter().map(|member| member.node);
    let mut known: FxHashSet<_> = nodes().flat_map(Node::results).collect();
    nodes().flat_map(|node| &node.args).copied().filter(|&arg| known.insert(arg)).collect()
}

/// The graph's operations, in an order that they can run in. `uses` counts each value's readers.
/// `room` is the bytes that a region should hold at most.
pub fn stages<'g>(
    graph: &'g Graph,
    uses: &[u32],
    hardware: &Hardware,
    room: f64,
) -> Vec<Stage<'g>> {
    let nodes: Vec<_> = crate::schedule::order(graph).collect();
    if !is_large(graph, &nodes, hardware) {
        return vec![Stage::Whole(nodes)];
    }
    let mut systems = vec![Classes::of(graph, Reshapes::Exact)];
    let mut merges = false;
    graph.walk(&mut |graph, node| merges = merges || axes::merges(graph, node));
    systems.extend(merges.then(|| Classes::of(graph, Reshapes::Merging)));
    let mut stages = Vec::new();
    Tiler { graph, uses, hardware, room, systems }.split(nodes, &[], &mut stages);
    stages
}

/// The same for a GPU, where tiles only save memory, and run one after another.
pub fn regions(graph: &Graph, room: f64) -> Vec<Stage<'_>> {
    let threads = Threads::Exactly(1);
    let hardware = Hardware { vector_bytes: 16, loop_len: 1, grain: 1, cache_bytes: 0, threads };
    stages(graph, &count_readers(graph), &hardware, room)
}

/// Whether there is work for two threads, and more of it than another tile takes to start.
fn is_large(graph: &Graph, nodes: &[&Node], hardware: &Hardware) -> bool {
    let work =
        nodes.iter().fold(0, |work: usize, node| work.saturating_add(cost::cycles(graph, node)));
    work / 2 >= hardware.grain && work / cost::DISPATCH.min(hardware.grain) >= nodes.len()
}

struct Tiler<'g, 'a> {
    graph: &'g Graph,
    uses: &'a [u32],
    hardware: &'a Hardware,
    room: f64,
    /// The exact classes, and then those that merge axes, if any do.
    systems: Vec<Classes>,
}

/// A class, after the index of its system.
type Choice = (usize, Class);

/// The nodes that run whole, and then the region that they lead to.
#[derive(Default)]
struct Phase<'g> {
    before: Vec<&'g Node>,
    members: Vec<Member<'g>>,
}

/// How to cut each of some regions, and their totals.
#[derive(Default)]
struct Sizing {
    sizes: Vec<Option<Size>>,
    /// The cycles of arithmetic.
    work: f64,
    /// The part of that in the regions that are cut.
    tiled: f64,
    /// The bytes of the values that have rows.
    rows: f64,
}

/// When a value is computed.
#[derive(Clone, Copy, PartialEq)]
enum When {
    Before(usize),
    Rows(usize),
    Share(usize),
}

impl<'g> Tiler<'g, '_> {
    /// Appends stages for these nodes, tiling along any class but those `tried`.
    fn split(&self, nodes: Vec<&'g Node>, tried: &[Choice], stages: &mut Vec<Stage<'g>>) {
        let worthwhile = tried.len() < ROUNDS && is_large(self.graph, &nodes, self.hardware);
        let Some(choice) = worthwhile.then(|| self.heaviest(&nodes, tried)).flatten() else {
            return stages.push(Stage::Whole(nodes));
        };
        let (at, class) = (self.systems[choice.0].on(self.graph), choice.1);
        let tried = [tried, &[choice]].concat();
        let mut phases = self.phases(at, &nodes, class);
        phases.iter_mut().for_each(|phase| self.mark_exports(&mut phase.members));
        let lists = phases.iter().map(|phase| &phase.members[..]);
        let mut sizing = self.sizing(at, lists, class, size::MAJORITY);
        if let Some((lists, better)) = self.on_demand(at, &phases, class, &sizing) {
            phases.iter_mut().zip(lists).for_each(|(phase, list)| phase.members = list);
            sizing = better;
        }
        let sizes = sizing.sizes;
        if sizes.iter().all(Option::is_none) {
            return self.split(nodes, &tried, stages);
        }
        let mut waiting = Vec::new();
        for (Phase { before, members }, size) in phases.into_iter().zip(sizes) {
            waiting.extend(before);
            if let Some(size) = size {
                self.split_in_order(std::mem::take(&mut waiting), &tried, stages);
                stages.push(Stage::Tiled(Box::new(region(at, &members, class, size))));
            } else {
                waiting.extend(members.iter().map(|member| member.node));
            }
        }
        self.split_in_order(waiting, &tried, stages);
    }

    fn sizing<'m>(
        &self,
        at: Classed<'m>,
        regions: impl Iterator<Item = &'m [Member<'m>]>,
        class: Class,
        majority: f64,
    ) -> Sizing {
        let mut sizing = Sizing::default();
        for members in regions {
            let load = Load::of(at, members, class, self.hardware.grain);
            let size = size::choose(&load, at.rows(class), self.hardware, self.room, majority);
            sizing.work += load.work;
            sizing.tiled += size.map_or(0.0, |_| load.work);
            sizing.rows += load.rows;
            sizing.sizes.push(size);
        }
        sizing
    }

    fn split_in_order(
        &self,
        mut nodes: Vec<&'g Node>,
        tried: &[Choice],
        stages: &mut Vec<Stage<'g>>,
    ) {
        // Nodes are stored in the graph's order, which frees values soonest.
        nodes.sort_by_key(|&node| std::ptr::from_ref(node));
        self.split(nodes, tried, stages);
    }

    /// The class that runs through the most work. Outer axes win ties.
    fn heaviest(&self, nodes: &[&Node], tried: &[Choice]) -> Option<Choice> {
        let mut candidates = Vec::new();
        for (system, classes) in self.systems.iter().enumerate() {
            let weights = weights(classes.on(self.graph), nodes.iter().copied()).into_iter();
            let own = weights.filter(|&(class, _)| {
                classes.rows(class) > 1 && classes.is_merged(class) == (system > 0)
            });
            let discount = 1.0 - MERGED * system as f64;
            candidates.extend(own.map(|(class, weight)| ((system, class), weight * discount)));
        }
        candidates.retain(|(choice, _)| !tried.contains(choice));
        let heaviest =
            candidates.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
        heaviest.map(|(choice, _)| choice)
    }

    /// Puts each node in the first phase that its operands allow.
    fn phases(&self, at: Classed<'_>, nodes: &[&'g Node], class: Class) -> Vec<Phase<'g>> {
        let mut whens = FxHashMap::<Value, When>::default();
        let mut phases = Vec::<Phase>::new();
        for &node in nodes {
            let args =
                || node.args.iter().map(|arg| whens.get(arg).copied().unwrap_or(When::Before(0)));
            let ready = |by_rows: bool| {
                let after = |when| match when {
                    When::Before(phase) => phase,
                    When::Rows(phase) => phase + usize::from(!by_rows),
                    When::Share(phase) => phase + 1,
                };
                args().map(after).max().unwrap_or(0)
            };
            // A view of an outside value is free outside, and a copy if it has to be exported.
            let free = cost::is_view(node) && !matches!(node.op, Op::Unfold(_));
            let inside = !free || args().any(|when| matches!(when, When::Rows(_)));
            let (phase, roles) =
                match (inside.then(|| through(at, node, class)).flatten(), args().next()) {
                    (Some(roles), _) => (ready(true), Some(roles)),
                    (None, Some(share @ When::Share(phase)))
                        if args().all(|when| when == share)
                            && self.continues_sum(at, node, class) =>
                    {
                        (phase, Some(Results::from_slice(&[Role::Share])))
                    }
                    (None, _) => (ready(false), None),
                };
            phases.resize_with(phases.len().max(phase + 1), Phase::default);
            let Some(roles) = roles else {
                whens.extend(node.results().map(|value| (value, When::Before(phase))));
                phases[phase].before.push(node);
                continue;
            };
            let results: Results<_> = node.results().zip(roles).collect();
            whens.extend(results.iter().map(|&(value, role)| {
                (value, if role == Role::Share { When::Share(phase) } else { When::Rows(phase) })
            }));
            phases[phase].members.push(Member { node, results, exported: Results::new() });
        }
        phases
    }

    /// Whether the node is linear, and the only reader of its operands: then tiles can apply it
    /// to their shares, and fewer sums need to be kept.
    fn continues_sum(&self, at: Classed<'_>, node: &Node, class: Class) -> bool {
        let private = node.args.iter().all(|arg| self.uses[arg.index()] == 1);
        keeps_shares(node) && private && !at.has(node.result(), class)
    }

    /// Leaves each member with the results that are read outside.
    fn mark_exports(&self, members: &mut [Member]) {
        let mut readers = FxHashMap::<Value, u32>::default();
        for &arg in members.iter().flat_map(|member| &member.node.args) {
            *readers.entry(arg).or_default() += 1;
        }
        for member in members {
            let inside = |value: &Value| readers.get(value).copied().unwrap_or(0);
            member.export(|value| inside(value) < self.uses[value.index()]);
        }
    }
}

/// The cycles of work that each class runs through.
fn weights<'a>(at: Classed<'a>, nodes: impl Iterator<Item = &'a Node>) -> FxHashMap<Class, f64> {
    let mut totals = FxHashMap::<Class, f64>::default();
    for node in nodes.filter(|node| !cost::is_view(node)) {
        if let Some(bodies) = at.bodies(node) {
            let inner = bodies.iter().flat_map(|&body| weights(body, body.graph.operations()));
            let mut inner: Vec<_> = inner.collect();
            inner.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            for (class, weight) in inner.into_iter().take(ROUNDS) {
                if through(at, node, class).is_some() {
                    *totals.entry(class).or_default() += weight * cost::trips(node) as f64;
                }
            }
            continue;
        }
        let (cycles, links) = (cost::cycles(at.graph, node) as f64, at.links(node));
        let classes: SmallVec<[_; 16]> =
            links.iter().map(|link| at.class(link.value, link.axis)).collect();
        for (place, (link, &class)) in links.iter().zip(&classes).enumerate() {
            // A class that a node has in two roles, as a square weight's, stops there.
            let mut own = links.iter().zip(&classes).filter(|(_, other)| **other == class);
            let passes = link.label.is_some() && own.all(|(other, _)| other.label == link.label);
            if passes && !classes[..place].contains(&class) {
                *totals.entry(class).or_default() += cycles * (1.0 - INNER * link.axis as f64);
            }
        }
    }
    totals
}

fn region<'a>(at: Classed<'a>, members: &[Member<'a>], class: Class, size: Size) -> Region {
    let nodes = || members.iter().map(|member| member.node);
    let inputs = imports(members);
    let role =
        |&value: &Value| (value, at.axes(value, class).next().map_or(Role::Whole, Role::Rows));
    let exports: Vec<_> = members.iter().flat_map(|member| &member.exported).copied().collect();
    let (outputs, len) = (Vec::from_iter(exports.iter().map(|export| export.0)), at.rows(class));
    let graphs = [size.tile, len % size.tile]
        .map(|rows| (rows > 0).then(|| Cut { class, rows }.graph(at, &inputs, nodes(), &outputs)));
    Region { graphs, imports: inputs.iter().map(role).collect(), exports, len, size }
}

//! Chooses the axes to cut along, and the operations that each cut runs through.

use reburn_graph::{Graph, Node, Op, Results, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::classes::{Class, Classed, Classes, place};
use super::load::Load;
use super::roles::{Role, count_readers, keeps_shares, through};
use super::size::{self, Fit};
use crate::{Hardware, cost};

/// How many different axes are tried on any one node, which keeps planning linear.
const ROUNDS: usize = 3;

/// The share of its work that an axis loses for each one outside it. Tiles of an outer axis are
/// contiguous, so it wins ties.
const INNER: f64 = 0.01;

/// The same for a class that merges axes. It has fewer rows than its longest axes have alone.
const MERGED: f64 = 0.03;

/// The stages of a graph, with each node by its place. They hold for any graph with its nodes and links.
#[derive(Debug)]
pub struct Tiling(pub Vec<Part>);

#[derive(Debug)]
pub enum Part {
    Whole(Vec<usize>),
    Tiled(Found),
}

/// A [`Region`](super::Region), before it is cut.
#[derive(Debug)]
pub struct Found {
    pub choice: Choice,
    pub members: Vec<usize>,
    pub imports: Vec<(Value, Role)>,
    pub exports: Vec<(Value, Role)>,
    pub fit: Fit,
}

impl Tiling {
    pub fn bytes(&self) -> usize {
        let lists = |part: &Part| match part {
            Part::Whole(nodes) => size_of_val(&nodes[..]),
            Part::Tiled(Found { members, imports, exports, .. }) => {
                size_of_val(&members[..]) + size_of_val(&imports[..]) + size_of_val(&exports[..])
            }
        };
        size_of_val(&self.0[..]) + self.0.iter().map(lists).sum::<usize>()
    }
}

/// `room` is the bytes that a region should hold at most.
pub fn search(graph: &Graph, systems: &[Classes], hardware: &Hardware, room: f64) -> Tiling {
    let (nodes, mut parts) = (crate::schedule::order(graph).collect(), Vec::new());
    let tiler = Tiler { graph, uses: &count_readers(graph), hardware, room, systems };
    tiler.split(nodes, &[], &mut parts);
    Tiling(parts)
}

#[derive(Clone)]
pub struct Member<'g> {
    pub node: &'g Node,
    pub results: Results<(Value, Role)>,
    /// Those that are used outside the region.
    pub exported: Results<(Value, Role)>,
}

impl Member<'_> {
    pub fn export(&mut self, is_read_outside: impl Fn(&Value) -> bool) {
        self.exported = self.results.clone();
        self.exported.retain(|(value, _)| is_read_outside(value));
    }
}

/// The values that members read and none of them computes, each once.
pub fn imports(members: &[Member]) -> Vec<Value> {
    let nodes = || members.iter().map(|member| member.node);
    let mut known: FxHashSet<_> = nodes().flat_map(Node::results).collect();
    nodes().flat_map(|node| &node.args).copied().filter(|&arg| known.insert(arg)).collect()
}

/// Whether there is work for two threads, and more of it than another tile takes to start.
pub fn is_large(graph: &Graph, nodes: &[&Node], hardware: &Hardware) -> bool {
    let work =
        nodes.iter().fold(0, |work: usize, node| work.saturating_add(cost::cycles(graph, node)));
    work / 2 >= hardware.grain && work / cost::DISPATCH.min(hardware.grain) >= nodes.len()
}

pub struct Tiler<'g, 'a> {
    pub graph: &'g Graph,
    uses: &'a [u32],
    hardware: &'a Hardware,
    room: f64,
    /// The exact classes, and then those that merge axes, if any do.
    systems: &'a [Classes],
}

/// A class, after the index of its system.
pub type Choice = (usize, Class);

/// The nodes that run whole, and then the region that they lead to.
#[derive(Default)]
pub struct Phase<'g> {
    before: Vec<&'g Node>,
    pub members: Vec<Member<'g>>,
}

/// How to cut each of some regions, and their totals.
#[derive(Default)]
pub struct Sizing {
    pub fits: Vec<Option<Fit>>,
    /// The cycles of arithmetic.
    pub work: f64,
    /// The part of that in the regions that are cut.
    pub tiled: f64,
    /// The bytes of the values that have rows.
    pub rows: f64,
}

/// When a value is computed.
#[derive(Clone, Copy, PartialEq)]
enum When {
    Before(usize),
    Rows(usize),
    Share(usize),
}

impl<'g> Tiler<'g, '_> {
    /// Appends parts for these nodes, tiling along any class but those `tried`.
    fn split(&self, nodes: Vec<&'g Node>, tried: &[Choice], parts: &mut Vec<Part>) {
        let worthwhile = tried.len() < ROUNDS && is_large(self.graph, &nodes, self.hardware);
        let Some(choice) = worthwhile.then(|| self.heaviest(&nodes, tried)).flatten() else {
            let places = nodes.iter().map(|node| place(self.graph, node));
            return parts.push(Part::Whole(places.collect()));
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
        if sizing.fits.iter().all(Option::is_none) {
            return self.split(nodes, &tried, parts);
        }
        let mut waiting = Vec::new();
        for (Phase { before, members }, fit) in phases.into_iter().zip(sizing.fits) {
            waiting.extend(before);
            if let Some(fit) = fit {
                self.split_in_order(std::mem::take(&mut waiting), &tried, parts);
                parts.push(Part::Tiled(found(at, &members, choice, fit)));
            } else {
                waiting.extend(members.iter().map(|member| member.node));
            }
        }
        self.split_in_order(waiting, &tried, parts);
    }

    pub fn sizing<'m>(
        &self,
        at: Classed<'m>,
        regions: impl Iterator<Item = &'m [Member<'m>]>,
        class: Class,
        majority: f64,
    ) -> Sizing {
        let mut sizing = Sizing::default();
        for members in regions {
            let load = Load::of(at, members, class, self.hardware.grain);
            let fit = Fit::of(load, at.rows(class), self.hardware, self.room, majority);
            sizing.work += load.work;
            sizing.tiled += fit.map_or(0.0, |_| load.work);
            sizing.rows += load.rows;
            sizing.fits.push(fit);
        }
        sizing
    }

    fn split_in_order(&self, mut nodes: Vec<&'g Node>, tried: &[Choice], parts: &mut Vec<Part>) {
        // Nodes are stored in the graph's order, which frees values soonest.
        nodes.sort_by_key(|&node| std::ptr::from_ref(node));
        self.split(nodes, tried, parts);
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
    pub fn mark_exports(&self, members: &mut [Member]) {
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
        let classes: SmallVec<[_; 16]> = links.iter().map(|link| at.class_of(link)).collect();
        for (place, (link, &class)) in links.iter().zip(&classes).enumerate() {
            if link.label.is_none() || classes[..place].contains(&class) {
                continue;
            }
            // A class that a node has in two roles, as a square weight's, stops there.
            let mut own = links.iter().zip(&classes).filter(|(_, other)| **other == class);
            if own.all(|(other, _)| other.label == link.label) {
                *totals.entry(class).or_default() += cycles * (1.0 - INNER * f64::from(link.axis));
            }
        }
    }
    totals
}

fn found(at: Classed<'_>, members: &[Member], choice: Choice, fit: Fit) -> Found {
    let role = |value| (value, at.axes(value, choice.1).next().map_or(Role::Whole, Role::Rows));
    Found {
        choice,
        members: members.iter().map(|member| place(at.graph, member.node)).collect(),
        imports: imports(members).into_iter().map(role).collect(),
        exports: members.iter().flat_map(|member| &member.exported).copied().collect(),
        fit,
    }
}

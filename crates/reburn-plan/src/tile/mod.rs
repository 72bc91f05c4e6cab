//! Finds regions of a graph that can run one tile of rows at a time.
//!
//! The tasks of a `vmap` and the rows of a batch are independent until they are summed. A region
//! is a set of nodes that such an axis runs through. Whatever needs a finished sum, or the whole
//! axis, waits for the region's end.

mod axes;
mod size;

use reburn_graph::{Binary, Graph, Node, Op, Reduction, Results, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::axes::{Classes, links};
use crate::{Hardware, cost};

/// How many different axes are tried on any one node, which keeps planning linear.
const ROUNDS: usize = 3;

/// The share of its work that an axis loses for each one outside it. Tiles of an outer axis are
/// contiguous, so it wins ties.
const INNER: f64 = 0.01;

pub enum Stage<'g> {
    Whole(Vec<&'g Node>),
    Tiled(Region<'g>),
}

pub struct Region<'g> {
    pub members: Vec<Member<'g>>,
    /// The outside values that have the axis, and where.
    pub imports: Vec<(Value, usize)>,
    /// The length of the axis.
    pub len: usize,
    /// The rows in a tile.
    pub tile: usize,
    /// The number of threads.
    pub lanes: usize,
}

pub struct Member<'g> {
    pub node: &'g Node,
    /// Where its results have the axis. Without one, each is a tile's share of a sum.
    pub axis: Option<usize>,
    /// The results that are used outside the region.
    pub exported: Results<Value>,
}

/// The graph's operations, in an order that they can run in. `uses` counts each value's readers.
pub fn stages<'g>(graph: &'g Graph, uses: &[u32], hardware: &Hardware) -> Vec<Stage<'g>> {
    let nodes: Vec<_> = crate::schedule::order(graph).collect();
    if !is_large(graph, &nodes, hardware) {
        return vec![Stage::Whole(nodes)];
    }
    let mut tiler =
        Tiler { graph, uses, hardware, classes: Classes::of(graph), stages: Vec::new() };
    tiler.split(nodes, &[]);
    tiler.stages
}

fn is_large(graph: &Graph, nodes: &[&Node], hardware: &Hardware) -> bool {
    let work =
        nodes.iter().fold(0, |work: usize, node| work.saturating_add(cost::cycles(graph, node)));
    work / 2 >= hardware.grain
}

struct Tiler<'g, 'a> {
    graph: &'g Graph,
    uses: &'a [u32],
    hardware: &'a Hardware,
    classes: Classes,
    stages: Vec<Stage<'g>>,
}

/// The nodes that run whole, and then the region that they lead to.
#[derive(Default)]
struct Phase<'g> {
    before: Vec<&'g Node>,
    members: Vec<Member<'g>>,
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
    fn split(&mut self, nodes: Vec<&'g Node>, tried: &[usize]) {
        let worthwhile = tried.len() < ROUNDS && is_large(self.graph, &nodes, self.hardware);
        let Some((class, len)) = worthwhile.then(|| self.heaviest(&nodes, tried)).flatten() else {
            return self.stages.push(Stage::Whole(nodes));
        };
        let tried = [tried, &[class]].concat();
        let (mut phases, mut tiled) = (self.phases(&nodes, class), Vec::new());
        for phase in &mut phases {
            let imports = self.boundary(&mut phase.members, class);
            tiled.push(
                size::choose(self.graph, &phase.members, &imports, len, self.hardware)
                    .map(|size| (size, imports)),
            );
        }
        if tiled.iter().all(Option::is_none) {
            return self.split(nodes, &tried);
        }
        let mut waiting = Vec::new();
        for (Phase { before, members }, tiled) in phases.into_iter().zip(tiled) {
            waiting.extend(before);
            if let Some(((tile, lanes), imports)) = tiled {
                self.split_in_order(std::mem::take(&mut waiting), &tried);
                self.stages.push(Stage::Tiled(Region { members, imports, len, tile, lanes }));
            } else {
                waiting.extend(members.iter().map(|member| member.node));
            }
        }
        self.split_in_order(waiting, &tried);
    }

    fn split_in_order(&mut self, mut nodes: Vec<&'g Node>, tried: &[usize]) {
        // Nodes are stored in the graph's order, which frees values soonest.
        nodes.sort_by_key(|&node| std::ptr::from_ref(node));
        self.split(nodes, tried);
    }

    /// The class that runs through the most work, and its length. Outer axes win ties.
    fn heaviest(&self, nodes: &[&Node], tried: &[usize]) -> Option<(usize, usize)> {
        let mut weights = FxHashMap::<(usize, usize), f64>::default();
        for node in nodes.iter().filter(|node| !cost::is_view(node)) {
            let (cycles, mut seen) = (cost::cycles(self.graph, node) as f64, Vec::new());
            for link in links(self.graph, node).iter().filter(|link| link.label.is_some()) {
                let key = (self.classes.get(link), self.graph.shape(link.value)[link.axis]);
                if !seen.contains(&key) && !tried.contains(&key.0) {
                    seen.push(key);
                    *weights.entry(key).or_default() += cycles * (1.0 - INNER * link.axis as f64);
                }
            }
        }
        weights
            .into_iter()
            .max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))
            .map(|(key, _)| key)
    }

    /// Puts each node in the first phase that its operands allow.
    fn phases(&self, nodes: &[&'g Node], class: usize) -> Vec<Phase<'g>> {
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
            let (when, axis) = match (self.through(node, class).filter(|_| inside), args().next()) {
                (Some(Some(axis)), _) => (When::Rows(ready(true)), Some(axis)),
                (Some(None), _) => (When::Share(ready(true)), None),
                (None, Some(share @ When::Share(_)))
                    if args().all(|when| when == share) && self.continues_sum(node) =>
                {
                    (share, None)
                }
                (None, _) => (When::Before(ready(false)), None),
            };
            let (When::Before(phase) | When::Rows(phase) | When::Share(phase)) = when;
            phases.resize_with(phases.len().max(phase + 1), Phase::default);
            match when {
                When::Before(_) => phases[phase].before.push(node),
                _ => phases[phase].members.push(Member { node, axis, exported: Results::new() }),
            }
            whens.extend(node.results().map(|value| (value, when)));
        }
        phases
    }

    /// Whether the node can work on a part of the class, and if so where its results have it.
    /// They must agree in that.
    fn through(&self, node: &Node, class: usize) -> Option<Option<usize>> {
        let mut links = links(self.graph, node);
        links.retain(|link| self.classes.get(link) == class);
        let label = links.first()?.label?;
        let axis_of = |value| links.iter().rfind(|link| link.value == value).map(|link| link.axis);
        let axis = axis_of(node.results().next()?);
        let fits = |value| {
            let ty = self.graph.ty(value);
            axis_of(value) == axis && ty.count() > 0 && (axis.is_some() || ty.dtype.is_float())
        };
        let sound = links.iter().all(|link| link.label == Some(label));
        (sound && node.results().all(fits)).then_some(axis)
    }

    /// Whether the node is linear, and the only reader of its operands: then tiles can apply it
    /// to their shares, and fewer sums need to be kept.
    fn continues_sum(&self, node: &Node) -> bool {
        use Op::{Permute, Reduce, Reshape};
        matches!(
            node.op,
            Op::Binary(Binary::Add) | Reshape | Permute(_) | Reduce(Reduction::Sum, _)
        ) && node.args.iter().all(|arg| self.uses[arg.index()] == 1)
    }

    /// Marks the members that are read outside, and lists the values that come in by rows.
    fn boundary(&self, members: &mut [Member], class: usize) -> Vec<(Value, usize)> {
        let mut readers: FxHashMap<_, u32> =
            members.iter().flat_map(|m| m.node.results()).map(|value| (value, 0)).collect();
        let (mut imports, mut seen) = (Vec::new(), FxHashSet::default());
        for Member { node, .. } in &*members {
            node.args
                .iter()
                .for_each(|&arg| _ = readers.entry(arg).and_modify(|count| *count += 1));
            for link in links(self.graph, node) {
                if self.classes.get(&link) == class
                    && !readers.contains_key(&link.value)
                    && seen.insert(link.value)
                {
                    imports.push((link.value, link.axis));
                }
            }
        }
        for member in members {
            let leaves = |value: &Value| readers[value] < self.uses[value.index()];
            member.exported = member.node.results().filter(leaves).collect();
        }
        imports
    }
}

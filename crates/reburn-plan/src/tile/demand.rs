//! Regions that compute what they need of each other's cheap values.
//!
//! Sums over all rows, such as a graph network's messages, part a program into many regions along one
//! axis. If each did all that it could, most of its values would wait in memory for a later one. Here
//! a value is computed where it is first needed, and a cheap one wherever it is needed.

use reburn_graph::{Graph, Node, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::classes::{Class, Classed};
use super::roles::Role;
use super::search::{Member, Phase, Sizing, Tiler};
use super::size::Fit;
use crate::cost;

/// The most cycles for a byte that is computed again: a little more than storing and fetching it.
const PRICE: f64 = 0.6;
/// A value that is made of more stored ones than this is stored itself.
const SOURCES: usize = 2;
/// Such regions must get this share of the work into tiles.
const TILED: f64 = 0.8;
/// What they compute again takes at most this share of the time to store and fetch every value.
/// Fused loops would have saved most of that anyway.
const REPEATED: f64 = 1.0 / 6.0;
/// They pass each other no more than they must, so tiles pay with a slimmer majority than usual.
const MAJORITY: f64 = 1.5;

/// A member that gives rows, and only to other members.
struct Movable<'g, 'm> {
    member: &'m Member<'g>,
    /// The cycles to compute it from stored values, unless it is one.
    price: Option<f64>,
    sources: SmallVec<[Value; SOURCES]>,
}

impl<'g> Tiler<'g, '_> {
    /// Other members for these phases, if memory bounds them and that gets them into tiles.
    pub(super) fn on_demand(
        &self,
        at: Classed<'_>,
        phases: &[Phase<'g>],
        class: Class,
        before: &Sizing,
    ) -> Option<(Vec<Vec<Member<'g>>>, Sizing)> {
        let traffic = cost::moving(2.0 * before.rows);
        if phases.len() <= 2 || before.tiled >= TILED * before.work || traffic < before.work {
            return None;
        }
        let mut all: Vec<_> = phases.iter().flat_map(|phase| phase.members.clone()).collect();
        self.mark_exports(&mut all);
        let outside = all.iter().flat_map(|member| &member.exported).map(|export| export.0);
        let lists = distribute(self.graph, phases, outside.collect());
        let mut after = self.sizing(at, lists.iter().map(Vec::as_slice), class, MAJORITY);
        // A node may be in several lists, so each must be a graph of its own.
        for (fit, list) in after.fits.iter_mut().zip(&lists) {
            *fit = (!list.is_empty()).then(|| fit.unwrap_or(Fit::Whole));
        }
        let pays =
            after.tiled >= TILED * after.work && after.work <= before.work + REPEATED * traffic;
        pays.then_some((lists, after))
    }
}

/// The members of each phase's region, with their exports. `outside` has the values that nodes
/// other than members read.
fn distribute<'g>(
    graph: &Graph,
    phases: &[Phase<'g>],
    outside: FxHashSet<Value>,
) -> Vec<Vec<Member<'g>>> {
    let (mut movable, mut lists) = (FxHashMap::default(), vec![Vec::new(); phases.len()]);
    for (phase, list) in phases.iter().zip(&mut lists) {
        for member in &phase.members {
            match member.results[..] {
                [(value, Role::Rows(_))] if !outside.contains(&value) => {
                    movable.insert(value, Movable::new(graph, member, &movable));
                }
                _ => list.push(member.clone()),
            }
        }
    }
    let (mut stored, mut crossing) = (FxHashSet::default(), outside);
    for list in &mut lists {
        let results = list.iter().flat_map(|member| member.node.results());
        let (mut inside, mut next) = (FxHashSet::from_iter(results), 0);
        while let Some(node) = list.get(next).map(|member| member.node) {
            for &arg in node.args.iter().filter(|&&arg| inside.insert(arg)) {
                match movable.get(&arg) {
                    Some(own) if own.price.is_some() || stored.insert(arg) => {
                        list.push(own.member.clone());
                    }
                    _ => _ = crossing.insert(arg),
                }
            }
            next += 1;
        }
        list.sort_by_key(|member| std::ptr::from_ref(member.node));
    }
    for member in lists.iter_mut().flatten() {
        member.export(|value| crossing.contains(value));
    }
    lists
}

impl<'g, 'm> Movable<'g, 'm> {
    fn new(graph: &Graph, member: &'m Member<'g>, earlier: &FxHashMap<Value, Self>) -> Self {
        let (node, value) = (member.node, member.node.result());
        let (mut price, mut sources) = (own_price(graph, node), SmallVec::new());
        for operand in node.args.iter().filter_map(|arg| earlier.get(arg)) {
            price += operand.price.unwrap_or(0.0);
            sources.extend(operand.sources.iter().copied());
        }
        sources.sort_by_key(|source: &Value| source.index());
        sources.dedup();
        let is_cheap = price <= PRICE * graph.ty(value).bytes() as f64 && sources.len() <= SOURCES;
        if is_cheap || cost::is_view(node) {
            Self { member, price: Some(price), sources }
        } else {
            Self { member, price: None, sources: SmallVec::from_slice(&[value]) }
        }
    }
}

/// Products and sums are always stored.
fn own_price(graph: &Graph, node: &Node) -> f64 {
    let is_simple = node.op.is_elementwise() || matches!(node.op, Op::Gather { .. });
    if is_simple || cost::is_view(node) { cost::cycles(graph, node) as f64 } else { f64::INFINITY }
}

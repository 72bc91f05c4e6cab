//! Sorts the nodes of a graph into classes of like ones.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::MIN_MEMBERS;
use super::phases::phases;
use super::uses::{Role, Ways, roles, ways};
use crate::{Binary, Graph, Node, Op, Scalar, Type, Value};

/// Nodes of one operation and type, whose operands are of the same classes. So none of them depends
/// on another, and each class depends on earlier ones only.
pub(super) struct Class<'g> {
    pub role: Role,
    pub members: Vec<Member<'g>>,
    /// The views of its members, and of those views, in the graph's order.
    pub views: Vec<&'g Node>,
}

pub(super) struct Member<'g> {
    pub node: &'g Node,
    /// Its operands or terms, in an order that is the same for the whole class.
    pub operands: SmallVec<[Operand; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Operand {
    pub kind: Kind,
    pub value: Value,
}

/// What the operands at one place of all members have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Kind {
    /// Its class, or that of the value which it is a view of.
    class: u32,
    /// Whether it is a term that is subtracted.
    pub negated: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Key<'g> {
    /// `None` for a table or a long sum.
    op: Option<&'g Op>,
    ty: &'g Type,
    operands: SmallVec<[(Kind, &'g [usize]); 2]>,
    /// The fills that decide which derivative rule applies.
    fills: Option<[Option<Scalar>; 2]>,
    ways: Ways,
    phase: usize,
}

impl Class<'_> {
    /// Whether its members become one operation.
    pub fn is_stacked(&self) -> bool {
        self.role == Role::Sum || (self.role == Role::Work && self.members.len() >= MIN_MEMBERS)
    }

    /// How many fewer operations it then takes.
    pub fn saved(&self) -> usize {
        match self.role {
            Role::Sum => {
                let operands = &self.members[0].operands;
                let runs = operands.chunk_by(|a, b| a.kind == b.kind).count();
                self.members.len() * operands.len() - runs
            }
            _ if self.is_stacked() => self.members.len() - 1,
            _ => 0,
        }
    }
}

pub(super) fn classes(graph: &Graph) -> Vec<Class<'_>> {
    let roles = roles(graph);
    let ways = ways(graph, &roles);
    let classes = sort(graph, &roles, &ways, None);
    phases(graph, &classes).map_or(classes, |phases| sort(graph, &roles, &ways, Some(&phases)))
}

fn sort<'g>(
    graph: &'g Graph,
    roles: &[Role],
    ways: &[Ways],
    phases: Option<&[usize]>,
) -> Vec<Class<'g>> {
    let mut class_of = vec![0; graph.value_count()];
    let (mut classes, mut known) = (Vec::<Class<'_>>::new(), FxHashMap::default());
    // In a long chain each node is a class, and growing the table would hash them all again.
    known.reserve(graph.nodes().len());
    for node in graph.nodes() {
        let role = node.results().next().map_or(Role::Other, |result| roles[result.index()]);
        let operand = |value: Value, negated| Operand {
            kind: Kind { class: class_of[value.index()], negated },
            value,
        };
        let mut operands: SmallVec<[_; 2]> = match role {
            Role::Partial => continue,
            Role::View => {
                let class = class_of[node.args[0].index()];
                class_of[node.result().index()] = class;
                classes[class as usize].views.push(node);
                continue;
            }
            Role::Sum => terms(graph, node, roles).map(|(x, minus)| operand(x, minus)).collect(),
            Role::Work => node.args.iter().map(|&arg| operand(arg, false)).collect(),
            Role::Table | Role::Join | Role::Other => SmallVec::new(),
        };
        if role == Role::Sum {
            operands.sort_unstable();
        } else if matches!(node.op, Op::Binary(Binary::Add | Binary::Mul)) {
            operands.sort_by_key(|operand| operand.kind);
        }

        let (fresh, is_alone) = (classes.len() as u32, matches!(role, Role::Join | Role::Other));
        let class = if is_alone || !ways[node.result().index()].are_exact() {
            fresh
        } else {
            let heeds_fills =
                matches!(node.op, Op::Binary(Binary::Pow | Binary::Max | Binary::Min));
            let key = Key {
                op: (role == Role::Work).then_some(&node.op),
                ty: graph.ty(node.result()),
                operands: operands.iter().map(|x| (x.kind, graph.shape(x.value))).collect(),
                fills: heeds_fills.then(|| [0, 1].map(|side| graph.as_fill(node.args[side]))),
                ways: ways[node.result().index()],
                phase: phases.map_or(0, |phases| phases[node.result().index()]),
            };
            *known.entry(key).or_insert(fresh)
        };
        if class == fresh {
            classes.push(Class { role, members: Vec::new(), views: Vec::new() });
        }
        classes[class as usize].members.push(Member { node, operands });
        node.results().take(1).for_each(|result| class_of[result.index()] = class);
        // The results of one node may differ in type, and in whether they have a derivative.
        for result in node.results().skip(1) {
            class_of[result.index()] = classes.len() as u32;
            classes.push(Class { role, members: Vec::new(), views: Vec::new() });
        }
    }
    classes
}

/// The terms of a long sum, and whether each is subtracted.
fn terms<'g>(
    graph: &'g Graph,
    last: &'g Node,
    roles: &'g [Role],
) -> impl Iterator<Item = (Value, bool)> + 'g {
    let sides = |node: &Node, minus: bool| {
        [(node.args[0], minus), (node.args[1], minus != (node.op == Op::Binary(Binary::Sub)))]
    };
    let mut pending = sides(last, false).to_vec();
    std::iter::from_fn(move || {
        loop {
            let (value, minus) = pending.pop()?;
            if roles[value.index()] != Role::Partial {
                return Some((value, minus));
            }
            pending.extend(sides(graph.producer(value), minus));
        }
    })
}

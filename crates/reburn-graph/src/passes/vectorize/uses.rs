//! What each node is to the pass, and how its result is used.

use super::{MIN_TERMS, is_small};
use crate::positions::is_view;
use crate::rules::jvp::is_differentiable;
use crate::{Binary, Graph, Node, Op, Reduction, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// A small fill or constant.
    Table,
    /// A few elements of its operand.
    View,
    /// An operation on small values.
    Work,
    /// The last addition of a long sum of small values.
    Sum,
    /// One of its other additions.
    Partial,
    /// A large join of small values.
    Join,
    Other,
}

/// The role of each value's node.
pub(super) fn roles(graph: &Graph) -> Vec<Role> {
    let mut roles = vec![Role::Other; graph.value_count()];
    for node in graph.operations().filter(|node| node.results().len() == 1) {
        roles[node.result().index()] = role(graph, node);
    }
    mark_sums(graph, &mut roles);
    roles
}

fn role(graph: &Graph, node: &Node) -> Role {
    let (op, reads_small) = (&node.op, node.args.iter().all(|&arg| is_small(graph, arg)));
    let is_join = matches!(op, Op::Concat { .. });
    let is_work =
        op.is_elementwise() || matches!(op, Op::Reduce(..) | Op::Contract(_) | Op::Pad(_));
    match is_small(graph, node.result()) {
        true if matches!(op, Op::Fill(_) | Op::Constant(_)) => Role::Table,
        // The position of each element must be an `I32`.
        true if is_view(op) && i32::try_from(graph.ty(node.args[0]).count()).is_ok() => Role::View,
        true if reads_small && (is_work || is_join) => Role::Work,
        false if reads_small && is_join && node.args.len() >= MIN_TERMS => Role::Join,
        _ => Role::Other,
    }
}

fn mark_sums(graph: &Graph, roles: &mut [Role]) {
    let mut readers = vec![0_u32; graph.value_count()];
    let operands = graph.operations().flat_map(|node| &node.args);
    operands.chain(graph.outputs()).for_each(|value| readers[value.index()] += 1);
    let is_sum = |node: &Node| {
        matches!(node.op, Op::Binary(Binary::Add | Binary::Sub))
            && graph.dtype(node.result()).is_float()
            && is_small(graph, node.result())
    };
    let continues = |arg: &&Value| readers[arg.index()] == 1 && is_sum(graph.producer(**arg));
    let sums = || graph.operations().filter(|node| is_sum(node));

    let mut terms = vec![1; graph.value_count()];
    for node in sums() {
        let own = |arg: &Value| if continues(&arg) { terms[arg.index()] } else { 1 };
        terms[node.result().index()] = node.args.iter().map(own).sum();
    }
    for node in sums().rev() {
        let at = node.result().index();
        if roles[at] == Role::Work && terms[at] >= MIN_TERMS {
            roles[at] = Role::Sum;
        }
        if roles[at] != Role::Work {
            node.args.iter().filter(continues).for_each(|arg| roles[arg.index()] = Role::Partial);
        }
    }
}

/// The ways by which a cotangent can come to a small value, one bit for each *port*: an output, or an
/// operand of a larger operation.
///
/// Reverse mode keeps an infinite slope out of a value that no cotangent reaches, or that a selection
/// passed over. It decides that for a whole array, so only values with the same ways may share one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Ways {
    plain: u64,
    selected: u64,
}

impl Ways {
    /// The bit of all the ports that have none of their own.
    const UNTOLD: u64 = 1 << (u64::BITS - 1);

    /// Whether the bits tell all.
    pub fn are_exact(self) -> bool {
        (self.plain | self.selected) & Self::UNTOLD == 0
    }

    /// Those that lead on through an operation on small values.
    fn through(self, op: &Op) -> Self {
        let all = self.plain | self.selected;
        match op {
            _ if !is_differentiable(op) => Self::default(),
            Op::Select
            | Op::Binary(Binary::Max | Binary::Min)
            | Op::Reduce(Reduction::Max | Reduction::Min, _) => Self { plain: 0, selected: all },
            Op::Contract(_) => Self { plain: all, selected: 0 },
            _ => self,
        }
    }
}

pub(super) fn ways(graph: &Graph, roles: &[Role]) -> Vec<Ways> {
    let (mut ways, mut next) = (vec![Ways::default(); graph.value_count()], 1_u64);
    let mut port = || {
        let plain = next;
        next = if next == Ways::UNTOLD { next } else { next << 1 };
        Ways { plain, selected: 0 }
    };
    let counts = |&&x: &&Value| {
        is_small(graph, x) && graph.dtype(x).is_float() && roles[x.index()] != Role::Table
    };
    let add = |ways: &mut [Ways], x: &Value, more: Ways| {
        ways[x.index()].plain |= more.plain;
        ways[x.index()].selected |= more.selected;
    };
    graph.outputs().iter().filter(counts).for_each(|output| add(&mut ways, output, port()));
    for node in graph.operations().rev() {
        let result = node.results().next();
        let common = match result.map(|x| (roles[x.index()], ways[x.index()])) {
            Some((Role::Other, _)) | None => None,
            Some((Role::Join, _)) => Some(port()),
            Some((_, own)) => Some(own.through(&node.op)),
        };
        for arg in node.args.iter().filter(counts) {
            add(&mut ways, arg, common.unwrap_or_else(&mut port));
        }
    }
    ways
}

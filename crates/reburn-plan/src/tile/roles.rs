//! Whether an operation can work on one tile of a class, and what its results then are.

use reburn_graph::{Binary, Control, Graph, Node, Op, Reduction, Results, Unary, Value};

use super::classes::{Class, Classed};

/// What a tile's value is to the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Some of its rows, along this axis.
    Rows(usize),
    /// A term: it is the sum of all tiles'.
    Share,
    /// The same, such as the time in a loop.
    Whole,
}

/// The roles of a node's results, if it has the class and needs no more than a tile of it. None of
/// its operands is a share.
pub fn through<'a>(at: Classed<'a>, node: &'a Node, class: Class) -> Option<Results<Role>> {
    let mut values = node.args.iter().copied().chain(node.results());
    if let Some(bodies) = at.bodies(node) {
        values.any(|value| at.has(value, class)).then_some(())?;
        return through_bodies(at, node, &bodies, class);
    }
    let mut links = at.links(node).iter().filter(|link| at.class_of(link) == class);
    let label = links.next()?.label?;
    let axis = at.axes(node.results().next()?, class).next();
    let fits = |value| {
        let ty = at.graph.ty(value);
        at.axes(value, class).eq(axis) && ty.count() > 0 && (axis.is_some() || ty.dtype.is_float())
    };
    let sound = links.all(|link| link.label == Some(label)) && node.results().all(fits);
    sound.then(|| node.results().map(|_| axis.map_or(Role::Share, Role::Rows)).collect())
}

/// Whether the node is linear in all its operands together, so that tiles can apply it to shares.
pub fn keeps_shares(node: &Node) -> bool {
    use Op::{Permute, Reduce, Reshape};
    matches!(node.op, Op::Binary(Binary::Add | Binary::Sub) | Op::Unary(Unary::Neg))
        || matches!(node.op, Reshape | Permute(_) | Reduce(Reduction::Sum, _))
}

fn through_bodies<'a>(
    at: Classed<'a>,
    node: &'a Node,
    bodies: &[Classed<'a>],
    class: Class,
) -> Option<Results<Role>> {
    let mut sums = Vec::new();
    if let Op::Control(Control::Scan(scan)) = &node.op {
        let (of_operands, of_results) = (&node.args[scan.shared + scan.carry..], node.results());
        let mut stacked = of_operands.iter().copied().chain(of_results.skip(scan.carry));
        if stacked.any(|value| at.class(value, 0) == class) {
            return None;
        }
        let starts = node.args[scan.shared..].iter().zip(&scan.body.inputs()[scan.shared..]);
        let carries = starts.zip(scan.body.outputs()).take(scan.carry);
        let from_zero = carries.filter(|((start, _), _)| is_zero(at.graph, **start));
        sums.extend(from_zero.map(|((_, &before), &after)| (before, after)));
    }
    let mut outcomes = bodies.iter().map(|&body| outputs(body, class, &sums));
    let inner = outcomes.next()??;
    if !outcomes.all(|other| other.as_ref() == Some(&inner)) {
        return None;
    }
    if let Op::Control(Control::Scan(scan)) = &node.op {
        // Only a running sum may hand a share to the next step.
        let mut carried = inner.iter().zip(scan.body.outputs()).take(scan.carry).enumerate();
        let readers = count_readers(&scan.body);
        let is_sum = |at: usize, after: Value| {
            let (before, step) = (scan.body.inputs()[scan.shared + at], scan.body.producer(after));
            let private = readers[before.index()] == 1 && readers[after.index()] == 1;
            private && sums.contains(&(before, after)) && step.args.contains(&before)
        };
        if carried.any(|(at, (role, &after))| *role == Role::Share && !is_sum(at, after)) {
            return None;
        }
    }
    let outer = |(value, role): (Value, &Role)| match plain_role(at, value, class)? {
        _ if at.graph.ty(value).count() == 0 => None,
        Role::Whole => Some(*role),
        rows => Some(rows),
    };
    node.results().zip(&inner).map(outer).collect()
}

/// The roles of a body's outputs. `sums` has the input and the output of each carry that starts at zero.
fn outputs(body: Classed<'_>, class: Class, sums: &[(Value, Value)]) -> Option<Vec<Role>> {
    let graph = body.graph;
    let mut roles = Vec::with_capacity(graph.value_count());
    for node in graph.nodes() {
        let is_share = |arg: &Value| roles[arg.index()] == Role::Share;
        let touches = node.args.iter().copied().chain(node.results()).any(|x| body.has(x, class));
        if node.args.iter().any(is_share) {
            let adds = node.op == Op::Binary(Binary::Add);
            let is_term =
                |arg: &Value| is_share(arg) || (adds && sums.contains(&(*arg, node.result())));
            (keeps_shares(node) && !touches && node.args.iter().all(is_term)).then_some(())?;
            roles.push(Role::Share);
        } else if !touches {
            // Tiles run on other threads, and many times over.
            if matches!(&node.op, Op::Control(control) if control.calls_back()) {
                return None;
            }
            roles.extend(node.results().map(|_| Role::Whole));
        } else if is_alike_along(body, node, class) {
            roles.push(plain_role(body, node.result(), class)?);
        } else {
            roles.extend(through(body, node, class)?);
        }
    }
    Some(graph.outputs().iter().map(|output| roles[output.index()]).collect())
}

/// Whether the node has no operands, and can give any tile of the class without knowing which.
fn is_alike_along(at: Classed<'_>, node: &Node, class: Class) -> bool {
    match node.op {
        Op::Iota { axis } => at.class(node.result(), axis) != class,
        _ => matches!(node.op, Op::Input | Op::Fill(_)),
    }
}

/// The role of a value that is no share, unless it has the class twice.
fn plain_role(at: Classed<'_>, value: Value, class: Class) -> Option<Role> {
    let mut axes = at.axes(value, class);
    let role = axes.next().map_or(Role::Whole, Role::Rows);
    axes.next().is_none().then_some(role)
}

fn is_zero(graph: &Graph, value: Value) -> bool {
    graph.as_fill(value).is_some_and(|scalar| scalar.to_f64() == 0.0)
}

/// How often each value is an operand or an output.
pub fn count_readers(graph: &Graph) -> Vec<u32> {
    let mut readers = vec![0; graph.value_count()];
    let operands = graph.nodes().iter().flat_map(|node| &node.args);
    operands.chain(graph.outputs()).for_each(|value| readers[value.index()] += 1);
    readers
}

//! Jacobians that begin as an identity matrix, and stay diagonal for as long as they can.

use crate::{Axes, Compare, DType, Graph, Node, Op, Reduction, Type, Value};

/// The slopes of a value along every direction.
#[derive(Clone, Copy)]
pub(super) enum Jacobian {
    /// Element `i`, in row-major order, varies along direction `start + i` only.
    Diagonal { start: usize, slopes: Value },
    /// A row for each direction.
    Rows(Value),
}

impl Jacobian {
    /// A row for each of `len` directions.
    pub fn rows(self, g: &mut Graph, len: usize) -> Value {
        let (start, slopes) = match self {
            Self::Diagonal { start, slopes } => (start, slopes),
            Self::Rows(rows) => return rows,
        };
        let ty = g.ty(slopes).clone();
        let [rows, columns] =
            [0, 1].map(|axis| g.iota(axis, Type::new(DType::I32, [ty.count(); 2])));
        let (diagonal, line) =
            (g.compare(Compare::Eq, rows, columns), g.reshape(slopes, &[1, ty.count()]));
        let line = g.broadcast(line, &[ty.count(); 2]);
        let matrix = g.keep(diagonal, line);
        placed(g, matrix, start, &ty.stacked(len))
    }
}

/// If the Jacobian of a node's result is diagonal: its start, and the slopes of the operands that vary.
pub(super) fn stays_diagonal(
    source: &Graph,
    node: &Node,
    jacobians: &[Option<Jacobian>],
) -> Option<(usize, Vec<Value>)> {
    let parts = jacobians.iter().flatten().map(|jacobian| match *jacobian {
        Jacobian::Diagonal { start, slopes } => Some((start, slopes)),
        Jacobian::Rows(_) => None,
    });
    let (starts, slopes): (Vec<_>, Vec<_>) = parts.collect::<Option<_>>()?;
    let skipped = match &node.op {
        Op::Slice(spans) => {
            let (whole, part) = (source.shape(node.args[0]), source.shape(node.result()));
            let axis = whole.iter().position(|&len| len != 1)?;
            let is_one_run = spans[axis].step == 1 && whole[axis + 1..] == part[axis + 1..];
            (is_one_run && !part.contains(&0))
                .then(|| spans[axis].start * part[axis + 1..].iter().product::<usize>())?
        }
        op => (op.is_elementwise() || *op == Op::Reshape).then_some(0)?,
    };
    starts.iter().all(|&start| start == starts[0]).then(|| (starts[0] + skipped, slopes))
}

/// The Jacobian of a sum over all of a value whose own is diagonal. Each row is one slope times that
/// element's weights, so the first layer of a network has its weights for a Jacobian, at any point.
pub(super) fn of_weighted_sum(
    g: &mut Graph,
    (source, node): (&Graph, &Node),
    args: &[Value],
    jacobians: &[Option<Jacobian>],
    len: usize,
) -> Option<Value> {
    let (side, start, slopes) = match *jacobians {
        [Some(Jacobian::Diagonal { start, slopes })]
        | [Some(Jacobian::Diagonal { start, slopes }), None] => (0, start, slopes),
        [None, Some(Jacobian::Diagonal { start, slopes })] => (1, start, slopes),
        _ => return None,
    };
    let (count, ty) = (g.ty(slopes).count(), source.ty(node.results().next()?));
    let weights = match &node.op {
        Op::Reduce(Reduction::Sum, _) if ty.count() == 1 => g.fill_like(1.0, slopes),
        Op::Contract(labels) => {
            let lists = [&labels.lhs, &labels.rhs];
            let mut own = lists[side].iter().zip(g.shape(slopes));
            if own.any(|(label, &len)| len != 1 && labels.out.contains(label)) {
                return None;
            }
            let order = [&lists[side][..], &labels.out].concat();
            let mut axes: Axes = (0..lists[1 - side].len()).collect();
            axes.sort_by_key(|&axis| order.iter().position(|&x| x == lists[1 - side][axis]));
            g.permute(args[1 - side], &axes)
        }
        _ => return None,
    };
    let (slopes, weights) =
        (g.reshape(slopes, &[count, 1]), g.reshape(weights, &[count, ty.count()]));
    let matrix = g.mul(slopes, weights);
    Some(placed(g, matrix, start, &ty.stacked(len)))
}

/// An array of this type that has the rows of `matrix` from `start` on, and zeros in the others.
fn placed(g: &mut Graph, matrix: Value, start: usize, ty: &Type) -> Value {
    let after = ty.shape[0] - start - g.shape(matrix)[0];
    let padded = g.pad_axis(matrix, 0, start, after);
    g.reshape(padded, &ty.shape)
}

//! Each primitive over many rows at once. The rows always lie along the first axis.

use std::sync::Arc;

use smallvec::smallvec;

use crate::{Axes, Contraction, Graph, Op, Results, Span, Type, Value, Window};

/// How a value stands under `vmap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    /// Every row sees this value.
    Shared(Value),
    /// Each row sees one entry of this value's first axis.
    Rows(Value),
}

impl Batch {
    /// The value, however it stands.
    pub fn value(self) -> Value {
        let (Self::Shared(value) | Self::Rows(value)) = self;
        value
    }

    /// Whether rows differ.
    pub fn has_rows(self) -> bool {
        matches!(self, Self::Rows(_))
    }

    /// The value with `len` rows, repeated if it was shared.
    pub fn rows(self, g: &mut Graph, len: usize) -> Value {
        match self {
            Self::Shared(value) => g.repeat(value, len),
            Self::Rows(value) => value,
        }
    }
}

/// `len` rows of `op(args)`, whose results have these types. At least one operand has rows.
pub(crate) fn rows(
    g: &mut Graph,
    op: &Op,
    args: &[Batch],
    types: &[&Type],
    len: usize,
) -> Results<Value> {
    let shift = |axes: &Axes| axes.iter().map(|axis| axis + 1).collect::<Axes>();
    let whole = |spans: &[Span]| [Span::ALL].iter().chain(spans).copied().collect();
    let slide =
        |windows: &[Window]| windows.iter().map(|w| Window { axis: w.axis + 1, ..*w }).collect();
    let stacked = types.iter().map(|ty| ty.stacked(len));
    let op = match op {
        Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Cast => op.clone(),
        Op::StopGradient | Op::Reshape | Op::Broadcast => op.clone(),
        Op::Permute(axes) => Op::Permute([0].into_iter().chain(shift(axes)).collect()),
        Op::Flip(axes) => Op::Flip(shift(axes)),
        Op::Slice(spans) => Op::Slice(whole(spans)),
        Op::Pad(spans) => Op::Pad(whole(spans)),
        Op::Concat { axis } => Op::Concat { axis: axis + 1 },
        Op::Unfold(windows) => Op::Unfold(slide(windows)),
        Op::Fold(windows) => Op::Fold(slide(windows)),
        Op::Reduce(reduction, axes) => Op::Reduce(*reduction, shift(axes)),
        Op::ArgExtreme(extreme, axis) => Op::ArgExtreme(*extreme, axis + 1),
        &Op::Sort { axis, descending } => Op::Sort { axis: axis + 1, descending },
        Op::CumSum { axis } => Op::CumSum { axis: axis + 1 },
        &Op::Scatter { axis, reduction } => Op::Scatter { axis: axis + 1, reduction },
        // A shared operand of a product or a gather stays shared, and is never repeated.
        Op::Contract(labels) => {
            let (label, mut labels) = (labels.fresh_label(), Contraction::clone(labels));
            for (list, arg) in [&mut labels.lhs, &mut labels.rhs].into_iter().zip(args) {
                if arg.has_rows() {
                    list.insert(0, label);
                }
            }
            labels.out.insert(0, label);
            return smallvec![g.contract(args[0].value(), args[1].value(), labels)];
        }
        Op::Numeric(op) => return op.rows(g, args, len),
        Op::Gather { axis } => {
            let (x, indices) = (args[0].rows(g, 1), args[1].rows(g, len));
            return smallvec![g.gather(x, indices, axis + 1)];
        }
        // The decomposition has been mapped already. The name notes how.
        Op::Composite(op) => {
            let (operands, defined) = args.split_at(args.len() - types.len());
            let op = Op::Composite(Arc::new(
                op.with_rows(operands.iter().map(|x| x.has_rows()).collect()),
            ));
            let mut args: Vec<_> = operands.iter().map(|x| x.value()).collect();
            args.extend(defined.iter().map(|x| x.rows(g, len)));
            return g.push_node(op, &args, stacked).results().collect();
        }
        Op::Kernel(_) => unreachable!("no transform follows an engine's choice"),
        Op::Input | Op::Fill(_) | Op::Iota { .. } | Op::Constant(_) | Op::Control(_) => {
            unreachable!("`{op}` is not a primitive with operands")
        }
    };
    let args: Vec<_> = args.iter().map(|arg| arg.rows(g, len)).collect();
    g.push_node(op, &args, stacked).results().collect()
}

//! The typing rule of each primitive. Debug builds check every node as it is appended.

use smallvec::SmallVec;

use crate::{Contraction, Control, DType, Graph, Node, Op, Span, Type, Window};

impl Graph {
    /// Checks every node's types, those of bodies included.
    ///
    /// # Errors
    ///
    /// Describes the first node that breaks its rule.
    pub fn verify(&self) -> Result<(), String> {
        let mut result = Ok(());
        self.walk(&mut |graph, node| {
            if result.is_ok() {
                result = graph.verify_node(node);
            }
        });
        result
    }

    pub(crate) fn verify_node(&self, node: &Node) -> Result<(), String> {
        let args: SmallVec<[_; 3]> = node.args.iter().map(|&arg| self.ty(arg)).collect();
        let results = self.result_types(node);
        let holds = match (&node.op, &results[..]) {
            (Op::Control(control), _) => control_holds(control, &args, &results),
            (Op::Composite(_), _) => args.len() > results.len() && args.ends_with(&results),
            (Op::Kernel(op), _) => {
                let body = op.decomposition(&self.types(&node.args));
                body.outputs().iter().map(|&output| body.ty(output)).eq(results.iter().copied())
            }
            (Op::Numeric(op), _) => {
                op.result_types(&args).is_some_and(|types| types.iter().eq(results.iter().copied()))
            }
            (op, [out]) => primitive_holds(op, &args, out),
            (op, _) => several_hold(op, &args, &results),
        };
        let list = |types: &[&Type]| types.iter().map(|ty| format!("{ty} ")).collect::<String>();
        holds.then_some(()).ok_or_else(|| {
            format!("ill-typed node `{}`: {}-> {}", node.op, list(&args), list(&results))
        })
    }
}

fn primitive_holds(op: &Op, args: &[&Type], out: &Type) -> bool {
    let like = |x: &Type| x.dtype == out.dtype && x.rank() == out.rank();
    match (op, args) {
        (Op::Input, []) => true,
        (Op::Fill(scalar), []) => scalar.to_dtype(out.dtype) == *scalar,
        (Op::Iota { axis }, []) => *axis < out.rank(),
        (Op::Constant(array), []) => array.ty == *out,
        (Op::Unary(_) | Op::StopGradient | Op::Flip(_) | Op::CumSum { .. }, [x]) => *x == out,
        (Op::Binary(_), [a, b]) => *a == out && *b == out,
        (Op::Compare(_), [a, b]) => a == b && a.with_dtype(DType::Bool) == *out,
        (Op::Select, [mask, a, b]) => **mask == out.with_dtype(DType::Bool) && *a == out && a == b,
        (Op::Cast, [x]) => x.shape == out.shape,
        (Op::Reshape, [x]) => x.dtype == out.dtype && x.count() == out.count(),
        (Op::Permute(axes), [x]) => {
            like(x)
                && (0..x.rank()).all(|axis| axes.contains(&axis))
                && axes.iter().map(|&axis| &x.shape[axis]).eq(&out.shape)
        }
        (Op::Broadcast, [x]) => like(x) && spreads(x, out, None),
        (Op::Slice(spans), [x]) => like(x) && spans_fit(spans, out, x),
        (Op::Pad(spans), [x]) => like(x) && spans_fit(spans, x, out),
        (Op::Concat { axis }, parts) => {
            parts.iter().all(|x| x.with_len(*axis, out.shape[*axis]) == *out)
                && parts.iter().map(|x| x.shape[*axis]).try_fold(0, usize::checked_add)
                    == Some(out.shape[*axis])
        }
        (Op::Unfold(windows), [x]) => windows_fit(windows, x, out),
        (Op::Fold(windows), [x]) => windows_fit(windows, out, x),
        (Op::Reduce(_, axes), [x]) => {
            axes.is_sorted() && axes.iter().fold((*x).clone(), |x, &a| x.with_len(a, 1)) == *out
        }
        (Op::ArgExtreme(_, axis), [x]) => {
            out.dtype.is_int() && x.with_len(*axis, 1).shape == out.shape
        }
        (Op::Contract(labels), [a, b]) => labels_fit(labels, [a, b, out]),
        (Op::Gather { axis }, [x, indices]) => {
            like(x)
                && indices.dtype.is_int()
                && indices.shape == out.shape
                && spreads(x, out, Some(*axis))
        }
        (Op::Scatter { axis, .. }, [x, indices]) => {
            like(x)
                && indices.dtype.is_int()
                && indices.shape == x.shape
                && spreads(out, x, Some(*axis))
        }
        _ => false,
    }
}

/// The primitives with several results.
fn several_hold(op: &Op, args: &[&Type], results: &[&Type]) -> bool {
    match (op, args, results) {
        (Op::Sort { axis, .. }, [x], [values, positions]) => {
            *axis < x.rank()
                && x == values
                && positions.dtype.is_int()
                && x.shape == positions.shape
        }
        _ => false,
    }
}

fn spreads(small: &Type, large: &Type, except: Option<usize>) -> bool {
    let lens = small.shape.iter().zip(&large.shape).enumerate();
    lens.into_iter().all(|(axis, (s, l))| s == l || *s == 1 || Some(axis) == except)
}

fn spans_fit(spans: &[Span], part: &Type, whole: &Type) -> bool {
    let fits = |(span, (&len, &limit)): (&Span, (&usize, &usize))| {
        let last = || (len - 1).checked_mul(span.step)?.checked_add(span.start);
        span.step > 0 && (len == 0 || last().is_some_and(|last| last < limit))
    };
    spans.len() == whole.rank() && spans.iter().zip(part.shape.iter().zip(&whole.shape)).all(fits)
}

fn windows_fit(windows: &[Window], whole: &Type, unfolded: &Type) -> bool {
    let mut expected = whole.clone();
    for window in windows {
        expected.shape[window.axis] = unfolded.shape[window.axis];
        expected.shape.push(window.size);
    }
    expected == *unfolded
}

fn labels_fit(labels: &Contraction, types: [&Type; 3]) -> bool {
    let lists = [&labels.lhs, &labels.rhs, &labels.out];
    let sized = || lists.iter().zip(types).flat_map(|(list, ty)| list.iter().zip(&ty.shape));
    lists.iter().zip(types).all(|(list, ty)| list.len() == ty.rank() && ty.dtype == types[2].dtype)
        && sized().all(|(label, len)| {
            let holders = lists.iter().filter(|list| list.contains(label)).count();
            holders >= 2 && sized().filter(|other| *other == (label, len)).count() == holders
        })
}

fn control_holds(control: &Control, args: &[&Type], results: &[&Type]) -> bool {
    let maps = |body: &Graph, from: &[&Type], to: &[&Type]| {
        body.inputs().iter().map(|&v| body.ty(v)).eq(from.iter().copied())
            && body.outputs().iter().map(|&v| body.ty(v)).eq(to.iter().copied())
    };
    let is_predicate = |ty: &Type| ty.dtype == DType::Bool && ty.count() == 1;
    match control {
        Control::Checkpoint(body) => maps(body, args, results),
        Control::Cond(branches) => {
            is_predicate(args[0]) && branches.iter().all(|body| maps(body, &args[1..], results))
        }
        Control::Scan(scan) => {
            let stack = |body: &Graph, values: &[crate::Value], from: usize| -> Vec<Type> {
                let types = body.types(values).into_iter().enumerate();
                types.map(|(i, ty)| if i < from { ty } else { ty.stacked(scan.length) }).collect()
            };
            let (body, fixed) = (&scan.body, scan.shared + scan.carry);
            stack(body, body.inputs(), fixed).iter().eq(args.iter().copied())
                && stack(body, body.outputs(), scan.carry).iter().eq(results.iter().copied())
                && args[scan.shared..fixed] == results[..scan.carry]
        }
        Control::While(op) => {
            let predicate = op.condition.ty(op.condition.outputs()[0]);
            is_predicate(predicate)
                && maps(&op.condition, args, &[predicate])
                && maps(&op.body, args, results)
                && args[op.shared..] == *results
        }
        Control::Callback(_) => true,
        Control::CustomRule(op) => {
            maps(&op.body, args, results)
                && maps(&op.rule, &[args, results, &args[op.shared..]].concat(), results)
        }
        Control::Adjoint(op) => {
            let given =
                if op.linear { args[..op.shared].to_vec() } else { [args, results].concat() };
            maps(&op.body, args, results)
                && maps(&op.pullback, &[&given, results].concat(), &args[op.shared..])
        }
        Control::LinearSolve(op) => {
            args[op.shared..] == *results
                && control.bodies().iter().all(|body| maps(body, args, results))
        }
    }
}

//! A slow, plain interpreter: the meaning of a graph. It folds constants, and tests check the
//! passes and the engines against it.

mod primitive;

use std::rc::Rc;

pub use primitive::evaluate;

use crate::graph::Table;
use crate::{Array, Control, Graph, Op, Scan, Type};

/// Why a well-typed graph failed on its data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    /// A gather or scatter met an index that its axis doesn't have.
    #[error("index {index} is out of range for an axis of length {len}")]
    IndexOutOfRange {
        /// The offending index.
        index: i64,
        /// The length of the axis.
        len: usize,
    },
    /// A host function failed. The [`Host`] keeps the reason.
    #[error("a host callback failed")]
    Callback,
    /// The allocator refused.
    #[error("{bytes} bytes could not be allocated")]
    OutOfMemory {
        /// The size that was asked for.
        bytes: usize,
    },
}

/// The functions behind [`Control::Callback`].
pub trait Host {
    /// Runs the function in `slot`, which must return arrays of the types `results`.
    fn call(
        &mut self,
        slot: usize,
        args: Vec<Array>,
        results: &[Type],
    ) -> Result<Vec<Array>, RunError>;
}

/// A host for graphs without callbacks.
#[derive(Clone, Copy, Debug)]
pub struct NoHost;

impl Host for NoHost {
    fn call(&mut self, _: usize, _: Vec<Array>, _: &[Type]) -> Result<Vec<Array>, RunError> {
        Err(RunError::Callback)
    }
}

/// Runs a graph without callbacks.
pub fn interpret(graph: &Graph, args: &[Array]) -> Result<Vec<Array>, RunError> {
    interpret_with(graph, args, &mut NoHost)
}

/// Runs a graph.
pub fn interpret_with(
    graph: &Graph,
    args: &[Array],
    host: &mut dyn Host,
) -> Result<Vec<Array>, RunError> {
    let mut values = Table::with_inputs(graph, args.iter().cloned().map(Rc::new));
    let owned = |arrays: Vec<Rc<Array>>| arrays.into_iter().map(Rc::unwrap_or_clone).collect();
    for node in graph.operations() {
        let args = values.all(&node.args);
        let results = if let Op::Control(control) = &node.op {
            let types: Vec<_> = node.results().map(|v| graph.ty(v).clone()).collect();
            run_control(control, owned(args), &types, host)?.into()
        } else {
            let args: Vec<_> = args.iter().map(Rc::as_ref).collect();
            evaluate(&node.op, &args, &graph.result_types(node))?
        };
        values.set_results(node, results.into_iter().map(Rc::new));
    }
    Ok(owned(values.all(graph.outputs())))
}

fn run_control(
    control: &Control,
    mut args: Vec<Array>,
    types: &[Type],
    host: &mut dyn Host,
) -> Result<Vec<Array>, RunError> {
    match control {
        Control::Checkpoint(body) => interpret_with(body, &args, host),
        Control::Cond([yes, no]) => {
            interpret_with(if args[0].get(0).to_bool() { yes } else { no }, &args[1..], host)
        }
        Control::Scan(scan) => run_scan(scan, args, types, host),
        Control::While(op) => {
            while interpret_with(&op.condition, &args, host)?[0].get(0).to_bool() {
                let carry = interpret_with(&op.body, &args, host)?;
                args.splice(op.shared.., carry);
            }
            Ok(args.split_off(op.shared))
        }
        Control::Callback(slot) => host.call(*slot, args, types),
        Control::CustomRule(op) => interpret_with(&op.body, &args, host),
        Control::Adjoint(op) => interpret_with(&op.body, &args, host),
        Control::LinearSolve(op) => interpret_with(&op.solve, &args, host),
    }
}

fn run_scan(
    scan: &Scan,
    mut args: Vec<Array>,
    types: &[Type],
    host: &mut dyn Host,
) -> Result<Vec<Array>, RunError> {
    let xs = args.split_off(scan.shared + scan.carry);
    let mut rows = vec![Vec::new(); scan.length];
    for step in 0..scan.length {
        let i = if scan.reverse { scan.length - 1 - step } else { step };
        args.extend(xs.iter().map(|x| {
            let len = x.ty.row().count();
            Array::from_scalars(x.ty.row(), (i * len..(i + 1) * len).map(|at| x.get(at)))
        }));
        let mut carry = interpret_with(&scan.body, &args, host)?;
        rows[i] = carry.split_off(scan.carry);
        args.splice(scan.shared.., carry);
    }
    let ys = types[scan.carry..].iter().enumerate().map(|(k, ty)| {
        Array::from_scalars(ty.clone(), rows.iter().flat_map(|row| row[k].scalars()))
    });
    Ok(args.drain(scan.shared..).chain(ys).collect())
}

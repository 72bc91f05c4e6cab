//! Plans and runs branches, loops and host callbacks.

use burn::backend::{DispatchTensor as Tensor, TensorMetadata};
use reburn_graph::{Control, RunError, Scan, Shape, Type};

use super::numeric::OnHost;
use super::plan::{Boundary, Lazy, Planner};
use super::script::{Action, Run, Script};
use super::tensor;
use crate::compat::convert::to_array;

/// A control operation, with its bodies planned.
pub(super) enum Nested {
    Cond([Script; 2]),
    /// The condition and the body, and how many operands stay as they are.
    While([Script; 2], usize),
    Scan(Loop),
    Callback(usize, Vec<Type>),
    OnHost(OnHost),
}

/// A scan of at least one step. Stacks come and go as matrices with a row for each step.
pub(super) struct Loop {
    body: Script,
    shared: usize,
    pub carry: usize,
    length: usize,
    reverse: bool,
    /// The shape in which the body takes a row of each stack.
    rows: Vec<Shape>,
}

impl Planner<'_> {
    pub(super) fn control(
        &mut self,
        control: &Control,
        args: Vec<Lazy>,
        types: &[Type],
    ) -> Vec<Lazy> {
        let (nested, boundary) = match control {
            // Planning never merges equal calls, so what the body recomputes stays recomputed.
            Control::Checkpoint(body) => return self.inline(body, args),
            Control::Scan(scan) => return self.scan(scan, &args, types),
            Control::Cond([yes, no]) => {
                (Nested::Cond([self.body(yes), self.body(no)]), Boundary::Portable)
            }
            Control::While(op) => (
                Nested::While([self.body(&op.condition), self.body(&op.body)], op.shared),
                Boundary::Portable,
            ),
            Control::Callback(slot) => (Nested::Callback(*slot, types.to_vec()), Boundary::Exact),
            Control::CustomRule(_) | Control::Adjoint(_) | Control::LinearSolve(_) => {
                unreachable!("lowering replaces this operation by its body")
            }
        };
        let args: Vec<_> = args.iter().map(|arg| self.send(arg, boundary)).collect();
        let (slots, results): (Vec<_>, _) =
            types.iter().map(|ty| self.receive(ty, boundary)).unzip();
        self.line(Action::Nested(Box::new(nested)), &args, &slots);
        results
    }

    fn scan(&mut self, scan: &Scan, args: &[Lazy], types: &[Type]) -> Vec<Lazy> {
        let &Scan { shared, carry, length, reverse, .. } = scan;
        let ((fixed, stacks), (carried, stacked)) =
            (args.split_at(shared + carry), types.split_at(carry));
        let empty = |ty: &Type| Lazy::fill(0.0, ty.clone());
        if length == 0 {
            return fixed[shared..].iter().cloned().chain(stacked.iter().map(empty)).collect();
        }
        let matrix = |ty: &Type| [length, ty.row().count().max(1)];
        let mut operands: Vec<_> =
            fixed.iter().map(|arg| self.send(arg, Boundary::Portable)).collect();
        for stack in stacks {
            let shape = matrix(&stack.ty);
            let stack = if stack.ty.count() == 0 { &stack.repeated(&shape) } else { stack };
            operands.push(self.tensor(stack, &shape));
        }
        let (mut slots, mut results): (Vec<_>, Vec<_>) =
            carried.iter().map(|ty| self.receive(ty, Boundary::Portable)).unzip();
        for ty in stacked {
            let slot = self.slot(&matrix(ty));
            slots.push(slot);
            results.push(if ty.count() == 0 { empty(ty) } else { Lazy::dense(slot, ty.clone()) });
        }
        let rows = stacks.iter().map(|stack| Boundary::Portable.shape(&stack.ty.row())).collect();
        let nested = Nested::Scan(Loop {
            body: self.body(&scan.body),
            shared,
            carry,
            length,
            reverse,
            rows,
        });
        self.line(Action::Nested(Box::new(nested)), &operands, &slots);
        results
    }
}

impl Nested {
    pub fn run(&self, mut args: Vec<Tensor>, run: &mut Run) -> Result<Vec<Tensor>, RunError> {
        let holds = |predicate: Tensor| to_array(predicate).get(0).to_bool();
        match self {
            Self::Cond([yes, no]) => if holds(args.remove(0)) { yes } else { no }.run(args, run),
            Self::While([condition, body], shared) => {
                while holds(condition.run(args.clone(), run)?.remove(0)) {
                    let carry = args.split_off(*shared);
                    let carry = body.run(args.iter().cloned().chain(carry).collect(), run)?;
                    args.extend(carry);
                }
                Ok(args.split_off(*shared))
            }
            Self::Scan(scan) => scan.run(args, run),
            Self::Callback(slot, types) => (run.host)(*slot, args, types),
            Self::OnHost(call) => call.run(args),
        }
    }

    pub fn bodies(&self) -> &[Script] {
        match self {
            Self::Cond(bodies) | Self::While(bodies, _) => bodies,
            Self::Scan(scan) => std::slice::from_ref(&scan.body),
            Self::Callback(..) | Self::OnHost(_) => &[],
        }
    }

    pub fn operations(&self) -> usize {
        let counts = self.bodies().iter().map(Script::operations);
        match self {
            Self::Cond(_) => counts.max().unwrap_or(0),
            Self::Scan(scan) => counts.sum::<usize>().saturating_mul(scan.length),
            Self::While(..) | Self::Callback(..) | Self::OnHost(_) => counts.sum(),
        }
    }
}

impl Loop {
    fn run(&self, mut shared: Vec<Tensor>, run: &mut Run) -> Result<Vec<Tensor>, RunError> {
        let stacks = shared.split_off(self.shared + self.carry);
        let mut carry = shared.split_off(self.shared);
        let mut outputs: Vec<Vec<Tensor>> = Vec::new();
        for step in 0..self.length {
            let i = if self.reverse { self.length - 1 - step } else { step };
            let rows = stacks.iter().zip(&self.rows).map(|(stack, shape)| {
                let slices = [tensor::span(i, 1, 1), tensor::span(0, 1, stack.shape()[1])];
                tensor::reshape(tensor::slice(stack.clone(), &slices), shape[..].into())
            });
            carry =
                self.body.run(shared.iter().cloned().chain(carry).chain(rows).collect(), run)?;
            outputs.resize_with(carry.len() - self.carry, Vec::new);
            for (rows, row) in outputs.iter_mut().zip(carry.drain(self.carry..)) {
                let count = row.shape().num_elements();
                rows.push(tensor::reshape(row, [1, count].into()));
            }
        }
        carry.extend(outputs.into_iter().map(|mut rows| {
            if self.reverse {
                rows.reverse();
            }
            tensor::concat(rows, 0)
        }));
        Ok(carry)
    }
}

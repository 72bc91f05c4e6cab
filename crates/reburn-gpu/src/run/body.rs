//! A graph as steps: stretches of kernels, and between them what the host has to steer.

use std::fmt;
use std::sync::OnceLock;

use burn_cubecl::tensor::CubeTensor;
use reburn_cpu::Input;
use reburn_graph::{Array, NoHost, Op, RunError, Shape, Type};
use reburn_plan::Footprint;

use super::native::Native;
use super::transfer::{download, upload};
use super::{Lent, Stretch, View};
use crate::{Error, Gpu};

/// Runs the host function in a slot.
pub type Host<'a> = dyn FnMut(usize, Vec<CubeTensor>) -> Result<Vec<CubeTensor>, RunError> + 'a;

/// What one call shares with all the bodies that it enters.
pub struct Call<'a, 'host> {
    pub gpu: &'a Gpu,
    pub lent: Option<Lent>,
    pub host: &'a mut Host<'host>,
}

pub struct Body {
    /// The first slots are the arguments'.
    pub slots: usize,
    pub steps: Vec<Step>,
    pub outputs: Vec<usize>,
    pub footprint: Footprint,
}

pub struct Step {
    pub action: Action,
    /// Each operand's slot, and whether this is its last use.
    pub args: Vec<(usize, bool)>,
    /// Where each result goes, unless nothing reads it.
    pub results: Vec<Option<usize>>,
}

pub enum Action {
    /// If the flag is set, its last results go where the body's caller says.
    Kernels(Box<Stretch>, bool),
    /// A constant, which is uploaded once.
    Table(Array, OnceLock<View>),
    /// An operation that only changes strides.
    View(Op, Shape),
    Native(Box<Native>),
    Call(Body),
    Cond([Body; 2]),
    /// The condition and the body, and how many operands stay as they are.
    While([Body; 2], usize),
    Loop(Loop),
    Callback(usize, Vec<Type>),
    /// The compiled engine of the CPU, on copies of the operands.
    OnHost(Box<reburn_cpu::Routine>),
}

/// A scan, or the tiles of a region: `(shared.., carry.., wholes..) -> (carry.., stacks..)`.
pub struct Loop {
    /// Each body, with its number of trips. A last and shorter tile has its own.
    pub bodies: Vec<(Body, usize)>,
    pub shared: usize,
    pub carry: usize,
    pub reverse: bool,
    pub wholes: Vec<Cut>,
    pub stacks: Vec<(Type, Cut)>,
}

/// Which part of an array a trip sees.
#[derive(Clone, Copy)]
pub enum Cut {
    /// One row along the first axis.
    Row,
    /// So many positions of an axis.
    Tile { axis: usize, len: usize },
}

impl Cut {
    fn part(self, whole: &View, trip: usize) -> View {
        let mut part = whole.clone();
        match self {
            Self::Row => {
                part.offset += trip * part.strides.remove(0);
                part.ty = whole.ty.row();
            }
            Self::Tile { axis, len } => {
                part.offset += trip * len * part.strides[axis];
                part.ty.shape[axis] = len.min(whole.ty.shape[axis] - trip * len);
            }
        }
        part
    }
}

impl Body {
    pub fn run(
        &self,
        args: Vec<View>,
        mut destinations: Vec<View>,
        call: &mut Call,
    ) -> Result<Vec<View>, Error> {
        let mut frame: Vec<_> = args.into_iter().map(Some).collect();
        frame.resize(self.slots, None);
        for Step { action, args, results } in &self.steps {
            let mut take = |&(slot, is_last): &(usize, bool)| {
                let view = if is_last { frame[slot].take() } else { frame[slot].clone() };
                view.expect("a slot is written before it is read")
            };
            let views =
                action.run(args.iter().map(&mut take).collect(), &mut destinations, call)?;
            for (slot, view) in results.iter().zip(views) {
                slot.iter().for_each(|&slot| frame[slot] = Some(view.clone()));
            }
        }
        Ok(self
            .outputs
            .iter()
            .map(|&slot| frame[slot].clone().expect("an output is kept"))
            .collect())
    }

    /// Adds up a figure of each step. A branch counts as its larger side, and a loop as `trips` says.
    pub fn total(&self, of: &dyn Fn(&Action) -> usize, trips: fn(usize) -> usize) -> usize {
        let of_step = |Step { action, .. }: &Step| match action {
            Action::Call(body) => body.total(of, trips),
            Action::Cond(bodies) => bodies[0].total(of, trips).max(bodies[1].total(of, trips)),
            Action::While(bodies, _) => {
                bodies[0].total(of, trips).saturating_add(bodies[1].total(of, trips))
            }
            Action::Loop(own) => {
                let each = own
                    .bodies
                    .iter()
                    .map(|(body, count)| body.total(of, trips).saturating_mul(trips(*count)));
                each.fold(0, usize::saturating_add)
            }
            _ => of(action),
        };
        self.steps.iter().map(of_step).fold(0, usize::saturating_add)
    }
}

impl Action {
    pub fn bodies(&self) -> Vec<&Body> {
        match self {
            Self::Call(body) => vec![body],
            Self::Cond(bodies) | Self::While(bodies, _) => bodies.iter().collect(),
            Self::Loop(own) => own.bodies.iter().map(|(body, _)| body).collect(),
            _ => Vec::new(),
        }
    }

    fn run(
        &self,
        mut args: Vec<View>,
        destinations: &mut Vec<View>,
        call: &mut Call,
    ) -> Result<Vec<View>, Error> {
        let gpu = call.gpu;
        let holds = |predicate: View| Ok::<_, Error>(download(predicate, gpu)?.get(0).to_bool());
        Ok(match self {
            Self::Kernels(stretch, is_last) => {
                let destinations = if *is_last { std::mem::take(destinations) } else { Vec::new() };
                stretch.run(gpu, args, destinations, call.lent.as_ref())
            }
            Self::Table(array, view) => vec![view.get_or_init(|| upload(array, gpu)).clone()],
            Self::View(op, shape) => vec![args.remove(0).apply(op, shape, gpu)],
            Self::Native(native) => vec![native.run(args, gpu)],
            Self::Call(body) => body.run(args, Vec::new(), call)?,
            Self::Cond([yes, no]) => {
                if holds(args.remove(0))? { yes } else { no }.run(args, Vec::new(), call)?
            }
            Self::While([condition, body], shared) => {
                while holds(condition.run(args.clone(), Vec::new(), call)?.remove(0))? {
                    let carry = args.split_off(*shared);
                    let carry =
                        body.run(args.iter().cloned().chain(carry).collect(), Vec::new(), call)?;
                    args.extend(carry);
                }
                args.split_off(*shared)
            }
            Self::Loop(own) => own.run(args, call)?,
            Self::Callback(slot, types) => {
                let results =
                    (call.host)(*slot, args.into_iter().map(|arg| arg.into_tensor(gpu)).collect())?;
                results
                    .into_iter()
                    .zip(types)
                    .map(|(tensor, ty)| View::given(tensor, ty, gpu))
                    .collect::<Result<_, _>>()?
            }
            Self::OnHost(routine) => {
                let arrays = args
                    .into_iter()
                    .map(|arg| download(arg, gpu))
                    .collect::<Result<Vec<_>, _>>()?;
                let inputs: Vec<_> = arrays.iter().map(|array| Input::from(&array.data)).collect();
                routine.run(&inputs, &mut NoHost)?.iter().map(|array| upload(array, gpu)).collect()
            }
        })
    }
}

impl Loop {
    fn run(&self, mut shared: Vec<View>, call: &mut Call) -> Result<Vec<View>, Error> {
        let wholes = shared.split_off(self.shared + self.carry);
        let mut carry = shared.split_off(self.shared);
        let stacks: Vec<_> = self.stacks.iter().map(|(ty, _)| View::empty(ty, call.gpu)).collect();
        let count: usize = self.bodies.iter().map(|(_, trips)| trips).sum();
        let bodies = self.bodies.iter().flat_map(|(body, trips)| std::iter::repeat_n(body, *trips));
        for (step, body) in bodies.enumerate() {
            let trip = if self.reverse { count - 1 - step } else { step };
            let parts = wholes.iter().zip(&self.wholes).map(|(whole, cut)| cut.part(whole, trip));
            let rows =
                stacks.iter().zip(&self.stacks).map(|(stack, (_, cut))| cut.part(stack, trip));
            carry = body.run(
                shared.iter().cloned().chain(carry).chain(parts).collect(),
                rows.collect(),
                call,
            )?;
        }
        carry.extend(stacks);
        Ok(carry)
    }
}

impl fmt::Display for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Step { action, .. } in &self.steps {
            match action {
                Action::Kernels(stretch, _) => write!(f, "{}", stretch.plan)?,
                Action::Table(..) | Action::View(..) | Action::Call(_) => {}
                Action::Native(_) => writeln!(f, "burn's kernel")?,
                Action::Cond(_) => writeln!(f, "cond")?,
                Action::While(..) => writeln!(f, "while")?,
                Action::Loop(own) => {
                    writeln!(f, "{:?} trips", Vec::from_iter(own.bodies.iter().map(|own| own.1)))?
                }
                Action::Callback(slot, _) => writeln!(f, "callback {slot}")?,
                Action::OnHost(_) => writeln!(f, "on the host")?,
            }
            for body in action.bodies() {
                body.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        Ok(())
    }
}

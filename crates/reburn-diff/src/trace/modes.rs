//! Keeps a layer from training where it would not in plain burn.
//!
//! A layer trains if its flag is on and its input is on an autodiff device. A stand-in that is being
//! differentiated is always on one, whatever the real tensor. Where no real tensor is, staging
//! switches the flags off, and that is all. But a trace may mix the two kinds, and then only the
//! finished recording shows what each layer's input was really made from.

use burn_ir::{OperationIr, TensorIr};

use super::marker::{BodyId, Kind, Marker};
use super::recording::{number, with_markers};
use crate::Error;
use crate::compat::layers::{Layer, adds_noise, undo_batch_norm, undo_dropout};

/// The kinds of real tensors that a recorded one was made from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Lineage {
    autodiff: bool,
    plain: bool,
    /// A tensor of a module whose flags were switched off.
    masked: bool,
}

impl Lineage {
    pub const AUTODIFF: Self = Self { autodiff: true, plain: false, masked: false };
    pub const PLAIN: Self = Self { autodiff: false, plain: true, masked: false };
    pub const MASKED: Self = Self { autodiff: false, plain: false, masked: true };

    fn join(self, other: Self) -> Self {
        Self {
            autodiff: self.autodiff | other.autodiff,
            plain: self.plain | other.plain,
            masked: self.masked | other.masked,
        }
    }

    fn is_plain(self) -> bool {
        !self.autodiff && self != Self::default()
    }
}

/// What a trace knows of its layers' modes.
#[derive(Default)]
pub(super) struct Modes {
    /// One for each input of the program.
    pub inputs: Vec<Lineage>,
    /// Those that were staged with their flags on.
    pub layers: Vec<Layer>,
}

impl Modes {
    /// Turns the layers that trained on a plain tensor into their inference forms.
    pub fn correct(
        &self,
        name: &str,
        operations: &mut [OperationIr],
        markers: &[Marker],
        tensors: usize,
    ) -> Result<(), Error> {
        let has = |kind| self.inputs.contains(&kind);
        if !has(Lineage::AUTODIFF)
            || !(has(Lineage::MASKED) || has(Lineage::PLAIN) && !self.layers.is_empty())
        {
            return Ok(());
        }
        let lineages = self.lineages(operations, markers, tensors);
        let lineage = |tensor: &TensorIr| lineages[number(tensor)];
        for (operation, _) in with_markers(operations, markers).filter(|(_, ours)| ours.is_none()) {
            if operation.inputs().any(|input| lineage(input) == Lineage::MASKED)
                && operation.inputs().any(|input| lineage(input).autodiff)
            {
                return Err(Error::Device(format!(
                    "{name}: a module on a plain device meets a tensor on an autodiff device, where \
                     burn would train its dropout or batch norm, but that tensor came in too late; \
                     call `train()` on the module to train it, or `valid()` not to"
                )));
            }
        }

        let other = self.layers.iter().find(|layer| matches!(layer, Layer::Other(_)));
        for at in 0..operations.len() {
            let is_plain = |tensor: &TensorIr| lineage(tensor).is_plain();
            let rest = &mut operations[at..];
            if !undo_batch_norm(rest, is_plain)
                && !undo_dropout(&self.layers, rest, is_plain)
                && let Some(Layer::Other(layer)) = other
                && adds_noise(rest, is_plain)
            {
                return Err(Error::Device(format!(
                    "{name}: random numbers meet a tensor on a plain device, and if they are those \
                     of the module's `{layer}`, burn would not draw them; put that tensor on the \
                     module's device with `autodiff()`, or call `valid()` on the module"
                )));
            }
        }
        Ok(())
    }

    /// A body's parameters get theirs from a later marker, so this repeats until nothing changes.
    fn lineages(
        &self,
        operations: &[OperationIr],
        markers: &[Marker],
        tensors: usize,
    ) -> Vec<Lineage> {
        let mut lineages = vec![Lineage::default(); tensors];
        loop {
            let before = lineages.clone();
            let (mut inputs, mut open, mut bodies) = (self.inputs.iter(), Vec::new(), Vec::new());
            for (operation, marker) in with_markers(operations, markers) {
                let args: Vec<_> = operation.inputs().map(number).collect();
                let outputs: Vec<_> = operation.outputs().map(number).collect();
                let all = args.iter().fold(Lineage::default(), |all, &arg| all.join(lineages[arg]));
                match marker.map(|marker| &marker.kind) {
                    Some(Kind::Input) => lineages[outputs[0]] = *inputs.next().unwrap_or(&all),
                    Some(Kind::Begin) => open.push(outputs),
                    Some(Kind::End) => bodies.push((open.pop().unwrap_or_default(), args)),
                    Some(Kind::Identity | Kind::StopGradient) => {
                        pass(&mut lineages, &args, &outputs)
                    }
                    Some(kind) => {
                        let Wiring { ids, skipped, carried } = Wiring::of(kind);
                        let (args, mut given) = (&args[skipped.min(args.len())..], 0);
                        for (parameters, results) in ids.iter().map(|id| &bodies[id.0]) {
                            pass(&mut lineages, args, parameters);
                            given = given.max(results.len());
                        }
                        if let Some(BodyId(first)) = ids.first() {
                            let carry = &bodies[*first].0[..carried.min(args.len())];
                            for (_, results) in ids.iter().map(|id| &bodies[id.0]) {
                                pass(&mut lineages, results, &outputs);
                                pass(&mut lineages, results, carry);
                            }
                            pass(&mut lineages, carry, &outputs);
                        }
                        outputs.iter().skip(given).for_each(|&output| lineages[output] = all);
                    }
                    None => outputs.iter().for_each(|&output| lineages[output] = all),
                }
            }
            if lineages == before {
                return lineages;
            }
        }
    }
}

/// How a marker's inputs and outputs belong to its bodies.
struct Wiring {
    /// The bodies that take its inputs and give its first outputs.
    ids: Vec<BodyId>,
    /// How many inputs come before their arguments.
    skipped: usize,
    /// How many results come round again as parameters.
    carried: usize,
}

impl Wiring {
    fn of(kind: &Kind) -> Self {
        let (ids, skipped, carried) = match *kind {
            Kind::Call(body)
            | Kind::Checkpoint(body)
            | Kind::Jvp { body, .. }
            | Kind::Vjp { body, .. }
            | Kind::Jacobian { body, .. }
            | Kind::Vmap { body, .. } => (vec![body], 0, 0),
            Kind::Scan { body, carry } => (vec![body], 0, carry),
            Kind::While { body, .. } => (vec![body], 0, usize::MAX),
            Kind::Cond(branches) => (branches.into(), 1, 0),
            Kind::CustomRule { body, rule } => (vec![body, rule], 0, 0),
            Kind::LinearSolve(bodies) => (bodies.into(), 0, 0),
            Kind::Input
            | Kind::Output
            | Kind::Begin
            | Kind::End
            | Kind::Identity
            | Kind::StopGradient
            | Kind::Callback(_) => (Vec::new(), 0, 0),
        };
        Self { ids, skipped, carried }
    }
}

fn pass(lineages: &mut [Lineage], from: &[usize], to: &[usize]) {
    from.iter().zip(to).for_each(|(&from, &to)| lineages[to] = lineages[to].join(lineages[from]));
}

//! Keeps a layer from training where it would not in plain burn.
//!
//! A layer trains if its flag is on and its input is on an autodiff device. A stand-in that is being
//! differentiated is always on one, whatever the real tensor. Where no real tensor is, staging
//! switches the flags off, and that is all. But a trace may mix the two kinds, and then only the
//! finished recording shows what each layer's input was really made from.

use std::cell::Cell;

use burn_ir::{OperationIr, TensorIr};

use super::marker::{BodyId, Kind, Marker};
use super::recording::{number, with_markers};
use crate::Error;
use crate::compat::layers::{Layer, adds_noise, undo_batch_norm, undo_dropout};

/// The kinds of real tensors that a recorded one was made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Lineage {
    autodiff: bool,
    plain: bool,
    /// A tensor of a module whose flags were switched off.
    masked: bool,
    /// A tensor that the closure made, on a device that the recording doesn't show.
    made: bool,
    /// A plain tensor whose stand-in a transform has put on the autodiff device.
    lifted: bool,
}

impl Lineage {
    const NONE: Self =
        Self { autodiff: false, plain: false, masked: false, made: false, lifted: false };
    pub const AUTODIFF: Self = Self { autodiff: true, ..Self::NONE };
    pub const PLAIN: Self = Self { plain: true, ..Self::NONE };
    pub const MASKED: Self = Self { masked: true, ..Self::NONE };
    const MADE: Self = Self { made: true, ..Self::NONE };

    fn join(self, other: Self) -> Self {
        Self {
            autodiff: self.autodiff | other.autodiff,
            plain: self.plain | other.plain,
            masked: self.masked | other.masked,
            made: self.made | other.made,
            lifted: self.lifted | other.lifted,
        }
    }

    /// As a marker hands it on.
    fn handed(self) -> Self {
        Self { lifted: self.plain | self.masked, ..self }
    }

    /// Whether its stand-in is on the autodiff device, though no real tensor behind it is.
    fn pretends(self) -> bool {
        self.lifted && !self.autodiff
    }

    fn is_masked_weight(self) -> bool {
        self.handed() == Self::MASKED.handed()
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
        literals: &[TensorIr],
    ) -> Result<(), Error> {
        let has = |kind| self.inputs.contains(&kind);
        if !has(Lineage::AUTODIFF)
            || !(has(Lineage::MASKED) || has(Lineage::PLAIN) && !self.layers.is_empty())
        {
            return Ok(());
        }
        let lineages = self.lineages(operations, markers, tensors, literals);
        let lineage = |tensor: &TensorIr| lineages[number(tensor)];
        for (operation, _) in with_markers(operations, markers).filter(|(_, ours)| ours.is_none()) {
            if operation.inputs().any(|input| lineage(input).is_masked_weight())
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
        let refuse = |why: String| {
            Err(Error::Device(format!(
                "{name}: {why}; put the plain tensor on the module's device with `autodiff()`, or call \
                 `valid()` on the module"
            )))
        };
        for at in 0..operations.len() {
            let (rest, is_in_doubt) = (&mut operations[at..], Cell::new(false));
            let is_plain = |tensor: &TensorIr| {
                is_in_doubt.set(lineage(tensor).made);
                lineage(tensor).pretends()
            };
            if undo_batch_norm(rest, is_plain) || undo_dropout(&self.layers, rest, is_plain) {
                if is_in_doubt.get() {
                    return refuse(
                        "dropout or a batch norm is applied to a plain tensor and one that the closure \
                         made, and whether burn would train it depends on the second's device"
                            .into(),
                    );
                }
            } else if let Some(Layer::Other(layer)) = other
                && adds_noise(rest, is_plain)
            {
                return refuse(format!(
                    "random numbers meet a plain tensor, and if they are those of the module's \
                     `{layer}`, burn would not draw them"
                ));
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
        literals: &[TensorIr],
    ) -> Vec<Lineage> {
        let mut lineages = vec![Lineage::NONE; tensors];
        literals.iter().for_each(|literal| lineages[number(literal)] = Lineage::MADE);
        loop {
            let before = lineages.clone();
            let (mut inputs, mut open, mut bodies) = (self.inputs.iter(), Vec::new(), Vec::new());
            for (operation, marker) in with_markers(operations, markers) {
                let args: Vec<_> = operation.inputs().map(number).collect();
                let outputs: Vec<_> = operation.outputs().map(number).collect();
                let all = args.iter().fold(Lineage::NONE, |all, &arg| all.join(lineages[arg]));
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
                        let rest = &outputs[given.min(outputs.len())..];
                        match kind {
                            Kind::Vjp { .. } => pass(&mut lineages, args, rest),
                            _ => rest.iter().for_each(|&output| lineages[output] = all.handed()),
                        }
                    }
                    None if args.is_empty() => {
                        outputs.iter().for_each(|&output| lineages[output] = Lineage::MADE)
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
            | Kind::SparseJacobian { body, .. }
            | Kind::Laplacian(body)
            | Kind::Vmap { body, .. } => (vec![body], 0, 0),
            Kind::Scan { body, carry } => (vec![body], 0, carry),
            Kind::While { body, .. } => (vec![body], 0, usize::MAX),
            Kind::Cond(branches) => (branches.into(), 1, 0),
            Kind::CustomRule { body, rule } | Kind::Adjoint { body, pullback: rule, .. } => {
                (vec![body, rule], 0, 0)
            }
            Kind::LinearSolve(bodies) => (bodies.into(), 0, 0),
            Kind::Input
            | Kind::Output
            | Kind::Begin
            | Kind::End
            | Kind::Identity
            | Kind::StopGradient
            | Kind::Linalg(_)
            | Kind::Padding
            | Kind::Moment
            | Kind::Callback(_) => (Vec::new(), 0, 0),
        };
        Self { ids, skipped, carried }
    }
}

fn pass(lineages: &mut [Lineage], from: &[usize], to: &[usize]) {
    from.iter()
        .zip(to)
        .for_each(|(&from, &to)| lineages[to] = lineages[to].join(lineages[from].handed()));
}

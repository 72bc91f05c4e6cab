//! Keeps a layer from training where it would not in plain burn.
//!
//! A layer trains if its flag is on and its input is on an autodiff device. A stand-in that is being
//! differentiated is always on one, whatever the real tensor. Where no real tensor is, staging
//! switches the flags off, and that is all. But a trace may mix the two kinds, and then only the
//! finished recording shows what each layer's input was really made from.

use burn::tensor::Distribution;
use burn_ir::NumericOperationIr::{Add, Mul, MulScalar};
use burn_ir::OperationIr::{self, NumericFloat};
use burn_ir::{BaseOperationIr, FloatOperationIr, ModuleOperationIr, ShapeOpIr, TensorIr};

use super::marker::{BodyId, Kind, Marker};
use super::recording::{number, with_markers};
use crate::Error;

/// The kinds of real tensors that a recorded one was made from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Origin {
    autodiff: bool,
    plain: bool,
    /// A tensor of a module whose flags were switched off.
    masked: bool,
}

impl Origin {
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
    pub inputs: Vec<Origin>,
    /// Whether a batch norm was staged with its flag on.
    pub normalises: bool,
    /// The share that each `Dropout` keeps, of those that were staged with their flags on.
    pub kept: Vec<f64>,
    /// Another layer that was staged with its flag on.
    pub other: Option<String>,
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
        let may_train = self.normalises || !self.kept.is_empty() || self.other.is_some();
        if !has(Origin::AUTODIFF) || !(has(Origin::MASKED) || has(Origin::PLAIN) && may_train) {
            return Ok(());
        }
        let origins = self.origins(operations, markers, tensors);
        let origin = |tensor: &TensorIr| origins[number(tensor)];
        for (operation, _) in with_markers(operations, markers).filter(|(_, ours)| ours.is_none()) {
            if operation.inputs().any(|input| origin(input) == Origin::MASKED)
                && operation.inputs().any(|input| origin(input).autodiff)
            {
                return Err(Error::Device(format!(
                    "{name}: a module on a plain device meets a tensor on an autodiff device, where \
                     burn would train its dropout or batch norm, but that tensor came in too late; \
                     call `train()` on the module to train it, or `valid()` not to"
                )));
            }
        }

        for at in 0..operations.len() {
            let is_plain = |tensor: &TensorIr| origin(tensor).is_plain();
            let rest = &mut operations[at..];
            if !undo_batch_norm(rest, is_plain)
                && !self.undo_dropout(rest, is_plain)
                && let Some(layer) = &self.other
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
    fn origins(
        &self,
        operations: &[OperationIr],
        markers: &[Marker],
        tensors: usize,
    ) -> Vec<Origin> {
        let mut origins = vec![Origin::default(); tensors];
        loop {
            let before = origins.clone();
            let (mut inputs, mut open, mut bodies) = (self.inputs.iter(), Vec::new(), Vec::new());
            for (operation, marker) in with_markers(operations, markers) {
                let args: Vec<_> = operation.inputs().map(number).collect();
                let outputs: Vec<_> = operation.outputs().map(number).collect();
                let all = args.iter().fold(Origin::default(), |all, &arg| all.join(origins[arg]));
                match marker.map(|marker| &marker.kind) {
                    Some(Kind::Input) => origins[outputs[0]] = *inputs.next().unwrap_or(&all),
                    Some(Kind::Begin) => open.push(outputs),
                    Some(Kind::End) => bodies.push((open.pop().unwrap_or_default(), args)),
                    Some(Kind::Identity | Kind::StopGradient) => {
                        pass(&mut origins, &args, &outputs)
                    }
                    Some(kind) => {
                        let Wiring { ids, skipped, carried } = Wiring::of(kind);
                        let (args, mut given) = (&args[skipped.min(args.len())..], 0);
                        for (parameters, results) in ids.iter().map(|id| &bodies[id.0]) {
                            pass(&mut origins, args, parameters);
                            given = given.max(results.len());
                        }
                        if let Some(BodyId(first)) = ids.first() {
                            let carry = &bodies[*first].0[..carried.min(args.len())];
                            for (_, results) in ids.iter().map(|id| &bodies[id.0]) {
                                pass(&mut origins, results, &outputs);
                                pass(&mut origins, results, carry);
                            }
                            pass(&mut origins, carry, &outputs);
                        }
                        outputs.iter().skip(given).for_each(|&output| origins[output] = all);
                    }
                    None => outputs.iter().for_each(|&output| origins[output] = all),
                }
            }
            if origins == before {
                return origins;
            }
        }
    }

    /// `Dropout` records `input * random_like(Bernoulli(kept)) * (1 / kept)`.
    fn undo_dropout(
        &self,
        operations: &mut [OperationIr],
        is_plain: impl Fn(&TensorIr) -> bool,
    ) -> bool {
        let [
            OperationIr::Float(_, FloatOperationIr::Random(mask)),
            NumericFloat(_, Mul(masked)),
            NumericFloat(_, MulScalar(scaled)),
            ..,
        ] = &*operations
        else {
            return false;
        };
        let is_layer = |&kept: &f64| {
            mask.distribution == Distribution::Bernoulli(kept)
                && scaled.rhs.elem::<f64>() == 1.0 / kept
        };
        let undone = self.kept.iter().any(is_layer)
            && (masked.rhs.id, scaled.lhs.id) == (mask.out.id, masked.out.id)
            && is_plain(&masked.lhs);
        if undone {
            operations[2] = copy(&masked.lhs, &scaled.out);
        }
        undone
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

fn pass(origins: &mut [Origin], from: &[usize], to: &[usize]) {
    from.iter().zip(to).for_each(|(&from, &to)| origins[to] = origins[to].join(origins[from]));
}

/// `BatchNorm` records its result, then `running * (1 - momentum) + batch * momentum` for the mean
/// and for the variance. In inference it reads the running ones, and leaves them as they are.
fn undo_batch_norm(operations: &mut [OperationIr], is_plain: impl Fn(&TensorIr) -> bool) -> bool {
    let [OperationIr::Module(ModuleOperationIr::BatchNorm(norm)), updates @ ..] = operations else {
        return false;
    };
    let update = |operations: Option<&[OperationIr]>, batch: &TensorIr| match operations? {
        [
            NumericFloat(_, MulScalar(old)),
            NumericFloat(_, MulScalar(new)),
            NumericFloat(_, Add(sum)),
        ] => (new.lhs.id == batch.id).then(|| (old.lhs.clone(), copy(&old.lhs, &sum.out))),
        _ => None,
    };
    let both = update(updates.get(0..3), &norm.mean).zip(update(updates.get(3..6), &norm.variance));
    let Some((mean, variance)) = both.filter(|_| is_plain(&norm.x)) else { return false };
    ((norm.mean, updates[2]), (norm.variance, updates[5])) = (mean, variance);
    true
}

/// Whether the first operation draws numbers that soon meet a plain tensor of their shape.
fn adds_noise(operations: &[OperationIr], is_plain: impl Fn(&TensorIr) -> bool) -> bool {
    /// `GaussianNoise` uses its draws at once, and `RRelu` after it has compared its input.
    const SOON: usize = 3;
    let [OperationIr::Float(_, FloatOperationIr::Random(noise)), rest @ ..] = operations else {
        return false;
    };
    let uses = |operation: &&OperationIr| operation.inputs().any(|input| input.id == noise.out.id);
    let user = rest.iter().take(SOON).find(uses);
    user.is_some_and(|user| {
        user.inputs().any(|input| is_plain(input) && input.shape == noise.out.shape)
    })
}

fn copy(input: &TensorIr, out: &TensorIr) -> OperationIr {
    let (input, out) = (input.clone(), out.clone());
    OperationIr::BaseFloat(BaseOperationIr::Reshape(ShapeOpIr { input, out }))
}

//! Handing gradients to burn's optimizers.

use burn::backend::{DispatchAutodiffContext as Context, TensorMetadata};
use burn::module::{ModuleVisitor, Param};
use burn::optim::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::prelude::*;

use crate::error::or_panic;
use crate::raw::{self, Spec};
use crate::tree::flat::{Flat, Role, check_alike};
use crate::tree::model::{self, AnyParam};
use crate::{Error, Model};

/// A module's gradient in the form that burn's optimizers take: off the tape, and without its
/// frozen parameters.
///
/// burn's optimizers leak a little on each step unless a backward pass runs now and then, so
/// prefer [`optimizer_step`].
///
/// ```
/// # use burn::{nn::LinearConfig, prelude::*};
/// use reburn_diff::{grad, gradients_params};
///
/// let model = LinearConfig::new(2, 1).init(&Device::flex());
/// let gradients = gradients_params(&grad(|model| model.weight.val().sum(), &model));
/// assert_eq!(gradients.get::<2>(model.weight.id).unwrap().sum().into_scalar::<f32>(), 2.0);
/// ```
pub fn gradients_params<M: Module>(gradient: &M) -> GradientsParams {
    struct Collect(GradientsParams);
    impl ModuleVisitor for Collect {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            if param.is_trainable() {
                self.0.register(param.id, param.base().without_autodiff());
            }
        }
    }
    let mut collect = Collect(GradientsParams::new());
    gradient.visit(&mut collect);
    collect.0
}

/// One step of a burn optimizer on a gradient from [`grad`](crate::grad), in flat memory.
///
/// burn frees an optimizer's old parameters only in a backward pass, so this ends with a tiny one.
/// It also works on a device without autodiff, and keeps tied parameters equal.
///
/// ```
/// # use burn::{nn::LinearConfig, optim::AdamConfig, prelude::*};
/// use reburn_diff::{constant, optimizer_step, value_and_grad};
///
/// let device = Device::flex().autodiff();
/// let (mut model, mut adam) = (LinearConfig::new(2, 1).init(&device), AdamConfig::new().init());
/// let batch = Tensor::<2>::ones([4, 2], &device);
/// let mut losses = Vec::new();
/// for _ in 0..10 {
///     let (loss, gradient) = value_and_grad(|m| (m.forward(constant(&batch)) - 9).square().mean(), &model);
///     model = optimizer_step(&mut adam, 0.1, model, &gradient);
///     losses.push(loss.into_scalar::<f32>());
/// }
/// assert!(losses[9] < losses[0]);
/// ```
///
/// # Panics
///
/// If `gradient` is not the gradient of this module.
#[track_caller]
pub fn optimizer_step<M: Model>(
    optimizer: &mut ModuleOptimizer,
    rate: impl Into<ModuleLearningRate>,
    module: M,
    gradient: &M,
) -> M {
    let before = Flat::of(&module);
    let device = or_panic(device_of_pair(&before, &Flat::of(gradient)));
    let is_variable = |i: usize| matches!(before.0[i].role, Role::Variable | Role::Tied(_));
    let mut lift = |i, old| {
        if is_variable(i) {
            raw::in_context(old, Context::Enabled(Default::default()))
        } else {
            old
        }
    };
    let module =
        optimizer.step(rate, model::map(module, &mut lift, &[]), gradients_params(gradient));

    // burn steps only the first of several tied parameters.
    let mut stepped: Vec<raw::Raw> = Vec::new();
    let mut settle = |i: usize, new| {
        stepped.push(match before.0[i].role {
            Role::Tied(back) => stepped[i - back].clone(),
            Role::Variable if !raw::is_autodiff(&before.0[i].tensor) => raw::plain(new),
            _ => new,
        });
        stepped[i].clone()
    };
    let module = model::map(module, &mut settle, &[]);
    drop(before);
    Tensor::<1>::zeros([1], &device.autodiff()).require_grad().backward();
    module
}

/// The module's device, if the gradient is its own.
fn device_of_pair(module: &Flat, gradient: &Flat) -> Result<Device, Error> {
    const NAME: &str = "optimizer_step";
    let specs =
        |flat: &Flat| flat.variables().map(|leaf| Spec::of(&leaf.tensor)).collect::<Vec<_>>();
    check_alike(NAME, ["the gradient", "the module"], &specs(gradient), &specs(module))?;
    let mut pairs = module.variables().zip(gradient.variables());
    if pairs.any(|(own, other)| own.id.is_none() || own.id != other.id) {
        return Err(Error::Mismatch(format!(
            "{NAME}: the gradient's parameter ids are not the module's, so nothing would be updated; \
             pass the gradient of this very module, and wrap a bare tensor in a `Param`"
        )));
    }
    let first =
        module.variables().next().ok_or_else(|| crate::tree::arithmetic::no_variables(NAME))?;
    Ok(Device::new(first.tensor.device()))
}

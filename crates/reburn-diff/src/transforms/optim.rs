//! Handing gradients to burn's optimizers.

use std::any::Any;

use burn::backend::{DispatchAutodiffContext as Context, TensorMetadata};
use burn::module::{ModuleVisitor, Param, ParamId};
use burn::optim::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use rustc_hash::FxHashSet;

use crate::compat::raw::{self, Spec};
use crate::compat::walk::{self, AnyParam};
use crate::error::or_panic;
use crate::tree::flat::{Flat, Leaf, Role, check_alike};
use crate::tree::ties::Form;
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
    struct Collect(GradientsParams, FxHashSet<ParamId>);
    impl ModuleVisitor for Collect {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            if param.is_trainable() && self.1.insert(param.id) {
                self.0.register(param.id, param.base().without_autodiff());
            }
        }
    }
    let mut collect = Collect(GradientsParams::new(), FxHashSet::default());
    gradient.visit(&mut collect);
    collect.0
}

/// One step of a burn optimizer on a gradient from [`grad`](crate::grad), in flat memory.
///
/// burn frees an optimizer's old parameters only in a backward pass, so this ends with a tiny one.
/// It also works on a device without autodiff, and keeps tied parameters tied.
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
    let (before, slopes) = (Flat::of(&module), Flat::of(gradient));
    let device = or_panic(device_of_pair(&before, &slopes));
    let leaves = &before.0;
    let mut lift = |i: usize, old| match leaves[i].role {
        Role::Variable => raw::in_context(old, Context::Enabled(Default::default())),
        _ => old,
    };
    let mut module = walk::map(module, &mut lift, &[]);

    // burn's optimizers know a parameter by its id, and step the first that has it.
    let mut own_ids = vec![None; leaves.len()];
    let leader = |i: usize| &leaves[i - leaves[i].tie.map_or(0, |tie| tie.back)];
    let frozen: FxHashSet<_> =
        leaves.iter().filter(|leaf| leaf.role == Role::Fixed).map(|leaf| leaf.id).collect();
    let has_namesake = |leaf: &Leaf| {
        leaf.renamed
            || leaf.tie.is_some()
            || (leaf.role == Role::Variable && frozen.contains(&leaf.id))
    };
    let gradients = if leaves.iter().chain(&slopes.0).any(has_namesake) {
        let rename = |i: usize, param: &mut dyn AnyParam| {
            param
                .set_id(leader(i).id.filter(|_| leaves[i].role != Role::Fixed).unwrap_or_default());
        };
        module = walk::edit(module, &mut |i, param| {
            own_ids[i] = Some(param.id());
            rename(i, param);
        });
        gradients_params(&walk::edit(gradient.clone(), &mut { rename }))
    } else {
        gradients_params(gradient)
    };
    let module = optimizer.step(rate, module, gradients);

    let mut stepped: Vec<raw::Raw> = Vec::new();
    let mut settle = |i: usize, new| {
        stepped.push(match (leaves[i].role, leaves[i].tie) {
            (Role::Tied, Some(tie)) => tie.follow(&stepped[i - tie.back]),
            (Role::Variable, _) if !raw::is_autodiff(&leaves[i].tensor) => raw::plain(new),
            // It may have been the transpose of a later parameter, and is now the one that is trained.
            (Role::Variable, _) if raw::is_tracked(&leaves[i].tensor) => {
                raw::float(&new).require_grad().into_dispatch()
            }
            _ => new,
        });
        stepped[i].clone()
    };
    let mut module = walk::map(module, &mut settle, &[]);
    if own_ids.iter().any(Option::is_some) {
        // Tied parameters become clones again, which spares the next call a look at their values.
        let mut params: Vec<Option<Box<dyn Any>>> = leaves.iter().map(|_| None).collect();
        module = walk::edit(module, &mut |i, param| {
            let tie = leaves[i]
                .tie
                .filter(|tie| leaves[i].role == Role::Tied && tie.form != Form::Transposed);
            tie.and_then(|tie| params[i - tie.back].as_deref())
                .into_iter()
                .for_each(|leader| param.assign(leader));
            param.set_id(own_ids[i].unwrap_or(param.id()));
            params[i] = Some(param.boxed());
        });
    }
    drop((before, slopes));
    Tensor::<1>::zeros([1], &device.autodiff()).require_grad().backward();
    module
}

/// The module's device, if the gradient is its own.
fn device_of_pair(module: &Flat, gradient: &Flat) -> Result<Device, Error> {
    const NAME: &str = "optimizer_step";
    let specs = |flat: &Flat| {
        let trained = flat.0.iter().filter(|leaf| matches!(leaf.role, Role::Variable | Role::Tied));
        trained.map(|leaf| Spec::of(&leaf.tensor)).collect::<Vec<_>>()
    };
    check_alike(NAME, ["the gradient", "the module"], &specs(gradient), &specs(module))?;
    let mut pairs = module.0.iter().zip(&gradient.0).filter(|(own, _)| own.role == Role::Variable);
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

//! The stock layers that have a training mode, and what they record in it.

use burn::tensor::Distribution;
use burn_ir::NumericOperationIr::{Add, MeanDim, Mul, MulScalar};
use burn_ir::OperationIr::{self, NumericFloat};
use burn_ir::{
    BaseOperationIr, BatchNormOpIr, FloatOperationIr, ModuleOperationIr, ShapeOpIr, TensorIr,
};

use super::module::AnyModule;
use super::printing;
use super::walk::Field;

/// A layer with a flag.
#[derive(Debug, PartialEq)]
pub(crate) enum Layer {
    BatchNorm,
    Dropout {
        kept: f64,
    },
    /// By its type's name.
    Other(String),
}

/// The kinds of layer whose flags are on, and make a difference.
pub(crate) fn switched_on(module: &AnyModule) -> Vec<Layer> {
    let (mut names, mut container_name) = (Vec::<String>::new(), String::new());
    module.visit(&mut |field| match field {
        Field::Enter { container, .. } => container.clone_into(&mut container_name),
        Field::Flag(_, true) if !names.contains(&container_name) => {
            names.push(container_name.clone())
        }
        _ => {}
    });
    let layers = |name: String| match name.trim_start_matches("Struct:") {
        "BatchNorm" => vec![Layer::BatchNorm],
        "Dropout" => printing::dropout_rates(module)
            .into_iter()
            .filter(|&rate| rate != 0.0)
            .map(|rate| Layer::Dropout { kept: 1.0 - rate })
            .collect(),
        other => vec![Layer::Other(other.to_owned())],
    };
    names.into_iter().flat_map(layers).collect()
}

/// `Dropout` records `input * random_like(Bernoulli(kept)) * (1 / kept)`.
pub(crate) fn undo_dropout(
    layers: &[Layer],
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
    let is_layer = |layer: &Layer| {
        let &Layer::Dropout { kept } = layer else { return false };
        mask.distribution == Distribution::Bernoulli(kept) && scaled.rhs.elem::<f64>() == 1.0 / kept
    };
    let undone = layers.iter().any(is_layer)
        && (masked.rhs.id, scaled.lhs.id) == (mask.out.id, masked.out.id)
        && is_plain(&masked.lhs);
    if undone {
        operations[2] = copy(&masked.lhs, &scaled.out);
    }
    undone
}

/// `BatchNorm` records its result, then `running * (1 - momentum) + batch * momentum` for the mean
/// and for the variance. In inference it reads the running ones, and leaves them as they are.
pub(crate) fn undo_batch_norm(
    operations: &mut [OperationIr],
    is_plain: impl Fn(&TensorIr) -> bool,
) -> bool {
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

/// The last operation, if it is a batch norm by the statistics of its own input. The two operations
/// before it then give its mean and its variance.
pub(crate) fn measuring_batch_norm(operations: &[OperationIr]) -> Option<&BatchNormOpIr> {
    let [
        ..,
        NumericFloat(_, Mul(_)),
        OperationIr::BaseFloat(BaseOperationIr::SwapDims(_)),
        OperationIr::BaseFloat(BaseOperationIr::Reshape(_)),
        NumericFloat(_, MeanDim(_)),
        OperationIr::BaseFloat(BaseOperationIr::Reshape(mean)),
        OperationIr::BaseFloat(BaseOperationIr::Reshape(variance)),
        OperationIr::Module(ModuleOperationIr::BatchNorm(norm)),
    ] = operations
    else {
        return None;
    };
    ((mean.out.id, variance.out.id) == (norm.mean.id, norm.variance.id)).then_some(norm)
}

/// Whether the first operation draws numbers that soon meet a plain tensor of their shape.
pub(crate) fn adds_noise(operations: &[OperationIr], is_plain: impl Fn(&TensorIr) -> bool) -> bool {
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

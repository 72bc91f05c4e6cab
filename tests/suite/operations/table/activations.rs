//! The activation layers that have no parameters, and the functions behind them.

use burn::nn::activation as layer;
use burn::prelude::*;
use burn::tensor::activation as function;

use crate::operations::case::{Burn, Case, case, case_with, flat};

type Activation = fn(Tensor<3>) -> Tensor<3>;

pub fn cases() -> Vec<Case> {
    let table: &[(&str, Activation)] = &[
        ("Celu", |x| layer::CeluConfig::new().with_alpha(0.5).init().forward(x)),
        ("Elu", |x| layer::EluConfig::new().init().forward(x)),
        ("Gelu", |x| layer::Gelu::new().forward(x)),
        ("approximate Gelu", |x| layer::Gelu::new_approximate().forward(x)),
        ("HardShrink", |x| layer::HardShrinkConfig::new().init().forward(x)),
        ("Hardtanh", |x| layer::HardtanhConfig::new().init().forward(x)),
        ("LeakyRelu", |x| layer::LeakyReluConfig::new().init().forward(x)),
        ("LogSigmoid", |x| layer::LogSigmoid::new().forward(x)),
        ("Mish", |x| layer::Mish::new().forward(x)),
        ("Relu", |x| layer::Relu::new().forward(x)),
        ("Relu6", |x| layer::Relu6::new().forward(x * 2.0)),
        ("Selu", |x| layer::Selu::new().forward(x)),
        ("Shrink", |x| layer::ShrinkConfig::new().init().forward(x)),
        ("Sigmoid", |x| layer::Sigmoid::new().forward(x)),
        ("SiLU", |x| layer::SiLU::new().forward(x)),
        ("Softplus", |x| layer::SoftplusConfig::new().with_beta(2.0).init().forward(x)),
        ("SoftShrink", |x| layer::SoftShrinkConfig::new().init().forward(x)),
        ("Softsign", |x| layer::Softsign::new().forward(x)),
        ("Tanh", |x| layer::Tanh::new().forward(x)),
        ("Tanhshrink", |x| layer::Tanhshrink::new().forward(x)),
        ("Threshold", |x| layer::ThresholdConfig::new(0.5, -1.0).init().forward(x)),
        ("ThresholdedRelu", |x| layer::ThresholdedReluConfig::new().init().forward(x)),
        ("softmax", |x| function::softmax(x, 1)),
        ("softmin", |x| function::softmin(x, 0)),
        ("log_softmax", |x| function::log_softmax(x, 2)),
        ("quiet_softmax", |x| function::quiet_softmax(x, 2)),
    ];
    let hard: &[(&str, Activation)] = &[
        ("HardSigmoid", |x| layer::HardSigmoidConfig::new().init().forward(x)),
        ("HardSwish", |x| layer::HardSwish::new().forward(x)),
    ];
    let glu = case("GLU", |a| {
        let [n, half] = a.shape();
        layer::GLU::new(1).forward(a.any([n, 2 * half]))
    });
    let row = |&(name, f)| case_with(name, f, |a, f: Activation| flat(f(a.within(-4.0, 4.0))));
    let hard = hard.iter().map(row).map(|case| case.where_burn(Burn::CastsToF32));
    table.iter().map(row).chain(hard).chain([glu]).collect()
}

//! One network's loss, and the choices of which gradients to ask for.

use burn::module::{Lora, Param};
use burn::prelude::*;
use burn::tensor::module::linear;
use reburn::diff::grad;

use super::{Draws, Mlp, Workload, bind};

/// A common choice, and less than the narrowest layer's width.
const LORA_RANK: usize = 8;
/// The factors' product is scaled by this over the rank.
const LORA_ALPHA: f64 = 1.0;

/// Which gradients are asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Those of every parameter, and of the input.
    All,
    Input,
    /// The first layer's, which need the whole backward pass. The others are frozen.
    Layer,
    /// Those of LoRA's factors, on frozen weights.
    Lora,
    /// [`Wanted::All`] of the network with LoRA's factors, with nothing frozen. burn's adapters
    /// always freeze their base, so this adds the factors' product to the weights as they do.
    AllWithLora,
}

/// Square `tanh` layers, and a batch for them.
pub struct Network {
    plain: Mlp,
    adapted: Mlp,
    input: Tensor<2>,
}

impl Network {
    /// Only a device with autodiff can tell a frozen parameter from another.
    pub fn new(width: usize, layers: usize, rows: usize, device: &Device) -> Self {
        let mut draws = Draws::new(0, &device.clone().autodiff());
        let plain = draws.mlp(&vec![width; layers + 1]);
        let adapted = draws.parameters(&plain.clone().apply_lora(Lora::new(LORA_RANK, LORA_ALPHA)));
        Self { plain, adapted, input: draws.normal([rows, width]) }
    }

    pub fn gradients(&self, wanted: Wanted) -> Box<dyn Workload> {
        let (mut model, x) = (self.plain.clone(), self.input.clone());
        let of_model = |(model, x): (Mlp, Tensor<2>)| grad(|model: Mlp| loss(&model, x), &model);
        match wanted {
            Wanted::All => {
                bind((model, x), |both| grad(|(model, x): (Mlp, _)| loss(&model, x), &both))
            }
            Wanted::Input => bind((model, x), |(model, x)| grad(|x| loss(&model, x), &x)),
            Wanted::Layer => {
                model.layers[1..].iter_mut().for_each(|layer| *layer = layer.clone().freeze());
                bind((model, x), of_model)
            }
            Wanted::Lora => bind((self.adapted.clone(), x), of_model),
            Wanted::AllWithLora => {
                let adapters =
                    self.adapted.layers.iter().filter_map(|layer| layer.weight.adapter());
                let factors = adapters.map(|adapter| [adapter.a.clone(), adapter.b.clone()]);
                let all = Merged { base: model, factors: factors.collect() };
                bind((all, x), |both| grad(|(all, x): (Merged, _)| all.loss(x), &both))
            }
        }
    }
}

#[derive(Module, Debug)]
struct Merged {
    base: Mlp,
    factors: Vec<[Param<Tensor<2>>; 2]>,
}

impl Merged {
    fn loss(&self, mut x: Tensor<2>) -> Tensor<1> {
        for (index, (layer, [a, b])) in self.base.layers.iter().zip(&self.factors).enumerate() {
            let change = a.val().matmul(b.val()) * (LORA_ALPHA / LORA_RANK as f64);
            let input = if index == 0 { x } else { x.tanh() };
            x = linear(input, layer.weight.val() + change, layer.bias.as_ref().map(Param::val));
        }
        x.square().mean()
    }
}

fn loss(model: &Mlp, x: Tensor<2>) -> Tensor<1> {
    model.forward(x, Tensor::tanh).square().mean()
}

#[cfg(test)]
mod tests {
    use reburn_test_support::flex;

    use super::*;

    /// The sweep compares like with like only if each subset is one.
    #[test]
    fn each_subset_is_a_part_of_its_whole() {
        let network = Network::new(10, 2, 3, &flex());
        let nonzero = |wanted| {
            let mut workload = network.gradients(wanted);
            workload.call();
            let mut leaves = workload.take_result();
            leaves.retain(|leaf| leaf.iter().any(|&x| x != 0.0));
            leaves
        };
        for (subset, count, whole, total) in [
            (Wanted::Input, 1, Wanted::All, 5),
            (Wanted::Layer, 2, Wanted::All, 5),
            (Wanted::Lora, 4, Wanted::AllWithLora, 9),
        ] {
            let (part, whole) = (nonzero(subset), nonzero(whole));
            assert_eq!((part.len(), whole.len()), (count, total), "{subset:?}");
            let same = |a: &[f64], b: &[f64]| {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-6)
            };
            assert!(part.iter().all(|a| whole.iter().any(|b| same(a, b))), "{subset:?}");
        }
    }
}

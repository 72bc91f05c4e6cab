//! Stock modules: parameters, modes and running statistics.

use burn::module::{Lora, Param};
use burn::nn::{
    BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig, PositionalEncoding,
    PositionalEncodingConfig,
};
use burn::optim::{AdamConfig, GradientsParams, SgdConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{assert_close, cpu_backends, flex, values};

use crate::{Vector, assert_is, on_each_engine, vector, wavy, widened};

#[derive(Module, Debug)]
struct Net {
    first: Linear,
    norm: BatchNorm,
    last: Linear,
}

impl Net {
    fn new(device: &Device) -> Self {
        let linear = |from, to| LinearConfig::new(from, to).init(device);
        widened(Self {
            first: linear(2, 3),
            norm: BatchNormConfig::new(3).init(device),
            last: linear(3, 1),
        })
    }

    fn loss(&self, x: Tensor<2>) -> Vector {
        self.last.forward(self.norm.forward(self.first.forward(x)).tanh()).square().mean()
    }

    fn statistics(&self) -> Vec<f64> {
        let norm = self.norm.valid();
        [values(&norm.running_mean.value()), values(&norm.running_var.value())].concat()
    }
}

fn training() -> Device {
    flex().autodiff()
}

fn burn_gradient(net: &Net, loss: &Vector) -> Vec<f64> {
    let grads = loss.backward();
    let Net { first, norm, last } = net;
    let vector = |param: &Param<Vector>| values(&param.grad(&grads).unwrap());
    let linear = |layer: &Linear| {
        [values(&layer.weight.grad(&grads).unwrap()), vector(layer.bias.as_ref().unwrap())].concat()
    };
    [linear(first), vector(&norm.gamma), vector(&norm.beta), linear(last)].concat()
}

#[test]
fn gradient_and_running_statistics_equal_burns_over_three_passes() {
    for (_, device) in cpu_backends() {
        let device = device.autodiff();
        let batches = [0.0, 1.0, 2.0].map(|phase| wavy([4, 2], phase, &device));
        let total =
            |net: &Net| batches.iter().map(|x| net.loss(constant(x))).reduce(|a, b| a + b).unwrap();
        on_each_engine(|| {
            let (ours, theirs) = (Net::new(&device), Net::new(&device));
            let ((value, gradient), expected) =
                (value_and_grad(|net| total(&net), &ours), total(&theirs));
            assert_is(&value, &values(&expected));
            assert_is(&tree::flatten(&gradient), &burn_gradient(&theirs, &expected));
            assert_close(&ours.statistics(), &theirs.statistics(), 1e-12);
            assert!(!value.is_autodiff() && !gradient.first.weight.val().is_autodiff());
        });
    }
}

#[test]
fn statistics_come_back_through_every_transform() {
    let batches = wavy([3, 4, 2], 0.0, &training());
    let batch = |i: usize| batches.clone().slice(i..i + 1).squeeze_dim::<2>(0);
    let after = |passes: &[usize]| {
        let net = Net::new(&training());
        passes.iter().for_each(|&i| drop(net.loss(batch(i)).backward()));
        net.statistics()
    };
    let check = |expected: Vec<f64>, run: &dyn Fn(&Net)| {
        on_each_engine(|| {
            let net = Net::new(&training());
            Settings::current().with_tape(Tape::Off).scope(|| run(&net));
            assert_close(&net.statistics(), &expected, 1e-12);
        });
    };
    let yes = Tensor::<1, Bool>::from_bool([true], &flex());
    check(after(&[0]), &|net| drop(hessian(|x| constant(net).loss(x), &batch(0))));
    check(after(&[1]), &|net| {
        drop(cond(&yes, |n| n.loss(constant(&batch(1))), |n| n.loss(constant(&batch(2))), net))
    });
    check(after(&[0, 1, 2]), &|net| {
        drop(grad(|net| scan(|(), x| ((), net.loss(x)), &(), &batches).1.sum(), net))
    });
    let step =
        compile(|(net, x): (Net, Tensor<2>)| grad(|net| checkpoint(|x| net.loss(x), &x), &net));
    check(after(&[0, 1, 2]), &|net| (0..3).for_each(|i| drop(step.call(&(net.clone(), batch(i))))));

    let singles = [0, 1, 2].map(|i| after(&[i]));
    let mean = (0..6).map(|k| singles.iter().map(|single| single[k]).sum::<f64>() / 3.0).collect();
    check(mean, &|net| drop(vmap(|(net, x)| net.loss(x), &(shared(net), batches.clone()))));
    let discarding = Settings::new().with_statistics(Statistics::Discard);
    check(after(&[]), &|net| {
        drop(discarding.scope(|| grad(|net| net.loss(constant(&batch(0))), net)))
    });
    check(after(&[]), &|net| {
        let failing = |net: Net| {
            net.loss(constant(&batch(0)))
                .select(0, Tensor::from_ints([7], &net.first.weight.device()))
        };
        assert!(try_grad(failing, net).is_err());
    });
}

#[test]
fn third_derivatives_pass_through_batch_statistics() {
    let net = Net::new(&training());
    on_each_engine(|| {
        check_grads(
            |(net, x): (Net, _)| net.loss(x),
            &(net.clone(), wavy([4, 2], 0.0, &training())),
            3,
        )
        .unwrap()
    });
}

#[test]
fn calibrated_statistics_reproduce_training_mode_and_its_derivatives() {
    let (net, x) = (Net::new(&training()), wavy([4, 2], 0.0, &training()));
    let calibrated =
        |net: Net| tree::calibrate(&net, |net| drop(net.loss(constant(&x)))).loss(constant(&x));
    on_each_engine(|| {
        let (value, gradient) = value_and_grad(calibrated, &net);
        assert_eq!(net.statistics(), Net::new(&training()).statistics());
        let reference = Net::new(&training());
        let expected = reference.loss(x.clone());
        assert_is(&value, &values(&expected));
        assert_is(&tree::flatten(&gradient), &burn_gradient(&reference, &expected));
    });
}

#[test]
fn a_module_trains_only_where_burn_would() {
    #[derive(Module, Debug)]
    struct Noisy {
        scale: Param<Vector>,
        dropout: Dropout,
    }
    let noisy = |device: &Device| Noisy {
        scale: Param::from_tensor(Tensor::ones([400], device)),
        dropout: DropoutConfig::new(0.5).init(),
    };
    let dropped = |noisy: &Noisy| {
        let gradient = grad(|noisy| noisy.dropout.forward(noisy.scale.val()).sum(), noisy);
        values(&gradient.scale.val()).iter().filter(|slope| **slope == 0.0).count()
    };
    assert!((100..300).contains(&dropped(&noisy(&training()))));
    assert_eq!((dropped(&noisy(&flex())), dropped(&noisy(&training()).valid())), (0, 0));

    let (net, x) = (Net::new(&flex()), wavy([4, 2], 0.0, &flex()));
    assert_is(&value_and_grad(|net| net.loss(constant(&x)), &net).0, &values(&net.loss(x.clone())));
}

#[derive(Module, Debug)]
struct Scalars {
    weight: Param<Vector>,
    tied: Param<Vector>,
    frozen: Param<Vector>,
    unused: Param<Vector>,
}

#[test]
fn frozen_unused_and_tied_parameters() {
    for device in [flex(), training()] {
        let param = |x: f32| Param::from_tensor(Tensor::from_floats([x], &device));
        let weight = param(3.0);
        let model = Scalars {
            tied: weight.clone(),
            weight,
            frozen: param(2.0).set_require_grad(false),
            unused: param(7.0),
        };
        let loss = |m: Scalars| m.weight.val() * m.tied.val() * m.frozen.val();
        let all = |m: &Scalars| {
            [&m.weight, &m.tied, &m.frozen, &m.unused].map(|param| values(&param.val())[0])
        };

        let gradient = grad(loss, &model);
        assert_eq!(all(&gradient), [12.0, 12.0, 0.0, 0.0]);
        assert_is(&hessian(loss, &model), &[4.0, 0.0, 0.0, 0.0]);
        assert!(gradients_params(&gradient).get::<1>(model.frozen.id).is_none());
        let stepped = optimizer_step(&mut SgdConfig::new().init(), 0.125, model, &gradient);
        assert_eq!(all(&stepped), [1.5, 1.5, 2.0, 7.0]);
        assert_eq!(stepped.weight.val().is_autodiff(), device.is_autodiff());
    }
}

#[test]
fn adam_takes_the_same_steps_as_on_burns_gradients() {
    let x = wavy([4, 2], 0.0, &training());
    let (mut ours, mut theirs) = (
        widened(LinearConfig::new(2, 1).init(&training())),
        widened(LinearConfig::new(2, 1).init(&training())),
    );
    let (mut our_adam, mut their_adam) = (AdamConfig::new().init(), AdamConfig::new().init());
    let loss = |model: &Linear| model.forward(constant(&x)).square().mean();
    for _ in 0..3 {
        let gradient = grad(|model| loss(&model), &ours);
        ours = optimizer_step(&mut our_adam, 0.1, ours, &gradient);
        let grads = GradientsParams::from_grads(loss(&theirs).backward(), &theirs);
        theirs = their_adam.step(0.1, theirs, grads);
    }
    assert_is(&tree::flatten(&ours), &values(&tree::flatten(&theirs)));
}

#[test]
#[should_panic(expected = "parameter ids are not the module's")]
fn another_modules_gradient_is_refused() {
    let [model, other] = [0, 1].map(|_| LinearConfig::new(2, 1).init(&training()));
    optimizer_step(&mut SgdConfig::new().init(), 0.1, model, &other);
}

#[test]
fn bare_tensor_fields_travel_with_a_module_that_has_statistics() {
    #[derive(Module, Debug)]
    struct Encoder {
        position: PositionalEncoding,
        norm: BatchNorm,
    }
    let new = || Encoder {
        position: PositionalEncodingConfig::new(2).with_max_sequence_size(3).init(&training()),
        norm: BatchNormConfig::new(3).init(&training()),
    };
    let loss = |encoder: &Encoder| {
        let x = Tensor::ones([1, 3, 2], &encoder.norm.gamma.device());
        encoder
            .norm
            .forward(encoder.norm.forward(encoder.position.forward(x)).exp())
            .powi_scalar(4)
            .sum()
    };
    let (gradient, reference) = (grad(|encoder| loss(&encoder), &new()), new());
    let expected = reference.norm.gamma.grad(&loss(&reference).backward()).unwrap();
    assert_close(&values(&gradient.norm.gamma.val()), &values(&expected), 1e-4);
    assert_eq!(values(&gradient.position.sinusoids), values(&reference.position.sinusoids));
}

#[test]
fn lora_factors_are_the_variables() {
    let model =
        LinearConfig::new(3, 2).with_bias(false).init(&training()).apply_lora(Lora::new(1, 1.0));
    let loss = |model: &Linear| {
        model.forward(Tensor::<2>::ones([1, 3], &model.weight.device())).square().sum()
    };
    let gradient = grad(|model| loss(&model), &model);
    let expected = model.weight.adapter().unwrap().b.grad(&loss(&model).backward()).unwrap();
    assert_eq!(tree::leaves(&gradient).len(), 2);
    assert_close(&values(&gradient.weight.adapter().unwrap().b.val()), &values(&expected), 1e-5);
}

#[test]
fn per_sample_gradients_equal_a_loop_and_map_back() {
    let (model, xs) = (widened(LinearConfig::new(2, 2).init(&flex())), wavy([3, 2], 0.0, &flex()));
    let loss = |model: Linear, x: Vector| model.forward(x).tanh().sum();
    on_each_engine(|| {
        let gradients = per_sample_grads(loss, &model, &xs);
        let mut squares = Vec::new();
        for (i, x) in xs.clone().iter_dim(0).enumerate() {
            let expected =
                tree::flatten(&grad(|model| loss(model, constant(&x).squeeze_dim(0)), &model));
            assert_is(&tree::flatten(&gradients.get(i)), &values(&expected));
            squares.extend(values(&expected.square().sum()));
        }
        let of_mean = grad(|model| model.forward(constant(&xs)).tanh().sum() / 3.0, &model);
        assert_is(&tree::flatten(&gradients.mean()), &values(&tree::flatten(&of_mean)));
        assert_is(&vmap(|gradient| tree::dot(&gradient, &gradient), &gradients), &squares);
    });
}

#[test]
fn a_meta_gradient_through_one_step() {
    // w = 1, inner loss (w - 3)² at a rate of 0.25, outer loss (w - 5)² / 2.
    let outer = |w: Param<Vector>| {
        let slope = grad(|w| (w.val() - 3.0).square(), &w);
        (tree::zip(&w, &slope, |w, slope| w - slope * 0.25).val() - 5.0).square() / 2.0
    };
    on_each_engine(|| assert_is(&grad(outer, &Param::from_tensor(vector(&[1.0]))).val(), &[-1.5]));
}

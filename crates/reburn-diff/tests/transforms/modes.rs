//! A layer trains exactly when it would in plain burn.

use burn::nn::{BatchNormConfig, DropoutConfig, GaussianNoiseConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{assert_close, flex, values};

fn devices() -> [Device; 2] {
    [flex(), flex().autodiff()]
}

/// Applies a layer inside some transforms.
type Way<'a> = &'a dyn Fn(&dyn Fn(Tensor<2>) -> Tensor<2>) -> Tensor<2>;

/// Each way in which `x` can reach a layer, with another tensor brought in before it or after it.
fn each_way(x: &Tensor<2>, other: &Tensor<2>, check: &dyn Fn(Way<'_>)) {
    check(&|layer| jvp(|x| constant(other) * layer(x), x, x).0);
    check(&|layer| jvp(|x| layer(x) * constant(other), x, x).0);
    check(&|layer| jvp(|other| other * checkpoint(layer, x), other, other).0);
    check(&|layer| {
        let rows = x.clone().unsqueeze::<3>();
        jvp(|other| other * vmap(layer, &rows).squeeze_dim(0), other, other).0
    });
}

#[test]
fn batch_norm_follows_its_own_input() {
    for [of_x, of_norm, of_other] in
        (0..8).map(|i| [1, 2, 4].map(|bit| devices()[usize::from(i & bit != 0)].clone()))
    {
        let x = Tensor::<2>::from_floats([[10.0], [30.0]], &of_x);
        each_way(&x, &Tensor::ones([2, 1], &of_other), &|through| {
            let [ours, theirs] = [0; 2].map(|_| BatchNormConfig::new(1).init(&of_norm));
            let result = through(&|x| constant(&ours).forward(x));
            assert_close(&values(&result), &values(&theirs.forward(x.clone())), 1e-5);
            let [ours, theirs] = [ours, theirs].map(|norm| {
                [norm.running_mean.value_sync(), norm.running_var.value_sync()]
                    .map(|cell| values(&cell)[0])
            });
            assert_close(&ours, &theirs, 1e-5);
        });
    }
}

#[test]
fn dropout_follows_its_own_input() {
    let dropout = DropoutConfig::new(0.3).init();
    for (of_x, of_other) in devices().iter().flat_map(|x| devices().map(|other| (x, other))) {
        each_way(&Tensor::ones([100, 1], of_x), &Tensor::ones([1, 1], &of_other), &|through| {
            let result = values(&through(&|x| constant(&dropout).forward(x)));
            // All hundred survive once in 3e15 runs, and are then scaled.
            assert_eq!(result != [1.0; 100], of_x.is_autodiff());
        });
    }
}

#[test]
fn a_tensor_made_in_the_closure_counts_or_is_refused() {
    let [plain, training] =
        devices().map(|device| Tensor::<2>::from_floats([[10.0], [30.0]], &device));
    let norm = BatchNormConfig::new(1).init(&flex());
    let f =
        move |(x, other): (Tensor<2>, Tensor<2>)| constant(&norm).forward(x * other.ones_like());
    let both = (plain, training);
    assert!(try_jvp(f.clone(), &both, &both).unwrap_err().to_string().contains("the closure made"));
    assert_close(&values(&compile(f).call(&both)), &[-1.0, 1.0], 1e-5);
}

#[test]
fn dropout_at_a_rate_of_zero_has_no_mode() {
    let layers = (burn::nn::LinearConfig::new(1, 1).init(&flex()), DropoutConfig::new(0.0).init());
    #[derive(Module, Debug)]
    struct Net {
        linear: burn::nn::Linear,
        dropout: burn::nn::Dropout,
    }
    let (net, x) = (
        Net { linear: layers.0, dropout: layers.1 },
        Tensor::<2>::ones([2, 1], &flex().autodiff()),
    );
    let gradient = grad(|net| net.dropout.forward(net.linear.forward(constant(&x))).sum(), &net);
    assert_eq!(values(&tree::flatten(&gradient)), [2.0, 2.0]);
}

#[test]
fn a_mode_that_cannot_be_had_is_refused() {
    let [plain, training] = devices().map(|device| Tensor::<2>::ones([2, 1], &device));
    let norm = BatchNormConfig::new(1).init(&flex());
    let late = try_grad(|x| constant(&norm).forward(x * constant(&training)).sum(), &plain);
    assert!(late.unwrap_err().to_string().contains("`train()`"));

    let noise = GaussianNoiseConfig::new(1.0).init();
    let mixed = try_grad(|x| (constant(&training) * constant(&noise).forward(x)).sum(), &plain);
    assert!(mixed.unwrap_err().to_string().contains("`GaussianNoise`"));
}

//! Where the burn engine calls burn's own convolution.

use burn::tensor::module::{attention, conv1d, conv2d, conv3d};
use burn::tensor::ops::{AttentionModuleOptions, ConvOptions};
use reburn_diff::{Program, compile, grad, value_and_grad, vmap};
use reburn_test_support::{backends, cpu_backends};

use super::*;

type Images = Tensor<4>;

fn convolve(images: Images, weight: Images) -> Images {
    let groups = images.dims()[1] / weight.dims()[1];
    conv2d(images, weight, None, ConvOptions::new([2, 1], [1, 2], [1, 2], groups))
}

fn operands(groups: usize, device: &Device) -> (Images, Images) {
    (wavy([2, 4, 5, 6], 0.0, device), wavy([6, 4 / groups, 3, 2], 1.0, device))
}

fn on_burn<T>(test: impl FnOnce() -> T) -> T {
    Settings::new().with_engine(Engine::Burn).scope(test)
}

fn kernels(program: &Program) -> usize {
    program.to_string().matches("= kernel ").count()
}

/// `f` is one burn call on every backend, and gives what its decomposition gives in f64.
fn assert_native<const D: usize>(
    [image, weight]: [[usize; D]; 2],
    f: impl Fn(Tensor<D>, Tensor<D>) -> Tensor<D> + Send + Sync + 'static,
) {
    let f = compile(move |(x, w): (Tensor<D>, Tensor<D>)| f(x, w));
    let (x, w) = (wavy(image, 0.0, &flex()), wavy(weight, 1.0, &flex()));
    assert_eq!(kernels(&f.program(&(x.clone(), w.clone()))), 0);
    let expected = values(&f.call(&(x.clone(), w.clone())));
    for (name, device) in backends() {
        let on_device =
            |t: &Tensor<D>| Tensor::from_data(t.clone().cast(DType::F32).into_data(), &device);
        let args = (on_device(&x), on_device(&w));
        assert_eq!(on_burn(|| f.program(&args)).burn_operations(), Some(1), "{name}");
        assert_close(&values(&on_burn(|| f.call(&args))), &expected, 1e-5);
    }
}

#[test]
fn a_forward_convolution_is_one_burn_call() {
    for groups in [1, 2, 4] {
        let inputs = 4 / groups;
        assert_native([[2, 4, 5, 6], [4, inputs, 3, 2]], convolve);
        assert_native([[2, 4, 7], [8, inputs, 3]], move |x, w| {
            let uneven =
                ConvOptions { padding: [(0, 3)], ..ConvOptions::new([2], [0], [2], groups) };
            conv1d(x, w, None, uneven)
        });
        assert_native([[1, 4, 3, 4, 3], [4, inputs, 2, 2, 3]], move |x, w| {
            conv3d(x, w, None, ConvOptions::new([1, 2, 1], [1, 0, 1], [2, 1, 1], groups))
        });
    }
}

#[test]
fn rows_join_the_batch_if_they_share_the_weight() {
    for (_, device) in cpu_backends() {
        let (xs, ws) = (wavy([3, 2, 4, 5, 6], 0.0, &device), wavy([3, 6, 2, 3, 2], 1.0, &device));
        let row = |stack: &Tensor<5>, i| stack.clone().narrow(0, i, 1).squeeze_dim::<4>(0);
        let looped = |weight: fn(usize) -> usize| -> Vec<f64> {
            (0..3).flat_map(|i| values(&convolve(row(&xs, i), row(&ws, weight(i))))).collect()
        };
        let shared = compile(|(xs, w): (Tensor<5>, Images)| vmap(|x: Images| convolve(x, w), &xs));
        let own = compile(|both: (Tensor<5>, Tensor<5>)| {
            vmap(|(x, w): (Images, Images)| convolve(x, w), &both)
        });
        on_burn(|| {
            let args = (xs.clone(), row(&ws, 0));
            assert_eq!(shared.program(&args).burn_operations(), Some(1));
            assert_is(&shared.call(&args), &looped(|_| 0));
            let args = (xs.clone(), ws.clone());
            assert_eq!(kernels(&own.program(&args)), 0);
            assert_is(&own.call(&args), &looped(|i| i));
        });
    }
}

#[test]
fn a_convolution_shares_its_patches_with_its_weights_gradient() {
    let loss = |x, w| convolve(x, w).square().sum();
    let of_image = compile(move |(x, w): (Images, Images)| value_and_grad(|x| loss(x, w), &x));
    let of_weight = compile(move |(x, w): (Images, Images)| value_and_grad(|w| loss(x, w), &w));
    let args = operands(1, &flex());
    let counts =
        |program: Program| (kernels(&program), program.to_string().matches("= unfold").count());
    assert_eq!(counts(on_burn(|| of_image.program(&args))), (1, 0));
    assert_eq!(counts(on_burn(|| of_weight.program(&args))), (0, 1));
    assert_eq!(counts(of_image.program(&args)), (0, 1));
}

/// The loss is quadratic, so the gradient of `⟨∇loss(x), x⟩` is twice the loss's own.
#[test]
fn a_tracked_result_keeps_its_backward_pass() {
    let (x, w) = operands(2, &flex().autodiff());
    let loss = |x, w| convolve(x, w).square().sum();
    let x = x.require_grad();
    let expected = x.grad(&loss(x.clone(), w.clone()).backward()).unwrap() * 2.0;
    let slope = on_burn(|| grad(|(x, w)| loss(x, w), &(x.clone(), w)).0);
    let got = x.grad(&(slope * x.clone()).sum().backward()).unwrap();
    assert_close(&values(&got), &values(&expected), 1e-10);
}

#[test]
fn attention_shows_a_nan_that_flexs_kernel_hides() {
    let attend = |(q, kv): (Images, Images)| {
        attention(q, kv.clone(), kv, None, None, AttentionModuleOptions::default())
    };
    let args = (wavy([1, 1, 1, 2], 0.0, &flex()) * f64::NAN, wavy([1, 1, 3, 2], 1.0, &flex()));
    assert_eq!(values(&attend(args.clone())), [0.0; 2]);
    on_each_engine(|| assert!(values(&compile(attend).call(&args)).iter().all(|x| x.is_nan())));
}

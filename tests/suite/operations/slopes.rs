//! The operations that burn's own backward pass is made of. A backend extension may call them.

use burn::backend::ops::{ActivationOps, ModuleOps};
use burn::backend::{Dispatch as D, DispatchTensor as Raw};

use burn::tensor::module::{max_pool1d_with_indices, max_pool2d_with_indices};
use burn::tensor::ops::*;
use reburn_test_support::{flex, values};

use super::args::{Args, Round};
use super::case::{self, Case, case_with, flat_raw, same};
use super::defaults::in_f64;
use super::edges::on_each_engine;

type Operation = fn(&mut Args) -> Raw;

fn any<const D: usize>(a: &mut Args, shape: [usize; D]) -> Raw {
    a.any(shape).into_dispatch()
}

fn conv<const N: usize>() -> ConvOptions<N> {
    ConvOptions::new([2; N], [1; N], [1; N], 2)
}

fn transposed<const N: usize>() -> ConvTransposeOptions<N> {
    ConvTransposeOptions::new([2; N], [1; N], [0; N], [1; N], 2)
}

/// An image, a weight and features that either convolution relates, along `N - 2` axes.
fn operands<const N: usize>(a: &mut Args) -> [Raw; 3] {
    [([1, 2], 3), ([4, 1], 3), ([1, 4], 2)].map(|(front, len)| {
        any::<N>(a, std::array::from_fn(|axis| front.get(axis).copied().unwrap_or(len)))
    })
}

fn cases() -> Vec<Case> {
    macro_rules! convolution {
        ($rank:literal: $x:ident, $weight:ident, $bias:ident, $transposed_weight:ident, $transposed_bias:ident) => {
            [
                (
                    stringify!($x),
                    (|a| {
                        let [x, w, y] = operands::<$rank>(a);
                        D::$x(x, w, y, conv())
                    }) as Operation,
                ),
                (stringify!($weight), |a| {
                    let [x, w, y] = operands::<$rank>(a);
                    D::$weight(x, w, y, conv())
                }),
                (stringify!($bias), |a| {
                    let [x, _, y] = operands::<$rank>(a);
                    D::$bias(x, any(a, [4]), y)
                }),
                (stringify!($transposed_weight), |a| {
                    let [x, w, y] = operands::<$rank>(a);
                    D::$transposed_weight(y, w, x, transposed())
                }),
                (stringify!($transposed_bias), |a| {
                    let [x, _, y] = operands::<$rank>(a);
                    D::$transposed_bias(y, any(a, [2]), x)
                }),
            ]
        };
    }
    let convolutions = [
        convolution!(3: conv1d_x_backward, conv1d_weight_backward, conv1d_bias_backward,
            conv_transpose1d_weight_backward, conv_transpose1d_bias_backward),
        convolution!(4: conv2d_x_backward, conv2d_weight_backward, conv2d_bias_backward,
            conv_transpose2d_weight_backward, conv_transpose2d_bias_backward),
        convolution!(5: conv3d_x_backward, conv3d_weight_backward, conv3d_bias_backward,
            conv_transpose3d_weight_backward, conv_transpose3d_bias_backward),
    ];
    let others: &[(&str, Operation)] = &[
        // burn's autodiff lacks this mode, so it can be compiled but not differentiated.
        ("grid_sample_2d Nearest", |a| {
            let options = GridSampleOptions::new(InterpolateMode::Nearest);
            a.any([2, 2, 3, 2]).grid_sample_2d(a.any([2, 2, 3, 2]), options).into_dispatch()
        }),
        ("relu_backward", |a| D::relu_backward(any(a, [6]), any(a, [6]))),
        ("gelu_backward", |a| D::gelu_backward(any(a, [6]), any(a, [6]))),
        ("sigmoid_backward", |a| D::sigmoid_backward(any(a, [6]), any(a, [6]))),
        ("log_sigmoid_backward", |a| D::log_sigmoid_backward(any(a, [6]), any(a, [6]))),
        ("linear_x_backward", |a| D::linear_x_backward(any(a, [3, 2]), any(a, [2, 4, 2]))),
        ("linear_weight_backward", |a| {
            D::linear_weight_backward(any(a, [2, 4, 3]), any(a, [2, 4, 2]))
        }),
        ("linear_bias_backward", |a| D::linear_bias_backward(any(a, [2, 4, 3]))),
        ("embedding_backward", |a| {
            D::embedding_backward(
                any(a, [4, 2]),
                any(a, [2, 3, 2]),
                a.indices([2, 3], 4).into_dispatch(),
            )
        }),
        ("avg_pool1d_backward", |a| {
            D::avg_pool1d_backward(any(a, [1, 2, 5]), any(a, [1, 2, 3]), 3, 2, 1, false, false)
        }),
        ("avg_pool2d_backward", |a| {
            D::avg_pool2d_backward(
                any(a, [1, 2, 4, 3]),
                any(a, [1, 2, 3, 2]),
                [3, 2],
                [2, 2],
                [1, 0],
                true,
                true,
            )
        }),
        ("max_pool1d_with_indices_backward", |a| {
            let x = a.any([1, 2, 5]);
            let at =
                max_pool1d_with_indices(x.clone(), MaxPoolOptions::new([3]).with_stride([1])).1;
            let (x, grad) = (x.into_dispatch(), any(a, [1, 2, 3]));
            D::max_pool1d_with_indices_backward(x, 3, 1, 0, 1, false, grad, at.into_dispatch())
                .x_grad
        }),
        ("max_pool2d_with_indices_backward", |a| {
            let x = a.any([1, 2, 4, 4]);
            let at =
                max_pool2d_with_indices(x.clone(), MaxPoolOptions::new([2, 2])).1.into_dispatch();
            let (x, grad) = (x.into_dispatch(), any(a, [1, 2, 2, 2]));
            D::max_pool2d_with_indices_backward(x, [2; 2], [2; 2], [0; 2], [1; 2], false, grad, at)
                .x_grad
        }),
        ("adaptive_avg_pool1d_backward", |a| {
            D::adaptive_avg_pool1d_backward(any(a, [1, 2, 7]), any(a, [1, 2, 3]))
        }),
        ("adaptive_avg_pool2d_backward", |a| {
            D::adaptive_avg_pool2d_backward(any(a, [1, 2, 4, 3]), any(a, [1, 2, 2, 4]))
        }),
        ("adaptive_avg_pool3d_backward", |a| {
            D::adaptive_avg_pool3d_backward(any(a, [1, 1, 3, 2, 5]), any(a, [1, 1, 1, 2, 2]))
        }),
        ("interpolate_backward", |a| {
            let options =
                InterpolateOptions::new(InterpolateMode::Bicubic).with_align_corners(false);
            D::interpolate_backward(any(a, [1, 2, 4, 3]), any(a, [1, 2, 2, 5]), [2, 5], options)
        }),
    ];
    let row = |&(name, f): &(&str, Operation)| case_with(name, f, |a, f| flat_raw(f(a)));
    convolutions.iter().flatten().chain(others).map(row).collect()
}

#[test]
fn backward_operations_have_burns_values() {
    in_f64(|| {
        case::run(&cases(), &|case| {
            on_each_engine(false, &|name, device| {
                let instance = case.instance(Round::Full);
                let expected =
                    values(&instance.apply(instance.tensor(&instance.points[0], &flex()), &flex()));
                let x = instance.tensor(&instance.points[0], device);
                same(name, &values(&instance.compiled(device).call(&x)), &expected, 1e-12);
            });
        });
    });
}

//! Convolution, pooling and resampling.

use burn::nn::conv::*;
use burn::nn::interpolate::{Interpolate1dConfig, Interpolate2dConfig};
use burn::nn::pool::*;
use burn::nn::{self, PaddingConfig1d, PaddingConfig2d, PaddingConfig3d};
use burn::tensor::module;
use burn::tensor::ops::*;

use crate::operations::args::Args;
use crate::operations::case::{Burn, Case, case, case_with, flat};

pub fn cases() -> Vec<Case> {
    [convolutions(), pooling(), resampling()].into_iter().flatten().collect()
}

fn image(a: &mut Args, height: usize, width: usize) -> burn::Tensor<4> {
    let [n, channels] = a.shape();
    a.any([n.min(2), channels.min(2), height, width])
}

fn convolutions() -> Vec<Case> {
    vec![
        case("Conv1d", |a| {
            let config = Conv1dConfig::new(4, 2, 3).with_groups(2).with_stride(2).with_dilation(2);
            let (n, config) = (a.len(), config.with_padding(PaddingConfig1d::Explicit(1, 2)));
            a.module(|device| config.init(device)).forward(a.any([n, 4, 6]))
        }),
        case("Conv2d", |a| {
            let config = Conv2dConfig::new([2, 3], [3, 2]).with_padding(PaddingConfig2d::Same);
            let n = a.len();
            a.module(|device| config.init(device)).forward(a.any([n, 2, 3, 3]))
        }),
        case("grouped Conv2d", |a| {
            let config = Conv2dConfig::new([4, 4], [2, 2]).with_groups(2).with_bias(false);
            let config = config.with_stride([2, 1]).with_dilation([1, 2]);
            a.module(|device| config.init(device)).forward(a.any([2, 4, 5, 4]))
        }),
        case("pointwise Conv2d", |a| {
            let config = Conv2dConfig::new([2, 1], [1, 1]);
            a.module(|device| config.init(device)).forward(a.any([1, 2, 2, 3]))
        }),
        case("Conv3d", |a| {
            let config = Conv3dConfig::new([4, 2], [2, 2, 2]).with_groups(2).with_stride([1, 2, 1]);
            let config =
                config.with_dilation([1, 1, 2]).with_padding(PaddingConfig3d::Explicit(0, 1, 0));
            a.module(|device| config.init(device)).forward(a.any([2, 4, 3, 2, 4]))
        }),
        case("ConvTranspose1d", |a| {
            let config = ConvTranspose1dConfig::new([4, 2], 3).with_groups(2).with_stride(2);
            let (n, config) = (a.len(), config.with_padding(1).with_padding_out(1));
            a.module(|device| config.init(device)).forward(a.any([n, 4, 3]))
        }),
        case("ConvTranspose2d", |a| {
            let config = ConvTranspose2dConfig::new([2, 3], [2, 3]).with_stride([3, 1]);
            let config = config.with_dilation([1, 2]).with_padding([0, 1]).with_padding_out([2, 0]);
            a.module(|device| config.init(device)).forward(a.any([1, 2, 2, 2]))
        }),
        case("ConvTranspose3d", |a| {
            let config =
                ConvTranspose3dConfig::new([2, 4], [2, 1, 2]).with_groups(2).with_stride([1, 2, 1]);
            a.module(|device| config.init(device)).forward(a.any([2, 2, 2, 2, 2]))
        }),
        case("conv2d_weight_backward", |a| {
            let (x, options) = (a.any([2, 4, 4, 3]), ConvOptions::new([2, 1], [1, 0], [1, 1], 2));
            module::conv2d_weight_backward(x, a.any([2, 2, 2, 2]), a.any([2, 2, 3, 2]), options)
        }),
        case("Unfold4d", |a| {
            nn::Unfold4dConfig::new([2, 3]).with_stride([2, 1]).init().forward(image(a, 4, 4))
        }),
        case("padded Unfold4d", |a| {
            let config = nn::Unfold4dConfig::new([2, 2]).with_padding([1, 0]).with_dilation([1, 2]);
            config.init().forward(image(a, 2, 4))
        }),
        case("Fold4d", |a| nn::Fold4dConfig::new([3, 3], [2, 2]).init().forward(a.any([2, 8, 4]))),
        case("PixelShuffle", |a| {
            nn::PixelShuffleConfig::new(2).init().forward(a.any([1, 4, 2, 3]))
        }),
        case("PixelUnshuffle", |a| nn::PixelUnshuffleConfig::new(2).init().forward(image(a, 2, 4))),
    ]
}

fn pooling() -> Vec<Case> {
    let mut cases = vec![
        case("AvgPool1d", |a| {
            AvgPool1dConfig::new(3).with_stride(2).init().forward(a.any([2, 2, 7]))
        }),
        case("AvgPool2d", |a| AvgPool2dConfig::new([2, 2]).init().forward(image(a, 4, 5))),
        case("MaxPool1d", |a| {
            let config = MaxPool1dConfig::new(3).with_stride(1).with_padding(PaddingConfig1d::Same);
            config.init().forward(a.any([2, 2, 5]))
        }),
        case("MaxPool2d", |a| MaxPool2dConfig::new([2, 2]).init().forward(image(a, 4, 5))),
        case("max_pool1d_with_indices", |a| {
            let options = MaxPoolOptions::new([2]).with_dilation([2]).with_ceil_mode(true);
            let (values, indices) = module::max_pool1d_with_indices(a.any([1, 2, 6]), options);
            values + a.float(indices)
        }),
        case("max_pool2d_with_indices", |a| {
            let options = MaxPoolOptions::new([3, 2]).with_stride([2, 1]).with_padding([1, 1]);
            let options = options.with_dilation([1, 2]).with_ceil_mode(true);
            let (values, indices) = module::max_pool2d_with_indices(image(a, 4, 3), options);
            values + a.float(indices)
        }),
        case("AdaptiveAvgPool1d", |a| {
            AdaptiveAvgPool1dConfig::new(3).init().forward(a.any([2, 2, 7]))
        }),
        case("AdaptiveAvgPool2d", |a| {
            AdaptiveAvgPool2dConfig::new([2, 4]).init().forward(image(a, 4, 3))
        }),
        case("AdaptiveAvgPool3d", |a| {
            AdaptiveAvgPool3dConfig::new([1, 2, 2]).init().forward(a.any([1, 2, 3, 2, 5]))
        }),
    ];
    for count_padding in [false, true] {
        let name = format!("avg_pool2d past the edge, counting padding: {count_padding}");
        cases.push(case_with(&name, count_padding, |a, count_padding| {
            let options = AvgPoolOptions::new([3, 2]).with_stride([2, 2]).with_padding([1, 0]);
            let options = options.with_ceil_mode(true).with_count_include_pad(count_padding);
            flat(module::avg_pool2d(image(a, 4, 3), options))
        }));
    }
    cases
}

fn resampling() -> Vec<Case> {
    use InterpolateMode::{Bicubic, Bilinear, Lanczos3};
    let mut cases = vec![
        case("Interpolate1d", |a| {
            Interpolate1dConfig::new().with_output_size(Some(5)).init().forward(a.any([2, 2, 3]))
        }),
        case("Interpolate2d", |a| {
            Interpolate2dConfig::new()
                .with_scale_factor(Some([2.0, 0.5]))
                .init()
                .forward(image(a, 2, 4))
        }),
    ];
    for aligned in [false, true] {
        for mode in [&Bilinear, &Bicubic, &Lanczos3] {
            let name = format!("interpolate {mode:?}, corners aligned: {aligned}");
            let row = case_with(&name, (mode, aligned), |a, (mode, aligned)| {
                let options = InterpolateOptions::new(mode.clone()).with_align_corners(aligned);
                let width = 2 * a.len().max(1) - 1;
                flat(module::interpolate(a.any([1, 2, 5, width]), options.with_output_size([2, 7])))
            });
            cases.push(if matches!(mode, Lanczos3) {
                row.where_burn(Burn::HasNoGradient)
            } else {
                row
            });
        }
        for padding in [
            GridSamplePaddingMode::Zeros,
            GridSamplePaddingMode::Border,
            GridSamplePaddingMode::Reflection,
        ] {
            let name = format!("grid_sample_2d {padding:?}, corners aligned: {aligned}");
            cases.push(case_with(&name, (padding, aligned), |a, (padding, aligned)| {
                let options = GridSampleOptions::new(Bilinear).with_padding_mode(padding);
                flat(
                    a.any([2, 2, 3, 2])
                        .grid_sample_2d(a.any([2, 2, 3, 2]), options.with_align_corners(aligned)),
                )
            }));
        }
    }
    cases
}

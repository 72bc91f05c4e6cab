//! `compile` is never stale, and records stock modules once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::module::{Lora, Param};
use burn::nn::interpolate::{Interpolate1d, Interpolate1dConfig, InterpolateMode};
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, Lstm, LstmConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{assert_close, flex, values};

use crate::{Vector, vector};

/// Calls `f` compiled on each argument twice, compares it with plain burn, and returns how often it
/// was recorded.
#[track_caller]
fn recordings<M: Tree<K> + Clone + 'static, K>(
    f: fn(M, Tensor<3>) -> Tensor<3>,
    arguments: &[M],
) -> usize {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let compiled = compile(move |(m, x): (M, Tensor<3>)| {
        counter.fetch_add(1, Ordering::Relaxed);
        f(m, x)
    });
    let x = Tensor::<3>::from_floats([[[1.0, 2.0], [5.0, 0.5], [-3.0, 0.25]]], &flex());
    let expected: Vec<_> = arguments.iter().map(|m| values(&f(m.clone(), x.clone()))).collect();
    assert!(expected.windows(2).all(|pair| pair[0] != pair[1]), "the arguments are alike");
    for (m, expected) in arguments.iter().zip(&expected).cycle().take(2 * arguments.len()) {
        assert_close(&values(&compiled.call(&(m.clone(), x.clone()))), expected, 1e-4);
    }
    count.load(Ordering::Relaxed)
}

fn edited<M: Clone>(module: M, edit: impl FnOnce(&mut M)) -> [M; 2] {
    let mut other = module.clone();
    edit(&mut other);
    [module, other]
}

#[test]
fn settings_that_a_stock_module_does_not_display() {
    let lstm = edited(LstmConfig::new(2, 2, true).init(&flex()), |lstm| lstm.reverse = true);
    assert_eq!(recordings(|m: Lstm, x| m.forward(x, None).0, &lstm), 2);

    let resize =
        Interpolate1dConfig::new().with_output_size(Some(5)).with_mode(InterpolateMode::Linear);
    let resize = edited(resize.init(), |resize| resize.align_corners = !resize.align_corners);
    assert_eq!(recordings(|m: Interpolate1d, x| m.forward(x), &resize), 2);

    let encoder = TransformerEncoderConfig::new(2, 4, 1, 1).with_dropout(0.25).init(&flex());
    let encoder = edited(encoder, |encoder| encoder.layers[0].pwff.dropout.prob = 0.5);
    let scaled = |m: TransformerEncoder, x| {
        m.forward(TransformerEncoderInput::new(x)) * m.layers[0].pwff.dropout.prob
    };
    assert_eq!(recordings(scaled, &encoder), 2);

    let norm = edited(BatchNormConfig::new(3).init(&flex()), |norm| norm.epsilon = 0.5);
    assert_eq!(recordings(|m: BatchNorm, x| m.forward(x), &norm), 2);
}

#[test]
fn the_scale_of_a_lora_adapter() {
    let base = LinearConfig::new(2, 2).init(&flex());
    let [first, second] = [1.0, 4.0].map(|alpha| base.clone().apply_lora(Lora::new(1, alpha)));
    let first = tree::map(&first, |leaf| leaf + 0.5);
    let second = second.load_record(first.clone().into_record());
    assert_eq!(tree::describe(&first), tree::describe(&second));
    assert_eq!(recordings(|m: Linear, x| m.forward(x), &[first, second]), 2);
}

#[test]
fn what_cannot_be_read_is_recorded_again() {
    #[derive(Module, Debug)]
    struct Table {
        #[module(skip)]
        rows: Tensor<1>,
    }
    // Printing a long tensor leaves out its middle.
    let table =
        |middle| Table { rows: Tensor::ones([5000], &flex()).slice_fill([2500..2501], middle) };
    let by_sum = |m: Table, x: Tensor<3>| x * constant(&m.rows).sum().unsqueeze();
    assert_eq!(recordings(by_sum, &[table(1.0), table(900.0)]), 4);

    #[derive(Clone, Tree)]
    struct Skipping {
        #[tree(skip)]
        layer: Linear,
    }
    let layer = LinearConfig::new(2, 2).init(&flex());
    let both =
        [layer.clone(), tree::map(&layer, |leaf| leaf + 1.0)].map(|layer| Skipping { layer });
    assert_eq!(recordings(|m: Skipping, x| constant(&m.layer).forward(x), &both), 4);

    #[derive(Module)]
    struct Terse {
        weight: Param<Tensor<1>>,
        power: usize,
    }
    impl std::fmt::Debug for Terse {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("Terse")
        }
    }
    let terse = Terse { weight: Param::from_tensor(Tensor::ones([1], &flex())), power: 2 };
    let terse = edited(terse, |terse| terse.power = 3);
    assert_eq!(recordings(|m: Terse, x| x.powi_scalar(m.power as i32), &terse), 4);
}

#[test]
fn a_training_step_with_running_statistics_is_recorded_once() {
    let (count, device) = (Arc::new(AtomicUsize::new(0)), flex().autodiff());
    let counter = count.clone();
    let step = compile(move |(norm, x): (BatchNorm, Tensor<2>)| {
        counter.fetch_add(1, Ordering::Relaxed);
        grad(|norm| norm.forward(x).exp().sum(), &norm)
    });
    let (norm, x) =
        (BatchNormConfig::new(1).init(&device), Tensor::from_floats([[1.0], [3.0]], &device));
    for _ in 0..3 {
        step.call(&(norm.clone(), x.clone()));
        // This leaves an update that burn has not yet applied.
        norm.forward(x.clone()).sum().backward();
    }
    assert_eq!(count.load(Ordering::Relaxed), 1);
}

#[test]
fn branches_that_differ_in_a_hidden_setting_are_refused() {
    let [forward, reverse] =
        edited(LstmConfig::new(1, 1, true).init(&flex()), |lstm| lstm.reverse = true);
    let yes = vector(&[1.0]).greater_elem(0.0);
    let chosen = try_cond(&yes, |_: Vector| forward, |_| reverse, &vector(&[1.0]));
    assert!(chosen.unwrap_err().to_string().contains("configuration"));
}

//! Linear layers, normalisation and attention.

use burn_ir::{AttentionOpIr, BatchNormOpIr, LayerNormOpIr};
use reburn_graph::{Axes, Binary, Compare, Contraction, Graph, Reduction, Type, Unary, Value};

use super::math::{compare_scalar, mask_fill, matmul};
use super::{INDEX, Operands, along, layout, line, reduce, widened};

pub(super) fn linear(g: &mut Graph, x: Value, weight: Value, bias: Option<Value>) -> Value {
    let [input, weights, output] = linear_labels(g.ty(x).rank());
    let axis = output.len() - 1;
    let product = g.contract(x, weight, Contraction::new(&input, &weights, &output));
    add_bias(g, product, bias, axis)
}

/// The gradient of a linear layer's input.
pub(super) fn linear_input(g: &mut Graph, grad: Value, weight: Value) -> Value {
    let [input, weights, output] = linear_labels(g.ty(grad).rank());
    g.contract(grad, weight, Contraction::new(&output, &weights, &input))
}

/// The gradient of a linear layer's weight.
pub(super) fn linear_weight(g: &mut Graph, x: Value, grad: Value) -> Value {
    let [input, weights, output] = linear_labels(g.ty(x).rank());
    g.contract(x, grad, Contraction::new(&input, &output, &weights))
}

pub(super) fn add_bias(g: &mut Graph, x: Value, bias: Option<Value>, axis: usize) -> Value {
    let Some(bias) = bias else { return x };
    let bias = along(g, bias, g.ty(x).rank(), axis);
    g.add(x, bias)
}

pub(super) fn bias_gradient(g: &mut Graph, grad: Value, axis: usize) -> Value {
    let others: Axes = (0..g.ty(grad).rank()).filter(|&other| other != axis).collect();
    g.sum(grad, &others)
}

/// The root and the division are taken once for each channel.
pub(super) fn batch_norm(g: &mut Graph, op: &BatchNormOpIr, v: Operands) -> Value {
    let rank = op.x.shape.len();
    let [gamma, mean, variance] =
        [&op.gamma, &op.mean, &op.variance].map(|x| along(g, v(x), rank, 1));
    let deviation = deviation(g, variance, op.epsilon.elem());
    let (centred, scale) = (g.sub(v(&op.x), mean), g.div(gamma, deviation));
    let scaled = g.mul(centred, scale);
    add_bias(g, scaled, Some(v(&op.beta)), 1)
}

pub(super) fn layer_norm(g: &mut Graph, op: &LayerNormOpIr, v: Operands) -> Value {
    let (x, axis) = (widened(g, v(&op.input)), op.input.shape.len() - 1);
    let mean = reduce::mean(g, x, &[axis]);
    let centred = g.sub(x, mean);
    let squares = g.mul(centred, centred);
    let variance = reduce::mean(g, squares, &[axis]);
    let deviation = deviation(g, variance, op.epsilon.elem());
    let precision = g.unary(Unary::Recip, deviation);
    let (normal, gamma) = (g.mul(centred, precision), along(g, v(&op.gamma), axis + 1, axis));
    let normal = g.cast(normal, g.dtype(gamma));
    let scaled = g.mul(normal, gamma);
    add_bias(g, scaled, op.beta.as_ref().map(v), axis)
}

/// A query whose keys are all masked attends to nothing and gives zeros, as in burn.
pub(super) fn attention(g: &mut Graph, op: &AttentionOpIr, v: Operands) -> Value {
    let scores = attention_scores(g, op, v);
    let fixed = g.stop_gradient(scores);
    let max = g.reduce(Reduction::Max, fixed, &[3]);
    let blind = compare_scalar(g, Compare::Eq, max, f64::NEG_INFINITY);
    let shift = mask_fill(g, max, blind, 0.0);
    let shifted = g.sub(scores, shift);
    let weights = g.unary(Unary::Exp, shifted);
    let total = g.sum(weights, &[3]);
    let total = mask_fill(g, total, blind, 1.0);
    let shares = g.div(weights, total);
    let values = for_each_head(g, v(&op.value), op.query.shape[1]);
    matmul(g, shares, values)
}

/// Keys or values for this many query heads. Neighbouring heads share one of theirs.
fn for_each_head(g: &mut Graph, x: Value, heads: usize) -> Value {
    let own = g.shape(x)[1];
    if own == heads || own == 1 {
        return x;
    }
    let (shape, apart) = (g.ty(x).with_len(1, heads).shape, g.insert_axis(x, 2));
    let repeated = layout::tile(g, apart, 2, heads / own);
    g.reshape(repeated, &shape)
}

fn attention_scores(g: &mut Graph, op: &AttentionOpIr, v: Operands) -> Value {
    let keys = for_each_head(g, v(&op.key), op.query.shape[1]);
    let keys = layout::swap(g, keys, 2, 3);
    let products = matmul(g, v(&op.query), keys);
    let scale = op.options.scale.map_or((op.query.shape[3] as f64).sqrt().recip(), |x| x.elem());
    let mut scores = g.scale(products, scale);
    if let Some(cap) = op.options.softcap.map(|cap| cap.elem::<f64>()) {
        let ratio = g.binary_scalar(Binary::Div, scores, cap);
        let squashed = g.unary(Unary::Tanh, ratio);
        scores = g.scale(squashed, cap);
    }
    if let Some(mask) = &op.mask {
        scores = mask_fill(g, scores, v(mask), f64::NEG_INFINITY);
    }
    if op.options.is_causal {
        // The last query is level with the last key.
        let lens = [op.query.shape[2], op.key.shape[2]];
        let [query, key] = [0, 1].map(|i| g.iota(2 + i, Type::new(INDEX, line(4, 2 + i, lens[i]))));
        let horizon = g.binary_scalar(Binary::Add, query, lens[1] as i64 - lens[0] as i64);
        let future = g.compare(Compare::Lt, horizon, key);
        scores = mask_fill(g, scores, future, f64::NEG_INFINITY);
    }
    op.attn_bias.as_ref().map_or(scores, |bias| g.add(scores, v(bias)))
}

fn deviation(g: &mut Graph, variance: Value, epsilon: f64) -> Value {
    let padded = g.offset(variance, epsilon);
    g.unary(Unary::Sqrt, padded)
}

/// The labels of a linear layer's input, weight and output.
fn linear_labels(rank: usize) -> [Axes; 3] {
    let batch = 0..rank - 1;
    [(0..rank).collect(), (rank - 1..=rank).collect(), batch.chain([rank]).collect()]
}

//! Linear layers, normalisation and attention.

use burn_ir::{AttentionOpIr, BatchNormOpIr, LayerNormOpIr};
use reburn_graph::{Attention, Axes, Contraction, Graph, Name, Scalar, Unary, Value, rely};

use super::{Operands, along, reduce, widened};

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

/// Each channel's mean over the rows that are `real`, or given that mean, its variance.
pub(crate) fn moment(g: &mut Graph, x: Value, real: Value, mean: Option<Value>) -> Value {
    let (shape, dtype) = (g.ty(x).shape.clone(), g.dtype(x));
    let (real, wide) = (along(g, real, shape.len(), 0), widened(g, x));
    let terms = match mean {
        None => g.keep(real, wide),
        Some(mean) => {
            let mean = along(g, mean, shape.len(), 1);
            let mean = widened(g, mean);
            let centred = g.sub(wide, mean);
            let centred = g.keep(real, centred);
            g.mul(centred, centred)
        }
    };
    let (total, ones) = (bias_gradient(g, terms, 1), g.cast(real, g.dtype(wide)));
    let rows = g.sum(ones, &[0]);
    rely::on_lengths(shape[2..].iter().copied());
    let count = g.scale(rows, shape[2..].iter().product::<usize>() as f64);
    let moment = g.div(total, count);
    let moment = g.cast(moment, dtype);
    g.reshape(moment, &[shape[1]])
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

pub(super) fn attention(g: &mut Graph, op: &AttentionOpIr, v: Operands) -> Value {
    let by_width = || {
        rely::on_lengths([op.query.shape[3]]);
        (op.query.shape[3] as f64).sqrt().recip()
    };
    let scale = op.options.scale.map_or_else(by_width, |x| x.elem());
    let attention = Attention {
        scale: Scalar::Float(scale),
        softcap: op.options.softcap.map(|cap| Scalar::Float(cap.elem())),
        causal: op.options.is_causal,
        masked: op.mask.is_some(),
        biased: op.attn_bias.is_some(),
    };
    let operands = [&op.query, &op.key, &op.value].into_iter().chain(&op.mask).chain(&op.attn_bias);
    g.composite(Name::Attention(attention), &operands.map(v).collect::<Vec<_>>())[0]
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

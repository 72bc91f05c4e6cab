//! Activation functions, and the slopes that burn records for them.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use reburn_graph::{Binary, Compare, Graph, Reduction, Unary, Value};

use super::math::{clamp, compare_scalar};

/// Zero comes first, so the slope at zero is zero.
pub(super) fn relu(g: &mut Graph, x: Value) -> Value {
    let zero = g.fill_like(0.0, x);
    g.binary(Binary::Max, zero, x)
}

pub(super) fn prelu(g: &mut Graph, x: Value, slope: Value) -> Value {
    let negative = compare_scalar(g, Compare::Lt, x, 0.0);
    let scaled = g.mul(x, slope);
    g.select(negative, scaled, x)
}

pub(super) fn gelu(g: &mut Graph, x: Value) -> Value {
    let share = normal_cdf(g, x);
    g.mul(x, share)
}

pub(super) fn hard_sigmoid(g: &mut Graph, x: Value, slope: f64, intercept: f64) -> Value {
    let scaled = g.scale(x, slope);
    let line = g.offset(scaled, intercept);
    clamp(g, line, 0.0, 1.0)
}

pub(super) fn log_sigmoid(g: &mut Graph, x: Value) -> Value {
    let negated = g.neg(x);
    let softplus = g.unary(Unary::Softplus, negated);
    g.neg(softplus)
}

pub(super) fn softmax(g: &mut Graph, x: Value, axis: usize) -> Value {
    let shifted = below_max(g, x, axis);
    let weights = g.unary(Unary::Exp, shifted);
    let total = g.sum(weights, &[axis]);
    g.div(weights, total)
}

pub(super) fn log_softmax(g: &mut Graph, x: Value, axis: usize) -> Value {
    let shifted = below_max(g, x, axis);
    let weights = g.unary(Unary::Exp, shifted);
    let total = g.sum(weights, &[axis]);
    let log_total = g.unary(Unary::Log, total);
    g.sub(shifted, log_total)
}

pub(super) fn relu_backward(g: &mut Graph, y: Value, grad: Value) -> Value {
    let off = compare_scalar(g, Compare::Le, y, 0.0);
    g.mask_fill(grad, off, 0.0)
}

pub(super) fn gelu_backward(g: &mut Graph, x: Value, grad: Value) -> Value {
    let square = g.mul(x, x);
    let exponent = g.scale(square, -0.5);
    let bell = g.unary(Unary::Exp, exponent);
    let density = g.scale(bell, TAU.sqrt().recip());
    let (share, change) = (normal_cdf(g, x), g.mul(x, density));
    let slope = g.add(share, change);
    g.mul(grad, slope)
}

pub(super) fn sigmoid_backward(g: &mut Graph, y: Value, grad: Value) -> Value {
    let one = g.fill_like(1.0, y);
    let rest = g.sub(one, y);
    let slope = g.mul(y, rest);
    g.mul(grad, slope)
}

pub(super) fn log_sigmoid_backward(g: &mut Graph, x: Value, grad: Value) -> Value {
    let negated = g.neg(x);
    let slope = g.unary(Unary::Sigmoid, negated);
    g.mul(grad, slope)
}

/// A softmax doesn't depend on the shift, so the shift needs no derivative.
fn below_max(g: &mut Graph, x: Value, axis: usize) -> Value {
    let fixed = g.stop_gradient(x);
    let max = g.reduce(Reduction::Max, fixed, &[axis]);
    g.sub(x, max)
}

fn normal_cdf(g: &mut Graph, x: Value) -> Value {
    let scaled = g.scale(x, FRAC_1_SQRT_2);
    let erf = g.unary(Unary::Erf, scaled);
    let twice = g.offset(erf, 1.0);
    g.scale(twice, 0.5)
}

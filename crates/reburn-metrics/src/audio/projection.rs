//! How much of a signal's energy some delayed copies of a target explain.
//!
//! That is bᵀR⁻¹b, where b holds the signal's dot products with the copies, and the Toeplitz matrix R
//! those of the copies with each other. Schur's algorithm makes each copy orthogonal to the earlier
//! ones, so the energies along them add up. It is written for the host, and again for the graph.

use burn::prelude::*;
use burn::tensor::DType;
use realfft::RealFftPlanner;

/// The energy of `signal` along the target delayed by 0, 1 … `taps` − 1 samples. R's diagonal is
/// raised by the share `loading`.
pub(super) fn explained(signal: &[f64], target: &[f64], taps: usize, loading: f64) -> f64 {
    let [mut column, mut dots] = correlations(target, [target, signal], taps);
    let mut later = column.clone();
    column[0] *= 1.0 + loading;
    let (noise, mut total) = (column[0] * f64::EPSILON, 0.0);
    for tap in 0..taps {
        // Later copies add nothing that rounding hasn't swamped.
        if column[0] <= noise {
            break;
        }
        let gain = dots[tap] / column[0];
        total += gain * dots[tap];
        dots[tap..].iter_mut().zip(&column).for_each(|(dot, own)| *dot -= gain * own);
        let reflection = later.get(tap + 1).map_or(0.0, |next| next / column[0]);
        for (own, later) in column.iter_mut().zip(&mut later[tap + 1..]) {
            (*own, *later) = (*own - reflection * *later, *later - reflection * *own);
        }
    }
    total
}

/// The dot products of each of some signals with the target, delayed by 0, 1 … samples.
fn correlations(target: &[f64], signals: [&[f64]; 2], delays: usize) -> [Vec<f64>; 2] {
    let (len, mut planner) = ((target.len() + delays).next_power_of_two(), RealFftPlanner::new());
    let (forward, inverse) = (planner.plan_fft_forward(len), planner.plan_fft_inverse(len));
    let spectrum = |signal: &[f64]| {
        let (mut padded, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
        padded[..signal.len()].copy_from_slice(signal);
        forward.process(&mut padded, &mut spectrum).expect("the plan made the buffers");
        spectrum
    };
    let target = spectrum(target);
    signals.map(|signal| {
        let (mut product, mut dots) = (spectrum(signal), inverse.make_output_vec());
        let bins = product.iter_mut().zip(&target);
        bins.for_each(|(bin, target)| *bin *= target.conj() / len as f64);
        inverse.process(&mut product, &mut dots).expect("the first and the last bin are real");
        dots.truncate(delays);
        dots
    })
}

/// [`explained`] of each row, as `[rows, 1]`.
pub(super) fn explained_on_graph(
    signals: Tensor<2>,
    targets: Tensor<2>,
    taps: usize,
    loading: f64,
) -> Tensor<2> {
    let first = |rows: &Tensor<2>| rows.clone().narrow(1, 0, 1);
    let mut dots = correlations_on_graph(targets.clone(), signals, taps);
    let mut later = correlations_on_graph(targets.clone(), targets, taps);
    let mut column = later.clone() + padded(first(&later) * loading, taps);
    let epsilon = if dots.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let (noise, mut total) = (first(&column) * epsilon, first(&dots).zeros_like());
    for left in (0..taps).rev() {
        let spent = first(&column).lower_equal(noise.clone());
        let inverse = first(&column).mask_fill(spent.clone(), 1).recip().mask_fill(spent, 0);
        let gain = first(&dots) * inverse.clone();
        total = total + gain.clone() * first(&dots);
        if left > 0 {
            dots = (dots - column.clone() * gain).narrow(1, 1, left);
            let (own, next) = (column.narrow(1, 0, left), later.narrow(1, 1, left));
            let reflection = first(&next) * inverse;
            column = own.clone() - next.clone() * reflection.clone();
            later = next - own * reflection;
        }
    }
    total
}

/// [`correlations`] of each row, as `[rows, delays]`. One matrix product pairs each block of the
/// target with the signal's block there and the next, so no signal is copied for each delay.
fn correlations_on_graph(targets: Tensor<2>, signals: Tensor<2>, delays: usize) -> Tensor<2> {
    let [rows, len] = targets.dims();
    let count = len.div_ceil(delays);
    let blocks =
        |it: Tensor<2>, count: usize| padded(it, count * delays).reshape([rows, count, delays]);
    let signals = blocks(signals, count + 1);
    let pairs = Tensor::cat([0, 1].map(|start| signals.clone().narrow(1, start, count)).into(), 2);
    let products: Tensor<2> = blocks(targets, count).swap_dims(1, 2).matmul(pairs).flatten(1, 2);
    // A delay's products lie on a diagonal, which rows that are longer by one turn into a column.
    let width = 2 * delays + 1;
    let skewed = padded(products, delays * width).reshape([rows, delays, width]);
    skewed.narrow(2, 0, delays).sum_dim(1).reshape([rows, delays])
}

/// The rows, with zeros after them up to `len`.
fn padded(table: Tensor<2>, len: usize) -> Tensor<2> {
    let [rows, given] = table.dims();
    if given == len {
        return table;
    }
    let zeros = Tensor::zeros([rows, len - given], (&table.device(), table.dtype()));
    Tensor::cat(vec![table, zeros], 1)
}

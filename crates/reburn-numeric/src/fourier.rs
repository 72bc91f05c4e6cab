//! The Fourier transform of real rows, and its transpose.

use std::cell::RefCell;

use realfft::RealFftPlanner;
use realfft::num_complex::Complex;

use crate::matrices::{Call, Outcome, zeros};

/// How many lengths a thread keeps tables for. A planner would keep all that it ever saw.
const LENGTHS: usize = 8;

thread_local! {
    /// The one that was used last is at the end.
    static PLANNERS: RefCell<Vec<(usize, RealFftPlanner<f64>)>> = const { RefCell::new(Vec::new()) };
}

fn plan<P>(len: usize, ask: impl FnOnce(&mut RealFftPlanner<f64>) -> P) -> P {
    PLANNERS.with_borrow_mut(|planners| {
        let known = planners.iter().position(|planner| planner.0 == len);
        let mut planner = known.map_or_else(RealFftPlanner::new, |at| planners.remove(at).1);
        let plan = ask(&mut planner);
        if planners.len() == LENGTHS {
            planners.remove(0);
        }
        planners.push((len, planner));
        plan
    })
}

pub(crate) fn forward(mut call: Call<'_, '_, f64>) -> Outcome {
    let [_, len] = call.shape();
    let plan = plan(len, |planner| planner.plan_fft_forward(len));
    let (mut signal, mut bins) = (zeros(len)?, zeros(len / 2 + 1)?);
    let mut room = zeros(plan.get_scratch_len())?;
    for index in 0..call.count {
        signal.copy_from_slice(call.elements(0, index));
        plan.process_with_scratch(&mut signal, &mut bins, &mut room)
            .expect("the buffers have the plan's lengths");
        for (pair, bin) in call.result(0, index).chunks_exact_mut(2).zip(&bins) {
            pair.copy_from_slice(&[bin.re, bin.im]);
        }
    }
    Ok(())
}

/// The unscaled inverse counts each bin twice, for its mirror image, except those that are their own.
/// They have no imaginary part.
pub(crate) fn transposed(mut call: Call<'_, '_, f64>, len: usize) -> Outcome {
    let plan = plan(len, |planner| planner.plan_fft_inverse(len));
    let (mut bins, mut room) = (zeros(len / 2 + 1)?, zeros(plan.get_scratch_len())?);
    for index in 0..call.count {
        let pairs = call.elements(0, index).chunks_exact(2);
        for (k, (bin, pair)) in bins.iter_mut().zip(pairs).enumerate() {
            *bin = if k == 0 || 2 * k == len {
                Complex::new(pair[0], 0.0)
            } else {
                Complex::new(pair[0], pair[1]) * 0.5
            };
        }
        plan.process_with_scratch(&mut bins, call.result(0, index), &mut room)
            .expect("the buffers have the plan's lengths, and the outer bins are real");
    }
    Ok(())
}

//! Loops of a fixed length, whose programs don't grow with it.

use burn::prelude::*;
use reburn_diff::{Tree, scan};

/// The longest loop that is written out. Straight code fuses across steps, and reverse mode
/// needn't recompute it.
const UNROLLED: usize = 5;

/// Applies `step` a number of times. Reverse mode keeps the carry of every step.
pub(crate) fn repeat<C: Tree<K>, K>(
    times: usize,
    device: &Device,
    carry: C,
    step: &dyn Fn(C) -> C,
) -> C {
    if times <= UNROLLED {
        return (0..times).fold(carry, |carry, _| step(carry));
    }
    scanned(times, device, carry, step)
}

/// Like [`repeat`], but reverse mode keeps about `2 √times` carries, for one more forward pass.
pub(crate) fn repeat_checkpointed<C: Tree<K>, K>(
    times: usize,
    device: &Device,
    carry: C,
    step: &dyn Fn(C) -> C,
) -> C {
    // A scan keeps each step's carry and recomputes the rest, so nesting two is all it takes.
    let length = times.isqrt().max(1);
    let segment = |carry| scanned(length, device, carry, step);
    let carry = scanned(times / length, device, carry, &segment);
    scanned(times % length, device, carry, step)
}

/// Something for `scan` to count.
pub(crate) fn ticks(times: usize, device: &Device) -> Tensor<1> {
    Tensor::zeros([times], device)
}

fn scanned<C: Tree<K>, K>(times: usize, device: &Device, carry: C, step: &dyn Fn(C) -> C) -> C {
    if times == 0 {
        return carry;
    }
    scan(|carry, _| (step(carry), ()), &carry, &ticks(times, device)).0
}

/// Like [`repeat`], stacking what `observe` sees before each step and after the last.
pub(crate) fn repeat_observed<C: Tree<K>, K>(
    times: usize,
    device: &Device,
    mut carry: C,
    step: &dyn Fn(C) -> C,
    observe: &dyn Fn(&C) -> Tensor<2>,
) -> Tensor<3> {
    let mut seen: Vec<Tensor<3>> = Vec::new();
    if times <= UNROLLED {
        for _ in 0..times {
            seen.push(observe(&carry).unsqueeze());
            carry = step(carry);
        }
    } else {
        let observed_step = |carry, _| {
            let before = observe(&carry);
            (step(carry), before)
        };
        let (last, before) = scan(observed_step, &carry, &ticks(times, device));
        seen.push(before);
        carry = last;
    }
    seen.push(observe(&carry).unsqueeze());
    Tensor::cat(seen, 0)
}

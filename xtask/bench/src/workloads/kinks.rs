//! Arguments on which two right programs agree to rounding, in spite of ReLUs and max-pooling.
//!
//! Where a ReLU's input is within rounding of zero, two engines may take different sides, and a
//! whole term of a gradient differs. Among millions of ReLUs that happens to most inputs. So the
//! check keeps a workload's program and model, and redraws each task that has such a close call.

use anyhow::{Result, bail};
use burn::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use super::Leaves;

/// How near a kink a close call is. The values are of order 1, where `f32` rounds by 1e-7, and a
/// sum of some hundred terms by up to 1e-6. At ten times this no convnet's task would be clear.
pub const MARGIN: f64 = 1e-5;

/// About one in fifty of `maml-conv-pool`'s tasks is clear, which is the fewest.
const MAX_ROUNDS: usize = 5000;

/// How many of a ReLU's inputs are close calls.
pub fn near_zero<const D: usize>(inputs: Tensor<D>) -> Tensor<1> {
    inputs.abs().lower_scalar(MARGIN).float().sum()
}

/// In how many 2×2 windows the greatest value is positive, and a close call.
pub fn near_ties(inputs: Tensor<4>) -> Tensor<1> {
    let [height, width] = [2, 3].map(|axis| inputs.dims()[axis] / 2 * 2);
    let corner = |(y, x)| inputs.clone().slice(s![.., .., y..height;2, x..width;2]);
    let windows = Tensor::stack::<5>([(0, 0), (0, 1), (1, 0), (1, 1)].map(corner).into(), 0);
    let top = windows.clone().max_dim(0);
    let rivals = (top.clone() - windows).lower_scalar(MARGIN).float().sum_dim(0);
    (rivals.greater_scalar(1) & top.greater_scalar(0)).float().sum()
}

/// Redraws tasks until `close_calls`, which counts for each task, finds none. The tasks are the
/// rows of the leaves from `first` on.
pub fn clear(
    mut leaves: Leaves,
    first: usize,
    close_calls: impl Fn(&Leaves) -> Vec<f64>,
) -> Result<Leaves> {
    let mut rng = Pcg64::seed_from_u64(1);
    for _ in 0..MAX_ROUNDS {
        let counts = close_calls(&leaves);
        if counts.iter().all(|&count| count == 0.0) {
            return Ok(leaves);
        }
        for leaf in &mut leaves[first..] {
            let width = leaf.len() / counts.len();
            for (task, _) in leaf.chunks_mut(width).zip(&counts).filter(|task| *task.1 != 0.0) {
                task.fill_with(|| rng.sample(StandardNormal));
            }
        }
    }
    bail!("{MAX_ROUNDS} draws gave no tasks that are clear of kinks; make each task smaller")
}

#[cfg(test)]
mod tests {
    use reburn_examples::values;

    use super::*;

    #[test]
    fn close_calls_are_counted() {
        let device = Device::flex();
        let inputs = Tensor::<1>::from_floats([1.0, -1e-6, 0.0, 1e-3], &device);
        assert_eq!(values(near_zero(inputs)), [2.0]);

        // A near tie at the top, one below it, one that the ReLU hides, and a column in no window.
        let rows =
            [[1.0, 0.0, 2.0, 1.0, -1.0, -1.0, 3.0], [0.0, 1.000001, 1.0, 0.0, -1.0, -2.0, 3.0]];
        assert_eq!(values(near_ties(Tensor::<4>::from_floats([[rows]], &device))), [1.0]);
    }

    #[test]
    fn only_the_tasks_with_close_calls_change() {
        let zeros = |leaves: &Leaves| {
            leaves[1].chunks(2).map(|task| f64::from(task.contains(&0.0))).collect()
        };
        let leaves = clear(vec![vec![0.0], vec![1.0, 2.0, 3.0, 0.0]], 1, zeros).unwrap();
        assert_eq!((&leaves[0][..], &leaves[1][..2]), (&[0.0][..], &[1.0, 2.0][..]));
        assert!(leaves[1][2] != 3.0 && leaves[1][3] != 0.0);
        assert!(clear(leaves, 1, |_| vec![1.0; 2]).is_err());
    }
}

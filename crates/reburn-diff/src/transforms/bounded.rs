//! A loop of unknown length that reverse mode goes through: scans within scans, whose steps are skipped once
//! the loop is done.

use burn::prelude::*;
use burn::tensor::DType;

use super::call::transform;
use super::control::{record_cond, record_scan, require_carry, require_predicate};
use super::tensors;
use crate::error::or_panic;
use crate::{Error, Tree, constant};

const NAME: &str = "while_loop_bounded";

/// The most steps of one scan. Reverse mode keeps a carry for each, and runs the loop once more for each scan.
const LONGEST: usize = 64;

/// The carry, whether the condition holds for it, and the steps that are left.
type State<C> = (C, Tensor<1, Bool>, Tensor<1, Int>);

/// [`while_loop`](crate::while_loop) for at most `max_steps` steps, with derivatives of any order in both modes.
///
/// Returns the last carry, and whether the loop ended by itself. If that is false, the bound cut it short.
///
/// The time follows the steps that are taken, so the bound may be generous. Each factor of 64 in it costs reverse
/// mode 64 carries and one more run of the loop. `condition` is called twice while the loop is recorded.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{grad, while_loop_bounded};
///
/// // Squares until it passes 100, which from 2 gives the eighth power.
/// let power = |x| while_loop_bounded(|x: Tensor<1>| x.lower_elem(100.0), |x| x.square(), &x, 1000);
/// let two = Tensor::<1>::from_floats([2.0], &Device::flex());
/// assert!(power(two.clone()).1.into_scalar::<bool>());
/// assert_eq!(grad(|x| power(x).0, &two).into_scalar::<f32>(), 1024.0);
/// ```
///
/// # Panics
///
/// Where [`try_while_loop_bounded`] returns an error.
#[track_caller]
pub fn while_loop_bounded<C: Tree<K>, K>(
    condition: impl Fn(C) -> Tensor<1, Bool>,
    body: impl FnOnce(C) -> C,
    init: &C,
    max_steps: usize,
) -> (C, Tensor<1, Bool>) {
    or_panic(try_while_loop_bounded(condition, body, init, max_steps))
}

/// [`while_loop_bounded`], with a refusal as an error.
pub fn try_while_loop_bounded<C: Tree<K>, K>(
    condition: impl Fn(C) -> Tensor<1, Bool>,
    body: impl FnOnce(C) -> C,
    init: &C,
    max_steps: usize,
) -> Result<(C, Tensor<1, Bool>), Error> {
    let Ok(bound) = i32::try_from(max_steps) else {
        return Err(Error::Mismatch(format!(
            "{NAME}: the bound is {max_steps} steps; give one of at most {}",
            i32::MAX
        )));
    };
    transform(
        NAME,
        || tensors(init),
        || {
            let holds = |carry: &C| {
                let predicate = constant(&condition(constant(carry)));
                require_predicate(NAME, &predicate);
                predicate
            };
            let init = constant(init);
            let step = |(carry, _, left): State<C>| {
                let carry = constant(&body(carry));
                require_carry(NAME, &carry, &init);
                let goes_on = holds(&carry);
                (carry, goes_on, left - 1)
            };
            let goes_on = holds(&init);
            let left = Tensor::full([1], bound, (&goes_on.device(), DType::I32));
            let start = (constant(&init), goes_on, left);
            let (carry, goes_on, _) = nest::<C, K>(&lengths(max_steps), Box::new(step), start);
            (carry, goes_on.bool_not())
        },
    )
}

/// The lengths of the fewest scans that together reach so many steps.
fn lengths(steps: usize) -> Vec<usize> {
    let depth = steps.saturating_sub(1).checked_ilog(LONGEST).unwrap_or(0) + 1;
    let reaches = |len: &usize| len.saturating_pow(depth) >= steps;
    vec![(1..LONGEST).find(reaches).unwrap_or(LONGEST); depth as usize]
}

/// Unless the loop is done, takes a step, or runs a scan of the first length around the others.
fn nest<C: Tree<K>, K>(
    lengths: &[usize],
    step: Box<dyn FnOnce(State<C>) -> State<C> + '_>,
    state: State<C>,
) -> State<C> {
    let runs = state.1.clone().bool_and(state.2.clone().greater_elem(0));
    let run = |state: State<C>| match lengths.split_first() {
        None => step(state),
        Some((&len, inner)) => {
            let ticks = Tensor::<1, Int>::zeros([len], &state.2.device());
            record_scan(NAME, |state, _| (nest::<C, K>(inner, step, state), ()), &state, &ticks).0
        }
    };
    record_cond(NAME, &runs, run, |state| state, &state)
}

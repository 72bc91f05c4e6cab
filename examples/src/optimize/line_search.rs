//! A line search for the strong Wolfe conditions.

use anyhow::Result;

use super::{Iterate, Objective, add_scaled, dot};

/// The value must fall by this share of what the first slope promises.
const DECREASE: f64 = 1e-4;
/// The slope must flatten to this share of the first one.
const FLATTENING: f64 = 0.9;
const MAX_TRIALS: usize = 25;

/// The objective along the line.
#[derive(Clone, Copy)]
struct Trial {
    step: f64,
    value: f64,
    slope: f64,
}

/// Searches along `direction`, trying `step` first. If rounding hides every Wolfe point, gives the
/// lowest point found, and `None` if none was lower than the start.
///
/// Values within the share `noise` of each other count as equal, and their slopes decide.
pub(super) fn search(
    objective: &mut impl Objective,
    from: &Iterate,
    direction: &[f64],
    mut step: f64,
    noise: f64,
) -> Result<Option<Iterate>> {
    let start = Trial { step: 0.0, value: from.value, slope: dot(&from.gradient, direction) };
    if start.slope >= 0.0 || start.slope.is_nan() {
        return Ok(None);
    }
    // `low` is the best acceptable trial. Once `high` exists, a Wolfe point lies between the two.
    let (mut low, mut high, mut best) = (start, None::<Trial>, None);
    for _ in 0..MAX_TRIALS {
        let mut x = from.x.clone();
        add_scaled(&mut x, step, direction);
        let point = Iterate::new(objective, x)?;
        let trial = Trial { step, value: point.value, slope: dot(&point.gradient, direction) };

        let least = trial.value - noise * start.value.abs();
        let fell = least <= start.value + DECREASE * step * start.slope;
        if !(fell && least < low.value && trial.slope.is_finite()) {
            high = Some(trial);
        } else if trial.slope.abs() <= -FLATTENING * start.slope {
            return Ok(Some(point));
        } else {
            if trial.slope * (trial.step - low.step) >= 0.0 {
                high = Some(low);
            }
            (low, best) = (trial, Some(point));
        }
        step = high.map_or(4.0 * step, |high| interpolate(low, high));
    }
    Ok(best)
}

/// The minimum of the cubic through two trials, kept clear of both; their middle if it has none.
fn interpolate(a: Trial, b: Trial) -> f64 {
    let width = b.step - a.step;
    let bend = a.slope + b.slope - 3.0 * (b.value - a.value) / width;
    let root = (bend * bend - a.slope * b.slope).sqrt().copysign(width);
    let share = 1.0 - (b.slope + root - bend) / (b.slope - a.slope + 2.0 * root);
    a.step + width * if share.is_finite() { share.clamp(0.1, 0.9) } else { 0.5 }
}

//! An axis, with ticks whose labels are short and keep apart.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::prelude::*;

use super::LARGEST;
use crate::plot::text::{self, LABEL};

/// The least distance between two ticks, in pixels.
const SPACING: f64 = 36.0;
/// The least gap between two labels in a row, in pixels.
const GAP: i32 = 14;
/// A span this small beside its values is rounding, and is drawn as flat.
const FLAT: f64 = 1e-9;
/// The powers of ten that are written out, rather than with an exponent.
const PLAIN: Range<i32> = -4..6;

/// What an axis counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scale {
    Real,
    /// Steps or epochs, which have no ticks between them.
    Whole,
    /// The values are logarithms to base ten.
    Decades,
}

#[derive(Clone, Debug)]
pub(super) struct Axis {
    range: Range<f64>,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis of so many pixels over `values`, and a share of their span for `room` at each end.
    pub fn new(values: &[f64], room: f64, scale: Scale, pixels: i32, is_level: bool) -> Self {
        let range = span(values, room, scale);
        let length = range.end - range.start;
        let least = length * SPACING / f64::from(pixels);
        let least = if scale == Scale::Real { least } else { least.max(1.0) };
        let powers = least.log10().floor() as i32..;
        let steps = powers.flat_map(|power| [1.0, 2.0, 5.0].map(|digit| (digit, power)));
        let with_step = |(digit, power): (f64, i32)| {
            let step = digit * 10f64.powf(f64::from(power));
            let [first, last] = [range.start / step - FLAT, range.end / step + FLAT];
            let values = (first.ceil() as i64..=last.floor() as i64).map(|n| n as f64 * step);
            let ticks = values.map(|value| (value, spell(value, power, &range, scale)));
            let axis = Self { range: range.clone(), ticks: ticks.collect() };
            let apart = f64::from(axis.widest_label() + GAP) <= f64::from(pixels) * step / length;
            (step >= least && (apart || !is_level)).then_some(axis)
        };
        steps.filter_map(with_step).next().expect("the steps grow without end")
    }

    /// In pixels.
    pub fn widest_label(&self) -> i32 {
        self.ticks.iter().map(|(_, label)| text::width(label, LABEL)).max().unwrap_or(0)
    }
}

/// Never empty.
fn span(values: &[f64], room: f64, scale: Scale) -> Range<f64> {
    let low = values.iter().copied().reduce(f64::min).unwrap_or(0.0);
    let high = values.iter().copied().fold(low, f64::max);
    if scale == Scale::Decades {
        return low.floor()..high.ceil().max(low.floor() + 1.0);
    }
    let length = high - low;
    if length <= (FLAT * low.abs()).max(1.0 / LARGEST) {
        let half = if low.abs() > 1.0 / LARGEST { 0.5 * low.abs() } else { 1.0 };
        return low - half..high + half;
    }
    low - room * length..high + room * length
}

/// A tick's label, with digits down to this power of ten.
fn spell(value: f64, power: i32, range: &Range<f64>, scale: Scale) -> String {
    let magnitude = |value: f64| value.abs().log10().floor() as i32;
    if scale == Scale::Decades {
        let is_plain = [range.start, range.end].iter().all(|&end| PLAIN.contains(&(end as i32)));
        let decimals = (-value).max(0.0) as usize;
        if is_plain { format!("{:.decimals$}", 10f64.powf(value)) } else { format!("1e{value}") }
    } else if value == 0.0 {
        "0".into()
    } else if PLAIN.contains(&magnitude(range.start.abs().max(range.end.abs()))) {
        format!("{value:.*}", (-power).max(0) as usize)
    } else {
        format!("{value:.*e}", (magnitude(value) - power).max(0) as usize)
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let share = (value - self.range.start) / (self.range.end - self.range.start);
        from + (share * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let is_fine = hint.weight().allow_light_points();
        self.ticks.iter().filter(|_| !is_fine).map(|(value, _)| *value).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(at, _)| at == value);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

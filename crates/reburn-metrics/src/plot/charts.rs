//! Pictures with two axes.

use super::__panel::{self, Mark, Panel};
use super::Picture;
use crate::Result;
use crate::classification::{Curve, ReliabilityBin};

/// The width and height within the axes, in pixels.
const INSIDE: (i32, i32) = (440, 400);
const DIAGONAL: [(f64, f64); 2] = [(0.0, 0.0), (1.0, 1.0)];

/// Draws named ROC curves, over the diagonal of chance.
///
/// ```
/// # use reburn_metrics::{plot, prelude::*};
/// let curve = Roc::new(Task::binary(Predictions::Logits)).evaluate(([1.0, 2.0], [0, 1]))?.unwrap();
/// assert!(plot::roc(&[("model", &curve)])?.svg().contains("model"));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
pub fn roc(curves: &[(&str, &Curve)]) -> Result<Picture> {
    let add = |panel: Panel, &(name, curve): &(&str, &Curve)| {
        panel.points(name, Mark::Line, curve.points.iter().map(|point| (point.x, point.y)))
    };
    let chance =
        square("False positive rate", "True positive rate").points("", Mark::Baseline, DIAGONAL);
    __panel::draw(&[curves.iter().fold(chance, add)], INSIDE)
}

/// Draws named precision-recall curves, as the steps whose area is the average precision.
pub fn precision_recall(curves: &[(&str, &Curve)]) -> Result<Picture> {
    let add = |panel: Panel, &(name, curve): &(&str, &Curve)| {
        let steps = curve.points.windows(2).flat_map(|p| [(p[0].x, p[1].y), (p[1].x, p[1].y)]);
        panel.points(name, Mark::Line, steps)
    };
    __panel::draw(&[curves.iter().fold(square("Recall", "Precision"), add)], INSIDE)
}

/// Draws a reliability diagram: each bin's frequency against its confidence, over bars that show
/// its share of the samples.
pub fn reliability(bins: &[ReliabilityBin]) -> Result<Picture> {
    let total: f64 = bins.iter().map(|bin| bin.weight).sum();
    let bars = bins.iter().flat_map(|bin| [(bin.low, 0.0), (bin.high, bin.weight / total)]);
    let panel = square("Confidence", "Frequency")
        .points("share of samples", Mark::Boxes, bars)
        .points("", Mark::Baseline, DIAGONAL)
        .points("observed", Mark::Beads, bins.iter().map(|bin| (bin.confidence, bin.frequency)));
    __panel::draw(&[panel], INSIDE)
}

/// Draws named values over epochs, such as [`Best::history`](crate::wrappers::Best::history). An
/// undefined or infinite value leaves a gap.
///
/// ```
/// let picture = reburn_metrics::plot::history(&[("loss", &[Some(2.0), None, Some(1.0)])])?;
/// assert!(picture.svg().starts_with("<svg"));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
pub fn history(series: &[(&str, &[Option<f64>])]) -> Result<Picture> {
    let add = |panel: Panel, &(name, values): &(&str, &[Option<f64>])| {
        let values = Vec::from_iter(values.iter().map(|value| value.unwrap_or(f64::NAN)));
        panel.sequence(name, Mark::Beads, &values)
    };
    __panel::draw(&[series.iter().fold(Panel::new("", "Epoch", "Value"), add)], INSIDE)
}

/// A chart whose axes both run from 0 to 1.
fn square(x: &'static str, y: &'static str) -> Panel {
    Panel::new("", x, y).between(DIAGONAL[0], DIAGONAL[1])
}

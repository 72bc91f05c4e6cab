//! The learning curve.

use reburn_metrics::plot::__panel::{self, Mark, Panel};
use reburn_metrics::plot::Picture;

use super::log::LogEntry;
use crate::{Estimate, Score};

/// The width and height within a panel's axes, in pixels.
const INSIDE: (i32, i32) = (520, 300);

/// The losses, and beside them the validation accuracy if there is one.
pub(super) fn draw(title: &str, history: &[LogEntry]) -> reburn_metrics::Result<Picture> {
    let training = history.iter().map(|entry| (entry.step as f64, entry.loss));
    let loss = Panel::new(title, "outer step", "loss").points("training", Mark::Line, training);
    // The empty series takes the colour of training.
    let accuracy = Panel::new(title, "outer step", "accuracy").points("", Mark::Line, []);
    let mut panels =
        vec![with_validation(&loss, history, |score| Some(score.loss)).unwrap_or(loss)];
    panels.extend(with_validation(&accuracy, history, |score| score.accuracy));
    __panel::draw(&panels, INSIDE)
}

/// The panel with a part of the validation scores, if any has that part.
fn with_validation(
    panel: &Panel,
    history: &[LogEntry],
    part: fn(Score) -> Option<Estimate>,
) -> Option<Panel> {
    let measured = |entry: &LogEntry| {
        let estimate = part(entry.validation?)?;
        Some(((entry.step as f64, estimate.mean), estimate.ci95.unwrap_or(0.0)))
    };
    let (points, spread): (Vec<_>, Vec<_>) = history.iter().filter_map(measured).unzip();
    (!points.is_empty()).then(|| {
        panel.clone().points("validation, 95% interval", Mark::Line, points).with_band(spread)
    })
}

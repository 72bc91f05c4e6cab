//! The learning curve, as SVG.

use std::io;
use std::path::Path;

use plotters::prelude::*;

use super::log::LogEntry;
use crate::__output::plot::{self, Area, COLOURS, Drawn, TITLE};
use crate::{Estimate, Score};

const TRAINING: RGBColor = COLOURS[0];
const VALIDATION: RGBColor = COLOURS[1];

/// A step, a value, and half the width of its interval.
type Point = (f64, f64, f64);

/// The losses, and beside them the validation accuracy if there is one.
pub(super) fn save(path: &Path, title: &str, history: &[LogEntry]) -> io::Result<()> {
    let training: Vec<Point> = history.iter().map(|at| (at.step as f64, at.loss, 0.0)).collect();
    let validation = |pick: fn(Score) -> Option<Estimate>| -> Vec<Point> {
        let point = |entry: &LogEntry| {
            let estimate = pick(entry.validation?).filter(|estimate| estimate.mean.is_finite())?;
            Some((entry.step as f64, estimate.mean, estimate.ci95.unwrap_or(0.0)))
        };
        history.iter().filter_map(point).collect()
    };
    let (loss, accuracy) =
        (validation(|score| Some(score.loss)), validation(|score| score.accuracy));

    let panels = if accuracy.is_empty() { 1 } else { 2 };
    plot::save(path, (640 * panels, 420), |page| {
        let areas = page.titled(title, TITLE)?.split_evenly((1, panels as usize));
        let band = "validation, 95% interval";
        panel(&areas[0], "loss", &[("training", TRAINING, &training), (band, VALIDATION, &loss)])?;
        areas
            .get(1)
            .map_or(Ok(()), |area| panel(area, "accuracy", &[(band, VALIDATION, &accuracy)]))
    })
}

fn panel(area: &Area, axis: &str, lines: &[(&str, RGBColor, &[Point])]) -> Drawn {
    let points = || lines.iter().flat_map(|(_, _, points)| points.iter());
    let last = points().map(|point| point.0).fold(1.0, f64::max);
    let low = points().map(|point| point.1 - point.2).reduce(f64::min).unwrap_or(0.0);
    let high = points().map(|point| point.1 + point.2).reduce(f64::max).unwrap_or(1.0);
    let margin = 0.05 * (high - low).max(0.01 * high.abs()).max(1e-12);

    let mut chart = plot::frame(area).build_cartesian_2d(0.0..last, low - margin..high + margin)?;
    plot::axes(&mut chart, ["outer step", axis]).x_label_formatter(&|x| format!("{x}")).draw()?;
    for &(name, color, points) in lines.iter().filter(|line| !line.2.is_empty()) {
        let upper = points.iter().map(|&(step, value, width)| (step, value + width));
        let lower = points.iter().rev().map(|&(step, value, width)| (step, value - width));
        chart
            .draw_series([Polygon::new(upper.chain(lower).collect::<Vec<_>>(), color.mix(0.2))])?;
        let line =
            LineSeries::new(points.iter().map(|point| (point.0, point.1)), color.stroke_width(2));
        chart
            .draw_series(line.point_size(u32::from(points.len() < 3) * 3))?
            .label(name)
            .legend(plot::stroke(color.stroke_width(2)));
    }
    let corner = if axis == "loss" {
        SeriesLabelPosition::UpperRight
    } else {
        SeriesLabelPosition::LowerRight
    };
    plot::legend(&mut chart, corner)
}

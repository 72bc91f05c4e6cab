//! The learning curve, as SVG.

use std::io;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::log::LogEntry;
use crate::{Estimate, Score};

const TRAINING: RGBColor = RGBColor(0, 114, 178);
const VALIDATION: RGBColor = RGBColor(213, 94, 0);

/// A step, a value, and half the width of its interval.
type Point = (f64, f64, f64);
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

/// The losses, and beside them the validation accuracy if there is one.
pub(super) fn draw(title: &str, history: &[LogEntry]) -> io::Result<String> {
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

    let mut svg = String::new();
    let mut paint = || -> Drawn {
        let panels = if accuracy.is_empty() { 1 } else { 2 };
        let root = SVGBackend::with_string(&mut svg, (640 * panels, 420)).into_drawing_area();
        root.fill(&WHITE)?;
        let areas = root.titled(title, ("sans-serif", 20))?.split_evenly((1, panels as usize));
        let band = "validation, 95% interval";
        panel(&areas[0], "loss", &[("training", TRAINING, &training), (band, VALIDATION, &loss)])?;
        if let Some(area) = areas.get(1) {
            panel(area, "accuracy", &[(band, VALIDATION, &accuracy)])?;
        }
        root.present()
    };
    paint().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(svg)
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    axis: &str,
    lines: &[(&str, RGBColor, &[Point])],
) -> Drawn {
    let points = || lines.iter().flat_map(|(_, _, points)| points.iter());
    let last = points().map(|point| point.0).fold(1.0, f64::max);
    let low = points().map(|point| point.1 - point.2).reduce(f64::min).unwrap_or(0.0);
    let high = points().map(|point| point.1 + point.2).reduce(f64::max).unwrap_or(1.0);
    let margin = 0.05 * (high - low).max(0.01 * high.abs()).max(1e-12);

    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..last, low - margin..high + margin)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .x_label_formatter(&|step| format!("{step}"))
        .x_desc("outer step")
        .y_desc(axis)
        .draw()?;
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
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], color.stroke_width(2)));
    }
    let corner = if axis == "loss" {
        SeriesLabelPosition::UpperRight
    } else {
        SeriesLabelPosition::LowerRight
    };
    chart.configure_series_labels().position(corner).background_style(WHITE.mix(0.8)).draw()
}

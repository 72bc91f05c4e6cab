//! Pictures with two axes.

use std::ops::Range;

use plotters::prelude::*;

use super::{FONT, Picture, printable};
use crate::Result;
use crate::classification::{Curve, ReliabilityBin};
use crate::state::Extremes;

/// Draws named ROC curves, over the diagonal of chance.
///
/// ```
/// # use reburn_metrics::{plot, prelude::*};
/// let curve = Roc::new(Task::binary(Predictions::Logits)).evaluate(([1.0, 2.0], [0, 1]))?.unwrap();
/// assert!(plot::roc(&[("model", &curve)])?.svg().contains("model"));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
pub fn roc(curves: &[(&str, &Curve)]) -> Result<Picture> {
    let line = |&(name, curve): &(&str, &Curve)| {
        Line::new(name, curve.points.iter().map(|point| (point.x, point.y)))
    };
    let chart =
        Chart { diagonal: true, ..Chart::unit("False positive rate", "True positive rate") };
    chart.draw(curves.iter().map(line).collect())
}

/// Draws named precision-recall curves, as the steps whose area is the average precision.
pub fn precision_recall(curves: &[(&str, &Curve)]) -> Result<Picture> {
    let line = |&(name, curve): &(&str, &Curve)| {
        let steps = curve.points.windows(2).flat_map(|p| [(p[0].x, p[1].y), (p[1].x, p[1].y)]);
        Line::new(name, steps)
    };
    let chart =
        Chart { legend: SeriesLabelPosition::LowerLeft, ..Chart::unit("Recall", "Precision") };
    chart.draw(curves.iter().map(line).collect())
}

/// Draws a reliability diagram: each bin's frequency against its confidence, over bars that show
/// its share of the samples.
pub fn reliability(bins: &[ReliabilityBin]) -> Result<Picture> {
    let total: f64 = bins.iter().map(|bin| bin.weight).sum();
    let chart = Chart {
        diagonal: true,
        markers: true,
        bars: bins.iter().map(|bin| [(bin.low, 0.0), (bin.high, bin.weight / total)]).collect(),
        legend: SeriesLabelPosition::UpperLeft,
        ..Chart::unit("Confidence", "Frequency")
    };
    chart.draw(vec![Line::new("observed", bins.iter().map(|bin| (bin.confidence, bin.frequency)))])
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
    let line = |&(name, values): &(&str, &[Option<f64>])| {
        let points = values.iter().enumerate();
        Line::new(name, points.map(|(epoch, value)| (epoch as f64, value.unwrap_or(f64::NAN))))
    };
    let lines: Vec<_> = series.iter().map(line).collect();
    let mut extremes = Extremes::default();
    lines
        .iter()
        .flat_map(|line| line.runs.iter().flatten())
        .for_each(|point| extremes.add(point.1));
    let [low, high] = [extremes.min(), extremes.max()].map(|y| y.unwrap_or(0.0));
    let room = (0.05 * (high - low)).max(1e-3 * high.abs()).max(1e-12);
    let epochs = series.iter().map(|(_, values)| values.len()).max().unwrap_or(0);
    let chart = Chart {
        x: 0.0..epochs.saturating_sub(1).max(1) as f64,
        y: low - room..high + room,
        x_labels: epochs.clamp(2, 10),
        markers: true,
        legend: SeriesLabelPosition::MiddleRight,
        ..Chart::unit("Epoch", "Value")
    };
    chart.draw(lines)
}

type Point = (f64, f64);

struct Line {
    name: String,
    /// The stretches between points that can't be drawn.
    runs: Vec<Vec<Point>>,
}

impl Line {
    fn new(name: &str, points: impl Iterator<Item = Point>) -> Self {
        let points: Vec<_> = points.collect();
        // Beyond this size the span of an axis would overflow.
        let runs = points.split(|(x, y)| !(x.abs() < 1e300 && y.abs() < 1e300)).map(<[_]>::to_vec);
        Self { name: printable(name), runs: runs.collect() }
    }
}

struct Chart {
    titles: [&'static str; 2],
    x: Range<f64>,
    y: Range<f64>,
    x_labels: usize,
    diagonal: bool,
    markers: bool,
    bars: Vec<[Point; 2]>,
    legend: SeriesLabelPosition,
}

/// Okabe and Ito's colours, which stay distinct to the colour-blind.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

impl Chart {
    fn unit(x_title: &'static str, y_title: &'static str) -> Self {
        Self {
            titles: [x_title, y_title],
            x: 0.0..1.0,
            y: 0.0..1.0,
            x_labels: 11,
            diagonal: false,
            markers: false,
            bars: Vec::new(),
            legend: SeriesLabelPosition::LowerRight,
        }
    }

    fn draw(self, lines: Vec<Line>) -> Result<Picture> {
        Picture::draw((560, 500), |canvas| {
            let mut builder = ChartBuilder::on(canvas);
            builder.margin(20).x_label_area_size(44).y_label_area_size(64);
            let mut chart = builder.build_cartesian_2d(self.x, self.y)?;
            let mut mesh = chart.configure_mesh();
            mesh.x_desc(self.titles[0]).y_desc(self.titles[1]).x_labels(self.x_labels);
            mesh.max_light_lines(0)
                .bold_line_style(BLACK.mix(0.08))
                .label_style((FONT, 14))
                .draw()?;

            let grey = BLACK.mix(0.15).filled();
            if !self.bars.is_empty() {
                let bars =
                    chart.draw_series(self.bars.iter().map(|&bar| Rectangle::new(bar, grey)))?;
                let key = move |(x, y)| Rectangle::new([(x, y - 5), (x + 18, y + 5)], grey);
                bars.label("share of samples").legend(key);
            }
            if self.diagonal {
                chart.draw_series(DashedLineSeries::new(
                    [(0.0, 0.0), (1.0, 1.0)],
                    6,
                    6,
                    BLACK.mix(0.5).into(),
                ))?;
            }
            for (line, colour) in lines.iter().zip(COLOURS.iter().cycle()) {
                let pen = colour.stroke_width(2);
                // An exact curve has a point for each sample, and most share a pixel.
                let mut runs = line.runs.clone();
                runs.iter_mut()
                    .for_each(|run| run.dedup_by_key(|point| chart.backend_coord(point)));
                let paths = runs.into_iter().map(|run| PathElement::new(run, pen));
                let key = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], pen);
                chart.draw_series(paths)?.label(&line.name).legend(key);
                let marked = line.runs.iter().flatten().filter(|_| self.markers);
                chart.draw_series(marked.map(|&point| Circle::new(point, 3, colour.filled())))?;
            }
            let mut legend = chart.configure_series_labels();
            legend
                .position(self.legend)
                .label_font((FONT, 14))
                .background_style(WHITE.mix(0.85))
                .draw()
        })
    }
}

//! SVG pictures.

use std::io;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::ranged1d::ValueFormatter;
use plotters::coord::types::RangedCoordf64;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use reburn::meta::__output::plot::{self, Area, COLOURS, Chart, Drawn, TITLE};

use crate::say;

const PANEL: (u32, u32) = (440, 340);
const LEGEND: (&str, u32) = ("sans-serif", 14);
/// The height of a line of the legend, and the width of a mark in it, in pixels.
const ENTRY: i32 = 20;

/// How a series is drawn.
#[derive(Clone, Copy, Debug)]
pub enum Mark {
    /// A solid line.
    Line,
    /// A dashed line.
    Dashes,
    /// A dot at each point.
    Dots,
    /// A black ring around each point, which shows through a tangle of lines.
    Rings,
    /// A broad grey line, for the truth that the other series aim at.
    Truth,
}

/// One chart of a picture.
#[derive(Clone, Debug, Default)]
pub struct Panel {
    title: String,
    axes: [&'static str; 2],
    logarithmic: bool,
    series: Vec<Series>,
    cells: Vec<([(f64, f64); 2], RGBColor)>,
}

#[derive(Clone, Debug)]
struct Series {
    label: String,
    mark: Mark,
    points: Vec<(f64, f64)>,
}

impl Panel {
    /// An empty chart with the names of its axes.
    pub fn new(title: impl Into<String>, x: &'static str, y: &'static str) -> Self {
        Self { title: title.into(), axes: [x, y], ..Self::default() }
    }

    /// Makes the y axis logarithmic. Points that are not above zero are left out.
    pub fn logarithmic(self) -> Self {
        Self { logarithmic: true, ..self }
    }

    /// Adds a series. An empty label stays out of the legend.
    pub fn series(mut self, label: impl Into<String>, mark: Mark, x: &[f64], y: &[f64]) -> Self {
        let points = x.iter().copied().zip(y.iter().copied()).collect();
        self.series.push(Series { label: label.into(), mark, points });
        self
    }

    /// Adds a series whose x counts from 0.
    pub fn sequence(self, label: impl Into<String>, mark: Mark, y: &[f64]) -> Self {
        self.series(label, mark, &(0..y.len()).map(|i| i as f64).collect::<Vec<_>>(), y)
    }

    /// Fills a rectangle with a grid of colours, from blue at −1 through white to red at 1.
    /// `columns` run from left to right, each from bottom to top.
    pub fn field(mut self, x: Range<f64>, y: Range<f64>, columns: &[&[f64]]) -> Self {
        let edge = |axis: &Range<f64>, i: usize, of: usize| {
            axis.start + (axis.end - axis.start) * i as f64 / of as f64
        };
        for (i, column) in columns.iter().enumerate() {
            // Cells of one shade become one rectangle, which keeps the file small.
            let mut j = 0;
            for run in column.chunk_by(|a, b| shade(*a) == shade(*b)) {
                let corner = |i, j| (edge(&x, i, columns.len()), edge(&y, j, column.len()));
                self.cells.push(([corner(i, j), corner(i + 1, j + run.len())], shade(run[0])));
                j += run.len();
            }
        }
        self
    }

    /// Each series, with its colour and width.
    fn styled(&self) -> impl Iterator<Item = (&Series, ShapeStyle)> {
        let mut colours = COLOURS.iter().cycle();
        self.series.iter().map(move |series| match series.mark {
            Mark::Truth => (series, RGBColor(200, 200, 200).stroke_width(6)),
            Mark::Rings => (series, BLACK.stroke_width(2)),
            _ => (series, colours.next().unwrap_or(&BLACK).stroke_width(2)),
        })
    }

    /// Lists the series that have labels at the foot of `area`, where they cover no curve, and returns
    /// the rest of it.
    fn legend<'a>(&self, area: &Area<'a>) -> Result<Area<'a>, DrawingAreaErrorKind<io::Error>> {
        let font = TextStyle::from(LEGEND).pos(Pos::new(HPos::Left, VPos::Center));
        let (width, height) = area.dim_in_pixel();
        let (mut entries, mut x, mut lines) = (Vec::new(), i32::MAX, 0);
        for (series, style) in self.styled().filter(|(series, _)| !series.label.is_empty()) {
            let span = 2 * ENTRY + area.estimate_text_size(&series.label, &font)?.0 as i32;
            if x > width as i32 - span {
                (x, lines) = (ENTRY, lines + 1);
            }
            entries.push((series, style, x, lines * ENTRY - ENTRY / 2));
            x += span;
        }
        let (rest, foot) = area.split_vertically(height as i32 - lines * ENTRY);
        for (Series { label, mark, .. }, style, x, y) in entries {
            let line = [(x, y), (x + ENTRY, y)];
            match mark {
                Mark::Line | Mark::Truth => foot.draw(&PathElement::new(line, style)),
                Mark::Dashes => foot.draw(&DashedPathElement::new(line, 6, 4, style)),
                Mark::Dots => foot.draw(&Circle::new((x + ENTRY / 2, y), 3, style.filled())),
                Mark::Rings => foot.draw(&Circle::new((x + ENTRY / 2, y), 6, style)),
            }?;
            foot.draw_text(label, &font, (x + ENTRY + 4, y))?;
        }
        Ok(rest)
    }

    fn shows(&self, &(x, y): &(f64, f64)) -> bool {
        x.is_finite() && y.is_finite() && (y > 0.0 || !self.logarithmic)
    }

    fn draw(&self, area: &Area) -> Drawn {
        let corners = self.cells.iter().flat_map(|(corners, _)| corners);
        let points = self.series.iter().flat_map(|series| &series.points).chain(corners);
        let (xs, ys): (Vec<_>, Vec<_>) = points.filter(|point| self.shows(point)).copied().unzip();
        let (x, room) = (span(xs, 0.0), if self.cells.is_empty() { 0.05 } else { 0.0 });

        let area = self.legend(area)?;
        let mut builder = plot::frame(&area);
        builder.caption(&self.title, TITLE);
        if self.logarithmic {
            let y = span(ys.iter().map(|y| y.ln()).collect(), room);
            let chart = builder.build_cartesian_2d(x, (y.start.exp()..y.end.exp()).log_scale())?;
            self.fill(chart, |y| format!("{y:.0e}"))
        } else {
            self.fill(builder.build_cartesian_2d(x, span(ys, room))?, tick)
        }
    }

    fn fill<'a, 'b: 'a, Y: Ranged<ValueType = f64> + ValueFormatter<f64>>(
        &self,
        mut chart: Chart<'a, 'b, RangedCoordf64, Y>,
        y_tick: fn(&f64) -> String,
    ) -> Drawn {
        let mut axes = plot::axes(&mut chart, self.axes);
        axes.x_labels(7).y_labels(7).x_label_formatter(&tick).y_label_formatter(&y_tick).draw()?;
        chart.draw_series(self.cells.iter().map(|(at, c)| Rectangle::new(*at, c.filled())))?;

        for (Series { mark, points, .. }, style) in self.styled() {
            let points = points.iter().copied().filter(|point| self.shows(point));
            match mark {
                Mark::Line | Mark::Truth => chart.draw_series(LineSeries::new(points, style))?,
                Mark::Dashes => chart.draw_series(DashedLineSeries::new(points, 6, 4, style))?,
                Mark::Dots => {
                    chart.draw_series(points.map(|at| Circle::new(at, 3, style.filled())))?
                }
                Mark::Rings => chart.draw_series(points.map(|at| Circle::new(at, 6, style)))?,
            };
        }
        Ok(())
    }
}

/// Draws panels in rows of three into an SVG file, and says where it is.
///
/// # Errors
///
/// If the file cannot be written.
pub fn save(path: &Path, panels: &[Panel]) -> Result<()> {
    let (rows, columns) = (panels.len().div_ceil(3).max(1), panels.len().clamp(1, 3));
    let size = (PANEL.0 * columns as u32, PANEL.1 * rows as u32);
    let draw = |page: &Area| {
        let areas = page.split_evenly((rows, columns));
        panels.iter().zip(areas).try_for_each(|(panel, area)| panel.draw(&area))
    };
    plot::save(path, size, draw).with_context(|| format!("cannot write {}", path.display()))?;
    say!("Drew {}", path.display())?;
    Ok(())
}

/// The range of the values, with a share of it added below and above for `room`. Never empty.
fn span(values: Vec<f64>, room: f64) -> Range<f64> {
    let low = values.iter().copied().reduce(f64::min).unwrap_or(0.0);
    let high = values.iter().copied().fold(low, f64::max);
    let width = high - low;
    if width <= 1e-9 * low.abs().max(1.0) {
        let half = 0.5 * low.abs().max(1.0);
        return low - half..high + half;
    }
    low - room * width..high + room * width
}

fn tick(value: &f64) -> String {
    // Adding zero turns −0 into 0.
    format!("{}", (value * 1e6).round() / 1e6 + 0.0)
}

fn shade(value: f64) -> RGBColor {
    let strength = (value.abs().min(1.0) * 24.0).round() / 24.0;
    let full = if value < 0.0 { [33.0, 102.0, 172.0] } else { [178.0, 24.0, 43.0] };
    let [red, green, blue] = full.map(|full: f64| (255.0 + strength * (full - 255.0)) as u8);
    RGBColor(red, green, blue)
}

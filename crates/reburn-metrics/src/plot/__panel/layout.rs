//! Where the parts of a panel go. All lengths are in pixels.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Scale};
use super::mark::Pen;
use super::{Panel, Point};
use crate::Result;
use crate::plot::text::{self, LABEL, TITLE};
use crate::plot::{Canvas, Drawn, Picture};

/// The panels in a row.
const COLUMNS: usize = 3;
/// The space around a panel.
const MARGIN: i32 = 12;
/// The height of a line of text.
const LINE: i32 = 20;
/// Room for an axis's ticks and its name, but not for the ticks' labels.
const AXIS: i32 = 32;
/// The width of a series' mark in the legend, which shows a whole dash and a gap.
const KEY: i32 = 28;
/// The space after that mark.
const AFTER_KEY: i32 = 6;
/// The share of an axis that is left free at each end, so that no point lies on the frame.
const ROOM: [f64; 2] = [0.02, 0.05];

/// Draws panels in rows. `inside` is the width and height within each one's axes.
pub fn draw(panels: &[Panel], inside: (i32, i32)) -> Result<Picture> {
    let layouts: Vec<_> = panels.iter().map(|panel| Layout::new(panel, inside)).collect();
    let most = |length: fn(&Layout) -> i32| layouts.iter().map(length).max().unwrap_or(0);
    // The labels at the ends of the x axis stand out by half.
    let overhang = most(|it| it.x.widest_label()) / 2;
    let corner = (
        MARGIN + (AXIS + most(|it| it.y.widest_label())).max(overhang),
        MARGIN + most(|it| if it.panel.title.is_empty() { 0 } else { LINE + MARGIN }),
    );
    let width = corner.0 + inside.0 + overhang + MARGIN;
    let height = corner.1 + inside.1 + AXIS + LINE * (1 + most(|it| it.legend_lines())) + MARGIN;
    let (rows, columns) = (panels.len().div_ceil(COLUMNS), panels.len().min(COLUMNS));
    Picture::draw((width as u32 * columns as u32, height as u32 * rows as u32), |page| {
        layouts.iter().enumerate().try_for_each(|(index, layout)| {
            let (row, column) = ((index / COLUMNS) as i32, (index % COLUMNS) as i32);
            layout.draw(page, (column * width + corner.0, row * height + corner.1))
        })
    })
}

struct Layout<'a> {
    panel: &'a Panel,
    inside: (i32, i32),
    x: Axis,
    y: Axis,
    pens: Vec<Pen>,
    legend: Vec<Entry>,
}

/// A series in the legend.
struct Entry {
    label: String,
    pen: Pen,
    line: i32,
    indent: i32,
}

impl<'a> Layout<'a> {
    fn new(panel: &'a Panel, inside: (i32, i32)) -> Self {
        let drawn = |series| panel.runs(series).into_iter().flatten().chain(panel.band(series));
        let (points, room): (Vec<Point>, _) = match panel.bounds {
            Some(corners) => (corners.into(), [0.0; 2]),
            None => (panel.series.iter().flat_map(drawn).collect(), ROOM),
        };
        let (x, y): (Vec<_>, Vec<_>) = points.into_iter().unzip();
        let counts = panel.bounds.is_none() && x.iter().all(|x| x.fract() == 0.0);
        let x_scale = if counts { Scale::Whole } else { Scale::Real };
        let y_scale = if panel.logarithmic { Scale::Decades } else { Scale::Real };

        let pens: Vec<_> = Pen::each(panel.series.iter().map(|series| series.mark)).collect();
        let named = panel.series.iter().zip(&pens).filter(|(series, _)| !series.label.is_empty());
        let (mut legend, mut line, mut indent) = (Vec::new(), 0, 0);
        for (series, &pen) in named {
            let label = text::fit(&series.label, LABEL, inside.0 - KEY - AFTER_KEY);
            let width = KEY + AFTER_KEY + text::width(&label, LABEL);
            if indent > 0 && indent + width > inside.0 {
                (line, indent) = (line + 1, 0);
            }
            legend.push(Entry { label, pen, line, indent });
            indent += width + MARGIN;
        }
        let x = Axis::new(&x, room[0], x_scale, inside.0, true);
        let y = Axis::new(&y, room[1], y_scale, inside.1, false);
        Self { panel, inside, x, y, pens, legend }
    }

    fn legend_lines(&self) -> i32 {
        self.legend.last().map_or(0, |entry| entry.line + 1)
    }

    /// The corner is the top left one within the axes.
    fn draw(&self, page: &Canvas, (left, top): (i32, i32)) -> Drawn {
        let Self { panel, inside: (width, height), .. } = *self;
        let (beside, below) = (AXIS + self.y.widest_label(), AXIS + LINE / 2);
        let area = page.clone().shrink((left - beside, top), (beside + width, height + below));
        let mut chart = ChartBuilder::on(&area)
            .y_label_area_size(beside)
            .x_label_area_size(below)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart.draw_series(panel.cells.iter().map(|&(corners, [red, green, blue])| {
            Rectangle::new(corners, RGBColor(red, green, blue).filled())
        }))?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(panel.axes[0]).y_desc(panel.axes[1]).bold_line_style(BLACK.mix(0.08));
        mesh.label_style(text::style(LABEL, HPos::Center)).draw()?;

        for (series, pen) in panel.series.iter().zip(&self.pens) {
            let (band, shade) = (panel.band(series), pen.style.color.mix(0.2));
            // The band of one point has no area.
            if band.len() == 2 {
                chart.draw_series([PathElement::new(band.clone(), shade.stroke_width(6))])?;
            }
            chart.draw_series((band.len() > 2).then(|| Polygon::new(band, shade)))?;
            for run in panel.runs(series) {
                pen.draw(page, &Vec::from_iter(run.iter().map(|at| chart.backend_coord(at))))?;
            }
        }

        if !panel.title.is_empty() {
            let (title, at) =
                (text::fit(&panel.title, TITLE, width), (left + width / 2, top - LINE));
            page.draw_text(&title, &text::style(TITLE, HPos::Center), at)?;
        }
        self.legend.iter().try_for_each(|Entry { label, pen, line, indent }| {
            let (x, y) = (left + indent, top + height + below + LINE * (line + 1));
            pen.draw_key(page, (x, y), KEY)?;
            page.draw_text(label, &text::style(LABEL, HPos::Left), (x + KEY + AFTER_KEY, y))
        })
    }
}

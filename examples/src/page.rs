//! The page, axes and legend of the pictures that `cargo xtask` draws.

use std::io::{self, Write};
use std::path::Path;

use plotters::chart::MeshStyle;
use plotters::coord::Shift;
use plotters::coord::ranged1d::ValueFormatter;
use plotters::prelude::*;
use reburn::meta::__output::write_atomically;
pub use reburn::metrics::plot::__panel::COLOURS;

/// The font of titles.
pub const TITLE: (&str, u32) = ("sans-serif", 18);
const LABEL: (&str, u32) = ("sans-serif", 14);

/// A page, or a part of one.
pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
/// A chart with these kinds of axis.
pub type Chart<'a, 'b, X, Y> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<X, Y>>;
/// How drawing went.
pub type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

/// Lets `draw` fill a white page, and writes that as SVG.
pub fn save(path: &Path, size: (u32, u32), draw: impl FnOnce(&Area) -> Drawn) -> io::Result<()> {
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    let drawn = page.fill(&WHITE).and_then(|()| draw(&page)).and_then(|()| page.present());
    drawn.map_err(io::Error::other)?;
    drop(page);
    write_atomically(path, |file| file.write_all(svg.as_bytes()))
}

/// A chart's frame, with room for the labels of its axes.
pub fn frame<'a, 'b, 'c>(area: &'a Area<'b>) -> ChartBuilder<'a, 'c, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.margin(12).margin_right(24).x_label_area_size(40).y_label_area_size(64);
    builder
}

/// Named axes and a faint grid, ready to be given formats and drawn.
pub fn axes<'a, 'b, 'c, X, Y>(
    chart: &'c mut Chart<'a, 'b, X, Y>,
    [x, y]: [&str; 2],
) -> MeshStyle<'a, 'c, X, Y, SVGBackend<'b>>
where
    X: Ranged<ValueType = f64> + ValueFormatter<f64>,
    Y: Ranged<ValueType = f64> + ValueFormatter<f64>,
{
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(x).y_desc(y).label_style(LABEL).max_light_lines(0).bold_line_style(BLACK.mix(0.08));
    mesh
}

/// What stands for a line in a legend.
pub fn stroke(style: ShapeStyle) -> impl Fn((i32, i32)) -> PathElement<(i32, i32)> {
    move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style)
}

/// Lists the series that have labels.
pub fn legend<'a, 'b: 'a, X: Ranged, Y: Ranged>(
    chart: &mut Chart<'a, 'b, X, Y>,
    corner: SeriesLabelPosition,
) -> Drawn {
    let mut legend = chart.configure_series_labels();
    legend.position(corner).label_font(LABEL).margin(4).background_style(WHITE.mix(0.8)).draw()
}

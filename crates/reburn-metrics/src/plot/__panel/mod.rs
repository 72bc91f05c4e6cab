//! Charts with two axes. The trainer's curves and reburn's example programs use them too.
//!
//! The area inside the axes has a fixed size, and holds no text. The page grows around it to take
//! the labels, and the legend below.

mod axis;
mod layout;
mod mark;

pub use self::layout::draw;
pub use self::mark::{COLOURS, Mark};

/// Beyond this size the span of an axis would overflow.
const LARGEST: f64 = 1e300;

type Point = (f64, f64);

/// One chart of a picture.
#[derive(Clone, Debug, Default)]
pub struct Panel {
    title: String,
    axes: [&'static str; 2],
    logarithmic: bool,
    /// The least and the greatest corner, unless they follow the data.
    bounds: Option<[Point; 2]>,
    series: Vec<Series>,
    cells: Vec<([Point; 2], [u8; 3])>,
}

#[derive(Clone, Debug)]
struct Series {
    label: String,
    mark: Mark,
    points: Vec<Point>,
    /// Half the height of a band at each point, or nothing.
    spread: Vec<f64>,
}

impl Panel {
    /// An empty chart with the names of its axes.
    pub fn new(title: impl Into<String>, x: &'static str, y: &'static str) -> Self {
        Self { title: title.into(), axes: [x, y], ..Self::default() }
    }

    /// Makes the y axis logarithmic. A point that is not above zero leaves a gap.
    pub fn logarithmic(self) -> Self {
        Self { logarithmic: true, ..self }
    }

    /// Makes the axes run from one corner to the other, whatever the data.
    pub fn between(self, least: Point, greatest: Point) -> Self {
        Self { bounds: Some([least, greatest]), ..self }
    }

    /// Adds a series. An empty label stays out of the legend, and a point that is not finite
    /// leaves a gap.
    pub fn points(
        mut self,
        label: impl Into<String>,
        mark: Mark,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        let points = points.into_iter().collect();
        self.series.push(Series { label: label.into(), mark, points, spread: Vec::new() });
        self
    }

    /// Adds a series from its coordinates.
    pub fn series(self, label: impl Into<String>, mark: Mark, x: &[f64], y: &[f64]) -> Self {
        self.points(label, mark, x.iter().copied().zip(y.iter().copied()))
    }

    /// Adds a series whose x counts from 0.
    pub fn sequence(self, label: impl Into<String>, mark: Mark, y: &[f64]) -> Self {
        self.points(label, mark, (0..).map(f64::from).zip(y.iter().copied()))
    }

    /// Shades the last series by so much above and below each point.
    pub fn with_band(mut self, spread: impl IntoIterator<Item = f64>) -> Self {
        if let Some(series) = self.series.last_mut() {
            series.spread = spread.into_iter().collect();
        }
        self
    }

    /// Fills a rectangle behind the series with red, green and blue.
    pub fn cell(mut self, corners: [Point; 2], colour: [u8; 3]) -> Self {
        self.cells.push((corners, colour));
        self
    }

    /// Where a point lies on the axes, if it can be drawn.
    fn place(&self, (x, y): Point) -> Option<Point> {
        let y = if self.logarithmic { y.log10() } else { y };
        (x.abs() < LARGEST && y.abs() < LARGEST).then_some((x, y))
    }

    /// The stretches of a series between the points that can't be drawn.
    fn runs(&self, series: &Series) -> Vec<Vec<Point>> {
        let places: Vec<_> = series.points.iter().map(|&point| self.place(point)).collect();
        let runs = places.split(Option::is_none).filter(|run| !run.is_empty());
        runs.map(|run| run.iter().flatten().copied().collect()).collect()
    }

    /// The outline of a series' band.
    fn band(&self, series: &Series) -> Vec<Point> {
        let edge = |sign: f64| {
            let points = series.points.iter().zip(&series.spread);
            points.filter_map(move |(&(x, y), spread)| self.place((x, y + sign * spread)))
        };
        edge(1.0).chain(edge(-1.0).rev()).collect()
    }
}

//! How series look, in a chart and in its legend.

use plotters::element::DashedPathElement;
use plotters::prelude::*;

use crate::plot::{Canvas, Drawn};

/// Okabe and Ito's colours, which stay distinct to the colour-blind.
pub const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// The lengths of a dash and of the gap after it. Each round of the colours takes the next.
const DASHES: [Option<(u32, u32)>; 4] = [None, Some((7, 4)), Some((2, 3)), Some((14, 5))];

type Pixel = (i32, i32);

/// How a series is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A line.
    Line,
    /// A line with a dot at each point.
    Beads,
    /// A dashed grey line, for what the others improve on.
    Baseline,
    /// A black dot at each point.
    Dots,
    /// A black ring around each point, which shows through a tangle of lines.
    Rings,
    /// A broad grey line, for the truth that the others aim at.
    Truth,
    /// A grey box between each two points, as its corners.
    Boxes,
}

/// A mark with its colour.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pen {
    pub mark: Mark,
    pub style: ShapeStyle,
    dashes: Option<(u32, u32)>,
}

impl Pen {
    /// A pen for each mark. Lines get different ones, as far as colours and dashes go.
    pub fn each(marks: impl Iterator<Item = Mark>) -> impl Iterator<Item = Self> {
        let mut lines = 0;
        marks.map(move |mark| {
            let (style, dashes) = match mark {
                Mark::Line | Mark::Beads => {
                    let (round, colour) = (lines / COLOURS.len(), lines % COLOURS.len());
                    lines += 1;
                    (COLOURS[colour].stroke_width(2), DASHES[round % DASHES.len()])
                }
                Mark::Baseline => (RGBColor(120, 120, 120).stroke_width(1), DASHES[1]),
                Mark::Dots | Mark::Rings => (BLACK.stroke_width(2), None),
                Mark::Truth => (RGBColor(205, 205, 205).stroke_width(7), None),
                Mark::Boxes => (BLACK.mix(0.15).filled(), None),
            };
            Self { mark, style, dashes }
        })
    }

    /// Draws points that have no gap between them.
    pub fn draw(&self, canvas: &Canvas, points: &[Pixel]) -> Drawn {
        let circles = |radius, style| {
            points.iter().try_for_each(|&at| canvas.draw(&Circle::new(at, radius, style)))
        };
        match self.mark {
            Mark::Dots => circles(3, self.style.filled()),
            Mark::Rings => circles(6, self.style),
            Mark::Boxes => points
                .chunks_exact(2)
                .try_for_each(|ends| canvas.draw(&Rectangle::new([ends[0], ends[1]], self.style))),
            // A line through one point would not show.
            Mark::Line if points.len() == 1 => circles(3, self.style.filled()),
            Mark::Beads => self.line(canvas, points).and_then(|()| circles(3, self.style.filled())),
            Mark::Line | Mark::Baseline | Mark::Truth => self.line(canvas, points),
        }
    }

    /// Draws what stands for the series in a legend, from a point to the right.
    pub fn draw_key(&self, canvas: &Canvas, (x, y): Pixel, width: i32) -> Drawn {
        match self.mark {
            Mark::Dots | Mark::Rings => self.draw(canvas, &[(x + width / 2, y)]),
            Mark::Boxes => self.draw(canvas, &[(x, y - 5), (x + width, y + 5)]),
            _ => self.line(canvas, &[(x, y), (x + width, y)]),
        }
    }

    fn line(&self, canvas: &Canvas, points: &[Pixel]) -> Drawn {
        // An exact curve has a point for each sample, and most share a pixel.
        let mut points = points.to_vec();
        points.dedup();
        match self.dashes {
            None => canvas.draw(&PathElement::new(points, self.style)),
            Some((dash, gap)) => {
                canvas.draw(&DashedPathElement::new(points, dash, gap, self.style))
            }
        }
    }
}

//! SVG pictures.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use reburn::metrics::plot::__panel;
pub use reburn::metrics::plot::__panel::{Mark, Panel};

use crate::say;

/// The width and height within a panel's axes, in pixels.
const INSIDE: (i32, i32) = (360, 250);

/// Draws panels in rows of three into an SVG file, and says where it is.
///
/// # Errors
///
/// If the file cannot be written.
pub fn save(path: &Path, panels: &[Panel]) -> Result<()> {
    __panel::draw(panels, INSIDE)?.write(path)?;
    say!("Drew {}", path.display())?;
    Ok(())
}

/// Fills a panel with a grid of colours, from blue at −1 through white to red at 1. `columns` run
/// from left to right, each from bottom to top.
pub fn field(mut panel: Panel, x: Range<f64>, y: Range<f64>, columns: &[&[f64]]) -> Panel {
    let edge = |axis: &Range<f64>, i: usize, of: usize| {
        axis.start + (axis.end - axis.start) * i as f64 / of as f64
    };
    for (i, column) in columns.iter().enumerate() {
        // Cells of one shade become one rectangle, which keeps the file small.
        let mut j = 0;
        for run in column.chunk_by(|a, b| shade(*a) == shade(*b)) {
            let corner = |i, j| (edge(&x, i, columns.len()), edge(&y, j, column.len()));
            panel = panel.cell([corner(i, j), corner(i + 1, j + run.len())], shade(run[0]));
            j += run.len();
        }
    }
    panel.between((x.start, y.start), (x.end, y.end))
}

fn shade(value: f64) -> [u8; 3] {
    /// The eye can hardly tell more shades of one colour apart.
    const SHADES: f64 = 24.0;
    let strength = (value.abs().min(1.0) * SHADES).round() / SHADES;
    let full = if value < 0.0 { [33.0, 102.0, 172.0] } else { [178.0, 24.0, 43.0] };
    full.map(|full: f64| (255.0 + strength * (full - 255.0)) as u8)
}

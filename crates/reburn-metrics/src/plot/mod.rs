//! Pictures of results, as SVG.
//!
//! Names stay text, in any script. A control character is shown as �, and a name of more than about
//! 50 letters loses its middle to an ellipsis. A legend stands below its chart.
//!
//! ```
//! use reburn_metrics::{plot, prelude::*};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("confusion.svg");
//! let matrix = ConfusionMatrix::new(Task::multiclass(2, Predictions::Labels));
//! let confusion = matrix.evaluate(([0, 1, 1], [0, 0, 1]))?.unwrap();
//! plot::confusion(&confusion, &["cat", "dog"])?.write(path)?;
//! # Ok::<(), reburn_metrics::Error>(())
//! ```

/// What reburn's other crates and programs draw with. Not part of the interface.
#[doc(hidden)]
pub mod __panel;
mod charts;
mod matrix;
mod text;

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

pub use self::charts::{history, precision_recall, reliability, roc};
pub use self::matrix::confusion;
use crate::saved::write_file;
use crate::{Error, ErrorKind, Result};

/// A finished picture.
#[derive(Clone, Debug)]
pub struct Picture {
    svg: String,
}

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = std::result::Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Picture {
    /// The SVG document.
    pub fn svg(&self) -> &str {
        &self.svg
    }

    /// Writes the document. If that fails, a file that was there stays whole.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), self.svg.as_bytes())
    }

    fn draw(size: (u32, u32), draw: impl FnOnce(&Canvas) -> Drawn) -> Result<Self> {
        let mut svg = String::new();
        let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let drawn =
            canvas.fill(&WHITE).and_then(|()| draw(&canvas)).and_then(|()| canvas.present());
        drop(canvas);
        drawn.map_err(|cause| Error::new(ErrorKind::Io, format!("drawing failed: {cause}")))?;
        Ok(Self { svg })
    }
}

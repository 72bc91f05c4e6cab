//! Convolutions by 3×3 filters, in four ninths of the multiplications: Winograd's F(2×2, 3×3).
//!
//! A *square* is 2×2 neighbouring features. The 4×4 pixels that it sees and the filter are each
//! brought to sixteen *points* by sums and halvings. At each point the channels meet in one matrix
//! product, and sums of the sixteen results are the square. Larger squares would save more, but
//! lose digits and spread a NaN beyond its windows. This size does neither.

use crate::ir::Write;
use crate::view::View;

/// The points of a square.
pub const POINTS: usize = 16;

/// The vectors across one panel of a spread filter, which is a register tile's width.
pub const PANEL_VECTORS: usize = 2;

/// The bytes of inputs and of outputs in one thread's block of a filter's gradient, at most. Its sums
/// and their factors then share a second-level cache.
pub const BLOCK_BYTES: [usize; 2] = [128, 256];

/// A block is cut down to this many bytes each way to occupy more threads.
pub const LEAST_BLOCK_BYTES: usize = 64;

/// The elements of a spread filter with these inputs and outputs, for vectors of so many `lanes`.
pub fn spread_len([inputs, outputs]: [usize; 2], lanes: usize) -> usize {
    POINTS * inputs * outputs.next_multiple_of(PANEL_VECTORS * lanes)
}

/// One step of such a convolution, or of its derivative in the filter.
///
/// All the views start with the same *leading* axes, and end with one that is contiguous. After the
/// leading axes, an image has `[height, width, inputs]`, features have `[height, width, outputs]`, and
/// a filter has `[3, 3, inputs, outputs]`. A spread filter has one axis, which holds
/// `[panels, POINTS, inputs, outputs of a panel]` with the last panel filled up with zeros.
#[derive(Clone, Debug)]
pub struct Winograd {
    /// What it computes.
    pub step: Step,
    /// Its operands.
    pub args: Vec<View>,
    /// Its result, which is summed along the leading axes where this has stride zero.
    pub out: View,
    /// What happens to what is there.
    pub write: Write,
}

/// See [`Winograd`]. An `origin` is where the first window starts in the image, outside which all is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`origin` is described above")]
pub enum Step {
    /// `filter -> spread filter`.
    Spread,
    /// `(image, spread filter) -> features`.
    Features { origin: [isize; 2] },
    /// `(image, features) -> filter`.
    Filter { origin: [isize; 2] },
}

impl Winograd {
    /// The number of leading axes.
    pub fn leading(&self) -> usize {
        self.args[0].dims.len() - if self.step == Step::Spread { 4 } else { 3 }
    }

    /// The multiplications in its matrix products.
    pub fn multiplications(&self) -> usize {
        let features = match self.step {
            Step::Spread => return 0,
            Step::Features { .. } => &self.out,
            Step::Filter { .. } => &self.args[1],
        };
        let (mut lens, leading) = (features.shape(), self.leading());
        lens[leading..leading + 2].iter_mut().for_each(|len| *len = len.div_ceil(2));
        let inputs = self.args[0].dims[leading + 2].len;
        lens.into_iter().fold(POINTS * inputs, usize::saturating_mul)
    }
}

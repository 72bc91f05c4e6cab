//! Convolutions without their padding.
//!
//! Each offset within a window is inside the image for one range of windows. A product that is cut
//! along those ranges multiplies no zeros, and needs no padded copy. On a small image the zeros
//! would be a third of the work.

use std::ops::Range;

use reburn_graph::Window;

use crate::view::View;

/// The fewest channels that make a product for each range worth its overhead.
pub const MIN_CHANNELS: usize = 16;

/// Windows that reach into padding.
#[derive(Clone)]
pub struct Taps {
    /// The windows as if the padding were there. Only the parts in [`Taps::parts`] exist.
    pub view: View,
    slides: Vec<Slide>,
}

/// One windowed axis.
#[derive(Clone)]
struct Slide {
    window: Window,
    /// The length of the image's axis.
    len: usize,
    /// The axes of the window's position, and of the offset within it.
    axes: [usize; 2],
}

/// A range for each of some axes.
pub type Part = Vec<(usize, Range<usize>)>;

pub fn cut(view: &View, part: &Part) -> View {
    part.iter()
        .fold(view.clone(), |view, (axis, range)| view.sliced(*axis, range.start, 1, range.len()))
}

impl Taps {
    /// The windows of `shape` over an image that has no padding.
    pub fn new(image: &View, windows: &[Window], shape: &[usize]) -> Self {
        let mut view = super::movement::windows_of(image, windows, shape);
        let mut slides = Vec::new();
        for (index, &window) in windows.iter().enumerate() {
            let dim = image.dims[window.axis];
            view.offset -= window.padding as isize * dim.stride;
            slides.push(Slide {
                window,
                len: dim.len,
                axes: [window.axis, image.dims.len() + index],
            });
        }
        Self { view, slides }
    }

    /// The same windows in `view`, to which `axis` maps their axes.
    pub fn moved(&self, view: View, axis: impl Fn(usize) -> usize) -> Self {
        let slides =
            self.slides.iter().map(|slide| Slide { axes: slide.axes.map(&axis), ..*slide });
        Self { view, slides: slides.collect() }
    }

    pub fn slides_along(&self, axis: usize) -> bool {
        self.slides.iter().any(|slide| slide.axes.contains(&axis))
    }

    /// The parts that are inside the image, largest first, if they are few and save enough.
    pub fn parts(&self) -> Option<Vec<Part>> {
        let mut parts = vec![Part::new()];
        for slide in &self.slides {
            let [positions, offsets] = slide.axes;
            let ranges = slide.ranges(self.view.dims[positions].len);
            let extend = |part: &Part| {
                let part = part.clone();
                ranges.iter().map(move |[at, taps]| {
                    [&part[..], &[(positions, at.clone()), (offsets, taps.clone())]].concat()
                })
            };
            parts = parts.iter().flat_map(extend).collect();
        }
        let count = |part: &Part| cut(&self.view, part).count();
        parts.sort_by_key(|part| std::cmp::Reverse(count(part)));
        let kept = parts.iter().map(count).sum::<usize>() as f64 / self.view.count() as f64;
        // An axis of length one has lost its stride, which the parts' offsets would need.
        let strided = self.slides.iter().all(|slide| slide.len > 1);
        (strided && (1..=27).contains(&parts.len()) && kept < 0.95).then_some(parts)
    }
}

impl Slide {
    /// Ranges of positions, each with the offsets that are inside the image at exactly those.
    fn ranges(&self, count: usize) -> Vec<[Range<usize>; 2]> {
        let Window { size, stride, dilation, padding, .. } = self.window;
        let mut ranges = Vec::<[Range<usize>; 2]>::new();
        for offset in 0..size {
            let first_at =
                |place: usize| place.saturating_sub(offset * dilation).div_ceil(stride).min(count);
            let positions = first_at(padding)..first_at(padding + self.len);
            match ranges.last_mut() {
                _ if positions.is_empty() => {}
                Some([last, offsets]) if *last == positions && offsets.end == offset => {
                    offsets.end += 1
                }
                _ => ranges.push([positions, offset..offset + 1]),
            }
        }
        ranges
    }
}

//! Convolutions without their padding.
//!
//! Each offset within a window is inside the image for one range of windows. A product that is cut
//! along those ranges multiplies no zeros, and needs no padded copy. On a small image the zeros
//! would be a third of the work. A large one is cut the other way round, into an interior whose
//! windows are whole and the borders, so that nearly all of it is one product.

use std::ops::Range;

use reburn_graph::Window;

use crate::view::View;

/// The fewest channels that make a product for each range worth its overhead.
pub const MIN_CHANNELS: usize = 16;

/// The most products that one convolution becomes: three ranges along each of three axes.
const MOST_PARTS: usize = 27;

/// An image is large if this share of its windows is whole. Each border reads the weights again.
const INTERIOR: f64 = 0.8;

/// Windows over an image, which may reach into its padding.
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

/// Two axes along which windows of three neighbours move by one.
#[derive(Clone, Copy)]
pub struct Plane {
    pub positions: [usize; 2],
    pub offsets: [usize; 2],
    /// The lengths of the image.
    pub lens: [usize; 2],
    pub padding: [usize; 2],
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

    /// The windows as a plane, if that is what they are and neither of its sides is a single pixel.
    pub fn plane(&self) -> Option<Plane> {
        let [down, across] = &self.slides[..] else { return None };
        let slides = [down, across];
        let fits = |&Slide { window, len, axes }: &Slide| {
            (window.size, window.stride, window.dilation) == (3, 1, 1)
                && len.min(self.view.dims[axes[0]].len) > 1
        };
        slides.into_iter().all(fits).then(|| Plane {
            positions: slides.map(|slide| slide.axes[0]),
            offsets: slides.map(|slide| slide.axes[1]),
            lens: slides.map(|slide| slide.len),
            padding: slides.map(|slide| slide.window.padding),
        })
    }

    /// The parts that are inside the image, largest first, if they are few.
    pub fn parts(&self) -> Option<Vec<Part>> {
        // An axis of length one has lost its stride, which the parts' offsets would need.
        if self.slides.iter().any(|slide| slide.len == 1) {
            return None;
        }
        let is_interior = |part: &Part| {
            let whole =
                |(axis, range): &(usize, Range<usize>)| range.len() == self.view.dims[*axis].len;
            let share = cut(&self.view, part).count() as f64 / self.view.count() as f64;
            part.iter().skip(1).step_by(2).all(whole) && share >= INTERIOR
        };
        let bordered = self.parts_by(Slide::by_positions).filter(|parts| is_interior(&parts[0]));
        bordered.or_else(|| self.parts_by(Slide::by_offsets))
    }

    /// Each combination of one of the `ranges` of each axis.
    fn parts_by(&self, ranges: fn(&Slide, usize) -> Vec<Ranges>) -> Option<Vec<Part>> {
        let mut parts = vec![Part::new()];
        for slide in &self.slides {
            let [positions, offsets] = slide.axes;
            let ranges = ranges(slide, self.view.dims[positions].len);
            if !(1..=MOST_PARTS).contains(&(parts.len() * ranges.len())) {
                return None;
            }
            let extend = |part: &Part| {
                let part = part.clone();
                ranges.iter().map(move |[at, taps]| {
                    [&part[..], &[(positions, at.clone()), (offsets, taps.clone())]].concat()
                })
            };
            parts = parts.iter().flat_map(extend).collect();
        }
        parts.sort_by_key(|part| std::cmp::Reverse(cut(&self.view, part).count()));
        Some(parts)
    }
}

/// Some positions, and some offsets that are inside the image at each of them.
type Ranges = [Range<usize>; 2];

impl Slide {
    /// Ranges of positions that don't overlap, each with all the offsets that are inside there.
    fn by_positions(&self, count: usize) -> Vec<Ranges> {
        let by_offsets = self.by_offsets(count);
        if by_offsets.len() > MOST_PARTS {
            return Vec::new();
        }
        let mut ends: Vec<_> = by_offsets.iter().flat_map(|[at, _]| [at.start, at.end]).collect();
        ends.sort_unstable();
        ends.dedup();
        let ranges = ends.windows(2).filter_map(|ends| {
            let inside = by_offsets.iter().filter(|[at, _]| at.contains(&ends[0]));
            let offsets =
                inside.map(|[_, offsets]| offsets.clone()).reduce(|a, b| a.start..b.end)?;
            Some([ends[0]..ends[1], offsets])
        });
        ranges.collect()
    }

    /// Ranges of offsets that don't overlap, each with all the positions at which they are inside.
    fn by_offsets(&self, count: usize) -> Vec<Ranges> {
        let Window { size, stride, dilation, padding, .. } = self.window;
        let mut ranges = Vec::<Ranges>::new();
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

//! Finds the products that are [`Winograd`]'s convolutions, and writes them so where that pays.

use reburn_graph::{Axes, Reduction, Shape};

use super::Lowering;
use super::contract::Factors;
use super::taps::{MIN_CHANNELS, Plane, Taps};
use crate::cost;
use crate::ir::{Other, Write};
use crate::view::{View, row_major};
use crate::winograd::{LEAST_BLOCK_BYTES, Step, Winograd, spread_len};

/// The axes of a product of windows, a filter and features.
struct Roles {
    plane: Plane,
    /// Those that the windows and the features both have, besides the plane's.
    leading: Axes,
    /// The channels of the windows, and those of the features.
    channels: [usize; 2],
    size: cost::Convolution,
}

impl Roles {
    /// From the length of each axis, and whether the windows, the filter and the features vary along it.
    fn of(taps: &Taps, has: impl Fn(usize) -> [bool; 3]) -> Option<Self> {
        let (plane, lens) = (taps.plane()?, taps.view.shape());
        let (mut leading, mut channels, mut filters, mut rows) = (Axes::new(), [None; 2], 1, 1);
        for axis in taps.view.order().into_iter().filter(|&axis| lens[axis] > 1) {
            let (is_position, is_offset) =
                (plane.positions.contains(&axis), plane.offsets.contains(&axis));
            match has(axis) {
                [true, false, true] if is_position => {}
                [true, true, false] if is_offset => {}
                _ if is_position || is_offset => return None,
                [true, own, true] => {
                    *if own { &mut filters } else { &mut rows } *= lens[axis];
                    leading.push(axis);
                }
                [true, true, false] if channels[0].is_none() => channels[0] = Some(axis),
                [false, true, true] if channels[1].is_none() => channels[1] = Some(axis),
                _ => return None,
            }
        }
        let channels = [channels[0]?, channels[1]?];
        let [sides, widths] = [plane.positions, channels].map(|axes| axes.map(|axis| lens[axis]));
        let size = cost::Convolution { filters, rows, sides, channels: widths };
        widths.iter().all(|&width| width >= MIN_CHANNELS).then_some(Self {
            plane,
            leading,
            channels,
            size,
        })
    }

    /// The image under a view of its windows.
    fn image(&self, windows: &View) -> View {
        let Plane { positions, lens, padding, .. } = self.plane;
        let mut image = windows.clone();
        for side in 0..2 {
            let dim = &mut image.dims[positions[side]];
            image.offset += padding[side] as isize * dim.stride;
            dim.len = lens[side];
        }
        self.select(&image, &[positions[0], positions[1], self.channels[0]])
    }

    fn features(&self, features: &View) -> View {
        let [down, across] = self.plane.positions;
        self.select(features, &[down, across, self.channels[1]])
    }

    /// A filter with these two channels last.
    fn filter(&self, filter: &View, channels: [usize; 2]) -> View {
        self.select(filter, &[self.plane.offsets, channels].concat())
    }

    fn select(&self, view: &View, last: &[usize]) -> View {
        view.permuted(&[&self.leading, last].concat())
    }
}

impl Lowering<'_> {
    /// The result of a product whose factor `side` is these windows, if it is such a convolution or
    /// its derivative in the filter.
    pub(super) fn winograd(&mut self, factors: &Factors, side: usize, taps: &Taps) -> Option<View> {
        let (other, rank) = (&factors.views[1 - side], factors.rank);
        let gives_filter = taps.plane()?.offsets[0] < rank;
        let roles = Roles::of(taps, |axis| {
            let [windows, other] = [&taps.view, other].map(|view| view.dims[axis].stride != 0);
            let kept = axis < rank;
            if gives_filter { [windows, kept, other] } else { [windows, other, kept] }
        })?;
        let blocks = roles.size.channels.map(|width| width * self.elem(other).size());
        let blocks = blocks.map(|bytes| bytes.div_ceil(LEAST_BLOCK_BYTES));
        let jobs = gives_filter.then(|| roles.size.filters * blocks[0] * blocks[1]);
        if !self.pays(&roles, other, jobs) {
            return None;
        }

        let Plane { positions, offsets, padding, .. } = roles.plane;
        let last = match gives_filter {
            true => [offsets, roles.channels].concat(),
            false => [&positions[..], &roles.channels[1..]].concat(),
        };
        let order: Axes =
            roles.leading.iter().copied().chain(last).filter(|&axis| axis < rank).collect();
        let shape = Shape::from_slice(&other.shape()[..rank]);
        let out = self.alloc(self.elem(other), &shape, &order);
        let units = (0..rank).filter(|&axis| shape[axis] == 1);
        self.habits.insert(shape.clone(), units.chain(order).collect());
        let whole = factors.along_sums(&out);

        let image = self.channels_last(roles.image(&taps.view));
        let origin = padding.map(|padding| -(padding as isize));
        if gives_filter {
            let features = self.channels_last(roles.features(other));
            let out = roles.filter(&whole, roles.channels);
            self.push_step(Step::Filter { origin }, vec![image, features], out, Write::Set);
        } else {
            let filter = self.channels_last(roles.filter(other, roles.channels));
            let args = vec![image, self.spread(&filter)];
            self.push_step(Step::Features { origin }, args, roles.features(&whole), Write::Set);
        }
        Some(out)
    }

    /// Writes the image under `taps` with the sum of these products over its windows, if each is the
    /// transpose of such a convolution. That is a convolution again, by the filter turned round.
    pub(super) fn winograd_into(&mut self, products: &[Factors], taps: &Taps) -> Option<()> {
        let down = taps.plane()?.positions[0];
        let mut terms = Vec::new();
        for factors in products {
            let side = factors.holder(down)?;
            let [features, filter] = [side, 1 - side].map(|side| &factors.views[side]);
            let taps = taps.moved(factors.along_sums(&taps.view), |axis| axis);
            let has =
                |axis: usize| [&taps.view, filter, features].map(|x| x.dims[axis].stride != 0);
            let roles = Roles::of(&taps, has).filter(|roles| self.pays(roles, filter, None))?;
            let out = Some(roles.image(&taps.view)).filter(ends_contiguously)?;
            terms.push((roles, features, filter, out));
        }
        for (index, (roles, features, filter, out)) in terms.into_iter().enumerate() {
            let [inputs, outputs] = roles.channels;
            let filter = self.channels_last(roles.filter(filter, [outputs, inputs]));
            let first = roles.leading.len();
            let turned = filter.sliced(first, 2, -1, 3).sliced(first + 1, 2, -1, 3);
            let args = vec![self.channels_last(roles.features(features)), self.spread(&turned)];
            let origin = roles.plane.padding.map(|padding| padding as isize - 2);
            let write = if index == 0 { Write::Set } else { Write::Reduce(Reduction::Sum) };
            self.push_step(Step::Features { origin }, args, out, write);
        }
        Some(())
    }

    /// `jobs` is the most threads that the step can use, if there are few.
    fn pays(&self, roles: &Roles, like: &View, jobs: Option<usize>) -> bool {
        let elem = self.elem(like);
        let lanes = self.hardware.vector_bytes / elem.size();
        let (direct, by_points) = (roles.size.direct(lanes), roles.size.by_points(lanes));
        let threads = if self.in_lane { 1 } else { self.hardware.threads_for(direct as usize) };
        let busy = jobs.map_or(threads, |jobs| jobs.min(threads));
        elem.is_float() && by_points / (busy as f64) < direct / threads as f64
    }

    fn channels_last(&mut self, x: View) -> View {
        if ends_contiguously(&x) {
            return x;
        }
        let (mut order, last) = (x.order(), x.dims.len() - 1);
        order.sort_by_key(|&axis| axis == last);
        self.rearranged(&x, &order)
    }

    /// A filter at the points. One that stays the same in a loop is spread once, ahead of it. Any
    /// other is spread for each use, since it would take nearly twice the room to keep.
    fn spread(&mut self, filter: &View) -> View {
        let (leading, elem) = (filter.dims.len() - 4, self.elem(filter));
        let (own, depth) =
            (filter.resized(&filter.stored_shape()), self.buffers[filter.buffer].depth);
        let known = self.scopes[depth].spread.get(&own).filter(|_| self.is_invariant(filter));
        let spread = known.cloned().unwrap_or_else(|| {
            let channels = [2, 3].map(|axis| own.dims[leading + axis].len);
            let mut shape = Shape::from_slice(&own.shape()[..leading]);
            shape.push(spread_len(channels, self.hardware.vector_bytes / elem.size()));
            self.at_depth(depth, |outer| {
                let out = outer.alloc(elem, &shape, &row_major(shape.len()));
                outer.push_step(Step::Spread, vec![own.clone()], out.clone(), Write::Set);
                outer.scopes[depth].spread.insert(own.clone(), out.clone());
                out
            })
        });
        let mut lens = spread.shape();
        lens[..leading].copy_from_slice(&filter.shape()[..leading]);
        spread.resized(&lens)
    }

    fn push_step(&mut self, step: Step, args: Vec<View>, out: View, write: Write) {
        self.push(Other::Winograd(Winograd { step, args, out, write }));
    }
}

fn ends_contiguously(view: &View) -> bool {
    view.dims.last().is_some_and(|dim| dim.stride == 1)
}

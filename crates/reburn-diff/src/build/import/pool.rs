//! Average and maximum pooling, as sliding windows and a reduction.

use reburn_graph::{
    Array, Axes, Binary, Compare, Graph, Reduction, Shape, Type, Value, Window, rely,
};

use super::math::within;
use super::{INDEX, line};

/// A setting that burn gives as one number for all axes, or as one for each.
pub(super) trait PerAxis: Copy {
    /// The number of axes.
    const RANK: usize;

    fn on(self, axis: usize) -> usize;
}

impl PerAxis for usize {
    const RANK: usize = 1;

    fn on(self, _: usize) -> usize {
        self
    }
}

impl PerAxis for [usize; 2] {
    const RANK: usize = 2;

    fn on(self, axis: usize) -> usize {
        self[axis]
    }
}

/// The windows on the axes after batch and channel. Rounding up needs no setting: the shape of
/// each result says how many windows there are.
pub(super) struct Pool(Vec<Window>);

impl Pool {
    pub fn new<T: PerAxis>(size: T, stride: T, padding: T, dilation: impl PerAxis) -> Self {
        let window = |i| Window {
            axis: 2 + i,
            size: size.on(i),
            stride: stride.on(i),
            dilation: dilation.on(i),
            padding: padding.on(i),
        };
        Self((0..T::RANK).map(window).collect())
    }

    pub fn average(&self, g: &mut Graph, x: Value, shape: &[usize], count_padding: bool) -> Value {
        let patches = g.unfold(x, &self.0, &shape[2..]);
        let sums = g.sum(patches, &self.offset_axes());
        let sums = g.reshape(sums, shape);
        self.divide(g, sums, &g.ty(x).shape.clone(), count_padding)
    }

    pub fn average_backward(
        &self,
        g: &mut Graph,
        grad: Value,
        shape: &[usize],
        count_padding: bool,
    ) -> Value {
        let shares = self.divide(g, grad, shape, count_padding);
        let (mut single, mut repeated) = (g.ty(grad).shape.clone(), g.ty(grad).shape.clone());
        single.extend(self.0.iter().map(|_| 1));
        repeated.extend(self.0.iter().map(|window| window.size));
        let shares = g.reshape(shares, &single);
        let patches = g.broadcast(shares, &repeated);
        g.fold(patches, &self.0, shape)
    }

    /// The maxima, and the row-major position within its channel at which each first stands.
    pub fn max(&self, g: &mut Graph, x: Value, shape: &[usize]) -> Vec<Value> {
        let mut patches = g.unfold(x, &self.0, &shape[2..]);
        let rank = g.ty(patches).rank();
        let mut positions = g.fill(0.0, Type::new(INDEX, line(rank, 0, 1)));
        let mut masks = Vec::new();
        for (window, offset_axis) in self.0.iter().zip(self.offset_axes()) {
            let (len, count) = (g.shape(x)[window.axis], shape[window.axis]);
            rely::on_lengths([len, count]);
            let steps =
                [(window.axis, count, window.stride), (offset_axis, window.size, window.dilation)];
            let [start, offset] = steps.map(|(axis, len, step)| {
                let counter = g.iota(axis, Type::new(INDEX, line(rank, axis, len)));
                g.binary_scalar(Binary::Mul, counter, step as i64)
            });
            let padded = g.add(start, offset);
            let place = g.binary_scalar(Binary::Sub, padded, window.padding as i64);
            let base = g.binary_scalar(Binary::Mul, positions, len as i64);
            positions = g.add(base, place);
            let last =
                count.saturating_sub(1) * window.stride + (window.size - 1) * window.dilation;
            masks.extend((window.padding > 0 || last >= len).then(|| within(g, place, len)));
        }
        let nowhere = i64::from(i32::MAX);
        if let Some(inside) = masks.into_iter().reduce(|a, b| g.binary(Binary::And, a, b)) {
            let outside = g.unary(reburn_graph::Unary::Not, inside);
            patches = g.mask_fill(patches, outside, f64::NEG_INFINITY);
            positions = g.mask_fill(positions, outside, nowhere);
        }
        let max = g.reduce(Reduction::Max, patches, &self.offset_axes());
        let (unequal, number) =
            (g.compare(Compare::Ne, patches, max), g.compare(Compare::Eq, patches, patches));
        let lesser = g.binary(Binary::And, unequal, number);
        let candidates = g.mask_fill(positions, lesser, nowhere);
        vec![max, g.reduce(Reduction::Min, candidates, &self.offset_axes())]
    }

    fn offset_axes(&self) -> Axes {
        self.0.iter().map(|window| window.axis + self.0.len()).collect()
    }

    /// Divides each window's sum by the number of its elements that lie in an image of `shape`.
    fn divide(&self, g: &mut Graph, sums: Value, shape: &[usize], count_padding: bool) -> Value {
        let mut counts = vec![1];
        for window in &self.0 {
            let (len, padding) = (shape[window.axis], window.padding);
            rely::on_lengths([len, g.shape(sums)[window.axis]]);
            let counted = if count_padding { 0..len + 2 * padding } else { padding..len + padding };
            let starts = (0..g.shape(sums)[window.axis]).map(|i| i * window.stride);
            let lens = starts.map(|start| {
                (start + window.size).min(counted.end).saturating_sub(start.max(counted.start))
            });
            counts =
                counts.iter().flat_map(|&area| lens.clone().map(move |len| area * len)).collect();
        }
        let mut divisors = counts.iter().map(|&count| count.max(1) as f64);
        if counts.is_sorted_by(|a, b| a == b) {
            return g.binary_scalar(Binary::Div, sums, divisors.next().unwrap_or(1.0));
        }
        let divisors =
            g.constant(Array::from_floats(g.ty(sums).with_len(0, 1).with_len(1, 1), divisors));
        g.div(sums, divisors)
    }
}

/// Adds each gradient at its position within a channel of an image of `shape`.
pub(super) fn max_backward(g: &mut Graph, grad: Value, positions: Value, shape: &[usize]) -> Value {
    let flat =
        |shape: &[usize]| Shape::from(&[shape[0], shape[1], shape[2..].iter().product()][..]);
    let [grad, positions] = [grad, positions].map(|x| g.reshape(x, &flat(g.shape(x))));
    g.scatter(Reduction::Sum, grad, positions, 2, &flat(shape))
}

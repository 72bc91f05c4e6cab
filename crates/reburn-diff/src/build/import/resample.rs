//! Interpolation, adaptive pooling and grid sampling: each output weighs a few inputs.

use std::f64::consts::PI;

use burn_ir::{
    GridSampleOptionsIr, GridSamplePaddingModeIr as Padding, InterpolateModeIr as Mode,
    InterpolateOptionsIr,
};
use reburn_graph::{Array, Binary, Graph, Reduction, Shape, Type, Unary, Value, rely};

use super::math::{clamp, within};
use super::{INDEX, Refusal, index, line, reduce, refuse};

/// A change of size, made on each axis after batch and channel in turn.
#[derive(Clone, Copy)]
pub(super) enum Resampling<'a> {
    Average,
    Interpolate(&'a InterpolateOptionsIr),
}

impl Resampling<'_> {
    /// `x`, resized to `shape`.
    pub fn apply(self, g: &mut Graph, mut x: Value, shape: &[usize]) -> Value {
        for (axis, &to) in shape.iter().enumerate().skip(2) {
            let (from, resized) = (g.shape(x)[axis], g.ty(x).with_len(axis, to));
            let split = |width| {
                let mut shape = resized.shape.clone();
                shape.insert(axis + 1, width);
                shape
            };
            // Every length is a multiple of one.
            let is_mean = matches!(self, Self::Average) && to == 1;
            rely::on_lengths([to].into_iter().chain((!is_mean).then_some(from)));
            if from == to {
                continue;
            } else if matches!(self, Self::Average) && to > 0 && from % to == 0 {
                x = g.reshape(x, &split(from / to));
                x = reduce::mean(g, x, &[axis + 1]);
            } else {
                let taps = self.taps(g, &resized, axis, from, to);
                x = index::select(g, x, taps.sources, axis);
                x = g.reshape(x, &split(taps.width));
                if taps.width > 1 {
                    x = g.mul(x, taps.weights);
                    x = g.sum(x, &[axis + 1]);
                }
            }
            x = g.reshape(x, &resized.shape);
        }
        x
    }

    /// The transpose of resizing an array of `shape`.
    pub fn transpose(self, g: &mut Graph, mut grad: Value, shape: &[usize]) -> Value {
        for (axis, &from) in shape.iter().enumerate().skip(2) {
            let ty = g.ty(grad).clone();
            let taps = self.taps(g, &ty, axis, from, ty.shape[axis]);
            let flat = ty.with_len(axis, ty.shape[axis] * taps.width).shape;
            grad = g.insert_axis(grad, axis + 1);
            grad = g.mul(grad, taps.weights);
            grad = g.reshape(grad, &flat);
            let sources = g.broadcast(taps.sources, &flat);
            grad = g.scatter(Reduction::Sum, grad, sources, axis, &ty.with_len(axis, from).shape);
        }
        grad
    }

    fn taps(self, g: &mut Graph, like: &Type, axis: usize, from: usize, to: usize) -> Taps {
        rely::on_lengths([from, to]);
        let mut rows: Vec<_> = (0..to).map(|i| self.row(i, from, to)).collect();
        let width = rows.iter().map(Vec::len).max().unwrap_or(1);
        rows.iter_mut().for_each(|row| row.resize(width, (row[0].0, 0.0)));
        let mut shape = line(like.rank() + 1, axis, to);
        shape[axis + 1] = width;
        let (taps, flat) = (rows.iter().flatten(), line(like.rank(), axis, to * width));
        let sources =
            Array::from_floats(Type::new(INDEX, flat), taps.clone().map(|tap| tap.0 as f64));
        let weights = Array::from_floats(Type::new(like.dtype, shape), taps.map(|tap| tap.1));
        Taps { width, sources: g.constant(sources), weights: g.constant(weights) }
    }

    /// The inputs of output `i`, with their weights.
    fn row(self, i: usize, from: usize, to: usize) -> Vec<(usize, f64)> {
        let Self::Interpolate(options) = self else {
            let inputs = i * from / to..((i + 1) * from).div_ceil(to).max(1);
            return inputs.clone().map(|at| (at, (inputs.len() as f64).recip())).collect();
        };
        let (i, ratio, last) = (i as f64, from as f64 / to as f64, from.saturating_sub(1) as f64);
        let centre = if options.align_corners {
            i * (last / (to - 1).max(1) as f64)
        } else {
            (i + 0.5) * ratio - 0.5
        };
        let inside = |at: f64| at.clamp(0.0, last) as usize;
        let around = |radius: i32| (1 - radius..=radius).map(|k| centre.floor() + f64::from(k));
        match options.mode {
            Mode::Nearest => vec![(inside(i * ratio), 1.0)],
            Mode::NearestExact => vec![(inside((i + 0.5) * ratio), 1.0)],
            Mode::Bilinear => around(1).map(|at| (inside(at), 1.0 - (centre - at).abs())).collect(),
            Mode::Bicubic => around(2).map(|at| (inside(at), cubic(centre - at))).collect(),
            Mode::Lanczos3 => {
                let places = around(3).filter(|&at| (0.0..=last).contains(&at));
                let total: f64 = places.clone().map(|at| lanczos(centre - at)).sum();
                places.map(|at| (inside(at), lanczos(centre - at) / total)).collect()
            }
        }
    }
}

/// `width` inputs for each output of one axis.
struct Taps {
    width: usize,
    /// Their positions, end to end along the axis.
    sources: Value,
    /// Their weights, with an axis of `width` after the resized one.
    weights: Value,
}

/// Keys's kernel with a = -3/4.
fn cubic(distance: f64) -> f64 {
    let t = distance.abs();
    if t < 1.0 {
        (t - 1.0) * (1.25 * t * t - t - 1.0)
    } else {
        -0.75 * (t - 1.0) * (t - 2.0).powi(2)
    }
}

fn lanczos(distance: f64) -> f64 {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    sinc(distance) * sinc(distance / 3.0)
}

/// Samples images at the points of `grid`, whose last axis holds x and y between -1 and 1.
pub(super) fn grid(
    g: &mut Graph,
    image: Value,
    grid: Value,
    options: &GridSampleOptionsIr,
) -> Result<Value, Refusal> {
    if !matches!(options.mode, Mode::Nearest | Mode::Bilinear) {
        return refuse(&format!("GridSample2d in {:?} mode", options.mode));
    }
    let (size, points) = (g.ty(image).shape.clone(), g.ty(grid).shape.clone());
    rely::on_lengths([size[2], size[3]]);
    let [columns, rows] = [(0, size[3]), (1, size[2])].map(|(i, len)| {
        let coordinate = g.narrow(grid, 3, i..i + 1);
        let coordinate = g.reshape(coordinate, &[points[0], 1, points[1], points[2]]);
        let place = pixel(g, coordinate, len, options);
        neighbours(g, place, len, options)
    });
    let pixels = g.reshape(image, &[size[0], size[1], 1, size[2] * size[3]]);
    let shape = Shape::from(&[size[0], size[1], points[1], points[2]][..]);
    let mut terms = Vec::new();
    for (row, column) in rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)))
    {
        let base = g.binary_scalar(Binary::Mul, row.index, size[3] as i64);
        let position = g.add(base, column.index);
        let position = g.broadcast(position, &shape);
        let mut sample = g.gather(pixels, position, 3);
        if options.padding_mode == Padding::Zeros {
            let inside = g.binary(Binary::And, row.inside, column.inside);
            sample = g.keep(inside, sample);
        }
        let weight = g.mul(row.weight, column.weight);
        terms.push(g.mul(sample, weight));
    }
    Ok(terms.into_iter().reduce(|a, b| g.add(a, b)).expect("a point has a neighbour"))
}

/// A coordinate in pixels, brought into the image as the padding mode says.
fn pixel(g: &mut Graph, coordinate: Value, len: usize, options: &GridSampleOptionsIr) -> Value {
    let len = len as f64;
    let (edge, extent) = if options.align_corners { (0.0, len - 1.0) } else { (-0.5, len) };
    let shifted = g.offset(coordinate, 1.0);
    let mut distance = g.scale(shifted, extent / 2.0);
    if options.padding_mode == Padding::Reflection && extent > 0.0 {
        let phase = g.binary_scalar(Binary::Rem, distance, 2.0 * extent);
        let period = g.fill_like(2.0 * extent, phase);
        let mirrored = g.sub(period, phase);
        distance = g.binary(Binary::Min, phase, mirrored);
    }
    let place = g.offset(distance, edge);
    if options.padding_mode == Padding::Border { clamp(g, place, 0.0, len - 1.0) } else { place }
}

/// A pixel beside a point, along one axis.
struct Neighbour {
    /// The nearest index that the image has.
    index: Value,
    inside: Value,
    weight: Value,
}

fn neighbours(
    g: &mut Graph,
    place: Value,
    len: usize,
    options: &GridSampleOptionsIr,
) -> Vec<Neighbour> {
    let one = g.fill_like(1.0, place);
    let weighted = if options.mode == Mode::Nearest {
        vec![(g.unary(Unary::Round, place), one)]
    } else {
        let low = g.unary(Unary::Floor, place);
        let fraction = g.sub(place, low);
        vec![(low, g.sub(one, fraction)), (g.add(low, one), fraction)]
    };
    let neighbour = |(place, weight)| {
        let inside = within(g, place, len);
        // Clamped before the cast so that it cannot overflow, and after it in case of NaN.
        let near = clamp(g, place, 0.0, len as f64);
        let index = g.cast(near, INDEX);
        Neighbour { index: clamp(g, index, 0.0, len as f64 - 1.0), inside, weight }
    };
    weighted.into_iter().map(neighbour).collect()
}

//! The products and convolutions that burn's own kernels take, for the sake of a card's matrix units.

use burn::backend::ops::{FloatTensorOps, ModuleOps};
use burn::tensor::ops::ConvOptions;
use burn_cubecl::CubeBackend;
use reburn_graph::{Axes, Graph, Node, Op, Shape, Type, Value, Window};

use super::View;
use crate::Gpu;
use crate::plan::is_read_through;

/// A native product has this many times the work of the least cube, to pay for what it doesn't fuse with.
const CUBES: usize = 256;

enum Kind {
    Product,
    Convolution(ConvOptions<2>),
    /// The gradient of a convolution's weight.
    Weight(ConvOptions<2>),
}

pub struct Native {
    kind: Kind,
    /// For each operand, the order of its axes and then its shape for the kernel.
    operands: [(Axes, Shape); 2],
    /// The kernel's result with an axis for each label, and the order of those in the node's.
    result: (Type, Axes),
    /// The shape that the kernel gives.
    shape: Shape,
}

impl Native {
    /// Also gives the operands. An image stands in for its patches.
    pub fn of(graph: &Graph, node: &Node, gpu: &Gpu) -> Option<(Self, [Value; 2])> {
        let Op::Contract(labels) = &node.op else { return None };
        let (ty, limits) = (graph.ty(node.result()), gpu.limits);
        (ty.dtype.is_float() && gpu.stored(ty.dtype).size() <= 4).then_some(())?;
        let mut sides = [(node.args[0], &labels.lhs), (node.args[1], &labels.rhs)];
        sides.sort_by_key(|(x, _)| !matches!(graph.producer(*x).op, Op::Unfold(_)));
        let [(a, lhs), (b, rhs)] = sides;
        let lens = |own: &[usize]| -> Shape {
            let known = lhs.iter().zip(graph.shape(a)).chain(rhs.iter().zip(graph.shape(b)));
            let len = |label| known.clone().find(|(own, _)| *own == label).map(|(_, &len)| len);
            own.iter().filter_map(len).collect()
        };
        let count = |own: &Axes| lens(own).iter().product::<usize>();
        // The labels among `own`, by whether the other factor has them and whether the result does.
        let with = |own: &[usize], other: &Axes, is_in: [bool; 2]| -> Axes {
            let is = |label: &usize| [other.contains(label), labels.out.contains(label)] == is_in;
            own.iter().copied().filter(is).collect()
        };
        let (batch, summed) = (with(lhs, rhs, [true, true]), with(lhs, rhs, [true, false]));
        let (rows, columns) = (with(lhs, rhs, [false, true]), with(rhs, lhs, [false, true]));
        let windows =
            if let Op::Unfold(windows) = &graph.producer(a).op { &windows[..] } else { &[] };
        let side =
            if windows.is_empty() { limits.native_products } else { limits.native_convolutions }?;
        let is_large = [&rows, &columns, &summed].iter().all(|own| count(own) >= side)
            && ty.count().saturating_mul(count(&summed)) >= CUBES * side.pow(3);
        let image = if windows.is_empty() { a } else { graph.producer(a).args[0] };
        (is_large && !swells(graph, image) && !swells(graph, b)).then_some(())?;

        let (kind, groups): (_, [Vec<Axes>; 3]) = if windows.is_empty() {
            let groups =
                [[&batch, &rows, &summed], [&batch, &summed, &columns], [&batch, &rows, &columns]];
            (Kind::Product, groups.map(|own| own.map(Axes::clone).into()))
        } else {
            let ([first, second], true) = (windows, batch.is_empty()) else { return None };
            let options = options([first, second], graph.shape(image), graph.shape(a))?;
            let places = [lhs[first.axis], lhs[second.axis]];
            let offsets = [lhs[lhs.len() - 2], lhs[lhs.len() - 1]];
            let plain = |own: &Axes| {
                Axes::from_iter(
                    own.iter()
                        .copied()
                        .filter(|label| !places.contains(label) && !offsets.contains(label)),
                )
            };
            let (free, shared) = (plain(&rows), plain(&summed));
            let of = |a: &Axes, b: &Axes, [y, x]: [usize; 2]| {
                vec![a.clone(), b.clone(), [y][..].into(), [x][..].into()]
            };
            let all = |own: [usize; 2], among: &Axes| own.iter().all(|label| among.contains(label));
            if all(places, &rows) && all(offsets, &summed) {
                let groups = [
                    of(&free, &shared, places),
                    of(&columns, &shared, offsets),
                    of(&free, &columns, places),
                ];
                (Kind::Convolution(options), groups)
            } else if all(places, &summed) && all(offsets, &rows) {
                let groups = [
                    of(&shared, &free, places),
                    of(&shared, &columns, places),
                    of(&columns, &free, offsets),
                ];
                (Kind::Weight(options), groups)
            } else {
                return None;
            }
        };
        let order = |from: &[usize], to: &[usize]| -> Axes {
            to.iter().filter_map(|label| from.iter().position(|own| own == label)).collect()
        };
        let mut operands = [(lhs, &groups[0]), (rhs, &groups[1])].map(|(own, groups)| {
            (order(own, &groups.concat()), Shape::from_iter(groups.iter().map(count)))
        });
        for (at, window) in windows.iter().enumerate() {
            operands[0].1[2 + at] = graph.shape(image)[window.axis];
        }
        let given = groups[2].concat();
        let result = (Type::new(ty.dtype, lens(&given)), order(&given, &labels.out));
        Some((
            Self { kind, operands, result, shape: groups[2].iter().map(count).collect() },
            [image, b],
        ))
    }

    pub fn bytes_moved(&self) -> usize {
        let shapes = [&self.operands[0].1, &self.operands[1].1, &self.shape];
        shapes.iter().map(|shape| Type::new(self.result.0.dtype, shape).bytes()).sum()
    }

    pub fn run(&self, args: Vec<View>, gpu: &Gpu) -> View {
        let permuted = |view: View, order: &Axes| {
            let shape: Shape = order.iter().map(|&axis| view.ty.shape[axis]).collect();
            view.apply(&Op::Permute(order.clone()), &shape, gpu)
        };
        let mut args = args.into_iter().zip(&self.operands).map(|(view, (order, shape))| {
            permuted(view, order).apply(&Op::Reshape, shape, gpu).into_tensor(gpu)
        });
        let [a, b] = [(); 2].map(|()| args.next().expect("a product has two operands"));
        let (ty, order) = &self.result;
        let result = match &self.kind {
            Kind::Product => CubeBackend::float_matmul(a, b),
            Kind::Convolution(options) => CubeBackend::conv2d(a, b, None, options.clone()),
            Kind::Weight(options) => {
                let weight = View::empty(&Type::new(ty.dtype, &self.shape), gpu).into_tensor(gpu);
                CubeBackend::conv2d_weight_backward(a, weight, b, options.clone())
            }
        };
        permuted(View::of(result, ty, gpu), order)
    }
}

/// Whether a value is a view of something smaller, which burn's kernel would need written out.
fn swells(graph: &Graph, value: Value) -> bool {
    let node = graph.producer(value);
    matches!(node.op, Op::Broadcast | Op::Unfold(_))
        || (is_read_through(node) && swells(graph, node.args[0]))
}

/// burn's options for these windows, if equal padding on both sides gives as many of them.
fn options(windows: [&Window; 2], image: &[usize], patches: &[usize]) -> Option<ConvOptions<2>> {
    let is_plain = |window: &&Window| {
        let extent = (window.size - 1) * window.dilation + 1;
        let room = (image[window.axis] + 2 * window.padding).checked_sub(extent);
        room.is_some_and(|room| room / window.stride + 1 == patches[window.axis])
    };
    windows.iter().all(is_plain).then(|| ConvOptions {
        stride: windows.map(|window| window.stride),
        padding: windows.map(|window| (window.padding, window.padding)),
        dilation: windows.map(|window| window.dilation),
        groups: 1,
    })
}

//! From a graph to instructions on strided views.

mod contract;
mod control;
mod elementwise;
mod halves;
mod indexing;
mod movement;
mod numeric;
mod origin;
mod sums;
mod taps;
mod tiles;
mod winograd;

use reburn_graph::{Axes, DType, Graph, Node, Op, Results, Scalar, Shape, Type, Value, scalar};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use self::origin::Origin;
use crate::ir::{Block, Buffer, BufferId, Buffers, Elem, Func, Home, Instr, LineOp, Other};
use crate::tile::{self, Stage, Tilings};
use crate::view::{View, row_major};
use crate::{Hardware, Threads, schedule};

/// The instructions of a graph, the buffers that they work on, and the unusual orders of its results.
/// `room` is the bytes that a region of tiles should hold at most.
pub fn lower(
    graph: &Graph,
    hardware: &Hardware,
    room: f64,
    tilings: &mut Tilings,
) -> (Block, Buffers, Vec<Option<Axes>>) {
    let mut lowering = Lowering {
        hardware,
        room,
        tilings,
        in_lane: false,
        buffers: Buffers::default(),
        scopes: vec![Scope::default()],
        scalars: FxHashMap::default(),
        habits: FxHashMap::default(),
        origins: FxHashMap::default(),
        writers: FxHashMap::default(),
        unfolded: FxHashMap::default(),
        unrounded: FxHashMap::default(),
    };
    let inputs = graph.inputs().iter().enumerate();
    let inputs = inputs.map(|(i, &input)| lowering.external(Home::Input(i), graph.ty(input)));
    let inputs = inputs.collect();
    let outputs = lowering.graph(graph, inputs);
    let orders = outputs.iter().map(|view| lowering.unusual_order(view)).collect();
    for (index, view) in outputs.into_iter().enumerate() {
        let view = lowering.cast(view, Elem::of(graph.dtype(graph.outputs()[index])));
        lowering.output(index, &view);
    }
    (lowering.scopes.swap_remove(0).block, lowering.buffers, orders)
}

struct Lowering<'a> {
    hardware: &'a Hardware,
    room: f64,
    tilings: &'a mut Tilings,
    /// Whether the current block is one thread's tile, which has no other threads to share with.
    in_lane: bool,
    buffers: Buffers,
    /// The blocks being written, outermost first.
    scopes: Vec<Scope>,
    scalars: FxHashMap<(Scalar, Elem), BufferId>,
    /// The axis order last chosen for a shape. Values of one shape tend to meet again.
    habits: FxHashMap<Shape, Axes>,
    origins: FxHashMap<BufferId, Origin>,
    /// For each buffer that has one reader and that only products and scatters write, their places in its block.
    writers: FxHashMap<BufferId, Vec<usize>>,
    /// For the windows over an image or its padded copy, those over the image itself.
    unfolded: FxHashMap<View, taps::Taps>,
    /// For each sum of half floats that has one reader, the buffer that it is rounded from.
    unrounded: FxHashMap<BufferId, BufferId>,
}

#[derive(Default)]
struct Scope {
    block: Block,
    /// The views that this block has copied into another axis order.
    copies: FxHashMap<(View, Axes), View>,
    /// The filters that this block has spread to the points of a Winograd convolution.
    spread: FxHashMap<View, View>,
    /// The result of each ReLU in this block, by its argument.
    rectified: FxHashMap<View, View>,
    /// The indices that this block has checked, and against which length.
    checked: FxHashSet<(View, usize)>,
}

/// One graph's values.
struct Values<'g> {
    graph: &'g Graph,
    views: Vec<Option<View>>,
    uses: Vec<u32>,
}

impl Values<'_> {
    fn get(&self, value: Value) -> View {
        self.views[value.index()].clone().expect("a value is defined before it is used")
    }

    fn all(&self, values: &[Value]) -> Vec<View> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// For each result of a node, whether anything reads it.
    fn are_read(&self, node: &Node) -> Results<bool> {
        node.results().map(|value| self.uses[value.index()] > 0).collect()
    }

    fn set(&mut self, value: Value, view: View) {
        self.views[value.index()] = Some(view);
    }
}

impl Lowering<'_> {
    /// Appends a graph to the current block, and gives its results.
    fn graph(&mut self, graph: &Graph, inputs: Vec<View>) -> Vec<View> {
        self.staged(graph, inputs, true, &mut |_, _, _| {}).all(graph.outputs())
    }

    /// Appends a graph, in regions if it may be `tiled`. `defined` sees each value as it is written.
    fn staged<'g>(
        &mut self,
        graph: &'g Graph,
        inputs: Vec<View>,
        tiled: bool,
        defined: &mut dyn FnMut(&mut Self, &Values, Value),
    ) -> Values<'g> {
        let (views, uses) = (vec![None; graph.value_count()], tile::count_readers(graph));
        let mut values = Values { graph, views, uses };
        for (&input, view) in graph.inputs().iter().zip(inputs) {
            self.define(&mut values, input, view);
        }
        let threads = if self.in_lane { Threads::Exactly(1) } else { self.hardware.threads };
        let stages = if tiled {
            tile::stages(graph, &Hardware { threads, ..*self.hardware }, self.room, self.tilings)
        } else {
            vec![Stage::Whole(schedule::order(graph).collect())]
        };
        for stage in stages {
            match stage {
                Stage::Whole(nodes) => {
                    for node in nodes {
                        self.node(&mut values, node);
                        node.results().for_each(|value| defined(self, &values, value));
                    }
                }
                Stage::Tiled(region) => {
                    self.region(&mut values, &region);
                    region.exports.iter().for_each(|&(value, _)| defined(self, &values, value));
                }
            }
        }
        values
    }

    fn node(&mut self, values: &mut Values, node: &Node) {
        let (graph, args) = (values.graph, values.all(&node.args));
        if let Op::Control(control) = &node.op {
            let types: Vec<_> = node.results().map(|value| graph.ty(value).clone()).collect();
            let results = self.control(control, args, &graph.types(&node.args), &types);
            node.results().zip(results).for_each(|(value, view)| self.define(values, value, view));
        } else {
            let views =
                self.primitive(&node.op, args, &graph.result_types(node), &values.are_read(node));
            node.results().zip(views).for_each(|(value, view)| self.define(values, value, view));
        }
    }

    fn define(&mut self, values: &mut Values, value: Value, view: View) {
        if values.uses[value.index()] > 1 {
            self.mark_shared(view.buffer);
        }
        values.set(value, view);
    }

    /// A result that is not `read` may be any view of its type.
    fn primitive(
        &mut self,
        op: &Op,
        mut args: Vec<View>,
        types: &[&Type],
        read: &[bool],
    ) -> Results<View> {
        // A scatter into nothing still has indices to refuse.
        if types.iter().all(|ty| ty.count() == 0) && !matches!(op, Op::Scatter { .. }) {
            let empty = |ty: &&Type| self.splat(Scalar::Int(0), Elem::of(ty.dtype), &ty.shape);
            return types.iter().map(empty).collect();
        }
        let ty = types[0];
        let (elem, shape) = (Elem::of(ty.dtype), &ty.shape[..]);
        let rounding = self.widen_operands(op, &mut args);
        let widened = elementwise::needs_numbers(op);
        if widened {
            for arg in &mut args {
                if self.elem(arg) == Elem::Bool {
                    *arg = self.cast(arg.clone(), Elem::Int);
                }
            }
        }
        let result = match op {
            Op::Input | Op::Composite(_) | Op::Control(_) => {
                unreachable!("`{op}` is not a primitive")
            }
            Op::Kernel(_) => unreachable!("the planner takes no composite, and was given `{op}`"),
            Op::Fill(scalar) => self.splat(*scalar, elem, shape),
            Op::Constant(array) => self.external(Home::Table(array.clone()), ty),
            Op::Iota { axis } => self.iota(*axis, shape),
            Op::Unary(op) => self.unary(*op, args.swap_remove(0)),
            Op::Binary(op) => self.binary(*op, args),
            Op::Compare(op) => self.compare(*op, args),
            Op::Select => self.select(args),
            Op::Cast | Op::StopGradient => args.swap_remove(0),
            Op::Reshape => self.reshape(&args[0], shape),
            Op::Permute(axes) => args[0].permuted(axes),
            Op::Broadcast => args[0].resized(shape),
            Op::Flip(axes) => axes.iter().fold(args.swap_remove(0), |view, &axis| {
                view.sliced(axis, shape[axis] - 1, -1, shape[axis])
            }),
            Op::Slice(spans) => movement::slice(args.swap_remove(0), spans, shape),
            Op::Pad(spans) => self.pad(&args[0], spans, shape, args[0].order()),
            Op::Concat { axis } => self.concat(&args, *axis, shape),
            Op::Unfold(windows) => self.unfold(&args[0], windows, shape),
            Op::Fold(windows) => self.fold(&args[0], windows, shape),
            Op::Reduce(reduction, _) => {
                let identity = scalar::identity(*reduction, ty.dtype);
                self.reduce(*reduction, identity, Func::Copy, args, shape)
            }
            Op::ArgExtreme(extreme, axis) => {
                self.lines(LineOp::ArgExtreme(*extreme), &args[0], *axis, shape)
            }
            &Op::Sort { axis, descending } => {
                let order = self.lines(LineOp::ArgSort { descending }, &args[0], axis, shape);
                let values = if read[0] {
                    self.gather(&args[0], &order, axis)
                } else {
                    self.splat(Scalar::Int(0), elem, shape)
                };
                let values = self.cast(values, elem);
                return smallvec![values, self.convert(order, types[1].dtype)];
            }
            Op::CumSum { axis } => self.lines(LineOp::CumSum, &args[0], *axis, shape),
            Op::Contract(labels) => self.contract(labels, &args[0], &args[1], shape),
            Op::Numeric(op) => return self.numeric(*op, &args, types),
            Op::Gather { axis } => self.gather(&args[0], &args[1], *axis),
            Op::Scatter { axis, reduction } => {
                self.scatter(*reduction, &args[0], &args[1], *axis, ty)
            }
        };
        if elem.is_half() && !matches!(op, Op::Cast) {
            smallvec![self.rounded(result, elem, rounding)]
        } else if widened || matches!(op, Op::Cast | Op::Iota { .. } | Op::Unary(_)) {
            smallvec![self.convert(result, ty.dtype)]
        } else {
            smallvec![result]
        }
    }

    /// A result of 64-bit arithmetic, or of another type, as `dtype` holds it.
    fn convert(&mut self, view: View, dtype: DType) -> View {
        let view = self.cast(view, Elem::of(dtype));
        let fits = dtype == DType::I64 || (dtype.size() == 4 && self.positions(&view).is_some());
        if dtype.is_int() && !fits {
            self.map(Func::Wrap(dtype), vec![view], Elem::Int)
        } else {
            view
        }
    }

    /// The order in which a view visits a whole buffer of the arena, if that is not by rows.
    fn unusual_order(&self, view: &View) -> Option<Axes> {
        let (buffers, order) = (&self.buffers, view.order());
        let is_own = matches!(buffers[view.buffer].home, Home::Arena);
        (is_own && !buffers.is_whole(view) && buffers.is_whole(&view.permuted(&order)))
            .then_some(order)
    }

    fn output(&mut self, index: usize, view: &View) {
        // Such as the gradient of a frozen parameter.
        if self.is_zero(view) {
            let zeros = self.alloc_rows(self.elem(view), &view.shape());
            self.buffers[zeros.buffer].home = Home::Zeros(index);
            return;
        }
        let in_place =
            matches!(self.buffers[view.buffer].home, Home::Arena) && self.buffers.is_whole(view);
        let buffer = if in_place { view.buffer } else { self.copy_rows(view).buffer };
        self.buffers[buffer].home = Home::Output(index);
    }

    fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    fn elem(&self, view: &View) -> Elem {
        self.buffers[view.buffer].elem
    }

    /// Whether the view stays the same while the current block repeats.
    fn is_invariant(&self, view: &View) -> bool {
        self.buffers[view.buffer].depth < self.depth()
    }

    fn push(&mut self, other: Other) {
        self.push_instr(Instr::Other(Box::new(other)));
    }

    fn push_instr(&mut self, instr: Instr) {
        let depth = self.depth();
        self.scopes[depth].block.push(instr);
    }

    /// The block that `write` appends.
    fn nested(&mut self, write: impl FnOnce(&mut Self)) -> Block {
        self.scopes.push(Scope::default());
        write(self);
        self.scopes.pop().map(|scope| scope.block).unwrap_or_default()
    }

    /// Appends to the enclosing block at `depth`, ahead of the blocks that are open inside it.
    fn at_depth<T>(&mut self, depth: usize, write: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.scopes.split_off(depth + 1);
        let result = write(self);
        self.scopes.extend(inner);
        result
    }

    fn alloc(&mut self, elem: Elem, shape: &[usize], order: &[usize]) -> View {
        let count = shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len));
        let buffer = Buffer { elem, count, home: Home::Arena, depth: self.depth() };
        View::dense(self.buffers.push(buffer), shape, order)
    }

    fn alloc_rows(&mut self, elem: Elem, shape: &[usize]) -> View {
        self.alloc(elem, shape, &row_major(shape.len()))
    }

    fn external(&mut self, home: Home, ty: &Type) -> View {
        let buffer = Buffer { elem: Elem::of(ty.dtype), count: ty.count(), home, depth: 0 };
        View::dense(self.buffers.push(buffer), &ty.shape, &row_major(ty.rank()))
    }

    /// One element everywhere.
    fn splat(&mut self, scalar: Scalar, elem: Elem, shape: &[usize]) -> View {
        let buffer = *self.scalars.entry((scalar, elem)).or_insert_with(|| {
            self.buffers.push(Buffer { elem, count: 1, home: Home::Scalar(scalar), depth: 0 })
        });
        View::dense(buffer, shape, &[])
    }
}

//! Walks a graph once, and writes down the burn calls that compute it.

use burn::backend::DispatchTensor;
use reburn_graph::{Array, Axes, Compare, DType, Graph, Op, Scalar, Shape, Type};
use rustc_hash::FxHashMap;

use super::footprint::Elements;
use super::script::{Action, Args, Line, Script, Slot};
use super::target::{Constants, MAX_RANK, Target};
use super::tensor;

/// A value of the graph, held in the least that describes it.
#[derive(Clone, Debug)]
pub(super) struct Lazy {
    pub ty: Type,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    /// One element everywhere. Every empty value is a fill.
    Fill(Scalar),
    /// A tensor with the elements of `compact` in row-major order, whatever its own shape is.
    /// `compact` is the value's shape, with length one on the axes along which it repeats.
    Stored { slot: Slot, compact: Shape },
}

impl Lazy {
    pub fn fill(element: impl Into<Scalar>, ty: Type) -> Self {
        Self { form: Form::Fill(element.into().to_dtype(ty.dtype)), ty }
    }

    /// A value that `slot` holds in full.
    pub fn dense(slot: Slot, ty: Type) -> Self {
        Self { form: Form::Stored { slot, compact: ty.shape.clone() }, ty }
    }

    /// One element everywhere, in this value's type.
    pub fn filled(&self, element: impl Into<Scalar>) -> Self {
        Self::fill(element, self.ty.clone())
    }

    pub fn as_fill(&self) -> Option<Scalar> {
        if let Form::Fill(element) = self.form { Some(element) } else { None }
    }

    /// The shape with length one on the axes along which the value repeats.
    pub fn compact(&self) -> Shape {
        match &self.form {
            Form::Fill(_) => self.ty.shape.iter().map(|_| 1).collect(),
            Form::Stored { compact, .. } => compact.clone(),
        }
    }

    /// The same elements, repeated to `shape`. It may also undo a repetition.
    pub fn repeated(&self, shape: &[usize]) -> Self {
        Self { ty: Type::new(self.ty.dtype, shape), form: self.form.clone() }
    }

    /// The value without its repetitions.
    pub fn core(&self) -> Self {
        self.repeated(&self.compact())
    }
}

/// The shapes in which a script takes and gives tensors.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Boundary {
    /// Their own, for callers outside the engine.
    Exact,
    /// Shapes that every backend can hold. One unused element stands for an empty value.
    Portable,
}

impl Boundary {
    pub fn shape(self, ty: &Type) -> Shape {
        let awkward = self == Self::Portable && (ty.rank() > MAX_RANK || ty.count() == 0);
        if awkward || ty.rank() == 0 { [ty.count().max(1)][..].into() } else { ty.shape.clone() }
    }
}

/// Another arrangement of all of a tensor's elements.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum View {
    Reshape(Shape),
    Permute(Axes),
}

/// A comparison of a tensor's elements with a scalar, which stands first if the flag is set.
pub(super) type Mask = (Slot, Compare, Scalar, bool);

/// What is known of the tensor in a slot.
pub(super) struct Held {
    shape: Shape,
    /// A length that all its elements are valid indices for.
    bound: Option<usize>,
}

pub(super) struct Planner<'a> {
    pub target: &'a Target,
    constants: &'a mut Constants,
    pub lines: Vec<Line>,
    pub slots: Vec<Held>,
    /// What the tensor in each slot is made of.
    pub elements: Vec<Elements>,
    /// burn copies a permuted tensor to reshape it, so each such copy is planned once.
    pub views: FxHashMap<(Slot, View), Slot>,
    /// So is each comparison with a scalar: a ReLU and its derivatives share one mask.
    pub masks: FxHashMap<Mask, Slot>,
}

impl<'a> Planner<'a> {
    pub fn script(
        graph: &Graph,
        boundary: Boundary,
        target: &'a Target,
        constants: &'a mut Constants,
    ) -> Script {
        let (lines, slots, elements, views, masks) = Default::default();
        let mut planner = Self { target, constants, lines, slots, elements, views, masks };
        let (inputs, args): (Vec<_>, Vec<_>) =
            graph.inputs().iter().map(|&input| planner.receive(graph.ty(input), boundary)).unzip();
        let results = planner.inline(graph, args);
        let outputs: Vec<_> = results.iter().map(|result| planner.send(result, boundary)).collect();
        planner.note_elements(graph, None, &results);
        Line::prune(&mut planner.lines, &outputs);
        let footprint = planner.footprint(&outputs);
        Script::new(&inputs, planner.lines, &outputs, planner.slots.len(), footprint)
    }

    /// Plans the body of a control operation.
    pub fn body(&mut self, graph: &Graph) -> Script {
        Planner::script(graph, Boundary::Portable, self.target, self.constants)
    }

    /// Plans the nodes of `graph` on these operands.
    pub fn inline(&mut self, graph: &Graph, args: Vec<Lazy>) -> Vec<Lazy> {
        let mut values = vec![None; graph.value_count()];
        graph.inputs().iter().zip(args).for_each(|(input, arg)| values[input.index()] = Some(arg));
        let read = |values: &[Option<Lazy>], of: &[reburn_graph::Value]| -> Vec<Lazy> {
            let planned = of.iter().map(|value| values[value.index()].clone());
            planned.map(|value| value.expect("a value is defined before it is used")).collect()
        };
        for node in reburn_plan::schedule::order(graph) {
            let args = read(&values, &node.args);
            let results = if let Op::Control(control) = &node.op {
                let types: Vec<_> = node.results().map(|result| graph.ty(result).clone()).collect();
                self.control(control, args, &types)
            } else {
                self.primitive(&node.op, &args, &graph.result_types(node))
            };
            self.note_elements(graph, Some(node), &results);
            node.results().zip(results).for_each(|(at, result)| values[at.index()] = Some(result));
        }
        read(&values, graph.outputs())
    }

    fn primitive(&mut self, op: &Op, args: &[Lazy], types: &[&Type]) -> Vec<Lazy> {
        if types.iter().all(|ty| ty.count() == 0) {
            return types.iter().map(|&ty| Lazy::fill(0.0, ty.clone())).collect();
        }
        let (x, ty) = (|| &args[0], types[0]);
        vec![match op {
            Op::Input | Op::Composite(_) | Op::Control(_) => {
                unreachable!("`{op}` is not a primitive")
            }
            Op::Kernel(composite) => return self.kernel(composite, args, types),
            Op::Fill(element) => Lazy::fill(*element, ty.clone()),
            Op::Iota { axis } => self.iota(*axis, ty),
            Op::Constant(array) => self.constant((**array).clone()),
            Op::Unary(op) => self.unary(*op, x()),
            Op::Binary(op) => self.binary(*op, x(), &args[1]),
            Op::Compare(op) => self.compare(*op, x(), &args[1]),
            Op::Select => self.select(x(), &args[1], &args[2]),
            Op::Cast => self.cast(x(), ty.dtype),
            Op::StopGradient => self.stop_gradient(x()),
            Op::Reshape => self.reshape(x(), &ty.shape),
            Op::Permute(axes) => self.permute(x(), axes),
            Op::Broadcast => x().repeated(&ty.shape),
            Op::Flip(axes) => self.flip(x(), axes),
            Op::Slice(spans) => self.slice(x(), spans, &ty.shape),
            Op::Pad(spans) => self.pad(x(), spans, &ty.shape),
            Op::Concat { axis } => self.concat(args, *axis, ty),
            Op::Unfold(windows) => self.unfold(x(), windows, ty),
            Op::Fold(windows) => self.fold(x(), windows, ty),
            Op::Reduce(reduction, axes) => self.reduce(*reduction, x(), axes),
            Op::ArgExtreme(extreme, axis) => self.arg_extreme(*extreme, x(), *axis, ty),
            Op::Sort { axis, descending } => return self.sort(x(), *axis, *descending, types[1]),
            Op::CumSum { axis } => self.cum_sum(x(), *axis),
            Op::Contract(labels) => self.contract(labels, x(), &args[1], ty),
            Op::Numeric(op) => return self.numeric(*op, args, types),
            Op::Gather { axis } => self.gather(x(), &args[1], *axis),
            Op::Scatter { axis, reduction } => self.scatter(*reduction, x(), &args[1], *axis, ty),
        }]
    }

    pub fn iota(&mut self, axis: usize, ty: &Type) -> Lazy {
        let shape: Shape =
            (0..ty.rank()).map(|at| if at == axis { ty.shape[at] } else { 1 }).collect();
        let positions = (0..ty.shape[axis] as i64).map(Scalar::Int);
        self.constant(Array::from_scalars(Type::new(ty.dtype, shape), positions))
            .repeated(&ty.shape)
    }

    pub fn constant(&mut self, mut array: Array) -> Lazy {
        let ty = array.ty.clone();
        let index = |x: Scalar| usize::try_from(x.to_i64()).ok().filter(|_| ty.dtype.is_int());
        let bound =
            array.scalars().try_fold(0, |bound, x| Some(index(x)?.saturating_add(1).max(bound)));
        array.ty.shape = Boundary::Portable.shape(&ty);
        let shape = array.ty.shape.clone();
        let table = self.constants.get(array, self.target);
        let slot = self.emit(&[], &shape, false, Box::new(move |_| table.clone()));
        self.slots[slot.0].bound = bound;
        Lazy::dense(slot, ty)
    }

    /// A slot for a tensor that arrives from outside, and the value that it holds.
    pub fn receive(&mut self, ty: &Type, boundary: Boundary) -> (Slot, Lazy) {
        let slot = self.slot(&boundary.shape(ty));
        let empty = ty.count() == 0;
        (slot, if empty { Lazy::fill(0.0, ty.clone()) } else { Lazy::dense(slot, ty.clone()) })
    }

    /// A tensor that holds all of `x`, for use outside.
    pub fn send(&mut self, x: &Lazy, boundary: Boundary) -> Slot {
        let shape = boundary.shape(&x.ty);
        match x.as_fill() {
            Some(element) => self.full(element, x.ty.dtype, &shape),
            None => self.tensor(x, &shape),
        }
    }

    /// A tensor of `shape` that holds all the elements of `x`.
    pub fn tensor(&mut self, x: &Lazy, shape: &[usize]) -> Slot {
        let shape = if shape.is_empty() { &[1] } else { shape };
        let slot = match (self.spread(x, &x.ty.shape).form, x.ty.count()) {
            (Form::Stored { slot, .. }, _) => slot,
            (Form::Fill(element), 1) => {
                let single = Array::from_scalars(Type::new(x.ty.dtype, shape), [element]);
                let single = self.constant(single);
                return self.tensor(&single, shape);
            }
            (Form::Fill(element), _) => return self.full(element, x.ty.dtype, shape),
        };
        if self.slots[slot.0].shape[..] == *shape {
            return slot;
        }
        self.rearranged(slot, View::Reshape(shape.into()))
    }

    pub fn rearranged(&mut self, x: Slot, view: View) -> Slot {
        if let Some(&known) = self.views.get(&(x, view.clone())) {
            return known;
        }
        let result = match view.clone() {
            View::Reshape(shape) => {
                self.view(x, &shape.clone(), move |x| tensor::reshape(x, shape[..].into()))
            }
            View::Permute(axes) => {
                let shape: Shape = axes.iter().map(|&axis| self.slots[x.0].shape[axis]).collect();
                self.view(x, &shape, move |x| tensor::permute(x, &axes))
            }
        };
        self.views.insert((x, view), result);
        result
    }

    /// A new tensor on each run, which burn may write over.
    pub fn full(&mut self, element: Scalar, dtype: DType, shape: &[usize]) -> Slot {
        let (value, stored) = (self.target.scalar(element, dtype), self.target.stored(dtype));
        let (to, device) = (burn::tensor::Shape::from(shape), self.target.device.clone());
        self.call([], shape, move |[]| {
            tensor::full(to.clone(), value, stored, device.as_dispatch())
        })
    }

    /// A call that computes a tensor of `shape`.
    pub fn call<const N: usize>(
        &mut self,
        args: [Slot; N],
        shape: &[usize],
        call: impl Fn([DispatchTensor; N]) -> DispatchTensor + Send + Sync + 'static,
    ) -> Slot {
        self.emit(&args, shape, true, Box::new(move |args| call(fixed(args))))
    }

    /// A call that reads the elements of `x` in another arrangement.
    pub fn view(
        &mut self,
        x: Slot,
        shape: &[usize],
        call: impl Fn(DispatchTensor) -> DispatchTensor + Send + Sync + 'static,
    ) -> Slot {
        let view = self.emit(&[x], shape, false, Box::new(move |mut args| call(args.remove(0))));
        self.slots[view.0].bound = self.slots[x.0].bound;
        view
    }

    pub fn emit(
        &mut self,
        args: &[Slot],
        shape: &[usize],
        computes: bool,
        call: Box<dyn Fn(Args) -> DispatchTensor + Send + Sync>,
    ) -> Slot {
        let result = self.slot(shape);
        self.line(Action::Call { call, computes }, args, &[result]);
        result
    }

    pub fn line(&mut self, action: Action, args: &[Slot], results: &[Slot]) {
        let args = args.iter().map(|&slot| (slot, false)).collect();
        self.lines.push(Line {
            action,
            args,
            results: results.iter().copied().map(Some).collect(),
        });
    }

    pub fn slot(&mut self, shape: &[usize]) -> Slot {
        self.slots.push(Held { shape: shape.into(), bound: None });
        Slot(self.slots.len() - 1)
    }

    /// The shape that the tensor in a slot has.
    pub fn shape(&self, slot: Slot) -> Shape {
        self.slots[slot.0].shape.clone()
    }

    /// Whether every element of `indices` is known to be in `0..len`.
    pub fn is_below(&self, indices: &Lazy, len: usize) -> bool {
        match indices.form {
            Form::Fill(index) => usize::try_from(index.to_i64()).is_ok_and(|index| index < len),
            Form::Stored { slot, .. } => self.slots[slot.0].bound.is_some_and(|bound| bound <= len),
        }
    }

    /// Records that what is known of the range of `x` holds for its cast.
    pub fn keep_bound(&mut self, x: &Lazy, cast: &Lazy) {
        if let (Form::Stored { slot: from, .. }, Form::Stored { slot: to, .. }) =
            (&x.form, &cast.form)
            && cast.ty.dtype.is_int()
            && cast.ty.dtype.size() >= 4
        {
            self.slots[to.0].bound = self.slots[from.0].bound.filter(|&bound| bound < 1 << 31);
        }
    }

    /// Records that every element of `indices` is in `0..len`.
    pub fn assume_below(&mut self, indices: &Lazy, len: usize) {
        if let Form::Stored { slot, .. } = indices.form {
            self.slots[slot.0].bound = Some(len);
        }
    }
}

fn fixed<const N: usize>(args: Args) -> [DispatchTensor; N] {
    let mut args = args.into_iter();
    std::array::from_fn(|_| args.next().expect("a call is given as many operands as it names"))
}

//! The element of any value at any point, as instructions. Only what is in memory is loaded: the
//! rest is worked out on the spot, views by arithmetic on the point.

use reburn_graph::{Binary, DType, Graph, Node, Op, Scalar, Value};
use rustc_hash::FxHashMap;

use super::arithmetic::Arithmetic;
use super::index::{Index, Indexer, Inside, Point};
use super::once::Once;
use super::{Context, Layout};
use crate::plan::{Check, Home, Method, Sum, Task};
use crate::shader::{Access, Binding, Builder, Memory, Val};

/// The elements of a vector: 16 bytes of f32, which is the most that one instruction moves.
pub const VECTOR: usize = 4;

/// A part of a value that is in a register.
#[derive(PartialEq, Eq, Hash)]
enum Known<'b> {
    Element(Point<'b>),
    /// What memory holds at an address, which counts vectors of this width.
    Loaded(Index<'b>, usize),
}

/// Writes the code of one task.
pub struct Emitter<'b> {
    pub builder: &'b Builder,
    pub graph: &'b Graph,
    pub task: &'b Task,
    pub context: &'b Context<'b>,
    pub indexer: Indexer<'b>,
    /// Whether neighbouring elements are being computed together, so that vectors are worth moving.
    pub in_vectors: bool,
    /// The place of each element that was loaded, apart from what the thread adds to it.
    pub loads: Vec<i64>,
    known: FxHashMap<(Value, Known<'b>), Val<'b>>,
    /// The task's own values, at the position that is being finished.
    own: FxHashMap<Value, Val<'b>>,
}

impl<'b> Once<'b, (Value, Known<'b>)> for Emitter<'b> {
    fn known(&mut self) -> &mut FxHashMap<(Value, Known<'b>), Val<'b>> {
        &mut self.known
    }
}

impl<'b> Emitter<'b> {
    pub fn new(builder: &'b Builder, context: &'b Context<'b>, task: &'b Task) -> Self {
        let (graph, indexer) = (&context.plan.graph, Indexer::new(builder));
        let (loads, known, own) = Default::default();
        Self { builder, graph, task, context, indexer, in_vectors: false, loads, known, own }
    }

    pub fn arithmetic(&self, value: Value) -> Arithmetic<'b> {
        Arithmetic::new(self.builder, self.context.gpu, self.graph.dtype(value))
    }

    /// Given the task's sums at a row-major position, the elements that it writes there.
    pub fn finish(&mut self, position: &Index<'b>, totals: &[Val<'b>]) -> Vec<Val<'b>> {
        for (&sum, &total) in self.task.sums.iter().zip(totals) {
            self.own.insert(sum, self.arithmetic(sum).narrowed(total));
        }
        for &value in &self.task.values {
            let point = self.indexer.point(position, self.graph.shape(value));
            let element = self.element(value, &point);
            self.own.insert(value, element);
        }
        let own = std::mem::take(&mut self.own);
        self.task.writes.iter().map(|value| own[value]).collect()
    }

    /// Stores what [`finish`](Self::finish) gave for one position, or for a vector of them.
    pub fn write(&mut self, finished: &[(Index<'b>, Vec<Val<'b>>)]) {
        for (place, &value) in self.task.writes.iter().enumerate() {
            let (slot, layout) = self.context.layout(value);
            let arithmetic = self.arithmetic(value);
            let (mut addresses, mut lanes) = (Vec::new(), Vec::new());
            for (position, elements) in finished {
                let point = self.indexer.point(position, self.graph.shape(value));
                addresses.push(self.address(value, &layout, &point));
                lanes.push(arithmetic.for_memory(elements[place], layout.dtype));
            }
            let are_neighbours = addresses.len() == VECTOR
                && (0..).zip(&addresses).all(|(lane, at)| *at == addresses[0].affine(1, lane));
            let (width, addresses) = match self.vector(&layout, &addresses[0]) {
                Some((vector, 0)) if are_neighbours => (VECTOR, vec![vector]),
                _ => (1, addresses),
            };
            let binding = Binding { dtype: layout.dtype, width, access: Access::Write };
            for (address, lanes) in addresses.iter().zip(lanes.chunks(width)) {
                let (memory, at) = self.reach(slot, binding, address);
                self.builder.store(memory, at, lanes);
            }
        }
    }

    /// A point's place in the buffer, in elements.
    pub fn address(&self, value: Value, layout: &Layout, point: &[Index<'b>]) -> Index<'b> {
        let Home { byte, .. } = self.context.home(value);
        let start = Index::constant(byte / layout.dtype.size());
        point
            .iter()
            .zip(&layout.strides)
            .fold(start, |sum, (at, &stride)| sum.plus(at, stride as i64))
    }

    pub fn reach(
        &mut self,
        slot: usize,
        binding: Binding,
        address: &Index<'b>,
    ) -> (Memory, Val<'b>) {
        let start = self.builder.offset(address.offset, slot, binding.width);
        (self.builder.global(slot, binding), self.indexer.terms_after(Some(start), address))
    }

    fn vector(&self, layout: &Layout, address: &Index<'b>) -> Option<(Index<'b>, usize)> {
        let may = self.in_vectors && self.context.vectors && layout.has_vectors;
        address.in_vectors(VECTOR).filter(|_| may)
    }

    fn load(&mut self, value: Value, point: &[Index<'b>]) -> Val<'b> {
        let (slot, layout) = self.context.layout(value);
        let address = self.address(value, &layout, point);
        self.loads.push(address.offset);
        let vector = self.vector(&layout, &address);
        let width = if vector.is_some() { VECTOR } else { 1 };
        let address = vector.as_ref().map_or(&address, |(vector, _)| vector);
        let loaded = self.once((value, Known::Loaded(address.clone(), width)), |this| {
            let binding = Binding { dtype: layout.dtype, width, access: Access::Read };
            let (memory, at) = this.reach(slot, binding, address);
            this.builder.load(memory, at)
        });
        self.arithmetic(value).loaded(vector.map_or(loaded, |(_, lane)| loaded.lane(lane)))
    }

    pub fn element(&mut self, value: Value, point: &[Index<'b>]) -> Val<'b> {
        let node = self.graph.producer(value);
        if let Some(&own) = self.own.get(&value) {
            own
        } else if self.task.reads.contains(&value) {
            self.load(value, point)
        } else {
            let varying = if matches!(node.op, Op::Fill(_)) { Vec::new() } else { point.to_vec() };
            self.once((value, Known::Element(varying)), |this| this.compute(node, point))
        }
    }

    fn compute(&mut self, node: &'b Node, point: &[Index<'b>]) -> Val<'b> {
        let (graph, arithmetic) = (self.graph, self.arithmetic(node.result()));
        if node.op.is_elementwise() {
            let args: Vec<_> = node.args.iter().map(|&arg| self.element(arg, point)).collect();
            let exponent = node.args.last().and_then(|&last| graph.as_fill(last));
            return match (&node.op, exponent) {
                (Op::Binary(Binary::Pow), Some(Scalar::Float(exponent))) => {
                    let power = args[0].pow_constant(exponent);
                    arithmetic.narrowed(power.unwrap_or_else(|| args[0].pow(args[1])))
                }
                (Op::Unary(op), _) => arithmetic.unary(*op, args[0]),
                (Op::Binary(op), _) => arithmetic.binary(*op, args[0], args[1]),
                (Op::Compare(op), _) => arithmetic.compare(*op, args[0], args[1]),
                (Op::Select, _) => args[1].only_if(args[0], args[2]),
                (Op::Cast, _) => arithmetic.cast(args[0]),
                _ => args[0],
            };
        }
        match &node.op {
            Op::Fill(scalar) => arithmetic.argument(*scalar),
            Op::Iota { axis } => {
                arithmetic.cast(self.indexer.register(&point[*axis]).cast(DType::I32))
            }
            Op::Concat { axis } => {
                let (mut start, mut joined) = (0, None::<Val>);
                for &part in &node.args {
                    let (mut at, len) = (point.to_vec(), graph.shape(part)[*axis]);
                    let mut inside = Inside::default();
                    at[*axis] =
                        self.indexer.confine(&at[*axis].affine(1, -start), len, &mut inside);
                    let element = self.element(part, &at);
                    joined =
                        Some(joined.map_or(element, |earlier| inside.pick(element, || earlier)));
                    start += len as i64;
                }
                joined.expect("something is joined")
            }
            Op::Gather { axis } => {
                let shape = graph.shape(node.args[0]);
                let (position, inside) = self.position(node, point, shape[*axis]);
                let mut at = repeated(point, shape);
                at[*axis] = Index::of(position, shape[*axis]);
                self.indexed(node.args[0], &at, inside)
            }
            _ => match Sum::of(graph, node) {
                Some(sum) => {
                    debug_assert_eq!(sum.method, Method::Inline);
                    let add = |total, term| {
                        self.add_term(node, &sum, point, &Index::constant(term), total)
                    };
                    arithmetic
                        .narrowed((0..sum.terms).fold(arithmetic.identity(sum.reduction), add))
                }
                None => {
                    let mut inside = Inside::default();
                    let source = self.source(node, point, &mut inside);
                    inside.pick(self.element(node.args[0], &source), || arithmetic.zero())
                }
            },
        }
    }

    /// The point of its operand that a view shows.
    fn source(&mut self, node: &Node, point: &[Index<'b>], inside: &mut Inside<'b>) -> Point<'b> {
        let (from, to) = (self.graph.shape(node.args[0]), self.graph.shape(node.result()));
        let (mut at, indexer) = (point.to_vec(), &mut self.indexer);
        match &node.op {
            Op::Reshape => return indexer.point(&Index::flat(point, to), from),
            Op::Broadcast => return repeated(point, from),
            Op::Permute(axes) => axes.iter().zip(point).for_each(|(&axis, i)| at[axis] = i.clone()),
            Op::Flip(axes) => {
                axes.iter().for_each(|&axis| at[axis] = at[axis].affine(-1, to[axis] as i64 - 1));
            }
            Op::Slice(spans) => {
                for (at, span) in at.iter_mut().zip(spans) {
                    *at = at.affine(span.step as i64, span.start as i64);
                }
            }
            Op::Pad(spans) => {
                for axis in (0..to.len()).filter(|&axis| from[axis] != to[axis]) {
                    let past_start = at[axis].affine(1, -(spans[axis].start as i64));
                    let step = spans[axis].step.min(to[axis]);
                    at[axis] = indexer.among(&past_start, step, from[axis], inside);
                }
            }
            Op::Unfold(windows) => {
                for (window, offset) in windows.iter().zip(at.split_off(from.len())) {
                    let start =
                        at[window.axis].affine(window.stride as i64, -(window.padding as i64));
                    let place = start.plus(&offset, window.dilation as i64);
                    at[window.axis] = indexer.confine(&place, from[window.axis], inside);
                }
            }
            op => unreachable!("`{op}` is rewritten before it is planned"),
        }
        at
    }

    /// An element that is moved by an index, or NaN if that was out of range.
    pub fn indexed(&mut self, value: Value, point: &[Index<'b>], inside: Inside<'b>) -> Val<'b> {
        let element = self.element(value, point);
        inside.pick(element, || element.like(f64::NAN))
    }

    /// The index that a gather or a scatter has at a point. One that is out of range is reported,
    /// and gives zero.
    pub fn position(
        &mut self,
        node: &Node,
        point: &[Index<'b>],
        len: usize,
    ) -> (Val<'b>, Inside<'b>) {
        let (s, context) = (self.builder, self.context);
        let index = self.element(node.args[1], point);
        let unsigned = index.bits(if index.dtype == DType::I64 { DType::U64 } else { DType::U32 });
        let (low, is_valid) =
            (unsigned.cast(DType::U32), unsigned.below(s.word(len as i64).cast(unsigned.dtype)));
        let check = context.plan.checked.get(&node.result());
        if let Some(&check) = check {
            s.when(!is_valid, || {
                let high = match index.dtype {
                    DType::I64 => (unsigned >> 32).cast(DType::U32),
                    DType::I32 => (index >> 31).bits(DType::U32),
                    _ => s.count(0),
                };
                let (slot, dtype) = (context.plan.places.report(), DType::U32);
                let report = s.global(slot, Binding { dtype, width: 1, access: Access::Write });
                let start = s.offset((check * Check::WORDS) as i64, slot, 1);
                for (word, value) in [s.count(1), low, high].into_iter().enumerate() {
                    s.store(report, start + word, &[value]);
                }
            });
        }
        let shows = check.is_some() && self.graph.dtype(node.result()).is_float();
        (low.only_if(is_valid, 0), Inside(shows.then_some(is_valid)))
    }
}

/// The point of an array that repeats along its axes of length one.
fn repeated<'b>(point: &[Index<'b>], shape: &[usize]) -> Point<'b> {
    let along =
        |(at, &len): (&Index<'b>, &usize)| if len == 1 { Index::default() } else { at.clone() };
    point.iter().zip(shape).map(along).collect()
}

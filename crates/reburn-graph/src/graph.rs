//! The arena.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Control, DType, Name, Op, Scalar, Substitution, Type};

/// A value of one graph. It prints as `%7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// The value's place in a side table of [`Graph::value_count`] entries.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One item for each result of a node.
pub type Results<T> = SmallVec<[T; 2]>;

/// One operation on earlier values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// Its operands.
    pub args: SmallVec<[Value; 3]>,
    results: Range<u32>,
}

impl Node {
    /// Its only result, for code that has seen which operation it is.
    ///
    /// # Panics
    ///
    /// If it has another number of them.
    #[track_caller]
    pub fn result(&self) -> Value {
        assert!(self.results.len() == 1, "`{}` does not have just one result", self.op);
        Value(self.results.start)
    }

    /// All its results.
    pub fn results(&self) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        self.results.clone().map(Value)
    }

    /// The values that an [`Op::Composite`] names, one for each result. Other nodes have none.
    pub fn definitions(&self) -> &[Value] {
        &self.args[self.operands().len()..]
    }

    /// Its operands, without its [`definitions`](Self::definitions).
    pub fn operands(&self) -> &[Value] {
        let defined = if matches!(self.op, Op::Composite(_)) { self.results.len() } else { 0 };
        &self.args[..self.args.len() - defined]
    }
}

/// A function from arrays to arrays, as nodes in dependency order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Graph {
    nodes: Vec<Node>,
    /// For each value, its type and the index of the node that makes it.
    values: Vec<(Type, u32)>,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
    /// Whether [`Graph::try_append`] is running, and will check the new nodes itself.
    on_trial: bool,
}

impl Graph {
    /// A graph with no nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// The nodes, each after those it depends on.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The arguments, in order.
    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// The results, in order. One may repeat, or be an input.
    pub fn outputs(&self) -> &[Value] {
        &self.outputs
    }

    /// The number of values.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The number of nodes, those of bodies included.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.walk(&mut |_, _| size += 1);
        size
    }

    /// Roughly the memory that it holds, with its tables and the graphs of its nodes.
    pub fn bytes(&self) -> usize {
        let mut bytes = 0;
        self.walk(&mut |_, node| {
            bytes += size_of::<Node>() + size_of::<Type>();
            match &node.op {
                Op::Constant(table) => bytes += table.bytes(),
                Op::Composite(op) if let Name::Gradient(gradient) = &op.name => {
                    bytes += gradient.function.bytes();
                }
                _ => {}
            }
        });
        bytes
    }

    /// Visits each node with the graph that holds it, those of bodies included.
    pub fn walk(&self, visit: &mut dyn FnMut(&Graph, &Node)) {
        for node in &self.nodes {
            visit(self, node);
            if let Op::Control(control) = &node.op {
                control.bodies().into_iter().for_each(|body| body.walk(visit));
            }
        }
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        &self.values[value.index()].0
    }

    /// The types of several values.
    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// The types of a node's results.
    pub fn result_types(&self, node: &Node) -> Results<&Type> {
        node.results().map(|value| self.ty(value)).collect()
    }

    /// A value's shape.
    pub fn shape(&self, value: Value) -> &[usize] {
        &self.ty(value).shape
    }

    /// A value's element type.
    pub fn dtype(&self, value: Value) -> DType {
        self.ty(value).dtype
    }

    /// The node that makes a value.
    pub fn producer(&self, value: Value) -> &Node {
        &self.nodes[self.values[value.index()].1 as usize]
    }

    /// The element that a value holds everywhere, if it is an [`Op::Fill`].
    pub fn as_fill(&self, value: Value) -> Option<Scalar> {
        if let Op::Fill(scalar) = self.producer(value).op { Some(scalar) } else { None }
    }

    /// Appends an argument.
    pub fn input(&mut self, ty: Type) -> Value {
        let value = self.push(Op::Input, &[], ty);
        self.inputs.push(value);
        value
    }

    /// Appends an argument of each type.
    pub fn inputs_of(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|ty| self.input(ty.clone())).collect()
    }

    /// Appends a node with one result. The builder methods work out the type for you.
    pub fn push(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        self.push_node(op, args, [ty]).result()
    }

    /// Appends a node with `N` results.
    pub fn push_several<const N: usize>(
        &mut self,
        op: Op,
        args: &[Value],
        types: [Type; N],
    ) -> [Value; N] {
        let first = self.push_node(op, args, types).results.start;
        std::array::from_fn(|i| Value(first + i as u32))
    }

    /// Appends a control operation with results of these types.
    pub fn control(&mut self, control: Control, args: &[Value], types: Vec<Type>) -> Vec<Value> {
        self.push_node(Op::Control(control), args, types).results().collect()
    }

    /// Appends a node of `source`, on other operands of the same types.
    pub fn copy_node(&mut self, source: &Graph, node: &Node, args: &[Value]) -> &Node {
        self.push_node(node.op.clone(), args, node.results().map(|v| source.ty(v).clone()))
    }

    /// Appends the nodes of `body` on these operands, and returns its results.
    pub fn inline(&mut self, body: &Graph, args: &[Value]) -> Vec<Value> {
        let mut copies = Table::with_inputs(body, args.iter().copied());
        self.reserve(body.nodes.len());
        for node in body.operations() {
            let args = copies.operands(node);
            copies.set_results(node, self.copy_node(body, node, &args).results());
        }
        copies.all(body.outputs())
    }

    /// The part that gives `outputs` from inputs and from the values that are `given`. Its inputs
    /// stand for those of them that it reads, which are returned too, in order. The cost follows the
    /// part, and not the whole.
    pub fn between(&self, given: impl Fn(Value) -> bool, outputs: &[Value]) -> (Self, Vec<Value>) {
        let mut open: BTreeSet<_> = outputs.iter().copied().collect();
        let (mut inputs, mut nodes) = (Vec::new(), Vec::<&Node>::new());
        while let Some(value) = open.pop_last() {
            let node = self.producer(value);
            if matches!(node.op, Op::Input) || given(value) {
                inputs.push(value);
            } else if nodes.last().is_none_or(|last| last.results != node.results) {
                nodes.push(node);
                open.extend(&node.args);
            }
        }
        inputs.reverse();

        let (mut part, mut copies) = (Self::new(), FxHashMap::default());
        part.reserve(inputs.len() + nodes.len());
        copies.reserve(inputs.len() + nodes.len());
        copies.extend(inputs.iter().map(|&value| (value, part.input(self.ty(value).clone()))));
        for node in nodes.into_iter().rev() {
            let args: SmallVec<[_; 3]> = node.args.iter().map(|arg| copies[arg]).collect();
            for (value, copy) in node.results().zip(part.copy_node(self, node, &args).results()) {
                copies.entry(value).or_insert(copy);
            }
        }
        (part.finish(outputs.iter().map(|output| copies[output])), inputs)
    }

    /// The same nodes with other numbers, in their graphs too. Nothing checks that those fit.
    pub fn substituted(&self, by: &mut impl Substitution) -> Self {
        let mut graph = self.clone();
        graph.nodes.iter_mut().for_each(|node| node.op.substitute(by));
        let lens = graph.values.iter_mut().flat_map(|(ty, _)| &mut ty.shape);
        lens.for_each(|len| *len = by.length(*len));
        graph
    }

    /// Runs `append` on operands that may not fit, and checks the types of its nodes in any build.
    /// After `None` the graph is of no more use.
    pub fn try_append<R>(&mut self, append: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let first = self.nodes.len();
        self.on_trial = true;
        let result = append(self);
        self.on_trial = false;
        self.nodes[first..].iter().all(|node| self.verify_node(node).is_ok()).then_some(result)
    }

    /// Makes room for so many more nodes, so that a long graph is not moved as it grows.
    pub fn reserve(&mut self, nodes: usize) {
        self.nodes.reserve(nodes);
        self.values.reserve(nodes);
    }

    /// Drops, in place, the operations that have no `live` result. Nothing live may read them.
    pub(crate) fn retain(&mut self, live: &[bool]) {
        let mut places = vec![Value(0); self.values.len()];
        let (mut nodes, mut values) = (0, 0);
        for index in 0..self.nodes.len() {
            let node = &mut self.nodes[index];
            if !matches!(node.op, Op::Input) && !node.results().any(|value| live[value.index()]) {
                continue;
            }
            node.args.iter_mut().for_each(|arg| *arg = places[arg.index()]);
            let start = values;
            for value in node.results() {
                places[value.index()] = Value(values);
                if value.0 != values {
                    self.values.swap(values as usize, value.index());
                }
                self.values[values as usize].1 = nodes as u32;
                values += 1;
            }
            node.results = start..values;
            if index != nodes {
                self.nodes.swap(nodes, index);
            }
            nodes += 1;
        }
        self.nodes.truncate(nodes);
        self.values.truncate(values as usize);
        self.nodes.shrink_to_fit();
        self.values.shrink_to_fit();
        self.inputs.iter_mut().chain(&mut self.outputs).for_each(|x| *x = places[x.index()]);
    }

    /// Names the results.
    pub fn finish(mut self, outputs: impl IntoIterator<Item = Value>) -> Self {
        self.outputs = outputs.into_iter().collect();
        self
    }

    /// The nodes that are not inputs.
    pub fn operations(&self) -> impl DoubleEndedIterator<Item = &Node> {
        self.nodes.iter().filter(|node| !matches!(node.op, Op::Input))
    }

    /// Appends a node with a result of each type.
    pub fn push_node(
        &mut self,
        op: Op,
        args: &[Value],
        types: impl IntoIterator<Item = Type>,
    ) -> &Node {
        let narrow = |n| u32::try_from(n).expect("a graph holds fewer than 2³² values");
        let (index, start) = (narrow(self.nodes.len()), narrow(self.values.len()));
        self.values.extend(types.into_iter().map(|ty| (ty, index)));
        let node = Node { op, args: args.into(), results: start..narrow(self.values.len()) };
        if cfg!(debug_assertions)
            && !self.on_trial
            && let Err(reason) = self.verify_node(&node)
        {
            panic!("{reason}");
        }
        self.nodes.push(node);
        &self.nodes[index as usize]
    }
}

/// A side table with an entry for each value of one graph. Reading an unset entry is a bug.
#[derive(Debug)]
pub struct Table<T>(Vec<Option<T>>);

impl<T: Clone> Table<T> {
    /// With entries for the first inputs.
    pub fn with_inputs(graph: &Graph, entries: impl IntoIterator<Item = T>) -> Self {
        let mut table = Self(vec![None; graph.value_count()]);
        for (&input, entry) in graph.inputs().iter().zip(entries) {
            table.set(input, entry);
        }
        table
    }

    /// A value's entry.
    pub fn get(&self, value: Value) -> T {
        self.0[value.index()].clone().expect("a value is defined before it is used")
    }

    /// The entries of several values.
    pub fn all(&self, values: &[Value]) -> Vec<T> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// [`all`](Self::all), with no allocation for the operands of most nodes.
    pub fn operands(&self, node: &Node) -> SmallVec<[T; 3]> {
        node.args.iter().map(|&value| self.get(value)).collect()
    }

    /// Gives a value its entry.
    pub fn set(&mut self, value: Value, entry: T) {
        self.0[value.index()] = Some(entry);
    }

    /// Gives a node's results theirs.
    pub fn set_results(&mut self, node: &Node, entries: impl IntoIterator<Item = T>) {
        node.results().zip(entries).for_each(|(value, entry)| self.set(value, entry));
    }
}

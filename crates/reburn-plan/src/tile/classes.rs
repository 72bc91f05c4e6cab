//! The classes of axes that operations link, directly or not, in a graph and in its bodies.

use std::sync::Arc;

use reburn_graph::{Control, Graph, Node, Op, Value};
use rustc_hash::FxHashMap;

use super::axes::{Link, Reshapes, links};

#[derive(Clone, Debug, PartialEq)]
pub struct Classes {
    /// For the first axis of a class, its rows. The other axes have none.
    rows: Vec<Rows>,
    /// For each axis, the first of its class.
    firsts: Arc<Vec<usize>>,
    top: Arc<Frame>,
}

/// Classes, while axes are still being joined.
#[derive(Default)]
struct Joiner {
    rows: Vec<Rows>,
    /// For each axis, an earlier one of its class, if there is any.
    parents: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Rows {
    /// The greatest common divisor of the axes' lengths.
    len: usize,
    /// Whether those differ.
    is_merged: bool,
}

/// The axes of one graph.
#[derive(Debug, PartialEq)]
struct Frame {
    /// Where each value's axes start among all.
    starts: Vec<usize>,
    /// The links of one node after another's.
    links: Vec<Link>,
    /// Where each node's links start, and where the last one's end.
    bounds: Vec<usize>,
    /// The bodies that tiles may enter, by their node's first result.
    bodies: FxHashMap<Value, Vec<Frame>>,
}

/// A graph, with the classes of its axes.
#[derive(Clone, Copy)]
pub struct Classed<'a> {
    pub graph: &'a Graph,
    frame: &'a Frame,
    classes: &'a Classes,
}

/// A class of axes, along which tiles may be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class(usize);

impl Classes {
    /// The exact classes, and then those that merge axes, if any do.
    pub fn systems(graph: &Graph) -> Vec<Self> {
        let (mut merges, mut list) = (false, Vec::new());
        graph.walk(&mut |graph, node| {
            let mut labels = |reshapes| {
                list.clear();
                links(graph, node, reshapes, &mut list);
                list.iter().filter_map(|link| link.label).count()
            };
            let is_reshape = node.op == Op::Reshape;
            merges = merges || (is_reshape && labels(Reshapes::Merging) > labels(Reshapes::Exact));
        });
        let kinds = [Reshapes::Exact].into_iter().chain(merges.then_some(Reshapes::Merging));
        kinds.map(|reshapes| Self::of(graph, reshapes)).collect()
    }

    fn of(graph: &Graph, reshapes: Reshapes) -> Self {
        let mut joiner = Joiner::default();
        let top = Arc::new(joiner.frame(graph, reshapes));
        let Joiner { rows, mut parents } = joiner;
        for axis in 0..parents.len() {
            parents[axis] = parents[parents[axis]];
        }
        Self { rows, firsts: Arc::new(parents), top }
    }

    /// The same classes, with other numbers of rows.
    pub fn with_rows(&self, rows: impl Fn(usize) -> usize) -> Self {
        let mut classes = self.clone();
        classes.rows.iter_mut().for_each(|own| own.len = rows(own.len));
        classes
    }

    /// Roughly the memory that they hold.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.rows[..]) + size_of_val(&self.firsts[..]) + self.top.bytes()
    }

    /// The graph that they were found in.
    pub fn on<'a>(&'a self, graph: &'a Graph) -> Classed<'a> {
        Classed { graph, frame: &self.top, classes: self }
    }

    /// The rows of a class: each of its axes has a multiple of this length.
    pub fn rows(&self, class: Class) -> usize {
        self.rows[class.0].len
    }

    /// Whether a class has axes of different lengths.
    pub fn is_merged(&self, class: Class) -> bool {
        self.rows[class.0].is_merged
    }
}

impl Joiner {
    fn frame(&mut self, graph: &Graph, reshapes: Reshapes) -> Frame {
        let rank = |value| graph.ty(value).rank();
        let axes: usize = graph.nodes().iter().flat_map(Node::results).map(rank).sum();
        let read: usize = graph.nodes().iter().flat_map(|node| &node.args).copied().map(rank).sum();
        let mut frame = Frame {
            starts: Vec::with_capacity(graph.value_count()),
            links: Vec::with_capacity(axes + read),
            bounds: Vec::with_capacity(graph.nodes().len() + 1),
            bodies: FxHashMap::default(),
        };
        self.parents.reserve(axes);
        self.rows.reserve(axes);
        for value in graph.nodes().iter().flat_map(Node::results) {
            frame.starts.push(self.parents.len());
            self.parents.extend(self.parents.len()..self.parents.len() + rank(value));
            self.rows.extend(graph.shape(value).iter().map(|&len| Rows { len, is_merged: false }));
        }
        for node in graph.nodes() {
            let start = frame.links.len();
            frame.bounds.push(start);
            links(graph, node, reshapes, &mut frame.links);
            if let Some((control, first)) = open(node).zip(node.results().next()) {
                let inner = control.bodies().into_iter().map(|body| {
                    let inner = self.frame(body, reshapes);
                    self.enter([&frame, &inner], node, control, body);
                    inner
                });
                let inner = inner.collect();
                frame.bodies.insert(first, inner);
            }
            let own = &frame.links[start..];
            for (at, link) in own.iter().enumerate().filter(|(_, link)| link.label.is_some()) {
                if let Some(other) = own[..at].iter().rfind(|other| other.label == link.label) {
                    self.join(frame.linked(link), frame.linked(other));
                }
            }
        }
        frame.bounds.push(frame.links.len());
        frame
    }

    /// A body's inputs and outputs share their classes with the node's values.
    fn enter(&mut self, [outer, inner]: [&Frame; 2], node: &Node, control: &Control, body: &Graph) {
        let operands = &node.args[node.args.len() - body.inputs().len()..];
        let (fixed, carried) = match control {
            Control::Scan(scan) => (scan.shared + scan.carry, scan.carry),
            _ => (usize::MAX, usize::MAX),
        };
        // A scan's rows have one more axis outside, for its steps.
        let mut share = |outside: Value, inside: Value, stacked: bool| {
            for (axis, _) in body.shape(inside).iter().enumerate().filter(|(_, len)| **len > 1) {
                self.join(
                    outer.axis(outside, axis + usize::from(stacked)),
                    inner.axis(inside, axis),
                );
            }
        };
        for (at, (&operand, &input)) in operands.iter().zip(body.inputs()).enumerate() {
            share(operand, input, at >= fixed);
        }
        for (at, (result, &output)) in node.results().zip(body.outputs()).enumerate() {
            share(result, output, at >= carried);
            if matches!(control, Control::Scan(_)) && at < carried {
                share(operands[fixed - carried + at], output, false);
            }
        }
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        if a == b {
            return;
        }
        let [first, second] = [a, b].map(|root| std::mem::take(&mut self.rows[root]));
        let is_merged = first.is_merged || second.is_merged || first.len != second.len;
        let (mut divisor, mut other) = (first.len, if is_merged { second.len } else { 0 });
        while other > 0 {
            (divisor, other) = (other, divisor % other);
        }
        self.parents[a.max(b)] = a.min(b);
        self.rows[a.min(b)] = Rows { len: divisor, is_merged };
    }

    fn root(&mut self, mut axis: usize) -> usize {
        while self.parents[axis] != axis {
            self.parents[axis] = self.parents[self.parents[axis]];
            axis = self.parents[axis];
        }
        axis
    }
}

/// Where a node is among those of its graph.
pub fn place(graph: &Graph, node: &Node) -> usize {
    graph.nodes().element_offset(node).expect("a node is asked of its own graph")
}

/// The node's operation, if tiles may enter its bodies. A `while` loop's trips depend on all rows.
fn open(node: &Node) -> Option<&Control> {
    let Op::Control(control) = &node.op else { return None };
    matches!(control, Control::Checkpoint(_) | Control::Cond(_) | Control::Scan(_))
        .then_some(control)
}

impl Frame {
    fn axis(&self, value: Value, axis: usize) -> usize {
        self.starts[value.index()] + axis
    }

    fn linked(&self, link: &Link) -> usize {
        self.axis(link.value, link.axis as usize)
    }

    fn bytes(&self) -> usize {
        let bodies: usize = self.bodies.values().flatten().map(Self::bytes).sum();
        let places = size_of_val(&self.starts[..]) + size_of_val(&self.bounds[..]);
        size_of::<Self>() + places + self.links.capacity() * size_of::<Link>() + bodies
    }
}

impl<'a> Classed<'a> {
    pub fn class(&self, value: Value, axis: usize) -> Class {
        Class(self.classes.firsts[self.frame.axis(value, axis)])
    }

    pub fn rows(&self, class: Class) -> usize {
        self.classes.rows(class)
    }

    /// Where a value has the class.
    pub fn axes(&self, value: Value, class: Class) -> impl Iterator<Item = usize> + use<'a> {
        let this = *self;
        (0..self.graph.ty(value).rank()).filter(move |&axis| this.class(value, axis) == class)
    }

    pub fn has(&self, value: Value, class: Class) -> bool {
        self.axes(value, class).next().is_some()
    }

    pub fn class_of(&self, link: &Link) -> Class {
        Class(self.classes.firsts[self.frame.linked(link)])
    }

    pub fn links(&self, node: &Node) -> &'a [Link] {
        let (Frame { links, bounds, .. }, at) = (self.frame, place(self.graph, node));
        &links[bounds[at]..bounds[at + 1]]
    }

    /// The node's bodies, if tiles may enter them.
    pub fn bodies(&self, node: &'a Node) -> Option<Vec<Self>> {
        let (control, classes) = (open(node)?, self.classes);
        let frames = self.frame.bodies.get(&node.results().next()?)?;
        let bodies = control.bodies().into_iter().zip(frames);
        Some(bodies.map(|(graph, frame)| Self { graph, frame, classes }).collect())
    }
}

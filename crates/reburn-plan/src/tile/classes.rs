//! The classes of axes that operations link, directly or not, in a graph and in its bodies.

use reburn_graph::{Control, Graph, Node, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::axes::{Link, Reshapes, links};

pub struct Classes {
    reshapes: Reshapes,
    top: Frame,
    /// For each axis, another of its class. In the end, the first.
    parents: Vec<usize>,
    /// For the first axis of a class, the greatest common divisor of their lengths, and the greatest.
    lens: Vec<(usize, usize)>,
}

/// The axes of one graph.
#[derive(Default)]
struct Frame {
    /// Where each value's axes start among all.
    starts: Vec<usize>,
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
    pub fn of(graph: &Graph, reshapes: Reshapes) -> Self {
        let mut classes = Self { reshapes, top: Frame::default(), parents: vec![], lens: vec![] };
        classes.top = classes.frame(graph);
        for axis in 0..classes.parents.len() {
            classes.parents[axis] = classes.parents[classes.parents[axis]];
        }
        classes
    }

    /// The graph that they were found in.
    pub fn on<'a>(&'a self, graph: &'a Graph) -> Classed<'a> {
        Classed { graph, frame: &self.top, classes: self }
    }

    /// The rows of a class: each of its axes has a multiple of this length.
    pub fn rows(&self, class: Class) -> usize {
        self.lens[class.0].0
    }

    /// Whether a class has axes of different lengths.
    pub fn is_merged(&self, class: Class) -> bool {
        self.lens[class.0].0 != self.lens[class.0].1
    }

    fn frame(&mut self, graph: &Graph) -> Frame {
        let mut frame = Frame::default();
        for value in graph.nodes().iter().flat_map(Node::results) {
            frame.starts.push(self.parents.len());
            self.parents.extend(self.parents.len()..self.parents.len() + graph.ty(value).rank());
            self.lens.extend(graph.shape(value).iter().map(|&len| (len, len)));
        }
        for node in graph.operations() {
            if let Some((control, first)) = open(node).zip(node.results().next()) {
                let inner = control.bodies().into_iter();
                let inner = inner.map(|body| self.enter(&frame, node, control, body)).collect();
                frame.bodies.insert(first, inner);
                continue;
            }
            let mut links = links(graph, node, self.reshapes);
            links.retain(|link| link.label.is_some());
            links.sort_by_key(|link| link.label);
            for pair in links.windows(2).filter(|pair| pair[0].label == pair[1].label) {
                let [a, b] = [pair[0], pair[1]].map(|link| frame.axis(link.value, link.axis));
                self.join(a, b);
            }
        }
        frame
    }

    /// The frame of a body, whose inputs and outputs share their classes with the node's values.
    fn enter(&mut self, outer: &Frame, node: &Node, control: &Control, body: &Graph) -> Frame {
        let inner = self.frame(body);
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
        inner
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        let ((mut divisor, longest), (mut other, long)) = (self.lens[a], self.lens[b]);
        while other > 0 {
            (divisor, other) = (other, divisor % other);
        }
        self.parents[a.max(b)] = a.min(b);
        self.lens[a.min(b)] = (divisor, longest.max(long));
    }

    fn root(&mut self, mut axis: usize) -> usize {
        while self.parents[axis] != axis {
            self.parents[axis] = self.parents[self.parents[axis]];
            axis = self.parents[axis];
        }
        axis
    }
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
}

impl<'a> Classed<'a> {
    pub fn class(&self, value: Value, axis: usize) -> Class {
        Class(self.classes.parents[self.frame.axis(value, axis)])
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

    pub fn links(&self, node: &Node) -> SmallVec<[Link; 16]> {
        links(self.graph, node, self.classes.reshapes)
    }

    /// The node's bodies, if tiles may enter them.
    pub fn bodies(&self, node: &'a Node) -> Option<Vec<Self>> {
        let (control, classes) = (open(node)?, self.classes);
        let frames = self.frame.bodies.get(&node.results().next()?)?;
        let bodies = control.bodies().into_iter().zip(frames);
        Some(bodies.map(|(graph, frame)| Self { graph, frame, classes }).collect())
    }
}

//! Writes the graph again, one class after another.
//!
//! Each small value is written on its own too, for the readers that are not stacked. Pruning drops
//! the others.

use rustc_hash::FxHashMap;

use super::classes::{Class, Member};
use super::uses::Role;
use crate::graph::Table;
use crate::positions::sources;
use crate::{Array, Batch, Graph, Node, Op, Type, Value, evaluate, rules};

/// An element of a value of the new graph, by its row-major position.
type Element = (Value, usize);

struct Emitter<'g> {
    graph: &'g Graph,
    out: Graph,
    values: Table<Value>,
    /// Where the elements of views and of stacked values are.
    places: FxHashMap<Value, (Value, Vec<usize>)>,
}

pub(super) fn emit(graph: &Graph, classes: &[Class<'_>]) -> Graph {
    let mut out = Graph::new();
    let values = Table::with_inputs(graph, out.inputs_of(&graph.types(graph.inputs())));
    let mut emitter = Emitter { graph, out, values, places: FxHashMap::default() };
    for class in classes {
        if class.is_stacked() {
            emitter.stacked(class);
        } else {
            class.members.iter().for_each(|member| emitter.alone(member.node, class.role));
        }
        class.views.iter().for_each(|view| emitter.view(view));
    }
    emitter.out.finish(emitter.values.all(graph.outputs()))
}

impl Emitter<'_> {
    fn alone(&mut self, node: &Node, role: Role) {
        match node.op {
            Op::Input => {}
            Op::Concat { axis } if role == Role::Join => self.join(node, axis),
            _ => {
                let args = self.values.operands(node);
                self.values
                    .set_results(node, self.out.copy_node(self.graph, node, &args).results());
            }
        }
    }

    fn view(&mut self, node: &Node) {
        let (x, view) = (node.args[0], node.result());
        let read = sources(&node.op, self.graph.shape(x), self.graph.shape(view));
        let place = match self.places.get(&x) {
            Some((source, own)) => (*source, read.into_iter().map(|at| own[at]).collect()),
            None => (self.values.get(x), read),
        };
        self.places.insert(view, place);
        self.alone(node, Role::View);
    }

    fn join(&mut self, node: &Node, axis: usize) {
        let shape = self.graph.shape(node.result());
        let parts: Vec<_> = node.args.iter().map(|&part| self.elements(part)).collect();
        let lines: usize = shape[..axis].iter().product();
        let line = |i| {
            parts.iter().flat_map(move |part| &part[i * part.len() / lines..][..part.len() / lines])
        };
        let joined = self.collect(&(0..lines).flat_map(line).copied().collect::<Vec<_>>());
        self.values.set(node.result(), self.out.reshape(joined, shape));
    }

    fn stacked(&mut self, class: &Class<'_>) {
        let (members, first) = (&class.members, &class.members[0]);
        let (ty, len) = (self.graph.ty(first.node.result()), members.len());
        let stack = if class.role == Role::Sum {
            self.sums(members, ty)
        } else {
            let operand = |k: usize| {
                let values: Vec<_> =
                    members.iter().map(|member| member.operands[k].value).collect();
                Batch::Rows(self.stack(&values))
            };
            let args: Vec<_> = (0..first.operands.len()).map(operand).collect();
            rules::batch::rows(&mut self.out, &first.node.op, &args, &[ty], len)[0]
        };
        for (i, member) in members.iter().enumerate() {
            let (value, row) = (member.node.result(), self.out.narrow(stack, 0, i..i + 1));
            self.values.set(value, self.out.reshape(row, &ty.shape));
            self.places.insert(value, (stack, (i * ty.count()..(i + 1) * ty.count()).collect()));
        }
    }

    /// The stack of some long sums. Terms of one kind are one reduction.
    fn sums(&mut self, members: &[Member<'_>], ty: &Type) -> Value {
        let (mut total, mut start) = (None, 0);
        for run in members[0].operands.chunk_by(|a, b| a.kind == b.kind) {
            let terms =
                members.iter().flat_map(|member| &member.operands[start..start + run.len()]);
            let terms = self.stack(&terms.map(|term| term.value).collect::<Vec<_>>());
            start += run.len();

            let g = &mut self.out;
            let terms = g.reshape(terms, &ty.stacked(run.len()).stacked(members.len()).shape);
            let sums = g.sum(terms, &[1]);
            let sums = g.remove_axis(sums, 1);
            let sums = if run[0].kind.negated { g.neg(sums) } else { sums };
            total = rules::add(g, total, Some(sums));
        }
        total.expect("a sum has terms")
    }

    /// Values of one type along a new first axis.
    fn stack(&mut self, values: &[Value]) -> Value {
        let (graph, ty) = (self.graph, self.graph.ty(values[0]).stacked(values.len()));
        if values.iter().all(|&value| value == values[0]) {
            return self.out.repeat(self.values.get(values[0]), values.len());
        }
        let table = |&value: &Value| {
            let op = &graph.producer(value).op;
            let is_table = matches!(op, Op::Fill(_) | Op::Constant(_));
            Some(is_table.then(|| evaluate(op, &[], &[graph.ty(value)]))?.ok()?.remove(0))
        };
        if let Some(tables) = values.iter().map(table).collect::<Option<Vec<_>>>() {
            return self
                .out
                .constant(Array::from_scalars(ty, tables.iter().flat_map(Array::scalars)));
        }
        let elements: Vec<_> = values.iter().flat_map(|&value| self.elements(value)).collect();
        let elements = self.collect(&elements);
        self.out.reshape(elements, &ty.shape)
    }

    fn elements(&self, value: Value) -> Vec<Element> {
        match self.places.get(&value) {
            Some((source, positions)) => positions.iter().map(|&at| (*source, at)).collect(),
            None => {
                (0..self.graph.ty(value).count()).map(|at| (self.values.get(value), at)).collect()
            }
        }
    }

    /// A vector of these elements: those of each source together, and then in their order.
    fn collect(&mut self, elements: &[Element]) -> Value {
        let (mut parts, mut numbers) = (Vec::<(Value, Vec<usize>)>::new(), FxHashMap::default());
        let mut file = |&(source, at): &Element| {
            let part = *numbers.entry(source).or_insert(parts.len());
            parts.extend((part == parts.len()).then(|| (source, Vec::new())));
            parts[part].1.push(at);
            (part, parts[part].1.len() - 1)
        };
        let filed: Vec<_> = elements.iter().map(&mut file).collect();
        let ends =
            parts.iter().scan(0, |end, part| Some(std::mem::replace(end, *end + part.1.len())));
        let starts: Vec<_> = ends.collect();
        let parts: Vec<_> =
            parts.iter().map(|(x, positions)| self.out.take(*x, positions)).collect();
        // Parts that take turns are the columns of a matrix.
        let width = parts.len();
        let takes_turns = filed.iter().enumerate().all(|(i, &(part, _))| part == i % width);
        if takes_turns && filed.len().is_multiple_of(width) {
            let columns: Vec<_> = parts.iter().map(|&part| self.out.insert_axis(part, 1)).collect();
            let matrix = self.out.concat(&columns, 1);
            return self.out.reshape(matrix, &[filed.len()]);
        }
        let joined = self.out.concat(&parts, 0);
        self.out.take(joined, &filed.iter().map(|&(part, i)| starts[part] + i).collect::<Vec<_>>())
    }
}

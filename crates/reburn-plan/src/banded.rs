//! Follows the identity matrix that seeds a Jacobian for as long as it stays banded.
//!
//! Off a few diagonals, every row of such a matrix is the same. Elementwise operations, slices and
//! pads keep that form, so they run on those diagonals and one ordinary row, not on the whole
//! matrix. Each element goes through the operations that it would have, so no value changes, NaN
//! included.

use std::collections::{BTreeMap, BTreeSet};

use reburn_graph::{Compare, DType, Graph, Node, Op, Span, Type, Value, tidy};

/// Below this side, a matrix costs no more than its diagonals.
const MIN_SIDE: usize = 16;
/// Above this side, `f32` can't number the diagonals.
const MAX_SIDE: usize = 1 << 23;
const MAX_DIAGONALS: usize = 7;

/// Element `(i, j)` is element `j` of the diagonal `j - i` if there is one, and else of `others`.
/// All are of shape `[1, columns]`.
#[derive(Clone)]
struct Band {
    diagonals: BTreeMap<isize, Value>,
    others: Value,
    /// Whether the matrix is the transpose of that.
    transposed: bool,
}

/// The same function with less work, if it makes an identity matrix.
pub fn follow_identities(old: &Graph) -> Option<Graph> {
    old.operations().find(|node| is_identity(old, node))?;
    let count = old.value_count();
    let mut rewrite =
        Rewrite { old, new: Graph::new(), dense: vec![None; count], bands: vec![None; count] };
    for &input in old.inputs() {
        rewrite.dense[input.index()] = Some(rewrite.new.input(old.ty(input).clone()));
    }
    for node in old.operations() {
        if let Some(band) = rewrite.band(node) {
            rewrite.bands[node.result().index()] = Some(band);
            continue;
        }
        let args: Vec<_> = node.args.iter().map(|&arg| rewrite.dense(arg)).collect();
        for (value, copy) in node.results().zip(rewrite.new.copy_node(old, node, &args).results()) {
            rewrite.dense[value.index()] = Some(copy);
        }
    }
    let outputs: Vec<_> = old.outputs().iter().map(|&output| rewrite.dense(output)).collect();
    Some(tidy(&rewrite.new.finish(outputs)))
}

/// What `x` repeats, if it is a broadcast.
fn repeated(graph: &Graph, x: Value) -> Option<Value> {
    let node = graph.producer(x);
    (node.op == Op::Broadcast).then(|| node.args[0])
}

fn is_identity(graph: &Graph, node: &Node) -> bool {
    let counted = |x: Value| {
        let line = repeated(graph, x)?;
        let Op::Iota { axis } = graph.producer(line).op else { return None };
        let exact = matches!(graph.dtype(x), DType::I32 | DType::I64);
        (exact && graph.shape(line)[axis] == graph.shape(x)[axis]).then_some(axis)
    };
    let fits = |shape: &[usize]| {
        shape.len() == 2 && shape.iter().all(|len| (MIN_SIDE..MAX_SIDE).contains(len))
    };
    node.op == Op::Compare(Compare::Eq)
        && fits(graph.shape(node.result()))
        && counted(node.args[0]).zip(counted(node.args[1])).is_some_and(|(a, b)| a != b)
}

struct Rewrite<'a> {
    old: &'a Graph,
    new: Graph,
    dense: Vec<Option<Value>>,
    bands: Vec<Option<Band>>,
}

impl Rewrite<'_> {
    /// The node's result, if that is banded.
    fn band(&mut self, node: &Node) -> Option<Band> {
        let old = self.old;
        let seed = is_identity(old, node);
        let first = node.args.iter().find_map(|arg| self.bands[arg.index()].clone());
        if matches!(node.op, Op::Control(_))
            || node.results().len() > 1
            || !(seed || first.is_some())
        {
            return None;
        }
        let ty = old.ty(node.result());
        let row = (ty.rank() == 2 && ty.shape[1] < MAX_SIDE).then(|| ty.with_len(0, 1))?;
        if seed {
            let [one, others] = [true, false].map(|bit| self.new.fill(bit, row.clone()));
            return Some(Band { diagonals: [(0, one)].into(), others, transposed: false });
        }
        let first = first?;
        match &node.op {
            Op::Permute(axes) => {
                Some(Band { transposed: first.transposed != (axes[0] == 1), ..first })
            }
            Op::Slice(spans) | Op::Pad(spans) => {
                let whole_columns =
                    spans[0] == Span::ALL && old.shape(node.args[0])[0] == ty.shape[0];
                let shift =
                    spans[1].start as isize * if matches!(node.op, Op::Pad(_)) { 1 } else { -1 };
                let mut moved = |line: Value| self.new.push(node.op.clone(), &[line], row.clone());
                (whole_columns && spans[1].step == 1 && !first.transposed).then(|| Band {
                    diagonals: first
                        .diagonals
                        .iter()
                        .map(|(at, &line)| (at + shift, moved(line)))
                        .collect(),
                    others: moved(first.others),
                    transposed: false,
                })
            }
            op if op.is_elementwise() => {
                let args: Vec<_> =
                    node.args.iter().map(|&arg| self.operand(arg)).collect::<Option<_>>()?;
                let places: BTreeSet<_> =
                    args.iter().flat_map(|arg| arg.diagonals.keys().copied()).collect();
                let mut line = |place: Option<isize>| {
                    let pick = |arg: &Band| {
                        *place.and_then(|at| arg.diagonals.get(&at)).unwrap_or(&arg.others)
                    };
                    self.new.push(
                        op.clone(),
                        &args.iter().map(pick).collect::<Vec<_>>(),
                        row.clone(),
                    )
                };
                (places.len() <= MAX_DIAGONALS).then(|| Band {
                    diagonals: places.into_iter().map(|at| (at, line(Some(at)))).collect(),
                    others: line(None),
                    transposed: false,
                })
            }
            _ => None,
        }
    }

    /// A matrix as a band, if it is one or if all its rows are the same.
    fn operand(&mut self, x: Value) -> Option<Band> {
        if let Some(band) = &self.bands[x.index()] {
            return (!band.transposed).then(|| band.clone());
        }
        let row = self.old.ty(x).with_len(0, 1);
        let others = match self.old.as_fill(x) {
            Some(scalar) => self.new.fill(scalar, row),
            None => {
                let source =
                    repeated(self.old, x).filter(|&source| self.old.shape(source)[0] == 1)?;
                let source = self.dense(source);
                self.new.broadcast(source, &row.shape)
            }
        };
        Some(Band { diagonals: BTreeMap::new(), others, transposed: false })
    }

    /// The value with all its elements.
    fn dense(&mut self, x: Value) -> Value {
        if let Some(value) = self.dense[x.index()] {
            return value;
        }
        let band = self.bands[x.index()].as_ref().expect("a value is dense or banded");
        let (g, ty) = (&mut self.new, self.old.ty(x));
        let axes = if band.transposed { [1, 0] } else { [0, 1] };
        let counter =
            if ty.dtype.is_float() { ty.clone() } else { Type::new(DType::I64, &ty.shape) };
        let [row, column] = axes.map(|axis| g.iota(axis, counter.clone()));
        let distance = g.sub(column, row);
        let others = g.permute(band.others, &axes);
        let mut matrix = g.broadcast(others, &ty.shape);
        for (&place, &line) in &band.diagonals {
            let (place, line) = (g.fill_like(place as i64, distance), g.permute(line, &axes));
            let on = g.compare(Compare::Eq, distance, place);
            matrix = g.select(on, line, matrix);
        }
        *self.dense[x.index()].insert(matrix)
    }
}

//! Turns a recording into a graph: burn's operations are imported, and each marker's transform is
//! applied to the bodies before it.

mod apply;
mod preview;

use burn_ir::{OperationIr, TensorIr};
use reburn_graph::{Array, Binary, DType, Graph, NotDifferentiable, Type, Value, tidy, vectorize};
use rustc_hash::FxHashMap;

pub(crate) use self::preview::body;
use crate::Error;
use crate::build::import;
use crate::build::import::{Assignment, Pieces, Refusal};
use crate::compat::convert;
use crate::trace::marker::{BodyId, Flow, Kind, Marker};
use crate::trace::recording::{Recording, number, with_markers};

/// The random input: four integers of 16 bits, which every device can draw.
pub(crate) const SEED_WORDS: usize = 4;

/// A program with fewer operations of its own is made of bodies, each of which has been vectorised.
const MIN_IMPORTS: usize = 32;

/// A recording as a graph.
pub(crate) struct Linked {
    /// Its inputs are the markers', the literals, and the seed if it draws.
    pub graph: Graph,
    pub draws: bool,
}

pub(crate) fn link(name: &'static str, recording: &Recording) -> Result<Linked, Error> {
    let mut linker = Linker::new(name, recording, None)?;
    let outputs = linker.follow(recording)?.expect("a recording ends with its outputs");
    let Level { graph, key, imports, .. } = linker.levels.swap_remove(0);
    let graph = graph.finish(outputs);
    let vectors = (imports >= MIN_IMPORTS).then(|| vectorize(&graph)).flatten();
    Ok(Linked { graph: vectors.unwrap_or(graph), draws: key.is_some() })
}

fn is_input(marker: Option<&Marker>) -> bool {
    marker.is_some_and(|marker| marker.kind == Kind::Input)
}

/// For each body, in the order that they begin, whether it is the step of a scan.
fn steps(recording: &Recording) -> Vec<bool> {
    let (mut steps, mut open, mut ended) = (Vec::new(), Vec::new(), Vec::new());
    let operations = with_markers(&recording.operations, &recording.markers);
    for marker in operations.filter_map(|(_, marker)| marker) {
        match marker.kind {
            Kind::Begin => {
                open.push(steps.len());
                steps.push(false);
            }
            Kind::End => ended.extend(open.pop()),
            Kind::Scan { body, .. } => steps[ended[body.0]] = true,
            _ => {}
        }
    }
    steps
}

/// A recorded tensor by its number, or a random key by a number past theirs.
type Symbol = usize;

fn linker_type(name: &str, tensor: &TensorIr) -> Result<Type, Error> {
    let dtype = convert::dtype(tensor.dtype).ok_or_else(|| unsupported(name, "quantisation"))?;
    Ok(Type::new(dtype, &tensor.shape[..]))
}

fn unsupported(name: &str, operation: &str) -> Error {
    Error::Unsupported(format!(
        "{name}: `{operation}` cannot be traced; compute it outside the transform, or run it in a \
         `callback` and give that a derivative with `custom_jvp` or `custom_vjp`"
    ))
}

/// The graph of the program, or of a body that is still open.
#[derive(Default)]
struct Level {
    graph: Graph,
    values: FxHashMap<Symbol, Value>,
    /// The results of `slice_assign`. Each gets a value when something reads it whole.
    pieces: FxHashMap<Symbol, Pieces>,
    /// What it reads from outside: the inputs after its parameters.
    captures: Vec<Symbol>,
    /// The key that its random operations derive theirs from, and how many have.
    key: Option<Symbol>,
    draws: i64,
    /// How many of burn's operations it has.
    imports: usize,
    /// Whether it is the step of a scan.
    is_step: bool,
}

/// A closed body. Its inputs are its parameters, then what it captured.
struct Body {
    graph: Graph,
    captures: Vec<Symbol>,
    /// The capture that is its random key.
    key: Option<Symbol>,
}

struct Linker {
    name: &'static str,
    levels: Vec<Level>,
    bodies: Vec<Body>,
    next: Symbol,
    /// For each recorded tensor, how many reads of it are still to come.
    readers: Vec<u32>,
    /// For each body that is yet to begin, whether it is the step of a scan.
    steps: std::vec::IntoIter<bool>,
    is_preview: bool,
}

impl Linker {
    /// With the program's inputs defined. For a [`preview`], some of them are `fixed`.
    fn new(
        name: &'static str,
        recording: &Recording,
        fixed: Option<Vec<Option<Array>>>,
    ) -> Result<Self, Error> {
        let mut linker = Self {
            name,
            levels: vec![Level::default()],
            bodies: Vec::new(),
            next: recording.tensors,
            readers: vec![0; recording.tensors],
            steps: steps(recording).into_iter(),
            is_preview: fixed.is_some(),
        };
        let reads = recording.operations.iter().flat_map(OperationIr::inputs);
        reads.for_each(|tensor| linker.readers[number(tensor)] += 1);
        let operations = with_markers(&recording.operations, &recording.markers);
        let inputs =
            operations.filter(|(_, marker)| is_input(*marker)).flat_map(|(op, _)| op.outputs());
        let mut fixed = fixed.into_iter().flatten();
        for input in inputs.chain(&recording.literals) {
            let ty = linker_type(name, input)?;
            let value = match fixed.next().flatten().filter(|array| array.ty == ty) {
                Some(array) => linker.graph().constant(array),
                None => linker.graph().input(ty),
            };
            linker.define(input, value);
        }
        Ok(linker)
    }

    /// Links the operations, and returns the program's outputs if it meets them.
    fn follow(&mut self, recording: &Recording) -> Result<Option<Vec<Value>>, Error> {
        let operations = with_markers(&recording.operations, &recording.markers);
        for (operation, marker) in operations.filter(|(_, marker)| !is_input(*marker)) {
            operation.inputs().for_each(|tensor| self.readers[number(tensor)] -= 1);
            if self.assign_piece(operation)? || self.slice_pieces(operation) {
                continue;
            }
            let mut args = operation
                .inputs()
                .map(|input| self.read(number(input)))
                .collect::<Result<Vec<_>, _>>()?;
            let results = match marker {
                None => self.import(operation, &args)?,
                Some(Marker { kind, flows }) => {
                    for (arg, _) in
                        args.iter_mut().zip(flows).filter(|(_, flow)| **flow == Flow::Stopped)
                    {
                        *arg = self.graph().stop_gradient(*arg);
                    }
                    if *kind == Kind::Output {
                        return Ok(Some(args));
                    }
                    self.refuse_widened(operation, &args)?;
                    let types = operation.outputs().map(|output| linker_type(self.name, output));
                    self.marker(kind, args, types.collect::<Result<_, _>>()?)?
                }
            };
            operation.outputs().zip(results).for_each(|(output, value)| self.define(output, value));
        }
        Ok(None)
    }

    fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("the program's own level stays open")
    }

    fn graph(&mut self) -> &mut Graph {
        &mut self.level().graph
    }

    fn define(&mut self, tensor: &TensorIr, value: Value) {
        self.level().values.insert(number(tensor), value);
    }

    /// A value of the innermost level, captured if it belongs to an outer one.
    fn read(&mut self, slot: Symbol) -> Result<Value, Error> {
        if let Some(value) = self.level().value(slot) {
            return Ok(value);
        }
        if let Some(copy) = self.is_preview.then(|| self.copy_if_fixed(slot)).flatten() {
            return Ok(copy);
        }
        let ty = |level: &mut Level| level.value(slot).map(|value| level.graph.ty(value).clone());
        let ty = self.levels.iter_mut().find_map(ty).ok_or_else(|| Error::escaped(self.name))?;
        Ok(self.level().capture(slot, ty))
    }

    /// Notes an assignment to a range of one axis, in a time that doesn't grow with the earlier
    /// ones. Returns whether the operation is one.
    fn assign_piece(&mut self, operation: &OperationIr) -> Result<bool, Error> {
        let Some(assignment) = Assignment::of(operation) else { return Ok(false) };
        let (target, value) = (number(assignment.tensor), self.read(number(assignment.value))?);
        let [whole, part] = &assignment.types;
        if self.graph().ty(value) != part {
            return Ok(false);
        }
        let (is_last, earlier) = (self.readers[target] == 0, &mut self.level().pieces);
        let earlier = match earlier.get(&target).filter(|it| it.axis() == assignment.axis) {
            Some(_) if is_last => earlier.remove(&target),
            pieces => pieces.cloned(),
        };
        let mut pieces = match earlier {
            Some(pieces) => pieces,
            None => match self.read(target)? {
                x if self.graph().ty(x) == whole => Pieces::new(self.graph(), x, assignment.axis),
                _ => return Ok(false),
            },
        };
        pieces.assign(self.graph(), &assignment, value);
        self.level().pieces.extend(operation.outputs().map(number).zip([pieces]));
        Ok(true)
    }

    /// Takes a slice of a tensor that is in pieces. Returns whether the operation is one.
    fn slice_pieces(&mut self, operation: &OperationIr) -> bool {
        let Level { graph, values, pieces, .. } = self.level();
        if pieces.is_empty() {
            return false;
        }
        let source = operation.inputs().next().and_then(|tensor| pieces.get(&number(tensor)));
        let slice = source.and_then(|pieces| pieces.slice(graph, operation));
        values.extend(operation.outputs().map(number).zip(slice));
        slice.is_some()
    }

    fn import(&mut self, operation: &OperationIr, args: &[Value]) -> Result<Vec<Value>, Error> {
        self.level().imports += 1;
        let key = import::is_random(operation).then(|| self.fresh_key());
        let operands: FxHashMap<_, _> =
            operation.inputs().map(number).zip(args.iter().copied()).collect();
        import::operation(self.graph(), operation, &|tensor| operands[&number(tensor)], key)
            .map_err(|refusal| match refusal {
                Refusal::Unsupported(operation) => unsupported(self.name, &operation),
                Refusal::Mismatch(reason) => Error::Mismatch(format!("{}: {reason}", self.name)),
            })
    }

    /// The ends of a body have the recorded types, which would wrap such positions.
    fn refuse_widened(&mut self, marker: &OperationIr, args: &[Value]) -> Result<(), Error> {
        let g = self.graph();
        let widened = marker.inputs().zip(args).find(|(x, arg)| import::is_widened(g, **arg, x));
        let Some((tensor, _)) = widened else { return Ok(()) };
        Err(Error::Mismatch(format!(
            "{}: positions from `argmax` or a sort enter or leave an inner transform as {:?}, which \
             cannot count their axis; `cast` them to I32 first",
            self.name, tensor.dtype
        )))
    }

    /// A key that no other operation or body of the innermost level has.
    fn fresh_key(&mut self) -> Value {
        let (is_program, next) = (self.levels.len() == 1, self.next);
        self.next += 1;
        let level = self.level();
        if level.key.replace(level.key.unwrap_or(next)).is_none() {
            if is_program {
                let key = key_from_seed(&mut level.graph);
                level.values.insert(next, key);
            } else {
                level.capture(next, Type::new(DType::U32, [2]));
            }
        }
        level.draws += 1;
        let key = level.values[&level.key.unwrap_or(next)];
        level.graph.binary_scalar(Binary::Mix, key, level.draws)
    }

    fn begin(&mut self, types: &[Type]) -> Vec<Value> {
        self.levels.push(Level { is_step: self.steps.next() == Some(true), ..Level::default() });
        self.graph().inputs_of(types)
    }

    fn end(&mut self, results: Vec<Value>) {
        let Level { graph, captures, key, .. } = self.levels.pop().expect("a body is open");
        if let Some(slot) = key {
            let value = self.fresh_key();
            self.level().values.insert(slot, value);
        }
        let graph = graph.finish(results);
        let graph = vectorize(&graph).unwrap_or_else(|| tidy(&graph));
        self.bodies.push(Body { graph, captures, key });
    }

    fn body(&self, id: BodyId) -> &Body {
        &self.bodies[id.0]
    }

    fn refuse(&self, reason: NotDifferentiable) -> Error {
        Error::NotDifferentiable(format!("{}: {reason}", self.name))
    }
}

impl Level {
    fn value(&mut self, slot: Symbol) -> Option<Value> {
        if let Some(&value) = self.values.get(&slot) {
            return Some(value);
        }
        let value = self.pieces.get(&slot)?.join(&mut self.graph);
        self.values.insert(slot, value);
        Some(value)
    }

    fn capture(&mut self, slot: Symbol, ty: Type) -> Value {
        let value = self.graph.input(ty);
        self.values.insert(slot, value);
        self.captures.push(slot);
        value
    }
}

fn key_from_seed(g: &mut Graph) -> Value {
    let seed = g.input(Type::new(DType::I32, [SEED_WORDS]));
    let seed = g.cast(seed, DType::U32);
    let (low, high) = (g.narrow(seed, 0, 0..2), g.narrow(seed, 0, 2..4));
    let high = g.binary_scalar(Binary::Shl, high, 16_i64);
    g.binary(Binary::Or, low, high)
}

#[cfg(test)]
mod tests {
    use burn::prelude::*;
    use reburn_graph::Op;

    use crate::tree::flat::{Flat, Methods};
    use crate::{Settings, grad, scan, trace};

    #[test]
    fn only_the_gradient_in_a_scans_step_is_named() {
        let x = Tensor::<1>::ones([3], &reburn_test_support::flex());
        let slope = |x: Tensor<1>| grad(|x: Tensor<1>| x.sin().sum(), &x);
        let call = || {
            let x = slope(crate::constant(&x));
            slope(scan(|at, _: Tensor<1>| (slope(at), ()), &x, &x).0)
        };
        let traced =
            trace::record("scan", Settings::new(), &Flat::of(&x).tensors(), Methods::new(), call);
        let graph = super::link("scan", &traced.unwrap().0.recording).unwrap().graph;
        let mut holders = Vec::new();
        graph.walk(&mut |holder, node| {
            holders.extend(matches!(node.op, Op::Composite(_)).then(|| *holder == graph));
        });
        assert_eq!(holders, [false]);
    }
}

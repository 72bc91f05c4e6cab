//! Cuts a graph into the steps of a [`Body`].

use std::sync::OnceLock;

use reburn_graph::{Array, Control, Graph, Node, Op, Scalar, Type, Value};
use reburn_plan::schedule::{self, Lifetimes};
use reburn_plan::{Footprint, Region, Role, Stage, regions};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Action, Body, Cut, Loop, Step};
use super::native::Native;
use super::{Stretch, View};
use crate::Gpu;
use crate::plan::{Check, is_read_through};
use crate::rewrite::{fold_products, is_long_sort};

/// How often a tile is cut into tiles again, along another axis.
const NESTING: usize = 3;

pub struct Cutter<'a> {
    pub gpu: &'a Gpu,
    /// The bytes that a region should hold at most, if memory is short.
    pub room: Option<f64>,
    pub checks: Vec<Check>,
}

/// What is not a stretch of kernels. Zeros of the types `zeros` go among its operands, at a place.
struct Break {
    action: Action,
    args: Vec<Value>,
    zeros: (usize, Vec<Type>),
    results: Vec<Value>,
}

impl Cutter<'_> {
    /// A body that writes its last `placed` outputs where its caller says, and doesn't return them.
    pub fn body(&mut self, graph: &Graph, placed: usize, depth: usize) -> Body {
        let folded = fold_products(graph);
        let graph = folded.as_ref().unwrap_or(graph);
        let stages = match self.room.filter(|_| depth < NESTING) {
            Some(room) => regions(graph, room),
            None => vec![Stage::Whole(schedule::order(graph).collect())],
        };
        // Each break comes after a stretch of the same number, and one more stretch ends the body.
        let (mut breaks, mut stretches) = (Vec::new(), vec![Vec::new()]);
        for stage in stages {
            let nodes = match stage {
                Stage::Whole(nodes) => nodes,
                Stage::Tiled(region) => {
                    breaks.push(self.tiles(graph, &region, depth));
                    stretches.push(Vec::new());
                    continue;
                }
            };
            for node in nodes {
                if let Some(own) = self.on_its_own(graph, node, depth) {
                    breaks.push(own);
                    stretches.push(Vec::new());
                } else if !is_read_through(node) && !node.args.is_empty() {
                    stretches[breaks.len()].push(node);
                }
            }
        }
        Steps::new(graph, self).body(&stretches, breaks, placed)
    }

    fn on_its_own(&mut self, graph: &Graph, node: &Node, depth: usize) -> Option<Break> {
        let (mut args, results) = (node.args.to_vec(), Vec::from_iter(node.results()));
        let mut body = |body: &Graph| self.body(body, 0, depth);
        let action = match &node.op {
            Op::Control(Control::Checkpoint(inner)) => Action::Call(body(inner)),
            Op::Control(Control::Cond([yes, no])) => Action::Cond([body(yes), body(no)]),
            Op::Control(Control::While(op)) => {
                Action::While([body(&op.condition), body(&op.body)], op.shared)
            }
            Op::Control(Control::Callback(slot)) => Action::Callback(*slot, graph.types(&results)),
            Op::Control(Control::Scan(scan)) => {
                let stacks = graph.types(&results[scan.carry..]);
                Action::Loop(Loop {
                    bodies: vec![(self.body(&scan.body, stacks.len(), depth), scan.length)],
                    shared: scan.shared,
                    carry: scan.carry,
                    reverse: scan.reverse,
                    wholes: vec![Cut::Row; args.len() - scan.shared - scan.carry],
                    stacks: stacks.into_iter().map(|ty| (ty, Cut::Row)).collect(),
                })
            }
            Op::Control(_) | Op::Composite(_) | Op::Kernel(_) => {
                unreachable!("`{}` is lowered before an engine meets it", node.op)
            }
            _ if is_for_host(graph, node) => {
                let mut own = Graph::new();
                let inputs = own.inputs_of(&graph.types(&args));
                let outputs = own.copy_node(graph, node, &inputs).results();
                let routine = reburn_cpu::Routine::compile(&own.finish(outputs));
                Action::OnHost(Box::new(routine.expect("the two engines lack the same type")))
            }
            _ => {
                let (native, operands) = Native::of(graph, node, self.gpu)?;
                args = operands.into();
                Action::Native(Box::new(native))
            }
        };
        Some(Break { action, args, zeros: (0, Vec::new()), results })
    }

    /// A region as a loop, which carries the sums of its tiles.
    fn tiles(&mut self, graph: &Graph, region: &Region, depth: usize) -> Break {
        let cut = |&(value, role): &(Value, Role)| {
            let Role::Rows(axis) = role else { return None };
            Some(Cut::Tile { axis, len: graph.shape(value)[axis] / region.len * region.size.tile })
        };
        let by_rows = |list: &[(Value, Role)]| {
            (0..list.len()).partition::<Vec<_>, _>(|&at| cut(&list[at]).is_none())
        };
        let ((shared, wholes), (carried, stacked)) =
            (by_rows(&region.imports), by_rows(&region.exports));
        let zeros: Vec<_> =
            carried.iter().map(|&at| graph.ty(region.exports[at].0).clone()).collect();
        let mut body = |tile: &Graph| {
            let (mut g, mut args) = (Graph::new(), tile.inputs().to_vec());
            shared.iter().for_each(|&at| args[at] = g.input(tile.ty(tile.inputs()[at]).clone()));
            let carry = g.inputs_of(&zeros);
            wholes.iter().for_each(|&at| args[at] = g.input(tile.ty(tile.inputs()[at]).clone()));
            let mut results = g.inline(tile, &args);
            for (&at, total) in
                carried.iter().zip(carry).filter(|(at, _)| region.exports[**at].1 == Role::Share)
            {
                results[at] = g.add(total, results[at]);
            }
            let outputs = carried.iter().chain(&stacked).map(|&at| results[at]);
            self.body(&g.finish(outputs), stacked.len(), depth + 1)
        };
        let tiles = region.graphs.iter().zip([region.len / region.size.tile, 1]);
        let action = Action::Loop(Loop {
            bodies: tiles.filter_map(|(tile, trips)| Some((body(tile.as_ref()?), trips))).collect(),
            shared: shared.len(),
            carry: carried.len(),
            reverse: false,
            wholes: region.imports.iter().filter_map(cut).collect(),
            stacks: region
                .exports
                .iter()
                .filter_map(|own| Some((graph.ty(own.0).clone(), cut(own)?)))
                .collect(),
        });
        Break {
            action,
            args: shared.iter().chain(&wholes).map(|&at| region.imports[at].0).collect(),
            zeros: (shared.len(), zeros),
            results: carried.iter().chain(&stacked).map(|&at| region.exports[at].0).collect(),
        }
    }
}

/// Whether the CPU computes a node. Its engine also refuses the indices into an empty axis.
fn is_for_host(graph: &Graph, node: &Node) -> bool {
    let is_empty = |value: Value| graph.ty(value).count() == 0;
    match node.op {
        Op::Numeric(_) => true,
        Op::Gather { .. } => is_empty(node.args[0]) && !is_empty(node.args[1]),
        Op::Scatter { .. } => is_empty(node.result()) && !is_empty(node.args[1]),
        _ => is_long_sort(graph, node),
    }
}

/// The steps of one graph, as they are written.
struct Steps<'a, 'g> {
    graph: &'a Graph,
    cutter: &'a mut Cutter<'g>,
    steps: Vec<Step>,
    /// For each slot, the bytes that the body allocates for it, and the slot whose buffer it shows.
    slots: Vec<(usize, usize)>,
    known: FxHashMap<Value, usize>,
}

impl<'a, 'g> Steps<'a, 'g> {
    fn new(graph: &'a Graph, cutter: &'a mut Cutter<'g>) -> Self {
        let known = graph.inputs().iter().copied().zip(0..).collect();
        let slots = (0..graph.inputs().len()).map(|slot| (0, slot)).collect();
        Self { graph, cutter, steps: Vec::new(), slots, known }
    }

    fn body(mut self, stretches: &[Vec<&Node>], breaks: Vec<Break>, placed: usize) -> Body {
        let graph = self.graph;
        let (returned, placed) = graph.outputs().split_at(graph.outputs().len() - placed);
        let crossing = crossing(graph, stretches, &breaks);
        let made = |nodes: &[&Node]| {
            Vec::from_iter(
                nodes.iter().flat_map(|node| node.results()).filter(|own| crossing.contains(own)),
            )
        };
        for (nodes, Break { action, args, zeros: (place, zeros), results }) in
            stretches.iter().zip(breaks)
        {
            let bases = args.iter().map(|&arg| self.base(arg));
            let bases = bases.filter(|&base| graph.as_fill(base).is_none());
            self.kernels(made(nodes).into_iter().chain(bases).collect(), &[]);
            let mut args: Vec<_> = args.iter().map(|&arg| self.view(arg)).collect();
            let zeros: Vec<_> = zeros.iter().map(|ty| self.filled(0.0.into(), ty)).collect();
            args.splice(place..place, zeros);
            let slots = self.push(action, &args, &graph.types(&results));
            self.known.extend(results.into_iter().zip(slots));
        }
        self.kernels(returned.to_vec(), placed);
        let outputs = returned.iter().map(|output| self.known[output]).collect();
        self.finish(outputs)
    }

    /// What a value shows through strides.
    fn base(&self, value: Value) -> Value {
        let node = self.graph.producer(value);
        if !self.known.contains_key(&value) && View::can_apply(&node.op) {
            self.base(node.args[0])
        } else {
            value
        }
    }

    /// The slot of a value whose [`base`](Self::base) is known, or is one element everywhere.
    fn view(&mut self, value: Value) -> usize {
        let (node, ty) = (self.graph.producer(value), self.graph.ty(value));
        match (self.known.get(&value), &node.op) {
            (Some(&slot), _) => slot,
            (None, Op::Fill(scalar)) => self.filled(*scalar, ty),
            (None, op) => {
                let shown = self.view(node.args[0]);
                self.showing(shown, op.clone(), ty)
            }
        }
    }

    fn showing(&mut self, shown: usize, op: Op, ty: &Type) -> usize {
        let slot =
            self.push(Action::View(op, ty.shape.clone()), &[shown], std::slice::from_ref(ty))[0];
        self.slots[slot] = (0, self.slots[shown].1);
        slot
    }

    fn filled(&mut self, scalar: Scalar, ty: &Type) -> usize {
        let one = Array::from_scalars(Type::new(ty.dtype, vec![1; ty.rank()]), [scalar]);
        let types = [one.ty.clone()];
        let slot = self.push(Action::Table(one, OnceLock::new()), &[], &types)[0];
        self.showing(slot, Op::Broadcast, ty)
    }

    /// A stretch for those of these values that aren't known, and for the `placed` ones.
    fn kernels(&mut self, mut values: Vec<Value>, placed: &[Value]) {
        let mut seen = FxHashSet::default();
        values.retain(|value| !self.known.contains_key(value) && seen.insert(*value));
        if values.is_empty() && placed.is_empty() {
            return;
        }
        let outputs = [&values, placed].concat();
        let (part, inputs) = self.graph.between(|value| self.known.contains_key(&value), &outputs);
        let stretch = Stretch::new(&part, self.cutter.gpu, &mut self.cutter.checks);
        let args: Vec<_> = inputs.iter().map(|input| self.known[input]).collect();
        let action = Action::Kernels(Box::new(stretch), !placed.is_empty());
        let slots = self.push(action, &args, &self.graph.types(&values));
        self.known.extend(values.into_iter().zip(slots));
    }

    fn push(&mut self, action: Action, args: &[usize], results: &[Type]) -> Vec<usize> {
        let slots: Vec<_> = (self.slots.len()..).take(results.len()).collect();
        self.slots.extend(results.iter().map(|ty| self.cutter.gpu.bytes(ty)).zip(slots.clone()));
        let args = args.iter().map(|&slot| (slot, false)).collect();
        self.steps.push(Step { action, args, results: slots.iter().copied().map(Some).collect() });
        slots
    }

    /// Marks each slot's last use, and adds up what is held at once.
    fn finish(self, outputs: Vec<usize>) -> Body {
        let Self { mut steps, slots, .. } = self;
        let [lifetimes, of_buffers] = [false, true].map(|by_buffer| {
            let name = |slot: usize| if by_buffer { slots[slot].1 } else { slot };
            let reads = |step: &Step, visit: &mut dyn FnMut(usize)| {
                step.args.iter().for_each(|arg| visit(name(arg.0)))
            };
            Lifetimes::of(&steps, outputs.iter().map(|&slot| name(slot)), |_, _| true, reads)
        });
        let (mut held, mut footprint) = (FxHashMap::default(), Footprint::default());
        for (at, Step { action, args, results }) in steps.iter_mut().enumerate() {
            let sizes = || results.iter().flatten().map(|&slot| slots[slot].0);
            let given = Footprint {
                total: sizes().fold(0, usize::saturating_add),
                largest: sizes().max().unwrap_or(0),
            };
            let inner = action
                .bodies()
                .into_iter()
                .map(|body| body.footprint)
                .fold(Footprint::default(), either);
            let own = match action {
                Action::Kernels(stretch, _) => stretch.plan.places.footprint,
                Action::Call(_) | Action::Cond(_) => inner,
                _ => Footprint {
                    total: given.total.saturating_add(inner.total),
                    ..either(given, inner)
                },
            };
            let total = held.values().copied().fold(own.total, usize::saturating_add);
            footprint = either(footprint, Footprint { total, ..own });

            let mut ended = FxHashSet::default();
            for (slot, is_last) in args.iter_mut().rev() {
                *is_last = lifetimes.ends_at(*slot, at) && ended.insert(*slot);
            }
            held.retain(|&slot, _| !of_buffers.ends_at(slot, at));
            results
                .iter_mut()
                .for_each(|slot| *slot = slot.filter(|&slot| lifetimes.is_used(slot)));
            held.extend(
                results.iter().flatten().map(|&slot| (slot, slots[slot].0)).filter(|own| own.1 > 0),
            );
        }
        Body { slots: slots.len(), steps, outputs, footprint }
    }
}

/// The values that are read after their own stretch has ended.
fn crossing(graph: &Graph, stretches: &[Vec<&Node>], breaks: &[Break]) -> FxHashSet<Value> {
    let of_breaks: FxHashSet<_> = breaks.iter().flat_map(|own| &own.results).collect();
    let homes = stretches.iter().enumerate().flat_map(|(at, nodes)| {
        nodes.iter().flat_map(|node| node.results()).map(move |value| (value, at))
    });
    let homes: FxHashMap<_, _> = homes.collect();
    let mut crossing = FxHashSet::default();
    for (at, nodes) in stretches.iter().enumerate() {
        let after = breaks.get(at).map_or(graph.outputs(), |own| &own.args);
        for mut value in nodes.iter().flat_map(|node| &node.args).chain(after).copied() {
            // Each stretch makes its own views.
            while is_read_through(graph.producer(value)) && !of_breaks.contains(&value) {
                value = graph.producer(value).args[0];
            }
            crossing.extend(homes.get(&value).filter(|&&home| home != at).map(|_| value));
        }
    }
    crossing
}

fn either(a: Footprint, b: Footprint) -> Footprint {
    Footprint { total: a.total.max(b.total), largest: a.largest.max(b.largest) }
}

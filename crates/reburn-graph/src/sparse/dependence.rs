//! Which elements of a product can depend on which elements of its seed, whatever the other inputs.
//!
//! A product is linear in its seed, so where there is no dependence the Jacobian is zero. Every kind
//! of dependence is followed, that through masks, indices and predicates too, so the answer holds
//! for a solver that reaches its linear result by iterating.

use std::rc::Rc;

use super::marks::Marks;
use super::sets::{Limits, Set, Sets};
use super::{Pattern, rules};
use crate::{Array, Control, Graph, Node, Op, Scan, Type, While, evaluate};

/// The interpreter takes about as long for one element as the analysis does for so many.
const INTERPRETED: usize = 8;

/// A value that would take the interpreter more steps than this counts as unknown.
const MAX_EVALUATED: usize = 1 << 24;

/// What is known of a value.
#[derive(Clone)]
pub(super) struct Fact {
    pub marks: Marks,
    elements: Elements,
}

#[derive(Clone)]
enum Elements {
    Unknown,
    /// One for all, as an array of rank zero.
    Fill(Rc<Array>),
    Table(Rc<Array>),
}

impl Fact {
    fn unknown(marks: Marks) -> Self {
        Self { marks, elements: Elements::Unknown }
    }

    fn table(array: Array) -> Self {
        Self { marks: Marks::of(&array), elements: Elements::Table(Rc::new(array)) }
    }

    /// Whether the elements are the same for all inputs.
    pub fn is_known(&self) -> bool {
        !matches!(self.elements, Elements::Unknown)
    }

    /// The elements, if they are known.
    pub fn array(&self, ty: &Type) -> Option<Rc<Array>> {
        match &self.elements {
            Elements::Unknown => None,
            Elements::Table(array) => Some(array.clone()),
            Elements::Fill(one) => {
                let all = std::iter::repeat_n(one.get(0), ty.count());
                Some(Rc::new(Array::from_scalars(ty.clone(), all)))
            }
        }
    }

    fn row(&self, ty: &Type, row: usize) -> Self {
        let range = row * ty.count()..(row + 1) * ty.count();
        match &self.elements {
            Elements::Table(all) => {
                Self::table(Array::from_scalars(ty.clone(), range.map(|at| all.get(at))))
            }
            _ => Self { marks: self.marks.picked(|| range.collect()), ..self.clone() },
        }
    }
}

/// A column for each element of the only output, with the elements of the last input that it reads.
/// The graph is as an engine takes it.
pub(super) fn reads(product: &Graph, limits: Limits) -> Option<Pattern> {
    let (mut sets, (&seed, others)) = (Sets::new(limits), product.inputs().split_last()?);
    let [seeds, results] = [seed, product.outputs()[0]].map(|x| product.ty(x).count());
    sets.spend_on_array(seeds.max(results))?;
    let own = (0..seeds as u32).map(|member| sets.of(&[member])).collect::<Option<_>>()?;
    let mut args = vec![Fact::unknown(Marks::Same(Set::EMPTY)); others.len()];
    args.push(Fact::unknown(Marks::new(own)));
    let marks = follow(&mut sets, product, args)?.remove(0).marks;

    // Counted first, so that too many are refused before any is written.
    for at in 0..results {
        let len = sets.members(marks.at(at))?.len();
        sets.store(len)?;
    }
    let mut pattern = Pattern::new(seeds);
    for at in 0..results {
        pattern.push_column(sets.members(marks.at(at))?.iter().map(|&member| member as usize));
    }
    Some(pattern)
}

fn follow(sets: &mut Sets, graph: &Graph, args: Vec<Fact>) -> Option<Vec<Fact>> {
    let (mut facts, mut reads) = (vec![None; graph.value_count()], vec![0; graph.value_count()]);
    let operands = graph.operations().flat_map(|node| &node.args);
    operands.chain(graph.outputs()).for_each(|value| reads[value.index()] += 1_u32);
    graph.inputs().iter().zip(args).for_each(|(input, fact)| facts[input.index()] = Some(fact));
    let mut read = |facts: &mut [Option<Fact>], values: &[crate::Value]| {
        let one = |value: &crate::Value| {
            let (fact, left) = (&mut facts[value.index()], &mut reads[value.index()]);
            *left -= 1;
            if *left == 0 { fact.take() } else { fact.clone() }.expect("a value is defined first")
        };
        values.iter().map(one).collect::<Vec<_>>()
    };
    for node in graph.operations() {
        sets.spend(1)?;
        let args = read(&mut facts, &node.args);
        let results = match &node.op {
            Op::Control(op) => control(sets, op, args, &graph.result_types(node))?,
            _ => primitive(sets, graph, node, &args)?,
        };
        node.results().zip(results).for_each(|(value, fact)| facts[value.index()] = Some(fact));
    }
    Some(read(&mut facts, graph.outputs()))
}

fn primitive(sets: &mut Sets, graph: &Graph, node: &Node, args: &[Fact]) -> Option<Vec<Fact>> {
    let types = graph.result_types(node);
    let operands: Vec<_> = node.args.iter().map(|&arg| graph.ty(arg)).collect();
    if let Op::Fill(scalar) = node.op {
        let one = Array::from_scalars(Type::new(types[0].dtype, []), [scalar]);
        return Some(vec![Fact { marks: Marks::of(&one), elements: Elements::Fill(one.into()) }]);
    }
    let steps = interpreted_steps(&node.op, &operands, types[0]);
    if args.iter().all(Fact::is_known) && steps <= MAX_EVALUATED {
        sets.spend(INTERPRETED * steps)?;
        let arrays: Vec<_> = args.iter().zip(&operands).filter_map(|(x, ty)| x.array(ty)).collect();
        let arrays: Vec<_> = arrays.iter().map(Rc::as_ref).collect();
        // A bad index is left for the run to report.
        if let Ok(results) = evaluate(&node.op, &arrays, &types) {
            return Some(results.into_iter().map(Fact::table).collect());
        }
    }
    let marks = |ty: &&Type| rules::marks(sets, &node.op, args, &operands, ty).map(Fact::unknown);
    types.iter().map(marks).collect()
}

/// An upper bound of what [`evaluate`] does.
fn interpreted_steps(op: &Op, operands: &[&Type], result: &Type) -> usize {
    let largest = operands.iter().map(|ty| ty.count()).max().unwrap_or(0);
    match *op {
        Op::Slice(_) | Op::Gather { .. } => result.count(),
        Op::Concat { .. } => result.count().saturating_mul(operands.len().div_ceil(INTERPRETED)),
        Op::Sort { axis, .. } | Op::CumSum { axis } => largest.saturating_mul(result.shape[axis]),
        Op::Contract(_) => largest.saturating_mul(result.count()),
        _ => largest.max(result.count()),
    }
}

fn control(sets: &mut Sets, op: &Control, args: Vec<Fact>, types: &[&Type]) -> Option<Vec<Fact>> {
    match op {
        Control::Checkpoint(body) => follow(sets, body, args),
        Control::Cond([yes, no]) if args[0].is_known() => {
            follow(sets, if args[0].marks.at(0) == Set::ZERO { no } else { yes }, args[1..].into())
        }
        Control::Cond(branches) => {
            let [yes, no] = branches.each_ref().map(|body| follow(sets, body, args[1..].into()));
            either(sets, args[0].marks.at(0), [&yes?, &no?], types)
        }
        Control::Scan(op) => scan(sets, op, args),
        Control::While(op) => while_loop(sets, op, args, types),
        _ => {
            let all = rules::everything(sets, &args)?;
            Some(vec![Fact::unknown(Marks::Same(all)); types.len()])
        }
    }
}

/// Values that are those of one side or the other, as an element with the set `predicate` decides.
fn either(
    sets: &mut Sets,
    predicate: Set,
    sides: [&[Fact]; 2],
    types: &[&Type],
) -> Option<Vec<Fact>> {
    let one = |((a, b), ty): ((&Fact, &Fact), &&Type)| {
        rules::spend_on(sets, [&a.marks, &b.marks], ty)?;
        let chosen = |[a, b]: [Set; 2]| rules::chosen(sets, predicate.any(), a, b);
        Marks::zip([&a.marks, &b.marks], ty.count(), chosen).map(Fact::unknown)
    };
    sides[0].iter().zip(sides[1]).zip(types).map(one).collect()
}

fn scan(sets: &mut Sets, op: &Scan, mut args: Vec<Fact>) -> Option<Vec<Fact>> {
    let (body, fixed) = (&op.body, op.shared + op.carry);
    let (xs, x_types) = (args.split_off(fixed), body.types(&body.inputs()[fixed..]));
    let mut rows = Vec::new();
    for step in 0..op.length {
        let i = if op.reverse { op.length - 1 - step } else { step };
        sets.spend(1 + x_types.iter().map(Type::count).sum::<usize>())?;
        let row = xs.iter().zip(&x_types).map(|(x, ty)| x.row(ty, i));
        let mut carry = follow(sets, body, args.iter().cloned().chain(row).collect())?;
        rows.push(carry.drain(op.carry..).map(|y| y.marks).collect::<Vec<_>>());
        args.splice(op.shared.., carry);
    }
    if op.reverse {
        rows.reverse();
    }
    for (k, &y) in body.outputs()[op.carry..].iter().enumerate() {
        let count = body.ty(y).count();
        sets.spend_on_array(count.saturating_mul(op.length))?;
        let stack = rows.iter().flat_map(|row| (0..count).map(|at| row[k].at(at)));
        args.push(Fact::unknown(Marks::new(stack.collect())));
    }
    Some(args.split_off(op.shared))
}

/// The carry after any number of steps. Sets only grow, so they are settled once none has.
fn while_loop(
    sets: &mut Sets,
    op: &While,
    mut args: Vec<Fact>,
    types: &[&Type],
) -> Option<Vec<Fact>> {
    args[op.shared..].iter_mut().for_each(|fact| fact.elements = Elements::Unknown);
    loop {
        let predicate = follow(sets, &op.condition, args.clone())?[0].marks.at(0);
        let next = follow(sets, &op.body, args.clone())?;
        let next = either(sets, predicate, [&args[op.shared..], &next], types)?;
        let mut has_grown = false;
        for ((old, new), ty) in args[op.shared..].iter().zip(&next).zip(types) {
            Marks::zip([&old.marks, &new.marks], ty.count(), |[old, new]| {
                has_grown |= (old == Set::ZERO) != (new == Set::ZERO)
                    || (old != new && sets.members(old)?.len() < sets.members(new)?.len());
                Some(new)
            })?;
        }
        if !has_grown {
            return Some(next);
        }
        args.splice(op.shared.., next);
    }
}

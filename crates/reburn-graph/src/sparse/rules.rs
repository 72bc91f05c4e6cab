//! What each element of a primitive's result depends on. A primitive with no rule here reads everything.

use super::dependence::Fact;
use super::marks::Marks;
use super::sets::{Set, Sets};
use crate::positions::{Strides, is_view, sources, spanned, strides, walk};
use crate::{
    Array, Binary, Contraction, DType, Op, Reduction, Scalar, Shape, Span, Type, Unary, evaluate,
};

/// A larger product is not searched for the terms that zeros take out of it.
const MAX_TERMS: usize = 1 << 28;

/// The marks of a result of type `ty`.
pub(super) fn marks(
    sets: &mut Sets,
    op: &Op,
    args: &[Fact],
    types: &[&Type],
    ty: &Type,
) -> Option<Marks> {
    let (count, shape) = (ty.count(), &ty.shape[..]);
    if count == 0 || args.is_empty() {
        return Some(Marks::Same(Set::EMPTY));
    }
    let (x, from) = (&args[0].marks, &types[0].shape[..]);
    if matches!(op, Op::Reshape | Op::Cast | Op::StopGradient | Op::Unary(Unary::Neg)) {
        return Some(x.clone());
    }
    spend_on(sets, args.iter().map(|arg| &arg.marks), ty)?;
    let any = |marks: &Marks| Marks::zip([marks], count, |[set]| Some(set.any()));
    match op {
        _ if is_view(op) => Some(x.picked(|| sources(op, from, shape))),
        Op::Unary(_) => any(x),
        Op::Binary(_) | Op::Compare(_) => {
            Marks::zip([x, &args[1].marks], count, |[a, b]| match op {
                Op::Binary(Binary::Add | Binary::Sub | Binary::Or) => sets.union(a, b),
                Op::Binary(Binary::Mul | Binary::And) => times(sets, a, b),
                Op::Binary(Binary::Div) => times(sets, a, b.any()),
                _ => sets.union(a, b).map(Set::any),
            })
        }
        Op::Select => Marks::zip([x, &args[1].marks, &args[2].marks], count, |[mask, a, b]| {
            if args[0].is_known() && mask != Set::ZERO { Some(a) } else { chosen(sets, mask, a, b) }
        }),
        Op::Pad(spans) => laid(sets, [(x, from, spans.to_vec())], shape),
        &Op::Concat { axis } => {
            let parts = args.iter().zip(types).scan(0, |end, (part, ty)| {
                let mut spans = vec![Span::ALL; shape.len()];
                (spans[axis].start, *end) = (*end, *end + ty.shape[axis]);
                Some((&part.marks, &ty.shape[..], spans))
            });
            laid(sets, parts, shape)
        }
        Op::Unfold(_) | Op::Fold(_) if x.is_same() => Some(x.clone()),
        Op::Unfold(_) => {
            let read = |at: Option<usize>| at.map_or(Set::ZERO, |at| x.at(at));
            Some(Marks::new(windowed(op, from, shape).into_iter().map(read).collect()))
        }
        Op::Fold(windows) => {
            added(sets, x, windowed(&Op::Unfold(windows.clone()), shape, from), count)
        }
        Op::Reduce(Reduction::Sum, _) => x.merged(sets, from, shape),
        Op::Reduce(..) | Op::ArgExtreme(..) => any(&x.merged(sets, from, shape)?),
        &Op::Sort { axis, .. } => {
            let lines = ty.with_len(axis, 1).shape;
            any(&x.merged(sets, from, &lines)?.spread(&lines, shape))
        }
        Op::CumSum { .. } if x.is_same() => Some(x.clone()),
        &Op::CumSum { axis } => {
            let (mut sums, stride) = (Vec::new(), shape[axis + 1..].iter().product::<usize>());
            for at in 0..count {
                let is_first = (at / stride).is_multiple_of(shape[axis]);
                sums.push(
                    sets.union(if is_first { Set::ZERO } else { sums[at - stride] }, x.at(at))?,
                );
            }
            Some(Marks::new(sums))
        }
        Op::Contract(labels) => contract(sets, labels, [x, &args[1].marks], types, shape),
        &Op::Gather { axis } => {
            if !x.is_same()
                && let Some(places) = indexed(&args[1], types[1], types[0], axis)
            {
                return Some(x.picked(|| places));
            }
            let lines = types[0].with_len(axis, 1).shape;
            let all = x.merged(sets, from, &lines)?.spread(&lines, shape);
            Marks::zip([&all, &args[1].marks], count, |[x, index]| times(sets, x, index.any()))
        }
        &Op::Scatter { axis, reduction } => {
            let sums = if args[1].is_known()
                && sets.spend_on_array(count.max(types[0].count())).is_some()
                && let Some(places) = indexed(&args[1], types[1], ty, axis)
            {
                added(sets, x, places.into_iter().map(Some).collect(), count)?
            } else {
                let (both, lines) = ([x, &args[1].marks], ty.with_len(axis, 1).shape);
                let updates =
                    Marks::zip(both, types[0].count(), |[x, index]| sets.union(x, index))?;
                updates.merged(sets, from, &lines)?.spread(&lines, shape)
            };
            if reduction == Reduction::Sum { Some(sums) } else { any(&sums) }
        }
        Op::Numeric(_) => {
            args.iter().zip(types).try_fold(Marks::Same(Set::EMPTY), |all, (x, own)| {
                let matrices = [&own.shape[..own.rank() - 2], &[1, 1]].concat();
                let each = x.marks.merged(sets, &own.shape, &matrices)?.spread(&matrices, shape);
                Marks::zip([&all, &each], count, |[a, b]| sets.union(a, b))
            })
        }
        _ => everything(sets, args).map(Marks::Same),
    }
}

/// Counts the elements of a result, unless one set will do for all of them.
pub(super) fn spend_on<'a>(
    sets: &mut Sets,
    operands: impl IntoIterator<Item = &'a Marks>,
    ty: &Type,
) -> Option<()> {
    sets.spend_on_array(if operands.into_iter().all(Marks::is_same) { 1 } else { ty.count() })
}

/// The set of an element that may read all of `args`.
pub(super) fn everything(sets: &mut Sets, args: &[Fact]) -> Option<Set> {
    args.iter().try_fold(Set::EMPTY, |all, arg| {
        let own = arg.marks.total(sets)?;
        sets.union(all, own)
    })
}

/// The set of `a` where a mask holds and `b` elsewhere.
pub(super) fn chosen(sets: &mut Sets, mask: Set, a: Set, b: Set) -> Option<Set> {
    if mask == Set::ZERO {
        return Some(b);
    }
    let either = sets.union(a, b)?;
    times(sets, either, mask)
}

/// A product with a zero is no entry of the Jacobian, even where the other factor is not finite.
fn times(sets: &mut Sets, a: Set, b: Set) -> Option<Set> {
    if a == Set::ZERO || b == Set::ZERO { Some(Set::ZERO) } else { sets.union(a, b) }
}

/// Zeros of `shape`, with parts of their own shapes at some spans.
fn laid<'a>(
    sets: &mut Sets,
    parts: impl IntoIterator<Item = (&'a Marks, &'a [usize], Vec<Span>)>,
    shape: &[usize],
) -> Option<Marks> {
    let count = shape.iter().product();
    sets.spend_on_array(count)?;
    let mut all = vec![Set::ZERO; count];
    for (part, own, spans) in parts {
        spanned(&spans, own, shape)
            .into_iter()
            .enumerate()
            .for_each(|(i, at)| all[at] = part.at(i));
    }
    Some(Marks::new(all))
}

/// `count` sums, with each element of `x` a term of its target.
fn added(sets: &mut Sets, x: &Marks, targets: Vec<Option<usize>>, count: usize) -> Option<Marks> {
    sets.spend(targets.len())?;
    let mut sums = vec![Set::ZERO; count];
    for (i, target) in targets.into_iter().enumerate().filter_map(|(i, at)| Some((i, at?))) {
        sums[target] = sets.union(sums[target], x.at(i))?;
    }
    Some(Marks::new(sums))
}

/// For each element of the windows, its position in the whole, unless it is padding.
fn windowed(unfold: &Op, whole: &[usize], windows: &[usize]) -> Vec<Option<usize>> {
    let ty = Type::new(DType::I64, whole);
    let numbers = Array::from_scalars(ty.clone(), (1..=ty.count() as i64).map(Scalar::Int));
    let read = evaluate(unfold, &[&numbers], &[&Type::new(DType::I64, windows)]);
    let read = read.expect("windows have no indices to refuse").remove(0);
    read.scalars().map(|number| (number.to_i64() as usize).checked_sub(1)).collect()
}

/// The position in a table that each index names, if all are known and in range.
fn indexed(indices: &Fact, ty: &Type, table: &Type, axis: usize) -> Option<Vec<usize>> {
    let (indices, mut strides) = (indices.array(ty)?, strides(&table.shape));
    let stride = std::mem::take(&mut strides[axis]) as usize;
    let place = |(line, index): (usize, Scalar)| {
        let index = usize::try_from(index.to_i64()).ok().filter(|&i| i < table.shape[axis])?;
        Some(line + index * stride)
    };
    walk(&ty.shape, &strides, 0).into_iter().zip(indices.scalars()).map(place).collect()
}

fn contract(
    sets: &mut Sets,
    labels: &Contraction,
    [a, b]: [&Marks; 2],
    types: &[&Type],
    shape: &[usize],
) -> Option<Marks> {
    let lists = [&labels.lhs, &labels.rhs];
    // How far each of some labels moves in an array of `own` shape with an operand's labels.
    let moves = |side: usize, own: &[usize], along: &[usize]| -> Strides {
        let (strides, axis) = (strides(own), |label| lists[side].iter().position(|it| it == label));
        along.iter().map(|label| axis(label).map_or(0, |axis| strides[axis])).collect()
    };
    let summed = labels.lhs.iter().zip(&types[0].shape).filter(|(it, _)| !labels.out.contains(it));
    let (summed, lens): (Shape, Shape) = summed.map(|(&label, &len)| (label, len)).unzip();
    let count: usize = shape.iter().product();

    let has_gaps = (a.has_holes() && !b.is_same()) || (b.has_holes() && !a.is_same());
    let terms = lens.iter().fold(count, |terms, &len| terms.saturating_mul(len));
    if has_gaps && terms <= MAX_TERMS {
        sets.spend(terms)?;
        let [starts, offsets] =
            [(shape, &labels.out), (&lens[..], &summed)].map(|(shape, along)| {
                [0, 1].map(|side| walk(shape, &moves(side, &types[side].shape, along), 0))
            });
        let sum = |(i, j): (&usize, &usize)| {
            let pairs = offsets[0].iter().zip(&offsets[1]).map(|(k, l)| [a.at(i + k), b.at(j + l)]);
            sets.union_of(&mut pairs.filter(|pair| !pair.contains(&Set::ZERO)).flatten().collect())
        };
        return starts[0].iter().zip(&starts[1]).map(sum).collect::<Option<_>>().map(Marks::new);
    }
    let [a, b] = [(0, a), (1, b)].map(|(side, x)| {
        let own = &types[side].shape;
        let len = |(label, &len)| if summed.contains(label) { 1 } else { len };
        let kept: Shape = lists[side].iter().zip(own).map(len).collect();
        let lines = x.merged(sets, own, &kept)?;
        Some(lines.picked(|| walk(shape, &moves(side, &kept, &labels.out), 0)))
    });
    Marks::zip([&a?, &b?], count, |[a, b]| times(sets, a, b))
}

//! Each primitive, one element at a time.

use std::cmp::Ordering;

use smallvec::smallvec;

use crate::{
    Array, Binary, Compare, Contraction, Extreme, Op, Reduction, Results, RunError, Scalar, Shape,
    Span, Type, Window, interpret, scalar,
};

/// The results, of these types, of one primitive or composite.
///
/// # Panics
///
/// For an input or a control operation.
pub fn evaluate(op: &Op, args: &[&Array], types: &[&Type]) -> Result<Results<Array>, RunError> {
    let ty = types[0];
    let each =
        |f: &dyn Fn(usize) -> Scalar| Array::from_scalars(ty.clone(), (0..ty.count()).map(f));
    let at =
        |f: &dyn Fn(Shape) -> Scalar| Array::from_scalars(ty.clone(), indices(&ty.shape).map(f));
    let x = || args[0];
    let only = match op {
        Op::Input | Op::Control(_) => panic!("`{op}` is not a primitive"),
        Op::Fill(scalar) => each(&|_| *scalar),
        Op::Iota { axis } => at(&|index| Scalar::Int(index[*axis] as i64)),
        Op::Constant(array) => (**array).clone(),
        Op::Unary(op) => each(&|i| scalar::unary(*op, x().get(i), ty.dtype)),
        Op::Binary(op) => each(&|i| scalar::binary(*op, x().get(i), args[1].get(i), ty.dtype)),
        Op::Compare(op) => {
            each(&|i| scalar::compare(*op, x().get(i), args[1].get(i), x().ty.dtype).into())
        }
        Op::Select => each(&|i| args[if x().get(i).to_bool() { 1 } else { 2 }].get(i)),
        Op::Cast => each(&|i| scalar::cast(x().get(i), x().ty.dtype, ty.dtype)),
        Op::StopGradient | Op::Reshape => each(&|i| x().get(i)),
        Op::Permute(axes) => at(&|index| {
            let mut source = index.clone();
            axes.iter().zip(index).for_each(|(&axis, i)| source[axis] = i);
            read(x(), &source)
        }),
        Op::Broadcast => at(&|index| read(x(), &index)),
        Op::Flip(axes) => at(&|mut index| {
            axes.iter().for_each(|&axis| index[axis] = ty.shape[axis] - 1 - index[axis]);
            read(x(), &index)
        }),
        Op::Slice(spans) => at(&|index| read(x(), &spanned(spans, &index))),
        Op::Pad(spans) => {
            combine(Reduction::Sum, x(), ty, |index| Ok(Some(spanned(spans, &index))))?
        }
        Op::Concat { axis } => at(&|mut index| {
            let mut parts = args;
            while index[*axis] >= parts[0].ty.shape[*axis] {
                index[*axis] -= parts[0].ty.shape[*axis];
                parts = &parts[1..];
            }
            read(parts[0], &index)
        }),
        Op::Unfold(windows) => at(&|index| {
            windowed(windows, index, &x().ty.shape).map_or(Scalar::Int(0), |i| read(x(), &i))
        }),
        Op::Fold(windows) => {
            combine(Reduction::Sum, x(), ty, |index| Ok(windowed(windows, index, &ty.shape)))?
        }
        Op::Reduce(reduction, _) => combine(*reduction, x(), ty, |index| Ok(Some(index)))?,
        Op::ArgExtreme(extreme, axis) => at(&|index| {
            let line = line(x(), index, *axis);
            let first = line.iter().position(|value| value.to_f64().is_nan());
            let order = sorted(&line, x(), *extreme == Extreme::Max);
            Scalar::Int(first.or(order.first().copied()).unwrap_or(0) as i64)
        }),
        Op::Sort { axis, descending } => {
            let sources = indices(&ty.shape).map(|index| {
                let (rank, line) = (index[*axis], line(x(), index, *axis));
                let source = sorted(&line, x(), *descending)[rank];
                (line[source], Scalar::Int(source as i64))
            });
            let (values, positions): (Vec<_>, Vec<_>) = sources.unzip();
            return Ok(smallvec![
                Array::from_scalars(ty.clone(), values),
                Array::from_scalars(types[1].clone(), positions)
            ]);
        }
        Op::CumSum { axis } => at(&|index| {
            let len = index[*axis] + 1;
            let terms = line(x(), index, *axis).into_iter().take(len);
            terms
                .reduce(|a, b| wide(Binary::Add, a, b, ty))
                .expect("a prefix holds its last element")
        }),
        Op::Contract(labels) => contract(labels, x(), args[1], ty),
        Op::Numeric(op) => return op.evaluate(args, types),
        Op::Gather { axis } => {
            let source = |index| indexed(args[1], index, *axis, &x().ty).map(|i| read(x(), &i));
            let elements: Result<Vec<_>, _> = indices(&ty.shape).map(source).collect();
            Array::from_scalars(ty.clone(), elements?)
        }
        Op::Scatter { axis, reduction } => {
            combine(*reduction, x(), ty, |index| indexed(args[1], index, *axis, ty).map(Some))?
        }
        Op::Composite(_) => {
            return Ok(args[args.len() - types.len()..].iter().map(|&x| x.clone()).collect());
        }
        Op::Kernel(op) => {
            let (types, args): (Vec<_>, Vec<_>) =
                args.iter().map(|&x| (x.ty.clone(), x.clone())).unzip();
            return Ok(interpret(&op.decomposition(&types), &args)?.into());
        }
    };
    Ok(smallvec![only])
}

/// Every index of a shape, in row-major order.
fn indices(shape: &[usize]) -> impl Iterator<Item = Shape> + '_ {
    (0..shape.iter().product()).map(move |mut position: usize| {
        let mut index = Shape::from_slice(shape);
        for i in index.iter_mut().rev() {
            (position, *i) = (position / *i, position % *i);
        }
        index
    })
}

/// The row-major position of an index. Axes of length one broadcast.
fn position(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(index).fold(0, |at, (&len, &i)| at * len + if len == 1 { 0 } else { i })
}

fn read(x: &Array, index: &[usize]) -> Scalar {
    x.get(position(&x.ty.shape, index))
}

fn line(x: &Array, mut index: Shape, axis: usize) -> Vec<Scalar> {
    let element = |i| {
        index[axis] = i;
        read(x, &index)
    };
    (0..x.ty.shape[axis]).map(element).collect()
}

fn sorted(line: &[Scalar], x: &Array, descending: bool) -> Vec<usize> {
    let less = |a: Scalar, b: Scalar| {
        scalar::compare(Compare::Lt, a, b, x.ty.dtype)
            || (b.to_f64().is_nan() && !a.to_f64().is_nan())
    };
    let mut order: Vec<_> = (0..line.len()).collect();
    order.sort_by(|&i, &j| {
        let ascending: Ordering = less(line[j], line[i]).cmp(&less(line[i], line[j]));
        if descending { ascending.reverse() } else { ascending }
    });
    order
}

fn spanned(spans: &[Span], index: &[usize]) -> Shape {
    spans.iter().zip(index).map(|(span, i)| span.start + i * span.step).collect()
}

fn windowed(windows: &[Window], mut index: Shape, shape: &[usize]) -> Option<Shape> {
    for (k, window) in windows.iter().enumerate() {
        let padded = index[window.axis] * window.stride + index[shape.len() + k] * window.dilation;
        index[window.axis] =
            padded.checked_sub(window.padding).filter(|&i| i < shape[window.axis])?;
    }
    index.truncate(shape.len());
    Some(index)
}

fn indexed(indices: &Array, mut at: Shape, axis: usize, ty: &Type) -> Result<Shape, RunError> {
    let (index, len) = (read(indices, &at).to_i64(), ty.shape[axis]);
    let inside = usize::try_from(index).ok().filter(|&i| i < len);
    at[axis] = inside.ok_or(RunError::IndexOutOfRange { index, len })?;
    Ok(at)
}

/// Combines each element of `x` into the place that `target` names for it.
fn combine(
    reduction: Reduction,
    x: &Array,
    ty: &Type,
    target: impl Fn(Shape) -> Result<Option<Shape>, RunError>,
) -> Result<Array, RunError> {
    let mut totals = vec![scalar::identity(reduction, ty.dtype); ty.count()];
    for (index, element) in indices(&x.ty.shape).zip(x.scalars()) {
        if let Some(index) = target(index)? {
            let total = &mut totals[position(&ty.shape, &index)];
            *total = wide(reduction.binary(), *total, element, ty);
        }
    }
    Ok(Array::from_scalars(ty.clone(), totals))
}

/// Floats accumulate in f64 and round once.
fn wide(op: Binary, a: Scalar, b: Scalar, ty: &Type) -> Scalar {
    match a {
        Scalar::Float(a) => Scalar::Float(scalar::binary_float(op, a, b.to_f64())),
        _ => scalar::binary(op, a, b, ty.dtype),
    }
}

fn contract(labels: &Contraction, a: &Array, b: &Array, ty: &Type) -> Array {
    let mut lens: Shape = smallvec![1; labels.fresh_label()];
    for (list, x) in [(&labels.lhs, a), (&labels.rhs, b)] {
        list.iter().zip(&x.ty.shape).for_each(|(&label, &len)| lens[label] = len);
    }
    let mut totals = vec![scalar::identity(Reduction::Sum, ty.dtype); ty.count()];
    for index in indices(&lens) {
        let pick = |list: &[usize]| list.iter().map(|&label| index[label]).collect::<Shape>();
        let term = wide(Binary::Mul, read(a, &pick(&labels.lhs)), read(b, &pick(&labels.rhs)), ty);
        let total = &mut totals[position(&ty.shape, &pick(&labels.out))];
        *total = wide(Binary::Add, *total, term, ty);
    }
    Array::from_scalars(ty.clone(), totals)
}

//! The derivative of each primitive along a tangent. `None` is a tangent known to be zero.

use std::f64::consts::FRAC_2_SQRT_PI;

use smallvec::smallvec;

use super::add;
use crate::{Binary, Compare, DType, Extreme, Graph, Op, Reduction, Results, Unary, Value, rely};

/// Whether a float result of `op` can vary with its operands.
pub(crate) fn is_differentiable(op: &Op) -> bool {
    use Unary::{Ceil, Floor, Round, Sign, Trunc};
    !matches!(op, Op::StopGradient | Op::Unary(Sign | Floor | Ceil | Round | Trunc))
}

/// The tangent of each of `ys = op(args)`. What this emits is linear in `tangents`, and transposable.
pub(crate) fn tangents(
    g: &mut Graph,
    op: &Op,
    args: &[Value],
    ys: &[Value],
    tangents: &[Option<Value>],
) -> Results<Option<Value>> {
    match *op {
        _ if tangents.iter().all(Option::is_none) => smallvec![None; ys.len()],
        Op::Composite(_) => tangents[args.len() - ys.len()..].into(),
        Op::Numeric(op) => op.tangents(g, args, ys, tangents),
        Op::Sort { axis, .. } => smallvec![tangents[0].map(|dx| g.gather(dx, ys[1], axis)), None],
        _ => smallvec![only_tangent(g, op, args, ys[0], tangents)],
    }
}

/// [`tangents`] for the primitives with one result.
fn only_tangent(
    g: &mut Graph,
    op: &Op,
    args: &[Value],
    y: Value,
    tangents: &[Option<Value>],
) -> Option<Value> {
    if !g.dtype(y).is_float() || !is_differentiable(op) {
        return None;
    }
    let ty = g.ty(y).clone();
    match op {
        Op::Input | Op::Fill(_) | Op::Iota { .. } | Op::Constant(_) | Op::StopGradient => None,
        Op::Compare(_) | Op::ArgExtreme(..) => None,
        Op::Unary(op) => unary(g, *op, args[0], y, tangents[0]?),
        Op::Binary(op) => binary(g, *op, [args[0], args[1]], y, [tangents[0], tangents[1]]),
        Op::Select => Some(select(g, args[0], tangents[1], tangents[2], y)),
        Op::Cast
        | Op::Reshape
        | Op::Permute(_)
        | Op::Broadcast
        | Op::Flip(_)
        | Op::Slice(_)
        | Op::Pad(_)
        | Op::Unfold(_)
        | Op::Fold(_)
        | Op::Reduce(Reduction::Sum, _)
        | Op::CumSum { .. } => Some(g.push(op.clone(), &[tangents[0]?], ty)),
        Op::Concat { axis } => {
            let parts: Vec<_> =
                tangents.iter().zip(args).map(|(&t, &x)| g.or_zeros(t, x)).collect();
            Some(g.concat(&parts, *axis))
        }
        Op::Reduce(Reduction::Max, axes) => {
            Some(extreme(g, Extreme::Max, axes, args[0], tangents[0]?))
        }
        Op::Reduce(Reduction::Min, axes) => {
            Some(extreme(g, Extreme::Min, axes, args[0], tangents[0]?))
        }
        Op::Contract(labels) => {
            let left = tangents[0].map(|da| g.contract(da, args[1], labels.clone()));
            let right = tangents[1].map(|db| g.contract(args[0], db, labels.clone()));
            add(g, left, right)
        }
        Op::Gather { .. } | Op::Scatter { reduction: Reduction::Sum, .. } => {
            Some(g.push(op.clone(), &[tangents[0]?, args[1]], ty))
        }
        // Updates that tie for an element share its derivative equally.
        &Op::Scatter { axis, reduction: Reduction::Max | Reduction::Min } => {
            let best = g.gather(y, args[1], axis);
            let won = g.compare(Compare::Eq, args[0], best);
            let total = |g: &mut Graph, x| g.scatter(Reduction::Sum, x, args[1], axis, &ty.shape);
            let (ones, kept) = (g.cast(won, ty.dtype), g.keep(won, tangents[0]?));
            let (winners, sum) = (total(g, ones), total(g, kept));
            let winners = g.binary_scalar(Binary::Max, winners, 1.0);
            Some(g.div(sum, winners))
        }
        Op::Sort { .. } | Op::Numeric(_) | Op::Composite(_) => {
            unreachable!("`tangents` has the rule of `{op}`")
        }
        Op::Kernel(_) => unreachable!("no transform follows an engine's choice"),
        Op::Control(_) => unreachable!("each transform handles control operations itself"),
    }
}

fn unary(g: &mut Graph, op: Unary, x: Value, y: Value, dx: Value) -> Option<Value> {
    enum Slope {
        Times(Value),
        Over(Value),
    }
    use Slope::{Over, Times};
    // `square_plus(g, v, s, c)` is s·v² + c.
    let square_plus = |g: &mut Graph, v, sign: f64, term: f64| {
        let (square, term) = (g.mul(v, v), g.fill_like(term, v));
        if sign < 0.0 { g.sub(term, square) } else { g.add(square, term) }
    };
    let root = |g: &mut Graph, sign, term| {
        let radicand = square_plus(g, x, sign, term);
        g.unary(Unary::Sqrt, radicand)
    };
    let negated = |g: &mut Graph, op| {
        let value = g.unary(op, x);
        g.neg(value)
    };
    let slope = match op {
        Unary::Sign | Unary::Not | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => {
            return None;
        }
        Unary::Neg => return Some(g.neg(dx)),
        Unary::Abs => Times(g.unary(Unary::Sign, x)),
        Unary::Recip => Times({
            let minus = g.neg(y);
            g.mul(minus, y)
        }),
        Unary::Sqrt => Over(g.scale(y, 2.0)),
        Unary::Exp => Times(y),
        Unary::Log => Over(x),
        Unary::Log1p => Over(g.offset(x, 1.0)),
        Unary::Tanh => Times(square_plus(g, y, -1.0, 1.0)),
        // σ(x)σ(-x), since σ(x)(1 - σ(x)) cancels to nothing in the upper tail.
        Unary::Sigmoid => Times({
            let minus = g.neg(x);
            let mirrored = g.unary(Unary::Sigmoid, minus);
            g.mul(y, mirrored)
        }),
        Unary::Softplus => Times(g.unary(Unary::Sigmoid, x)),
        Unary::Erf => Times({
            let exponent = square_plus(g, x, -1.0, 0.0);
            let bell = g.unary(Unary::Exp, exponent);
            g.scale(bell, FRAC_2_SQRT_PI)
        }),
        Unary::Sin => Times(g.unary(Unary::Cos, x)),
        Unary::Cos => Times(negated(g, Unary::Sin)),
        Unary::Tan => Times(square_plus(g, y, 1.0, 1.0)),
        Unary::Sinh => Times(g.unary(Unary::Cosh, x)),
        Unary::Cosh => Times(g.unary(Unary::Sinh, x)),
        Unary::Asin => Over(root(g, -1.0, 1.0)),
        Unary::Acos => Over({
            let root = root(g, -1.0, 1.0);
            g.neg(root)
        }),
        Unary::Atan => Over(square_plus(g, x, 1.0, 1.0)),
        Unary::Asinh => Over(g.unary(Unary::Cosh, y)),
        Unary::Acosh => Over(g.unary(Unary::Sinh, y)),
        Unary::Atanh => Over(square_plus(g, x, -1.0, 1.0)),
    };
    Some(match slope {
        Times(factor) => g.mul(dx, factor),
        Over(divisor) => g.div(dx, divisor),
    })
}

fn binary(
    g: &mut Graph,
    op: Binary,
    [a, b]: [Value; 2],
    y: Value,
    [da, db]: [Option<Value>; 2],
) -> Option<Value> {
    let times = |g: &mut Graph, t: Option<Value>, factor: &dyn Fn(&mut Graph) -> Value| {
        let (t, factor) = (t?, factor(g));
        Some(g.mul(t, factor))
    };
    let sub = |g: &mut Graph, left: Option<Value>, right: Option<Value>| match (left, right) {
        (Some(left), Some(right)) => Some(g.sub(left, right)),
        _ => left.or_else(|| right.map(|right| g.neg(right))),
    };
    match op {
        Binary::Add => add(g, da, db),
        Binary::Sub => sub(g, da, db),
        Binary::Mul => {
            let (left, right) = (times(g, da, &|_| b), times(g, db, &|_| a));
            add(g, left, right)
        }
        Binary::Div => {
            let right = times(g, db, &|_| y);
            sub(g, da, right).map(|numerator| g.div(numerator, b))
        }
        Binary::Rem => {
            let right = times(g, db, &|g| {
                let multiple = g.sub(a, y);
                let quotient = g.div(multiple, b);
                g.unary(Unary::Round, quotient)
            });
            sub(g, da, right)
        }
        Binary::Pow => {
            let constant = g.as_fill(b).is_some_and(|b| b.to_f64() == 0.0);
            let left = times(g, da.filter(|_| !constant), &|g| slope_in_base(g, a, b));
            let right = times(g, db, &|g| slope_in_exponent(g, a, y));
            add(g, left, right)
        }
        Binary::Atan2 => {
            let (left, right) = (times(g, da, &|_| b), times(g, db, &|_| a));
            let (aa, bb) = (g.mul(a, a), g.mul(b, b));
            let radius = g.add(aa, bb);
            sub(g, left, right).map(|numerator| g.div(numerator, radius))
        }
        // A NaN is the result, so the derivative is its own too.
        Binary::Max | Binary::Min => {
            let (low, high) = if op == Binary::Max { (b, a) } else { (a, b) };
            if g.as_fill(b).is_some() {
                let second = g.compare(Compare::Lt, high, low);
                return Some(select(g, second, db, da, y));
            }
            let mut first = g.compare(Compare::Le, low, high);
            if g.as_fill(a).is_none() {
                let nan = g.compare(Compare::Ne, a, a);
                first = g.binary(Binary::Or, first, nan);
            }
            Some(select(g, first, da, db, y))
        }
        Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr | Binary::Mix => None,
    }
}

/// b·aᵇ⁻¹. At a = b = 0 the exponent stays zero, so that no order meets 0·∞.
fn slope_in_base(g: &mut Graph, a: Value, b: Value) -> Value {
    let exponent = if let Some(b) = g.as_fill(b) {
        rely::on_scalar(b);
        g.fill_like(b.to_f64() - 1.0, a)
    } else {
        let (lowered, zero) = (g.offset(b, -1.0), g.fill_like(0.0, a));
        let (a_is, b_is) = (g.compare(Compare::Ne, a, zero), g.compare(Compare::Ne, b, zero));
        let regular = g.binary(Binary::Or, a_is, b_is);
        g.keep(regular, lowered)
    };
    let power = g.binary(Binary::Pow, a, exponent);
    g.mul(power, b)
}

/// aᵇ·ln a, which tends to zero with a.
fn slope_in_exponent(g: &mut Graph, a: Value, y: Value) -> Value {
    let (zero, one) = (g.fill_like(0.0, a), g.fill_like(1.0, a));
    let vanishes = g.compare(Compare::Eq, a, zero);
    let base = g.select(vanishes, one, a);
    let log = g.unary(Unary::Log, base);
    g.mul(y, log)
}

fn select(g: &mut Graph, mask: Value, yes: Option<Value>, no: Option<Value>, like: Value) -> Value {
    let (yes, no) = (g.or_zeros(yes, like), g.or_zeros(no, like));
    g.select(mask, yes, no)
}

/// The tangent at the first extreme in row-major order, as in burn.
fn extreme(g: &mut Graph, end: Extreme, axes: &[usize], mut x: Value, mut dx: Value) -> Value {
    let reduction = if end == Extreme::Max { Reduction::Max } else { Reduction::Min };
    for &axis in axes.iter().rev() {
        let best = g.arg_extreme(end, x, axis, DType::I32);
        let positions = g.iota(axis, g.ty(x).with_dtype(DType::I32));
        let chosen = g.compare(Compare::Eq, positions, best);
        let kept = g.keep(chosen, dx);
        (x, dx) = (g.reduce(reduction, x, &[axis]), g.sum(kept, &[axis]));
    }
    dx
}

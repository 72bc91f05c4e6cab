//! Functions of contiguous floats, in vectors.

use reburn_graph::{Binary, Compare, Unary};
use reburn_plan::ir::{Elem, Func, Pair};

use super::fused::{Kernel, Operands, Operation};
use super::simd::{Isa, Number, Vector, with_vector};
use super::{math, scalar};
use crate::Level;

/// The kernel of a function whose last argument has elements `from`, and whose result has `to`.
pub fn kernel(level: Level, func: Func, from: Elem, to: Elem) -> Kernel {
    let vector = (from.is_float() && from == to).then(|| with_vector!(level, to, vectorised(func)));
    vector.flatten().unwrap_or_else(|| scalar::kernel(level, func, from, to))
}

/// A function of up to four vectors.
trait Function {
    const ARITY: usize;
    /// Whether it is so cheap that the loop around it matters.
    const UNROLL: bool;

    fn apply<V: Vector>(args: [V; 4]) -> V;
}

fn vectorised<V: Vector>(func: Func) -> Option<Kernel> {
    macro_rules! kernel {
        ($unroll:literal, |$($arg:ident),*| $body:expr) => {{
            struct This;
            impl Function for This {
                const ARITY: usize = [$(stringify!($arg)),*].len();
                const UNROLL: bool = $unroll;

                #[inline(always)]
                fn apply<V: Vector>([$($arg,)* ..]: [V; 4]) -> V {
                    $body
                }
            }
            apply::<V, This>
        }};
    }
    macro_rules! pair {
        ($inner:expr, |$x:ident, $c:ident| $outer:expr) => {
            match $inner {
                Binary::Add => kernel!(true, |a, b, $c| {
                    let $x = a + b;
                    $outer
                }),
                Binary::Sub => kernel!(true, |a, b, $c| {
                    let $x = a - b;
                    $outer
                }),
                _ => kernel!(true, |a, b, $c| {
                    let $x = a * b;
                    $outer
                }),
            }
        };
    }
    Some(match func {
        Func::Pair(Pair::Left(inner, Binary::Add)) => pair!(inner, |x, c| x + c),
        Func::Pair(Pair::Left(inner, Binary::Sub)) => pair!(inner, |x, c| x - c),
        Func::Pair(Pair::Left(inner, _)) => pair!(inner, |x, c| x * c),
        Func::Pair(Pair::From(inner)) => pair!(inner, |x, c| c - x),
        Func::Pair(Pair::Products(Binary::Add)) => kernel!(true, |a, b, c, d| a * b + c * d),
        Func::Pair(Pair::Products(_)) => kernel!(true, |a, b, c, d| a * b - c * d),
        Func::Gate => kernel!(true, |a, x| V::select(a.le(V::of(0.0)), V::of(0.0), x)),
        Func::Copy => kernel!(true, |x| x),

        Func::Unary(Unary::Abs) => kernel!(false, |x| x.abs()),
        Func::Unary(Unary::Sign) => kernel!(false, |x| math::sign(x)),
        Func::Unary(Unary::Recip) => kernel!(false, |x| V::of(1.0) / x),
        Func::Unary(Unary::Sqrt) => kernel!(false, |x| x.sqrt()),
        Func::Unary(Unary::Exp) => kernel!(false, |x| math::exp(x)),
        Func::Unary(Unary::Log) => kernel!(false, |x| math::log(x)),
        Func::Unary(Unary::Log1p) => kernel!(false, |x| math::log1p(x)),
        Func::Unary(Unary::Tanh) => kernel!(false, |x| math::tanh(x)),
        Func::Unary(Unary::Sigmoid) => kernel!(false, |x| math::sigmoid(x)),
        Func::Unary(Unary::Softplus) => kernel!(false, |x| math::softplus(x)),
        Func::Unary(Unary::Erf) if V::SINGLE => kernel!(false, |x| math::erf(x)),
        Func::Unary(Unary::Sin) => periodic::<V, false>,
        Func::Unary(Unary::Cos) => periodic::<V, true>,
        Func::Binary(Binary::Add) => kernel!(true, |a, b| a + b),
        Func::Binary(Binary::Sub) => kernel!(true, |a, b| a - b),
        Func::Binary(Binary::Mul) => kernel!(true, |a, b| a * b),
        Func::Binary(Binary::Div) => kernel!(false, |a, b| a / b),
        Func::Binary(Binary::Max) => kernel!(true, |a, b| math::max(a, b)),
        Func::Binary(Binary::Min) => kernel!(false, |a, b| math::min(a, b)),
        Func::Choose(Compare::Eq) => kernel!(false, |a, b, x, y| V::select(a.eq(b), x, y)),
        Func::Choose(Compare::Ne) => kernel!(false, |a, b, x, y| V::select(a.eq(b), y, x)),
        Func::Choose(Compare::Lt) => kernel!(false, |a, b, x, y| V::select(a.lt(b), x, y)),
        Func::Choose(Compare::Le) => kernel!(false, |a, b, x, y| V::select(a.le(b), x, y)),
        _ => return None,
    })
}

unsafe fn apply<V: Vector, F: Function>(operation: &Operation, operands: Operands, len: usize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: each operand has `len` elements, and every access stops there.
        move || unsafe {
            let out = operation.operand::<V::Elem>(operands, 0);
            let arg = |index: usize| operation.operand::<V::Elem>(operands, index.min(F::ARITY));
            let (a, b, c, d) = (arg(1), arg(2), arg(3), arg(4));
            macro_rules! one_vector {
                ($i:expr) => {{
                    let args = [
                        V::load(a.add($i)),
                        V::load(b.add($i)),
                        V::load(c.add($i)),
                        V::load(d.add($i)),
                    ];
                    F::apply(args).store(out.add($i))
                }};
            }
            let mut i = 0;
            while F::UNROLL && i + 4 * V::LANES <= len {
                one_vector!(i);
                one_vector!(i + V::LANES);
                one_vector!(i + 2 * V::LANES);
                one_vector!(i + 3 * V::LANES);
                i += 4 * V::LANES;
            }
            if len < V::LANES {
                let mut args = [V::load_part(a, len); 4];
                for (arg, from) in args.iter_mut().zip([a, b, c, d]).take(F::ARITY).skip(1) {
                    *arg = V::load_part(from, len);
                }
                return F::apply(args).store_part(out, len);
            }
            // The last vector steps back over elements that are done: no result is an argument.
            while i < len {
                i = i.min(len - V::LANES);
                one_vector!(i);
                i += V::LANES;
            }
        },
    );
}

/// Sine or cosine. Angles too large for the vector code are done again by the standard library.
unsafe fn periodic<V: Vector, const COSINE: bool>(
    operation: &Operation,
    operands: Operands,
    len: usize,
) {
    struct Wave<const COSINE: bool>;
    impl<const COSINE: bool> Function for Wave<COSINE> {
        const ARITY: usize = 1;
        const UNROLL: bool = false;

        #[inline(always)]
        fn apply<V: Vector>([x, ..]: [V; 4]) -> V {
            if COSINE { math::cos(x) } else { math::sin(x) }
        }
    }
    // SAFETY: both operands have `len` elements.
    unsafe {
        apply::<V, Wave<COSINE>>(operation, operands, len);
        let [out, angles] = [0, 1].map(|index| operation.operand::<V::Elem>(operands, index));
        for i in 0..len {
            let angle = (*angles.add(i)).widen();
            if angle.abs() > math::angle_limit::<V>() {
                *out.add(i) = V::Elem::narrow(if COSINE { angle.cos() } else { angle.sin() });
            }
        }
    }
}

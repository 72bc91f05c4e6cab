//! Functions of contiguous floats, in vectors.

use reburn_graph::{Binary, Compare, Unary};
use reburn_plan::ir::{Elem, Func, Pair};

use super::fused::{Kernel, Operands, Operation};
use super::simd::{Isa, Number, Vector, with_vector};
use super::twin::Twin;
use super::{math, scalar};
use crate::Level;

/// Some of a function's arguments, with a bit for each.
pub type Arguments = u8;
const SECOND: Arguments = 2;
const THIRD: Arguments = 4;
const FOURTH: Arguments = 8;
const BOTH_FACTORS: Arguments = SECOND | FOURTH;

/// Of the float arguments that are `uniform` over a block, those that a kernel can take as one
/// element. It keeps that in a register, which saves a load for each vector.
pub fn as_scalars(func: Func, uniform: Arguments) -> Arguments {
    match func {
        Func::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) => uniform & SECOND,
        Func::Pair(Pair::Products(_)) => uniform & BOTH_FACTORS,
        Func::Pair(_) if uniform & SECOND != 0 => SECOND,
        Func::Pair(_) => uniform & THIRD,
        _ => 0,
    }
}

/// The kernel of a function whose last argument has elements `from`, and whose result has `to`.
/// `scalars` is from [`as_scalars`].
pub fn kernel(level: Level, func: Func, [from, to]: [Elem; 2], scalars: Arguments) -> Kernel {
    let is_vector = from.is_float() && from == to;
    let vector = is_vector.then(|| with_vector!(level, to, vectorised(func, scalars)));
    vector.flatten().unwrap_or_else(|| scalar::kernel(level, func, from, to))
}

/// A function of up to four vectors.
trait Function {
    const ARITY: usize;
    /// Whether it is so cheap that the loop around it matters. The others take [`Twin`]s.
    const UNROLL: bool;

    fn apply<V: Vector>(args: [V; 4]) -> V;
}

fn vectorised<V: Vector>(func: Func, scalars: Arguments) -> Option<Kernel> {
    macro_rules! kernel {
        ($unroll:literal $(, $scalars:ident)*, |$($arg:ident),*| $body:expr) => {{
            struct This;
            impl Function for This {
                const ARITY: usize = [$(stringify!($arg)),*].len();
                const UNROLL: bool = $unroll;

                #[inline(always)]
                fn apply<V: Vector>([$($arg,)* ..]: [V; 4]) -> V {
                    $body
                }
            }
            match scalars {
                0 => apply::<V, This, 0>,
                $($scalars => apply::<V, This, $scalars>,)*
                _ => unreachable!("{func:?} has no kernel for the scalars {scalars:b}"),
            }
        }};
    }
    macro_rules! pair {
        ($inner:expr, |$x:ident, $c:ident| $outer:expr) => {
            match $inner {
                Binary::Add => kernel!(true, SECOND, THIRD, |a, b, $c| {
                    let $x = a + b;
                    $outer
                }),
                Binary::Sub => kernel!(true, SECOND, THIRD, |a, b, $c| {
                    let $x = a - b;
                    $outer
                }),
                _ => kernel!(true, SECOND, THIRD, |a, b, $c| {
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
        Func::Pair(Pair::Products(Binary::Add)) => {
            kernel!(true, SECOND, FOURTH, BOTH_FACTORS, |a, b, c, d| a * b + c * d)
        }
        Func::Pair(Pair::Products(_)) => {
            kernel!(true, SECOND, FOURTH, BOTH_FACTORS, |a, b, c, d| a * b - c * d)
        }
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
        Func::Binary(Binary::Add) => kernel!(true, SECOND, |a, b| a + b),
        Func::Binary(Binary::Sub) => kernel!(true, SECOND, |a, b| a - b),
        Func::Binary(Binary::Mul) => kernel!(true, SECOND, |a, b| a * b),
        Func::Binary(Binary::Div) => kernel!(true, SECOND, |a, b| a / b),
        Func::Binary(Binary::Max) => kernel!(true, |a, b| math::max(a, b)),
        Func::Binary(Binary::Min) => kernel!(false, |a, b| math::min(a, b)),
        Func::Choose(Compare::Eq) => kernel!(false, |a, b, x, y| V::select(a.eq(b), x, y)),
        Func::Choose(Compare::Ne) => kernel!(false, |a, b, x, y| V::select(a.eq(b), y, x)),
        Func::Choose(Compare::Lt) => kernel!(false, |a, b, x, y| V::select(a.lt(b), x, y)),
        Func::Choose(Compare::Le) => kernel!(false, |a, b, x, y| V::select(a.le(b), x, y)),
        _ => return None,
    })
}

/// A function's operands, with the arguments in `SCALARS` spread over a vector.
struct Sides<V: Vector, const SCALARS: Arguments> {
    out: *mut V::Elem,
    args: [*const V::Elem; 4],
    scalars: [V; 4],
}

impl<V: Vector, const SCALARS: Arguments> Sides<V, SCALARS> {
    #[inline(always)]
    unsafe fn new(operation: &Operation, operands: Operands, arity: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            let arg = |index: usize| operation.operand::<V::Elem>(operands, index.min(arity));
            let (a, b, c, d) = (arg(1), arg(2), arg(3), arg(4));
            let scalars = [V::splat(*a), V::splat(*b), V::splat(*c), V::splat(*d)];
            Self { out: operation.operand(operands, 0), args: [a, b, c, d], scalars }
        }
    }

    /// An argument's vector from element `at` on, or only so many elements of it.
    #[inline(always)]
    unsafe fn arg<F: Function>(&self, index: usize, at: usize, part: Option<usize>) -> V {
        // SAFETY: the caller has those elements.
        unsafe {
            match part {
                _ if index >= F::ARITY || SCALARS >> index & 1 == 1 => self.scalars[index],
                Some(len) => V::load_part(self.args[index].add(at), len),
                None => V::load(self.args[index].add(at)),
            }
        }
    }

    /// Computes the result's vector from element `at` on, or only so many elements of it.
    #[inline(always)]
    unsafe fn step<F: Function>(&self, at: usize, part: Option<usize>) {
        // SAFETY: the caller has those elements.
        unsafe {
            let (a, b) = (self.arg::<F>(0, at, part), self.arg::<F>(1, at, part));
            let result = F::apply([a, b, self.arg::<F>(2, at, part), self.arg::<F>(3, at, part)]);
            match part {
                Some(len) => result.store_part(self.out.add(at), len),
                None => result.store(self.out.add(at)),
            }
        }
    }
}

unsafe fn apply<V: Vector, F: Function, const SCALARS: Arguments>(
    operation: &Operation,
    operands: Operands,
    len: usize,
) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: each operand but a scalar has `len` elements, and every access stops there.
        move || unsafe {
            let (sides, mut i) = (Sides::<V, SCALARS>::new(operation, operands, F::ARITY), 0);
            if len < V::LANES {
                return sides.step::<F>(0, Some(len));
            } else if F::UNROLL {
                while i + 4 * V::LANES <= len {
                    sides.step::<F>(i, None);
                    sides.step::<F>(i + V::LANES, None);
                    sides.step::<F>(i + 2 * V::LANES, None);
                    sides.step::<F>(i + 3 * V::LANES, None);
                    i += 4 * V::LANES;
                }
            } else {
                let twins = Sides::<Twin<V>, SCALARS>::new(operation, operands, F::ARITY);
                while i + 2 * V::LANES <= len {
                    twins.step::<F>(i, None);
                    i += 2 * V::LANES;
                }
            }
            // The last vector steps back over elements that are done: no result is an argument.
            while i < len {
                i = i.min(len - V::LANES);
                sides.step::<F>(i, None);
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
        apply::<V, Wave<COSINE>, 0>(operation, operands, len);
        let [out, angles] = [0, 1].map(|index| operation.operand::<V::Elem>(operands, index));
        let [low, high] = [-1.0, 1.0].map(|sign| V::Elem::narrow(sign * math::angle_limit::<V>()));
        let mut any_large = false;
        V::Isa::run(
            #[inline(always)]
            || {
                let angles = std::slice::from_raw_parts(angles, len).iter();
                any_large = angles.fold(false, |any, &x| any | (x < low) | (x > high));
            },
        );
        for i in 0..if any_large { len } else { 0 } {
            let angle = (*angles.add(i)).widen();
            if angle.abs() > math::angle_limit::<V>() {
                *out.add(i) = V::Elem::narrow(if COSINE { angle.cos() } else { angle.sin() });
            }
        }
    }
}

//! One vector interface for both float types on every instruction set, over `pulp`.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::cast;
use pulp::{Simd, WithSimd};

/// Calls `function::<V>(args)` with the [`Vector`] of a level that has elements of this size.
macro_rules! with_vector {
    ($level:expr, $elem:expr, $function:ident $args:tt) => {{
        use $crate::kernels::simd::{Doubles, Singles};
        match ($level, $elem.size() == 4) {
            #[cfg(target_arch = "x86_64")]
            ($crate::Level::Avx512, true) => $function::<Singles<pulp::x86::V4>> $args,
            #[cfg(target_arch = "x86_64")]
            ($crate::Level::Avx512, false) => $function::<Doubles<pulp::x86::V4>> $args,
            #[cfg(target_arch = "x86_64")]
            ($crate::Level::Avx2, true) => $function::<Singles<pulp::x86::V3>> $args,
            #[cfg(target_arch = "x86_64")]
            ($crate::Level::Avx2, false) => $function::<Doubles<pulp::x86::V3>> $args,
            #[cfg(target_arch = "aarch64")]
            ($crate::Level::Neon, true) => $function::<Singles<pulp::aarch64::Neon>> $args,
            #[cfg(target_arch = "aarch64")]
            ($crate::Level::Neon, false) => $function::<Doubles<pulp::aarch64::Neon>> $args,
            (_, true) => $function::<Singles<pulp::Scalar128b>> $args,
            (_, false) => $function::<Doubles<pulp::Scalar128b>> $args,
        }
    }};
}
pub(crate) use with_vector;

/// An instruction set.
pub trait Isa: Simd {
    /// Whether it multiplies and adds in one instruction.
    const FUSED: bool = true;
    /// Whether it includes AVX.
    const AVX: bool = false;

    fn token() -> Self;

    /// Runs a closure that is marked `#[inline(always)]` with these instructions enabled.
    #[inline(always)]
    fn run(body: impl FnOnce()) {
        struct Closure<F>(F);
        impl<F: FnOnce()> WithSimd for Closure<F> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, _: S) {
                self.0()
            }
        }
        Self::token().vectorize(Closure(body));
    }
}

impl Isa for pulp::Scalar128b {
    const FUSED: bool = false;

    #[inline(always)]
    fn token() -> Self {
        Self
    }
}

macro_rules! detected {
    ($arch:literal, $isa:ty, avx = $avx:literal) => {
        #[cfg(target_arch = $arch)]
        impl Isa for $isa {
            const AVX: bool = $avx;

            #[inline(always)]
            fn token() -> Self {
                // SAFETY: only `with_vector` names this type, for a level that `Options` detected.
                unsafe { Self::new_unchecked() }
            }
        }
    };
}
detected!("x86_64", pulp::x86::V3, avx = true);
detected!("x86_64", pulp::x86::V4, avx = true);
detected!("aarch64", pulp::aarch64::Neon, avx = false);

/// An element that can be summed and ordered.
pub trait Number: Copy + PartialOrd + Default + 'static {
    /// What running sums are kept in.
    type Wide: Number;

    fn plus(self, other: Self) -> Self;
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! number {
    ($ty:ty, $wide:ty, $plus:path) => {
        impl Number for $ty {
            type Wide = $wide;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn widen(self) -> $wide {
                self.into()
            }

            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                wide as Self
            }
        }
    };
}
number!(f32, f64, Add::add);
number!(f64, f64, Add::add);
number!(i64, i64, i64::wrapping_add);

/// A register of floats.
pub trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + 'static
{
    type Elem: Number<Wide = f64>;
    type Isa: Isa;
    type Mask: Copy;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Elem>();
    const SINGLE: bool = size_of::<Self::Elem>() == 4;

    fn splat(x: Self::Elem) -> Self;
    /// The first `len` lanes, with zero in the others.
    unsafe fn load_part(from: *const Self::Elem, len: usize) -> Self;
    unsafe fn store_part(self, to: *mut Self::Elem, len: usize);
    /// `self * factor + term`, rounded once if the processor can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    fn sum(self) -> Self::Elem;
    /// `limit` where it is less, and elsewhere `self`, even if that is NaN.
    fn at_most(self, limit: Self) -> Self;
    /// `limit` where it is greater, and elsewhere `self`, even if that is NaN.
    fn at_least(self, limit: Self) -> Self;
    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// The same bits in each lane. `f32` takes the low half.
    fn from_bits(bits: u64) -> Self;
    /// Shifts each 32-bit word.
    fn shift_left(self, bits: u32) -> Self;
    fn shift_right(self, bits: u32) -> Self;

    #[inline(always)]
    fn of(x: f64) -> Self {
        Self::splat(Self::Elem::narrow(x))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.and(Self::from_bits(if Self::SINGLE { u64::MAX >> 33 } else { u64::MAX >> 1 }))
    }

    #[inline(always)]
    fn neg(self) -> Self {
        self.xor(Self::of(-0.0))
    }

    #[inline(always)]
    unsafe fn load(from: *const Self::Elem) -> Self {
        // SAFETY: the caller has a vector's worth of elements there.
        unsafe { from.cast::<Unaligned<Self>>().read().0 }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Elem) {
        // SAFETY: the caller has room for a vector there.
        unsafe { *to.cast::<Unaligned<Self>>() = Unaligned(self) }
    }
}

/// Unlike `read_unaligned`, this stays one instruction in builds with debug assertions.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<V>(V);

macro_rules! vector {
    ($name:ident, $elem:ty, $bits:ty, $lanes:ident, $mask:ident, $count:ty,
     [$($trait:ident $method:ident $op:ident),*], [$($own:ident $binary:ident),*], [$($test:ident $compare:ident),*],
     $splat:ident $between:ident $load:ident $store:ident $fma:ident $sqrt:ident $sum:ident $select:ident $min:ident $max:ident) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name<S: Isa>(S::$lanes);

        $(impl<S: Isa> $trait for $name<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(S::token().$op(self.0, other.0))
            }
        })*

        impl<S: Isa> Vector for $name<S> {
            type Elem = $elem;
            type Isa = S;
            type Mask = S::$mask;

            $(#[inline(always)]
            fn $own(self, other: Self) -> Self {
                Self(S::token().$binary(self.0, other.0))
            })*

            $(#[inline(always)]
            fn $test(self, other: Self) -> Self::Mask {
                S::token().$compare(self.0, other.0)
            })*

            #[inline(always)]
            fn splat(x: $elem) -> Self {
                Self(S::token().$splat(x))
            }

            #[inline(always)]
            unsafe fn load_part(from: *const $elem, len: usize) -> Self {
                // SAFETY: the caller has `len` elements there, and the mask hides the others.
                Self(unsafe { S::token().$load(S::token().$between(0, len as $count), from) })
            }

            #[inline(always)]
            unsafe fn store_part(self, to: *mut $elem, len: usize) {
                // SAFETY: the caller has room for `len` elements, and the mask hides the others.
                unsafe { S::token().$store(S::token().$between(0, len as $count), to, self.0) }
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                if S::FUSED { Self(S::token().$fma(self.0, factor.0, term.0)) } else { self * factor + term }
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(S::token().$sqrt(self.0))
            }

            #[inline(always)]
            fn sum(self) -> $elem {
                S::token().$sum(self.0)
            }

            // x86's own minimum and maximum give their second operand unless the first beats it.
            #[inline(always)]
            fn at_most(self, limit: Self) -> Self {
                if S::AVX { Self(S::token().$min(limit.0, self.0)) } else { Self::select(limit.lt(self), limit, self) }
            }

            #[inline(always)]
            fn at_least(self, limit: Self) -> Self {
                if S::AVX { Self(S::token().$max(limit.0, self.0)) } else { Self::select(self.lt(limit), limit, self) }
            }

            #[inline(always)]
            fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
                Self(S::token().$select(mask, yes.0, no.0))
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self::splat(<$elem>::from_bits(bits as $bits))
            }

            #[inline(always)]
            fn shift_left(self, bits: u32) -> Self {
                Self(cast(S::token().wrapping_dyn_shl_u32s(cast(self.0), S::token().splat_u32s(bits))))
            }

            #[inline(always)]
            fn shift_right(self, bits: u32) -> Self {
                Self(cast(S::token().wrapping_dyn_shr_u32s(cast(self.0), S::token().splat_u32s(bits))))
            }
        }
    };
}

vector!(
    Singles, f32, u32, f32s, m32s, u32,
    [Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s],
    [and and_f32s, or or_f32s, xor xor_f32s],
    [lt less_than_f32s, le less_than_or_equal_f32s, eq equal_f32s],
    splat_f32s mask_between_m32s mask_load_ptr_f32s mask_store_ptr_f32s
    mul_add_f32s sqrt_f32s reduce_sum_f32s select_f32s min_f32s max_f32s
);
vector!(
    Doubles, f64, u64, f64s, m64s, u64,
    [Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s],
    [and and_f64s, or or_f64s, xor xor_f64s],
    [lt less_than_f64s, le less_than_or_equal_f64s, eq equal_f64s],
    splat_f64s mask_between_m64s mask_load_ptr_f64s mask_store_ptr_f64s
    mul_add_f64s sqrt_f64s reduce_sum_f64s select_f64s min_f64s max_f64s
);

//! Moves between a contiguous block and strided memory, reductions among them.

use reburn_graph::Reduction;
use reburn_plan::ir::Elem;
use reburn_plan::view::Dim;

use super::fused::{Kernel, Operands, Operation};
use super::math;
use super::simd::{Isa, Number, Vector, with_vector};
use crate::Level;

/// Where a block's elements are: a run from each start in turn, until the block ends.
pub struct Runs {
    pub starts: Box<[isize]>,
    pub run: Dim,
    /// For rows that are gathered or scattered, where the index of each run is.
    pub indices: Box<[isize]>,
}

impl Runs {
    /// Whether there are several runs, all in one place.
    pub fn repeats(&self) -> bool {
        self.starts.len() > 1 && self.starts.iter().all(|&start| start == 0)
    }
}

/// A kind of move. Its operation's result is the side that it writes.
#[derive(Clone, Copy)]
pub enum Move {
    Load,
    Store,
    Combine(Reduction),
}

pub fn kernel(level: Level, kind: Move, elem: Elem, runs: &Runs) -> Kernel {
    match (kind, elem) {
        (Move::Load, Elem::Bool) => plain::<u8, Load>,
        (Move::Store, Elem::Bool) => plain::<u8, Store>,
        (Move::Load, Elem::F16 | Elem::BF16) => plain::<u16, Load>,
        (Move::Store, Elem::F16 | Elem::BF16) => plain::<u16, Store>,
        (Move::Combine(Reduction::Sum), Elem::Int) => plain::<i64, Sum>,
        (Move::Combine(Reduction::Max), Elem::Int) => plain::<i64, Max>,
        (Move::Combine(Reduction::Min), Elem::Int) => plain::<i64, Min>,
        _ => with_vector!(level, elem, vectorised(kind, runs)),
    }
}

fn vectorised<V: Vector>(kind: Move, runs: &Runs) -> Kernel {
    let long = runs.run.len >= V::LANES;
    match (kind, runs.run.stride) {
        (Move::Load, 0) if long => copy::<V, true, true>,
        (Move::Load, 1) if long && runs.repeats() => spread::<V>,
        (Move::Load, 1) if long => copy::<V, true, false>,
        (Move::Store, 1) if long => copy::<V, false, false>,
        (Move::Load, _) => plain::<V::Elem, Load>,
        (Move::Store, _) => plain::<V::Elem, Store>,
        (Move::Combine(Reduction::Sum), _) => combining::<V, Sum>(runs),
        (Move::Combine(Reduction::Max), _) => combining::<V, Max>(runs),
        (Move::Combine(Reduction::Min), _) => combining::<V, Min>(runs),
    }
}

fn combining<V: Vector, R: Reducer>(runs: &Runs) -> Kernel {
    match runs.run.stride {
        0 => rows::<V, R>,
        1 if runs.run.len < V::LANES => plain::<V::Elem, R>,
        1 if runs.repeats() => columns::<V, R>,
        1 => elements::<V, R>,
        _ => plain::<V::Elem, R>,
    }
}

/// What a move does with one element of memory and one of the block.
trait Mover<T> {
    const LOADS: bool = false;

    unsafe fn element(memory: *mut T, block: *mut T);
}

struct Load;
struct Store;

impl<T: Copy> Mover<T> for Load {
    const LOADS: bool = true;

    #[inline(always)]
    unsafe fn element(memory: *mut T, block: *mut T) {
        // SAFETY: the caller's contract.
        unsafe { *block = *memory }
    }
}

impl<T: Copy> Mover<T> for Store {
    #[inline(always)]
    unsafe fn element(memory: *mut T, block: *mut T) {
        // SAFETY: the caller's contract.
        unsafe { *memory = *block }
    }
}

impl<T: Number, R: Reducer> Mover<T> for R {
    #[inline(always)]
    unsafe fn element(memory: *mut T, block: *mut T) {
        // SAFETY: the caller's contract.
        unsafe { *memory = R::scalars(*memory, *block) }
    }
}

pub trait Reducer {
    fn scalars<T: Number>(a: T, b: T) -> T;
    fn vectors<V: Vector>(a: V, b: V) -> V;

    #[inline(always)]
    fn across<V: Vector>(vector: V) -> V::Elem {
        let (mut lanes, mut len) = ([V::Elem::default(); 16], V::LANES);
        // SAFETY: no vector has more than 16 lanes.
        unsafe { vector.store(lanes.as_mut_ptr()) };
        while len > 1 {
            len /= 2;
            (0..len).for_each(|i| lanes[i] = Self::scalars(lanes[i], lanes[i + len]));
        }
        lanes[0]
    }
}

pub struct Sum;
pub struct Max;
pub struct Min;

impl Reducer for Sum {
    #[inline(always)]
    fn scalars<T: Number>(a: T, b: T) -> T {
        a.plus(b)
    }

    #[inline(always)]
    fn vectors<V: Vector>(a: V, b: V) -> V {
        a + b
    }

    #[inline(always)]
    fn across<V: Vector>(vector: V) -> V::Elem {
        vector.sum()
    }
}

macro_rules! extreme {
    ($name:ident, $keeps:tt, $vectors:path) => {
        impl Reducer for $name {
            #[inline(always)]
            fn scalars<T: Number>(a: T, b: T) -> T {
                std::hint::select_unpredictable((a $keeps b) | a.is_nan(), a, b)
            }

            #[inline(always)]
            fn vectors<V: Vector>(a: V, b: V) -> V {
                $vectors(a, b)
            }
        }
    };
}
extreme!(Max, >=, math::max);
extreme!(Min, <=, math::min);

/// The addresses of memory and of the block, and the runs.
#[inline(always)]
unsafe fn sides<T>(
    operation: &Operation,
    operands: Operands,
    loads: bool,
) -> (*mut T, *mut T, &Runs) {
    let runs = operation.runs.as_deref().expect("a move has runs");
    // SAFETY: the caller's contract.
    unsafe {
        (
            operation.operand(operands, loads.into()),
            operation.operand(operands, (!loads).into()),
            runs,
        )
    }
}

/// Runs the body with each run's address in memory, its address in the block, and its length.
macro_rules! each_run {
    ($sides:expr, $total:expr, |$memory:ident, $block:ident, $len:ident| $body:block) => {{
        let (base, mut $block, runs) = $sides;
        let mut left = $total;
        for &start in &runs.starts {
            let ($memory, $len) = (base.offset(start), runs.run.len.min(left));
            $body($block, left) = ($block.add($len), left - $len);
            if left == 0 {
                break;
            }
        }
    }};
}

unsafe fn plain<T, M: Mover<T>>(operation: &Operation, operands: Operands, total: usize) {
    // SAFETY: the caller's contract.
    unsafe {
        let sides = sides::<T>(operation, operands, M::LOADS);
        let stride = sides.2.run.stride;
        each_run!(sides, total, |memory, block, len| {
            for i in 0..len {
                M::element(memory.offset(i as isize * stride), block.add(i));
            }
        });
    }
}

/// Copies contiguous runs, or with `REPEATS` fills each with one element.
unsafe fn copy<V: Vector, const LOADS: bool, const REPEATS: bool>(
    operation: &Operation,
    operands: Operands,
    total: usize,
) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. The last vector of a run steps back to end with it.
        move || unsafe {
            each_run!(sides::<V::Elem>(operation, operands, LOADS), total, |memory, block, len| {
                let (from, to) = if LOADS { (memory, block) } else { (block, memory) };
                if len < V::LANES {
                    if REPEATS { V::splat(*from) } else { V::load_part(from, len) }
                        .store_part(to, len);
                } else {
                    let (mut i, last) = (0, len - V::LANES);
                    let end = if REPEATS { V::splat(*from) } else { V::load(from.add(last)) };
                    while i < last {
                        if REPEATS { end } else { V::load(from.add(i)) }.store(to.add(i));
                        i += V::LANES;
                    }
                    end.store(to.add(last));
                }
            });
        },
    );
}

/// Fills the block with copies of one run.
unsafe fn spread<V: Vector>(operation: &Operation, operands: Operands, total: usize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. A block of several runs holds whole ones.
        move || unsafe {
            let (memory, block, runs) = sides::<V::Elem>(operation, operands, true);
            let (width, mut column) = (runs.run.len, 0);
            while column < width {
                column = column.min(width - V::LANES);
                let (vector, mut at) = (V::load(memory.add(column)), column);
                while at < total {
                    vector.store(block.add(at));
                    at += width;
                }
                column += V::LANES;
            }
        },
    );
}

/// Reduces each run to one element.
unsafe fn rows<V: Vector, R: Reducer>(operation: &Operation, operands: Operands, total: usize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract, and each load is checked against the run's length.
        move || unsafe {
            each_run!(sides::<V::Elem>(operation, operands, false), total, |memory, block, len| {
                let (mut result, mut i) = (*memory, 0);
                if len >= V::LANES {
                    let vectors = len / V::LANES;
                    result = R::scalars(result, R::across(down::<V, R>(block, V::LANES, vectors)));
                    i = vectors * V::LANES;
                }
                *memory = (i..len).fold(result, |result, i| R::scalars(result, *block.add(i)));
            });
        },
    );
}

/// Reduces all the runs into one.
unsafe fn columns<V: Vector, R: Reducer>(operation: &Operation, operands: Operands, total: usize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. A block of several runs holds whole ones.
        move || unsafe {
            let (memory, block, runs) = sides::<V::Elem>(operation, operands, false);
            let (width, height) = (runs.run.len, total / runs.run.len);
            // The last vector may overlap the one before, so it is read before that is written.
            let last = width - V::LANES;
            let end =
                R::vectors(V::load(memory.add(last)), down::<V, R>(block.add(last), width, height));
            for i in (0..last).step_by(V::LANES) {
                R::vectors(V::load(memory.add(i)), down::<V, R>(block.add(i), width, height))
                    .store(memory.add(i));
            }
            end.store(memory.add(last));
        },
    );
}

/// Combines each element into a place of its own.
unsafe fn elements<V: Vector, R: Reducer>(operation: &Operation, operands: Operands, total: usize) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract, and each access is checked against the run's length.
        move || unsafe {
            each_run!(sides::<V::Elem>(operation, operands, false), total, |memory, block, len| {
                let mut i = 0;
                while i + V::LANES <= len {
                    R::vectors(V::load(memory.add(i)), V::load(block.add(i))).store(memory.add(i));
                    i += V::LANES;
                }
                (i..len).for_each(|i| R::element(memory.add(i), block.add(i)));
            });
        },
    );
}

/// Reduces one or more vectors that are `stride` elements apart, in four independent chains.
#[inline(always)]
pub unsafe fn down<V: Vector, R: Reducer>(from: *const V::Elem, stride: usize, count: usize) -> V {
    // SAFETY: the caller has `count` vectors there.
    unsafe {
        macro_rules! vector {
            ($i:expr) => {
                V::load(from.add($i * stride))
            };
        }
        let (mut a, mut i) = (vector!(0), 1);
        if count >= 4 {
            let (mut b, mut c, mut d) = (vector!(1), vector!(2), vector!(3));
            i = 4;
            while i + 4 <= count {
                (a, b) = (R::vectors(a, vector!(i)), R::vectors(b, vector!(i + 1)));
                (c, d) = (R::vectors(c, vector!(i + 2)), R::vectors(d, vector!(i + 3)));
                i += 4;
            }
            a = R::vectors(R::vectors(a, b), R::vectors(c, d));
        }
        while i < count {
            a = R::vectors(a, vector!(i));
            i += 1;
        }
        a
    }
}

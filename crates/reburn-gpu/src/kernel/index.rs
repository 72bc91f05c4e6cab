//! Positions as sums of digits, which is how views and windows become arithmetic.
//!
//! A thread knows one number, and an axis is a digit of it. Digits are split and joined on paper, so a
//! kernel divides only where an array really is read out of order.

use reburn_graph::{Binary, DType};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::once::Once;
use crate::shader::{Builder, Val};

/// `of / unit % len`, for a register that is below `extent`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Digit<'b> {
    of: Val<'b>,
    extent: i64,
    unit: i64,
    len: i64,
}

impl Digit<'_> {
    /// Whether it needs no remainder.
    fn is_leading(self) -> bool {
        self.unit * self.len >= self.extent
    }
}

/// A constant, and multiples of digits. The digits are in order, and no two could be one.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Index<'b> {
    pub offset: i64,
    terms: SmallVec<[(Digit<'b>, i64); 2]>,
}

/// A position along each axis.
pub type Point<'b> = Vec<Index<'b>>;

impl<'b> Index<'b> {
    pub fn constant(offset: usize) -> Self {
        Self { offset: offset as i64, terms: SmallVec::new() }
    }

    /// A register that is below `extent`.
    pub fn of(of: Val<'b>, extent: usize) -> Self {
        let extent = extent as i64;
        Self::new(0, smallvec![(Digit { of, extent, unit: 1, len: extent }, 1)])
    }

    fn new(offset: i64, mut unsorted: SmallVec<[(Digit<'b>, i64); 2]>) -> Self {
        unsorted.retain(|(digit, factor)| digit.len > 1 && *factor != 0);
        unsorted.sort_by_key(|(digit, _)| (digit.of.reg, digit.extent, digit.unit));
        let mut terms = SmallVec::<[(Digit, i64); 2]>::new();
        for (digit, factor) in unsorted {
            match terms.last_mut() {
                Some((lower, own))
                    if (lower.of, lower.extent) == (digit.of, digit.extent)
                        && (lower.unit * lower.len, *own * lower.len) == (digit.unit, factor) =>
                {
                    let most = (lower.extent - 1) / lower.unit + 1;
                    lower.len = most.min(lower.len * digit.len);
                }
                _ => terms.push((digit, factor)),
            }
        }
        Self { offset, terms }
    }

    /// `self · factor + offset`
    pub fn affine(&self, factor: i64, offset: i64) -> Self {
        let terms = self.terms.iter().map(|&(digit, own)| (digit, own * factor));
        Self::new(self.offset * factor + offset, terms.collect())
    }

    /// `self + other · factor`
    pub fn plus(&self, other: &Self, factor: i64) -> Self {
        let added = other.terms.iter().map(|&(digit, own)| (digit, own * factor));
        let terms = self.terms.iter().copied().chain(added).collect();
        Self::new(self.offset + other.offset * factor, terms)
    }

    /// The row-major position of a point.
    pub fn flat(point: &[Self], shape: &[usize]) -> Self {
        point
            .iter()
            .zip(shape)
            .fold(Self::default(), |outer, (at, &len)| at.plus(&outer, len as i64))
    }

    /// The position of the vector of `width` that holds this element, if the lane is a constant and
    /// some digit steps from one vector to the next.
    pub fn in_vectors(&self, width: usize) -> Option<(Self, usize)> {
        let (width, factors) = (width as i64, || self.terms.iter().map(|term| term.1));
        (factors().all(|factor| factor % width == 0) && factors().any(|factor| factor == width))
            .then(|| {
                let terms = self.terms.iter().map(|&(digit, factor)| (digit, factor / width));
                let vector = Self::new(self.offset.div_euclid(width), terms.collect());
                (vector, self.offset.rem_euclid(width) as usize)
            })
    }

    /// No value is below the first, or above the second.
    fn bounds(&self) -> (i64, i64) {
        self.terms.iter().fold((self.offset, self.offset), |(least, most), (digit, factor)| {
            let reach = (digit.len - 1) * factor;
            (least + reach.min(0), most + reach.max(0))
        })
    }

    fn is_within(&self, len: i64) -> bool {
        matches!(self.bounds(), (0.., most) if most < len)
    }

    /// `(q, r)` such that this is `q · divisor + r`. The remainder may be of any size.
    fn split(&self, divisor: i64) -> (Self, Self) {
        let (mut quotient, mut remainder) = (SmallVec::new(), SmallVec::new());
        for &(digit, factor) in &self.terms {
            let lower = divisor / factor;
            if factor % divisor == 0 {
                quotient.push((digit, factor / divisor));
            } else if factor > 0
                && divisor % factor == 0
                && digit.len > lower
                && (digit.len % lower == 0 || digit.is_leading())
            {
                remainder.push((Digit { len: lower, ..digit }, factor));
                let len = (digit.len - 1) / lower + 1;
                quotient.push((Digit { unit: digit.unit * lower, len, ..digit }, 1));
            } else {
                remainder.push((digit, factor));
            }
        }
        let offsets = (self.offset.div_euclid(divisor), self.offset.rem_euclid(divisor));
        (Self::new(offsets.0, quotient), Self::new(offsets.1, remainder))
    }
}

/// What has been worked out in registers.
#[derive(PartialEq, Eq, Hash)]
enum Known<'b> {
    Quotient(Val<'b>, i64),
    Term(Digit<'b>, i64),
    Sum(Index<'b>),
    Inside(Index<'b>, usize),
}

/// Puts positions into registers, each once.
pub struct Indexer<'b> {
    builder: &'b Builder,
    known: FxHashMap<Known<'b>, Val<'b>>,
}

impl<'b> Once<'b, Known<'b>> for Indexer<'b> {
    fn known(&mut self) -> &mut FxHashMap<Known<'b>, Val<'b>> {
        &mut self.known
    }
}

impl<'b> Indexer<'b> {
    pub fn new(builder: &'b Builder) -> Self {
        Self { builder, known: FxHashMap::default() }
    }

    /// A number below 2³¹ over a divisor, by Granlund and Montgomery's multiplication. No GPU has an
    /// instruction that divides integers.
    fn quotient(&mut self, number: Val<'b>, divisor: i64) -> Val<'b> {
        if divisor == 1 {
            return number;
        }
        self.once(Known::Quotient(number, divisor), |this| {
            let shift = (divisor as u64).next_power_of_two().ilog2();
            let magic = (((1 << shift) - divisor) << 32) / divisor + 1;
            let [magic, shift] = [magic, shift.into()].map(|word| this.builder.word(word));
            (number.mul_high(magic) + number) >> shift
        })
    }

    fn term(&mut self, digit: Digit<'b>, factor: i64) -> Val<'b> {
        self.once(Known::Term(digit, factor), |this| {
            if factor != 1 {
                return this.term(digit, 1) * this.builder.word(factor);
            }
            let units = this.quotient(digit.of, digit.unit);
            if digit.is_leading() {
                return units;
            }
            units - this.quotient(digit.of, digit.unit * digit.len) * this.builder.word(digit.len)
        })
    }

    /// `start` and the digits of an index, without its offset.
    pub fn terms_after(&mut self, start: Option<Val<'b>>, index: &Index<'b>) -> Val<'b> {
        let terms = index.terms.iter().map(|&(digit, factor)| self.term(digit, factor));
        let mut terms: SmallVec<[_; 8]> = start.into_iter().chain(terms).collect();
        // What a loop doesn't change is added up ahead of it.
        terms.sort_by_key(|&term| self.builder.depth_of(term));
        terms.into_iter().reduce(|sum, term| sum + term).unwrap_or_else(|| self.builder.count(0))
    }

    pub fn register(&mut self, index: &Index<'b>) -> Val<'b> {
        self.once(Known::Sum(index.clone()), |this| {
            let is_needed = index.offset != 0 || index.terms.is_empty();
            this.terms_after(is_needed.then(|| this.builder.word(index.offset)), index)
        })
    }

    /// The quotient and the remainder of an index that is never negative.
    pub fn divide(&mut self, index: &Index<'b>, divisor: usize) -> (Index<'b>, Index<'b>) {
        let divisor = divisor as i64;
        let (mut whole, mut rest) = index.split(divisor);
        if rest.is_within(divisor) {
            return (whole, rest);
        } else if rest.bounds().0 < 0 {
            (whole, rest) = (Index::default(), index.clone());
        }
        let extent = rest.bounds().1 as usize + 1;
        let (carry, remainder) = Index::of(self.register(&rest), extent).split(divisor);
        (whole.plus(&carry, 1), remainder)
    }

    /// The point at a row-major position.
    pub fn point(&mut self, flat: &Index<'b>, shape: &[usize]) -> Point<'b> {
        let (mut point, mut rest) = (vec![Index::default(); shape.len()], flat.clone());
        let Some(first) = shape.iter().position(|&len| len > 1) else { return point };
        for axis in (first + 1..shape.len()).rev().filter(|&axis| shape[axis] > 1) {
            (rest, point[axis]) = self.divide(&rest, shape[axis]);
        }
        point[first] = rest;
        point
    }

    /// The index if it is in `0..len`, and otherwise another that is. `inside` learns which. So every
    /// read is in bounds, and needs no branch.
    pub fn confine(&mut self, index: &Index<'b>, len: usize, inside: &mut Inside<'b>) -> Index<'b> {
        if index.is_within(len as i64) {
            return index.clone();
        } else if index.terms.is_empty() {
            inside.require(self.builder.constant(false, DType::Bool));
            return Index::default();
        }
        // A negative index wraps past the end.
        let (builder, at) = (self.builder, self.register(index));
        let last = self.once(Known::Inside(index.clone(), len), |_| builder.word(len as i64 - 1));
        inside.require(at.at_most(last));
        Index::of(at.binary(Binary::Min, last), len)
    }

    /// The position among `len` that lie `step` apart from zero, as for [`confine`](Self::confine).
    pub fn among(
        &mut self,
        index: &Index<'b>,
        step: usize,
        len: usize,
        inside: &mut Inside<'b>,
    ) -> Index<'b> {
        let confined = self.confine(index, len * step, inside);
        let (position, between) = self.divide(&confined, step);
        self.confine(&between, 1, inside);
        position
    }
}

/// Whether a position exists, unless it is sure to.
#[derive(Clone, Copy, Default)]
pub struct Inside<'b>(pub Option<Val<'b>>);

impl<'b> Inside<'b> {
    pub fn require(&mut self, condition: Val<'b>) {
        self.0 = Some(self.0.map_or(condition, |earlier| earlier & condition));
    }

    /// `value` if it does, and else the other.
    pub fn pick(self, value: Val<'b>, other: impl FnOnce() -> Val<'b>) -> Val<'b> {
        self.0.map_or(value, |inside| value.only_if(inside, other()))
    }
}

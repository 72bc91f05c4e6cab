//! The passes over rows of scores that take the host's time, written so that they vectorise.

use std::f64::consts::{LN_2, LOG2_E};

use pulp::{Arch, Simd, WithSimd};

/// For each row, the first index of its greatest score, or `None` if it holds NaN.
pub(super) fn argmaxes<T: Copy + PartialOrd>(scores: &[T], classes: usize) -> Vec<Option<usize>> {
    Arch::new().dispatch(Argmaxes { scores, classes })
}

/// The softmax's denominator less the best class's 1, which would swamp a small loss. It is in f64
/// whatever the scores' type.
pub(super) fn rest_of_softmax<T: Copy + Into<f64>>(scores: &[T], best: usize) -> f64 {
    Arch::new().dispatch(Rest { scores, best })
}

struct Argmaxes<'a, T> {
    scores: &'a [T],
    classes: usize,
}

impl<T: Copy + PartialOrd> WithSimd for Argmaxes<'_, T> {
    type Output = Vec<Option<usize>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        // A plain loop, since `collect` might not be inlined, and so lose the wide instructions.
        let mut best = Vec::with_capacity(self.scores.len() / self.classes);
        for row in self.scores.chunks_exact(self.classes) {
            best.push(argmax(row));
        }
        best
    }
}

#[inline(always)]
fn argmax<T: Copy + PartialOrd>(row: &[T]) -> Option<usize> {
    // Independent lanes without branches let the compiler use vector instructions in both passes.
    const LANES: usize = 8;
    let larger = |a: T, b: T| if a > b { a } else { b };
    let numbers = |a: T, b: T| u32::from(a.partial_cmp(&b).is_some());
    let chunks = row.as_chunks::<LANES>().0;
    // Two chunks at a time halve the chain of comparisons that wait for each other.
    let pairs = chunks.as_chunks::<2>().0;
    let (mut tops, mut cleans) = ([row[0]; LANES], [1; LANES]);
    for [a, b] in pairs {
        for lane in 0..LANES {
            tops[lane] = larger(tops[lane], larger(a[lane], b[lane]));
            cleans[lane] &= numbers(a[lane], b[lane]);
        }
    }
    let rest = &row[2 * LANES * pairs.len()..];
    let top = tops.iter().chain(rest).fold(row[0], |top, &value| larger(top, value));
    let clean = cleans == [1; LANES] && rest.iter().all(|&value| numbers(value, value) == 1);
    let holds_top =
        |chunk: &[T; LANES]| chunk.iter().fold(false, |any, &value| any | (value == top));
    let start = LANES * chunks.iter().position(holds_top).unwrap_or(chunks.len());
    row[start..].iter().position(|&value| value == top).map(|at| start + at).filter(|_| clean)
}

struct Rest<'a, T> {
    scores: &'a [T],
    best: usize,
}

impl<T: Copy + Into<f64>> WithSimd for Rest<'_, T> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> f64 {
        let Self { scores, best } = self;
        let (top, mut sums): (f64, _) = (scores[best].into(), [0.0; TERMS]);
        for side in [&scores[..best], &scores[best + 1..]] {
            let (chunks, rest) = side.as_chunks::<TERMS>();
            for chunk in chunks {
                add_exps(&mut sums, shifted(chunk, top));
            }
            if !rest.is_empty() {
                add_exps(&mut sums, shifted(rest, top));
            }
        }
        sums.iter().sum()
    }
}

/// How many exponentials go through each step together: enough that no step waits for the one before.
const TERMS: usize = 16;

/// The scores less `top`, padded with what adds nothing.
#[inline(always)]
fn shifted<T: Copy + Into<f64>>(scores: &[T], top: f64) -> [f64; TERMS] {
    let mut shifted = [f64::NEG_INFINITY; TERMS];
    for (x, &score) in shifted.iter_mut().zip(scores) {
        *x = score.into() - top;
    }
    shifted
}

/// (2ʳ − 1) / r for r from −½ to ½, highest power first: its interpolant at Chebyshev's nodes.
const POLYNOMIAL: [f64; 10] = [
    7.070977866508138e-09,
    1.0205905413765595e-07,
    1.3215451633221434e-06,
    1.5252672924850737e-05,
    0.00015403530424776529,
    0.0013333558200794592,
    0.009618129107618665,
    0.05550410866465167,
    0.24022650695910075,
    0.6931471805599462,
];

/// Adds eˣ for each x up to 0, without a branch or a table. Where eˣ would be subnormal it may be 0.
#[inline(always)]
fn add_exps(sums: &mut [f64; TERMS], xs: [f64; TERMS]) {
    const BIAS: f64 = 1023.0;
    // Adding this rounds to a whole number n, and leaves the exponent of 2ⁿ in the lowest bits.
    const ROUND: f64 = 1.5 / f64::EPSILON + BIAS;
    // Here those bits are zero, and so is the power. The comparison lets NaN through.
    const LEAST: f64 = -BIAS * LN_2;
    let [mut powers, mut fractions, mut series] = [[POLYNOMIAL[0]; TERMS]; 3];
    for term in 0..TERMS {
        let x = if xs[term] < LEAST { LEAST } else { xs[term] };
        let rounded = x.mul_add(LOG2_E, ROUND);
        powers[term] = f64::from_bits(rounded.to_bits() << (f64::MANTISSA_DIGITS - 1));
        fractions[term] = x.mul_add(LOG2_E, ROUND - rounded);
    }
    for &coefficient in &POLYNOMIAL[1..] {
        for term in 0..TERMS {
            series[term] = series[term].mul_add(fractions[term], coefficient);
        }
    }
    for term in 0..TERMS {
        sums[term] = series[term].mul_add(fractions[term], 1.0).mul_add(powers[term], sums[term]);
    }
}

#[cfg(test)]
mod tests {
    use super::rest_of_softmax;

    #[test]
    fn the_exponential_has_the_digits_of_the_librarys() {
        let exp = |x: f64| rest_of_softmax(&[0.0, x], 0);
        for x in (0..7000).map(|step| f64::from(step) * -0.101) {
            // The second term is the rounding of log₂ e, which grows with x.
            let bound = 1e-15 - x * 2e-17;
            assert!((exp(x) / x.exp() - 1.0).abs() < bound, "{x}");
        }
        assert_eq!([0.0, -710.0, f64::NEG_INFINITY].map(exp), [1.0, 0.0, 0.0]);
        assert!(exp(f64::NAN).is_nan());
    }
}

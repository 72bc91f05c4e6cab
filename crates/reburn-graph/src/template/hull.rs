//! The affine hull of some lists of lengths: every list that obeys all the linear equations that they do.
//!
//! The arithmetic is modulo a prime, where elimination is exact and nothing overflows.

/// The largest Mersenne prime of one word.
const PRIME: u64 = (1 << 61) - 1;

/// No memory holds a longer axis. What is negative or no whole number comes out far above this.
const MOST: u64 = 1 << 40;

/// The first lengths of a list are *given*, and the hull says what follows from them.
#[derive(Debug)]
pub struct Hull {
    origin: Vec<u64>,
    /// Each has a one at a given place of its own, and zeros at those of the earlier ones.
    directions: Vec<(usize, Vec<u64>)>,
}

impl Hull {
    pub fn of(lengths: &[usize]) -> Self {
        Self { origin: lengths.iter().map(|&len| residue(len)).collect(), directions: Vec::new() }
    }

    /// The list in the hull that starts with these lengths.
    pub fn complete(&self, given: &[usize]) -> Option<Vec<usize>> {
        let lengths = self.origin.iter().zip(self.offset(given)).enumerate();
        let length = |(at, (&origin, offset))| match given.get(at) {
            Some(&len) => (offset == 0).then_some(len),
            None => usize::try_from(minus(origin, offset)).ok(),
        };
        lengths.map(|each| length(each).filter(|&len| len as u64 <= MOST)).collect()
    }

    /// Whether it has another list that starts with the `given` lengths of this one.
    pub fn contradicts(&self, lengths: &[usize], given: &[usize]) -> bool {
        let offset = self.offset(lengths);
        offset.iter().position(|&x| x != 0).is_some_and(|at| at >= given.len())
    }

    /// Takes in a list, unless it has one that starts with the same `given` lengths. Returns whether it did.
    pub fn extend(&mut self, lengths: &[usize], given: usize) -> bool {
        let mut direction = self.offset(lengths);
        let Some(pivot) = direction[..given].iter().position(|&x| x != 0) else { return false };
        let scale = inverse(direction[pivot]);
        direction.iter_mut().for_each(|x| *x = times(*x, scale));
        self.directions.push((pivot, direction));
        true
    }

    pub fn bytes(&self) -> usize {
        (1 + self.directions.len()) * (size_of::<Self>() + size_of_val(&self.origin[..]))
    }

    /// What no direction takes away of the way from the origin to a list. One that is short goes on
    /// as the origin does.
    fn offset(&self, lengths: &[usize]) -> Vec<u64> {
        let mut offset: Vec<_> =
            lengths.iter().zip(&self.origin).map(|(&len, &x)| minus(residue(len), x)).collect();
        offset.resize(self.origin.len(), 0);
        for (pivot, direction) in &self.directions {
            let steps = offset[*pivot];
            offset.iter_mut().zip(direction).for_each(|(x, &d)| *x = minus(*x, times(steps, d)));
        }
        offset
    }
}

fn residue(len: usize) -> u64 {
    len as u64 % PRIME
}

fn minus(a: u64, b: u64) -> u64 {
    (a + PRIME - b) % PRIME
}

fn times(a: u64, b: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(PRIME)) as u64
}

/// By Fermat's little theorem.
fn inverse(x: u64) -> u64 {
    let bits = (0..u64::BITS).rev().map(|bit| (PRIME - 2) >> bit & 1 == 1);
    bits.fold(1, |power, is_set| times(times(power, power), if is_set { x } else { 1 }))
}

#[cfg(test)]
mod tests {
    use super::Hull;

    #[test]
    fn it_completes_the_lists_that_obey_its_equations_and_no_other() {
        let list = |a: usize, b: usize| [a, b, 7, a + b, 3 * a - 1, 100 - b];
        let mut hull = Hull::of(&list(10, 20));
        assert!(hull.extend(&list(13, 26), 3));
        assert_eq!(hull.complete(&[5, 10, 7]), Some(list(5, 10).into()));
        assert_eq!(hull.complete(&[5, 11, 7]), None, "so far, b has been twice a");
        assert!(!hull.extend(&list(6, 12), 3));
        let others = [list(6, 12), list(6, 13), [6, 12, 7, 18, 17, 89]];
        assert_eq!(others.map(|it| hull.contradicts(&it, &it[..3])), [false, false, true]);
        assert!(hull.extend(&list(12, 17), 3));
        assert_eq!(hull.complete(&[5, 11, 7]), Some(list(5, 11).into()));
        assert_eq!(hull.complete(&[5, 11, 8]), None, "the third has never varied");
        assert_eq!(hull.complete(&[5, 101, 7]), None, "the last would be negative");
    }

    #[test]
    fn a_fraction_is_no_length() {
        let mut hull = Hull::of(&[10, 5]);
        hull.extend(&[16, 8], 1);
        assert_eq!([12, 13].map(|len| hull.complete(&[len])), [Some(vec![12, 6]), None]);
    }
}

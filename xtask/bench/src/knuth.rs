//! The generator of the inputs that must equal the peers'. `peers/knuth.py` is its twin.

/// The linear congruential generator of MMIX.
#[derive(Default)]
pub struct Knuth(u64);

impl Knuth {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

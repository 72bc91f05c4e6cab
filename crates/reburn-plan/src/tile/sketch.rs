//! The search for regions is made on a sketch of a graph, whose lengths are rounded. So nearby shapes
//! have one sketch, and one search serves them all. Which of them came first makes no difference.

use std::sync::Arc;

use reburn_graph::{Array, DType, Graph, Scalar, Substitution, Type};

use super::classes::Classes;
use super::search::{Tiling, search};
use crate::{Hardware, Threads};

/// The binary digits of a length that a sketch keeps. That is four lengths from each power of two to
/// the next, and moves none by more than a ninth, which is less than the estimates of cost are off by.
const DIGITS: u32 = 3;

/// The memory for the searches of one function: a few dozen of a transformer's Hessian.
const MOST_BYTES: usize = 32 << 20;

/// All that a search depends on. The fields that most often differ are compared first.
#[derive(Debug, PartialEq)]
struct Sketch {
    /// The grain, the cache and the threads.
    hardware: [usize; 3],
    systems: Vec<Classes>,
    graph: Graph,
}

/// The regions that were found for the graphs of one function.
#[derive(Debug, Default)]
pub struct Tilings {
    /// The most recently used comes last.
    known: Vec<(Sketch, Arc<Tiling>, usize)>,
    bytes: usize,
    searches: usize,
}

impl Tilings {
    /// Roughly the memory that they hold.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many graphs were searched, since none had their sketch before.
    pub fn searches(&self) -> usize {
        self.searches
    }

    /// The regions of a graph with these classes, where memory is not short.
    pub(super) fn of(
        &mut self,
        graph: &Graph,
        systems: &[Classes],
        hardware: &Hardware,
    ) -> Arc<Tiling> {
        let threads = hardware.threads_for(usize::MAX);
        let sketch = Sketch {
            hardware: [hardware.grain, hardware.cache_bytes, threads],
            systems: systems.iter().map(|classes| classes.with_rows(rounded)).collect(),
            graph: graph.substituted(&mut Rounding),
        };
        if let Some(at) = self.known.iter().rposition(|(known, ..)| *known == sketch) {
            let tiling = self.known[at].1.clone();
            self.known[at..].rotate_left(1);
            return tiling;
        }
        let hardware = Hardware { threads: Threads::Exactly(threads), ..*hardware };
        let tiling = Arc::new(search(&sketch.graph, &sketch.systems, &hardware, f64::INFINITY));
        let bytes = sketch.bytes() + tiling.bytes();
        self.known.push((sketch, tiling.clone(), bytes));
        (self.bytes, self.searches) = (self.bytes + bytes, self.searches + 1);
        while self.bytes > MOST_BYTES {
            self.bytes -= self.known.remove(0).2;
        }
        tiling
    }
}

impl Sketch {
    fn bytes(&self) -> usize {
        let classes: usize = self.systems.iter().map(Classes::bytes).sum();
        2 * size_of::<Self>() + classes + self.graph.bytes()
    }
}

/// A search reads a graph's types for their sizes alone, of a fill only whether it is zero, and no table.
struct Rounding;

impl Substitution for Rounding {
    fn length(&mut self, len: usize) -> usize {
        rounded(len)
    }

    fn scalar(&mut self, scalar: Scalar) -> Scalar {
        scalar.to_bool().into()
    }

    fn table(&mut self, table: &mut Arc<Array>) {
        *table = Arc::new(Array::from_scalars(Type::new(DType::Bool, [0]), []));
    }
}

fn rounded(len: usize) -> usize {
    let dropped = (usize::BITS - len.leading_zeros()).saturating_sub(DIGITS);
    len.saturating_add((1 << dropped) / 2) >> dropped << dropped
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_lengths_stay_and_long_ones_go_to_the_nearest_of_four_in_an_octave() {
        let lens = [0, 1, 7, 8, 9, 28, 100, 479, 480, 768, 50_257];
        assert_eq!(lens.map(super::rounded), [0, 1, 7, 8, 10, 28, 96, 448, 512, 768, 49_152]);
    }
}

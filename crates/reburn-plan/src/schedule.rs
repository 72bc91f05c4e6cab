//! The order of a graph's operations, and how long their values live. Every engine takes both from
//! here, whatever it makes of an operation.

use reburn_graph::{Graph, Node};
use rustc_hash::FxHashMap;

/// The operations in the order that they run, unless tiles regroup them. It is the order that they
/// were recorded and transposed in, in which a backward pass frees each value as it passes it.
pub fn order(graph: &Graph) -> impl Iterator<Item = &Node> {
    graph.operations()
}

/// Which of a list of steps are needed, and the last of those to use each value.
///
/// ```
/// use reburn_plan::schedule::Lifetimes;
///
/// // (the value that a step writes, the one that it reads). Value 3 is the result.
/// let steps = [(1, 0), (2, 1), (3, 0)];
/// let lifetimes = Lifetimes::of(
///     &steps,
///     [3],
///     |&(written, _), later| later.is_used(written),
///     |&(_, read), visit| visit(read),
/// );
/// assert_eq!([0, 1, 2].map(|step| lifetimes.is_needed(step)), [false, false, true]);
/// assert!(lifetimes.ends_at(0, 2) && !lifetimes.is_used(1));
/// ```
#[derive(Debug)]
pub struct Lifetimes {
    /// By value. A result outlives every step.
    last_uses: FxHashMap<usize, usize>,
    needed: Vec<bool>,
}

impl Lifetimes {
    /// `is_needed` judges a step by the uses after it, and `uses` visits the values that it uses.
    pub fn of<S>(
        steps: &[S],
        results: impl IntoIterator<Item = usize>,
        is_needed: impl Fn(&S, &Self) -> bool,
        uses: impl Fn(&S, &mut dyn FnMut(usize)),
    ) -> Self {
        let last_uses = results.into_iter().map(|result| (result, steps.len())).collect();
        let mut lifetimes = Self { last_uses, needed: vec![false; steps.len()] };
        for (index, step) in steps.iter().enumerate().rev() {
            if is_needed(step, &lifetimes) {
                lifetimes.needed[index] = true;
                uses(step, &mut |value| _ = lifetimes.last_uses.entry(value).or_insert(index));
            }
        }
        lifetimes
    }

    /// Whether the step at this index has to run.
    pub fn is_needed(&self, step: usize) -> bool {
        self.needed[step]
    }

    /// Whether a value is a result, or a needed step uses it.
    pub fn is_used(&self, value: usize) -> bool {
        self.last_uses.contains_key(&value)
    }

    /// Whether nothing needs a value after this step, which uses it.
    pub fn ends_at(&self, value: usize, step: usize) -> bool {
        self.last_uses.get(&value) == Some(&step)
    }
}

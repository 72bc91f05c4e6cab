//! Trades time for memory, step by step, until a plan fits.

use reburn_graph::Graph;

use crate::{Hardware, Plan, Tilings, Unsupported};

/// How hard a plan tries to save memory.
#[derive(Clone, Copy)]
pub struct Thrift {
    /// The bytes that a region's tiles should hold at most.
    pub room: f64,
    /// The cycles that may go to computing one byte again, where that is more than is spent unasked.
    pub rate: f64,
    /// The share of a block's peak that is written during a wait, for the wait to be a long one.
    pub wait: f64,
}

impl Thrift {
    /// Memory is saved only where that costs next to no time.
    pub const UNASKED: Self = Self { room: f64::INFINITY, rate: 0.0, wait: 0.25 };

    /// What each round of recomputing may spend. A stretch that is rebuilt from a checkpoint has
    /// cheap values of its own, which a second round drops.
    pub fn rounds(self) -> impl Iterator<Item = Self> {
        let second = (self.rate > RATES[0]).then_some(Self { rate: RATES[0], ..self });
        [self].into_iter().chain(second)
    }
}

/// Each step gives tiles half the room of the last, and this many steps end at a millionth.
const HALVINGS: i32 = 20;
/// Tiles are as small as they get once this many times less room has saved nothing.
const STALE: f64 = 6.0;
/// The cycles for a byte, in turn: from a short product's price to that of many wide layers.
const RATES: [f64; 7] = [4.0, 12.0, 36.0, 100.0, 300.0, 1000.0, 3000.0];
/// Under a budget, a wait within one layer of a few dozen counts too.
const WAIT: f64 = 1.0 / 64.0;

impl Plan {
    /// [`Plan::new`], or a slower plan if that is what it takes for the
    /// [footprint](Plan::footprint) to be within `budget` bytes. Tiles shrink first, and then more
    /// and more values are computed again.
    ///
    /// If none fits, this is the smallest. The plans that are tried don't depend on the budget, so
    /// its footprint is the least budget that can be met. `tilings` save time, and change no plan.
    ///
    /// # Errors
    ///
    /// As for [`Plan::new`].
    pub fn within(
        graph: &Graph,
        hardware: &Hardware,
        budget: usize,
        tilings: &mut Tilings,
    ) -> Result<Self, Unsupported> {
        let graph = Self::prepare(graph, hardware)?;
        let mut with = |thrift| Self::of_prepared(&graph, hardware, thrift, tilings);
        let mut best = with(Thrift::UNASKED);
        let start = best.arena_bytes as f64;
        let rooms = (1..=HALVINGS).map(|step| start / 2_f64.powi(step));
        let mut room = start;
        for next in rooms {
            if best.footprint().total <= budget {
                return Ok(best);
            }
            let plan = with(Thrift { room: next, ..Thrift::UNASKED });
            if plan.footprint().total < best.footprint().total {
                (best, room) = (plan, next);
            } else if room > STALE * next {
                break;
            }
        }
        for rate in RATES {
            if best.footprint().total <= budget {
                break;
            }
            let plan = with(Thrift { room: room / 2.0, rate, wait: WAIT });
            best = std::cmp::min_by_key(best, plan, |plan| plan.footprint().total);
        }
        Ok(best)
    }
}

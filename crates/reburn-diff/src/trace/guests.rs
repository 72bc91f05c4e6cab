//! Keeps other rayon jobs out of a trace.
//!
//! A worker that waits for a parallel loop runs other jobs meanwhile, on the same stack. They would
//! find the closure's trace on their thread, and take themselves for a part of it. rayon has no hook
//! for that, but a waiting worker first empties its own queues. So a sentry stands in each. When the
//! worker comes to one, the sentry puts the trace aside, runs the other jobs itself, and takes its
//! place again.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::{install, is_active, with};
use crate::Settings;

/// A sentry cannot see that the wait is over, so it returns to rayon after a pause. The pause starts
/// near the cost of waking a thread, and doubles up to a delay that no parallel loop will notice.
const PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];

/// Tells one trace from any other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Watch(u64);

impl Watch {
    /// Starts to watch this thread, if it is one of rayon's, until the trace that holds this ends.
    pub fn start() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let watch = Self(NEXT.fetch_add(1, Ordering::Relaxed));
        if rayon::current_thread_index().is_some() {
            watch.post_sentries(PAUSES[0]);
        }
        watch
    }

    /// The first stands before the worker's older jobs, and can be stolen only after them. The second
    /// cannot be stolen, and comes before any job from elsewhere.
    fn post_sentries(self, pause: Duration) {
        rayon::spawn(move || self.stand_in(pause));
        rayon::spawn_broadcast(move |_| self.stand_in(pause));
    }

    /// Does nothing on another thread, or once the trace has ended.
    fn stand_in(self, pause: Duration) {
        if !is_active() || with(|trace| trace.watch != self) {
            return;
        }
        let trace = install(None);
        Settings::new().scope(|| while rayon::yield_now() == Some(rayon::Yield::Executed) {});
        install(trace);
        std::thread::sleep(pause);
        self.post_sentries((2 * pause).min(PAUSES[1]));
    }
}

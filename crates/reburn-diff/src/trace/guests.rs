//! Keeps other rayon jobs out of a trace.
//!
//! A worker that waits for a parallel loop runs other jobs meanwhile, on the same stack. They would
//! find the closure's trace on their thread, and take themselves for a part of it. rayon has no hook
//! for that, but a waiting worker first empties its own queues. So a sentry stands in each. When the
//! worker comes to one, the sentry puts the trace aside, runs the other jobs itself, and takes its
//! place again.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::{install, is_active};
use crate::Settings;

/// A sentry cannot see that the wait is over, so it returns to rayon after each job, or after a pause
/// if there is none. The pause starts near the cost of waking a thread, and doubles up to a delay that
/// no parallel loop will notice.
const PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];

thread_local! {
    /// How many of this thread's sentries stand in its queue of jobs. It also identifies the thread.
    static QUEUED: Arc<AtomicUsize> = Arc::default();
    /// Whether one stands in its queue of broadcasts.
    static BROADCAST: Cell<bool> = const { Cell::new(false) };
    /// Whether the last job that it ran was a sentry, of any thread.
    static RAN_SENTRY: Cell<bool> = const { Cell::new(false) };
}

/// Watches this thread, if it is one of rayon's. It is dropped once the trace has ended.
pub(super) struct Watch(bool);

impl Watch {
    pub fn start() -> Self {
        let is_worker = rayon::current_thread_index().is_some();
        if is_worker {
            post_sentries(PAUSES[0]);
        }
        Self(is_worker)
    }
}

impl Drop for Watch {
    /// The sentry is on top of the queue, where a worker that never waits would pile them up.
    fn drop(&mut self) {
        if self.0 && QUEUED.with(|queued| queued.load(Ordering::Relaxed) > 0) {
            rayon::yield_local();
        }
        RAN_SENTRY.set(false);
    }
}

/// The first stands before the worker's older jobs, and can be stolen only after them. The second
/// cannot be stolen, and comes before any job from elsewhere.
fn post_sentries(pause: Duration) {
    let [first, second] = QUEUED.with(|queued| [queued.clone(), queued.clone()]);
    let is_here = |owner: &Arc<AtomicUsize>| QUEUED.with(|queued| Arc::ptr_eq(queued, owner));
    first.fetch_add(1, Ordering::Relaxed);
    rayon::spawn(move || {
        first.fetch_sub(1, Ordering::Relaxed);
        stand_in(is_here(&first), pause);
    });
    if !BROADCAST.replace(true) {
        rayon::spawn_broadcast(move |_| {
            BROADCAST.set(BROADCAST.get() && !is_here(&second));
            stand_in(is_here(&second), pause);
        });
    }
}

/// Runs one job that is no sentry, with the trace put aside.
fn stand_in(is_own_thread: bool, pause: Duration) {
    if is_own_thread && is_active() {
        let trace = install(None);
        let found_work = Settings::new().scope(|| {
            loop {
                RAN_SENTRY.set(false);
                let ran = rayon::yield_now() == Some(rayon::Yield::Executed);
                if !ran || !RAN_SENTRY.get() {
                    break ran;
                }
            }
        });
        install(trace);
        if !found_work {
            std::thread::sleep(pause);
        }
        post_sentries(if found_work { PAUSES[0] } else { (2 * pause).min(PAUSES[1]) });
    } else {
        RAN_SENTRY.set(true);
    }
}

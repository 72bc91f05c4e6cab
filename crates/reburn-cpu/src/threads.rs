//! Work shared between the caller and rayon's pool.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reburn_plan::part;

/// How long a thread polls before it sleeps: waking takes tens of microseconds, and in a virtual
/// machine often more. It bridges the gaps between commands, and between the calls of a loop.
const PATIENCE: Duration = Duration::from_micros(200);

/// After this long a helper goes back to rayon, so that a hot loop can't starve the pool's other work.
const SHIFT: Duration = Duration::from_millis(5);

/// Spare jobs let a thread that starts late take less.
pub const JOBS_PER_THREAD: usize = 8;

/// The helpers that were asked for and have not started. A busy pool is asked for no more.
static WAITING: AtomicUsize = AtomicUsize::new(0);

type Payload = Box<dyn Any + Send>;

type Job<'a> = dyn Fn(usize) + Sync + 'a;

/// Runs `job` once for each number below `jobs`, on up to `threads` threads, the caller's included.
///
/// Whichever thread is free takes the next job, so a result must depend on the number alone. Unlike
/// a rayon scope, this never waits for a helper that took no job, so a busy machine costs no more
/// than the help.
///
/// A panic in a job goes on in the caller, once the jobs under way have ended. rayon never sees it:
/// its handler might abort, or swallow it and leave the caller with unwritten results.
pub fn share(threads: usize, jobs: usize, job: &Job) {
    let wanted = threads.min(jobs).saturating_sub(1);
    let room =
        || (2 * rayon::current_num_threads()).saturating_sub(WAITING.load(Ordering::Relaxed));
    let helpers = if wanted == 0 { 0 } else { wanted.min(room()) };
    if helpers == 0 {
        return (0..jobs).for_each(job);
    }
    let crew = Arc::new(Crew {
        // SAFETY: only the lifetime changes, and `Crew::job` says when the pointer is followed.
        job: unsafe { std::mem::transmute::<*const Job, *const Job<'static>>(job) },
        jobs,
        next: AtomicUsize::new(0),
        ended: AtomicUsize::new(0),
        all_ended: (Mutex::new(()), Condvar::new()),
        panic: Mutex::new(None),
    });
    let wait = Wait(&crew);
    let sleepers = helpers - STANDBY.offer(&crew, helpers);
    WAITING.fetch_add(sleepers, Ordering::Relaxed);
    for _ in 0..sleepers {
        let mut next = Some(crew.clone());
        rayon::spawn(move || {
            WAITING.fetch_sub(1, Ordering::Relaxed);
            let start = Instant::now();
            while let Some(crew) = next {
                crew.work();
                drop(crew);
                next = if start.elapsed() < SHIFT { STANDBY.stand_by() } else { None };
            }
        });
    }
    crew.work();
    drop(wait);
    let Some(payload) = crew.panic().take() else { return };
    resume_unwind(payload)
}

/// Polls until `done`, or for [`PATIENCE`]. Any other thread that needs the core gets it meanwhile.
fn poll(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < PATIENCE {
        std::thread::yield_now();
    }
}

static STANDBY: Standby = Standby {
    board: Mutex::new(Board { free: 0, offers: Vec::new() }),
    any: AtomicBool::new(false),
};

/// Helpers that have just finished, and take more work without being woken.
struct Standby {
    board: Mutex<Board>,
    /// Whether there are offers, for polling without the lock.
    any: AtomicBool,
}

/// Each helper on standby is either counted in `free`, or bound to take one of `offers`.
struct Board {
    free: usize,
    offers: Vec<Arc<Crew>>,
}

impl Standby {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hands a crew to at most `wanted` helpers, and returns their number.
    fn offer(&self, crew: &Arc<Crew>, wanted: usize) -> usize {
        let mut board = self.board();
        let taken = wanted.min(board.free);
        board.free -= taken;
        board.offers.extend(std::iter::repeat_n(crew, taken).cloned());
        self.any.store(!board.offers.is_empty(), Ordering::Relaxed);
        taken
    }

    /// The next crew, if one comes soon.
    fn stand_by(&self) -> Option<Arc<Crew>> {
        self.board().free += 1;
        poll(|| self.any.load(Ordering::Relaxed));
        let mut board = self.board();
        let crew = board.offers.pop();
        board.free -= usize::from(crew.is_none());
        self.any.store(!board.offers.is_empty(), Ordering::Relaxed);
        crew
    }
}

struct Crew {
    /// Followed only under a [`Claim`], which the caller's [`Wait`] outlives.
    job: *const Job<'static>,
    jobs: usize,
    next: AtomicUsize,
    ended: AtomicUsize,
    all_ended: (Mutex<()>, Condvar),
    /// What the first job to panic did so with.
    panic: Mutex<Option<Payload>>,
}

// SAFETY: the pointer is to a `Sync` closure, and the other fields are `Send` and `Sync`.
unsafe impl Send for Crew {}
// SAFETY: as for `Send`.
unsafe impl Sync for Crew {}

impl Crew {
    fn claim(&self) -> Option<Claim<'_>> {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        (number < self.jobs).then(|| Claim(self, number))
    }

    fn work(&self) {
        while let Some(claim) = self.claim() {
            // SAFETY: the caller of `share` can't return while this claim is open.
            let job = AssertUnwindSafe(|| unsafe { (*self.job)(claim.1) });
            if let Err(payload) = catch_unwind(job) {
                // The claim is still open, so the caller will find this.
                self.panic().get_or_insert(payload);
                self.give_up();
            }
        }
    }

    /// Ends the jobs that have not begun.
    fn give_up(&self) {
        while self.claim().is_some() {}
    }

    fn panic(&self) -> MutexGuard<'_, Option<Payload>> {
        self.panic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_busy(&self) -> bool {
        self.ended.load(Ordering::Acquire) < self.jobs
    }
}

/// One job, which ends when this is dropped.
struct Claim<'a>(&'a Crew, usize);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Crew { ended, jobs, all_ended: (lock, signal), .. } = self.0;
        if ended.fetch_add(1, Ordering::Release) + 1 == *jobs {
            drop(lock.lock());
            signal.notify_one();
        }
    }
}

/// Waits for every job to end when it is dropped. After a panic, those not begun are given up.
struct Wait<'a>(&'a Crew);

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let (crew, (lock, signal)) = (self.0, &self.0.all_ended);
        crew.give_up();
        poll(|| !crew.is_busy());
        let guard = lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(signal.wait_while(guard, |()| crew.is_busy()));
    }
}

/// [`share`] over consecutive ranges that cover `0..count`.
pub fn share_ranges(threads: usize, count: usize, job: &(dyn Fn(Range<usize>) + Sync)) {
    let jobs = count.min(JOBS_PER_THREAD * threads);
    // Neighbouring ranges share cache lines, so those that run at once are taken from far apart.
    let turns = jobs.div_ceil(threads);
    share(threads, turns * threads, &|index| {
        let place = index % threads * turns + index / threads;
        if place < jobs {
            job(part(count, jobs, place));
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the caller of two jobs catches, when the one that a helper takes panics.
    fn caught() -> Option<&'static str> {
        let (caller, helped) = (std::thread::current().id(), AtomicBool::new(false));
        let job = |_| {
            if std::thread::current().id() != caller {
                helped.store(true, Ordering::Relaxed);
                resume_unwind(Box::new("from the helper"));
            }
            while !helped.load(Ordering::Relaxed) {
                std::thread::yield_now();
            }
        };
        catch_unwind(|| share(2, 2, &job)).err()?.downcast_ref().copied()
    }

    #[test]
    fn a_panic_in_a_helper_reaches_the_caller() {
        let swallows = rayon::ThreadPoolBuilder::new().num_threads(2).panic_handler(drop);
        assert_eq!(swallows.build().unwrap().install(caught), Some("from the helper"));
        // The global pool has no handler, and would abort.
        assert_eq!(caught(), Some("from the helper"));
    }
}

//! Work shared between the caller and rayon's pool.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How often the caller polls for its helpers before it sleeps: waking takes tens of microseconds.
const SPINS: usize = 1 << 12;

/// Runs `job` once for each number below `jobs`, on up to `threads` threads, the caller's included.
///
/// Whichever thread is free takes the next job, so a result must depend on the number alone.
pub fn share(threads: usize, jobs: usize, job: &(dyn Fn(usize) + Sync)) {
    let helpers = threads.min(jobs).saturating_sub(1);
    if helpers == 0 {
        return (0..jobs).for_each(job);
    }
    let (next, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims.take_while(|&claim| claim < jobs).for_each(job);
        finished.fetch_add(1, Ordering::Relaxed);
    };
    rayon::in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| work()));
        work();
        let waiting = (0..SPINS).take_while(|_| finished.load(Ordering::Relaxed) <= helpers);
        waiting.for_each(|_| std::hint::spin_loop());
    });
}

/// [`share`] over consecutive ranges that cover `0..count`.
pub fn share_ranges(threads: usize, count: usize, job: &(dyn Fn(Range<usize>) + Sync)) {
    // Spare jobs let a thread that starts late take less.
    let jobs = count.min(8 * threads);
    share(threads, jobs, &|index| job(part(count, jobs, index)));
}

/// Part `index` of `0..count` cut evenly into `parts`, of which the first are the longer.
pub fn part(count: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (count / parts) + index.min(count % parts);
    start(index)..start(index + 1)
}

//! A trace belongs to its call, though rayon runs other jobs on its thread.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};

use burn::prelude::*;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use reburn_diff::*;
use reburn_test_support::values;

use crate::{Vector, assert_is, vector};

#[test]
fn a_job_that_runs_while_a_closure_waits_is_no_part_of_its_trace() {
    let pool = ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let (x, stolen, done) = (vector(&[3.0]), Barrier::new(3), AtomicBool::new(false));
    // The other worker takes the second half and stays in it, so only the waiting one is free.
    let wait = || {
        let hold = || {
            stolen.wait();
            while !done.load(Ordering::SeqCst) {
                std::thread::yield_now();
            }
        };
        rayon::join(|| stolen.wait(), hold);
    };
    std::thread::scope(|scope| {
        let host = scope.spawn(|| {
            let f = |y: Vector| {
                wait();
                // Its own arguments are real, but it is still a part of this trace.
                vmap(|row| row * y.clone(), &x).sum()
            };
            pool.install(|| grad(f, &x))
        });
        stolen.wait();
        let guest = pool.install(|| (try_grad(|x| x.square(), &x), stop_gradient(x.clone())));
        done.store(true, Ordering::SeqCst);
        assert_is(&guest.0.unwrap(), &[6.0]);
        assert_is(&guest.1, &[3.0]);
        assert_is(&host.join().unwrap(), &[3.0]);
    });
}

#[test]
fn a_waiting_closure_goes_on_though_the_pool_never_runs_dry() {
    /// A job that queues itself again until it is told to stop.
    fn busy<'a>(scope: &rayon::Scope<'a>, stop: &'a AtomicBool) {
        if !stop.load(Ordering::SeqCst) {
            scope.spawn(move |scope| busy(scope, stop));
        }
    }
    let [pool, other] =
        [1, 1].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let stop = AtomicBool::new(false);
    pool.scope(|scope| {
        busy(scope, &stop);
        let slow = || std::thread::sleep(std::time::Duration::from_millis(5));
        let f = |x: Vector| {
            other.install(slow);
            x.square()
        };
        assert_is(&grad(f, &vector(&[3.0])), &[6.0]);
        stop.store(true, Ordering::SeqCst);
    });
}

#[test]
fn parallel_gradients_of_parallel_closures() {
    let slow = |i: u64| {
        std::thread::sleep(std::time::Duration::from_micros(100 * (i % 7)));
        1.0
    };
    let one = |i: u32| {
        let f = |x: Tensor<1>| x.square() * (0..16).into_par_iter().map(slow).sum::<f64>();
        values(&grad(f, &vector(&[i.into()])))[0]
    };
    let pool = ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    let slopes: Vec<_> = pool.install(|| (0..200).into_par_iter().map(one).collect());
    assert_eq!(slopes, (0..200).map(|i| 32.0 * f64::from(i)).collect::<Vec<_>>());
}

//! Tests that fill something process-wide: burn's tape, its capture devices, or the program cache.
//! Each backward pass sweeps every live tape, so they take turns, in a process of their own.

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::prelude::*;
use reburn_diff::{cache, compile, grad};
use reburn_test_support::{assert_close, f64_tensor, flex, values};

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn a_very_deep_graph_on_a_small_stack() {
    const STEPS: usize = 131_072;
    let _turn = take_turn();
    let run = || {
        let one = f64_tensor::<1>([1.0], &flex());
        let grow = |y: Tensor<1>| (0..STEPS).fold(y, |y, _| y.clone() + y / STEPS as f64);
        assert_close(&values(&grad(grow, &one)), &[2.718_271_459_1], 1e-10);
        // burn recurses over a branch that its backward pass doesn't consume.
        let with_dead_branch = |x: Tensor<1>| {
            drop((0..STEPS / 4).fold(x.clone(), |y, _| y * 1.5));
            x * 2.0
        };
        assert_eq!(values(&grad(with_dead_branch, &one)), [2.0]);
        cache::clear();
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn more_short_lived_threads_than_burn_has_capture_devices() {
    let _turn = take_turn();
    // Each of these records, and so borrows a capture device.
    let check = |i: usize| {
        let negated = compile(|x: Tensor<1>| -x).call(&f64_tensor([i as f64], &flex()));
        assert_eq!(values(&negated), [-(i as f64)]);
    };
    for first in (0..100_000).step_by(4) {
        std::thread::scope(|scope| {
            for i in first..first + 4 {
                scope.spawn(move || check(i));
            }
        });
    }
}

#[test]
fn the_cache_is_bounded_in_entries_and_bytes() {
    let _turn = take_turn();
    let call = |len: usize| grad(|x| x.exp().sum(), &Tensor::<1>::zeros([len], &flex()));
    let compiles = |len| {
        let before = cache::usage().compilations;
        assert_eq!(values(&call(len)), vec![1.0; len]);
        cache::usage().compilations > before
    };
    cache::clear();
    cache::set_limits(2, usize::MAX);
    // 1 is used again before 3 comes, so 2 is the one to leave.
    assert_eq!([1, 2, 1, 3, 1, 2].map(compiles), [true, true, false, true, false, true]);
    assert_eq!(cache::usage().entries, 2);

    // What the programs leave for other shapes goes before they do.
    for entries in [2, 1] {
        cache::set_limits(256, cache::usage().bytes - 1);
        assert_eq!(cache::usage().entries, entries);
    }
    cache::set_limits(256, 0);
    assert_eq!([4, 4].map(compiles), [true, true]);
    assert_eq!((cache::usage().entries, cache::usage().bytes), (0, 0));
    cache::set_limits(256, 1 << 30);
}

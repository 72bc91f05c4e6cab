//! The instrument, on loops whose growth is known exactly.
//!
//! The counters cover the whole process, and the usual test harness allocates beside the test that
//! it runs. So this file has its own `main`.

use std::collections::HashSet;
use std::hint::black_box;
use std::mem::forget;
use std::panic::catch_unwind;

use burn::prelude::*;
use reburn_leak::{CountingAllocator, Error, LeakCheck, Report, assert_flat, live_bytes, measure};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

macro_rules! cases {
    ($($case:ident),* $(,)?) => { [$((stringify!($case), $case as fn())),*] };
}

fn main() {
    let cases = cases![
        counts_every_kind_of_allocation,
        nested_measurements_keep_the_outer_peak,
        a_steady_leak_has_its_exact_slope,
        one_byte_per_iteration_is_the_limit,
        collections_that_double_leak_at_every_length,
        a_cache_that_fills_once_is_flat,
        a_sawtooth_is_flat_unless_its_troughs_rise,
        a_large_release_hides_no_leak,
        a_leak_on_another_thread_is_seen,
        a_run_that_is_too_short_is_refused,
        the_assertion_gives_the_figures,
        kept_gpu_buffers_show_in_the_pool,
    ];
    // cargo-nextest lists the tests, then runs each by name.
    let args: Vec<String> = std::env::args().skip(1).collect();
    let has = |flag: &str| args.iter().any(|arg| arg == flag);
    if has("--list") {
        cases.iter().filter(|_| !has("--ignored")).for_each(|(name, _)| println!("{name}: test"));
        return;
    }
    let filter = args.first().filter(|arg| !arg.starts_with('-'));
    let filter = filter.or(args.iter().find(|arg| cases.iter().any(|(name, _)| name == arg)));
    for (name, case) in cases {
        if filter.is_none_or(|filter| name.contains(filter)) {
            case();
            println!("test {name} ... ok");
        }
    }
}

fn block(bytes: usize) -> Vec<u8> {
    black_box(vec![1; bytes])
}

/// Checks a step that is told its iteration, from 1.
fn check(iterations: usize, mut step: impl FnMut(usize)) -> Report {
    let mut done = 0;
    let report = LeakCheck::new().with_iterations(iterations).run(|| {
        done += 1;
        step(done);
    });
    let report = report.unwrap();
    assert_eq!(report.iterations, done);
    assert_eq!(report.samples.last().unwrap().iteration, done);
    report
}

fn counts_every_kind_of_allocation() {
    let start = live_bytes().unwrap();
    let mut zeros = black_box(vec![0u8; 100]);
    assert_eq!(live_bytes().unwrap() - start, 100);
    zeros.reserve_exact(900);
    assert_eq!(live_bytes().unwrap() - start, 1000);
    zeros.shrink_to(300);
    assert!(zeros.try_reserve_exact(isize::MAX as usize / 2).is_err());
    assert_eq!(live_bytes().unwrap() - start, 300);
    assert_eq!(measure(|| drop(zeros)).unwrap().1.retained, -300);
}

fn nested_measurements_keep_the_outer_peak() {
    let (inner, outer) = measure(|| {
        drop(block(900));
        measure(|| drop(block(50))).unwrap().1
    })
    .unwrap();
    assert_eq!((inner.peak, outer.peak, outer.retained), (50, 900, 0));
}

fn a_steady_leak_has_its_exact_slope() {
    for iterations in [2, 3, 7, 40, 333] {
        let report = check(iterations, |_| forget(block(3)));
        assert_eq!((report.bytes_per_iteration, report.iterations), (3.0, 8 * iterations));
        let report = check(iterations, |_| drop(block(3)));
        assert_eq!((report.bytes_per_iteration, report.iterations), (0.0, iterations));
    }
}

fn one_byte_per_iteration_is_the_limit() {
    assert!(check(400, |_| forget(block(1))).leaks());
    assert!(!check(400, |i| forget(block(i % 2))).leaks());
}

fn collections_that_double_leak_at_every_length() {
    for iterations in 20..70 {
        let (mut list, mut set) = (Vec::new(), HashSet::new());
        assert!(check(iterations, |i| list.push(i)).leaks(), "a list, {iterations}");
        assert!(check(iterations, |i| _ = set.insert(i)).leaks(), "a set, {iterations}");
    }
}

fn a_cache_that_fills_once_is_flat() {
    let mut cache = Vec::new();
    let report = check(100, |i| cache.extend((i <= 250).then(|| block(1000))));
    assert_eq!((report.bytes_per_iteration, report.warm_up), (0.0, 400));

    let mut late = None;
    let strict = LeakCheck::new().with_iterations(100).with_extensions(0);
    let mut steps = 0..;
    let step = || _ = (steps.next() == Some(50)).then(|| late.insert(block(1000)).len());
    assert!(strict.run(step).unwrap().leaks());
}

fn a_sawtooth_is_flat_unless_its_troughs_rise() {
    for (lost, leaks) in [(0, false), (100, true)] {
        let mut epoch = Vec::new();
        let report = check(1000, |i| {
            epoch.push(block(10_000));
            if i % 23 == 0 {
                epoch = Vec::new();
                forget(block(lost));
            }
        });
        assert_eq!(report.leaks(), leaks, "{report}");
    }
}

fn a_large_release_hides_no_leak() {
    let mut setup = Some(block(1 << 20));
    let report = check(100, |i| {
        setup.take_if(|_| i == 50);
        forget(block(8));
    });
    assert_eq!(report.bytes_per_iteration, 8.0);
}

fn a_leak_on_another_thread_is_seen() {
    let report = check(20, |_| std::thread::spawn(|| forget(block(16))).join().unwrap());
    assert_eq!(report.bytes_per_iteration, 16.0);
}

fn a_run_that_is_too_short_is_refused() {
    let new = LeakCheck::new;
    for check in [new().with_iterations(1), new().with_warm_up(0), new().with_warm_up(201)] {
        assert!(matches!(check.run(|| unreachable!()), Err(Error::TooShort { .. })));
    }
}

fn the_assertion_gives_the_figures() {
    std::panic::set_hook(Box::new(|_| ()));
    let failure = catch_unwind(|| assert_flat(&reburn_test_support::flex(), || forget(block(24))));
    drop(std::panic::take_hook());
    let message = failure.unwrap_err().downcast::<String>().unwrap();
    assert!(message.contains("leaks: 24.00 bytes of heap per iteration"), "{message}");
}

fn kept_gpu_buffers_show_in_the_pool() {
    let Some(device) = reburn_test_support::wgpu() else { return };
    let check = LeakCheck::new().with_device(&device).with_iterations(20);
    let buffer = || Tensor::<1>::ones([1024], &device);
    let dropped = check.run(|| drop(buffer())).unwrap();
    assert_eq!(dropped.device_bytes_per_iteration, Some(0.0));
    let kept = check.run(|| forget(buffer())).unwrap();
    assert_eq!(kept.device_bytes_per_iteration, Some(4096.0));
    assert!(kept.leaks() && !dropped.leaks(), "{kept}; {dropped}");
    let on_the_host = check.run(|| forget((block(2000), buffer().dims()))).unwrap();
    assert!(on_the_host.leaks(), "{on_the_host}");
}

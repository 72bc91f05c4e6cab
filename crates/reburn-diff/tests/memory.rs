//! What calls allocate, and what stays between them. The cache and the allocator's counters are
//! process-wide, so these take turns, in a process of their own.

use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::nn::PaddingConfig2d;
use burn::nn::pool::AvgPool2dConfig;
use burn::prelude::*;
use burn::tensor::module::conv2d;
use burn::tensor::ops::ConvOptions;
use reburn_diff::*;
use reburn_leak::{CountingAllocator, live_bytes, measure};
use reburn_test_support::{assert_close, flex, values};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

const MIB: usize = 1 << 20;

/// What is neither a program nor an arena: signatures, templates, and the test harness's own.
const SLACK: usize = MIB / 4;

/// Room for the code of the 32 programs that a compiled function keeps.
const CODE: usize = MIB;

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    cache::set_limits(256, 1 << 30);
    cache::clear();
    turn
}

fn on_each_engine(test: impl Fn()) {
    for engine in [Engine::Compiled, Engine::Burn] {
        Settings::new().with_engine(engine).scope(&test);
    }
}

fn ones<const D: usize>(shape: [usize; D]) -> Tensor<D> {
    Tensor::<D>::ones([1; D], &flex()).expand(shape)
}

/// Running sums along both axes of a square, which no engine can do without building it.
fn corner(x: Tensor<1>, side: usize) -> Tensor<1> {
    let square = x.narrow(0, 0, 1).reshape([1, 1]).expand([side, side]);
    square.cumsum(0).cumsum(1).max()
}

/// `corner` of as many rows as the argument has.
fn square(x: Tensor<1>) -> Tensor<1> {
    let [side] = x.dims();
    corner(x, side)
}

fn check(side: usize, result: Tensor<1>) {
    assert_eq!(values(&result), [(side * side) as f64]);
}

#[track_caller]
fn assert_too_large<T>(result: Result<T, Error>, phrases: &[&str]) {
    let Err(Error::TooLarge(message)) = result else { panic!("expected {phrases:?}") };
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}

#[test]
fn the_signatures_of_a_compiled_function_share_one_arena() {
    let _turn = take_turn();
    let (f, sides) = (compile(square), 500..534);
    let arena = f.program(&ones([sides.end - 1])).peak_bytes();
    assert!(arena > 2 * MIB);
    let before = live_bytes().unwrap();
    let kept = || live_bytes().unwrap().saturating_sub(before);
    sides.clone().for_each(|side| check(side, f.call(&ones([side]))));
    assert!((arena - SLACK..arena + CODE).contains(&kept()), "{} of {arena} bytes", kept());
    assert!(cache::usage().bytes.abs_diff(kept()) < CODE);

    // A steady loop over them allocates no arena.
    let (_, heap) = measure(|| (520..534).for_each(|side| drop(f.call(&ones([side]))))).unwrap();
    assert!(heap.peak < SLACK, "{} bytes", heap.peak);

    cache::clear();
    assert_eq!(cache::usage().bytes, 0);
    assert!(kept() < CODE, "{} bytes", kept());
    let compilations = cache::usage().compilations;
    check(533, f.call(&ones([533])));
    assert_eq!(cache::usage().compilations, compilations);
}

#[test]
fn arenas_count_against_the_limit() {
    let _turn = take_turn();
    let f = compile(square);
    let before = live_bytes().unwrap();
    // The arenas take about 2 MiB: there is room for one of the threads', and then for none.
    for limit in [3 * MIB, MIB] {
        cache::set_limits(256, limit);
        assert!(cache::usage().bytes <= limit);
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let (f, sides) = (&f, (500..534).skip(thread).step_by(4));
                scope.spawn(move || sides.for_each(|side| check(side, f.call(&ones([side])))));
            }
        });
        let (kept, usage) = (live_bytes().unwrap().saturating_sub(before), cache::usage().bytes);
        assert!(kept < limit + CODE && usage <= limit, "{kept} and {usage} of {limit} bytes");
        assert_eq!(kept > 2 * MIB, limit > MIB);
    }
}

#[test]
fn old_programs_make_way_for_an_arena_which_leaves_with_its_last_program() {
    let _turn = take_turn();
    let x = ones([1]);
    for len in 1..40 {
        grad(|x| x.exp().sum(), &ones([len]));
    }
    let (programs, f) = (cache::usage().bytes, compile(|x| corner(x, 500)));
    cache::set_limits(256, f.program(&x).bytes() + programs / 2);
    check(500, f.call(&x));
    assert!((2..39).contains(&cache::usage().entries));
    assert!(measure(|| f.call(&x)).unwrap().1.peak < SLACK);

    cache::set_limits(0, 1 << 30);
    assert!(cache::usage().bytes > MIB);
    drop(f);
    assert_eq!(cache::usage().bytes, 0);
}

#[test]
fn a_program_tells_what_its_call_allocates() {
    type Pair = (Tensor<2>, Tensor<2>);
    let _turn = take_turn();
    let functions: [fn(Pair) -> Tensor<2>; 4] = [
        |(x, y)| (x.exp() + y).sin(),
        |(x, y)| (x.transpose().reshape([250, 1000]).cumsum(1) * 2.0).reshape(y.dims()) * y,
        |(x, y)| grad(|x| (0..4).fold(x, |h, _| (h * y.clone()).tanh()).cumsum(0).max(), &x),
        |(x, y)| {
            scan(
                |sum: Tensor<1>, row: Tensor<1>| (sum.clone() + row, sum),
                &y.sum_dim(0).reshape([500]),
                &x,
            )
            .1
        },
    ];
    let pair = (Tensor::ones([500, 500], &flex()), Tensor::ones([500, 500], &flex()));
    on_each_engine(|| {
        for (index, f) in functions.map(compile).iter().enumerate() {
            drop(f.call(&pair));
            cache::clear();
            let (told, used) = (f.program(&pair).peak_bytes(), measure(|| f.call(&pair)).unwrap());
            // burn's kernels have scratch of their own, at most a copy of an operand or two.
            let unseen = if Settings::current() == Settings::new().with_engine(Engine::Burn) {
                2 * 500 * 500 * 4
            } else {
                0
            };
            let used = used.1.peak;
            assert!((told..told + unseen + SLACK).contains(&used), "{index}: {told}, but {used}");
        }
    });
}

#[test]
fn the_memory_limit_is_judged_on_the_whole_call() {
    let _turn = take_turn();
    on_each_engine(|| {
        let (f, x) = (compile(|x| corner(x, 100)), ones([1]));
        let (settings, peak) = (Settings::current(), f.program(&x).peak_bytes() as u64);
        assert!(peak > 40_000);
        let call = |settings: Settings| settings.scope(|| f.try_call(&x));
        check(100, call(settings.with_memory_limit(peak)).unwrap());
        let bytes = format!("{peak} bytes");
        assert_too_large(
            call(settings.with_memory_limit(peak - 1)),
            &[&bytes, "with_memory_limit"],
        );
        check(100, call(settings.with_size_limit(40_000)).unwrap());
        assert_too_large(
            call(settings.with_size_limit(39_999)),
            &["[100, 100]", "with_size_limit"],
        );
    });
}

#[test]
fn many_large_results_are_refused_before_anything_is_allocated() {
    let _turn = take_turn();
    let loss = |layers: Vec<Tensor<2>>, x| {
        layers.into_iter().fold(x, |h: Tensor<2>, w| h.matmul(w).tanh()).sum()
    };
    let (layers, xs) = (vec![ones([1000, 1000]); 40], ones([2000, 1, 1000]));
    on_each_engine(|| {
        let limited = Settings::current().with_memory_limit(64 << 30);
        let (result, heap) =
            measure(|| limited.scope(|| try_per_sample_grads(loss, &layers, &xs))).unwrap();
        assert_too_large(result, &["40 results of 320000000000 bytes", "vmap_chunked"]);
        assert!(heap.peak < 16 * MIB, "{} bytes", heap.peak);

        // By default too. Each takes 256 MiB, and together they pass any machine's memory.
        let copies = compile(|x: Tensor<1>| {
            let ramp = x.expand([1 << 26]).cumsum(0);
            (1..=1 << 14).map(|i| ramp.clone() * i).collect::<Vec<_>>()
        });
        assert_too_large(copies.try_program(&ones([1])), &["this machine's memory"]);
    });
}

#[test]
fn working_memory_past_the_machine_is_refused() {
    let _turn = take_turn();
    on_each_engine(|| {
        let call = |f: fn(Tensor<1>) -> Tensor<1>| compile(f).try_call(&ones([1]));
        assert_too_large(call(|x| corner(x, 1 << 22)), &["[4194304, 4194304]"]);
        assert_too_large(call(|x| corner(x, 1 << 30)), &["[1073741824, 1073741824]", "count"]);
    });
}

#[test]
fn a_failed_allocation_is_an_error() {
    let _turn = take_turn();
    // No address space has room for any of these: working memory, a result, an argument's copy.
    const SIDE: usize = 1 << 28;
    on_each_engine(|| {
        Settings::current().with_size_limit(u64::MAX).scope(|| {
            let (x, refused) = (ones([1]), ["compile", "refused to allocate"]);
            assert_too_large(compile(|x| corner(x, SIDE)).try_call(&x), &refused);
            let result = |x: Tensor<1>| x.reshape([1, 1]).expand([SIDE, SIDE]).cumsum(0).cumsum(1);
            assert_too_large(compile(result).try_call(&x), &refused);
            check(3, compile(square).call(&ones([3])));
        });
    });
    let first = compile(|x: Tensor<2>| x.slice([0..1, 0..1]));
    assert_too_large(first.try_call(&ones([SIDE, SIDE])), &["refused to allocate"]);
}

fn filter_gradient() -> Compiled<(Tensor<4>, Tensor<4>), Tensor<4>> {
    let options = || ConvOptions::new([1, 1], [1, 1], [1, 1], 1);
    compile(move |(x, w)| grad(|w| conv2d(x, w, None, options()).square().mean(), &w))
}

/// With ones everywhere, an output is 64 times the taps inside the image. Along one axis those add
/// up to 3n - 2 under the middle tap, and to 3n - 4 under the others.
fn check_filter_gradient(batch: usize, side: usize, settings: Settings) {
    let x = Tensor::ones([batch, 64, side, side], &flex());
    let slope = filter_gradient().with_settings(settings).call(&(x, ones([64, 64, 3, 3])));
    let taps = [4.0, 2.0, 4.0].map(|lost| 3.0 - lost / side as f64);
    for (at, got) in values(&slope).into_iter().enumerate() {
        let expected = 2.0 * taps[at / 3 % 3] * taps[at % 3];
        // f32 sums of up to 6 million terms.
        assert!((got - expected).abs() < 1e-3 * expected, "{got}, not {expected}");
    }
}

#[test]
fn patches_that_are_never_built_do_not_count() {
    let _turn = take_turn();
    let program = filter_gradient().program(&(ones([128, 64, 224, 224]), ones([64, 64, 3, 3])));
    assert!(program.peak_bytes() < 256 * MIB, "{} bytes", program.peak_bytes());
    let patches = 4 * 64 * 32 * 32 * 9 * 4;
    check_filter_gradient(4, 32, Settings::new().with_size_limit(patches / 4));
}

#[test]
#[ignore = "takes 2 GB and 10¹² operations"]
fn a_convolution_of_128_large_images_runs() {
    let _turn = take_turn();
    check_filter_gradient(128, 224, Settings::new());
}

/// The bytes that stay after a hundred calls, beyond those that stay after the first hundred.
fn growth(mut call: impl FnMut()) -> isize {
    let [first, second] = [0; 2].map(|_| {
        (0..100).for_each(|_| call());
        live_bytes().unwrap() as isize
    });
    second - first
}

/// Either of the leaks below would keep over 8,000 bytes. The test harness's threads take some too.
const STILL: isize = 4000;

#[test]
fn traces_on_a_rayon_worker_that_never_waits_keep_nothing() {
    let _turn = take_turn();
    let (x, pool) = (ones([1]), rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap());
    let kept = pool.install(|| growth(|| drop(grad(|x| x.square(), &x))));
    assert!(kept < STILL, "{kept} bytes");
}

#[test]
fn a_transposed_tie_leaves_nothing_on_the_tape() {
    #[derive(Module, Debug)]
    struct Tied {
        encoder: burn::module::Param<Tensor<2>>,
        decoder: burn::module::Param<Tensor<2>>,
    }
    let _turn = take_turn();
    let encoder = burn::module::Param::from_tensor(Tensor::ones([3, 2], &flex().autodiff()));
    let mut tied = Tied { decoder: encoder.clone().map(Tensor::transpose), encoder };
    let step = compile(|tied: Tied| {
        let gradient = grad(|tied| tied.encoder.val().matmul(tied.decoder.val()).sum(), &tied);
        tree::zip(&tied, &gradient, |weight, slope| weight - slope * 0.001)
    });
    let kept = [growth(|| drop(step.call(&tied))), growth(|| tied = step.call(&tied))];
    assert!(kept.iter().all(|&bytes| bytes < STILL), "{kept:?} bytes");
}

#[test]
fn frozen_weights_and_unused_variables_cost_nothing() {
    type Pair = (burn::nn::Linear, Tensor<2>);
    let _turn = take_turn();
    // Each of the two large matrices takes 4 MiB.
    let frozen = burn::nn::LinearConfig::new(1024, 1024).init(&flex()).no_grad();
    let (unused, xs) = (Tensor::<2>::ones([1024, 1024], &flex()), ones([8, 1024]) * 2.0);
    let tree = ((frozen, unused), Tensor::<1>::ones([1024], &flex()));
    let loss = |((layer, _), scale): (Pair, Tensor<1>), x| layer.forward(x * scale).sum();
    let step = compile(|(tree, slope): ((Pair, Tensor<1>), _)| {
        tree::zip(&tree, &slope, |weight, slope| weight - slope * 0.5)
    });
    // This initialises the layer.
    drop(tree::describe(&tree));
    let (_, heap) = measure(|| {
        let each = per_sample_grads(loss, &tree, &xs);
        let slope = each.get(3);
        assert_eq!(tree::leaves(&slope).len(), 2);
        step.call(&(tree.clone(), slope))
    })
    .unwrap();
    assert!(heap.peak < 2 * MIB, "{} bytes", heap.peak);
}

#[test]
fn tracked_results_that_are_dropped_go_with_the_next_backward_pass() {
    let _turn = take_turn();
    let xs = [0; 9].map(|_| Tensor::<1>::ones([100], &flex().autodiff()).require_grad());
    let f = compile(|xs: [Tensor<1>; 9]| {
        let sums = Tensor::cat(xs.to_vec(), 0).sin().cumsum(0).exp();
        [sums.clone().sin(), sums.cos()]
    });
    let kept = growth(|| {
        drop(f.call(&xs));
        let [used, _] = f.call(&xs);
        drop(used.sum().backward());
    });
    assert!(kept < STILL, "{kept} bytes");
}

/// The slope of the mean of `x²` is `2x / len`.
fn slope_of_mean(len: usize, device: &Device) -> Tensor<1> {
    let x = Tensor::<1>::full([len], 3.0, device).set_require_grad(device.is_autodiff());
    let slope = grad(|x| x.square().mean(), &x);
    assert_close(&values(&slope), &vec![6.0 / len as f64; len], 1e-6);
    if device.is_autodiff() {
        let curvature = x.grad(&slope.clone().sum().backward()).unwrap();
        assert_close(&values(&curvature), &vec![2.0 / len as f64; len], 1e-6);
    }
    slope
}

#[test]
fn from_the_fifth_shape_on_a_derivative_is_reused_until_the_cache_is_cleared() {
    let _turn = take_turn();
    let reuses = |lens: std::ops::Range<usize>, device: &Device| {
        let before = cache::usage().reuses;
        lens.for_each(|len| drop(slope_of_mean(len, device)));
        cache::usage().reuses - before
    };
    on_each_engine(|| {
        for device in [flex(), flex().autodiff()] {
            assert_eq!([100..104, 104..124].map(|lens| reuses(lens, &device)), [0, 20]);
            cache::clear();
            assert_eq!(cache::usage().bytes, 0);
            assert_eq!(reuses(124..128, &device), 0);
            cache::clear();
        }
    });
}

#[test]
fn what_shapes_share_counts_against_the_limits() {
    let _turn = take_turn();
    let before = live_bytes().unwrap();
    let chain = |steps: usize, len: usize| {
        grad(|x| (0..steps).fold(x, |x, _| x.sin() * 0.5).sum(), &ones([len]));
    };
    cache::set_limits(2, 1 << 30);
    (100..104).for_each(|len| chain(1000, len));
    let (kept, usage) = (live_bytes().unwrap() - before, cache::usage().bytes);
    assert!(kept < usage + SLACK, "{kept} bytes, of which the cache knows {usage}");

    cache::set_limits(256, MIB);
    (20..60).for_each(|steps| (100..103).for_each(|len| chain(steps, len)));
    let (kept, usage) = (live_bytes().unwrap() - before, cache::usage().bytes);
    assert!(kept < MIB + SLACK && usage <= MIB, "{kept} and {usage} bytes");
}

#[test]
fn tables_that_outlive_their_programs_are_counted() {
    let _turn = take_turn();
    cache::set_limits(1, 1 << 30);
    let before = live_bytes().unwrap();
    // Windows at the edge have fewer elements, so each shape has a megabyte of divisors.
    let pool = |x: Tensor<4>| {
        let config =
            AvgPool2dConfig::new([3, 3]).with_strides([1, 1]).with_count_include_pad(false);
        config.with_padding(PaddingConfig2d::Same).init().forward(x)
    };
    (500..510).for_each(|side| drop(compile(pool).program(&ones([1, 1, side, side]))));
    let (kept, usage) = (live_bytes().unwrap() - before, cache::usage().bytes);
    assert!(
        kept < usage + SLACK && kept < 8 * MIB,
        "{kept} bytes, of which the cache knows {usage}"
    );
}

#[test]
fn a_shape_that_is_refused_is_refused_after_many_that_were_not() {
    let _turn = take_turn();
    let windows = |len| try_grad(|x| x.unfold::<2, _>(0, 50, 1).sin().sum(), &ones([len]));
    (100..110).for_each(|len| drop(windows(len).unwrap()));
    let Err(Error::Mismatch(message)) = windows(49) else { panic!("there is no window") };
    assert!(message.contains("the window has 50 elements"), "{message}");
    let before = cache::usage().reuses;
    windows(110).unwrap();
    assert_eq!(cache::usage().reuses, before + 1);
}

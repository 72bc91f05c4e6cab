//! Peak memory against the number of inner steps. The allocator's counters are process-wide, so
//! this is a binary of its own, with one test.

use burn::prelude::*;
use reburn_diff::{Engine, Settings, cache, compile, grad};
use reburn_leak::{CountingAllocator, measure};
use reburn_meta::optim::adam;
use reburn_meta::{Learner, LearnerConfig, LinearSolver, MetaGradient};
use reburn_test_support::flex;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

const WEIGHTS: usize = 8192;

/// What one step of history takes: the weights and Adam's two moments, in f32.
const STEP: usize = 3 * 4 * WEIGHTS;

fn learner(steps: usize, mode: MetaGradient) -> Learner<Tensor<1>, ()> {
    let config = LearnerConfig::new(adam(0.01), steps).with_meta_gradient(mode).with_proximal(1.0);
    // The mean ties the weights together. Otherwise a few at a time would go through all the steps.
    let loss = |w: &Tensor<1>, _: &()| (w.clone() - 3.0).square().sum() + w.clone().mean().square();
    config.init(loss).unwrap()
}

/// The peak of a first call, which compiles the program and allocates its working memory.
fn peak(call: impl FnOnce(&Tensor<1>) -> Tensor<1>) -> usize {
    cache::clear();
    let start = Tensor::ones([WEIGHTS], &flex());
    measure(|| call(&start)).unwrap().1.peak as usize
}

fn gradient_peak(steps: usize, mode: MetaGradient) -> usize {
    let learner = learner(steps, mode);
    peak(|start| compile(move |w| grad(|w| learner.unroll(&w, &()).square().sum(), &w)).call(start))
}

#[test]
fn memory_grows_as_each_mode_promises() {
    let implicit = MetaGradient::Implicit(LinearSolver::cg());
    let check = |engine, long| {
        // The most steps of history that each may add, from 10 steps to `long`.
        let root = usize::isqrt(long);
        let limits = [
            (MetaGradient::FirstOrder, 1),
            (MetaGradient::Truncated(2), 1),
            (implicit, 1),
            (MetaGradient::Checkpointed, 3 * root),
        ];
        for (mode, limit) in limits {
            let (short, long) = (gradient_peak(10, mode), gradient_peak(long, mode));
            println!("{engine:?} {mode:?}: {short} bytes, then {long}");
            assert!(
                long <= short + limit * STEP,
                "{engine:?} {mode:?}: {short} bytes grew to {long}"
            );
        }
        // The control: exact mode keeps every step, and the measurement sees it.
        let exact = gradient_peak(long, MetaGradient::Exact);
        println!("{engine:?} Exact: {exact} bytes");
        assert!(exact > long * STEP * 9 / 10);

        let adapt = |steps| peak(|start| learner(steps, MetaGradient::Exact).adapt(start, &()));
        assert!(adapt(5 * long) <= adapt(10) + STEP);
        assert!(
            gradient_peak(5 * long, MetaGradient::FirstOrder)
                <= gradient_peak(10, MetaGradient::FirstOrder) + STEP
        );
    };
    // The burn engine is slow without optimisation, so it gets shorter loops.
    for (engine, long) in [(Engine::Compiled, 1000), (Engine::Burn, 100)] {
        Settings::new().with_engine(engine).scope(|| check(engine, long));
    }
}

//! What must hold for every case, in f64.

use std::cell::Cell;

use burn::prelude::*;
use reburn::diff::{Engine, Settings, constant, grad, jvp, sparse_hessian, sparse_jacobian, vmap};
use reburn_test_support::{cpu_backends, flex, values};

use super::args::Round;
use super::case::{self, Burn, Case, Instance, attempt, join, reference, same};

/// Between two exact computations.
const EXACT: f64 = 1e-10;
/// Central differences of this step err by about its square, times a higher derivative.
const STEP: f64 = 1e-5;
const DIFFERENCES: f64 = 1e-6;
/// Between computations that each round to f32 somewhere.
const SINGLE: f64 = 1e-6;

pub fn check_family(cases: &[Case]) {
    let empties = Cell::new(0);
    case::run(cases, &|case| empties.set(empties.get() + check(case)));
    assert!(
        empties.get() > 0 || std::env::var_os("REBURN_CASE").is_some(),
        "no empty axis was tried"
    );
}

/// Gives the number of rounds with an empty axis that burn could run.
fn check(case: &Case) -> usize {
    let full = case.instance(Round::Full);
    check_instance(&full);
    every_mix_matches_differences(&full);
    sparse_matrices_give_the_products(&full);
    let shapes = |instance: &Instance| (instance.lens.clone(), instance.points[0].len());
    let (mut seen, mut empties) = (vec![shapes(&full)], 0);
    for round in [Round::Thin, Round::Empty(0), Round::Empty(1)] {
        // burn rejects some empty operands, and their means are NaN. Nothing can be compared then.
        let runnable = || {
            let (instance, device) = (case.instance(round), reference(round));
            let loss = instance.loss(instance.tensor(&instance.points[0], &device), &device);
            values(&loss)[0].is_finite().then_some(instance)
        };
        let instance = if round == Round::Thin {
            Some(case.instance(round))
        } else {
            attempt(&runnable).flatten()
        };
        if let Some(instance) = instance.filter(|instance| !seen.contains(&shapes(instance))) {
            eprintln!("{}: lengths {:?}, {round:?}", case.name, instance.lens);
            check_instance(&instance);
            seen.push(shapes(&instance));
            empties += usize::from(round != Round::Thin);
        }
    }
    empties
}

/// A case's results, and its loss's gradient and Hessian-vector product.
pub fn summary(instance: &Instance, x: Tensor<1>, device: &Device) -> Tensor<1> {
    let v = direction(&x, 0);
    let both = |x: Tensor<1>| {
        join([instance.apply(x.clone(), device), grad(|x| instance.loss(x, device), &x)])
    };
    let (primal, tangent) = jvp(both, &x, &v);
    let count = tangent.dims()[0];
    join([primal, tangent.slice([count - x.dims()[0]..count])])
}

fn check_instance(instance: &Instance) {
    let (device, point) = (flex(), &instance.points[0]);
    let exact = if instance.case.burn == Burn::CastsToF32 { SINGLE } else { EXACT };
    let at = |point: &[f64]| instance.tensor(point, &device);
    let on = |engine, device: &Device, point: &[f64]| {
        let x = instance.tensor(point, device);
        Settings::new().with_engine(engine).scope(|| values(&summary(instance, x, device)))
    };
    let expected = on(Engine::Compiled, &device, point);
    let (results, rest) = expected.split_at(expected.len() - 2 * point.len());
    let (gradient, curvature) = rest.split_at(point.len());

    same("compiled value", &values(&instance.compiled(&device).call(&at(point))), results, exact);
    matches_burn(instance, results, gradient);

    for (name, device) in cpu_backends() {
        same(
            &format!("burn engine on {name}"),
            &on(Engine::Burn, &device, point),
            &expected,
            exact,
        );
        let tracked = backward(instance, &device, &|x| {
            (grad(|x| instance.loss(x, &device), &x) * direction(&x, 0)).sum()
        });
        same(&format!("backward of a gradient on {name}"), &tracked, curvature, exact);
    }

    let rows = Tensor::stack::<2>(instance.points.iter().map(|point| at(point)).collect(), 0);
    let looped = [expected.clone(), on(Engine::Compiled, &device, &instance.points[1])].concat();
    for (engine, (_, device)) in [Engine::Compiled, Engine::Burn].into_iter().zip(cpu_backends()) {
        let rows =
            Tensor::<2>::from_data(rows.to_data(), &instance.tensor(point, &device).device());
        let mapped = || vmap(|x: Tensor<1>| summary(instance, x, &device), &rows);
        same("vmap", &values(&Settings::new().with_engine(engine).scope(mapped)), &looped, exact);
    }
}

fn matches_burn(instance: &Instance, results: &[f64], gradient: &[f64]) {
    let (device, point, burn) =
        (reference(instance.round), &instance.points[0], instance.case.burn);
    let at = |point: &[f64]| instance.tensor(point, &device);
    // ndarray computes some functions in f32.
    let rough = burn == Burn::CastsToF32 || matches!(instance.round, Round::Empty(_));
    same(
        "value",
        results,
        &values(&instance.apply(at(point), &device)),
        if rough { SINGLE } else { EXACT },
    );
    if !rough {
        let slope = difference(point, 0, &|point| values(&instance.loss(at(point), &device))[0]);
        same("slope", &[dot(gradient, &directions(point.len(), 0))], &[slope], DIFFERENCES);
    }
    let own = || backward(instance, &device, &|x| instance.loss(x, &device));
    let expected = match (burn, instance.round) {
        (Burn::HasNoGradient, _) => None,
        (_, Round::Empty(_)) => attempt(&own),
        _ => Some(own()),
    };
    if let Some(expected) = expected {
        same(
            "gradient",
            gradient,
            &expected,
            if rough || burn == Burn::RoundsDivisor { SINGLE } else { EXACT },
        );
    }
}

/// An entry that a pattern lacked, or that a colour mixed with another, would change them.
fn sparse_matrices_give_the_products(instance: &Instance) {
    let (device, x) = (flex(), instance.tensor(&instance.points[0], &flex()));
    let (apply, loss) = (|x| instance.apply(x, &device), |x| instance.loss(x, &device));
    let exact = if instance.case.burn == Burn::CastsToF32 { SINGLE } else { EXACT };
    let (v, weights) = (direction(&x, 0), directions(x.dims()[0], 0));
    for (what, matrix, expected) in [
        ("sparse Jacobian", sparse_jacobian(apply, &x), jvp(apply, &x, &v).1),
        ("sparse Hessian", sparse_hessian(loss, &x), jvp(|x| grad(loss, &x), &x, &v).1),
    ] {
        let mut product = vec![0.0; matrix.pattern().shape()[0]];
        for ([i, j], entry) in matrix.pattern().entries().zip(values(&matrix.values())) {
            product[i] += entry * weights[j];
        }
        same(what, &product, &values(&expected), exact);
    }
}

/// The first order is known to be right. Each order is compared with differences of the one below.
fn every_mix_matches_differences(instance: &Instance) {
    let point = &instance.points[0];
    let evaluate = |point: &[f64], reverse: &[bool]| {
        values(&derivative(instance, instance.tensor(point, &flex()), reverse))[0]
    };
    for order in 2..=3 {
        let expected = match instance.case.burn {
            // Rounding to f32 drowns a difference, so the mixes can only be held to each other.
            Burn::CastsToF32 => evaluate(point, &vec![false; order]),
            _ => difference(point, order - 1, &|point| evaluate(point, &vec![false; order - 1])),
        };
        for mix in 0..1 << order {
            let reverse: Vec<_> = (0..order).map(|level| mix >> level & 1 == 1).collect();
            let what = format!("order {order}, reverse {reverse:?}");
            same(&what, &[evaluate(point, &reverse)], &[expected], DIFFERENCES);
        }
    }
}

/// The loss's derivative along one direction for each of `reverse`, innermost first.
fn derivative(instance: &Instance, x: Tensor<1>, reverse: &[bool]) -> Tensor<1> {
    let Some((&outermost, inner)) = reverse.split_last() else { return instance.loss(x, &flex()) };
    let (v, lower) = (direction(&x, inner.len()), |x| derivative(instance, x, inner));
    let lower: &dyn Fn(Tensor<1>) -> Tensor<1> = &lower;
    if outermost { (grad(lower, &x) * v).sum() } else { jvp(lower, &x, &v).1 }
}

/// The gradient that burn's own backward pass gives.
pub fn backward(
    instance: &Instance,
    device: &Device,
    f: &dyn Fn(Tensor<1>) -> Tensor<1>,
) -> Vec<f64> {
    let x = instance.tensor(&instance.points[0], &device.clone().autodiff()).require_grad();
    values(&x.grad(&f(x.clone()).backward()).expect("the loss depends on its argument"))
}

fn difference(point: &[f64], level: usize, f: &dyn Fn(&[f64]) -> f64) -> f64 {
    let moved = |step: f64| -> Vec<f64> {
        point.iter().zip(directions(point.len(), level)).map(|(x, v)| x + step * v).collect()
    };
    (f(&moved(STEP)) - f(&moved(-STEP))) / (2.0 * STEP)
}

pub fn direction(like: &Tensor<1>, level: usize) -> Tensor<1> {
    let values = directions(like.dims()[0], level);
    constant(&Tensor::from_data(&values[..], (&like.device(), like.dtype())))
}

fn directions(count: usize, level: usize) -> Vec<f64> {
    (0..count).map(|i| ((i * i + 1) as f64 * (1.3 + level as f64)).sin()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

//! Parameters and running statistics that a tree holds more than once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::module::Param;
use burn::nn::{BatchNorm, BatchNormConfig};
use burn::optim::{AdamConfig, SgdConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{assert_close, cpu_backends, f64_tensor, flex, values};

use crate::{Vector, assert_is, on_each_engine, vector};

type Weight = Param<Tensor<2>>;

#[derive(Module, Debug)]
struct Two {
    a: Weight,
    b: Weight,
}

fn weight<const R: usize, const C: usize>(rows: [[f64; C]; R], device: &Device) -> Weight {
    Param::from_tensor(f64_tensor(rows, device))
}

fn on_each_device(test: impl Fn(&Device)) {
    for (_, device) in cpu_backends() {
        on_each_engine(|| [device.clone(), device.clone().autodiff()].iter().for_each(&test));
    }
}

fn sgd(rate: f64, two: Two, gradient: &Two) -> Two {
    optimizer_step(&mut SgdConfig::new().init(), rate, two, gradient)
}

#[test]
fn one_parameter_in_both_halves_of_a_tuple() {
    on_each_device(|device| {
        let w = weight([[3.0]], device);
        let (pair, product) =
            ((w.clone(), w), |(p, q): (Weight, Weight)| (p.val() * q.val()).sum());
        let gradient = grad(product, &pair);
        assert_is(&gradient.0.val(), &[6.0]);
        assert_is(&gradient.1.val(), &[6.0]);
        assert_is(&tree::flatten(&gradient), &[6.0]);
        assert_is(&hessian(product, &pair), &[2.0]);
        assert_is(&hvp(product, &pair, &gradient).1.val(), &[12.0]);

        // The same compiled function, on a pair that is tied and on one that only shares an id.
        let slope = compile(move |pair| grad(product, &pair));
        let apart = (pair.0.clone(), pair.1.clone().map(|w| w.detach() * 1.0));
        assert_is(&slope.call(&pair).0.val(), &[6.0]);
        assert_is(&tree::flatten(&slope.call(&apart)), &[3.0, 3.0]);
    });
}

#[test]
fn clones_that_start_a_loop_can_part() {
    let w = weight([[3.0]], &flex());
    let step = |(fast, slow): (Weight, Weight), _| {
        ((tree::map(&fast, |w| w * 2.0), tree::map(&slow, |w| w + 1.0)), ())
    };
    let ((fast, slow), ()) = scan(step, &(w.clone(), w), &vector(&[0.0; 2]));
    assert_is(&Tensor::cat(vec![fast.val(), slow.val()], 0), &[12.0, 5.0]);
}

#[test]
fn a_transposed_clone() {
    let corner = |two: Two| two.b.val().slice(s![0..1, 1..2]).sum() + two.a.val().sum() * 2.0;
    on_each_device(|device| {
        // The second is symmetric, so its values don't show that it was transposed.
        for (rows, expected) in [
            ([[1.0, 2.0], [3.0, 4.0]], [-1.0, 0.0, 0.0, 2.0]),
            ([[1.0; 2]; 2], [-1.0, -1.0, -2.0, -1.0]),
        ] {
            let a = weight(rows, device);
            let two = Two { b: a.clone().map(Tensor::transpose), a };
            let gradient = grad(corner, &two);
            assert_is(&gradient.a.val(), &[2.0, 2.0, 3.0, 2.0]);
            assert_is(&gradient.b.val(), &[2.0, 3.0, 2.0, 2.0]);
            for stepped in
                [tree::zip(&two, &gradient, Tensor::sub), sgd(1.0, two.clone(), &gradient)]
            {
                assert_is(&stepped.a.val(), &expected);
                assert_is(&stepped.b.val().transpose(), &expected);
                assert_is(&grad(corner, &stepped).a.val(), &[2.0, 2.0, 3.0, 2.0]);
            }
        }
    });
}

#[test]
fn a_transposed_clone_that_is_not_square_trains_in_either_order() {
    on_each_device(|device| {
        // The sum of w·wᵀ is the square of w's sum.
        let loss = |two: Two| two.a.val().matmul(two.b.val()).sum();
        let (column, row) = (weight([[1.0], [2.0]], device), weight([[1.0, 2.0]], device));
        let transposed = |w: &Weight| w.clone().map(Tensor::transpose);
        for mut two in
            [Two { b: transposed(&column), a: column }, Two { a: transposed(&row), b: row }]
        {
            let (ids, mut adam) =
                ([two.a.id, two.b.id], AdamConfig::new().with_epsilon(1e-12).init());
            assert_is(&hessian(loss, &two), &[2.0; 4]);
            let pair = (two.a.clone(), two.b.clone());
            assert_is(&grad(|(a, b)| loss(Two { a, b }), &pair).0.val(), &[6.0; 2]);

            let gradient = grad(loss, &two);
            two = optimizer_step(&mut adam, 0.5, two, &gradient);
            assert_close(&values(&two.b.val()), &[0.5, 1.5], 1e-5);
            assert_close(&values(&grad(loss, &two).a.val()), &[4.0; 2], 1e-5);
            assert_eq!([two.a.id, two.b.id], ids);
        }
    });
}

#[test]
fn a_clone_with_other_values_is_a_variable_of_its_own() {
    on_each_device(|device| {
        let a = weight([[3.0]], device);
        let b = a.clone().map(|w| (w + 7.0).detach().set_require_grad(device.is_autodiff()));
        let two = Two { a, b };
        let both = |two: &Two| Tensor::cat(vec![two.a.val(), two.b.val()], 0);

        let gradient = grad(|two: Two| two.a.val().sum(), &two);
        assert_is(&both(&gradient), &[1.0, 0.0]);
        assert_is(&gradients_params(&gradient).get::<2>(two.a.id).unwrap(), &[1.0]);
        assert_is(&both(&sgd(0.0, two.clone(), &gradient)), &[3.0, 10.0]);
        assert_is(&both(&sgd(1.0, two.clone(), &gradient)), &[2.0, 10.0]);

        // Equal gradients don't tie them either.
        let gradient = grad(|two: Two| both(&two).sum(), &two);
        assert_is(&tree::dot(&gradient, &gradient), &[2.0]);
        let stepped = sgd(1.0, two.clone(), &gradient);
        assert_is(&both(&stepped), &[2.0, 9.0]);
        assert_eq!(stepped.b.id, two.b.id);
    });
}

#[test]
fn equal_values_tie_only_what_burns_tape_does_not_part() {
    let a = weight([[3.0]], &flex().autodiff());
    let two = Two { b: a.clone(), a: a.clone() };
    let slopes = |two: &Two| {
        tree::flatten(&grad(|two: Two| (two.a.val() * two.b.val() * two.b.val()).sum(), two))
    };
    let same_leaf = Two { a: a.clone(), b: a.clone().map(|w| w) };
    for tied in [two.valid(), two.valid().load_record(two.clone().into_record()), same_leaf] {
        assert_is(&slopes(&tied), &[27.0]);
    }
    // A target network, just after it was copied from the online one.
    for b in [a.valid(), a.valid().train(), a.clone().load_record(a.clone().into_record())] {
        assert_is(&slopes(&Two { a: a.clone(), b }), &[9.0, 18.0]);
    }
}

#[test]
fn a_frozen_clone_is_not_stepped_in_place_of_its_original() {
    on_each_device(|device| {
        let b = weight([[3.0]], device);
        let two = Two { a: b.clone().set_require_grad(false), b };
        let stepped = sgd(1.0, two.clone(), &grad(|two: Two| two.b.val().sum(), &two));
        assert_is(&Tensor::cat(vec![stepped.a.val(), stepped.b.val()], 0), &[3.0, 2.0]);
        assert_eq!(stepped.a.id, two.a.id);
    });
}

#[test]
fn a_transpose_follows_its_own_leader_only() {
    let a = weight([[1.0, 0.0], [0.0, 1.0]], &flex().autodiff());
    let student = Two { b: a.clone().map(Tensor::transpose), a };
    let pair = (student.a.clone(), student.b.clone());
    assert_is(
        &grad(|(a, b): (Weight, Weight)| (a.val() + b.val()).sum(), &pair).0.val(),
        &[2.0; 4],
    );

    let teacher = tree::map(&stop_gradient(student.clone()), |w| w * 10.0);
    let mixed =
        compile(|(student, teacher): (Two, Two)| stop_gradient((student.a, teacher.b)).1.val());
    assert_is(&mixed.call(&(student, teacher)), &[10.0, 0.0, 0.0, 10.0]);
}

#[test]
fn a_tie_that_cannot_be_followed_is_refused() {
    let a = weight([[1.0, 2.0], [3.0, 4.0]], &flex().autodiff());
    let doubled = Two { b: a.clone().map(|w| w * 2.0), a: a.clone() };
    let refusal = try_grad(|two: Two| two.b.val().sum(), &doubled).unwrap_err();
    assert!(refusal.to_string().contains("compute it in `forward`"), "{refusal}");
    assert!(compile(|two| grad(|two: Two| two.b.val().sum(), &two)).try_call(&doubled).is_err());

    let late = |a: Weight| {
        let two = Two { b: a.clone().map(Tensor::transpose), a };
        grad(|two: Two| two.b.val().slice(s![0..1]).sum(), &two).a.val().sum()
    };
    assert!(try_grad(late, &a).unwrap_err().to_string().contains("before the outermost"));
}

#[test]
fn a_linear_solve_counts_a_tied_parameter_once() {
    let a = weight([[3.0]], &flex());
    // x = b / k, in each of its two places.
    let f = |(b, k): (Two, Vector)| {
        let x = linear_solve(
            |x: Two| tree::map(&x, |x| x * k.clone()),
            |map, rhs| tree::zip(&rhs, &map(tree::map(&rhs, |x| x.ones_like())), Tensor::div),
            &b,
        );
        (x.a.val() + x.b.val() * 2.0).sum()
    };
    on_each_engine(|| {
        let point = (Two { a: a.clone(), b: a.clone() }, vector(&[2.0]));
        assert_is(&tree::flatten(&grad(f, &point)), &[1.5, -2.25]);
        assert_is(&hessian(f, &point), &[0.0, -0.75, -0.75, 2.25]);
    });
}

#[test]
fn a_batch_norm_held_twice_is_updated_twice() {
    #[derive(Module, Debug)]
    struct Twice {
        first: BatchNorm,
        second: BatchNorm,
    }
    let device = flex().autodiff();
    let x = Tensor::<2>::from_floats([[10.0], [30.0]], &device);
    let loss = |(first, second): (BatchNorm, BatchNorm), x: Tensor<2>| {
        (first.forward(x.clone()) * second.forward(x * 2.0)).sum()
    };
    let in_module =
        move |(twice, x): (Twice, Tensor<2>)| grad(|m| loss((m.first, m.second), x), &twice);
    let check = |calls: i32, run: &dyn Fn(&BatchNorm)| {
        let norm = BatchNormConfig::new(1).init(&device);
        (0..calls).for_each(|_| run(&norm));
        // The momentum is 0.1, and the batches' means are 20 and 40.
        let expected = (0..calls).fold(0.0, |mean, _| (mean * 0.9 + 2.0) * 0.9 + 4.0);
        assert_close(&values(&norm.running_mean.value_sync()), &[expected], 1e-5);
    };
    let twice = |norm: &BatchNorm| Twice { first: norm.clone(), second: norm.clone() };
    check(1, &|norm| drop(grad(|pair| loss(pair, constant(&x)), &(norm.clone(), norm.clone()))));
    check(1, &|norm| drop(grad(|m: Twice| loss((m.first, m.second), constant(&x)), &twice(norm))));
    let compiled = compile(in_module);
    check(3, &|norm| drop(compiled.call(&(twice(norm), x.clone()))));

    // A teacher's copy starts with the same ids and values, but has cells of its own.
    let first = BatchNormConfig::new(1).init(&device);
    let apart = Twice { second: first.valid().freeze(), first };
    compiled.call(&(apart.clone(), x.clone()));
    let means = [apart.first, apart.second].map(|norm| values(&norm.running_mean.value_sync())[0]);
    assert_close(&means, &[2.0, 0.0], 1e-5);
}

#[test]
fn a_module_is_copied_as_often_whatever_its_number_of_batch_norms() {
    #[derive(Debug, Default)]
    struct Copies(Arc<AtomicUsize>);
    impl Clone for Copies {
        fn clone(&self) -> Self {
            self.0.fetch_add(1, Ordering::Relaxed);
            Self(self.0.clone())
        }
    }
    #[derive(Module, Debug)]
    struct Deep {
        norms: Vec<BatchNorm>,
        #[module(skip)]
        copies: Copies,
    }
    let device = flex().autodiff();
    let copies = |depth: usize| {
        let norms = (0..depth).map(|_| BatchNormConfig::new(1).init(&device)).collect();
        let (deep, x) = (
            Deep { norms, copies: Copies::default() },
            Tensor::<2>::from_floats([[1.0], [3.0]], &device),
        );
        grad(|deep| deep.norms.iter().fold(constant(&x), |x, norm| norm.forward(x)).sum(), &deep);
        assert_close(&values(&deep.norms[0].running_mean.value_sync()), &[0.2], 1e-5);
        deep.copies.0.load(Ordering::Relaxed)
    };
    assert_eq!(copies(3), copies(30));
}

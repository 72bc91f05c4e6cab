//! Results on burn's own tape.

use std::cell::Cell;
use std::rc::Rc;

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::relu;
use burn::tensor::module::conv2d;
use burn::tensor::ops::ConvOptions;
use reburn_diff::*;
use reburn_test_support::{assert_close, backends, cpu_backends, f64_tensor, flex, values};

use crate::{Vector, assert_is, on_each_engine, wavy, widened};

fn leaf(elements: &[f64]) -> Vector {
    f64_tensor(elements, &flex().autodiff()).require_grad()
}

fn slope_by_burn(y: Vector, x: &Vector) -> Vector {
    x.grad(&y.sum().backward()).unwrap()
}

#[test]
fn a_gradient_penalty_adds_to_an_ordinary_loss() {
    for (_, device) in cpu_backends() {
        let device = device.autodiff();
        let (critic, x) =
            (widened(LinearConfig::new(3, 2).init(&device)), wavy([4, 3], 0.0, &device));
        let loss = |critic: &Linear| {
            let slope = grad(|x| constant(critic).forward(x).tanh().sum(), &constant(&x));
            (slope.square().sum_dim(1).sqrt() - 1.0).square().mean()
                + critic.forward(constant(&x)).mean()
        };
        let by_burn = critic.weight.grad(&loss(&critic).backward()).unwrap();
        check_grads(|critic| loss(&critic), &critic, 1).unwrap();
        assert_is(&by_burn, &values(&grad(|critic| loss(&critic), &critic).weight.val()));
    }
}

#[test]
fn a_tracked_argument_gives_a_tracked_result_on_every_backend() {
    for (_, device) in backends() {
        let x = Tensor::<1>::from_floats([1.0, 2.0], &device.autodiff()).require_grad();
        let curvature = hessian(|x| x.powi_scalar(4).sum(), &x);
        assert_close(&values(&x.grad(&curvature.sum().backward()).unwrap()), &[24.0, 48.0], 1e-6);
    }
}

#[test]
fn settings_choose_either_way() {
    let (x, model) = (leaf(&[1.0]), widened(LinearConfig::new(1, 1).init(&flex().autodiff())));
    let of_tensor = || grad(|x| x.powi_scalar(3), &x).is_tracked();
    let of_module = || value_and_grad(|m| m.forward(constant(&x)).square(), &model).0.is_tracked();
    let with = |tape| Settings::new().with_tape(tape).scope(|| (of_tensor(), of_module()));
    assert_eq!(
        [Tape::Auto, Tape::Keep, Tape::Off].map(with),
        [(true, false), (true, true), (false, false)]
    );
    assert!(!grad(|x| x.square(), &x.clone().set_require_grad(false)).is_tracked());
}

#[test]
fn stops_rules_and_loops_hold_on_the_tape() {
    let x = leaf(&[2.8]);
    let on_tape = |f: fn(Vector) -> Vector| slope_by_burn(compile(f).call(&x), &x);
    assert_is(&on_tape(|x| x.clone() * stop_gradient(x)), &[2.8]);
    assert_is(&on_tape(|x| custom_jvp(|x| x.round(), |_, _, dx| dx, &x).square()), &[6.0]);
    assert_is(
        &on_tape(|x| scan(|c, r| (c * r, ()), &x, &x.clone().expand([2])).0),
        &[3.0 * 2.8 * 2.8],
    );
    assert_is(&on_tape(|x| cond(&x.clone().greater_elem(0.0), |x| x.square(), |x| x, &x)), &[5.6]);
    assert_is(&on_tape(|x| x.clone() * x.detach()), &[2.8]);
}

#[test]
fn a_tracked_constant_that_enters_inside_a_loop() {
    let (w, start) = (leaf(&[3.0]), leaf(&[1.0]).set_require_grad(false));
    let cube = scan(
        |c, _| (vmap(|c| c, &c).squeeze_dim::<1>(1) * constant(&w), ()),
        &start,
        &start.clone().expand([3]),
    );
    assert_is(&slope_by_burn(cube.0, &w), &[27.0]);
}

/// Each device with autodiff, under both of burn's strategies.
fn taping_devices() -> impl Iterator<Item = Device> {
    let both = |(_, device): (_, Device)| {
        [device.clone().autodiff(), device.autodiff().gradient_checkpointing()]
    };
    backends().into_iter().flat_map(both)
}

#[test]
fn a_node_stands_between_burns_own_operations_on_every_device() {
    for device in taping_devices() {
        let x = Vector::from_floats([1.0, 2.0], &device).require_grad();
        // With u = 2x, this is (3u²)² = 144x⁴.
        let slope = grad(|u| u.powi_scalar(3).sum(), &(x.clone() * 2.0));
        assert_eq!(slope.device(), device);
        assert_close(&values(&slope_by_burn(slope.square(), &x)), &[576.0, 4608.0], 1e-6);
    }
}

#[test]
fn a_tracked_result_runs_on_the_compiled_engine() {
    let f = compile(|x: Vector| grad(|x| x.sin().sum(), &x));
    assert_eq!(f.program(&leaf(&[1.0])).engine(), Engine::Compiled);
}

#[test]
fn any_number_of_inputs_get_their_gradients() {
    let product = compile(|xs: Vec<Vector>| xs.into_iter().reduce(|a, b| a * b).unwrap());
    for count in [2, 7, 8, 15] {
        let factors: Vec<_> = (1..=count).map(f64::from).collect();
        let xs: Vec<_> = factors.iter().map(|&x| leaf(&[x])).collect();
        // The first comes from deeper on the tape than the others, and the second comes twice.
        let mut args = xs.clone();
        args[0] = (0..20).fold(args[0].clone(), |x, _| x + 0.0);
        args.push(xs[1].clone());
        let (grads, all) = (product.call(&args).backward(), 2.0 * factors.iter().product::<f64>());
        for (x, factor) in xs.iter().zip(factors) {
            let power = if factor == 2.0 { 2.0 } else { 1.0 };
            assert_is(&x.grad(&grads).unwrap(), &[power * all / factor]);
        }
    }
}

#[test]
fn only_the_results_that_a_loss_uses_are_pulled_back() {
    on_each_engine(|| {
        let f = compile(|(x, y): (Vector, Vector)| {
            let shared = x.square();
            [shared.clone() * 3.0, (shared.clone() - 4.0).sqrt(), shared * y]
        });
        let (x, y) = (leaf(&[2.0]), leaf(&[5.0]));
        let slopes = |used: &[usize], y_arg: Vector| {
            let results = f.call(&(x.clone(), y_arg));
            let grads = Tensor::cat(used.iter().map(|&i| results[i].clone()).collect(), 0);
            let grads = grads.sum().backward();
            [&x, &y].map(|leaf| leaf.grad(&grads).map(|slope| values(&slope)[0]))
        };
        for _ in 0..2 {
            // The root's slope is infinite here, so a cotangent of zero would give NaN.
            assert_eq!(slopes(&[0], y.clone()), [Some(12.0), None]);
            assert_eq!(slopes(&[0, 2], y.clone()), [Some(32.0), Some(4.0)]);
            assert_eq!(slopes(&[2, 2], y.clone()), [Some(40.0), Some(8.0)]);
            assert_eq!(slopes(&[0, 1, 2], y.clone()), [Some(f64::INFINITY), Some(4.0)]);
            assert_eq!(slopes(&[0], y.clone() * 2.0), [Some(12.0), Some(0.0)]);
        }
    });
}

#[test]
fn results_that_share_no_work_each_have_a_backward_pass() {
    let (x, y) = (leaf(&[0.5]), leaf(&[3.0]));
    let f = compile(|(x, y): (Vector, Vector)| {
        (x.clone().sin(), x.clone() * y.clone(), x.clone(), x.floor(), stop_gradient(y))
    });
    let (sine, product, same, floor, stopped) = f.call(&(x.clone(), y));
    assert!(!floor.is_tracked() && !stopped.is_tracked());
    assert_is(&slope_by_burn(sine, &x), &[0.5_f64.cos()]);
    assert_is(&slope_by_burn(product, &x), &[3.0]);
    assert_is(&slope_by_burn(same, &x), &[1.0]);
}

#[test]
fn both_passes_see_one_draw() {
    for device in taping_devices() {
        let x = Vector::ones([64], &device).require_grad();
        let noisy = |x: Vector| x.random_like(Distribution::Default) * x;
        for f in [compile(noisy), compile(move |x| checkpoint(noisy, &x))] {
            let [first, second] = [0; 2].map(|_| f.call(&x));
            assert_ne!(values(&first), values(&second));
            assert_eq!(values(&slope_by_burn(first.clone(), &x)), values(&first));
            assert_eq!(values(&slope_by_burn(second.clone(), &x)), values(&second));
        }
    }
}

/// `b / a`, by a solver on the host.
fn divide_on_host((a, b): (Vector, Vector)) -> Vector {
    let solve = |map: &dyn Fn(Vector) -> Vector, rhs: Vector| {
        callback(|(rhs, a): (Vector, Vector)| rhs / a, &(rhs.clone(), map(rhs.ones_like())), &rhs)
    };
    linear_solve(|x| a * x, solve, &b)
}

#[test]
fn the_backward_pass_goes_through_a_linear_solve() {
    let by_iteration = |(a, b): (Vector, Vector)| {
        let solve = |map: &dyn Fn(Vector) -> Vector, rhs: Vector| {
            let residual = |x: Vector| rhs.clone() - map(x);
            let is_far = |x| residual(x).abs().max().greater_elem(1e-14);
            while_loop(is_far, |x| x.clone() + residual(x) / 3.0, &rhs)
        };
        linear_solve(|x| a * x, solve, &b)
    };
    on_each_engine(|| {
        for f in [compile(by_iteration), compile(divide_on_host)] {
            let (a, b) = (leaf(&[2.0, 4.0]), leaf(&[8.0, 2.0]));
            let grads = f.call(&(a.clone(), b.clone())).sum().backward();
            assert_is(&a.grad(&grads).unwrap(), &[-2.0, -0.125]);
            assert_is(&b.grad(&grads).unwrap(), &[0.5, 0.25]);
        }
    });
}

#[test]
fn a_callback_runs_once_and_is_freed_with_the_tape() {
    let (x, calls) = (leaf(&[8.0]), Rc::new(Cell::new(0)));
    let root = || {
        let calls = calls.clone();
        let on_host = move |x: Vector| {
            calls.set(calls.get() + 1);
            x.full_like(values(&x)[0].cbrt())
        };
        custom_jvp(|x| callback(on_host, &x, &x), |_, y, dx| dx / (y.square() * 3.0), &x)
    };
    drop(root());
    assert_is(&slope_by_burn(root(), &x), &[1.0 / 12.0]);
    assert_eq!((calls.get(), Rc::strong_count(&calls)), (2, 1));
}

#[test]
fn another_thread_runs_the_backward_pass_unless_that_needs_a_callback() {
    let (a, b) = (leaf(&[2.0]), leaf(&[8.0]));
    let elsewhere = |y: Vector| std::thread::spawn(move || y.backward()).join();
    let grads = elsewhere(grad(|a| a.powi_scalar(3), &a)).unwrap();
    assert_is(&a.grad(&grads).unwrap(), &[12.0]);
    let refusal = elsewhere(compile(divide_on_host).call(&(a, b))).err().unwrap();
    assert!(refusal.downcast_ref::<String>().unwrap().contains("`.backward()` on that thread"));
}

#[test]
fn loops_of_both_kinds_and_checkpoints_have_a_backward_pass() {
    for device in taping_devices().step_by(2) {
        let x = Vector::from_floats([2.0], &device).require_grad();
        let slope = |f: fn(Vector) -> Vector| values(&slope_by_burn(compile(f).call(&x), &x));
        // x² + x³ + x⁴.
        let powers = |x: Vector| {
            let step = |c: Vector, r: Vector| (c.clone() * r.clone(), c * r);
            scan(step, &x, &x.clone().expand([3])).1.sum()
        };
        assert_eq!(slope(powers), [4.0 + 12.0 + 32.0]);
        assert_eq!(slope(|x| checkpoint(|x| x.square().square(), &x)), [32.0]);
        assert_eq!(slope(|x| while_loop(|x| x.lower_elem(10.0), |x| x.square(), &x)), [32.0]);
    }
}

#[test]
fn what_has_no_derivative_is_refused_by_the_forward_call() {
    let refusal = try_callback(|x: Vector| x, &leaf(&[1.0]), &leaf(&[1.0])).unwrap_err();
    assert!(matches!(refusal, Error::NotDifferentiable(_)), "{refusal}");
    let both = compile(|x: Vector| {
        let x = while_loop(|x| x.lower_elem(10.0), |x| x.square(), &x);
        linear_solve(|x| x, |_, rhs| rhs, &x)
    });
    assert!(both.try_call(&leaf(&[2.0])).unwrap_err().to_string().contains("or `scan`"));
}

#[test]
fn a_slope_that_was_not_chosen_does_not_spoil_the_backward_pass() {
    let x = leaf(&[0.0, 4.0]);
    let root = compile(|x: Vector| x.sqrt().clamp_min(1.0));
    assert_is(&slope_by_burn(root.call(&x), &x), &[0.0, 0.25]);
}

#[test]
fn the_forward_pass_keeps_products_and_not_what_is_cheap_to_recompute() {
    const SIDE: usize = 128;
    let layers = |[x, w]: [Tensor<2>; 2]| {
        (0..3).fold(x, |h, _| relu(h.matmul(w.clone()) * 0.1 + 1.0).square()).sum()
    };
    let args = [0; 2].map(|_| Tensor::ones([SIDE, SIDE], &flex().autodiff()).require_grad());
    let program = compile(layers).program(&args).to_string();
    // The sum, and one matrix for each layer.
    assert_eq!(program.lines().last().unwrap().matches('%').count(), 1 + 3, "{program}");
}

#[test]
fn residuals_keep_the_layout_of_a_convolution() {
    let convolve = |x, w| conv2d(x, w, None, ConvOptions::new([1, 1], [1, 1], [1, 1], 1));
    let f = move |[x, w]: [Tensor<4>; 2]| {
        let hidden = (convolve(x, w.clone()) * 0.1).tanh();
        [convolve(hidden.clone(), w).square().mean(), hidden.square().sum()]
    };
    let device = flex().autodiff();
    let args = [wavy([3, 32, 7, 9], 0.0, &device), wavy([32, 32, 3, 3], 1.0, &device)];
    let (tracked, compiled) = (args.clone().map(Tensor::require_grad), compile(f));
    let program = compiled.program(&tracked).to_string();
    assert!(program.contains("f64[3, 7, 9, 32] = permute"), "{program}");
    for used in [0..2, 1..2] {
        let loss = |results: [Vector; 2]| Tensor::cat(results[used.clone()].to_vec(), 0).sum();
        let grads = loss(compiled.call(&tracked)).backward();
        for (arg, expected) in tracked.iter().zip(grad(|args| loss(f(args)), &args)) {
            assert_close(&values(&arg.grad(&grads).unwrap()), &values(&expected), 1e-10);
        }
    }
}

//! Results that are never written: zeros, repetitions and arguments.

use burn::module::Lora;
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;
use reburn_diff::*;
use reburn_test_support::{assert_close, backends, flex, values};

use crate::{Vector, on_each_engine};

const LEN: usize = 2048;

#[test]
fn they_behave_as_any_tensor_on_every_backend() {
    for (name, device) in backends() {
        let f = compile(|(x, unused): (Vector, Vector)| {
            let zeros = grad(|(x, _)| x.sum(), &(x.clone(), unused.clone())).1;
            [zeros, x.sum().expand([LEN]) - 1.0, unused]
        });
        let args = (Vector::ones([1], &device), Vector::zeros([LEN], &device));
        let first = Tensor::<1, Int>::zeros([1], &device);
        let ramp = Tensor::arange(0..LEN as i64, &device).float();
        let mut one_hot = vec![0.0; LEN];
        one_hot[0] = 1.0;
        // Each of these may write in place.
        for i in 0..3 {
            let result = || f.call(&args).into_iter().nth(i).unwrap();
            assert_eq!(values(&(result() + ramp.clone())), values(&ramp), "{name}");
            assert_eq!(values(&(result() + 1.0).sqrt()), [1.0; LEN], "{name}");
            assert_eq!(values(&result().slice_assign([0..1], args.0.clone())), one_hot, "{name}");
            let add = IndexingUpdateOp::Add;
            let added = result().select_assign(0, first.clone(), args.0.clone(), add);
            assert_eq!(values(&added), one_hot, "{name}");
            assert_eq!(values(&result()), [0.0; LEN], "{name}");
        }
    }
}

#[test]
fn a_frozen_weights_gradients_take_no_memory() {
    const SIDE: usize = 256;
    type Net = (Linear, Linear);
    let frozen = LinearConfig::new(SIDE, SIDE).init(&flex()).no_grad();
    let adapted = LinearConfig::new(SIDE, 4).init(&flex()).apply_lora(Lora::new(2, 1.0));
    let args = ((frozen, adapted), Tensor::<2>::ones([32, SIDE], &flex()));
    let loss = |(first, second): Net, x: Vector| second.forward(first.forward(x)).square().sum();
    let each = compile(move |(net, xs): (Net, Tensor<2>)| per_sample_grads(loss, &net, &xs));
    // Under vmap a frozen weight itself is not copied for each row either.
    let stepped = compile(move |(net, xs): (Net, Tensor<2>)| {
        let step = |net: Net, x| {
            tree::zip(&net, &grad(|net| loss(net, x), &net), |weight, slope| weight - slope)
        };
        vmap(|x| row(step(net.clone(), x)), &xs)
    });
    on_each_engine(|| {
        // The zeros of the first layer would take 8 MiB.
        for program in [each.program(&args), stepped.program(&args)] {
            assert!(program.peak_bytes() < 1 << 19, "{} bytes", program.peak_bytes());
        }
        assert_eq!(values(&each.call(&args).get(31).0.weight.val()), vec![0.0; SIDE * SIDE]);
        let weight = stepped.call(&args).get(31).0.weight.val();
        assert_eq!(values(&weight), values(&args.0.0.weight.val()));
    });
}

#[test]
fn a_program_made_for_zeros_is_not_used_for_other_values() {
    let ones = Vector::ones([LEN], &flex());
    let zeros = grad(|(x, _)| x.sum(), &(ones.clone(), ones.clone())).1;
    let step = |(x, slope): (Vector, Vector)| x - slope * 0.5;
    let compiled = compile(step);
    let repeated = |value: f32| Vector::from_floats([value], &flex()).expand([LEN]);
    for (slope, expected) in [(&zeros, 1.0), (&ones, 0.5), (&repeated(2.0), 0.0), (&zeros, 1.0)] {
        let args = (ones.clone(), slope.clone());
        assert_eq!(values(&compiled.call(&args)), [expected; LEN]);
        assert_eq!(values(&checkpoint(step, &args)), [expected; LEN]);
    }
    // A derivative at such zeros is still taken with respect to them.
    assert_eq!(values(&grad(|x| x.exp().sum(), &zeros)), [1.0; LEN]);
    let tracked = zeros.autodiff().require_grad();
    let grads = compiled.call(&(ones, tracked.clone())).sum().backward();
    assert_eq!(values(&tracked.grad(&grads).unwrap()), [-0.5; LEN]);
}

#[test]
fn no_sample_gets_a_merged_weight_or_its_gradient() {
    const SIDE: usize = 192;
    const ROWS: usize = 6;
    type Factors = [Tensor<2>; 2];
    let wavy = |shape, phase| crate::wavy(shape, phase, &flex());
    let (base, factors) = (wavy([SIDE, SIDE], 0.0), [wavy([SIDE, 2], 1.0), wavy([2, SIDE], 2.0)]);
    let xs = wavy([ROWS * 3, SIDE], 3.0).reshape([ROWS, 3, SIDE]);
    let loss = |base: Tensor<2>, [a, b]: Factors, x: Tensor<2>| {
        (x.matmul(base + a.matmul(b) * 0.5) * 0.1).sin().sum()
    };
    // After one step each sample has factors of its own.
    let adapt = move |base: &Tensor<2>, factors: &Factors, x: Tensor<2>| {
        let slope = |at: &Factors| grad(|at| loss(constant(base), at, constant(&x)), at);
        slope(&tree::zip(factors, &slope(factors), |factor, slope| factor - slope * 0.01))
    };
    let each = compile(move |(base, factors, xs): (Tensor<2>, Factors, Tensor<3>)| {
        vmap(|x| Vec::from(adapt(&base, &factors, x)), &xs)
    });
    let args = (base, factors, xs);
    let bytes = each.program(&args).peak_bytes();
    assert!(bytes < 2 * SIDE * SIDE * 8, "{bytes} bytes");

    let last = |x: Tensor<3>| x.narrow(0, ROWS - 1, 1).squeeze_dim::<2>(0);
    let by_burn = Settings::new().with_engine(Engine::Burn);
    let expected = by_burn.scope(|| adapt(&args.0, &args.1, last(args.2.clone())));
    for (got, expected) in each.call(&args).into_iter().zip(expected) {
        assert_close(&values(&last(got)), &values(&expected), 1e-9);
    }
}

//! Derivatives through many small pieces of one tensor.

use burn::prelude::*;
use reburn_diff::{compile, grad};
use reburn_test_support::{flex, values};

use crate::{assert_is, on_each_engine, wavy};

const WIDTH: usize = 64;

type Matrix = Tensor<2>;

fn row(x: &Matrix, i: usize) -> Matrix {
    x.clone().slice(s![i..i + 1, ..])
}

fn over_rows(x: Matrix, take: fn(&Matrix, usize) -> Matrix) -> Tensor<1> {
    (0..x.dims()[0]).map(|i| take(&x, i).exp().sum()).reduce(|a, b| a + b).unwrap()
}

/// Each is the sum of `exp(x)`.
const LOSSES: [fn(Matrix) -> Tensor<1>; 6] = [
    |x| over_rows(x, row),
    // Each row also hands back the mask of what its clamp chose.
    |x| over_rows(x.exp().log(), |x, i| row(x, i).clamp_min(-5.0)),
    |x| over_rows(x, |x, i| x.clone().transpose().narrow(1, i, 1)),
    |x| over_rows(x, |x, i| x.clone().select(0, Tensor::from_ints([i as i32], &x.device()))),
    |x| Tensor::cat(x.split(1, 0).into_iter().rev().map(Tensor::exp).collect(), 0).sum(),
    |x| {
        let rows = (0..x.dims()[0]).map(|i| row(&x, i).exp());
        rows.reduce(|sofar, row| Tensor::cat(vec![sofar, row], 0)).unwrap().square().sqrt().sum()
    },
];

#[test]
fn a_gradient_is_put_together_from_its_rows() {
    let x = wavy([20, 3], 0.0, &flex());
    let expected: Vec<_> = values(&x).into_iter().map(f64::exp).collect();
    on_each_engine(|| {
        for loss in LOSSES {
            assert_is(&grad(loss, &x), &expected);
            assert_is(&grad(|x| grad(loss, &x).sum(), &x), &expected);
        }
    });
}

/// The elements of a printed program's values, but for views and constants.
fn written(program: &str) -> usize {
    let elements = |line: &str| {
        let (shape, op) = line.split_once('[')?.1.split_once("] = ")?;
        let free = ["slice", "reshape", "permute", "broadcast", "fill"];
        let lens = shape.split(", ").map(|len| len.parse::<usize>().unwrap());
        free.iter().all(|name| !op.starts_with(name)).then(|| lens.product::<usize>())
    };
    program.lines().filter_map(elements).sum()
}

#[test]
fn ten_times_the_rows_cost_ten_times_as_much() {
    on_each_engine(|| {
        for (index, loss) in LOSSES.into_iter().enumerate() {
            let [few, many] = [30, 300].map(|rows| {
                let x = Matrix::zeros([rows, WIDTH], &flex());
                let program = compile(move |x| grad(loss, &x)).program(&x);
                let (elements, calls) = (written(&program.to_string()), program.burn_operations());
                assert!(elements >= 2 * rows * WIDTH);
                [elements, program.len(), calls.unwrap_or(0), program.peak_bytes()]
            });
            let linear = few.iter().zip(many).all(|(few, many)| many <= 11 * few);
            assert!(linear, "{index}: {few:?} grew to {many:?}");
        }
    });
}

/// Assignments that overlap, skip, change axis and read their own target, and a target that is used again.
fn patchwork(x: Matrix) -> Matrix {
    let rows = |x: &Matrix, range| x.clone().slice([range]);
    let first = x.clone().exp().slice_assign([1..4], rows(&x, 3..6) * 2.0);
    let second = first.clone().slice_assign([2..3], rows(&first, 0..1).sin());
    let third = second.clone().slice_assign([3..6], rows(&second, 1..4).flip([0]));
    let corner = third.clone().slice(s![2..5;-1, 1..2]).repeat_dim(0, 2);
    let fourth = third.slice_assign([0..6, 0..1], corner).slice_assign([5..6], rows(&first, 4..5));
    fourth.clone().slice_assign([0..3], fourth.slice(s![0..6;2])) * first
}

#[test]
fn chains_of_assignments_agree_with_burn() {
    let x = wavy([6, 2], 0.0, &flex().autodiff()).require_grad();
    let expected = patchwork(x.clone());
    let slope = x.grad(&expected.clone().sum().backward()).unwrap();
    let x = x.without_autodiff();
    on_each_engine(|| {
        assert_is(&compile(patchwork).call(&x), &values(&expected));
        assert_is(&grad(|x| patchwork(x).sum(), &x), &values(&slope));
        // An inner body reads what the outer one has in pieces.
        let inner = |x: Matrix| {
            let filled = x.zeros_like().slice_assign([1..2], row(&x, 0));
            grad(|y| (y * row(&filled, 1)).sum(), &row(&x, 0))
        };
        assert_is(&compile(inner).call(&x), &values(&row(&x, 0)));
    });
}

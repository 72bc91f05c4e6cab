//! Derivatives where the usual formulas divide by zero. Each function is also a polynomial or a power
//! series, which is its reference.

use std::sync::Arc;

use reburn_graph::{Control, Mode, Scan, Unary};

use super::*;

fn total(g: &mut Graph, x: Value) -> Value {
    g.sum(x, &(0..g.ty(x).rank()).collect::<Vec<_>>())
}

fn symmetric(g: &mut Graph, a: Value) -> Value {
    let mirrored = transposed(g, a);
    let twice = g.add(a, mirrored);
    g.scale(twice, 0.5)
}

/// Σ x⁴ over a matrix's values, and then a function that couples them.
fn of_values(g: &mut Graph, values: Value) -> Value {
    let squares = g.mul(values, values);
    of_gram(g, squares)
}

fn of_gram(g: &mut Graph, gram: Value) -> Value {
    let squares = g.mul(gram, gram);
    let sum = total(g, squares);
    g.unary(Unary::Log1p, sum)
}

fn by_eigh(g: &mut Graph, a: Value) -> Vec<Value> {
    let values = g.linalg(Linalg::Eigh, &[a])[0];
    vec![of_values(g, values)]
}

fn by_products(g: &mut Graph, a: Value) -> Vec<Value> {
    let a = symmetric(g, a);
    let square = g.matmul(a, a);
    vec![of_gram(g, square)]
}

fn tied() -> Vec<Array> {
    let spectra = [
        [1.0, 1.0, 1.0, 1.0],
        [0.5, 0.5, 2.0, 2.0],
        [-1.0, 0.0, 0.0, 0.0],
        [0.0; 4],
        [0.1, 0.4, 0.9, 1.5],
    ];
    let both = |values: &[f64; 4]| [diagonal([4, 4], values), with_spectrum([4, 4], values, true)];
    spectra.iter().flat_map(both).collect()
}

fn cofactor_expansion(g: &mut Graph, a: Value, columns: &[usize]) -> Value {
    let (row, mut sum) = (
        g.shape(a)[0] - columns.len(),
        g.fill(f64::from(columns.is_empty()), Type::new(DType::F64, [1, 1])),
    );
    for (i, &column) in columns.iter().enumerate() {
        let line = g.narrow(a, 0, row..row + 1);
        let element = g.narrow(line, 1, column..column + 1);
        let minor = cofactor_expansion(g, a, &[&columns[..i], &columns[i + 1..]].concat());
        let term = g.mul(element, minor);
        sum = if i % 2 == 0 { g.add(sum, term) } else { g.sub(sum, term) };
    }
    sum
}

#[test]
fn det_has_every_derivative_at_every_rank() {
    for n in [2, 3, 4] {
        let (ty, columns) = (Type::new(DType::F64, [n, n]), Vec::from_iter(0..n));
        let ranks = (0..=n).map(|rank| {
            Vec::from_iter((0..n).map(|i| if i < rank { 2.0 - 0.5 * i as f64 } else { 0.0 }))
        });
        let spectra = ranks.chain([[1.0, 1e-9, 1e-9, 1e-300][..n].to_vec(), vec![1.0; n]]);
        let points: Vec<_> = spectra
            .flat_map(|s| [diagonal([n, n], &s), with_spectrum([n, n], &s, false)])
            .collect();
        let mut pair = [
            function(&ty, |g, a| g.linalg(Linalg::Det, &[a])),
            function(&ty, |g, a| vec![cofactor_expansion(g, a, &columns)]),
        ];
        assert_same("det", &pair, &points, 2, 1e-12);
        // One derivative beyond the polynomial's degree.
        for order in 1..=n + 1 {
            pair = pair.each_ref().map(|f| derivative(f, order % 2 == 1, order as f64));
            assert_same(&format!("order {order} of det"), &pair, &points, 0, 1e-12);
        }
    }
}

#[test]
fn a_function_of_eigenvalues_has_three_derivatives_at_ties() {
    let points = tied();
    let pair = [by_eigh, by_products].map(|body| function(&points[0].ty, body));
    assert_same("eigenvalues", &pair, &points, 3, 1e-11);
}

#[test]
fn a_function_of_singular_values_has_two_derivatives_at_ties_and_at_zeros() {
    for shape in [[3, 3], [4, 3], [3, 5]] {
        let spectra =
            [[1.0, 1.0, 1.0], [2.0, 0.5, 0.5], [1.0, 1.0, 0.0], [1.5, 0.0, 0.0], [0.0; 3]];
        let points =
            spectra.map(|s| [diagonal(shape, &s), with_spectrum(shape, &s, false)]).concat();
        let by_svd = function(&points[0].ty, |g, a| {
            let values = g.linalg(Linalg::Svd, &[a])[1];
            vec![of_values(g, values)]
        });
        let by_gram = function(&points[0].ty, |g, a| {
            let mirrored = transposed(g, a);
            let gram = g.matmul(mirrored, a);
            vec![of_gram(g, gram)]
        });
        assert_same("singular values", &[by_svd, by_gram], &points, 2, 1e-11);
    }
}

/// V exp(Λ) Vᵀ.
fn exp_by_eigh(g: &mut Graph, a: Value) -> Value {
    let factors = g.linalg(Linalg::Eigh, &[a]);
    let (values, back) = (g.unary(Unary::Exp, factors[0]), transposed(g, factors[1]));
    let scaled = g.mul(factors[1], values);
    g.matmul(scaled, back)
}

fn exp_by_series(g: &mut Graph, a: Value) -> Value {
    let a = symmetric(g, a);
    g.linalg(Linalg::Expm, &[a])[0]
}

#[test]
fn a_function_of_a_matrix_by_its_vectors_has_two_derivatives_at_ties() {
    let (points, ways) = (tied(), [exp_by_eigh, exp_by_series]);
    assert_same(
        "exp",
        &ways.map(|f| function(&points[0].ty, |g, a| vec![f(g, a)])),
        &points,
        2,
        1e-10,
    );
    let thrice = |f: fn(&mut Graph, Value) -> Value| {
        function(&points[0].ty, |g, a| {
            vec![(0..3).fold(a, |a, _| {
                let a = g.scale(a, -0.5);
                f(g, a)
            })]
        })
    };
    assert_same("a chain", &ways.map(thrice), &points, 1, 1e-10);
}

#[test]
fn ties_hold_in_hessians_batches_and_functions_of_gradients() {
    let points = tied();
    let scalars = [by_eigh, by_products].map(|body| {
        function(&Type::new(DType::F64, [32]), |g, x| {
            let a = g.reshape(x, &[2, 4, 4]);
            body(g, a)
        })
    });
    let pairs: Vec<_> = points
        .windows(2)
        .map(|two| array(&[32], &[two[0].to_floats(), two[1].to_floats()].concat()))
        .collect();
    let gradients = scalars.each_ref().map(|f| derivative(f, true, 1.0));
    let hessians = gradients
        .each_ref()
        .map(|f| function(&pairs[0].ty, |g, x| vec![g.jacobian(f, &[x], Mode::Forward).unwrap()]));
    assert_same("a Hessian", &hessians, &pairs, 0, 1e-11);
    // A step of descent, and then the function again.
    let stepped = [0, 1].map(|i| {
        function(&pairs[0].ty, |g, x| {
            let slope = g.inline(&gradients[i], &[x])[0];
            let step = g.unary(Unary::Tanh, slope);
            let x = g.sub(x, step);
            g.inline(&scalars[i], &[x])
        })
    });
    assert_same("a step", &stepped, &pairs, 1, 1e-11);
}

#[test]
fn ties_hold_inside_bodies_and_for_values_that_enter_them() {
    let points = tied();
    let [whole, reference] = [by_eigh, by_products].map(|body| function(&points[0].ty, body));
    let checkpoint = |g: &mut Graph, body: Graph, x| {
        let types = body.types(body.outputs());
        g.control(Control::Checkpoint(Arc::new(body)), &[x], types)
    };
    let inside = function(&points[0].ty, |g, a| checkpoint(g, whole, a));
    let entering = function(&points[0].ty, |g, a| {
        let values = g.linalg(Linalg::Eigh, &[a])[0];
        let body = function(g.ty(values), |g, values| vec![of_values(g, values)]);
        checkpoint(g, body, values)
    });
    let scanned = function(&points[0].ty, |g, a| {
        let values = g.linalg(Linalg::Eigh, &[a])[0];
        let (values, mut step) = (g.reshape(values, &[4, 1]), Graph::new());
        let args = step.inputs_of(&vec![Type::new(DType::F64, [1]); 2]);
        let square = step.mul(args[1], args[1]);
        let fourth = step.mul(square, square);
        let sum = step.add(args[0], fourth);
        let scan = Scan {
            body: Arc::new(step.finish([sum])),
            shared: 0,
            carry: 1,
            length: 4,
            reverse: false,
        };
        let zero = g.fill(0.0, Type::new(DType::F64, [1]));
        let sum = g.scan(scan, &[zero, values])[0];
        vec![g.unary(Unary::Log1p, sum)]
    });
    for (name, f) in [("inside", inside), ("entering", entering), ("scanned", scanned)] {
        assert_same(name, &[f, reference.clone()], &points, 2, 1e-11);
    }
}

#[test]
fn nearly_tied_values_lose_few_digits() {
    for (dtype, gaps, tolerance) in [(DType::F64, 4..17, 1e-5), (DType::F32, 2..9, 1e-2)] {
        let near =
            |digits| with_spectrum([4, 4], &[0.3, 1.0, 1.0 + 0.1_f64.powi(digits), 1.4], true);
        let ty = Type::new(dtype, [4, 4]);
        let points: Vec<_> =
            gaps.map(|digits| Array::from_floats(ty.clone(), near(digits).to_floats())).collect();
        assert_same(
            "eigenvalues",
            &[by_eigh, by_products].map(|body| function(&ty, body)),
            &points,
            2,
            tolerance,
        );
    }
}

#[test]
fn a_fourth_derivative_is_nan_at_a_tie_and_right_elsewhere() {
    let points = tied();
    let pair = [by_eigh, by_products].map(|body| {
        (0..4)
            .fold(function(&points[0].ty, body), |f, order| derivative(&f, false, f64::from(order)))
    });
    assert!(run(&pair[0], &points[0])[0].is_nan());
    assert_same("eigenvalues", &pair, &points[8..], 0, 1e-10);
}

#[test]
fn least_squares_is_smooth_at_ties_and_along_matrices_of_one_rank() {
    let inverse = |f: Linalg| {
        function(&Type::new(DType::F64, [4, 4]), |g, a| {
            let b = g.constant(wavy(&[4, 2], 1.0));
            g.linalg(f, &[a, b])
        })
    };
    assert_same("lstsq", &[Linalg::Lstsq, Linalg::Solve].map(inverse), &tied()[..4], 2, 1e-11);

    // (u vᵀ)⁺ = v uᵀ / (|u|² |v|²)
    let x = wavy(&[5, 1], 0.3);
    let pair = [true, false].map(|by_lstsq| {
        function(&x.ty, |g, x| {
            let [u, v] = [0..3, 3..5].map(|range| g.narrow(x, 0, range));
            let row = transposed(g, v);
            let a = g.matmul(u, row);
            if by_lstsq {
                let identity = g.constant(diagonal([3, 3], &[1.0; 3]));
                return g.linalg(Linalg::Lstsq, &[a, identity]);
            }
            let (mirrored, squares) = (transposed(g, a), g.mul(a, a));
            let size = total(g, squares);
            vec![g.div(mirrored, size)]
        })
    });
    assert_same("rank one", &pair, &[x], 2, 1e-11);
}

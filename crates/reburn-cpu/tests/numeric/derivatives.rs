//! Each rule at ordinary points, against finite differences, and under `vmap`.

use reburn_graph::{Batch, Mode, Numeric, Op};

use super::*;

type Body = Box<dyn Fn(&mut Graph, Value) -> Vec<Value>>;

/// `x` plus three times the identity.
fn dominant(g: &mut Graph, x: Value) -> Value {
    let (rank, n) = (g.ty(x).rank(), g.shape(x)[g.ty(x).rank() - 1]);
    let shift = g.constant(diagonal([n, n], &vec![3.0; n]));
    let shift = g.reshape(shift, &[&vec![1; rank - 2][..], &[n, n]].concat());
    g.add(x, shift)
}

fn cases() -> Vec<(String, [usize; 2], Body)> {
    let mut cases: Vec<(_, _, Body)> = Vec::new();
    for f in [
        Linalg::Cholesky,
        Linalg::Inverse,
        Linalg::Det,
        Linalg::SlogDet,
        Linalg::Eigh,
        Linalg::Expm,
    ] {
        let body = move |g: &mut Graph, x| {
            let a = dominant(g, x);
            g.linalg(f, &[a])
        };
        cases.push((format!("{f:?}"), [4, 4], Box::new(body)));
    }
    for f in [Linalg::Lu, Linalg::Qr, Linalg::Svd] {
        for shape in [[3, 3], [4, 2], [2, 4]] {
            cases.push((
                format!("{f:?} {shape:?}"),
                shape,
                Box::new(move |g, x| g.linalg(f, &[x])),
            ));
        }
    }
    let flags = [[false, false], [false, true], [true, false], [true, true]];
    let triangular = flags.map(|[lower, unit]| (Linalg::SolveTriangular { lower, unit }, [3, 3]));
    let others = [(Linalg::Solve, [3, 3]), (Linalg::Lstsq, [4, 2]), (Linalg::Lstsq, [2, 4])];
    for (f, [m, n]) in triangular.into_iter().chain(others) {
        let body = move |g: &mut Graph, x| {
            let axis = g.ty(x).rank() - 1;
            let (a, b) = (g.narrow(x, axis, 0..n), g.narrow(x, axis, n..n + 2));
            g.linalg(f, &[a, b])
        };
        cases.push((format!("{f:?} {m} by {n}"), [m, n + 2], Box::new(body)));
    }
    for len in [1, 4, 5, 8] {
        let body = move |g: &mut Graph, x| {
            let axis = g.ty(x).rank() - 2;
            let [re, im] = g.rfft(x, axis, len);
            let product = g.mul(re, im);
            vec![re, g.irfft([product, re], axis, len)]
        };
        cases.push((format!("Fourier {len}"), [6, 2], Box::new(body)));
    }
    cases
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Forward mode against central differences, and reverse mode against forward, by ⟨J v, w⟩ = ⟨v, Jᵀw⟩.
fn check(what: &str, f: &Graph, x: &Array, order: usize) {
    const STEP: f64 = 1e-6;
    let (phase, routine) = (order as f64, Routine::compile(&optimize(f)).unwrap());
    let [forward, reverse] = [false, true].map(|reverse| derivative(f, reverse, phase));
    let v = wavy(&x.ty.shape, phase).to_floats();
    let [above, below] = [STEP, -STEP].map(|step| {
        let moved: Vec<_> = x.to_floats().iter().zip(&v).map(|(x, v)| x + step * v).collect();
        routine.run(&[Input::F64(&moved)], &mut NoHost).unwrap()[0].to_floats()
    });
    let expected: Vec<_> = above.iter().zip(below).map(|(a, b)| (a - b) / (2.0 * STEP)).collect();
    let slope = run(&forward, x);
    assert_close(&format!("jvp of {what}"), &slope, &expected, 1e-6);
    let w = wavy(&[slope.len()], phase).to_floats();
    assert_close(
        &format!("vjp of {what}"),
        &[dot(&v, &run(&reverse, x))],
        &[dot(&slope, &w)],
        1e-9,
    );
    if order > 1 {
        check(&format!("jvp of {what}"), &forward, x, order - 1);
        check(&format!("vjp of {what}"), &reverse, x, order - 1);
    }
}

#[test]
fn two_orders_match_finite_differences_in_a_batch() {
    for (name, [m, n], body) in cases() {
        let x = wavy(&[2, m, n], 0.4);
        check(&name, &function(&x.ty, body), &x, 2);
    }
}

#[test]
fn a_third_order_matches_finite_differences() {
    for (name, shape, body) in cases() {
        let x = wavy(&shape, 0.9);
        let second = derivative(&derivative(&function(&x.ty, body), true, 5.0), false, 6.0);
        check(&name, &second, &x, 1);
    }
}

#[test]
fn large_triangles_are_differentiated_like_small_ones() {
    let x = wavy(&[150, 150], 0.3);
    let f = function(&x.ty, |g, x| {
        let small = g.scale(x, 0.02);
        let a = dominant(g, small);
        g.linalg(Linalg::Cholesky, &[a])
    });
    check("Cholesky", &f, &x, 1);
}

#[test]
fn vmap_matches_a_loop_over_points_and_over_directions() {
    for (name, [m, n], body) in cases() {
        let (rows, row) = (wavy(&[3, m, n], 0.2), Type::new(DType::F64, [m, n]));
        let slope = derivative(&function(&row, body), true, 1.0);
        let points: Vec<_> = rows.to_floats().chunks(m * n).map(|x| array(&[m, n], x)).collect();
        let looped: Vec<_> = points.iter().flat_map(|x| run(&slope, x)).collect();
        assert_close(
            &name,
            &at(&rows, |g, x| g.batch(&slope, &[Batch::Rows(x)], 3)),
            &looped,
            1e-10,
        );

        let flat = function(&Type::new(DType::F64, [m * n]), |g, x| {
            let x = g.reshape(x, &[m, n]);
            g.inline(&slope, &[x])
        });
        let (x, v) = (array(&[m * n], &points[0].to_floats()), wavy(&[m * n], 2.0).to_floats());
        for mode in [Mode::Forward, Mode::Reverse] {
            let hessian = at(&x, |g, x| vec![g.jacobian(&flat, &[x], mode).unwrap()]);
            let product: Vec<_> = hessian.chunks(m * n).map(|row| dot(row, &v)).collect();
            assert_close(&name, &product, &run(&derivative(&flat, false, 2.0), &x), 1e-9);
        }
    }
}

fn kernels(f: &Graph) -> Vec<String> {
    let mut found = Vec::new();
    optimize(f).walk(&mut |graph, node| {
        if let Op::Numeric(op @ Numeric::Kernel(_)) = node.op {
            found.push(format!("{op} {}", graph.ty(node.args[0])));
        }
    });
    found
}

#[test]
fn a_matrix_is_factored_once_for_all_its_solves_and_derivatives() {
    let f = function(&Type::new(DType::F64, [16]), |g, x| {
        let a = g.reshape(x, &[4, 4]);
        let b = g.narrow(a, 1, 0..1);
        [g.linalg(Linalg::Solve, &[a, b]), g.linalg(Linalg::SlogDet, &[a])].concat()
    });
    let slope = derivative(&f, true, 1.0);
    let hessian = function(f.ty(f.inputs()[0]), |g, x| {
        vec![g.jacobian(&slope, &[x], Mode::Forward).unwrap()]
    });
    let mut kernels = kernels(&hessian);
    assert!(kernels.iter().all(|kernel| kernel.ends_with(" f64[4, 4]")), "{kernels:?}");
    kernels.retain(|kernel| !kernel.starts_with("solvetriangular"));
    assert_eq!(kernels, ["lu f64[4, 4]"]);
}

#[test]
fn vectors_are_computed_only_if_they_are_used() {
    let ty = Type::new(DType::F64, [3, 3]);
    let values =
        function(&ty, |g, a| vec![g.linalg(Linalg::Eigh, &[a])[0], g.linalg(Linalg::Svd, &[a])[1]]);
    assert_eq!(kernels(&values), ["eigenvalues f64[3, 3]", "singularvalues f64[3, 3]"]);
    let gradient = derivative(&values, true, 1.0);
    assert_eq!(kernels(&gradient), ["eigh f64[3, 3]", "svd f64[3, 3]"]);
    // It has no poles, so it needs no branch for ties.
    assert!(!optimize(&gradient).to_string().contains("cond"));
}

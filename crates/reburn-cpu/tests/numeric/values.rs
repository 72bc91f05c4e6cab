//! Each result against its definition, on both sides of the sizes where kernels change their method.

use std::f64::consts::TAU;

use reburn_graph::interpret;

use super::*;

const FACTORISATIONS: [Linalg; 3] = [Linalg::Lu, Linalg::Qr, Linalg::Svd];
const OF_SQUARES: [Linalg; 6] =
    [Linalg::Cholesky, Linalg::Inverse, Linalg::Det, Linalg::SlogDet, Linalg::Eigh, Linalg::Expm];

fn in_both_precisions(x: &Array, test: impl Fn(&Array, f64)) {
    for (dtype, tolerance) in [(DType::F64, 1e-12), (DType::F32, 1e-4)] {
        test(&Array::from_floats(x.ty.with_dtype(dtype), x.to_floats()), tolerance);
    }
}

fn recomposed(g: &mut Graph, f: Linalg, a: Value) -> Vec<Value> {
    let factors = g.linalg(f, &[a]);
    let (left, right) = match f {
        Linalg::Lu => (g.matmul(factors[0], factors[1]), factors[2]),
        Linalg::Svd => (g.mul(factors[0], factors[1]), factors[2]),
        Linalg::Eigh => (g.mul(factors[1], factors[0]), transposed(g, factors[1])),
        Linalg::Cholesky => (factors[0], transposed(g, factors[0])),
        _ => (factors[0], factors[1]),
    };
    vec![g.matmul(left, right)]
}

#[test]
fn factors_multiply_to_the_matrix_at_every_rank() {
    for [m, n] in [[1, 1], [1, 3], [5, 3], [3, 5], [20, 20], [40, 18], [18, 40]] {
        let (k, full) = (m.min(n), wavy(&[m, n], 0.5));
        let mut gapped = full.to_floats();
        gapped.iter_mut().step_by(n).for_each(|x| *x = 0.0);
        let low =
            with_spectrum([m, n], &Vec::from_iter((0..k).map(|i| f64::from(i < k / 2))), false);
        for a in [
            full,
            array(&[m, n], &gapped),
            low,
            array(&[m, n], &vec![1.0; m * n]),
            diagonal([m, n], &vec![0.0; k]),
        ] {
            in_both_precisions(&a, |a, tolerance| {
                for f in FACTORISATIONS {
                    let what = format!("{f:?} of {}", a.ty);
                    assert_close(
                        &what,
                        &at(a, |g, a| recomposed(g, f, a)),
                        &a.to_floats(),
                        tolerance,
                    );
                    let gram = at(a, |g, a| {
                        let q = g.linalg(f, &[a])[0];
                        let mirrored = transposed(g, q);
                        vec![g.matmul(mirrored, q)]
                    });
                    let side = if f == Linalg::Lu { m } else { k };
                    assert_close(
                        &what,
                        &gram,
                        &diagonal([side; 2], &vec![1.0; side]).to_floats(),
                        tolerance,
                    );
                }
            });
        }
    }
}

#[test]
fn a_definite_matrix_has_all_its_factors() {
    for n in [1, 4, 17, 140] {
        let spectrum: Vec<_> = (0..n).map(|i| 0.5 + i as f64 / n as f64).collect();
        in_both_precisions(&with_spectrum([n, n], &spectrum, true), |a, tolerance| {
            for f in [Linalg::Cholesky, Linalg::Eigh] {
                assert_close(
                    &format!("{f:?}"),
                    &at(a, |g, a| recomposed(g, f, a)),
                    &a.to_floats(),
                    tolerance,
                );
            }
            let factor = at(a, |g, a| g.linalg(Linalg::Cholesky, &[a]));
            assert!((0..n * n).all(|i| i % n <= i / n || factor[i] == 0.0));
            assert_close(
                "values",
                &at(a, |g, a| vec![g.linalg(Linalg::Eigh, &[a])[0]]),
                &spectrum,
                tolerance,
            );
            let det: f64 = spectrum.iter().product();
            assert_close(
                "det",
                &[at(a, |g, a| g.linalg(Linalg::Det, &[a]))[0] / det],
                &[1.0],
                tolerance,
            );
            assert_close(
                "slogdet",
                &at(a, |g, a| g.linalg(Linalg::SlogDet, &[a])),
                &[1.0, det.ln()],
                tolerance,
            );
            let identity = at(a, |g, a| g.linalg(Linalg::Solve, &[a, a]));
            assert_close(
                "solve",
                &identity,
                &diagonal([n, n], &vec![1.0; n]).to_floats(),
                tolerance,
            );
        });
    }
}

#[test]
fn spectra_keep_their_digits_at_the_ends_of_the_range() {
    for scale in [1e-300, 1e300] {
        let a = array(&[2, 2], &[2.0 * scale, scale, scale, 2.0 * scale]);
        let values =
            at(&a, |g, a| vec![g.linalg(Linalg::Eigh, &[a])[0], g.linalg(Linalg::Svd, &[a])[1]]);
        assert_close(
            "values",
            &Vec::from_iter(values.iter().map(|x| x / scale)),
            &[1.0, 3.0, 3.0, 1.0],
            1e-14,
        );
    }
}

#[test]
fn each_matrix_of_a_batch_is_squared_as_often_as_it_needs() {
    let angles = [0.0, 1e-3, 3.0, 200.0_f64];
    let generators = array(&[4, 2, 2], &angles.map(|t| [0.0, -t, t, 0.0]).concat());
    let rotations = angles.map(|t| [t.cos(), -t.sin(), t.sin(), t.cos()]).concat();
    in_both_precisions(&generators, |a, tolerance| {
        assert_close(
            "rotations",
            &at(a, |g, a| g.linalg(Linalg::Expm, &[a])),
            &rotations,
            tolerance,
        );
    });
}

#[test]
fn a_matrix_that_fails_is_nan_and_spares_the_others() {
    for n in [4, 20] {
        let good = with_spectrum([n, n], &Vec::from_iter((1..=n).map(|i| i as f64 / 8.0)), true);
        for bad in [f64::NAN, f64::INFINITY] {
            let mut both = good.to_floats().repeat(2);
            both[1] = bad;
            for f in [&FACTORISATIONS[..], &OF_SQUARES].concat() {
                let last = |g: &mut Graph, a| {
                    g.linalg(f, &[a]).split_off(usize::from(f == Linalg::Lu))[..1].to_vec()
                };
                let results = at(&array(&[2, n, n], &both), last);
                let (first, second) = results.split_at(results.len() / 2);
                assert!(first.iter().any(|x| x.is_nan()), "{f:?} of {bad} is {first:?}");
                assert_close(&format!("{f:?}"), second, &at(&good, last), 1e-12);
            }
        }
    }
    for spectrum in [[1.0, -1.0], [1.0, 0.0]] {
        assert!(
            at(&diagonal([2, 2], &spectrum), |g, a| g.linalg(Linalg::Cholesky, &[a]))
                .iter()
                .all(|x| x.is_nan())
        );
    }
    let singular = array(&[20, 20], &[1.0; 400]);
    assert_eq!(
        at(&singular, |g, a| [Linalg::Det, Linalg::SlogDet].map(|f| g.linalg(f, &[a])).concat()),
        [0.0, 0.0, f64::NEG_INFINITY]
    );
    assert!(!at(&singular, |g, a| g.linalg(Linalg::Inverse, &[a])).iter().all(|x| x.is_finite()));
}

#[test]
fn empty_matrices_have_the_results_of_empty_sums_and_products() {
    let with_slope = |x: &Array, f: Linalg, sides: Option<Array>| {
        let f = function(&x.ty, |g, a| {
            let args: Vec<_> = [a].into_iter().chain(sides.map(|b| g.constant(b))).collect();
            g.linalg(f, &args)
        });
        assert_eq!(run(&derivative(&f, true, 1.0), x), []);
        run(&f, x)
    };
    for f in [&FACTORISATIONS[..], &OF_SQUARES].concat() {
        let expected: &[f64] = match f {
            Linalg::Det => &[1.0],
            Linalg::SlogDet => &[1.0, 0.0],
            _ => &[],
        };
        assert_eq!(with_slope(&array(&[0, 0], &[]), f, None), expected);
        assert_eq!(with_slope(&array(&[0, 4, 4], &[]), f, None), []);
    }
    assert_eq!(with_slope(&array(&[2, 0], &[]), Linalg::Lu, None), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(
        with_slope(&array(&[0, 2], &[]), Linalg::Lstsq, Some(array(&[0, 1], &[]))),
        [0.0; 2]
    );
}

#[test]
fn earlier_axes_of_length_one_are_shared() {
    let (a, b) = (wavy(&[2, 1, 1, 3, 3], 0.1), wavy(&[1, 4, 2, 3, 2], 0.7));
    for f in [Linalg::Solve, Linalg::SolveTriangular { lower: true, unit: false }, Linalg::Lstsq] {
        let pair = [false, true].map(|written_out| {
            function(&a.ty, |g, mut a| {
                let mut b = g.constant(b.clone());
                if written_out {
                    (a, b) = (g.broadcast(a, &[2, 4, 2, 3, 3]), g.broadcast(b, &[2, 4, 2, 3, 2]));
                }
                g.linalg(f, &[a, b])
            })
        });
        assert_same(&format!("{f:?}"), &pair, std::slice::from_ref(&a), 1, 1e-11);
    }
}

#[test]
fn threads_and_tiles_and_the_interpreter_agree() {
    let eager = Options::default().with_threads(3).with_grain(1);
    for shape in [[1, 40, 40], [700, 4, 4]] {
        let x = wavy(&shape, 0.6);
        for f in [Linalg::Inverse, Linalg::Qr, Linalg::Eigh] {
            let f = function(&x.ty, |g, x| {
                let a = g.unary(reburn_graph::Unary::Tanh, x);
                let mirrored = transposed(g, a);
                g.linalg(f, &[mirrored])
            });
            let expected = interpret(&f, std::slice::from_ref(&x)).unwrap()[0].to_floats();
            assert_close("threads", &run_with(&f, &x, &eager), &expected, 1e-9);
        }
    }
}

#[test]
fn the_fourier_transform_is_its_sum_and_the_inverse_undoes_it() {
    for len in [1, 2, 6, 7, 16] {
        in_both_precisions(&wavy(&[7, 2], 0.0), |x, tolerance| {
            let signal: Vec<_> = x.to_floats().into_iter().chain([0.0; 18]).take(2 * len).collect();
            let sum = |wave: fn(f64) -> f64| {
                let bin = |at: usize| {
                    (0..len)
                        .map(|j| {
                            signal[2 * j + at % 2] * wave(-TAU * (j * (at / 2)) as f64 / len as f64)
                        })
                        .sum()
                };
                (0..2 * (len / 2 + 1)).map(bin).collect::<Vec<f64>>()
            };
            assert_close(
                "rfft",
                &at(x, |g, x| g.rfft(x, 0, len).into()),
                &[sum(f64::cos), sum(f64::sin)].concat(),
                tolerance,
            );
            let back = at(x, |g, x| {
                let parts = g.rfft(x, 0, len);
                vec![g.irfft(parts, 0, len)]
            });
            assert_close("irfft", &back, &signal, tolerance);
        });
    }
}

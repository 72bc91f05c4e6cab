//! A vectorised program has the values and derivatives of the original, in few operations.

use reburn_graph::{
    Array, Binary, Compare, Contraction, Graph, Unary, Value, interpret, optimize, tidy, vectorize,
};

use crate::programs::Maker;
use crate::{assert_same, floats, function, gradient};

const STEPS: usize = 14;

/// One random formula, applied at each step to other slices and numbers, with a few irregular steps.
/// Its results are a join, a long sum, and one value on its own.
fn program(maker: &mut Maker) -> Graph {
    let (mut g, width, stride) = (Graph::new(), 1 + maker.pick(2) * 2, 1 + maker.pick(4));
    let len = stride * STEPS + width + 3;
    let (x, shared) = (g.input(floats(&[len])), g.input(floats(&[width])));
    let formula: Vec<_> =
        (0..5 + maker.pick(6)).map(|_| [10, 64, 64].map(|n| maker.pick(n))).collect();
    let (mut parts, mut total, mut previous) = (Vec::new(), g.fill(0.0, floats(&[width])), shared);
    for step in 0..STEPS {
        let starts = [stride * step, stride * step + 3, maker.pick(len - width)];
        let mut values = vec![shared, g.fill(1.5 + step as f64 / 8.0, floats(&[width]))];
        values.extend(starts.map(|start| g.narrow(x, 0, start..start + width)));
        if maker.pick(12) == 0 {
            values[2] = previous;
        }
        for &[kind, a, b] in &formula {
            let (last, [a, b]) =
                (values[values.len() - 1], [a, b].map(|i| values[i % values.len()]));
            values.push(match kind {
                0 => g.unary(Unary::Sin, last),
                1 | 2 => g.mul(a, last),
                3 => g.sub(last, a),
                4 => g.binary(Binary::Max, last, a),
                5 => {
                    // The root of a negative number is passed over, and must not spoil any slope.
                    let (root, zero) = (g.unary(Unary::Sqrt, last), g.fill_like(0.01, last));
                    let is_real = g.compare(Compare::Lt, zero, last);
                    g.select(is_real, root, b)
                }
                6 => {
                    let (sum, flipped) = (g.sum(last, &[0]), g.flip(a, &[0]));
                    g.add(sum, flipped)
                }
                7 => {
                    let dot = g.contract(last, a, Contraction::new(&[0], &[0], &[]));
                    g.repeat(dot, width)
                }
                8 => {
                    let terms = values.iter().cycle().take(9).enumerate();
                    let signs = [Binary::Add, Binary::Sub];
                    let sum = terms.fold(last, |sum, (i, &x)| g.binary(signs[i % 2], x, sum));
                    // A mean, since the sine of a large sum would magnify the order of its terms.
                    g.scale(sum, 0.1)
                }
                _ => {
                    let stopped = g.stop_gradient(a);
                    g.mul(last, stopped)
                }
            });
        }
        previous = values[values.len() - 1];
        parts.extend([previous, values[values.len() - 2]].map(|part| g.insert_axis(part, 1)));
        total = g.binary([Binary::Add, Binary::Sub][maker.pick(2)], total, previous);
    }
    let joined = g.concat(&parts, maker.pick(2));
    let mut outputs = [joined, total, previous];
    outputs.rotate_left(maker.pick(2));
    g.finish(outputs)
}

fn run(graph: &Graph, args: &[Array]) -> Vec<f64> {
    interpret(graph, args).unwrap().iter().flat_map(Array::to_floats).collect()
}

#[test]
fn random_programs_keep_their_values_and_derivatives() {
    const PROGRAMS: u64 = 150;
    let mut halved = 0;
    for seed in 0..PROGRAMS {
        let mut maker = Maker::new(seed);
        let plain = program(&mut maker);
        let args: Vec<_> = plain.inputs().iter().map(|&x| maker.array(plain.ty(x))).collect();
        let (mut vectors, mut plain) = (vectorize(&plain).unwrap(), tidy(&plain));
        halved += u64::from(2 * vectors.size() < plain.size());
        for order in 0..3 {
            let context = format!("seed {seed}, order {order}");
            assert_same(&run(&optimize(&vectors), &args), &run(&plain, &args), &context);
            [vectors, plain] = [vectors, plain].map(|graph| gradient(&graph));
        }
    }
    assert!(halved > PROGRAMS / 2, "only {halved}");
}

/// Roots in an order that needs a gather. The even ones are at zero, where the slope is infinite.
fn roots(g: &mut Graph, x: Value) -> Vec<Value> {
    let each = (0..80).map(|i| {
        let element = g.narrow(x, 0, i..i + 1);
        g.unary(Unary::Sqrt, element)
    });
    let each: Vec<_> = each.collect();
    (0..80).map(|i| each[i * 7 % 80]).collect()
}

#[test]
fn an_infinite_slope_stays_out_where_it_did() {
    type Use = fn(&mut Graph, Value) -> Value;
    let guarded: Use = |g, root| {
        let zero = g.fill_like(0.0, root);
        let is_positive = g.compare(Compare::Lt, zero, root);
        g.keep(is_positive, root)
    };
    let (stopped, plain): (Use, Use) = (Graph::stop_gradient, |_, root| root);
    let x = Array::from_floats(floats(&[80]), (0..80).map(|i| f64::from(i % 2)));
    let expected: Vec<_> = (0..80).map(|i| f64::from(i % 2) / 2.0).collect();
    for uses in [[guarded, guarded], [guarded, plain], [stopped, plain]] {
        let body = function(80, |g, x| {
            let roots = roots(g, x).into_iter().enumerate();
            let terms: Vec<_> = roots.map(|(i, root)| uses[i % 2](g, root)).collect();
            terms.into_iter().reduce(|a, b| g.add(a, b)).unwrap()
        });
        let vectors = vectorize(&body).unwrap();
        assert!(vectors.size() < 30, "{vectors}");
        assert_eq!(run(&gradient(&vectors), std::slice::from_ref(&x)), expected);
    }
}

#[test]
fn a_loop_over_scalars_becomes_what_one_would_write() {
    let body = function(300, |g, x| {
        let mut total = g.fill(0.0, floats(&[1]));
        for k in (0..300).step_by(3) {
            let [a, b] = [k, k + 2].map(|at| g.narrow(x, 0, at..at + 1));
            let sine = g.unary(Unary::Sin, b);
            let term = g.mul(a, sine);
            total = g.add(total, term);
        }
        total
    });
    let vectors = vectorize(&body).unwrap();
    let work = vectors.operations().map(|node| node.op.to_string()).filter(|op| op != "reshape");
    let work: Vec<_> = work.map(|op| op.chars().take(3).collect::<String>()).collect();
    assert_eq!(work, ["sli", "sin", "sli", "mul", "sum"], "{vectors}");
}

#[test]
fn formulas_that_take_turns_need_no_gather() {
    let body = function(200, |g, x| {
        let gap = |at: usize| {
            let [a, b] = [at, at + 5].map(|at| g.narrow(x, 0, at..at + 1));
            let gap = g.sub(b, a);
            g.unary(Unary::Sin, gap)
        };
        let gaps: Vec<_> = (0..195).filter(|at| at % 5 < 3).map(gap).collect();
        g.concat(&gaps, 0)
    });
    let (vectors, x) = (vectorize(&body).unwrap(), [Maker::new(0).array(&floats(&[200]))]);
    for [vectors, plain] in [[gradient(&vectors), gradient(&body)], [vectors, body]] {
        let text = optimize(&vectors).to_string();
        assert!(
            vectors.size() < 80 && !text.contains("gather") && !text.contains("scatter"),
            "{text}"
        );
        assert_same(&run(&optimize(&vectors), &x), &run(&plain, &x), &text);
    }
}

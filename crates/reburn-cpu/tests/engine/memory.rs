//! Plans that save memory give the interpreter's results, and save what they should.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_cpu::{Options, Routine};
use reburn_graph::{
    Array, Attention, Binary, Compare, Control, DType, Graph, Name, NoHost, Reduction, Scalar,
    Scan, Type, Unary, Value, interpret, optimize,
};
use reburn_plan::{Plan, Tilings};

use crate::inputs;

/// A function of inputs of these shapes.
fn function(shapes: &[&[usize]], body: impl FnOnce(&mut Graph, &[Value]) -> Vec<Value>) -> Graph {
    let mut g = Graph::new();
    let inputs: Vec<_> = shapes.iter().map(|shape| g.input(Type::new(DType::F64, shape))).collect();
    let outputs = body(&mut g, &inputs);
    g.finish(outputs)
}

/// The gradients, in all inputs but the first `fixed`, of the sum of the sines of a function's results.
fn gradient(inner: &Graph, fixed: usize) -> Graph {
    let mut g = Graph::new();
    let inputs = g.inputs_of(&inner.types(inner.inputs()));
    let results = g.inline(inner, &inputs);
    let slopes: Vec<_> = results.into_iter().map(|y| Some(g.unary(Unary::Cos, y))).collect();
    let wanted: Vec<_> = (0..inputs.len()).map(|at| at >= fixed).collect();
    let (_, terms) = g.vjp(inner, &inputs, &wanted, &slopes).unwrap();
    g.finish(terms.into_iter().flatten().collect::<Vec<_>>())
}

fn layer(g: &mut Graph, x: Value, weights: Value) -> Value {
    let y = g.matmul(x, weights);
    g.unary(Unary::Tanh, y)
}

/// Layers on sequences, and then on their tokens in one list.
fn flattened(rows: usize, length: usize, width: usize) -> Graph {
    let network = function(&[&[rows, length, width], &[width; 2]], |g, inputs| {
        let tokens = |g: &mut Graph, x| {
            let flat = g.reshape(x, &[rows * length, width]);
            let y = layer(g, flat, inputs[1]);
            let y = g.reshape(y, &[rows, length, width]);
            g.cum_sum(y, 1)
        };
        vec![(0..6).fold(inputs[0], |x, _| tokens(g, x))]
    });
    gradient(&network, 1)
}

/// A recurrent layer that also carries the time.
fn recurrent(rows: usize, steps: usize, width: usize) -> Graph {
    let body = function(&[&[width; 2], &[rows, width], &[1, 1]], |g, inputs| {
        let moved = g.add(inputs[1], inputs[2]);
        vec![layer(g, moved, inputs[0]), g.offset(inputs[2], 0.125)]
    });
    let scan = Scan { body: Arc::new(body), shared: 1, carry: 2, length: steps, reverse: false };
    let network = function(&[&[rows, width], &[1, 1], &[width; 2]], |g, inputs| {
        vec![g.scan(scan, &[inputs[2], inputs[0], inputs[1]])[0]]
    });
    gradient(&network, 1)
}

/// Layers in a checkpoint, and then in one of two branches.
fn branching(rows: usize, width: usize) -> Graph {
    let shapes: [&[usize]; 2] = [&[rows, width], &[width; 2]];
    let [one, three] = [1, 3].map(|count| {
        Arc::new(function(&shapes, |g, x| vec![(0..count).fold(x[0], |y, _| layer(g, y, x[1]))]))
    });
    let network = function(&shapes, |g, inputs| {
        let types = vec![g.ty(inputs[0]).clone()];
        let x = g.control(Control::Checkpoint(three.clone()), inputs, types.clone())[0];
        let total = g.sum(inputs[1], &[0, 1]);
        let zero = g.fill_like(0.0, total);
        let predicate = g.compare(Compare::Lt, zero, total);
        g.control(Control::Cond([three, one]), &[predicate, x, inputs[1]], types)
    });
    gradient(&network, 1)
}

/// Two layers of causal attention, on one head.
fn attention(length: usize, width: usize, order: usize) -> Graph {
    let scale = Scalar::Float(0.5);
    let causal = Attention { scale, softcap: None, causal: true, masked: false, biased: false };
    let network = function(&[&[length, width], &[width; 2]], |g, inputs| {
        let block = |g: &mut Graph, x| {
            let x = layer(g, x, inputs[1]);
            let x = g.reshape(x, &[1, 1, length, width]);
            let y = g.composite(Name::Attention(causal.clone()), &[x; 3])[0];
            let y = g.reshape(y, &[length, width]);
            layer(g, y, inputs[1])
        };
        vec![(0..2).fold(inputs[0], |x, _| block(g, x))]
    });
    (0..order).fold(network, |inner, _| gradient(&inner, 1))
}

/// Layers that subtract the batch's mean, so that no tile can pass them, and gate by a sigmoid.
fn normalised(rows: usize, width: usize, layers: usize) -> Graph {
    let network = function(&[&[rows, width], &[width; 2]], |g, inputs| {
        let block = |g: &mut Graph, x| {
            let y = g.matmul(x, inputs[1]);
            let mean = g.mean(y, &[0]);
            let centred = g.sub(y, mean);
            let gate = g.unary(Unary::Sigmoid, centred);
            g.binary(Binary::Mul, centred, gate)
        };
        vec![(0..layers).fold(inputs[0], |x, _| block(g, x))]
    });
    gradient(&network, 1)
}

/// Rounds of messages along a ring's edges, each of which ends in a sum over them all.
fn messages(nodes: usize, edges: usize, width: usize) -> Graph {
    let network = function(&[&[edges, width], &[nodes, width], &[width; 2]], |g, inputs| {
        let [sources, targets] = [1, 3].map(|step| {
            let ends = (0..edges).map(|edge| Scalar::Int((edge * step % nodes) as i64));
            let ends = g.constant(Array::from_scalars(Type::new(DType::I32, [edges, 1]), ends));
            g.broadcast(ends, &[edges, width])
        });
        let round = |g: &mut Graph, h, round: usize| {
            let (sent, shifted) = (g.gather(h, sources, 0), g.offset(inputs[0], round as f64));
            let filter = layer(g, shifted, inputs[2]);
            let messages = g.mul(sent, filter);
            let sums = g.scatter(Reduction::Sum, messages, targets, 0, &[nodes, width]);
            let means = g.scale(sums, nodes as f64 / edges as f64);
            g.add(h, means)
        };
        vec![(0..3).fold(inputs[1], |h, index| round(g, h, index))]
    });
    gradient(&gradient(&network, 1), 1)
}

fn plan(graph: &Graph, budget: usize) -> Plan {
    let hardware = Options::default().with_threads(2).hardware();
    Plan::within(&optimize(graph), &hardware, budget, &mut Tilings::default()).unwrap()
}

fn arena(graph: &Graph) -> usize {
    plan(graph, usize::MAX).arena_bytes()
}

#[test]
fn thrifty_plans_match_the_interpreter() {
    let mut rng = Pcg64::seed_from_u64(0);
    let graphs = [
        flattened(7, 3, 4),
        recurrent(23, 3, 3),
        branching(23, 3),
        messages(3, 101, 2),
        attention(41, 2, 1),
        attention(29, 2, 2),
        normalised(11, 5, 12),
        gradient(&normalised(11, 5, 4), 1),
    ];
    for (index, graph) in graphs.iter().map(optimize).enumerate() {
        let mut draw = |ty: Type| {
            let values = (0..ty.count()).map(|_| Scalar::Float(rng.random_range(-1.0..1.0)));
            Array::from_scalars(ty.clone(), values)
        };
        let args: Vec<_> = graph.types(graph.inputs()).into_iter().map(&mut draw).collect();
        let expected = interpret(&graph, &args).unwrap();
        // A small grain makes these arrays count as large.
        for (grain, threads) in [(2, 1), (10, 3), (60, 2)] {
            let options = Options::default().with_grain(grain).with_threads(threads);
            let most = Plan::new(&graph, &options.hardware()).unwrap().footprint().total;
            for budget in [most, most * 3 / 4, 0] {
                let plan =
                    Plan::within(&graph, &options.hardware(), budget, &mut Tilings::default())
                        .unwrap();
                assert_eq!(plan.verify(), Ok(()));
                let got = Routine::new(&plan, &options).run(&inputs(&args), &mut NoHost).unwrap();
                let [got, expected] =
                    [&got, &expected].map(|all| all.iter().flat_map(Array::scalars));
                for (a, b) in got.map(Scalar::to_f64).zip(expected.map(Scalar::to_f64)) {
                    let case = format!("graph {index}, {options:?}, within {budget}");
                    assert!((a - b).abs() <= 1e-9 * b.abs().max(1.0), "{a} is not {b}: {case}");
                }
            }
        }
    }
}

#[test]
fn tiles_pass_merged_axes_and_control_flow() {
    let cases: [(&str, &dyn Fn(usize) -> Graph); 3] = [
        ("merged axes", &|rows| flattened(rows / 10, 10, 32)),
        ("scan", &|rows| recurrent(rows, 10, 16)),
        ("checkpoint and cond", &|rows| branching(rows, 32)),
    ];
    for (name, graph) in cases {
        let [few, many] = [20_000, 200_000].map(|rows| arena(&graph(rows)));
        assert!(many < 2 * few, "{name}: {few} and {many} bytes");
    }
}

#[test]
fn attention_takes_memory_in_proportion_to_the_length_at_every_order() {
    for order in 0..3 {
        let [short, long] = [4096, 16_384].map(|length| arena(&attention(length, 64, order)));
        assert!(long <= 5 * short, "order {order}: {short} and {long} bytes");
        assert!(long < 16_384 * 16_384 * 8 / 4, "order {order}: {long} bytes");
    }
}

#[test]
fn one_value_for_each_layer_is_kept_unasked() {
    // Its gate and its result follow from the centred value. A few more are in use at a time.
    let (value, layers) = (4096 * 512 * 8, 24);
    let kept = arena(&normalised(4096, 512, layers)) / value;
    assert!(kept <= layers + 6, "{kept} values");
}

#[test]
fn a_budget_is_met_by_checkpoints_or_the_least_that_can_be_is_given() {
    let (graph, value) = (normalised(4096, 256, 100), 4096 * 256 * 8);
    assert!(plan(&graph, usize::MAX).footprint().total > 100 * value);
    for budget in [70 * value, 45 * value] {
        assert!(plan(&graph, budget).footprint().total <= budget, "{budget}");
    }
    let least = plan(&graph, 0).footprint().total;
    assert_eq!(plan(&graph, least).footprint().total, least);
}

#[test]
fn tiles_run_between_the_sums_of_a_graph_network() {
    let text = plan(&messages(500, 20_000, 32), usize::MAX).to_string();
    let whole = text.lines().filter(|line| line.contains("product") && line.contains("[20000:"));
    assert_eq!(whole.count(), 0, "{text}");
}

//! Patterns hold every entry and few others, and colours are few.

use reburn_graph::{
    Array, Binary, Colouring, Graph, Mode, NotSparse, Op, Scan, Unary, Value, interpret, optimize,
};

use crate::programs::{LEN, Maker};
use crate::{assert_same, columns, floats, function, gradient};

/// Checks the entries against plain products at a few points. Returns how many there are, and how
/// many of them were not zero at some point.
fn check(body: &Graph, symmetric: bool, maker: &mut Maker) -> [usize; 2] {
    let (colouring, mut g) = (Colouring::of(body, symmetric).unwrap(), Graph::new());
    let args = g.inputs_of(&body.types(body.inputs()));
    let entries = g.sparse_jacobian(body, &args, &colouring).unwrap();
    let g = optimize(&g.finish([entries]));
    let mut met = vec![false; colouring.pattern().rows().len()];
    for _ in 0..3 {
        let args: Vec<_> = body.inputs().iter().map(|&x| maker.array(body.ty(x))).collect();
        let (expected, entries) =
            (columns(body, &args), interpret(&g, &args).unwrap()[0].to_floats());
        let mut got = vec![vec![0.0; expected[0].len()]; expected.len()];
        for (at, [i, j]) in colouring.pattern().entries().enumerate() {
            (got[j][i], met[at]) = (entries[at], met[at] || expected[j][i] != 0.0);
        }
        assert_same(&got.concat(), &expected.concat(), body);
    }
    assert!(colouring.pattern().entries().is_sorted_by(|[i, j], [k, l]| (j, i) < (l, k)));
    [met.len(), met.into_iter().filter(|&met| met).count()]
}

#[test]
fn random_jacobians_and_hessians_agree_with_plain_products() {
    const PROGRAMS: usize = 300;
    let mut totals = [[0; 2]; 2];
    for seed in 0..PROGRAMS as u64 {
        let mut maker = Maker::new(seed);
        maker.loops_freely = seed % 3 == 0;
        let body = maker.program();
        let slope = (!maker.loops_freely).then(|| gradient(&body));
        for (order, body) in [body].iter().chain(&slope).enumerate() {
            let counts = check(body, order == 1, &mut maker);
            totals[order] = [0, 1].map(|i| totals[order][i] + counts[i]);
        }
    }
    // A pattern of everything would pass the comparison too.
    for [entries, met] in totals {
        assert!(entries < PROGRAMS * LEN * LEN / 3 && met > entries / 2, "{met} of {entries}");
    }
}

/// Hubs with many neighbours take another path through the star colouring than the rest.
#[test]
fn random_graphs_with_hubs_give_their_hessians() {
    const NODES: usize = 90;
    for seed in 0..12 {
        let mut maker = Maker::new(seed);
        let (hubs, edges) = (maker.pick(4), 50 + maker.pick(150));
        let pairs = (0..edges).map(|_| [0; 2].map(|_| maker.pick(NODES)));
        let spokes = (0..hubs).flat_map(|hub| (0..NODES).map(move |other| [7 * hub, other]));
        let pairs: Vec<_> = pairs.chain(spokes).collect();
        let energy = function(NODES, |g, x| {
            let [a, b] = [0, 1].map(|end| {
                let ty = floats(&[pairs.len()]).with_dtype(reburn_graph::DType::I32);
                let ends =
                    g.constant(Array::from_floats(ty, pairs.iter().map(|it| it[end] as f64)));
                g.gather(x, ends, 0)
            });
            let product = g.mul(a, b);
            g.unary(Unary::Sin, product)
        });
        let [entries, met] = check(&gradient(&energy), true, &mut maker);
        assert_eq!(entries, met);
    }
}

fn neighbours(g: &mut Graph, x: Value) -> Value {
    let len = g.ty(x).count();
    let [a, b] = [0..len - 1, 1..len].map(|range| g.narrow(x, 0, range));
    let product = g.mul(a, b);
    g.unary(Unary::Sin, product)
}

fn times_first(g: &mut Graph, x: Value) -> Value {
    let first = g.narrow(x, 0, 0..1);
    let product = g.mul(x, first);
    g.unary(Unary::Sin, product)
}

fn with_total(g: &mut Graph, x: Value) -> Value {
    let parts = [g.unary(Unary::Sin, x), g.sum(x, &[0])];
    g.concat(&parts, 0)
}

/// The sum of squares, one step at a time.
fn running_total(g: &mut Graph, x: Value) -> Value {
    let mut step = Graph::new();
    let [total, term] = [0; 2].map(|_| step.input(floats(&[])));
    let square = step.mul(term, term);
    let total = step.add(total, square);
    let (body, length) = (step.finish([total]).into(), g.ty(x).count());
    let zero = g.fill(0.0, floats(&[]));
    let total = g.scan(Scan { body, shared: 0, carry: 1, length, reverse: false }, &[zero, x])[0];
    g.reshape(total, &[1])
}

/// Anything quadratic in this many unknowns would pass the analysis's limit on what it stores.
#[test]
fn long_problems_take_few_colours() {
    const N: usize = 40_000;
    let summary = |body: &Graph, symmetric| {
        let colouring = Colouring::of(body, symmetric).unwrap();
        (colouring.mode(), colouring.count(), colouring.pattern().rows().len())
    };
    let [band, arrow] = [neighbours, times_first].map(|f| function(N, f));
    assert_eq!(summary(&band, false), (Mode::Forward, 2, 2 * N - 2));
    assert_eq!(summary(&gradient(&band), true), (Mode::Forward, 3, 3 * N - 2));
    assert_eq!(summary(&arrow, false), (Mode::Forward, 2, 2 * N - 1));
    assert_eq!(summary(&gradient(&arrow), true), (Mode::Forward, 2, 3 * N - 2));
    assert_eq!(summary(&function(N, with_total), false), (Mode::Reverse, 2, 2 * N));
    assert_eq!(summary(&function(N, running_total), false), (Mode::Reverse, 1, N));
}

fn all_pairs(g: &mut Graph, x: Value) -> Value {
    let total = g.sum(x, &[0]);
    g.binary(Binary::Mul, x, total)
}

#[test]
fn too_many_entries_are_refused() {
    assert_eq!(Colouring::of(&function(20_000, all_pairs), false), Err(NotSparse::TooDense));
}

#[test]
fn a_whole_jacobian_takes_colours_only_where_they_pay() {
    const N: usize = 80;
    /// Twenty colours, which are more than are kept as a table.
    fn blocks(g: &mut Graph, x: Value) -> Value {
        let rows = g.reshape(x, &[4, N / 4]);
        let sums = g.cum_sum(rows, 1);
        let sines = g.unary(Unary::Sin, sums);
        g.reshape(sines, &[N])
    }
    type Function = fn(&mut Graph, Value) -> Value;
    let cases: [(Function, _); 4] = [
        (neighbours, [true, true]),
        (blocks, [true, true]),
        (with_total, [false, true]),
        (all_pairs, [false, false]),
    ];
    for (f, pays) in cases {
        let (body, args) = (function(N, f), [Maker::new(0).array(&floats(&[N]))]);
        for (mode, pays) in [Mode::Forward, Mode::Reverse].into_iter().zip(pays) {
            let g = optimize(&function(N, |g, x| {
                let matrix = g.jacobian(&body, &[x], mode).unwrap();
                g.permute(matrix, &[1, 0])
            }));
            assert_eq!(
                g.operations().any(|node| matches!(node.op, Op::Scatter { .. })),
                pays,
                "{g}"
            );
            let got = interpret(&g, &args).unwrap()[0].to_floats();
            assert_same(&got, &columns(&body, &args).concat(), &g);
        }
    }
}

//! Many small reads of one array, and long chains of joins, cost what the pieces do.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_graph::{
    Array, Binary, DType, Graph, Op, Reduction, Scalar, Span, Type, Unary, Value, interpret,
    lower_for_tape, optimize, tidy,
};

const WIDTH: usize = 8;

/// Takes piece `i` of `n` from a matrix of `n` rows.
type Cut = fn(&mut Graph, Value, usize, usize) -> Value;

const CUTS: [(&str, Cut); 8] = [
    ("rows", |g, x, i, _| g.narrow(x, 0, i..i + 1)),
    ("shuffled rows", |g, x, i, n| g.narrow(x, 0, i * 37 % n..i * 37 % n + 1)),
    ("windows", |g, x, i, n| g.narrow(x, 0, i..n.min(i + 5))),
    ("patches", |g, x, i, n| {
        let spans = [i.min(n - 3), i % 6].map(|start| Span { start, step: 1 });
        g.slice(x, &spans, &[3, 3])
    }),
    ("interleaved", |g, x, i, n| {
        g.slice(x, &[Span { start: i / 2, step: n / 2 }, Span { start: i % 2, step: 2 }], &[2, 4])
    }),
    ("rows and columns", |g, x, i, _| match i < WIDTH {
        true => g.narrow(x, 1, i..i + 1),
        false => g.narrow(x, 0, i..i + 1),
    }),
    ("a selected row", |g, x, i, _| {
        let index = g.fill(i as i64, Type::new(DType::I64, [1, WIDTH]));
        g.gather(x, index, 0)
    }),
    ("selected rows", |g, x, i, n| {
        let rows = [i, (i + 3) % n].map(|row| Scalar::Int(row as i64));
        let rows = g.constant(Array::from_scalars(Type::new(DType::I32, [2, 1]), rows));
        let indices = g.broadcast(rows, &[2, WIDTH]);
        g.gather(x, indices, 0)
    }),
];

/// The sum of `exp` over `n` pieces.
fn loss(cut: Cut, n: usize) -> Graph {
    let mut g = Graph::new();
    let x = g.input(Type::new(DType::F64, [n, WIDTH]));
    let mut total = g.fill(0.0, Type::new(DType::F64, [1, 1]));
    for i in 0..n {
        let piece = cut(&mut g, x, i, n);
        let piece = g.unary(Unary::Exp, piece);
        let term = g.sum(piece, &[0, 1]);
        total = g.add(total, term);
    }
    tidy(&g.finish([total]))
}

/// The gradient of the sum of a function's result.
fn gradient(body: &Graph) -> Graph {
    let mut g = Graph::new();
    let x = g.inputs_of(&body.types(body.inputs()));
    let seed = g.fill(1.0, body.ty(body.outputs()[0]).clone());
    let (_, slopes) = g.vjp(body, &x, &[true], &[Some(seed)]).unwrap();
    tidy(&g.finish(slopes.into_iter().flatten()))
}

/// The elements of the values that are no views or constants.
fn written(graph: &Graph) -> usize {
    let is_free = |op: &Op| matches!(op, Op::Slice(_) | Op::Reshape | Op::Broadcast | Op::Fill(_));
    let computed = graph.operations().filter(|node| !is_free(&node.op));
    computed.map(|node| graph.ty(node.result()).count()).sum()
}

#[test]
fn ten_times_the_pieces_write_ten_times_the_elements() {
    for (name, cut) in CUTS {
        let [first, second] = [1, 2].map(|order| {
            [100, 1000].map(|n| (0..order).fold(loss(cut, n), |graph, _| gradient(&graph)))
        });
        let programs = [
            first.each_ref().map(optimize),
            second.each_ref().map(optimize),
            first.each_ref().map(|graph| lower_for_tape(graph, &[true]).unwrap()),
        ];
        for programs in programs {
            for [few, many] in [written, Graph::size].map(|count| programs.each_ref().map(count)) {
                assert!(many <= 12 * few, "{name}: {few} grew to {many}");
            }
        }
    }
}

/// At zero, each element's slope is the number of pieces that hold it.
#[test]
fn the_gradient_counts_each_read() {
    let (n, ty) = (20, Type::new(DType::F64, [20, WIDTH]));
    let positions = Array::from_floats(ty.clone(), (0..ty.count()).map(|at| at as f64));
    for (name, cut) in CUTS {
        let mut g = Graph::new();
        let x = g.input(ty.clone());
        let pieces: Vec<_> = (0..n).map(|i| cut(&mut g, x, i, n)).collect();
        let mut reads = vec![0.0; ty.count()];
        for piece in interpret(&g.finish(pieces), std::slice::from_ref(&positions)).unwrap() {
            piece.to_floats().into_iter().for_each(|at| reads[at as usize] += 1.0);
        }
        let zeros = Array::from_floats(ty.clone(), vec![0.0; ty.count()]);
        let slope = interpret(&optimize(&gradient(&loss(cut, n))), &[zeros]).unwrap();
        assert_eq!(slope[0].to_floats(), reads, "{name}");
    }
}

#[test]
fn a_chain_of_joins_is_one_join() {
    let mut g = Graph::new();
    let rows = g.inputs_of(&vec![Type::new(DType::F64, [1, WIDTH]); 1000]);
    let mut order = vec![0.0];
    let joined = (1..1000).fold(rows[0], |sofar, i| {
        order.insert(if i % 3 == 0 { 0 } else { i }, i as f64);
        g.concat(&if i % 3 == 0 { [rows[i], sofar] } else { [sofar, rows[i]] }, 0)
    });
    let graph = optimize(&g.finish([joined]));
    assert_eq!(written(&graph), 1000 * WIDTH);
    let row = |i| Array::from_floats(Type::new(DType::F64, [1, WIDTH]), [f64::from(i); WIDTH]);
    let joined = interpret(&graph, &(0..1000).map(row).collect::<Vec<_>>()).unwrap();
    assert!(joined[0].to_floats().into_iter().step_by(WIDTH).eq(order));
}

/// Trees of sums and differences over pads, scatters and whole arrays, in whole numbers and NaN.
#[test]
fn random_sums_keep_their_values() {
    for seed in 0..300 {
        let (mut rng, mut g) = (Pcg64::seed_from_u64(seed), Graph::new());
        let mut pick = |below: usize| rng.random_range(0..below);
        let whole: Vec<_> = (0..1 + pick(3)).map(|_| 2 + pick(7)).collect();
        let (masks, mut args, mut terms) = (seed % 5 == 0, Vec::new(), Vec::new());
        for _ in 0..8 + pick(40) {
            let kind = pick(8);
            let mut span = |len| Span { start: pick(len), step: 1 + pick(7) / 5 };
            let spans: Vec<_> = whole.iter().map(|&len| span(len)).collect();
            let room = spans.iter().zip(&whole).map(|(at, len)| (len - at.start).div_ceil(at.step));
            let mut shape: Vec<_> = room.map(|room| 1 + pick(room)).collect();
            if kind < 3 {
                shape.clone_from(&whole);
                shape[0] = if kind == 0 { whole[0] } else { 1 + pick(2) };
            }
            let ty = Type::new(if masks { DType::Bool } else { DType::F64 }, &shape);
            let mut element = |_| if pick(200) == 0 { f64::NAN } else { pick(5) as f64 - 2.0 };
            args.push(Array::from_floats(ty.clone(), (0..ty.count()).map(&mut element)));
            let x = g.input(ty);
            terms.push(if (1..3).contains(&kind) && !masks {
                let own: Vec<_> = shape.iter().map(|&len| [1, len][pick(2)]).collect();
                let ty = Type::new([DType::I32, DType::I64][pick(2)], own);
                let rows = (0..ty.count()).map(|_| Scalar::Int(pick(whole[0]) as i64));
                let indices = g.constant(Array::from_scalars(ty, rows));
                let indices = g.broadcast(indices, &shape);
                g.scatter(Reduction::Sum, x, indices, 0, &whole)
            } else if kind < 3 && shape[0] < whole[0] {
                g.pad_axis(x, 0, 0, whole[0] - shape[0])
            } else {
                g.pad(x, &spans, &whole)
            });
        }
        let mut outputs = Vec::new();
        while terms.len() > 1 {
            let [a, b] = [terms.pop().unwrap(), terms.swap_remove(pick(terms.len()))];
            let op = if masks { Binary::Or } else { [Binary::Add, Binary::Sub][pick(2)] };
            let sum = if pick(4) == 0 { g.binary(op, b, a) } else { g.binary(op, a, b) };
            outputs.extend((pick(30) == 0).then_some(sum));
            terms.insert(if pick(3) == 0 { 0 } else { terms.len() }, sum);
        }
        let graph = g.finish(outputs.into_iter().chain(terms));
        let [got, expected] = [&optimize(&graph), &graph].map(|graph| {
            let floats = interpret(graph, &args).unwrap().into_iter().flat_map(|x| x.to_floats());
            floats.map(|x| (!x.is_nan()).then_some(x)).collect::<Vec<_>>()
        });
        assert_eq!(got, expected, "seed {seed}\n{graph}");
    }
}

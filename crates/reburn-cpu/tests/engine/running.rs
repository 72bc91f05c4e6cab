//! What a program promises besides its values: errors, threads, memory and scale.

use std::sync::Arc;

use reburn_cpu::{Input, Level, Options, Routine};
use reburn_graph::{
    Array, Binary, Contraction, Control, DType, Data, Graph, Host, NoHost, Reduction, RunError,
    Scalar, Scan, Type, Unary,
};

use crate::{inputs, run};

fn wave(shape: &[usize]) -> Array {
    let ty = Type::new(DType::F32, shape);
    Array::from_floats(ty.clone(), (0..ty.count()).map(|i| (i as f64).sin()))
}

/// A layer on many rows, and a product over those rows: the outline of a gradient.
fn layer(rows: usize) -> (Graph, [Array; 2]) {
    let (mut graph, args) = (Graph::new(), [wave(&[rows, 24]), wave(&[24, 24])]);
    let [x, w] = args.each_ref().map(|arg| graph.input(arg.ty.clone()));
    let hidden = graph.contract(x, w, Contraction::new(&[0, 1], &[1, 2], &[0, 2]));
    let hidden = graph.unary(Unary::Tanh, hidden);
    let sum = graph.contract(x, hidden, Contraction::new(&[0, 1], &[0, 2], &[1, 2]));
    (graph.finish([sum]), args)
}

#[test]
fn concurrent_calls_give_the_same_bits() {
    let (graph, args) = layer(3001);
    let options = Options::default().with_threads(3).with_grain(1000);
    let expected = run(&graph, &args, &options, &mut NoHost).unwrap();
    let program = Routine::compile_with(&graph, &options).unwrap();
    let calls = || {
        (0..5).for_each(|_| assert_eq!(program.run(&inputs(&args), &mut NoHost).unwrap(), expected))
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(calls)));
}

#[test]
fn tiles_keep_memory_independent_of_the_rows() {
    let options = Options::default().with_threads(2);
    let [few, many] = [40_000, 400_000]
        .map(|rows| Routine::compile_with(&layer(rows).0, &options).unwrap())
        .map(|program| program.bytes() + program.arena_bytes());
    assert!(many < 2 * few && many < 400_000 * 24 * 4 / 4, "{few} and {many} bytes");
}

#[test]
fn a_scan_keeps_memory_independent_of_its_length() {
    let ty = Type::new(DType::F64, [100]);
    let mut body = Graph::new();
    let x = body.input(ty.clone());
    let next = body.offset(x, 1.0);
    let body = Arc::new(body.finish([next]));
    // Both are long enough to be shared among threads.
    let [short, long] = [30_001, 90_001].map(|length| {
        let mut graph = Graph::new();
        let start = graph.fill(0.0, ty.clone());
        let end = graph.scan(
            Scan { body: body.clone(), shared: 0, carry: 1, length, reverse: false },
            &[start],
        );
        let program = Routine::compile(&graph.finish(end)).unwrap();
        assert_eq!(program.run(&[], &mut NoHost).unwrap()[0].to_floats(), [length as f64; 100]);
        program.bytes() + program.arena_bytes()
    });
    assert_eq!(short, long);
}

#[test]
fn a_very_long_chain_needs_no_stack() {
    let steps = 131_072;
    let chain = move || {
        let mut graph = Graph::new();
        let start = graph.input(Type::new(DType::F64, [1]));
        let end = (0..steps).fold(start, |y, _| {
            let step = graph.binary_scalar(Binary::Div, y, f64::from(steps));
            graph.add(y, step)
        });
        Routine::compile(&graph.finish([end]))
            .unwrap()
            .run(&[Input::F64(&[1.0])], &mut NoHost)
            .unwrap()
    };
    let end = std::thread::Builder::new().stack_size(2 << 20).spawn(chain).unwrap().join().unwrap();
    let expected = (f64::from(steps) * f64::from(steps).recip().ln_1p()).exp();
    assert!((end[0].to_floats()[0] - expected).abs() < 1e-11);
}

#[test]
fn an_index_out_of_range_is_an_error_in_any_tile() {
    let ty = Type::new(DType::I64, [500, 1]);
    for (index, scatters) in [(4, false), (-1, false), (i64::MAX, true), (4, true)] {
        let indices = Array::from_scalars(
            ty.clone(),
            (0..500).map(|row| Scalar::Int(if row == 457 { index } else { 3 })),
        );
        let mut graph = Graph::new();
        let (x, at) = (graph.input(Type::new(DType::F32, [500, 4])), graph.input(ty.clone()));
        let x = graph.unary(Unary::Exp, x);
        let result = if scatters {
            let column = graph.sum(x, &[1]);
            graph.scatter(Reduction::Sum, column, at, 1, &[1, 4])
        } else {
            graph.gather(x, at, 1)
        };
        let (graph, args) = (graph.finish([result]), [wave(&[500, 4]), indices]);
        for options in [Options::default(), Options::default().with_grain(10).with_threads(2)] {
            assert_eq!(
                run(&graph, &args, &options, &mut NoHost),
                Err(RunError::IndexOutOfRange { index, len: 4 })
            );
        }
    }
}

/// `x · callback(x - 1)`.
fn product_with_callback() -> Routine {
    let (mut graph, ty) = (Graph::new(), Type::new(DType::F64, [1]));
    let x = graph.input(ty.clone());
    let less = graph.offset(x, -1.0);
    let kept = graph.offset(less, 1.0);
    let rest = graph.control(Control::Callback(0), &[less], vec![ty])[0];
    let product = graph.mul(kept, rest);
    Routine::compile(&graph.finish([product])).unwrap()
}

#[test]
fn a_callback_may_run_the_program_that_called_it() {
    struct Factorial<'a>(&'a Routine);
    impl Host for Factorial<'_> {
        fn call(&mut self, _: usize, args: Vec<Array>, _: &[Type]) -> Result<Vec<Array>, RunError> {
            if args[0].to_floats() == [1.0] { Ok(args) } else { self.0.run(&inputs(&args), self) }
        }
    }
    let program = product_with_callback();
    assert_eq!(
        program.run(&[Input::F64(&[6.0])], &mut Factorial(&program)).unwrap()[0].to_floats(),
        [720.0]
    );
}

#[test]
fn a_callback_that_returns_the_wrong_type_is_an_error() {
    struct Wrong;
    impl Host for Wrong {
        fn call(&mut self, _: usize, _: Vec<Array>, _: &[Type]) -> Result<Vec<Array>, RunError> {
            Ok(vec![wave(&[7])])
        }
    }
    assert_eq!(
        product_with_callback().run(&[Input::F64(&[6.0])], &mut Wrong),
        Err(RunError::Callback)
    );
}

#[test]
#[should_panic(expected = "but was given 2 F64 elements")]
fn an_input_of_the_wrong_size_is_refused() {
    let _ = product_with_callback().run(&[Input::F64(&[1.0, 2.0])], &mut NoHost);
}

#[test]
#[should_panic(expected = "more elements than can be counted")]
fn sizes_that_would_overflow_are_refused() {
    let mut graph = Graph::new();
    let x = graph.input(Type::new(DType::F32, [1, 1]));
    // Each array can be counted, but not the terms of their product.
    let x = graph.broadcast(x, &[1 << 22, 1 << 22]);
    let square = graph.contract(x, x, Contraction::new(&[0, 1], &[1, 2], &[0, 2]));
    let _ = Routine::compile(&graph.finish([square]));
}

#[test]
fn u64_is_declined() {
    let mut graph = Graph::new();
    let x = graph.input(Type::new(DType::F32, [2]));
    let cast = graph.cast(x, DType::U64);
    assert_eq!(Routine::compile(&graph.finish([cast])).unwrap_err().dtype, DType::U64);
}

/// Summed in its own type, either would stop growing: `F16` at 2,048 and `BF16` at 256.
#[test]
fn half_floats_are_stored_narrow_and_summed_wide() {
    for dtype in [DType::F16, DType::BF16] {
        let ty = Type::new(dtype, [64, 4096]);
        let mut graph = Graph::new();
        let x = graph.input(ty.clone());
        let total = graph.sum(x, &[1]);
        let gram = graph.contract(x, x, Contraction::new(&[0, 1], &[2, 1], &[0, 2]));
        let routine = Routine::compile(&graph.finish([total, gram])).unwrap();
        let ones = Array::from_floats(ty.clone(), vec![1.0; ty.count()]);
        for result in routine.run(&inputs(&[ones]), &mut NoHost).unwrap() {
            assert!(matches!(result.data, Data::F16(_) | Data::BF16(_)));
            assert!(result.to_floats().iter().all(|&sum| sum == 4096.0), "{dtype:?}");
        }
    }
}

/// Rows or terms that lie a page apart, in several bands and spans, against the plain sums.
#[test]
fn products_with_a_widely_spaced_factor_are_exact() {
    let (height, terms, width, stored) = (170, 420, 523, 512);
    let left = |row: usize, term: usize| ((3 * row + 5 * term) % 7) as f64 - 3.0;
    let right = |term: usize, column: usize| ((term + 2 * column) % 11) as f64 - 5.0;
    let matrix = |[rows, columns]: [usize; 2], element: &dyn Fn(usize, usize) -> f64| {
        let elements = (0..rows * columns).map(|at| element(at / columns, at % columns));
        Array::from_floats(Type::new(DType::F64, [rows, columns]), elements)
    };
    let periodic = matrix([7, 11], &|i, j| (0..terms).map(|k| left(i, k) * right(k, j)).sum());
    let periodic = periodic.to_floats();
    let expected = matrix([height, width], &|i, j| periodic[i % 7 * 11 + j % 11]).to_floats();
    for (a, used, labels) in [
        (matrix([height, stored], &left), terms, [0, 1]),
        (matrix([terms, stored], &|term, row| left(row, term)), height, [1, 0]),
    ] {
        let (mut g, args) = (Graph::new(), [a, matrix([terms, width], &right)]);
        let [a, b] = args.each_ref().map(|arg| g.input(arg.ty.clone()));
        let a = g.narrow(a, 1, 0..used);
        let c = g.contract(a, b, Contraction::new(&labels, &[1, 2], &[0, 2]));
        let graph = g.finish([c]);
        for (level, threads) in Level::available().into_iter().flat_map(|own| [(own, 1), (own, 2)])
        {
            let options = Options::default().with_level(level).with_threads(threads);
            let got = run(&graph, &args, &options, &mut NoHost).unwrap();
            assert!(got[0].to_floats() == expected, "{labels:?}, {options:?}");
        }
    }
}

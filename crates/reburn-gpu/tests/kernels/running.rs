//! Bad indices, types that the device lacks, and captured programs.

use burn::tensor::DType as Stored;
use reburn_gpu::{Error, Routine, captured_bytes, clear_captures};
use reburn_graph::{Array, Binary, DType, Graph, Reduction, RunError, Type, interpret};

use crate::{compare, gpu, gpu_without, run, whole_numbers};

#[test]
fn a_bad_index_is_reported_or_gives_nan() {
    let Some(gpu) = gpu() else { return };
    for (scatters, dtype) in [(false, DType::I32), (true, DType::I64)] {
        let mut g = Graph::new();
        let (x, indices) = (g.input(Type::new(DType::F32, [6])), g.input(Type::new(dtype, [6])));
        let moved = if scatters {
            g.scatter(Reduction::Sum, x, indices, 0, &[6])
        } else {
            g.gather(x, indices, 0)
        };
        let graph = g.finish([moved]);
        let routine = Routine::new(&graph, &gpu, usize::MAX).unwrap();
        for index in [6, -1, i32::MIN.into()] {
            let mut args = whole_numbers(&graph, 6);
            args[1] =
                Array::from_scalars(args[1].ty.clone(), [0, 1, index, 3, 4, 5_i64].map(Into::into));
            let Err(Error::Run(error)) = run(&routine, &graph, &args, true) else {
                panic!("{index} passed")
            };
            assert_eq!(error, RunError::IndexOutOfRange { index, len: 6 });
            let unchecked = run(&routine, &graph, &args, false).unwrap()[0].to_floats();
            assert_eq!(unchecked.iter().filter(|x| x.is_nan()).count(), 1);
        }
    }
}

#[test]
fn an_argument_of_a_type_that_the_device_lacks_is_an_error() {
    let Some((whole, narrow)) = gpu().zip(gpu_without(Some(Stored::F64))) else { return };
    let mut g = Graph::new();
    let x = g.input(Type::new(DType::F64, [2]));
    let square = g.mul(x, x);
    let graph = g.finish([square]);
    let routine = Routine::new(&graph, &narrow, usize::MAX).unwrap();
    let args = [Array::from_floats(graph.ty(x).clone(), [2.0, 3.0])];
    let wide = whole.upload(&args[0]);
    if wide.dtype == Stored::F64 {
        let refusal = routine.run(vec![wide], true, &mut |_, args| Ok(args)).err();
        let said = refusal.map(|error| error.to_string()).unwrap_or_default();
        assert!(said.contains("holds F64") && said.contains("make it as F32"), "{said}");
    }
    // What the engine itself keeps in the nearest type, such as a residual, comes back in that.
    assert_eq!(run(&routine, &graph, &args, true).unwrap()[0].to_floats(), [4.0, 9.0]);
}

/// No other test calls a routine often enough to have it captured.
#[test]
fn a_program_in_a_loop_is_captured_and_stays_right() {
    let Some(gpu) = gpu() else { return };
    let mut g = Graph::new();
    let [mut x, w] = [0; 2].map(|_| g.input(Type::new(DType::F32, [6, 6])));
    let table =
        g.constant(Array::from_floats(Type::new(DType::F32, [1, 6]), (0..6).map(f64::from)));
    for _ in 0..10 {
        let product = g.matmul(x, w);
        let shifted = g.add(product, table);
        x = g.binary_scalar(Binary::Rem, shifted, 7.0);
    }
    let graph = g.finish([x, w]);
    let routine = Routine::new(&graph, &gpu, usize::MAX).unwrap();
    let args = |call: usize| {
        let [x, w] = <[_; 2]>::try_from(whole_numbers(&graph, 1)).unwrap();
        [Array::from_floats(x.ty.clone(), x.to_floats().into_iter().map(|x| x + call as f64)), w]
    };
    let check = |call| {
        compare("call", &routine, &graph, &args(call), &interpret(&graph, &args(call)).unwrap())
    };
    (0..10).for_each(check);
    assert!(captured_bytes() > 0);

    // A result outlives later replays, and another thread's stream launches the kernels itself.
    let inputs = args(20).iter().map(|arg| gpu.upload(arg)).collect();
    let kept = routine.run(inputs, false, &mut |_, args| Ok(args)).unwrap().remove(0);
    std::thread::scope(|scope| {
        scope.spawn(|| (10..14).for_each(check));
        (14..18).for_each(check);
    });
    assert_eq!(
        gpu.download(kept, graph.ty(x)).unwrap().to_floats(),
        interpret(&graph, &args(20)).unwrap()[0].to_floats()
    );
    clear_captures();
    assert_eq!(captured_bytes(), 0);
    check(21);
}

//! The kernels that only large arrays get: tiles, teams, vectors, parts and ranges, and burn's own.
//! The CPU's engine gives the answers, since the interpreter would take minutes.

use reburn_cpu::Input;
use reburn_gpu::{Gpu, Limits, Routine};
use reburn_graph::{
    Array, Binary, Contraction, Convolution, DType, Extreme, Graph, Name, NoHost, Reduction, Type,
    Value, optimize,
};

use crate::{compare, gpu, whole_numbers};

/// Gives the plan as text. Indices are below `bound`.
#[track_caller]
fn check(graph: &Graph, bound: i64, gpu: &Gpu) -> (Routine, String) {
    let args = whole_numbers(graph, bound);
    let inputs: Vec<_> = args.iter().map(|arg| Input::from(&arg.data)).collect();
    let expected = reburn_cpu::Routine::compile(graph).unwrap().run(&inputs, &mut NoHost).unwrap();
    let routine = Routine::new(graph, gpu, usize::MAX).unwrap();
    compare("large", &routine, graph, &args, &expected);
    let plan = routine.to_string();
    (routine, plan)
}

fn floats(g: &mut Graph, shape: &[usize]) -> Value {
    g.input(Type::new(DType::F32, shape))
}

/// Two products with a bias and a ReLU. The lengths are those of the batch, the rows, the terms and the columns.
fn products(lens: [usize; 4], [lhs, rhs, out]: [&[usize]; 3]) -> Graph {
    let mut g = Graph::new();
    let shape = |labels: &[usize]| Vec::from_iter(labels.iter().map(|&label| lens[label]));
    let [first, second] = [(); 2].map(|()| {
        let [a, b] = [lhs, rhs].map(|labels| floats(&mut g, &shape(labels)));
        g.contract(a, b, Contraction::new(lhs, rhs, out))
    });
    let mut bias = vec![1; out.len()];
    bias[out.len() - 1] = lens[out[out.len() - 1]];
    let (bias, sum) = (floats(&mut g, &bias), g.add(first, second));
    let shifted = g.add(sum, bias);
    let rectified = g.binary_scalar(Binary::Max, shifted, 0.0);
    g.finish([shifted, rectified])
}

#[test]
fn products_and_what_follows_them_are_one_launch() {
    let Some(mut gpu) = gpu() else { return };
    let cases: [(_, [&[usize]; 3]); 5] = [
        ([1, 253, 20, 248], [&[2, 1], &[2, 3], &[1, 3]]),
        ([1, 516, 20, 260], [&[1, 2], &[2, 3], &[1, 3]]),
        ([3, 1401, 21, 19], [&[0, 2, 1], &[3, 2], &[0, 1, 3]]),
        ([70, 9, 33, 131], [&[1, 0, 2], &[0, 2, 3], &[0, 1, 3]]),
        ([2, 70, 130, 67], [&[0, 1, 2], &[0, 3, 2], &[3, 0, 1]]),
    ];
    // These limits choose between a card's small tiles, its large ones, and those of software, whose
    // largest blocks take a longer product.
    for (at_once, totals, is_software) in [(32, 64, false), (1, 128, false), (1, 512, true)] {
        gpu.limits = Limits { at_once, totals, is_software, ..gpu.limits };
        let long = is_software.then_some(([1, 125, 300, 252], cases[1].1));
        for (lens, labels) in cases.into_iter().chain(long) {
            let (routine, plan) = check(&products(lens, labels), 1, &gpu);
            assert!(routine.launches() == 1 && plan.contains("by tiles"), "{plan}");
        }
    }
}

#[test]
fn long_sums_are_shared_out() {
    let Some(gpu) = gpu() else { return };
    let mut g = Graph::new();
    let (x, tall, odd) =
        (floats(&mut g, &[64, 4096]), floats(&mut g, &[20_011, 12]), floats(&mut g, &[70_001]));
    let square = g.mul(x, x);
    let outputs = [
        g.sum(x, &[1]),
        g.sum(square, &[1]),
        g.reduce(Reduction::Max, square, &[0]),
        g.sum(tall, &[0]),
        g.contract(tall, tall, Contraction::new(&[0, 1], &[0, 2], &[1, 2])),
        g.reduce(Reduction::Min, odd, &[0]),
        g.arg_extreme(Extreme::Max, odd, 0, DType::I32),
        g.cum_sum(odd, 0),
        g.offset(square, 1.0),
    ];
    check(&g.finish(outputs), 1, &gpu);
}

#[test]
fn large_scatters_and_sorts_match() {
    let Some(gpu) = gpu() else { return };
    for (updates, len, reduction) in
        [(300, 2000, Reduction::Sum), (9001, 50, Reduction::Sum), (9001, 50, Reduction::Max)]
    {
        let mut g = Graph::new();
        let (x, indices) =
            (floats(&mut g, &[updates, 12]), g.input(Type::new(DType::I32, [updates, 1])));
        let indices = g.broadcast(indices, &[updates, 12]);
        let scattered = g.scatter(reduction, x, indices, 0, &[len, 12]);
        let [_, order] = g.sort(x, 0, true, DType::I32);
        let (_, plan) = check(&g.finish([scattered, order]), len as i64, &gpu);
        assert!(
            plan.contains("by ranges") && plan.contains("on the host") == (updates > 1024),
            "{plan}"
        );
    }
}

#[test]
fn a_scatter_to_known_places_searches_only_if_two_are_the_same() {
    let Some(gpu) = gpu() else { return };
    for (places, searches) in [(101, false), (47, true)] {
        let mut g = Graph::new();
        let (x, ty) = (floats(&mut g, &[60]), Type::new(DType::I32, [60]));
        let targets = (0..60).map(|i| f64::from(i * 13 % places));
        let targets = g.constant(Array::from_floats(ty, targets));
        let scattered = g.scatter(Reduction::Sum, x, targets, 0, &[101]);
        let (_, plan) = check(&g.finish([scattered]), 1, &gpu);
        assert_eq!(plan.contains("terms"), searches, "{plan}");
    }
}

/// A convolution and both its gradients. `window` is the size, the stride, the dilation and the padding.
fn convolution(image: [usize; 4], outputs: usize, window: [usize; 4]) -> Graph {
    let ([size, stride, dilation, padding], mut body) = (window, Graph::new());
    let args = [floats(&mut body, &image), floats(&mut body, &[outputs, image[1], size, size])];
    let [stride, dilation] = [stride, dilation].map(|each| [each; 2][..].into());
    let op =
        Convolution { stride, dilation, padding: [(padding, padding); 2][..].into(), groups: 1 };
    let features = body.composite(Name::Convolution(op), &args);
    let (mut g, body) = (Graph::new(), body.finish(features.clone()));
    let (inputs, seed) = (g.inputs_of(&body.types(&args)), g.input(body.ty(features[0]).clone()));
    let (features, gradients) = g.vjp(&body, &inputs, &[true; 2], &[Some(seed)]).unwrap();
    optimize(&g.finish(gradients.into_iter().flatten().chain(features)))
}

#[test]
fn convolutions_and_their_gradients_store_no_patches() {
    let Some(gpu) = gpu() else { return };
    // In the last two, the phases of the even side start where the image does.
    for window in [[3, 1, 1, 1], [4, 3, 2, 9], [3, 2, 1, 1], [3, 3, 2, 2]] {
        let graph = convolution([4, 12, 29, 24], 16, window);
        let (routine, plan) = check(&graph, 1, &gpu);
        let results: usize = graph.types(graph.outputs()).iter().map(Type::bytes).sum();
        assert!(routine.footprint().total < 3 * results && routine.launches() <= 4, "{plan}");
    }
}

#[test]
fn burns_kernels_give_the_same() {
    let Some(mut gpu) = gpu() else { return };
    gpu.limits = Limits { native_products: Some(2), native_convolutions: Some(2), ..gpu.limits };
    let natives = |graph: Graph| check(&graph, 1, &gpu).1.matches("burn's kernel").count();
    assert_eq!(natives(products([3, 10, 12, 7], [&[1, 0, 2], &[0, 3, 2], &[3, 0, 1]])), 2);
    assert_eq!(natives(convolution([2, 3, 7, 6], 4, [3, 1, 1, 1])), 3);
}

#[test]
fn a_batch_is_cut_until_each_array_fits_a_buffer() {
    let Some(mut gpu) = gpu() else { return };
    gpu.limits.buffer_bytes = 20_000;
    // The hidden layer takes 103,000 bytes.
    let mut body = Graph::new();
    let [x, w] = [[101, 6], [6, 256]].map(|shape| floats(&mut body, &shape));
    let hidden = body.matmul(x, w);
    let (square, peak) = (body.mul(hidden, hidden), body.reduce(Reduction::Max, hidden, &[1]));
    let (loss, mut g) = (body.sub(square, peak), Graph::new());
    let loss = body.sum(loss, &[0, 1]);
    let (inputs, one) = (g.inputs_of(&body.types(&[x, w])), g.fill(1.0, body.ty(loss).clone()));
    let (_, gradients) = g.vjp(&body.finish([loss]), &inputs, &[true; 2], &[Some(one)]).unwrap();
    let (routine, plan) = check(&optimize(&g.finish(gradients.into_iter().flatten())), 1, &gpu);
    assert!(routine.footprint().largest <= 20_000 && plan.contains("trips"), "{plan}");
}

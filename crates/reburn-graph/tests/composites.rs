//! A composite keeps its name until an engine has chosen, and the name changes nothing else.

mod building;

use std::sync::Arc;

use reburn_graph::{
    Array, Attention, Batch, Compare, Composite, Control, Convolution, Graph, Name, Op, Scalar,
    Type, Unary, interpret, lower_for_tape, optimize, optimize_for,
};

use building::{build, floats};

fn inputs(graph: &Graph) -> Vec<Type> {
    graph.types(graph.inputs())
}

fn convolution(groups: usize) -> Name {
    let (stride, dilation) = ([2][..].into(), [2][..].into());
    Name::Convolution(Convolution { stride, padding: [(2, 1)][..].into(), dilation, groups })
}

fn attention() -> Name {
    let (scale, softcap) = (Scalar::Float(0.5), Some(Scalar::Float(3.0)));
    Name::Attention(Attention { scale, softcap, causal: true, masked: false, biased: true })
}

fn cases() -> [(Name, Vec<Type>); 3] {
    let [queries, keys, bias] =
        [[2, 4, 3, 2], [2, 2, 4, 2], [1, 1, 3, 4]].map(|shape| floats(&shape));
    [
        (convolution(1), vec![floats(&[2, 4, 7]), floats(&[4, 4, 2])]),
        (convolution(2), vec![floats(&[2, 4, 7]), floats(&[4, 2, 2])]),
        (attention(), vec![queries, keys.clone(), keys, bias]),
    ]
}

/// The sum of some results' roots, with the composite's name and without it.
fn losses(name: &Name, types: &[Type]) -> [Graph; 2] {
    let plain = Composite { name: name.clone(), mapped: Vec::new() }.decomposition(types);
    [true, false].map(|named| {
        build(types, |g, args| {
            let y = if named { g.composite(name.clone(), args) } else { g.inline(&plain, args) }[0];
            let y = g.reshape(y, &[g.ty(y).count()]);
            let (floor, root) = (g.fill_like(0.1, y), g.unary(Unary::Sqrt, y));
            let above = g.compare(Compare::Lt, floor, y);
            let y = g.keep(above, root);
            vec![g.sum(y, &[0])]
        })
    })
}

/// The loss, and its gradient in the marked operands.
fn gradient(f: &Graph, wanted: &[bool]) -> Graph {
    build(&inputs(f), |g, args| {
        let one = g.fill(1.0, floats(&[1]));
        let (loss, slopes) = g.vjp(f, args, wanted, &[Some(one)]).unwrap();
        loss.into_iter().chain(slopes.into_iter().flatten()).collect()
    })
}

/// The outputs and their tangents along the operands themselves.
fn forward(f: &Graph) -> Graph {
    build(&inputs(f), |g, args| {
        let tangents: Vec<_> = args.iter().copied().map(Some).collect();
        let (ys, dys) = g.jvp(f, args, &tangents).unwrap();
        ys.into_iter().chain(dys.into_iter().flatten()).collect()
    })
}

/// The loss after a step of descent in every operand but the first.
fn after_a_step(f: &Graph) -> Graph {
    let slopes = gradient(f, &(0..f.inputs().len()).map(|i| i > 0).collect::<Vec<_>>());
    build(&inputs(f), |g, args| {
        let (slopes, mut args) = (g.inline(&slopes, args), args.to_vec());
        (1..args.len()).for_each(|i| args[i] = g.sub(args[i], slopes[i]));
        g.inline(f, &args)
    })
}

/// `f` with `len` rows of one operand.
fn mapped(f: &Graph, operand: usize, len: usize) -> Graph {
    let mut types = inputs(f);
    types[operand] = types[operand].stacked(len);
    build(&types, |g, args| {
        let stand = |(i, &x)| if i == operand { Batch::Rows(x) } else { Batch::Shared(x) };
        g.batch(f, &args.iter().enumerate().map(stand).collect::<Vec<_>>(), len)
    })
}

fn transformed(f: &Graph) -> [Graph; 6] {
    let all = vec![true; f.inputs().len()];
    let second_order = gradient(&after_a_step(f), &all);
    [
        f.clone(),
        gradient(f, &all),
        forward(&gradient(f, &all)),
        mapped(&mapped(f, 0, 2), 1, 3),
        mapped(&second_order, 0, 2),
        second_order,
    ]
}

fn count(graph: &Graph, is: impl Fn(&Op) -> bool) -> usize {
    let mut count = 0;
    graph.walk(&mut |_, node| count += usize::from(is(&node.op)));
    count
}

fn kernels(graph: &Graph) -> usize {
    count(&optimize_for(graph, &|_, _| true), |op| matches!(op, Op::Kernel(_)))
}

fn run(graph: &Graph) -> Vec<f64> {
    let wavy = |(k, ty): (usize, Type)| {
        let elements = (0..ty.count()).map(|i| (k as f64 + 1.7 * (i * i) as f64).sin());
        Array::from_floats(ty.clone(), elements)
    };
    let args: Vec<_> = inputs(graph).into_iter().enumerate().map(wavy).collect();
    interpret(graph, &args).unwrap().iter().flat_map(Array::to_floats).collect()
}

/// NaN is close to nothing.
#[track_caller]
fn assert_close(got: &[f64], expected: &[f64]) {
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-10 * (1.0 + b.abs());
    assert!(
        got.len() == expected.len() && got.iter().zip(expected).all(close),
        "{got:?} {expected:?}"
    );
}

#[test]
fn a_convolution_is_its_sum() {
    let types = [floats(&[1, 2, 4]), floats(&[2, 1, 2])];
    let graph = build(&types, |g, args| g.composite(convolution(2), args));
    let args = [
        Array::from_floats(types[0].clone(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]),
        Array::from_floats(types[1].clone(), [10.0, 1.0, 100.0, 2.0]),
    ];
    // The windows are at (-2, 0), (0, 2) and (2, 4).
    for graph in [optimize_for(&graph, &|_, _| true), optimize(&graph), graph] {
        assert_eq!(
            interpret(&graph, &args).unwrap()[0].to_floats(),
            [1.0, 13.0, 30.0, 10.0, 514.0, 700.0]
        );
    }
}

/// The root's slope is NaN at results that were not chosen, so this needs the cotangents' masks too.
#[test]
fn names_and_kernels_give_the_decompositions_values() {
    for (name, types) in cases() {
        let [named, plain] = losses(&name, &types).each_ref().map(transformed);
        for (named, plain) in named.iter().zip(&plain) {
            assert!(count(named, |op| matches!(op, Op::Composite(_))) > 0, "{named}");
            let expected = run(plain);
            assert_close(&run(named), &expected);
            assert_close(&run(&optimize_for(named, &|_, _| true)), &expected);
        }
    }
}

#[test]
fn an_engine_without_kernels_gets_the_program_that_had_no_names() {
    for (name, types) in cases() {
        let [named, plain] = losses(&name, &types).each_ref().map(transformed);
        for (named, plain) in named.iter().zip(&plain) {
            assert_eq!(optimize_for(named, &|_, _| false).to_string(), optimize(plain).to_string());
        }
    }
}

#[test]
fn a_kernel_is_taken_unless_its_work_is_done_anyway() {
    let [(name, types), _, (attention, of_attention), ..] = cases();
    let [f, _] = losses(&name, &types);
    assert_eq!(count(&optimize_for(&f, &|_, _| true), |op| matches!(op, Op::Unfold(_))), 0);
    assert_eq!(kernels(&f), 1);
    assert_eq!(kernels(&gradient(&f, &[true, false])), 1);
    assert_eq!(kernels(&gradient(&f, &[false, true])), 0);

    let [f, _] = losses(&attention, &of_attention);
    assert_eq!(kernels(&f), 1);
    assert_eq!(kernels(&gradient(&f, &[true, false, false, false])), 0);
}

#[test]
fn an_engine_chooses_inside_bodies_but_not_on_the_tape() {
    let [(name, types), ..] = cases();
    let [f, _] = losses(&name, &types);
    let unit = Control::Checkpoint(Arc::new(f));
    let graph = build(&types, |g, args| g.control(unit, args, vec![floats(&[1])]));
    assert_eq!(kernels(&graph), 1);
    let on_tape = lower_for_tape(&graph, &[true, true]).unwrap();
    assert_eq!(count(&on_tape, |op| matches!(op, Op::Composite(_) | Op::Kernel(_))), 0);
}

#[test]
fn a_kernel_prints_its_settings_and_its_rows() {
    let types = [floats(&[1, 2, 4]), floats(&[2, 2, 2])];
    let f = build(&types, |g, args| g.composite(convolution(1), args));
    let expected = "\
%0: f64[3, 1, 2, 4] = input
%1: f64[5, 2, 2, 2] = input
%2: f64[5, 3, 1, 2, 3] = kernel vmap(1) vmap(0) \
convolution(stride [2], padding [(2, 1)], dilation [2], groups 1) %0, %1
return %2
";
    assert_eq!(optimize_for(&mapped(&mapped(&f, 0, 3), 1, 5), &|_, _| true).to_string(), expected);
}

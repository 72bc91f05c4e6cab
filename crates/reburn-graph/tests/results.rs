//! A primitive with several results goes through every transform and pass.

use reburn_graph::{Array, Batch, DType, Graph, Op, Type, interpret, optimize};

fn floats(shape: &[usize], elements: &[f64]) -> Array {
    Array::from_floats(Type::new(DType::F64, shape), elements.iter().copied())
}

/// The values of a vector of three in order, and their positions.
fn sorting() -> Graph {
    let mut g = Graph::new();
    let x = g.input(Type::new(DType::F64, [3]));
    let results = g.sort(x, 0, false, DType::I32);
    g.finish(results)
}

fn run(graph: &Graph, args: &[Array]) -> Vec<Vec<f64>> {
    interpret(&optimize(graph), args).unwrap().iter().map(Array::to_floats).collect()
}

#[test]
fn each_result_has_its_own_derivative() {
    let (x, v) = (floats(&[3], &[5.0, 2.0, 3.0]), floats(&[3], &[10.0, 20.0, 30.0]));
    let mut g = Graph::new();
    let args = g.inputs_of(&[x.ty.clone(), v.ty.clone()]);
    let (ys, dys) = g.jvp(&sorting(), &args[..1], &[Some(args[1])]).unwrap();
    assert_eq!(dys[1], None);
    let (_, dx) = g.vjp(&sorting(), &args[..1], &[true], &[Some(args[1]), None]).unwrap();
    let graph = g.finish([ys[0], ys[1], dys[0].unwrap(), dx[0].unwrap()]);
    let expected = [[2.0, 3.0, 5.0], [1.0, 2.0, 0.0], [20.0, 30.0, 10.0], [30.0, 10.0, 20.0]];
    assert_eq!(run(&graph, &[x, v]), expected);
    let sorts =
        optimize(&graph).operations().filter(|node| matches!(node.op, Op::Sort { .. })).count();
    assert_eq!(sorts, 1);
}

#[test]
fn each_result_gets_rows() {
    let x = floats(&[2, 3], &[5.0, 2.0, 3.0, 1.0, 9.0, 1.0]);
    let mut g = Graph::new();
    let rows = g.input(x.ty.clone());
    let results = g.batch(&sorting(), &[Batch::Rows(rows)], 2);
    let graph = g.finish(results);
    assert_eq!(run(&graph, &[x]), [[2.0, 3.0, 5.0, 1.0, 1.0, 9.0], [1.0, 2.0, 0.0, 0.0, 2.0, 1.0]]);
    let expected =
        "%0: f64[2, 3] = input\n%1: f64[2, 3], %2: i32[2, 3] = sort(1) %0\nreturn %1, %2\n";
    assert_eq!(graph.to_string(), expected);
}

#[test]
fn the_results_of_a_constant_are_folded() {
    let mut g = Graph::new();
    let x = g.constant(floats(&[3], &[5.0, 2.0, 3.0]));
    let results = g.inline(&sorting(), &[x]);
    let expected =
        "%0: f64[3] = constant(2.0, 3.0, 5.0)\n%1: i32[3] = constant(1, 2, 0)\nreturn %0, %1\n";
    assert_eq!(optimize(&g.finish(results)).to_string(), expected);
}

#[test]
fn the_type_of_each_result_is_checked() {
    let (ty, sort) = (Type::new(DType::F64, [3]), Op::Sort { axis: 0, descending: false });
    let positions = ty.with_dtype(DType::I32);
    for (second, holds) in [(Some(positions), true), (Some(ty.clone()), false), (None, false)] {
        let mut g = Graph::new();
        let (x, types) = (g.input(ty.clone()), [ty.clone()].into_iter().chain(second));
        assert_eq!(g.try_append(|g| _ = g.push_node(sort.clone(), &[x], types)).is_some(), holds);
    }
}

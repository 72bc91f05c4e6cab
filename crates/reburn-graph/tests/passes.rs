//! What the passes do and leave undone, as printed graphs.

use reburn_graph::{
    Array, Batch, Contraction, DType, Graph, Scan, Type, Unary, interpret, optimize, tidy,
};

fn floats(shape: &[usize]) -> Type {
    Type::new(DType::F64, shape)
}

#[test]
fn dead_repeated_and_constant_nodes_go() {
    let mut g = Graph::new();
    let x = g.input(floats(&[3]));
    let [a, b, _dead] = [Unary::Sin, Unary::Sin, Unary::Cos].map(|op| g.unary(op, x));
    let two = g.fill_like(2.0, x);
    let (four, sum) = (g.mul(two, two), g.add(a, b));
    let y = g.mul(four, sum);
    let expected = "\
%0: f64[3] = input
%1: f64[3] = sin %0
%2: f64[3] = fill(4.0)
%3: f64[3] = add %1, %1
%4: f64[3] = mul %3, %2
return %4
";
    assert_eq!(optimize(&g.finish([y])).to_string(), expected);
}

#[test]
fn a_negation_moves_only_to_where_it_is_free() {
    let mut g = Graph::new();
    let (x, y) = (g.input(floats(&[2])), g.input(floats(&[2])));
    let (minus_x, minus_y) = (g.neg(x), g.neg(y));
    let product = g.mul(minus_x, y);
    let ratio = g.div(product, x);
    let outputs = [g.add(x, ratio), g.mul(minus_y, x), g.mul(minus_y, y)];
    let graph = optimize(&g.finish(outputs));
    assert_eq!(graph.to_string().matches("neg").count(), 1, "{graph}");
    let inputs = [[2.0, -4.0], [3.0, 5.0]].map(|values| Array::from_floats(floats(&[2]), values));
    let results: Vec<_> =
        interpret(&graph, &inputs).unwrap().iter().map(Array::to_floats).collect();
    assert_eq!(results, [[-1.0, -9.0], [-6.0, 20.0], [-9.0, -25.0]]);
}

#[test]
fn no_rewrite_hides_a_nan() {
    let mut g = Graph::new();
    let x = g.input(floats(&[1]));
    let outputs = [g.scale(x, 0.0), g.sub(x, x), g.div(x, x)];
    let infinity = Array::from_floats(floats(&[1]), [f64::INFINITY]);
    let results = interpret(&optimize(&g.finish(outputs)), &[infinity]).unwrap();
    assert!(results.iter().all(|result| result.to_floats()[0].is_nan()));
}

#[test]
fn only_the_last_pass_drops_a_stopped_gradient() {
    let mut g = Graph::new();
    let x = g.input(floats(&[1]));
    let y = g.stop_gradient(x);
    let graph = g.finish([y]);
    assert_eq!((tidy(&graph).size(), optimize(&graph).size()), (2, 1));
}

#[test]
fn a_shared_operand_of_a_product_is_not_repeated() {
    let mut row = Graph::new();
    let (x, w) = (row.input(floats(&[3])), row.input(floats(&[3, 2])));
    let y = row.contract(x, w, Contraction::new(&[0], &[0, 1], &[1]));
    let mut g = Graph::new();
    let args = [Batch::Rows(g.input(floats(&[5, 3]))), Batch::Shared(g.input(floats(&[3, 2])))];
    let ys = g.batch(&row.finish([y]), &args, 5);
    assert!(
        g.finish(ys)
            .to_string()
            .ends_with("%2: f64[5, 2] = contract(ca,ab->cb) %0, %1\nreturn %2\n")
    );
}

#[test]
fn a_scan_keeps_only_the_carries_that_are_read() {
    // (a, b, c) -> (a + b, sin b, cos c). Only a is wanted, and it reads b.
    let mut body = Graph::new();
    let [a, b, c] = [0; 3].map(|_| body.input(floats(&[1])));
    let next = [body.add(a, b), body.unary(Unary::Sin, b), body.unary(Unary::Cos, c)];
    let scan =
        Scan { body: body.finish(next).into(), shared: 0, carry: 3, length: 2, reverse: false };
    let mut g = Graph::new();
    let x = g.input(floats(&[1]));
    let a = g.scan(scan, &[x, x, x])[0];
    let graph = optimize(&g.finish([a]));
    assert!(!graph.to_string().contains("cos"));
    let one = Array::from_floats(floats(&[1]), [1.0]);
    assert_eq!(interpret(&graph, &[one]).unwrap()[0].to_floats(), [2.0 + 1f64.sin()]);
}

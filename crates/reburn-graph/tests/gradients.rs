//! A named gradient is pulled back forward over reverse, with the values of reverse over reverse.

mod building;

use std::sync::Arc;

use reburn_graph::{
    Array, Batch, Compare, Composite, Control, CustomRule, Gradient, Graph, Name, Op, Scan, Type,
    Unary, Value, interpret, optimize, rewrite,
};

use building::{build, floats};

/// `(data, x) ->` a loss that couples the elements of `x`, after `link` has had them.
fn loss(link: impl FnOnce(&mut Graph, Value) -> Value) -> Graph {
    build(&[floats(&[3]), floats(&[3])], |g, args| {
        let (linked, total) = (link(g, args[1]), g.sum(args[1], &[0]));
        let (scaled, fixed) = (g.mul(linked, args[0]), g.stop_gradient(args[1]));
        let (mixed, bent) = (g.mul(scaled, total), g.unary(Unary::Sin, fixed));
        let terms = g.unary(Unary::Tanh, mixed);
        let terms = g.mul(terms, bent);
        vec![g.sum(terms, &[0])]
    })
}

/// `(data, rate, x) -> x` after three steps, of which `update` sees the gradient.
fn descent(loss: &Graph, named: bool, update: fn(&mut Graph, Value) -> Value) -> Graph {
    let types = [floats(&[3]), floats(&[1]), floats(&[3])];
    let step = build(&types, |g, args| {
        let vjp = if named { Graph::named_vjp } else { Graph::vjp };
        let (_, terms) =
            vjp(g, loss, &[args[0], args[2]], &[false, true], &[Some(args[1])]).unwrap();
        let change = update(g, terms[1].unwrap());
        vec![g.sub(args[2], change)]
    });
    let scan = Scan { body: Arc::new(step), shared: 2, carry: 1, length: 3, reverse: false };
    build(&types, |g, args| g.scan(scan, args))
}

/// The gradient in every operand of the sum of the squares of the results.
fn gradient(f: &Graph) -> Graph {
    build(&f.types(f.inputs()), |g, args| {
        let seeds: Vec<_> = g.inline(f, args).into_iter().map(Some).collect();
        let (_, terms) = g.vjp(f, args, &vec![true; args.len()], &seeds).unwrap();
        terms.into_iter().zip(args).map(|(term, &x)| g.or_zeros(term, x)).collect()
    })
}

/// `f` for two rows of these operands.
fn mapped(f: &Graph, rows: [bool; 3]) -> Graph {
    let types = f.types(f.inputs()).into_iter().zip(rows);
    let types: Vec<_> = types.map(|(ty, has)| if has { ty.stacked(2) } else { ty }).collect();
    build(&types, |g, args| {
        let batch = |(&x, has)| if has { Batch::Rows(x) } else { Batch::Shared(x) };
        g.batch(f, &args.iter().zip(rows).map(batch).collect::<Vec<_>>(), 2)
    })
}

fn values(graph: &Graph) -> Vec<f64> {
    let wave = |(at, ty): (usize, Type)| {
        Array::from_floats(ty.clone(), (0..ty.count()).map(|i| ((3 * at + i + 1) as f64).sin()))
    };
    let args: Vec<_> = graph.types(graph.inputs()).into_iter().enumerate().map(wave).collect();
    let results = interpret(&optimize(graph), &args).unwrap();
    results.iter().flat_map(Array::scalars).map(|x| x.to_f64()).collect()
}

/// The graph with each gradient named as that of twice its function, which only the rule would believe.
fn misnamed(graph: &Graph) -> Graph {
    rewrite(graph, &misnamed, &|g, node, args| {
        let Op::Composite(op) = &node.op else { return None };
        let Name::Gradient(Gradient { function, variables }) = op.name.clone() else { return None };
        let twice = function.outputs().repeat(2);
        let function = Arc::new(Graph::clone(&function).finish(twice));
        let name = Name::Gradient(Gradient { function, variables });
        let op = Op::Composite(Arc::new(Composite { name, mapped: op.mapped.clone() }));
        let types = g.types(&args[node.operands().len()..]);
        Some(g.push_node(op, args, types).results().collect())
    })
}

/// Checks that a derivative of the steps is the same with the name as without, and says whether
/// it was taken by the rule.
fn takes_the_rule(steps: impl Fn(bool) -> Graph, derivative: impl Fn(&Graph) -> Graph) -> bool {
    let expected = values(&derivative(&steps(false)));
    let agrees = |steps: &Graph| {
        let mut pairs = values(&derivative(steps)).into_iter().zip(&expected);
        pairs.all(|(got, expected)| (got - expected).abs() <= 1e-12 * (1.0 + expected.abs()))
    };
    assert!(agrees(&steps(true)));
    !agrees(&misnamed(&steps(true)))
}

fn plain_steps(named: bool) -> Graph {
    descent(&loss(|_, x| x), named, |_, slope| slope)
}

#[test]
fn the_variables_the_captures_and_the_cotangent_get_their_terms() {
    assert!(takes_the_rule(plain_steps, gradient));
}

#[test]
fn the_next_order_agrees_too() {
    assert!(takes_the_rule(plain_steps, |steps| gradient(&gradient(steps))));
}

#[test]
fn rows_may_share_any_operand() {
    for rows in [[true, false, false], [false, true, false], [false, false, true], [true; 3]] {
        let tasks = |steps: &Graph| gradient(&mapped(&mapped(steps, rows), [true, false, true]));
        assert!(takes_the_rule(plain_steps, tasks), "{rows:?}");
    }
}

/// The first element's gradient is NaN, and the update passes over it.
#[test]
fn a_gradient_that_was_passed_over_spoils_nothing() {
    let loss = build(&[floats(&[3]), floats(&[3])], |g, args| {
        let signs = g.constant(Array::from_floats(floats(&[3]), [-1.0, 1.0, 1.0]));
        let square = g.mul(args[1], args[1]);
        let lifted = g.offset(square, 1.0);
        let signed = g.mul(lifted, signs);
        let roots = g.unary(Unary::Sqrt, signed);
        vec![g.sum(roots, &[0])]
    });
    let numbers = |g: &mut Graph, slope| {
        let is_number = g.compare(Compare::Eq, slope, slope);
        g.keep(is_number, slope)
    };
    assert!(!takes_the_rule(|named| descent(&loss, named, numbers), gradient));
}

/// A rule that reverses its tangent's order makes the Hessian unsymmetric.
#[test]
fn a_function_with_a_rule_of_its_own_gets_no_name() {
    let vector = floats(&[3]);
    let body = Arc::new(build(&[floats(&[3])], |_, args| args.to_vec()));
    let rule =
        Arc::new(build(&[0; 3].map(|_| vector.clone()), |g, args| vec![g.flip(args[2], &[0])]));
    let rule = Control::CustomRule(CustomRule { body, rule, shared: 0 });
    let loss = loss(|g, x| g.control(rule, &[x], vec![vector])[0]);
    let mut names = 0;
    descent(&loss, true, |_, slope| slope)
        .walk(&mut |_, node| names += usize::from(matches!(node.op, Op::Composite(_))));
    assert_eq!(names, 0);
}

//! One product for each colour, with what follows from the seeds alone worked out beforehand.

use super::Colouring;
use crate::graph::Table;
use crate::{Array, Batch, Compare, DType, Graph, Op, Type, Value, evaluate, prune, tidy};

/// Up to so many colours the seeds are a table. More are computed on each run, in no memory.
const MAX_TABLE_ROWS: usize = 16;

/// The tables that follow from the seeds may be so many times their size in all.
const MAX_GROWTH: usize = 16;

/// `args.. ->` the stack of products. The last input of `product` is its seed.
pub(super) fn products(product: &Graph, colouring: &Colouring) -> Graph {
    let (mut g, mut types) = (Graph::new(), product.types(product.inputs()));
    let ty = types.pop().expect("a product has a seed").stacked(colouring.count());
    let mut args: Vec<_> = g.inputs_of(&types).into_iter().map(Batch::Shared).collect();
    args.push(Batch::Rows(seeds(&mut g, colouring, &ty)));
    let products = g.batch(product, &args, colouring.count());
    with_tables(&tidy(&g.finish(products)), MAX_GROWTH.saturating_mul(ty.count()))
}

/// A row for each colour, with a one at each element of that colour.
fn seeds(g: &mut Graph, colouring: &Colouring, ty: &Type) -> Value {
    let (colours, count) = (colouring.colours(), colouring.count());
    if count <= 1 {
        return g.fill(1.0, ty.clone());
    } else if count <= MAX_TABLE_ROWS {
        let row = |row| colours.iter().map(move |&colour| f64::from(colour == row));
        return g.constant(Array::from_floats(ty.clone(), (0..count).flat_map(row)));
    }
    let (rows, colours) = (g.iota(0, ty.with_dtype(DType::I32)), g.indices(colours));
    let colours = g.insert_axis(colours, 0);
    let is_own = g.compare(Compare::Eq, rows, colours);
    g.cast(is_own, ty.dtype)
}

/// The graph with tables for its slices, gathers and elementwise functions of tables, up to `room` elements.
fn with_tables(graph: &Graph, mut room: usize) -> Graph {
    let mut out = Graph::new();
    let mut values = Table::with_inputs(graph, out.inputs_of(&graph.types(graph.inputs())));
    for node in graph.operations() {
        let (args, types) = (values.operands(node), graph.result_types(node));
        let folds = matches!(node.op, Op::Slice(_) | Op::Reshape | Op::Gather { .. })
            || node.op.is_elementwise();
        let fits = folds && types[0].count() <= room;
        match fits.then(|| table(&out, &node.op, &args, types[0])).flatten() {
            Some(array) => {
                room -= array.ty.count();
                values.set(node.result(), out.constant(array));
            }
            None => values.set_results(node, out.copy_node(graph, node, &args).results()),
        }
    }
    prune(&out.finish(values.all(graph.outputs())))
}

/// `op(args)`, if each operand is a table, a repeated table or a fill.
fn table(g: &Graph, op: &Op, args: &[Value], ty: &Type) -> Option<Array> {
    let stored = |x: Value| if let Op::Constant(it) = &g.producer(x).op { Some(it) } else { None };
    let operand = |&x: &Value| {
        let node = g.producer(x);
        let sources = match &node.op {
            Op::Constant(array) => return Some(array.clone()),
            _ if g.ty(x).count() > ty.count() => return None,
            Op::Broadcast => vec![&**stored(node.args[0])?],
            Op::Fill(_) => Vec::new(),
            _ => return None,
        };
        Some(evaluate(&node.op, &sources, &[g.ty(x)]).ok()?.remove(0).into())
    };
    let is_made = |&x: &Value| matches!(g.producer(x).op, Op::Fill(_) | Op::Broadcast);
    let is_stored = |&x: &Value| stored(x).is_some();
    if !args.iter().any(is_stored) || !args.iter().all(|x| is_stored(x) || is_made(x)) {
        return None;
    }
    let arrays = args.iter().map(operand).collect::<Option<Vec<_>>>()?;
    let arrays: Vec<&Array> = arrays.iter().map(|array| &**array).collect();
    Some(evaluate(op, &arrays, &[ty]).ok()?.remove(0))
}

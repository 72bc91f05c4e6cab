//! Small graphs of `f64`.

use reburn_graph::{DType, Graph, Type, Value, tidy};

pub fn floats(shape: &[usize]) -> Type {
    Type::new(DType::F64, shape)
}

/// A tidy graph from inputs of these types to what `body` returns.
pub fn build(types: &[Type], body: impl FnOnce(&mut Graph, &[Value]) -> Vec<Value>) -> Graph {
    let mut g = Graph::new();
    let inputs = g.inputs_of(types);
    let outputs = body(&mut g, &inputs);
    tidy(&g.finish(outputs))
}

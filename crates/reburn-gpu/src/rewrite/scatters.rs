//! A scatter to known, distinct places, as a sparse Jacobian ends with, is a gather. No thread then
//! has to search for its updates.

use reburn_graph::{Array, DType, Graph, Node, Op, Reduction, Scalar, Value};

/// The longest result. Its table of sources stays on the device, at four bytes for each element.
const LONGEST: usize = 1 << 22;

/// The same result as the node's, if it is such a scatter along a line.
pub fn as_gather(g: &mut Graph, old: &Graph, node: &Node, args: &[Value]) -> Option<Value> {
    let Op::Scatter { reduction: Reduction::Sum, .. } = node.op else { return None };
    let (ty, indices) = (old.ty(node.result()), &old.producer(node.args[1]).op);
    let (Op::Constant(targets), &[len @ ..=LONGEST]) = (indices, &ty.shape[..]) else {
        return None;
    };
    // Elements with no update read a zero, which follows the updates.
    let zero = Scalar::Int(targets.ty.count() as i64);
    let mut sources = vec![zero; len];
    for (source, target) in (0..).zip(targets.scalars()) {
        let own = sources.get_mut(usize::try_from(target.to_i64()).ok()?)?;
        if std::mem::replace(own, Scalar::Int(source)) != zero {
            return None;
        }
    }
    let sources = g.constant(Array::from_scalars(ty.with_dtype(DType::I32), sources));
    let updates = g.pad_axis(args[0], 0, 0, 1);
    Some(g.gather(updates, sources, 0))
}

//! The results that no engine has to write: an argument as it is, another result again, and a
//! repetition of something smaller, such as a frozen parameter's gradient.

use std::sync::Arc;

use burn::tensor::Device;
use reburn_graph::{Array, Graph, Op, Shape, Type, Value};
use rustc_hash::FxHashMap;

use super::replay::tensor;
use crate::build::MAX_RANK;
use crate::compat::raw::Raw;
use crate::compat::{backends, convert};

/// Fewer copies than this of something computed are written out. That costs about as much as a
/// view does, and spares their readers the strides.
const MIN_REPEATED: usize = 1024;

/// A value between two programs.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would be an allocation for each argument")]
pub(super) enum Held {
    Tensor(Raw),
    /// As the compiled engine made it, and can read it again.
    Array(Arc<Array>),
}

impl Held {
    pub fn into_tensor(self, device: &Device) -> Raw {
        match self {
            Self::Tensor(tensor) => tensor,
            Self::Array(array) => convert::from_array(Arc::unwrap_or_clone(array), device),
        }
    }
}

/// How a graph's outputs follow from its inputs, and from the outputs of the part that has to run.
pub(super) struct Results {
    /// The inputs that the part reads, in order.
    reads: Vec<usize>,
    results: Vec<Origin>,
}

enum Origin {
    Whole(Base),
    /// The base in the first shape, repeated to the second.
    Repeated(Base, [Shape; 2]),
}

enum Base {
    Input(usize),
    Computed(usize),
    /// One element everywhere. Since this clone stays, burn never writes over it.
    Fill(Box<Raw>),
}

impl Results {
    /// Also gives the part that has to run, unless that is the whole graph.
    pub fn new(graph: &Graph, device: &Device) -> (Self, Option<Graph>) {
        let (mut computed, mut places) = (Vec::new(), FxHashMap::default());
        let mut base = |value: Value| match graph.inputs().binary_search(&value) {
            Ok(input) => Base::Input(input),
            Err(_) => Base::Computed(*places.entry(value).or_insert_with(|| {
                computed.push(value);
                computed.len() - 1
            })),
        };
        let mut fills = FxHashMap::default();
        let origin = |&value: &Value| {
            let (node, ty) = (graph.producer(value), graph.ty(value));
            let is_view = backends::has_views(device) && ty.count() > 1 && ty.rank() <= MAX_RANK;
            match node.op {
                Op::Fill(element) if is_view => {
                    let one = Type::new(ty.dtype, vec![1; ty.rank()]);
                    let one = fills.entry((element, one)).or_insert_with_key(|(_, one)| {
                        convert::from_array(Array::from_scalars(one.clone(), [element]), device)
                    });
                    let all = tensor::expand(one.clone(), ty.shape[..].into());
                    Origin::Whole(Base::Fill(Box::new(all)))
                }
                Op::Broadcast if is_view && ty.count() >= MIN_REPEATED => {
                    let (small, maker) = (node.args[0], graph.producer(node.args[0]));
                    let is_input = |&x: &Value| graph.producer(x).op == Op::Input;
                    let input =
                        maker.args.first().filter(|x| maker.op == Op::Reshape && is_input(x));
                    let shapes = [graph.ty(small).shape.clone(), ty.shape.clone()];
                    Origin::Repeated(base(*input.unwrap_or(&small)), shapes)
                }
                _ => Origin::Whole(base(value)),
            }
        };
        let results = graph.outputs().iter().map(origin).collect();

        let mut is_read = vec![false; graph.value_count()];
        graph.operations().flat_map(|node| &node.args).for_each(|arg| is_read[arg.index()] = true);
        if computed == graph.outputs() && graph.inputs().iter().all(|x| is_read[x.index()]) {
            return (Self { reads: (0..graph.inputs().len()).collect(), results }, None);
        }
        let (part, inputs) = graph.between(|_| false, &computed);
        let position = |input| graph.inputs().partition_point(|other| other < input);
        (Self { reads: inputs.iter().map(position).collect(), results }, Some(part))
    }

    /// For a graph that runs as it is.
    pub fn all(graph: &Graph) -> Self {
        let results = (0..graph.outputs().len()).map(|i| Origin::Whole(Base::Computed(i)));
        Self { reads: (0..graph.inputs().len()).collect(), results: results.collect() }
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.reads[..]) + size_of_val(&self.results[..])
    }

    /// Those of the graph's inputs that the part takes.
    pub fn read<'a>(&self, inputs: &'a [Held]) -> impl Iterator<Item = &'a Held> {
        self.reads.iter().map(|&i| &inputs[i])
    }

    /// The graph's outputs, of which the first `tensors` are tensors.
    pub fn assemble(
        &self,
        inputs: &[Held],
        computed: Vec<Held>,
        tensors: usize,
        device: &Device,
    ) -> Vec<Held> {
        let mut computed: Vec<_> = computed.into_iter().map(Some).collect();
        let mut get = |base: &Base, is_tensor: bool| {
            let settle = |held: Held| match is_tensor {
                true => Held::Tensor(held.into_tensor(device)),
                false => held,
            };
            match base {
                Base::Input(i) => settle(inputs[*i].clone()),
                // In place, so that an array becomes a tensor once, and without a copy.
                Base::Computed(i) => {
                    let held = settle(computed[*i].take().expect("an output is put back"));
                    computed[*i].insert(held).clone()
                }
                Base::Fill(tensor) => Held::Tensor(Raw::clone(tensor)),
            }
        };
        let result = |(i, origin): (usize, &Origin)| match origin {
            Origin::Whole(base) => get(base, i < tensors),
            Origin::Repeated(base, [small, shape]) => {
                let small = tensor::reshape(get(base, true).into_tensor(device), small[..].into());
                Held::Tensor(tensor::expand(small, shape[..].into()))
            }
        };
        self.results.iter().enumerate().map(result).collect()
    }
}

//! Finds where `detach` and its kin cut burn's tape.
//!
//! Each node of the tape is a recorded tensor, and each of its edges an input of that tensor's
//! operation. The sinks' tensors are known, so the rest follow from the top down. An input that has
//! no edge was cut. Where a node has fewer edges than its operation has tracked inputs, an edge is
//! placed by elimination: by what burn's backward pass did along it, and by what lies below it.

use burn_ir::{IrVisitorMut, NumericOperationIr, OperationIr, TensorId, TensorIr};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::marker::{Flow, Marker};
use super::recording::{is_marker, number};
use crate::compat::edges::{could_send, covered_inputs, sends_only_zeros, shows_detach};
use crate::compat::signal::joins_spectrum;
use crate::compat::tape::{Edge, Paths};

/// How many operations below a cut are searched for a difference between its sides. A nonlinear one
/// ends the search by itself, and a longer linear chain is refused, so the stack stays small.
const DEPTH: usize = 48;

/// An input of a recorded operation that no derivative passes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cut {
    pub operation: usize,
    pub input: usize,
}

/// An operation with a cut that the tape doesn't place.
pub(super) struct Unplaced(pub usize);

/// A recording, and the tape of it.
pub(super) struct Search<'a> {
    operations: &'a [OperationIr],
    backward: &'a [OperationIr],
    /// The number of each recorded tensor, by the id that the tape and `backward` have for it.
    numbers: &'a FxHashMap<TensorId, TensorId>,
    paths: &'a Paths,
    /// For each tensor that would be tracked if nothing were cut, the operation that made it.
    makers: Vec<Option<usize>>,
    tensor_of_node: Vec<Option<usize>>,
    has_node: Vec<bool>,
    /// Nodes whose tensor is known, and whose edges are still to be placed.
    open: Vec<usize>,
    /// Whether a node could be a tensor, as far as was known when that was asked.
    fits: FxHashMap<(usize, usize), bool>,
    cuts: Vec<Cut>,
}

/// Some of an operation's inputs, with their positions.
type Inputs<'a> = SmallVec<[(usize, &'a TensorIr); 3]>;
type Placing = SmallVec<[usize; 3]>;

impl<'a> Search<'a> {
    pub fn new(
        [operations, backward]: [&'a [OperationIr]; 2],
        numbers: &'a FxHashMap<TensorId, TensorId>,
        paths: &'a Paths,
    ) -> Self {
        Self {
            operations,
            backward,
            numbers,
            paths,
            makers: vec![None; numbers.len()],
            tensor_of_node: vec![None; paths.nodes.len()],
            has_node: vec![false; numbers.len()],
            open: Vec::new(),
            fits: FxHashMap::default(),
            cuts: Vec::new(),
        }
    }

    /// The cuts, in order. Those at a marker's inputs are written into its flows instead.
    pub fn run(mut self, markers: &mut [Marker]) -> Result<Vec<Cut>, Unplaced> {
        self.follow_sources();
        self.start_from_sinks(markers)?;

        // One cut can be the evidence for another, so those in doubt are tried again.
        let mut doubtful = Vec::new();
        loop {
            let mut progressed = false;
            while let Some(node) = self.open.pop() {
                match self.place_edges(node)? {
                    true => progressed = true,
                    false => doubtful.push(node),
                }
            }
            match doubtful.first() {
                None => break,
                Some(&node) if !progressed => return Err(Unplaced(self.maker_of(node))),
                Some(_) => (self.open, self.fits) = (std::mem::take(&mut doubtful), <_>::default()),
            }
        }
        self.cuts.sort_unstable();
        Ok(self.cuts)
    }

    /// Finds the tensors that would be tracked if nothing were cut.
    fn follow_sources(&mut self) {
        for (node, source) in self.paths.nodes.iter().map(|node| node.source).enumerate() {
            let Some(source) = source else { continue };
            let tensor = self.numbers[&source].value() as usize;
            (self.tensor_of_node[node], self.has_node[tensor]) = (Some(tensor), true);
        }
        let mut is_source = vec![false; self.numbers.len()];
        self.paths
            .sources
            .iter()
            .for_each(|id| is_source[self.numbers[id].value() as usize] = true);
        for (at, operation) in self.operations.iter().enumerate() {
            if is_marker(operation) {
                for output in operation.outputs().map(number) {
                    self.makers[output] = is_source[output].then_some(at);
                }
            } else if !self.tracked_inputs(operation).is_empty() {
                if shows_detach(operation) {
                    self.cuts.push(Cut { operation: at, input: 0 });
                    continue;
                }
                let before = operation.inputs().next().and_then(|x| self.makers[number(x)]);
                let transform =
                    before.filter(|&at| joins_spectrum(&self.operations[at], operation));
                for output in operation.outputs().filter(|output| output.dtype.is_float()) {
                    self.makers[number(output)] = transform.or(Some(at));
                }
            }
        }
    }

    fn start_from_sinks(&mut self, markers: &mut [Marker]) -> Result<(), Unplaced> {
        let mut sinks = self.paths.sinks.iter();
        let ours = self.operations.iter().enumerate().filter(|(_, operation)| is_marker(operation));
        for ((at, operation), marker) in ours.zip(markers) {
            for (input, flow) in operation.inputs().map(number).zip(&mut marker.flows) {
                if *flow == Flow::Tracked {
                    match sinks.next().expect("each tracked input of a marker is a sink") {
                        Some(node) => self.assign(*node, input, at)?,
                        None => *flow = Flow::Stopped,
                    }
                }
                // Stopping what has no derivative anyway would only keep equal subexpressions apart.
                if *flow == Flow::Stopped && self.makers[input].is_none() {
                    *flow = Flow::Ignored;
                }
            }
        }
        Ok(())
    }

    /// Notes that a node is this input of the operation `at`.
    fn assign(&mut self, node: usize, tensor: usize, at: usize) -> Result<(), Unplaced> {
        if self.tensor_of_node[node] == Some(tensor) {
            return Ok(());
        }
        if self.tensor_of_node[node].is_some() || self.inner_maker(tensor).is_none() {
            return Err(Unplaced(at));
        }
        (self.tensor_of_node[node], self.has_node[tensor]) = (Some(tensor), true);
        self.open.push(node);
        Ok(())
    }

    /// Gives a node's parents their tensors and notes its cuts, unless that is still in doubt.
    fn place_edges(&mut self, node: usize) -> Result<bool, Unplaced> {
        let (at, edges) = (self.maker_of(node), &self.paths.nodes[node].edges[..]);
        let operation = &self.operations[at];
        let inputs = self.tracked_inputs(operation);
        let placing = if edges.len() == inputs.len() {
            (0..edges.len()).collect()
        } else {
            let [first, last] = [false, true].map(|from_last| {
                self.place(operation, &inputs, edges, from_last, DEPTH).ok_or(Unplaced(at))
            });
            let first = first?;
            if first != last? && !self.is_symmetric(operation) {
                return Ok(false);
            }
            first
        };

        for (edge, &i) in edges.iter().zip(&placing) {
            self.assign(edge.parent, number(inputs[i].1), at)?;
        }
        let unplaced = (0..inputs.len()).filter(|i| placing.binary_search(i).is_err());
        for (input, _) in unplaced.map(|i| inputs[i]) {
            let covered = if input == 0 { covered_inputs(operation) } else { &[] };
            let all = [input].into_iter().chain(covered.iter().copied());
            self.cuts.extend(all.map(|input| Cut { operation: at, input }));
        }
        Ok(true)
    }

    /// For each edge, the first of `inputs` that it could be, or the last. The true placing lies
    /// between those two, as edges are in the order of their inputs.
    fn place(
        &mut self,
        operation: &OperationIr,
        inputs: &Inputs<'_>,
        edges: &[Edge],
        from_last: bool,
        depth: usize,
    ) -> Option<Placing> {
        let nth = |i: usize, len: usize| if from_last { len - 1 - i } else { i };
        let mut left = (0..inputs.len()).map(|i| nth(i, inputs.len()));
        let mut placing = Placing::from_elem(0, edges.len());
        for e in (0..edges.len()).map(|e| nth(e, edges.len())) {
            let sent = &self.backward[edges[e].operations.clone()];
            placing[e] = left.find(|&i| {
                let (position, input) = inputs[i];
                could_send(operation, position, sent, self.numbers)
                    && self.could_be(edges[e].parent, input, depth)
            })?;
        }
        Some(placing)
    }

    /// False only if the node is certainly another tensor.
    fn could_be(&mut self, node: usize, tensor: &TensorIr, depth: usize) -> bool {
        let key = (node, number(tensor));
        if let Some(known) = self.tensor_of_node[node] {
            return known == key.1;
        }
        let Some(at) = self.inner_maker(key.1) else { return false };
        if let Some(&fits) = self.fits.get(&key) {
            return fits;
        }
        let (node, operation) = (&self.paths.nodes[node], &self.operations[at]);
        let fits = self.backward[node.token].outputs().all(|token| token.shape == tensor.shape)
            && (depth == 0 || {
                let inputs = self.tracked_inputs(operation);
                self.place(operation, &inputs, &node.edges, false, depth - 1).is_some()
            });
        self.fits.insert(key, fits);
        fits
    }

    /// Whether it is a sum or product of two equal tensors, where it doesn't matter which side is cut.
    fn is_symmetric(&self, operation: &OperationIr) -> bool {
        use NumericOperationIr::{Add, Mul};
        let OperationIr::NumericFloat(_, Add(op) | Mul(op)) = operation else { return false };
        let (mut pairs, mut steps) = (vec![[&op.lhs, &op.rhs]], 0..DEPTH);
        while let Some(pair) = pairs.pop() {
            if pair[0].id == pair[1].id {
                continue;
            }
            let makers =
                pair.map(|tensor| Some(&self.operations[self.inner_maker(number(tensor))?]));
            let ([Some(a), Some(b)], Some(_)) = (makers, steps.next()) else { return false };
            if anonymous(a) != anonymous(b) {
                return false;
            }
            pairs.extend(a.inputs().zip(b.inputs()).map(<[_; 2]>::from));
        }
        true
    }

    /// The operation of burn's that made a tensor which has no node yet.
    fn inner_maker(&self, tensor: usize) -> Option<usize> {
        self.makers[tensor].filter(|&at| !self.has_node[tensor] && !is_marker(&self.operations[at]))
    }

    fn maker_of(&self, node: usize) -> usize {
        let maker = self.tensor_of_node[node].and_then(|tensor| self.makers[tensor]);
        maker.expect("an open node is a tracked tensor")
    }

    /// The inputs that would have an edge if nothing were cut.
    fn tracked_inputs(&self, operation: &'a OperationIr) -> Inputs<'a> {
        if sends_only_zeros(operation) {
            return Inputs::new();
        }
        let is_tracked = |(position, input): &(usize, &TensorIr)| {
            self.makers[number(input)].is_some() && !covered_inputs(operation).contains(position)
        };
        operation.inputs().enumerate().filter(is_tracked).collect()
    }
}

/// An operation without its tensors' ids.
fn anonymous(operation: &OperationIr) -> OperationIr {
    struct Forget;
    impl IrVisitorMut for Forget {
        fn visit_tensor_mut(&mut self, tensor: &mut TensorIr) {
            tensor.id = TensorId::new(0);
        }
    }
    let mut operation = operation.clone();
    operation.visit_mut(&mut Forget);
    operation
}

//! The backward pass of a tracked call: programs of its own, which burn's tape runs as one node.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use lru::LruCache;
use reburn_graph::{Group, Pullback, Source, Split, optimize_for};
use reburn_plan::Tilings;

use super::executable::{Executable, Indices, Placement};
use super::kept::Kept;
use super::results::Held;
use crate::Error;
use crate::build::{Backward, Built, Derivative, Layouts};
use crate::compat::node;
use crate::compat::raw::{self, Raw};
use crate::trace::Callback;

/// For how many choices of a group's results, besides all of them, the programs are kept. A
/// training loop has one or two losses.
const CHOICES: NonZeroUsize = NonZeroUsize::new(4).unwrap();

/// The pullbacks of one forward program.
pub(super) struct Pullbacks {
    name: &'static str,
    split: Split,
    layouts: Layouts,
    placement: Placement,
    /// For each result, the tracked input that it is, if it is one.
    unchanged: Vec<Option<usize>>,
    nodes: Vec<Node>,
    /// For each input, whether a pullback may read it.
    is_read: Vec<bool>,
}

/// Results that share a node on the tape. Those of another node can have a backward pass of their own.
struct Node {
    group: Group,
    whole: Arc<Ready>,
    /// By the results that have a cotangent. Each is compiled when a backward pass first needs it.
    partial: Mutex<LruCache<Vec<usize>, Arc<Ready>>>,
}

/// A [`Pullback`], readied for an engine.
struct Ready {
    executable: Executable,
    sources: Vec<Source>,
    inputs: Vec<usize>,
}

/// What a call leaves for its backward pass.
struct Saved {
    /// Those of the forward program that some pullback may read.
    inputs: Vec<Option<Held>>,
    outputs: Vec<Option<Held>>,
    callbacks: Option<Kept>,
}

impl Pullbacks {
    pub fn new(
        name: &'static str,
        Derivative { split, groups, layouts }: Derivative,
        inputs: usize,
        placement: &Placement,
        tilings: &mut Tilings,
    ) -> Result<Self, Error> {
        let placement = Placement { tracked: None, zeros: Vec::new(), ..placement.clone() };
        let node = |(group, pullback)| {
            let whole = Arc::new(Ready::new(name, layouts.apply(pullback), &placement, tilings)?);
            Ok(Node { group, whole, partial: Mutex::new(LruCache::new(CHOICES)) })
        };
        let nodes: Vec<_> = groups.into_iter().map(node).collect::<Result<_, Error>>()?;
        // A pullback that is yet to be made could recompute from any input.
        let mut is_read = vec![nodes.iter().any(|node| node.group.results.len() > 1); inputs];
        for source in nodes.iter().flat_map(|node| &node.whole.sources) {
            if let Source::Input(i) = *source {
                is_read[i] = true;
            }
        }
        Ok(Self { name, unchanged: split.unchanged(), split, layouts, placement, nodes, is_read })
    }

    /// How many of the forward program's outputs are results. The others are residuals.
    pub fn results(&self) -> usize {
        self.unchanged.len()
    }

    /// The programs for the cotangents of all results.
    pub fn programs(&self) -> impl Iterator<Item = &Executable> {
        self.nodes.iter().map(|node| &node.whole.executable)
    }

    /// The memory that it holds, with room for the programs that may follow.
    pub fn bytes(&self) -> usize {
        let bytes = |node: &Node| {
            let choices = (2 * (node.group.results.len() - 1)).min(CHOICES.get());
            (1 + choices) * node.whole.executable.bytes()
        };
        self.split.bytes() + self.nodes.iter().map(bytes).sum::<usize>()
    }

    /// Puts the results among a forward program's `outputs` on the tape of its `inputs`.
    pub fn attach(
        self: &Arc<Self>,
        inputs: Vec<Raw>,
        outputs: Vec<Held>,
        callbacks: Vec<Callback>,
    ) -> Result<Vec<Raw>, Error> {
        let device = &self.placement.device;
        let result = |(output, unchanged): (&Held, &Option<usize>)| match unchanged {
            Some(input) => inputs[*input].clone(),
            None => output.clone().into_tensor(device),
        };
        let mut results: Vec<_> = outputs.iter().zip(&self.unchanged).map(result).collect();
        let mut kept = vec![None; outputs.len()];
        self.split.kept().for_each(|place| kept[place] = Some(outputs[place].clone()));
        let save = |(input, &is_read): (&Raw, &bool)| {
            is_read.then(|| Held::Tensor(raw::plain(input.clone())))
        };
        let saved = Arc::new(Saved {
            inputs: inputs.iter().zip(&self.is_read).map(save).collect(),
            outputs: kept,
            callbacks: (!callbacks.is_empty()).then(|| Kept::new(callbacks)),
        });

        let Some(first) = self.nodes.first() else { return Ok(results) };
        let attach = node::attacher(&results[first.group.results[0]]).ok_or_else(|| {
            Error::Device(format!(
                "{}: results on {device:?} cannot go on burn's tape; use `Tape::Off`",
                self.name
            ))
        })?;
        for (index, Node { group, .. }) in self.nodes.iter().enumerate() {
            let (pullbacks, saved) = (self.clone(), saved.clone());
            let pullback = Box::new(move |cotangents| {
                let gradients = pullbacks.run(&pullbacks.nodes[index], &saved, cotangents);
                gradients.unwrap_or_else(|error| panic!("in the backward pass of {error}"))
            });
            let tracked = attach(
                group.inputs.iter().map(|&i| inputs[i].clone()).collect(),
                group.results.iter().map(|&i| results[i].clone()).collect(),
                pullback,
            );
            group.results.iter().zip(tracked).for_each(|(&i, tracked)| results[i] = tracked);
        }
        Ok(results)
    }

    /// From the cotangents of a node's results to those of its inputs.
    fn run(
        &self,
        node: &Node,
        saved: &Saved,
        cotangents: Vec<Option<Raw>>,
    ) -> Result<Vec<Option<Raw>>, Error> {
        let given = node.group.results.iter().zip(cotangents);
        let (results, cotangents): (Vec<_>, Vec<_>) =
            given.filter_map(|(&result, cotangent)| Some((result, cotangent?))).unzip();
        let ready = self.ready(node, &results)?;
        let read = |source: &Source| match *source {
            Source::Input(i) => saved.inputs[i].clone().expect("a pullback reads what is kept"),
            Source::Output(i) => saved.outputs[i].clone().expect("a pullback reads what is kept"),
            Source::Cotangent(result) => {
                Held::Tensor(cotangents[results.partition_point(|&other| other < result)].clone())
            }
        };
        let inputs = ready.sources.iter().map(read).collect();
        let call = |slot, args| {
            saved.callbacks.as_ref().expect("a callback was bound").call(self.name, slot, args)
        };
        let (executable, count) = (&ready.executable, ready.inputs.len());
        let outputs = executable.compute(self.name, inputs, count, &call, Indices::Unchecked)?;

        let mut gradients = vec![None; node.group.inputs.len()];
        for (input, output) in ready.inputs.iter().zip(outputs) {
            let at = node.group.inputs.binary_search(input).expect("a group lists its inputs");
            gradients[at] = Some(output.into_tensor(&self.placement.device));
        }
        Ok(gradients)
    }

    fn ready(&self, node: &Node, results: &[usize]) -> Result<Arc<Ready>, Error> {
        if results == node.group.results {
            return Ok(node.whole.clone());
        }
        let lock = || node.partial.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(ready) = lock().get(results) {
            return Ok(ready.clone());
        }
        let pullback = self.split.pullback(results).expect("a part of a derivative exists");
        let (pullback, tilings) = (self.layouts.apply(pullback), &mut Tilings::default());
        let ready = Arc::new(Ready::new(self.name, pullback, &self.placement, tilings)?);
        lock().put(results.to_vec(), ready.clone());
        Ok(ready)
    }
}

impl Ready {
    fn new(
        name: &'static str,
        pullback: Pullback,
        placement: &Placement,
        tilings: &mut Tilings,
    ) -> Result<Self, Error> {
        let Pullback { graph, sources, inputs } = pullback;
        let graph = optimize_for(&graph, placement.kernels());
        let built = Built { graph, draws: false, backward: Backward::None };
        let executable = Executable::new(name, built, placement.clone(), tilings)?;
        Ok(Self { executable, sources, inputs })
    }
}

//! Turns a recording into the graph that an engine runs.

mod import;
mod layouts;
mod link;
pub(crate) mod stages;
mod templates;

use reburn_graph::{
    Graph, Group, Kernels, NotDifferentiable, Pullback, Split, lower_for_tape, optimize_for,
    settle, tidy, tune,
};
use reburn_plan::{Fusion, Hardware, Tilings, residuals};

pub(crate) use self::layouts::Layouts;
use self::link::Linked;
pub(crate) use self::link::{SEED_WORDS, body};
use self::templates::Templates;
use crate::Error;
use crate::trace::recording::Recording;

/// The most axes that every backend can reshape to.
pub(crate) const MAX_RANK: usize = 6;

/// A program as a graph.
pub(crate) struct Built {
    /// Its inputs are the markers', the literals, and the seed if it draws.
    pub graph: Graph,
    pub draws: bool,
    pub backward: Backward,
}

/// How burn's backward pass gets through a program.
pub(crate) enum Backward {
    /// The results are not tracked.
    None,
    /// By pullbacks of ours. The graph gives their residuals after its results.
    Split(Box<Derivative>),
    /// burn runs the graph on its tape. Only that can follow a loop of unknown length.
    Burn,
}

/// What a forward program's pullbacks are made from.
pub(crate) struct Derivative {
    pub split: Split,
    pub groups: Vec<(Group, Pullback)>,
    pub layouts: Layouts,
}

/// What is known of a call, besides its recording.
pub(crate) struct Facts<'a> {
    /// Which inputs burn's tape follows, if the results are to go on it.
    pub tracked: Option<&'a [bool]>,
    /// The inputs that hold only zeros.
    pub zeros: &'a [usize],
    /// The composites that the engine takes whole.
    pub kernels: Kernels<'a>,
    pub fusion: Fusion,
    /// The CPU, if the compiled engine runs the call on it.
    pub hardware: Option<Hardware>,
}

/// What compiling a recording leaves for those that differ from it in lengths and scalars alone.
/// A program is the same with them and without.
#[derive(Default)]
pub(crate) struct Precedents {
    pub templates: Templates,
    pub tilings: Tilings,
    /// Most functions have one shape, so the first leaves nothing.
    are_kept: bool,
}

impl Precedents {
    /// Ends a compilation.
    pub fn keep(&mut self) {
        if !self.are_kept {
            *self = Self { are_kept: true, ..Self::default() };
        }
    }

    /// Roughly the memory that they hold.
    pub fn bytes(&self) -> usize {
        self.templates.bytes() + self.tilings.bytes()
    }
}

/// Imports the operations, applies the transforms, and simplifies what they give. The
/// precedents are those of other recordings with these facts.
pub(crate) fn graph(
    name: &'static str,
    recording: &Recording,
    facts: &Facts<'_>,
    Precedents { templates, tilings, are_kept }: &mut Precedents,
) -> Result<Built, Error> {
    let build = || {
        let Linked { graph, draws } = link::link(name, recording)?;
        let graph = with_zeros(graph, facts.zeros);
        let is_final = facts.tracked.is_none();
        let graph = if is_final { settle(&graph, facts.kernels) } else { tidy(&graph) };
        Ok(Linked { graph, draws })
    };
    let Linked { graph, draws } =
        if *are_kept { templates.graph(recording, build) } else { build() }?;
    let Some(tracked) = facts.tracked else {
        return Ok(Built { graph: tune(graph), draws, backward: Backward::None });
    };
    let tracked = [tracked, &[false][..usize::from(draws)]].concat();
    let keep = |forward: &Graph, reads: &[_]| residuals(forward, reads, facts.fusion);
    let built = match Split::new(&graph, &tracked, MAX_RANK, keep) {
        Ok((split, groups)) => {
            let forward = optimize_for(&split.forward(), facts.kernels);
            let (forward, layouts) = match &facts.hardware {
                Some(hardware) => {
                    Layouts::choose(forward, graph.outputs().len(), hardware, tilings)
                }
                None => (forward, Layouts::default()),
            };
            Ok((forward, Backward::Split(Box::new(Derivative { split, groups, layouts }))))
        }
        Err(NotDifferentiable::While) => {
            lower_for_tape(&graph, &tracked).map(|graph| (graph, Backward::Burn))
        }
        Err(reason) => Err(reason),
    };
    let (graph, backward) =
        built.map_err(|reason| Error::NotDifferentiable(format!("{name}: {reason}")))?;
    Ok(Built { graph, draws, backward })
}

/// The graph with zeros in place of these inputs, which it then ignores.
fn with_zeros(graph: Graph, zeros: &[usize]) -> Graph {
    if zeros.is_empty() {
        return graph;
    }
    let mut g = Graph::new();
    let mut args = g.inputs_of(&graph.types(graph.inputs()));
    zeros.iter().for_each(|&i| args[i] = g.fill_like(0.0, args[i]));
    let outputs = g.inline(&graph, &args);
    g.finish(outputs)
}

//! Finds regions of a graph that can run one tile of rows at a time.
//!
//! The tasks of a `vmap` and the rows of a batch are independent until they are summed. A region
//! is a set of nodes that such an axis runs through. Whatever needs a finished sum, or the whole
//! axis, waits for the region's end. A `scan`, `cond` or checkpoint joins a region if the axis runs
//! through all of its bodies, and a large tile is searched for regions of its own.

mod axes;
mod classes;
mod cut;
mod demand;
mod load;
mod roles;
mod search;
mod size;
mod sketch;

use std::sync::Arc;

use reburn_graph::{Graph, Node, Value};

use self::classes::Classes;
use self::cut::Cut;
pub use self::roles::{Role, count_readers};
use self::search::{Found, Part, is_large, search};
pub use self::size::Size;
pub use self::sketch::Tilings;
use crate::{Hardware, Threads};

/// A part of a graph's operations.
pub enum Stage<'g> {
    /// They run as they are.
    Whole(Vec<&'g Node>),
    /// They run one tile at a time.
    Tiled(Box<Region>),
}

/// Operations that an axis of independent rows runs through.
pub struct Region {
    /// The graph of a tile, and that of a last and shorter one.
    pub graphs: [Option<Graph>; 2],
    /// For each input of those, the value that it is a tile of.
    pub imports: Vec<(Value, Role)>,
    /// The same for each output.
    pub exports: Vec<(Value, Role)>,
    /// The rows of the whole. An axis may have a multiple of them.
    pub len: usize,
    /// How they are cut.
    pub size: Size,
}

/// The graph's operations, in an order that they can run in. `room` is the bytes that a region
/// should hold at most.
pub fn stages<'g>(
    graph: &'g Graph,
    hardware: &Hardware,
    room: f64,
    tilings: &mut Tilings,
) -> Vec<Stage<'g>> {
    let nodes: Vec<_> = crate::schedule::order(graph).collect();
    if !is_large(graph, &nodes, hardware) {
        return vec![Stage::Whole(nodes)];
    }
    let systems = Classes::systems(graph);
    // A budget is met to the byte, so its search is on the graph itself.
    let tiling = match room.is_finite() {
        true => Arc::new(search(graph, &systems, hardware, room)),
        false => tilings.of(graph, &systems, hardware),
    };
    let stage = |part: &Part| match part {
        Part::Whole(nodes) => Stage::Whole(nodes.iter().map(|&at| &graph.nodes()[at]).collect()),
        Part::Tiled(found) => Stage::Tiled(region(graph, &systems, found, hardware, room).into()),
    };
    tiling.0.iter().map(stage).collect()
}

/// The same for a GPU, where tiles only save memory, and run one after another.
pub fn regions(graph: &Graph, room: f64) -> Vec<Stage<'_>> {
    let threads = Threads::Exactly(1);
    let hardware = Hardware { vector_bytes: 16, loop_len: 1, grain: 1, cache_bytes: 0, threads };
    stages(graph, &hardware, room, &mut Tilings::default())
}

/// A region that was found in the graph or in its sketch, cut to the rows that the graph has.
fn region(
    graph: &Graph,
    systems: &[Classes],
    found: &Found,
    hardware: &Hardware,
    room: f64,
) -> Region {
    let Found { choice: (system, class), ref imports, ref exports, .. } = *found;
    let at = systems[system].on(graph);
    let (len, nodes) = (at.rows(class), found.members.iter().map(|&at| &graph.nodes()[at]));
    let size = found.fit.size_for(len, hardware, room);
    let [inputs, outputs] = [imports, exports].map(|list| Vec::from_iter(list.iter().map(|x| x.0)));
    let graphs = [size.tile, len % size.tile].map(|rows| {
        (rows > 0).then(|| Cut { class, rows }.graph(at, &inputs, nodes.clone(), &outputs))
    });
    Region { graphs, imports: imports.clone(), exports: exports.clone(), len, size }
}

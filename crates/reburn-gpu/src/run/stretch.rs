//! A straight-line part of a program: its plan, and the launches of that.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cubecl::server::Handle;
use reburn_graph::{Graph, Op, Type};

use super::View;
use super::transfer::upload;
use crate::kernel::{Launch, Layout, VECTOR};
use crate::plan::{ALIGNMENT, Check, Plan};
use crate::{Gpu, rewrite};

/// For how many layouts of its arguments a stretch keeps its launches. A loop's first trip often has
/// others than the later ones.
const LAYOUTS: usize = 4;

/// Launches, and the layouts of the arguments, tables and results that they are for.
type Code = (Vec<Layout>, Vec<Launch>);

/// A buffer, and where in it an array starts.
pub type Start = (Handle, usize);

/// The buffers that a caller lends.
pub struct Lent {
    /// Where kernels report bad indices. A stretch without checks needs none.
    pub report: Start,
    /// The arena and the tables, if they are to be at fixed places.
    pub fixed: Option<(Handle, Vec<View>)>,
}

pub struct Stretch {
    pub plan: Plan,
    tables: OnceLock<Vec<View>>,
    /// The latest is last.
    codes: Mutex<Vec<Arc<Code>>>,
}

impl Stretch {
    pub fn new(graph: &Graph, gpu: &Gpu, checks: &mut Vec<Check>) -> Self {
        let plan = Plan::new(rewrite::for_kernels(graph), gpu, checks);
        Self { plan, tables: OnceLock::new(), codes: Mutex::default() }
    }

    /// One that copies arrays of these types.
    pub fn copying(types: &[Type], gpu: &Gpu) -> Self {
        let mut graph = Graph::new();
        let arrays = graph.inputs_of(types);
        Self::new(&graph.finish(arrays), gpu, &mut Vec::new())
    }

    /// Its constants, which are uploaded once.
    pub fn tables(&self, gpu: &Gpu) -> &[View] {
        let Plan { graph, places, .. } = &self.plan;
        let table = |&value| match &graph.producer(value).op {
            Op::Constant(array) => upload(array, gpu),
            _ => unreachable!("a table is a constant"),
        };
        self.tables.get_or_init(|| places.tables.iter().map(table).collect())
    }

    /// Queues the launches. The last results are written into `destinations`.
    pub fn run(
        &self,
        gpu: &Gpu,
        mut args: Vec<View>,
        destinations: Vec<View>,
        lent: Option<&Lent>,
    ) -> Vec<View> {
        let Plan { graph, places, .. } = &self.plan;
        let fixed = lent.and_then(|lent| lent.fixed.as_ref());
        args.extend_from_slice(fixed.map_or_else(|| self.tables(gpu), |(_, tables)| tables));
        let fresh = &graph.outputs()[..graph.outputs().len() - destinations.len()];
        let dense = fresh.iter().map(|&value| {
            let (ty, stored) = (graph.ty(value), gpu.stored(graph.dtype(value)));
            let layout = Layout::dense(stored, &ty.shape);
            Layout {
                has_vectors: layout.has_vectors && ty.count().is_multiple_of(VECTOR),
                ..layout
            }
        });
        let layouts =
            args.iter().map(View::layout).chain(dense).chain(destinations.iter().map(View::layout));
        let code = self.code(layouts.collect(), gpu);

        let start = |view: View| Some((view.handle, view.offset));
        let mut buffers: Vec<_> = args.into_iter().map(start).collect();
        buffers.extend(fresh.iter().map(|_| None).chain(destinations.iter().cloned().map(start)));
        buffers.extend([
            fixed.map(|(arena, _)| (arena.clone(), 0)),
            lent.map(|lent| lent.report.clone()),
        ]);
        buffers.resize(places.bytes.len(), None);
        let mut words = Vec::new();
        for (launch, ending) in code.1.iter().zip(&places.endings) {
            for &slot in &launch.slots {
                // A result has its exact size, as burn expects.
                let unit = if places.results.contains(&slot) { 1 } else { ALIGNMENT };
                let allocate = || (gpu.client.empty(places.bytes[slot].next_multiple_of(unit)), 0);
                buffers[slot].get_or_insert_with(allocate);
            }
            let buffer = |slot: usize| buffers[slot].as_ref().expect("it was just allocated");
            words.clone_from(&launch.words);
            for patch in &launch.patches {
                let offset = (buffer(patch.slot).1 / patch.width) as u32;
                words[patch.word] = words[patch.word].wrapping_add(offset);
            }
            let handles = launch.slots.iter().map(|&slot| &buffer(slot).0);
            #[allow(unsafe_code)]
            // SAFETY: the launch was written for these layouts, and each view lies within its buffer. A
            // kernel confines every index to its axis, those that come from data too.
            unsafe {
                launch.kernel.launch(&gpu.client, launch.grid, handles, &words);
            }
            ending.iter().for_each(|&slot| buffers[slot] = None);
        }
        let results =
            buffers.drain(places.results.clone()).zip(fresh).map(|(buffer, &value)| match buffer {
                Some((handle, _)) => View::dense(handle, graph.ty(value), gpu),
                None => View::empty(graph.ty(value), gpu),
            });
        results.chain(destinations).collect()
    }

    fn code(&self, layouts: Vec<Layout>, gpu: &Gpu) -> Arc<Code> {
        let mut codes = self.codes.lock().unwrap_or_else(PoisonError::into_inner);
        let known = codes.iter().rposition(|code| code.0 == layouts).map(|at| codes.remove(at));
        let code = known.unwrap_or_else(|| {
            let launch = |tasks: &Vec<_>| Launch::new(&self.plan, tasks, &layouts, gpu);
            let launches = self.plan.launches.iter().map(launch).collect();
            Arc::new((layouts, launches))
        });
        if codes.len() == LAYOUTS {
            codes.remove(0);
        }
        codes.push(code.clone());
        code
    }

    /// About the memory that it holds, on the host and the device, once it has run.
    pub fn bytes(&self, gpu: &Gpu) -> usize {
        /// A node, and the statements and words of the shaders that it goes into.
        const NODE: usize = 1024;
        let Plan { graph, places, .. } = &self.plan;
        let tables = places.tables.iter().map(|&table| gpu.bytes(graph.ty(table)));
        graph.size() * NODE + tables.sum::<usize>()
    }
}

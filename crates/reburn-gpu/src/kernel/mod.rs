//! From the tasks of a launch to its shader.

mod arithmetic;
mod element;
mod functions;
mod index;
mod once;
mod ranges;
mod teams;
mod terms;
mod tiles;

use std::borrow::Cow;

use reburn_graph::{DType, Shape, Value};

use self::element::Emitter;
pub use self::element::VECTOR;
use self::ranges::Ranges;
use self::teams::Teams;
pub use self::tiles::Tile;
use self::tiles::Tiles;
use crate::Gpu;
use crate::plan::{Home, Method, Plan, Task};
use crate::shader::{Builder, Kernel, Patch, Val};

/// The threads that it takes to fill a card, at the middle of today's range.
pub const BUSY: usize = 1 << 16;

/// How an array lies in its buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The type that memory holds.
    pub dtype: DType,
    /// An axis of length one has stride zero.
    pub strides: Shape,
    /// Whether the buffer can be read as vectors, from the array's first element on.
    pub has_vectors: bool,
}

impl Layout {
    /// By rows, in a buffer of whole vectors.
    pub fn dense(dtype: DType, shape: &[usize]) -> Self {
        let stride =
            |axis: usize| if shape[axis] > 1 { shape[axis + 1..].iter().product() } else { 0 };
        Self {
            dtype,
            strides: (0..shape.len()).map(stride).collect(),
            has_vectors: dtype.size() <= 4,
        }
    }
}

/// What the tasks of one launch are written for.
pub struct Context<'a> {
    plan: &'a Plan,
    gpu: &'a Gpu,
    /// Those of the arguments, the tables and the results.
    layouts: &'a [Layout],
    /// Whether there are bindings to spare, to see an array both as vectors and as elements.
    vectors: bool,
    /// How many ways shared memory is divided: each type has an array of its own.
    sharers: usize,
}

impl Context<'_> {
    fn home(&self, value: Value) -> Home {
        self.plan.places.homes[value.index()].expect("the value is in memory")
    }

    /// The slot of a value's buffer, and how it lies there.
    fn layout(&self, value: Value) -> (usize, Cow<'_, Layout>) {
        let (slot, ty) = (self.home(value).slot, self.plan.graph.ty(value));
        let dense = || Cow::Owned(Layout::dense(self.gpu.stored(ty.dtype), &ty.shape));
        (slot, self.layouts.get(slot).map_or_else(dense, Cow::Borrowed))
    }
}

/// A task, with its work shared out.
trait Job {
    fn groups(&self) -> usize;

    /// Writes what one of those workgroups does.
    fn emit<'b>(&self, emitter: &mut Emitter<'b>, group: Val<'b>);
}

/// A kernel, and all but the buffers to run it on.
pub struct Launch {
    pub kernel: Kernel,
    pub grid: [u32; 2],
    pub words: Vec<u32>,
    pub patches: Vec<Patch>,
    /// For each binding, the slot of its buffer.
    pub slots: Vec<usize>,
}

impl Launch {
    pub fn new(plan: &Plan, tasks: &[Task], layouts: &[Layout], gpu: &Gpu) -> Self {
        let mut types: Vec<_> =
            tasks.iter().flat_map(|task| &task.sums).map(|&sum| plan.graph.dtype(sum)).collect();
        types.dedup();
        let context =
            Context { plan, gpu, layouts, vectors: true, sharers: types.len().clamp(1, 4) };
        let launch = Self::write(tasks, &context);
        if launch.slots.len() <= gpu.limits.bindings {
            return launch;
        }
        Self::write(tasks, &Context { vectors: false, ..context })
    }

    fn write(tasks: &[Task], context: &Context) -> Self {
        let (s, mut groups) = (Builder::new(), 0);
        for task in tasks {
            let mut emitter = Emitter::new(&s, context, task);
            let job: Box<dyn Job> = match &task.method {
                Method::Inline | Method::Teams => Box::new(Teams::new(&emitter)),
                Method::Tiles(sides) => Box::new(Tiles::new(&emitter, sides)),
                Method::Ranges => Box::new(Ranges::new(&emitter)),
            };
            // The groups of earlier tasks wrap past the end.
            let group = if groups == 0 { s.group() } else { s.group() - s.word(groups as i64) };
            s.when(group.below(s.word(job.groups() as i64)), || job.emit(&mut emitter, group));
            groups += job.groups();
        }
        let (recorded, rows) = (s.finish(), groups.div_ceil(context.gpu.limits.groups));
        Self {
            kernel: Kernel::new(recorded.shader),
            grid: [groups.div_ceil(rows) as u32, rows as u32],
            words: recorded.words,
            patches: recorded.patches,
            slots: recorded.slots,
        }
    }
}

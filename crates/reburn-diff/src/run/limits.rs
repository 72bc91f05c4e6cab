//! Refuses a call that cannot fit, before it allocates.

use std::hint::black_box;

use burn::tensor::Device;
use reburn_cpu::pool;
use reburn_graph::{Graph, Op, RunError, Type};
use reburn_plan::{Footprint, uncountable};

use crate::compat::backends;
use crate::run::{gpu, machine};
use crate::settings::Limits;
use crate::{Error, Settings};

/// Any machine has this much, so a smaller call never pays for asking the system.
const SMALL: usize = 64 << 20;

/// The default limit on one array, where the device's memory is unknown.
const DEVICE_ARRAY: u64 = 8 << 30;

const REMEDY: &str = "take products with `hvp`, `jvp` or `vjp` instead of a whole matrix, use \
                      `vmap_chunked` or a smaller batch";

impl Settings {
    /// Whether this many bytes on the host are within the memory limit, and the system grants them.
    #[doc(hidden)]
    pub fn has_room_for(self, bytes: u64) -> bool {
        self.limits.allow(bytes)
    }
}

impl Limits {
    /// The bytes that a plan should keep within.
    pub fn plan_budget(self) -> usize {
        self.budget.and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
    }

    /// Whether the host can give this much more at once.
    pub fn allow(self, bytes: u64) -> bool {
        let machine = || (bytes > SMALL as u64).then(machine::memory).flatten();
        let limit = self.call.or_else(|| Some(machine()?.max(self.array.unwrap_or(0))));
        limit.is_none_or(|limit| bytes <= limit)
            && usize::try_from(bytes).is_ok_and(|bytes| probe(bytes).is_ok())
    }
}

/// Judges the footprints of one program.
pub(crate) struct Guard<'a> {
    pub name: &'a str,
    pub graph: &'a Graph,
    pub device: &'a Device,
    pub limits: Limits,
}

impl Guard<'_> {
    /// What can be told without a plan: the results, which count in full on every engine.
    pub fn check_graph(&self) -> Result<(), Error> {
        let results = self.results();
        self.check(Footprint { total: total(&results), largest: largest(results).bytes() })?;
        let Some(ty) = uncountable(self.graph) else { return Ok(()) };
        Err(Error::TooLarge(format!(
            "{}: the operation that gives an array {ty} reaches more elements than this machine \
             can count; {REMEDY}",
            self.name
        )))
    }

    pub fn check(&self, footprint: Footprint) -> Result<(), Error> {
        let (name, Limits { array, call, .. }) = (self.name, self.limits);
        let large = footprint.total > SMALL && backends::is_host(self.device);
        let machine = large.then(machine::memory).flatten();

        let limit = array.or(call).or(machine).unwrap_or(DEVICE_ARRAY);
        if footprint.largest as u64 > limit {
            // An engine may hold an array padded or widened, which only the total has to bear.
            let ty = self.largest_array();
            if ty.bytes() as u64 > limit {
                let setting = if array.or(call) == array { "size" } else { "memory" };
                return Err(Error::TooLarge(format!(
                    "{name}: an array {ty} would take {}, and the limit is {}; {REMEDY}, or raise \
                     the limit with `Settings::with_{setting}_limit`",
                    amount(ty.bytes() as u64),
                    amount(limit),
                )));
            }
        }
        if let Some(limit) =
            gpu::buffer_bytes(self.device).filter(|&limit| footprint.largest > limit)
        {
            return Err(Error::TooLarge(format!(
                "{name}: an array would take {}, and a buffer of {:?} holds at most {}; {REMEDY}",
                amount(footprint.largest as u64),
                self.device,
                amount(limit as u64),
            )));
        }
        let limit = call.or(machine.map(|bytes| bytes.max(limit)));
        // No allocation can be larger than an `isize` counts, whatever the settings say.
        match limit.unwrap_or(u64::MAX).min(isize::MAX as u64) {
            limit if footprint.total as u64 > limit => Err(Error::TooLarge(format!(
                "{name}: a call would take at least {}, with {} results of {} in all, and {} is \
                 {}; {REMEDY}, or raise the limit with `Settings::with_memory_limit`",
                amount(footprint.total as u64),
                self.graph.outputs().len(),
                amount(total(&self.results()) as u64),
                if Some(limit) == machine { "this machine's memory" } else { "the limit" },
                amount(limit),
            ))),
            _ => Ok(()),
        }
    }

    /// [`Guard::check`] for the footprint of a whole program, which has a budget too.
    pub fn check_program(&self, footprint: Footprint) -> Result<(), Error> {
        self.check(footprint)?;
        match self.limits.budget {
            Some(budget) if footprint.total as u64 > budget => Err(Error::TooLarge(format!(
                "{}: the leanest plan needs {}, of which the results take {}, and the budget is {}; \
                 pass {} or more to `Settings::with_memory_budget`, or {REMEDY}",
                self.name,
                amount(footprint.total as u64),
                amount(total(&self.results()) as u64),
                amount(budget),
                footprint.total,
            ))),
            _ => Ok(()),
        }
    }

    fn results(&self) -> Vec<Type> {
        self.graph.types(self.graph.outputs())
    }

    /// A repeated value costs nothing until it is a result.
    fn largest_array(&self) -> Type {
        let mut types = self.results();
        self.graph.walk(&mut |graph, node| {
            if !matches!(node.op, Op::Input | Op::Fill(_) | Op::Broadcast) {
                types.extend(node.results().map(|value| graph.ty(value).clone()));
            }
        });
        largest(types)
    }
}

/// Asks the allocator for what burn is about to need, since burn aborts if it is refused. The
/// pages are never touched.
pub(crate) fn probe(bytes: usize) -> Result<(), RunError> {
    if bytes <= SMALL {
        return Ok(());
    }
    pool::allocate(bytes, || {
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(bytes).ok().map(|()| drop(black_box(room)))
    })
}

pub(crate) fn out_of_memory(name: &str, bytes: usize) -> Error {
    Error::TooLarge(format!(
        "{name}: the system refused to allocate {}; free some memory, {REMEDY}",
        amount(bytes as u64)
    ))
}

fn total(types: &[Type]) -> usize {
    types.iter().map(Type::bytes).fold(0, usize::saturating_add)
}

fn largest(types: Vec<Type>) -> Type {
    let none = || Type::new(reburn_graph::DType::Bool, [0]);
    types.into_iter().max_by_key(Type::bytes).unwrap_or_else(none)
}

fn amount(bytes: u64) -> String {
    format!("{bytes} bytes ({:.1} GiB)", bytes as f64 / f64::from(1 << 30))
}

//! A whole program: the search for a plan that fits, and one call of it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use burn_cubecl::tensor::CubeTensor;
use reburn_graph::{Array, DType, Graph, RunError, Type};
use reburn_plan::{Footprint, enclose, regroup};

use super::body::{Action, Body, Call, Host, Step};
use super::capture::Capturer;
use super::steps::Cutter;
use super::transfer::{download, upload};
use super::{Lent, Stretch, View};
use crate::plan::Check;
use crate::{Error, Gpu, HARDWARE, Unsupported};

/// Kernels count in 32 bits, and divide numbers of 31.
const MOST_ELEMENTS: usize = i32::MAX as usize;
/// Each try gives tiles half the room of the last, and this many end at a millionth.
const HALVINGS: i32 = 20;
/// Any card has this much, so a smaller call doesn't ask whether it got its memory.
const SMALL: usize = 64 << 20;

/// A graph, planned for one device. It prints as its launches, with the bytes that each moves.
pub struct Routine {
    gpu: Gpu,
    body: Body,
    inputs: Vec<Type>,
    checks: Vec<Check>,
    capturer: Option<Capturer>,
    /// Whether a call has found that the kernels compile.
    is_proven: AtomicBool,
}

impl Routine {
    /// Plans an optimised graph, without touching the device.
    ///
    /// Batches are cut into tiles until each array fits a buffer, and the [footprint](Self::footprint) is
    /// within `budget` bytes and the device's memory. If no plan fits, this is the nearest.
    ///
    /// # Errors
    ///
    /// If the graph has a type or a size that kernels lack.
    pub fn new(graph: &Graph, gpu: &Gpu, budget: usize) -> Result<Self, Unsupported> {
        let mut lacking = None;
        graph.walk(&mut |graph, node| {
            // The functions of f64 take its bits apart.
            let has_no_bits =
                gpu.stored(DType::F64) == DType::F64 && gpu.stored(DType::I64) != DType::I64;
            let lacks =
                |&dtype: &DType| dtype == DType::U64 || (dtype == DType::F64 && has_no_bits);
            lacking = lacking.or(node.results().map(|value| graph.dtype(value)).find(lacks));
        });
        if let Some(dtype) = lacking {
            return Err(Unsupported::Type(dtype));
        }
        let regrouped = regroup(graph, &HARDWARE);
        let graph = regrouped.as_ref().unwrap_or(graph);
        let plan = |graph: &Graph, room| {
            let mut cutter = Cutter { gpu, room, checks: Vec::new() };
            (cutter.body(graph, 0, 0), cutter.checks)
        };
        let (buffer, budget) = (gpu.limits.buffer_bytes, budget.min(gpu.limits.memory_bytes));
        let excess = |body: &Body| {
            let Footprint { total, largest } = body.footprint;
            (
                reach(body).saturating_sub(MOST_ELEMENTS),
                largest.saturating_sub(buffer),
                total.saturating_sub(budget),
            )
        };
        let (mut body, mut checks) = plan(graph, None);
        let (start, mut enclosed) = (body.footprint.total as f64, None);
        for halving in 0..=HALVINGS {
            if excess(&body) == (0, 0, 0) {
                break;
            }
            let graph =
                enclosed.get_or_insert_with(|| enclose(graph, &HARDWARE)).as_ref().unwrap_or(graph);
            let tiled = plan(graph, Some(start / 2_f64.powi(halving)));
            if excess(&tiled.0) < excess(&body) {
                (body, checks) = tiled;
            }
        }
        if reach(&body) > MOST_ELEMENTS {
            return Err(Unsupported::Size(reach(&body)));
        }
        let capturer =
            only_stretch(&body).and_then(|(stretch, _)| Capturer::new(stretch, checks.len()));
        let inputs = graph.types(graph.inputs());
        Ok(Self { gpu: gpu.clone(), body, inputs, checks, capturer, is_proven: false.into() })
    }

    /// The device that it runs on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The device memory that a call allocates, results included.
    pub fn footprint(&self) -> Footprint {
        self.body.footprint
    }

    /// The kernels that a call launches. A `while` loop counts as one pass, a branch as its longer
    /// side, and a kernel of burn's as one.
    pub fn launches(&self) -> usize {
        let of = |action: &Action| match action {
            Action::Kernels(stretch, _) => stretch.plan.launches.len(),
            other => usize::from(matches!(other, Action::Native(_))),
        };
        self.body.total(&of, |trips| trips)
    }

    /// What those kernels read and write. An array counts once for each task, so this is what a perfect
    /// cache would leave.
    pub fn bytes_moved(&self) -> usize {
        let of = |action: &Action| match action {
            Action::Kernels(stretch, _) => stretch.plan.bytes_moved(),
            Action::Native(native) => native.bytes_moved(),
            _ => 0,
        };
        self.body.total(&of, |trips| trips)
    }

    /// About the memory that it holds between calls, apart from a [capture](crate::captured_bytes).
    pub fn bytes(&self) -> usize {
        let of = |action: &Action| match action {
            Action::Kernels(stretch, _) => stretch.bytes(&self.gpu),
            Action::OnHost(routine) => routine.bytes(),
            _ => size_of::<Step>(),
        };
        self.body.total(&of, |_| 1)
    }

    /// Queues a call. A value of rank zero has shape `[1]`.
    ///
    /// An index out of range is an error if `check_indices` is set or the data are not floats, at the
    /// price of one read at the end. Otherwise it gives NaN.
    ///
    /// # Errors
    ///
    /// For such an index, if the host fails, or if the device refuses memory or a kernel, or lacks
    /// the type of an argument.
    pub fn run(
        &self,
        inputs: Vec<CubeTensor>,
        check_indices: bool,
        host: &mut Host,
    ) -> Result<Vec<CubeTensor>, Error> {
        let gpu = &self.gpu;
        let args =
            inputs.into_iter().zip(&self.inputs).map(|(tensor, ty)| View::given(tensor, ty, gpu));
        let is_due = |check: &Check| check_indices || !check.shows;
        let (ty, reads) = (
            Type::new(DType::U32, [self.checks.len() * Check::WORDS]),
            self.checks.iter().any(is_due),
        );
        let args = args.collect::<Result<Vec<_>, _>>()?;
        let replayed = if reads { None } else { self.replay(&args)? };
        let results = match replayed {
            Some(results) => results,
            None => {
                let zeros =
                    || upload(&Array::from_scalars(ty.clone(), vec![0.into(); ty.count()]), gpu);
                let report =
                    (ty.count() > 0).then(|| if reads { zeros() } else { View::empty(&ty, gpu) });
                let lent =
                    report.clone().map(|report| Lent { report: (report.handle, 0), fixed: None });
                let results = self.body.run(args, Vec::new(), &mut Call { gpu, lent, host })?;
                if let Some(report) = report.filter(|_| reads) {
                    self.judge(&download(report, gpu)?, is_due)?;
                }
                results
            }
        };
        // This waits for the kernels to be queued, and not for the device.
        if !self.is_proven.load(Ordering::Relaxed) || self.footprint().total > SMALL {
            gpu.client.check(results.iter().map(|result| &result.handle))?;
            self.is_proven.store(true, Ordering::Relaxed);
        }
        Ok(results.into_iter().map(|result| result.into_tensor(gpu)).collect())
    }

    /// The first bad index that the kernels reported, among the checks that count.
    fn judge(&self, report: &Array, counts: impl Fn(&Check) -> bool) -> Result<(), RunError> {
        for (at, check) in self.checks.iter().enumerate().filter(|(_, check)| counts(check)) {
            let [failed, low, high] =
                std::array::from_fn(|word| report.get(at * Check::WORDS + word).to_i64());
            if failed != 0 {
                return Err(RunError::IndexOutOfRange {
                    index: (high << 32) | low,
                    len: check.len,
                });
            }
        }
        Ok(())
    }

    fn replay(&self, args: &[View]) -> Result<Option<Vec<View>>, Error> {
        let Some((capturer, (stretch, step))) =
            self.capturer.as_ref().zip(only_stretch(&self.body))
        else {
            return Ok(None);
        };
        let own = step.args.iter().map(|&(slot, _)| args[slot].clone());
        let Some(results) = capturer.run(stretch, &self.gpu, own)? else { return Ok(None) };
        let slots: Vec<_> = args.iter().chain(&results).collect();
        Ok(Some(self.body.outputs.iter().map(|&slot| slots[slot].clone()).collect()))
    }
}

fn only_stretch(body: &Body) -> Option<(&Stretch, &Step)> {
    match &body.steps[..] {
        [step @ Step { action: Action::Kernels(stretch, _), .. }] => Some((stretch, step)),
        _ => None,
    }
}

/// The most elements of any value in a kernel, stored or not.
fn reach(body: &Body) -> usize {
    let of_step = |Step { action, .. }: &Step| match action {
        Action::Kernels(stretch, _) => {
            let graph = &stretch.plan.graph;
            graph.nodes().iter().map(|node| graph.ty(node.result()).count()).max()
        }
        _ => action.bodies().into_iter().map(reach).max(),
    };
    body.steps.iter().filter_map(of_step).max().unwrap_or(0)
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.body.fmt(f)
    }
}

impl Gpu {
    /// An array as a tensor on the device.
    pub fn upload(&self, array: &Array) -> CubeTensor {
        upload(array, self).into_tensor(self)
    }

    /// Reads a tensor with as many elements as `ty` has.
    ///
    /// # Errors
    ///
    /// If the work that gives it failed.
    pub fn download(&self, tensor: CubeTensor, ty: &Type) -> Result<Array, Error> {
        download(View::of(tensor, ty, self), self)
    }
}

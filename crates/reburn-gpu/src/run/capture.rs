//! Small straight-line programs, captured once and then replayed. Their kernels take less time than
//! their launches do, and CUDA and HIP replay them all in one.
//!
//! A capture runs on fixed addresses. So it has one buffer for everything, and a call copies its
//! arguments in and its results out.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn_fusion::custom::StreamId;
use cubecl::client::Graph as Recording;
use cubecl::dry_run::dry_run;
use reburn_graph::{DType, Type};

use super::{Lent, Stretch, View};
use crate::plan::{ALIGNMENT, Check, Plan};
use crate::{Error, Gpu};

/// A program is captured at this call, by when it is likely to be in a loop. Each further capture
/// waits twice as long, so that programs which keep pushing each other out soon stop trying.
const WARM: usize = 8;
/// With fewer launches, the two that copy would be a large share.
const LAUNCHES: usize = 8;
/// What a card copies in about the time that a launch saves.
const COPIED_PER_LAUNCH: usize = 256 << 10;
/// The most captures in a process, and the size of each. Their memory stays taken between calls.
const CAPTURES: usize = 8;
const BYTES: usize = 32 << 20;

struct Capture {
    recording: Recording,
    stream: StreamId,
    /// The copies of the arguments and of the results, and what makes them.
    args: (Stretch, Vec<View>),
    results: (Stretch, Vec<View>),
    bytes: usize,
}

type Slot = Arc<Mutex<Option<Capture>>>;

/// All captures of the process.
struct Captures {
    /// Each slot that holds one, and its bytes. The latest to be used is last.
    slots: Vec<(Slot, usize)>,
    room: usize,
}

impl Captures {
    fn lock() -> MutexGuard<'static, Self> {
        static ALL: Mutex<Captures> = Mutex::new(Captures { slots: Vec::new(), room: usize::MAX });
        ALL.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn bytes(&self) -> usize {
        self.slots.iter().map(|(_, bytes)| bytes).sum()
    }

    fn forget(&mut self, slot: &Slot) {
        self.slots.retain(|(other, _)| !Arc::ptr_eq(other, slot));
    }

    /// Frees the oldest, until at most `count` are left and they fit. A call that is using one has to
    /// end first, so that happens without the lock.
    fn trim(mut all: MutexGuard<'_, Self>, count: usize) {
        let mut evicted = Vec::new();
        while all.slots.len() > count || all.bytes() > all.room {
            evicted.push(all.slots.remove(0).0);
        }
        drop(all);
        for slot in evicted {
            *slot.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }
}

/// Frees the device memory of all captured programs.
pub fn clear_captures() {
    Captures::trim(Captures::lock(), 0);
}

/// Bounds the device memory of all captured programs, at once.
pub fn limit_captures(bytes: usize) {
    let mut all = Captures::lock();
    all.room = bytes;
    Captures::trim(all, CAPTURES);
}

/// The device memory that captured programs hold.
pub fn captured_bytes() -> usize {
    Captures::lock().bytes()
}

/// Captures one stretch when it is due.
pub struct Capturer {
    slot: Slot,
    calls: AtomicUsize,
    due: AtomicUsize,
    checks: usize,
}

impl Capturer {
    /// `None` if the stretch would gain nothing.
    pub fn new(stretch: &Stretch, checks: usize) -> Option<Self> {
        let Plan { graph, launches, places, .. } = &stretch.plan;
        let copied =
            graph.inputs().iter().chain(graph.outputs()).map(|&value| graph.ty(value).bytes());
        let copied = copied.fold(0, usize::saturating_add);
        let has_one_arena = places.bytes.len() == places.report() + 1;
        let pays = launches.len() >= LAUNCHES && copied <= launches.len() * COPIED_PER_LAUNCH;
        (pays && has_one_arena && copied + places.bytes[places.arena()] <= BYTES).then(|| Self {
            slot: Slot::default(),
            calls: 0.into(),
            due: WARM.into(),
            checks,
        })
    }

    /// The results by replay, unless this call has to launch its kernels.
    pub fn run(
        &self,
        stretch: &Stretch,
        gpu: &Gpu,
        args: impl Iterator<Item = View> + Clone,
    ) -> Result<Option<Vec<View>>, Error> {
        // A replay would run even in a dry run, and cannot be part of the caller's own capture.
        let Some(mut slot) =
            self.slot.try_lock().ok().filter(|_| !dry_run() && !gpu.client.is_capturing())
        else {
            return Ok(None);
        };
        if slot.is_none()
            && self.calls.fetch_add(1, Ordering::Relaxed) + 1 >= self.due.load(Ordering::Relaxed)
        {
            self.due.fetch_add(self.calls.swap(0, Ordering::Relaxed), Ordering::Relaxed);
            *slot = Capture::new(stretch, gpu, args.clone().collect(), self.checks);
        }
        let Some(capture) = slot.as_ref().filter(|own| own.stream == StreamId::current()) else {
            return Ok(None);
        };
        capture.args.0.run(gpu, args.collect(), capture.args.1.clone(), None);
        #[allow(unsafe_code)]
        // SAFETY: the capture holds the one buffer that it works in. The lock keeps other calls out of
        // that, and both copies are queued on the stream that was captured.
        unsafe { capture.recording.replay() }?;
        let results = capture.results.0.run(gpu, capture.results.1.clone(), Vec::new(), None);
        let bytes = capture.bytes;
        drop(slot);

        let mut all = Captures::lock();
        all.forget(&self.slot);
        all.slots.push((self.slot.clone(), bytes));
        Captures::trim(all, CAPTURES);
        Ok(Some(results))
    }
}

impl Drop for Capturer {
    fn drop(&mut self) {
        Captures::lock().forget(&self.slot);
    }
}

impl Capture {
    /// `None` if the device cannot capture.
    fn new(stretch: &Stretch, gpu: &Gpu, args: Vec<View>, checks: usize) -> Option<Self> {
        let (Plan { graph, places, .. }, client) = (&stretch.plan, &gpu.client);
        let report = vec![Type::new(DType::U32, [checks * Check::WORDS])];
        let types = [
            graph.types(graph.inputs()),
            graph.types(&places.tables),
            graph.types(graph.outputs()),
            report,
        ];
        let room = |ty: &Type| gpu.bytes(ty).next_multiple_of(ALIGNMENT);
        let mut end = places.bytes[places.arena()];
        let bytes = end + types.iter().flatten().map(room).sum::<usize>();
        // A buffer of CubeCL's pool would keep the whole page that it lies in from being used.
        let buffer = client.memory_dedicated_allocation((), |()| client.empty(bytes));
        let [inputs, tables, results, report] = types.each_ref().map(|types| {
            let place = |ty: &Type| {
                let offset = end / gpu.stored(ty.dtype).size();
                end += room(ty);
                View { offset, ..View::dense(buffer.clone(), ty, gpu) }
            };
            Vec::from_iter(types.iter().map(place))
        });
        let [enter, upload, leave] = [0, 1, 2].map(|kind| Stretch::copying(&types[kind], gpu));
        upload.run(gpu, stretch.tables(gpu).to_vec(), tables.clone(), None);
        enter.run(gpu, args, inputs.clone(), None);
        let lent =
            Lent { report: (buffer.clone(), report[0].offset), fixed: Some((buffer, tables)) };
        let run = || stretch.run(gpu, inputs.clone(), results.clone(), Some(&lent));
        // Threads may share a stream, and while it records it refuses their reads.
        let recorded = client.exclusive(|| {
            client.graph_prepare()?;
            run();
            client.start_capture()?;
            run();
            client.stop_capture()
        });
        let (recording, stream) = (recorded.ok()?.ok()?, StreamId::current());
        Some(Self { recording, stream, args: (enter, inputs), results: (leave, results), bytes })
    }
}

//! Runs a loop, and decides whether its memory is flat.

use std::sync::{Mutex, PoisonError};

use burn::tensor::Device;

use crate::report::TOLERANCE;
use crate::{Error, Report, Sample, allocator, live_bytes};

/// About this many samples are taken in each stretch, and as many again in its last quarter.
const SAMPLES: usize = 16;

/// Asserts that repeating `step` leaves the heap and `device` flat, with [`LeakCheck`]'s defaults.
///
/// See the [crate's example](crate).
///
/// # Panics
///
/// If memory grows, or if [`CountingAllocator`](crate::CountingAllocator) isn't installed.
#[track_caller]
pub fn assert_flat(device: &Device, step: impl FnMut()) {
    LeakCheck::new().with_device(device).assert_flat(step);
}

/// Repeats a step, and tells a leak from a cache that fills once.
///
/// The run is cut into stretches: the warm-up, then the rest. Each stretch has a floor, the least
/// memory in use between iterations in its last quarter, which ignores buffers that come and go.
/// The slope is that of the line through the last two floors, and under one byte for each iteration
/// is flat.
///
/// If the floor moved, the run is extended to twice its length, up to three times. A cache stops
/// growing, and a leak doesn't: even a `Vec` that grows by doubling must do so in each extension.
///
/// ```
/// use reburn_leak::{CountingAllocator, LeakCheck};
///
/// #[global_allocator]
/// static ALLOCATOR: CountingAllocator = CountingAllocator::new();
///
/// let mut log = Vec::new();
/// let report = LeakCheck::new().with_iterations(100).run(|| log.push(0.5))?;
/// assert!(report.leaks(), "{report}");
/// # Ok::<(), reburn_leak::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LeakCheck {
    iterations: usize,
    warm_up: Option<usize>,
    extensions: u8,
    device: Option<Device>,
}

impl Default for LeakCheck {
    fn default() -> Self {
        Self { iterations: 400, warm_up: None, extensions: 3, device: None }
    }
}

impl LeakCheck {
    /// A check of the heap alone, over 400 iterations.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also waits for this device after each iteration, and watches its pool of buffers.
    ///
    /// The pool is judged to the byte. But a GPU's runtime makes the heap wander by kilobytes, as it
    /// recycles command buffers and sweeps dead bind groups. So on a device with a pool, the heap
    /// must also rise by more than it wanders: by more than its deepest fall, taken as at least
    /// 64 KiB and at most 1 MiB. [`Report::tolerance`] gives the slope that this comes to, which a
    /// longer run brings down to one byte.
    pub fn with_device(mut self, device: &Device) -> Self {
        self.device = Some(device.clone());
        self
    }

    /// Sets the length of the run, with its warm-up and before any extension.
    pub fn with_iterations(mut self, iterations: usize) -> Self {
        self.iterations = iterations;
        self
    }

    /// Sets how many of the iterations may fill caches freely. The default is a tenth.
    pub fn with_warm_up(mut self, iterations: usize) -> Self {
        self.warm_up = Some(iterations);
        self
    }

    /// Sets how often the run may be doubled while memory moves. The default is 3; with 0, any
    /// growth after the warm-up is a leak.
    pub fn with_extensions(mut self, extensions: u8) -> Self {
        self.extensions = extensions;
        self
    }

    /// Repeats `step`, and reports how memory changed.
    ///
    /// Checks on other threads wait for this one, so `step` must not start a check itself.
    ///
    /// # Errors
    ///
    /// If [`CountingAllocator`](crate::CountingAllocator) isn't installed, the warm-up is empty or
    /// more than half of the run, or the device fails.
    pub fn run(&self, mut step: impl FnMut()) -> Result<Report, Error> {
        self.run_dyn(&mut step)
    }

    /// Repeats `step`, and asserts that memory is flat.
    ///
    /// # Panics
    ///
    /// If memory grows, or [`run`](Self::run) fails.
    #[track_caller]
    pub fn assert_flat(&self, step: impl FnMut()) {
        match self.run(step) {
            Ok(report) => assert!(
                !report.leaks(),
                "the loop {report}. If that is a cache which fills later, run more iterations. On \
                 an autodiff device, a forward pass stays on burn's tape until a backward pass runs"
            ),
            Err(error) => panic!("{error}"),
        }
    }

    fn run_dyn(&self, step: &mut dyn FnMut()) -> Result<Report, Error> {
        static TURN: Mutex<()> = Mutex::new(());

        live_bytes()?;
        let iterations = self.iterations;
        let warm_up = self.warm_up.unwrap_or(iterations.div_ceil(10));
        if warm_up == 0 || warm_up > iterations / 2 {
            return Err(Error::TooShort { iterations, warm_up });
        }
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);

        // The samples are on the heap that they measure, so they get all their room first.
        let room = (2 + usize::from(self.extensions)) * 2 * (SAMPLES + 1) + 1;
        let device = self.device.as_ref();
        let mut run = Run { step, device, done: 0, samples: Vec::with_capacity(room) };
        run.sample()?;

        let mut before = run.stretch(warm_up - warm_up / 4, warm_up)?;
        let mut quarter = iterations - iterations / 4;
        let mut end = iterations;
        let mut extensions = self.extensions;
        loop {
            let warm_up = run.done;
            let floor = run.stretch(quarter, end)?;
            let slope = |from: f64, to: f64| (to - from) / (quarter - before.iteration) as f64;
            let mut report = Report {
                iterations: end,
                warm_up,
                bytes_per_iteration: slope(before.heap as f64, floor.heap as f64),
                tolerance: TOLERANCE,
                device_bytes_per_iteration: (before.device.zip(floor.device))
                    .map(|(from, to)| slope(from as f64, to as f64)),
                resident_bytes_per_iteration: (before.resident.zip(floor.resident))
                    .map(|(from, to)| slope(from as f64, to as f64)),
                samples: Vec::new(),
            };
            if report.is_level() || extensions == 0 {
                if report.bytes_per_iteration >= TOLERANCE {
                    let wander = run.wander(before.iteration) as f64;
                    report.tolerance = slope(0.0, wander).max(TOLERANCE);
                }
                return Ok(Report { samples: run.samples, ..report });
            }
            (before, quarter, end, extensions) = (floor, 2 * quarter, 2 * end, extensions - 1);
        }
    }
}

/// A loop under way.
struct Run<'a> {
    step: &'a mut dyn FnMut(),
    device: Option<&'a Device>,
    done: usize,
    samples: Vec<Sample>,
}

impl Run<'_> {
    /// Runs on to iteration `end`, and returns the floor from iteration `quarter` on.
    fn stretch(&mut self, quarter: usize, end: usize) -> Result<Sample, Error> {
        self.advance(quarter)?;
        let first = self.samples.len() - 1;
        let heap = self.advance(end)?;
        let start = Sample { heap, ..self.samples[first] };
        Ok(self.samples[first..].iter().fold(start, |floor, sample| Sample {
            heap: floor.heap.min(sample.heap),
            device: floor.device.min(sample.device),
            resident: floor.resident.min(sample.resident),
            ..floor
        }))
    }

    /// Runs on to iteration `end`, and returns the least heap that any iteration left. Reading it
    /// each time finds the troughs of a sawtooth, which the samples could all miss.
    fn advance(&mut self, end: usize) -> Result<usize, Error> {
        let stride = (end - self.done).div_ceil(SAMPLES);
        let mut least = usize::MAX;
        while self.done < end {
            (self.step)();
            self.done += 1;
            // A GPU's runtime keeps room for the longest queue that it has seen, so a queue that
            // grew with the gap between samples would look like a leak.
            self.device.map(Device::sync).transpose()?;
            least = least.min(allocator::live());
            if (end - self.done).is_multiple_of(stride) {
                self.sample()?;
            }
        }
        Ok(least)
    }

    /// How far a GPU's runtime may have moved the heap since iteration `from`. A leak never gives
    /// memory back, so it adds nothing to this.
    fn wander(&self, from: usize) -> usize {
        if self.samples[0].device.is_none() {
            return 0;
        }
        let (mut high, mut fall) = (0, 0);
        for sample in self.samples.iter().filter(|sample| sample.iteration >= from) {
            high = high.max(sample.heap);
            fall = fall.max(high - sample.heap);
        }
        fall.clamp(64 << 10, 1 << 20)
    }

    fn sample(&mut self) -> Result<(), Error> {
        self.samples.push(Sample::take(self.done, self.device)?);
        Ok(())
    }
}

//! The thread that waits for GPUs, so that `update` doesn't.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use super::batch::Batch;
use crate::Result;
use crate::input::Column;
use crate::input::column::unreadable;

type Mailbox = OnceLock<Result<Vec<Vec<f64>>>>;

/// A claim on columns that are on their way to the host. Dropping the last clone cancels the read.
#[derive(Clone)]
pub(crate) struct Receipt(Arc<Mailbox>);

struct Job {
    columns: Vec<Column>,
    mailbox: Weak<Mailbox>,
}

/// `None` on a platform without threads.
static READER: LazyLock<Option<Sender<Job>>> = LazyLock::new(|| {
    let (sender, jobs) = channel();
    let work = move || {
        while let Ok(first) = jobs.recv() {
            // A read may queue behind a whole training step, so take all that waits in one.
            serve(std::iter::once(first).chain(jobs.try_iter()).collect());
        }
    };
    std::thread::Builder::new().name("reburn-metrics".into()).spawn(work).ok().map(|_| sender)
});

impl Receipt {
    /// Starts to bring the columns to the host.
    pub(crate) fn order(columns: Vec<Column>) -> Self {
        let mut devices: Vec<_> = columns.iter().filter_map(Column::away).collect();
        devices.dedup();
        let receipt = Self(Arc::default());
        let job = Job { columns, mailbox: Arc::downgrade(&receipt.0) };
        // Submits this thread's buffered work, without waiting for it, so that the reader sees it.
        match (devices.iter().try_for_each(|device| device.flush()), READER.as_ref()) {
            (Err(cause), _) => deliver(job, Err(unreadable(cause))),
            (_, Some(reader)) => reader.send(job).unwrap_or_else(|unsent| serve(vec![unsent.0])),
            (_, None) => serve(vec![job]),
        }
        receipt
    }

    pub(crate) fn has_arrived(&self) -> bool {
        self.0.get().is_some()
    }

    /// Waits for the values of each column.
    pub(crate) fn wait(&self) -> Result<&[Vec<f64>]> {
        self.0.wait().as_deref().map_err(Clone::clone)
    }
}

/// Brings every column of the batches to the host, waiting for their devices.
pub(crate) fn fetch<'a>(batches: impl IntoIterator<Item = &'a mut Batch>) -> Result<()> {
    Column::fetch(batches.into_iter().flat_map(Batch::columns_mut).collect())
}

fn serve(mut jobs: Vec<Job>) {
    jobs.retain(|job| job.mailbox.strong_count() > 0);
    if guarded_fetch(&mut jobs).is_ok() {
        jobs.into_iter().for_each(|job| deliver(job, Ok(())));
    } else {
        // One metric's broken tensor must not fail the others that were read along with it.
        for mut job in jobs {
            let outcome = guarded_fetch(std::slice::from_mut(&mut job));
            deliver(job, outcome);
        }
    }
}

/// A backend's panic must reach the metric as an error, or `compute` would wait for ever.
fn guarded_fetch(jobs: &mut [Job]) -> Result<()> {
    let columns = jobs.iter_mut().flat_map(|job| &mut job.columns).collect();
    let read = AssertUnwindSafe(|| Column::fetch(columns));
    catch_unwind(read).unwrap_or_else(|_| Err(unreadable("the backend panicked")))
}

fn deliver(job: Job, outcome: Result<()>) {
    if let Some(mailbox) = job.mailbox.upgrade() {
        let values = || job.columns.into_iter().map(Column::read).collect();
        mailbox.get_or_init(|| outcome.and_then(|()| values()));
    }
}

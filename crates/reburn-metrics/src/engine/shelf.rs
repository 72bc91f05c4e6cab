//! Keeps staged batches on their device, so that an update reads nothing back.
//!
//! They are kept, not summed. A card sums in f32, where the host's sums are exact to f64, and an error
//! names the row that caused it. Keeping also serves every statistic alike, a user's own too.

use burn::tensor::StreamId;

use super::batch::Batch;
use super::reader::Receipt;
use crate::Result;
use crate::input::Column;
use crate::input::column::Board;

/// The most updates that wait to be read together, and the most values that they have: 32 MiB of f32.
const UPDATES: usize = 256;
const VALUES: usize = 1 << 23;
/// Batches of which fewer fit would be copied for little gain.
const FEWEST: usize = 8;

/// The batches of one update.
#[derive(Clone)]
pub(crate) struct Staged {
    /// With hollow columns in place of those on a device.
    batches: Vec<Batch>,
    away: Vec<Column>,
}

impl Staged {
    pub(crate) fn new(mut batches: Vec<Batch>) -> Self {
        let columns = batches.iter_mut().flat_map(Batch::columns_mut);
        let away = columns.filter_map(Column::hollow_out).collect();
        Self { batches, away }
    }

    /// How many like it a shelf holds, or `None` if they are too large for one.
    pub(crate) fn share(&self) -> Option<usize> {
        let values: usize = self.batches.iter().flat_map(Batch::columns).map(Column::len).sum();
        Some(UPDATES.min(VALUES / values.max(1))).filter(|&count| count >= FEWEST)
    }

    /// Starts to read it, as it is.
    pub(crate) fn ship(self) -> Parcel {
        Parcel::new(vec![self.batches], self.away)
    }
}

/// Consecutive updates, with a board for each of their columns that is on a device. Boards outlast
/// their contents, so that a loop's memory is the same at every step.
#[derive(Clone)]
pub(crate) struct Shelf {
    updates: Vec<Vec<Batch>>,
    boards: Vec<Board>,
    /// Where all work on the boards is queued, whichever thread asks for it. Between streams, CubeCL
    /// orders only the first write to a buffer.
    stream: StreamId,
}

impl Shelf {
    pub(crate) fn new() -> Self {
        Self { updates: Vec::new(), boards: Vec::new(), stream: StreamId::current() }
    }

    pub(crate) fn len(&self) -> usize {
        self.updates.len()
    }

    /// Whether an update can join those that are here.
    pub(crate) fn takes(&self, staged: &Staged) -> bool {
        staged.share().is_some_and(|share| self.len() < share) && self.has_room(staged, 1)
    }

    /// Adds an update that it [`takes`](Self::takes), or any with a `share` if it is empty.
    pub(crate) fn put(&mut self, staged: Staged, share: usize) {
        if self.updates.is_empty() && !self.has_room(&staged, share) {
            *self = Self::new();
            self.boards.extend(staged.away.iter().map(|column| Board::new(column, share)));
        }
        let pairs = std::mem::take(&mut self.boards).into_iter().zip(staged.away);
        self.boards = self.stream.executes(|| pairs.map(|(own, new)| own.with(new)).collect());
        self.updates.push(staged.batches);
    }

    /// Starts to read all that is here, unless that is nothing.
    pub(crate) fn ship(&mut self) -> Option<Parcel> {
        self.updates.first()?;
        Some(self.stream.executes(|| {
            let (columns, seals): (Vec<_>, Vec<_>) =
                self.boards.iter_mut().map(|board| <(_, _)>::from(board.clear())).unzip();
            Parcel::new(std::mem::take(&mut self.updates), [columns, seals].concat())
        }))
    }

    fn has_room(&self, staged: &Staged, count: usize) -> bool {
        self.boards.len() == staged.away.len()
            && self.boards.iter().zip(&staged.away).all(|(own, new)| own.takes(new, count))
    }
}

/// Consecutive updates, whose values are on their way to the host.
#[derive(Clone)]
pub(crate) struct Parcel {
    updates: Vec<Vec<Batch>>,
    /// Its first column has the first hollow column of each update, end to end, and so on.
    receipt: Receipt,
    values: usize,
}

impl Parcel {
    fn new(updates: Vec<Vec<Batch>>, columns: Vec<Column>) -> Self {
        let values = columns.iter().map(Column::len).sum();
        Self { updates, receipt: Receipt::order(columns), values }
    }

    pub(crate) fn len(&self) -> usize {
        self.updates.len()
    }

    pub(crate) fn values(&self) -> usize {
        self.values
    }

    pub(crate) fn has_arrived(&self) -> bool {
        self.receipt.has_arrived()
    }

    /// Waits for the device, and hands over each update's batches in turn.
    pub(crate) fn open(self, mut take: impl FnMut(Vec<Batch>)) -> Result<()> {
        let mut sources: Vec<_> = self.receipt.wait()?.iter().map(Vec::as_slice).collect();
        for mut batches in self.updates {
            let columns = batches.iter_mut().flat_map(Batch::columns_mut);
            let hollow = columns.filter(|column| column.is_hollow());
            hollow.zip(&mut sources).for_each(|(column, source)| column.fill_from(source));
            take(batches);
        }
        Ok(())
    }
}

//! Places buffers in an arena: the smallest gap that fits, or else the end.

use std::collections::{BTreeMap, BTreeSet};

/// Positions and lengths count cache lines.
#[derive(Default)]
pub struct Arena {
    /// The length of the gap at each start.
    gaps: BTreeMap<usize, usize>,
    /// The same gaps as `(length, start)`.
    by_length: BTreeSet<(usize, usize)>,
    /// Where the last live buffer ends.
    end: usize,
    /// The furthest that `end` has been.
    pub peak: usize,
}

impl Arena {
    pub fn take(&mut self, len: usize) -> usize {
        let Some(&(room, start)) = self.by_length.range((len, 0)..).next() else {
            let start = self.end;
            self.end = start.saturating_add(len);
            self.peak = self.peak.max(self.end);
            return start;
        };
        self.close(start, room);
        if room > len {
            self.open(start + len, room - len);
        }
        start
    }

    pub fn release(&mut self, mut start: usize, len: usize) {
        let mut end = start.saturating_add(len);
        if let Some(&after) = self.gaps.get(&end) {
            self.close(end, after);
            end += after;
        }
        if let Some((&before, &room)) = self.gaps.range(..start).next_back()
            && before + room == start
        {
            self.close(before, room);
            start = before;
        }
        if end == self.end { self.end = start } else { self.open(start, end - start) }
    }

    fn open(&mut self, start: usize, len: usize) {
        self.gaps.insert(start, len);
        self.by_length.insert((len, start));
    }

    fn close(&mut self, start: usize, len: usize) {
        self.gaps.remove(&start);
        self.by_length.remove(&(len, start));
    }
}

//! Which buffer each byte of an arena belongs to.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Verdict;
use crate::ir::BufferId;
use crate::place::LINE;

pub struct Occupancy {
    bytes: usize,
    /// The end and the buffer of each range that is intact, by its start.
    ranges: BTreeMap<usize, (usize, BufferId)>,
    /// Whether each buffer that has been put here is intact.
    intact: FxHashMap<BufferId, bool>,
}

impl Occupancy {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, ranges: BTreeMap::new(), intact: FxHashMap::default() }
    }

    /// Puts a buffer here at its first use. At a later one, it must still be intact.
    pub fn keep(&mut self, buffer: BufferId, start: usize, bytes: usize) -> Verdict {
        match self.intact.get(&buffer) {
            Some(true) => Ok(()),
            Some(false) => Err(format!("{buffer:?} is overwritten while it is in use")),
            None => {
                self.overwrite(start, bytes)?;
                self.ranges.extend((bytes > 0).then_some((start, (start + bytes, buffer))));
                self.intact.insert(buffer, true);
                Ok(())
            }
        }
    }

    /// Spoils every buffer that has one of these bytes.
    pub fn overwrite(&mut self, start: usize, bytes: usize) -> Verdict {
        let end = start.checked_add(bytes).filter(|&end| end <= self.bytes);
        let Some(end) = end.filter(|_| start.is_multiple_of(LINE)) else {
            return Err(format!(
                "{bytes} bytes at {start} are no lines of an arena of {}",
                self.bytes
            ));
        };
        while let Some((&first, &(last, buffer))) = self.ranges.range(..end).next_back()
            && last > start
        {
            self.ranges.remove(&first);
            self.intact.insert(buffer, false);
        }
        Ok(())
    }
}

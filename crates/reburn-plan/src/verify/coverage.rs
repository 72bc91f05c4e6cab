//! Which elements of a buffer have been written.

use crate::ir::{Buffer, Home};
use crate::view::{Dims, View, offsets};

/// Up to this many elements are followed one by one. Past it they are only counted, which keeps the
/// check quick, and is exact as long as writes don't overlap.
const FOLLOWED: usize = 1 << 14;

#[derive(Clone)]
pub struct Coverage {
    count: usize,
    missing: usize,
    /// For a small buffer that is written in parts, which elements have been.
    written: Vec<bool>,
}

impl Coverage {
    pub fn new(buffer: &Buffer) -> Self {
        let is_blank = matches!(buffer.home, Home::Arena | Home::Output(_));
        let missing = if is_blank { buffer.count } else { 0 };
        Self { count: buffer.count, missing, written: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.missing == 0
    }

    /// Notes a write through a view that lies inside the buffer.
    pub fn add(&mut self, view: &View) {
        let dims: Dims = view.dims.iter().copied().filter(|dim| dim.stride != 0).collect();
        let is_all = view.stored_count() == self.count && view.is_contiguous();
        if self.count > FOLLOWED || is_all || self.is_full() {
            self.missing = self.missing.saturating_sub(view.stored_count());
            return;
        }
        self.written.resize(self.count, false);
        for offset in offsets(&dims) {
            let written = &mut self.written[(view.offset + offset) as usize];
            self.missing -= usize::from(!std::mem::replace(written, true));
        }
        if self.is_full() {
            self.written = Vec::new();
        }
    }
}

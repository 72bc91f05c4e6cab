//! A global allocator that counts live bytes, and direct readings of its counters.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Error;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// Counts the bytes that the program has requested and not yet freed, on all threads.
///
/// It must be the program's `#[global_allocator]`; see the [crate's example](crate). Memory that
/// C libraries and GPU drivers allocate for themselves doesn't pass through it.
#[derive(Debug, Default)]
pub struct CountingAllocator<A = System>(A);

impl CountingAllocator {
    /// Counts on top of the system's allocator.
    pub const fn new() -> Self {
        Self(System)
    }
}

impl<A> CountingAllocator<A> {
    /// Counts on top of another allocator.
    ///
    /// ```standalone_crate
    /// use reburn_leak::{CountingAllocator, measure};
    ///
    /// #[global_allocator]
    /// static HEAP: CountingAllocator = CountingAllocator::wrapping(std::alloc::System);
    ///
    /// assert!(measure(|| vec![0_u8; 4096]).unwrap().1.peak >= 4096);
    /// ```
    pub const fn wrapping(allocator: A) -> Self {
        Self(allocator)
    }
}

/// What a piece of code did to the heap. See [`measure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapUse {
    /// The most bytes that were live at once, above those live at the start.
    pub peak: usize,
    /// The bytes live at the end, the result's included, less those live at the start.
    pub retained: isize,
}

/// The bytes now live on the heap.
///
/// # Errors
///
/// If [`CountingAllocator`] isn't installed.
pub fn live_bytes() -> Result<usize, Error> {
    let probe = black_box(Box::new(0u8));
    let installed = LIVE.load(Relaxed) > 0;
    drop(probe);
    if installed { Ok(live()) } else { Err(Error::AllocatorMissing) }
}

/// Runs `f`, and reports its peak and what it left on the heap. Calls may nest.
///
/// ```
/// # use reburn_leak::{CountingAllocator, measure};
/// #[global_allocator]
/// static ALLOCATOR: CountingAllocator = CountingAllocator::new();
///
/// let (_kept, heap) = measure(|| vec![1u8; 5000][..1000].to_vec())?;
/// assert_eq!((heap.peak, heap.retained), (6000, 1000));
/// # Ok::<(), reburn_leak::Error>(())
/// ```
///
/// # Errors
///
/// If [`CountingAllocator`] isn't installed. Then `f` isn't run.
pub fn measure<T>(f: impl FnOnce() -> T) -> Result<(T, HeapUse), Error> {
    /// Gives an enclosing call its peak back, also when `f` panics.
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            PEAK.fetch_max(self.0, Relaxed);
        }
    }

    let before = live_bytes()?;
    let _outer = Restore(PEAK.swap(before, Relaxed));
    let result = f();
    let peak = PEAK.load(Relaxed).saturating_sub(before);
    Ok((result, HeapUse { peak, retained: live() as isize - before as isize }))
}

pub(crate) fn live() -> usize {
    LIVE.load(Relaxed)
}

/// Records that a block went from `old` to `new` bytes, unless the allocator refused.
fn count(block: *mut u8, old: usize, new: usize) -> *mut u8 {
    if !block.is_null() {
        let change = new.wrapping_sub(old);
        let live = LIVE.fetch_add(change, Relaxed).wrapping_add(change);
        // A load is much cheaper than a contended write, and new peaks are rare.
        if live > PEAK.load(Relaxed) {
            PEAK.fetch_max(live, Relaxed);
        }
    }
    block
}

#[allow(unsafe_code)]
// SAFETY: every call goes unchanged to `A`, which upholds the contract. Counting neither allocates
// nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises about `layout` are the ones `A` needs.
        count(unsafe { self.0.alloc(layout) }, 0, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        count(unsafe { self.0.alloc_zeroed(layout) }, 0, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `block` came from this allocator, and so from `A`, with this layout.
        count(unsafe { self.0.realloc(block, layout, size) }, layout.size(), size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as in `realloc`.
        unsafe { self.0.dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use crate::{LeakCheck, live_bytes, measure};

    #[test]
    fn nothing_passes_without_the_allocator() {
        let errors = [live_bytes().err(), measure(|| ()).err(), LeakCheck::new().run(|| ()).err()];
        for error in errors {
            assert!(error.expect("an error").to_string().contains("#[global_allocator]"));
        }
    }
}

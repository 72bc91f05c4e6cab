//! Callbacks that a backward pass may need. They cannot leave their thread, but burn's tape can. So
//! the thread keeps them, for as long as the tape holds their ticket.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use crate::Error;
use crate::compat::raw::Raw;
use crate::trace::Callback;

type Entry = (Weak<()>, Rc<[Callback]>);

thread_local! {
    static KEPT: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// The ticket for the callbacks of one call. It is empty only while it is dropped.
pub(super) struct Kept(Option<Arc<()>>);

impl Kept {
    pub fn new(callbacks: Vec<Callback>) -> Self {
        sweep();
        let ticket = Arc::new(());
        KEPT.with_borrow_mut(|kept| kept.push((Arc::downgrade(&ticket), callbacks.into())));
        Self(Some(ticket))
    }

    pub fn call(&self, name: &str, slot: usize, args: Vec<Raw>) -> Result<Vec<Raw>, Error> {
        let is_own = |entry: &&Entry| self.0.as_ref().map(Arc::as_ptr) == Some(entry.0.as_ptr());
        let own = KEPT.with_borrow(|kept| kept.iter().rev().find(is_own).map(|own| own.1.clone()));
        let callbacks = own.ok_or_else(|| {
            Error::Unsupported(format!(
                "{name}: the derivative needs a `callback`, which cannot leave the thread of the \
                 forward pass; call `.backward()` on that thread"
            ))
        })?;
        callbacks[slot](args)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.0 = None;
        sweep();
    }
}

/// Frees this thread's callbacks whose tickets are gone, on whichever thread they were dropped.
fn sweep() {
    let take = |kept: &RefCell<Vec<Entry>>| -> Vec<Entry> {
        kept.borrow_mut().extract_if(.., |entry| entry.0.strong_count() == 0).collect()
    };
    // A user's destructor runs after the borrow has ended. A thread that is ending frees them all.
    drop(KEPT.try_with(take));
}

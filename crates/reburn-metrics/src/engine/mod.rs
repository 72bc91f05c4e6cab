//! The way of a batch from the caller's tensors into a state.
//!
//! Each statistic *stages* the input as a [`batch::Batch`], reducing it on its device where that
//! pays. On a GPU it waits on a [`shelf`] for the batches that follow. It is *read* to the host, at
//! once or by the [`reader`] thread. Then it is *screened* for bad values, and only when every
//! statistic has accepted it is it *folded* in.

pub(crate) mod batch;
pub(crate) mod lists;
pub(crate) mod memory;
pub(crate) mod nested;
pub(crate) mod reader;
pub(crate) mod records;
pub(crate) mod screen;
pub(crate) mod shelf;
pub(crate) mod states;
pub(crate) mod stream;

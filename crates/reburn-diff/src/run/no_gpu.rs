//! What stands for `gpu.rs` without the feature `gpu`.

use std::fmt;

use burn::tensor::Device;
use reburn_graph::{Graph, RunError};
use reburn_plan::Footprint;

use crate::Error;
use crate::compat::raw::Raw;

pub(super) enum Routine {}

impl Routine {
    pub fn footprint(&self) -> Footprint {
        match *self {}
    }

    pub fn bytes(&self) -> usize {
        match *self {}
    }

    pub fn launches(&self) -> usize {
        match *self {}
    }

    pub fn bytes_moved(&self) -> usize {
        match *self {}
    }
}

impl fmt::Display for Routine {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

pub(super) fn captured_bytes() -> usize {
    0
}

pub(super) fn clear_captures() {}

pub(super) fn limit_captures(_: usize) {}

pub(crate) fn buffer_bytes(_: &Device) -> Option<usize> {
    None
}

pub(super) fn plan(_: &Graph, _: &Device, _: usize) -> Option<Result<Routine, String>> {
    None
}

pub(super) fn run(
    _: &str,
    routine: &Routine,
    _: (Vec<Raw>, &Device),
    _: bool,
    _: &mut dyn FnMut(usize, Vec<Raw>) -> Result<Vec<Raw>, RunError>,
) -> Result<Result<Vec<Raw>, RunError>, Error> {
    match *routine {}
}

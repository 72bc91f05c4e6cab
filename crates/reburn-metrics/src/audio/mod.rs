//! Metrics for enhanced and for separated sound.
//!
//! Time is the last axis. Each signal along the axes before it is scored alone, and the value is the
//! mean of the scores. A signal with a NaN is refused, or skipped, whole.

mod decibels;
mod losses;
mod pit;
mod projection;
mod resample;
mod sdr;
mod snr;
mod stoi;

pub use pit::Pit;
pub use sdr::Sdr;
pub use snr::{ComplexSiSnr, SaSdr, SiSdr, SiSnr, Snr};
pub use stoi::Stoi;

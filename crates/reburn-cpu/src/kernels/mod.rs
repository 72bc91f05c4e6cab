//! The loops that touch elements.
//!
//! # Safety
//!
//! Every `unsafe fn` here has one contract. Each address that its description reaches from the
//! pointers given lies in a live buffer of the right element type; what it reads is initialised;
//! and nothing else touches what it writes meanwhile. The planner upholds it, as
//! [`Plan::verify`](reburn_plan::Plan::verify) checks. A kernel is only ever picked for the
//! [`Level`](crate::Level) in an [`Options`](crate::Options), which the processor has.

pub mod dots;
pub mod elementwise;
pub mod extremes;
pub mod fused;
mod halves;
pub mod index;
pub mod lines;
pub mod long_sums;
mod math;
pub mod matrix;
pub mod numeric;
pub mod packing;
pub mod partial;
pub mod rows;
pub mod runs;
mod scalar;
mod simd;
pub mod squares;
pub mod transpose;
mod twin;
pub mod winograd;

//! Tests of reburn-meta.

mod algorithms;
mod best_model;
mod common;
mod devices;
mod episodes;
mod half_precision;
mod heads;
#[cfg(feature = "zip")]
mod image_folders;
mod implicit;
mod learner;
mod limits;
mod networks;
mod optimizers;
mod outer_optimizers;
mod padding;
mod queued_steps;
mod serving;
mod solvers;
mod stored_runs;
mod ties;
mod trainer;
mod trees;
mod zero_order;

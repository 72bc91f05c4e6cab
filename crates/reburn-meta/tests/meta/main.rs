//! Tests of reburn-meta.

mod algorithms;
mod common;
mod devices;
mod episodes;
mod image_folders;
mod implicit;
mod learner;
mod networks;
mod optimizers;
mod solvers;
mod trainer;
mod zero_order;

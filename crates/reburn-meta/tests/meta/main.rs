//! Tests of reburn-meta.

mod episodes;
mod image_folders;

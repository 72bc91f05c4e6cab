//! Which metric each name in the fixtures stands for, in one file for each domain.

mod aggregation;
mod audio;
mod classification;
mod clustering;
mod decisions;
mod detection;
mod generation;
mod generative;
mod geometry;
mod image;
mod nominal;
mod pixels;
mod regression;
mod retrieval;
mod segmentation;
mod text;

use crate::Table;

type List = fn(&mut Table);

/// Each domain's name, which is also that of its fixture, and its list of metrics.
pub const ALL: &[(&str, List)] = &[
    ("aggregation", aggregation::list),
    ("audio", audio::list),
    ("classification", classification::list),
    ("clustering", clustering::list),
    ("decisions", decisions::list),
    ("detection", detection::list),
    ("generation", generation::list),
    ("generative", generative::list),
    ("geometry", geometry::list),
    ("image", image::list),
    ("nominal", nominal::list),
    ("pixels", pixels::list),
    ("regression", regression::list),
    ("retrieval", retrieval::list),
    ("segmentation", segmentation::list),
    ("text", text::list),
];

//! Which metric each name in the fixtures stands for, in one file for each domain.

mod aggregation;
mod classification;
mod clustering;
mod image;
mod regression;
mod retrieval;
mod segmentation;
mod text;

use crate::Table;

type List = fn(&mut Table);

/// Each domain's name, which is also that of its fixture, and its list of metrics.
pub const ALL: &[(&str, List)] = &[
    ("aggregation", aggregation::list),
    ("classification", classification::list),
    ("clustering", clustering::list),
    ("image", image::list),
    ("regression", regression::list),
    ("retrieval", retrieval::list),
    ("segmentation", segmentation::list),
    ("text", text::list),
];

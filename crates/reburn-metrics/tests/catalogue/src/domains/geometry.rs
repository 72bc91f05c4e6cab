//! The metrics of `geometry.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    table.add("procrustes", ProcrustesDisparity::new());
    table.add("procrustes summed", ProcrustesDisparity::new().summed());
    table.loss("lips", LipVertexError::new([4, 1, 2]));
}

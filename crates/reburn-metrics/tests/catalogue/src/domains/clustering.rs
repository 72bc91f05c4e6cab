//! The metrics of `clustering.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    table.add("rand", AdjustedRand::new());
    table.add("nmi", NormalizedMutualInfo::new());
    table.add("rand, filled with 1", AdjustedRand::new().with_fill(1.0));
    table.add("nmi, filled with 0", NormalizedMutualInfo::new().with_fill(0.0));
}

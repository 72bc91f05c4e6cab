//! The metrics of `nominal.json`.

use reburn_metrics::input::Ratings;
use reburn_metrics::prelude::*;

use crate::Table;
use crate::fixtures::Dataset;
use crate::subject::{Feed, On, column};

pub fn list(table: &mut Table) {
    let (convention, skip) = (table.convention, NanPolicy::Skip);
    let cramer = CramersV::new().with_convention(convention);
    table.add("cramer", cramer);
    table.add("cramer, NaN skipped", cramer.with_nan(skip));
    table.add("cramer corrected, NaN as 0", cramer.bias_corrected().with_nan_as(0));
    let tschuprow = TschuprowsT::new().with_convention(convention);
    table.add("tschuprow", tschuprow);
    table.add("tschuprow, NaN skipped", tschuprow.with_nan(skip));
    table.add("tschuprow corrected, NaN as 0", tschuprow.bias_corrected().with_nan_as(0));
    table.add("pearson", PearsonsContingency::new());
    table.add("pearson, NaN as 0", PearsonsContingency::new().with_nan_as(0));
    table.add("theil", TheilsU::new());
    table.add("theil, NaN as 0", TheilsU::new().with_nan_as(0).with_fill(0.0));
    let fleiss = FleissKappa::new(4).with_convention(convention);
    table.add("fleiss", fleiss);
    table.add("fleiss of scores", fleiss.of_scores());
}

impl Feed for Ratings {
    fn feed(data: &Dataset, on: On) -> Self {
        column(&data.arrays[0], on).into()
    }
}

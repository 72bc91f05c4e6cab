//! The metrics of `generative.json`.

use reburn_metrics::prelude::*;

use crate::Table;
use crate::fixtures::Dataset;
use crate::subject::{Feed, Flatten, Numbers, On, column};

pub fn list(table: &mut Table) {
    let width = table.data.arrays[0].shape[1];
    table.add("fid", Fid::new(width));
    table.add("kid", Kid::new(width));
    table.add("kid 2", Kid::new(width).with_kernel(2, 0.5, 2.0));
    table.add("mifid", MiFid::new(width).with_convention(table.convention));
    table.add("mifid 0.001", MiFid::new(width).with_threshold(0.001));
    table.add("inception", InceptionScore::new(width).with_splits(1));
}

impl Feed for Features {
    fn feed(data: &Dataset, on: On) -> Self {
        (column(&data.arrays[0], on), column(&data.arrays[1], on)).into()
    }
}

impl Flatten for Spread {
    fn flatten(self) -> Numbers {
        vec![self.mean, self.deviation]
    }
}

//! The statistics of a stream of numbers.

use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::input::{Input, Values};
use crate::state::{Extremes, List, Moments, Totals};
use crate::{NanPolicy, Result};

macro_rules! statistics {
    ($($name:ident: $state:ty, $stage:expr, |$s:ident, $row:ident| $add:expr;)+) => {$(
        #[derive(Clone, PartialEq)]
        pub struct $name(pub(super) NanPolicy);

        impl Statistic for $name {
            type Input = Values;
            type State = $state;

            fn stage(&self, input: &Values) -> Result<Batch> {
                input.elementwise().and_then($stage)
            }

            fn screen(&self, screen: &mut Screen) -> Result<()> {
                screen.nan(self.0)
            }

            fn fold(&self, $s: &mut $state, rows: &Rows) {
                rows.iter().for_each(|$row| $add);
            }
        }
    )+};
}

statistics! {
    Summed: Totals, Ok, |totals, row| totals.add(row.value(0), row.weight());
    Bounded: Extremes, Ok, |extremes, row| extremes.add(row.value(0));
    Spread: Moments, Ok, |moments, row| moments.add(row.value(0), row.weight());
    Sampled: Moments, Batch::unweighted, |moments, row| moments.add(row.value(0), 1.0);
    Listed: List, Batch::unweighted, |list, row| list.push(row.value(0));
}

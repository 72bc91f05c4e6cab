//! Pearson's χ², scaled to lie between 0 and 1.

use serde::Serialize;

use super::categories::{Categories, with_missing};
use crate::Convention;
use crate::clustering::contingency::Table;
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::{with_convention, with_fill};
use crate::state::PairTally;

/// Cramér's V: 0 for independent variables, and 1 if one determines the other. It is undefined if
/// either is constant.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = CramersV::new().evaluate(([0, 1, 2, 3], [5, 5, 9, 9]))?.unwrap();
/// assert!((value - 1.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CramersV {
    #[serde(flatten)]
    categories: Categories,
    #[serde(rename = "bias_corrected")]
    bias_corrected: bool,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl CramersV {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Applies Bergsma's correction for small samples, as TorchMetrics does by default.
    #[must_use]
    pub fn bias_corrected(self) -> Self {
        Self { bias_corrected: true, ..self }
    }

    with_missing!();
    with_convention!(convention);
    with_fill!();
}

impl Measure for CramersV {
    const NAME: &str = "CramersV";
    type Statistic = Categories;
    type Value = Option<f64>;

    fn statistic(&self) -> Categories {
        self.categories
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let value = |table: Table| {
            let [phi_squared, rows, columns] =
                association(&table, self.bias_corrected, self.convention)?;
            ratio(phi_squared, rows.min(columns)).map(|share| share.sqrt().min(1.0))
        };
        Table::of(tally).and_then(value).or(self.fill)
    }
}

/// Tschuprow's T: 0 for independent variables, and 1 if each determines the other. It is undefined
/// if either is constant.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = TschuprowsT::new().evaluate(([0, 1, 2, 3], [5, 5, 9, 9]))?.unwrap();
/// assert!((value - 3f64.powf(-0.25)).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TschuprowsT {
    #[serde(flatten)]
    categories: Categories,
    #[serde(rename = "bias_corrected")]
    bias_corrected: bool,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl TschuprowsT {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Applies Bergsma's correction for small samples, as TorchMetrics does by default.
    #[must_use]
    pub fn bias_corrected(self) -> Self {
        Self { bias_corrected: true, ..self }
    }

    with_missing!();
    with_convention!(convention);
    with_fill!();
}

impl Measure for TschuprowsT {
    const NAME: &str = "TschuprowsT";
    type Statistic = Categories;
    type Value = Option<f64>;

    fn statistic(&self) -> Categories {
        self.categories
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let value = |table: Table| {
            let [phi_squared, rows, columns] =
                association(&table, self.bias_corrected, self.convention)?;
            ratio(phi_squared, (rows * columns).sqrt()).map(|share| share.sqrt().min(1.0))
        };
        Table::of(tally).and_then(value).or(self.fill)
    }
}

/// Pearson's contingency coefficient, √(χ² / (χ² + samples)): 0 for independent variables, and
/// always below 1.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = PearsonsContingency::new().evaluate(([0, 0, 1, 1], [5, 5, 9, 9]))?.unwrap();
/// assert!((value - 0.5f64.sqrt()).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct PearsonsContingency {
    #[serde(flatten)]
    categories: Categories,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl PearsonsContingency {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_missing!();
    with_fill!();
}

impl Measure for PearsonsContingency {
    const NAME: &str = "PearsonsContingency";
    type Statistic = Categories;
    type Value = Option<f64>;

    fn statistic(&self) -> Categories {
        self.categories
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let phi_squared = Table::of(tally).map(|table| phi_squared(&table));
        phi_squared.map(|phi_squared| (phi_squared / (1.0 + phi_squared)).sqrt()).or(self.fill)
    }
}

/// φ², and the degrees of freedom of the rows and of the columns.
fn association(table: &Table, corrected: bool, convention: Convention) -> Option<[f64; 3]> {
    let [rows, columns] = [&table.rows, &table.columns].map(|sizes| sizes.len() as f64 - 1.0);
    if !corrected {
        return Some([phi_squared(table), rows, columns]);
    }
    let continuous = convention.is_torchmetrics() && rows * columns == 1.0;
    let plain = if continuous { yates_phi_squared(table) } else { phi_squared(table) };
    let less_bias =
        |value: f64, product| Some((value - ratio(product, table.total as f64 - 1.0)?).max(0.0));
    Some([
        less_bias(plain, rows * columns)?,
        less_bias(rows, rows * rows)?,
        less_bias(columns, columns * columns)?,
    ])
}

/// χ² over the number of samples. No term is negative, so a weak association keeps its digits.
fn phi_squared(table: &Table) -> f64 {
    let total = i128::from(table.total);
    // Expected counts are kept multiplied by the total, which makes them whole numbers.
    let (mut sum, mut in_empty_cells) = (0.0, total * total);
    for &((row, column), count) in &table.cells {
        let expected = i128::from(table.rows[row]) * i128::from(table.columns[column]);
        sum += ((i128::from(count) * total - expected) as f64).powi(2) / expected as f64;
        in_empty_cells -= expected;
    }
    (sum + in_empty_cells as f64) / (total * total) as f64
}

/// φ² of a 2 × 2 table, each of whose counts has moved half a sample toward the expected one, and
/// perhaps past it, as in TorchMetrics. All four are equally far from theirs.
fn yates_phi_squared(table: &Table) -> f64 {
    let (((row, column), count), total) = (table.cells[0], table.total as f64);
    let gap = (count as f64 - table.rows[row] as f64 * table.columns[column] as f64 / total).abs();
    if gap == 0.0 { 0.0 } else { phi_squared(table) * (1.0 - 0.5 / gap).powi(2) }
}

//! The features of generated and of real images.

use serde::Serialize;

use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::{Column, Floats, Input};
use crate::state::List;
use crate::{NanPolicy, Result};

/// The features of generated images, of real ones, or of both, each as `[images, features]`.
///
/// It is also made from `(generated, real)`, whose numbers of images may differ. To use the same real
/// images in every epoch, update a metric with them once, and start each epoch from its clone.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut real = Fid::new(1).init()?;
/// real.update(Features::real([[0.0], [2.0]]))?;
/// let mut epoch = real.clone();
/// epoch.update(Features::generated([[3.0], [5.0]]))?;
/// assert!((epoch.compute()?.unwrap() - 9.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Features {
    /// The generated images' and the real ones'.
    sides: [Option<Column>; 2],
}

impl Features {
    /// The features of generated images.
    pub fn generated(features: impl Floats) -> Self {
        Self { sides: [Some(features.into()), None] }
    }

    /// The features of real images.
    pub fn real(features: impl Floats) -> Self {
        Self { sides: [None, Some(features.into())] }
    }
}

impl<G: Floats, R: Floats> From<(G, R)> for Features {
    fn from((generated, real): (G, R)) -> Self {
        Self { sides: [Some(generated.into()), Some(real.into())] }
    }
}

impl Input for Features {
    /// One row for each image, the generated ones first: its features, and then 1 if it is real or 0.
    fn elementwise(&self) -> Result<Batch> {
        let given = || self.sides.iter().flatten();
        let width = given().find_map(|side| side.shape().last().copied()).unwrap_or(1);
        given().try_for_each(|side| check_table(side, width, "features"))?;
        let count = |side: usize| self.sides[side].as_ref().map_or(0, |side| side.shape()[0]);
        let marks = [vec![0.0; count(0)], vec![1.0; count(1)]].concat();
        let rows = [marks.len()];
        Batch::new(&rows, [("features", Column::join(given())?), ("marks", marks.into())], None)
    }
}

pub(super) fn check_table(table: &Column, width: usize, name: &str) -> Result<()> {
    let shape = table.shape();
    ensure!(
        shape.len() == 2 && shape[1] == width,
        Shape,
        "the {name} have shape {shape:?}; give [images, {width}]"
    );
    Ok(())
}

/// Every generated image's features, and every real one's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Samples {
    #[serde(rename = "features")]
    pub(super) features: usize,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
}

impl Samples {
    pub(super) fn new(features: usize) -> Self {
        Self { features, nan: NanPolicy::Reject }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.features > 0, Config, "there are 0 features; give at least 1");
        Ok(())
    }
}

impl Statistic for Samples {
    type Input = Features;
    type State = (List, List);

    fn stage(&self, input: &Features) -> Result<Batch> {
        let mut sides = input.sides.iter().flatten();
        sides.try_for_each(|side| check_table(side, self.features, "features"))?;
        input.elementwise()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        screen.require(0, f64::is_finite, "features must be finite")
    }

    fn fold(&self, (generated, real): &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            if row.value(1) == 0.0 { &mut *generated } else { &mut *real }.extend(row.values(0));
        }
    }
}

/// The rows of a table, in an order that doesn't depend on their arrival.
pub(super) fn sorted_rows(table: &[f64], width: usize) -> Vec<&[f64]> {
    let mut rows: Vec<_> = table.chunks(width).collect();
    rows.sort_unstable_by(|a, b| a.iter().map(|x| x.to_bits()).cmp(b.iter().map(|x| x.to_bits())));
    rows
}

//! The files that a run writes: its rows, the chart and the tables.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use reburn_examples::prepare_folder;

use crate::record::Record;
use crate::{chart, tables};

#[derive(Args)]
#[group(conflicts_with_all = ["list", "adapter", "count", "programs", "against", "sweep"])]
pub struct Files {
    /// Keep the rows in this file as they come, one line of JSON each
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Take the rows from such a file, and time nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["save", "workloads", "suite", "both_engines"], group = "rivals")]
    pub load: Option<PathBuf>,
    /// Draw speed and memory beside the peers', as SVG
    #[arg(long, value_name = "FILE", requires = "rivals")]
    chart: Option<PathBuf>,
    /// Rewrite the generated tables of this page
    #[arg(long, value_name = "PAGE", requires = "rivals")]
    tables: Option<PathBuf>,
}

impl Files {
    /// Checks the names, so that no long run ends with nowhere to write.
    pub fn prepare(&self) -> Result<()> {
        if let Some(path) = &self.chart {
            let is_svg = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
            ensure!(is_svg, "--chart {}: it is SVG; give a name ending in .svg", path.display());
        }
        if let Some(path) = &self.tables {
            // With no rows, this changes nothing.
            tables::save(path, &Record::default())?;
        }
        self.save.iter().chain(&self.chart).try_for_each(|path| prepare_parent(path))
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        self.chart.iter().try_for_each(|path| chart::save(path, record))?;
        self.tables.iter().try_for_each(|path| tables::save(path, record))
    }
}

fn prepare_parent(path: &Path) -> Result<()> {
    prepare_folder(std::path::absolute(path)?.parent().unwrap_or(path))
}

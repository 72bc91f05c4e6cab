//! Rows of timings as they come, and then the ratios between them.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use anyhow::Result;
use reburn_examples::{Backend, EngineChoice};
use serde::{Deserialize, Serialize};

use crate::record::Record;

/// One line of a script in `peers`, or one of ours.
#[derive(Deserialize, Serialize)]
pub struct Row {
    pub workload: String,
    pub peer: String,
    pub first_s: f64,
    pub median_s: f64,
    /// For us the heap's peak in the first call, and for a peer how far its resident memory rises in
    /// a later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_mb: Option<f64>,
    /// The kernels that a later call launches on a GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launches: Option<usize>,
    /// The peak of that call on the GPU, beyond the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_peak_mb: Option<f64>,
    #[serde(flatten, skip_deserializing)]
    pub details: Option<Details>,
}

/// What only our own rows have.
#[derive(Default, Serialize)]
pub struct Details {
    pub min_s: f64,
    pub backend: Option<Backend>,
    pub engine: Option<EngineChoice>,
    /// The heap's peak during the first call, beyond the arguments.
    pub peak_bytes: usize,
    /// The same for a later call.
    pub call_bytes: usize,
    pub nodes: Option<usize>,
    /// The operations that a call asks of burn.
    pub operations: Option<usize>,
    /// What the kernels of a GPU's plan read and write.
    pub bytes_moved: Option<usize>,
    /// The relative distance from the other engine's result.
    pub error: Option<f64>,
    pub flops: Option<usize>,
}

/// Prints each row, and keeps it.
pub struct Report {
    json: bool,
    /// Where the record is saved after each change, so that a run that fails keeps its rows.
    file: Option<PathBuf>,
    pub record: Record,
}

impl Report {
    pub fn new(json: bool, file: Option<PathBuf>) -> Self {
        Self { json, file, record: Record::default() }
    }

    pub fn set_peak(&mut self, flops: f64) -> Result<()> {
        self.record.peak = Some(flops);
        self.save()
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        let mut out = stdout();
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&row)?)?;
        } else {
            if self.record.rows.is_empty() {
                let titles = ["first ms", "median ms", "peak MB", "call MB", "nodes", "burn ops"];
                let counts = row.launches.map(|_| columns(["launches", "device MB", "moved MB"]));
                let titles = columns(titles) + &counts.unwrap_or_default();
                writeln!(out, "{:<22}{:<15}{titles}", "workload", "peer")?;
            }
            let ours = row.details.as_ref();
            let megabytes = |bytes: usize| digits(bytes as f64 / 1e6);
            let cells = [
                Some(digits(1e3 * row.first_s)),
                Some(digits(1e3 * row.median_s)),
                row.peak_mb.map(digits),
                ours.map(|ours| megabytes(ours.call_bytes)),
                ours.and_then(|ours| ours.nodes).map(|count| count.to_string()),
                ours.and_then(|ours| ours.operations).map(|count| count.to_string()),
                row.launches.map(|count| count.to_string()),
                row.device_peak_mb.map(digits),
                ours.and_then(|ours| ours.bytes_moved).map(megabytes),
            ];
            writeln!(
                out,
                "{:<22}{:<15}{}",
                row.workload,
                row.peer,
                columns(cells.map(Option::unwrap_or_default))
            )?;
        }
        self.record.add(row);
        self.save()
    }

    fn save(&self) -> Result<()> {
        self.file.iter().try_for_each(|path| self.record.save(path))
    }
}

/// Sets each row of the compiled engine beside the fastest other one, and beside the peak. With
/// `--json` this goes to standard error, so that every line of output has one form.
pub fn compare(record: &Record, json: bool) -> Result<()> {
    let mut lines = Vec::new();
    for standing in record.standings() {
        let (rival, share) = (standing.fastest(), standing.share_of_peak());
        if rival.is_some() || share.is_some() {
            let cells = [
                rival.map(|(_, ratio)| format!("{}x", digits(ratio))),
                share.map(|share| format!("{:.0}%", 100.0 * share)),
                standing.share_of_torch().map(|share| format!("{share:.2}")),
            ];
            let rival = rival.map_or("", |(row, _)| &row.peer);
            let cells = columns(cells.map(Option::unwrap_or_default));
            lines.push(format!("{:<22}{rival:<15}{cells}", standing.entry.name));
        }
    }
    if !lines.is_empty() {
        let titles = columns(["speed-up", "of peak", "MB/torch"]);
        lines.insert(0, format!("\n{:<22}{:<15}{titles}", "workload", "fastest other"));
    }
    let peak = record.peak.map(|peak| digits(peak / 1e9));
    lines.extend(peak.map(|peak| format!("\nMatrix peak: {peak} GFLOP/s in f32")));
    let mut out: Box<dyn Write> = if json { Box::new(stderr()) } else { Box::new(stdout()) };
    lines.iter().try_for_each(|line| Ok(writeln!(out, "{line}")?))
}

pub fn columns<const N: usize>(cells: [impl AsRef<str>; N]) -> String {
    cells.map(|cell| format!("{:>11}", cell.as_ref())).concat().trim_end().into()
}

/// Three significant digits, or all the whole ones.
pub fn digits(x: f64) -> String {
    format!("{x:.*}", (2.0 - x.log10().floor()).clamp(0.0, 4.0) as usize)
}

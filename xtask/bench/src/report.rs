//! Rows of timings as they come, and then the ratios between them.

use std::io::{Write, stdout};

use anyhow::Result;
use reburn_examples::{Backend, EngineChoice};
use serde::{Deserialize, Serialize};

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

pub struct Report {
    json: bool,
    rows: Vec<Row>,
    /// The machine's matrix peak, in operations per second.
    peak: Option<f64>,
}

impl Report {
    pub fn new(json: bool) -> Self {
        Self { json, rows: Vec::new(), peak: None }
    }

    pub fn set_peak(&mut self, flops: f64) {
        self.peak = Some(flops);
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        let mut out = stdout();
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&row)?)?;
        } else {
            if self.rows.is_empty() {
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
        self.rows.push(row);
        Ok(())
    }

    /// Sets each row of the compiled engine beside the fastest other one, and beside the peak. With
    /// `--json` this goes to standard error, so that every line of output has one form.
    pub fn finish(self) -> Result<()> {
        let mut lines = Vec::new();
        for ours in self.rows.iter().filter(|row| row.peer == "reburn") {
            let rivals = self
                .rows
                .iter()
                .filter(|row| row.workload == ours.workload && row.peer != ours.peer);
            let eager = rivals.clone().find(|row| row.peer == "torch").and_then(|row| row.peak_mb);
            let rival = rivals.min_by(|a, b| a.median_s.total_cmp(&b.median_s));
            let flops = ours.details.as_ref().and_then(|details| details.flops);
            let share =
                flops.zip(self.peak).map(|(flops, peak)| flops as f64 / ours.median_s / peak);
            if rival.is_some() || share.is_some() {
                let cells = [
                    rival.map(|rival| format!("{}x", digits(rival.median_s / ours.median_s))),
                    share.map(|share| format!("{:.0}%", 100.0 * share)),
                    ours.peak_mb.zip(eager).map(|(ours, eager)| format!("{:.2}", ours / eager)),
                ];
                let rival = rival.map_or("", |rival| &rival.peer);
                lines.push(format!(
                    "{:<22}{rival:<15}{}",
                    ours.workload,
                    columns(cells.map(Option::unwrap_or_default))
                ));
            }
        }
        if !lines.is_empty() {
            lines.insert(
                0,
                format!(
                    "\n{:<22}{:<15}{}",
                    "workload",
                    "fastest other",
                    columns(["speed-up", "of peak", "MB/torch"])
                ),
            );
        }
        lines.extend(
            self.peak.map(|peak| format!("\nMatrix peak: {} GFLOP/s in f32", digits(peak / 1e9))),
        );
        let mut out: Box<dyn Write> =
            if self.json { Box::new(std::io::stderr()) } else { Box::new(stdout()) };
        lines.iter().try_for_each(|line| Ok(writeln!(out, "{line}")?))
    }
}

pub fn columns<const N: usize>(cells: [impl AsRef<str>; N]) -> String {
    cells.map(|cell| format!("{:>11}", cell.as_ref())).concat().trim_end().into()
}

/// Three significant digits, or all the whole ones.
pub fn digits(x: f64) -> String {
    format!("{x:.*}", (2.0 - x.log10().floor()).clamp(0.0, 4.0) as usize)
}

//! The rows of one run, their file, and how reburn stands among them.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reburn::meta::__output::write_atomically;
use serde::{Deserialize, Serialize};

use crate::catalogue::{self, Entry};
use crate::report::Row;

/// Under this many megabytes, a rise in resident memory is mostly the allocator's noise. So
/// only this bound is shown of one.
pub const LEAST_MB: f64 = 1.0;

#[derive(Default)]
pub struct Record {
    pub rows: Vec<Row>,
    /// The machine's matrix peak, in operations per second.
    pub peak: Option<f64>,
}

/// A line of the file.
#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "it is neither a timing nor the matrix peak")]
enum Line<R> {
    Row(R),
    Peak { matrix_peak_flops: f64 },
}

impl Record {
    /// Keeps a row, in place of any earlier one of its workload and peer.
    pub fn add(&mut self, row: Row) {
        self.rows.retain(|old| (&old.workload, &old.peer) != (&row.workload, &row.peer));
        self.rows.push(row);
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let peak = self.peak.map(|matrix_peak_flops| Line::Peak { matrix_peak_flops });
        let mut lines = self.rows.iter().map(Line::Row).chain(peak);
        write_atomically(path, |file| {
            lines.try_for_each(|line| writeln!(file, "{}", serde_json::to_string(&line)?))
        })
        .with_context(|| format!("--save: cannot write {}", path.display()))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path)
            .with_context(|| format!("cannot read {}; --save writes such files", path.display()))?;
        let mut record = Self::default();
        for (index, line) in text.lines().enumerate() {
            let place = || format!("line {} of {}", index + 1, path.display());
            match serde_json::from_str::<Line<Row>>(line).with_context(place)? {
                Line::Row(row) => {
                    ensure!(row.median_s > 0.0, "{}: its time is not positive", place());
                    record.add(row);
                }
                Line::Peak { matrix_peak_flops } => record.peak = Some(matrix_peak_flops),
            }
        }
        Ok(record)
    }

    /// One for each workload that has a row of reburn's, in the catalogue's order.
    pub fn standings(&self) -> impl Iterator<Item = Standing<'_>> {
        catalogue::ALL.iter().filter_map(|entry| {
            let rows = self.rows.iter().filter(|row| row.workload == entry.name);
            let (ours, others): (Vec<_>, _) = rows.partition(|row| row.peer == "reburn");
            Some(Standing { entry, ours: ours.first()?, others, peak: self.peak })
        })
    }
}

/// reburn's row for a workload, and the others.
pub struct Standing<'a> {
    pub entry: &'static Entry,
    pub ours: &'a Row,
    others: Vec<&'a Row>,
    peak: Option<f64>,
}

impl<'a> Standing<'a> {
    pub fn peer(&self, name: &str) -> Option<&'a Row> {
        self.others.iter().copied().find(|row| row.peer == name)
    }

    /// The fastest other row, and its time over ours.
    pub fn fastest(&self) -> Option<(&'a Row, f64)> {
        let row = self.others.iter().min_by(|a, b| a.median_s.total_cmp(&b.median_s))?;
        Some((row, row.median_s / self.ours.median_s))
    }

    /// The other row with the least memory, and its megabytes.
    pub fn leanest(&self) -> Option<(&'a Row, f64)> {
        let measured = self.others.iter().filter_map(|&row| Some((row, row.peak_mb?)));
        measured.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Our memory over that of eager PyTorch.
    pub fn share_of_torch(&self) -> Option<f64> {
        Some(self.ours.peak_mb? / self.peer("torch")?.peak_mb.filter(|&mb| mb >= LEAST_MB)?)
    }

    /// Our rate of multiplying and adding over the machine's best.
    pub fn share_of_peak(&self) -> Option<f64> {
        Some(self.entry.flops()? as f64 / self.ours.median_s / self.peak?)
    }
}

/// A peer's name as its makers write it.
pub fn title(peer: &str) -> &str {
    match peer {
        "jax" | "jax/map" | "jax-checkpoint" => "JAX",
        "torch" => "PyTorch",
        "torch-compile" => "torch.compile",
        "torchopt" => "TorchOpt",
        "torchmetrics" => "TorchMetrics",
        "faster-coco" => "faster-coco-eval",
        "casadi" => "CasADi",
        other => other,
    }
}

/// Two significant digits, or three if the first is 1, or all the whole ones.
pub fn figure(x: f64) -> String {
    format!("{x:.*}", (1.0 - (x / 2.0).log10().floor()).clamp(0.0, 6.0) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::Suite;
    use crate::{chart, tables};

    #[test]
    fn a_file_gives_the_fastest_and_the_leanest_of_its_latest_rows() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rows.jsonl");
        let row = |peer: &str, seconds: f64, mb: f64| {
            format!(
                r#"{{"workload":"hvp-mlp","peer":"{peer}","first_s":9,"median_s":{seconds},"peak_mb":{mb}}}"#
            )
        };
        let lines = [
            row("jax", 0.1, 1.0),
            row("reburn", 2.0, 10.0),
            row("torch", 1.0, 40.0),
            row("jax", 3.0, 5.0),
            r#"{"matrix_peak_flops":1e9}"#.into(),
        ];
        fs::write(&path, lines.join("\n")).unwrap();
        Record::load(&path).unwrap().save(&path).unwrap();

        let record = Record::load(&path).unwrap();
        let standing = record.standings().next().unwrap();
        let named = |(row, value): (&Row, f64)| (row.peer.clone(), value);
        assert_eq!(standing.fastest().map(named), Some(("torch".into(), 0.5)));
        assert_eq!(standing.leanest().map(named), Some(("jax".into(), 5.0)));
        assert_eq!((standing.share_of_torch(), record.peak), (Some(0.25), Some(1e9)));

        fs::write(&path, lines.join("\n") + "\n{}").unwrap();
        assert!(Record::load(&path).err().unwrap().to_string().starts_with("line 6 of"));
    }

    #[test]
    fn figures_keep_two_or_three_digits() {
        let figures = [0.004_91, 0.846, 1.054, 3.02, 14.46, 25.2, 504.4].map(figure);
        assert_eq!(figures, ["0.0049", "0.85", "1.05", "3.0", "14.5", "25", "504"]);
    }

    #[test]
    fn the_docs_show_the_saved_run() {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
        let record = Record::load(&docs.join("bench.jsonl")).unwrap();
        for entry in catalogue::ALL.iter().filter(|it| Suite::WITH_PEERS.contains(&it.suite)) {
            let standing = record.standings().find(|it| it.entry.name == entry.name);
            let timed = standing.is_some_and(|it| it.fastest().is_some());
            assert!(timed, "docs/bench.jsonl lacks `{}`, or its peers", entry.name);
        }

        let cure = "is stale: run `cargo xtask bench --dev --load docs/bench.jsonl \
                    --chart docs/bench.svg --tables docs/performance.md`";
        let read = |path: &Path| fs::read_to_string(path).unwrap();
        let page = read(&docs.join("performance.md"));
        assert!(tables::filled(&page, &record).unwrap() == page, "docs/performance.md {cure}");
        let folder = tempfile::tempdir().unwrap();
        let drawn = folder.path().join("bench.svg");
        chart::save(&drawn, &record).unwrap();
        reburn_test_support::svg::assert_legible(&read(&drawn));
        assert!(read(&drawn) == read(&docs.join("bench.svg")), "docs/bench.svg {cure}");
    }
}

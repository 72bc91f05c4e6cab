//! The tables of `docs/performance.md`, one for each suite that has peers.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use reburn::meta::__output::write_atomically;

use crate::catalogue::Suite;
use crate::record::{LEAST_MB, Record, Standing, figure, title};

const END: &str = "<!-- end of generated -->";

/// A column's heading, and its cell for a workload.
type Column = (&'static str, fn(&Standing) -> Option<String>);

const COLUMNS: [Column; 10] = [
    ("Workload", |it| Some(format!("`{}`", it.entry.name))),
    ("reburn", |it| Some(time(it.ours.median_s))),
    ("Fastest peer", |it| {
        it.fastest().map(|(row, _)| format!("{}, {}", title(&row.peer), time(row.median_s)))
    }),
    ("Speed-up", |it| it.fastest().map(|(_, ratio)| format!("{}×", figure(ratio)))),
    ("First call", |it| Some(time(it.ours.first_s))),
    ("JAX's first call", |it| it.peer("jax").map(|row| time(row.first_s))),
    ("Share of matrix peak", |it| it.share_of_peak().map(|share| format!("{:.0}%", 100.0 * share))),
    ("Peak memory", |it| it.ours.peak_mb.map(|mb| format!("{} MB", figure(mb)))),
    ("Share of eager PyTorch's", |it| it.share_of_torch().map(figure)),
    ("Leanest peer", |it| {
        let (row, mb) = it.leanest()?;
        let mb = if mb < LEAST_MB { format!("under {LEAST_MB}") } else { figure(mb) };
        Some(format!("{}, {mb} MB", title(&row.peer)))
    }),
];

/// Rewrites a page's tables. One whose suite has no row in the record stays as it is.
pub fn save(path: &Path, record: &Record) -> Result<()> {
    let rewrite = || -> Result<()> {
        let page = filled(&fs::read_to_string(path)?, record)?;
        write_atomically(path, |file| Ok(file.write_all(page.as_bytes())?))
    };
    rewrite().with_context(|| format!("--tables {}", path.display()))
}

/// The page with each suite's table between its marks.
pub fn filled(page: &str, record: &Record) -> Result<String> {
    let mut page = page.to_owned();
    for suite in Suite::WITH_PEERS {
        let mark = format!("<!-- generated: {} -->", format!("{suite:?}").to_lowercase());
        let missing = || format!("the page needs a line `{mark}`, and after it `{END}`");
        let start = page.find(&mark).with_context(missing)? + mark.len();
        let length = page[start..].find(END).with_context(missing)?;
        let standings: Vec<_> = record.standings().filter(|it| it.entry.suite == suite).collect();
        if !standings.is_empty() {
            page.replace_range(start..start + length, &table(&standings, record.peak));
        }
    }
    Ok(page)
}

fn table(standings: &[Standing], peak: Option<f64>) -> String {
    let is_used = |(_, cell): &&Column| standings.iter().any(|it| cell(it).is_some());
    let columns: Vec<_> = COLUMNS.iter().filter(is_used).collect();
    let line = |cell: &dyn Fn(&Column) -> String| {
        columns.iter().map(|column| format!("| {} ", cell(column))).collect::<String>() + "|\n"
    };
    let mut table = format!("\n{}{}|\n", line(&|it| it.0.into()), "|---".repeat(columns.len()));
    table.extend(standings.iter().map(|it| line(&|(_, cell)| cell(it).unwrap_or_default())));
    if let Some(peak) = peak.filter(|_| standings.iter().any(|it| it.share_of_peak().is_some())) {
        table += &format!("\nThe matrix peak in this run is {} GFLOP/s.\n", figure(peak / 1e9));
    }
    table
}

fn time(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{} s", figure(seconds)),
        1e-3.. => format!("{} ms", figure(1e3 * seconds)),
        _ => format!("{} µs", figure(1e6 * seconds)),
    }
}

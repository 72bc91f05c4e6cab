//! The README's chart: for each workload, the best peer's time and memory over reburn's.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use reburn_examples::page::{self, Area, COLOURS, Drawn};

use crate::catalogue::Suite;
use crate::record::{LEAST_MB, Record, Standing, figure, title};

// The layout, in pixels. From the left: the names, then each panel's bars and their labels.
const NAMES: i32 = 175;
const BARS: i32 = 195;
const LABELS: i32 = 185;
const MARGIN: i32 = 12;
const LINE: i32 = 19;
/// The room that a tick such as `1000×` needs.
const TICK: i32 = 48;
/// The lines above the bars: a title, its explanation and the ticks.
const HEAD: i32 = 3;
/// The lines below them: a gap and the key.
const FOOT: i32 = 2;

/// Other work on a machine moves a ratio by this much.
const TIE: std::ops::RangeInclusive<f64> = 0.9..=1.1;
const BETTER: RGBColor = COLOURS[0];
const WORSE: RGBColor = COLOURS[1];
const TIED: RGBColor = RGBColor(140, 140, 140);
const GRID: RGBColor = RGBColor(225, 225, 225);

/// What a panel shows of a workload.
#[derive(Default)]
struct Bar {
    ratio: Option<f64>,
    label: String,
}

impl Bar {
    fn new(ratio: f64, peer: &str) -> Self {
        Self { ratio: Some(ratio), label: format!("{}× {}", figure(ratio), title(peer)) }
    }

    fn of_time(standing: &Standing) -> Option<Self> {
        standing.fastest().map(|(row, ratio)| Self::new(ratio, &row.peer))
    }

    fn of_memory(standing: &Standing) -> Option<Self> {
        let ours = standing.ours.peak_mb.filter(|&mb| mb > 0.0)?;
        let (row, theirs) = standing.leanest()?;
        Some(if theirs >= LEAST_MB {
            Self::new(theirs / ours, &row.peer)
        } else if ours > LEAST_MB {
            let bound = Self::new(LEAST_MB / ours, &row.peer);
            Self { label: format!("< {}", bound.label), ..bound }
        } else {
            Self { ratio: None, label: format!("both under {LEAST_MB} MB") }
        })
    }
}

pub fn save(path: &Path, record: &Record) -> Result<()> {
    let standings: Vec<_> = record.standings().filter(|it| it.fastest().is_some()).collect();
    ensure!(!standings.is_empty(), "--chart: no workload has rows of both reburn and a peer");
    // Each suite's heading takes a line.
    let (mut headings, mut lines, mut next) = (Vec::new(), Vec::new(), HEAD);
    for suite in standings.chunk_by(|a, b| a.entry.suite == b.entry.suite) {
        headings.push((next, heading(suite[0].entry.suite)));
        lines.extend((next + 1..).zip(suite));
        next += 1 + suite.len() as i32;
    }
    let bars = |bar: fn(&Standing) -> Option<Bar>| -> Vec<_> {
        lines.iter().map(|&(line, standing)| (line, bar(standing).unwrap_or_default())).collect()
    };

    let draw = |page: &Area| {
        for &(line, heading) in &headings {
            write(page, heading, (MARGIN, line), HPos::Left, FontStyle::Bold)?;
        }
        for &(line, standing) in &lines {
            write(page, standing.entry.name, (2 * MARGIN, line), HPos::Left, FontStyle::Normal)?;
        }
        let titles = ["Speed", "the fastest peer's time over reburn's"];
        panel(page, NAMES, titles, &bars(Bar::of_time), next)?;
        let titles = ["Memory", "the leanest peer's peak over reburn's"];
        panel(page, NAMES + BARS + LABELS, titles, &bars(Bar::of_memory), next)?;
        let key = [(BETTER, "reburn is better"), (TIED, "within 10%"), (WORSE, "reburn is worse")];
        for (left, (colour, meaning)) in (NAMES..).step_by(LABELS as usize).zip(key) {
            fill(page, [left, left + MARGIN], next + 1, colour)?;
            write(page, meaning, (left + LINE, next + 1), HPos::Left, FontStyle::Normal)?;
        }
        Ok(())
    };
    let size = (NAMES + 2 * (BARS + LABELS) + MARGIN, (next + FOOT) * LINE + 2 * MARGIN);
    page::save(path, (size.0 as u32, size.1 as u32), draw)
        .with_context(|| format!("--chart: cannot write {}", path.display()))
}

fn heading(suite: Suite) -> &'static str {
    match suite {
        Suite::Derivatives => "Small derivatives",
        Suite::Metrics => "Metrics",
        Suite::Scale => "At real size",
        Suite::Variants => "Variants",
        Suite::Scaling => "Scaling",
    }
}

/// Bars from 1×, on a logarithmic axis that spans at least a decade to each side.
fn panel(page: &Area, left: i32, titles: [&str; 2], bars: &[(i32, Bar)], end: i32) -> Drawn {
    let decades = bars.iter().filter_map(|(_, bar)| bar.ratio.map(f64::log10));
    let (low, high) = decades.fold((-1.0, 1.0), |(low, high), at| (at.min(low), at.max(high)));
    let x = |decade: f64| left + (f64::from(BARS) * (decade - low) / (high - low)).round() as i32;
    let rule = |decade: f64, colour: RGBColor| {
        let ends = [HEAD, end].map(|line| (x(decade), middle(line) - LINE / 2));
        page.draw(&PathElement::new(ends, colour))
    };

    write(page, titles[0], (left, 0), HPos::Left, FontStyle::Bold)?;
    write(page, titles[1], (left, 1), HPos::Left, FontStyle::Normal)?;
    let stride = if x(1.0) - x(0.0) < TICK { 2 } else { 1 };
    for decade in low.ceil() as i32..=high.floor() as i32 {
        if decade % stride == 0 {
            let tick = format!("{}×", 10f64.powi(decade));
            write(page, &tick, (x(decade.into()), 2), HPos::Center, FontStyle::Normal)?;
        }
        rule(decade.into(), GRID)?;
    }
    for (line, Bar { ratio, label }) in bars {
        if let Some(ratio) = ratio {
            let side = if *ratio > 1.0 { BETTER } else { WORSE };
            let colour = if TIE.contains(ratio) { TIED } else { side };
            fill(page, [x(0.0), x(ratio.log10())], *line, colour)?;
        }
        write(page, label, (left + BARS + MARGIN / 2, *line), HPos::Left, FontStyle::Normal)?;
    }
    rule(0.0, BLACK)
}

fn middle(line: i32) -> i32 {
    MARGIN + line * LINE + LINE / 2
}

fn fill(page: &Area, [a, b]: [i32; 2], line: i32, colour: RGBColor) -> Drawn {
    let corners = [(a.min(b), middle(line) - LINE / 3), (a.max(b), middle(line) + LINE / 3)];
    page.draw(&Rectangle::new(corners, colour.filled()))
}

fn write(page: &Area, text: &str, (x, line): (i32, i32), anchor: HPos, weight: FontStyle) -> Drawn {
    let style = TextStyle::from(("sans-serif", 15, weight)).pos(Pos::new(anchor, VPos::Center));
    page.draw_text(text, &style, (x, middle(line)))
}

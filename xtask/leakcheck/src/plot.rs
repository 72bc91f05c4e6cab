//! Memory against iteration: scenarios on the left, controls on the right, a row for each backend.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use reburn::leak::Report;
use reburn_examples::page::{self, Area, Drawn, TITLE};
use reburn_examples::prepare_folder;

use crate::outcome::Outcome;

const ROW: (u32, u32) = (1100, 440);
/// Smaller amounts are drawn as this, the foot of the logarithmic axis.
const LEAST_BYTES: f64 = 100.0;

/// A scenario's name, and its points.
type Line = (&'static str, Vec<(f64, f64)>);

/// Checks the file's name and folder, so that no long run ends with nowhere to write.
pub fn prepare(path: &Path) -> Result<()> {
    let is_svg = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
    ensure!(is_svg, "--plot {}: the plot is SVG; give a name ending in .svg", path.display());
    prepare_folder(std::path::absolute(path)?.parent().unwrap_or(path))
}

pub fn save(path: &Path, outcomes: &[Outcome]) -> Result<()> {
    let rows: Vec<_> = outcomes.chunk_by(|a, b| a.job.backend == b.job.backend).collect();
    let draw = |page: &Area| {
        let areas = page.split_evenly((rows.len(), 1));
        rows.iter().zip(areas).try_for_each(|(outcomes, area)| draw_row(outcomes, &area))
    };
    page::save(path, (ROW.0, ROW.1 * rows.len() as u32), draw)
        .with_context(|| format!("--plot: cannot write {}", path.display()))
}

fn draw_row(outcomes: &[Outcome], area: &Area) -> Drawn {
    // Of each scenario's engines, show the first, unless another has a fault.
    let scenarios = outcomes.chunk_by(|a, b| a.job.scenario.name == b.job.scenario.name);
    let shown =
        scenarios.map(|all| all.iter().find(|it| !it.faults().is_empty()).unwrap_or(&all[0]));
    let mut sides: [Vec<Line>; 2] = Default::default();
    for outcome in shown {
        let line = outcome.main_loop().map(|report| (outcome.job.scenario.name, points(report)));
        sides[usize::from(outcome.is_control())].extend(line);
    }
    let all = sides.iter().flatten().flat_map(|(_, points)| points);
    let (right, top) = all.fold((10.0, 1e6), |(x, y), point| (point.0.max(x), point.1.max(y)));

    let backend = outcomes[0].job.backend;
    let titles = [format!("Scenarios on {backend}"), "Controls, which leak on purpose".into()];
    for ((lines, title), area) in sides.iter().zip(titles).zip(area.split_evenly((1, 2))) {
        // The room at the top is for the legend.
        let bytes = (LEAST_BYTES / 2.0..top * top / LEAST_BYTES / 10.0).log_scale();
        let mut chart = page::frame(&area)
            .caption(title, TITLE)
            .build_cartesian_2d((1.0..right).log_scale(), bytes)?;
        let mut axes = page::axes(&mut chart, ["iteration", "live memory gained since the start"]);
        axes.x_label_formatter(&|x| format!("{x:.0}")).y_label_formatter(&spell_bytes).draw()?;
        for (index, (name, points)) in lines.iter().enumerate() {
            let hue = (0.6 + index as f64 / lines.len() as f64).fract();
            let style = HSLColor(hue, 0.7, [0.35, 0.55][index % 2]).stroke_width(2);
            chart
                .draw_series(LineSeries::new(points.iter().copied(), style))?
                .label(*name)
                .legend(page::stroke(style));
        }
        page::legend(&mut chart, SeriesLabelPosition::UpperLeft)?;
    }
    Ok(())
}

/// Heap and device memory together, above what there was before the first iteration.
fn points(report: &Report) -> Vec<(f64, f64)> {
    let bytes = |at: usize| {
        let sample = report.samples[at];
        sample.heap as f64 + sample.device.unwrap_or(0) as f64
    };
    let gain = |at| (bytes(at) - bytes(0)).max(LEAST_BYTES);
    (1..report.samples.len()).map(|at| (report.samples[at].iteration as f64, gain(at))).collect()
}

fn spell_bytes(bytes: &f64) -> String {
    let thousands = ((bytes.log10() + 1e-9) / 3.0).clamp(0.0, 4.0) as usize;
    let unit = ["B", "kB", "MB", "GB", "TB"][thousands];
    format!("{:.0} {unit}", bytes / 1e3f64.powi(thousands as i32))
}

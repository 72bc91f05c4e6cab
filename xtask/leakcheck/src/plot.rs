//! Memory against iteration: scenarios on the left, controls on the right, a row for each backend.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use reburn::leak::Report;
use tempfile::NamedTempFile;

use crate::outcome::Outcome;

const FONT: &str = "sans-serif";
const ROW: (u32, u32) = (1100, 440);
/// Smaller amounts are drawn as this, the foot of the logarithmic axis.
const LEAST_BYTES: f64 = 100.0;

/// The file to draw in. It is opened first, so that no long run ends with nowhere to write.
pub struct Target {
    path: PathBuf,
    draft: NamedTempFile<File>,
}

/// A scenario's name, and its points.
type Line = (&'static str, Vec<(f64, f64)>);

impl Target {
    pub fn new(path: &Path) -> Result<Self> {
        let is_svg = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
        ensure!(is_svg, "--plot {}: the plot is SVG; give a name ending in .svg", path.display());
        let folder = path.parent().unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
        let draft = draft.with_context(|| format!("--plot: can't write {}", path.display()))?;
        Ok(Self { path: path.into(), draft })
    }

    pub fn draw(mut self, outcomes: &[Outcome]) -> Result<()> {
        let rows: Vec<_> = outcomes.chunk_by(|a, b| a.job.backend == b.job.backend).collect();
        let mut svg = String::new();
        let size = (ROW.0, ROW.1 * rows.len() as u32);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        for (outcomes, area) in rows.iter().zip(page.split_evenly((rows.len(), 1))) {
            draw_row(outcomes, &area)?;
        }
        page.present()?;
        drop(page);
        self.draft.write_all(svg.as_bytes())?;
        self.draft.persist(&self.path)?;
        Ok(())
    }
}

fn draw_row(outcomes: &[Outcome], area: &DrawingArea<SVGBackend, Shift>) -> Result<()> {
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
        let mut chart = ChartBuilder::on(&area)
            .caption(title, (FONT, 22))
            .margin(16)
            .margin_right(32)
            .x_label_area_size(40)
            .y_label_area_size(70)
            .build_cartesian_2d((1.0..right).log_scale(), bytes)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("iteration").y_desc("live memory gained since the start");
        mesh.x_label_formatter(&|x| format!("{x:.0}")).y_label_formatter(&spell_bytes);
        mesh.label_style((FONT, 15)).max_light_lines(0).bold_line_style(BLACK.mix(0.08)).draw()?;
        for (index, (name, points)) in lines.iter().enumerate() {
            let hue = (0.6 + index as f64 / lines.len() as f64).fract();
            let style = HSLColor(hue, 0.7, [0.35, 0.55][index % 2]).stroke_width(2);
            chart
                .draw_series(LineSeries::new(points.iter().copied(), style))?
                .label(*name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).label_font((FONT, 15)).draw()?;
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

//! Solves many small fits with equality constraints, by Newton's method on the sparse KKT system.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use burn::prelude::*;
use clap::Parser;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use reburn_examples::picture::{self, Mark, Panel};
use reburn_examples::tracking::{self, Fit, Path, Tracker, WIDTH};
use reburn_examples::{CommonArgs, exit_code, prepare_folder, progress_bar, say};
use serde_json::json;

/// Fits a car's path to noisy sightings, subject to how a car can move, for one random path after
/// another. Each fit stops when it converges, or after --steps of Newton's method.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    common: CommonArgs<30>,
    /// The number of fits
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    solves: u32,
    /// The sightings of each path. Each adds five unknowns and three constraints
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(3..=10_000))]
    sightings: u16,
    /// The folder for the picture
    #[arg(long, default_value = "out/constrained")]
    out: PathBuf,
}

fn run(args: &Args, device: &Device) -> Result<()> {
    prepare_folder(&args.out)?;
    let (started, times, solves) = (Instant::now(), usize::from(args.sightings), args.solves);
    let mut tracker = Tracker::new(times, device)?;
    let ready = started.elapsed().as_secs_f64();

    let (mut rng, bar) = (Pcg64::seed_from_u64(args.common.seed), progress_bar(solves as usize));
    let (mut converged, mut steps, mut worst, mut first) = (0, 0, 0.0_f64, None);
    for _ in 0..solves {
        let paths = tracking::draw(times, &mut rng);
        let fit = tracker.fit(&paths[1], args.common.steps)?;
        converged += u32::from(fit.converged);
        steps += fit.residuals.len() - 1;
        worst = std::cmp::max_by(worst, fit.residuals[fit.residuals.len() - 1], f64::total_cmp);
        first.get_or_insert((paths, fit));
        bar.inc(1);
    }
    let seconds = started.elapsed().as_secs_f64();
    drop(bar);

    let (rate, steps) = (f64::from(solves) / (seconds - ready), steps as f64 / f64::from(solves));
    say!("Ready in {ready:.3} s, for {} unknowns.", WIDTH * times)?;
    say!("{converged} of {solves} fits converged, in {steps:.1} steps on average.")?;
    say!("The worst residual is {worst:.1e}. That makes {rate:.0} solves a second.")?;
    let (paths, fit) = first.expect("there is a solve");
    picture::save(&args.out.join("path.svg"), &panels(&paths, &fit))?;
    let results = json!({
        "solves": solves, "converged": converged, "worst_residual": worst,
        "solves_per_second": rate, "steps_per_solve": steps, "ready_seconds": ready,
    });
    args.common.report(seconds, results)
}

fn panels([path, sightings]: &[Path; 2], fit: &Fit) -> [Panel; 3] {
    let axis = |path: &Path, i: usize| path.iter().map(|at| at[i]).collect::<Vec<_>>();
    let found = |i: usize| fit.unknowns.iter().skip(i).step_by(WIDTH).copied().collect::<Vec<_>>();
    [
        Panel::new("The first path", "x", "y")
            .series("truth", Mark::Truth, &axis(path, 0), &axis(path, 1))
            .series("sightings", Mark::Dots, &axis(sightings, 0), &axis(sightings, 1))
            .series("fit", Mark::Line, &found(0), &found(1)),
        Panel::new("Its controls", "time", "value")
            .sequence("speed", Mark::Line, &found(3))
            .sequence("turn", Mark::Line, &found(4)),
        Panel::new("Newton's method", "step", "KKT residual").logarithmic().sequence(
            "",
            Mark::Line,
            &fit.residuals,
        ),
    ]
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}

//! Times this program and another build of it in turns, so that both meet the same load.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use reburn_examples::say;

use crate::catalogue::Entry;
use crate::report::{Row, columns, digits};
use crate::timing::median;

/// Prints a line for each workload, with this build's time over the other's. Both get `flags`.
pub fn run(other: &Path, entries: &[&Entry], rounds: u16, flags: &[String]) -> Result<()> {
    let programs = [env::current_exe()?, std::path::absolute(other)?];
    let titles = ["this ms", "other ms", "ratio", "least", "greatest"];
    say!("{:<22}{}", "workload", columns(titles))?;
    for entry in entries {
        let times = alternate(rounds, |side| time(&programs[side], entry.name, flags))?;
        let milliseconds =
            |side: usize| median(times.iter().map(|pair| 1e3 * pair[side]).collect());
        let mut ratios: Vec<_> = times.iter().map(|[this, other]| this / other).collect();
        ratios.sort_by(f64::total_cmp);
        let (least, greatest) = (ratios[0], ratios[ratios.len() - 1]);
        let times = columns([0, 1].map(milliseconds).map(digits));
        let ratios = columns([median(ratios), least, greatest].map(|ratio| format!("{ratio:.3}")));
        say!("{:<22}{times}{ratios}", entry.name)?;
    }
    Ok(())
}

/// Both sides' times in each round. They take turns to go first, so that a drift favours neither.
fn alternate(rounds: u16, mut time: impl FnMut(usize) -> Result<f64>) -> Result<Vec<[f64; 2]>> {
    let round = |round: usize| {
        let mut times = [0.0; 2];
        for side in [round % 2, 1 - round % 2] {
            times[side] = time(side)?;
        }
        Ok(times)
    };
    (0..rounds.into()).map(round).collect()
}

/// One workload's median time, in a process of its own.
fn time(program: &Path, workload: &str, flags: &[String]) -> Result<f64> {
    let mut command = Command::new(program);
    command.args([workload, "--json"]).args(flags).stdin(Stdio::null());
    let output = command.output().with_context(|| format!("{command:?} did not start"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed ({}): {complaint}", output.status);
    // Plain burn's row may follow.
    let first = output.stdout.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let row: Row = serde_json::from_slice(first)
        .with_context(|| format!("{command:?} printed no timing; give another build of `bench`"))?;
    Ok(row.median_s)
}

#[cfg(test)]
mod tests {
    use super::alternate;

    #[test]
    fn each_side_goes_first_in_turn_and_keeps_its_own_times() {
        let mut clock = 0.0;
        let tick = |side| {
            clock += 1.0;
            Ok(clock + 10.0 * side as f64)
        };
        assert_eq!(alternate(3, tick).unwrap(), [[1.0, 12.0], [4.0, 13.0], [5.0, 16.0]]);
    }
}

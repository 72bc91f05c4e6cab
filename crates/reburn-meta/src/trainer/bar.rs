//! The progress bar.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{LogEntry, TrainerConfig};
use crate::Score;

pub(super) fn new(name: &str, config: &TrainerConfig, done: usize) -> ProgressBar {
    if !config.progress {
        return ProgressBar::hidden();
    }
    let template = "{prefix} {bar:30} {human_pos}/{human_len}, {eta} left  {msg}";
    let bar = ProgressBar::new(config.steps as u64)
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_prefix(name.to_owned())
        .with_position(done as u64)
        .with_finish(ProgressFinish::Abandon);
    bar.reset_eta();
    bar
}

/// The latest loss and validation.
pub(super) fn summary(history: &[LogEntry]) -> String {
    let loss = history.last().map(|entry| format!("loss {:.4}", entry.loss)).unwrap_or_default();
    match history.iter().rev().find_map(|entry| entry.validation) {
        Some(Score { accuracy: Some(accuracy), .. }) => {
            format!("{loss}, validation accuracy {accuracy}")
        }
        Some(score) => format!("{loss}, validation {}", score.loss),
        None => loss,
    }
}

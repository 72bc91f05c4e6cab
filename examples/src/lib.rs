//! What reburn's example programs share: flags, pictures, and the numerical methods that surround
//! their derivatives. The programs themselves are in `src/bin`. Those that download, `omniglot` and
//! `intents`, are packages of their own.

pub mod burgers;
pub mod cache;
mod console;
pub mod dice;
mod flags;
mod host;
pub mod meter;
pub mod optimize;
mod output;
pub mod page;
pub mod picture;
mod run;
pub mod tracking;
mod training;

pub use console::exit_code;
pub use flags::{Backend, CommonArgs, ComputeArgs, EngineChoice, require_memory};
pub use host::{values, vector};
pub use output::{prepare_folder, progress_bar};
pub use run::RunArgs;
pub use training::{Recipe, TrainingArgs, fit_until_interrupted, in_groups, positive};

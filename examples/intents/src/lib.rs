//! Few-shot intent classification with a pretrained text encoder: the parts of the `intents`
//! program, which is in `src/bin`.
//!
//! | To | Use |
//! |---|---|
//! | read labelled sentences, and draw episodes of them | [`Table`], [`Split`], [`Episodes`] |
//! | load an encoder, tokenize and embed | [`Pretrained`] |
//! | meta-train its [`Adapters`], and score them | [`FewShot`] |
//! | answer queries, on any number of threads | [`Classifier`] |

mod classifier;
mod encoder;
mod episodes;
mod few_shot;
mod maml;
mod packing;
mod pretrained;
mod source;
mod table;
mod text;

pub use classifier::Classifier;
pub use encoder::Adapters;
pub use episodes::{Episode, Episodes, Split};
pub use few_shot::{Accuracy, FewShot};
pub use packing::Sentences;
pub use pretrained::{Pretrained, Tokens};
pub use source::DEFAULT_MODEL;
pub use table::{Columns, Table};
pub use text::{Line, printable, read_lines};

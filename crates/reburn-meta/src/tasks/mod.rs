//! Seeded N-way K-shot tasks, over any burn `Dataset` or a folder of images for each class.
//!
//! [`Classes`] holds examples by class and splits them. [`Episodes`] draws batches of
//! [`Tasks`](crate::Tasks) from them; batch `n` depends on the seed and `n` alone, so a resumed run
//! sees the tasks that an unbroken one would. For text, or any other input that is a tree of tensors, use
//! [`Classes::from_items`] and [`EpisodesConfig::init_with`].
//!
//! ```
//! use burn::data::dataset::InMemDataset;
//! use burn::prelude::*;
//! use reburn_meta::tasks::{Classes, EpisodesConfig};
//!
//! # let device = reburn_test_support::flex();
//! // Twenty classes of six examples, each of three features.
//! let dataset = InMemDataset::new((0..120).map(|i| (i % 20, [i as f32; 3])).collect());
//! let classes = Classes::from_dataset(&dataset, |(label, features)| (label, features.into()))?;
//! let (test, train) = classes.split(5, 0)?;
//! assert_eq!((test.len(), train.len()), (5, 15));
//!
//! let episodes = EpisodesConfig::new(5, 1).with_queries(4).with_seed(7).init::<2>(&train, &device)?;
//! let task = episodes.batch(0, 32).get(0);
//! assert_eq!(task.support.0.dims(), [5, 3]);
//! assert_eq!(task.query.0.dims(), [20, 3]);
//! # Ok::<(), reburn_meta::tasks::TasksError>(())
//! ```

mod classes;
mod draw;
mod episodes;
mod error;
mod images;
mod trees;

pub use classes::Classes;
pub use episodes::{Episodes, EpisodesConfig, task_seed};
pub use error::TasksError;
pub use images::{Channels, ImageFolderConfig};
pub use trees::TreeEpisodes;

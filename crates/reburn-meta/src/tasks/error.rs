//! Why classes could not be read, split or sampled.

use std::error::Error;
use std::path::PathBuf;

use crate::limit::excess;

pub(super) type Cause = Box<dyn Error + Send + Sync>;

/// Why classes could not be read, split or sampled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TasksError {
    /// A setting is out of range.
    #[error("tasks: {name} is 0; it must be at least 1")]
    #[non_exhaustive]
    ZeroSetting {
        /// The setting.
        name: &'static str,
    },
    /// A file or folder could not be opened.
    #[error("tasks: cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// A zip archive is truncated or corrupt.
    #[error("tasks: {} is not a readable zip archive ({cause}); replace or remove it", path.display())]
    #[non_exhaustive]
    BrokenArchive {
        /// The archive.
        path: PathBuf,
        /// What was wrong with it.
        cause: Cause,
    },
    /// An image could not be decoded.
    #[error(
        "tasks: cannot decode the image {} ({cause}); replace it with a PNG or JPEG, or remove it",
        path.display()
    )]
    #[non_exhaustive]
    BrokenImage {
        /// The image. For one in an archive, the archive's path followed by the entry's.
        path: PathBuf,
        /// What was wrong with it.
        cause: Cause,
    },
    /// A folder or archive holds no images.
    #[error(
        "tasks: found no images in {}; expected a folder or zip archive with one folder of PNG or \
         JPEG files for each class",
        path.display()
    )]
    #[non_exhaustive]
    NoImages {
        /// Where the search started.
        path: PathBuf,
    },
    /// A dataset failed to give an item.
    #[error("tasks: cannot get item {index} of the dataset: {cause}")]
    #[non_exhaustive]
    BrokenItem {
        /// The item's index.
        index: usize,
        /// The dataset's error.
        cause: Cause,
    },
    /// Examples differ in shape, so they cannot share a batch.
    #[error(
        "tasks: item {index} has shape {found:?}, but the first has {expected:?}; resize or pad \
         the items to one shape"
    )]
    #[non_exhaustive]
    MixedShapes {
        /// The item's index.
        index: usize,
        /// The item's shape.
        found: Vec<usize>,
        /// The first item's shape.
        expected: Vec<usize>,
    },
    /// The tensors asked for have the wrong rank for the examples.
    #[error(
        "tasks: a set of examples of shape {shape:?} is a tensor of rank {}, not {rank}; ask for \
         that rank",
        shape.len() + 1
    )]
    #[non_exhaustive]
    WrongRank {
        /// One example's shape.
        shape: Vec<usize>,
        /// The rank asked for.
        rank: usize,
    },
    /// Rotation was asked of examples that a quarter turn would reshape.
    #[error(
        "tasks: rotation needs examples whose last two axes are equal, but their shape is \
         {shape:?}; make them square, or turn rotations off"
    )]
    #[non_exhaustive]
    NotSquare {
        /// One example's shape.
        shape: Vec<usize>,
    },
    /// A split or an episode needs more classes than there are.
    #[error(
        "tasks: {operation} needs {needed} classes, but there are {found}; add classes or ask for \
         fewer"
    )]
    #[non_exhaustive]
    TooFewClasses {
        /// What needed them.
        operation: &'static str,
        /// How many it needed.
        needed: usize,
        /// How many there are.
        found: usize,
    },
    /// A class cannot fill a support set and a query set.
    #[error(
        "tasks: class \"{class}\" has {found} examples, but a task takes {needed} (shots and \
         queries); ask for fewer, or drop small classes with `Classes::retain`"
    )]
    #[non_exhaustive]
    TooFewExamples {
        /// The class's name.
        class: String,
        /// Shots plus queries.
        needed: usize,
        /// How many examples it has.
        found: usize,
    },
    /// A sound file is in a form that can't be read.
    #[error("tasks: cannot read {}: {problem}", path.display())]
    #[non_exhaustive]
    Unsupported {
        /// The file. For one in an archive, the archive's path followed by the entry's.
        path: PathBuf,
        /// What its form is, and what to do.
        problem: String,
    },
    /// Folders could be read as classes in more than one way.
    #[error("tasks: cannot tell what class {} is: {problem}", path.display())]
    #[non_exhaustive]
    Doubtful {
        /// The folder.
        path: PathBuf,
        /// What is in doubt, and what to do.
        problem: String,
    },
    /// What was asked for is past the memory limit.
    #[error("tasks: {problem}; ask for fewer, or smaller ones")]
    #[non_exhaustive]
    TooLarge {
        /// What it is, its size and the limit.
        problem: String,
    },
    /// The settings of episodes don't fit each other, or the items.
    #[error("tasks: {problem}")]
    #[non_exhaustive]
    Unfit {
        /// What doesn't fit, and what to do.
        problem: String,
    },
}

#[cfg(not(feature = "zip"))]
impl TasksError {
    pub(super) fn needs_feature(path: &std::path::Path, feature: &str) -> Self {
        let problem = format!(
            "this program was built without the feature `{feature}` of reburn or reburn-meta; add it \
             in Cargo.toml, or leave the default features on"
        );
        Self::Unsupported { path: path.to_owned(), problem }
    }
}

/// Refuses `count` things of a shape, with so many bytes to an element, if they can't fit.
pub(super) fn require_room(
    things: &str,
    count: usize,
    shape: &[usize],
    element: usize,
) -> Result<(), TasksError> {
    excess(&[&[count, element], shape].concat()).map_or(Ok(()), |excess| {
        let problem = format!("{count} {things} of shape {shape:?} {excess}");
        Err(TasksError::TooLarge { problem })
    })
}

/// Refuses the first of the named settings that is zero.
pub(super) fn require_nonzero(settings: &[(&'static str, usize)]) -> Result<(), TasksError> {
    match settings.iter().find(|(_, value)| *value == 0) {
        Some(&(name, _)) => Err(TasksError::ZeroSetting { name }),
        None => Ok(()),
    }
}

//! Finds, reads and splits the characters.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use reburn::meta::tasks::{Channels, Classes, ImageFolderConfig};
use reburn_examples::{cache, note};

use crate::download::fetch_zip;

const PUBLISHED_AT: &str = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python";
const ARCHIVES: [&str; 2] = ["images_background.zip", "images_evaluation.zip"];
/// The drawings of each character.
pub const DRAWINGS: usize = 20;
/// The MAML paper's height and width of a drawing.
pub const SIDE: usize = 28;

#[derive(Args)]
#[command(next_help_heading = "Data")]
pub struct DataArgs {
    /// A folder of Omniglot's zips, one zip, or unpacked folders [default: the user's cache folder]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// First fetch the two published archives (14 MB) into that folder, if they are not there
    #[arg(long)]
    download: bool,
    /// The address of the folder that --download fetches from
    #[arg(long, value_name = "URL", default_value = PUBLISHED_AT, requires = "download")]
    base_url: String,
}

/// Three sets that share no character.
pub struct Characters {
    pub train: Classes,
    pub validation: Classes,
    pub test: Classes,
}

impl Characters {
    /// Identifies the split, so that a run can't be resumed with its training characters on test.
    pub fn fingerprint(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        self.train.iter().for_each(|(name, _)| hasher.update(name.as_bytes()));
        hasher.finalize()
    }
}

impl DataArgs {
    /// Reads the characters that have at least `drawings` drawings, and splits them so that each
    /// set can fill a task of `ways`.
    pub fn load(&self, ways: usize, drawings: usize) -> Result<Characters> {
        let path = self.locate()?;
        let images = ImageFolderConfig::new([SIDE, SIDE]).with_channels(Channels::Ink);
        let mut all = images.with_name_depth(2).load(&path)?;
        if let Some((name, count)) = all.iter().find(|(_, count)| *count > DRAWINGS) {
            bail!(
                "the folders named {name} in {} hold {count} different drawings, but a character \
                 has {DRAWINGS}; lay the data out so that each path ends in ALPHABET/CHARACTER/FILE",
                path.display()
            );
        }

        let (found, most) = (all.len(), all.iter().map(|(_, count)| count).max().unwrap_or(0));
        ensure!(
            drawings <= most,
            "a task takes {drawings} drawings of each character (shots and queries), but no \
             character in {} has more than {most}; lower --shots, --test-shots, --queries or \
             --minibatches",
            path.display()
        );
        all.retain(|_, count| count >= drawings);
        if all.len() < found {
            let left_out = found - all.len();
            note!(
                "Leaving out {left_out} of {found} characters: a task takes {drawings} drawings."
            );
        }
        ensure!(
            all.len() >= 3 * ways,
            "too few classes: {ways}-way tasks need {} characters, {ways} each for training, \
             validation and testing, but {} has {}; lower --ways or add data",
            3 * ways,
            path.display(),
            all.len()
        );

        // The MAML paper tests on 423 of 1,623 characters; 100 of its other 1,200 validate here.
        // The split ignores --seed, so that no run's test characters are another's validation ones.
        let share = |of_1623: usize| (all.len() * of_1623 / 1623).max(ways);
        let (test, rest) = all.split(share(423), 0)?;
        let (validation, train) = rest.split(share(100), 0)?;
        Ok(Characters { train, validation, test })
    }

    fn locate(&self) -> Result<PathBuf> {
        let path = self.data.clone().or_else(|| cache::folder("omniglot"));
        let path = path.context("there is no cache folder; pass --data")?;
        if self.download {
            ARCHIVES.iter().try_for_each(|name| fetch_zip(&self.base_url, name, &path))?;
        }
        // An interrupted download leaves one archive of the two, which must not pass for the set.
        let whole = self.data.is_some() || ARCHIVES.iter().all(|name| path.join(name).exists());
        ensure!(
            whole && !matches!(path.try_exists(), Ok(false)),
            "Omniglot is not at {}; pass --download to fetch it, or get {} from \
             https://github.com/brendenlake/omniglot/tree/master/python and pass their folder as --data",
            path.display(),
            ARCHIVES.join(" and ")
        );
        let has =
            |name: &str| path.join(name).exists() || path.join(name).with_extension("").exists();
        if let [missing] = ARCHIVES.into_iter().filter(|name| !has(name)).collect::<Vec<_>>()[..] {
            note!("{} lacks {missing}, so it may be only part of Omniglot.", path.display());
        }
        Ok(path)
    }
}

//! From files to pixels, class by class.

#[cfg(feature = "zip")]
mod archive;
mod copies;
mod decode;
mod find;

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;

use self::copies::{Folder, Picture};
use self::find::ImageFile;
use super::{ImageFolderConfig, Pixels};
use crate::tasks::TasksError;
use crate::tasks::error::require_room;

/// The name and the images of each class under `path`, ordered by name.
pub(super) fn classes(
    config: &ImageFolderConfig,
    shape: &[usize],
    path: &Path,
) -> Result<Vec<(String, Vec<Pixels>)>, TasksError> {
    let files = without_strays(find::images(path)?)?;
    require_room("images", files.len(), shape, size_of::<u8>())?;
    let shared = shared_depth(&files);

    // Results are gathered before errors are looked at, so the error is always the first file's.
    let pictures: Vec<_> = files.par_iter().map(|file| picture(config, file)).collect();
    let mut folders = BTreeMap::<&[String], Folder>::new();
    for (file, picture) in files.iter().zip(pictures) {
        let depth = config.name_depth.unwrap_or((file.folder.len() - shared).max(1));
        let folder = folders.entry(&file.folder).or_insert_with(|| Folder {
            path: file.parent(),
            own_name: file.folder.last().cloned().unwrap_or_default(),
            class: file.folder[file.folder.len().saturating_sub(depth)..].join("/"),
            pictures: Vec::new(),
        });
        folder.pictures.push(picture?);
    }

    let class = |Folder { class, pictures, .. }| {
        (class, pictures.into_iter().map(|picture| picture.content.pixels).collect())
    };
    Ok(copies::classes(folders.into_values().collect())?.into_iter().map(class).collect())
}

pub(super) fn image(config: &ImageFolderConfig, path: &Path) -> Result<Pixels, TasksError> {
    Ok(picture(config, &ImageFile::alone(path))?.content.pixels)
}

fn picture(config: &ImageFolderConfig, file: &ImageFile) -> Result<Picture, TasksError> {
    let (content, format) = decode::content(&file.bytes()?, config.size, config.channels)
        .map_err(|cause| TasksError::BrokenImage { path: file.path.clone(), cause })?;
    Ok(Picture { stem: file.stem.to_lowercase(), format, content })
}

/// Leaves out the images beside the class folders, unless there are enough to be a class.
fn without_strays(files: Vec<ImageFile>) -> Result<Vec<ImageFile>, TasksError> {
    let shared = shared_depth(&files);
    let (strays, filed): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.folder.len() == shared);
    let mut sizes = BTreeMap::<&[String], usize>::new();
    filed.iter().for_each(|file| *sizes.entry(&file.folder).or_default() += 1);
    let Some(smallest) = sizes.into_values().min() else { return Ok(strays) };
    if strays.len() >= smallest.max(2) {
        let problem = format!(
            "it holds class folders, and also {} loose images, such as {}; move them into a class's \
             folder, or away",
            strays.len(),
            strays[0].path.display()
        );
        return Err(TasksError::Doubtful { path: strays[0].parent(), problem });
    }
    Ok(filed)
}

/// How many leading folders all the files have in common.
fn shared_depth(files: &[ImageFile]) -> usize {
    let in_common = |file: &ImageFile| {
        files[0].folder.iter().zip(&file.folder).take_while(|(a, b)| a == b).count()
    };
    files.iter().map(in_common).min().unwrap_or(0)
}

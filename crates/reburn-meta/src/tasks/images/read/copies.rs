//! Counts exact copies once, and refuses folders that may be copies.
//!
//! A class and its copy on the two sides of a split make a test score worthless, and two classes
//! taken for one make the labels wrong. How alike two pictures look can't tell these cases apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use image::ImageFormat;

use super::decode::Content;
use crate::tasks::TasksError;

/// A decoded file.
pub(super) struct Picture {
    /// The file's name in lower case, without its extension.
    pub stem: String,
    pub format: ImageFormat,
    pub content: Content,
}

/// The pictures of one folder, or of several that make one class.
pub(super) struct Folder {
    /// Where it is, for messages.
    pub path: PathBuf,
    /// The last part of that.
    pub own_name: String,
    pub class: String,
    pub pictures: Vec<Picture>,
}

/// A folder for each class, ordered by name.
pub(super) fn classes(folders: Vec<Folder>) -> Result<Vec<Folder>, TasksError> {
    refuse_exports(&folders)?;
    let mut pooled = BTreeMap::<String, Folder>::new();
    for folder in folders {
        match pooled.get_mut(&folder.class) {
            Some(first) => first.pictures.extend(folder.pictures),
            None => drop(pooled.insert(folder.class.clone(), folder)),
        }
    }
    let distinct = |folder: Folder| Folder { pictures: distinct(folder.pictures), ..folder };
    let classes = without_copies(pooled.into_values().map(distinct).collect());
    refuse_overlaps(&classes)?;
    Ok(classes)
}

/// Orders pictures by name, and keeps one of those that have the same name and content.
fn distinct(mut pictures: Vec<Picture>) -> Vec<Picture> {
    pictures.sort_by(|a, b| a.key().cmp(&b.key()));
    let mut kept = Vec::<Picture>::new();
    for picture in pictures {
        let is_kept = |stem| kept.binary_search_by(|it| it.key().cmp(&(stem, &picture.content)));
        // File managers name a duplicate of "a" "a copy", "a - Copy" or "a (1)".
        let origins = picture.stem.match_indices(' ').map(|(end, _)| &picture.stem[..end]);
        if !origins.chain([picture.stem.as_str()]).any(|stem| is_kept(stem).is_ok()) {
            kept.push(picture);
        }
    }
    kept
}

/// Keeps the first of folders that have the same name and the very same files.
fn without_copies(classes: Vec<Folder>) -> Vec<Folder> {
    let mut seen = BTreeSet::new();
    let is_first = classes.iter().map(|class| {
        seen.insert((&class.own_name, class.pictures.iter().map(Picture::key).collect::<Vec<_>>()))
    });
    let is_first: Vec<bool> = is_first.collect();
    classes.into_iter().zip(is_first).filter_map(|(class, first)| first.then_some(class)).collect()
}

fn refuse_overlaps(classes: &[Folder]) -> Result<(), TasksError> {
    let mut holders = HashMap::<&Content, BTreeSet<usize>>::new();
    for (index, class) in classes.iter().enumerate() {
        for picture in &class.pictures {
            holders.entry(&picture.content).or_default().insert(index);
        }
    }
    for (index, class) in classes.iter().enumerate() {
        let others = class.pictures.iter().flat_map(|picture| &holders[&picture.content]);
        if let Some((other, count)) = class.mostly_in(others.filter(|&&other| other != index)) {
            return Err(class.doubt(format!(
                "{count} of its {} pictures are also in {}, so they may be one class or two; move \
                 one of the folders away, or give both one name and pool them with \
                 `with_name_depth`",
                class.pictures.len(),
                classes[other].path.display()
            )));
        }
    }
    Ok(())
}

/// An export keeps the names of a folder and its files, and changes the format.
fn refuse_exports(folders: &[Folder]) -> Result<(), TasksError> {
    let mut holders = HashMap::<(&str, &str, ImageFormat), BTreeSet<usize>>::new();
    for (index, folder) in folders.iter().enumerate() {
        for Picture { stem, format, .. } in &folder.pictures {
            holders.entry((&folder.own_name, stem, *format)).or_default().insert(index);
        }
    }
    for folder in folders {
        let others = folder.pictures.iter().filter_map(|Picture { stem, format, .. }| {
            let is_png = *format == ImageFormat::Png;
            let other = if is_png { ImageFormat::Jpeg } else { ImageFormat::Png };
            holders.get(&(folder.own_name.as_str(), stem.as_str(), other))
        });
        if let Some((other, count)) = folder.mostly_in(others.flatten()) {
            return Err(folder.doubt(format!(
                "{count} of its {} pictures have a namesake of another format in {}, so they may be \
                 the same pictures twice; keep only the PNG or the JPEG files, or rename them if \
                 they differ",
                folder.pictures.len(),
                folders[other].path.display()
            )));
        }
    }
    Ok(())
}

impl Picture {
    fn key(&self) -> (&str, &Content) {
        (&self.stem, &self.content)
    }
}

impl Folder {
    /// The first folder that comes up for over half of the pictures, and for how many. Fewer are
    /// mistakes in the labels, which most data sets have.
    fn mostly_in<'a>(&self, holders: impl Iterator<Item = &'a usize>) -> Option<(usize, usize)> {
        let mut counts = BTreeMap::<usize, usize>::new();
        holders.for_each(|&holder| *counts.entry(holder).or_default() += 1);
        counts.into_iter().find(|(_, count)| 2 * count > self.pictures.len())
    }

    fn doubt(&self, problem: String) -> TasksError {
        TasksError::Doubtful { path: self.path.clone(), problem }
    }
}

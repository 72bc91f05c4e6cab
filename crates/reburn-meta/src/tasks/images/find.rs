//! Finds the image files in a folder and in its zip archives.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;
use zip::ZipArchive;

use crate::tasks::TasksError;

/// Formats that we cannot decode are listed too: an error is better than a class that is quietly
/// short of pictures.
const IMAGE_EXTENSIONS: &[&str] =
    &["png", "jpg", "jpeg", "jfif", "avif", "bmp", "gif", "heic", "tif", "tiff", "webp"];

/// No entry is inflated past this, whatever size the archive claims for it.
const MAX_ENTRY_BYTES: u64 = 512 << 20;

type Archive = Arc<Mutex<ZipArchive<BufReader<File>>>>;

/// An image on disk or in an archive.
pub(super) struct ImageFile {
    /// Where it is, for messages.
    pub path: PathBuf,
    /// The folders above it, outermost first. An archive counts as a folder named by its stem.
    pub folder: Vec<String>,
    /// Its name without the extension.
    pub stem: String,
    entry: Option<(Archive, usize)>,
}

impl ImageFile {
    pub fn bytes(&self) -> Result<Vec<u8>, Box<dyn Error + Send + Sync>> {
        let Some((archive, index)) = &self.entry else { return Ok(fs::read(&self.path)?) };
        let mut archive = archive.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = Vec::new();
        archive.by_index(*index)?.take(MAX_ENTRY_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// The images under `root`, in an order that does not depend on the file system. There is at least
/// one.
pub(super) fn images(root: &Path) -> Result<Vec<ImageFile>, TasksError> {
    // A class's name may reach above the root, and must not depend on how the root was spelt.
    let absolute = root.canonicalize().map_err(|cause| unreadable(root, cause))?;
    let mut files = Vec::new();
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        walk.filter_entry(|e| e.depth() == 0 || !is_litter(&e.file_name().to_string_lossy()))
    {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let hidden = path.file_name().is_some_and(|n| is_litter(&n.to_string_lossy()));
                match error.into_io_error() {
                    Some(cause) if !hidden => return Err(unreadable(&path, cause)),
                    // A hidden link to nowhere, or a link to a folder that we are already in.
                    _ => continue,
                }
            }
        };
        if !entry.file_type().is_file() {
            continue;
        }
        let path = entry.path();
        let mut folder = names(&absolute);
        folder.extend(names(path.strip_prefix(root).unwrap_or(path)));
        let (stem, extension) = split_name(&folder.pop().unwrap_or_default());
        if IMAGE_EXTENSIONS.contains(&extension.as_str()) {
            files.push(ImageFile { path: path.to_owned(), folder, stem, entry: None });
        } else if extension == "zip" || entry.depth() == 0 {
            folder.push(stem);
            add_archive(path, &folder, &mut files)?;
        }
    }
    if files.is_empty() {
        return Err(TasksError::NoImages { path: root.to_owned() });
    }
    Ok(files)
}

fn add_archive(
    path: &Path,
    above: &[String],
    files: &mut Vec<ImageFile>,
) -> Result<(), TasksError> {
    let broken =
        |cause| TasksError::BrokenArchive { path: path.to_owned(), cause: Box::new(cause) };
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(broken)?;
    let mut entries = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(broken)?;
        if entry.is_file() {
            // macOS writes UTF-8 names without the flag that says so.
            let name = str::from_utf8(entry.name_raw()).unwrap_or(entry.name());
            entries.push((name.replace('\\', "/"), index));
        }
    }
    entries.sort();

    let archive = Arc::new(Mutex::new(archive));
    for (name, index) in entries {
        let mut inner = names(Path::new(&name));
        if inner.iter().any(|name| is_litter(name)) {
            continue;
        }
        let (stem, extension) = split_name(&inner.pop().unwrap_or_default());
        if IMAGE_EXTENSIONS.contains(&extension.as_str()) {
            files.push(ImageFile {
                path: path.join(name.trim_start_matches('/')),
                folder: [above, &inner].concat(),
                stem,
                entry: Some((archive.clone(), index)),
            });
        }
    }
    Ok(())
}

/// What file managers and archivers leave behind.
fn is_litter(name: &str) -> bool {
    name.starts_with('.') || ["__MACOSX", "@eaDir", "$RECYCLE.BIN"].contains(&name)
}

/// A path's components, with accents composed: macOS decomposes them and other systems don't.
fn names(path: &Path) -> Vec<String> {
    let name = |component| match component {
        Component::Normal(name) => Some(name.to_string_lossy().nfc().collect()),
        _ => None,
    };
    path.components().filter_map(name).collect()
}

/// A file name's stem, and its extension in lower case.
fn split_name(name: &str) -> (String, String) {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem.to_owned(), extension.to_lowercase())
}

fn unreadable(path: &Path, cause: io::Error) -> TasksError {
    TasksError::Unreadable { path: path.to_owned(), cause }
}

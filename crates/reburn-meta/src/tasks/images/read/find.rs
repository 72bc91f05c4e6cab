//! Finds the image files in a folder and in its zip archives.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use image::ImageFormat;
use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;

#[cfg(feature = "zip")]
use super::archive::add_archive;
use crate::tasks::TasksError;

/// Formats that we cannot decode are listed too: an error is better than a class that is quietly
/// short of pictures, or missing. Icons are left out, since Windows puts them in folders.
const IMAGE_EXTENSIONS: &[&str] = &[
    "png", "apng", "jpg", "jpeg", "jpe", "jfif", "arw", "avif", "bmp", "cr2", "cr3", "dcm", "dds",
    "dng", "exr", "gif", "hdr", "heic", "heif", "j2k", "jp2", "jxl", "nef", "orf", "pam", "pbm",
    "pcx", "pgm", "pnm", "ppm", "psd", "qoi", "raf", "rw2", "svg", "tga", "tif", "tiff", "webp",
];

/// Archives, which may hide classes. Only a zip that is not inside another can be opened.
const ARCHIVE_EXTENSIONS: &[&str] = &["zip", "7z", "rar", "tar", "tbz2", "tgz", "txz"];

/// The length of PNG's signature. JPEG's is shorter.
const SIGNATURE_BYTES: u64 = 8;

/// No file is read or inflated past this, whatever size an archive claims for it.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// Reads the first bytes of a file in an archive, up to a limit.
type Entry = Box<dyn Fn(u64) -> io::Result<Vec<u8>> + Send + Sync>;

/// An image on disk or in an archive.
pub(super) struct ImageFile {
    /// Where it is, for messages.
    pub path: PathBuf,
    /// The folders above it, outermost first. An archive counts as a folder named by its stem.
    pub folder: Vec<String>,
    /// Its name without the extension.
    pub stem: String,
    pub entry: Option<Entry>,
}

impl ImageFile {
    /// A file that belongs to no class.
    pub fn alone(path: &Path) -> Self {
        Self { path: path.to_owned(), folder: Vec::new(), stem: String::new(), entry: None }
    }

    /// Its first bytes, up to a limit.
    fn read(&self, limit: u64) -> Result<Vec<u8>, TasksError> {
        if let Some(entry) = &self.entry {
            return entry(limit).map_err(|cause| TasksError::BrokenImage {
                path: self.path.clone(),
                cause: format!("the archive is damaged there: {cause}").into(),
            });
        }
        let read = File::open(&self.path).and_then(|file| first_bytes(file, limit));
        read.map_err(|cause| unreadable(&self.path, cause))
    }

    pub fn parent(&self) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).to_owned()
    }

    pub fn bytes(&self) -> Result<Vec<u8>, TasksError> {
        self.read(MAX_FILE_BYTES)
    }
}

/// What a search has met so far.
#[derive(Default)]
pub(super) struct Found {
    images: Vec<ImageFile>,
    /// The archives that weren't opened.
    closed: Vec<ImageFile>,
}

impl Found {
    pub fn add(&mut self, file: ImageFile, extension: &str) -> Result<(), TasksError> {
        let starts_as_image = |bytes: Vec<u8>| {
            matches!(image::guess_format(&bytes), Ok(ImageFormat::Png | ImageFormat::Jpeg))
        };
        if IMAGE_EXTENSIONS.contains(&extension) {
            self.images.push(file);
        } else if ARCHIVE_EXTENSIONS.contains(&extension) || file.stem.ends_with(".tar") {
            self.closed.push(file);
        } else if starts_as_image(file.read(SIGNATURE_BYTES)?) {
            self.images.push(file);
        }
        Ok(())
    }

    /// A closed archive is passed over only if images were found in a folder of its name.
    fn into_images(self, root: &Path) -> Result<Vec<ImageFile>, TasksError> {
        for ImageFile { path, stem, .. } in self.closed {
            let name = stem.trim_end_matches(".tar");
            let mut folders = self.images.iter().flat_map(|image| &image.folder);
            if !folders.any(|folder| folder.eq_ignore_ascii_case(name)) {
                let problem = format!(
                    "it may hold classes, but only a zip archive that is not inside another can be \
                     opened; unpack it into a folder named {name}, or move it away"
                );
                return Err(TasksError::Unsupported { path, problem });
            }
        }
        if self.images.is_empty() {
            return Err(TasksError::NoImages { path: root.to_owned() });
        }
        Ok(self.images)
    }
}

/// The images under `root`, in an order that does not depend on the file system. There is at least
/// one.
pub(super) fn images(root: &Path) -> Result<Vec<ImageFile>, TasksError> {
    // A class's name may reach above the root, and must not depend on how the root was spelt.
    let absolute = root.canonicalize().map_err(|cause| unreadable(root, cause))?;
    let mut found = Found::default();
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
        if extension == "zip" || (entry.depth() == 0 && !IMAGE_EXTENSIONS.contains(&&*extension)) {
            folder.push(stem);
            add_archive(path, &folder, &mut found)?;
        } else {
            found
                .add(ImageFile { path: path.to_owned(), folder, stem, entry: None }, &extension)?;
        }
    }
    found.into_images(root)
}

#[cfg(not(feature = "zip"))]
fn add_archive(path: &Path, _: &[String], _: &mut Found) -> Result<(), TasksError> {
    Err(TasksError::needs_feature(path, "zip"))
}

pub(super) fn first_bytes(file: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What file managers and archivers leave behind.
pub(super) fn is_litter(name: &str) -> bool {
    name.starts_with('.') || ["__MACOSX", "@eaDir", "$RECYCLE.BIN"].contains(&name)
}

/// A path's components, with accents composed: macOS decomposes them and other systems don't.
pub(super) fn names(path: &Path) -> Vec<String> {
    let name = |component| match component {
        Component::Normal(name) => Some(name.to_string_lossy().nfc().collect()),
        _ => None,
    };
    path.components().filter_map(name).collect()
}

/// A file name's stem, and its extension in lower case.
pub(super) fn split_name(name: &str) -> (String, String) {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem.to_owned(), extension.to_lowercase())
}

pub(super) fn unreadable(path: &Path, cause: io::Error) -> TasksError {
    TasksError::Unreadable { path: path.to_owned(), cause }
}

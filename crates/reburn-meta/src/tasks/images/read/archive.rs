//! Finds the image files in a zip archive.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use zip::read::ZipFile;
use zip::{CompressionMethod, ZipArchive};

use super::find::{Found, ImageFile, first_bytes, is_litter, names, split_name, unreadable};
use crate::tasks::TasksError;

pub(super) fn add_archive(
    path: &Path,
    above: &[String],
    found: &mut Found,
) -> Result<(), TasksError> {
    let broken =
        |cause| TasksError::BrokenArchive { path: path.to_owned(), cause: Box::new(cause) };
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(broken)?;
    let mut entries = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(broken)?;
        if !entry.is_dir() {
            // macOS writes UTF-8 names without the flag that says so.
            let name = str::from_utf8(entry.name_raw()).unwrap_or(entry.name());
            entries.push((name.replace('\\', "/"), index, obstacle(&entry)));
        }
    }
    entries.sort();

    let archive = Arc::new(Mutex::new(archive));
    for (name, index, obstacle) in entries {
        let mut inner = names(Path::new(&name));
        if inner.iter().any(|name| is_litter(name)) {
            continue;
        }
        let (stem, extension) = split_name(&inner.pop().unwrap_or_default());
        let path = path.join(name.trim_start_matches('/'));
        if let Some(obstacle) = obstacle {
            let problem = format!("it is {obstacle}; unpack the archive, and load the folder");
            return Err(TasksError::Unsupported { path, problem });
        }
        let (folder, archive) = ([above, &inner].concat(), Arc::clone(&archive));
        let read = move |limit| {
            let mut archive = archive.lock().unwrap_or_else(PoisonError::into_inner);
            first_bytes(archive.by_index(index)?, limit)
        };
        found.add(ImageFile { path, folder, stem, entry: Some(Box::new(read)) }, &extension)?;
    }
    Ok(())
}

/// Why a sound entry can't be read, if it can't.
fn obstacle(entry: &ZipFile<impl Read>) -> Option<String> {
    const METHODS: [(CompressionMethod, &str); 6] = [
        (CompressionMethod::BZIP2, "bzip2"),
        (CompressionMethod::DEFLATE64, "Deflate64"),
        (CompressionMethod::LZMA, "LZMA"),
        (CompressionMethod::PPMD, "PPMd"),
        (CompressionMethod::XZ, "XZ"),
        (CompressionMethod::ZSTD, "Zstandard"),
    ];
    let method = entry.compression();
    if entry.encrypted() {
        Some("encrypted".into())
    } else if entry.is_symlink() {
        Some("a link".into())
    } else if zip::SUPPORTED_COMPRESSION_METHODS.contains(&method) {
        None
    } else {
        let name = METHODS.iter().find(|(known, _)| *known == method);
        let name = name.map_or("an unusual method", |(_, name)| name);
        Some(format!("compressed with {name}, and only Deflate can be read"))
    }
}

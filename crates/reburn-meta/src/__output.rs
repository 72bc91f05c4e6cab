//! Writing files.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// How the names of unfinished files start. They are hidden, so image folders skip them.
const UNFINISHED: &str = ".unfinished-";

/// Lets `write` fill a file beside `path`, and renames it only if that succeeds.
pub fn write_atomically<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // Opened by hand, since tempfile's own files are private to their owner.
    let create = |path: &Path| File::create_new(path);
    let mut file = tempfile::Builder::new().prefix(UNFINISHED).make_in(folder, create)?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}

/// Removes what killed writers left in a folder that nobody else is writing to.
pub(crate) fn remove_unfinished(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

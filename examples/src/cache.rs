//! Where downloads are kept.

use std::fs;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use reburn::meta::__output::write_atomically;

/// The folder of this name among reburn's in the user's cache, if the user has one.
pub fn folder(name: &str) -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("reburn").join(name))
}

/// Writes what was downloaded, and makes its folder.
///
/// Programs download into memory and check what arrived, so until this call a kill leaves nothing.
/// On Linux a kill during it leaves no part of a new file either.
///
/// # Errors
///
/// If the folder cannot be made or written to.
pub fn store(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        #[cfg(target_os = "linux")]
        if write_unnamed(folder, &path, bytes).is_ok() {
            return Ok(());
        }
        write_atomically(&path, |file| file.write_all(bytes))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Fills a file that has no name, and so ends with the process, and then names it. That fails if the
/// name is taken, and on file systems without such files.
#[cfg(target_os = "linux")]
fn write_unnamed(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};

    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(linkat(CWD, unnamed, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

//! Fetches zip archives.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use reburn::meta::__output::write_atomically;

use crate::{note, prepare_folder};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

/// Fetches `base_url/name` into `folder/name`, unless a sound archive is there already.
///
/// The archive gets its name only once all of it has arrived and its checksums hold. Until then it
/// is a hidden file, which image folders skip.
///
/// # Errors
///
/// If the transfer fails or stalls, what arrives is not a zip archive, or `folder` is not writable.
pub fn fetch_zip(base_url: &str, name: &str, folder: &Path) -> Result<()> {
    let path = folder.join(name);
    if fs::File::open(&path).is_ok_and(|file| verify(&file).is_ok()) {
        return Ok(());
    }
    let url = format!("{}/{name}", base_url.trim_end_matches('/'));
    note!("Downloading {url}");
    prepare_folder(folder)?;
    write_atomically(&path, |file| {
        receive(&url, file).and_then(|()| verify(file)).with_context(|| {
            format!("cannot download {url}; try again, or fetch it yourself and pass --data")
        })
    })
}

fn receive(url: &str, file: &mut fs::File) -> Result<()> {
    let config = ureq::Agent::config_builder().timeout_connect(PATIENCE).timeout_per_read(PATIENCE);
    let body = config.build().new_agent().get(url).call()?.into_body();
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta:>4}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    io::copy(&mut bar.with_style(style).wrap_read(body.into_reader()), file)?;
    Ok(())
}

/// A server that gives no length can stop early without an error, and a proxy can send a web page.
fn verify(file: &fs::File) -> Result<()> {
    let read_all = || -> zip::result::ZipResult<()> {
        let mut archive = zip::ZipArchive::new(io::BufReader::new(file))?;
        for index in 0..archive.len() {
            io::copy(&mut archive.by_index(index)?, &mut io::sink())?;
        }
        Ok(())
    };
    read_all().context("what arrived is not a whole zip archive")
}

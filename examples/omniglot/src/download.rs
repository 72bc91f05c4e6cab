//! Fetches zip archives.

use std::fs;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use reburn_examples::{cache, note};
use ureq::tls::{RootCerts, TlsConfig};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
/// A reply is held in memory. This is some twenty times the larger archive.
const MOST_BYTES: u64 = 200_000_000;

/// Fetches `base_url/name` into `folder/name`, unless a sound archive is there already. Nothing is
/// written until all of it has arrived and its checksums hold.
pub fn fetch_zip(base_url: &str, name: &str, folder: &Path) -> Result<()> {
    let path = folder.join(name);
    if fs::read(&path).is_ok_and(|archive| verify(&archive).is_ok()) {
        return Ok(());
    }
    let url = format!("{}/{name}", base_url.trim_end_matches('/'));
    note!("Downloading {url}");
    let archive = receive(&url).and_then(|archive| verify(&archive).map(|()| archive));
    let archive = archive.with_context(|| {
        format!("cannot download {url}; try again, or fetch it yourself and pass --data")
    })?;
    cache::store(&path, &archive)
}

fn receive(url: &str) -> Result<Vec<u8>> {
    // ureq's own list of authorities lacks those that a company's proxy or mirror is signed by.
    let trust = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder().timeout_connect(PATIENCE).timeout_per_read(PATIENCE);
    let body = config.tls_config(trust).build().new_agent().get(url).call()?.into_body();
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta:>4}")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let (reader, mut bytes) = (body.into_with_config().limit(MOST_BYTES).reader(), Vec::new());
    bar.with_style(style).wrap_read(reader).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A server that gives no length can stop early without an error, and a proxy can send a web page.
fn verify(archive: &[u8]) -> Result<()> {
    let read_all = || -> zip::result::ZipResult<()> {
        let mut archive = zip::ZipArchive::new(Cursor::new(archive))?;
        for index in 0..archive.len() {
            io::copy(&mut archive.by_index(index)?, &mut io::sink())?;
        }
        Ok(())
    };
    read_all().context("what arrived is not a whole zip archive")
}

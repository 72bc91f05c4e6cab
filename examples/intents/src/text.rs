//! Reading text files, and showing what they held.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// A sentence, and where it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// The line of the file on which it starts, from 1.
    pub number: usize,
    /// The sentence, without the space around it.
    pub text: String,
}

/// The lines of a file that are not blank.
///
/// # Errors
///
/// If the file can't be read, is not UTF-8, or has no such line.
pub fn read_lines(path: &Path) -> Result<Vec<Line>> {
    let content = read(path)?;
    let filled = content.lines().map(str::trim).zip(1..).filter(|(text, _)| !text.is_empty());
    let lines: Vec<_> = filled.map(|(text, number)| Line { number, text: text.into() }).collect();
    if lines.is_empty() {
        bail!("{} is empty; give one sentence on each line", path.display());
    }
    Ok(lines)
}

/// A file's text, without a byte-order mark, and with every line ended by `\n`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    match str::from_utf8(&bytes) {
        // UTF-16 and many binary files pass for UTF-8 that is full of zeros.
        Ok(text) if !text.contains('\0') => {
            Ok(text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => bail!(
            "{} is not in the UTF-8 encoding, or holds a zero byte; save it again as UTF-8, which \
             a spreadsheet calls \"CSV UTF-8\"",
            path.display()
        ),
    }
}

/// A user's text as one line that is safe to print: tabs, line breaks and a terminal's escape
/// sequences are spelled out.
///
/// ```
/// assert_eq!(reburn_intents::printable("£5\tplease"), r"£5\tplease");
/// ```
pub fn printable(text: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(spell).collect()
}

/// The start of a user's text, in quotes, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    /// Enough to find the place, and short enough for one line.
    const CHARACTERS: usize = 60;
    match text.char_indices().nth(CHARACTERS) {
        Some((end, _)) => format!("`{}…`", printable(&text[..end])),
        None => format!("`{}`", printable(text)),
    }
}

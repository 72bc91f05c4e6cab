//! Text in a picture. The viewer chooses the font, so room is left for a wide one.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// The size of labels, as plotters counts it.
pub(super) const LABEL: u32 = 14;
/// The size of titles.
pub(super) const TITLE: u32 = 18;

/// plotters divides a size by this to get an em in pixels.
const SIZE_PER_EM: f64 = 1.24;

/// Text of this size, centred on its point's height.
pub(super) fn style(size: u32, align: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size)).pos(Pos::new(align, VPos::Center))
}

/// At least the width of the text, in pixels.
pub(super) fn width(text: &str, size: u32) -> i32 {
    text.chars().map(|c| advance(c, size)).sum::<f64>().ceil() as i32
}

/// The text as one line of at most `room` pixels. If it is longer, its middle gives way to an
/// ellipsis, since names that are alike tend to differ at one end.
pub(super) fn fit(text: &str, size: u32, room: i32) -> String {
    let text = text.replace(is_unprintable, "\u{fffd}");
    if width(&text, size) <= room {
        return text;
    }
    let half = (f64::from(room) - advance('…', size)) / 2.0;
    let fitting = |chars: &mut dyn Iterator<Item = char>| {
        let mut used = 0.0;
        let fits = |&c: &char| {
            used += advance(c, size);
            used <= half
        };
        chars.take_while(fits).map(char::len_utf8).sum::<usize>()
    };
    let (head, tail) = (fitting(&mut text.chars()), fitting(&mut text.chars().rev()));
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

/// What XML can't hold even escaped, and what breaks a line. plotters escapes the rest.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}')
}

/// The widths are those of DejaVu Sans, the widest of the usual fonts, rounded up by kind.
fn advance(c: char, size: u32) -> f64 {
    let ems = match c {
        ' ' | '(' | ')' | ','..='/' | ':' | ';' | 'I' | 'f' | 'i' | 'j' | 'l' | 'r' | 't' => 0.42,
        'M' | 'W' | 'm' | 'w' => 1.0,
        '0'..='9' | 'a'..='z' => 0.64,
        'A'..='Z' => 0.79,
        ..='\u{7f}' => 1.0,
        // Emoji are the widest.
        '\u{2600}'..='\u{27bf}' | '\u{10000}'.. => 1.3,
        _ => 1.1,
    };
    ems * f64::from(size) / SIZE_PER_EM
}

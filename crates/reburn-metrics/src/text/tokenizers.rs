//! The rules by which the tools of machine translation put spaces between tokens.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

/// How [`SacreBleu`](super::SacreBleu) finds the words of a text.
///
/// For a tokenizer that needs a dictionary or a model, such as MeCab or SentencePiece, join its tokens
/// with spaces and choose `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum BleuTokenizer {
    /// White space alone parts words: `none` in `sacrebleu`.
    None,
    /// ASCII punctuation is set apart, but within numbers and words such as "it's": `13a`.
    Mteval13a,
    /// Unicode's punctuation and symbols are set apart, but within numbers: `intl`.
    International,
    /// Each Chinese character is a word, and ASCII punctuation is set apart: `zh`.
    Chinese,
    /// Each character is a word: `char`.
    Characters,
}

impl BleuTokenizer {
    /// The text with white space between its tokens.
    pub(super) fn apply(self, text: Cow<str>) -> Cow<str> {
        match self {
            Self::None => text,
            Self::Mteval13a => {
                let text = unescaped(text.replace("<skipped>", "").replace("-\n", ""));
                STOPS.apply(SYMBOLS.apply(format!(" {text} "))).into()
            }
            Self::International => INTERNATIONAL.apply(text.into_owned()).into(),
            Self::Chinese => STOPS.apply(SYMBOLS.apply(apart(text.trim(), is_chinese))).into(),
            Self::Characters => apart(&text, |_| true).into(),
        }
    }
}

/// Patterns and their replacements, which are applied one after another.
pub(super) struct Rules(Vec<(Regex, &'static str)>);

impl Rules {
    pub(super) fn new(rules: &[(&str, &'static str)]) -> Self {
        let compiled = |&(pattern, by)| (Regex::new(pattern).expect("the pattern is valid"), by);
        Self(rules.iter().map(compiled).collect())
    }

    pub(super) fn apply(&self, text: String) -> String {
        self.0.iter().fold(text, |text, (pattern, by)| match pattern.replace_all(&text, *by) {
            Cow::Owned(changed) => changed,
            Cow::Borrowed(_) => text,
        })
    }
}

/// All ASCII punctuation but the apostrophe and [`STOPS`].
static SYMBOLS: LazyLock<Rules> = LazyLock::new(|| Rules::new(&[(r"[[:punct:]--[-'.,]]", " $0 ")]));

/// Full stops and commas unless digits are on both sides, and a dash after a digit.
static STOPS: LazyLock<Rules> = LazyLock::new(|| {
    Rules::new(&[("([^0-9])([.,])", "$1 $2 "), ("([.,])([^0-9])", " $1 $2"), ("([0-9])-", "$1 - ")])
});

static INTERNATIONAL: LazyLock<Rules> = LazyLock::new(|| {
    Rules::new(&[(r"(\PN)(\pP)", "$1 $2 "), (r"(\pP)(\PN)", " $1 $2"), (r"\pS", " $0 ")])
});

/// Tercom's normalisation, which is mteval's with the possessive set apart.
pub(super) fn tercom(text: &str) -> String {
    let text = unescaped(text.replace("\n-", "").replace('\n', " "));
    STOPS.apply(SYMBOLS.apply(format!(" {text} ")).replace("'s ", " 's "))
}

fn unescaped(text: String) -> String {
    let entities = [("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];
    let entities = if text.contains('&') { entities.as_slice() } else { &[] };
    entities.iter().fold(text, |text, (entity, by)| text.replace(entity, by))
}

/// The text with a space on both sides of each such character.
pub(super) fn apart(text: &str, alone: impl Fn(char) -> bool) -> String {
    let mut spaced = String::with_capacity(2 * text.len());
    for character in text.chars() {
        if alone(character) { spaced.extend([' ', character, ' ']) } else { spaced.push(character) }
    }
    spaced
}

/// What `sacrebleu` takes for Chinese. The first range, which has dashes, curly quotes and arrows, is
/// there where the ideographs from U+20000 were meant, and published scores depend on it.
fn is_chinese(character: char) -> bool {
    matches!(
        u32::from(character),
        0x2001..=0x2a6d | 0x2e80..=0x2fdf | 0x2ff0..=0x303f | 0x3100..=0x312f | 0x31a0..=0x31ef
            | 0x3200..=0x4db5 | 0x4e00..=0x9fbb | 0xf900..=0xfa2d | 0xfa30..=0xfa6a | 0xfa70..=0xfad9
            | 0xfe10..=0xfe1f | 0xfe30..=0xfe4f | 0xff00..=0xffef
    )
}

pub(super) fn lowercase(text: Cow<str>, wanted: bool) -> Cow<str> {
    if wanted { text.to_lowercase().into() } else { text }
}

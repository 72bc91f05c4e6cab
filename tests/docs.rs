//! Keeps the manual whole: its Rust is compiled, its links lead somewhere, and it has every error.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

/// The fences that rustdoc compiles, and those that it leaves alone.
const RUST: [&str; 3] = ["rust", "rust,no_run", "rust,test_harness"];
const NOT_RUST: [&str; 5] = ["sh", "toml", "text", "json", "python"];
/// The crates that `reburn` re-exports, by their names there.
const PUBLIC: [&str; 4] = ["diff", "leak", "meta", "metrics"];

#[test]
fn every_page_is_a_doctest_and_in_the_readme() {
    let (doctests, readme) = (read(&root().join("tests/src/lib.rs")), Page::at("README.md"));
    let facade = read(&root().join("crates/reburn/src/lib.rs"));
    assert!(facade.contains(r#"include_str!("../README.md")"#));
    for page in manual().filter(|page| page.name != readme.name) {
        let name = &page.name;
        let include = format!(r#"#[doc = include_str!("../../{name}")]"#);
        assert!(doctests.contains(&include), "add {name} to tests/src/lib.rs");
        assert!(readme.links.contains(name), "add {name} to the README's table of pages");
    }
}

#[test]
fn no_rust_escapes_the_compiler() {
    let mut faults = Vec::new();
    for page in manual() {
        for (fence, code) in &page.blocks {
            let is_rust = |line: &str| {
                let starts = ["let ", "fn ", "pub ", "use ", "impl", "#["];
                line.ends_with(");") || starts.iter().any(|it| line.trim_start().starts_with(it))
            };
            let fault = if NOT_RUST.contains(&fence.as_str()) {
                code.lines().any(is_rust).then_some("holds Rust".into())
            } else if !RUST.contains(&fence.as_str()) {
                Some(format!("should be one of {RUST:?} or {NOT_RUST:?}"))
            } else {
                // Without a harness, the compiler drops a test unread.
                let is_dropped = code.contains("#[test]") && fence != "rust,test_harness";
                is_dropped.then_some("has a test, so it needs `test_harness`".into())
            };
            faults.extend(fault.map(|fault| format!("{}: a `{fence}` block {fault}", page.name)));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_link_leads_somewhere() {
    let mut faults = Vec::new();
    for page in manual() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.name.clone().into(),
                _ => Path::new(&page.name).with_file_name(file),
            };
            let has_anchor = || Page::at(&target).sections.iter().any(|it| it.anchor() == anchor);
            if !(root().join(&target).exists() && (anchor.is_empty() || has_anchor())) {
                faults.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_page_of_errors_has_every_variant_and_no_other() {
    let page = Page::at("docs/errors.md");
    for module in PUBLIC {
        let mut enums = 0;
        for source in sources(module) {
            for item in source.split("\npub enum ").skip(1) {
                let (name, body) = item.split_once("\n}").unwrap().0.split_once(" {").unwrap();
                if !name.starts_with("Error") && !name.ends_with("Error") {
                    continue;
                }
                // rustfmt indents variants once, and their fields further.
                let lines = body.lines().filter_map(|line| line.strip_prefix("    "));
                let variants = lines.filter(|line| line.starts_with(char::is_uppercase));
                let variants: BTreeSet<_> = variants.map(first_word).collect();
                let rows = page.rows(|heading| {
                    heading.starts_with(&format!("{module}::"))
                        && heading.ends_with(&format!("::{name}"))
                });
                assert_eq!(rows, variants, "the rows of docs/errors.md, and {module}'s {name}");
                enums += 1;
            }
        }
        assert!(enums > 0, "no error type was found in reburn-{module}");
    }
}

#[test]
fn the_page_of_errors_has_every_panic_and_no_other() {
    let page = Page::at("docs/errors.md");
    for module in PUBLIC {
        let sources: Vec<_> = sources(module).collect();
        let items = sources.iter().flat_map(|source| source.split("/// # Panics").skip(1));
        let panics = items.filter_map(|item| {
            let (docs, signature) = item.split_once("fn ").expect("only functions panic");
            // The panic of a function that defers to its `try_` twin is one of the errors.
            let (has_twin, is_private) = (docs.contains("Where [`"), docs.contains("pub("));
            (!has_twin && !is_private).then(|| first_word(signature))
        });
        let rows = page.rows(|heading| heading == format!("Panics in {module}"));
        let rows: BTreeSet<_> = rows.iter().filter_map(|row| row.rsplit("::").next()).collect();
        assert_eq!(rows, panics.collect(), "the rows of docs/errors.md, and {module}'s panics");
    }
}

#[derive(Default)]
struct Page {
    /// Its path from the top of the checkout.
    name: String,
    sections: Vec<Section>,
    links: Vec<String>,
    /// Each block's fence and code.
    blocks: Vec<(String, String)>,
}

#[derive(Default)]
struct Section {
    heading: String,
    /// The code in the first column of its tables.
    keys: Vec<String>,
}

impl Page {
    fn at(name: impl AsRef<Path>) -> Self {
        let markdown = read(&root().join(&name));
        let name = name.as_ref().to_string_lossy().replace('\\', "/");
        let mut page = Self { name, ..Self::default() };
        // The text since a heading or a block began, and that block's fence.
        let (mut text, mut fence, mut in_first_cell) = (String::new(), String::new(), false);
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => {
                    page.sections.push(Section { heading: text.clone(), keys: Vec::new() });
                }
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    fence = match kind {
                        CodeBlockKind::Fenced(tags) => tags.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push((fence.clone(), text.clone())),
                Event::Start(Tag::TableRow) => in_first_cell = true,
                Event::End(TagEnd::TableCell) => in_first_cell = false,
                Event::Code(code) if in_first_cell => {
                    let section = page.sections.last_mut().expect("a page starts with its title");
                    section.keys.push(code.into_string());
                }
                Event::Code(piece) | Event::Text(piece) => text += &piece,
                _ => {}
            }
        }
        page
    }

    fn rows(&self, is_heading: impl Fn(&str) -> bool) -> BTreeSet<&str> {
        let sections = self.sections.iter().filter(|section| is_heading(&section.heading));
        sections.flat_map(|section| section.keys.iter().map(String::as_str)).collect()
    }
}

impl Section {
    /// As GitHub makes it.
    fn anchor(&self) -> String {
        let is_dropped = |c: char| !c.is_alphanumeric() && !"-_ ".contains(c);
        self.heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")
    }
}

fn manual() -> impl Iterator<Item = Page> {
    let pages = files("docs", "md").map(|path| Page::at(path.strip_prefix(root()).unwrap()));
    pages.chain([Page::at("README.md")])
}

fn sources(module: &str) -> impl Iterator<Item = String> + use<> {
    files(&format!("crates/reburn-{module}/src"), "rs").map(|path| read(&path))
}

fn files(folder: &str, extension: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = WalkDir::new(root().join(folder)).into_iter().map(|it| it.unwrap().into_path());
    paths.filter(move |path| path.extension().is_some_and(|it| it == extension))
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

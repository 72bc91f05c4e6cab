//! Turns the README's code blocks into a project.

use anyhow::{Context, Result};

/// A Rust example, as a whole program.
pub struct Example {
    pub source: String,
    /// False if the block is marked `no_run`.
    pub runs: bool,
}

/// The Rust blocks that rustdoc would build.
pub fn examples(readme: &str) -> Vec<Example> {
    let rust = blocks(readme).filter(|(tags, _)| matches!(*tags, "rust" | "rust,no_run"));
    rust.map(|(tags, code)| Example { source: program(code), runs: tags == "rust" }).collect()
}

/// The README's `[dependencies]` table, with reburn taken from `source`, such as `git = "URL"`.
pub fn dependencies(readme: &str, source: &str) -> Result<String> {
    let is_reburn = |line: &str| line.starts_with("reburn =");
    let (_, table) = blocks(readme)
        .find(|(tags, code)| *tags == "toml" && code.lines().any(is_reburn))
        .context("the README has no toml block with a line `reburn = { .. }`")?;
    let mut lines = vec!["[dependencies]".to_owned()];
    for line in table.lines().filter(|&line| line != "[dependencies]") {
        lines.push(if is_reburn(line) {
            let list = line.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
            let features = list.map_or("", |(features, _)| features);
            format!("reburn = {{ {source}, features = [{features}] }}")
        } else {
            line.to_owned()
        });
    }
    Ok(lines.join("\n") + "\n")
}

/// Each fenced block's tags and code.
fn blocks(markdown: &str) -> impl Iterator<Item = (&str, &str)> {
    let fenced = markdown.split("\n```").skip(1).step_by(2);
    fenced.filter_map(|block| block.split_once('\n')).map(|(tags, code)| (tags.trim(), code))
}

/// Shows the hidden lines and adds a `main`, as rustdoc does.
fn program(code: &str) -> String {
    let lines = code.lines().map(|line| line.trim_start().strip_prefix("# ").unwrap_or(line));
    let code = lines.collect::<Vec<_>>().join("\n");
    if code.contains("fn main(") {
        code
    } else if code.trim_end().ends_with("(())") {
        format!("fn main() -> Result<(), impl std::fmt::Debug> {{\n{code}\n}}\n")
    } else {
        format!("fn main() {{\n{code}\n}}\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const README: &str = "Text\n\
        ```toml\n[dependencies]\nburn = \"0.22\"\nreburn = { path = \"x\", features = [\"flex\"] }\n```\n\
        ```sh\ncargo test\n```\n\
        ```rust\n# let x = 1;\nassert_eq!(x, 1);\n```\n\
        ```rust,ignore\nnonsense\n```\n\
        ```rust,no_run\nf()?;\n# Ok::<(), E>(())\n```\n";

    #[test]
    fn examples_become_programs() {
        let [first, second] = &examples(README)[..] else { panic!("expected two examples") };
        assert_eq!(first.source, "fn main() {\nlet x = 1;\nassert_eq!(x, 1);\n}\n");
        assert!(second.source.starts_with("fn main() -> Result<"));
        assert_eq!((first.runs, second.runs), (true, false));
    }

    #[test]
    fn only_the_source_of_reburn_changes() {
        assert_eq!(
            dependencies(README, "git = \"u\"").unwrap(),
            "[dependencies]\nburn = \"0.22\"\nreburn = { git = \"u\", features = [\"flex\"] }\n"
        );
        assert!(dependencies("No blocks", "").is_err());
    }
}

//! The crate's folders form layers, with no circle of imports between them.

use std::fs;
use std::path::Path;

/// Lowest first. Each may name only those before it.
const LAYERS: [&str; 8] =
    ["error", "compat", "settings", "tree", "trace", "build", "run", "transforms"];

/// The code of a file or folder, without comments, unit tests and re-exports.
fn code(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .flat_map(|entry| code(&entry.unwrap().path()))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {").map(str::trim_start);
    let lines = lines.filter(|line| !line.starts_with("//") && !line.starts_with("pub use"));
    lines.map(|line| format!("{}: {line}", path.display())).collect()
}

#[test]
fn a_layer_imports_only_from_lower_ones() {
    for (height, layer) in LAYERS.iter().enumerate() {
        let folder = Path::new("src").join(layer);
        for line in code(&if folder.is_dir() { folder } else { folder.with_extension("rs") }) {
            let Some((_, path)) = line.split_once("crate::") else { continue };
            let names = match path.strip_prefix('{') {
                Some(list) => list.split(',').collect(),
                None => vec![path],
            };
            for name in names {
                let name =
                    name.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                // The root re-exports these types from the lowest layers, and all else from the top.
                let home = match name {
                    "Error" => "error",
                    "Engine" | "Settings" | "Statistics" | "Tape" => "settings",
                    name => name,
                };
                let needed =
                    LAYERS.iter().position(|layer| *layer == home).unwrap_or(LAYERS.len() - 1);
                assert!(needed <= height, "{line}");
            }
        }
    }
}

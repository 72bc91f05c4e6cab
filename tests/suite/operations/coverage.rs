//! Keeps the table in `docs/operations.md` equal to the importer's exhaustive matches.

use std::collections::BTreeSet;
use std::path::Path;

const MARKS: [&str; 2] = ["<!-- generated: operations -->\n", "<!-- end of generated -->"];
const FAMILIES: [&str; 8] =
    ["Base", "Numeric", "Float", "Int", "Bool", "Activation", "Module", "Distributed"];

#[test]
fn the_documented_table_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let source =
        std::fs::read_to_string(root.join("crates/reburn-diff/src/build/import/table.rs")).unwrap();
    let path = root.join("docs/operations.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (start, end) =
        (page.find(MARKS[0]).unwrap() + MARKS[0].len(), page.find(MARKS[1]).unwrap());
    let current = [&page[..start], &table(&source), &page[end..]].concat();
    if std::env::var_os("REBURN_UPDATE_DOCS").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(
            page == current,
            "docs/operations.md is stale: run this test with REBURN_UPDATE_DOCS=1"
        );
    }
}

fn table(source: &str) -> String {
    let mut table = String::from("| Family | Imported | Refused |\n|---|---|---|\n");
    for family in FAMILIES {
        let mut names = [BTreeSet::new(), BTreeSet::new()];
        for line in source.lines() {
            let Some((pattern, body)) = line.split_once(" => ") else { continue };
            for rest in pattern.split(&format!("{family}::")).skip(1) {
                let name = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                names[usize::from(body.contains("refuse("))].insert(format!("`{name}`"));
            }
        }
        let [imported, refused] = names.map(|names| Vec::from_iter(names).join(", "));
        table += &format!("| {family} | {imported} | {refused} |\n");
    }
    table
}

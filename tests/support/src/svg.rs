//! What can be asserted of a picture without looking at it.

use roxmltree::{Document, Node};

/// The widths of ASCII's printable characters in DejaVu Sans, in hundredths of an em. It is the
/// widest font that viewers commonly take for `sans-serif`.
const WIDTHS: [u8; 95] = [
    32, 40, 46, 84, 64, 95, 78, 27, 39, 39, 50, 84, 32, 36, 32, 34, 64, 64, 64, 64, 64, 64, 64, 64,
    64, 64, 34, 34, 84, 84, 84, 53, 100, 68, 69, 70, 77, 63, 58, 77, 75, 29, 29, 66, 56, 86, 75,
    79, 60, 79, 69, 63, 61, 73, 68, 99, 69, 61, 69, 39, 34, 39, 84, 50, 50, 61, 63, 55, 63, 62, 35,
    63, 63, 28, 28, 58, 28, 97, 63, 61, 63, 63, 41, 52, 39, 63, 59, 82, 59, 59, 52, 64, 34, 64, 84,
];

/// Left, top, right and bottom.
type Bounds = [f64; 4];

/// Asserts that the SVG is well-formed, and that each text lies on the page, clear of every other
/// text, line and dot. Returns the texts.
#[track_caller]
pub fn assert_legible(svg: &str) -> Vec<String> {
    let document = Document::parse(svg).expect("the picture is not well-formed");
    let page = document.root_element();
    let (width, height) = (number(page, "width"), number(page, "height"));
    let nodes = page.descendants().filter(|node| node.has_tag_name("text"));
    let texts = nodes.map(|node| (node.text().unwrap_or_default().trim(), node));
    let texts = texts.filter(|(text, _)| !text.is_empty());
    let texts = Vec::from_iter(texts.map(|(text, node)| (text, text_bounds(text, node))));
    let marks = Vec::from_iter(page.descendants().flat_map(mark_bounds));

    for (index, &(text, bounds @ [left, top, right, bottom])) in texts.iter().enumerate() {
        let is_whole = left >= 0.0 && top >= 0.0 && right <= width && bottom <= height;
        assert!(is_whole, "{text:?} at {bounds:?} leaves a page of {width} by {height}");
        for &(other, theirs) in &texts[..index] {
            assert!(!meet(bounds, theirs), "{text:?} at {bounds:?} overlaps {other:?}");
        }
        let covered = marks.iter().find(|&&mark| meet(bounds, mark));
        assert!(covered.is_none(), "{text:?} at {bounds:?} covers a mark at {covered:?}");
    }
    texts.into_iter().map(|(text, _)| text.to_owned()).collect()
}

fn text_bounds(text: &str, node: Node) -> Bounds {
    let (x, y, em) = (number(node, "x"), number(node, "y"), number(node, "font-size"));
    let hundredths = |c: char| WIDTHS.get((c as usize).wrapping_sub(32)).copied().unwrap_or(100);
    let width = em * text.chars().map(|c| f64::from(hundredths(c))).sum::<f64>() / 100.0;
    let start = match node.attribute("text-anchor") {
        Some("middle") => -width / 2.0,
        Some("end") => -width,
        _ => 0.0,
    };
    // An ex is about half an em. Letters reach 0.8 em above their baseline, and 0.2 below.
    let baseline = match node.attribute("dy") {
        Some("0.76em") => 0.76,
        Some("0.5ex") => 0.25,
        Some("-0.5ex") => -0.25,
        other => panic!("{text:?} has the unknown offset {other:?}"),
    };
    let (end, top, bottom) = (start + width, (baseline - 0.8) * em, (baseline + 0.2) * em);
    match node.attribute("transform") {
        None => [x + start, y + top, x + end, y + bottom],
        Some(turn) if turn.starts_with("rotate(270") => [x + top, y - end, x + bottom, y - start],
        Some(other) => panic!("{text:?} has the unknown transform {other}"),
    }
}

/// The bounds of a dot, or of each segment of a line.
fn mark_bounds(node: Node) -> Vec<Bounds> {
    let point = |pair: &str| pair.split_once(',').map(|(x, y)| [x, y].map(parse)).unwrap();
    let ends = |names: [&str; 2]| names.map(|name| number(node, name));
    let points = match node.tag_name().name() {
        "polyline" => node.attribute("points").unwrap().split_whitespace().map(point).collect(),
        "line" => vec![ends(["x1", "y1"]), ends(["x2", "y2"])],
        "circle" => {
            let radius = number(node, "r");
            [-radius, radius].map(|by| ends(["cx", "cy"]).map(|at| at + by)).into()
        }
        _ => Vec::new(),
    };
    let segments = points.iter().zip(points.iter().skip(1));
    segments.map(|(&[a, b], &[c, d])| [a.min(c), b.min(d), a.max(c), b.max(d)]).collect()
}

fn meet(a: Bounds, b: Bounds) -> bool {
    a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]
}

fn number(node: Node, name: &str) -> f64 {
    parse(node.attribute(name).unwrap_or_else(|| panic!("{node:?} has no {name}")))
}

fn parse(text: &str) -> f64 {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.unwrap_or_else(|| panic!("{text:?} is no length"))
}

//! The distance to the nearest of some points, by a k-d tree.

pub(super) type Point = [f64; 3];

/// So few points are quicker to try than to split.
const LEAF: usize = 8;

/// Points in an order in which each run's middle one splits the run along its axis.
pub(super) struct Tree(Vec<(Point, usize)>);

impl Tree {
    pub(super) fn new(points: &[Point]) -> Self {
        let mut nodes: Vec<_> = points.iter().map(|&point| (point, 0)).collect();
        split(&mut nodes);
        Self(nodes)
    }

    /// The least `length` of the step from `point` to one of the tree's. A length must not shrink as a
    /// step grows along an axis.
    pub(super) fn nearest(&self, point: Point, length: &impl Fn(Point) -> f64) -> f64 {
        search(&self.0, point, [0.0; 3], f64::INFINITY, length)
    }
}

fn split(nodes: &mut [(Point, usize)]) {
    if nodes.len() <= LEAF {
        return;
    }
    let extents = [0, 1, 2].map(|axis| {
        let along = || nodes.iter().map(move |node| node.0[axis]);
        along().fold(f64::MIN, f64::max) - along().fold(f64::MAX, f64::min)
    });
    let axis =
        (1..3).fold(0, |widest, axis| if extents[axis] > extents[widest] { axis } else { widest });
    let (low, middle, high) =
        nodes.select_nth_unstable_by(nodes.len() / 2, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    middle.1 = axis;
    split(low);
    split(high);
}

/// `gaps` says how far along each axis the nodes are at least, and `best` is the least length so far.
fn search(
    nodes: &[(Point, usize)],
    point: Point,
    mut gaps: Point,
    best: f64,
    length: &impl Fn(Point) -> f64,
) -> f64 {
    let distance = |other: Point| length([0, 1, 2].map(|axis| (point[axis] - other[axis]).abs()));
    if nodes.len() <= LEAF {
        return nodes.iter().fold(best, |best, node| best.min(distance(node.0)));
    }
    let (low, high) = (&nodes[..nodes.len() / 2], &nodes[nodes.len() / 2 + 1..]);
    let (middle, axis) = nodes[nodes.len() / 2];
    let (near, far) = if point[axis] < middle[axis] { (low, high) } else { (high, low) };
    let best = search(near, point, gaps, best.min(distance(middle)), length);
    gaps[axis] = (point[axis] - middle[axis]).abs();
    if length(gaps) < best { search(far, point, gaps, best, length) } else { best }
}

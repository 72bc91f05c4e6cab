//! The gradient of a convolution in its image is patches that are folded. Here it becomes a convolution
//! again, which reads windows in place and has no patches to store.
//!
//! With a stride of `s`, place `s q + r` of the padded image gets Σⱼ `features[q − j] · weight[s j + r]`.
//! So each *phase* `r` is a convolution with stride one, and the phases are more channels of one product.

use reburn_graph::{
    Axes, Binary, Contraction, Graph, Op, Shape, Span, Unary, Value, Window, prune,
};

use super::each_node;

/// How deep a sum of products is searched.
const DEPTH: usize = 16;

/// The same function, unless it folds no product.
pub fn fold_products(graph: &Graph) -> Option<Graph> {
    graph.operations().find(|node| matches!(node.op, Op::Fold(_)))?;
    Some(prune(&each_node(graph, |g, node, args| {
        let Op::Fold(windows) = &node.op else { return None };
        let (image, patches) = (graph.ty(node.result()), g.ty(args[0]).count());
        let overlap = image.count() > 0 && patches > image.count();
        Some(vec![overlap.then(|| folded(g, args[0], windows, &image.shape)).flatten()?])
    })))
}

/// One windowed axis, as a convolution of the features.
struct Reversed {
    window: Window,
    places: usize,
    /// The elements of the padded image that come before the image, and that are still computed.
    excess: usize,
    /// The zeros before the weight, each of which pads the image by one more.
    lead: usize,
}

impl Reversed {
    /// Phases may start where the padding does or where the image does, whichever has fewer terms in all.
    fn new(window: &Window, len: usize) -> Self {
        let lead = window.padding.next_multiple_of(window.stride) - window.padding;
        let [plain, shifted] = [0, lead].map(|lead| Self::with_lead(window, len, lead));
        std::cmp::min_by_key(plain, shifted, |own| own.places * own.window.size)
    }

    fn with_lead(window: &Window, len: usize, lead: usize) -> Self {
        let &Window { axis, size, stride, dilation, padding } = window;
        let (size, dilation) = match stride {
            1 => (size, dilation),
            _ => ((lead + (size - 1) * dilation + 1).div_ceil(stride), 1),
        };
        let (reach, padding) = ((size - 1) * dilation, padding + lead);
        let skipped = (padding / stride).min(reach);
        let excess = padding - skipped * stride;
        let window = Window { axis, size, stride: 1, dilation, padding: reach - skipped };
        Self { window, places: (len + excess).div_ceil(stride), excess, lead }
    }
}

fn folded(g: &mut Graph, patches: Value, windows: &[Window], image: &[usize]) -> Option<Value> {
    let reversed: Vec<_> =
        windows.iter().map(|window| Reversed::new(window, image[window.axis])).collect();
    let mut terms = Vec::new();
    collect_terms(g, patches, false, DEPTH, &mut terms);
    let (mut phased, mut plain) = (None, None);
    for (term, is_negated) in terms {
        let (total, term) = match convolved(g, term, windows, &reversed) {
            Some(convolved) => (&mut phased, convolved),
            None => (&mut plain, term),
        };
        let term = if is_negated { g.neg(term) } else { term };
        *total = Some(total.map_or(term, |total| g.add(total, term)));
    }

    // Each phase goes behind its places, and the two become one axis.
    let (mut order, mut shape) = (Axes::new(), Shape::from(image));
    let mut spans = vec![Span::ALL; image.len()];
    for axis in 0..image.len() {
        order.push(windows.len() + axis);
        if let Some(own) = windows.iter().position(|window| window.axis == axis) {
            order.push(own);
            (shape[axis], spans[axis].start) =
                (reversed[own].places * windows[own].stride, reversed[own].excess);
        }
    }
    let interleaved = g.permute(phased?, &order);
    let padded = g.reshape(interleaved, &shape);
    let total = g.slice(padded, &spans, image);
    Some(plain.map_or(total, |plain| {
        let plain = g.fold(plain, windows, image);
        g.add(total, plain)
    }))
}

/// The terms of a sum, each with whether it is subtracted.
fn collect_terms(
    g: &Graph,
    x: Value,
    is_negated: bool,
    depth: usize,
    terms: &mut Vec<(Value, bool)>,
) {
    let node = g.producer(x);
    let flips = match node.op {
        _ if depth == 0 || terms.len() >= DEPTH || !g.dtype(x).is_float() => &[][..],
        Op::Binary(Binary::Add) => &[false, false],
        Op::Binary(Binary::Sub) => &[false, true],
        Op::Unary(Unary::Neg) => &[true],
        _ => &[],
    };
    terms.extend(flips.is_empty().then_some((x, is_negated)));
    for (&arg, flip) in node.args.iter().zip(flips) {
        collect_terms(g, arg, is_negated ^ flip, depth - 1, terms);
    }
}

/// The phases of a product's fold, on first axes. One factor must have the places, and the other the offsets.
fn convolved(
    g: &mut Graph,
    patches: Value,
    windows: &[Window],
    reversed: &[Reversed],
) -> Option<Value> {
    let node = g.producer(patches).clone();
    let Op::Contract(labels) = &node.op else { return None };
    let (image, offsets) = labels.out.split_at(labels.out.len() - windows.len());
    let mut sides = [(node.args[0], labels.lhs.clone()), (node.args[1], labels.rhs.clone())];
    sides.sort_by_key(|(_, own)| own.contains(&offsets[0]));
    let [(features, mut lhs), (mut weight, mut rhs)] = sides;
    let places = || windows.iter().map(|window| image[window.axis]);
    if places().any(|place| rhs.contains(&place))
        || offsets.iter().any(|offset| lhs.contains(offset))
    {
        return None;
    }
    let axis_of = |labels: &Axes, label: usize| labels.iter().position(|&own| own == label);
    let (mut slides, mut phases) = (Vec::new(), Axes::new());
    for (own, (window, Reversed { window: reversed, lead, .. })) in
        windows.iter().zip(reversed).enumerate()
    {
        slides.push(Window { axis: axis_of(&lhs, image[window.axis])?, ..*reversed });
        phases.push(labels.fresh_label() + own);
        let axis = axis_of(&rhs, offsets[own])?;
        let mut shape = g.ty(weight).with_len(axis, reversed.size * window.stride).shape;
        let mut spans = vec![Span::ALL; shape.len()];
        let step = if window.stride == 1 { 1 } else { window.dilation };
        spans[axis] = Span { start: *lead, step };
        let spread = g.pad(weight, &spans, &shape);
        shape[axis] = reversed.size;
        shape.insert(axis + 1, window.stride);
        rhs.insert(axis + 1, phases[own]);
        let phased = g.reshape(spread, &shape);
        weight = g.flip(phased, &[axis]);
    }
    let counts: Shape = reversed.iter().map(|axis| axis.places).collect();
    let unfolded = g.unfold(features, &slides, &counts);
    lhs.extend_from_slice(offsets);
    phases.extend_from_slice(image);
    Some(g.contract(unfolded, weight, Contraction { lhs, rhs, out: phases }))
}

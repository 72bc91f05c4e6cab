//! Which values are set apart. Every other one is computed wherever it is read.

use reburn_graph::{Binary, Graph, Node, Op, Unary, Value};
use smallvec::SmallVec;

use super::sums::{Method, Sum};

/// What one kernel may cost, in instructions of the graph. Compilers slow down on longer ones.
pub const LONG: usize = 240;
/// What may be computed again for each reader: less than a GPU does while one element is fetched.
const CHEAP: usize = 12;
/// The same for a value far larger than its operands, such as the distances between all pairs.
const CHEAP_IF_VAST: usize = 32;
/// The most arrays that are read again for it.
const CHEAP_LEAVES: usize = 5;
/// A value waits for its reader if no more sums than this lie between them. Waiting keeps its operands.
const NEAR: usize = 4;
/// The most sums whose terms one thread keeps adding.
pub const MOST_SUMS: usize = 4;

/// A value in memory that a recipe reads.
#[derive(Clone, Copy, Debug)]
pub struct Leaf {
    pub value: Value,
    /// Whether each element is read only for the element at its own row-major position.
    pub aligned: bool,
}

/// How a value follows from those that are set apart.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub leaves: SmallVec<[Leaf; 4]>,
    /// The sums that take a loop. They are aligned, and share a method.
    pub sums: SmallVec<[Value; 2]>,
    pub cost: usize,
}

impl Recipe {
    fn include(&mut self, other: &Self, aligned: bool) {
        for leaf in &other.leaves {
            match self.leaves.iter_mut().find(|own| own.value == leaf.value) {
                Some(own) => own.aligned &= aligned && leaf.aligned,
                None => self.leaves.push(Leaf { aligned: aligned && leaf.aligned, ..*leaf }),
            }
        }
        self.sums.extend(other.sums.iter().copied());
        self.cost += other.cost;
    }
}

/// How a value is read, through any views of it.
#[derive(Clone, Copy, Default)]
struct Demand {
    readers: usize,
    /// Whether one reader takes an element many times.
    repeated: bool,
    /// Whether one takes the elements in another order.
    shuffled: bool,
    /// How many sums come before the last reader.
    until: usize,
}

/// The recipe of each value that is set apart, in order. None has more than `most_leaves`.
pub fn recipes(graph: &Graph, most_leaves: usize) -> Vec<(Value, Recipe)> {
    let mut apart = vec![false; graph.value_count()];
    graph.outputs().iter().for_each(|output| apart[output.index()] = true);
    let (times, demands) = demands(graph, &apart);
    let mut cook = Cook { graph, apart, recipes: vec![Recipe::default(); graph.value_count()] };
    // Setting an operand apart changes the recipes of its earlier readers.
    let mut settled = false;
    while !std::mem::replace(&mut settled, true) {
        for node in graph.operations().filter(|node| !is_given(node)) {
            let (value, mut recipe) = (node.result(), cook.recipe(node));
            while !cook.fits(&recipe, most_leaves)
                && let Some(operand) = cook.heaviest_operand(node)
            {
                cook.set_apart(operand);
                (recipe, settled) = (cook.recipe(node), false);
            }
            let (demand, now) = (demands[value.index()], times[value.index()]);
            cook.apart[value.index()] |=
                !is_read_through(node) && !cook.can_wait(value, &recipe, demand, now);
            cook.recipes[value.index()] = recipe;
        }
    }
    let values = graph.operations().filter(|node| !is_given(node)).map(Node::result);
    let apart = values.filter(|value| cook.apart[value.index()]);
    apart.map(|value| (value, std::mem::take(&mut cook.recipes[value.index()]))).collect()
}

/// Whether the node's result is in memory from the start.
pub fn is_given(node: &Node) -> bool {
    matches!(node.op, Op::Input | Op::Constant(_))
}

/// Whether the node only says where to read its one operand, so that a kernel reads through it. Pads
/// and windows do, though no strides can express them.
pub fn is_read_through(node: &Node) -> bool {
    use Op::{Broadcast, Flip, Pad, Permute, Reshape, Slice, Unfold};
    matches!(node.op, Reshape | Permute(_) | Broadcast | Flip(_) | Slice(_) | Pad(_) | Unfold(_))
}

/// For each value, how many sums come before it, and its demand.
fn demands(graph: &Graph, is_output: &[bool]) -> (Vec<usize>, Vec<Demand>) {
    let (mut times, mut now) = (vec![0; graph.value_count()], 0);
    for node in graph.operations() {
        now += usize::from(Sum::of(graph, node).is_some_and(|sum| sum.method != Method::Inline));
        times[node.result().index()] = now;
    }
    let mut demands = vec![Demand::default(); graph.value_count()];
    for node in graph.operations().rev() {
        let result = node.result().index();
        let onward = match is_read_through(node) && !is_output[result] {
            true => demands[result],
            false => Demand { readers: 1, until: times[result], ..Demand::default() },
        };
        for (place, arg) in node.args.iter().enumerate() {
            let own = &mut demands[arg.index()];
            own.readers += if node.args[..place].contains(arg) { 0 } else { onward.readers };
            own.repeated |= onward.repeated || repeats(graph, node, place);
            own.shuffled |= onward.shuffled || !is_aligned(graph, node, place);
            own.until = own.until.max(onward.until);
        }
    }
    (times, demands)
}

/// Whether a node reads the operand at `place` element for element, in row-major order.
fn is_aligned(graph: &Graph, node: &Node, place: usize) -> bool {
    let (from, to) = (graph.ty(node.args[place]), graph.ty(node.result()));
    match &node.op {
        Op::Permute(axes) => axes.iter().filter(|&&axis| from.shape[axis] > 1).is_sorted(),
        Op::Reshape | Op::Broadcast => from.count() == to.count(),
        Op::Gather { .. } => place == 1,
        op => op.is_elementwise(),
    }
}

fn repeats(graph: &Graph, node: &Node, place: usize) -> bool {
    let reads = match Sum::of(graph, node) {
        Some(Sum { method: Method::Ranges, .. }) => return place == 1,
        Some(sum) => graph.ty(node.result()).count().saturating_mul(sum.terms),
        None if matches!(node.op, Op::Pad(_) | Op::Concat { .. }) => return false,
        None => graph.ty(node.result()).count(),
    };
    reads / 2 >= graph.ty(node.args[place]).count()
}

/// A rough count of instructions.
fn cost(op: &Op) -> usize {
    use Unary::{Abs, Ceil, Exp, Floor, Neg, Not, Recip, Round, Sigmoid, Sign, Sqrt, Trunc};
    match op {
        Op::Fill(_) | Op::Iota { .. } | Op::StopGradient => 0,
        Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Flip(_) | Op::Slice(_) => 0,
        Op::Unary(Neg | Abs | Sign | Not | Floor | Ceil | Round | Trunc) => 1,
        Op::Unary(Recip | Sqrt | Exp | Sigmoid) | Op::Binary(Binary::Div) => 3,
        Op::Unary(_) | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Rem | Binary::Mix) => 16,
        Op::Pad(_) | Op::Unfold(_) | Op::Fold(_) | Op::Concat { .. } => 2,
        Op::Gather { .. } | Op::Scatter { .. } => 4,
        _ => 1,
    }
}

struct Cook<'g> {
    graph: &'g Graph,
    apart: Vec<bool>,
    recipes: Vec<Recipe>,
}

impl Cook<'_> {
    fn is_leaf(&self, value: Value) -> bool {
        self.apart[value.index()] || is_given(self.graph.producer(value))
    }

    fn recipe(&self, node: &Node) -> Recipe {
        let mut recipe = Recipe { cost: cost(&node.op), ..Recipe::default() };
        for (place, &arg) in node.args.iter().enumerate() {
            let aligned = is_aligned(self.graph, node, place);
            if self.is_leaf(arg) {
                let leaves = [Leaf { value: arg, aligned }].into_iter().collect();
                recipe.include(&Recipe { leaves, ..Recipe::default() }, aligned);
            } else if !(aligned && node.args[..place].contains(&arg)) {
                recipe.include(&self.recipes[arg.index()], aligned);
            }
        }
        match Sum::of(self.graph, node) {
            Some(Sum { method: Method::Inline, terms, .. }) => recipe.cost *= terms,
            Some(_) => recipe.sums.push(node.result()),
            None => {}
        }
        recipe
    }

    fn fits(&self, recipe: &Recipe, most_leaves: usize) -> bool {
        let methods: SmallVec<[_; 2]> =
            recipe.sums.iter().map(|&sum| Sum::behind(self.graph, sum).method).collect();
        let share_a_method = methods.iter().all(|method| *method == methods[0]);
        share_a_method
            && methods.len() <= MOST_SUMS
            && recipe.leaves.len() <= most_leaves
            && recipe.cost <= LONG
    }

    /// The operand that it saves the most to set apart.
    fn heaviest_operand(&self, node: &Node) -> Option<Value> {
        let weight = |arg: &Value| {
            let recipe = &self.recipes[arg.index()];
            (recipe.sums.len(), recipe.cost + 8 * recipe.leaves.len())
        };
        let computed = node.args.iter().copied().filter(|&arg| {
            let base = self.base(arg);
            !self.is_leaf(base) && !self.graph.producer(base).args.is_empty()
        });
        computed.max_by_key(weight)
    }

    /// The value that views show.
    fn base(&self, mut value: Value) -> Value {
        while !self.is_leaf(value) && is_read_through(self.graph.producer(value)) {
            value = self.graph.producer(value).args[0];
        }
        value
    }

    /// Sets apart what `value` shows, and brings the views between them up to date.
    fn set_apart(&mut self, value: Value) {
        let node = self.graph.producer(value);
        if is_read_through(node) {
            self.set_apart(node.args[0]);
            self.recipes[value.index()] = self.recipe(node);
        } else {
            self.apart[value.index()] = true;
        }
    }

    /// Whether a value is better left to its readers.
    fn can_wait(&self, value: Value, recipe: &Recipe, demand: Demand, now: usize) -> bool {
        let count = self.graph.ty(value).count();
        // In sizes of the value itself.
        let share =
            |leaf: &Leaf| self.graph.ty(leaf.value).count().min(count) as f64 / count as f64;
        let fetched: f64 = recipe.leaves.iter().map(share).sum();
        let (is_single, is_near) =
            (demand.readers == 1 && !demand.repeated, demand.until <= now + NEAR);
        if let Some(&sum) = recipe.sums.first() {
            let has_epilogue = Sum::behind(self.graph, sum).method != Method::Ranges;
            return has_epilogue && is_single && is_near && !demand.shuffled;
        }
        if is_single {
            return is_near || fetched < 2.0;
        }
        let budget = if fetched < 0.25 && count >= 1 << 16 { CHEAP_IF_VAST } else { CHEAP };
        recipe.cost <= budget && fetched <= 1.5 && recipe.leaves.len() <= CHEAP_LEAVES
    }
}

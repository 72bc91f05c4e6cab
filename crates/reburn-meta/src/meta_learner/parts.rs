//! Cutting a meta-batch into the parts that each run as one program.

use burn::prelude::*;
use reburn_diff::Tree;

use super::MetaLearner;
use crate::batch::Stack;
use crate::examples::lifted_data;
use crate::objective::Census;
use crate::{ExampleTree, Network, Tasks};

/// Data for a program, which is compiled for one width of logits.
#[derive(Clone, Tree)]
pub(super) struct WithWidth<D> {
    pub data: D,
    /// The columns of the logits, if tasks vary in their ways.
    #[tree(skip)]
    pub width: Option<usize>,
}

/// Some tasks' support sets and query sets.
pub(super) type Part<X, Y> = WithWidth<(Sets<X, Y>, Sets<X, Y>)>;

/// Inputs, targets, and which rows are real.
type Sets<X, Y> =
    (<X as ExampleTree>::Batched, <Y as ExampleTree>::Batched, Option<Tensor<2, Bool>>);

impl<M: Network, X: ExampleTree, Y: ExampleTree> MetaLearner<M, X, Y> {
    /// The tasks in order, each part after its number of them.
    ///
    /// A stack is one part, unless its tasks differ in size and masks can't make up for that.
    pub(super) fn parts(&self, tasks: &Tasks<X, Y>) -> Vec<(usize, Part<X, Y>)> {
        let mut parts = Vec::new();
        for stack in tasks.stacks() {
            if self.takes_padding(stack.fewest_shots()) {
                let known = stack.census.get().into_iter().flatten().map(Census::ways);
                let ways = known.chain(stack.most_ways).max().unwrap_or(0);
                parts.push(part(stack, self.objective.padded_width(ways)));
                continue;
            }
            let census = self.objective.varying_classes().map(|classes| classes.census(stack));
            let ways = |task: usize| census.map(|census| census[task].ways());
            if stack.sizes.is_none() && (0..stack.count).all(|task| ways(task) == ways(0)) {
                parts.push(part(stack, ways(0)));
            } else {
                parts.extend((0..stack.count).map(|task| part(&stack.unpadded(task), ways(task))));
            }
        }
        parts
    }

    pub(super) fn takes_padding(&self, fewest_shots: usize) -> bool {
        self.objective.takes_padding() && self.algorithm.takes_padding(fewest_shots)
    }
}

fn part<X: ExampleTree, Y: ExampleTree>(
    stack: &Stack<X, Y>,
    width: Option<usize>,
) -> (usize, Part<X, Y>) {
    let sets = |set: usize| {
        let (inputs, targets) = &stack.sets[set];
        (lifted_data(inputs), targets.clone(), stack.real_rows(set))
    };
    (stack.count, WithWidth { data: (sets(0), sets(1)), width })
}

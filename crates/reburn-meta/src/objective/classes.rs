//! What only a classification problem has: labels, and a number of ways.

use std::collections::BTreeSet;

use burn::prelude::*;
use reburn_diff::one_hot;

use crate::batch::Stack;
use crate::error::ensure;
use crate::leaves::cast_like;
use crate::{Error, ExampleTree};

pub(crate) struct Classes<Y: ExampleTree> {
    pub ways: usize,
    pub rule: Ways,
    pub labels: fn(Y) -> Tensor<1, Int>,
    pub batched_labels: fn(Y::Batched) -> Tensor<2, Int>,
}

/// How many classes a task has, beside the objective's number of ways.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ways {
    /// That many, whichever labels it uses.
    Exactly,
    /// Those up to the highest label of its support set, and at most that many.
    AtMost,
    /// The same without a limit, for a head that is built from the support set.
    Any,
}

/// What one task's labels come to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Census {
    lowest: i64,
    highest: i64,
    /// How many classes have a support example.
    supported: usize,
}

impl Census {
    pub fn of(support: &[i64], query: &[i64]) -> Self {
        let labels = || support.iter().chain(query).copied();
        Self {
            lowest: labels().min().unwrap_or(0),
            highest: labels().max().unwrap_or(0),
            supported: support.iter().collect::<BTreeSet<_>>().len(),
        }
    }

    /// The number of classes up to the highest label.
    pub fn ways(&self) -> usize {
        self.highest.max(0) as usize + 1
    }
}

impl<Y: ExampleTree> Classes<Y> {
    /// Reads a stack's labels, unless they are known.
    pub fn census<'a, X: ExampleTree>(&self, stack: &'a Stack<X, Y>) -> &'a [Census] {
        stack.census.get_or_init(|| {
            let [support, query] =
                [0, 1].map(|set| read((self.batched_labels)(stack.sets[set].1.clone())));
            let tasks = support.chunks(stack.rows[0]).zip(query.chunks(stack.rows[1]));
            tasks.map(|(support, query)| Census::of(support, query)).collect()
        })
    }

    /// Refuses labels that name no class, since a traced loss would quietly ignore them.
    pub fn check_stack<X: ExampleTree>(
        &self,
        stack: &Stack<X, Y>,
        may_wait: bool,
    ) -> Result<(), Error> {
        let (ways, most) = (self.ways, stack.most_ways.unwrap_or(0));
        ensure!(
            most == 0 || self.rule != Ways::Exactly,
            Tasks,
            "the tasks vary in their number of ways, but the objective scores each among all {ways}; \
             call `with_varying_ways` on it"
        );
        ensure!(
            most <= ways || self.rule == Ways::Any,
            Tasks,
            "the tasks have up to {most} ways, but the objective has {ways}; give it and the model \
             {most}"
        );
        if !may_wait && stack.census.get().is_none() {
            return Ok(());
        }
        self.census(stack).iter().try_for_each(|&census| self.check(census))
    }

    /// The same for one support set, whose number of ways it returns.
    pub fn check_support(&self, targets: &Y) -> Result<usize, Error> {
        let census = Census::of(&read((self.labels)(targets.clone())), &[]);
        self.check(census).map(|()| census.ways())
    }

    fn check(&self, census: Census) -> Result<(), Error> {
        let (ways, is_open) = (self.ways, self.rule == Ways::Any);
        // A label that leaves a gap is more likely a mistake than a task of more ways.
        let fits = census.ways() <= ways || is_open && census.supported == census.ways();
        ensure!(
            fits && census.lowest >= 0,
            Tasks,
            "a task has the label {}, but the objective has {ways} ways; number each task's classes \
             from 0{}",
            if census.lowest < 0 { census.lowest } else { census.highest },
            if is_open { ", and for more ways give each a support example" } else { "" }
        );
        Ok(())
    }

    /// For each of `width` columns, whether a task with these support targets has that class.
    pub fn present(&self, targets: &Y, width: usize) -> Tensor<1, Bool> {
        let labels = (self.labels)(targets.clone());
        let columns = Tensor::<1, Int>::arange(0..width as i64, &labels.device());
        columns.cast(labels.dtype()).lower_equal(labels.max().expand([width]))
    }
}

impl<Y: ExampleTree> Clone for Classes<Y> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

/// `[examples, ways]` ones and zeros, in another tensor's float type.
pub(crate) fn membership(labels: Tensor<1, Int>, ways: usize, like: &Tensor<2>) -> Tensor<2> {
    cast_like(one_hot(labels, ways), like)
}

fn read<const D: usize>(labels: Tensor<D, Int>) -> Vec<i64> {
    labels.into_data().iter().collect()
}

//! Episodes over items of any type, which a function of the user's turns into a tree of tensors.

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::tree;

use super::draw::Pick;
use super::{Classes, EpisodesConfig, TasksError};
use crate::error::or_panic;
use crate::examples::{device_of, plain_data};
use crate::{Error, ExampleTree, Tasks};

/// An endless, indexed supply of classification tasks whose inputs are any [`ExampleTree`], made by
/// [`EpisodesConfig::init_with`]. It draws as [`Episodes`](super::Episodes) does.
#[derive(Clone)]
pub struct TreeEpisodes<X: ExampleTree> {
    config: EpisodesConfig,
    batch: Arc<Batch<X>>,
}

type Batch<X> = dyn Fn(usize, usize) -> Result<Tasks<X, Tensor<1, Int>>, TasksError> + Send + Sync;

impl EpisodesConfig {
    /// Checks that `classes` can fill such tasks, whose inputs `collate` makes.
    ///
    /// `collate` gets all the items of a batch at once, and gives a tree with a row for each. So it
    /// may pad sentences to the longest of them, though each length is then a program. For a run to
    /// resume exactly, it must depend on the items alone.
    ///
    /// ```
    /// use burn::prelude::*;
    /// use reburn_meta::tasks::{Classes, EpisodesConfig};
    ///
    /// let words = ["ant", "ape", "auk", "bat", "bee", "bison", "cat", "cow", "crow"];
    /// let classes = Classes::from_items(words.map(|word| (&word[..1], word)));
    /// let collate = |words: &[&&str]| {
    ///     let bytes = words.iter().flat_map(|word| word.bytes().chain([0; 8]).take(8).map(i32::from));
    ///     let ids = TensorData::new(bytes.collect(), [words.len(), 8]);
    ///     let ids = Tensor::<2, Int>::from_data(ids, &Device::flex());
    ///     (ids.clone(), ids.greater_elem(0))
    /// };
    /// let episodes = EpisodesConfig::new(3, 2).with_queries(1).init_with(&classes, collate)?;
    /// let ((ids, is_letter), labels) = episodes.batch(0, 16).get(0).support;
    /// assert_eq!((ids.dims(), is_letter.dims(), labels.dims()), ([6, 8], [6, 8], [6]));
    /// # Ok::<(), reburn_meta::tasks::TasksError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a count is zero, a range is empty, there are too few classes, a class has too few items, or
    /// rotations are on.
    pub fn init_with<I: Send + Sync + 'static, X: ExampleTree>(
        &self,
        classes: &Classes<I>,
        collate: impl Fn(&[&I]) -> X + Send + Sync + 'static,
    ) -> Result<TreeEpisodes<X>, TasksError> {
        self.check(classes)?;
        if self.rotations {
            return Err(TasksError::Unfit {
                problem: "items of your own can't be rotated; turn rotations off".into(),
            });
        }
        let (config, classes) = (self.clone(), classes.clone());
        let batch = move |step, count| {
            let draw = config.draw(&classes, step, count)?;
            let item = |pick: &Pick| &classes.classes[pick.class].examples[pick.example];
            let items: Vec<&I> = draw.sets.iter().flatten().map(item).collect();
            let ((all, device), shots) = (collated(&items, &collate)?, draw.sets[0].len());
            Ok(draw.tasks([tree::slice(&all, ..shots), tree::slice(&all, shots..)], &device))
        };
        Ok(TreeEpisodes { config: self.clone(), batch: Arc::new(batch) })
    }
}

impl<X: ExampleTree> TreeEpisodes<X> {
    /// The first `count` tasks of batch `step`: the same on every call, whatever came before.
    ///
    /// # Panics
    ///
    /// Where [`try_batch`](Self::try_batch) fails.
    #[track_caller]
    pub fn batch(&self, step: usize, count: usize) -> Tasks<X, Tensor<1, Int>> {
        or_panic(self.try_batch(step, count).map_err(Error::from))
    }

    /// Like [`batch`](Self::batch).
    ///
    /// # Errors
    ///
    /// If `count` is zero or past the memory limit, or `collate` doesn't give a row for each item.
    pub fn try_batch(
        &self,
        step: usize,
        count: usize,
    ) -> Result<Tasks<X, Tensor<1, Int>>, TasksError> {
        (self.batch)(step, count)
    }
}

impl<X: ExampleTree> fmt::Debug for TreeEpisodes<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TreeEpisodes").field(&self.config).finish()
    }
}

impl<I> Classes<I> {
    /// Every item as `collate` gives it, and its label: the position of its class in
    /// [`iter`](Self::iter). This is the support set for a trained model to
    /// [predict](crate::MetaLearner::predict) from.
    ///
    /// ```
    /// use burn::prelude::*;
    /// use reburn_meta::tasks::Classes;
    ///
    /// let classes = Classes::from_items([("odd", 3.0), ("even", 8.0), ("odd", 5.0)]);
    /// let (inputs, labels) = classes.examples_with(|numbers: &[&f32]| {
    ///     let numbers: Vec<f32> = numbers.iter().map(|number| **number).collect();
    ///     Tensor::<1>::from_floats(&numbers[..], &Device::flex())
    /// })?;
    /// assert_eq!(inputs.into_data(), TensorData::from([8.0_f32, 3.0, 5.0]));
    /// assert!(labels.into_data().iter::<i64>().eq([0, 1, 1]));
    /// # Ok::<(), reburn_meta::tasks::TasksError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are no classes, or `collate` doesn't give a row for each item.
    pub fn examples_with<X: ExampleTree>(
        &self,
        collate: impl FnOnce(&[&I]) -> X,
    ) -> Result<(X, Tensor<1, Int>), TasksError> {
        self.require(1, "a set of examples")?;
        let (items, labels): (Vec<_>, Vec<_>) = self.labelled().unzip();
        let (inputs, device) = collated(&items, collate)?;
        Ok((inputs, Tensor::from_data(&labels[..], &device)))
    }
}

/// The items' tree, off burn's tape, and its device.
fn collated<I, X: ExampleTree>(
    items: &[&I],
    collate: impl FnOnce(&[&I]) -> X,
) -> Result<(X, Device), TasksError> {
    let inputs = collate(items);
    let shapes: Vec<_> = tree::inspect(&inputs).into_iter().map(|tensor| tensor.shape).collect();
    match device_of(&inputs).filter(|_| shapes.iter().all(|shape| shape[0] == items.len())) {
        Some(device) => Ok((plain_data(&inputs), device)),
        None => Err(TasksError::Unfit {
            problem: format!(
                "{} items were collated to tensors of shapes {shapes:?}; give each tensor a row for \
                 each item",
                items.len()
            ),
        }),
    }
}

//! Examples grouped by class.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use burn::data::dataset::Dataset;
use burn::prelude::*;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::TasksError;
use super::error::require_room;

/// Examples grouped by class and held in memory. Clones and splits share them.
///
/// A plain `Classes` holds arrays of one shape. Make one from a burn [`Dataset`] with
/// [`Classes::from_dataset`], or from folders of images with
/// [`ImageFolderConfig`](super::ImageFolderConfig). [`Classes::from_items`] holds any other type.
pub struct Classes<I = Example> {
    /// The shape of an array. Items of another type have none.
    pub(super) shape: Vec<usize>,
    pub(super) classes: Vec<Class<I>>,
}

pub(super) struct Class<I = Example> {
    pub name: String,
    pub examples: Arc<[I]>,
}

/// One array. Users can't name it.
pub enum Example {
    Values(Box<[f32]>),
    /// 0 to 255 for 0 to 1, in a quarter of the memory.
    Pixels(Box<[u8]>),
}

impl Classes {
    /// Reads a whole dataset. `example` gives each item's class and its values, which are kept as
    /// `f32`. Classes are ordered by label, and named by how it prints.
    ///
    /// # Errors
    ///
    /// If the dataset fails to give an item, or items differ in shape.
    ///
    /// # Examples
    ///
    /// ```
    /// use burn::data::dataset::InMemDataset;
    /// use reburn_meta::tasks::Classes;
    ///
    /// let words = InMemDataset::new(vec![("yes", [0.9, 0.1]), ("no", [0.2, 0.7]), ("no", [0.1, 0.8])]);
    /// let classes = Classes::from_dataset(&words, |(word, features)| (word, features.into()))?;
    /// assert_eq!(classes.iter().collect::<Vec<_>>(), [("no", 2), ("yes", 1)]);
    /// # Ok::<(), reburn_meta::tasks::TasksError>(())
    /// ```
    pub fn from_dataset<I, E, L>(
        dataset: &(impl Dataset<I, E> + ?Sized),
        mut example: impl FnMut(I) -> (L, TensorData),
    ) -> Result<Self, TasksError>
    where
        E: std::error::Error + Send + Sync + 'static,
        L: Ord + fmt::Display,
    {
        let (mut shape, mut items) = (None, Vec::new());
        for index in 0..dataset.len() {
            let item = dataset.get(index);
            let (label, data) =
                example(item.map_err(|e| TasksError::BrokenItem { index, cause: e.into() })?);
            let found = data.shape().to_vec();
            let expected = shape.get_or_insert_with(|| found.clone());
            if found != *expected {
                return Err(TasksError::MixedShapes { index, found, expected: expected.clone() });
            }
            items.push((label, Example::Values(data.iter::<f32>().collect())));
        }
        Ok(Self { shape: shape.unwrap_or_default(), ..Self::from_items(items) })
    }

    /// The shape of one example.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Every example, and its label: the position of its class in [`iter`](Self::iter). This is the
    /// support set with which a trained model [adapts](crate::MetaLearner::adapt) to new classes.
    ///
    /// # Errors
    ///
    /// If there are no classes, `D` is not one more than the rank of an example, or the tensor would
    /// be past the memory limit.
    ///
    /// # Examples
    ///
    /// ```
    /// use burn::{data::dataset::InMemDataset, prelude::*};
    /// use reburn_meta::tasks::Classes;
    ///
    /// let words = InMemDataset::new(vec![("yes", [0.5, 1.0]), ("no", [2.0, 3.0])]);
    /// let classes = Classes::from_dataset(&words, |(word, features)| (word, features.into()))?;
    /// let (inputs, labels) = classes.examples::<2>(&Device::flex())?;
    /// assert_eq!(inputs.into_data(), TensorData::from([[2.0_f32, 3.0], [0.5, 1.0]]));
    /// assert!(labels.into_data().iter::<i64>().eq([0, 1]));
    /// # Ok::<(), reburn_meta::tasks::TasksError>(())
    /// ```
    pub fn examples<const D: usize>(
        &self,
        device: &Device,
    ) -> Result<(Tensor<D>, Tensor<1, Int>), TasksError> {
        self.require(1, "a set of examples")?;
        self.require_rank(D)?;
        let count = self.iter().map(|(_, count)| count).sum();
        require_room("examples", count, &self.shape, size_of::<f32>())?;
        let (mut values, mut labels) = (Vec::new(), Vec::<i64>::new());
        for (example, label) in self.labelled() {
            example.append_to(&mut values, 0, 0);
            labels.push(label);
        }
        let inputs = TensorData::new(values, [&[count], self.shape()].concat());
        let labels = TensorData::new(labels, [count]);
        Ok((Tensor::from_data(inputs, device), Tensor::from_data(labels, device)))
    }

    pub(super) fn require_rank(&self, rank: usize) -> Result<(), TasksError> {
        if self.shape.len() + 1 != rank {
            return Err(TasksError::WrongRank { shape: self.shape.clone(), rank });
        }
        Ok(())
    }
}

impl<I> Classes<I> {
    /// Groups items of any type, such as sentences or the paths of files, by their labels. Classes are
    /// ordered by label, and named by how it prints.
    /// [`EpisodesConfig::init_with`](super::EpisodesConfig::init_with) has an example.
    pub fn from_items<L: Ord + fmt::Display>(items: impl IntoIterator<Item = (L, I)>) -> Self {
        let mut groups = BTreeMap::<L, Vec<I>>::new();
        items.into_iter().for_each(|(label, item)| groups.entry(label).or_default().push(item));
        let classes = groups
            .into_iter()
            .map(|(label, examples)| Class { name: label.to_string(), examples: examples.into() })
            .collect();
        Self { shape: Vec::new(), classes }
    }

    /// The number of classes.
    pub fn len(&self) -> usize {
        self.classes.len()
    }

    /// Whether there are no classes.
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    /// Each class's name and number of examples.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.classes.iter().map(|class| (class.name.as_str(), class.examples.len()))
    }

    /// Keeps the classes for which `keep(name, number of examples)` is true. On clones, this makes
    /// a split by name.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, usize) -> bool) {
        self.classes.retain(|class| keep(&class.name, class.examples.len()));
    }

    /// Draws `count` classes at random, and returns them and the rest. No class is in both, and
    /// the same seed gives the same split.
    ///
    /// # Errors
    ///
    /// If there are fewer than `count` classes.
    pub fn split(&self, count: usize, seed: u64) -> Result<(Self, Self), TasksError> {
        self.require(count, "the split")?;
        let mut drawn = self.clone();
        drawn.classes.shuffle(&mut Pcg64::seed_from_u64(seed));
        let rest = Self { shape: self.shape.clone(), classes: drawn.classes.split_off(count) };
        Ok((drawn, rest))
    }

    /// Every example, with the position of its class.
    pub(super) fn labelled(&self) -> impl Iterator<Item = (&I, i64)> {
        let classes = self.classes.iter().zip(0..);
        classes.flat_map(|(class, label)| class.examples.iter().map(move |item| (item, label)))
    }

    pub(super) fn require(&self, needed: usize, operation: &'static str) -> Result<(), TasksError> {
        if self.len() < needed {
            return Err(TasksError::TooFewClasses { operation, needed, found: self.len() });
        }
        Ok(())
    }
}

impl<I> Clone for Classes<I> {
    fn clone(&self) -> Self {
        let class =
            |it: &Class<I>| Class { name: it.name.clone(), examples: Arc::clone(&it.examples) };
        Self { shape: self.shape.clone(), classes: self.classes.iter().map(class).collect() }
    }
}

impl<I> fmt::Debug for Classes<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classes").field("len", &self.len()).field("shape", &self.shape).finish()
    }
}

impl Example {
    /// Appends the values, with each `side` × `side` plane turned anticlockwise by quarter turns.
    pub(super) fn append_to(&self, out: &mut Vec<f32>, turns: u8, side: usize) {
        match self {
            Self::Values(values) => append_turned(values, |value| value, out, turns, side),
            Self::Pixels(pixels) => {
                append_turned(pixels, |pixel| f32::from(pixel) / 255.0, out, turns, side);
            }
        }
    }
}

fn append_turned<T: Copy>(
    values: &[T],
    convert: impl Fn(T) -> f32,
    out: &mut Vec<f32>,
    turns: u8,
    side: usize,
) {
    if turns == 0 || values.is_empty() {
        return out.extend(values.iter().copied().map(convert));
    }
    let last = side - 1;
    for plane in values.chunks_exact(side * side) {
        let at = |row: usize, column: usize| convert(plane[row * side + column]);
        for row in 0..side {
            match turns {
                1 => out.extend((0..side).map(|column| at(column, last - row))),
                2 => out.extend((0..side).map(|column| at(last - row, last - column))),
                _ => out.extend((0..side).map(|column| at(last - column, row))),
            }
        }
    }
}

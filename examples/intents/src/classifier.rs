//! Classifying by the nearest prototype.

use anyhow::Result;

use crate::{Adapters, Pretrained, Tokens};

/// Tells intents apart by a few examples of each. It may be shared between threads, and its memory
/// is flat. [`FewShot::classifier`](crate::FewShot::classifier) makes one.
pub struct Classifier<'a> {
    pub(crate) model: &'a Pretrained,
    pub(crate) adapters: Adapters,
    pub(crate) prototypes: Prototypes,
}

/// The mean embedding of each label's examples.
pub(crate) struct Prototypes(Vec<Vec<f32>>);

impl Classifier<'_> {
    /// Each sentence's label, which depends on no other sentence.
    ///
    /// # Errors
    ///
    /// As [`Pretrained::embed`].
    pub fn classify(&self, sentences: &[&Tokens]) -> Result<Vec<usize>> {
        let embeddings = self.model.embed(&self.adapters, sentences)?;
        Ok(embeddings.iter().map(|embedding| self.prototypes.nearest(embedding)).collect())
    }
}

impl Prototypes {
    /// Every label below `ways` must have an example.
    pub fn new<'a>(ways: usize, examples: impl Iterator<Item = (&'a Vec<f32>, usize)>) -> Self {
        let mut members = vec![Vec::new(); ways];
        examples.for_each(|(embedding, label)| members[label].push(embedding));
        let mean = |members: &Vec<&Vec<f32>>| {
            let sum = |axis| members.iter().map(|member| member[axis]).sum::<f32>();
            (0..members[0].len()).map(|axis| sum(axis) / members.len() as f32).collect()
        };
        Self(members.iter().map(mean).collect())
    }

    pub fn nearest(&self, embedding: &[f32]) -> usize {
        let distance = |prototype: &Vec<f32>| -> f32 {
            prototype.iter().zip(embedding).map(|(a, b)| (a - b) * (a - b)).sum()
        };
        let nearest = self.0.iter().map(distance).zip(0..).min_by(|a, b| a.0.total_cmp(&b.0));
        nearest.expect("there is a prototype").1
    }
}

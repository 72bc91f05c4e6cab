//! The documents that every retrieval metric keeps.

use serde::Serialize;

use crate::custom::{Rows, Screen, Statistic};
use crate::input::Ranked;
use crate::state::List;
use crate::{NanPolicy, Result};

/// Every document's query, score and relevance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Documents {
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
    #[serde(rename = "ignore_index", skip_serializing_if = "Option::is_none")]
    pub(super) ignore_index: Option<i64>,
}

impl Statistic for Documents {
    type Input = Ranked;
    type State = List;

    const INDEPENDENT_ROWS: bool = false;
    const GROUP_COLUMN: Option<usize> = Some(2);

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        if let Some(index) = self.ignore_index {
            screen.ignore(1, index as f64);
        }
        screen.nan(self.nan)?;
        let remedy = "a grade must be finite and not negative";
        screen.require(1, |grade| (0.0..f64::INFINITY).contains(&grade), remedy)?;
        screen.require_ids(2)
    }

    fn fold(&self, documents: &mut List, rows: &Rows) {
        // Adding zero turns -0 into 0, which sorts beside its equals.
        rows.iter()
            .for_each(|row| documents.extend(&[2, 0, 1].map(|column| row.value(column) + 0.0)));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Document {
    pub(super) query: f64,
    pub(super) score: f64,
    pub(super) grade: f64,
}

impl Document {
    pub(super) fn is_relevant(&self) -> bool {
        self.grade > 0.0
    }
}

/// The documents by query, then best-scored first, then less relevant first.
pub(super) fn sorted(documents: &List) -> Vec<Document> {
    let document = |&[query, score, grade]: &[f64; 3]| Document { query, score, grade };
    let mut documents: Vec<_> = documents.as_chunks().0.iter().map(document).collect();
    documents.sort_unstable_by(|a, b| {
        a.query
            .total_cmp(&b.query)
            .then(b.score.total_cmp(&a.score))
            .then(a.grade.total_cmp(&b.grade))
    });
    documents
}

pub(super) fn by_query(sorted: &[Document]) -> impl Iterator<Item = &[Document]> {
    sorted.chunk_by(|a, b| a.query == b.query)
}

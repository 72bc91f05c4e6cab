//! The metrics of `text.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    let convention = table.convention;
    table
        .loss("perplexity", Perplexity::new(6, Predictions::Logits).with_ignore_index(-100))
        .reduced_on_device();
    table.add("wer", WordErrorRate::new());
    table.add("cer", CharErrorRate::new());
    table.add("bleu", Bleu::new().with_convention(convention));
    table.add("bleu smoothed", Bleu::new().with_convention(convention).smoothed());
    table.add("bleu 3 smoothed", Bleu::new().with_convention(convention).with_order(3).smoothed());
}

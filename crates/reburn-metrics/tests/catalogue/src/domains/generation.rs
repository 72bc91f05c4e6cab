//! The metrics of `generation.json`.

use reburn_metrics::prelude::*;

use crate::Table;
use crate::subject::{Flatten, Numbers};

pub fn list(table: &mut Table) {
    bleu(table);
    let convention = table.convention;
    let chrf = Chrf::new().with_convention(convention);
    table.add("chrf", chrf);
    table.add("chrf++", chrf.with_word_order(2));
    let orders = chrf.with_char_order(4).with_word_order(3);
    table.add("chrf 4 3", orders.with_beta(3.0).lowercased().with_whitespace());

    let ter = TranslationEditRate::new().with_convention(convention);
    table.add("ter", ter);
    table.add("ter normalized", ter.normalized().case_sensitive());
    table.add("ter asian", ter.normalized().with_asian_support());
    table.add("ter bare", ter.without_punctuation().with_asian_support());

    for (kind, rouge) in
        [("1", Rouge::n(1)), ("2", Rouge::n(2)), ("L", Rouge::l()), ("Lsum", Rouge::l_sum())]
    {
        let rouge = rouge.with_fill(0.0);
        table.add(&format!("rouge{kind}, filled"), rouge);
        table.add(&format!("rouge{kind} stemmed, filled"), rouge.stemmed());
        table.add(&format!("rouge{kind} pretokenized, filled"), rouge.pretokenized());
        table.add(&format!("rouge{kind} averaged, filled"), rouge.averaged());
    }

    let eed = ExtendedEditDistance::new();
    table.add("eed", eed);
    let dearer = eed.with_coverage_cost(0.5).with_deletion_cost(0.25).with_insertion_cost(1.5);
    table.add("eed japanese", dearer.with_jump_cost(1.0).japanese());
    let distance = EditDistance::new().with_convention(convention);
    table.add("edit distance", distance);
    table.add("edit distance 2 summed", distance.with_substitution_cost(2).summed());
    table.add("mer", MatchErrorRate::new());
    table.add("wil", WordInfoLost::new());
    table.add("wip", WordInfoPreserved::new());
    table.add("squad", Squad::new().with_convention(convention));
}

fn bleu(table: &mut Table) {
    let (bleu, weights) = (SacreBleu::new().with_convention(table.convention), [0.5, 0.3, 0.2]);
    for (name, tokenizer) in [
        ("none", BleuTokenizer::None),
        ("13a", BleuTokenizer::Mteval13a),
        ("intl", BleuTokenizer::International),
        ("zh", BleuTokenizer::Chinese),
        ("char", BleuTokenizer::Characters),
    ] {
        table.add(&format!("sacrebleu {name}"), bleu.with_tokenizer(tokenizer));
    }
    table.add("sacrebleu lowercased", bleu.lowercased());
    table.add("sacrebleu 7", bleu.with_order(7));
    table.add("sacrebleu 7 unsmoothed", bleu.with_order(7).with_smoothing(BleuSmoothing::None));
    table.add("sacrebleu 7 floor", bleu.with_order(7).with_smoothing(BleuSmoothing::Floor(0.1)));
    table.add("sacrebleu add 1", bleu.with_smoothing(BleuSmoothing::Add(1.0)));
    table.add("sacrebleu 30 effective", bleu.with_order(30).with_effective_order());
    table.add("sacrebleu weighted", bleu.with_weights(&weights));
    table
        .add("bleu weighted", Bleu::new().with_weights(&weights).with_convention(table.convention));
}

impl Flatten for RougeScore {
    fn flatten(self) -> Numbers {
        vec![self.precision, self.recall, self.f1].flatten()
    }
}

impl Flatten for SquadScore {
    fn flatten(self) -> Numbers {
        vec![self.exact_match, self.f1].flatten()
    }
}

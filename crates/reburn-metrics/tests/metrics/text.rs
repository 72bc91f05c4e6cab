//! The edges of the metrics on strings that no peer's value covers.

use reburn_metrics::ErrorKind;
use reburn_metrics::input::Texts;
use reburn_metrics::prelude::*;

use crate::edges::assert_value;
use crate::refusals::assert_refused;

#[test]
fn bad_settings_and_input_are_refused() {
    let config = ErrorKind::Config;
    let weighted = |weights: &[f64]| Bleu::new().with_weights(weights);
    assert_refused(weighted(&[0.5; 2]).with_order(3).init(), config, "2 weights for 3 orders");
    assert_refused(weighted(&[0.1; 9]).init(), config, "at most 8");
    assert_refused(weighted(&[1.0, -1.0]).init(), config, "the weights are [1.0, -1.0]");
    let floor = SacreBleu::new().with_smoothing(BleuSmoothing::Floor(f64::NAN));
    assert_refused(floor.init(), config, "the smoothing value is NaN");
    assert_refused(Chrf::new().with_char_order(0).init(), config, "characters is 0");
    assert_refused(Chrf::new().with_word_order(usize::MAX).init(), config, "orders need");
    assert_refused(Chrf::new().with_beta(f64::NAN).init(), config, "beta is NaN");
    assert_refused(Rouge::n(0).init(), config, "the order is 0");
    let jump = ExtendedEditDistance::new().with_jump_cost(-1.0);
    assert_refused(jump.init(), config, "the jump cost is -1");

    let (shape, several) = (ErrorKind::Shape, Texts::from_references(["a"], [["a", "b"]]));
    assert_refused(MatchErrorRate::new().evaluate(several), shape, "has 2 references");
    let none = Texts::from_references(["a"], [[""; 0]]);
    assert_refused(Squad::new().evaluate(none), shape, "prediction 0 has no reference");
}

#[test]
fn only_a_pair_with_nothing_to_compare_is_left_out() {
    let f1 = |rouge: Rouge, batch| rouge.evaluate(batch).unwrap().map(|score| score.f1);
    let (chinese, silent) =
        ((["tide", "潮 水"], ["tide", "潮 水"]), (["tide", ""], ["tide", "ebb"]));
    assert_eq!(f1(Rouge::l(), chinese), Some(1.0));
    assert_eq!(f1(Rouge::l().with_fill(0.0), chinese), Some(0.5));
    assert_eq!(f1(Rouge::l(), silent), Some(0.5));
    assert_eq!(f1(Rouge::n(2), chinese), None);
    assert_eq!(f1(Rouge::n(2).pretokenized(), chinese), Some(1.0));
    assert_eq!(f1(Rouge::n(usize::MAX), silent), None);

    let scores = (Chrf::new(), TranslationEditRate::new(), SacreBleu::new());
    assert_eq!(scores.evaluate((["tide"], [""])), Ok((None, None, None)));
    assert_eq!(scores.evaluate(([""], ["tide"])), Ok((Some(0.0), Some(1.0), None)));
}

#[test]
fn an_order_of_weight_zero_plays_no_part() {
    let unigrams = Bleu::new().with_weights(&[1.0, 0.0, 0.0, 0.0]);
    assert_value(unigrams.evaluate((["low tide"], ["high tide"])), 0.5);
}

#[test]
fn a_batch_that_threads_share_keeps_its_rows_apart() {
    let predictions: Vec<_> = (0..200).map(|row| "a".repeat(row % 7)).collect();
    let references = predictions.iter().map(|text| format!("{text}b"));
    assert_value(EditDistance::new().evaluate((&predictions, references)), 1.0);
}

#[test]
fn scores_with_parts_are_reported_by_name() {
    let metrics = Collection::new().with("rouge1", Rouge::n(1)).with("squad", Squad::new());
    assert_eq!(
        format!("{:.2}", metrics.evaluate((["tide"], ["low tide"])).unwrap()),
        "rouge1 0.67, rouge1/precision 1.00, rouge1/recall 0.50, squad/exact_match 0.00, squad/f1 0.67"
    );
}

//! The edges of the metrics for queries, clusters and categories that no peer's value covers.

use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;

use crate::edges::assert_value;
use crate::refusals::assert_refused;

#[test]
fn bad_settings_are_refused() {
    let config = ErrorKind::Config;
    assert_refused(RetrievalAuroc::new().with_max_fpr(0.0).init(), config, "positive rate is 0");
    assert_refused(RetrievalRecallAtFixedPrecision::new(90.0).init(), config, "precision is 90");
    let endless = RetrievalPrecisionRecallCurve::new().with_top_k(usize::MAX);
    assert_refused(endless.init(), config, "cut-offs need");
    assert_refused(VMeasure::new().with_beta(0.0).init(), config, "beta is 0");
    assert_refused(DaviesBouldin::new(0).init(), config, "0 features");
    assert_refused(Dunn::new(2).with_norm(0.5).init(), config, "p is 0.5");
    assert_refused(FleissKappa::new(usize::MAX).init(), config, "categories need");
}

#[test]
fn bad_input_is_refused() {
    let (shape, value) = (ErrorKind::Shape, ErrorKind::Value);
    let points = CalinskiHarabasz::new(2);
    assert_refused(points.evaluate(([[1.0; 3]], [0])), shape, "give [samples, 2] and [samples]");
    assert_refused(points.evaluate(([[1.0, f64::INFINITY]], [0])), value, "points hold inf");
    assert_refused(points.evaluate(([[1.0; 2]], [0], [2.0])), ErrorKind::Config, "no weights");
    assert_refused(CramersV::new().evaluate(([0.5], [0])), value, "predictions hold 0.5");
    assert_refused(TheilsU::new().evaluate(([f64::NAN], [0])), value, "NaN in row 0");
    assert_refused(FleissKappa::new(2).evaluate([[1, 1, 1]]), shape, "[subjects, 2]");
    assert_refused(FleissKappa::new(2).evaluate([[3, -1]]), value, "ratings hold -1");
}

#[test]
fn a_partition_without_structure_is_undefined() {
    let (one, each, halves) = ([0; 6], [0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 1, 2]);
    let adjusted = AdjustedMutualInfo::new();
    assert_eq!(adjusted.evaluate((each, each)), Ok(None));
    assert_eq!(adjusted.with_mean(EntropyMean::Min).evaluate((each, halves)), Ok(None));
    assert_eq!(adjusted.evaluate((each, halves)), Ok(Some(0.0)));
    assert_eq!((Homogeneity::new(), CramersV::new()).evaluate((halves, one)), Ok((None, None)));
    assert_eq!(RandIndex::new().evaluate(([1], [1])), Ok(None));
    assert_eq!(FleissKappa::new(2).evaluate([[3, 0], [3, 0]]), Ok(None));

    let geometry = (CalinskiHarabasz::new(1), DaviesBouldin::new(1), Dunn::new(1));
    assert_eq!(geometry.evaluate(([[0.0], [1.0]], [7, 7])), Ok((None, None, None)));
    assert_eq!(geometry.evaluate(([[0.0], [1.0]], [7, 8])), Ok((None, Some(0.0), None)));
}

/// For two independent halvings the information is 0, and 2n times its mean tends to that of χ² with
/// one degree of freedom.
#[test]
fn a_billion_samples_keep_their_digits() {
    let mut metrics = (AdjustedMutualInfo::new(), CramersV::new()).init().unwrap();
    metrics.update(([0, 0, 1, 1], [0, 1, 0, 1])).unwrap();
    (0..28).for_each(|_| metrics.merge(&metrics.clone()).unwrap());
    let (adjusted, association) = metrics.compute().unwrap();
    let scaled = adjusted.unwrap() * 2f64.powi(31) * 2f64.ln();
    assert!((scaled + 1.0).abs() < 1e-5, "{scaled}");
    assert_eq!(association, Some(0.0));
}

#[test]
fn clusters_far_from_the_origin_keep_their_spread() {
    let batch = ([[0.0], [2.0], [10.0], [12.0]].map(|[x]| [x + 1e12]), [0, 0, 1, 1]);
    assert_value(CalinskiHarabasz::new(1).evaluate(batch), 50.0);
    assert_value(DaviesBouldin::new(1).evaluate(batch), 0.2);
    assert_value(Dunn::new(1).with_norm(400.0).evaluate(batch), 10.0);
}

#[test]
fn a_precision_that_is_never_reached_has_no_recall() {
    let batch = ([2.0, 1.0], [0, 1], [0, 0]);
    let report = |least| {
        let recall = RetrievalRecallAtFixedPrecision::new(least);
        format!("{:.1}", Collection::new().with("recall", recall).evaluate(batch).unwrap())
    };
    assert_eq!(report(0.5), "recall 1.0, recall/k 2.0");
    assert_eq!(report(0.6), "recall undefined, recall/k undefined");
}

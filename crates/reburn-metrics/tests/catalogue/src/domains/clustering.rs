//! The metrics of `clustering.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    table.add("rand", AdjustedRand::new());
    table.add("nmi", NormalizedMutualInfo::new());
    table.add("rand, filled with 1", AdjustedRand::new().with_fill(1.0));
    table.add("nmi, filled with 0", NormalizedMutualInfo::new().with_fill(0.0));
    table.add("rand index", RandIndex::new());
    table.add("fowlkes-mallows", FowlkesMallows::new());
    table.add("fowlkes-mallows, filled", FowlkesMallows::new().with_fill(0.0));
    table.add("mutual info", MutualInfo::new());
    for (name, mean) in [
        ("min", EntropyMean::Min),
        ("geometric", EntropyMean::Geometric),
        ("arithmetic", EntropyMean::Arithmetic),
        ("max", EntropyMean::Max),
    ] {
        table.add(&format!("nmi {name}"), NormalizedMutualInfo::new().with_mean(mean));
        table.add(&format!("ami {name}"), AdjustedMutualInfo::new().with_mean(mean));
    }
    table.add("ami, filled with 0", AdjustedMutualInfo::new().with_fill(0.0));
    table.add("homogeneity", Homogeneity::new());
    table.add("homogeneity, filled with 1", Homogeneity::new().with_fill(1.0));
    table.add("completeness", Completeness::new());
    table.add("completeness, filled with 1", Completeness::new().with_fill(1.0));
    table.add("v", VMeasure::new());
    table.add("v 2", VMeasure::new().with_beta(2.0));
    table.add("v, filled with 1", VMeasure::new().with_fill(1.0));
    table.add("cluster accuracy", ClusterAccuracy::new());

    table.add("calinski-harabasz", CalinskiHarabasz::new(3));
    table.add("davies-bouldin", DaviesBouldin::new(3));
    for p in [1.0, 2.0, f64::INFINITY] {
        table.add(&format!("dunn {p}"), Dunn::new(3).with_norm(p));
    }
}

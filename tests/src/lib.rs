//! Tests across reburn's crates and burn's backends.

/// Runs the manual's Rust as doctests. The README's are those of the crate `reburn`.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../docs/architecture.md")]
    mod architecture {}

    #[doc = include_str!("../../docs/backends.md")]
    mod backends {}

    #[doc = include_str!("../../docs/derivatives.md")]
    mod derivatives {}

    #[doc = include_str!("../../docs/errors.md")]
    mod errors {}

    #[doc = include_str!("../../docs/intents.md")]
    mod intents {}

    #[doc = include_str!("../../docs/linalg.md")]
    mod linalg {}

    #[doc = include_str!("../../docs/memory.md")]
    mod memory {}

    #[doc = include_str!("../../docs/meta-learning.md")]
    mod meta_learning {}

    #[doc = include_str!("../../docs/metrics-catalogue.md")]
    mod metrics_catalogue {}

    #[doc = include_str!("../../docs/metrics.md")]
    mod metrics {}

    #[doc = include_str!("../../docs/migrating.md")]
    mod migrating {}

    #[doc = include_str!("../../docs/operations.md")]
    mod operations {}

    #[doc = include_str!("../../docs/performance.md")]
    mod performance {}

    #[doc = include_str!("../../docs/recipes.md")]
    mod recipes {}

    #[doc = include_str!("../../docs/results.md")]
    mod results {}

    #[doc = include_str!("../../docs/sparse.md")]
    mod sparse {}

    #[doc = include_str!("../../docs/tracing.md")]
    mod tracing {}
}

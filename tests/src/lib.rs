//! Tests across reburn's crates and burn's backends.

#[cfg(doctest)]
#[doc = include_str!("../../docs/metrics.md")]
struct MetricsManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/sparse.md")]
struct SparseManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/derivatives.md")]
struct DerivativesManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/linalg.md")]
struct LinalgManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
struct Recipes;

//! The graph, derivative rules and passes behind reburn.

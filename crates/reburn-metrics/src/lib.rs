//! Streaming metrics for burn that never hold a graph.

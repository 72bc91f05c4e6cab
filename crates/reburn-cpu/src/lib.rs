//! The compiled CPU engine behind reburn.

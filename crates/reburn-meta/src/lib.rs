//! Meta-learning for burn on reusable inner learners.

//! Metrics for models that turn one kind of data into another, such as speech into a moving face.

mod lip_vertex;

pub use lip_vertex::LipVertexError;

//! What reburn's example programs share: flags, pictures, and the numerical methods that surround
//! their derivatives. The programs themselves are in `src/bin`.

mod flags;

pub use flags::{Backend, CommonArgs, ComputeArgs, EngineChoice};

//! A program as its user sees it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use super::executable::{Executable, Runner};
use super::gpu;
use crate::Engine;

/// What a compiled function runs for one signature. It prints as text, one line for each operation.
/// On a GPU, `{:#}` prints its launches too, each with the bytes that it moves.
///
/// See [`Compiled::program`](crate::Compiled::program).
#[derive(Clone)]
pub struct Program {
    pub(crate) executable: Arc<Executable>,
    /// The paths of the arguments' tensors.
    pub(crate) names: Vec<String>,
}

impl Program {
    /// The program in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        self.executable.graph.to_dot(&self.names)
    }

    /// The number of nodes, with each loop's body counted once.
    #[allow(clippy::len_without_is_empty, reason = "a program always has an input")]
    pub fn len(&self) -> usize {
        self.executable.graph.size()
    }

    /// An upper bound of the memory that the program keeps between calls. That includes one arena,
    /// which it shares with all other programs.
    pub fn bytes(&self) -> usize {
        self.executable.bytes().saturating_add(self.executable.arena_bytes())
    }

    /// What a call allocates at its peak, results included. The
    /// [memory limit](crate::Settings::with_memory_limit) is judged on this.
    ///
    /// On burn's engine it is an estimate. For tracked results it is that of the forward pass, with
    /// what that keeps for the backward pass.
    pub fn peak_bytes(&self) -> usize {
        self.executable.footprint.total
    }

    /// The engine that runs it: [`Engine::Compiled`] or [`Engine::Burn`].
    pub fn engine(&self) -> Engine {
        match self.executable.runner {
            Runner::Compiled(_) | Runner::Gpu(_) => Engine::Compiled,
            Runner::Burn(_) => Engine::Burn,
        }
    }

    /// How many kernels one call launches, if the compiled engine runs it on a GPU. A `while_loop`
    /// counts as one pass, and a `cond` as its longer side.
    pub fn launches(&self) -> Option<usize> {
        self.on_gpu().map(gpu::Routine::launches)
    }

    /// The bytes that those kernels read and write, if each of them fetches an array only once.
    pub fn bytes_moved(&self) -> Option<usize> {
        self.on_gpu().map(gpu::Routine::bytes_moved)
    }

    fn on_gpu(&self) -> Option<&gpu::Routine> {
        if let Runner::Gpu(routine) = &self.executable.runner { Some(routine) } else { None }
    }

    /// How many of burn's operations one call makes, if burn's engine runs it.
    pub fn burn_operations(&self) -> Option<usize> {
        if let Runner::Burn(replay) = &self.executable.runner {
            Some(replay.operations())
        } else {
            None
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.on_gpu() {
            Some(routine) if f.alternate() => routine.fmt(f),
            _ => f.write_str(&self.executable.graph.to_text(&self.names)),
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("len", &self.len())
            .field("engine", &self.engine())
            .finish_non_exhaustive()
    }
}

//! The graphs of one function at the shapes that it has met, from which those at new shapes follow.

use reburn_graph::rely::Assumptions;
use reburn_graph::{Example, Template};

use super::import::Outline;
use super::link::Linked;
use crate::Error;
use crate::trace::recording::Recording;

/// A length that happens to equal another, or is on the other side of a threshold, has a template
/// of its own. With this many, such lengths don't push the usual one out.
const MOST: usize = 4;

/// The templates of recordings that are built in the same way.
#[derive(Default)]
pub(crate) struct Templates {
    /// The most recently used comes last.
    list: Vec<Known>,
    /// How many graphs were not built.
    pub reuses: u64,
}

struct Known {
    outline: Outline,
    template: Template,
    draws: bool,
}

impl Templates {
    /// What `build` gives for the recording. It is called only if no template can tell.
    pub(super) fn graph(
        &mut self,
        recording: &Recording,
        build: impl FnOnce() -> Result<Linked, Error>,
    ) -> Result<Linked, Error> {
        let Some((outline, given)) = Outline::of(recording) else { return build() };
        let own: Vec<_> =
            (0..self.list.len()).filter(|&at| self.list[at].outline == outline).collect();
        for &at in own.iter().rev() {
            let Known { template, draws, .. } = &self.list[at];
            if let Some(graph) = template.instance(given.numbers()) {
                let linked = Linked { graph, draws: *draws };
                self.list[at..].rotate_left(1);
                self.reuses += 1;
                return Ok(linked);
            }
        }

        let (linked, assumptions) = Assumptions::of(build);
        let linked = linked?;
        let example = Example::new(&given, &linked.graph, &assumptions);
        // Each of them must see it, in case it foretold another graph.
        let alike = own.into_iter().filter(|&at| self.list[at].template.learn(&example));
        match alike.fold(None, |_, at| Some(at)) {
            Some(at) => self.list[at..].rotate_left(1),
            None => {
                self.list.drain(..self.list.len().saturating_sub(MOST - 1));
                let template = Template::new(example);
                self.list.push(Known { outline, template, draws: linked.draws });
            }
        }
        Ok(linked)
    }

    /// Roughly the memory that they hold.
    pub fn bytes(&self) -> usize {
        let each = self.list.iter().map(|known| known.outline.bytes() + known.template.bytes());
        self.list.capacity() * size_of::<Known>() + each.sum::<usize>()
    }
}

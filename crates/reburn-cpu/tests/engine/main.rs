//! The compiled engine against the plain interpreter, and against closed forms.

mod accuracy;
mod agreement;
mod generator;
mod memory;
mod random;
mod running;
mod winograd;

use reburn_cpu::{Input, Options, Routine};
use reburn_graph::{Array, Graph, Host, RunError};
use reburn_plan::Plan;

/// Compiles a graph and runs it once.
fn run(
    graph: &Graph,
    args: &[Array],
    options: &Options,
    host: &mut dyn Host,
) -> Result<Vec<Array>, RunError> {
    let plan = Plan::new(graph, &options.hardware()).unwrap();
    // Optimised builds don't check this by themselves.
    assert_eq!(plan.verify(), Ok(()));
    Routine::new(&plan, options).run(&inputs(args), host)
}

fn inputs(args: &[Array]) -> Vec<Input<'_>> {
    args.iter().map(|array| Input::from(&array.data)).collect()
}

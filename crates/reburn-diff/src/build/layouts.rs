//! The order of each residual's axes.
//!
//! The compiled engine picks an order for each value, such as channels last, but gives its results
//! by rows. A residual is permuted to the order that it has, which spares both programs a transposition.

use reburn_graph::{Axes, Graph, Pullback, Source, Type};
use reburn_plan::{Hardware, Plan, Tilings, uncountable};

/// Fewer elements are transposed in a microsecond or two, which is not worth planning twice.
const MIN_ELEMENTS: usize = 4096;

/// For each output of a forward program, its axes from the outermost in, unless it is by rows.
#[derive(Default)]
pub(crate) struct Layouts(Vec<Option<Axes>>);

impl Layouts {
    /// Permutes the outputs of an optimised graph, but for the first `results`.
    pub fn choose(
        mut forward: Graph,
        results: usize,
        hardware: &Hardware,
        tilings: &mut Tilings,
    ) -> (Graph, Self) {
        let mut outputs = forward.outputs().to_vec();
        let matters = |i: usize| {
            let ty = forward.ty(forward.outputs()[i]);
            i >= results && ty.rank() > 1 && ty.count() >= MIN_ELEMENTS
        };
        let plan = ((0..outputs.len()).any(matters) && uncountable(&forward).is_none())
            .then(|| Plan::within(&forward, hardware, usize::MAX, tilings).ok());
        let Some(plan) = plan.flatten() else { return (forward, Self::default()) };
        let order = |(i, order): (usize, &Option<Axes>)| order.clone().filter(|_| matters(i));
        let orders: Vec<_> = plan.output_orders().iter().enumerate().map(order).collect();
        for (output, order) in outputs.iter_mut().zip(&orders) {
            *output = order.as_ref().map_or(*output, |order| forward.permute(*output, order));
        }
        (forward.finish(outputs), Self(orders))
    }

    /// The pullback for residuals in these orders.
    pub fn apply(&self, pullback: Pullback) -> Pullback {
        if self.0.iter().all(Option::is_none) {
            return pullback;
        }
        let (graph, mut g) = (&pullback.graph, Graph::new());
        let receive = |(&input, source): (_, &Source)| {
            let ty = graph.ty(input);
            let order = if let Source::Output(i) = *source { self.0[i].as_ref() } else { None };
            let Some(order) = order else { return g.input(ty.clone()) };
            let shape = order.iter().map(|&axis| ty.shape[axis]).collect();
            let (stored, mut inverse) = (g.input(Type { dtype: ty.dtype, shape }), order.clone());
            order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
            g.permute(stored, &inverse)
        };
        let args: Vec<_> = graph.inputs().iter().zip(&pullback.sources).map(receive).collect();
        let outputs = g.inline(graph, &args);
        Pullback { graph: g.finish(outputs), ..pullback }
    }
}

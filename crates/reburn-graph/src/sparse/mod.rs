//! Sparse Jacobians: which entries can be other than zero, and all of those from a few products.
//!
//! ```text
//! product ─dependence→ Pattern ─colour→ Colouring ─one product a colour, one gather→ values
//! ```

mod colouring;
mod dependence;
mod marks;
mod pattern;
mod rules;
mod seeds;
mod sets;

pub use self::colouring::Colouring;
pub use self::pattern::Pattern;
use self::sets::Limits;
use crate::transform::product;
use crate::{Control, Graph, Mode, NotDifferentiable, Op, Reduction, Value, optimize, rely};

/// Below so many passes, a dense Jacobian costs less than finding its pattern does.
const MIN_PASSES: usize = 32;

/// Colours must be so many times fewer than passes to pay for moving each entry to its place.
const MIN_GAIN: usize = 4;

/// The steps that a dense Jacobian may spend on its pattern, whatever its size: under a second.
const MAX_TRIAL: usize = 1 << 25;

/// The entries, and the members of sets on the way to them, that a pattern may take: a few gigabytes.
const MAX_ENTRIES: usize = 1 << 27;

/// Positions are `I32`, which every device has.
const MAX_POSITIONS: usize = i32::MAX as usize;

/// Why a Jacobian has no [`Colouring`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotSparse {
    /// It has too many entries, or needs too many colours.
    TooDense,
    /// It does not exist.
    NotDifferentiable(NotDifferentiable),
}

impl Colouring {
    /// For the Jacobian of `body`, as [`Graph::jacobian`] takes it, at any arguments. `symmetric`
    /// promises that the matrix is.
    pub fn of(body: &Graph, symmetric: bool) -> Result<Self, NotSparse> {
        let limits = Limits { steps: usize::MAX, members: MAX_ENTRIES, widest: usize::MAX };
        let reads = |product: &Graph| dependence::reads(&optimize(product), limits);
        let colouring = match product(body, Mode::Forward) {
            Ok(forward) => reads(&forward).and_then(|reads| {
                if symmetric {
                    return Self::star(reads.symmetrized());
                }
                // A reverse pass costs about two forward ones.
                let columns = reads.transposed();
                if 2 * columns.widest() < reads.widest() && product(body, Mode::Reverse).is_ok() {
                    Self::greedy(columns, Mode::Reverse)
                } else {
                    Self::greedy(reads, Mode::Forward)
                }
            }),
            Err(reason) => {
                let reverse = product(body, Mode::Reverse);
                let reverse = reverse.map_err(|_| NotSparse::NotDifferentiable(reason))?;
                reads(&reverse).and_then(|reads| Self::greedy(reads, Mode::Reverse))
            }
        };
        colouring.ok_or(NotSparse::TooDense)
    }
}

impl Graph {
    /// Appends the entries of the Jacobian of `body` at `args`, in the order of the pattern.
    pub fn sparse_jacobian(
        &mut self,
        body: &Graph,
        args: &[Value],
        colouring: &Colouring,
    ) -> Result<Value, NotDifferentiable> {
        let product = product(body, colouring.mode())?;
        Ok(self.entries(&product, args, colouring))
    }

    /// Appends a whole Jacobian from one `product` for each colour, if that pays.
    pub(crate) fn jacobian_by_colours(
        &mut self,
        product: &Graph,
        args: &[Value],
        mode: Mode,
    ) -> Option<Value> {
        let [passes, results] =
            [*product.inputs().last()?, product.outputs()[0]].map(|x| product.ty(x).count());
        rely::on_lengths([passes, results]);
        if passes < MIN_PASSES || !(1..=MAX_POSITIONS).contains(&passes.saturating_mul(results)) {
            return None;
        }
        rely::on_all_of(product);
        let (lean, widest) = (optimize(product), passes / MIN_GAIN);
        let steps = widest.saturating_mul(elements(&lean)).min(MAX_TRIAL);
        let reads = dependence::reads(&lean, Limits { steps, members: steps, widest })?;
        let colouring = Colouring::greedy(reads, mode).filter(|it| it.count() <= widest)?;

        let ([rows, columns], entries) =
            (colouring.pattern().shape(), self.entries(product, args, &colouring));
        let places = colouring.pattern().entries().map(|[row, column]| row * columns + column);
        let places = self.indices(&places.collect::<Vec<_>>());
        let matrix = self.scatter(Reduction::Sum, entries, places, 0, &[rows * columns]);
        Some(self.reshape(matrix, &[rows, columns]))
    }

    fn entries(&mut self, product: &Graph, args: &[Value], colouring: &Colouring) -> Value {
        rely::on_all_of(product);
        let products = self.inline(&seeds::products(product, colouring), args)[0];
        self.take(products, colouring.places())
    }
}

/// The elements of all the values that one run computes.
fn elements(graph: &Graph) -> usize {
    let own = graph.operations().map(|node| {
        let results = node.results().map(|value| graph.ty(value).count());
        let Op::Control(control) = &node.op else { return results.fold(0, usize::saturating_add) };
        let steps = if let Control::Scan(scan) = control { scan.length } else { 1 };
        let bodies = control.bodies().into_iter().map(|body| elements(body).saturating_mul(steps));
        bodies.chain(results).fold(0, usize::saturating_add)
    });
    let inputs = graph.inputs().iter().map(|&input| graph.ty(input).count());
    own.chain(inputs).fold(0, usize::saturating_add)
}

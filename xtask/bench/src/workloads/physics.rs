//! Forces between atoms, and the Laplacian of a network.

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;
use burn::tensor::activation::silu;
use reburn::diff::{Compiled, Program, compile, grad, laplacian, vmap};

use super::{Draws, Leaves, Mlp, Workload, bind_plainly, read};

const NEIGHBOURS: usize = 16;
const FEATURES: usize = 64;
/// A distance is spread over so many Gaussians, whose centres run from zero to `REACH`.
const CENTRES: usize = 32;
const REACH: f64 = 5.0;

/// Three rounds of messages, each with a filter and an update.
#[derive(Module, Debug)]
struct Potential {
    rounds: Vec<[Mlp; 2]>,
    head: Mlp,
}

/// Positions and features of the atoms, and the two ends of each edge.
type Molecule = (Tensor<2>, Tensor<2>, Tensor<1, Int>, Tensor<1, Int>);

fn potential(draws: &mut Draws) -> Potential {
    let round = |_| [CENTRES, FEATURES].map(|inputs| draws.mlp(&[inputs, FEATURES, FEATURES]));
    Potential { rounds: (0..3).map(round).collect(), head: draws.mlp(&[FEATURES, 1]) }
}

fn molecule(atoms: usize, draws: &mut Draws) -> Molecule {
    let sources = draws.labels([NEIGHBOURS * atoms], atoms as i32);
    let steps = draws.labels([NEIGHBOURS * atoms], atoms as i32 - 1) + 1;
    let targets = (sources.clone() + steps) % atoms as i64;
    (draws.normal([atoms, 3]), draws.normal([atoms, FEATURES]), sources, targets)
}

/// The gradient of a loss on the forces, which are themselves a gradient of the energy.
fn force_gradient((net, (positions, h, sources, targets)): (Potential, Molecule)) -> Potential {
    let energy = |net: &Potential, r: Tensor<2>| {
        let steps = Tensor::arange(0..CENTRES as i64, &r.device()).float().unsqueeze::<2>();
        let centres = steps * (REACH / (CENTRES - 1) as f64);
        let offsets = r.clone().select(0, sources.clone()) - r.select(0, targets.clone());
        let basis = (-(offsets.square().sum_dim(1).sqrt() - centres).square()).exp();
        let h = net.rounds.iter().fold(h.clone(), |h, [filter, update]| {
            let messages =
                h.clone().select(0, sources.clone()) * filter.forward(basis.clone(), silu);
            let sums =
                h.zeros_like().select_assign(0, targets.clone(), messages, IndexingUpdateOp::Add);
            h + update.forward(sums / NEIGHBOURS as f64, silu)
        });
        net.head.forward(h, silu).sum()
    };
    grad(|net: Potential| grad(|r| energy(&net, r), &positions).square().mean(), &net)
}

pub fn forces(atoms: usize, draws: Draws) -> Box<dyn Workload> {
    let draws = &mut draws.with_autodiff();
    bind_plainly((potential(draws), molecule(atoms, draws)), force_gradient)
}

/// [`forces`] on `count` molecules in turn, each of another size from `least` up.
pub fn varying_forces(least: usize, count: usize, draws: Draws) -> Box<dyn Workload> {
    /// A prime, so that the sizes come in no order and none comes twice.
    const STRIDE: usize = 79;
    let draws = &mut draws.with_autodiff();
    Box::new(Varying {
        function: compile(force_gradient),
        net: potential(draws),
        molecules: (0..count).map(|i| molecule(least + i * STRIDE % count, draws)).collect(),
        result: None,
    })
}

struct Varying {
    function: Compiled<(Potential, Molecule), Potential>,
    net: Potential,
    /// The next one first.
    molecules: Vec<Molecule>,
    result: Option<Potential>,
}

impl Varying {
    fn arguments(&self) -> (Potential, Molecule) {
        (self.net.clone(), self.molecules[0].clone())
    }
}

impl Workload for Varying {
    fn call(&mut self) {
        self.result = None;
        self.result = Some(self.function.call(&self.arguments()));
        self.molecules.rotate_left(1);
    }

    fn take_result(&mut self) -> Leaves {
        self.result.take().map(|result| read(&result)).unwrap_or_default()
    }

    fn program(&self) -> Program {
        self.function.program(&self.arguments())
    }
}

/// The Laplacian of a `tanh` network at so many points.
pub fn laplacians(sizes: &[usize], points: usize, draws: Draws) -> Box<dyn Workload> {
    let mut draws = draws.with_autodiff();
    bind_plainly((draws.mlp(sizes), draws.normal([points, sizes[0]])), |(net, points): (Mlp, _)| {
        vmap(|x: Tensor<1>| laplacian(|x: Tensor<1>| net.forward(x, Tensor::tanh), &x), &points)
    })
}

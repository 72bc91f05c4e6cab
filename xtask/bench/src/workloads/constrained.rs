//! Problems with equality constraints, written one scalar at a time.

use burn::prelude::*;
use burn::tensor::DType;
use reburn::diff::{Program, grad, hessian, jacobian, sparse_hessian, sparse_jacobian};
use reburn_examples::tracking::{self, Fit, Path, Tracker};

use super::{Draws, Leaves, Workload, bind};

/// The unknowns of each step: the position, the heading, the speed and the turn.
const WIDTH: usize = 5;

/// The unknowns and the multipliers.
type Point = (Tensor<1>, Tensor<1>);

fn point(steps: usize, mut draws: Draws) -> Point {
    (draws.normal_as([WIDTH * steps], DType::F64), draws.normal_as([3 * (steps - 1)], DType::F64))
}

fn at(z: &Tensor<1>, i: usize) -> Tensor<1> {
    z.clone().narrow(0, i, 1)
}

fn gaps(z: Tensor<1>) -> Tensor<1> {
    let step = |k: usize| {
        let turns = [at(&z, k + 2).cos(), at(&z, k + 2).sin(), at(&z, k + 4).tanh()];
        let gap = |i: usize| {
            at(&z, k + WIDTH + i) - at(&z, k + i) - at(&z, k + 3) * turns[i].clone() * 0.1
        };
        [0, 1, 2].map(gap)
    };
    Tensor::cat((0..z.dims()[0] - WIDTH).step_by(WIDTH).flat_map(step).collect(), 0)
}

fn lagrangian(z: Tensor<1>, multipliers: &Tensor<1>) -> Tensor<1> {
    let bump = |k| (-(at(&z, k) - 1.0).square() - (at(&z, k + 1) - 1.0).square()).exp();
    let cost = |k| at(&z, k + 3).square() + at(&z, k + 4).square() + bump(k);
    let costs = (0..z.dims()[0]).step_by(WIDTH).map(cost);
    costs.fold((gaps(z.clone()) * multipliers.clone()).sum(), |sum, cost| sum + cost)
}

/// The gradient and Hessian of a steered car's Lagrangian, and the Jacobian of its constraints.
pub fn sparse(steps: usize, draws: Draws) -> Box<dyn Workload> {
    bind(point(steps, draws), |(z, multipliers): Point| {
        let lagrangian = |z| lagrangian(z, &multipliers);
        (grad(lagrangian, &z), sparse_hessian(lagrangian, &z), sparse_jacobian(gaps, &z))
    })
}

/// [`sparse`], with whole matrices.
pub fn dense(steps: usize, draws: Draws) -> Box<dyn Workload> {
    bind(point(steps, draws), |(z, multipliers): Point| {
        let lagrangian = |z| lagrangian(z, &multipliers);
        (grad(lagrangian, &z), hessian(lagrangian, &z), jacobian(gaps, &z))
    })
}

/// A whole solve of the `constrained` example.
pub fn solve(times: usize, draws: Draws) -> Box<dyn Workload> {
    Box::new(Solve {
        tracker: None,
        sightings: tracking::arc(times),
        device: draws.device,
        fit: None,
    })
}

struct Solve {
    /// Made in the first call, which is then the time to be ready.
    tracker: Option<Tracker>,
    sightings: Path,
    device: Device,
    fit: Option<Fit>,
}

fn tracker(sightings: &Path, device: &Device) -> Tracker {
    Tracker::new(sightings.len(), device).expect("the problem is small")
}

impl Workload for Solve {
    fn call(&mut self) {
        const STEPS: usize = 30;
        let tracker = self.tracker.get_or_insert_with(|| tracker(&self.sightings, &self.device));
        self.fit = tracker.fit(&self.sightings, STEPS).ok().filter(|fit| fit.converged);
    }

    fn take_result(&mut self) -> Leaves {
        self.fit.take().into_iter().map(|fit| fit.unknowns).collect()
    }

    fn program(&self) -> Program {
        tracker(&self.sightings, &self.device).program()
    }
}

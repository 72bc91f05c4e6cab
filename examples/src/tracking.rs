//! Fits a car's path to noisy sightings of its position, subject to how a car can move.
//!
//! The problem is written one scalar at a time, as it would be on paper.

use std::f64::consts::TAU;

use anyhow::Result;
use burn::prelude::*;
use burn::tensor::DType;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use reburn::diff::{Compiled, Program, compile};

use crate::optimize::{Derivatives, Kkt};
use crate::{Backend, values, vector};

/// The unknowns at each time: the position, the heading, the speed and the rate of turn.
pub const WIDTH: usize = 5;

/// The position and the heading follow from the time before.
const LAWS: usize = 3;

/// The weight of a change in the speed or the turn, beside a miss of the same size.
const SMOOTHNESS: f64 = 10.0;

/// The deviation of a sighting, in the distance that the car goes between two.
const NOISE: f64 = 0.1;

/// Positions, one for each time.
pub type Path = Vec<[f64; 2]>;

fn at(vector: &Tensor<1>, i: usize) -> Tensor<1> {
    vector.clone().narrow(0, i, 1)
}

fn cost(z: Tensor<1>, sightings: &Tensor<1>) -> Tensor<1> {
    let (times, z) = (z.dims()[0] / WIDTH, |k: usize, i: usize| at(&z, WIDTH * k + i));
    let miss = |k: usize| [0, 1].map(|i| (z(k, i) - at(sightings, 2 * k + i)).square());
    let jerk = |k: usize| [3, 4].map(|i| (z(k, i) - z(k - 1, i)).square() * SMOOTHNESS);
    let terms = (0..times).flat_map(miss).chain((1..times).flat_map(jerk));
    terms.reduce(|sum, term| sum + term).expect("there is a sighting")
}

fn constraints(z: Tensor<1>) -> Tensor<1> {
    let (times, z) = (z.dims()[0] / WIDTH, |k: usize, i: usize| at(&z, WIDTH * k + i));
    let gaps = |k: usize| {
        let moves = [z(k, 3) * z(k, 2).cos(), z(k, 3) * z(k, 2).sin(), z(k, 4)];
        moves.into_iter().enumerate().map(move |(i, moved)| z(k + 1, i) - z(k, i) - moved)
    };
    Tensor::cat((0..times - 1).flat_map(gaps).collect(), 0)
}

/// A winding path of so many positions, and sightings of them.
pub fn draw(times: usize, rng: &mut impl Rng) -> [Path; 2] {
    let [mut heading, phase] = [0; 2].map(|_| rng.random_range(0.0..TAU));
    let (bend, pace) = (rng.random_range(0.05..0.2), rng.random_range(0.05..0.2));
    let mut position = [0.0, 0.0];
    let mut drive = |k: usize| {
        let (here, wave) = (position, (phase + pace * k as f64).sin());
        let speed = 1.0 - 0.2 * wave * wave;
        position = [here[0] + speed * heading.cos(), here[1] + speed * heading.sin()];
        heading += bend * wave;
        here
    };
    let path: Path = (0..times).map(&mut drive).collect();
    let mut blur = |x: f64| x + NOISE * rng.sample::<f64, _>(StandardNormal);
    let sightings = path.iter().map(|position| position.map(&mut blur)).collect();
    [path, sightings]
}

/// Sightings along an arc, by a formula that the CasADi peer of the benchmarks has too.
pub fn arc(times: usize) -> Path {
    let sighting = |k: f64| {
        let (angle, noise) = (0.05 * k, 1.7 * k * k);
        [20.0 * angle.sin() + NOISE * noise.sin(), 20.0 * (1.0 - angle.cos()) + NOISE * noise.cos()]
    };
    (0..times).map(|k| sighting(k as f64)).collect()
}

/// The sightings, with headings along the chords through them, and no turn.
fn guess(sightings: &Path) -> Vec<f64> {
    /// A chord runs from so many sightings before to as many after, which evens out the noise.
    const REACH: usize = 2;
    let mut heading = 0.0;
    let mut unknowns = |k: usize| {
        let (first, last) = (k.saturating_sub(REACH), (k + REACH).min(sightings.len() - 1));
        let [dx, dy] = [0, 1].map(|i| sightings[last][i] - sightings[first][i]);
        let turn = dy.atan2(dx) - heading;
        heading += turn - TAU * (turn / TAU).round();
        [sightings[k][0], sightings[k][1], heading, dx.hypot(dy) / (last - first) as f64, 0.0]
    };
    (0..sightings.len()).flat_map(&mut unknowns).collect()
}

/// Where Newton's method stopped.
#[derive(Clone, Debug)]
pub struct Fit {
    /// [`WIDTH`] for each time.
    pub unknowns: Vec<f64>,
    /// The objective there.
    pub cost: f64,
    /// The largest element of the KKT residual, at the start and after each step.
    pub residuals: Vec<f64>,
    /// Whether the last is within the tolerance.
    pub converged: bool,
}

/// The unknowns, the multipliers and the sightings.
type Inputs = [Tensor<1>; 3];

/// Fits any number of paths of one length. The derivatives are compiled once, and the matrix analysed once.
pub struct Tracker {
    derivatives: Compiled<Inputs, Derivatives>,
    kkt: Kkt,
    times: usize,
    device: Device,
}

impl Tracker {
    /// For so many sightings, at least two.
    ///
    /// # Errors
    ///
    /// If that is more than the memory allows.
    pub fn new(times: usize, device: &Device) -> Result<Self> {
        let derivatives = compile(|[z, multipliers, sightings]: Inputs| {
            Derivatives::at(|z| cost(z, &sightings), constraints, &z, &multipliers)
        });
        let kkt = Kkt::new(&derivatives.try_call(&ones(times, device))?)?;
        Ok(Self { derivatives, kkt, times, device: device.clone() })
    }

    /// The program that each step runs.
    pub fn program(&self) -> Program {
        self.derivatives.program(&ones(self.times, &self.device))
    }

    /// Takes at most so many steps.
    ///
    /// # Errors
    ///
    /// If the memory runs out.
    ///
    /// # Panics
    ///
    /// If there is another number of sightings than it was made for.
    pub fn fit(&mut self, sightings: &Path, steps: usize) -> Result<Fit> {
        assert_eq!(sightings.len(), self.times, "Tracker::fit: the number of sightings differs");
        let (dtype, tolerance) = precision(&self.device);
        let tensor = |values: &[f64]| vector(values, dtype, &self.device);
        let (seen, unknowns) = (tensor(sightings.as_flattened()), WIDTH * self.times);
        let (mut point, mut residuals) = (guess(sightings), Vec::new());
        point.resize(unknowns + LAWS * (self.times - 1), 0.0);
        loop {
            let (z, multipliers) = point.split_at(unknowns);
            let at = self.derivatives.try_call(&[tensor(z), tensor(multipliers), seen.clone()])?;
            let mut step = values(at.residual.clone());
            // In this order a NaN is the largest.
            let worst = step.iter().map(|x| x.abs()).max_by(f64::total_cmp).unwrap_or(0.0);
            residuals.push(worst);
            let converged = worst <= tolerance;
            if converged || residuals.len() > steps || !self.kkt.solve(&at, &mut step)? {
                point.truncate(unknowns);
                return Ok(Fit {
                    unknowns: point,
                    cost: at.cost.into_scalar(),
                    residuals,
                    converged,
                });
            }
            point.iter_mut().zip(step).for_each(|(x, step)| *x -= step);
        }
    }
}

/// The floats to compute in, and the residual that counts as zero in them. A GPU that has f64 may
/// still lack a sine of it.
fn precision(device: &Device) -> (DType, f64) {
    let is = |backend: Backend| backend.device().is_ok_and(|own| own == *device);
    if is(Backend::Flex) || is(Backend::Ndarray) { (DType::F64, 1e-8) } else { (DType::F32, 1e-3) }
}

fn ones(times: usize, device: &Device) -> Inputs {
    let ones = |len: usize| vector(&vec![1.0; len], precision(device).0, device);
    [WIDTH * times, LAWS * (times - 1), 2 * times].map(ones)
}

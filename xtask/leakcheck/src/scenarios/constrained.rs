//! The loop of the `constrained` example, and sparse derivatives that are not compiled.

use anyhow::{Result, ensure};
use burn::prelude::*;
use burn::tensor::Distribution;
use rand::SeedableRng;
use rand_pcg::Pcg64;
use reburn::diff::sparse_hessian;
use reburn_examples::tracking::{self, Tracker};

use crate::probe::Probe;

pub fn solves(probe: &mut Probe) -> Result<()> {
    const SIGHTINGS: usize = 12;
    const STEPS: usize = 30;
    let (device, mut rng) = (probe.device.clone(), Pcg64::seed_from_u64(0));
    let mut tracker = Tracker::new(SIGHTINGS, &device)?;
    probe.repeat("a new path for each solve", 300, || {
        let [_, sightings] = tracking::draw(SIGHTINGS, &mut rng);
        ensure!(tracker.fit(&sightings, STEPS)?.converged, "a fit did not converge");
        Ok(())
    })?;
    probe.repeat("a new pattern for each Hessian", 1000, || {
        let x = Tensor::<1>::random([8], Distribution::Default, &device);
        let entries = sparse_hessian(|x| x.exp().sum(), &x).values().dims();
        ensure!(entries == [8], "the Hessian is not diagonal");
        Ok(())
    })
}

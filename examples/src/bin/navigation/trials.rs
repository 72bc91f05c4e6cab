//! Trials: a policy plays towards a goal, adapts to what it earned, and plays again.

use std::sync::Arc;

use anyhow::Result;
use burn::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use reburn::diff::{Compiled, compile, vmap};
use reburn::meta::optim::sgd;
use reburn::meta::tasks::task_seed;
use reburn::meta::{LearnerConfig, Tasks};
use reburn_examples::dice;

use crate::policy::{Choices, Policy};
use crate::world::{EDGE, Episodes, play};

/// One round's [`Episodes`] for each of several goals, with the goals' axis in front.
pub type Round = ((Tensor<4>, Tensor<4>), Tensor<3>);

/// From a policy, goals, and noise of `[goals, rounds, steps, episodes, 2]`, to the rounds.
type Program = Compiled<(Policy, Tensor<2>, Tensor<5>), Vec<Round>>;

/// A supply of trials, each fixed by the seed, its batch's number and the policy.
#[derive(Clone)]
pub struct Trials {
    program: Arc<Program>,
    seed: u64,
    episodes: usize,
    horizon: usize,
    device: Device,
}

impl Trials {
    /// The first adaptation is the very step that MAML differentiates, at `rate`. Later ones take
    /// half of that, since nothing has trained them not to overshoot.
    pub fn new(rate: f64, episodes: usize, horizon: usize, device: &Device) -> Result<Self> {
        let learner = |rate: f64| {
            LearnerConfig::new(sgd(rate), 1).init(
                |policy: &Policy, (choices, rewards): &Episodes| {
                    dice::loss(policy.log_probabilities(choices.clone()), rewards.clone())
                },
            )
        };
        let learners = [learner(rate)?, learner(rate / 2.0)?];
        let program = compile(move |(start, goals, noise): (Policy, Tensor<2>, Tensor<5>)| {
            let trial = |(goal, noise): (Tensor<1>, Tensor<4>)| {
                let (mut policy, mut rounds) = (start.clone(), Vec::<Episodes>::new());
                for noise in noise.iter_dim(0) {
                    if let Some(last) = rounds.last() {
                        policy = learners[usize::from(rounds.len() > 1)].unroll(&policy, last);
                    }
                    rounds.push(play(&policy, &goal, &noise.squeeze_dim(0)));
                }
                rounds
            };
            vmap(trial, &(goals, noise))
        });
        Ok(Self { program: Arc::new(program), seed: 0, episodes, horizon, device: device.clone() })
    }

    /// The same supply, with other goals and other noise.
    pub fn with_seed(&self, seed: u64) -> Self {
        Self { seed, ..self.clone() }
    }

    /// The goals of a batch of `count` trials, and their rounds after 0 to `steps` adaptations.
    pub fn run(
        &self,
        policy: &Policy,
        batch: usize,
        count: usize,
        steps: usize,
    ) -> Result<(Vec<[f64; 2]>, Vec<Round>)> {
        let shape = [count, steps + 1, self.horizon, self.episodes, 2];
        let (mut goals, mut noise) = (Vec::new(), Vec::<f32>::new());
        for trial in 0..count {
            let mut rng = Pcg64::seed_from_u64(task_seed(self.seed, batch, trial));
            goals.push([(); 2].map(|()| rng.random_range(-EDGE..EDGE)));
            noise.extend(
                rng.sample_iter::<f32, _>(StandardNormal).take(shape[1..].iter().product()),
            );
        }
        let inputs = (
            policy.clone(),
            Tensor::from_data(TensorData::new(goals.concat(), [count, 2]), &self.device),
            Tensor::from_data(TensorData::new(noise, shape), &self.device),
        );
        Ok((goals, self.program.try_call(&inputs)?))
    }

    /// A meta-batch: the episodes before one adaptation to learn from, and those after it to be
    /// judged on.
    pub fn tasks(
        &self,
        policy: &Policy,
        batch: usize,
        count: usize,
    ) -> Result<Tasks<Choices, Tensor<2>>> {
        let (_, rounds) = self.run(policy, batch, count, 1)?;
        Ok(Tasks::try_new(rounds[0].clone(), rounds[1].clone())?)
    }
}

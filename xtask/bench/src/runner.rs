//! The ways to compute one workload, each of which gets a row.

use burn::prelude::*;
use reburn_examples::EngineChoice;

use crate::catalogue::{Build, Entry};
use crate::workloads::{Draws, Workload};

#[derive(Clone, Copy)]
pub enum Runner {
    /// reburn's transforms, on an engine.
    Engine(fn(Draws) -> Box<dyn Workload>, EngineChoice),
    /// burn's own `.backward()`.
    Backward(fn(Draws) -> Box<dyn Workload>),
    /// One of reburn's metrics, which need no engine.
    Metric(fn(&Device) -> Box<dyn FnMut()>),
}

impl Runner {
    /// Those of a workload, with these engines.
    pub fn all(entry: &Entry, engines: &[EngineChoice]) -> Vec<Self> {
        match entry.build {
            Build::Metric(build) => vec![Self::Metric(build)],
            Build::Derivative(build) => {
                let ours = engines.iter().map(|&engine| Self::Engine(build, engine));
                ours.chain(entry.in_plain_burn.map(Self::Backward)).collect()
            }
        }
    }

    /// Its name in the column `peer`.
    pub fn peer(self) -> &'static str {
        match self {
            Self::Engine(_, EngineChoice::Compiled) | Self::Metric(_) => "reburn",
            Self::Engine(_, EngineChoice::Burn) => "reburn/burn",
            Self::Backward(_) => "burn",
        }
    }

    /// Makes the arguments, and returns a call.
    pub fn prepare(self, device: &Device) -> Box<dyn FnMut()> {
        match self {
            Self::Engine(build, engine) => {
                let (mut workload, settings) = (build(Draws::new(0, device)), engine.settings());
                Box::new(move || settings.scope(|| workload.call()))
            }
            Self::Backward(build) => {
                let mut workload = build(Draws::new(0, device));
                Box::new(move || workload.call())
            }
            Self::Metric(build) => build(device),
        }
    }
}

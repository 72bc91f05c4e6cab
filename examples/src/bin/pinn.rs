//! Solves Burgers' equation with a physics-informed network, after Raissi, Perdikaris and
//! Karniadakis (2019). The loss holds second derivatives of the network, so its gradient is a third.

use std::f64::consts::PI;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use clap::Parser;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::diff::{Tree, compile, jvp, tree, value_and_grad};
use reburn_examples::burgers::{self, POSITIONS, VISCOSITY};
use reburn_examples::optimize::{Iterate, Lbfgs};
use reburn_examples::picture::{self, Mark, Panel};
use reburn_examples::{
    CommonArgs, exit_code, prepare_folder, progress_bar, require_memory, say, values, vector,
};
use serde_json::json;

/// Solves Burgers' equation with a physics-informed network and L-BFGS, and compares the result
/// with the exact solution.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    common: CommonArgs<2500>,
    /// The number of collocation points, at which the equation must hold
    #[arg(long, default_value = "10000")]
    points: NonZeroUsize,
    /// The number of hidden layers
    #[arg(long, default_value = "8")]
    layers: NonZeroUsize,
    /// The width of each hidden layer
    #[arg(long, default_value = "20")]
    width: NonZeroUsize,
    /// The number of past steps that L-BFGS remembers
    #[arg(long, default_value = "400")]
    memory: NonZeroUsize,
    /// The folder for the picture
    #[arg(long, default_value = "out/pinn")]
    out: PathBuf,
}

#[derive(Module, Debug)]
struct Network {
    hidden: Vec<Linear>,
    output: Linear,
}

impl Network {
    fn new(layers: usize, width: usize, device: &Device) -> Self {
        let layer = |inputs, outputs| {
            let xavier = Initializer::XavierNormal { gain: 1.0 };
            let layer = LinearConfig::new(inputs, outputs).with_initializer(xavier).init(device);
            Linear { bias: Some(Initializer::Zeros.init([outputs], device)), ..layer }
        };
        let hidden = (0..layers).map(|i| layer(if i == 0 { 2 } else { width }, width)).collect();
        Self { hidden, output: layer(width, 1) }
    }

    /// u(x, t), on columns of points.
    fn forward(&self, x: Tensor<2>, t: Tensor<2>) -> Tensor<2> {
        let inputs = Tensor::cat(vec![x, 2.0 * t - 1.0], 1);
        self.output.forward(self.hidden.iter().fold(inputs, |h, layer| layer.forward(h).tanh()))
    }

    /// u_t + u·u_x − ν·u_xx. Points are independent, so a tangent of ones gives each one's slope.
    fn residual(&self, [x, t]: [Tensor<2>; 2]) -> Tensor<2> {
        let ones = x.ones_like();
        let along_x = |x: Tensor<2>| jvp(|x| self.forward(x, t.clone()), &x, &ones);
        let ((u, u_x), (_, u_xx)) = jvp(along_x, &x, &ones);
        let (_, u_t) = jvp(|t| self.forward(x.clone(), t), &t, &ones);
        u_t + u * u_x - VISCOSITY * u_xx
    }

    fn loss(&self, Problem { inside, edge: [x, t], edge_values }: Problem) -> Tensor<1> {
        self.residual(inside).square().mean() + (self.forward(x, t) - edge_values).square().mean()
    }
}

#[derive(Clone, Tree)]
struct Problem {
    /// x and t where the equation must hold.
    inside: [Tensor<2>; 2],
    /// x and t where u is given: at the start, and on both walls.
    edge: [Tensor<2>; 2],
    edge_values: Tensor<2>,
}

impl Problem {
    fn new(points: usize, seed: u64, device: &Device) -> Self {
        // A randomly shifted golden-ratio lattice leaves no gaps for the shock to slip through.
        let shift: [f64; 2] = Pcg64::seed_from_u64(seed).random();
        let golden = (5_f64.sqrt() - 1.0) / 2.0;
        let inside: Vec<_> = (0..points)
            .map(|i| i as f64)
            .map(|i| [2.0 * (i * golden + shift[0]).fract() - 1.0, (i + shift[1]) / points as f64])
            .collect();

        let steps = |count: u32| (0..count).map(move |i| (f64::from(i) + 0.5) / f64::from(count));
        let start = steps(200).map(|s| [2.0 * s - 1.0, 0.0]);
        let edge: Vec<_> = start.chain(steps(50).flat_map(|t| [[-1.0, t], [1.0, t]])).collect();
        // −sin(πx) is zero on the walls too.
        let edge_values = column(edge.iter().map(|[x, _]| -(PI * x).sin()), device);
        Self { inside: columns(&inside, device), edge: columns(&edge, device), edge_values }
    }
}

fn column(values: impl Iterator<Item = f64>, device: &Device) -> Tensor<2> {
    vector(&values.collect::<Vec<_>>(), DType::F32, device).unsqueeze_dim(1)
}

fn columns(points: &[[f64; 2]], device: &Device) -> [Tensor<2>; 2] {
    [0, 1].map(|axis| column(points.iter().map(|point| point[axis]), device))
}

/// The trained network, and the loss at the start and after each step.
fn train(args: &Args, device: &Device) -> Result<(Network, Vec<f64>)> {
    device.seed(args.common.seed);
    let network = Network::new(args.layers.get(), args.width.get(), device);
    let problem = Problem::new(args.points.get(), args.common.seed, device);
    let loss_and_gradient = compile(|(network, problem): (Network, Problem)| {
        let (loss, gradient) = value_and_grad(|network| network.loss(problem), &network);
        (loss, tree::flatten(&gradient))
    });

    let with_weights =
        |weights: &[f64]| tree::unflatten(&network, vector(weights, DType::F32, device));
    let mut objective = |weights: &[f64]| {
        let (loss, gradient) =
            loss_and_gradient.try_call(&(with_weights(weights), problem.clone()))?;
        Ok((loss.into_scalar(), values(gradient)))
    };
    // At the shock, large terms cancel in the residual, and leave the loss few exact digits.
    let mut lbfgs = Lbfgs::new(args.memory.get()).with_noise(0.01);
    let mut at = Iterate::new(&mut objective, values(tree::flatten(&network)))?;
    let mut losses = vec![at.value];
    let bar = progress_bar(args.common.steps);
    for _ in bar.wrap_iter(0..args.common.steps) {
        let Some(next) = lbfgs.step(&mut objective, &at)? else { break };
        at = next;
        losses.push(at.value);
        bar.set_message(format!("loss {:.2e}", at.value));
    }
    Ok((with_weights(&at.x), losses))
}

fn panels(found: &[f64], exact: &[f64], losses: &[f64]) -> Vec<Panel> {
    let field = |title: String, values: &[f64]| {
        let times: Vec<_> = values.chunks(POSITIONS).collect();
        picture::field(Panel::new(title, "t", "x"), 0.0..1.0, -1.0..1.0, &times)
    };
    let errors = found.iter().zip(exact).map(|(found, exact)| found - exact);
    let worst = errors.clone().fold(f64::MIN_POSITIVE, |worst, error| error.abs().max(worst));
    let scaled: Vec<_> = errors.map(|error| error / worst).collect();
    let mut panels = vec![
        field("u, from −1 (blue) to 1 (red)".into(), found),
        field(format!("Error, within ±{worst:.1e}"), &scaled),
        Panel::new("Loss", "step", "").logarithmic().sequence("", Mark::Line, losses),
    ];
    let x: Vec<_> = burgers::grid()[..POSITIONS].iter().map(|[x, _]| *x).collect();
    panels.extend([25, 50, 75].map(|time| {
        Panel::new(format!("t = 0.{time}"), "x", "u")
            .series("exact", Mark::Truth, &x, &exact[time * POSITIONS..])
            .series("network", Mark::Line, &x, &found[time * POSITIONS..])
    }));
    panels
}

fn check_size(args: &Args) -> Result<()> {
    /// Roughly what one layer's three orders of derivatives take to record and compile.
    const LAYER_BYTES: usize = 1 << 20;
    let (layers, width) = (args.layers.get(), args.width.get());
    let weights = (layers - 1).saturating_mul(width).saturating_add(layers).saturating_add(3);
    // L-BFGS holds two vectors for each step that it remembers, and as many for four more.
    let remembered = args.memory.get().min(args.common.steps).saturating_add(4);
    require_memory(
        "--width, --layers or --memory",
        &[
            &[weights, width, remembered, 2, size_of::<f64>()],
            &[burgers::grid().len(), width, 2, size_of::<f32>()],
            &[layers, LAYER_BYTES],
        ],
    )?;
    require_memory("--points", &[&[args.points.get(), 4, size_of::<f64>()]])
}

fn run(args: &Args, device: &Device) -> Result<()> {
    check_size(args)?;
    prepare_folder(&args.out)?;
    let started = Instant::now();
    let (network, losses) = train(args, device)?;
    let seconds = started.elapsed().as_secs_f64();

    let grid = burgers::grid();
    let [x, t] = columns(&grid, device);
    let found = values(network.forward(x, t));
    let exact: Vec<_> = grid.into_iter().map(burgers::exact).collect();
    let (error, steps) = (burgers::relative_l2(&found, &exact), losses.len() - 1);
    let loss = losses[steps];
    say!("After {steps} steps the loss is {loss:.2e} and the relative L2 error {error:.2e}.")?;

    picture::save(&args.out.join("burgers.svg"), &panels(&found, &exact, &losses))?;
    args.common.report(seconds, json!({ "relative_l2": error, "loss": loss, "steps": steps }))
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}

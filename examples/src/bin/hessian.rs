//! Minimises the Rosenbrock function by Newton's method with exact Hessians, first freely and then
//! on a sphere.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use burn::prelude::*;
use burn::tensor::DType;
use clap::Parser;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::diff::{Compiled, compile, hessian, value_and_grad};
use reburn_examples::optimize::{Iterate, newton_step};
use reburn_examples::picture::{self, Mark, Panel};
use reburn_examples::{
    CommonArgs, exit_code, prepare_folder, progress_bar, require_memory, say, values, vector,
};
use serde_json::json;

/// Minimises the Rosenbrock function by Newton's method with exact Hessians, first freely and then
/// on the sphere mean(x²) = 1/2. Each search stops when it converges, or after --steps.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    common: CommonArgs<2000>,
    /// The number of unknowns
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(2..))]
    dimensions: u16,
    /// The folder for the picture
    #[arg(long, default_value = "out/hessian")]
    out: PathBuf,
}

fn rosenbrock(x: Tensor<1>) -> Tensor<1> {
    let (head, tail) = (x.clone().slice(s![..-1]), x.slice(s![1..]));
    ((tail - head.clone().square()).square() * 100.0 + (head - 1.0).square()).sum()
}

/// Zero on the sphere.
fn constraint(x: Tensor<1>) -> Tensor<1> {
    (x.square() - 0.5).sum()
}

/// The augmented Lagrangian f + λ·c + μ·c²/2, which is f itself when both weights are zero.
fn lagrangian(x: Tensor<1>, [multiplier, penalty]: [Tensor<1>; 2]) -> Tensor<1> {
    let violation = constraint(x.clone());
    rosenbrock(x) + multiplier * violation.clone() + penalty * violation.square() / 2.0
}

/// The weights are tensors, so that changing them compiles nothing.
type Inputs = (Tensor<1>, [Tensor<1>; 2]);

struct Newton<'a> {
    slope: Compiled<Inputs, (Tensor<1>, Tensor<1>)>,
    curvature: Compiled<Inputs, Tensor<2>>,
    device: &'a Device,
    dtype: DType,
    tolerance: f64,
}

impl<'a> Newton<'a> {
    fn new(device: &'a Device) -> Self {
        let (dtype, tolerance) =
            if device.supports_dtype(DType::F64) { (DType::F64, 1e-9) } else { (DType::F32, 1e-2) };
        Self {
            slope: compile(|(x, weights): Inputs| value_and_grad(|x| lagrangian(x, weights), &x)),
            curvature: compile(|(x, weights): Inputs| hessian(|x| lagrangian(x, weights), &x)),
            device,
            dtype,
            tolerance,
        }
    }

    fn tensor(&self, values: &[f64]) -> Tensor<1> {
        vector(values, self.dtype, self.device)
    }

    fn evaluate(&self, f: fn(Tensor<1>) -> Tensor<1>, x: &[f64]) -> f64 {
        f(self.tensor(x)).into_scalar()
    }

    /// Minimises the Lagrangian, and logs the gradient's norm after each step until the log holds
    /// `steps` of them.
    fn minimise(
        &self,
        x: Vec<f64>,
        weights: [f64; 2],
        log: &mut Vec<f64>,
        steps: usize,
    ) -> Result<Iterate> {
        let inputs = |x: &[f64]| (self.tensor(x), weights.map(|weight| self.tensor(&[weight])));
        let mut objective = |x: &[f64]| {
            let (value, gradient) = self.slope.try_call(&inputs(x))?;
            Ok((value.into_scalar(), values(gradient)))
        };
        let bar = progress_bar(steps);
        let mut at = Iterate::new(&mut objective, x)?;
        while log.len() < steps && at.gradient_norm() > self.tolerance {
            let hessian = values(self.curvature.try_call(&inputs(&at.x))?);
            let Some(next) = newton_step(&mut objective, &at, &hessian)? else { break };
            at = next;
            log.push(at.gradient_norm());
            bar.set_position(log.len() as u64);
        }
        Ok(at)
    }
}

fn run(args: &Args, device: &Device) -> Result<()> {
    const PENALTY: f64 = 10.0;
    const ROUNDS: usize = 50;

    // The Hessian as a tensor and as a vector, and its Cholesky factor.
    let unknowns = usize::from(args.dimensions);
    require_memory("--dimensions", &[&[3, unknowns, unknowns, size_of::<f64>()]])?;
    prepare_folder(&args.out)?;
    let (started, steps) = (Instant::now(), args.common.steps);
    let newton = Newton::new(device);
    let mut rng = Pcg64::seed_from_u64(args.common.seed);
    let start: Vec<f64> = (0..args.dimensions).map(|_| rng.random_range(0.0..2.0)).collect();

    let mut free_log = Vec::new();
    let free = newton.minimise(start.clone(), [0.0, 0.0], &mut free_log, steps)?;

    // The method of multipliers: minimise, then move λ by the violation that is left.
    let mut bound_log = Vec::new();
    let (mut bound, mut multiplier, mut violation) = (free.clone(), 0.0, f64::NAN);
    for _ in 0..ROUNDS {
        bound = newton.minimise(bound.x, [multiplier, PENALTY], &mut bound_log, steps)?;
        violation = newton.evaluate(constraint, &bound.x);
        multiplier += PENALTY * violation;
        if violation.abs() <= newton.tolerance || bound_log.len() == steps {
            break;
        }
    }
    let seconds = started.elapsed().as_secs_f64();

    let summary = |name: &str, at: &Iterate, log: &[f64], violation: f64| {
        let (value, norm) = (newton.evaluate(rosenbrock, &at.x), at.gradient_norm());
        let converged = norm <= newton.tolerance && violation.abs() <= newton.tolerance;
        let verdict = if converged { "converged" } else { "not converged" };
        say!("{name}: f = {value:.9e}, gradient {norm:.1e}, {verdict} after {} steps", log.len())?;
        anyhow::Ok(json!({
            "value": value, "gradient_norm": norm, "converged": converged, "steps": log.len(),
            "x": at.x,
        }))
    };
    let mut results = summary("Free", &free, &free_log, 0.0)?;
    results["constrained"] = summary("On the sphere", &bound, &bound_log, violation)?;
    results["constrained"]["violation"] = json!(violation);
    results["constrained"]["multiplier"] = json!(multiplier);
    say!("The constraint is off by {violation:.1e}, and its multiplier is {multiplier:.6}.")?;

    let convergence = Panel::new("Newton's method", "step", "gradient norm")
        .logarithmic()
        .sequence("free", Mark::Line, &free_log)
        .sequence("on the sphere", Mark::Line, &bound_log);
    let minima = Panel::new("Minima", "i", "x[i]")
        .sequence("free", Mark::Line, &free.x)
        .sequence("on the sphere", Mark::Line, &bound.x)
        .sequence("start", Mark::Dots, &start);
    picture::save(&args.out.join("newton.svg"), &[convergence, minima])?;
    args.common.report(seconds, results)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}

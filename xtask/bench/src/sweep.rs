//! Looks for sizes at which asking for less, or using the compiled engine, costs more.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use clap::Args;
use clap::builder::RangedU64ValueParser;
use reburn::diff::cache;
use reburn_examples::{EngineChoice, say};

use crate::check::agree;
use crate::report::{columns, digits};
use crate::timing::timed;
use crate::workloads::Workload;
use crate::workloads::subsets::{Network, Wanted};

/// The largest ratio that passes. The tenth is for the noise of a shared machine.
const LIMIT: f64 = 1.1;

/// A network has as many layers as fit in this many multiply-adds, which take a fraction of a second.
const FORWARD_WORK: usize = 1 << 34;
const MOST_LAYERS: usize = 6;
/// With fewer rows than this, a layer's time goes to its weights' memory and not to arithmetic.
const LEAST_ROWS: usize = 256;

/// A program is called for this many seconds in a row, so that a short one finds its data in cache.
const TURN: f64 = 0.01;
/// A size gets this many rounds, unless it has taken [`PATIENCE`] seconds already.
const ROUNDS: usize = 3;
const PATIENCE: f64 = 12.0;

const ASKED: [Wanted; 4] = [Wanted::All, Wanted::Input, Wanted::Layer, Wanted::Lora];
const NAMES: [&str; 4] = ["all", "input", "layer", "LoRA"];

/// The sizes to try.
#[derive(Args)]
pub struct Sizes {
    /// The widths of the sweep's layers
    #[arg(long, value_delimiter = ',', default_value = "16,64,256,1024,4096", value_parser = size(), requires = "sweep")]
    widths: Vec<usize>,
    /// The rows of the sweep's batches
    #[arg(long, value_delimiter = ',', default_value = "1,4,16,128,1024,8192", value_parser = size(), requires = "sweep")]
    rows: Vec<usize>,
}

/// At the upper end one matrix takes a gigabyte.
fn size() -> RangedU64ValueParser<usize> {
    (1..=16_384).into()
}

/// The least times at one size, in the order of [`ASKED`].
struct Times {
    compiled: [f64; 4],
    burn: [f64; 4],
    /// The whole that LoRA's gradients are a subset of.
    all_with_lora: f64,
}

impl Times {
    /// The input's, the layer's and LoRA's time over that of their whole.
    fn over_whole(&self) -> [f64; 3] {
        let [all, input, layer, lora] = self.compiled;
        [input / all, layer / all, lora / self.all_with_lora]
    }

    fn over_burn(&self) -> [f64; 4] {
        std::array::from_fn(|index| self.compiled[index] / self.burn[index])
    }

    fn misses(&self) -> Vec<String> {
        let whole = NAMES[1..].iter().zip(self.over_whole()).map(|pair| (pair, "the whole"));
        let burn = NAMES.iter().zip(self.over_burn()).map(|pair| (pair, "the burn engine"));
        let missed = whole.chain(burn).filter(|((_, ratio), _)| *ratio > LIMIT);
        missed.map(|((name, ratio), other)| format!("{name} takes {ratio:.2}× {other}")).collect()
    }
}

/// Prints a line for each size, and fails if any ratio is over the limit.
pub fn run(sizes: &Sizes, device: &Device, seconds: f64) -> Result<()> {
    let groups = ["", "", "", "", "/ whole", "", "", "/ all", "/ burn"];
    say!("{}", columns(groups))?;
    let titles = ["width", "rows", "layers", "all ms", "input", "layer", "LoRA", "LoRA"];
    say!("{}{}", columns(titles), columns(NAMES))?;
    let mut misses = Vec::new();
    for &width in &sizes.widths {
        for &rows in &sizes.rows {
            let place = format!("width {width}, {rows} rows");
            let layers = FORWARD_WORK / (width * width * rows.max(LEAST_ROWS));
            let layers = layers.clamp(1, MOST_LAYERS);
            let network = Network::new(width, layers, rows, device);
            let times = measure(&network, device, seconds).with_context(|| place.clone())?;
            let [all, .., lora] = times.compiled;
            let ratio = |ratio: f64| format!("{ratio:.2}");
            say!(
                "{}{}{}{}{}",
                columns([width, rows, layers].map(|size| size.to_string())),
                columns([digits(1e3 * all)]),
                columns(times.over_whole().map(ratio)),
                columns([ratio(lora / all)]),
                columns(times.over_burn().map(ratio))
            )?;
            misses.extend(times.misses().iter().map(|miss| format!("\n  {place}: {miss}")));
            cache::clear();
        }
    }
    ensure!(misses.is_empty(), "these ratios are over {LIMIT}:{}", misses.concat());
    Ok(())
}

/// One program on one engine.
struct Entrant {
    workload: Box<dyn Workload>,
    engine: EngineChoice,
    least: f64,
}

impl Entrant {
    /// Compiles it, so that even a single call is a fair time.
    fn new(network: &Network, wanted: Wanted, engine: EngineChoice) -> Self {
        let workload = network.gradients(wanted);
        engine.settings().scope(|| workload.program());
        Self { workload, engine, least: f64::INFINITY }
    }

    fn take_turn(&mut self, device: &Device) -> Result<()> {
        let (settings, start) = (self.engine.settings(), Instant::now());
        while start.elapsed().as_secs_f64() < TURN {
            let time = settings.scope(|| timed(device, &mut || self.workload.call()))?;
            self.least = self.least.min(time);
        }
        Ok(())
    }
}

/// The programs take turns, so that a load on the machine falls on all of them.
fn measure(network: &Network, device: &Device, seconds: f64) -> Result<Times> {
    let engines = [EngineChoice::Compiled, EngineChoice::Burn];
    let mut pairs = ASKED.map(|wanted| engines.map(|engine| Entrant::new(network, wanted, engine)));
    let mut whole = Entrant::new(network, Wanted::AllWithLora, EngineChoice::Compiled);
    let start = Instant::now();
    for round in 1.. {
        for entrant in pairs.iter_mut().flatten().chain([&mut whole]) {
            entrant.take_turn(device)?;
        }
        if start.elapsed().as_secs_f64() >= seconds.max(if round < ROUNDS { PATIENCE } else { 0.0 })
        {
            break;
        }
    }
    for ([compiled, burn], name) in pairs.iter_mut().zip(NAMES) {
        agree(compiled.engine, &compiled.workload.take_result(), &burn.workload.take_result())
            .with_context(|| format!("gradients: {name}"))?;
    }
    let [compiled, burn] = [0, 1].map(|engine| pairs.each_ref().map(|pair| pair[engine].least));
    Ok(Times { compiled, burn, all_with_lora: whole.least })
}

#[cfg(test)]
mod tests {
    use super::Times;

    #[test]
    fn each_ratio_over_the_limit_is_a_miss() {
        let even = Times {
            compiled: [1.0, 1.09, 0.5, 2.0],
            burn: [1.0, 1.0, 0.5, 2.0],
            all_with_lora: 2.0,
        };
        assert_eq!(even.misses(), [""; 0]);
        let uneven = Times {
            compiled: [1.0, 0.5, 1.2, 3.0],
            burn: [0.8, 1.0, 2.0, 3.0],
            all_with_lora: 2.0,
        };
        let expected = [
            "layer takes 1.20× the whole",
            "LoRA takes 1.50× the whole",
            "all takes 1.25× the burn engine",
        ];
        assert_eq!(uneven.misses(), expected);
    }
}

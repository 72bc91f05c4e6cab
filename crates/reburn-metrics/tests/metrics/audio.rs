//! Signals that are too long for the shared tester, silent ones, and what is refused.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;
use reburn_metrics_catalogue::fixtures::DATASETS;
use reburn_test_support::{assert_close, f64_tensor, flex, values};

use crate::refusals::assert_refused;

/// The signals of `speech` in `fixtures/audio.py`.
fn speech(rate: usize) -> (Vec<f64>, Vec<f64>) {
    let sample = |at: usize| {
        let (seconds, noise) = (at as f64 / rate as f64, |prime| ((at * at % prime) as f64).sin());
        let actual = noise(9973) * (17.0 * seconds).sin() * f64::from((seconds - 0.4).abs() > 0.05);
        (actual + noise(7919) / 2.0, actual)
    };
    (0..rate * 3 / 4).map(sample).unzip()
}

#[test]
fn stoi_is_that_of_pystoi_at_the_rates_of_speech() {
    let expected: [(usize, [f64; 2]); 2] = DATASETS["speech"].setting("values").unwrap();
    for (rate, expected) in expected {
        let both = (Stoi::new(rate), Stoi::new(rate).extended());
        let (plain, extended) = both.evaluate(speech(rate)).unwrap();
        assert_close(&[plain.unwrap(), extended.unwrap()], &expected, 1e-11);
    }
}

#[test]
fn the_default_filter_of_sdr_is_fitted_on_the_graph() {
    let data = &DATASETS["murmurs"];
    let [x, y] = [0, 1].map(|at| data.arrays[at].floats::<2>((&flex(), DType::F64)));
    let expected = data.expected["sdr"][0].unwrap();
    assert_close(&values(&Sdr::new().on_graph((x, y))), &[expected], 1e-11);
}

#[test]
fn silence_is_left_out_and_leaves_no_nan_in_the_gradient() {
    let device = flex().autodiff();
    let x = f64_tensor::<2>([[10.0, 1.0], [1.0, 2.0], [0.0, 0.0]], &device).require_grad();
    let y = f64_tensor::<2>([[2.0, 0.0], [0.0, 0.0], [1.0, 2.0]], &device);
    let (si_sdr, sdr) = (SiSdr::new(), Sdr::new().with_taps(1));
    let (first, second) = (si_sdr, sdr.with_fill(5.0)).evaluate((&x, &y)).unwrap();
    assert_close(&[first.unwrap(), second.unwrap()], &[20.0, 10.0], 1e-12);

    // The first row scores 20 log₁₀(x₀ / x₁).
    let slope = 20.0 / 10_f64.ln();
    let pair = (x.clone(), y);
    for loss in [&|| si_sdr.on_graph(pair.clone()), &|| sdr.on_graph(pair.clone())]
        as [&dyn Fn() -> Tensor<1>; 2]
    {
        let loss = loss();
        assert_close(&values(&loss), &[20.0], 1e-12);
        let gradient = values(&x.grad(&loss.backward()).unwrap());
        assert_close(&gradient, &[slope / 10.0, -slope, 0.0, 0.0, 0.0, 0.0], 1e-12);
    }
    assert_eq!(Stoi::new(10_000).evaluate(([1.0; 300], [1.0; 300])), Ok(None));
}

#[test]
fn many_sources_are_put_in_order_without_trying_each() {
    let source = |at: usize| std::array::from_fn::<_, 12, _>(|time| f64::from(time == at));
    let targets: Vec<_> = (0..12).map(source).collect();
    let predictions: Vec<_> = (0..12).map(|at| source(5 * at % 12)).collect();
    let (pit, batch) = (Pit::new(Snr::new()), (predictions.as_slice(), targets.as_slice()));
    // 5 is its own inverse modulo 12.
    assert_eq!(pit.best_orders(batch), Ok(vec![(0..12).map(|at| 5 * at % 12).collect()]));
    assert_eq!(pit.evaluate(batch), Ok(Some(f64::INFINITY)));

    let sources = Tensor::<2>::ones([12, 4], &flex());
    let refusal = pit.try_on_graph((sources.clone(), sources));
    assert_refused(refusal, ErrorKind::Shape, "there are 12 sources; give up to 8");
}

#[test]
fn bad_settings_and_input_are_refused() {
    let (config, shape) = (ErrorKind::Config, ErrorKind::Shape);
    assert_refused(Snr::new().with_epsilon(-1.0).init(), config, "epsilon is -1");
    assert_refused(Pit::new(Sdr::new().with_taps(0)).init(), config, "the filter has 0 taps");
    assert_refused(Sdr::new().with_loading(f64::NAN).init(), config, "the loading is NaN");
    assert_refused(Stoi::new(16).init(), config, "the sample rate is 16");

    let signals = Tensor::<3>::ones([2, 3, 4], &flex());
    let (pair, long) = ((signals.clone(), signals), Sdr::new().with_taps(4096));
    assert_refused(long.try_on_graph(pair.clone()), config, "on the graph give up to 2048");
    assert_refused(Pit::new(long).try_on_graph(pair.clone()), config, "on the graph give up");
    assert_refused(ComplexSiSnr::new().evaluate(pair), shape, "give [frequencies, frames, 2]");
    assert_refused(SaSdr::new().evaluate(([1.0], [1.0])), shape, "give [..., sources, time]");
    assert_refused(Snr::new().evaluate(([1.0], [1.0, 2.0])), shape, "give them the same shape");
}

//! Every metric against its peer's value, however the data arrives.

use std::error::Error;

use burn::tensor::DType;
use reburn_metrics_catalogue::subject::On;
use reburn_metrics_catalogue::{Case, check_all};
use reburn_test_support::{flex, ndarray, wgpu};

pub fn every_way(case: &Case, on: On, gpu: bool) -> Result<(), Box<dyn Error>> {
    let (data, len) = (case.data, case.data.samples());
    let single = gpu && case.reduced_on_device;
    let fed = |cuts: &[usize]| {
        let mut metric = case.metric.snapshot();
        cuts.windows(2).try_for_each(|cut| metric.update(&data.slice(cut[0]..cut[1]), on))?;
        Ok::<_, reburn_metrics::Error>(metric)
    };
    case.check(&case.metric.evaluate(data, on)?, single, "one shot")?;

    let mut whole = fed(&[0, len])?;
    case.check(&whole.compute()?, single, "one batch")?;
    case.check(&whole.compute()?, single, "read again")?;
    case.check(&fed(&[0, 1, len - 1, len])?.compute()?, single, "uneven batches")?;
    case.check(&fed(&(0..=len).collect::<Vec<_>>())?.compute()?, single, "single samples")?;

    let mut shards = [fed(&[])?, fed(&[0, 1])?, fed(&[1, len - 1])?, fed(&[len - 1, len])?];
    if !case.ordered {
        shards.reverse();
    }
    let mut merged = case.metric.snapshot();
    shards.iter().try_for_each(|shard| merged.merge(shard.as_ref()))?;
    case.check(&merged.compute()?, single, "merged shards")?;

    let json = serde_json::to_string(&fed(&[0, len - 1])?.save()?)?;
    whole.load(&serde_json::from_str(&json)?)?;
    whole.update(&data.slice(len - 1..len), on)?;
    let snapshot = whole.snapshot();
    case.check(&whole.compute()?, single, "saved, loaded and resumed")?;

    case.check(&whole.forward(data, on)?, single, "the batch that forward returns")?;
    whole.reset();
    assert_eq!(whole.save()?, case.metric.save()?, "{}: after a reset", case.name);
    whole.forward(&data.slice(0..1), on)?;
    whole.forward(&data.slice(1..len), on)?;
    case.check(&whole.compute()?, single, "what forward accumulates")?;
    Ok(case.check(&snapshot.compute()?, single, "an earlier snapshot")?)
}

#[test]
fn flex_matches() {
    check_all(|case| every_way(case, (&flex().autodiff(), DType::F32), false));
}

#[test]
fn ndarray_matches() {
    check_all(|case| every_way(case, (&ndarray(), DType::F64), false));
}

#[test]
fn wgpu_matches() {
    if let Some(device) = wgpu() {
        check_all(|case| every_way(case, (&device, DType::F32), true));
    }
}

/// The fixtures' scores have few enough bits for f16.
#[test]
fn half_precision_input_loses_nothing() {
    check_all(|case| {
        Ok(case.check(&case.metric.evaluate(case.data, (&flex(), DType::F16))?, false, "f16")?)
    });
}

#[test]
fn nothing_is_defined_without_samples() {
    check_all(|case| {
        let mut metric = case.metric.snapshot();
        let fresh = metric.compute()?;
        metric.update(&case.data.slice(0..0), (&flex(), DType::F32))?;
        assert_eq!(metric.compute()?, fresh, "{}", case.name);
        let fill = case.name.ends_with("filled").then_some(0.0);
        assert!(fresh.iter().all(|&value| value == fill), "{}: {fresh:?}", case.name);
        Ok(())
    });
}

#[test]
fn a_nan_is_refused_and_changes_nothing() {
    check_all(|case| {
        let (mut spoilt, on) = (case.data.clone(), (&flex(), DType::F32));
        let Some(predictions) = spoilt.arrays.first_mut().filter(|array| !array.integer) else {
            return Ok(());
        };
        // Every fifth value, so that some of them aren't padding.
        predictions.values.iter_mut().skip(3).step_by(5).for_each(|value| *value = f64::NAN);
        let mut metric = case.metric.snapshot();
        metric.update(case.data, on)?;
        let error = metric.update(&spoilt, on).err().ok_or("NaN was accepted")?;
        assert!(error.to_string().contains("NaN in row"), "{}: {error}", case.name);
        Ok(case.check(&metric.compute()?, false, "after a refusal")?)
    });
}

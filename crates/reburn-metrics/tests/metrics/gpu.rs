//! Batches that wait on a GPU to be read together.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::prelude::*;
use reburn_test_support::wgpu;

fn counting(range: std::ops::Range<usize>, device: &Device) -> Tensor<1> {
    let values: Vec<_> = range.map(|value| value as f32).collect();
    Tensor::from_floats(&values[..], device)
}

#[test]
fn batches_of_any_size_and_type_arrive_whole_and_in_order() {
    let Some(device) = wgpu() else { return };
    let (mut all, mut seen, mut snapshots) = (Cat::new().init().unwrap(), 0, Vec::new());
    // More than wait together, some that outgrow their room, and one that is too large to wait.
    let sizes = [1; 300].into_iter().chain([3, 400, 2, 64, 64, (1 << 20) + 1, 5, 5, 5]);
    for (update, size) in sizes.enumerate() {
        let batch = counting(seen..seen + size, &device);
        let is_wide = update == 307 && device.supports_dtype(DType::F64);
        all.update(if is_wide { batch.cast(DType::F64) } else { batch }).unwrap();
        seen += size;
        snapshots.extend([20, 280].contains(&update).then(|| (all.clone(), seen)));
    }
    // A snapshot goes on by itself, on any thread.
    std::thread::scope(|scope| {
        for (metric, seen) in snapshots.iter_mut() {
            let device = &device;
            scope.spawn(move || metric.update(counting(*seen..*seen + 1, device)).unwrap());
        }
    });
    for (metric, last) in snapshots.into_iter().chain([(all, seen - 1)]) {
        assert!(metric.compute().unwrap().into_iter().eq((0..=last).map(|value| value as f64)));
    }
}

#[test]
fn a_sum_has_digits_that_the_device_lacks() {
    let Some(device) = wgpu() else { return };
    let mut sum = Sum::new().init().unwrap();
    for values in [[0.0, 0.0], [1e30, 1.0], [1.0, -1e30]] {
        sum.update(Tensor::<1>::from_floats(values, &device)).unwrap();
    }
    assert_eq!(sum.compute(), Ok(Some(2.0)));
}

#[test]
fn a_batch_that_the_device_failed_to_compute_is_an_error() {
    let Some(device) = wgpu() else { return };
    let mut mean = Mean::new().init().unwrap();
    // No buffer holds 256 GiB.
    for len in [2, 2, 1_usize << 36, 2] {
        mean.update(Tensor::<1>::ones([len], &device).slice([0..2])).unwrap();
    }
    let error = mean.compute().unwrap_err().to_string();
    assert!(error.contains("updates 1 to 3 (counting from 0) were left out"), "{error}");
    mean.take_error();
    mean.update(Tensor::<1>::full([2], 3.0, &device)).unwrap();
    assert_eq!(mean.compute(), Ok(Some(2.0)));
}

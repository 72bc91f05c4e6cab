//! The metrics of `pixels.json`.

use reburn_metrics::prelude::*;

use crate::Table;
use crate::fixtures::Dataset;
use crate::subject::{Feed, On, column};

const RANGE: f64 = 9.0;

pub fn list(table: &mut Table) {
    let convention = table.convention;
    let ssim = Ssim::new(RANGE).with_convention(convention);
    let (uniform, small) = (ssim.with_uniform_window(3), ssim.with_window(5, 0.6));
    table.loss("ssim uniform", uniform.with_constants(0.05, 0.1)).reduced_on_device();
    table.add("ssim oblong", ssim.with_windows([(3, 0.4), (5, 0.6)])).reduced_on_device();
    table.add("ssim volumes", small).reduced_on_device();
    let scales = small.multiscale().with_exponents([0.25, 0.5, 0.25]);
    table.loss("ms-ssim", scales.clone()).reduced_on_device();
    table.loss("ms-ssim shifted", scales.shifted()).reduced_on_device();

    let uqi = Uqi::new().with_convention(convention);
    table.loss("uqi", uqi).reduced_on_device();
    table.loss("uqi 5", uqi.with_window(5, 1.0)).reduced_on_device();
    table.loss("vif", Vif::new().with_noise(0.5)).reduced_on_device();
    let filter = [[1.0, -2.0], [0.5, 0.0], [0.0, 0.5]];
    table.loss("scc", Scc::new()).reduced_on_device();
    table.add("scc 3", Scc::new().with_filter(filter).with_window(3)).reduced_on_device();
    let blocked = PsnrB::new(RANGE).with_convention(convention);
    table.add("psnr-b", blocked).reduced_on_device();
    table.add("psnr-b 4", blocked.with_block(4)).reduced_on_device();
    table.loss("tv mean", TotalVariation::new()).reduced_on_device();
    table.loss("tv sum", TotalVariation::new().summed()).reduced_on_device();
    bands(table);
}

fn bands(table: &mut Table) {
    let convention = table.convention;
    table.loss("sam", SpectralAngle::new()).reduced_on_device();
    table.loss("ergas", Ergas::new()).reduced_on_device();
    table.add("ergas 2", Ergas::new().with_ratio(2.0)).reduced_on_device();
    let rmse = WindowedRmse::new().with_convention(convention);
    let rase = Rase::new().with_convention(convention);
    table.add("rmse-sw", rmse).reduced_on_device();
    table.add("rase", rase).reduced_on_device();
    for size in [3, 5] {
        table.loss(&format!("rmse-sw {size}"), rmse.with_window(size)).reduced_on_device();
        table.add(&format!("rase {size}"), rase.with_window(size)).reduced_on_device();
    }

    let bands = table.data.arrays.first().map_or(0, |images| images.shape[1]);
    let spectral = SpectralDistortion::new(bands).with_convention(convention);
    table.add("d-lambda", spectral).reduced_on_device();
    table.add("d-s", SpatialDistortion::new(bands).with_convention(convention)).reduced_on_device();
    let qnr = Qnr::new(bands).with_exponents(2.0, 0.5).with_power(2.0).with_blur(4);
    table.add("qnr", qnr.with_convention(convention)).reduced_on_device();
}

impl Feed for Pansharpened {
    fn feed(data: &Dataset, on: On) -> Self {
        let mut columns = data.arrays.iter().map(|array| column(array, on));
        let mut input = Self::from((columns.next().unwrap(), columns.next().unwrap()));
        (input.panchromatic, input.coarse_panchromatic) = (columns.next(), columns.next());
        input
    }
}

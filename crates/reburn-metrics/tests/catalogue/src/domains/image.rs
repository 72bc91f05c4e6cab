//! The metrics of `image.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    let convention = table.convention;
    table.loss("psnr", Psnr::new(2.0)).reduced_on_device();
    table.loss("psnr imagewise", Psnr::new(2.0).imagewise()).reduced_on_device();
    table.loss("ssim", Ssim::new(2.0).with_convention(convention)).reduced_on_device();
    table
        .loss("ssim 5", Ssim::new(2.0).with_convention(convention).with_window(5, 0.6))
        .reduced_on_device();
}

//! The metrics of `audio.json`.

use reburn_metrics::prelude::*;

use crate::Table;

pub fn list(table: &mut Table) {
    table.loss("snr", Snr::new());
    table.loss("snr centred", Snr::new().zero_mean());
    table.loss("si-sdr", SiSdr::new());
    table.loss("si-sdr centred", SiSdr::new().zero_mean());
    table.loss("si-snr", SiSnr::new());
    table.loss("c-si-snr", ComplexSiSnr::new());
    table.loss("c-si-snr centred", ComplexSiSnr::new().zero_mean());
    table.loss("sa-sdr", SaSdr::new());
    table.loss("sa-sdr plain", SaSdr::new().scale_dependent().zero_mean());
    table.add("snr perfect", Snr::new());
    table.add("snr lifted", Snr::new().with_epsilon(f32::EPSILON.into()));
    table.add("si-sdr lifted", SiSdr::new().with_epsilon(f32::EPSILON.into()));

    table.add("sdr", Sdr::new());
    table.loss("sdr 4", Sdr::new().with_taps(4));
    table.loss("sdr loaded", Sdr::new().with_taps(6).zero_mean().with_loading(0.125));
    table.add("stoi", Stoi::new(1000));
    table.add("estoi", Stoi::new(1000).extended());

    table.loss("pit si-snr", Pit::new(SiSnr::new()));
    table.loss("pit sa-sdr", Pit::new(SaSdr::new()));
    table.loss("pit sdr 4", Pit::new(Sdr::new().with_taps(4)));
}
